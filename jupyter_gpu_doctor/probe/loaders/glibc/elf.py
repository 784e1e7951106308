"""Reads the few parts of an ELF file that the loader acts on, and writes shims.

A shim is a shared object with no code: only DT_NEEDED names and a package's search path. With it
the real loader searches as it would for the package, which is not loaded.
"""

from __future__ import annotations

import os
import stat
import struct
from functools import lru_cache
from typing import BinaryIO, NamedTuple, Sequence

from ...runtime.files import DamagedFile, in_memory

PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
DT_NEEDED, DT_STRTAB, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 5, 14, 15, 29
DT_HASH, DT_SYMTAB = 4, 6
DT_GNU_HASH, DT_VERDEF, DT_VERNEED = 0x6FFFFEF5, 0x6FFFFFFC, 0x6FFFFFFE
_TABLES = (DT_STRTAB, DT_SYMTAB, DT_HASH, DT_GNU_HASH, DT_VERDEF, DT_VERNEED)
MAX_TABLE = 1 << 20  # bytes of program headers, of dynamic entries, or of one tag's strings
MAX_NEEDED = 4096

# By class: the header after e_ident, a program header and a dynamic entry; then where a program
# header has its type, offset, address and size.
_FORMATS = {
    1: (("HHIIIIIHHH", "IIIIIIII", "iI"), (0, 1, 2, 4)),
    2: (("HHIQQQIHHH", "IIQQQQQQ", "qQ"), (0, 2, 3, 5)),
}
_PT_GNU_STACK = 0x6474E551
_DT_STRSZ, _DT_SYMENT = 10, 11
_READ_WRITE, _ET_DYN = 6, 3
_HEADER, _SEGMENT, _SYMBOL = 64, 56, 24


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
    """Raises OSError where the file cannot be opened, and DamagedFile where it is damaged."""
    status = os.stat(path)
    try:
        if not stat.S_ISREG(status.st_mode):
            raise DamagedFile("not a regular file", hazardous=not stat.S_ISDIR(status.st_mode))
        return _parsed(path, status.st_size, status.st_ino, status.st_ctime_ns)
    except DamagedFile as error:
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
            raise DamagedFile("corrupt")
        if offset + length > size:
            raise DamagedFile("cut short", hazardous=True)
        file.seek(offset)
        return file.read(length)

    if size == 0:
        raise DamagedFile("empty")
    ident = file.read(16)
    if len(ident) < 16 or ident[:4] != b"\x7fELF" or not {ident[4], ident[5]} <= {1, 2}:
        raise DamagedFile("not a library (it has no ELF header)")
    order = "<" if ident[5] == 1 else ">"
    formats, fields = _FORMATS[ident[4]]
    header, segment, entry = (struct.Struct(order + text) for text in formats)
    _, machine, _, _, table, _, flags, _, stride, count = header.unpack(take(16, header.size))
    if stride != segment.size:
        raise DamagedFile("corrupt")
    rows = segment.iter_unpack(take(table, stride * count))
    segments = [tuple(row[index] for index in fields) for row in rows]
    if any(kind == PT_LOAD and start + length > size for kind, start, _, length in segments):
        raise DamagedFile("cut short", hazardous=True)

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
            raise DamagedFile("corrupt")
        return _strings(file, [tables[DT_STRTAB] + at for at in offsets], size)

    def last(tag: int) -> str | None:
        return next(iter(strings(tags.get(tag, [])[-1:])), None)

    if len(tags.get(DT_NEEDED, ())) > MAX_NEEDED:
        raise DamagedFile(f"too large to read (it needs over {MAX_NEEDED} libraries)")
    architecture = (ident[4], ident[5], machine)
    needed = tuple(strings(tags.get(DT_NEEDED, [])))
    soname, rpath, runpath = map(last, (DT_SONAME, DT_RPATH, DT_RUNPATH))
    return Elf(architecture, flags, interpreter, soname, needed, rpath, runpath, (*tables.items(),))


def _strings(file: BinaryIO, offsets: list[int], size: int) -> list[str]:
    """They share one allowance, since every entry may point into the same huge string."""
    found, left = [], MAX_TABLE
    for offset in offsets:
        if offset >= size:
            raise DamagedFile("corrupt")
        file.seek(offset)
        text, end = b"", b""
        while not end:
            block = file.read(256 + len(text))
            more, end, _ = block.partition(b"\0")
            text += more
            if not block or len(text) > left:
                raise DamagedFile("corrupt")
        left -= len(text)
        found.append(os.fsdecode(text))
    return found


def shim_image(like: Elf, names: Sequence[str], path_tag: int, folders: Sequence[str]) -> bytes:
    """A 64-bit shared object of the same architecture as `like`."""
    _, byte_order, machine = like.architecture
    order = "<" if byte_order == 1 else ">"
    texts = [(DT_NEEDED, name) for name in names]
    if folders or path_tag == DT_RUNPATH:  # even an empty RUNPATH switches RPATHs off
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
    entries += [(DT_HASH, hash_at), (DT_SYMTAB, symbols_at), (_DT_SYMENT, _SYMBOL)]
    entries += [(DT_STRTAB, strings_at), (_DT_STRSZ, len(strings)), (0, 0)]
    dynamic = b"".join(struct.pack(order + "qQ", *entry) for entry in entries)

    def segment(kind: int, start: int, size: int, alignment: int) -> bytes:
        fields = (kind, _READ_WRITE, start, start, start, size, size, alignment)
        return struct.pack(order + "IIQQQQQQ", *fields)

    header = (_ET_DYN, machine, 1, 0, _HEADER, 0, like.flags, _HEADER, _SEGMENT, 3, 0, 0, 0)
    image = b"\x7fELF" + bytes([2, byte_order, 1]) + bytes(9)
    image += struct.pack(order + "HHIQQQIHHHHHH", *header)
    image += segment(PT_LOAD, 0, dynamic_at + len(dynamic), os.sysconf("SC_PAGESIZE"))
    image += segment(PT_DYNAMIC, dynamic_at, len(dynamic), 8) + segment(_PT_GNU_STACK, 0, 0, 16)
    return image + hash_table + bytes(_SYMBOL) + strings + dynamic


def create_shim(
    like: Elf, names: Sequence[str], path_tag: int, folders: Sequence[str]
) -> str | None:
    """A path to dlopen, or None where this system cannot make one. No file is left behind."""
    if like.architecture[0] != 2 or not os.path.isdir("/proc/self/fd"):
        return None
    descriptor = in_memory()
    try:
        if descriptor < 0:
            descriptor = os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR, 0o600)
        os.write(descriptor, shim_image(like, names, path_tag, folders))
    except OSError:
        return None
    return f"/proc/self/fd/{descriptor}"  # stays open: the loader knows its objects by name
