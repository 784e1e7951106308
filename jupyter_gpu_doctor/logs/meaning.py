"""What the catalogue makes of the texts that a check meets. Only the standard library is needed."""

from collections.abc import Sequence

from ..model.case import Meaning
from ..model.codes import Code
from . import lookups, roots
from .catalogue import MESSAGES, host, symptoms
from .message import Detail, Failure, Message, Sighting
from .scan import Scan
from .templates import Finder

# A library that did not load may be absent, damaged or out of reach.
_NO_CAUSE = (Code.UNEXPLAINED, Code.LIBRARY_MISSING)


def of_error(text: str) -> Meaning | None:
    """The cause that an error from work on the GPU names. None for a mere symptom."""
    seen = lookups.resolved(_sightings(text, MESSAGES))
    for fault in roots.errors([one for one in seen if isinstance(one.message, Failure)], []):
        if fault.code not in _NO_CAUSE and fault.own[0].message.detail < Detail.GUESS:
            return _meaning(fault.own[0])
    return _first_of(symptoms.IN_A_GPU_ERROR, text)


def of_kernel_log(lines: Sequence[str]) -> Meaning | None:
    """Why the driver's module would not take a card."""
    # /dev/kmsg escapes the line ends inside a record.
    return _first_of(host.COMPLAINTS, "\n".join(lines).replace(r"\x0a", "\n"))


def _first_of(messages: Sequence[Message], text: str) -> Meaning | None:
    seen = _sightings(text, messages)
    return _meaning(min(seen, key=lambda one: messages.index(one.message))) if seen else None


def _sightings(text: str, messages: Sequence[Message]) -> list[Sighting]:
    data = text.encode(errors="replace")
    return Scan(Finder(messages, within=data), [data]).sightings


def _meaning(sighting: Sighting) -> Meaning:
    message = sighting.message
    certain = isinstance(message, Failure) and message.detail is Detail.SPECIFIC
    return Meaning(
        message.code, sighting.title, message.remedy, sighting.quote, sighting.status, certain
    )
