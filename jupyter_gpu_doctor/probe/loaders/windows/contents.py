"""What a DLL holds for a GPU: the libraries that it links or names, and device code."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Sequence

from .. import names
from ..contents import Contents
from . import pe

if TYPE_CHECKING:
    from ...vendors.vendor import Vendor

_MAX_SCAN = 32 << 20
_LONGEST_STEM = 40
# A name in narrow or in wide characters: its end, and what stands before that.
_SPELLINGS = (
    (rb"\.(?:dll|DLL)\0", rb"[\w-]+$", "ascii"),
    (rb"\.\0d\0l\0l\0\0\0", rb"(?:[\w-]\0)+$", "utf-16-le"),
)


def read(path: str, vendor: Vendor) -> Contents:
    """Raises as `pe.read` does. To the package, a delay-loaded DLL is one that it opens."""
    summary = pe.read(path)
    with pe.opened(path) as image:
        start, end = image.span_of(vendor.code_section or "\0")
        code = vendor.read_device_code(image.data, start, end) if end else None
        named = [*summary.delayed, *_dlls_named(image, *image.span_of(".rdata"))]
    linked = list(filter(vendor.owns, summary.needed))
    opened = (name for name in dict.fromkeys(named) if name not in (names.of_file(path), *linked))
    return Contents(linked, list(filter(vendor.owns, opened)), code)


def _dlls_named(image: pe.Image, start: int, end: int) -> list[str]:
    found = []
    for ending, before, encoding in _SPELLINGS:
        for match in re.compile(ending).finditer(image.data, start, min(end, start + _MAX_SCAN)):
            at = match.start()
            stem = re.search(before, image.data[max(start, at - 2 * _LONGEST_STEM) : at])
            if stem:
                found.append(f"{stem.group().decode(encoding).lower()}.dll")
    return found


def unresolved(user: str, prefixes: tuple[str, ...], providers: Sequence[str]) -> str | None:
    """A function that `user` takes from one of `providers`, which lacks it.

    Each import names its DLL, so the functions' `prefixes` are not needed.
    """
    lacking = pe.lacking(user, {names.of_file(path): path for path in providers})
    return next(iter(lacking.values()), None)
