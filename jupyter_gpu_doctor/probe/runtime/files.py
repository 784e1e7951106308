"""Bounded reads of files and folders that may be missing, huge or not files at all."""

from __future__ import annotations

import ctypes
import os
import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import IO, Sequence

MAX_FOLDER_ENTRIES = 50_000
MAX_MATCHES = 1000
MAX_WILD_PARTS = 2  # each one multiplies the folders to be listed
_MAX_PARTS = 64
_BLOCK = 1 << 16


class DamagedFile(ValueError):
    """It is no sound library or program. The text completes "it is ..."."""

    def __init__(self, text: str, hazardous: bool = False) -> None:
        super().__init__(text)
        self.hazardous = hazardous  # loading it would crash or hang, not fail
        self.path = "a file"


def read_at_most(file: IO[bytes], limit: int) -> bytes:
    """`read(limit)` allocates all of the limit, after which malloc stops giving memory back."""
    blocks = iter(lambda: file.read(_BLOCK), b"")
    return b"".join(islice(blocks, limit // _BLOCK + 1))[:limit]


def content(path: str, limit: int = 1 << 20) -> bytes | None:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return read_at_most(file, limit)
    return None


def text(path: str, limit: int = 1 << 20) -> str | None:
    data = content(path, limit)
    return None if data is None else data.decode(errors="replace")


def fields(path: str) -> dict[str, str]:
    """The `Name: value` lines that /proc uses."""
    return dict(re.findall(r"(?m)^([\w ]+):[ \t]*(.*?)[ \t]*$", os.fsdecode(content(path) or b"")))


def words(path: str) -> list[str]:
    """A command line or an environment from /proc."""
    data = content(path, 32 << 20)
    return os.fsdecode(data).rstrip("\0").split("\0") if data else []


def link(path: str) -> str | None:
    with suppress(OSError):
        return os.readlink(path)
    return None


def on_path() -> list[str]:
    return list(filter(None, os.environ.get("PATH", "").split(os.pathsep)))


def names_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entry.name for entry in islice(entries, MAX_FOLDER_ENTRIES))
    except OSError:
        return []


listed_once = lru_cache(64)(names_in)


def matches(pattern: str) -> list[str]:
    """In the shell's order. A pattern that is past the limits, or is no pattern, has none."""
    from glob import iglob

    parts = pattern.replace(os.sep, "/").split("/")
    wild = sum(any(sign in part for sign in "*?[") for part in parts)
    if wild > MAX_WILD_PARTS or len(parts) > _MAX_PARTS or max(map(len, parts)) > 255:
        return []
    try:
        return sorted(islice(iglob(pattern), MAX_MATCHES))
    except (ValueError, re.error):  # a NUL, or a range that runs backwards
        return []


def existing(folder: str, *candidates: str) -> list[str]:
    paths = (os.path.join(folder, candidate) for candidate in candidates)
    return [path for path in paths if os.path.exists(path)]


def along(search_path: Sequence[str], *candidates: str) -> list[str]:
    return [path for site in search_path for path in existing(site, *candidates)]


def extension(folder: str, module: str) -> list[str]:
    """The file of a compiled module, whatever tag its name has."""
    found = (name for name in names_in(folder) if name.endswith((".so", ".pyd")))
    return [os.path.join(folder, name) for name in found if name.split(".")[0] == module][:1]


def assigned(path: str, name: str) -> str | None:
    """The string that a Python or JSON file gives to this name."""
    pattern = rf"""(?m)^\W*{name}["']?(?: *: *str)? *[=:] *["']([^"']+)"""
    match = re.search(pattern, text(path) or "")
    return match.group(1) if match else None


def in_memory() -> int:
    """A new file's descriptor, or -1. conda's Pythons are built without os.memfd_create."""
    create, close_on_exec = getattr(ctypes.CDLL(None), "memfd_create", None), 1
    return int(create(b"gpudoctor", close_on_exec)) if create else -1


def prefix_of(python: str) -> str:
    """The environment's folder. On Windows only a virtual one keeps its Python further down."""
    folder = os.path.dirname(python)
    is_on_top = python.lower().endswith(".exe") and os.path.basename(folder).lower() != "scripts"
    return folder if is_on_top else os.path.dirname(folder)
