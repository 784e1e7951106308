"""A job holds a child and all that it starts. Windows ends them once its handle is closed."""

import ctypes
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_int, c_size_t, c_uint, c_uint32, c_uint64, c_ulong, c_void_p
from typing import Any

import psutil

from ...probe.runtime.win32 import checked, close, function

_SUSPENDED, _NO_WINDOW = 0x4, 0x08000000
_KILL_ON_CLOSE = 0x2000
_EXTENDED_LIMITS = 9
_TO_ASSIGN = 0x101  # PROCESS_SET_QUOTA and PROCESS_TERMINATE


class _Limits(ctypes.Structure):
    _fields_ = (
        ("times", c_uint64 * 2),
        ("flags", c_uint32),
        ("working_set", c_size_t * 2),
        ("processes", c_uint32),
        ("affinity", c_size_t),
        ("classes", c_uint32 * 2),
        ("transfers", c_uint64 * 6),
        ("memory", c_size_t * 4),
    )


@contextmanager
def started(
    argv: Sequence[str], env: Mapping[str, str], **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """It is held before its first instruction, and ends even if the doctor is killed."""
    job = checked(function("CreateJobObjectW", c_void_p, c_void_p, c_void_p)(None, None))
    try:
        limits = _Limits(flags=_KILL_ON_CLOSE)
        restrict = function("SetInformationJobObject", c_int, c_void_p, c_int, c_void_p, c_ulong)
        checked(restrict(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)))
        # cmd takes its line as it stands, and does not undo the quoting that other programs do.
        is_cmd = os.path.basename(argv[0]).lower() == "cmd.exe"
        line = " ".join([f'"{argv[0]}"', *argv[1:]]) if is_cmd else argv
        env = {"SYSTEMROOT": os.environ["SYSTEMROOT"], **env}  # Python does not start without it
        child = subprocess.Popen(line, env=env, creationflags=_SUSPENDED | _NO_WINDOW, **options)
        try:
            _assign(job, child.pid)
        except OSError:
            child.kill()
            raise
        psutil.Process(child.pid).resume()
        yield child
    finally:
        function("TerminateJobObject", c_int, c_void_p, c_uint)(job, 1)
        close(job)


def _assign(job: int, pid: int) -> None:
    process = checked(
        function("OpenProcess", c_void_p, c_ulong, c_int, c_ulong)(_TO_ASSIGN, 0, pid)
    )
    try:
        checked(function("AssignProcessToJobObject", c_int, c_void_p, c_void_p)(job, process))
    finally:
        close(process)
