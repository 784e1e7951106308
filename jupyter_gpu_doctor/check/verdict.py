"""What a case comes to as a whole: the verdict, in a word and in a sentence, and its limits."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..host.deadline import Deadline, is_still_silent
from ..model import library_causes, phrases, report
from ..model.case import Case
from ..model.finding import Finding
from ..model.redaction import home_shortener
from ..model.report import Report
from ..model.target import Target
from ..model.text import agree, capitalised, count, listed, map_strings, printable
from ..probe.runtime.steps import worded
from . import experiment


def verdict_of(case: Case, findings: Sequence[Finding]) -> str:
    if any(finding.severity == "error" for finding in findings):
        return "broken"
    return "ok" if all(subject.usable for subject in case.deciding) else "unknown"


def summary_of(case: Case, verdict: str) -> str:
    lead, noun = case.lead, case.target.noun
    gpus = count(len(lead.gpus), "GPU")
    if verdict == "unknown":
        who = (
            f"{lead.title} can use the GPU in {noun}" if lead.framework else f"{noun} can use a GPU"
        )
        return f"It is not known whether {who}: {lead.unknown or 'a rule of the check failed'}."
    programs = [subject.title for subject in case.deciding if subject.is_program]
    also = (
        f" {listed(programs)} {agree(programs, 'finds its', 'find their')} libraries."
        if programs
        else ""
    )
    if lead.smoke_test and lead.smoke_test["outcome"] == "ok":
        also += (
            " A real operation ran on it."
            if lead.smoke_test["name"]
            else " A context was created on it."
        )
    if verdict == "ok" and lead.framework:
        titles = listed(subject.title for subject in case.deciding if subject.framework)
        loaded = {item["name"] for subject in case.deciding for item in subject.libraries}
        loads = f"all {len(loaded)} libraries load" if len(loaded) > 1 else "its library loads"
        return (
            f"{titles} can use the GPU in {noun} ({phrases.gpu_names(lead.gpus)}): "
            f"the driver lists {gpus}, and {loads}.{also}"
        )
    if verdict == "ok":
        return (
            f"{capitalised(noun)} sees {gpus} ({phrases.gpu_names(lead.gpus)}); "
            f"only the driver was checked, not a framework.{also}"
        )
    if lead.framework or lead.is_program:
        first = f"{lead.title} cannot use the GPU in {noun}."
    else:
        first = f"{capitalised(noun)} cannot use a GPU."
    there = case.in_shell(lead)
    if not there or not case.witness or there.usable is None:
        return first
    if case.alternative:
        return f"{first} The Python of {case.witness.where} can."
    if not there.usable:
        return f"{first} It fails in {case.witness.where} too."
    can = (
        f"In {case.witness.where} it can"
        if lead.framework or lead.is_program
        else f"{capitalised(case.witness.where)} can"
    )
    return f"{first} {can} ({phrases.gpu_names(there.gpus)})."


def ruled_out(case: Case) -> list[str]:
    lead, cure = case.lead, case.experiments.cure
    mask_at_fault = cure and any(change.variable == case.vendor.mask for change in cure.changes)
    mask_cleared = (
        case.vendor.mask not in case.kernel["variables"]
        or lead.gpus
        or (cure and not mask_at_fault)
    )
    checks = {
        "hardware": case.gpu_within_reach,
        "driver installation": case.gpu_within_reach,
        "device access": case.gpu_within_reach,
        "GPU build": lead.framework and lead.framework["build"] == "gpu",
        "missing libraries": lead.libraries and not lead.failed and not lead.failures,
        case.vendor.mask: mask_cleared and case.kernel["platform"] == "linux",
    }
    return [name for name, cleared in checks.items() if cleared]


def limits_of(case: Case) -> list[str]:
    target, said = case.target, []
    if target.started_with:
        said.append(f"It was started for this check, with {target.started_with}.")
    if target.kind == "pid":
        because = f", since {target.unasked}" if target.unasked else ""
        said.append(f"It was seen from outside{because}, so changes made in a cell are not known.")
    if target.spec and not target.spec.argv:
        said.append(f"The kernelspec {target.spec.file} is damaged, so no new kernel will start.")
    if target.stand_in:
        said.append(f"The doctor's own Python stood in, since {target.stand_in}.")
    if case.witness and case.witness.remark:
        said.append(case.witness.remark)
    for subject in case.subjects:
        if subject.unknown and subject is not case.lead and subject.unknown != case.lead.unknown:
            said.append(f"{subject.title} could not be checked: {subject.unknown}.")
    for failure in case.kernel["failures"]:
        if failure["kind"] == "failure" and failure not in case.lead.failures:
            said.append(f"The probe failed while {worded(failure['step'])} ({failure['detail']}).")
    for library in () if case.experiments.cure else experiment.suspects(case.lead, case.vendor):
        for copy in library_causes.foreign_copies(case.survey, library["name"])[:1]:
            said.append(f"{copy['path']} was not tried, since {phrases.open_to(copy['outsider'])}.")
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


def given_up(noun: str, pid: int | None, error: Exception, check: Deadline) -> Report:
    summary = f"{capitalised(noun)} could not be checked: {reason(error, check)}."
    hint = "A dead network mount can cause this; --timeout allows a slow one more time."
    limits = [] if isinstance(error, OSError) else [hint]
    target = {"name": noun, "pid": pid, "kernelspec": None}
    found = report.assemble("unknown", summary, [], partial=True, target=target, limits=limits)
    return _without_home(found, os.path.expanduser("~"))


def written(write: Callable[[Target], Report], target: Target) -> Report:
    """Redaction looks up where the home really lies, which a dead home would never tell."""
    if not is_still_silent(target.home):
        return write(target)
    homeless = replace(target, exec_env={**target.exec_env, "HOME": os.sep})
    return _without_home(write(homeless), target.home)


def _without_home(found: Report, home: str) -> Report:
    shorten = home_shortener(home)
    result: Report = map_strings(found, lambda text: printable(shorten(text)))
    return result
