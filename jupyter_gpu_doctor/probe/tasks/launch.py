"""The task that runs a shell. Supervision then ends whatever its rc files leave running.

An rc file may replace the shell with another, the successor, which has lost our command. Left to
run, that one would trim and save the user's history. So the shell is watched with ptrace, which
stops it at each exec, and a successor is noted and killed before its first instruction.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from typing import TYPE_CHECKING, Any, Sequence

from ..runtime import files, workers

if TYPE_CHECKING:
    from ...model.facts import LaunchRequest

_TRACEME, _CONT, _SETOPTIONS = 0, 7, 0x4200
_O_TRACEEXEC, _O_EXITKILL = 0x10, 0x100000
_EVENT_EXEC = 4
_OPTIONS_WITH_A_VALUE = ("--rcfile", "--init-file", "-o", "+o", "-O", "+O", "-C", "--init-command")


def run(request: LaunchRequest) -> None:
    if request["watch"] and sys.platform == "linux" and os.path.exists("/proc/self/exe"):
        pid = _start_watched(request)
        if pid:
            _watch(pid, request["shells"])
            return
    if request["input"]:
        reading, writing = os.pipe()
        os.write(writing, request["input"].encode())
        os.close(writing)
        os.dup2(reading, 0)
    _become_shell(request)


def _become_shell(request: LaunchRequest) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execve(request["program"], request["argv"], request["env"])


def _ptrace(action: int, pid: int = 0, data: int = 0) -> bool:
    return not ctypes.CDLL(None).ptrace(action, pid, None, ctypes.c_void_p(data))


def _start_watched(request: LaunchRequest) -> int | None:
    """The shell, stopped at its start. None where ptrace is refused, or punished with a signal."""
    pid = os.fork()
    if pid == 0:
        try:
            if _ptrace(_TRACEME):
                _become_shell(request)
        finally:
            os._exit(1)
    if not os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
        return None
    _ptrace(_SETOPTIONS, pid, _O_TRACEEXEC | _O_EXITKILL)
    return pid


def _watch(pid: int, shells: Sequence[str]) -> None:
    passed_on = 0
    while True:
        _ptrace(_CONT, pid, passed_on)
        status = os.waitpid(pid, 0)[1]
        if not os.WIFSTOPPED(status):
            return
        at_exec = status >> 16 == _EVENT_EXEC
        passed_on = 0 if at_exec else os.WSTOPSIG(status)
        successor = _successor(pid, shells) if at_exec else None
        if successor:
            workers.fact(successor, "successor")
            os.kill(pid, signal.SIGKILL)


def _successor(pid: int, shells: Sequence[str]) -> dict[str, Any] | None:
    program = files.link(f"/proc/{pid}/exe") or ""  # a setuid program does not show itself
    argv, environ = (files.words(f"/proc/{pid}/{name}") for name in ("cmdline", "environ"))
    if os.path.basename(program).rstrip("-.0123456789") in shells and _reads_its_input(argv[1:]):
        return {"program": program, "argv": argv, "environ": environ}
    return None


def _reads_its_input(arguments: list[str]) -> bool:
    """A shell does unless it has an operand: a script, or the command of -c."""
    return all(
        word.startswith(("-", "+")) or before in _OPTIONS_WITH_A_VALUE
        for before, word in zip(["", *arguments], arguments)
    )
