"""A kind of message, as the catalogue describes it, and a sighting of one in a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

from ..model.codes import Code

Role = Literal[
    "error",
    "warning",
    "hint",  # a cause, but only beside a failure that is `related` to its code
    "noise",
    "success",  # a program found or used the GPU
    "context",  # evidence for findings of the `related` codes
    "lookup",  # what it means depends on its fields
]


class Detail(IntEnum):
    """How much an error says. It is mere evidence beside any error that says more."""

    SPECIFIC = 0
    WRAPPER = 1  # passes on another error
    GUESS = 2  # names a cause, but is printed for other causes too
    OUTCOME = 3  # only says that there is no GPU


@dataclass(frozen=True, eq=False)
class Message:
    code: Code
    title: str  # may use the fields that all of its templates have
    templates: Sequence[str] = ()  # see templates.py
    role: Role = "error"
    detail: Detail = Detail.SPECIFIC
    related: Sequence[Code] = ()  # for a failure: the faults that lead to it, likeliest first
    advice: str = ""  # in place of the code's usual fix
    after: str = ""  # a pattern that the line must have before the message
    unless_gpu_found: bool = False  # also printed by runs that go on to find the GPU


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
    before: str = ""
    following: str = ""

    @property
    def title(self) -> str:
        return self.message.title.format_map(self.fields)
