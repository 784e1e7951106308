"""Gives a meaning to the sightings of status codes and Xid lines."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from ..model.codes import Code
from ..probe.loaders import names
from . import xid
from .catalogue import host, signs, statuses
from .catalogue.status_codes import CUDA, CUDA_TEXTS, NVML, NVML_TEXTS, Status
from .message import Message, Sighting

# Informational Xids that tell of wear in a card that still works.
_WEAR = (63, 92, 93, 157, 160, 161)
_PROGRAMS_FAULT = Message(
    Code.HARMLESS,
    "is an application's own fault ({name}). It ends that program, and the card stays usable. "
    "Suspect the card only if unrelated programs keep causing it",
    role="noise",
)
_INFORMATION = Message(Code.HARMLESS, "is only information ({name})", role="noise")
_NEWER_THAN_THE_DRIVER = Message(
    Code.DRIVER_TOO_OLD, "the driver is too old for a build for CUDA {version}", role="hint"
)
_CARD_FAULTS = {
    "hardware": Message(Code.GPU_FAULT, "{card} failed{when} with {label}: {name}"),
    "driver": Message(
        Code.GPU_FAULT,
        "{card} failed{when} with {label}: {name}",
        advice="This is in the driver or the card's firmware. An admin must reset the GPU or "
        "reboot, and try a newer driver if it returns.",
    ),
    "informational": Message(
        Code.GPU_FAULT,
        "{card} reported {label}{when}: {name}",
        role="warning",
        advice="The card may go on working. Tell the admin, who can reset it and watch for more.",
    ),
}


def resolved(sightings: Iterable[Sighting]) -> Iterator[Sighting]:
    for sighting in sightings:
        found: Sighting | None = sighting
        if sighting.message in (statuses.CUDA_STATUS, statuses.WRAPPED_CUDA_STATUS):
            found = _status(sighting, _cuda_words(), CUDA, statuses.CUDA_MEANINGS)
        elif sighting.message is statuses.NVML_STATUS:
            found = _status(sighting, _nvml_words(), NVML, statuses.NVML_MEANINGS)
        elif sighting.message is host.XID:
            found = _card_event(sighting)
        elif "{cuda}" in sighting.message.title:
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


def _words(prefix: str, table: Mapping[int, Status], texts: Mapping[str, int]) -> dict[str, int]:
    named = {prefix + name: number for number, status in table.items() for name in status.names}
    longest_first = sorted([*named.items(), *texts.items()], key=lambda item: -len(item[0]))
    return {_letters(text): number for text, number in longest_first}


@cache
def _cuda_words() -> dict[str, int]:
    return _words("cudaError", CUDA, CUDA_TEXTS)


@cache
def _nvml_words() -> dict[str, int]:
    return _words("nvmlError", NVML, NVML_TEXTS)


def _status(
    sighting: Sighting,
    words: Mapping[str, int],
    table: Mapping[int, Status],
    meanings: Mapping[tuple[int, ...], Message],
) -> Sighting | None:
    """Words count for more than the number, since CUDA 10.1 renumbered its errors."""
    said = "".join(sighting.fields.values()) or sighting.quote
    letters, digits = _letters(said), re.search(r"\d+", said)
    number = words.get(letters) or (int(digits[0]) if digits else 0)
    if number not in table:
        return None
    message = next(meaning for numbers, meaning in meanings.items() if number in numbers)
    text = table[number].text or table[number].names[0]
    return replace(sighting, message=message, fields={"text": text})


def _card_event(sighting: Sighting) -> Sighting | None:
    # A wrapped line parses only in the form that the template gives it.
    event = xid.parse(sighting.following) or xid.parse(sighting.quote)
    if not event:
        return None
    name, blame = event.meaning
    time = xid.timestamp(sighting.before)
    if blame == "application":
        message = _PROGRAMS_FAULT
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
