"""The card's gfx target against the build's, and the variable that disguises a card.

A value for that variable is only ever taken from a shell in which it was seen to work.
"""

import re
from collections.abc import Iterator

from ...model import assess, phrases, smoke_tests
from ...model.assess import NO_GPU_LISTED, Kind, Subject, Symptom
from ...model.case import Case
from ...model.changes import Change
from ...model.codes import Code
from ...model.facts import Framework, Gpu
from ...model.remedy import Remedy
from ...model.report import Finding
from ...model.text import listed
from ...probe.vendors.amd import HIP_MASK, OVERRIDE, targets
from ...remedies import advice, installers, origins
from .. import masks, rule
from ..packages import installed, obstacle

_WELL_FORMED = r"\s*\d+\.\s*\d+\.\s*\d+"  # as sscanf reads it


def _values(case: Case) -> tuple[str | None, str | None]:
    theirs = case.shell["variables"].get(OVERRIDE) if case.shell else None
    return case.kernel["variables"].get(OVERRIDE), theirs


def _cards(gpus: list[Gpu]) -> str:
    real = listed(gpu.get("real_capability") or gpu["capability"] or "unknown" for gpu in gpus)
    return f"{phrases.gpu_names(gpus)} ({real})"


@rule(Code.GPU_ARCHITECTURE_UNSUPPORTED)
def gpu_architecture_unsupported(case: Case) -> Iterator[Finding]:
    for subject in case.subjects:
        failed, said = smoke_tests.failed_with(case, subject, Code.GPU_ARCHITECTURE_UNSUPPORTED)
        symptoms = obstacle(subject, Kind.ARCHITECTURE) | failed
        if finding := _by_the_override(case, subject, symptoms, said):
            yield finding
        elif symptoms and subject.framework:
            title = f"{subject.title} has no code for {_cards(subject.gpus)}"
            opening = "Install the newest ROCm build, which may have code for this card"
            other = installers.replace_build(case, subject, opening)
            fix = other or Remedy(f"Install a build of {subject.framework['title']} for this card.")
            yield Finding(title, [*_covered(subject.framework), *said], symptoms, fix=fix)


def _by_the_override(
    case: Case, subject: Subject, symptoms: frozenset[Symptom], said: list[str]
) -> Finding | None:
    (ours, theirs), rows = _values(case), [masks.variable_row(case, OVERRIDE)]
    unlisted = subject.symptoms & {NO_GPU_LISTED}
    cure = case.cure_for(symptoms | unlisted)
    if cure and all(change.variable != OVERRIDE for change in cure.changes):
        cure = None
    there = case.in_shell(subject)
    is_malformed = bool(unlisted) and ours is not None and not re.fullmatch(_WELL_FORMED, ours)
    is_in_vain = bool(symptoms) and any(map(targets.is_disguised_in_vain, subject.gpus))
    works_there = bool(symptoms and there and there.usable) and ours != theirs
    if not (cure or is_malformed or is_in_vain or works_there):
        return None
    evidence = [*_covered(subject.framework), *said]
    if subject.gpus:
        evidence.insert(0, f"The card is {_cards(subject.gpus)}.")
    if ours is None:
        title = f"{subject.title} needs {OVERRIDE} for this card, and the kernel lacks that setting"
        origin = origins.in_shell(
            case, OVERRIDE, theirs or "", "sets the variable, for your shell only"
        )
        evidence.append(f"With {OVERRIDE}={theirs}, ROCm treats the card as a supported model.")
    else:
        title = f"{OVERRIDE}='{ours}' keeps {subject.title} from the GPU"
        origin = origins.in_kernel(case, OVERRIDE, ours, "sets the variable")
        if is_malformed:
            evidence.append("ROCm does not start unless the value is three numbers with dots.")
        elif is_in_vain:
            evidence.append("The value makes ROCm treat the card as a model of another generation.")
    fix = advice.for_cure(case, cure, [Change.to(OVERRIDE, theirs if works_there else None)])
    evidence += advice.unproven(case)
    return Finding(
        title, evidence, symptoms | unlisted, rows=rows, origin=origin, cure=cure, fix=fix
    )


def _covered(framework: Framework | None) -> list[str]:
    built = framework["architectures"] if framework else None
    return [f"The build has code only for these kinds of GPU: {listed(built)}."] if built else []


@rule(Code.GPU_ARCHITECTURE_UNSUPPORTED)
def some_without_code(case: Case) -> Iterator[Finding]:
    """Integrated graphics do no harm, unless they come first and so get the work."""
    cards = assess.cards_of(case.kernel, case.vendor.name)
    minor = {card["address"] for card in cards if not card["computes"]}
    for subject, framework in installed(case):
        lacking = [gpu for gpu in subject.gpus if targets.lacks_code_for(framework, gpu)]
        others = [str(gpu["index"]) for gpu in subject.gpus if gpu not in lacking]
        if others and any(gpu["index"] == 0 or gpu["pci"] not in minor for gpu in lacking):
            is_free = not case.target.scheduler and HIP_MASK not in case.kernel["variables"]
            choice = [Change("set", HIP_MASK, ",".join(others))]
            yield Finding(
                f"{subject.title} has no code for {_cards(lacking)}",
                [*_covered(framework), f"The build can use GPU {listed(others)}."],
                fix=advice.for_cure(case, None, choice)
                if is_free
                else Remedy(f"Have your code use GPU {others[0]}."),
            )


@rule(Code.DEVICES_DIFFER)
def override_in_the_shell_alone(case: Case) -> Iterator[Finding]:
    """Where the build's files do not tell its targets, the difference is all that shows."""
    (ours, theirs), lead = _values(case), case.lead
    there, knows = case.in_shell(lead), lead.framework and lead.framework["architectures"]
    disguised = [gpu for gpu in there.gpus if "real_capability" in gpu] if there else []
    is_in_doubt = lead.usable and not knows and not smoke_tests.has_worked(lead)
    if is_in_doubt and disguised and theirs and ours is None:
        yield Finding(
            f"your shell has {OVERRIDE}={theirs}, and the kernel does not",
            [
                f"The card is {_cards(disguised)}.",
                "If the card needs that setting, work on the GPU will fail in the kernel.",
            ],
            rows=[masks.variable_row(case, OVERRIDE)],
            origin=origins.in_shell(
                case, OVERRIDE, theirs, "sets the variable, for your shell only"
            ),
            fix=advice.for_cure(case, None, [Change("set", OVERRIDE, theirs)]),
        )
