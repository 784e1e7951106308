"""DLLs and programs, byte by byte. Wine loads them, and each of their functions returns 0."""

import re
import struct
from pathlib import Path

import pefile

from .kernels import said

X86, X64 = 0x14C, 0x8664
_PAGE = 0x1000


def _padded(data):
    return bytes(data).ljust(-(-max(len(data), 1) // _PAGE) * _PAGE, b"\0")


def image(needs=(), offers=(), delays=(), text=b"", code=b"", machine=X64, is_library=True):
    """`needs` and `delays` are names of DLLs, or map each to the functions or ordinals taken."""
    pointer = "<Q" if machine != X86 else "<I"
    data, start = bytearray(), 2 * _PAGE

    def put(content):
        data.extend(bytes(-len(data) % 8))
        data.extend(content)
        return start + len(data) - len(content)

    def name(word):
        return put(word.encode() + b"\0")

    def table(functions):
        by_ordinal = 1 << (8 * struct.calcsize(pointer) - 1)
        entries = [by_ordinal | f if isinstance(f, int) else name(f"\0\0{f}") for f in functions]
        return put(b"".join(struct.pack(pointer, entry) for entry in [*entries, 0]))

    def taken(given):
        return (given if isinstance(given, dict) else dict.fromkeys(given, ("start",))).items()

    directories = [(0, 0)] * 16
    rows = [struct.pack("<5I", table(f), 0, 0, name(dll), table(f)) for dll, f in taken(needs)]
    if rows:
        directories[1] = put(b"".join(rows) + bytes(20)), 20 * len(rows) + 20
    rows = [
        struct.pack("<8I", 1, name(dll), put(bytes(8)), table(f), table(f), 0, 0, 0)
        for dll, f in taken(delays)
    ]
    if rows:
        directories[13] = put(b"".join(rows) + bytes(32)), 32 * len(rows) + 32
    offered = sorted({"start", *offers})
    count = len(offered)
    lists = [[_PAGE] * count, [name(function) for function in offered]]
    addresses, names = (put(struct.pack(f"<{count}I", *it)) for it in lists)
    ordinals = put(struct.pack(f"<{count}H", *range(count)))
    header = struct.pack("<12x7I", name("own.dll"), 1, count, count, addresses, names, ordinals)
    directories[0] = put(header), len(header)
    put(text)

    parts = [(b".text", b"\x31\xc0\xc3", 0x60000020), (b".rdata", data, 0xC0000040)]
    parts += [(b".nv_fatb", code, 0x40000040)] * bool(code)
    body, sections = b"", b""
    for label, content, flags in parts:
        at, size = _PAGE + len(body), len(_padded(content))
        sections += struct.pack("<8s4I12xI", label, size, at, size, at, flags)
        body += _padded(content)
    base = struct.pack("<4xI", 0x10000000) if machine == X86 else struct.pack("<Q", 0x180000000)
    magic, entry = 0x10B if machine == X86 else 0x20B, 0 if is_library else _PAGE
    optional = struct.pack("<H14xII", magic, entry, _PAGE) + base
    optional += struct.pack(
        "<II6H4xII4xHH", _PAGE, _PAGE, 6, 0, 0, 0, 6, 0, _PAGE + len(body), _PAGE, 3, 0x140
    )
    optional += b"".join(struct.pack(pointer, size) for size in (1 << 20, _PAGE) * 2)
    optional += struct.pack("<II", 0, 16) + b"".join(struct.pack("<II", *it) for it in directories)
    flags = 0x22 | 0x2000 * is_library
    headers = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I", 0x40)
    headers += struct.pack("<4sHH12xHH", b"PE", machine, len(parts), len(optional), flags)
    return _padded(headers + optional + sections) + body


def dll(path, *arguments, **options):
    """Writes `image`. A name that ends in .exe makes a program."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a hard link to a template's
    path.write_bytes(image(*arguments, is_library=path.suffix != ".exe", **options))
    return path


def stand_ins(folder, names, users=()):
    """With all that these files take from them, by pefile's reading."""
    taken = {}
    for user in users:
        file = pefile.PE(user, fast_load=True)
        file.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
        for entry in file.DIRECTORY_ENTRY_IMPORT:
            functions = [it.name.decode() for it in entry.imports if it.name]
            taken.setdefault(entry.dll.decode().lower(), []).extend(functions)
    for name in names:
        dll(Path(folder, name), offers=taken.get(name.lower(), ()))
    return Path(folder)


def in_windows_words(report):
    """Its findings, as text with single backslashes."""
    text = said(report["findings"]).replace("\\\\", "\\")
    assert not re.search(
        r"LD_|\.so\b|ldconfig|sudo|soname|login shell|export |package manager", text
    )
    return text
