"""The registry of GPU makers. One check is about the GPUs of one of them."""

from __future__ import annotations

import re

from . import nvidia
from .vendor import Vendor

VENDORS: tuple[Vendor, ...] = (nvidia.VENDOR,)
DEFAULT = VENDORS[0]


def named(name: str) -> Vendor:
    return next(vendor for vendor in VENDORS if vendor.name == name)


def of_this_machine() -> Vendor:
    """The first whose hardware is here. With none, the default's rules say what is missing."""
    others = [vendor for vendor in VENDORS[1:] if vendor.is_present()]
    return others[0] if others and not DEFAULT.is_present() else DEFAULT


def owner_of(library: str) -> Vendor | None:
    return next((vendor for vendor in VENDORS if vendor.owns(library)), None)


def is_gpu_library(path: str) -> bool:
    return owner_of(path) is not None


def is_card_node(name: str) -> bool:
    return any(re.fullmatch(vendor.card_nodes, name) for vendor in VENDORS)
