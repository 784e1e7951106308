"""Has the real loader search as it would for a framework, without loading the framework.

The shim is a shared object with no code: only DT_NEEDED names and the framework's search path.
"""

from __future__ import annotations

import ctypes
import os
import struct
from typing import Sequence

from . import elf

_PT_GNU_STACK = 0x6474E551
_DT_STRSZ, _DT_SYMENT = 10, 11
_READ_WRITE, _ET_DYN = 6, 3
_HEADER, _SEGMENT, _SYMBOL = 64, 56, 24


def image(like: elf.Elf, names: Sequence[str], path_tag: int, folders: Sequence[str]) -> bytes:
    """A 64-bit shared object of the same architecture as `like`."""
    _, byte_order, machine = like.architecture
    order = "<" if byte_order == 1 else ">"
    texts = [(elf.DT_NEEDED, name) for name in names]
    if folders or path_tag == elf.DT_RUNPATH:  # even an empty RUNPATH switches RPATHs off
        texts.append((path_tag, ":".join(folders)))
    strings, entries = b"\0", []
    for tag, text in texts:
        entries.append((tag, len(strings)))
        strings += os.fsencode(text) + b"\0"

    hash_table = struct.pack(order + "4I", 1, 1, 0, 0)
    hash_at = _HEADER + 3 * _SEGMENT
    symbols_at = hash_at + len(hash_table)
    strings_at = symbols_at + _SYMBOL
    strings += b"\0" * (-len(strings) % 8)
    dynamic_at = strings_at + len(strings)
    entries += [(elf.DT_HASH, hash_at), (elf.DT_SYMTAB, symbols_at), (_DT_SYMENT, _SYMBOL)]
    entries += [(elf.DT_STRTAB, strings_at), (_DT_STRSZ, len(strings)), (0, 0)]
    dynamic = b"".join(struct.pack(order + "qQ", *entry) for entry in entries)

    def segment(kind: int, start: int, size: int, alignment: int) -> bytes:
        fields = (kind, _READ_WRITE, start, start, start, size, size, alignment)
        return struct.pack(order + "IIQQQQQQ", *fields)

    header = (_ET_DYN, machine, 1, 0, _HEADER, 0, like.flags, _HEADER, _SEGMENT, 3, 0, 0, 0)
    return b"".join(
        [
            b"\x7fELF" + bytes([2, byte_order, 1]) + bytes(9),
            struct.pack(order + "HHIQQQIHHHHHH", *header),
            segment(elf.PT_LOAD, 0, dynamic_at + len(dynamic), os.sysconf("SC_PAGESIZE")),
            segment(elf.PT_DYNAMIC, dynamic_at, len(dynamic), 8),
            segment(_PT_GNU_STACK, 0, 0, 16),
            hash_table + bytes(_SYMBOL) + strings + dynamic,
        ]
    )


def create(
    like: elf.Elf, names: Sequence[str], path_tag: int, folders: Sequence[str]
) -> str | None:
    """A path to dlopen, or None where this system cannot make one. No file is left behind."""
    if like.architecture[0] != 2 or not os.path.isdir("/proc/self/fd"):
        return None
    memfd_create = getattr(ctypes.CDLL(None), "memfd_create", None)
    descriptor = memfd_create(b"gpudoctor", 1) if memfd_create else -1
    try:
        if descriptor < 0:
            descriptor = os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR, 0o600)
        os.write(descriptor, image(like, names, path_tag, folders))
    except OSError:
        return None
    return f"/proc/self/fd/{descriptor}"  # stays open: the loader knows its objects by name
