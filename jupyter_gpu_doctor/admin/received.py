"""Reports made by another user's process. They are data: any of it may be false or hostile."""

import json
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any, cast, get_args, get_origin, is_typeddict

from ..model import shapes
from ..model.redaction import HIDDEN, redactor
from ..model.report import Report
from ..model.text import printable

MAX_REPORT = 1 << 20
MAX_TEXT = 8192
_CODE = re.compile(r"[a-z][a-z-]{0,39}")
_ESSENTIAL = ("schema", "verdict", "findings", "code", "severity")
_OURS_TO_SAY = (
    *("user", "hub_user", "server", "kernel_id", "gpu_mebibytes"),
    *("own", "current", "notebooks"),
)


class Rubbish(Exception):
    """The text completes "could not be checked: ..."."""


def parsed(data: bytes | str, secrets: Collection[str] = ()) -> Report:
    if len(data) > MAX_REPORT:
        raise Rubbish(f"the answer is over {MAX_REPORT >> 20} MB")
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        raise Rubbish("the answer is not JSON") from None
    try:
        return checked(value, secrets)
    except Rubbish:  # its sender may run another release, whose report lacks fields that ours has
        with suppress(RecursionError, Rubbish):
            return checked(_filled(value, Report), secrets)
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
            for name, inner in shapes.fields_of(kind).items()
            if name in given or (name in kind.__required_keys__ and name not in _ESSENTIAL)
        }
    if origin is list and isinstance(value, list):
        return [_filled(item, arguments[0]) for item in value]
    return origin() if value is None and origin in (list, dict, str, bool, int) else value


def checked(value: Any, secrets: Collection[str] = ()) -> Report:
    """Only the known fields, of the right types, with text that is safe to print."""
    if too_much := shapes.excess(value):
        raise Rubbish(f"the answer is no report ({too_much})")
    try:
        found: Report = shapes.checked(value, Report, "the report")
    except ValueError as error:
        raise Rubbish(f"the answer is no report ({error})") from None
    has_error = any(finding["severity"] == "error" for finding in found["findings"])
    if has_error != (found["verdict"] == "broken") or not all(
        _CODE.fullmatch(finding["code"]) for finding in found["findings"]
    ):
        raise Rubbish("the answer is no report (the findings do not fit)")
    for ours_to_say in _OURS_TO_SAY:
        cast(dict[str, Any], found["target"]).pop(ours_to_say, None)

    redact = redactor("", ())  # its sender may be an older release, which hid less

    def tidy(item: Any) -> Any:
        if isinstance(item, str):
            for secret in filter(None, secrets):
                item = item.replace(secret, HIDDEN)
            # Thousands of reports say much the same, so they share their strings.
            return sys.intern(printable(redact(item[: 2 * MAX_TEXT])[:MAX_TEXT]))
        if isinstance(item, dict):
            return {tidy(key): tidy(inner) for key, inner in item.items()}
        return [*map(tidy, item)] if isinstance(item, list) else item

    result: Report = tidy(found)
    return result
