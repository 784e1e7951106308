"""What statuses, Xid lines and the errors that a check meets mean, by the catalogue.

Only the standard library is needed.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from ..model.case import Meaning
from ..model.codes import Code
from ..probe.loaders import names
from ..probe.vendors import nvidia
from ..probe.vendors.nvidia.statuses import CUDA, NVML
from . import decoration, kernel_log, loading, roots, setting
from .catalogue import (
    MESSAGES,
    amd,
    builds,
    frameworks,
    host,
    signs,
    statuses,
    surroundings,
    symptoms,
    windows,
)
from .message import Catalogue, Caution, Detail, Failure, Hint, Message, Noise, Sighting
from .scan import Scan
from .templates import Finder

# Informational Xids that tell of wear in a card that still works.
_WEAR = (63, 92, 93, 157, 160, 161)
_PROGRAMS_FAULT = Noise(
    "is an application's own fault ({name}). It ends that program, and the card stays usable. "
    "Suspect the card only if unrelated programs keep causing it"
)
_INFORMATION = Noise("is only information ({name})")
_EXCUSED = Noise("is printed even by runs that find the GPU, as this one did")
_BYSTANDER = Noise(
    "seems to come from a package that was only imported, since another one used the GPU. It "
    "matters only if your work uses this package too"
)
_LAST_RESORTS = (symptoms.UNKNOWN_ERROR, symptoms.UNKNOWN_COMPLAINT)
# A warning of these is the cause of a failure that they can lead to.
_FORETELLING = (Code.COMPILER_NOT_FOUND, Code.GPU_BUSY, Code.PACKAGE_CONFLICT)
_NEWER_THAN_THE_DRIVER = Hint(
    Code.DRIVER_TOO_OLD, "the driver is too old for a build for CUDA {version}"
)
_CARD_FAULTS = {
    "hardware": Failure(Code.GPU_FAULT, "{card} failed{when} with {label}: {name}"),
    "driver": Failure(
        Code.GPU_FAULT,
        "{card} failed{when} with {label}: {name}",
        advice="Have an admin reset the GPU or reboot. The fault is in the driver or the card's "
        "firmware, so try a newer driver if the fault returns.",
    ),
    "informational": Caution(
        Code.GPU_FAULT,
        "{card} reported {label}{when}: {name}",
        advice="Tell the admin, who can reset the card and watch for more errors. The card may "
        "go on working.",
    ),
}


def in_context(sightings: Sequence[Sighting], files: loading.Files) -> list[Sighting]:
    """What each means beside the others."""
    stronger = _borne_out({one.message for one in sightings})
    seen = [
        replace(one, message=_EXCUSED) if roots.excused(one, sightings) else one
        for one in map(files.refined, resolved(sightings))
    ]
    seen = [replace(one, message=stronger.get(one.message, one.message)) for one in seen]
    # "CUDA error:" only opens a sentence, which may turn out to be harmless.
    mild = {one.first for one in seen if isinstance(one.message, Noise | Caution)}
    vague = (symptoms.CALL_FAILED, *_LAST_RESORTS)
    seen = [one for one in seen if not (one.message in vague and one.first in mild)]
    failures = [one for one in seen if isinstance(one.message, Failure)]
    if any(one.message is signs.GPU_USED for one in seen) and all(map(_in_passing, failures)):
        return [replace(one, message=_in_passing(one) or one.message) for one in seen]
    if any(one.message not in _LAST_RESORTS for one in failures):
        return [one for one in seen if one.message not in _LAST_RESORTS]
    return seen


def _borne_out(messages: set[Message]) -> dict[Message, Message]:
    """Hints that the rest of the log turns into failures."""
    stronger: dict[Message, Message] = {}
    if surroundings.FRAMEWORK_ON_WINDOWS in messages:
        stronger[windows.SOME_DLL] = windows.DLL_OF_A_FRAMEWORK
    told_more = any(isinstance(one, Failure) or one in signs.OF_A_GPU for one in messages)
    if signs.DRIVER_WORKS in messages and not told_more:
        stronger |= dict.fromkeys(builds.LISTED, builds.BESIDE_A_GPU)
    return stronger


def _in_passing(sighting: Sighting) -> Message | None:
    """What a failure comes to in a log whose work is on the GPU, if it may have cost nothing."""
    if isinstance(sighting.message, Failure) and _of_a_bystander(sighting):
        return _BYSTANDER
    return signs.DOUBT if sighting.message is symptoms.UNKNOWN_COMPLAINT else None


def _of_a_bystander(failure: Sighting) -> bool:
    """A complaint as it starts, and no exception, crash, or answer to the user's question."""
    raised = re.search(r"(?:Error|Exception): ", failure.before.partition("] ")[0])
    return (
        failure.message.code in (Code.LIBRARY_MISSING, Code.CPU_ONLY_BUILD, Code.UNEXPLAINED)
        and failure.message is not symptoms.UNKNOWN_ERROR
        and not (raised or failure.message.is_programs_own or "answer" in failure.fields)
        and setting.package(failure) in surroundings.OFTEN_BYSTANDERS
    )


def errors(seen: Sequence[Sighting]) -> list[roots.Fault]:
    """Of sightings `in_context`. The root cause comes first."""
    failures = [one for one in seen if isinstance(one.message, Failure)]
    hints = [one for one in seen if isinstance(one.message, Hint)]
    hints += [
        one for one in seen if isinstance(one.message, Caution) and one.message.code in _FORETELLING
    ]
    return roots.errors(failures, [*hints, *inferred(seen), *setting.wrong_maker(seen)])


