"""Who a process runs as and what holds it in, so that a check can be held in the same way."""

import os
import re
import struct
import sys
from contextlib import suppress
from glob import escape, glob
from typing import NamedTuple

from ..probe.runtime import files, ownership
from ..probe.vendors import VENDORS
from . import processes

NAMESPACES = ("cgroup", "ipc", "uts", "net", "pid", "mnt", "user")
_AT_SECURE = 23
UNIFIED = ""  # cgroup v2 names no controller
UNIT_FOLDERS = (
    *("/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system"),
    *("/run/systemd/transient", "/run/systemd/system.control", "/etc/systemd/system.control"),
)
_ROOM_FOR_A_CHECK = 400 << 20
# From 26.05 a job's folder is named by its SLUID. The scope may start with the node's name.
_SLURM_JOB = r"/([^/]*_)?slurm[^/]*(/.*)?/(job_\d+|s[0-9A-Z]{13})/"
_LIMITS_DEVICES = r"(?m)^\s*(DevicePolicy\s*=\s*(closed|strict)|DeviceAllow\s*=\s*\S)"


class Confinement(NamedTuple):
    """Kernels with equal ones can be checked by one process."""

    uid: int
    gid: int
    groups: tuple[int, ...]
    namespaces: tuple[tuple[str, str], ...]  # those that are not ours, and which they are
    root: str | None
    cgroups: tuple[str, ...]  # the folders of those that we are not in
    capabilities: int  # the bounding set
    no_new_privileges: bool
    limits: str
    barrier: str | None  # why no check can be held in like that

    @property
    def is_ours(self) -> bool:
        """Whether this very process will do."""
        apart = self.namespaces or self.cgroups or self.root != "/"
        return self.uid == ownership.own_uid() and not apart and not self.barrier

    @property
    def has_our_files(self) -> bool:
        return "mnt" not in dict(self.namespaces) and self.root == "/"

    @property
    def place(self) -> tuple[object, ...]:
        """Equal where a user's login shell is the same one."""
        return self.uid, dict(self.namespaces).get("mnt"), self.root


def of_process(pid: int) -> Confinement | None:
    """None where the process has ended."""
    if sys.platform == "win32":  # nothing there is taken on, and only our own kernels are checked
        uid = processes.read(pid) and processes.owner(pid)
        return Confinement(uid, uid, (), (), "/", (), 0, False, "", None) if uid else None
    status, ours = processes.status(pid), processes.status(os.getpid())
    if status.get("State", "Z")[0] in "ZX":  # its server may not have noticed yet
        return None
    uids, gids = ({*map(int, status[key].split())} for key in ("Uid", "Gid"))
    namespaces = _namespaces_apart(pid)
    is_own = uids == {os.geteuid()} and not namespaces and not limits_devices(pid)
    groups = {} if is_own else cgroups_apart(pid)
    groups.pop("freezer", None)  # in a frozen one, not even SIGKILL would end the check
    if len(uids) > 1 or len(gids) > 1 or _was_given_privileges(pid):
        barrier: str | None = "the kernel is a set-user-ID or otherwise privileged program"
    elif uids == {0} and (
        namespaces.keys() & {"pid", "user"} or int(ours["CapEff"], 16) & ~int(status["CapPrm"], 16)
    ):
        barrier = "the kernel runs as root in a container or sandbox, whose code is not trusted"
    else:
        barrier = _filters(pid, status, ours) or _against_joining(groups)
    return Confinement(
        uid=max(uids),
        gid=max(gids),
        groups=tuple(map(int, status.get("Groups", "").split())),
        namespaces=tuple(namespaces.items()),
        root=processes.link(pid, "root"),
        cgroups=tuple(filter(None, groups.values())),
        capabilities=int(status.get("CapBnd", "0"), 16),
        no_new_privileges=status.get("NoNewPrivs") == "1",
        limits=files.text(f"/proc/{pid}/limits") or "",
        barrier=barrier,
    )


def _namespaces_apart(pid: int) -> dict[str, str]:
    """Those that we are not in, and which they are."""
    us, found = os.getpid(), {}
    for name in NAMESPACES:
        own, theirs = (processes.link(it, f"ns/{name}") for it in (us, pid))
        if theirs in (None, own):
            continue
        # Older gVisor makes up a number for each link, so that even our own two disagree.
        is_made_up = processes.link(us, f"task/{us}/ns/{name}") not in (None, own)
        if theirs and (not is_made_up or _other_sign_of(name, pid) != _other_sign_of(name, us)):
            found[name] = theirs
    return found


