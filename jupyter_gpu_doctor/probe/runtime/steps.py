"""What a worker was about to do, in case nothing comes after it."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...model.facts import Step


class Action(str, Enum):
    """Each is done to a subject, and most are worded by putting their value before it."""

    START = "starting"
    READ = "reading"
    OPEN = "opening"
    LOOK_AT = "looking at"
    LOOK_UP = "looking up"
    LOOK_FOR = "looking for"
    LOAD = "loading"
    CALL_DRIVER = "calling the driver's"
    RUN_PACKAGE = "in the package's words:"
    OTHER = "other:"


WAITING: Step = {"action": Action.OTHER, "subject": ""}  # for other workers


def worded(step: Step) -> str:
    if step["action"] in (Action.CALL_DRIVER, Action.RUN_PACKAGE, Action.OTHER):
        return step["subject"]
    return f"{Action(step['action']).value} {step['subject']}".strip()
