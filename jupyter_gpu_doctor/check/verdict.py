"""What a case comes to as a whole: the verdict, in a word and in a sentence, and its limits."""

import os
import sys
from collections.abc import Sequence

from ..host.deadline import Deadline
from ..model import assess, library_causes, phrases, staleness
from ..model.assess import is_meant_for_the_cpu
from ..model.case import Case
from ..model.report import Finding, Verdict, has_a_line_for_each
from ..model.target import Target
from ..model.text import agree, capitalised, count, listed
from ..probe.runtime.steps import worded
from . import experiment


def verdict_of(case: Case, findings: Sequence[Finding]) -> Verdict:
    if any(finding.severity == "error" for finding in findings):
        return "broken"
    return "ok" if all(subject.usable for subject in case.deciding) else "unknown"


def why_unknown(case: Case) -> str:
    return case.lead.unknown or "a rule of the check failed"


def summary_of(case: Case, verdict: Verdict) -> str:
    lead, noun = case.lead, case.target.noun
    if verdict != "unknown":
        return _what_works(case) if verdict == "ok" else _what_fails(case)
    who = f"{lead.title} can use the GPU in {noun}" if lead.framework else f"{noun} can use a GPU"
    return f"It is not known whether {who}: {why_unknown(case)}."


def _what_works(case: Case) -> str:
    lead, noun = case.lead, case.target.noun
    gpus, models = count(len(lead.gpus), "GPU"), phrases.gpu_names(lead.gpus)
    if lead.framework:
        titles = listed(subject.title for subject in case.deciding if subject.framework)
        loaded = {item["name"] for subject in case.deciding for item in subject.libraries}
        every = "both" if len(loaded) == 2 else f"all {len(loaded)}"
        loads = f"{every} libraries load" if len(loaded) > 1 else "its library loads"
        said = f"{titles} can use the GPU in {noun} ({models}): "
        asked = f"a new process lists {gpus}."
        said += f"the driver lists {gpus}, and {loads}." if case.vendor.driver else asked
    else:
        said = f"{capitalised(noun)} sees {gpus} ({models}); "
        said += "only the driver was checked, not a framework."
    said += _memory(case)
    unable = [s for s in case.subjects if s.imported and s not in case.deciding and not s.usable]
    for usable, ending in ((False, "cannot use the GPU"), (None, "could not be checked")):
        named = [s.title for s in unable if s.usable is usable and not is_meant_for_the_cpu(s)]
        said += f" {listed(named)} {ending}." if named else ""
    if programs := [subject.title for subject in case.deciding if subject.is_program]:
        said += f" {listed(programs)} {agree(programs, 'finds its', 'find their')} libraries."
    if (test := lead.smoke_test) and test["outcome"] == "ok":
        said += (
            " A real operation ran on the GPU."
            if test["name"]
            else " A context was created on the GPU, which is the first step of any work there."
        )
    return said


def _memory(case: Case) -> str:
    usages = [usage for _, usage in assess.usages(case.kernel, case.lead.compute) if usage["total"]]
    if len(usages) < len(case.lead.gpus) or not usages:
        return ""
    free = phrases.memory(sum(usage["free"] or 0 for usage in usages))
    total = phrases.memory(sum(usage["total"] or 0 for usage in usages))
    own = sum(usage["kernel_mebibytes"] or 0 for usage in usages)
    held = f", and this kernel holds {phrases.memory(own)}" if own else ""
    return f" Of {total} of memory, {free} are free{held}."


def _what_fails(case: Case) -> str:
    lead, noun, there = case.lead, case.target.noun, case.in_shell(case.lead)
    named = lead.framework or lead.is_program
    first = f"{capitalised(noun)} cannot use a GPU."
    if named:
        first = f"{lead.title} cannot use the GPU in {noun}."
    if case.alternative and case.alternative.kernel:
        return f'{first} The kernel "{case.alternative.kernel}" can.'
    if case.alternative:
        return f"{first} The Python of {case.alternative.terminal} can."
    is_the_codes = any(symptom.kind is assess.Kind.WRONG_DEVICE for symptom in lead.symptoms)
    if not there or not case.witness or there.usable is None or is_the_codes:
        return first
    where = case.witness.where
    if not there.usable:
        return f"{first} The same check fails in {where} too."
    can = f"In {where} it can" if named else f"{capitalised(where)} can"
    return f"{first} {can} ({phrases.gpu_names(there.gpus)})."


