"""Workers on Windows, which has no fork.

Each is the probe started anew, with the worker's name as its argument. It repeats the task in
silence up to the point at which the workers part, and then does its own share. Whoever started
the probe holds all these processes in a job, and ends them with it.
"""

from __future__ import annotations

import subprocess
import sys
import threading
from typing import Callable, Mapping

from . import win32, workers
from .steps import Action

command: list[str] = []  # what started this probe
given = b""  # and its input
_own_name = "".join(sys.argv[1:])


def begin(task: Callable[[], None]) -> None:
    """Never returns."""
    win32.open_no_dialogs()
    workers.is_muted = bool(_own_name)
    workers.step(Action.START)
    workers.attempt(workers.MAIN_WORKER, task)
    win32.end_this_process()


def run(work: Mapping[str, Callable[[], object]], output: int) -> None:
    if _own_name:
        workers.is_muted = False
        workers.attempt(_own_name, lambda: work[_own_name]())
        win32.end_this_process()

    def start(name: str) -> None:
        workers.emit("step", name, {"action": Action.START, "subject": ""})
        try:
            # The handle is shared, and so is its place in the file.
            done = subprocess.run([*command, name], input=given, stdout=output)
        except OSError as error:
            workers.emit("failed", name, f"{type(error).__name__}: {error}")
        else:
            workers.emit("ended", name, done.returncode)

    waiters = [threading.Thread(target=start, args=[name]) for name in work]
    for waiter in waiters:
        waiter.start()
    for waiter in waiters:
        waiter.join()
