"""Plain text, for a terminal and as the twin of the notebook's HTML."""

import textwrap
from collections.abc import Callable, Sequence

from ..model.report import FindingJson, Report, RowJson
from . import (
    DIFFERS,
    SIGNS,
    Remark,
    closing_lines,
    frameworks,
    location,
    proof,
    some_rows,
    with_remarks,
)

_COLOURS = {"ok": "1;32", "broken": "1;31", "unknown": "1;33", "error": "1;31", "warning": "1;33"}
_COLOURS |= {"+": "32", "-": "31"}  # the lines of a diff
_LABEL = 10


def painted(text: str, kind: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS.get(kind, '1')}m{text}\x1b[0m" if colour else text


def render(report: Report, verbose: bool = False, width: int = 100, colour: bool = False) -> str:
    verdict, closing = report["verdict"], closing_lines(report)
    headline = painted(f"{SIGNS[verdict]} {report['summary']}", verdict, colour)
    if verdict == "ok" and not report["findings"]:
        headline, closing = " ".join([headline, *closing]), []
    blocks = [[headline, *(f"  {line}" for line in frameworks(report))]]
    for finding, remarks in with_remarks(report):
        tag = painted(f"{finding['severity']}[{finding['code']}]", finding["severity"], colour)
        blocks.append([f"{tag}: {finding['title']}", *_details(finding, remarks, verbose, width)])
    blocks.append([line for text in closing for line in wrapped(text, "", width)])
    if verbose:
        blocks += _comparison(report, width)
    elif verdict != "ok" and report["comparison"]:
        blocks[-1].append("Add --verbose for the full comparison.")
    return "\n\n".join("\n".join(block) for block in blocks if block)


def wrapped(text: str, label: str, width: int) -> list[str]:
    return textwrap.wrap(
        text,
        max(width, 40),
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,  # paths must stay whole, to be copied
        break_on_hyphens=False,
    )


def remarked(remarks: Sequence[Remark], width: int) -> list[str]:
    lines = []
    for label, text, commands in remarks:
        lines += wrapped(text, f"  {label}:".ljust(_LABEL + 1), width)
        lines += [" " * (_LABEL + 3) + command for command in commands]
    return lines


def _details(finding: FindingJson, remarks: list[Remark], verbose: bool, width: int) -> list[str]:
    """What to do, and then why."""
    lines = remarked(remarks, width)
    for number, sentence in enumerate(finding["evidence"]):
        lines += wrapped(sentence, ("" if number else "  why:").ljust(_LABEL + 1), width)
    rows, more = some_rows(finding, verbose)
    lines += _table("", finding["columns"], rows, width) if rows else []
    lines += [f"  {more}"] if more else []
    if origin := finding["origin"]:
        lines += wrapped(f"{location(origin)}  {origin['text']}", "  --> ", width)
        lines += [f"      | {origin['quote']}"] if origin["quote"] else []
    return lines + remarked(proof(finding), width)


def _comparison(report: Report, width: int) -> list[list[str]]:
    blocks = [_table(s["title"], report["columns"], s["rows"], width) for s in report["comparison"]]
    if len(report["columns"]) > 1:
        blocks.append([f"{DIFFERS} marks a difference. Many are harmless."])
    return blocks


def _table(title: str, columns: Sequence[str], rows: Sequence[RowJson], width: int) -> list[str]:
    """Side by side where that fits, and otherwise each side on a line of its own."""
    columns = columns[: max((len(row["cells"]) for row in rows), default=0)]
    grid = [[row["label"], *row["cells"]] for row in rows]
    marks = [DIFFERS if row["differs"] and title else " " for row in rows]
    widths = [
        max(len(line[i]) for line in [[title, *columns], *grid] if i < len(line))
        for i in range(len(columns) + 1)
    ]
    if 2 + sum(widths) + 3 * len(columns) <= width:
        header = "   ".join(map(str.ljust, [title.ljust(widths[0] + 2), *columns], widths))
        body = ("   ".join(map(str.ljust, line, widths)).rstrip() for line in grid)
        return [header.rstrip(), *(f"{mark} {it}" for mark, it in zip(marks, body, strict=True))]
    lines = [title] if title else []
    room = max(map(len, columns), default=0) + 1
    for mark, (label, *cells) in zip(marks, grid, strict=True):
        lines.append(f"{mark} {label}")
        named = dict(zip(columns, cells, strict=False))
        if len(cells) > 1 and len(set(cells)) == 1:
            named = {"both" if len(cells) == 2 else "all": cells[0]}
        lines += [f"      {name + ':':{room}} {cell}" for name, cell in named.items()]
    return lines


def proposal(title: str, diff: Sequence[str], clean: Callable[[str], str], colour: bool) -> str:
    """What `fix` or `undo` would change."""
    lines = [painted(line, line[:1], colour and line[:1] in _COLOURS) for line in map(clean, diff)]
    return "\n".join([clean(title), "", *lines, ""])
