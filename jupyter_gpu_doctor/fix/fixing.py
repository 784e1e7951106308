"""`fix`: diagnose, show the change, make it, try it, and take it back if it does not help."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from .. import DoctorError
from ..check import pipeline, reporting
from ..host import kernelspecs, servers, targets, trust, undo_record, userfiles
from ..model import site
from ..model.case import Case
from ..model.options import Options
from ..model.redaction import redactor
from ..model.report import Finding
from ..model.text import shell_word
from . import (
    Dialogue,
    Proposal,
    Result,
    at_the_source,
    by_hand,
    command,
    live,
    planning,
    refused,
    storage,
    verifying,
)
from .planning import Plan

_ROOT_ALONE = "No other user will see a copy in root's home. fix --system edits the shared one."


def fix(
    options: Options,
    dialogue: Dialogue,
    in_place: bool,
    opener: targets.Opener = targets.opened,
    install: bool = False,
) -> Result:
    with suppress(DoctorError):  # what is wrong with the record is said when it is needed
        for root in (it["root"] for it in undo_record.installs() if it["state"] == "installing"):
            dialogue.progress(
                f"An install into {root} has not finished. "
                "If it was cut off, undo restores the packages."
            )
    found = pipeline.run_check(options, dialogue.progress, opener)
    return discreetly(
        found,
        dialogue,
        lambda talk: (_install(found, talk) if install else None) or _fix(found, talk, in_place),
    )


def discreetly(
    found: reporting.Diagnosis, dialogue: Dialogue, work: Callable[[Dialogue], Result]
) -> Result:
    """Does the work that follows a check, and adds the site's words where it has not helped."""
    if found.report["target"].get("cpu_only"):
        return refused("this kernel is meant to run on the CPU")
    # The front ends know only their own secrets, not the kernel's or the shell's.
    hide = redactor("", found.case.all_secrets if found.case else ())

    def clean(proposal: Proposal) -> Proposal:
        return Proposal(hide(proposal.title), list(map(hide, proposal.diff)))

    discreet = dialogue._replace(
        show=lambda proposal: dialogue.show(clean(proposal)),
        progress=lambda text: dialogue.progress(hide(text)),
    )
    result, settings = work(discreet), found.case.options.settings if found.case else {}
    is_stuck = result.status in ("refused", "rolled-back")
    advice = [line for it in found.findings[:1] for line in site.advice_lines(settings, it.code)]
    words = [*(advice if is_stuck else []), *site.closing_words(settings, is_stuck)]
    summary, *notes = map(hide, [result.summary, *result.notes, *words])
    proposal = result.proposal and clean(result.proposal)
    return replace(result, summary=summary, notes=notes, proposal=proposal)


def _install(found: reporting.Diagnosis, dialogue: Dialogue) -> Result | None:
    """None unless packages are at fault, and nothing before them that needs a person."""
    errors = (it for it in found.findings if it.severity == "error")
    finding = next((it for it in errors if not (it.fix and it.fix.automatic)), None)
    if not (found.case and finding and finding.fix and finding.fix.install):
        return None
    from .install import installing

    result, next_fault = installing.install(found.case, finding, finding.fix.install, dialogue)
    if next_fault is None:
        return result
    dialogue.progress(result.summary)
    second = _fix(next_fault, dialogue, in_place=False)
    if second.status != "fixed":
        return result
    notes = [*second.notes, "A second undo takes the packages back."]
    return replace(second, summary=f"The packages are installed. {second.summary}", notes=notes)


def _fix(found: reporting.Diagnosis, dialogue: Dialogue, in_place: bool) -> Result:
    case, report = found.case, found.report
    if report["verdict"] == "ok":
        curable = [f.title for f in found.findings if f.fix and (f.fix.automatic or f.fix.install)]
        notes = [f"To cure the warning that {it}, add --framework with its name." for it in curable]
        return Result("not-needed", f"Nothing needs fixing. {report['summary']}", notes[:1])
    if case is None or report["verdict"] != "broken":
        return Result("refused", f"Nothing was changed. {report['summary']}")
    finding = found.findings[0]
    if in_place:
        return live.fix(case, finding, dialogue)
    if earlier := _earlier_fix(case, dialogue.progress):
        return earlier
    plan = _plan(case, finding)
    if isinstance(plan, str):
        if finding.fix and finding.fix.install:
            plan = "packages have to be installed, which fix does only with --install"
        return refused(plan, by_hand(finding, case))
    if plan.after == plan.before:
        return _already(f"{plan.file} has this change already.", plan.name, plan.label, False)
    if _helps_root_alone(plan):
        dialogue.progress(_ROOT_ALONE)
    if objection := dialogue.objection(plan.proposal):
        return objection
    with undo_record.locked(dialogue.progress):
        storage.forget_unfinished()
        meanwhile = undo_record.in_force(plan.source)
        if meanwhile and meanwhile.after == plan.after:
            is_new = plan.before is None
            return _already("Another fix has just done this.", plan.name, plan.label, is_new)
        return _apply(plan, case, finding, dialogue)


