"""What the routes add to a report."""

from collections.abc import Awaitable, Callable
from typing import Any

from ..check import reporting
from ..model import report
from ..model.target import Target
from ..render import markdown

Json = dict[str, Any]
InThread = Callable[..., Awaitable[Any]]
NOUN = "this kernel"


def completed(found: report.Report, can_undo: bool = False) -> Json:
    return {**found, "markdown": markdown.render(found), "can_undo": can_undo}


def unknown(reason: str) -> Json:
    found = reporting.not_checked(Target("pid", NOUN, [], {}, None), reason.rstrip("."))
    return completed(found | {"limits": []})
