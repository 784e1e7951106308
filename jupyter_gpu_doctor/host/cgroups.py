"""A process's control groups, which can refuse it a GPU that the host has."""

import os
import re
from glob import escape, glob

from ..probe.runtime import files
from . import processes

UNIFIED = ""  # cgroup v2 names no controller
UNIT_FOLDERS = (
    *("/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system"),
    *("/run/systemd/transient", "/run/systemd/system.control", "/etc/systemd/system.control"),
)
_ROOM_FOR_A_CHECK = 400 << 20
_LIMITS_DEVICES = re.compile(r"(?m)^\s*(DevicePolicy\s*=\s*(closed|strict)|DeviceAllow\s*=\s*\S)")


def _paths(pid: int) -> dict[str, str]:
    lines = (files.text(f"/proc/{pid}/cgroup") or "").splitlines()
    return {fields[1]: fields[2] for line in lines if len(fields := line.split(":", 2)) == 3}


def _folder(controllers: str, path: str) -> str | None:
    for line in (files.text("/proc/self/mountinfo", 16 << 20) or "").splitlines():
        place, _, system = line.partition(" - ")
        kind, *_, options = system.split()
        root, point = place.split()[3:5]
        named = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
        if named if controllers else kind == "cgroup2":
            inner = os.path.relpath(path, root)
            if ".." not in (*path.split("/"), *inner.split("/")):
                return os.path.normpath(os.path.join(point, inner))
    return None


def apart(pid: int) -> dict[str, str | None]:
    """Those that we are not in, by controller, with their folders if these are within reach."""
    ours = _paths(os.getpid())
    return {
        name: _folder(name, path) for name, path in _paths(pid).items() if ours.get(name) != path
    }


def is_short_of_memory(folder: str) -> bool:
    """A check that joined it might then get something killed."""
    while os.path.exists(f"{folder}/cgroup.procs"):
        limit = files.text(f"{folder}/memory.max") or files.text(f"{folder}/memory.limit_in_bytes")
        statistics = files.text(f"{folder}/memory.stat") or ""
        # The page cache gives way, except for shared memory, in which data loaders keep batches.
        kinds = "total_rss|total_shmem" if "total_rss" in statistics else "anon|shmem"
        held = [*map(int, re.findall(rf"(?m)^(?:{kinds}) (\d+)$", statistics))]
        most = (limit or "").strip()
        if held and most.isdecimal() and int(most) - sum(held) < _ROOM_FOR_A_CHECK:
            return True
        folder = os.path.dirname(folder)
    return False


def limits_devices(pid: int) -> bool:
    """Whether it has rules on devices that we are not under. Only a positive sign counts."""
    other, ours = apart(pid), _paths(os.getpid())
    if "devices" in other:
        folders = (other["devices"], _folder("devices", ours.get("devices", "/")))
        theirs, own = (folder and files.text(f"{folder}/devices.list") for folder in folders)
        return theirs is not None and theirs != own and not theirs.startswith("a *:*")
    if UNIFIED not in other:
        return False
    # Version 2 keeps its rules in programs that only root can list, so look at who wrote them.
    job = re.search(r"/slurm[^/]*(/.*)?/job_\d+/", _paths(pid)[UNIFIED] + "/")
    if job:
        return job[0] not in ours.get(UNIFIED, "") + "/"
    unit = processes.service_unit(pid)
    if unit is None or unit == processes.service_unit(os.getpid()):
        return False
    return any(_LIMITS_DEVICES.search(files.text(path) or "") for path in unit_files(unit))


def unit_files(unit: str, *more_folders: str) -> list[str]:
    """A systemd unit's file and its drop-ins, in the order in which they apply."""
    folders = [*UNIT_FOLDERS, *map(escape, more_folders)]
    names = dict.fromkeys([re.sub(r"@.*(?=\.)", "@", unit), unit])  # jupyter@ann has a template
    ends = [escape(name) + end for end in ("", ".d/*.conf") for name in names]
    patterns = [f"{top}/{end}" for end in ends for top in folders]
    return [path for pattern in patterns for path in sorted(glob(pattern))]
