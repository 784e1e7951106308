"""`fix`: diagnose, show the change, make it, try it, and take it back if it does not help."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .. import DoctorError
from ..check import pipeline, reporting
from ..host import kernelspecs, servers, targets, trust, undo_record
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
    display_name,
    how_to_undo,
    live,
    planning,
    refused,
    storage,
    switching,
    verifying,
)
from .planning import Plan

_ROOT_ALONE = (
    "This fix goes into root's home, so it helps no other user. "
    "To fix the kernel for everyone, use fix --system instead."
)
_LOSS = (
    "The fix takes effect only in a new kernel.",
    "When you switch to that kernel, your variables will be lost. Your code and outputs stay.",
)
# JupyterLab and Notebook 7 ask the server for its kernels every 61 seconds.
_NOT_LISTED_YET = (
    "The new kernel can take a minute to appear in that list.",
    "If it does not appear, save the notebook first, and then reload the page.",
)
NOTHING_PROVEN = "no experiment found a setting that gives this kernel the GPU"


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
    if not in_place and found.report["verdict"] != "broken" and live.is_repaired(found):
        return _make_it_last(dialogue)
    return discreetly(
        found,
        dialogue,
        lambda talk: (_install(found, talk) if install else None) or _fix(found, talk, in_place),
    )


def _make_it_last(dialogue: Dialogue) -> Result:
    """A live repair hides the fault from any later check, so the earlier one has to serve."""
    for earlier in live.repaired:
        result = discreetly(earlier, dialogue, partial(_fix, earlier, in_place=False))
        if result.status != "already-fixed":
            break
    return result


def discreetly(
    found: reporting.Diagnosis, dialogue: Dialogue, work: Callable[[Dialogue], Result]
) -> Result:
    """Does the work that follows a check, and adds the site's words where it has not helped."""
    if found.report["target"].get("cpu_only"):
        return refused("this kernel is meant to run on the CPU")
    # The front ends know only their own secrets, not the kernel's or the shell's.
    hide = redactor("", found.case.all_secrets if found.case else ())

    def clean(proposal: Proposal) -> Proposal:
        diff, cautions = (list(map(hide, it)) for it in (proposal.diff, proposal.cautions))
        return Proposal(hide(proposal.title), diff, cautions)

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

    def show(proposal: Proposal) -> None:
        dialogue.show(replace(proposal, cautions=_LOSS))

    warning = dialogue._replace(show=show)
    result, next_fault = installing.install(found.case, finding, finding.fix.install, warning)
    if next_fault is None:
        return result
    dialogue.progress(result.summary)
    second = _fix(next_fault, dialogue, in_place=False)
    if second.status != "fixed":
        return result
    notes = [*second.notes, "Run undo a second time to get the old packages back too."]
    return replace(second, summary=f"The packages are installed. {second.summary}", notes=notes)


def _fix(found: reporting.Diagnosis, dialogue: Dialogue, in_place: bool) -> Result:
    case, report = found.case, found.report
    if report["verdict"] == "ok":
        return Result("not-needed", f"Nothing needs fixing. {report['summary']}", _left_over(found))
    if case is None or report["verdict"] != "broken":
        return Result("refused", f"Nothing was changed. {report['summary']}")
    finding = found.findings[0]
    if in_place:
        return live.fix(found, case, dialogue)
    if earlier := _earlier_fix(case, dialogue.progress):
        return earlier
    plan = _plan(case, finding)
    if isinstance(plan, str):
        if finding.fix and finding.fix.install:
            plan = "the cure is to install packages, and fix does that only with --install"
        return refused(plan, by_hand(finding, case))
    if plan.after == plan.before:
        summary = f'The kernel "{plan.label}" has this fix already.'
        return _already(summary, case, plan.name, plan.label, is_new=False)
    if _helps_root_alone(plan, case):
        dialogue.progress(_ROOT_ALONE)
    plan = plan._replace(proposal=replace(plan.proposal, cautions=_cautions(case, finding)))
    if objection := dialogue.objection(plan.proposal):
        return objection
    with undo_record.locked(dialogue.progress):
        storage.forget_unfinished()
        meanwhile = undo_record.in_force(plan.source)
        if meanwhile and meanwhile.after == plan.after:
            summary = "Another fix has just made the same change."
            return _already(summary, case, plan.name, plan.label, is_new=plan.before is None)
        return _apply(plan, case, finding, dialogue)


