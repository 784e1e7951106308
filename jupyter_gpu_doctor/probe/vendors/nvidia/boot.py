"""Why NVIDIA's modules may not have loaded, or may have stopped working."""

from __future__ import annotations

import os
import re
import time
from typing import TYPE_CHECKING, Sequence

from ...runtime import files
from . import kernel_log
from .host import PCI, value

if TYPE_CHECKING:
    from ....model.facts import Boot, Card


_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_MODULE_FILE = re.compile(r"(?m)(?:^|/)nvidia(?:[-_](?:current|tesla|open|\d+))*\.ko[.\w]*:")
_MODPROBE_FOLDERS = ("/etc/modprobe.d", "/run/modprobe.d", "/lib/modprobe.d")
_BLOCKS = re.compile(
    r"\s*(blacklist\s+nvidia|alias\s+nvidia\s+off|install\s+nvidia\s+\S*/(false|true))\s*$"
)
_BLOCKS_AT_BOOT = re.compile(r"blacklist=(\S*,)?nvidia(,|\s|$)")
_FABRIC_MISMATCH = re.compile(rb"driver interface version ([\d.]+) don't match")


def describe(cards: Sequence[Card]) -> Boot:
    uvm = re.search(r"(?m)^ *(\d+) nvidia-uvm$", value("/proc/devices"))
    secure_boot = value(_SECURE_BOOT)  # four bytes of attributes, then the flag
    return {
        "release": os.uname().release,
        "built_for": _kernels_with_the_module(),
        "secure_boot": secure_boot.endswith("\x01") if secure_boot else None,
        "blocked_by": _blocks(),
        "uvm_major": int(uvm.group(1)) if uvm else None,
        "uses_hmm": "Open Kernel Module" in value("/proc/driver/nvidia/version")
        and value("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm") not in ("Y", "1"),
        "has_slept": _has_slept(),
        "silent_cards": [card["address"] for card in cards if _is_silent(card["address"])],
        "fabric_manager_runs": any(
            value("/proc", pid, "comm").startswith("nv-fabricman")
            for pid in filter(str.isdigit, files.names_in("/proc"))
        ),
        "fabric_manager_version": _mismatched_fabric_manager(),
    }


def _kernels_with_the_module() -> list[str] | None:
    releases = files.names_in("/lib/modules")
    return [release for release in releases if _has_module(release)] if releases else None


def _has_module(release: str) -> bool:
    top = f"/lib/modules/{release}"
    if _MODULE_FILE.search(files.text(f"{top}/modules.dep", 8 << 20) or ""):
        return True
    folders = ("updates/dkms", "extra", "extra/nvidia", "kernel/drivers/video")
    found = (name for folder in folders for name in files.names_in(f"{top}/{folder}"))
    return any(_MODULE_FILE.match(name + ":") for name in found)


def _blocks() -> list[str]:
    found = ["the kernel's command line"] if _BLOCKS_AT_BOOT.search(value("/proc/cmdline")) else []
    for folder in _MODPROBE_FOLDERS:
        for name in files.names_in(folder):
            lines = (files.text(f"{folder}/{name}") or "").splitlines()
            numbers = [number for number, line in enumerate(lines, 1) if _BLOCKS.match(line)]
            if numbers and name.endswith(".conf"):
                found.append(f"{folder}/{name}:{numbers[0]}")
    return found


def _has_slept() -> bool:
    """Of these two clocks, only the first runs during a suspend."""
    asleep = time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()
    return asleep > 2 or value("/sys/power/suspend_stats/success") not in ("", "0")


def _is_silent(address: str) -> bool:
    """A read that no device answers gives all ones. A virtual function's ids alone do that too."""
    try:
        with open(f"{PCI}/{address}/config", "rb", buffering=0) as config:
            return config.read(16) == b"\xff" * 16
    except OSError:
        return False


def _mismatched_fabric_manager() -> str | None:
    try:
        end = b"".join(kernel_log.tail("/var/log/fabricmanager.log", 1 << 12))
    except OSError:
        return None
    versions = _FABRIC_MISMATCH.findall(end)
    return versions[-1].decode() if versions else None
