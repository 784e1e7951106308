"""What `processes` reads from /proc on Linux, asked of psutil."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import psutil

from ...model.target import Process
from ...model.variables import one_spelling
from ...probe.runtime.ownership import OTHERS_ON_WINDOWS, OURS_ON_WINDOWS

T = TypeVar("T")


def _asked(pid: int, question: Callable[[Any], T]) -> T | None:
    """None where the process has ended, or is closed to us."""
    try:
        return question(psutil.Process(pid))
    except (psutil.Error, OSError, ValueError, OverflowError):
        return None


@cache
def _our_name() -> str:
    return str(psutil.Process().username())


def pids() -> list[int]:
    return list(psutil.pids())


def owner(pid: int) -> int | None:
    is_ours = _asked(pid, lambda it: it.username()) == _our_name()
    return OURS_ON_WINDOWS if is_ours else OTHERS_ON_WINDOWS


def started(pid: int) -> int:
    """In milliseconds."""
    return int(1000 * (_asked(pid, lambda it: it.create_time()) or 0))


def read(pid: int) -> Process | None:
    """Its variables are those of now: Windows does not keep the first ones."""
    parent = _asked(pid, lambda it: it.ppid())
    if parent is None:
        return None
    argv = _asked(pid, lambda it: it.cmdline()) or []
    env = _asked(pid, lambda it: it.environ()) or None
    if not 0 < started(parent) <= started(pid):  # it has ended, and its pid may be another's
        parent = -1
    name = os.path.basename(argv[0]) if argv else ""
    return Process(pid, name, argv, env, parent, owner(pid) or OTHERS_ON_WINDOWS)


def _mapped(pid: int) -> list[str]:
    return [region.path for region in _asked(pid, lambda it: it.memory_maps()) or ()]


def link(pid: int, name: str) -> str | None:
    if name == "exe":
        return next((path for path in _mapped(pid) if path.lower().endswith(".exe")), None)
    return _asked(pid, lambda it: it.cwd()) if name == "cwd" else None


def mapped_libraries(pid: int) -> list[str]:
    return [path for path in _mapped(pid) if path.lower().endswith((".dll", ".pyd"))]


def descendants(pid: int) -> list[int]:
    return [child.pid for child in _asked(pid, lambda it: it.children(recursive=True)) or ()]


def environment_is_intact(pid: int) -> bool:
    return True


def can_be_read() -> bool:
    return True


def files_in_use() -> dict[str, int]:
    """The programs and libraries that our processes have loaded, and a pid each."""
    ours = (pid for pid in pids() if owner(pid) == OURS_ON_WINDOWS)
    return {one_spelling(path): pid for pid in ours for path in _mapped(pid)}
