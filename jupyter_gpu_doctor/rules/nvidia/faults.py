"""A card has failed. The driver's present answers decide which, and the log says how and when."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...logs import kernel_log
from ...logs.kernel_log import LoggedEvent, pci_address
from ...model import smoke_tests
from ...model.assess import Kind, Symptom
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Host
from ...model.phrases import with_number
from ...model.remedy import Command, Remedy, by_admin
from ...model.report import Finding
from ...model.text import count, listed
from ...probe import vendors
from ...probe.vendors import nvidia
from ...probe.vendors.vendor import CARD_ERRORS, Status
from ...remedies import advice
from .. import device_nodes, rule
from ..device_nodes import REFUSALS
from . import machine

_FALLEN_OFF = 79  # an Xid
_NEVER_WORKED = (
    "If the card never worked with this driver, try another release, or the other kind of kernel "
    "modules (open or proprietary), and turn on Above 4G Decoding in the BIOS."
)


class CardFailure(NamedTuple):
    pci: str | None  # as 0000:08:00
    state: str  # completes "the card ..."


@rule(Code.GPU_FAULT)
def gpu_fault(case: Case) -> Iterator[Finding]:
    host = case.kernel["host"]
    if not host:
        return
    failures, recent = card_failures(case), kernel_log.recent_faults(host)
    ours = _working(case)
    on_listed_cards = [entry for entry in recent if entry.event.pci in ours]
    if failures:
        story = kernel_log.story(host, {failure.pci for failure in failures})
        codes = {machine.card_status(gpu) for gpu in machine.nvml_gpus(case)} & set(CARD_ERRORS)
        if story or codes != {Status.CARD_NEEDS_RESET}:  # that alone is driver-needs-reset
            yield _failed(case, host, failures, story)
    elif on_listed_cards:
        yield _logged(case, host, on_listed_cards)
    elif code := _hardware_code(case):
        title = "the driver reports a hardware error that it cannot correct"
        evidence = [f"{with_number(case.vendor, code)}.", *_where_it_looked(host)]
        yield Finding(title, evidence, machine.consequences(case), fix=_fix(case, None))
    yield from _own_mistake(case, host)


def _working(case: Case) -> set[str]:
    """NVML is asked afresh, so it has the last word."""
    answered = case.kernel["monitor"] and machine.nvml_status(case) is None
    listed = machine.nvml_gpus(case) if answered else case.lead.gpus
    return {pci_address(gpu["pci"]) for gpu in listed if gpu["pci"] and not gpu["error"]}


def card_failures(case: Case) -> list[CardFailure]:
    host = case.kernel["host"]
    if not host:
        return []
    good, found = _working(case), _unlisted(case, host)
    # A container sees the host's whole bus, and other people's cards are none of its business.
    if not case.target.container or not (machine.has_gpu_node(host) or host["adapters"]):
        silent = host["boot"]["silent_cards"] if host["boot"] else []
        events = (entry.event for entry in kernel_log.entries(host) if entry.this_boot)
        gone = [event.pci for event in events if event.number == _FALLEN_OFF]
        others = _of_other_jobs(host)
        for pci in [*map(pci_address, silent), *filter(None, gone)]:
            if pci not in good | others and (good or not case.gpu_within_reach):
                found.setdefault(pci, "no longer answers on the PCI bus")
    failures = [CardFailure(pci, state) for pci, state in found.items()]
    return failures or [CardFailure(None, state) for state in _errors(case)]


def _errors(case: Case) -> list[str]:
    failed = (gpu for gpu in machine.nvml_gpus(case) if machine.card_status(gpu) in CARD_ERRORS)
    return [f'gives the error "{gpu["error"]}"' for gpu in failed]


def _of_other_jobs(host: Host) -> set[str]:
    closed = (a for a in host["adapters"] if device_nodes.open_error(host, a["node"]) in REFUSALS)
    return {pci_address(adapter["address"]) for adapter in closed}


def _unlisted(case: Case, host: Host) -> dict[str, str]:
    """Cards that the module has taken on, whose nodes are ours, and that still do not show."""
    nvml, good, errors = case.kernel["monitor"], _working(case), _errors(case)
    nameless = any(not gpu["pci"] and not gpu["error"] for gpu in machine.nvml_gpus(case))
    nvml_looked = nvml and machine.nvml_status(case) in (None, Status.CARD_LOST) and not nameless
    logged = {it.event.pci for it in kernel_log.entries(host) if it.is_fault and it.this_boot}
    nodes, others = machine.node_names(host), _of_other_jobs(host)
    own_dev = case.target.container or not any(map(vendors.is_card_node, nodes))
    found = {}
    for adapter in host["adapters"]:
        pci, error = pci_address(adapter["address"]), device_nodes.open_error(host, adapter["node"])
        present = adapter["node"] in nodes
        if pci in good | others or not (present or (pci in logged and not own_dev)):
            continue
        if error == "EIO":
            found[pci] = f"cannot be started: opening /dev/{adapter['node']} gives an I/O error"
        elif nvml_looked and errors:
            found[pci] = errors[0]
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
        and not device_nodes.refused(host)
    )


def _hardware_code(case: Case) -> int | None:
    codes = [machine.cuda_code(case), *(w["code"] for w in smoke_tests.ended_in(case, "error"))]
    return next((code for code in codes if case.vendor.status(code) is Status.HARDWARE_ERROR), None)


def _when(entry: LoggedEvent, host: Host) -> str:
    stamp = entry.event.time
    if stamp and stamp.startswith("[") and entry.moment and host["logs"]:  # seconds since boot
        stamp = f"{kernel_log.local_time(entry.moment, host['logs']):%Y-%m-%d %H:%M:%S}"
    return (f" at {stamp}" if stamp else "") + ("" if entry.this_boot else ", before the last boot")


def _told(story: Sequence[LoggedEvent], host: Host) -> list[str]:
    first, *later = story
    event = first.event
    party = "the hardware" if event.meaning.blame == "hardware" else "the driver or its firmware"
    said = [
        f"The first to fail was {event.pci or 'a card'}{_when(first, host)}: "
        f"{event.label}, {event.meaning.name} ({first.source})."
    ]
    if event.number is not None:
        said.append(f"That is a fault of {party}, not of a program.")
    cards_by_label: dict[str, list[str]] = {}
    for other in (entry.event for entry in later):
        if (other.label, other.pci) != (event.label, event.pci):
            label = f"{other.label} ({other.meaning.name})"
            cards_by_label.setdefault(label, []).append(other.pci or "a card")
    sequels = [f"{label} on {listed(cards, 3)}" for label, cards in cards_by_label.items()]
    return said + ([f"These errors followed: {'; '.join(sequels[:4])}."] if sequels else [])


def _where_it_looked(host: Host) -> list[str]:
    sources = host["logs"]["sources"] if host["logs"] else []
    read = [source["source"] for source in sources if not source["unavailable"]]
    closed = [f"{s['source']} ({s['unavailable']})" for s in sources if s["unavailable"]]
    said = [f"No fault is recorded in {listed(read, joint='or')}."] if read else []
    if closed:
        said.append(f"The reason may be in a log that is unavailable: {listed(closed)}.")
    return said or ["The reason is unavailable, because Linux's kernel log was not found."]


def _fix(case: Case, pci: str | None, listed_still: bool = False) -> Remedy:
    who = "Tell the admin, and run elsewhere meanwhile. " if case.target.scheduler else ""
    where = " on the host" if case.target.container else ""
    reset = [Command.RESET_GPU(gpu=f"{pci}.0")] if pci and listed_still else []
    then = "reset the card or reboot" if reset else "switch the machine off and on"
    return by_admin(
        f"{who}Have an admin{where} save the logs with the commands below, then {then}. If the "
        "fault returns, check the card's power, cooling and seating, or have it replaced.",
        [Command.KERNEL_LOG, Command.BUG_REPORT, *reset],
    )


def _failed(
    case: Case, host: Host, failures: list[CardFailure], story: list[LoggedEvent]
) -> Finding:
    first = next((f for e in story for f in failures if f.pci == e.event.pci), failures[0])
    left = len(_working(case))
    name = f"the GPU at {first.pci}" if first.pci else "a GPU"
    title = f"{name} has failed"
    if len(failures) > 1:
        title = f"{len(failures)} GPUs have failed" + (f", {name} first" if story else "")
    evidence = _told(story, host) if story else _where_it_looked(host)
    evidence.append(f"The card{f' at {first.pci}' if first.pci else ''} {first.state}.")
    if len(failures) > 1 and not story:
        evidence.append(
            f"The failed cards are {listed((f.pci or 'unnamed' for f in failures), 8)}."
        )
    cards = {failure.pci for failure in failures}
    own = [e.event for e in kernel_log.entries(host) if e.event.meaning.blame == "application"]
    if labels := [event.label for event in own if event.pci in cards]:
        evidence.append(
            f"The log also has errors that programs cause themselves ({listed(labels, 3)})."
        )
    explains = case.symptoms & {Symptom(Kind.LOST), Symptom(Kind.REFUSED)}
    if explains or _context_refused(case):
        explains |= machine.deep_symptoms(case)
    if machine.lacks_gpu(case) and _leaves_nothing(case, host, left, len(failures)):
        explains |= machine.consequences(case)
        evidence += machine.answers(case)
    elif left:
        evidence.append(f"The driver still lists {count(left, 'other GPU')}.")
    fix = _fix(case, first.pci)
    if story and all(entry.event.number is None for entry in story):
        # With no Xid, the card may be sound and the driver or the BIOS may not suit it.
        complaint = kernel_log.complaint(host)
        evidence += [complaint.evidence] if complaint else []
        other = complaint.remedy if complaint else _NEVER_WORKED
        fix = fix.after(f"{other} Otherwise,")
    return Finding(title, evidence, explains, fix=fix)


def _leaves_nothing(case: Case, host: Host, left: int, failed: int) -> bool:
    """One dead card can make cuInit fail for all, and it renumbers the others."""
    if not left:
        return True
    code = machine.cuda_status(case)
    if code is Status.NO_DEVICE and nvidia.MASK in case.kernel["variables"]:
        first = case.kernel["variables"][nvidia.MASK].split(",")[0].strip()
        uuids = [gpu["uuid"] or "" for gpu in machine.nvml_gpus(case)]
        if first.startswith("GPU-"):
            return not any(uuid.startswith(first) for uuid in uuids)
        return first.isdecimal() and len(first) < 5 and left <= int(first) < left + failed
    return _could_be_the_card(case, host)


def _could_be_the_card(case: Case, host: Host) -> bool:
    """CUDA fails, and not in a way that has a plainer cause."""
    status = machine.cuda_status(case)
    plainer = (Status.STUB, Status.FABRIC_NOT_READY, Status.SHARING_REFUSED, *machine.MISMATCHES)
    masked = status is Status.NO_DEVICE and nvidia.MASK in case.kernel["variables"]
    has_uvm = machine.UVM in machine.node_names(host) and not device_nodes.open_error(
        host, machine.UVM
    )
    usages = [gpu.get("usage") for gpu in machine.nvml_gpus(case)]
    empty_mig = any(usage and usage["mig_instances"] == 0 for usage in usages)
    return status not in (None, *plainer) and has_uvm and not (masked or empty_mig)


def _context_refused(case: Case) -> bool:
    taken = Symptom(Kind.BUSY) in case.symptoms
    return not taken and any(
        smoke_test["name"] == ""
        and case.vendor.status(smoke_test["code"]) is not Status.OUT_OF_MEMORY
        for smoke_test in smoke_tests.ended_in(case, "error")
    )


def _logged(case: Case, host: Host, story: list[LoggedEvent]) -> Finding:
    """The card is still listed, as after a memory error or a hung firmware."""
    first, evidence = story[0].event, _told(story, host)
    explains = machine.deep_symptoms(case) if _context_refused(case) else frozenset()
    if machine.lacks_gpu(case) and _could_be_the_card(case, host):
        explains = machine.consequences(case)
        evidence += machine.answers(case)
    elif not explains:
        evidence.append(
            "The driver still lists the card. If the card has been reset since, the fault is over."
        )
    title = f"the GPU at {first.pci} has reported a fault ({first.label})"
    return Finding(title, evidence, explains, fix=_fix(case, first.pci, listed_still=True))


def _own_mistake(case: Case, host: Host) -> Iterator[Finding]:
    """Other programs' mistakes are of no interest here. The log's pids are the host's."""
    if case.target.container or case.target.pid is None:
        return
    for entry in kernel_log.entries(host):
        event, blame = entry.event, entry.event.meaning.blame
        if entry.this_boot and event.pid == case.target.pid and blame == "application":
            yield Finding(
                f"this kernel's own GPU code caused an error ({event.label}), and the card is not "
                "at fault",
                [f"{event.label}{_when(entry, host)}: {event.meaning.name}."],
                severity="note",
                fix=Remedy(
                    f"Look in your GPU code for a bad index or pointer. {advice.RESTART.text}"
                ),
            )
            return
