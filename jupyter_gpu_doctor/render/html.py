"""HTML for a notebook: no script and no style sheet, which an untrusted notebook would lose.

Text keeps the theme's colour and backgrounds are translucent, so one markup suits light and dark.
Every colour goes with a sign or a word.
"""

import re
from collections.abc import Sequence
from html import escape
from itertools import groupby
from textwrap import dedent

from ..model.report import FindingJson, Report, RowJson
from ..model.text import listed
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

_TINTS = {"ok": "46,160,67", "broken": "229,57,53", "unknown": "230,150,0", "note": "128,128,128"}
_TINTS |= {"error": _TINTS["broken"], "warning": _TINTS["unknown"]}
_GREY = "rgba(128,128,128,0.14)"
_MONO = "font-family:monospace;font-size:0.95em"
_CELL = "text-align:left;vertical-align:top;padding:2px 10px;max-width:none"
_PLAIN_ROW = '<tr style="background-color:transparent">'  # Jupyter would stripe it
# The class names keep MathJax from reading $PATH:$HOME as a formula.
_ROOT = (
    '<div class="gpudoctor tex2jax_ignore mathjax_ignore" style="max-width:62em;line-height:1.45">'
)


def _text(text: str) -> str:
    return escape(text).replace("$", "<span>$</span>")


def _cell_text(text: str) -> str:
    """Long paths may break after a separator, with nothing added to what gets copied."""
    return re.sub(r"(?<=[^<\s][/:])(?=\w)", "<wbr>", _text(text)).replace("  ", "&nbsp; ")


def _paragraph(content: str, style: str = "") -> str:
    return f'<div style="margin:5px 0;overflow-wrap:anywhere;{style}">{content}</div>'


def block(lines: Sequence[str]) -> str:
    style = f"margin:4px 0;padding:6px 10px;background-color:{_GREY};white-space:pre-wrap;{_MONO}"
    return f'<pre style="{style}">{_text(chr(10).join(lines))}</pre>' if lines else ""


def verbatim(lines: Sequence[str]) -> str:
    return f"{_ROOT}{block(lines)}</div>"


def prose(lines: Sequence[str]) -> str:
    """Sentences, and between them the indented lines that are for copying."""
    parts = []
    for is_indented, group in groupby(lines, lambda line: line.startswith(" ")):
        if is_indented:
            parts.append(block(dedent("\n".join(group)).split("\n")))
        else:
            parts += [_paragraph(_text(line)) for line in group]
    return f"{_ROOT}{''.join(parts)}</div>"


def _banner(tint: str, text: str) -> str:
    style = f"padding:8px 12px;background-color:rgba({_TINTS[tint]},0.16)"
    return _paragraph(f"<b>{_text(text)}</b>", style)


def notice(text: str) -> str:
    """A headline that is no verdict."""
    return f"{_ROOT}{_banner('note', text)}</div>"


def folded(label: str, content: str, opened: bool = False) -> str:
    summary = f'<summary style="cursor:pointer">{_text(label)}</summary>'
    tag = "details open" if opened else "details"
    return f'<{tag} style="margin:6px 0">{summary}{content}</details>'


def _rows(title: str, columns: Sequence[str], rows: Sequence[RowJson], marked: bool) -> str:
    rule = "border-bottom:1px solid rgba(128,128,128,0.6)"
    heads = "".join(
        f'<th scope="col" style="{_CELL};{rule}">{_text(h)}</th>' for h in (title, *columns)
    )
    lines = [f"{_PLAIN_ROW}{heads}</tr>"]
    blank = "&nbsp;&nbsp;" if marked else ""
    for row in rows:
        differs = marked and row["differs"]
        tint = f"rgba({_TINTS['unknown']},0.16)" if differs else "transparent"
        mark = f'<b title="differs">{DIFFERS}</b>&nbsp;' if differs else blank
        texts = [mark + _cell_text(row["label"]), *map(_cell_text, row["cells"])]
        cells = "".join(f'<td style="{_CELL};{_MONO}">{text}</td>' for text in texts)
        lines.append(f'<tr style="background-color:{tint}">{cells}</tr>')
    return "".join(lines)


