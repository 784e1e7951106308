"""Finds the running kernels of this host in /proc, which sends them nothing."""

import os
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise

from .. import DoctorError
from ..model.target import Process, connection_file
from . import processes

_PATIENCE = 2.0  # a process that is stuck in the driver can block whoever reads its memory
_CHANNELS = 5  # a kernel listens on this many sockets


@dataclass
class RunningKernels:
    kernels: list[Process] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)  # which may or may not be kernels


def find(uid: int | None) -> RunningKernels:
    """One user's kernels, or everyone's."""
    if not os.path.isdir("/proc/self"):
        raise DoctorError("Running kernels are found through Linux's /proc, which is not here.")
    found = RunningKernels()
    waiting = deque(pid for pid in processes.pids() if uid in (None, processes.owner(pid)))

    def read_on(begun: list[int]) -> None:
        while waiting:
            begun.append(pid := waiting.popleft())
            process = processes.read(pid)
            is_kernel = process is not None and _is_kernel(process)
            if pid in found.unreadable:  # another thread has taken over
                return
            if process and is_kernel:
                found.kernels.append(process)

    while waiting:
        begun: list[int] = []
        reader = threading.Thread(target=read_on, args=(begun,), daemon=True)
        reader.start()
        before = -1
        while reader.is_alive() and before != len(begun):
            before = len(begun)
            reader.join(_PATIENCE)
        if reader.is_alive():
            found.unreadable += begun[-1:]
    return RunningKernels(_without_copies(found.kernels), found.unreadable)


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
    if processes.link(process.pid, "exe") is None:  # closed to us, so the name has to do
        return by_module and process.name.startswith("python")
    sockets = sum(path.startswith("socket:") for path in processes.open_files(process.pid))
    named_so = by_module or os.path.basename(file or "").startswith("kernel")
    if sockets < _CHANNELS:
        return bool(file) and _is_starting(process)
    return named_so or processes.speaks_to_jupyter(process)


def _is_starting(process: Process) -> bool:
    """An ipykernel that has no sockets yet, and is no wrapper or fork of one."""
    if not re.match(r"( -\w\S*)* -m ipykernel(_launcher)? ", " ".join(["", *process.argv[1:]])):
        return False
    parent = processes.read(process.parent)
    return bool(processes.python_command(process)) and not (parent and parent.argv == process.argv)


def _without_copies(kernels: list[Process]) -> list[Process]:
    """A kernel's forked workers have its command line and its sockets."""
    seen: set[object] = set()
    originals = []
    for kernel in sorted(kernels, key=lambda it: (processes.started(it.pid), it.pid)):
        sockets = {p for p in processes.open_files(kernel.pid) if p.startswith("socket:")}
        marks = {(kernel.uid, *kernel.argv, socket) for socket in sockets}
        if seen.isdisjoint(marks):
            originals.append(kernel)
        seen |= marks
    return originals
