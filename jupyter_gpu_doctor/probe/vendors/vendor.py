"""What the doctor has to know of a maker of GPUs."""

from __future__ import annotations

import ctypes
import os
import sys
from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import TYPE_CHECKING, Callable, Mapping, NamedTuple, Sequence

from ..loaders import names

if TYPE_CHECKING:
    from mmap import mmap

    from ...model.facts import Framework, Gpu, Listing, ObserveRequest, Toolkit


class Status(Enum):
    """What a number from the driver or the monitoring library means."""

    NO_DEVICE = auto()
    NOT_INITIALIZED = auto()
    STUB = auto()
    MISMATCH = auto()  # the library and the kernel module refuse each other
    COMPAT_REFUSED = auto()  # a newer library, on a card that does not allow one
    FABRIC_NOT_READY = auto()
    SHARING_REFUSED = auto()  # by a server through which processes share the GPU
    UNAVAILABLE = auto()
    OUT_OF_MEMORY = auto()
    SYSTEM_CALL_FAILED = auto()
    SYMBOL_NOT_FOUND = auto()
    HARDWARE_ERROR = auto()
    UNKNOWN_ERROR = auto()
    CARD_LOST = auto()
    CARD_NEEDS_RESET = auto()
    CARD_UNREACHABLE = auto()
    OTHER = auto()


ASKED_IN_VAIN = -1  # stands for a status where a package was asked, and raised
CARD_ERRORS = (Status.CARD_LOST, Status.CARD_NEEDS_RESET, Status.CARD_UNREACHABLE)


class Family(NamedTuple):
    """A library, in all its versions. Its name also covers those that start with it."""

    name: str
    wheel: str | None = None
    conda: str | None = None
    symbol_prefix: str | None = None  # of its functions, where that is not its own name
    snake_case: bool = False
    companions: Sequence[str] = ()  # what it opens later, by name alone


class DeviceCode(NamedTuple):
    """What a native file holds that runs on the GPU itself."""

    architectures: list[str]
    toolkit_version: str | None


class Driver(ABC):
    """A loaded driver library. `announce` hears of each call before it is made."""

    @abstractmethod
    def initialise(self) -> int:
        """The status."""

    @abstractmethod
    def listing(self, initialise: bool = True) -> Listing: ...

    @abstractmethod
    def create_context(self) -> tuple[int, str] | None:
        """The status and its wording, where that fails."""


class LoadedDriver(Driver):
    """One with a C interface in CUDA's manner, where each call returns a status."""

    _NOT_FOUND = 500

    def __init__(self, handle: int, announce: Callable[[str], None]) -> None:
        self._library = ctypes.CDLL("kernel32" if sys.platform == "win32" else None)
        self._library._handle = handle
        self._announce = announce

    def call(self, name: str, *arguments: object) -> int:
        function = getattr(self._library, name, None)  # old drivers and stubs lack some
        if function is None:
            return self._NOT_FOUND
        self._announce(name)
        return int(function(*arguments))

    @abstractmethod
    def error_name(self, code: int) -> str: ...

    def first_failure(self, *calls: tuple[object, ...]) -> tuple[int, str] | None:
        """Each call is a name and its arguments."""
        for name, *arguments in calls:
            code = self.call(str(name), *arguments)
            if code:
                self._announce = lambda call: None  # the failed call stays the last step
                return code, f"{name} returns {code} ({self.error_name(code)})"
        return None


def _no_driver(handle: int, announce: Callable[[str], None]) -> Driver:
    raise TypeError("this maker's GPUs are checked by asking the packages")


class Monitor(NamedTuple):
    """A second list of the GPUs, which no mask affects."""

    name: str
    tool: str  # the command that shows it
    library: str | None  # None where it is read from files
    statuses: Mapping[int, Status]
    listing: Callable[[ObserveRequest], Listing]  # from the probe's request


class HostInspection:
    """Reports the fact `host`, for a vendor whose rules read one."""

    def begin(self) -> dict[str, Callable[[], None]]:
        """Workers to run beside the driver's, whose facts stand even if the driver hangs."""
        return {}

    def hear(self, worker: str, listing: Listing | None) -> None:
        """Called in the worker "compute" or "monitor", with its answer."""

    def finish(self) -> None:
        """Called once all workers have ended."""


class Folders(NamedTuple):
    """Patterns for where copies of the libraries may lie."""

    well_known: Sequence[str] = ()
    in_wheels: Sequence[str] = ()  # under an entry of sys.path
    in_software_trees: Sequence[str] = ()
    last_in_prefixes: Sequence[str] = ()  # under an environment, and second to all well-known ones


def _is_among(library: str, families: Sequence[str]) -> bool:
    return names.family(library).lower().startswith(tuple(map(str.lower, families)))


