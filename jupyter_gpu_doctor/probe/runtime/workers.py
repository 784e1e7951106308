"""Runs risky work in workers, so that a crash or a hang loses one worker and names its step.

Events go out as JSON lines to a file opened for appending, each as soon as it is known.
A worker is a fork. For Windows, see `spawning`.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any, Callable, Mapping

from .steps import Action

MARK = "\x1egpudoctor "  # sets events apart from whatever a sitecustomize has printed
MAIN_WORKER = "probe"
ACCESS_VIOLATION = 0xC0000005
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# Seconds from the start of the clean-up. Whoever started the probe waits only a little longer.
_ALL_ASKED, _GRACE = 0.25, 0.5
_PATIENCE, _PATIENCE_AFTER_GRACE = 0.5, 0.7

readers_encoding = sys.getfilesystemencoding()
is_muted = False
_output = 1
_worker = MAIN_WORKER
_forked: dict[int, str] = {}
_has_stuck_threads = False


class _Stopped(BaseException):
    pass


def emit(*event: object) -> None:
    if not is_muted:
        event = recoded(event, sys.getfilesystemencoding(), readers_encoding)
        os.write(_output, f"\n{MARK}{json.dumps(event)}\n".encode())


def fact(value: object, *keys: str | int) -> None:
    emit("fact", keys, value)


def step(action: Action, subject: str = "") -> None:
    """Say what comes next, in case nothing comes after it."""
    emit("step", _worker, {"action": action, "subject": subject})


def driver_call(name: str) -> None:
    step(Action.CALL_DRIVER, name)


def silent(folders: list[str]) -> None:
    """Threads of this worker wait on these, and may keep it from ever ending."""
    global _has_stuck_threads
    _has_stuck_threads = True
    emit("silent", _worker, folders)


def attempt(name: str, work: Callable[[], object]) -> None:
    """Makes this process the worker of that name."""
    global _worker
    _worker = name
    try:
        work()
    except Exception as error:
        status = _crash_behind(error)
        if status:
            emit("ended", name, status)
        else:
            emit("failed", name, f"{type(error).__name__}: {error}")
    else:
        emit("done", name, None)


def _crash_behind(error: Exception) -> int | None:
    """On Windows, ctypes catches a crash in the function that it calls, and raises an OSError."""
    if type(error) is OSError and str(error).startswith("exception: access violation"):
        return ACCESS_VIOLATION
    status = (getattr(error, "winerror", None) or 0) & 0xFFFFFFFF
    return status if status >> 28 in (0xC, 0xE) else None


def run(work: Mapping[str, Callable[[], object]]) -> None:
    """Run each function in a process of its own, all at once, and wait for them."""
    global _has_stuck_threads
    if sys.platform == "win32":
        from . import spawning

        spawning.run(work, _output)
        return
    leavers, farewell = _hear_farewells()
    parent = os.getpid()
    for name, function in work.items():
        emit("step", name, {"action": Action.START, "subject": ""})
        pid = os.fork()
        if pid == 0:
            try:
                _has_stuck_threads = False
                _forked.clear()
                for number in (signal.SIGTERM, signal.SIGALRM, signal.SIGUSR1):
                    signal.signal(number, signal.SIG_DFL)
                attempt(name, function)
                if _has_stuck_threads and os.getppid() == parent:
                    os.write(farewell, b"%d " % os.getpid())
                    os.kill(parent, signal.SIGUSR1)
            finally:
                os._exit(0)  # a driver's exit handlers can hang too
        _forked[pid] = name
    while _forked.keys() - leavers:
        pid, status = os.wait()
        if pid in _forked:
            killed = os.WIFSIGNALED(status)
            code = -os.WTERMSIG(status) if killed else os.WEXITSTATUS(status)
            emit("ended", _forked.pop(pid), code)


def _hear_farewells() -> tuple[set[int], int]:
    """The workers that are done though they cannot end, and the descriptor on which they say so."""
    leavers: set[int] = set()
    reading, writing = os.pipe()
    os.set_blocking(reading, False)

    def hear(number: int, frame: object) -> None:
        with suppress(OSError):
            leavers.update(map(int, os.read(reading, 4096).split()))
            if os.fork() == 0:  # only the end of a child ends the wait for one
                os._exit(0)

    signal.signal(signal.SIGUSR1, hear)
    return leavers, writing


def supervise(task: Callable[[], None], seconds: float, starter: str | None, gently: bool) -> None:
    """Run the task, then end every process that it left, daemons included.

    `gently` is for the user's own programs, which may have a socket or a lock to remove.
    """
    global _output
    _output = os.dup(1)
    silence = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(silence, descriptor)
    if sys.platform == "win32":
        from . import spawning

        spawning.begin(task)
    try:
        _take_charge(seconds)
        if not _has_ended(starter):  # it may have been killed before we asked to be told
            run({MAIN_WORKER: task})
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGALRM))
    except _Stopped:
        pass
    finally:
        emit("stuck", MAIN_WORKER, _end_descendants(gently))
        os._exit(0)


def identity() -> str | None:
    """This process, as `supervise` wants its starter named."""
    try:
        return f"{os.getpid()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return None


def _has_ended(starter: str | None) -> bool:
    pid, _, namespace = (starter or "").partition(" ")
    if not pid or int(pid) == os.getppid() or not (identity() or "").endswith(namespace):
        return False
    return not os.path.exists(f"/proc/{pid}/exe")  # which a zombie has lost too


def _take_charge(seconds: float) -> None:
    import resource

    def stop(number: int, frame: object) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGALRM))
        raise _Stopped

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGALRM, stop)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.alarm(int(seconds) + 2)  # holds even if whoever started the probe is gone
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
        libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM), 0, 0, 0)


def _end_descendants(gently: bool) -> list[int]:
    """The pids that outlived SIGKILL."""
    start = time.monotonic()
    for pid in _forked:  # the workers themselves, since a shell would go on with its rc files
        _send(pid, signal.SIGKILL)
    groups = list(_forked)  # an interactive shell leads a group of its own
    if gently:
        _ask_to_end(start)
    for group in groups:
        _send(-group, signal.SIGKILL)
    patience = _PATIENCE_AFTER_GRACE if gently else _PATIENCE
    killed: set[int] = set()
    while _has_children():
        living = {*_forked, *descendants(os.getpid())}
        for pid in living:
            _send(pid, signal.SIGKILL)
        # On a busy machine the time can be up before the first signal.
        waited = time.monotonic() - start
        if waited > patience and (living <= killed or waited > 10 * patience):
            return sorted(living)
        killed |= living
        time.sleep(0.002)
    return []


def _ask_to_end(start: float) -> None:
    """Sends each SIGTERM once, and returns as soon as all have gone."""
    first: set[int] = set()
    asked: set[int] = set()
    while _has_children():
        found, waited = descendants(os.getpid()), time.monotonic() - start
        first = first or set(found)
        for pid, (parent, state) in found.items():
            tidies_for_another = pid not in first and parent != os.getpid()
            # A daemon that has just forked has its socket, and no handler until it first sleeps.
            starting = state in b"RD" and waited < _ALL_ASKED
            if not (pid in asked or tidies_for_another or starting):
                _send(pid, signal.SIGTERM)
                _send(pid, signal.SIGCONT)
                asked.add(pid)
        if waited > _GRACE:
            return
        time.sleep(0.002)


def _send(pid: int, number: int) -> None:
    with suppress(OSError):
        os.kill(pid, number)


def _has_children() -> bool:
    """Reaps those that have ended. Orphans become our children, so none means no descendant."""
    try:
        while True:
            pid = os.waitpid(-1, os.WNOHANG)[0]
            if not pid:
                return True
            _forked.pop(pid, None)
    except ChildProcessError:
        return False


def descendants(root: int) -> dict[int, tuple[int, bytes]]:
    """The parent and the state of each, the nearest first."""
    children: dict[int, list[tuple[int, bytes]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            state, parent = file.read().rpartition(b")")[2].split()[:2]
            children.setdefault(int(parent), []).append((int(name), state))
    found, parents = {}, [root]
    for ancestor in parents:
        for pid, state in children.pop(ancestor, ()):
            parents.append(pid)
            if state != b"Z" or ancestor == root:  # another's zombie is not ours to wait for
                found[pid] = (ancestor, state)
    return found


def recoded(value: Any, source: str, goal: str) -> Any:
    """JSON-like data from a Python with one file system encoding, for one with another."""
    if source == goal:
        return value
    if isinstance(value, dict):
        return {recoded(k, source, goal): recoded(v, source, goal) for k, v in value.items()}
    if isinstance(value, (list, tuple)):
        return [recoded(item, source, goal) for item in value]
    if type(value) is not str:
        return value
    try:
        data = value.encode(source, "surrogateescape")
    except UnicodeError:  # text, and no path
        data = value.encode("utf-8", "replace")
    return data.decode(goal, "surrogateescape")
