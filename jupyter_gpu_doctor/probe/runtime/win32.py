"""Calls into Windows itself."""

from __future__ import annotations

import ctypes
from ctypes import c_int, c_uint, c_ulong, c_void_p
from functools import lru_cache
from typing import Any

THIS_PROCESS = c_void_p(-1)
TOKEN_QUERY = 0x8
_ctypes: Any = ctypes  # some of its names exist only on Windows
_NO_DIALOGS = 0x8003  # for a damaged file, a crash and a file that is not found


@lru_cache(None)
def function(name: str, result: type | None, *arguments: type, dll: str = "kernel32") -> Any:
    """Of a library object of our own: the user's code shares those of `ctypes.windll`."""
    found = _ctypes.WinDLL(dll, use_last_error=True)[name]
    found.restype, found.argtypes = result, arguments
    return found


def checked(result: Any) -> Any:
    """Raises the last error where a function has returned nothing."""
    if not result:
        raise _ctypes.WinError(_ctypes.get_last_error())
    return result


def close(handle: object) -> None:
    function("CloseHandle", c_int, c_void_p)(handle)


def open_no_dialogs() -> None:
    """Nor do the processes that this one starts. A dialog would wait for a click."""
    function("SetErrorMode", c_uint, c_uint)(_NO_DIALOGS)


def end_this_process() -> None:
    """os._exit would first call each DLL, and a driver's can hang there."""
    function("TerminateProcess", c_int, c_void_p, c_uint)(THIS_PROCESS, 0)


def own_token(access: int = TOKEN_QUERY) -> c_void_p:
    token = c_void_p()
    opener = function("OpenProcessToken", c_int, c_void_p, c_ulong, c_void_p, dll="advapi32")
    checked(opener(THIS_PROCESS, access, ctypes.byref(token)))
    return token


def variables_in(block: int) -> dict[str, str]:
    """Their names are in capitals, as in os.environ."""
    found: dict[str, str] = {}
    entry = ctypes.wstring_at(block)
    while entry:
        name, _, value = entry.partition("=")
        if name:  # "=C:" holds a drive's working directory
            found.setdefault(name.upper(), value)  # of Path and PATH, Windows takes the first
        block += len(entry.encode("utf-16-le", "surrogatepass")) + 2
        entry = ctypes.wstring_at(block)
    return found


def environment() -> dict[str, str]:
    """The process's own copy, which the loader and the driver read."""
    block = checked(function("GetEnvironmentStringsW", c_void_p)())
    found = variables_in(block)
    function("FreeEnvironmentStringsW", c_int, c_void_p)(block)
    return found
