"""Tries something in a copy of the kernel. Only a fork has the kernel's state, and may lose it.

A thread of its own makes the copy, ends it and reaps it. Forking a large kernel takes long enough
for an interrupt to arrive, which on the main thread would be raised before the pid is stored.
"""

from __future__ import annotations

import ctypes
import io
import os
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from typing import Callable

_PATIENCE_WITH_KILLED = 0.5
_GLANCE = 0.02
_PR_SET_PDEATHSIG = 1

this_thread = threading.local()  # its `cancelled`, if it has one, is an Event that ends its copy


def in_fork(work: Callable[[], int], seconds: float) -> int | None:
    """None where it crashed or hung, or where a large kernel was refused the memory for a fork."""
    answers: list[int] = []
    over = threading.Event()
    cancelled = getattr(this_thread, "cancelled", over)
    keeper = threading.Thread(
        target=_keep, args=(work, seconds, answers, over), name="gpudoctor", daemon=True
    )
    try:
        keeper.start()
        while not over.wait(_GLANCE) and not cancelled.is_set():
            pass
    except RuntimeError:  # this user may have no more threads
        return None
    finally:
        over.set()
        if keeper.is_alive():
            keeper.join(_PATIENCE_WITH_KILLED)  # it goes on waiting for a copy that dies slowly
    return answers[0] if answers else None


def _keep(
    work: Callable[[], int], seconds: float, answers: list[int], over: threading.Event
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
            while not over.is_set() and time.monotonic() < end:
                if poller.poll(_GLANCE * 1000):
                    answers.append(int(answer.read(32)))
                    break
    except (OSError, ValueError):
        pass
    finally:
        over.set()
        if pid:
            _end(pid)


def _as_child(work: Callable[[], int], seconds: float, answer: int, kernel: int) -> None:
    try:
        import resource

        _end_with_parent()
        if os.getppid() != kernel:
            return
        os.setpgid(0, 0)  # so that what the work starts can be ended with it
        os.register_at_fork(after_in_child=_end_with_parent)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(int(seconds) + 1)
        sys.stdout = sys.stderr = io.StringIO()
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.write(answer, b"%d" % work())
    finally:
        os._exit(0)


def _end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)


def _end(pid: int) -> None:
    for kill in (os.kill, os.killpg):  # it may not have a group yet
        with suppress(OSError):
            kill(pid, signal.SIGKILL)
    with suppress(OSError):
        os.waitpid(pid, 0)
