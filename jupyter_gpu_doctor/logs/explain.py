"""`explain`: a finding's manual page, or the reading of a log."""

import io
import os
import re
import sys
import traceback
from collections.abc import Iterator
from typing import IO

from .. import DoctorError, logs
from ..model.redaction import redactor
from ..model.report import Report
from . import manual

_CODE = re.compile(r"(?:(?:error|warning|note)\[)?([A-Za-z][\w-]*)\]?:?")
_STANDARD_INPUT = "standard input"
_LAST_ERROR = "the last error"


def explain(argument: str | None, in_notebook: bool) -> str | Report:
    if argument is None and in_notebook:
        return _last_error()
    if argument is None:
        piped = _standard_input()
        if isinstance(piped, io.BufferedReader) and not piped.isatty() and piped.peek(1):
            return logs.read(piped, _STANDARD_INPUT)
        return f"{manual.index()}\n\nGive a code for its page, or a log file to have it read."
    if argument == "-":
        if in_notebook or not (piped := _standard_input()):
            raise DoctorError("There is no standard input to read here; give a file.")
        return logs.read(piped, _STANDARD_INPUT)
    word = _CODE.fullmatch(argument)
    code = word[1].lower().replace("_", "-") if word else None
    path = os.path.expanduser(argument)
    if argument in manual.codes() or (code in manual.codes() and not os.path.lexists(path)):
        return manual.page(code or argument)
    if code and not os.path.lexists(path):
        raise DoctorError(
            f"There is no finding or file called '{argument}'; {manual.suggestion(code)}."
        )
    return _file(path)


def _standard_input() -> IO[bytes] | None:
    return getattr(sys.stdin, "buffer", None)


def _file(path: str) -> Report:
    name = redactor(os.path.expanduser("~"), ())(path)
    try:
        with open(path, "rb") as stream:
            return logs.read(stream, name)
    except OSError as error:
        reason = error.strerror or str(error)
        raise DoctorError(f"The log '{name}' cannot be read: {reason.lower()}.") from None


def _last_error() -> Report:
    error = getattr(sys, "last_value", None)
    if not isinstance(error, BaseException):
        raise DoctorError(
            "No cell has raised an error yet. To read printed output, save the notebook and give "
            "its file."
        )
    text = "".join(_said(error, set()))
    return logs.read(io.BytesIO(text.encode(errors="replace")), _LAST_ERROR)


def _said(error: BaseException | None, seen: set[int]) -> Iterator[str]:
    """What the error and those behind it say, the earliest first, without the code around them."""
    if error is None or id(error) in seen or len(seen) > 200:
        return
    seen.add(id(error))
    # `raise ... from None` hides the context from the traceback, and it is often the cause.
    for earlier in (error.__cause__, error.__context__, *getattr(error, "exceptions", ())):
        yield from _said(earlier if isinstance(earlier, BaseException) else None, seen)
    for stream in ("stdout", "stderr"):  # what a failed child printed
        output = getattr(error, stream, None)
        if isinstance(output, bytes | str):
            yield f"{output.decode(errors='replace') if isinstance(output, bytes) else output}\n"
    yield from traceback.format_exception_only(error)
