"""Paths are bytes, and two Pythons in different locales spell the same bytes differently."""

from __future__ import annotations

from typing import Any


def recoded(value: Any, source: str, goal: str) -> Any:
    """JSON-like data from a Python with one file system encoding, for one with another."""
    if source == goal:
        return value
    if isinstance(value, dict):
        return {recoded(k, source, goal): recoded(v, source, goal) for k, v in value.items()}
    if isinstance(value, (list, tuple)):
        return [recoded(item, source, goal) for item in value]
    if type(value) is not str:
        return value
    try:
        data = value.encode(source, "surrogateescape")
    except UnicodeError:  # text, and no path
        data = value.encode("utf-8", "replace")
    return data.decode(goal, "surrogateescape")
