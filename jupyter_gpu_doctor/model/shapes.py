"""Holds JSON from elsewhere to the typed shape that it should have."""

import types
from enum import EnumMeta
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

MAX_DEPTH = 100
MAX_VALUES = 500_000
TOO_DEEP = f"it is nested too deeply (over {MAX_DEPTH} levels)"
HUGE_NUMBER = "it holds a huge number"

fields_of = cache(get_type_hints)


def excess(value: Any) -> str:
    """Why this JSON is too much to work on, or "". What passes is safe to walk by recursion."""
    level, count = [value], 0
    for _ in range(MAX_DEPTH + 1):
        count += len(level)
        if count > MAX_VALUES:
            return f"it holds over {MAX_VALUES:,} values"
        inner: list[Any] = []
        for item in level:
            if isinstance(item, dict | list):
                inner += item.values() if isinstance(item, dict) else item
            elif isinstance(item, int) and item.bit_length() > 256:
                return HUGE_NUMBER
        if not inner:
            return ""
        level = inner
    return TOO_DEEP


def checked(value: Any, shape: Any, where: str) -> Any:
    """The value as `shape` describes it, without the keys that a later release may have added.

    Raises ValueError, with a text that begins with the place at fault.
    """
    if type(value) is shape:
        return value
    origin, arguments = get_origin(shape), get_args(shape)
    if origin in (Union, types.UnionType):  # always "something or None"
        return None if value is None else checked(value, arguments[0], where)
    if is_typeddict(shape) and isinstance(value, dict):
        if absent := sorted(shape.__required_keys__ - value.keys()):
            raise ValueError(f"{where} has no {absent[0]}")
        return {
            key: checked(value[key], kind, f"{where}.{key}")
            for key, kind in fields_of(shape).items()
            if key in value
        }
    if origin is list and isinstance(value, list):
        return [checked(item, arguments[0], f"{where}[{i}]") for i, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: checked(item, arguments[1], where) for key, item in value.items()}
    if isinstance(shape, EnumMeta) and value in list(shape):
        return shape(value)
    if origin is Literal and any(type(value) is type(it) and value == it for it in arguments):
        return value
    raise ValueError(f"{where} has a value of the wrong kind")
