"""What a native file holds for a GPU: the libraries that it links or names, and device code."""

from __future__ import annotations

import mmap
import os
import re
import struct
from typing import TYPE_CHECKING

from ...runtime.files import DamagedFile
from ..contents import Contents
from . import elf

if TYPE_CHECKING:
    from ...vendors.vendor import Vendor

_ELF_64_LITTLE = b"\x7fELF\2\1"
_HEADER = struct.Struct("<40xQ10xHHH")  # the section table's offset, stride, length and names
_SECTION = struct.Struct("<I20xQQ24x")  # its name, offset and size
_MAX_SECTIONS = 4096
_MAX_SCAN = 32 << 20
_SUFFIX = re.compile(rb"\.so(?:\.\d{1,4}){0,3}\0")
_STEM = re.compile(rb"lib[\w-]+$")
_LONGEST_STEM = 40


def read(path: str, vendor: Vendor) -> Contents:
    """Raises as `elf.read` does."""
    linked = list(filter(vendor.owns, elf.read(path).needed))
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            sections = _sections(data)
        except struct.error:
            raise DamagedFile("corrupt") from None
        opens = data.find(b"\0dlopen\0", *sections.get(".dynstr", (0, 0))) >= 0
        named = _libraries_named(data, *sections.get(".rodata", (0, 0))) if opens else []
        span = sections.get(vendor.code_section or "\0")
        code = vendor.read_device_code(data, *span) if span else None
    own = {os.path.basename(path), *linked}
    return Contents(linked, [name for name in named if vendor.owns(name) and name not in own], code)


def _sections(data: mmap.mmap) -> dict[str, tuple[int, int]]:
    """Where each starts and ends. The loader needs none, so a sound file may have none."""
    table, stride, count, names_index = _HEADER.unpack_from(data)
    if data[:6] != _ELF_64_LITTLE or stride != _SECTION.size or names_index >= count:
        return {}
    rows = list(_SECTION.iter_unpack(data[table : table + stride * min(count, _MAX_SECTIONS)]))
    if names_index >= len(rows):
        return {}
    _, at, length = rows[names_index]
    names, size = data[at : at + min(length, elf.MAX_TABLE)].decode("latin-1"), len(data)
    return {
        names[name : name + 64].partition("\0")[0]: (start, start + length)
        for name, start, length in rows
        if start + length <= size
    }


def _libraries_named(data: mmap.mmap, start: int, end: int) -> list[str]:
    found: dict[str, None] = {}
    for suffix in _SUFFIX.finditer(data, start, min(end, start + _MAX_SCAN)):
        stem = _STEM.search(data[max(start, suffix.start() - _LONGEST_STEM) : suffix.start()])
        if stem:
            found[(stem.group() + suffix.group()[:-1]).decode()] = None
    return list(found)
