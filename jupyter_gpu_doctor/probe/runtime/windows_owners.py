"""Who has put a file or a folder on a Windows machine. Access lists are not read."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_int, c_ulong, c_void_p, c_wchar_p
from functools import lru_cache
from typing import TYPE_CHECKING, Iterable

from .win32 import checked, close, function, own_token

if TYPE_CHECKING:
    from ...model.facts import Outsider

_SYSTEM, _ADMINISTRATORS = "S-1-5-18", "S-1-5-32-544"
_TRUSTED_INSTALLER = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
_NO_OWNERS = "S-1-1-0"  # "Everyone", as on a FAT disk
_A_FILE = _THE_OWNER = _THE_USER = 1


def _text(sid: c_void_p) -> str:
    text = c_wchar_p()
    convert = function("ConvertSidToStringSidW", c_int, c_void_p, c_void_p, dll="advapi32")
    checked(convert(sid, byref(text)))
    found = text.value or ""
    function("LocalFree", c_void_p, c_void_p)(text)
    return found


@lru_cache(None)
def _trusted() -> set[str]:
    token, user = own_token(), (c_void_p * 32)()  # a pointer to the SID, and room for that
    kinds = (c_void_p, c_int, c_void_p, c_ulong, c_void_p)
    ask = function("GetTokenInformation", c_int, *kinds, dll="advapi32")
    checked(ask(token, _THE_USER, user, ctypes.sizeof(user), byref(c_ulong())))
    close(token)
    return {_text(c_void_p(user[0])), _SYSTEM, _ADMINISTRATORS, _TRUSTED_INSTALLER, _NO_OWNERS}


def _owner(path: str) -> str | None:
    owner, description = c_void_p(), c_void_p()
    kinds = (c_wchar_p, c_int, c_ulong, *[c_void_p] * 5)
    ask = function("GetNamedSecurityInfoW", c_ulong, *kinds, dll="advapi32")
    failed = ask(path, _A_FILE, _THE_OWNER, byref(owner), None, None, None, byref(description))
    found = None if failed or not owner else _text(owner)
    function("LocalFree", c_void_p, c_void_p)(description)
    return found


def outsider_among(folder: str, names: Iterable[str] = ()) -> Outsider | None:
    for path in (folder, *(os.path.join(folder, name) for name in names)):
        owner = _owner(path)
        if owner and owner not in _trusted():
            return {"place": path, "uid": -1, "name": "another user"}
    return None
