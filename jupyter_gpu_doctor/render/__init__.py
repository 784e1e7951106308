"""Views of one report. They lay it out and add no finding of their own."""

from typing import Any, cast

from ..model.report import FindingJson, FixJson, OriginJson, Report, RowJson

SIGNS = {"ok": "✓", "broken": "✗", "unknown": "?", "note": "-"}
DIFFERS = "≠"
_ROWS_IN_A_FINDING = 3


def location(origin: OriginJson) -> str:
    return f"{origin['file']}:{origin['line']}" if origin["line"] else origin["file"]


def some_rows(finding: FindingJson, everything: bool) -> tuple[list[RowJson], str]:
    """The rows to show, and a line for those left out."""
    rows = finding["rows"]
    if everything or len(rows) <= _ROWS_IN_A_FINDING + 1:
        return rows, ""
    rest = rows[_ROWS_IN_A_FINDING:]
    alike = all(row["cells"] == rows[0]["cells"] for row in rows)
    return rows[:_ROWS_IN_A_FINDING], f"… and {len(rest)} more{' just the same' if alike else ''}"


def new_fixes(report: Report) -> list[FixJson | None]:
    """Each finding's fix, with None where an earlier finding has shown the same one."""
    fixes = [finding["fix"] for finding in report["findings"]]
    return [None if fix in fixes[:index] else fix for index, fix in enumerate(fixes)]


def framework_lines(report: Report) -> list[str]:
    """With one framework the summary has said it all."""
    frameworks = report["kernel"]["frameworks"] if report["kernel"] else []
    signs = {True: SIGNS["ok"], False: SIGNS["broken"], None: SIGNS["unknown"]}
    return [
        f"{signs[item['usable']]} {item['title']}{' (imported)' if item['imported'] else ''}: "
        f"{item['status']}"
        for item in frameworks
        if len(frameworks) > 1
    ]


def closing_lines(report: Report) -> list[str]:
    ruled_out = [f"Ruled out: {', '.join(report['ruled_out'])}."] if report["ruled_out"] else []
    return ruled_out + report["limits"]


def difference_count(report: Report) -> int:
    return sum(row["differs"] for section in report["comparison"] for row in section["rows"])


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
