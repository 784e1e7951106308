"""What the machine has of AMD's: cards, the module amdgpu, /dev/kfd and the render nodes."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Callable

from ...runtime import files, workers
from ...runtime.steps import Action
from .. import access, devices
from ..vendor import HostInspection
from . import KFD, PCI_CLASSES, PCI_ID, masks, topology

if TYPE_CHECKING:
    from ....model.facts import Card, Host, ObserveRequest


def _render_nodes(cards: list[Card]) -> list[str]:
    """Other makers' cards have such nodes too. Only where /sys is silent does any of them count."""
    own = [
        name for card in cards for name in files.names_in(f"{devices.PCI}/{card['address']}/drm")
    ]
    return [f"dri/{it}" for it in own or files.names_in("/dev/dri") if it.startswith("renderD")]


def describe(kernel_pid: int | None) -> Host:
    cards = devices.cards(PCI_ID, PCI_CLASSES)
    offered = topology.render_nodes()
    return {
        "cards": cards if os.access(devices.PCI, os.R_OK) else None,
        "other_vendors": [],
        "switches": 0,
        "kind": "wsl2" if os.path.exists("/dev/dxg") else "plain",
        "windows_driver": False,
        "module_version": None,  # the one that comes with Linux has none
        "uvm_loaded": None,
        "adapters": [{"address": at, "node": name} for name, at in offered.items()],
        "nodes": devices.nodes([*(offered or _render_nodes(cards)), KFD], kernel_pid),
        "shares_cgroup": devices.shares_cgroup(kernel_pid),
        "logs": None,
        "access": None,
        "boot": None,
    }


class AmdInspection(HostInspection):
    """Without a ROCm build there is no HIP to ask, so the nodes and masks are judged apart."""

    def __init__(self, request: ObserveRequest) -> None:
        self._kernel_pid = request["kernel_pid"] if request["is_kernel"] else None

    def begin(self) -> dict[str, Callable[[], None]]:
        workers.step(Action.LOOK_AT, "the devices")
        found = describe(self._kernel_pid)
        workers.fact(found, "host")
        return {} if found["kind"] == "wsl2" else {"nodes": partial(_try_nodes, found)}


def _try_nodes(found: Host) -> None:
    errors = access.read(found["nodes"])["errors"]
    opened = {name for name, error in errors.items() if error is None}
    is_masked = masks.at_fault(os.environ, topology.gpus()) is not None
    workers.fact(KFD not in opened or len(opened) < 2 or is_masked, "leaves_no_gpu")
