"""The lines that a check found in the machine's kernel logs, as events in the order of time."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from ..model.facts import Host, Logs
from . import xid

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SINCE_BOOT = re.compile(r"\[(\d+\.\d+)\]")
_ISO = re.compile(r"(\d{4})-(\d+)-(\d+)[T ](\d+):(\d+):(\d+)[.,\d]*(?:(Z)|([+-])(\d\d):?(\d\d))?")
_SYSLOG = re.compile(rf"({'|'.join(_MONTHS)}) +(\d+) (\d+):(\d+):(\d+)(?: (\d{{4}}))?")
_CLOCK_DRIFT = 24 * 3600  # the log's time zone need not be this user's
_RECENT = 7 * 24 * 3600
_CLOCK_SLACK = 5


def moment_of(stamp: str | None, logs: Logs) -> float | None:
    """Seconds since the epoch, for a time as `xid.timestamp` gives it."""
    if stamp is None:
        return None
    if match := _SINCE_BOOT.fullmatch(stamp):
        return logs["booted"] + float(match[1])
    offset = logs["utc_offset"]
    if match := _ISO.fullmatch(stamp):
        if match[7] or match[8]:
            offset = 0 if match[7] else int(match[8] + "60") * (int(match[9]) * 60 + int(match[10]))
        return _epoch([int(part) for part in match.groups()[:6]], offset)
    if match := _SYSLOG.search(stamp):
        rest = [_MONTHS.index(match[1]) + 1, *(int(part) for part in match.groups()[1:5])]
        this_year = local_time(logs["now"], logs).year
        for year in [int(match[6])] if match[6] else (this_year, this_year - 1):
            found = _epoch([year, *rest], offset)
            if found is not None and found <= logs["now"] + _CLOCK_DRIFT:
                return found
    return None


def _epoch(parts: list[int], offset: int) -> float | None:
    year, month, day, hour, minute, second = parts
    with suppress(ValueError, OverflowError):
        moment = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
        return moment.timestamp() - offset
    return None


def local_time(seconds: float, logs: Logs) -> datetime:
    return datetime.fromtimestamp(seconds, timezone(timedelta(seconds=logs["utc_offset"])))


class LoggedEvent(NamedTuple):
    event: xid.Event
    moment: float | None
    source: str
    this_boot: bool

    @property
    def is_fault(self) -> bool:
        return self.event.meaning.blame in ("hardware", "driver")


def _is_this_boot(moment: float | None, logs: Logs) -> bool:
    return moment is None or moment >= logs["booted"] - _CLOCK_SLACK


def lines_of_this_boot(host: Host) -> list[str]:
    if not (logs := host["logs"]):
        return []
    lines = (line for source in logs["sources"] for line in source["lines"])
    return [line for line in lines if _is_this_boot(moment_of(xid.timestamp(line), logs), logs)]


def entries(host: Host) -> list[LoggedEvent]:
    """The oldest first. Several logs hold the same lines, so one event may come more than once."""
    if not (logs := host["logs"]):
        return []
    found = []
    for source in logs["sources"]:
        for event in filter(None, map(xid.parse, source["lines"])):
            moment = moment_of(event.time, logs)
            found.append(LoggedEvent(event, moment, source["source"], _is_this_boot(moment, logs)))
    # To the second, which is all that syslog gives: within it, each log's own order stands.
    return sorted(found, key=lambda entry: int(entry.moment or 2**62))


def recent_faults(host: Host) -> list[LoggedEvent]:
    since = host["logs"]["now"] - _RECENT if host["logs"] else 0
    return [e for e in entries(host) if e.is_fault and e.this_boot and (e.moment or since) >= since]


def story(host: Host, cards: set[str | None]) -> list[LoggedEvent]:
    """The faults of these cards, without those long before the present trouble."""
    faults = [e for e in entries(host) if e.is_fault and e.event.pci in {*cards, None}]
    start = next((e for e in faults if e.this_boot), faults[-1] if faults else None)
    since = (start.moment or 0) - _RECENT if start else 0
    return [entry for entry in faults if (entry.moment or since) >= since]


class Complaint(NamedTuple):
    evidence: str
    remedy: str


def complaint(host: Host) -> Complaint | None:
    from . import meaning  # the catalogue is slow to import

    found = meaning.of_kernel_log(lines_of_this_boot(host))
    return Complaint(f'The kernel log says "{found.quote}".', found.remedy.text) if found else None
