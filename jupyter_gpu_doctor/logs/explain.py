"""`explain`: a finding's manual page, or the reading of a log."""

import difflib
import io
import os
import re
import sys
import traceback
from collections.abc import Iterator
from functools import cache
from typing import IO

from .. import DoctorError
from ..model import report, variables
from ..model.codes import Code
from ..model.redaction import HIDDEN, redactor
from ..model.report import Report
from ..model.text import listed
from . import reading
from .catalogue import MESSAGES
from .findings import Conclusions, RaisedInACell
from .scan import MOST_VARIANTS, Scan
from .templates import Finder

_CODE = re.compile(r"(?:(?:error|warning|note)\[)?([A-Za-z][\w-]*)\]?:?")
_STANDARD_INPUT = "standard input"
_LAST_ERROR = "the last error"
# Paths are the only free text that is quoted. A folder named like a key may be one.
_LIKE_A_KEY = re.compile(
    r"(?<=[/:=])(?!lib)(?=[\w+=-]*\d[a-zA-Z])(?=[\w+=-]*[a-zA-Z0-9]{16})[\w+=-]{20,}"
)


def explain(argument: str | None, in_notebook: bool) -> str | Report:
    if argument is None and in_notebook:
        return _last_error()
    piped: IO[bytes] | None = getattr(sys.stdin, "buffer", None)
    if argument is None:
        if isinstance(piped, io.BufferedReader) and not piped.isatty() and piped.peek(1):
            return read(piped, _STANDARD_INPUT)
        width = max(map(len, Code)) + 2
        index = "\n".join(f"{code.value:{width}}{code.meaning}" for code in Code)
        return f"{index}\n\nGive a code for its page, or a log file to have it read."
    if argument == "-":
        if in_notebook or not piped:
            raise DoctorError("There is no standard input to read here; give a file.")
        return read(piped, _STANDARD_INPUT)
    word = _CODE.fullmatch(argument)
    code = word[1].lower().replace("_", "-") if word else None
    path = os.path.expanduser(argument)
    if not code or (os.path.lexists(path) and argument not in list(Code)):
        return _file(path)
    if code in list(Code):
        return f"{code}\n\n{Code(code).page}"
    raise DoctorError(f"There is no finding or file called '{argument}'; {_nearest(code)}.")


def _nearest(word: str) -> str:
    known = [code.value for code in Code]
    containing = [code for code in known if len(word) > 2 and word in code]
    near = list(dict.fromkeys(containing + difflib.get_close_matches(word, known, cutoff=0.7)))
    if not near:
        return "`explain` alone lists the codes"
    return f"the nearest {'is' if len(near) == 1 else 'are'} {listed(near[:6])}"


def read(stream: IO[bytes], name: str, error: RaisedInACell | None = None) -> Report:
    """The report on a log. `name` is what the report and its errors call it."""
    reader = reading.Reader(stream, name)
    scan = Scan(_finder(), reader.chunks, reader.is_notebook, reading.decoded)
    found = Conclusions(scan.sightings, name, error)
    limits = []
    if reader.cut_short:
        limits.append(f"The log was read only as far as line {scan.lines}: {reader.cut_short}.")
    if scan.overflowed:
        limits.append(f"Only the first {MOST_VARIANTS} variants of one message were weighed.")
    if found.verdict == "unknown":
        limits.append("Run %gpudoctor in the notebook, to test the machine itself.")
    result = report.assemble(
        found.verdict,
        found.summary,
        found.findings,
        partial=bool(reader.cut_short or scan.overflowed),
        target={"name": name, "pid": None, "kernelspec": None, "lines": scan.lines},
        limits=limits,
    )
    result = report.redacted(result, os.path.expanduser("~"), variables.secrets(os.environ))
    for finding in result["findings"]:
        finding["evidence"] = [_LIKE_A_KEY.sub(HIDDEN, text) for text in finding["evidence"]]
    return result


@cache
def _finder() -> Finder:
    return Finder(MESSAGES)


def _file(path: str) -> Report:
    name = redactor(os.path.expanduser("~"), ())(path)
    try:
        with open(path, "rb") as stream:
            return read(stream, name)
    except OSError as error:
        reason = error.strerror or str(error)
        raise DoctorError(f"The log '{name}' cannot be read: {reason.lower()}.") from None


def _last_error() -> Report:
    error = getattr(sys, "last_value", None)
    if not isinstance(error, BaseException):
        raise DoctorError(
            "No cell has raised an error yet. To read printed output, save the notebook and give "
            "the notebook's file to explain."
        )
    text = "".join(_said(error, set()))
    return read(
        io.BytesIO(text.encode(errors="replace")), _LAST_ERROR, RaisedInACell(_raised_in(error))
    )


def _raised_in(error: BaseException) -> str | None:
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    top = modules[-1].partition(".")[0] if modules and isinstance(modules[-1], str) else ""
    return top if top.isidentifier() and top != "__main__" else None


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