def _helps_root_alone(plan: Plan) -> bool:
    """A copy, in root's home, of a kernelspec that others use."""
    home = os.path.join(os.path.expanduser("~"), "")
    return trust.is_root() and plan.file != plan.source and not plan.source.startswith(home)


def _plan(case: Case, finding: Finding) -> Plan | str:
    """Or why there is none."""
    spec, remedy = case.target.spec, finding.fix
    if finding.proof is None or remedy is None:
        return "no experiment found a change of the kernel's environment that helps"
    if remedy.obstacle:
        return remedy.obstacle
    if spec and remedy.python and case.alternative:
        return planning.for_interpreter(case, spec, case.alternative)
    if spec and remedy.changes:
        return planning.for_changes(case, spec, remedy.changes)
    return "the kernelspec is not at fault"


def _earlier_fix(case: Case, progress: Callable[[str], None]) -> Result | None:
    """The kernel that asks is often still the one from before the fix."""
    entry = undo_record.missed_by(case.target)
    if entry is None:
        return None
    progress("A fix was made for this kernel before. Trying it in a fresh kernel ...")
    if not verifying.of_kernelspec(entry.file, case).works:
        return None
    label = userfiles.parse_object(entry.after, entry.file, "kernelspec").get("display_name")
    summary = f"{entry.file} has a fix already, and it works."
    return _already(summary, entry.name, str(label or entry.name), is_new=entry.before is None)


def _next_kernel(display_name: str, is_new: bool) -> list[str]:
    """A restart reuses the kernel.json that the server read when it first started the kernel."""
    lost = "(the notebook's variables will be lost)"
    choose = f'2. Choose Kernel > Change Kernel, and select "{display_name}".'
    if is_new:
        return [f"To use it {lost}:", "1. Reload the browser's page.", choose]
    why = "A running kernel does not have it, and Restart does not re-read kernel.json. So:"
    return [why, f"1. Choose Kernel > Shut Down Kernel {lost}.", choose]


def _already(summary: str, name: str, display_name: str, is_new: bool) -> Result:
    return Result("already-fixed", summary, _next_kernel(display_name, is_new), None, name)


def _apply(plan: Plan, case: Case, finding: Finding, dialogue: Dialogue) -> Result:
    entry, verdict = storage.make(plan), None
    try:
        dialogue.progress("Starting a fresh kernel to try it ...")
        verdict = verifying.of_kernelspec(plan.file, case)
        if verdict.works and plan.before is None and not _is_offered(plan, case):
            verdict = verifying.Verification(
                False, "the Jupyter server does not offer the new kernel"
            )
    finally:
        if not (verdict and verdict.works) and entry.current() == entry.after:
            storage.take_back(entry)
    if not verdict.works:
        summary = f"The change was taken back, since a fresh kernel was no better: {verdict.text}."
        notes = ["Check with --deep to see what the framework itself says."]
        return Result("rolled-back", summary, notes + at_the_source(finding, case), plan.proposal)
    notes = _next_kernel(plan.label, is_new=plan.before is None)
    notes += [f"To take it back: {command(case, 'undo')}", *at_the_source(finding, case)]
    summary = f"Fixed: in a fresh kernel, {verdict.text}."
    if _helps_root_alone(plan) and case.target.spec:
        summary = f"Changed for root alone: in a fresh kernel of root's, {verdict.text}."
        for_all = f"jupyter gpudoctor fix --system --kernel {shell_word(case.target.spec.name)}"
        notes += ["Every other user's kernel is as it was. To cure those:", f"    {for_all}"]
    return Result("fixed", summary, notes, plan.proposal, plan.name)


def _is_offered(plan: Plan, case: Case) -> bool:
    """A server can be set to offer only certain kernels, so ask it where that is possible."""
    target = case.target
    names = servers.kernelspec_names(target.server) if target.server else None
    if names is not None:
        return plan.name in names
    found = kernelspecs.installed(target.inherited_env, planning.server_python(target))
    return plan.name in found and os.path.samefile(found[plan.name], plan.file)