def ruled_out(case: Case) -> list[str]:
    lead, cure, masks = case.lead, case.experiments.cure, case.vendor.masks
    cured_otherwise = cure and all(change.variable not in masks for change in cure.changes)
    mask_cleared = case.kernel["variables"].keys().isdisjoint(masks) or lead.gpus or cured_otherwise
    checks = {
        "hardware": case.gpu_within_reach,
        "driver installation": case.gpu_within_reach,
        "device access": case.gpu_within_reach,
        "GPU build": lead.framework and lead.framework["build"] == "gpu",
        "missing libraries": lead.libraries and not lead.failed and not lead.failures,
        **dict.fromkeys(masks, mask_cleared and assess.is_native(case.kernel)),
    }
    return [name for name, cleared in checks.items() if cleared]


def limits_of(case: Case) -> list[str]:
    target, said = case.target, []
    if target.started_with:
        what = "Python process" if target.kind == "python" else "kernel"
        said.append(f"A new {what} was started for this check, with {target.started_with}.")
    if target.across_wsl:
        said.append(target.across_wsl)
    if target.kind == "pid":
        because = f", since {target.unasked}" if target.unasked else ""
        said.append(
            f"The kernel was seen from outside{because}, so changes made in a cell are not known."
        )
    if target.spec and not target.spec.argv:
        said.append(f"The kernelspec {target.spec.file} is damaged, so no new kernel will start.")
    if target.stand_in:
        said.append(f"The doctor's own Python stood in for the kernel's, since {target.stand_in}.")
    if case.options.deep and not case.vendor.driver:
        said.append(f"--deep runs no operation on {case.vendor.maker}'s GPUs.")
    if case.witness and case.witness.remark:
        said.append(case.witness.remark)
    has_lines = has_a_line_for_each(case.kernel["frameworks"])
    for subject in case.subjects:
        is_told = subject.unknown == case.lead.unknown or (subject.framework and has_lines)
        if subject.unknown and not is_told:
            said.append(f"{subject.title} could not be checked: {subject.unknown}.")
    for framework in case.kernel["frameworks"]:
        if framework["build"] == "gpu" and (optional := framework["optional"]):
            said.append(
                f"{framework['title']} can also use {listed(optional, 3)}, which "
                f"{agree(optional, 'does', 'do')} not load. "
                f"Most work probably does not need {agree(optional, 'it', 'them')}."
            )
    for failure in case.kernel["failures"]:
        if failure["kind"] == "failure" and failure not in case.lead.failures:
            said.append(
                f"A test process failed while {worded(failure['step'])} ({failure['detail']})."
            )
    for library in () if case.experiments.cure else experiment.suspects(case.lead, case.vendor):
        for copy in library_causes.foreign_copies(case.survey, library["name"])[:1]:
            said.append(f"{copy['path']} was not tried, since {phrases.open_to(copy['outsider'])}.")
    said += staleness.limits(case.recheck)
    if case.stuck:
        pids = listed(map(str, case.stuck))
        said.append(f"The check could not end its process {pids}, which is stuck in the system.")
    return said


def gaps_of(check: Deadline, target: Target) -> list[str]:
    said = []
    if silent := _outermost(check.silent):
        said.append(
            f"No answer came from {listed(silent, 4)}, so nothing there was checked. "
            f"{agree(silent, 'It', 'They')} may be on a dead network mount."
        )
    if check.skipped:
        said.append(f"{capitalised(listed(check.skipped))} could not be read in time.")
    if sys.platform == "linux" and target.kind != "python" and not os.path.isdir("/proc/self"):
        said.append("There is no /proc, so how the kernel was started is known only in part.")
    return said


def _outermost(paths: list[str]) -> list[str]:
    folders = sorted({os.path.join(os.path.normpath(path), "") for path in paths})
    tops = (f for f in folders if not any(f != top and f.startswith(top) for top in folders))
    return list(map(os.path.normpath, tops))


def reason(error: Exception, check: Deadline) -> str:
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        return f"the system refused a step: {error.strerror or error}{where}"
    what = listed(_outermost(check.silent), 4) or "a file or a process"
    return f"no answer came in {check.seconds:g} s from {what}"
