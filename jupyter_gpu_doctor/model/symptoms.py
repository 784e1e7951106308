"""What keeps a framework from the GPU, before any rule has said why."""

from enum import Enum
from typing import NamedTuple

from ..probe.vendors.vendor import Vendor


class Kind(str, Enum):
    NO_GPU = "driver"  # the driver lists none
    MONITOR = "monitor"  # the framework needs the vendor's monitoring library, and that fails
    LIBRARY = "library"
    CRASH = "crash"
    SMOKE_TEST = "deep"
    # The GPUs are listed, and cannot be had.
    REFUSED = "device"
    LOST = "lost"
    NODES_CLOSED = "group"
    BUSY = "busy"
    # Of a framework's build or settings.
    INCOMPLETE = "incomplete"
    CPU_BUILD = "build"
    HIDDEN_BUILD = "hidden-build"
    FORCED = "forced"
    OLD_DRIVER = "old-driver"
    ARCHITECTURE = "architecture"
    # A fresh process works, and the running kernel holds an older state.
    STALE_FRAMEWORK = "stale"
    STALE_DRIVER = "stale-driver"
    STALE_PATH = "stale-path"


class Symptom(NamedTuple):
    kind: Kind
    name: str = ""  # of the library, the framework or the worker


NO_GPU_LISTED = Symptom(Kind.NO_GPU)
MONITOR_FAILS = Symptom(Kind.MONITOR)
STALE = (Kind.STALE_FRAMEWORK, Kind.STALE_DRIVER, Kind.STALE_PATH)
# No environment cures these, unless the shell shows that one does.
PERMANENT = (Kind.CPU_BUILD, Kind.INCOMPLETE, Kind.ARCHITECTURE)


def without_gpu(vendor: Vendor) -> frozenset[Symptom]:
    """The two ways to get no GPU at all."""
    return frozenset({NO_GPU_LISTED, Symptom(Kind.LIBRARY, vendor.driver)})
