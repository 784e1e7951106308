"""The task for --deep: really use the GPU, through the driver or through one framework."""

from __future__ import annotations

import ctypes
import gc
import os
import re
import signal
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Sequence

from .. import packages, vendors
from ..loaders.system import SYSTEM
from ..runtime import workers
from ..runtime.steps import Action
from ..vendors.vendor import Vendor

if TYPE_CHECKING:
    from ...model.facts import SmokeTestRequest

_BYSTANDERS = re.compile(
    r"libc[.-]|libpthread|libffi|_ctypes|(lib)?python|libstdc|libgcc|linux-vdso"
)
_ENDS = 1 << 15  # of an error. The doctor shortens it further, once its secrets are hidden.
_kept_alive: list[object] = []


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def run(request: SmokeTestRequest) -> None:
    if sys.platform != "win32":
        workers.fact(_with_limits(request["limits"]), "limits")
        _report_crashes()
    SYSTEM.loader().restore(request["mapped"])
    if request["name"]:
        _use_framework(request["name"], request["path"])
    else:
        _create_context(vendors.named(request["vendor"]))


def _size(number: int) -> str:
    return f"{number >> 20} MB" if number >= 1 << 20 else f"{number >> 10} kB"


def _with_limits(limits: Sequence[Sequence[int]]) -> dict[str, str]:
    """Sets these, and words those that matter."""
    import resource

    for which, soft in limits:
        with suppress(OSError, ValueError):
            resource.setrlimit(which, (soft, resource.getrlimit(which)[1]))
    found = {}
    for name, which in (
        ("stack", resource.RLIMIT_STACK),
        ("locked memory", resource.RLIMIT_MEMLOCK),
        ("address space", resource.RLIMIT_AS),
    ):
        soft = resource.getrlimit(which)[0]
        found[name] = "unlimited" if soft == resource.RLIM_INFINITY else _size(soft)
    with suppress(OSError):
        shared = os.statvfs("/dev/shm")
        found["/dev/shm"] = _size(shared.f_blocks * shared.f_frsize)
    return found


def _create_context(vendor: Vendor) -> None:
    workers.step(Action.LOAD, vendor.driver)
    found = filter(SYSTEM.can_find, vendor.driver_versions)
    handle, error = SYSTEM.load(next(found, vendor.driver))
    if not handle:
        workers.fact(error, "error")
        return
    failure = vendor.open_driver(handle, workers.driver_call).create_context()
    if failure:
        workers.fact(failure[0], "code")
        workers.fact(failure[1], "error")


def _use_framework(name: str, search_path: list[str]) -> None:
    source = packages.named(name).smoke_test or ""
    sys.path[:] = search_path
    gc.enable()  # the probe goes without, which a framework does not expect
    scope = {"step": partial(workers.step, Action.RUN_PACKAGE), "expect": _expect}
    try:
        exec(compile(source, "<gpudoctor>", "exec"), {**scope, "__name__": "__main__"})
    except (Exception, SystemExit) as error:
        workers.fact(_frames(traceback.extract_tb(error.__traceback__)), "python_stack")
        text = " ".join(f"{type(error).__name__}: {error}".split())
        workers.fact(text if len(text) < 2 * _ENDS else f"{text[:_ENDS]} {text[-_ENDS:]}", "error")


def _expect(what: str, result: float, wanted: int) -> None:
    if not abs(result - wanted) < 1:
        raise RuntimeError(f"{what} gave {result!r}, not {wanted}")


def _frames(stack: traceback.StackSummary) -> list[str]:
    """Places only: a line of someone's source can hold a secret."""
    theirs = [frame for frame in stack if not frame.filename.startswith("<")]
    ours = ("gpudoctor.", "jupyter_gpu_doctor/probe/")
    theirs = [frame for frame in theirs if not any(part in frame.filename for part in ours)]
    return [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in theirs[-8:]]


def _report_crashes() -> None:
    """Python in a signal handler is unsafe, but the process is lost anyway, and it mostly works."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "backtrace"):
        return
    addresses = (ctypes.c_void_p * 128)()
    libc.backtrace(addresses, 1)  # its first call loads a library, too much for a handler
    main = threading.get_ident()

    def handle(number: int) -> None:
        libc.signal(number, None)
        libc.alarm(5)
        with suppress(Exception):
            info = _SymbolInfo()
            for address in addresses[: libc.backtrace(addresses, len(addresses))]:
                found = libc.dladdr(ctypes.c_void_p(address), ctypes.byref(info)) and info.file
                path = os.fsdecode(found or b"")
                if path and not _BYSTANDERS.match(os.path.basename(path)):
                    workers.fact(os.path.realpath(path), "native_library")
                    break
            stack = traceback.extract_stack(sys._current_frames()[main])
            workers.fact(_frames(stack), "python_stack")
        os.kill(os.getpid(), number)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(handle)
    _kept_alive.append(handler)
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT):
        libc.signal(number, handler)
