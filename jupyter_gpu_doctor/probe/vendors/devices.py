"""Cards on the PCI bus and device nodes, of any maker. Nothing here opens a node."""

from __future__ import annotations

import os
import stat
import time
from functools import lru_cache
from typing import TYPE_CHECKING, Iterable

from ..runtime import files, ownership

if TYPE_CHECKING:
    from ...model.facts import Card, Node

PCI = "/sys/bus/pci/devices"
DISPLAYS, ACCELERATORS, BRIDGES = "0x03", "0x12", "0x0680"  # how their classes start
_UNMAPPED = 65534  # the owner that a user namespace shows for one that it does not know


def value(*path: str) -> str:
    return (files.text(os.path.join(*path), 1 << 16) or "").strip()


@lru_cache(1)
def _on_the_bus(second: int) -> list[tuple[str, str, str]]:
    """The address, class and maker of each that may matter. A server has hundreds of others.

    The answer is kept for that second alone, since the doctor may live as long as a kernel.
    """
    classes = ((address, value(PCI, address, "class")) for address in files.names_in(PCI))
    wanted = (pair for pair in classes if pair[1].startswith((DISPLAYS, ACCELERATORS, BRIDGES)))
    return [(address, kind, value(PCI, address, "vendor")) for address, kind in wanted]


def cards(maker: str | None, classes: tuple[str, ...] = (DISPLAYS,)) -> list[Card]:
    return [
        {
            "address": address,
            "device": value(PCI, address, "device"),
            "driver": os.path.basename(files.link(f"{PCI}/{address}/driver") or "") or None,
        }
        for address, kind, number in _on_the_bus(int(time.monotonic()))
        if number == maker and kind.startswith(classes)
    ]


def shares_cgroup(kernel_pid: int | None) -> bool:
    return value(f"/proc/{kernel_pid or 'self'}/cgroup") in ("", value("/proc/self/cgroup"))


def nodes(names: Iterable[str], kernel_pid: int | None) -> list[Node]:
    """Those of these names under /dev that are there."""
    ours = {os.getegid(), *os.getgroups()}
    status = files.fields(f"/proc/{kernel_pid or 'self'}/status")
    numbers = status.get("Gid", "").split()[-1:] + status.get("Groups", "").split()
    theirs = {int(number) for number in numbers} or ours
    found: list[Node] = []
    for name in names:
        try:
            info = os.stat(f"/dev/{name}")
        except OSError:
            continue
        # A desktop lets in whoever sits at it by an access list, whatever their groups.
        has_list = ownership.has_access_list(f"/dev/{name}")
        found.append(
            {
                "name": name,
                "mode": stat.S_IMODE(info.st_mode),
                "uid": info.st_uid,
                "gid": info.st_gid,
                "major": os.major(info.st_rdev) if stat.S_ISCHR(info.st_mode) else None,
                "allowed": _mode_allows(info, ours),
                "allowed_to_kernel": _mode_allows(info, ours if has_list else theirs),
            }
        )
    return found


def _mode_allows(info: os.stat_result, groups: set[int]) -> bool:
    """os.access would also ask SELinux and the cgroup, which are to be told apart from the mode."""
    user = os.geteuid()
    if user == 0 and _UNMAPPED not in (info.st_uid, info.st_gid):
        return True
    shift = 6 if info.st_uid == user else 3 if info.st_gid in groups else 0
    return info.st_mode >> shift & 0o6 == 0o6
