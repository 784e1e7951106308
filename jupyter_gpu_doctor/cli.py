"""The terminal's front end."""

import io
import os
import shutil
import signal
import sys
from contextlib import suppress

from . import commands
from .host.importing import standard_library_first
from .model.text import printable
from .render import Views

_INTERRUPTED = 130


def _colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"


def _ask(question: str) -> str | None:
    if not (sys.stdin and sys.stdin.isatty()):
        return None
    sys.stdout.flush()
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline()


def _show(views: Views) -> None:
    width = min(shutil.get_terminal_size().columns, 140) if sys.stdout.isatty() else 120
    print(views.text(width, _colour()))


def _status_line(text: str) -> None:
    if sys.stderr.isatty():
        room = shutil.get_terminal_size().columns - 1
        print("\r" + printable(text)[:room].ljust(room), end="\r", file=sys.stderr, flush=True)


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # an ASCII terminal cannot show the signs
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that children get ended
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # no nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    front = commands.FrontEnd("jupyter gpudoctor", False, _show, _ask, _colour(), _status_line)
    try:
        with standard_library_first():
            status = commands.run(sys.argv[1:], front)
        sys.stdout.flush()
    except KeyboardInterrupt:
        with suppress(OSError):  # the terminal may be gone
            sys.stdout.flush()
            front.complain("Interrupted.")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return commands.UNKNOWN
    return status