def resolved(sightings: Iterable[Sighting]) -> Iterator[Sighting]:
    for sighting in sightings:
        found: Sighting | None = sighting
        if sighting.message in statuses.MESSAGES:
            found = _status(sighting)
        elif sighting.message is host.XID:
            found = _card_event(sighting)
        elif sighting.message is frameworks.OLD_FOR_PYTORCH:
            number = int(sighting.fields["number"])  # 12020 is CUDA 12.2
            found = replace(sighting, fields={"cuda": f"{number // 1000}.{number % 1000 // 10}"})
        if found:
            yield found


def inferred(sightings: Sequence[Sighting]) -> Iterator[Sighting]:
    """What follows from two lines, neither of which is an error."""
    offered = [one.fields.get("version2") for one in sightings if one.message is signs.DRIVER_WORKS]
    newest = max((names.numbers(version) for version in offered if version), default=None)
    for one in sightings:
        built_for = one.message is signs.BUILT_FOR and names.numbers(one.fields["version"])
        if newest and built_for and built_for[0] > newest[0]:
            yield replace(one, message=_NEWER_THAN_THE_DRIVER)


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower())


@cache
def _numbers_by_words(of_nvml: bool) -> dict[str, int]:
    prefix, table = ("nvmlError", NVML) if of_nvml else ("cudaError", CUDA)
    return {
        _letters(words): code.number
        for code in reversed(table.values())
        for words in (*(prefix + name for name in code.names), *code.texts)
    }


def _status(sighting: Sighting) -> Sighting | None:
    """Words count for more than the number, since CUDA 10.1 renumbered its errors."""
    if re.search(amd.OWN_STATUS, sighting.before.lower()):
        return None
    of_nvml = sighting.message is statuses.NVML_STATUS
    said = "".join(sighting.fields.values()) or sighting.quote
    digits = re.search(r"\d+", said)
    number = _numbers_by_words(of_nvml).get(_letters(said)) or (int(digits[0]) if digits else 0)
    code = (NVML if of_nvml else CUDA).get(number)
    if not code:
        return None
    status = nvidia.VENDOR.monitor_status(number) if of_nvml else nvidia.VENDOR.status(number)
    meanings = statuses.NVML_MEANINGS if of_nvml else statuses.CUDA_MEANINGS
    message = next(one for keys, one in meanings.items() if code.names[0] in keys or status in keys)
    text = (code.texts or code.names)[0]
    return replace(sighting, message=message, fields={"text": text}, status=status)


def _card_event(sighting: Sighting) -> Sighting | None:
    # A wrapped line parses only in the form that the template gives it.
    event = kernel_log.parse(sighting.following) or kernel_log.parse(sighting.quote)
    if not event:
        return None
    name, blame = event.meaning
    time = kernel_log.timestamp(sighting.before)
    if blame == "application":
        message: Message = _PROGRAMS_FAULT
    elif blame == "informational" and event.number in kernel_log.XIDS and event.number not in _WEAR:
        message = _INFORMATION
    else:
        message = _CARD_FAULTS[blame]
    fields = {
        "card": f"the card at {event.pci}" if event.pci else "a card",
        "address": event.pci or "",
        "when": f" at {time}" if time else "",
        "label": event.label,
        "name": name,
    }
    return replace(sighting, message=message, fields=fields, quote=event.quote)


# A library that did not load may be absent, damaged or out of reach.
_NO_CAUSE = (Code.UNEXPLAINED, Code.LIBRARY_MISSING)


def of_error(text: str) -> Meaning | None:
    """The cause that an error from work on the GPU names. None for a mere symptom."""
    seen = list(resolved(_sightings(text, MESSAGES)))
    for fault in roots.errors([one for one in seen if isinstance(one.message, Failure)], []):
        if fault.code not in _NO_CAUSE and fault.own[0].message.detail < Detail.GUESS:
            return _meaning(fault.own, seen)
    return _first_of(symptoms.IN_A_GPU_ERROR, text)


def of_output(text: str) -> Meaning | None:
    """The failure that `explain` would give first for an exception's text, or a command's."""
    seen = _sightings(text, MESSAGES)
    faults = errors(in_context(seen, loading.Files(seen)))
    return _meaning(faults[0].own, seen) if faults else None


def of_kernel_log(lines: Sequence[str]) -> Meaning | None:
    """Why the driver's module would not take a card."""
    # /dev/kmsg escapes the line ends inside a record.
    return _first_of(host.COMPLAINTS, "\n".join(lines).replace(r"\x0a", "\n"))


def _first_of(messages: Catalogue, text: str) -> Meaning | None:
    seen = _sightings(text, messages)
    seen.sort(key=lambda one: [*messages].index(one.message))
    return _meaning(seen[:1], seen) if seen else None


def _sightings(text: str, messages: Catalogue) -> list[Sighting]:
    data = decoration.removed(text.encode(errors="replace"))
    return Scan(Finder(messages, within=data), [data]).sightings


def _meaning(own: Sequence[Sighting], seen: Sequence[Sighting]) -> Meaning:
    lead, message = own[0], own[0].message
    return Meaning(
        message.code,
        setting.title(lead),
        setting.remedy(own, seen),
        lead.quote,
        lead.status,
        is_certain=isinstance(message, Failure) and message.detail is Detail.SPECIFIC,
        is_programs_own=message.is_programs_own,
        package=setting.package(lead),
    )
