"""Short wordings of facts, shared by findings and by the comparison."""

import os
from collections import Counter
from collections.abc import Sequence

from ..probe import vendors
from ..probe.runtime.steps import worded
from ..probe.vendors.vendor import ASKED_IN_VAIN, Status, Vendor
from .assess import Subject
from .facts import Gpu, Holder, Library, Listing, Outsider
from .text import listed

# Follows a ✓ that was reached from outside the kernel.
LOOK_INSIDE = "If your notebook still runs on the CPU, run %gpudoctor in one of its cells."
_RULES = {"cache": "ld.so.cache", "default": "system folder", "unknown": "found by the loader"}
# Each completes "CUDA ...".
_STATUSES = {
    Status.NO_DEVICE: "finds no GPU",
    Status.NOT_INITIALIZED: "cannot start",
    Status.STUB: "reaches only a stand-in for the driver",
    Status.MISMATCH: "finds that the driver's parts are of different versions",
    Status.COMPAT_REFUSED: "may not use a newer driver library on this card",
    Status.FABRIC_NOT_READY: "is waiting for the links between the GPUs",
    Status.SHARING_REFUSED: "is turned away by the server that shares out the GPU",
    Status.UNAVAILABLE: "finds the GPU busy or unavailable",
    Status.OUT_OF_MEMORY: "finds no free memory on the GPU",
    Status.SYSTEM_CALL_FAILED: "is refused a call by the operating system",
    Status.SYMBOL_NOT_FOUND: "lacks a function of the driver",
    Status.HARDWARE_ERROR: "reports a hardware error",
    Status.UNKNOWN_ERROR: "fails without saying why",
}


def rule_name(rule: str) -> str:
    return _RULES.get(rule, rule)


def gpu_names(gpus: Sequence[Gpu]) -> str:
    models = Counter(gpu["name"] or "unnamed GPU" for gpu in gpus)
    return listed(name if number == 1 else f"{number} x {name}" for name, number in models.items())


def memory(mebibytes: int) -> str:
    return f"{mebibytes / 1024:.1f} GB" if mebibytes >= 1024 else f"{mebibytes} MB"


def holder_name(holder: Holder) -> str:
    if holder["notebook"]:
        return f"the kernel of {holder['notebook']}"
    return "a Jupyter kernel" if holder["is_kernel"] else holder["name"] or ""


def failed_call(listing: Listing) -> str:
    if listing["code"] is None:
        return "no GPU is listed"
    if listing["code"] == ASKED_IN_VAIN:
        return f"{listing['call']} says: {listing['error']}"
    return f"{listing['call']} returns {listing['code']} ({listing['error']})"


def status(vendor: Vendor, code: int | None) -> str:
    """What a number from the driver says, in words."""
    return f"{vendor.api} {_STATUSES.get(vendor.status(code) or Status.NO_DEVICE, 'fails')}"


def with_number(vendor: Vendor, code: int | None) -> str:
    return f"{status(vendor, code)} (error {code})"


def driver_answer(vendor: Vendor, listing: Listing) -> str:
    return f"{status(vendor, listing['code'])}: {failed_call(listing)}."


def library_state(library: Library | None) -> str:
    if library is None:
        return "not needed"
    if library["path"] is None:
        return "not found"
    where = f"{os.path.dirname(library['path'])}  ({rule_name(library['rule'] or 'unknown')})"
    if library["problem"] == "damaged":
        return f"{library['error']}: {where}"
    if library["problem"]:
        return f"does not load: {where}"
    return f"stub: {where}" if library["stub"] else where


def open_to(other: Outsider) -> str:
    if other["uid"] is None:
        return f"{other['place']} can be changed by {other['name']}"
    return f"{other['place']} belongs to {other['name']}"


def trouble(subject: Subject) -> str:
    """In a few words, what stands between it and the GPU."""
    if subject.usable is None:
        return f"unknown, since {subject.unknown}"
    if subject.usable:
        listed_one = subject.compute and not subject.is_program
        return "can use the GPU" if listed_one else "finds its libraries"
    if subject.obstacles:
        return subject.obstacles[0]
    if subject.failed:
        return f"cannot load {listed((library['name'] for library in subject.failed), 2)}"
    for failure in subject.failures:
        if failure["kind"] == "crash":
            return f"crashes in {worded(failure['step'])}"
    if subject.compute and not subject.gpus:
        return f"gets no GPU: {failed_call(subject.compute)}"
    if subject.smoke_test and subject.smoke_test["outcome"] != "ok":
        return f"fails at {worded(subject.smoke_test['step'])}"
    return "cannot use the GPU"


def libraries(found: Sequence[Library]) -> str:
    """A lone library by its name, and several by their number."""
    name, vendor = found[0]["name"], vendors.owner_of(found[0]["name"])
    if len(found) > 1 and vendor and all(vendor.owns(item["name"]) for item in found):
        return f"{len(found)} {vendor.api} libraries"
    if len(found) > 1:
        return f"{len(found)} libraries"
    if vendor and name in vendor.driver_libraries:
        return f"the {vendor.maker} driver's library {name}"
    return f"the {vendor.api} library {name}" if vendor else f"the library {name}"
