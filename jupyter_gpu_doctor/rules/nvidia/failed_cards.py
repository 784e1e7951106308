"""Which cards have failed. The driver's present answers decide, and the log tells the story."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from ...logs import xid
from ...model.case import Case
from ...model.facts import Host, Logs
from ...probe import vendors
from ...probe.vendors.vendor import CARD_ERRORS, Status
from . import machine

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SINCE_BOOT = re.compile(r"\[(\d+\.\d+)\]")
_ISO = re.compile(r"(\d{4})-(\d+)-(\d+)[T ](\d+):(\d+):(\d+)[.,\d]*(?:(Z)|([+-])(\d\d):?(\d\d))?")
_SYSLOG = re.compile(rf"({'|'.join(_MONTHS)}) +(\d+) (\d+):(\d+):(\d+)(?: (\d{{4}}))?")
_CLOCK_DRIFT = 24 * 3600  # the log's time zone need not be this user's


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
        return (
            datetime(year, month, day, hour, minute, second, 0, timezone.utc).timestamp() - offset
        )
    return None


def local_time(seconds: float, logs: Logs) -> datetime:
    return datetime.fromtimestamp(seconds, timezone(timedelta(seconds=logs["utc_offset"])))


FALLEN_OFF = 79
_RECENT = 7 * 24 * 3600
_CLOCK_SLACK = 5


class LoggedEvent(NamedTuple):
    event: xid.Event
    moment: float | None
    source: str
    this_boot: bool

    @property
    def is_fault(self) -> bool:
        return self.event.meaning.blame in ("hardware", "driver")


class CardFailure(NamedTuple):
    pci: str | None  # as 0000:08:00
    state: str  # completes "the card ..."


def _is_this_boot(moment: float | None, logs: Logs) -> bool:
    return moment is None or moment >= logs["booted"] - _CLOCK_SLACK


def lines_of_this_boot(host: Host) -> list[str]:
    logs = host["logs"]
    return [
        line
        for source in (logs["sources"] if logs else ())
        for line in source["lines"]
        if logs and _is_this_boot(moment_of(xid.timestamp(line), logs), logs)
    ]


def entries(host: Host) -> list[LoggedEvent]:
    """The oldest first. Several logs hold the same lines, so one event may come more than once."""
    logs, found = host["logs"], []
    for source in logs["sources"] if logs else ():
        for event in filter(None, map(xid.parse, source["lines"])):
            if logs:
                moment = moment_of(event.time, logs)
                found.append(
                    LoggedEvent(event, moment, source["source"], _is_this_boot(moment, logs))
                )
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


def working(case: Case) -> set[str]:
    """NVML is asked afresh, so it has the last word."""
    answered = case.kernel["monitor"] and machine.nvml_status(case) is None
    listed = machine.nvml_gpus(case) if answered else case.lead.gpus
    return {xid.pci_address(gpu["pci"]) for gpu in listed if gpu["pci"] and not gpu["error"]}


def card_failures(case: Case) -> list[CardFailure]:
    host = case.kernel["host"]
    if not host:
        return []
    good, found = working(case), _unlisted(case, host)
    # A container sees the host's whole bus, and other people's cards are none of its business.
    if not case.target.container or not (machine.has_gpu_node(host) or host["adapters"]):
        silent = host["boot"]["silent_cards"] if host["boot"] else []
        gone = [e.event.pci for e in entries(host) if e.this_boot and e.event.number == FALLEN_OFF]
        others = _of_other_jobs(host)
        for pci in [*map(xid.pci_address, silent), *filter(None, gone)]:
            if pci not in good | others and (good or not case.gpu_within_reach):
                found.setdefault(pci, "no longer answers on the PCI bus")
    failures = [CardFailure(pci, state) for pci, state in found.items()]
    errors = [
        gpu["error"] for gpu in machine.nvml_gpus(case) if machine.card_status(gpu) in CARD_ERRORS
    ]
    return failures or [CardFailure(None, f'gives the error "{error}"') for error in errors]


def _of_other_jobs(host: Host) -> set[str]:
    return {
        xid.pci_address(adapter["address"])
        for adapter in host["adapters"]
        if machine.open_error(host, adapter["node"]) in machine.REFUSALS
    }


def _unlisted(case: Case, host: Host) -> dict[str, str]:
    """Cards that the module has taken on, whose nodes are ours, and that still do not show."""
    nvml, good = case.kernel["monitor"], working(case)
    gpus = machine.nvml_gpus(case)
    errors = [gpu["error"] for gpu in gpus if machine.card_status(gpu) in CARD_ERRORS]
    nameless = any(not gpu["pci"] and not gpu["error"] for gpu in gpus)
    nvml_looked = (
        bool(nvml) and machine.nvml_status(case) in (None, Status.CARD_LOST) and not nameless
    )
    logged = {entry.event.pci for entry in entries(host) if entry.is_fault and entry.this_boot}
    nodes, others = machine.node_names(host), _of_other_jobs(host)
    own_dev = case.target.container or not any(map(vendors.is_card_node, nodes))
    found = {}
    for adapter in host["adapters"]:
        pci, error = xid.pci_address(adapter["address"]), machine.open_error(host, adapter["node"])
        present = adapter["node"] in nodes
        if pci in good | others or not (present or (pci in logged and not own_dev)):
            continue
        if error == "EIO":
            found[pci] = f"cannot be started: opening /dev/{adapter['node']} gives an I/O error"
        elif nvml_looked and errors:
            found[pci] = f'gives the error "{errors[0]}"'
        elif nvml_looked and (host["access"] or pci in logged):
            found[pci] = "is on the PCI bus, and the driver no longer lists it"
        elif pci in logged and _nothing_else_is_wrong(case, host):
            found[pci] = "is on the PCI bus, and CUDA does not list it"
    return found


def _nothing_else_is_wrong(case: Case, host: Host) -> bool:
    """For a machine whose NVML is missing or will not start."""
    return (
        machine.lacks_gpu(case)
        and machine.cuda_status(case) not in (None, Status.FABRIC_NOT_READY, *machine.MISMATCHES)
        and machine.nvml_status(case) is not Status.MISMATCH
        and not machine.refused(host)
    )


class Complaint(NamedTuple):
    evidence: str
    remedy: str


def complaint(host: Host) -> Complaint | None:
    from ...logs import meaning  # the catalogue is slow to import

    found = meaning.of_kernel_log(lines_of_this_boot(host))
    return Complaint(f'The kernel log says "{found.quote}".', found.remedy.text) if found else None
