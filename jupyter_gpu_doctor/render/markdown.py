"""Markdown, for a ticket. Users' text is escaped or put in code spans, so it stays text."""

import re
from collections.abc import Sequence

from ..model.report import Report, RowJson
from . import DIFFERS, SIGNS, Remark, closing_lines, frameworks, location, proof, with_remarks

_SPECIAL = r"[\\`*\[\]<>|~$&#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."


def escaped(text: str) -> str:
    return re.sub(_SPECIAL, r"\\\g<0>", text)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"{ticks}{text}{ticks}"


def _block(lines: Sequence[str]) -> list[str]:
    fence = _ticks("".join(lines), 3)
    return ["\n".join([fence, *lines, fence])] if lines else []


def remark(said: Remark) -> str:
    return "\n\n".join([f"**{said.heading}:** {escaped(said.text)}", *_block(said.commands)])


def grid(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(escaped, line))} |" for line in lines)


def _table(title: str, columns: Sequence[str], rows: Sequence[RowJson]) -> str:
    lines = [[DIFFERS if row["differs"] else "", row["label"], *row["cells"]] for row in rows]
    return grid(["", title, *columns], lines)


def render(report: Report) -> str:
    blocks = [f"**{SIGNS[report['verdict']]} {escaped(report['summary'])}**"]
    blocks.append("\n".join(f"- {escaped(line)}" for line in frameworks(report)))
    for finding, remarks in with_remarks(report):
        tag = f"{finding['severity']} {_code(finding['code'])}"
        blocks.append(f"### {tag}: {escaped(finding['title'])}")
        blocks += map(remark, remarks)
        if finding["evidence"]:
            blocks.append("**Why:**")
        blocks.append("\n".join(f"- {escaped(sentence)}" for sentence in finding["evidence"]))
        if finding["rows"]:
            blocks.append(_table("", finding["columns"], finding["rows"]))
        if origin := finding["origin"]:
            blocks.append(f"**Where:** {_code(location(origin))} {escaped(origin['text'])}")
            blocks += _block([origin["quote"]] if origin["quote"] else [])
        blocks += map(remark, proof(finding))
    blocks += map(escaped, closing_lines(report))
    if report["comparison"]:
        blocks.append("### Comparison")
        blocks += [_table(s["title"], report["columns"], s["rows"]) for s in report["comparison"]]
    blocks.append(f"jupyter-gpu-doctor {report['doctor_version']}")
    return "\n\n".join(filter(None, blocks))
