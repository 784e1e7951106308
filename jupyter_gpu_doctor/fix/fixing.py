"""`fix`: diagnose, show the change, make it, try it, and take it back if it does not help."""

import os
from collections.abc import Callable
from dataclasses import replace

from ..check import pipeline
from ..host import kernelspecs, server_api, targets, undo_record, userfiles
from ..model.assess import Subject
from ..model.case import Case
from ..model.codes import Code
from ..model.finding import Finding
from ..model.options import Options
from ..model.redaction import redactor
from ..remedies import fixability
from . import Dialogue, Proposal, Result, guidance, live, planning, storage, verifying
from .planning import Plan


def fix(
    options: Options, dialogue: Dialogue, in_place: bool, opener: targets.Opener = targets.opened
) -> Result:
    found = pipeline.run_check(options, dialogue.progress, opener)
    # The front ends know only their own secrets, not the kernel's or the shell's.
    hide = redactor("", found.case.all_secrets if found.case else ())

    def clean(proposal: Proposal) -> Proposal:
        return Proposal(hide(proposal.title), list(map(hide, proposal.diff)))

    discreet = replace(dialogue, show=lambda proposal: dialogue.show(clean(proposal)))
    result = _fix(found, options, discreet, in_place)
    return replace(
        result,
        summary=hide(result.summary),
        notes=list(map(hide, result.notes)),
        proposal=result.proposal and clean(result.proposal),
    )


def _fix(found: pipeline.Diagnosis, options: Options, dialogue: Dialogue, in_place: bool) -> Result:
    case, report = found.case, found.report
    if report["verdict"] == "ok":
        curable = [f for f in found.findings if f.fix and f.fix.automatic]
        notes = [
            f"To cure the warning that {f.title}, add --framework with its name." for f in curable
        ]
        return Result("not-needed", f"Nothing needs fixing. {report['summary']}", notes[:1])
    if case is None or report["verdict"] != "broken":
        return Result("refused", f"Nothing was changed. {report['summary']}")
    finding = found.findings[0]
    subjects = [subject for subject in case.deciding if subject.usable is False]
    if in_place:
        return live.fix(case, finding, subjects, dialogue, options)
    if earlier := _earlier_fix(case, subjects, options, dialogue.progress):
        return earlier
    plan = _plan(case, finding)
    if isinstance(plan, str):
        return Result(
            "refused", f"Nothing was changed, because {plan}.", guidance.by_hand(finding, case)
        )
    if plan.after == plan.before:
        notes = guidance.next_kernel(plan.display_name, is_new=False)
        return Result(
            "already-fixed", f"{plan.file} has this change already.", notes, None, plan.name
        )
    if objection := dialogue.objection(plan.proposal):
        return objection
    with undo_record.locked(dialogue.progress):
        storage.forget_unfinished()
        meanwhile = undo_record.in_force(plan.source)
        if meanwhile and meanwhile.after == plan.after:
            notes = guidance.next_kernel(plan.display_name, plan.before is None)
            return Result(
                "already-fixed", "Another fix has just done this.", notes, None, plan.name
            )
        return _apply(plan, case, finding, subjects, options, dialogue)


def _plan(case: Case, finding: Finding) -> Plan | str:
    """Or why there is none."""
    spec, cure = case.target.spec, case.experiments.cure
    if finding.proof is None:
        return "no experiment found a change of the kernel's environment that helps"
    other = case.alternative if finding.code == Code.DIFFERENT_INTERPRETER else None
    changes = (other.changes if other else cure and cure.changes) or ()
    if not other and (not changes or finding.code == Code.RESTART_NEEDED):
        return "the kernelspec is not at fault"
    reason = fixability.obstacle(case.target, changes)
    if reason or spec is None:
        return reason or ""
    if not other and (line := fixability.overruling(case.target, case.settings, changes)):
        return (
            f"{line.file} sets {line.variable} after kernel.json has been read, and starts Python"
        )
    if other:
        if not other.has_ipykernel:
            return f"{other.python} has no ipykernel, and fix installs nothing"
        return planning.for_interpreter(case, spec, other)
    return planning.for_changes(case, spec, changes)


def _earlier_fix(
    case: Case, subjects: list[Subject], options: Options, progress: Callable[[str], None]
) -> Result | None:
    """The kernel that asks is often still the one from before the fix."""
    entry = undo_record.missed_by(case.target)
    if entry is None:
        return None
    progress("A fix was made for this kernel before. Trying it in a fresh kernel ...")
    if not verifying.fresh_kernel(entry.file, case, subjects, options).works:
        return None
    label = userfiles.parse_object(entry.after, entry.file, "kernelspec").get("display_name")
    notes = guidance.next_kernel(str(label or entry.name), is_new=entry.before is None)
    return Result(
        "already-fixed", f"{entry.file} has a fix already, and it works.", notes, None, entry.name
    )


def _apply(
    plan: Plan,
    case: Case,
    finding: Finding,
    subjects: list[Subject],
    options: Options,
    dialogue: Dialogue,
) -> Result:
    entry, verdict = storage.make(plan), None
    try:
        dialogue.progress("Starting a fresh kernel to try it ...")
        verdict = verifying.fresh_kernel(plan.file, case, subjects, options)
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
        return Result(
            "rolled-back", summary, notes + guidance.lasting(finding, case), plan.proposal
        )
    notes = guidance.next_kernel(plan.display_name, is_new=plan.before is None)
    undo = "%gpudoctor" if case.target.kind == "self" else "jupyter gpudoctor"
    notes += [f"To take it back: {undo} undo", *guidance.lasting(finding, case)]
    return Result(
        "fixed", f"Fixed: in a fresh kernel, {verdict.text}.", notes, plan.proposal, plan.name
    )


def _is_offered(plan: Plan, case: Case) -> bool:
    """A server can be set to offer only certain kernels, so ask it where that is possible."""
    target = case.target
    names = server_api.kernelspec_names(target.server) if target.server else None
    if names is not None:
        return plan.name in names
    found = kernelspecs.installed(target.inherited_env, planning.server_python(target)).get(
        plan.name
    )
    return found is not None and os.path.samefile(found, plan.file)