def _other_sign_of(namespace: str, pid: int) -> object:
    if namespace == "user":
        return files.text(f"/proc/{pid}/uid_map")
    return len(processes.status(pid).get("NSpid", "").split()) if namespace == "pid" else None


def of_account(uid: int) -> Confinement:
    """As we are held ourselves, and with the groups that this user gets at a login."""
    groups = ownership.groups_at_login(uid) or [uid]
    bounds = int(processes.status(os.getpid()).get("CapBnd", "0"), 16)
    return Confinement(uid, groups[0], tuple(groups), (), "/", (), bounds, False, "", None)


def _was_given_privileges(pid: int) -> bool:
    """Anyone can start `su` with a kernel's arguments and an LD_PRELOAD of their own."""
    with suppress(OSError, struct.error), open(f"/proc/{pid}/auxv", "rb") as file:
        return bool(dict(struct.iter_unpack("LL", file.read())).get(_AT_SECURE))
    return False


def _filters(pid: int, status: dict[str, str], ours: dict[str, str]) -> str | None:
    """These cannot be copied, and without them the kernel's code would be freer than it is."""
    if any(int(status.get(k, 0)) > int(ours.get(k, 0)) for k in ("Seccomp", "Seccomp_filters")):
        return "the kernel runs under a system-call filter, as containers and hardened services do"
    label, own = (files.text(f"/proc/{it}/attr/current") or "" for it in (pid, "self"))
    if label not in ("", own) and "unconfined" not in label:
        return "SELinux or AppArmor confines the kernel"
    return None


def _against_joining(groups: dict[str, str | None]) -> str | None:
    if any(groups.get(name, "") is None for name in (UNIFIED, "devices")):
        return "the kernel's control group is out of reach"
    if any(map(is_short_of_memory, filter(None, groups.values()))):
        return "the kernel is too near its memory limit to leave room for a check"
    return None


def hides_gpu_nodes(pid: int) -> bool:
    """Root can tell this much without entering."""
    ours = [vendor.control_node for vendor in VENDORS if os.path.exists(vendor.control_node)]
    return any(not os.path.lexists(f"/proc/{pid}/root{node}") for node in ours)


def inner_pid(pid: int) -> int:
    """What the process is called in its own namespace."""
    return int(processes.status(pid).get("NSpid", str(pid)).split()[-1])


def _cgroups(pid: int) -> dict[str, str]:
    lines = (files.text(f"/proc/{pid}/cgroup") or "").splitlines()
    return {fields[1]: fields[2] for line in lines if len(fields := line.split(":", 2)) == 3}


def _cgroup_folder(controllers: str, path: str) -> str | None:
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


def cgroups_apart(pid: int) -> dict[str, str | None]:
    """Those that we are not in, by controller, with their folders if these are within reach."""
    ours, theirs = _cgroups(os.getpid()), _cgroups(pid).items()
    return {name: _cgroup_folder(name, path) for name, path in theirs if ours.get(name) != path}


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
    other, ours = cgroups_apart(pid), _cgroups(os.getpid())
    if "devices" in other:
        folders = (other["devices"], _cgroup_folder("devices", ours.get("devices", "/")))
        theirs, own = (folder and files.text(f"{folder}/devices.list") for folder in folders)
        return theirs is not None and theirs != own and not theirs.startswith("a *:*")
    if UNIFIED not in other:
        return False
    # Version 2 keeps its rules in programs that only root can list, so look at who wrote them.
    job = re.search(_SLURM_JOB, _cgroups(pid)[UNIFIED] + "/")
    if job:
        return job[0] not in ours.get(UNIFIED, "") + "/"
    unit = processes.service_unit(pid)
    if unit is None or unit == processes.service_unit(os.getpid()):
        return False
    return any(re.search(_LIMITS_DEVICES, files.text(path) or "") for path in unit_files(unit))


def unit_files(unit: str, *more_folders: str) -> list[str]:
    """A systemd unit's file and its drop-ins, in the order in which they apply."""
    folders = [*UNIT_FOLDERS, *map(escape, more_folders)]
    names = dict.fromkeys([re.sub(r"@.*(?=\.)", "@", unit), unit])  # jupyter@ann has a template
    ends = [escape(name) + end for end in ("", ".d/*.conf") for name in names]
    patterns = [f"{top}/{end}" for end in ends for top in folders]
    return [path for pattern in patterns for path in sorted(glob(pattern))]
