"""From a stream in any wrapping to clean chunks of text, in bounded memory.

The text stays bytes. Messages are ASCII, which UTF-8 and the legacy encodings all write alike, so
only UTF-16 and UTF-32 are converted.
"""

import codecs
import html
import io
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain
from typing import IO, Any

from .. import DoctorError
from . import notebook

CHUNK = 1 << 19
_SAMPLE = 1 << 16
MOST_WRAPPINGS = 3
MAX_SIZE = 1 << 30  # unpacked: a small archive or a pipe may never end

_PACKED = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]1AY&SY": "bz2", rb"\xfd7zXZ\0": "lzma"}
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNPACK = "Unpack it, and give the log inside."
_AS_TEXT = "Copy the log out of it as plain text."
_NOT_TEXT = {
    b"\x7fELF": ("a binary program or library", "To judge one, use `check --needs PATH`."),
    b"LPKSHHRH": ("a binary journal", "Pipe `journalctl --file FILE` into `explain -`."),
    b"PK\x03\x04": ("a binary zip archive", _UNPACK),
    b"\x28\xb5\x2f\xfd": ("a binary zstd archive", _UNPACK),
    b"%PDF-": ("a binary PDF document", _AS_TEXT),
    b"\x89PNG": ("a binary image", _AS_TEXT),
    b"\xff\xd8\xff": ("a binary image", _AS_TEXT),
}
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x0e\x0f\x1b"))
_HOLE = re.compile(rb"\0{32,}")  # what a crash or a rotation leaves in a system log
_SHORT_HOLE = 128  # still a hole once it has been decoded from UTF-32
_WIDE_HOLE = re.compile(rb"(?:\0\0){16,}")  # without it, UTF-16 stays in step

