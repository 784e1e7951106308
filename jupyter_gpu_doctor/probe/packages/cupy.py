"""CuPy. From 13 on it lists GPUs with the driver alone, and loads the rest on first use."""

from __future__ import annotations

import os
import re
import sys
from itertools import islice
from typing import Callable, Sequence

from ..loaders import names
from ..loaders.searching import Asking, Searching
from ..loaders.system import SYSTEM, gpu_needs
from ..runtime import files
from ..runtime.files import along, assigned, extension
from ..vendors import amd, nvidia
from ..vendors.nvidia import cuda
from . import compilers, distributions
from .compilers import Compiling, Spot
from .package import (
    ARM,
    JETSON,
    LATEST,
    WINDOWS,
    X86,
    BuildRequirements,
    KernelView,
    Load,
    Package,
    PackageFiles,
    Recipe,
)

_PACKAGES = r"(amd-)?cupy(-cuda\d+x?|-rocm[\d-]+)?"
_HOMES = ("CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME")
_API, _BINDINGS = "cupy_backends/cuda/api", "cupy_backends/cuda/libs"
_LAZY_SINCE = (13,)
_PATHFINDER_SINCE = (14,)


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    site = os.path.dirname(folder)
    version = assigned(os.path.join(folder, "_version.py"), "__version__")
    owners = [owner["name"] for owner in distributions.owners(folder, _PACKAGES) if owner["intact"]]
    runtime = extension(os.path.join(site, _API), "runtime")
    if any("rocm" in name or "amd" in name for name in owners) or _links_hip(runtime):
        return _for_rocm(version, [*runtime, *extension(os.path.join(site, _API), "driver")])
    wheel = files.text(os.path.join(folder, ".data/_wheel.json")) or ""
    toolkit_version = "".join(re.findall(r'"cuda": *"(\d+(?:\.\d+)?)', wheel)[:1]) or None
    found = PackageFiles("gpu", version, toolkit_version=toolkit_version)
    if sys.platform != SYSTEM.platform:
        return found
    core = extension(os.path.join(folder, "_core"), "core")
    if not core or version is None:
        return PackageFiles("unreadable", version, "its compiled modules are not where they belong")

    modules = list(core)
    startup = files.text(os.path.join(folder, "cuda/__init__.py")) or ""
    for name in re.findall(r"(?m)^from cupy_backends\.cuda\.libs import (\w+)", startup):
        modules += extension(os.path.join(site, _BINDINGS), name)
    loads = [Load(gpu_needs(path), [path], linked=True) for path in modules if gpu_needs(path)]
    release, major = names.numbers(version), (toolkit_version or "").partition(".")[0]
    is_lazy = major and release >= _LAZY_SINCE
    finds_wheels = bool(major) and release >= _PATHFINDER_SINCE
    tools = [_nvrtc(major, finds_wheels, search_path)] if is_lazy else []
    if sys.platform == "win32":
        from . import dlls

        # A compiler is a DLL like any other here, and CUDA_PATH is often all that it lacks.
        searching = _searching(folder, finds_wheels)
        loads, tools = [dlls.imports_of(modules, searching)], []
        loads += [_nvrtc_dll(major, searching, search_path)] if is_lazy else []
    return found._replace(
        loads=[*loads, Load([nvidia.DRIVER], core)],
        tools=tools,
        with_toolkit=f"cupy-cuda{major}x[ctk]=={version}" if finds_wheels else None,
    )


def _links_hip(modules: Sequence[str]) -> bool:
    linked = (
        name for path in modules if sys.platform == "linux" for name in SYSTEM.needed_by(path)
    )
    return any(map(amd.VENDOR.owns, linked))


def _for_rocm(version: str | None, modules: Sequence[str]) -> PackageFiles:
    """It links the machine's ROCm, and compiles for whichever GPU that finds."""
    found = PackageFiles("gpu", version, vendor=amd.VENDOR.name)
    if not _links_hip(modules):
        return found._replace(build="unreadable", detail="its compiled modules do not link HIP")
    loads = [Load(gpu_needs(path), [path], linked=True) for path in modules if gpu_needs(path)]
    hip = (name for load in loads for name in load.names if names.family(name) == amd.HIP)
    return found._replace(loads=loads, toolkit_version=names.version(next(hip, "")) or None)


def loads_of(module: str, search_path: Sequence[str]) -> list[Load]:
    """What importing one of its lazy modules takes, in the releases that leave it to the loader."""
    for file in along(search_path, "cupy/_version.py")[:1]:
        if names.numbers(assigned(file, "__version__") or "") < _PATHFINDER_SINCE:
            home = os.path.join(os.path.dirname(os.path.dirname(file)), _BINDINGS)
            how = _searching(os.path.dirname(file), False) if os.name == "nt" else Searching()
            paths = extension(home, module)
            return [Load(gpu_needs(path), [path], linked=True, searching=how) for path in paths]
    return []