class Vendor(NamedTuple):
    name: str  # of its folders, here and under rules/
    maker: str
    api: str
    is_present: Callable[[], bool] = lambda: False  # by any other sign than a card on the bus
    pci_id: str | None = None
    pci_classes: tuple[str, ...] = ("0x03",)
    models: str = ""  # a pattern for the device ids of the cards that its usual builds can use
    platforms: Sequence[str] = ("linux",)  # on which its GPUs are checked
    device: str = "cuda"  # what PyTorch calls them, and its function that says if one is there
    device_test: str = "cuda.is_available"
    # The library through which programs reach the GPU. With none, each package is asked instead.
    driver: str = ""
    # Its other names, the newest first, where it comes with each toolkit or build and not with the
    # machine's driver. Then a package is judged by its own copy alone.
    driver_versions: Sequence[str] = ()
    open_driver: Callable[[int, Callable[[str], None]], Driver] = _no_driver  # handle, `announce`
    first_call: str = "its first call"
    statuses: Mapping[int, Status] = {}
    libraries: Sequence[Family] = ()
    mask: str = ""  # the variable that hides GPUs
    # Where there are several: all of them, the one that confines the others first. And from the
    # variables and the monitor's GPUs, the one that leaves none, with those that it was offered.
    layered_masks: Sequence[str] = ()
    mask_at_fault: Callable[
        [Mapping[str, str], Sequence[Gpu]], tuple[str, Sequence[Gpu]] | None
    ] = lambda variables, gpus: None
    overrides: Sequence[str] = ()  # other variables that change which GPUs there seem to be
    id_prefixes: tuple[str, ...] = ()  # of a mask's entries that are no numbers
    toolkit_homes: Sequence[str] = ()  # variables that name a toolkit's folder
    variables: Sequence[str] = ()  # all of its own that may enter a report, in order
    runtime: str | None = None  # the family whose version tells which toolkit a folder holds
    numbered_as_the_toolkit: Sequence[str] = ()  # families whose version is the toolkit's
    extras: tuple[str, ...] = ()  # families that a package does its usual work without
    code_section: str | None = None  # of a native file, and the reader of its span
    read_device_code: Callable[[mmap, int, int], DeviceCode | None] = lambda data, start, end: None
    # From a handle of that library, in a fork: the status with which it failed to start.
    runtime_failure: Callable[[int], int | None] = lambda handle: None
    fork_rejection: int | None = None  # the driver's status in a fork that follows its failure
    lookalikes: tuple[str, ...] = ()  # others' libraries that start as one of ours does
    folders: Folders = Folders()
    # What a DLL opens once it is called, by its name and by whether it holds a text.
    opened_later: Callable[[str, Callable[[bytes], bool]], Sequence[str]] = lambda name, has: ()
    wheels: str = ""  # a pattern for the distributions that bring its libraries
    card_nodes: str = ""  # a pattern for the names in /dev that belong to one card each
    control_node: str = ""  # that every use of a GPU opens
    context_node: str | None = None  # a process that has a context has this mapped
    log_commands: Sequence[str] = ()  # for an admin, after a crash or a hang
    monitor: Monitor | None = None
    inspect_host: Callable[[ObserveRequest], HostInspection] = lambda request: HostInspection()
    find_toolkits: Callable[[], list[Toolkit]] = list
    driver_is_too_old: Callable[[Framework, Listing], bool] = lambda build, listing: False
    lacks_code_for: Callable[[Framework, Gpu], bool] = lambda build, gpu: False

    def status(self, code: int | None) -> Status | None:
        return None if code is None else self.statuses.get(code, Status.OTHER)

    def monitor_status(self, code: int | None) -> Status | None:
        known = self.monitor.statuses if self.monitor else {}
        return None if code is None else known.get(code, Status.OTHER)

    @property
    def driver_libraries(self) -> list[str]:
        """Those that come with the driver, and from no package."""
        own = (not self.driver_versions and self.driver, self.monitor and self.monitor.library)
        return [name for name in own if name]

    @property
    def driver_names(self) -> list[str]:
        return [*self.driver_versions, self.driver]

    @property
    def masks(self) -> list[str]:
        return [name for name in self.layered_masks or [self.mask] if name]

    @property
    def label(self) -> str:
        return f"{self.maker} {self.api}"

    def family(self, library: str) -> Family | None:
        name = names.family(library).lower()
        return next((it for it in self.libraries if it.name.lower() == name), None)

    def is_extra(self, library: str) -> bool:
        return _is_among(library, self.extras)

    def owns(self, path: str) -> bool:
        name = os.path.basename(path)
        starts = tuple(family.name for family in self.libraries)
        if names.is_dll(name):
            is_listed = _is_among(name, starts) and not _is_among(name, self.lookalikes)
            return is_listed or name.lower() in self.driver_libraries
        return ".so" in name and name.startswith(starts) and not name.startswith(self.lookalikes)

    def mask_starts_with_no_gpu(self, mask: str) -> bool:
        """Its first entry is neither a number nor an id, and the driver reads no further."""
        first = mask.partition(",")[0].strip()
        return not first[:1].isdecimal() and not first.startswith(self.id_prefixes)