# Colour codes: raw, and as JSON, Python, cat -v, less, rsyslog and web pages spell them.
_ESCAPES = [
    (start, re.compile(re.escape(start) + rb"[0-9;:?]{0,40}[A-Za-z]"))
    for escape in (b"\x1b", rb"\u001b", rb"\x1b", rb"\033", b"^[", b"ESC", b"#033", "�".encode())
    for start in [escape + b"["]
]
_OTHER_ESCAPES = re.compile(rb"\x1b(?:\][^\a\x1b\n]{0,300}(?:\a|\x1b\\)|\([A-Z])")
_ENTITY = re.compile(rb"&(?:#x27|#0?39|#34|quot|apos|gt|lt|nbsp);")
_WRITTEN_NEWLINE = re.compile(rb"\\n(?!v)")  # in a JSON string, but not C:\...\nvml.dll
_TYPOGRAPHY = [
    (fancy.encode(), plain)
    for group, plain in (("\u2018\u2019", b"'"), ("\u201c\u201d", b'"'), ("\xa0\u2502", b" "))
    for fancy in group
] + [("\u200b".encode(), b""), ("\uff1a".encode(), b":"), (codecs.BOM_UTF8, b"")]


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Reader:
    """Iterates once over the text. Afterwards, `cut_short` says why it ended early, if it did."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name
        self.cut_short = ""
        self.is_notebook = False
        self._size = 0

    def __iter__(self) -> Iterator[bytes]:
        head, rest = self._unpacked()
        if encoding := _wide_encoding(head):
            decoded = codecs.iterdecode(chain([head], rest), encoding, "replace")
            rest = (text.encode(errors="replace") for text in decoded)
            head = next(rest, b"")
        self._refuse_binary(head)
        chunks: Iterable[bytes] = chain([head], rest)
        if b"\n" not in head:  # then a carriage return ends a line, and not a progress bar
            chunks = (chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for chunk in chunks)
        if notebook.is_notebook(head):
            self.is_notebook = True
            chunks = notebook.outputs(chunks)
        return map(_cleaned, _between_words(chunks))

    def _unpacked(self) -> tuple[bytes, Iterator[bytes]]:
        stream = self._stream
        head = self._read(stream)
        for layer in range(MOST_WRAPPINGS + 1):
            module = next((name for start, name in _PACKED.items() if re.match(start, head)), None)
            if not module:
                break
            if layer == MOST_WRAPPINGS:
                raise DoctorError(f"{self._name} is packed over {MOST_WRAPPINGS} times. {_UNPACK}")
            try:
                stream = import_module(module).open(io.BufferedReader(_Rewound(head, stream)))
            except ImportError:
                raise DoctorError(f"This Python lacks {module}. Unpack {self._name}.") from None
            head = self._read(stream)
        rest = map(_with_short_holes, iter(lambda: self._read(stream), b""))
        # The head decides what kind of file it is, so it must reach beyond any hole.
        head = _with_short_holes(head)
        while len(head) < CHUNK and (more := next(rest, b"")):
            head = _with_short_holes(head + more)
        if self.cut_short and not head.strip(b"\0"):
            raise DoctorError(f"{self._name} cannot be read: {self.cut_short}.")
        return head, rest

    def _read(self, stream: Any) -> bytes:
        """A whole chunk, or all that comes before the end or the damage."""
        data = bytearray()
        try:
            while not self.cut_short and len(data) < CHUNK and (more := stream.read1(CHUNK)):
                data += more
                self._size += len(more)
                if self._size > MAX_SIZE:
                    self.cut_short = f"it is over {MAX_SIZE >> 20} MB, so give its end, with `tail`"
        except EOFError:
            self.cut_short = "the compressed data ends too early"
        except Exception as error:  # each decompressor has a type of its own
            self.cut_short = getattr(error, "strerror", None) or "the compressed data is damaged"
        return bytes(data)

    def _refuse_binary(self, head: bytes) -> None:
        for start, (kind, instead) in _NOT_TEXT.items():
            if head.startswith(start):
                raise DoctorError(f"{self._name} is {kind}, not a text log. {instead}")
        sample = _HOLE.sub(b"", head)[:_SAMPLE]
        controls = len(sample) - len(sample.translate(None, _CONTROLS))
        if (head and not sample) or controls > max(2, len(sample) // 40):
            raise DoctorError(f"{self._name} holds binary data, not a text log.")


def _with_short_holes(data: bytes) -> bytes:
    """Each hole loses a multiple of four bytes, which keeps a wide encoding in step."""
    if bytes(_SHORT_HOLE) not in data:
        return data
    return _HOLE.sub(lambda hole: hole[0][: _SHORT_HOLE + len(hole[0]) % 4], data)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    for pattern, encoding in (
        (rb"(?:[ -~]\0){12}", "utf-16-le"),
        (rb"(?:\0[ -~]){12}", "utf-16-be"),
    ):
        # With no mark: ASCII is paired with zeros, and they all lie on one side.
        sample = _WIDE_HOLE.sub(b"", head[:_SAMPLE])
        zeros, others = sample[1::2].count(0), sample[::2].count(0)
        if encoding.endswith("be"):
            zeros, others = others, zeros
        if zeros > 10 * others and zeros > len(sample) // 20 and re.search(pattern, sample):
            return encoding
    return None


def _between_words(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same text, cut where no colour code or character is split."""
    held = b""
    for chunk in chunks:
        held += chunk
        if len(held) < CHUNK:
            continue
        near_end = len(held) - 4096
        cut = held.rfind(b"\n", near_end) + 1 or held.rfind(b" ", near_end) + 1 or len(held)
        yield held[:cut]
        held = held[cut:]
    yield held


def _cleaned(text: bytes) -> bytes:
    """Without decoration, and with the same lines. A lone \\r is a break that no editor counts."""
    if b"\0" in text:
        text = text.translate(None, b"\0")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    if b"[" in text:
        for start, escape in _ESCAPES:
            if start[:1] in text:
                text = escape.sub(b"", text)
    if b"\x1b" in text:
        text = _OTHER_ESCAPES.sub(b"", text)
    if b"&" in text:
        text = _ENTITY.sub(lambda match: html.unescape(match[0].decode()).encode(), text)
    if b"\\" in text:
        text = _WRITTEN_NEWLINE.sub(b"\r", text)
    if not text.isascii():
        for fancy, plain in _TYPOGRAPHY:
            text = text.replace(fancy, plain)
    return text
