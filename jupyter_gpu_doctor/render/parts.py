"""What the views have in common."""

from typing import Any

Json = dict[str, Any]

SIGNS = {"ok": "✓", "broken": "✗", "unknown": "?", "note": "-"}
DIFFERS = "≠"
_ROWS_IN_A_FINDING = 3


def location(origin: Json) -> str:
    return f"{origin['file']}:{origin['line']}" if origin["line"] else str(origin["file"])


def some_rows(finding: Json, everything: bool) -> tuple[list[Json], str]:
    """The rows to show, and a line for those left out."""
    rows: list[Json] = finding["rows"]
    if everything or len(rows) <= _ROWS_IN_A_FINDING + 1:
        return rows, ""
    rest = rows[_ROWS_IN_A_FINDING:]
    alike = all(row["cells"] == rows[0]["cells"] for row in rows)
    return rows[:_ROWS_IN_A_FINDING], f"… and {len(rest)} more{' just the same' * alike}"


def new_fixes(report: Json) -> list[Json | None]:
    """Each finding's fix, with None where an earlier finding has shown the same one."""
    fixes = [finding["fix"] for finding in report["findings"]]
    return [None if fix in fixes[:index] else fix for index, fix in enumerate(fixes)]


def framework_lines(report: Json) -> list[str]:
    """With one framework the summary has said it all."""
    frameworks = report["kernel"]["frameworks"] if report["kernel"] else []
    signs = {True: SIGNS["ok"], False: SIGNS["broken"], None: SIGNS["unknown"]}
    return [
        f"{signs[item['usable']]} {item['title']}{' (imported)' * item['imported']}: "
        f"{item['status']}"
        for item in frameworks
        if len(frameworks) > 1
    ]


def closing_lines(report: Json) -> list[str]:
    ruled_out = [f"Ruled out: {', '.join(report['ruled_out'])}."] if report["ruled_out"] else []
    return ruled_out + list(report["limits"])


def difference_count(report: Json) -> int:
    return sum(row["differs"] for section in report["comparison"] for row in section["rows"])
