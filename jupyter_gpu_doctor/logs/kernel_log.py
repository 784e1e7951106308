"""The NVIDIA module's reports in the kernel log: Xid errors, and adapters that fail to start.

Numbers and meanings follow NVIDIA's Xid catalog and the module's nverror.h. The blame is the
likeliest party, not a certainty. `hardware` and `driver` codes leave the card in need of a reset or
a repair. An `application` code ends one program and leaves the card usable.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Literal, NamedTuple

from ..model.facts import Host, Logs

Blame = Literal["hardware", "driver", "application", "informational"]


class Xid(NamedTuple):
    name: str
    blame: Blame


_NAMES: dict[Blame, dict[str, tuple[int, ...]]] = {
    "hardware": {
        "uncorrectable memory error (double-bit ECC)": (48, 171, 172),
        "the card's auxiliary power is not connected": (54,),
        "the card's memory failed to initialise": (57, 58),
        "an internal micro-controller halted": (62, 169),
        "a faulty part of memory could not be retired": (64,),
        "NVLink error": (74, 144, 145, 146, 147, 148, 149, 150),
        "the GPU has fallen off the bus": (79,),
        "memory error that ended one program (contained ECC)": (94,),
        "memory error that affects every program (uncontained ECC)": (95,),
        "security fault": (110,),
        "the card's firmware store failed": (122, 123, 124, 125),
        "NVLink training failed": (136,),
        "unrecovered memory error (ECC)": (140,),
        "the GPU failed to initialise": (143,),
        "a faulty part of the GPU was retired": (156,),
        "fatal timeout inside the GPU": (158,),
        "fatal PCIe timeout": (167,),
        "errors in the protected region of memory": (168,),
    },
    "driver": {
        "the GPU stopped processing (timeout)": (46,),
        "internal micro-controller error": (59, 61),
        "the virtual GPU could not start": (78,),
        "context switch timeout": (109,),
        "the GPU's firmware (GSP) stopped answering": (119,),
        "error in the GPU's firmware (GSP)": (120,),
        "key rotation error": (151,),
        "NVLink was taken down by software": (155,),
        "NVLink error in confidential computing": (166, 170),
    },
    "application": {
        "a program's work timed out": (8,),
        "invalid or corrupted command stream": (1, 2, 3, 4, 6, 7, 11, 25, 32, 80),
        "graphics engine exception, such as an out-of-range access": (13,),
        "GPU memory page fault, such as an illegal address": (31,),
        "copy engine exception": (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136)),
        "a program's work was stopped after its own fault": (43,),
        "video engine exception": (47, 60, 65, 68, 73, 83, 84, 86, 88, 89, 96, 97, 98, 139, 142),
        "graphics engine class error": (69,),
        "JPEG engine exception": (82, *range(99, 106)),
        "illegal access to another GPU's memory over NVLink": (108, 137),
    },
    "informational": {
        "test message": (14, 106, 107),
        "display engine error": (15, 16, 19, 56, 81, *range(111, 119)),
        "driver firmware error, recovered": (37, 38),
        "fault during a context switch, recovered": (44,),
        "clean-up after an earlier error or a killed program": (45,),
        "a faulty part of memory is being retired": (63,),
        "illegal access by the driver, recovered": (66, 67),
        "high rate of corrected memory errors": (92,),
        "the InfoROM's wear limit was passed": (93,),
        "corrected error on the link to the CPU": (121,),
        "CUDA fast path error, recovered": (141,),
        "deep learning accelerator error": (138, 152, 153),
        "the recovery that another Xid calls for": (154,),
        "a faulty part of the GPU could not be retired": (157, 161),
        "interconnect error that accompanies another Xid": (159,),
        "a memory channel was retired": (160,),
        "power smoothing event": (162, 163, 164, 165),
    },
}
XIDS = {
    number: Xid(name, blame)
    for blame, names in _NAMES.items()
    for name, numbers in names.items()
    for number in numbers
}
_UNLISTED = Xid("a code that NVIDIA's catalog does not describe", "informational")
# Each of these says itself whether it is fatal.
_GRADED = range(144, 151)
_NONFATAL = r"(?i)(?<!name=)\bnon-?fatal\b"
_NONFATAL_LINK_ERROR = Xid("NVLink error that the driver marks as nonfatal", "informational")
_FAILED_ADAPTER = Xid("the driver could not start the card", "hardware")

_PCI = r"(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2}"
_EVENT = (
    rf"Xid \((?:PCI:)?(?P<xid_at>{_PCI})[^()\n]{{0,40}}\): ?(?P<number>\d{{1,3}})\b"
    r"(?:, pid=(?:'?(?P<pid>\d{1,10})'?|'?<unknown>'?))?"
    rf"|(?:GPU (?P<adapter_at>{_PCI})(?:\.\d)?: )?RmInitAdapter failed!?"
    r"(?: \([0-9a-fx:]{1,40}\))?"
    rf"|GPU (?:at )?(?P<fallen_at>{_PCI})(?:\.\d)?(?:: GPU)? has fallen off the bus"
)
_CLOCK = r"\d\d:\d\d:\d\d"
# A date is of more use than the time since boot, and syslog prints both.
_TIMES = (
    rf"(\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:[.,]\d{{1,9}})?(?:Z|[+-]\d\d:?\d\d)?)",
    rf"\[([^\[\]]{{4,30}} {_CLOCK} \d{{4}})\]",  # dmesg -T, in any language
    rf"(\w{{2,9}}\.? {{1,2}}\d\d? {_CLOCK})",  # syslog and the journal
    r"(\[ {0,6}\d{1,10}\.\d{3,9}\])",  # dmesg
)
_KMSG = r"\d{1,4},\d{1,20},(\d{1,20}),[^;]{0,40};"


class Event(NamedTuple):
    number: int | None  # the Xid; None where RmInitAdapter failed
    pci: str | None  # as 0000:08:00; old drivers name no card when RmInitAdapter fails
    pid: int | None
    time: str | None  # as the log wrote it; in brackets, seconds since boot
    quote: str  # the matched part, without the rest of the line
    nonfatal: bool = False

    @property
    def meaning(self) -> Xid:
        if self.nonfatal:
            return _NONFATAL_LINK_ERROR
        return _FAILED_ADAPTER if self.number is None else XIDS.get(self.number, _UNLISTED)

    @property
    def label(self) -> str:
        return "RmInitAdapter failed" if self.number is None else f"Xid {self.number}"


def parse(line: str) -> Event | None:
    """The first event in a line of syslog, the journal, dmesg or /dev/kmsg."""
    match = re.search(_EVENT, line)
    if not match:
        return None
    address = match["xid_at"] or match["adapter_at"] or match["fallen_at"]
    number = match["number"] or ("79" if match["fallen_at"] else None)
    rest = line[match.end() : match.end() + 200].partition("\n")[0].partition("Xid (")[0]
    return Event(
        number=int(number) if number else None,
        pci=pci_address(address) if address else None,
        pid=int(match["pid"]) if match["pid"] else None,
        time=timestamp(line[: match.start()]),
        quote=match[0],
        nonfatal=int(number or 0) in _GRADED and bool(re.search(_NONFATAL, rest)),
    )


def pci_address(text: str) -> str:
    """One spelling for the log's 0000:08:00, sysfs's 0000:08:00.0 and NVML's 00000000:08:00.0."""
    *domain, bus, device = text.lower().partition(".")[0].split(":")
    return f"{int(domain[0], 16) if domain else 0:04x}:{bus}:{device}"


