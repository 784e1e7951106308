"""ELF and PE files, and ld.so.cache."""

import io
import os
import re
import struct
import sys
import zlib

from support import dlls
from support.device_code import fatbin

from jupyter_gpu_doctor.probe.loaders.glibc import contents, elf, ldcache
from jupyter_gpu_doctor.probe.loaders.windows import contents as dll_contents
from jupyter_gpu_doctor.probe.loaders.windows import pe
from jupyter_gpu_doctor.probe.runtime import files
from jupyter_gpu_doctor.probe.vendors import nvidia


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


def pe_seeds():
    parts = {"delays": ["nvcuda.dll"], "text": b"cudnn64_9.dll\0", "code": fatbin("sm_75")}
    needs = {"cublas64_12.dll": ["start", 2]}
    return [dlls.image(needs, **parts), dlls.image(needs, machine=dlls.X86)]


def check_pe(data, folder):
    path = folder / f"{zlib.crc32(data)}.dll"  # a reading is remembered by the file's name
    path.write_bytes(data)
    try:
        found = dll_contents.read(str(path), nvidia.VENDOR)
        pe.lacking(str(path), dict.fromkeys(found.linked, str(path)))
    except files.DamagedFile:
        return False
    finally:
        path.unlink()
    assert all(name.encode("latin-1")[:3] in data.lower() for name in found.linked)
    return True


def native_seeds():
    """Its sections alone, so that most mutations reach the device code or the section table."""
    code = fatbin("sm_75", "sm_90a", "compute_90") + bytes(8) + fatbin("sm_100f")
    parts = {".dynstr": b"\0dlopen\0", ".rodata": b"libcublas.so.12\0", ".nv_fatbin": code}
    parts[".shstrtab"] = "\0".join([*parts, ".shstrtab", ""]).encode()
    image, table = bytearray(library_image(["libcudart.so.12"])), b""
    for name, content in parts.items():
        at = parts[".shstrtab"].index(name.encode())
        table += struct.pack("<I20xQQ24x", at, len(image), len(content))
        image += content
    struct.pack_into("<Q", image, 40, len(image))
    struct.pack_into("<HHH", image, 58, 64, len(parts), len(parts) - 1)
    return [bytes(image + table)]


def check_native(data, folder):
    path = folder / f"lib{zlib.crc32(data)}.so"
    path.write_bytes(data)
    try:
        found = contents.read(str(path), nvidia.VENDOR)
    except files.DamagedFile:
        return False
    finally:
        path.unlink()
    assert all(os.fsencode(name) in data for name in found.linked + found.named)
    targets = found.code.architectures if found.code else []
    assert all(re.fullmatch(r"(sm|compute)_\d{2,3}[af]?", target) for target in targets)
    return bool(targets)


def cache_seeds():
    new = cache_image([(5, 0), (23, 18)], b"/lib/libcuda.so.1\0/opt/libcudnn.so.9\0")
    return [new, b"ld.so-1.7.0\0" + struct.pack("=I", 2) + bytes(24) + new]


def check_cache(data, folder):
    found = ldcache.parse(data)
    texts = [text for name, entries in found.items() for e in entries for text in (name, e.path)]
    assert all(os.fsencode(text) in data and "\0" not in text for text in texts)
    assert sum(map(len, texts)) <= 4 * len(data)
    return bool(found)
