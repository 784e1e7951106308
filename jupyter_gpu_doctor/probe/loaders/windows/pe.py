"""Reads the few parts of a PE file that Windows' loader acts on."""

from __future__ import annotations

import mmap
import os
import stat
import struct
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Iterator, Mapping, NamedTuple

from ...runtime.files import DamagedFile

ARM64 = 0xAA64
_MACHINES = {0x14C: "32-bit Windows", 0x8664: "64-bit Windows", ARM64: "Windows on ARM"}
MAX_NEEDED = 4096
MAX_FUNCTIONS = 1 << 17  # an ordinal has 16 bits, and a file imports from several others
_MAX_NAME = 4096  # where Microsoft's compiler cuts a decorated one
_MAX_FILE_NAME = 260
_MAX_TEXT = 32 << 20  # of all the names that one reading takes
_MAX_SECTIONS = 4096
_EXPORTS, _IMPORTS, _DELAYED = 0, 1, 13
_IS_DLL, _IS_EXECUTABLE = 0x2000, 0x2
# By the optional header's magic number: where its directories start, and the format of a pointer.
_LAYOUTS = {0x10B: (96, "<I"), 0x20B: (112, "<Q")}


class Pe(NamedTuple):
    machine: int
    is_library: bool
    needed: tuple[str, ...]  # in lower case, as are all names of DLLs from here on
    delayed: tuple[str, ...]  # each is loaded at the first call into it


class PeSection(NamedTuple):
    name: str  # cut to eight characters
    address: int
    start: int
    end: int


