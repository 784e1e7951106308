"""ELF files and ld.so.cache."""

import io
import os
import struct
import sys

from jupyter_gpu_doctor.probe.loaders.glibc import elf, ldcache
from jupyter_gpu_doctor.probe.runtime import files


def library_image(needed, folders=(), tag=elf.DT_RUNPATH):
    return elf.shim_image(elf.read(sys.executable), needed, tag, folders)


def cache_image(rows, strings):
    """Each row is where its name and its path start in `strings`."""
    base = 48 + 24 * len(rows)
    header = (b"glibc-ld.so.cache1.1" + struct.pack("=II", len(rows), len(strings))).ljust(
        48, b"\0"
    )
    table = (struct.pack("=iIIIQ", 0x303, base + name, base + path, 0, 0) for name, path in rows)
    return header + b"".join(table) + strings


def elf_seeds():
    needed = ["libcudart.so.12", "libc.so.6"]
    return [library_image(needed, ["$ORIGIN/lib"]), library_image(needed, ["/a"], elf.DT_RPATH)]


def check_elf(data, folder):
    try:
        found = elf.parse(io.BytesIO(data), len(data))
    except files.DamagedFile:
        return False
    names = [found.interpreter, found.soname, found.rpath, found.runpath, *found.needed]
    assert all(os.fsencode(name) in data and "\0" not in name for name in names if name)
    assert sum(map(len, found.needed)) <= elf.MAX_TABLE
    return True


def cache_seeds():
    new = cache_image([(5, 0), (23, 18)], b"/lib/libcuda.so.1\0/opt/libcudnn.so.9\0")
    return [new, b"ld.so-1.7.0\0" + struct.pack("=I", 2) + bytes(24) + new]


def check_cache(data, folder):
    found = ldcache.parse(data)
    texts = [text for name, entries in found.items() for e in entries for text in (name, e.path)]
    assert all(os.fsencode(text) in data and "\0" not in text for text in texts)
    assert sum(map(len, texts)) <= 4 * len(data)
    return bool(found)
