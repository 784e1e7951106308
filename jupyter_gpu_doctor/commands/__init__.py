"""What each command does, for the terminal and the notebook alike."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple

from .. import DoctorError
from ..model.options import Options
from ..model.report import Report, SweepJson
from ..model.text import printable
from . import arguments

OK, BROKEN, UNKNOWN = 0, 1, 2
STATUS = {"ok": OK, "broken": BROKEN, "unknown": UNKNOWN}
# The module that has a function of each name. Only the one that is asked for gets imported.
_MODULES = {
    "check": "checking",
    "snapshot": "checking",
    "explain": "checking",
    "fix": "repairing",
    "undo": "repairing",
    "kernels": "sweeping",
    "hub": "sweeping",
}


class FrontEnd(NamedTuple):
    program: str
    in_notebook: bool  # where the target, unless one is named, is the process that we run in
    show: Callable[[Report, bool], None]  # a report, in its own best form; the flag is --verbose
    show_sweep: Callable[[SweepJson, bool], None]
    write: Callable[[str], None]
    complain: Callable[[str], None]
    ask: Callable[[str], str | None]  # None where nobody can answer
    colour: bool
    show_widget: Callable[[Options, bool], None] | None = None
    status_line: Callable[[str], None] = lambda text: None  # each text replaces the last


def run(words: Sequence[str], front: FrontEnd) -> int:
    """The exit status."""
    try:
        parsed = arguments.parse(words, front.program)
        module = import_module(f".{_MODULES[parsed.command]}", __name__)
        status: int = getattr(module, parsed.command)(parsed, front)
    except arguments.Finished:
        return OK
    except DoctorError as error:
        front.complain(printable(str(error)))
        return UNKNOWN
    return status
