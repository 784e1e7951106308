"""The registry of GPU makers. One check is about the GPUs of one of them."""

from __future__ import annotations

import re
import sys
from functools import lru_cache
from typing import TYPE_CHECKING

from . import amd, apple, devices, intel, nvidia
from .vendor import Vendor

if TYPE_CHECKING:
    from ...model.facts import AnyCard, WindowsCard

VENDORS: tuple[Vendor, ...] = (nvidia.VENDOR, amd.VENDOR, intel.VENDOR, apple.VENDOR)
DEFAULT = VENDORS[0]
_checked = DEFAULT


def named(name: str) -> Vendor:
    return next(vendor for vendor in VENDORS if vendor.name == name)


def of_this_machine() -> Vendor:
    """The first whose hardware is here. With none, the default's rules say what is missing."""
    if sys.platform == "win32":
        from . import windows_cards

        return on_windows(windows_cards.describe() or []) or DEFAULT
    present = (v for v in VENDORS if v.is_present() or any(c["computes"] for c in _cards_of(v)))
    return next(present, DEFAULT)


def on_windows(cards: list[WindowsCard]) -> Vendor | None:
    """The first that is checked there, and whose usual builds can use one of these cards."""
    for vendor in VENDORS:
        own = (card["device"] for card in cards if card["maker"] == vendor.maker)
        if "win32" in vendor.platforms and any(re.match(vendor.models, it) for it in own):
            return vendor
    return None


def cards() -> list[AnyCard]:
    return [card for vendor in VENDORS for card in _cards_of(vendor)]


def _cards_of(vendor: Vendor) -> list[AnyCard]:
    return [
        {**card, "vendor": vendor.name, "computes": bool(re.match(vendor.models, card["device"]))}
        for card in devices.cards(vendor.pci_id, vendor.pci_classes)
    ]


def prefer(name: str) -> None:
    """For the rest of this probe: which part counts, of a package that has several makers' code."""
    global _checked
    _checked = named(name)


def by_preference() -> list[Vendor]:
    return sorted(VENDORS, key=lambda vendor: vendor is not _checked)


@lru_cache(1024)  # libraries all need the same few others
def owner_of(library: str) -> Vendor | None:
    return next((vendor for vendor in VENDORS if vendor.libraries and vendor.owns(library)), None)


def is_gpu_library(path: str) -> bool:
    return owner_of(path) is not None


def is_card_node(name: str) -> bool:
    return any(re.fullmatch(vendor.card_nodes, name) for vendor in VENDORS)
