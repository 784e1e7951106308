"""A finding, as rules make it. `report` turns it into JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .assess import Symptom
from .codes import Code
from .remedy import Remedy

Severity = Literal["error", "warning", "note"]


class Row(NamedTuple):
    label: str
    cells: Sequence[str]  # the kernel's, then the witness's
    differs: bool

    @classmethod
    def comparing(cls, label: str, cells: Sequence[str]) -> "Row":
        return cls(label, cells, len(set(cells)) > 1)


class Origin(NamedTuple):
    file: str
    line: int | None
    text: str  # completes "this line ..."
    quote: str | None = None


@dataclass(frozen=True)
class Finding:
    title: str
    evidence: Sequence[str] = ()
    # Findings of higher rank take symptoms first. One that is left with none is dropped, and one
    # that keeps a symptom of a deciding framework is an error.
    explains: frozenset[Symptom] = frozenset()
    severity: Severity = "warning"  # unless its symptoms make it an error
    rows: Sequence[Row] = ()
    origin: Origin | None = None
    proof: str | None = None
    fix: Remedy | None = None
    code: Code = Code.UNEXPLAINED  # filled in from the rule, unless that is the last one
