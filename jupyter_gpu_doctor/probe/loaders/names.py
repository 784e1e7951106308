"""What the name of a library says about it."""

from __future__ import annotations

import os
import re

MUSL = "linux-musl"  # as a platform: none of glibc's rules hold there


def family(name: str) -> str:
    """libcudnn.so.8.1.0 and libcudnn.so.9 are both of the family libcudnn."""
    return os.path.basename(name).partition(".so")[0]


def version(name: str) -> str:
    return os.path.basename(name).partition(".so")[2].lstrip(".")


def numbers(text: str) -> tuple[int, ...]:
    """A version, for comparing."""
    return tuple(int(part) for part in re.findall(r"\d{1,9}", text))


def is_stub(path: str) -> bool:
    """The toolkit keeps its link-time stand-ins in folders of this name."""
    return os.path.basename(os.path.dirname(path)) == "stubs"


def is_musl(loader: str | None) -> bool:
    return "ld-musl" in (loader or "")
