"""What the machine has, whatever the environment: cards, kernel module and device nodes."""

from __future__ import annotations

import os
import re
import stat
from typing import TYPE_CHECKING, Literal

from ...runtime import files

if TYPE_CHECKING:
    from ....model.facts import Adapter, Card, Host, Node


PCI = "/sys/bus/pci/devices"
_ADAPTERS = "/proc/driver/nvidia/gpus"
_NVIDIA = "0x10de"
_OTHER_VENDORS = {"0x1002": "AMD", "0x8086": "Intel"}
_DISPLAY_CLASS, _SWITCH_CLASS = "0x03", "0x0680"
# dxg is WSL2's. nvmap, nvhost and nvgpu are Jetson's.
_NODES = re.compile(r"nvidia(ctl|-uvm|\d+)|dxg|nvmap|nvhost-ctrl-gpu")
_JETSON_NODE = "nvgpu/igpu0/ctrl"
_UNMAPPED = 65534  # the owner that a user namespace shows for one that it does not know
_GVISOR_BUILD = "#1 SMP Sun Jan 10 15:06:54 PST 2016"  # the date that its uname always gives


def value(*path: str) -> str:
    return (files.text(os.path.join(*path), 1 << 16) or "").strip()


def field(text: str, name: str) -> str:
    """From the `Name: value` lines that /proc uses."""
    found = re.search(rf"(?m)^{name}:[ \t]*(.*)$", text)
    return found.group(1).strip() if found else ""


def describe(kernel_pid: int | None = None) -> Host:
    """Only reads and stats: opening a node would start its card, which can take seconds."""
    cards: list[Card] = []
    others, switches = set(), 0
    for address in files.names_in(PCI):
        kind = value(PCI, address, "class")
        if not kind.startswith((_DISPLAY_CLASS, _SWITCH_CLASS)):
            continue
        vendor, link = value(PCI, address, "vendor"), os.path.join(PCI, address, "driver")
        if kind.startswith(_SWITCH_CLASS):
            switches += vendor == _NVIDIA
        elif vendor == _NVIDIA:
            driver = os.path.basename(os.readlink(link)) if os.path.islink(link) else None
            device = value(PCI, address, "device")
            cards.append({"address": address, "device": device, "driver": driver})
        elif vendor in _OTHER_VENDORS:
            others.add(_OTHER_VENDORS[vendor])
    banner = re.search(r"\s(\d+\.\d+[.\d]*)\s", value("/proc/driver/nvidia/version"))
    kernel = f"/proc/{kernel_pid or 'self'}"
    nodes = _nodes(kernel)
    modules_visible = os.path.isdir("/sys/module/nvidia")
    return {
        "cards": cards if os.access(PCI, os.R_OK) else None,
        "other_vendors": sorted(others),
        "switches": switches,
        "kind": _kind({node["name"] for node in nodes}, bool(cards)),
        "windows_driver": os.path.exists("/usr/lib/wsl/lib/libcuda.so.1"),
        "module_version": value("/sys/module/nvidia/version")
        or (banner and banner.group(1))
        or None,
        "uvm_loaded": os.path.isdir("/sys/module/nvidia_uvm") if modules_visible else None,
        "adapters": _adapters(),
        "nodes": nodes,
        "shares_cgroup": value(kernel, "cgroup") in ("", value("/proc/self/cgroup")),
        "logs": None,
        "access": None,
        "boot": None,
    }


def _kind(nodes: set[str], has_cards: bool) -> Literal["plain", "wsl1", "wsl2", "jetson", "gvisor"]:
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
        text = value(_ADAPTERS, address, "information")
        minor = field(text, "Device Minor")
        if "Yes" not in (field(text, "GPU Excluded"), field(text, "Blacklisted")):
            node = f"nvidia{minor}" if minor.isdigit() else None
            found.append({"address": address.lower(), "node": node})
    return found


def _nodes(kernel: str) -> list[Node]:
    ours = {os.getegid(), *os.getgroups()}
    status = value(kernel, "status")
    numbers = field(status, "Gid").split()[-1:] + field(status, "Groups").split()
    theirs = {int(number) for number in numbers} or ours
    found: list[Node] = []
    for name in [*filter(_NODES.fullmatch, files.names_in("/dev")), _JETSON_NODE]:
        try:
            facts = os.stat(f"/dev/{name}")
        except OSError:
            continue
        found.append(
            {
                "name": name,
                "mode": stat.S_IMODE(facts.st_mode),
                "uid": facts.st_uid,
                "gid": facts.st_gid,
                "major": os.major(facts.st_rdev) if stat.S_ISCHR(facts.st_mode) else None,
                "allowed": _mode_allows(facts, ours),
                "allowed_to_kernel": _mode_allows(facts, ours if _has_acl(name) else theirs),
            }
        )
    return found


def _has_acl(name: str) -> bool:
    """A desktop lets in whoever sits at it this way, whatever their groups."""
    try:
        return "system.posix_acl_access" in os.listxattr(f"/dev/{name}")
    except OSError:
        return False


def _mode_allows(facts: os.stat_result, groups: set[int]) -> bool:
    """os.access would also ask SELinux and the cgroup, which are to be told apart from the mode."""
    user = os.geteuid()
    if user == 0 and _UNMAPPED not in (facts.st_uid, facts.st_gid):
        return True
    shift = 6 if facts.st_uid == user else 3 if facts.st_gid in groups else 0
    return facts.st_mode >> shift & 0o6 == 0o6
