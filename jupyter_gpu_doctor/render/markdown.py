"""Markdown, for a ticket. Users' text is escaped or put in code spans, so it stays text."""

import re
from collections.abc import Sequence

from ..model.report import Report, RowJson
from . import DIFFERS, SIGNS, closing_lines, framework_lines, location, new_fixes

_SPECIAL = re.compile(r"[\\`*\[\]<>|~$&#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"{ticks}{text}{ticks}"


def block(lines: Sequence[str]) -> list[str]:
    fence = _ticks("".join(lines), 3)
    return ["\n".join([fence, *lines, fence])] if lines else []


def grid(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(escaped, line))} |" for line in lines)


def _table(title: str, columns: Sequence[str], rows: Sequence[RowJson]) -> str:
    lines = [[DIFFERS if row["differs"] else "", row["label"], *row["cells"]] for row in rows]
    return grid(["", title, *columns], lines)


def render(report: Report) -> str:
    blocks = [f"**{SIGNS[report['verdict']]} {escaped(report['summary'])}**"]
    blocks.append("\n".join(f"- {escaped(line)}" for line in framework_lines(report)))
    for finding, fix in zip(report["findings"], new_fixes(report), strict=True):
        blocks.append(
            f"### {finding['severity']} {_code(finding['code'])}: {escaped(finding['title'])}"
        )
        if finding["rows"]:
            blocks.append(_table("", finding["columns"], finding["rows"]))
        blocks.append("\n".join(f"- {escaped(sentence)}" for sentence in finding["evidence"]))
        if origin := finding["origin"]:
            blocks.append(f"**Where:** {_code(location(origin))} {escaped(origin['text'])}")
            blocks += block([origin["quote"]] if origin["quote"] else [])
        if finding["proof"]:
            blocks.append(f"**Proven:** {escaped(finding['proof'])}")
        for label, advice in (("Fix", fix), ("Lasting fix", fix and fix["lasting"])):
            if advice:
                blocks += [f"**{label}:** {escaped(advice['text'])}", *block(advice["commands"])]
    blocks += map(escaped, closing_lines(report))
    if report["comparison"]:
        blocks.append("### Comparison")
        blocks += [_table(s["title"], report["columns"], s["rows"]) for s in report["comparison"]]
    blocks.append(f"jupyter-gpu-doctor {report['doctor_version']}")
    return "\n\n".join(filter(None, blocks))
