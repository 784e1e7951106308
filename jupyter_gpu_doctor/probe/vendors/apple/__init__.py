"""Apple's GPUs, which are checked by asking each package."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from ...runtime import workers
from ..vendor import HostInspection, Vendor

if TYPE_CHECKING:
    from ....model.facts import Mac

_DISGUISED = "10.16"  # what any later macOS tells a program that was built for an earlier one


def describe() -> Mac:
    import platform

    version, system = platform.mac_ver()[0], os.uname()
    return {
        "version": version if version not in ("", _DISGUISED) else None,
        # Rosetta changes the processor's name, and leaves the name of the kernel's build.
        "translated": system.machine == "x86_64" and "ARM64" in system.version,
    }


class MacInspection(HostInspection):
    def finish(self) -> None:
        workers.fact(describe(), "mac")


VENDOR = Vendor(
    name="apple",
    maker="Apple",
    api="Metal",
    is_present=lambda: sys.platform == "darwin",
    platforms=("darwin",),
    device="mps",
    device_test="backends.mps.is_available",
    inspect_host=lambda request: MacInspection(),
)