def _searching(folder: str, finds_wheels: bool) -> Searching:
    """Before 14, it adds the toolkit of CUDA_PATH, or else that of the nvcc on PATH."""
    from . import dlls

    if finds_wheels:
        return Searching(added=dlls.bundles(folder))
    nvcc = (entry for entry in files.on_path() if files.existing(entry, "nvcc.exe"))
    has_home = os.path.exists(os.environ.get("CUDA_PATH", ""))
    toolkit = dlls.in_toolkit() if has_home else list(islice(nvcc, 1))
    own = files.existing(folder, os.path.join(".data", "lib"))
    return Searching(Asking.PYTHON, [*own, *toolkit], home="CUDA_PATH")


def _nvrtc_dll(major: str, searching: Searching, search_path: Sequence[str]) -> Load:
    """From 14, cuda-pathfinder tries wheels and conda, then LoadLibrary, then the toolkit."""
    from . import dlls

    name = f"nvrtc64_{'112' if major == '11' else major + '0'}_0.dll"
    if searching.home:
        return Load([name], searching=searching)
    early = along(search_path, rf"nvidia\cu{major}\bin\x86_64", r"nvidia\cuda_nvrtc\bin")
    in_conda = compilers.under(["CONDA_PREFIX"], "Library")
    early += along([spot.path for spot in in_conda], r"bin\x64", "bin")
    late = dlls.in_toolkit() or dlls.in_toolkit("CUDA_HOME")
    return Load([name], before=along(early, name)[:1], rescue=along(late, name)[:1])


def _nvrtc(major: str, finds_wheels: bool, search_path: Sequence[str]) -> compilers.Tool:
    """It compiles every kernel with this."""
    soname = "libnvrtc.so." + ("11.2" if major == "11" else major)
    spots = []
    if finds_wheels:
        wheels = along(search_path, f"nvidia/cu{major}/lib", "nvidia/cuda_nvrtc/lib")
        spots = [Spot(os.path.join(folder, soname)) for folder in wheels]
        for inner in ("lib", "lib64"):
            spots += compilers.under(_HOMES, f"{inner}/{soname}")
    return compilers.Tool("NVRTC", spots, [soname])


def recipe(needs: BuildRequirements) -> Recipe | None:
    """A Jetson has its CUDA from JetPack."""
    is_jetson, hosts = needs.host == JETSON, (X86, ARM, JETSON, WINDOWS)
    extra = "[ctk]" if needs.python >= (3, 10) and not is_jetson else ""
    conda, recent = None if is_jetson else "cupy", ((3, 9), LATEST)
    return needs.first_of(
        "CuPy",
        Recipe(f"cupy-cuda13x{extra}", conda, cuda=(13,), pythons=recent, hosts=hosts),
        Recipe(f"cupy-cuda12x{extra}", conda, cuda=(12,), hosts=hosts),
        Recipe("cupy-cuda11x", conda, pythons=((3, 7), (3, 13)), hosts=hosts),
    )


def _question_for_copy(kernel: KernelView, unstarted: bool) -> Callable[[], bool] | None:
    """Its runtime is built in, so that only CuPy can ask it."""
    count = kernel.value("cupy_backends.cuda.api.runtime", "getDeviceCount")

    def has_given_up() -> bool:
        try:
            return not count()
        except RuntimeError as error:
            return getattr(error, "status", None) in cuda.FAILED_STARTS

    return has_given_up if count else None


_SMOKE_TEST = """
step("importing cupy")
import cupy

step("listing the GPUs")
cupy.cuda.runtime.getDeviceCount()
step("compiling a kernel")
matrix = cupy.ones((6, 6), "float32") + 0
step("multiplying two matrices")
total = float((matrix @ matrix).sum())
expect("the product", total, 216)
"""

PACKAGE = Package(
    "cupy",
    "CuPy",
    read,
    ("cupy",),
    _PACKAGES,
    recipe,
    _SMOKE_TEST,
    counting="import cupy; gpus = cupy.cuda.runtime.getDeviceCount()",
    other_recipes={
        "amd": Recipe(
            "cupy-rocm-7-0",
            None,
            remark="This build uses the machine's own ROCm 7, which must be installed.",
            pythons=((3, 10), LATEST),
            hosts=[X86],
        )
    },
    compiling=Compiling(
        "CuPy compiles nearly every operation with {}, so the first operation will fail.",
        conda="cuda-nvrtc",
        requirement="cupy-cuda{}x[ctk]>=14",
    ),
    meant_import=lambda folder, kernel: "cupy",
    question_for_copy=_question_for_copy,
)
