"""The views of a sweep: each cause, its fix, and a table of the kernels that have it."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from ..model.phrases import memory
from ..model.report import GroupJson, HolderJson, InstructionJson, Report, SideJson, SweepJson
from ..model.site import ADVISES
from ..model.text import agree, capitalised, count, listed
from . import SIGNS, Remark, html, location, markdown, proof, terminal, with_remarks

_HOLDS, _IN_SHELL = "GPU memory", "GPUs in shell"
_OUTCOME = ("GPUs", _IN_SHELL, "verdict", "cause")
_RUNNING = ("user", "kernel", "launcher", _HOLDS, "idle", *_OUTCOME)
_WITH_NOTEBOOKS = ("notebook", *_RUNNING)
_HEADS = {
    "kernels": _RUNNING,
    "hub": _RUNNING,
    "specs": ("user", "kernel", "launcher", *_OUTCOME),
    "image": ("kernel", "frameworks", "verdict", "cause"),
}
_HOLDER_HEADS = ("GPU", "memory", "user", "pid", "process", "idle")
_APART = {"no-grant": ("no GPU granted", "no grant"), "cpu-only": ("CPU only", "CPU only")}
_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_IDLE_HEADS = ("user", "idle for")
_ROWS_IN_A_TERMINAL = 40
_ROWS_ON_A_PAGE = 10  # the others are one click away
_WIDEST_CELL = 48  # one long name must not push every other row off the screen


class _Table(NamedTuple):
    tint: str
    tag: str
    title: str
    heads: Sequence[str]
    rows: list[list[str]]
    fixes: Sequence[Remark] = ()  # before the rows
    evidence: Sequence[Remark] = ()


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


def _memory(mebibytes: int | None) -> str:
    return "?" if mebibytes is None else memory(mebibytes) if mebibytes else "0"


def _idle(found: Report) -> str:
    seconds = found["target"].get("idle_seconds")
    if seconds is None:
        return "?"
    return next((f"{seconds // size} {unit}" for size, unit in _UNITS if seconds >= size), "busy")


def _kernel(found: Report) -> str:
    target, spec = found["target"], found["target"]["kernelspec"]
    which = (target.get("kernel_id") or "")[:8] or (f"pid {target['pid']}" if target["pid"] else "")
    return f"{spec['name']} ({which})" if spec and which else spec["name"] if spec else which or "-"


def _notebooks(found: Report) -> str:
    names = ", ".join(found["target"].get("notebooks", ()))
    if found["target"].get("current"):
        return f"{names} (this one)" if names else "this one"
    return names


def _cells(found: Report, group: GroupJson) -> dict[str, str]:
    target = found["target"]
    user = target.get("user") or "-"
    if at_the_hub := target.get("hub_user"):
        user += f" ({at_the_hub})"
    frameworks = found["kernel"]["frameworks"] if found["kernel"] else None
    return {
        "notebook": _notebooks(found) or "-",
        "frameworks": "-"
        if frameworks is None
        else listed(it["title"] for it in frameworks) or "none",
        "user": _owner(user, target.get("server")),
        "kernel": _kernel(found),
        "launcher": target.get("launcher") or "-",
        _HOLDS: _memory(target.get("gpu_mebibytes")),
        "idle": _idle(found),
        "GPUs": _gpus(found["kernel"], undecided=found["verdict"] == "unknown"),
        _IN_SHELL: _gpus(found["shell"]),
        "verdict": _APART[group["kind"]][1] if group["kind"] in _APART else found["verdict"],
        "cause": group["code"] or "-",
    }


def _holder(holder: HolderJson, sweep: SweepJson) -> list[str]:
    name, idle = holder["name"] or "one that cannot be seen from here", "-"
    if holder["report"] is not None:
        found = sweep["reports"][holder["report"]]
        is_itself = holder["pid"] == found["target"]["pid"]
        name = f"{'' if is_itself else 'started by '}the kernel {_kernel(found)}"
        name += f" of {_notebooks(found)}" if _notebooks(found) else ""
        idle = _idle(found)
    where = [str(holder["gpu"]), _memory(holder["mebibytes"])]
    return [*where, holder["user"] or "?", str(holder["pid"]), name, idle]


def _heading(sweep: SweepJson, group: GroupJson) -> tuple[str, str, str]:
    """Its colour, its tag and its text."""
    text = f"{group['title']} ({len(group['reports'])} of {len(sweep['reports'])})"
    if group["kind"] == "unknown" and not group["code"]:
        text = f"a kernel could not be checked, because {text}"
    if group["kind"] in _APART:
        return "note", _APART[group["kind"]][0], text
    if group["code"] and group["severity"]:
        return group["severity"], f"{group['severity']}[{group['code']}]", text
    return group["kind"], group["kind"], text


def _fixes(group: GroupJson, shown: list[InstructionJson]) -> Iterator[Remark]:
    """A fix that groups share is spelt out once."""
    if own := group["own_fix"]:
        yield Remark("fix", own["text"], own["commands"])
    label = "lasting" if own else "fix"
    if group["fix"] in shown:
        yield Remark(label, "Use the same fix as above.")
    elif fix := group["fix"]:
        shown.append(fix)
        yield Remark(label, fix["text"], fix["commands"])
    if advice := group["site_advice"]:
        yield Remark("advice", f"{ADVISES}: {advice}")


def _evidence(group: GroupJson) -> Iterator[Remark]:
    if origin := group["origin"]:
        yield Remark("where", f"{location(origin)} {origin['text']}")
    if group["proven"] and group["proof"]:
        yield Remark("proven", f"{capitalised(group['proof'])}.")


def _of_the_host(found: Report) -> Iterator[_Table]:
    for finding, remarks in with_remarks(found):
        if (severity := finding["severity"]) != "note":
            said = [Remark("why", " ".join(finding["evidence"]))] if finding["evidence"] else []
            tag, title = f"{severity}[{finding['code']}]", f"{finding['title']} (the host itself)"
            yield _Table(severity, tag, title, (), [], remarks, said + proof(finding))


def _tables(sweep: SweepJson) -> list[_Table]:
    tables = [*_of_the_host(sweep["host_check"])] if sweep["host_check"] else []
    heads = _WITH_NOTEBOOKS if any(map(_notebooks, sweep["reports"])) else _HEADS[sweep["kind"]]
    shown = list[InstructionJson]()
    for group in sweep["groups"]:
        cells = (_cells(sweep["reports"][index], group) for index in group["reports"])
        rows = [[row[head] for head in heads] for row in cells]
        remarks = [*_fixes(group, shown)], [*_evidence(group)]
        tables.append(_Table(*_heading(sweep, group), heads, rows, *remarks))
    if holders := sweep["holders"]:
        total = memory(sum(holder["mebibytes"] or 0 for holder in holders))
        rows = [_holder(holder, sweep) for holder in holders]
        title = f"{agree(rows, 'this process holds', 'these processes hold')} {total} of GPU memory"
        tables.append(_Table("note", "in use", title, _HOLDER_HEADS, rows))
    idle = [
        [_owner(it["user"], it["server"]), str(timedelta(seconds=it["idle_seconds"]))]
        for it in sweep["idle"]
    ]
    if idle:
        title = (
            f"{count(len(idle), 'server')} {agree(idle, 'was', 'were')} left alone, and not checked"
        )
        tables.append(_Table("note", "idle", title, _IDLE_HEADS, idle))
    return tables


def _tone(sweep: SweepJson) -> str:
    """Where nothing was seen to work, nothing has failed and nothing has earned a ✓."""
    worked = sweep["host_check"] or any(group["kind"] == "ok" for group in sweep["groups"])
    return "note" if sweep["verdict"] == "ok" and not worked else sweep["verdict"]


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
    for tint, tag, title, heads, rows, fixes, evidence in tables:
        shown = rows if verbose else rows[:_ROWS_IN_A_TERMINAL]
        lines = [
            f"{terminal.painted(tag, tint, colour)}: {title}",
            *terminal.remarked(fixes, width),
        ]
        lines += [f"  {line}" for line in _aligned(heads, shown, widths[heads]) if rows]
        if more := len(rows) - len(shown):
            lines.append(f"  … and {count(more, 'more row')}; --verbose shows them")
        blocks.append(lines + terminal.remarked(evidence, width))
    blocks.append([line for text in sweep["limits"] for line in terminal.wrapped(text, "", width)])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_markdown(sweep: SweepJson) -> str:
    blocks = [f"**{SIGNS[_tone(sweep)]} {markdown.escaped(sweep['summary'])}**"]
    for _, tag, title, heads, rows, fixes, evidence in _tables(sweep):
        blocks.append(f"### {markdown.escaped(f'{tag}: {title}')}")
        grid = [markdown.grid(heads, rows)] if rows else []
        blocks += [*map(markdown.remark, fixes), *grid, *map(markdown.remark, evidence)]
    blocks += map(markdown.escaped, sweep["limits"])
    return "\n\n".join([*blocks, f"jupyter-gpu-doctor {sweep['doctor_version']}"])


def _html_rows(heads: Sequence[str], rows: list[list[str]]) -> list[str]:
    shown, rest = rows[:_ROWS_ON_A_PAGE], rows[_ROWS_ON_A_PAGE:]
    if not rows:
        return []
    table = html.table(heads, shown)
    if not rest:
        return [table]
    # As text, since a large hub's cells would add megabytes of styles to the notebook.
    label = f'<summary style="cursor:pointer">{count(len(rest), "more row")}</summary>'
    lines = _aligned(heads, rest, _widths(heads, rest))
    return [table, f"<details>{label}{html.block(lines)}</details>"]


def as_html(sweep: SweepJson) -> str:
    body = []
    for tint, tag, title, heads, rows, fixes, evidence in _tables(sweep):
        parts = [*map(html.remark, fixes), *_html_rows(heads, rows), *map(html.remark, evidence)]
        body.append(html.section(tint, f"{tag}:", title, parts))
    return html.framed(_tone(sweep), sweep["summary"], body, sweep["limits"])
