"""Questions put to the real loader of this process."""

from __future__ import annotations

import ctypes
import os
from functools import lru_cache
from typing import Any

_RTLD_NOW = 2
_RTLD_DI_LINKMAP, _RTLD_DI_SERINFO, _RTLD_DI_SERINFOSIZE = 2, 4, 5


class _LinkMap(ctypes.Structure):
    _fields_ = (
        ("address", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("dynamic", ctypes.c_void_p),
        ("next", ctypes.c_void_p),
    )


class _SearchFolder(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("flags", ctypes.c_uint))


class _SearchInfo(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("count", ctypes.c_uint), ("first", _SearchFolder))


@lru_cache(None)
def _function(name: str, result: type, *arguments: type) -> Any:
    function: Any = getattr(ctypes.CDLL(None), name, None) or ctypes.CDLL("libdl.so.2")[name]
    function.restype, function.argtypes = result, arguments
    return function


def _ask(handle: int, question: int, answer: ctypes._CData) -> bool:
    dlinfo = _function("dlinfo", ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    return bool(dlinfo(handle, question, ctypes.byref(answer)) == 0)


def load(name: str, mode: int = _RTLD_NOW) -> tuple[int | None, str | None]:
    """A handle, or the loader's complaint. CDLL would garble a complaint that is not UTF-8."""
    dlopen = _function("dlopen", ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)
    dlerror = _function("dlerror", ctypes.c_char_p)
    dlerror()
    handle = dlopen(os.fsencode(name), mode)
    complaint = None if handle else dlerror()
    return handle, os.fsdecode(complaint) if complaint else None


def handle_of(name: str) -> int | None:
    """The handle of a library that is loaded already. This maps nothing."""
    return load(name, os.RTLD_LAZY | os.RTLD_NOLOAD)[0]


def can_find(name: str) -> bool:
    """Whether this process's loader would find the file. This maps nothing."""
    return load(name, os.RTLD_LAZY | os.RTLD_NOLOAD)[1] is None


def is_defined(symbol: str) -> bool:
    """By a library that is loaded globally."""
    dlsym = _function("dlsym", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
    return bool(dlsym(None, os.fsencode(symbol)))


def _link_map(handle: int) -> _LinkMap | None:
    address = ctypes.c_void_p()
    found = _ask(handle, _RTLD_DI_LINKMAP, address)
    return _LinkMap.from_address(address.value) if found and address.value else None


def file_of(name: str) -> str | None:
    """The file that is loaded under this name."""
    handle = handle_of(name)
    link = _link_map(handle) if handle else None
    return os.fsdecode(link.name) if link else None


def loaded_files() -> list[str]:
    files = []
    link = _link_map(ctypes.CDLL(None)._handle)
    while link:
        files.append(os.fsdecode(link.name or b""))
        link = _LinkMap.from_address(link.next) if link.next else None
    return [file for file in files if "/" in file]


def search_list() -> list[str]:
    """The folders in force for the main program, without the cache. Empty where not glibc."""
    handle, sizes = ctypes.CDLL(None)._handle, _SearchInfo()
    if not _ask(handle, _RTLD_DI_SERINFOSIZE, sizes):
        return []
    buffer = ctypes.create_string_buffer(max(sizes.size, ctypes.sizeof(sizes)))
    info = _SearchInfo.from_buffer(buffer)
    info.size, info.count = sizes.size, sizes.count
    if not _ask(handle, _RTLD_DI_SERINFO, info):
        return []
    folders = (_SearchFolder * info.count).from_buffer(buffer, _SearchInfo.first.offset)
    return [os.fsdecode(folder.name) for folder in folders]


def platform_name() -> str:
    """What $PLATFORM stands for."""
    at_platform = 15
    return os.fsdecode(_function("getauxval", ctypes.c_char_p, ctypes.c_ulong)(at_platform) or b"")