def timestamp(prefix: str) -> str | None:
    """The time in the part of a log line before its message."""
    prefix = prefix[-200:]
    if record := re.match(_KMSG, prefix):
        return f"[{int(record[1]) / 1e6:.6f}]"
    for form in _TIMES:
        if match := re.search(form, prefix):
            return " ".join(match[1].split()).replace("[ ", "[")
    return None


_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SINCE_BOOT = r"\[(\d+\.\d+)\]"
_ISO = r"(\d{4})-(\d+)-(\d+)[T ](\d+):(\d+):(\d+)[.,\d]*(?:(Z)|([+-])(\d\d):?(\d\d))?"
_SYSLOG = rf"({'|'.join(_MONTHS)}) +(\d+) (\d+):(\d+):(\d+)(?: (\d{{4}}))?"
_CLOCK_DRIFT = 24 * 3600  # the log's time zone need not be this user's
_RECENT = 7 * 24 * 3600
_CLOCK_SLACK = 5


def moment_of(stamp: str | None, logs: Logs) -> float | None:
    """Seconds since the epoch, for a time as `timestamp` gives it."""
    if stamp is None:
        return None
    if match := re.fullmatch(_SINCE_BOOT, stamp):
        return logs["booted"] + float(match[1])
    offset = logs["utc_offset"]
    if match := re.fullmatch(_ISO, stamp):
        if match[7] or match[8]:
            offset = 0 if match[7] else int(match[8] + "60") * (int(match[9]) * 60 + int(match[10]))
        return _epoch([int(part) for part in match.groups()[:6]], offset)
    if match := re.search(_SYSLOG, stamp):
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
    event: Event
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
    return [line for line in lines if _is_this_boot(moment_of(timestamp(line), logs), logs)]


def entries(host: Host) -> list[LoggedEvent]:
    """The oldest first. Several logs hold the same lines, so one event may come more than once."""
    if not (logs := host["logs"]):
        return []
    found = []
    for source in logs["sources"]:
        for event in filter(None, map(parse, source["lines"])):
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
    return (
        Complaint(f'Linux\'s kernel log says "{found.quote}".', found.remedy.text)
        if found
        else None
    )
