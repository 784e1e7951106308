"""A `Case` to JSON and back, by type hints alone: the keys are field names, and no class is named.

The recorder loads this file into kernels, so it imports nothing else of the tests.
"""

import ast
import dataclasses
import functools
import inspect
import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Union, get_args, get_origin, get_type_hints, is_typeddict

from jupyter_gpu_doctor.model.case import Case

_WORTH_SHARING = 150  # characters


def to_json(value):
    """A field is left out where it has its default, or holds a function such as `Target.ask`."""
    if isinstance(value, Enum):
        return value.value
    if _is_record(type(value)):
        fields = ((name, getattr(value, name), default) for name, default in _defaults(value))
        return {
            name: to_json(held)
            for name, held, default in fields
            if held != default and not callable(held)
        }
    if isinstance(value, Mapping):
        return {to_json(key): to_json(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(to_json, value), key=json.dumps)
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value


def from_json(data, hint=Case):
    """An absent field takes its default. A key that names no field is an error."""
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if data is None:
        return None
    if kind in (Union, UnionType):
        choices = [choice for choice in arguments if choice is not NoneType]
        return from_json(data, _fitting(choices, data))
    if _is_record(kind) or is_typeddict(kind):
        hints = _hints(kind)
        if unknown := data.keys() - hints.keys():
            raise ValueError(f"{kind.__name__} has no field {', '.join(sorted(unknown))}")
        return kind(**{name: from_json(item, hints[name]) for name, item in data.items()})
    if kind in (dict, Mapping):
        keys, items = arguments
        return {from_json(key, keys): from_json(item, items) for key, item in data.items()}
    if kind is tuple and arguments[-1] is not ...:
        return tuple(from_json(*pair) for pair in zip(data, arguments, strict=True))
    if kind in (list, Sequence, tuple, set, frozenset):
        items = [from_json(item, arguments[0]) for item in data]
        return items if kind is Sequence else kind(items)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return kind(data)
    return data


def dumps(data):
    """A line for each top-level field."""
    lines = (
        f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}"
        for key, value in data.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def load(path):
    return from_json(expanded(json.loads(path.read_bytes())))


def packed(data):
    """The sides of a case are mostly alike. A value that recurs is kept once, in a list under
    "$shared", and `{"$": INDEX}` stands for it."""
    counts, indexes, shared = Counter(), {}, []

    def count(value):
        text = json.dumps(value)
        counts[text] += 1
        if counts[text] == 1:
            _map_items(count, value)

    def pack(value):
        text = json.dumps(value)
        if counts[text] < 2 or len(text) < _WORTH_SHARING:
            return _map_items(pack, value)
        if text not in indexes:
            shared.append(_map_items(pack, value))
            indexes[text] = len(shared) - 1
        return {"$": indexes[text]}

    count(data)
    return pack(data) | {"$shared": shared}


def expanded(data):
    def expand(value):
        if isinstance(value, dict) and value.keys() == {"$"}:
            value = data["$shared"][value["$"]]
        return _map_items(expand, value)

    return {key: expand(value) for key, value in data.items() if key != "$shared"}


def _map_items(function, value):
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    return [function(item) for item in value] if isinstance(value, list) else value


def _is_record(kind):
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def _defaults(record):
    if isinstance(record, tuple):
        for name in record._fields:
            yield name, record._field_defaults.get(name, dataclasses.MISSING)
        return
    for field in dataclasses.fields(record):
        is_made = field.default_factory is not dataclasses.MISSING
        yield field.name, field.default_factory() if is_made else field.default


def _fitting(choices, data):
    """The member of a union. Only for plain values may there be several."""
    if len(choices) > 1 and isinstance(data, dict | list):
        raise TypeError(f"JSON does not say which of {choices} it holds")
    return choices[0]


@functools.cache
def _hints(kind):
    """Some of them name what their module imports only for the type checker."""
    module = sys.modules[kind.__module__]
    names = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            exec(compile(ast.Module(node.body, []), module.__file__, "exec"), names)
    return get_type_hints(kind, localns=names)
