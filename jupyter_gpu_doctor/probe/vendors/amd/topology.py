"""The GPUs that amdgpu offers for computing, as /sys lists them. No mask affects that."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from ...runtime import files
from ..devices import PCI, value

if TYPE_CHECKING:
    from ....model.facts import Gpu, Listing, ObserveRequest

_NODES = "/sys/class/kfd/kfd/topology/nodes"


def _properties() -> list[dict[str, int]]:
    """Processors are nodes too. A GPU that a cgroup refuses has no readable properties."""
    numbers = sorted(filter(str.isdecimal, files.names_in(_NODES)), key=int)
    texts = (value(_NODES, number, "properties") for number in numbers)
    found = ({k: int(v) for k, v in re.findall(r"(?m)^(\w+) (\d{1,20})$", it)} for it in texts)
    return [node for node in found if node.get("simd_count")]


def _address(node: dict[str, int]) -> str:
    place = node.get("location_id", 0)
    return f"{node.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"


def _render_node(node: dict[str, int]) -> str:
    return f"dri/renderD{node.get('drm_render_minor', 0)}"


def render_nodes() -> dict[str, str]:
    """By its name under /dev, the address of each one's card."""
    return {_render_node(node): _address(node) for node in _properties()}


def gpus() -> list[Gpu]:
    """The runtime passes over those whose node is not there, before it numbers the rest."""
    present = (node for node in _properties() if os.path.exists(f"/dev/{_render_node(node)}"))
    return [_gpu(index, node) for index, node in enumerate(present)]


def _gpu(index: int, node: dict[str, int]) -> Gpu:
    number, unique = node.get("gfx_target_version"), node.get("unique_id")
    target = f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}" if number else None
    return {
        "index": index,
        "name": value(PCI, _address(node), "product_name") or f"AMD {target or 'GPU'}",
        "uuid": f"GPU-{unique:016x}" if unique else None,
        "pci": _address(node),
        "capability": target,
        "error": None,
    }


def listing(request: ObserveRequest) -> Listing:
    return {"gpus": gpus(), "version": None, "call": None, "code": None, "error": None}
