"""What the doctor has to know of a package."""

from __future__ import annotations

import sys
from types import GetSetDescriptorType, MemberDescriptorType
from typing import TYPE_CHECKING, Any, Callable, Mapping, NamedTuple, Sequence

from .. import vendors
from ..loaders.searching import Searching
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
    optional: bool = False  # it may well do without these
    searching: Searching = Searching()  # on Windows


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
    vendor: str = (
        vendors.DEFAULT.name
    )  # of a GPU build. Any other vendor also counts for other kinds.
    incidental: bool = False  # nothing suggests that it was installed for the GPU
    conflict: str | None = None
    # The package that does its work. That is judged in its place, or beside it if it has needs
    # or faults of its own.
    engine: str | None = None
    oldest_system: str | None = None  # the release of macOS that its GPU code needs


# The kinds of machine that builds are made for. The first three run Linux.
X86, ARM, JETSON, WINDOWS = "x86_64", "aarch64", "jetson", "win32"
LATEST = (99,)  # the end of a range that has none


class Recipe(NamedTuple):
    """A build to install. Where neither source has one, the remark says what to do."""

    pip: str | None
    conda: str | None
    index_url: str | None = None
    remark: str = ""
    options: Sequence[str] = ()  # pip's, where it has to be compiled
    beside: Sequence[str] = ()  # what pip must install with it
    beside_in_conda: Sequence[str] = ()  # and conda, where its own recipe leaves the build open
    # What it suits. Both ends of a range count.
    cuda: tuple[int, ...] = (11,)  # the oldest that the driver may be for
    gpus: tuple[tuple[int, ...], tuple[int, ...]] = ((3, 5), LATEST)
    pythons: tuple[tuple[int, ...], tuple[int, ...]] = ((3, 7), LATEST)
    hosts: Sequence[str] = (X86, ARM, WINDOWS)


class BuildRequirements(NamedTuple):
    """What a build must suit."""

    cuda: tuple[int, ...]  # the newest CUDA that both the driver and the GPUs can run
    capability: tuple[int, ...]  # of the oldest GPU
    python: tuple[int, ...]
    platform: str
    keep: str | None  # the release to stay with, if it has such a build
    machine: str = X86  # the processor, or JETSON
    engine: str | None = None  # the release of the framework that an add-on must go with

    @property
    def host(self) -> str:
        return self.machine if self.platform == "linux" else self.platform

    @property
    def compile_for_this_gpu(self) -> str:
        """pip's option for CMake. The code has PTX too, and so runs on any newer GPU."""
        architecture = "".join(map(str, self.capability))
        return f"--config-settings=cmake.define.CMAKE_CUDA_ARCHITECTURES={architecture}"

    def first_of(self, title: str, *recipes: Recipe) -> Recipe | None:
        """The first that suits. None where the driver or the GPU is what stands in the way."""
        here = [recipe for recipe in recipes if self.host in recipe.hosts]
        runs = [
            r for r in here if r.cuda <= self.cuda and r.gpus[0] <= self.capability <= r.gpus[1]
        ]
        for recipe in runs:
            if recipe.pythons[0] <= self.python <= recipe.pythons[1]:
                return recipe
        if runs:
            return Recipe(
                None, None, remark=for_another_python(f"CUDA build of {title}", self.python, runs)
            )
        if self.host == JETSON:
            remark = (
                f"The usual builds of {title} are not for this Jetson. Install the one that is "
                "made for your release of JetPack, or use NVIDIA's container for it."
            )
            return Recipe(None, None, remark=remark)
        if self.platform == "linux" and not here:
            remark = (
                f"{title} has no wheel with CUDA for this processor ({self.machine}). Use a "
                "container that has it, or compile it for CUDA."
            )
            return Recipe(None, None, remark=remark)
        return None


def for_another_python(build: str, python: tuple[int, ...], recipes: Sequence[Recipe]) -> str:
    newest = max(recipe.pythons[1] for recipe in recipes)
    if python > newest:
        wanted = "{}.{} or older".format(*newest)
    else:
        wanted = "{}.{} or newer".format(*min(recipe.pythons[0] for recipe in recipes))
    return (
        f"The {build} for this machine needs Python {wanted}, and the kernel "
        "has {}.{}. Install it in a new environment with such a Python.".format(*python)
    )


