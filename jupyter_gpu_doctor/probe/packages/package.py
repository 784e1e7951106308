"""What the doctor has to know of a package."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Callable, Mapping, NamedTuple, Sequence

from .. import vendors
from .compilers import Compiling, Tool

if TYPE_CHECKING:
    from ...model.facts import BuildKind


class Load(NamedTuple):
    """Libraries that the framework asks the loader for."""

    names: Sequence[str]
    chain: Sequence[str] = ()  # the file that asks, then the files that loaded it
    linked: bool = False  # by DT_NEEDED, all at once; otherwise by dlopen, one by one
    before: Sequence[str] = ()  # files that it loads by full path first
    rescue: Sequence[str] = ()  # files that it loads by full path after a failure, to try again
    tried: Sequence[str] = ()  # names that it asks for first, and can do without
    instead: Sequence[str] = ()  # names of which any one serves in place of `names`
    linkers: Sequence[str] = ()  # all its files that link against these, if not chain[0] alone


class PackageFiles(NamedTuple):
    """What the files of one installation say. `model.facts.Framework` explains the fields."""

    build: BuildKind
    version: str | None
    detail: str | None = None
    toolkit_version: str | None = None
    loads: Sequence[Load] = ()
    needs_monitor: bool = False
    architectures: Sequence[str] = ()
    cpu_settings: Sequence[str] = ()
    tools: Sequence[Tool] = ()
    mismatch: str | None = None
    with_toolkit: str | None = None
    vendor: str = vendors.DEFAULT.name  # of a GPU build
    incidental: bool = False  # nothing suggests that it was installed for the GPU


class BuildRequirements(NamedTuple):
    """What a build must suit."""

    cuda: tuple[int, ...]  # the newest CUDA that both the driver and the GPUs can run
    capability: tuple[int, ...]  # of the oldest GPU
    python: tuple[int, ...]
    platform: str
    keep: str | None  # the release to stay with, if it has such a build


class Recipe(NamedTuple):
    """A build to install."""

    pip: str
    conda: str
    index_url: str | None = None
    remark: str = ""


class KernelView(NamedTuple):
    """What a package's hooks may read and change, inside a running kernel."""

    modules: Mapping[str, str]  # the imported packages, and their folders
    environ: dict[str, str]
    cells: Sequence[str]

    @staticmethod
    def names_in(holder: object) -> dict[str, Any]:
        """Lazy modules import themselves when touched, so go around their attribute hooks."""
        try:
            return dict(object.__getattribute__(holder, "__dict__"))
        except (AttributeError, TypeError):
            return {}

    def value(self, module: str, name: str) -> Any:
        return self.names_in(sys.modules.get(module)).get(name)


class KernelState(NamedTuple):
    switched_off_by: str | None = None  # the call or the setting
    gave_up: bool = False  # it stays on the CPU for as long as this kernel lives


def _is_named_for_gpu(name: str, version: str) -> bool:
    return any(word in name + version for word in ("gpu", "cuda", "+cu"))


class Package(NamedTuple):
    name: str  # as it is imported
    title: str
    read: Callable[[str, Sequence[str]], PackageFiles]  # from the package's folder and sys.path
    native_folders: Sequence[str]  # a library mapped from one of these shows that it is imported
    distributions: str  # a pattern for those that provide it
    recipe: Callable[[BuildRequirements], Recipe | None]
    # Python that runs a tiny operation on the GPU, or raises. It calls step(text) at each stage,
    # and expect(what, result, wanted) at the end.
    smoke_test: str
    companions: str = ""  # a pattern for the distributions that must be of the same build
    counting: str | None = None  # Python that leaves its own number of GPUs in `gpus`
    variables: Sequence[str] = ()  # those of its own that may enter a report
    cpu_settings: Mapping[str, str] = {}  # variables that keep it on the CPU, and a sentence on how
    compiling: Compiling = Compiling()
    brings_wheels: bool = False  # a plain install of it has the vendor's libraries
    wheel_loader: str | None = None  # the call without which it does not find those wheels
    is_gpu_distribution: Callable[[str, str], bool] = _is_named_for_gpu  # by name and version
    # Inside a kernel. Where its import may be another package's doing, `meant_import` gives the
    # module that the user's own code must name, or None if there is no doubt.
    meant_import: Callable[[str, KernelView], str | None] = lambda folder, kernel: None
    kernel_state: Callable[[KernelView], KernelState] = lambda kernel: KernelState()
