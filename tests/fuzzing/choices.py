"""Turns bytes into changes to JSON that keep its declared shape, and so get past the parser."""

import types
from enum import Enum
from functools import cache
from typing import Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

_fields = cache(get_type_hints)
NAMES = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "LD_PRELOAD", "CUDA_HOME", "CONDA_PREFIX")
TEXTS = (
    *("", " ", "-1", "0", "0,1", "12", "12.5", "580.95.05", "7.5", "x.y", "²", "9" * 5000),
    *("linux", "win32", "tensorflow", "torch", "cuda", "nvml", "probe", "cuInit", "sm_", "sm_75"),
    *("libcuda.so.1", "libcudnn.so.9", "libcudnn.so", "/", "~", "~/lib", "/a/stubs/b", "a:b;c d"),
    *NAMES,
    *("{", "{0}", "%s", "\\", "(", "[", "\n", "\x1b[2J", "\0", "\ud800", "\udc80", "\u202e"),
    *("<script>", "`", "```", "|", "unexplained", "job-without-gpu"),
)
NUMBERS = (0, 1, -1, 2, 3, 34, 100, 803, 999, 2**31, 2**64, -(2**200))
_PLAIN = {str: TEXTS, int: NUMBERS, bool: (False, True)}


class Choices:
    """Once the bytes run out, every choice is the first."""

    def __init__(self, data):
        self._bytes = iter(data)

    def of(self, options):
        return options[next(self._bytes, 0) % len(options)]

    def value(self, shape):
        origin, inner = get_origin(shape), get_args(shape)
        if origin in (Union, types.UnionType):
            return self.value(inner[0]) if self.of((False, True, True)) else None
        if is_typeddict(shape):
            required = shape.__required_keys__
            return {
                key: self.value(kind)
                for key, kind in _fields(shape).items()
                if key in required or self.of((False, True))
            }
        if origin is list:
            return [self.value(inner[0]) for _ in range(self.of((0, 1, 1, 2)))]
        if origin is dict:
            return {self.of(TEXTS): self.value(inner[1]) for _ in range(self.of((0, 1, 1, 2)))}
        if isinstance(shape, type) and issubclass(shape, Enum):
            return self.of(list(shape))
        return self.of(inner if origin is Literal else _PLAIN[shape])

    def changed(self, value, shape):
        """The value, with one place in it made anew."""
        origin, inner = get_origin(shape), get_args(shape)
        if not (value and isinstance(value, dict | list) and self.of(range(6))):
            return self.value(shape)
        if origin in (Union, types.UnionType):
            return self.changed(value, inner[0])
        if origin is list:
            at = self.of(range(len(value)))
            return [
                *value[:at],
                self.changed(value[at], inner[0]),
                *value[at + self.of((1, 1, 0)) :],
            ]
        return self.changed_field(value, shape)

    def changed_field(self, value, shape):
        key = self.of([*_fields(shape)] if is_typeddict(shape) else [*value, *NAMES])
        kind = _fields(shape)[key] if is_typeddict(shape) else get_args(shape)[1]
        return value | {key: self.changed(value.get(key), kind)}

    def mutated(self, value, shape):
        for _ in range(self.of(range(1, 6))):
            value = self.changed_field(value, shape)
        return value
