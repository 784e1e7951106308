"""What each command does, for the terminal and the notebook alike."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from .. import DoctorError
from ..host.importing import without_collecting
from ..model.options import Options
from ..model.text import printable
from . import arguments

if TYPE_CHECKING:
    from ..render import Views

OK, BROKEN, UNKNOWN = 0, 1, 2
STATUS = {"ok": OK, "broken": BROKEN, "unknown": UNKNOWN}


def _on_stderr(text: str) -> None:
    sys.stdout.flush()  # so that the two streams stay in order
    print(text, file=sys.stderr, flush=True)


def _on_stdout(text: str) -> None:
    print(text, flush=True)


class FrontEnd(NamedTuple):
    program: str
    in_notebook: bool  # where the target, unless one is named, is the process that we run in
    show: Callable[["Views"], None]  # in its own best form
    ask: Callable[[str], str | None]  # None where nobody can answer
    colour: bool = False
    status_line: Callable[[str], None] = lambda text: None  # each text replaces the last
    show_widget: Callable[[Options, bool], None] | None = None
    progress: Callable[[str], None] = _on_stderr  # kept apart from the result

    def complain(self, sentence: str) -> None:
        _on_stderr(sentence)

    def present(self, views: "Views", form: str | None) -> None:
        from ..render import html

        if form == "markdown":
            print(views.markdown())
        elif form == "html":
            print(html.page(views.html()))
        else:
            self.show(views)


def run(words: Sequence[str], front: FrontEnd) -> int:
    """The exit status."""
    try:
        parsed = arguments.parse(words, front.program, front.in_notebook)
        is_for_reading = not (getattr(parsed, "form", None) or getattr(parsed, "json", False))
        if front.in_notebook and is_for_reading:
            front = front._replace(progress=_on_stdout)
        with without_collecting():
            module = import_module(f".{parsed.module}", __name__)
        status: int = getattr(module, parsed.command)(parsed, front)
    except arguments.Finished:
        return OK
    except DoctorError as error:
        front.complain(printable(str(error)))
        return UNKNOWN
    return status
