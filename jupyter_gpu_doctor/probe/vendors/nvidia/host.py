"""What the machine has, whatever the environment: cards, kernel modules and device nodes."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Callable, Sequence

from ...runtime import files, workers
from ...runtime.steps import Action
from .. import devices
from ..devices import PCI, value
from ..vendor import HostInspection
from . import kernel_log

if TYPE_CHECKING:
    from ....model import facts
    from ....model.facts import Access, Adapter, Boot, Host, HostKind, Listing, Node

_ADAPTERS = "/proc/driver/nvidia/gpus"
PCI_ID = "0x10de"
_OTHER_VENDORS = {"0x1002": "AMD", "0x8086": "Intel"}
# dxg is WSL2's. nvmap, nvhost and nvgpu are Jetson's.
_NODES = re.compile(r"nvidia(ctl|-uvm|\d+)|dxg|nvmap|nvhost-ctrl-gpu")
_JETSON_NODE = "nvgpu/igpu0/ctrl"
_GVISOR_BUILD = "#1 SMP Sun Jan 10 15:06:54 PST 2016"  # the date that its uname always gives
_NOT_GRANTED = ("EPERM", "EACCES")
_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_MODULE_FILE = r"(?m)(?:^|/)nvidia(?:[-_](?:current|tesla|open|\d+))*\.ko[.\w]*:"
_MODPROBE_FOLDERS = ("/etc/modprobe.d", "/run/modprobe.d", "/lib/modprobe.d")
_BLOCKS = r"\s*(blacklist\s+nvidia|alias\s+nvidia\s+off|install\s+nvidia\s+\S*/(false|true))\s*$"
_BLOCKS_AT_BOOT = r"blacklist=(\S*,)?nvidia(,|\s|$)"
_FABRIC_MISMATCH = rb"driver interface version ([\d.]+) don't match"


def describe(kernel_pid: int | None = None) -> Host:
    """Only reads and stats: opening a node would start its card, which can take seconds."""
    cards = devices.cards(PCI_ID)
    others = [name for number, name in _OTHER_VENDORS.items() if devices.cards(number)]
    banner = re.search(r"\s(\d+\.\d+[.\d]*)\s", value("/proc/driver/nvidia/version"))
    names = [*filter(_NODES.fullmatch, files.names_in("/dev")), _JETSON_NODE]
    nodes = devices.nodes(names, kernel_pid)
    modules_visible = os.path.isdir("/sys/module/nvidia")
    return {
        "cards": cards if os.access(PCI, os.R_OK) else None,
        "other_vendors": others,
        "switches": len(devices.cards(PCI_ID, (devices.BRIDGES,))),
        "kind": _kind({node["name"] for node in nodes}, bool(cards)),
        "windows_driver": os.path.exists("/usr/lib/wsl/lib/libcuda.so.1"),
        "module_version": value("/sys/module/nvidia/version") or (banner[1] if banner else None),
        "uvm_loaded": os.path.isdir("/sys/module/nvidia_uvm") if modules_visible else None,
        "adapters": _adapters(),
        "nodes": nodes,
        "shares_cgroup": devices.shares_cgroup(kernel_pid),
        "logs": None,
        "access": None,
        "boot": None,
    }


def is_present() -> bool:
    """By signs that need no look at the bus. Run as root, the library creates nvidiactl anyway."""
    nodes = [name for name in files.names_in("/dev") if _NODES.fullmatch(name)]
    return bool({*nodes} - {"nvidiactl", "nvidia-uvm"}) or os.path.exists(f"/dev/{_JETSON_NODE}")


def _kind(nodes: set[str], has_cards: bool) -> HostKind:
    system = os.uname()
    release = value("/proc/sys/kernel/osrelease") or system.release
    if release.endswith("-Microsoft"):
        return "wsl1"
    if "microsoft" in release or "dxg" in nodes:
        return "wsl2"
    if not has_cards and ("WSL_DISTRO_NAME" in os.environ or os.path.isdir("/usr/lib/wsl/lib")):
        return "wsl2"  # on a kernel that the user built
    tegra = "tegra" in release or os.path.exists("/etc/nv_tegra_release")
    if tegra or nodes & {"nvmap", "nvhost-ctrl-gpu", _JETSON_NODE}:
        return "jetson"
    return "gvisor" if system.version == _GVISOR_BUILD or "gvisor" in release else "plain"


def _adapters() -> list[Adapter]:
    found: list[Adapter] = []
    for address in files.names_in(_ADAPTERS):
        said = files.fields(f"{_ADAPTERS}/{address}/information")
        minor = said.get("Device Minor", "")
        if "Yes" not in (said.get("GPU Excluded"), said.get("Blacklisted")):
            node = f"nvidia{minor}" if minor.isdigit() else None
            found.append({"address": address.lower(), "node": node})
    return found


class NvidiaInspection(HostInspection):
    def __init__(self, request: facts.ObserveRequest) -> None:
        self._is_kernel: bool = request["is_kernel"]
        self._kernel_pid: int | None = request["kernel_pid"] if self._is_kernel else None
        self._reading, self._writing = os.pipe()  # the workers are processes of their own
        os.set_blocking(self._reading, False)
        os.set_blocking(self._writing, False)

    def begin(self) -> dict[str, Callable[[], None]]:
        workers.step(Action.LOOK_AT, "the devices")
        found = describe(self._kernel_pid)
        workers.fact(found, "host")
        wanted = self._is_kernel and (found["cards"] or found["module_version"])
        return {"kernel log": partial(_read_logs, thorough=False)} if wanted else {}

    def hear(self, worker: str, listing: Listing | None) -> None:
        working = [gpu for gpu in (listing["gpus"] if listing else ()) if not gpu["error"]]
        words = [worker, *(gpu["pci"] or "" for gpu in working)] if working else []
        with suppress(BlockingIOError):
            os.write(self._writing, " ".join([*words, ""]).encode())

    def finish(self) -> None:
        workers.step(Action.LOOK_AT, "the devices")
        found = describe(self._kernel_pid)  # again: the driver creates its nodes on first use
        for key, fact in found.items():
            if key != "logs":
                workers.fact(fact, "host", key)
        if not self._is_kernel:
            return
        heard: set[str] = set()
        with suppress(BlockingIOError):
            heard = set(os.read(self._reading, 1 << 16).decode().split())
        workers.step(Action.OTHER)
        nodes = found["nodes"]
        if "compute" not in heard or any(n["allowed"] != n["allowed_to_kernel"] for n in nodes):
            access, boot = partial(_read_access, nodes), partial(_read_boot, found)
            workers.run({"nodes": access, "modules": boot, "kernel log": _read_logs})
            return
        unlisted = {a["node"] for a in found["adapters"] if a["address"] not in heard}
        nodes = [node for node in nodes if node["name"] in unlisted]
        if nodes and "monitor" in heard:
            workers.run({"nodes": partial(_look_into_some, found, nodes)})


def _look_into_some(found: Host, nodes: list[Node]) -> None:
    """A job's cgroup refuses the other jobs' cards, which is no reason to search the logs."""
    if any(error not in _NOT_GRANTED for error in _read_access(nodes)["errors"].values()):
        _read_boot(found)
        _read_logs()


def _read_logs(thorough: bool = True) -> None:
    workers.fact(kernel_log.describe(thorough), "host", "logs")


def _read_access(nodes: Sequence[Node]) -> Access:
    from .. import access  # a healthy check has no use for it

    return access.read(nodes)


def _read_boot(found: Host) -> None:
    workers.step(Action.READ, "about the kernel's modules")
    cards, releases = found["cards"] or [], files.names_in("/lib/modules")
    uvm = re.search(r"(?m)^ *(\d+) nvidia-uvm$", value("/proc/devices"))
    secure_boot = value(_SECURE_BOOT)  # four bytes of attributes, then the flag
    boot: Boot = {
        "release": os.uname().release,
        "built_for": [*filter(_has_module, releases)] if releases else None,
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
    workers.fact(boot, "host", "boot")


def _has_module(release: str) -> bool:
    top = f"/lib/modules/{release}"
    if re.search(_MODULE_FILE, files.text(f"{top}/modules.dep", 8 << 20) or ""):
        return True
    folders = ("updates/dkms", "extra", "extra/nvidia", "kernel/drivers/video")
    found = (name for folder in folders for name in files.names_in(f"{top}/{folder}"))
    return any(re.match(_MODULE_FILE, name + ":") for name in found)


def _blocks() -> list[str]:
    at_boot = re.search(_BLOCKS_AT_BOOT, value("/proc/cmdline"))
    found = ["the kernel's command line"] if at_boot else []
    for folder in _MODPROBE_FOLDERS:
        for name in files.names_in(folder):
            lines = (files.text(f"{folder}/{name}") or "").splitlines()
            numbers = [number for number, line in enumerate(lines, 1) if re.match(_BLOCKS, line)]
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
    versions = re.findall(_FABRIC_MISMATCH, end)
    return versions[-1].decode() if versions else None
