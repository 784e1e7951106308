"""Reads the few parts of an ELF file that the loader acts on."""

from __future__ import annotations

import os
import stat
import struct
from functools import lru_cache
from typing import BinaryIO, NamedTuple

PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
DT_NEEDED, DT_STRTAB, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 5, 14, 15, 29
DT_HASH, DT_SYMTAB = 4, 6
DT_GNU_HASH, DT_VERDEF, DT_VERNEED = 0x6FFFFEF5, 0x6FFFFFFC, 0x6FFFFFFE
_TABLES = (DT_STRTAB, DT_SYMTAB, DT_HASH, DT_GNU_HASH, DT_VERDEF, DT_VERNEED)
MAX_TABLE = 1 << 20  # bytes of program headers, of dynamic entries, or of one tag's strings
MAX_NEEDED = 4096

# class: the header after e_ident, a program header, where it has (type, offset, address, size),
# and a dynamic entry
_FORMATS = {
    1: ("HHIIIIIHHH", "IIIIIIII", (0, 1, 2, 4), "iI"),
    2: ("HHIQQQIHHH", "IIQQQQQQ", (0, 2, 3, 5), "qQ"),
}


class ElfError(ValueError):
    """The file is no sound ELF file. The text completes "it is ..."."""

    def __init__(self, text: str, hazardous: bool = False) -> None:
        super().__init__(text)
        self.hazardous = hazardous  # loading it would crash or hang, not fail
        self.path = "a file"


class Elf(NamedTuple):
    architecture: tuple[int, int, int]  # class, byte order, machine
    flags: int
    interpreter: str | None
    soname: str | None
    needed: tuple[str, ...]
    rpath: str | None
    runpath: str | None
    tables: tuple[tuple[int, int], ...]  # by tag, where in the file each starts


def read(path: str) -> Elf:
    """Raises OSError where the file cannot be opened, and ElfError where it is damaged."""
    status = os.stat(path)
    try:
        if not stat.S_ISREG(status.st_mode):
            raise ElfError("not a regular file", hazardous=not stat.S_ISDIR(status.st_mode))
        return _parsed(path, status.st_size, status.st_ino, status.st_ctime_ns)
    except ElfError as error:
        error.path = path
        raise


@lru_cache(1024)
def _parsed(path: str, size: int, *state: int) -> Elf:
    """A probe meets each file several times."""
    with open(path, "rb") as file:
        return parse(file, size)


def parse(file: BinaryIO, size: int) -> Elf:
    def take(offset: int, length: int) -> bytes:
        if length > MAX_TABLE:
            raise ElfError("corrupt")
        if offset + length > size:
            raise ElfError("cut short", hazardous=True)
        file.seek(offset)
        return file.read(length)

    if size == 0:
        raise ElfError("empty")
    ident = file.read(16)
    if len(ident) < 16 or ident[:4] != b"\x7fELF" or not {ident[4], ident[5]} <= {1, 2}:
        raise ElfError("not a library (it has no ELF header)")
    order = "<" if ident[5] == 1 else ">"
    header_format, segment_format, fields, entry_format = _FORMATS[ident[4]]
    header, segment, entry = (
        struct.Struct(order + text) for text in (header_format, segment_format, entry_format)
    )
    _, machine, _, _, table, _, flags, _, stride, count = header.unpack(take(16, header.size))
    if stride != segment.size:
        raise ElfError("corrupt")
    rows = segment.iter_unpack(take(table, stride * count))
    segments = [tuple(row[index] for index in fields) for row in rows]
    if any(kind == PT_LOAD and start + length > size for kind, start, _, length in segments):
        raise ElfError("cut short", hazardous=True)

    interpreter = None
    tags: dict[int, list[int]] = {}
    for kind, start, _, length in {row[0]: row for row in segments}.values():
        if kind == PT_INTERP:
            interpreter = os.fsdecode(take(start, length).partition(b"\0")[0])
        elif kind == PT_DYNAMIC:
            for tag, value in entry.iter_unpack(take(start, length - length % entry.size)):
                if tag == 0:
                    break
                tags.setdefault(tag, []).append(value)

    tables = {
        tag: start + tags[tag][-1] - address
        for kind, start, address, length in reversed(segments)
        for tag in _TABLES
        if kind == PT_LOAD and tag in tags and address <= tags[tag][-1] < address + length
    }

    def strings(offsets: list[int]) -> list[str]:
        if offsets and DT_STRTAB not in tables:
            raise ElfError("corrupt")
        return _strings(file, [tables[DT_STRTAB] + at for at in offsets], size)

    def last(tag: int) -> str | None:
        return next(iter(strings(tags.get(tag, [])[-1:])), None)

    if len(tags.get(DT_NEEDED, ())) > MAX_NEEDED:
        raise ElfError(f"too large to read (it needs over {MAX_NEEDED} libraries)")
    architecture = (ident[4], ident[5], machine)
    needed = tuple(strings(tags.get(DT_NEEDED, [])))
    soname, rpath, runpath = map(last, (DT_SONAME, DT_RPATH, DT_RUNPATH))
    return Elf(
        architecture, flags, interpreter, soname, needed, rpath, runpath, tuple(tables.items())
    )


def _strings(file: BinaryIO, offsets: list[int], size: int) -> list[str]:
    """They share one allowance, since every entry may point into the same huge string."""
    found, left = [], MAX_TABLE
    for offset in offsets:
        if offset >= size:
            raise ElfError("corrupt")
        file.seek(offset)
        text, end = b"", b""
        while not end:
            block = file.read(256 + len(text))
            more, end, _ = block.partition(b"\0")
            text += more
            if not block or len(text) > left:
                raise ElfError("corrupt")
        left -= len(text)
        found.append(os.fsdecode(text))
    return found