def cudnn_for(needs: BuildRequirements) -> list[str]:
    """From 9.11 it has no code for the GPUs before Turing, and pip would take the newest."""
    return ["nvidia-cudnn-cu12<9.11"] if needs.capability < (7, 5) else []


def classes_of(kind: type) -> tuple[type, ...]:
    """Its bases and itself. `issubclass` and plain attributes would run a metaclass's code."""
    found: tuple[type, ...] = vars(type)["__mro__"].__get__(kind)
    return found


def attribute_slot(kind: type) -> Any:
    """The built-in descriptor of its objects' `__dict__`, if they have one."""
    for base in classes_of(kind):
        slot = vars(type)["__dict__"].__get__(base).get("__dict__")
        if type(slot) is GetSetDescriptorType or type(slot) is MemberDescriptorType:
            return slot
    return None


class KernelView(NamedTuple):
    """What a package's hooks may read and change, inside a running kernel."""

    modules: Mapping[str, str]  # the imported packages, and their folders
    environ: dict[str, str]
    cells: Sequence[str]
    has_driver: bool = False  # the kernel has loaded it

    @staticmethod
    def names_in(holder: object) -> dict[str, Any]:
        """An object's own attributes, without running any code of its class."""
        slot = attribute_slot(type(holder))
        found = slot.__get__(holder) if slot else None
        return found if type(found) is dict else {}

    def value(self, module: str, name: str) -> Any:
        return self.names_in(sys.modules.get(module)).get(name)


class KernelState(NamedTuple):
    switched_off_by: str | None = None  # the call or the setting
    gave_up: bool = False  # it stays on the CPU for as long as this kernel lives


class Placement(NamedTuple):
    """Where one model computes. In `line`, NAME stands for the model's variable."""

    on_cpu: bool
    advice: str
    line: str
    parameters: int | None = None
    engine: str | None = None  # the package that computes it, if not its own
    # What else to type where the model's HOLDER has a `device` of its own, as a pipeline has.
    for_its_holder: str = ""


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
    smoke_test: str | None
    companions: str = ""  # a pattern for the distributions that must be of the same build
    # Python that leaves its own number of GPUs in `gpus`, and may leave their names in `names`.
    counting: str | None = None
    other_recipes: Mapping[str, Recipe] = {}  # by vendor, where `recipe` is for the default one
    variables: Sequence[str] = ()  # those of its own that may enter a report
    cpu_settings: Mapping[str, str] = {}  # variables that keep it on the CPU, and a sentence on how
    compiling: Compiling = Compiling()
    brings_wheels: bool = False  # a plain install of it has the vendor's libraries
    # What to install for its `with_toolkit` on one machine. Nothing, where that cannot be had.
    toolkit_for: Callable[[str, BuildRequirements], Sequence[str]] = lambda wanted, needs: [wanted]
    wheel_loader: str | None = None  # the call without which it does not find those wheels
    is_gpu_distribution: Callable[[str, str], bool] = _is_named_for_gpu  # by name and version
    # Inside a kernel. Where its import may be another package's doing, `meant_import` gives the
    # module that the user's own code must name, or None if there is no doubt.
    meant_import: Callable[[str, KernelView], str | None] = lambda folder, kernel: None
    kernel_state: Callable[[KernelView], KernelState] = lambda kernel: KernelState()
    # Its classes of models, as (module, name), and where an object of one computes, if that shows.
    # `placement` must run none of the user's code, and must not start the driver.
    model_classes: Sequence[tuple[str, str]] = ()
    placement: Callable[[Any, KernelView], Placement | None] = lambda model, kernel: None
    usually_cpu: bool = False  # most who import it mean it for the CPU
    # Python that sets `built` to whether it has GPU support, for where its files do not tell.
    question: str | None = None
    # Where asking could start the driver: a function that says, in a copy of the kernel, whether
    # it has given up on the GPU. None where there is no need to ask. The flag says that the driver
    # is loaded and has not started.
    question_for_copy: Callable[[KernelView, bool], Callable[[], bool] | None] = lambda *_: None
