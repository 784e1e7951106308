"""A server may run another release of the doctor, whose report lacks fields that ours has."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any, get_args, get_origin, is_typeddict

from ...model import report as shape
from ...model.report import Report
from ...model.shapes import fields_of
from .. import received

_ESSENTIAL = ("schema", "verdict", "findings", "code", "severity")


def report_in(data: bytes, secrets: Collection[str]) -> Report:
    try:
        return received.parsed(data, secrets)
    except received.Rubbish:
        with suppress(ValueError, RecursionError, received.Rubbish):
            return received.checked(_filled(json.loads(data), shape.ReportJson), secrets)
        raise


def _filled(value: Any, kind: Any) -> Any:
    """What is absent becomes empty. What is there stays, to be judged."""
    arguments, origin = get_args(kind), get_origin(kind) or kind
    if type(None) in arguments:
        return None if value is None else _filled(value, arguments[0])
    if is_typeddict(kind) and isinstance(value, dict | None):
        given = value or {}
        return {
            name: _filled(given.get(name), inner)
            for name, inner in fields_of(kind).items()
            if name in given or (name in kind.__required_keys__ and name not in _ESSENTIAL)
        }
    if origin is list and isinstance(value, list):
        return [_filled(item, arguments[0]) for item in value]
    return origin() if value is None and origin in (list, dict, str, bool, int) else value
