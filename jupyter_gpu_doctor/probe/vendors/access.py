"""What happens when a GPU's device nodes are opened, and what governs that."""

from __future__ import annotations

import ctypes
import errno
import os
import re
from typing import TYPE_CHECKING, Sequence

from ..runtime import files, ownership, workers
from ..runtime.steps import Action
from .devices import value

if TYPE_CHECKING:
    from ...model.facts import Access, Node, SeLinux

_SELINUX = "/sys/fs/selinux"
_BOOLEANS = ("container_use_xserver_devices", "container_use_devices")


def read(nodes: Sequence[Node]) -> Access:
    """Also reports it, as a part of the fact `host`."""
    errors = {node["name"]: _open_error(node["name"]) for node in nodes}
    workers.step(Action.LOOK_UP, "the nodes' groups")
    user = ownership.user_name(os.geteuid(), "{}")
    # A directory service can be slow, so only the groups that matter are looked up.
    closed = [node for node in nodes if not (node["allowed"] and node["allowed_to_kernel"])]
    names = {gid: _group_name(gid) for gid in {node["gid"] for node in closed}}
    at_login = ownership.groups_at_login(os.geteuid()) if closed else []
    label = value("/proc/self/attr/current").strip("\0\n")
    confined = re.fullmatch(r"(.+) \(enforce\)", label)
    mounts = re.findall(r"(?m)^\S+ /dev (\S+) ", files.text("/proc/self/mounts") or "")
    status = files.fields("/proc/self/status")
    access: Access = {
        "errors": errors,
        "user": user,
        "groups": {node["name"]: names[node["gid"]] for node in closed},
        "member_of": sorted(name for gid, name in names.items() if gid in at_login),
        "selinux": _selinux(label),
        "apparmor": confined.group(1) if confined else None,
        "blocked_calls": _blocked_calls() if status.get("Seccomp") == "2" else [],
        "dev_filesystem": mounts[-1] if mounts else None,
        "no_new_privileges": status.get("NoNewPrivs") == "1",
        "has_modprobe_helper": os.path.exists("/usr/bin/nvidia-modprobe"),
    }
    workers.fact(access, "host", "access")
    return access


def _open_error(name: str) -> str | None:
    workers.step(Action.OPEN, f"/dev/{name}")
    try:
        os.close(os.open(f"/dev/{name}", os.O_RDWR | os.O_NOCTTY))
    except OSError as error:
        return errno.errorcode.get(error.errno or 0, "an unknown error")
    return None


def _blocked_calls() -> list[str]:
    """cuInit makes these and NVML does not, so nvidia-smi passes where they are filtered."""
    libc, blocked = ctypes.CDLL(None), []
    unix_family, stream = 1, 1
    for name, arguments in (("memfd_create", (b"probe", 0)), ("socket", (unix_family, stream, 0))):
        if hasattr(libc, name):
            workers.step(Action.OTHER, name)
            descriptor = getattr(libc, name)(*arguments)
            if descriptor < 0:
                blocked.append(name)
            else:
                os.close(descriptor)
    return blocked


def _group_name(gid: int) -> str:
    import grp

    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


def _selinux(label: str) -> SeLinux:
    enforce = value(_SELINUX, "enforce")
    context = re.match(r"\w+:\w+:([\w.]+):", label)
    states = {name: value(_SELINUX, "booleans", name) for name in _BOOLEANS}
    return {
        "enforcing": enforce == "1" if enforce else None,
        "domain": context.group(1) if context else None,
        "booleans": {name: state[0] == "1" for name, state in states.items() if state},
    }
