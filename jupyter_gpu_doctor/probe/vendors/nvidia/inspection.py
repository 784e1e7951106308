"""The look at the host, which goes only as deep as the driver's answers call for."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Mapping

from ...runtime import workers
from ...runtime.steps import Action
from ..vendor import HostInspection
from . import host

if TYPE_CHECKING:
    from ....model.facts import Host, Listing, Node


_NOT_GRANTED = ("EPERM", "EACCES")


class NvidiaInspection(HostInspection):
    def __init__(self, request: Mapping[str, Any]) -> None:
        self._is_kernel: bool = request["is_kernel"]
        self._kernel_pid: int | None = request["kernel_pid"] if self._is_kernel else None
        self._reading, self._writing = os.pipe()  # the workers are processes of their own
        os.set_blocking(self._reading, False)
        os.set_blocking(self._writing, False)

    def begin(self) -> dict[str, Callable[[], None]]:
        workers.step(Action.LOOK_AT, "the devices")
        found = host.describe(self._kernel_pid)
        workers.fact(found, "host")
        wanted = self._is_kernel and (found["cards"] or found["module_version"])
        return {"kernel log": partial(_read_logs, thorough=False)} if wanted else {}

    def hear(self, worker: str, listing: Listing | None) -> None:
        working = [gpu for gpu in (listing["gpus"] if listing else ()) if not gpu["error"]]
        words = [worker, *(gpu["pci"] or "" for gpu in working)] if working else []
        with suppress(BlockingIOError):
            os.write(self._writing, " ".join([*words, ""]).encode())

    def finish(self) -> None:
        workers.step(Action.LOOK_AT, "the devices")
        found = host.describe(self._kernel_pid)  # again: the driver creates its nodes on first use
        for key, value in found.items():
            if key != "logs":
                workers.fact(value, "host", key)
        if not self._is_kernel:
            return
        heard: set[str] = set()
        with suppress(BlockingIOError):
            heard = set(os.read(self._reading, 1 << 16).decode().split())
        workers.step(Action.OTHER)
        nodes = found["nodes"]
        if "compute" not in heard or any(n["allowed"] != n["allowed_to_kernel"] for n in nodes):
            workers.run(
                {
                    "nodes": partial(_open, nodes),
                    "modules": partial(_read_boot, found),
                    "kernel log": partial(_read_logs, thorough=True),
                }
            )
            return
        unlisted = {a["node"] for a in found["adapters"] if a["address"] not in heard}
        nodes = [node for node in nodes if node["name"] in unlisted]
        if nodes and "monitor" in heard:
            workers.run({"nodes": partial(_look_into_some, found, nodes)})


def _look_into_some(found: Host, nodes: list[Node]) -> None:
    """A job's cgroup refuses the other jobs' cards, which is no reason to search the logs."""
    from . import node_access

    access = node_access.describe(nodes)
    workers.fact(access, "host", "access")
    if any(error not in _NOT_GRANTED for error in access["errors"].values()):
        _read_boot(found)
        _read_logs(thorough=True)


def _open(nodes: list[Node]) -> None:
    from . import node_access

    workers.fact(node_access.describe(nodes), "host", "access")


def _read_boot(found: Host) -> None:
    from . import boot

    workers.step(Action.READ, "about the kernel's modules")
    workers.fact(boot.describe(found["cards"] or ()), "host", "boot")


def _read_logs(thorough: bool) -> None:
    from . import kernel_log

    workers.fact(kernel_log.describe(thorough), "host", "logs")
