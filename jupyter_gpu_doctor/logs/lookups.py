"""Gives a meaning to the sightings of status codes and Xid lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from ..model.codes import Code
from ..probe.loaders import names
from ..probe.vendors import nvidia
from ..probe.vendors.nvidia.statuses import CUDA, NVML
from . import xid
from .catalogue import frameworks, host, signs, statuses
from .message import Caution, Failure, Hint, Message, Noise, Sighting

# Informational Xids that tell of wear in a card that still works.
_WEAR = (63, 92, 93, 157, 160, 161)
_PROGRAMS_FAULT = Noise(
    "is an application's own fault ({name}). It ends that program, and the card stays usable. "
    "Suspect the card only if unrelated programs keep causing it"
)
_INFORMATION = Noise("is only information ({name})")
_NEWER_THAN_THE_DRIVER = Hint(
    Code.DRIVER_TOO_OLD, "the driver is too old for a build for CUDA {version}"
)
_CARD_FAULTS = {
    "hardware": Failure(Code.GPU_FAULT, "{card} failed{when} with {label}: {name}"),
    "driver": Failure(
        Code.GPU_FAULT,
        "{card} failed{when} with {label}: {name}",
        advice="This is in the driver or the card's firmware. An admin must reset the GPU or "
        "reboot, and try a newer driver if it returns.",
    ),
    "informational": Caution(
        Code.GPU_FAULT,
        "{card} reported {label}{when}: {name}",
        advice="The card may go on working. Tell the admin, who can reset it and watch for more.",
    ),
}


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
    event = xid.parse(sighting.following) or xid.parse(sighting.quote)
    if not event:
        return None
    name, blame = event.meaning
    time = xid.timestamp(sighting.before)
    if blame == "application":
        message: Message = _PROGRAMS_FAULT
    elif blame == "informational" and event.number in xid.XIDS and event.number not in _WEAR:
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
