"""How long a server has been idle, by the hub's record, which is the one that a culler reads."""

import re
from contextlib import suppress
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from typing import Any

from ... import DoctorError
from .client import Answer

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def window(text: str) -> float:
    """The seconds that --active-within means."""
    given = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([smhd]?)", text.strip(), re.ASCII)
    if not given or not float(given[1]):
        raise DoctorError(
            f"--active-within takes a time above 0, such as 600 (seconds), 30m, 2h or 1d, "
            f"not '{text}'."
        )
    return float(given[1]) * _UNITS[given[2]]


def time_of(answer: Answer) -> datetime:
    """By the hub's clock, from which ours may differ."""
    with suppress(ValueError, OverflowError):
        return _aware(parsedate_to_datetime(answer.headers.get("Date", "")))
    return datetime.now(timezone.utc)


def idle_seconds(server: dict[str, Any], now: datetime) -> float | None:
    """None where the hub does not say."""
    with suppress(ValueError):
        stamp = str(server.get("last_activity") or server.get("started"))
        return (now - _aware(datetime.fromisoformat(stamp.replace("Z", "+00:00")))).total_seconds()
    return None


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
