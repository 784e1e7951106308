"""What a native file holds for a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..vendors.vendor import DeviceCode


class Contents(NamedTuple):
    linked: list[str]
    named: list[str]  # in its text, for opening at run time
    code: DeviceCode | None
