"""The notebook's front end."""

import shlex
import sys
from typing import TYPE_CHECKING

from IPython.core.error import StdinNotImplementedError
from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand
from IPython.display import display, publish_display_data

from .host.importing import standard_library_first

# The rest is imported once the magic runs, out of reach of the user's own modules.
if TYPE_CHECKING:
    from .model.options import Options
    from .render import Views


def _show(views: "Views") -> None:
    bundle = {"text/html": views.html(), "text/plain": views.text()}
    publish_display_data(bundle)  # type: ignore[no-untyped-call]


def _show_widget(options: "Options", verbose: bool) -> None:
    from .widget import ReportWidget  # ipywidgets is slow to import

    display(ReportWidget(options, verbose).box)  # type: ignore[no-untyped-call]


def _ask(question: str) -> str | None:
    try:
        return input(question)
    except (StdinNotImplementedError, EOFError):  # a notebook that is being run by a program
        return None


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)


@magics_class
class GpuDoctorMagics(Magics):
    @no_var_expand  # the $ and the braces in --setup are for the shell
    @line_magic
    def gpudoctor(self, line: str) -> None:
        """Say why this kernel sees no GPU, and prove it. `%gpudoctor --help` lists the options."""
        try:
            words = _words(line)
        except ValueError as error:
            print(f"The arguments cannot be read: {str(error).lower()}.", file=sys.stderr)
            return
        try:
            with standard_library_first():
                from .commands import FrontEnd, run

                run(words, FrontEnd("%gpudoctor", True, _show, _ask, show_widget=_show_widget))
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
