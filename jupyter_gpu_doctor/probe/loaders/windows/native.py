"""Questions put to the real loader of this process."""

from __future__ import annotations

import ctypes
import os
from contextlib import suppress
from ctypes import byref, c_int, c_ulong, c_void_p, c_wchar_p
from importlib import import_module
from itertools import count
from typing import Any

from ...runtime.win32 import THIS_PROCESS, function

_ALTERED_SEARCH_PATH, _USER_DIRS = 0x8, 0x400  # flags of LoadLibraryEx
_NO_DIALOGS = 0x8001  # SEM_FAILCRITICALERRORS and SEM_NOOPENFILEERRORBOX
_NO_PACKAGE = 15700
_LONGEST_PATH = 32768
_MAX_MODULES = 8192
_SESSION_MANAGER = r"SYSTEM\CurrentControlSet\Control\Session Manager"
_ctypes: Any = ctypes  # some of its names exist only on Windows


def _text(name: str, *arguments: c_void_p) -> str:
    """From a function that fills a buffer, and takes its size last."""
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    kinds = (*map(type, arguments), c_wchar_p, c_ulong)
    function(name, c_ulong, *kinds)(*arguments, buffer, len(buffer))
    return buffer.value


def attempt(name: str) -> tuple[int | None, int]:
    """A handle, or Windows' number for the error. A damaged file must open no dialog."""
    set_mode, before = function("SetThreadErrorMode", c_int, c_ulong, c_void_p), c_ulong()
    load_library = function("LoadLibraryExW", c_void_p, c_wchar_p, c_void_p, c_ulong)
    flags = _ALTERED_SEARCH_PATH if os.path.isabs(name) else 0
    set_mode(_NO_DIALOGS, byref(before))
    handle = load_library(os.path.normpath(name), None, flags)
    code = 0 if handle else _ctypes.get_last_error()
    set_mode(before.value, None)
    return handle, code


def complaint(name: str, code: int) -> str:
    """In the user's language."""
    text = _ctypes.FormatError(code).strip().replace("%1", "It").rstrip(".")
    return f"{name}: {text} (error {code})"


def load(name: str) -> tuple[int | None, str | None]:
    """A handle, or the loader's complaint."""
    handle, code = attempt(name)
    return handle, None if handle else complaint(name, code)


def handle_of(name: str) -> int | None:
    """The handle of a library that is loaded already. This maps nothing."""
    handle: int | None = function("GetModuleHandleW", c_void_p, c_wchar_p)(os.path.normpath(name))
    return handle


def file_of(handle: int | None) -> str:
    """With no handle, the program: in a virtual environment, that is not `sys.executable`."""
    return _text("GetModuleFileNameW", c_void_p(handle))


def loaded_files() -> list[str]:
    handles, size = (c_void_p * _MAX_MODULES)(), c_ulong()
    list_modules = function("K32EnumProcessModules", c_int, c_void_p, c_void_p, c_ulong, c_void_p)
    list_modules(THIS_PROCESS, handles, ctypes.sizeof(handles), byref(size))
    return list(filter(None, map(file_of, handles[: size.value // ctypes.sizeof(c_void_p)])))


def added_folders() -> list[str]:
    """Those of `os.add_dll_directory`, whoever called it. No documented function lists them."""
    path, unused = c_wchar_p(), c_void_p()
    ask = function("LdrGetDllPath", c_int, c_wchar_p, c_ulong, c_void_p, c_void_p, dll="ntdll")
    if ask("any.dll", _USER_DIRS, byref(path), byref(unused)):
        return []
    folders = list(filter(None, (path.value or "").split(";")))
    function("RtlReleasePath", None, c_void_p, dll="ntdll")(path)
    return folders


def system_folder() -> str:
    return _text("GetSystemDirectoryW")


def windows_folder() -> str:
    return _text("GetWindowsDirectoryW")


def is_packaged() -> bool:
    """As the Microsoft Store's Python is."""
    ask = function("GetCurrentPackageFullName", c_int, c_void_p, c_void_p)
    return bool(ask(byref(c_ulong()), None) != _NO_PACKAGE)


def _values(key: str) -> dict[str, object]:
    winreg, found = import_module("winreg"), {}
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
        for index in count():
            name, value, _ = winreg.EnumValue(opened, index)
            found[name.lower()] = value
    return found


def known_dlls() -> frozenset[str]:
    return frozenset(str(it).lower() for it in _values(rf"{_SESSION_MANAGER}\KnownDLLs").values())


def searches_safely() -> bool:
    return _values(_SESSION_MANAGER).get("safedllsearchmode") != 0
