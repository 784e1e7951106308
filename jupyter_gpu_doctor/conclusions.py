"""What a case comes to as a whole: the verdict, in a word and in a sentence, and its limits."""

from collections.abc import Sequence

from . import candidates, phrases, variables
from .case import Case
from .finding import Finding
from .text import agree, capitalised, count, listed


def verdict(case: Case, findings: Sequence[Finding]) -> str:
    if any(finding.severity == "error" for finding in findings):
        return "broken"
    return "ok" if all(subject.usable for subject in case.deciding) else "unknown"


def summary(case: Case, verdict: str) -> str:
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
    if lead.workout and lead.workout["outcome"] == "ok":
        also += (
            " A real operation ran on it."
            if lead.workout["name"]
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
        if lead.title != "CUDA"
        else f"{capitalised(case.witness.where)} can"
    )
    return f"{first} {can} ({phrases.gpu_names(there.gpus)})."


def ruled_out(case: Case) -> list[str]:
    lead, cure = case.lead, case.experiments.cure
    mask_at_fault = cure and any(change.variable == variables.MASK for change in cure.changes)
    mask_cleared = (
        variables.MASK not in case.kernel["variables"] or lead.gpus or (cure and not mask_at_fault)
    )
    checks = {
        "hardware": case.gpu_within_reach,
        "driver installation": case.gpu_within_reach,
        "device access": case.gpu_within_reach,
        "GPU build": lead.framework and lead.framework["build"] == "cuda",
        "missing libraries": lead.libraries and not lead.failed and not lead.deaths,
        variables.MASK: mask_cleared and case.kernel["platform"] == "linux",
    }
    return [name for name, cleared in checks.items() if cleared]


def limits(case: Case) -> list[str]:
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
    for death in case.kernel["deaths"]:
        if death["kind"] == "failure" and death not in case.lead.deaths:
            said.append(f"The probe failed while {death['step']} ({death['detail']}).")
    for library in () if case.experiments.cure else candidates.suspects(case.lead):
        for copy in candidates.foreign_copies(case.survey, library["name"])[:1]:
            said.append(f"{copy['path']} was not tried, since {phrases.open_to(copy['outsider'])}.")
    if case.stuck:
        pids = listed(map(str, case.stuck))
        said.append(f"The check could not end its process {pids}, which is stuck in the system.")
    return said
