"""The gfx targets in a .hip_fatbin section, which holds clang's offload bundles."""

from __future__ import annotations

import ctypes
import re
import struct
import zlib
from contextlib import suppress
from typing import TYPE_CHECKING

from ..vendor import DeviceCode
from .targets import PORTABLE

if TYPE_CHECKING:
    from mmap import mmap

_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_HEADER_SIZES = {1: 20, 2: 24, 3: 32}  # of a compressed one, by its version
_ZLIB, _ZSTD = 0, 1
_TABLE = 1 << 13  # room for the list of entries, with which a bundle starts
_PACKED_TABLE = 1 << 18  # zstd gives nothing of a block of 128 kB until it has all of it
_TARGET = rf"-amdhsa-+(gfx[0-9a-f]+(?:(?:-\d)?-generic)?|{PORTABLE})"


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t), ("done", ctypes.c_size_t))


def read(data: mmap, start: int, end: int) -> DeviceCode | None:
    """There is one for each source file, and the first stands for them all."""
    head = data[start : min(end, start + _PACKED_TABLE)]
    if head.startswith(_COMPRESSED):
        head = _unpacked(head)
    table = head[:_TABLE].partition(b"\x7fELF")[0] if head.startswith(_PLAIN) else b""
    return DeviceCode(list(dict.fromkeys(re.findall(_TARGET, table.decode("latin-1")))), None)


def _unpacked(bundle: bytes) -> bytes:
    """Its start. Empty where it cannot be had, and then the targets are not known."""
    with suppress(OSError, KeyError, AttributeError, struct.error, zlib.error):
        version, method = struct.unpack_from("<HH", bundle, len(_COMPRESSED))
        packed = bundle[_HEADER_SIZES[version] :]
        if method == _ZLIB:
            return zlib.decompressobj().decompress(packed, _TABLE)
        if method == _ZSTD:
            return _from_zstd(packed)
    return b""


def _from_zstd(packed: bytes) -> bytes:
    """Python has no zstd before 3.14. The system's library is let go, so that it sways no load."""
    zstd, room = ctypes.CDLL("libzstd.so.1"), ctypes.create_string_buffer(_TABLE)
    zstd.ZSTD_createDStream.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(zstd.ZSTD_createDStream())
    output = _Buffer(ctypes.cast(room, ctypes.c_char_p), _TABLE, 0)
    source = _Buffer(packed, len(packed), 0)
    zstd.ZSTD_decompressStream(stream, ctypes.byref(output), ctypes.byref(source))
    zstd.ZSTD_freeDStream(stream)
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(zstd._handle))
    return room.raw[: output.done]
