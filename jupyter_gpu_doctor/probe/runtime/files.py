"""Bounded reads of files and folders that may be missing, huge or not files at all."""

from __future__ import annotations

import os
import re
from itertools import islice

MAX_FOLDER_ENTRIES = 50_000


def text(path: str, limit: int = 1 << 20) -> str | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return file.read(limit).decode(errors="replace")
    except OSError:
        return None


def names_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entry.name for entry in islice(entries, MAX_FOLDER_ENTRIES))
    except OSError:
        return []


MAX_MATCHES = 1000
MAX_WILD_PARTS = 2  # each one multiplies the folders to be listed
_MAX_PARTS = 64


def matches(pattern: str) -> list[str]:
    """In the shell's order. A pattern that is past the limits, or is no pattern, has none."""
    from glob import iglob

    parts = pattern.split("/")
    wild = sum(any(sign in part for sign in "*?[") for part in parts)
    if wild > MAX_WILD_PARTS or len(parts) > _MAX_PARTS or max(map(len, parts)) > 255:
        return []
    try:
        return sorted(islice(iglob(pattern), MAX_MATCHES))
    except (ValueError, re.error):  # a NUL, or a range that runs backwards
        return []
