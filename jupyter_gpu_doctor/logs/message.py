"""The kinds of message that the catalogue describes, and a sighting of one in a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from ..model.codes import Code
from ..model.remedy import Remedy
from ..probe.vendors.vendor import Status

# For {who} in a title, where the line names no package.
UNNAMED = "the package that gave this message"


class Detail(IntEnum):
    """How much an error says. It is mere evidence beside any error that says more."""

    SPECIFIC = 0
    WRAPPER = 1  # passes on another error
    GUESS = 2  # names a cause, but is printed for other causes too
    OUTCOME = 3  # only says that there is no GPU


@dataclass(frozen=True, eq=False)
class Message:
    """What a line means, however it is worded."""

    code: Code
    title: str  # may use {who}, and the fields that all of its templates have
    detail: Detail = Detail.SPECIFIC
    related: Sequence[Code] = ()  # for a failure: the faults that lead to it, likeliest first
    advice: str = ""  # in place of the code's usual advice
    after: str = ""  # a pattern that the line must have before the message
    unless_gpu_found: bool = False  # also printed by runs that go on to find the GPU
    unless_gpu_used: bool = False  # also printed by runs that go on to work on the GPU
    is_programs_own: bool = False  # a fault of the code that ran, on a machine that may be sound

    @property
    def remedy(self) -> Remedy:
        return Remedy(self.advice) if self.advice else Remedy(self.code.advice, self.code.commands)


Catalogue = Mapping[Message, Sequence[str]]  # each with its templates: see templates.py


class Failure(Message):
    """Reported as an error."""


# A failure that names no cause.
Unexplained = partial(Failure, Code.UNEXPLAINED)


class Caution(Message):
    """Reported as a warning."""


class Hint(Message):
    """A cause, but only beside a failure that is `related` to its code."""


class _NoFault(Message):
    def __init__(self, title: str = "", related: Sequence[Code] = (), after: str = "") -> None:
        super().__init__(Code.HARMLESS, title, related=related, after=after)


class Noise(_NoFault):
    """Looks alarming. Of the messages that are no fault, only these are reported as `harmless`."""


class Success(_NoFault):
    """A program found or used the GPU."""


class Context(_NoFault):
    """Evidence for findings of the `related` codes."""


class Record(_NoFault):
    """Read for its fields, which decide what it means."""


class Place(NamedTuple):
    line: int
    cell: int  # 0 outside a notebook

    def __str__(self) -> str:
        return f"cell {self.cell}, line {self.line}" if self.cell else f"line {self.line}"


@dataclass
class Sighting:
    """Every occurrence of one message with the same fields."""

    message: Message
    fields: Mapping[str, str]
    quote: str  # the template with its fields, and so none of the log's other text
    first: Place
    last: Place
    count: int
    # The rest of its first line. It may hold secrets, so only parse it.
    before: str
    following: str
    status: Status | None = None  # where it is one of the driver's

    @property
    def title(self) -> str:
        return self.message.title.format_map({"who": UNNAMED, **self.fields})
