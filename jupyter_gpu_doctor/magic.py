"""The notebook's front end."""

import io
import shlex
import sys
from typing import TYPE_CHECKING

from IPython.core.error import StdinNotImplementedError
from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand
from IPython.display import publish_display_data

from .host.importing import standard_library_first

# The rest is imported once the magic runs, out of reach of the user's own modules.
if TYPE_CHECKING:
    from .model.options import Options
    from .render import Views


def _show(views: "Views") -> None:
    bundle = {"text/html": views.html(), "text/plain": views.text()}
    publish_display_data(bundle)  # type: ignore[no-untyped-call]


def _progress(text: str) -> None:
    """Standard output is for the result, and a notebook shows standard error in red."""
    publish_display_data({"text/plain": text})  # type: ignore[no-untyped-call]


def _show_widget(options: "Options", verbose: bool) -> None:
    from .widget import ReportWidget  # ipywidgets is slow to import

    ReportWidget(options, verbose).show()


def _ask(question: str) -> str | None:
    try:
        return input(question)
    except (StdinNotImplementedError, EOFError):  # a notebook that is being run by a program
        return None


def _words(line: str) -> list[str]:
    stream = io.StringIO(line)
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""  # its own would also cut a word at a #
    if sys.platform == "win32":
        lexer.escape = ""
    words = []
    while not line[stream.tell() :].lstrip().startswith("#"):
        if (word := lexer.get_token()) is None:
            break
        words.append(word)
    return words


@magics_class
class GpuDoctorMagics(Magics):
    @no_var_expand  # the $ and the braces in --setup are for the shell
    @line_magic
    def gpudoctor(self, line: str) -> None:
        """Say why this kernel sees no GPU, prove it, and fix it.

        `%gpudoctor` checks, and `%gpudoctor fix` fixes. `%gpudoctor --help` lists the rest.
        """
        try:
            words = _words(line)
        except ValueError:
            print("This line has a quote that is never closed, or ends in \\.", file=sys.stderr)
            return
        try:
            with standard_library_first():
                from .commands import FrontEnd, run

                front = FrontEnd("%gpudoctor", True, _show, _ask)
                run(words, front._replace(show_widget=_show_widget, progress=_progress))
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
