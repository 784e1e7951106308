"""Views of one report. They lay it out and add no finding of their own."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple, cast

from ..model.report import FindingJson, FixJson, OriginJson, Report, RowJson, has_a_line_for_each
from ..model.text import capitalised

SIGNS = {"ok": "✓", "broken": "✗", "unknown": "?", "note": "-"}
DIFFERS = "≠"
_ROWS_IN_A_FINDING = 3
_AS_ABOVE, _SHORT_CELL = "as above", 15


class Views(NamedTuple):
    """Of one report or one sweep. Only the one that is shown gets made."""

    text: Callable[..., str]  # it may be given a width, and whether to use colour
    html: Callable[[], str]
    markdown: Callable[[], str]


class Remark(NamedTuple):
    label: str
    text: str
    commands: Sequence[str] = ()

    @property
    def heading(self) -> str:
        """Where there is more room than in a terminal's margin."""
        return "Lasting fix" if self.label == "lasting" else self.label.title()


def location(origin: OriginJson) -> str:
    return f"{origin['file']}:{origin['line']}" if origin["line"] else origin["file"]


def some_rows(finding: FindingJson, everything: bool) -> tuple[list[RowJson], str]:
    """The rows to show, and a line for those left out."""
    rows = finding["rows"]
    if everything:
        return rows, ""
    if len(rows) <= _ROWS_IN_A_FINDING + 1:
        return _without_repeats(rows), ""
    rest = rows[_ROWS_IN_A_FINDING:]
    alike = all(row["cells"] == rows[0]["cells"] for row in rows)
    more = f"… and {len(rest)} more{' just the same' if alike else ''}"
    return _without_repeats(rows[:_ROWS_IN_A_FINDING]), more


def _without_repeats(rows: list[RowJson]) -> list[RowJson]:
    shown = rows[:1]
    for above, row in pairwise(rows):
        pairs = zip_longest(row["cells"], above["cells"][: len(row["cells"])])
        cells = [
            _AS_ABOVE if it == before and len(it) > _SHORT_CELL else it for it, before in pairs
        ]
        shown.append({**row, "cells": cells})
    return shown


def with_remarks(report: Report) -> Iterator[tuple[FindingJson, list[Remark]]]:
    """Each finding with its fixes. A fix that findings share is spelt out once."""
    shown: list[FixJson] = []
    for finding in report["findings"]:
        fix = finding["fix"]
        remarks = []
        if fix in shown:
            remarks.append(Remark("fix", "the same as above"))
        elif fix:
            shown.append(fix)
            ways = (("fix", fix), ("or", fix.get("install")), ("lasting", fix["lasting"]))
            remarks += [Remark(label, it["text"], it["commands"]) for label, it in ways if it]
        yield finding, remarks


def proof(finding: FindingJson) -> list[Remark]:
    """It ends the evidence, which follows the fixes."""
    return [Remark("proven", f"{capitalised(finding['proof'])}.")] if finding["proof"] else []


def frameworks(report: Report) -> list[str]:
    found = report["kernel"]["frameworks"] if report["kernel"] else []
    signs = {True: SIGNS["ok"], False: SIGNS["broken"], None: SIGNS["unknown"]}
    return [
        f"{signs[item['usable']]} {item['title']}{' (imported)' if item['imported'] else ''}: "
        f"{item['status']}"
        for item in found
        if has_a_line_for_each(found)
    ]


def closing_lines(report: Report) -> list[str]:
    ruled_out = [f"Ruled out: {', '.join(report['ruled_out'])}."] if report["ruled_out"] else []
    return ruled_out + report["limits"]


class DisplayedReport(dict[str, Any]):
    """The report's JSON, which also knows how to show itself."""

    def __str__(self) -> str:
        from . import terminal

        return terminal.render(cast(Report, self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from . import html

        return html.render(cast(Report, self))
