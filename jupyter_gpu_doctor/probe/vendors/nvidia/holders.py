"""Who the processes on a GPU are. No command line leaves the probe: they can hold secrets."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Mapping

from ...loaders import names
from ...runtime import files
from . import DRIVER
from .host import field, value
from .node_access import user_name

if TYPE_CHECKING:
    from ....model.facts import Holder


_FIRST_PID_NAMESPACE = "pid:[4026531836]"
_CONTAINER_SIGNS = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
_KERNEL = re.compile(r"ipykernel|(^|/)kernel-[\w-]+\.json$")


def _link(path: str) -> str:
    with suppress(OSError):
        return os.readlink(path)
    return ""


def _uses_cuda(pid: int) -> bool:
    folder = f"/proc/{pid}/fd"
    return any(_link(f"{folder}/{fd}") == "/dev/nvidia-uvm" for fd in files.names_in(folder))


def _pids_are_ours() -> bool:
    """In a container, NVML's pid may belong to quite another process here."""
    contained = "KUBERNETES_SERVICE_HOST" in os.environ or any(
        map(os.path.exists, _CONTAINER_SIGNS)
    )
    return not contained or _link("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE


def describe(pid: int, mebibytes: int | None) -> Holder:
    holder: Holder = {
        "pid": pid,
        "mebibytes": mebibytes,
        "name": None,
        "user": None,
        "is_kernel": False,
        "notebook": None,
    }
    status = value(f"/proc/{pid}/status")
    if not status or not (_pids_are_ours() or _uses_cuda(pid)):
        return holder
    words = value(f"/proc/{pid}/cmdline").split("\0")
    scripts = [word for word in words[1:3] if word.endswith(".py") and not word.startswith("-")]
    holder["name"] = " ".join([field(status, "Name"), *map(os.path.basename, scripts[:1])])
    holder["user"] = user_name(int(field(status, "Uid").split()[0]))
    holder["is_kernel"] = any(map(_KERNEL.search, words))
    session = re.search(r"(?:^|\0)JPY_SESSION_NAME=([^\0]+)", value(f"/proc/{pid}/environ"))
    holder["notebook"] = session.group(1) if session and holder["is_kernel"] else None
    return holder


def kernel_holds(request: Mapping[str, Any], holders: list[Holder]) -> bool | None:
    pid = request["kernel_pid"]
    if any(holder["pid"] == pid for holder in holders):
        return True
    if pid is None or (holders and all(holder["name"] for holder in holders)):
        return False
    # Seen from outside, a kernel that has loaded the driver may be one of the nameless.
    has_driver = names.family(DRIVER) in map(names.family, request["mapped"])
    return None if _uses_cuda(pid) or (has_driver and request["modules"] is None) else False


def mps_runs(holders: list[Holder]) -> bool:
    pipes = os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps")
    serving = any((holder["name"] or "").startswith("nvidia-cuda-mps") for holder in holders)
    return serving or os.path.exists(os.path.join(pipes, "control"))
