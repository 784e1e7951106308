"""The running processes, and which of them are kernels. Looking at them disturbs nothing."""

import os
import re
import shutil
import sys
from contextlib import suppress
from functools import partial
from itertools import pairwise

from .. import DoctorError
from ..model.target import Process, connection_file, is_wsl
from ..probe.runtime import files
from . import deadline, procfs

if sys.platform == "win32":
    from .windows import process_table as _table
else:
    _table = procfs

can_be_read, pids, read = _table.can_be_read, _table.pids, _table.read
owner, started, link = _table.owner, _table.started, _table.link
mapped_libraries, environment_is_intact = _table.mapped_libraries, _table.environment_is_intact
status, open_files = procfs.status, procfs.open_files  # empty where there is no /proc

_MAX_ANCESTORS = 64
_SESSION_UNITS = r"user@\d+|sshd?|.*terminal.*|.*konsole.*|app-.*|docker|containerd"
_PATIENCE = 2.0  # a process that is stuck in the driver can block whoever reads its memory
_CHANNELS = 5  # a kernel listens on this many sockets


def ancestors(process: Process) -> list[Process]:
    found: list[Process] = []
    while len(found) < _MAX_ANCESTORS and (parent := read(process.parent)):
        found.append(process := parent)
    return found


def lineage(pid: int) -> list[int]:
    """It and its ancestors. Unlike `read`, this never waits for one that is stuck in the driver."""
    found = [pid]
    while len(found) < _MAX_ANCESTORS and (parent := int(status(found[-1]).get("PPid", 0))):
        found.append(parent)
    return found


def speaks_to_jupyter(process: Process) -> bool:
    return any("zmq" in path for path in mapped_libraries(process.pid))


def kernels_behind(process: Process) -> list[Process]:
    """The process itself, unless it only wraps a kernel, or has started several."""
    own = connection_file(process.argv)
    if own and speaks_to_jupyter(process):
        return [process]
    chains: dict[str, list[Process]] = {}
    for other in filter(None, map(read, _table.descendants(process.pid))):
        file = connection_file(other.argv)
        if file and own in (None, file):
            chains.setdefault(file, []).append(other)
    # A kernel's forked workers share its command line, and come after it.
    kernels = [next(filter(speaks_to_jupyter, chain), chain[-1]) for chain in chains.values()]
    return kernels or [process]


def python_program(process: Process) -> str | None:
    """None for another language. It looks into none of the user's folders, which may hang."""
    program = (link(process.pid, "exe") or "").removesuffix(" (deleted)")
    return program if re.match("python|pypy|platform-python", os.path.basename(program)) else None


def python_command(process: Process) -> list[str] | None:
    """The interpreter and those flags that shape sys.path. None for another language."""
    if not (program := python_program(process)):
        return None
    program = _as_it_was_named(process, program)
    flags: list[str] = []
    words = iter(process.argv[1:])
    for word in words:
        if word in ("-X", "-W"):
            next(words, None)
        elif not word.startswith("-") or word.startswith(("-m", "-c")):
            break
        elif word[1:].isalpha() and word[1] not in "XW":
            flags += [f"-{letter}" for letter in word[1:] if letter in "sSEI"]
    return [program, *flags]


def _as_it_was_named(process: Process, program: str) -> str:
    """A virtual environment's Python is a link to the real one, or on Windows its parent."""
    if sys.platform == "win32":
        parent = read(process.parent)
        is_launcher = parent and parent.argv[1:] == process.argv[1:]
        launcher = (link(process.parent, "exe") or "") if is_launcher else ""
        return launcher if os.path.basename(launcher).startswith("python") else program
    named, env = process.argv[0] if process.argv else "", process.env or {}
    if "/" not in named:
        named = shutil.which(named, path=env.get("PATH", os.defpath)) or ""
    named = os.path.normpath(os.path.join(link(process.pid, "cwd") or "/", named))
    with suppress(OSError):
        if os.path.samefile(named, program):
            return named
    return program


def python_of(server: Process | None, otherwise: str = sys.executable) -> str:
    """What a bare "python" in a kernelspec means to this server."""
    return ((server and python_command(server)) or [otherwise])[0]


def service_unit(pid: int) -> str | None:
    for line in procfs.text(pid, "cgroup").splitlines():
        if line.startswith("0::") or ":name=systemd:" in line:
            stem, _, kind = line.rpartition("/")[2].rpartition(".")
            if kind == "service" and not re.fullmatch(_SESSION_UNITS, stem):
                return f"{stem}.service"
    return None


