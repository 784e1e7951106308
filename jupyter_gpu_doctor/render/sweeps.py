"""The views of a sweep: a table for each cause, and its fix."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from ..model.report import GroupJson, Report, SideJson, SweepJson
from ..model.text import count
from . import SIGNS, Remark, html, location, markdown, terminal

_HEADS = ("user", "kernel", "launcher", "GPUs", "in shell", "verdict", "cause")
_IDLE_HEADS = ("user", "idle for")
_ROWS_IN_A_TERMINAL = 40
_ROWS_ON_A_PAGE = 10  # the others are one click away, so that the fix stays in sight
_WIDEST_CELL = 48  # one long name must not push every other row off the screen


class _Table(NamedTuple):
    tint: str
    tag: str
    title: str
    heads: Sequence[str]
    rows: list[list[str]]
    remarks: list[Remark]


def is_silent(side: SideJson) -> bool:
    """Neither CUDA nor NVML answered, and no library is to blame."""
    at_fault = any(library["problem"] for library in side["libraries"])
    return not (side["gpus"] or side["nvml_gpus"] is not None or at_fault)


def _gpus(side: SideJson | None, undecided: bool = False) -> str:
    if not side:
        return "-"
    return "?" if is_silent(side) or (undecided and not side["gpus"]) else str(len(side["gpus"]))


def _owner(user: str, server: str | None) -> str:
    return f"{user}/{server}" if server else user


def _cells(found: Report, group: GroupJson) -> list[str]:
    target = found["target"]
    spec, server = target["kernelspec"], target.get("server")
    which = (target.get("kernel_id") or "")[:8] or (f"pid {target['pid']}" if target["pid"] else "")
    kernel = f"{spec['name']} ({which})" if spec and which else spec["name"] if spec else which
    user = target.get("user") or "-"
    if at_the_hub := target.get("hub_user"):
        user += f" ({at_the_hub})"
    return [
        _owner(user, server),
        kernel or "-",
        target.get("launcher") or "-",
        _gpus(found["kernel"], undecided=found["verdict"] == "unknown"),
        _gpus(found["shell"]),
        "no grant" if group["kind"] == "no-grant" else found["verdict"],
        group["code"] or "-",
    ]


def _heading(sweep: SweepJson, group: GroupJson) -> tuple[str, str, str]:
    """Its colour, its tag and its text."""
    text = f"{group['title']} ({len(group['reports'])} of {len(sweep['reports'])})"
    if group["kind"] == "no-grant":
        return "note", "no GPU granted", text
    if group["code"] and group["severity"]:
        return group["severity"], f"{group['severity']}[{group['code']}]", text
    return group["kind"], group["kind"], text


def _remarks(group: GroupJson) -> Iterator[Remark]:
    if origin := group["origin"]:
        yield Remark("where", f"{location(origin)} {origin['text']}")
    if group["proven"] and group["proof"]:
        yield Remark("proven", group["proof"])
    if fix := group["fix"]:
        yield Remark("fix", fix["text"], fix["commands"])


def _tables(sweep: SweepJson) -> list[_Table]:
    tables = []
    for group in sweep["groups"]:
        rows = [_cells(sweep["reports"][index], group) for index in group["reports"]]
        tables.append(_Table(*_heading(sweep, group), _HEADS, rows, [*_remarks(group)]))
    idle = [
        [_owner(it["user"], it["server"]), str(timedelta(seconds=it["idle_seconds"]))]
        for it in sweep["idle"]
    ]
    if idle:
        title = f"left alone, and not checked ({count(len(idle), 'server')})"
        tables.append(_Table("note", "idle", title, _IDLE_HEADS, idle, []))
    return tables


def _tone(sweep: SweepJson) -> str:
    """Where idle servers are all there is, nothing has failed and nothing has earned a ✓."""
    only_idle = sweep["verdict"] == "ok" and sweep["idle"] and not sweep["reports"]
    return "note" if only_idle else sweep["verdict"]


def _widths(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    return [min(max(map(len, column)), _WIDEST_CELL) for column in zip(heads, *rows, strict=True)]


def _aligned(heads: Sequence[str], rows: Sequence[Sequence[str]], widths: list[int]) -> list[str]:
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in [heads, *rows]]


def as_text(sweep: SweepJson, verbose: bool = False, width: int = 100, colour: bool = False) -> str:
    tone, tables = _tone(sweep), _tables(sweep)
    widths = {
        heads: _widths(heads, [row for it in tables if it.heads == heads for row in it.rows])
        for heads in {table.heads for table in tables}
    }
    blocks = [[terminal.painted(f"{SIGNS[tone]} {sweep['summary']}", tone, colour)]]
    for tint, tag, title, heads, rows, remarks in tables:
        shown = rows if verbose else rows[:_ROWS_IN_A_TERMINAL]
        lines = [f"{terminal.painted(tag, tint, colour)}: {title}"]
        lines += [f"  {line}" for line in _aligned(heads, shown, widths[heads])]
        if more := len(rows) - len(shown):
            lines.append(f"  … and {count(more, 'more row')}; --verbose shows them")
        blocks.append(lines + terminal.remarked(remarks, width))
    blocks.append([line for text in sweep["limits"] for line in terminal.wrapped(text, "", width)])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_markdown(sweep: SweepJson) -> str:
    blocks = [f"**{SIGNS[_tone(sweep)]} {markdown.escaped(sweep['summary'])}**"]
    for _, tag, title, heads, rows, remarks in _tables(sweep):
        blocks.append(f"### {markdown.escaped(f'{tag}: {title}')}")
        blocks += [markdown.grid(heads, rows), *map(markdown.remark, remarks)]
    blocks += map(markdown.escaped, sweep["limits"])
    return "\n\n".join([*blocks, f"jupyter-gpu-doctor {sweep['doctor_version']}"])


def _html_rows(heads: Sequence[str], rows: list[list[str]]) -> list[str]:
    shown, rest = rows[:_ROWS_ON_A_PAGE], rows[_ROWS_ON_A_PAGE:]
    table = html.table(heads, shown)
    if not rest:
        return [table]
    # As text, since a large hub's cells would add megabytes of styles to the notebook.
    label = f'<summary style="cursor:pointer">{count(len(rest), "more row")}</summary>'
    lines = _aligned(heads, rest, _widths(heads, rest))
    return [table, f"<details>{label}{html.block(lines)}</details>"]


def as_html(sweep: SweepJson) -> str:
    body = [
        html.section(tint, f"{tag}:", title, [*_html_rows(heads, rows), *map(html.remark, remarks)])
        for tint, tag, title, heads, rows, remarks in _tables(sweep)
    ]
    return html.framed(_tone(sweep), sweep["summary"], body, sweep["limits"])
