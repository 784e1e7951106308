"""Tries something in a copy of the kernel. Only a fork has the kernel's state, and may lose it.

A thread of its own makes the copy, ends it and reaps it. Forking a large kernel takes long enough
for an interrupt to arrive, which on the main thread would be raised before the pid is stored.
"""

from __future__ import annotations

import ctypes
import io
import json
import os
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable, Iterable, NamedTuple

if TYPE_CHECKING:
    from ...model.notebook import CopyEnding

_PATIENCE_WITH_KILLED = 0.5
_GLANCE = 0.02
_PR_SET_PDEATHSIG = 1

this_thread = threading.local()  # its `cancelled`, if it has one, is an Event that ends its copy


class Outcome(NamedTuple):
    answers: list[Any]
    ending: CopyEnding


def in_fork(work: Callable[[], int], seconds: float) -> int | None:
    """None where it crashed or hung, or where a large kernel was refused the memory for a fork."""
    return next(iter(answers_of_fork(lambda: [work()], seconds).answers), None)


def answers_of_fork(work: Callable[[], Iterable[object]], seconds: float) -> Outcome:
    """What `work` yields, which must suit JSON. A crash costs only the answers that come later."""
    if not hasattr(os, "fork"):
        return Outcome([], "impossible")
    answers: list[Any] = []
    endings: list[CopyEnding] = []
    over = threading.Event()
    cancelled = getattr(this_thread, "cancelled", over)
    keeper = threading.Thread(
        target=_keep, args=(work, seconds, answers, endings, over), name="gpudoctor", daemon=True
    )
    try:
        keeper.start()
        while not over.wait(_GLANCE) and not cancelled.is_set():
            pass
    except RuntimeError:  # this user may have no more threads
        endings.append("refused")
    finally:
        over.set()
        if keeper.is_alive():
            keeper.join(_PATIENCE_WITH_KILLED)  # it goes on waiting for a copy that dies slowly
    return Outcome(answers[:], endings[0] if endings else "hung")


def _keep(
    work: Callable[[], Iterable[object]],
    seconds: float,
    answers: list[Any],
    endings: list[CopyEnding],
    over: threading.Event,
) -> None:
    pid = None
    try:
        import select

        # The copy inherits this, so no handler of the kernel's runs in it before it is ready.
        signal.pthread_sigmask(signal.SIG_BLOCK, range(1, signal.SIGSYS + 1))
        end, kernel = time.monotonic() + seconds, os.getpid()
        reading, writing = os.pipe()
        with open(reading, "rb", 0) as answer:
            with open(writing, "wb", 0), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about threads; the deadline covers that risk
                pid = os.fork()
                if pid == 0:
                    _as_child(work, seconds, writing, kernel)
            poller = select.poll()
            poller.register(answer, select.POLLIN)
            unread = b""
            while not endings and not over.is_set() and time.monotonic() < end:
                if poller.poll(_GLANCE * 1000):
                    chunk = answer.read(4096)
                    *lines, unread = (unread + chunk).split(b"\n")
                    answers += [json.loads(line) for line in lines if line]
                    if not chunk or b"" in lines:  # an empty line is its last
                        endings.append("answered" if chunk else "crashed")
    except (OSError, ValueError):
        endings.append("crashed" if pid else "refused")
    finally:
        over.set()
        if pid:
            _end(pid)


def _as_child(
    work: Callable[[], Iterable[object]], seconds: float, answer: int, kernel: int
) -> None:
    try:
        import resource

        _end_with_parent()
        if os.getppid() != kernel:
            return
        os.setpgid(0, 0)  # so that what the work starts can be ended with it
        os.register_at_fork(after_in_child=_end_with_parent)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _leave_no_crash_report()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(int(seconds) + 1)
        sys.stdout = sys.stderr = io.StringIO()
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for value in work():
            os.write(answer, json.dumps(value).encode() + b"\n")
        os.write(answer, b"\n")
    finally:
        os._exit(0)


def _leave_no_crash_report() -> None:
    """A crash is expected here, and a system's collector of core dumps may ignore their limit."""
    libc = ctypes.CDLL(None)
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT):
        libc.signal(number, libc._exit)


def _end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)


def _end(pid: int) -> None:
    for kill in (os.kill, os.killpg):  # it may not have a group yet
        with suppress(OSError):
            kill(pid, signal.SIGKILL)
    with suppress(OSError):
        os.waitpid(pid, 0)