def _left_over(found: reporting.Diagnosis) -> list[str]:
    """What a kernel that works may still need."""
    curable = [f.title for f in found.findings if f.fix and (f.fix.automatic or f.fix.install)]
    notes = [
        f"A warning is left: {title}. To fix that, add --framework and the package's import name."
        for title in curable[:1]
    ]
    if found.case and found.case.target.kind == "pid" and found.case.target.spec:
        notes.append(
            "That is true of the kernel as it runs now. If it was repaired from a cell, "
            f"a new one may still need the fix: {command(found.case, 'fix')}"
        )
    return notes + live.reminder(found)


def _cautions(case: Case, finding: Finding) -> list[str]:
    if live.has_cured(case):
        return ["This kernel keeps its GPU and its variables. The change is for new kernels."]
    if not live.may_help(case, finding):
        return [*_LOSS]
    offer = "To keep your variables, you can try to repair the running kernel instead:"
    return [*_LOSS, offer, f"    %gpudoctor fix --live{live.same_options(case)}"]


def _helps_root_alone(plan: Plan, case: Case) -> bool:
    """A copy, in root's home, of a kernelspec that others use."""
    if case.target.kind != "kernelspec":  # root's own notebook, as is usual in a container
        return False
    home = os.path.join(os.path.expanduser("~"), "")
    return trust.is_root() and plan.file != plan.source and not plan.source.startswith(home)


def _plan(case: Case, finding: Finding) -> Plan | str:
    """Or why there is none."""
    spec, remedy = case.target.spec, finding.fix
    if finding.proof is None or remedy is None:
        return NOTHING_PROVEN
    if remedy.obstacle:
        return remedy.obstacle
    if spec and remedy.python and case.alternative:
        return planning.for_interpreter(case, spec, case.alternative)
    if spec and remedy.changes:
        return planning.for_changes(case, spec, remedy.changes)
    return "the kernel's settings are not at fault"


def _earlier_fix(case: Case, progress: Callable[[str], None]) -> Result | None:
    """The kernel that asks is often still the one from before the fix."""
    entry = undo_record.missed_by(case.target)
    if entry is None:
        return None
    progress("This kernel was fixed before. Starting a fresh kernel to try that fix ...")
    if not verifying.of_kernelspec(entry.file, case).works:
        return None
    label = display_name(entry.after, entry.file, entry.name)
    summary = f'The kernel "{label}" has a fix already, and the fix works.'
    return _already(summary, case, entry.name, label, is_new=entry.before is None)


def _next_kernel(case: Case, label: str, is_new: bool) -> list[str]:
    lead = "To use the fix in your notebook:"
    if live.has_cured(case):
        lead = "You can go on working in this kernel. When you next need a new one:"
    return [lead, *switching(label, is_new), *(_NOT_LISTED_YET if is_new else ())]


def _already(summary: str, case: Case, name: str, label: str, is_new: bool) -> Result:
    return Result("already-fixed", summary, _next_kernel(case, label, is_new), None, name)


def _apply(plan: Plan, case: Case, finding: Finding, dialogue: Dialogue) -> Result:
    entry, verdict = storage.make(plan), None
    try:
        dialogue.progress("Starting a fresh kernel to try the fix ...")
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
        notes = [f"To see the package's own error, run: {command(case, '--deep')}"]
        return Result("rolled-back", summary, notes + at_the_source(finding, case), plan.proposal)
    other_python = bool(finding.fix and finding.fix.python)
    notes = _next_kernel(case, plan.label, is_new=plan.before is None)
    notes += how_to_undo(case, other_python)
    if further := at_the_source(finding, case):
        notes += ["The rest is optional, and removes the cause at its source.", *further]
    summary = f"Fixed: in a fresh kernel, {verdict.text}."
    if _helps_root_alone(plan, case) and case.target.spec:
        summary = f"Changed for root alone: in a fresh kernel of root's, {verdict.text}."
        for_all = f"jupyter gpudoctor fix --system --kernel {shell_word(case.target.spec.name)}"
        notes += [
            "No other user gets this fix. To fix the kernel for everyone, run:",
            f"    {for_all}",
        ]
    return Result("fixed", summary, notes, plan.proposal, plan.name)


def _is_offered(plan: Plan, case: Case) -> bool:
    """A server can be set to offer only certain kernels, so ask it where that is possible."""
    target = case.target
    names = servers.kernelspec_names(target.server) if target.server else None
    if names is not None:
        return plan.name in names
    found = kernelspecs.installed(target.inherited_env, planning.server_python(target))
    return plan.name in found and os.path.samefile(found[plan.name], plan.file)