def shares_our_files(pid: int) -> bool:
    return all(link(pid, name) == link(os.getpid(), name) for name in ("ns/mnt", "root"))


def container(env: dict[str, str]) -> str | None:
    """The kind of container that we, and so the kernel, run in. Only a positive sign counts."""
    if "SINGULARITY_CONTAINER" in env and "APPTAINER_CONTAINER" not in env:  # Apptainer sets both
        return "Singularity"
    if os.path.isdir("/.singularity.d") or "APPTAINER_CONTAINER" in env:
        return "Apptainer"
    if os.path.exists("/.flatpak-info") or "FLATPAK_ID" in env:
        return "Flatpak"
    if "SNAP_NAME" in env and _is_a_strict_snap(env):
        return "Snap"
    if "KUBERNETES_SERVICE_HOST" in env or os.path.isdir("/var/run/secrets/kubernetes.io"):
        return "Kubernetes"
    if os.path.exists("/run/.containerenv") or env.get("container") == "podman":
        return "Podman"
    if os.path.exists("/.dockerenv"):
        return "Docker"
    # A system container's services lose the variable, and systemd keeps it in this file.
    manager = env.get("container") or files.text("/run/systemd/container", 64) or ""
    return "LXC" if manager.startswith("lxc") else None


def _is_a_strict_snap(env: dict[str, str]) -> bool:
    """A classic one, such as VS Code, confines nothing, and hands its variables on."""
    has_own_home = env.get("HOME") == env.get("SNAP_USER_DATA", "")
    return has_own_home or os.path.isdir("/var/lib/snapd/hostfs/etc")


def running_kernels(uid: int | None) -> tuple[list[Process], list[int]]:
    """One user's kernels or everyone's, and the pids that cannot be read, which may be kernels."""
    if not can_be_read():
        raise DoctorError("Running kernels are found through Linux's /proc, which is not here.")

    def as_kernel(pid: int) -> list[Process]:
        return [process] if (process := read(pid)) and _is_kernel(process) else []

    wanted = [pid for pid in pids() if uid in (None, owner(pid))]
    found = {pid: deadline.within(_PATIENCE, partial(as_kernel, pid)) for pid in wanted}
    kernels = [kernel for answer in found.values() for kernel in answer or ()]
    return _without_copies(kernels), [pid for pid in found if found[pid] is None]


def _is_kernel(process: Process) -> bool:
    """Wrappers, editors and `tail -f` name a connection file too, and so do clients."""
    argv, file = process.argv, connection_file(process.argv)
    by_module = any(
        flag == "-m" and re.fullmatch("ipykernel(_launcher)?", module)
        for flag, module in pairwise(argv)
    )
    by_ipython = any(
        os.path.basename(program).lower() in ("ipython", "ipython3") and verb == "kernel"
        for program, verb in pairwise(argv)
    )
    if not (file or by_module or by_ipython) or any(word.startswith("--existing") for word in argv):
        return False
    if link(process.pid, "exe") is None:  # closed to us, so the name has to do
        return by_module and process.name.startswith("python")
    if sys.platform == "win32":  # it has no forks, and WSL's kernels have no other process here
        return speaks_to_jupyter(process) or is_wsl(process.name)
    sockets = sum(path.startswith("socket:") for path in open_files(process.pid))
    named_so = by_module or os.path.basename(file or "").startswith("kernel")
    if sockets < _CHANNELS:
        return bool(file) and _is_starting(process)
    return named_so or speaks_to_jupyter(process)


def _is_starting(process: Process) -> bool:
    """An ipykernel that has no sockets yet, and is no wrapper or fork of one."""
    if not re.match(r"( -\w\S*)* -m ipykernel(_launcher)? ", " ".join(["", *process.argv[1:]])):
        return False
    parent = read(process.parent)
    return bool(python_program(process)) and not (parent and parent.argv == process.argv)


def _without_copies(kernels: list[Process]) -> list[Process]:
    """A kernel's forked workers have its command line and its sockets."""
    seen: set[object] = set()
    originals = []
    for kernel in sorted(kernels, key=lambda it: (started(it.pid), it.pid)):
        sockets = {p for p in open_files(kernel.pid) if p.startswith("socket:")}
        marks = {(kernel.uid, *kernel.argv, socket) for socket in sockets}
        if seen.isdisjoint(marks):
            originals.append(kernel)
        seen |= marks
    return originals
