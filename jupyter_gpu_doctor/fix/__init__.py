"""`fix` and `undo`."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from ..model import variables
from ..model.report import SCHEMA, redacted

Status = Literal[
    "fixed", "undone", "not-needed", "already-fixed", "shown", "declined", "refused", "rolled-back"
]


@dataclass(frozen=True)
class Proposal:
    """What would change. The lines are a diff: each starts with +, - or a space."""

    title: str
    diff: Sequence[str]

    @property
    def id(self) -> str:
        return hashlib.sha256(ascii((self.title, *self.diff)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Result:
    status: Status
    summary: str
    notes: Sequence[str] = ()  # a line that starts with spaces is for copying
    proposal: Proposal | None = None
    kernelspec: str | None = None  # the one to start next

    def as_json(self) -> dict[str, Any]:
        return redacted(
            {"schema": SCHEMA, **asdict(self)},
            os.path.expanduser("~"),
            variables.secrets(os.environ),
        )


@dataclass(frozen=True)
class Dialogue:
    show: Callable[[Proposal], None]
    confirm: Callable[[], bool | None]  # None where nobody can be asked
    progress: Callable[[str], None]
    dry_run: bool = False

    def objection(self, proposal: Proposal) -> Result | None:
        """Show the change, and give the result unless the user wants it made."""
        self.show(proposal)
        if self.dry_run:
            return Result("shown", "Nothing was changed, since this is a dry run.", (), proposal)
        answer = self.confirm()
        if answer:
            return None
        hint = "; add --yes to go ahead" if answer is None else ""
        return Result("declined", f"Nothing was changed{hint}.", (), proposal)
