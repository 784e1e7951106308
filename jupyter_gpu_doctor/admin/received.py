"""Reports made by another user's process. They are data: any of it may be false or hostile."""

import json
import re
import sys
from collections.abc import Collection
from typing import Any

from ..model import report as shape
from ..model import shapes
from ..model.redaction import HIDDEN, redactor
from ..model.report import Report
from ..model.text import printable

MAX_REPORT = 1 << 20
MAX_TEXT = 8192
_CODE = re.compile(r"[a-z][a-z-]{0,39}")


class Rubbish(Exception):
    """The text completes "could not be checked: ..."."""


def parsed(data: bytes | str, secrets: Collection[str] = ()) -> Report:
    if len(data) > MAX_REPORT:
        raise Rubbish(f"its answer is over {MAX_REPORT >> 20} MB")
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        raise Rubbish("its answer is not JSON") from None
    return checked(value, secrets)


def checked(value: Any, secrets: Collection[str] = ()) -> Report:
    """Only the known fields, of the right types, with text that is safe to print."""
    if too_much := shapes.excess(value):
        raise Rubbish(f"its answer is no report ({too_much})")
    try:
        found: Report = shapes.checked(value, shape.ReportJson, "the report")
    except ValueError as error:
        raise Rubbish(f"its answer is no report ({error})") from None
    has_error = any(finding["severity"] == "error" for finding in found["findings"])
    if has_error != (found["verdict"] == "broken") or not all(
        _CODE.fullmatch(finding["code"]) for finding in found["findings"]
    ):
        raise Rubbish("its answer is no report (the findings do not fit)")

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
