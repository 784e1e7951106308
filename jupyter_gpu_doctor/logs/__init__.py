"""Reads a log, and reports the GPU faults in it as a check would."""

import os
import re
from typing import IO

from ..model import report, variables
from ..model.redaction import HIDDEN
from ..model.report import Report
from ..model.text import map_strings
from .findings import Reading
from .reading import Reader
from .scan import MOST_VARIANTS, Scan

# Paths are the only free text that is quoted. A folder named like a key may be one.
_LIKE_A_KEY = re.compile(
    r"(?<=[/:=])(?!lib)(?=[\w+=-]*\d[a-zA-Z])(?=[\w+=-]*[a-zA-Z0-9]{16})[\w+=-]{20,}"
)


def read(stream: IO[bytes], name: str) -> Report:
    """The report on a log. `name` is what the report and its errors call it."""
    reader = Reader(stream, name)
    chunks = iter(reader)
    scan = Scan(chunks, count_cells=reader.is_notebook)
    reading = Reading(scan.sightings, name)
    limits = []
    if reader.cut_short:
        limits.append(f"It was read only as far as line {scan.lines}: {reader.cut_short}.")
    if scan.overflowed:
        limits.append(f"Only the first {MOST_VARIANTS} variants of one message were weighed.")
    if reading.verdict == "unknown":
        limits.append("Run %gpudoctor in the notebook itself: it tests the machine.")
    result = report.assemble(
        reading.verdict,
        reading.summary,
        reading.findings,
        partial=bool(reader.cut_short or scan.overflowed),
        target={"name": name, "pid": None, "kernelspec": None, "lines": scan.lines},
        limits=limits,
    )
    result = report.redacted(result, os.path.expanduser("~"), variables.secrets(os.environ))
    for finding in result["findings"]:
        finding["evidence"] = map_strings(finding["evidence"], _without_keys)
    return result


def _without_keys(text: str) -> str:
    return _LIKE_A_KEY.sub(HIDDEN, text)