class Image:
    """A file's bytes, by the addresses that they have once it is loaded."""

    def __init__(self, data: mmap.mmap) -> None:
        self.data, self._text_left = data, _MAX_TEXT
        if data[:2] != b"MZ":
            raise DamagedFile("not a library (it has no PE header)")
        (at,) = self._at("<I", 0x3C)
        signature, self.machine, count, length, self.flags = self._at("<4sHH12xHH", at)
        if signature != b"PE\0\0":
            raise DamagedFile("not a library (it has no PE header)")
        (magic,) = self._at("<H", at + 24)
        if magic not in _LAYOUTS or count > _MAX_SECTIONS or not self.flags & _IS_EXECUTABLE:
            raise DamagedFile("corrupt")
        directories, self._pointer = _LAYOUTS[magic]
        (listed,) = self._at("<I", at + 24 + directories - 4)
        listed = min(listed, 16, (length - directories) // 8)
        self._tables = [self._at("<I", at + 24 + directories + 8 * n)[0] for n in range(listed)]
        self.sections = []
        for index in range(count):
            name, address, size, start = self._at("<8s4xIII", at + 24 + length + 40 * index)
            if size and start + size > len(data):
                raise DamagedFile("cut short")
            text = str(name.rstrip(b"\0"), "latin-1")
            self.sections.append(PeSection(text, address, start, start + size))

    def _at(self, layout: str, offset: int) -> tuple[Any, ...]:
        if offset + struct.calcsize(layout) > len(self.data):
            raise DamagedFile("cut short")
        return struct.unpack_from(layout, self.data, offset)

    def _span(self, address: int) -> tuple[int, int]:
        """Where that lies in the file, and where its section ends."""
        for section in self.sections:
            if 0 <= address - section.address < section.end - section.start:
                return section.start + address - section.address, section.end
        raise DamagedFile("corrupt")

    def _rows(self, layout: str, address: int, most: int) -> Iterator[tuple[int, ...]]:
        """As many as its section holds. Past that, a loaded file has zeros."""
        start, end = self._span(address)
        size = struct.calcsize(layout)
        length = min(most, (end - start) // size) * size
        return struct.iter_unpack(layout, self.data[start : start + length])

    def _text(self, address: int, longest: int = _MAX_NAME) -> str:
        start, end = self._span(address)
        stop = self.data.find(b"\0", start, min(end, start + longest + 1))
        self._text_left -= stop - start
        if stop <= start or self._text_left < 0:
            raise DamagedFile("corrupt")
        return self.data[start:stop].decode("latin-1")

    def _table(self, index: int) -> int:
        return int(self._tables[index]) if index < len(self._tables) else 0

    def imports(self, delayed: bool = False) -> list[tuple[str, int]]:
        """Each DLL, and the address of the list of what is taken from it."""
        table = self._table(_DELAYED if delayed else _IMPORTS)
        found: list[tuple[str, int]] = []
        for row in self._rows("<8I" if delayed else "<5I", table, MAX_NEEDED + 1) if table else ():
            name, functions = (row[1], row[4]) if delayed else (row[3], row[0] or row[4])
            # Without this flag a row has pointers for addresses, as only Visual C++ 6 wrote it.
            if not name or not functions or (delayed and not row[0] & 1):
                break
            found.append((dll_name(self._text(name, _MAX_FILE_NAME)), functions))
        if len(found) > MAX_NEEDED:
            raise DamagedFile(f"too large to read (it needs over {MAX_NEEDED} libraries)")
        return found

    def taken(self) -> dict[str, list[str]]:
        """By DLL, the functions without which the file does not load. An ordinal is "#7"."""
        found: dict[str, list[str]] = {}
        by_ordinal, left = 1 << (8 * struct.calcsize(self._pointer) - 1), MAX_FUNCTIONS
        for name, address in self.imports():
            for (entry,) in self._rows(self._pointer, address, left):
                if not entry:
                    break
                left -= 1
                function = f"#{entry & 0xFFFF}" if entry & by_ordinal else self._text(entry + 2)
                found.setdefault(name, []).append(function)
        return found

    def offered(self) -> frozenset[str]:
        table = self._table(_EXPORTS)
        if not table:
            return frozenset()
        base, count, named, addresses, names = self._at("<16x5I", self._span(table)[0])
        slots = self._rows("<I", addresses, min(count, MAX_FUNCTIONS)) if count else iter(())
        texts = self._rows("<I", names, min(named, MAX_FUNCTIONS)) if named else iter(())
        ordinals = (f"#{base + index}" for index, (address,) in enumerate(slots) if address)
        return frozenset((*ordinals, *(self._text(address) for (address,) in texts)))

    def span_of(self, section: str) -> tuple[int, int]:
        """Where it starts and ends in the file. It is empty where there is none."""
        return next(((it.start, it.end) for it in self.sections if it.name == section[:8]), (0, 0))

    def has_text(self, text: bytes) -> bool:
        return self.data.find(text, *self.span_of(".rdata")) >= 0

    def summary(self) -> Pe:
        needed, delayed = (tuple(dict(self.imports(late))) for late in (False, True))
        return Pe(self.machine, bool(self.flags & _IS_DLL), needed, delayed)


def dll_name(name: str) -> str:
    """Windows ignores letter case, and adds the extension where there is none."""
    return name.lower() if "." in name else f"{name.lower()}.dll"


@contextmanager
def opened(path: str) -> Iterator[Image]:
    """Raises OSError where the file cannot be opened, and DamagedFile where it is damaged."""
    status = os.stat(path)
    try:
        if not stat.S_ISREG(status.st_mode):
            raise DamagedFile("not a regular file")
        if not status.st_size:
            raise DamagedFile("empty")
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield Image(data)
    except DamagedFile as error:
        error.path = path
        raise


def read(path: str) -> Pe:
    """Raises as `opened` does."""
    status = os.stat(path)
    return _summary(path, status.st_size, status.st_ino, status.st_mtime_ns)


@lru_cache(1024)
def _summary(path: str, *state: int) -> Pe:
    """A probe meets each file several times."""
    with opened(path) as image:
        return image.summary()


def lacking(user: str, providers: Mapping[str, str]) -> dict[str, str]:
    """By the name of each of these files, a function that `user` takes from it in vain."""
    with opened(user) as image:
        taken = image.taken()
    found = {}
    for name in (name for name in taken if name in providers):
        with opened(providers[name]) as image:
            offered = image.offered()
        for function in [it for it in taken[name] if it not in offered][:1]:
            found[name] = function
    return found


def built_for(machine: int) -> str:
    return f"for {_MACHINES.get(machine, 'another processor')}"
