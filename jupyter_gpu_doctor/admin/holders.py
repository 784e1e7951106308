"""Who holds the GPUs' memory: which of a sweep's kernels, and which other processes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from ..model import variables
from ..model.case import Case
from ..model.facts import Gpu, Holder, Usage
from ..model.phrases import holder_name
from ..model.report import HolderJson, Report
from ..model.target import Target
from . import Sweep


def _usages(found: Report) -> Iterator[tuple[Gpu, Usage]]:
    """Where only the login shell finds the driver, its probe has looked for the kernel too."""
    shell = found["shell"] if variables.TERMINAL in found["columns"] else None  # no snapshot
    sides = (side for side in (found["kernel"], shell) if side)
    gpus = next((side["nvml_gpus"] for side in sides if side["nvml_gpus"]), [])
    return ((gpu, gpu["usage"]) for gpu in gpus if "usage" in gpu)


def held_by(found: Report) -> int | None:
    """The MiB of a kernel, by its own report. None where that cannot tell."""
    amounts = [
        0 if usage["kernel_mebibytes"] is None and usage["kernel_holds"] is False else amount
        for _, usage in _usages(found)
        for amount in [usage["kernel_mebibytes"]]
    ]
    return _total(amounts) if amounts else None


def _total(amounts: Sequence[int | None]) -> int | None:
    return None if None in amounts else sum(max(it, 0) for it in amounts if it)


def _entry(gpu: Gpu, holder: Holder, report: int | None) -> HolderJson:
    return {
        "gpu": gpu["index"],
        "uuid": gpu["uuid"],
        "pid": holder["pid"],
        "user": holder["user"],
        "name": holder_name({**holder, "notebook": None}) or None,
        "mebibytes": holder["mebibytes"] and max(holder["mebibytes"], 0),
        "report": report,
    }


def _as_holder(pid: int, mebibytes: int | None, user: str | None) -> Holder:
    return Holder(
        pid=pid, mebibytes=mebibytes, name="kernel", user=user, is_kernel=True, notebook=None
    )


def all_of(sweep: Sweep, reports: list[Report]) -> list[HolderJson] | None:
    """The largest first, or None where no GPU was seen. It also gives each kernel its memory.

    On a host, our own look at the GPUs overrules what the users' processes say.
    """
    seen = [gpu for gpu in sweep.gpus if "usage" in gpu]
    if not seen and not any(True for found in reports for _ in _usages(found)):
        return None
    holders = _by_our_look(sweep, seen, reports) if seen else _by_the_reports(reports)
    return sorted(holders, key=lambda it: -(it["mebibytes"] or 0))


def _by_our_look(sweep: Sweep, gpus: list[Gpu], reports: list[Report]) -> list[HolderJson]:
    rows = {found["target"]["pid"]: index for index, found in enumerate(reports)}
    holders = [
        _entry(gpu, it, rows.get(sweep.kernel_behind.get(it["pid"], -1)) if it["name"] else None)
        for gpu in gpus
        for it in gpu["usage"]["others"]
    ]
    # Inside a container, the driver's pids are the host's, and any of them may be a kernel's.
    all_named = all(holder["name"] for holder in holders)
    for index, found in enumerate(reports):
        own = [holder["mebibytes"] for holder in holders if holder["report"] == index]
        if own or all_named:
            found["target"]["gpu_mebibytes"] = _total(own)
    return holders


def _by_the_reports(reports: list[Report]) -> list[HolderJson]:
    """What a report says of its own kernel overrules what others say of it."""
    holders: dict[tuple[str | None, int], HolderJson] = {}
    for index, found in enumerate(reports):
        pid, user = found["target"]["pid"], found["target"].get("user")
        for gpu, usage in _usages(found):
            for other in usage["others"]:
                holders.setdefault((gpu["uuid"], other["pid"]), _entry(gpu, other, None))
            if pid and (usage["kernel_holds"] or usage["kernel_mebibytes"]):
                own = _as_holder(pid, usage["kernel_mebibytes"], user)
                holders[gpu["uuid"], pid] = _entry(gpu, own, index)
    return list(holders.values())


def for_a_twin(case: Case, twin: Target, user: str) -> Case:
    """The case of one kernel, for another that differs only in what it holds of the GPUs."""

    def moved(usage: Usage) -> Usage:
        holders, holds = usage["others"], usage["kernel_holds"]
        if holds and case.target.pid:
            holders = [*holders, _as_holder(case.target.pid, usage["kernel_mebibytes"], user)]
            holds = False if all(holder["name"] for holder in holders) else None
        own = next((it for it in holders if it["pid"] == twin.pid), None)
        return {
            **usage,
            "others": [holder for holder in holders if holder is not own],
            "kernel_holds": True if own else holds,
            "kernel_mebibytes": own["mebibytes"] if own and own["name"] else None,
        }

    kernel, monitor = case.kernel, case.kernel["monitor"]
    if monitor:
        gpus = [
            {**it, "usage": moved(it["usage"])} if "usage" in it else it for it in monitor["gpus"]
        ]
        kernel = {**kernel, "monitor": {**monitor, "gpus": cast(list[Gpu], gpus)}}
    probed_by = case.target
    target = replace(
        twin,
        python=probed_by.python,
        stand_in=probed_by.stand_in,
        vendor_name=probed_by.vendor_name,
    )
    return replace(case, target=target, kernel=kernel)