def _table(body: str) -> str:
    style = "border-collapse:collapse;table-layout:auto;margin:6px 0;font-size:0.95em"
    table = f'<table style="{style}"><tbody>{body}</tbody></table>'
    return f'<div style="overflow-x:auto">{table}</div>'


def table(heads: Sequence[str], lines: Sequence[list[str]]) -> str:
    rows = [RowJson(label=line[0], cells=line[1:], differs=False) for line in lines]
    return _table(_rows(heads[0], heads[1:], rows, marked=False))


def remark(said: Remark) -> str:
    return _paragraph(f"<b>{said.heading}:</b> {_text(said.text)}") + block(said.commands)


def section(tint: str, tag: str, title: str, body: Sequence[str]) -> str:
    heading = _paragraph(f'<span style="{_MONO}">{_text(tag)}</span> <b>{_text(title)}</b>')
    edge = f"border-left:4px solid rgb({_TINTS[tint]})"
    return f'<div style="margin:10px 0;padding:1px 12px;{edge}">{heading}{"".join(body)}</div>'


def _finding(finding: FindingJson, remarks: list[Remark], verbose: bool) -> str:
    body = [*map(remark, remarks)]
    for number, sentence in enumerate(finding["evidence"]):
        body.append(_paragraph(("" if number else "<b>Why:</b> ") + _text(sentence)))
    rows, more = some_rows(finding, verbose)
    if rows:
        rest = f'{_PLAIN_ROW}<td colspan="3" style="{_CELL}">{more}</td></tr>' if more else ""
        body.append(_table(_rows("", finding["columns"], rows, marked=False) + rest))
    if origin := finding["origin"]:
        place = f'<span style="{_MONO}">{_text(location(origin))}</span>'
        body.append(_paragraph(f"<b>Where:</b> {place} {_text(origin['text'])}"))
        body.append(block([origin["quote"]] if origin["quote"] else []))
    tag = f"{finding['severity']}[{finding['code']}]"
    return section(
        finding["severity"], tag, finding["title"], [*body, *map(remark, proof(finding))]
    )


def _comparison(report: Report, opened: bool) -> str:
    if not report["comparison"]:
        return ""
    columns, sections = report["columns"], report["comparison"]
    differences = sum(row["differs"] for section in sections for row in section["rows"])
    label = "What the kernel sees"
    if len(columns) > 1:
        marked = f"{differences} marked {DIFFERS}" if differences else "none"
        label = f"{listed(columns).capitalize()} side by side (differences: {marked})"
    gap = f"{_PLAIN_ROW}<td></td></tr>"
    body = gap.join(_rows(it["title"], columns, it["rows"], marked=True) for it in sections)
    return folded(label, _table(body), opened)


def framed(
    verdict: str, summary: str, body: Sequence[str], closing: Sequence[str], last: str = ""
) -> str:
    banner = _banner(verdict, f"{SIGNS[verdict]} {summary}")
    lines = "".join(_paragraph(_text(line)) for line in closing)
    return f"{_ROOT}{banner}{''.join(body)}{lines}{last}</div>"


def render(report: Report, verbose: bool = False) -> str:
    body = [_paragraph(_text(line)) for line in frameworks(report)]
    body += [_finding(finding, remarks, verbose) for finding, remarks in with_remarks(report)]
    closing, comparison = closing_lines(report), _comparison(report, verbose)
    return framed(report["verdict"], report["summary"], body, closing, comparison)


def page(content: str) -> str:
    """A document of its own, for a browser."""
    head = '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    title = "<title>GPU check</title>"
    body = f'<body style="font-family:sans-serif">{content}</body>'
    return f'<!doctype html>\n<html lang="en"><head>{head}{title}</head>{body}</html>'
