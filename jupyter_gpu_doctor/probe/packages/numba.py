"""Numba's CUDA target: the one built in, or NVIDIA's numba-cuda, which takes its place."""

from __future__ import annotations

import os
import re
import sys
from typing import Sequence

from ..runtime import files
from ..runtime.files import along, assigned, existing
from ..vendors import nvidia
from . import compilers, distributions
from .compilers import LIBDEVICE, Compiling, Spot, Tool
from .package import (
    LATEST,
    BuildRequirements,
    KernelState,
    KernelView,
    Load,
    Package,
    PackageFiles,
    Recipe,
)

_SWITCHES = {
    "NUMBA_DISABLE_CUDA": "With this setting, Numba does not load the driver.",
    "NUMBA_ENABLE_CUDASIM": "With this setting, Numba imitates a GPU in Python, slowly.",
}
_HOMES = ("CUDA_HOME", "CUDA_PATH")


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    version = assigned(os.path.join(folder, "_version.py"), "version")
    separate = along(search_path, "numba_cuda/numba/cuda/__init__.py")
    settings = [name for name in _SWITCHES if _is_on(os.environ.get(name, ""))]
    # Most copies are there for the CPU's sake, as another package's dependency.
    incidental = not separate
    if sys.platform == "darwin" or not (separate or existing(folder, "cuda/cudadrv")):
        return PackageFiles("cpu", version, incidental=incidental)
    bindings = [d for site in search_path for d in distributions.matching(site, "cuda-bindings")]
    major = bindings[0].version.partition(".")[0] if separate and bindings else None
    found = PackageFiles("gpu", version, None, major, cpu_settings=settings, incidental=incidental)
    if sys.platform != "linux":
        return found
    chosen = [] if separate else [os.environ.get("NUMBA_CUDA_DRIVER", "")]
    # It prefers the name without a version, which is also that of the toolkit's stub.
    loads = [Load([nvidia.DRIVER], before=list(filter(None, chosen)), tried=["libcuda.so"])]
    at_import = files.text(separate[0].replace("__init__.py", "debuginfo.py")) if major else None
    if "getLocalRuntimeVersion" in (at_import or ""):
        loads.append(_runtime(f"libcudart.so.{major}", search_path))
    with_toolkit = f"numba-cuda[cu{major}]" if major else None
    tools = _tools(search_path if separate else None)
    return found._replace(loads=loads, tools=tools, with_toolkit=with_toolkit)


def _is_on(value: str) -> bool:
    """Of anything but a number Numba warns, and keeps its default."""
    return bool(re.fullmatch(r"[-+]?0*[1-9]\d*", value.strip()))


def _runtime(soname: str, sites: Sequence[str]) -> Load:
    """As cuda-pathfinder finds it, which takes either version."""
    either = ["libcudart.so.13", "libcudart.so.12"]
    folders = along(sites, "nvidia/cu13/lib", "nvidia/cuda_runtime/lib")
    for inner in ("lib", "lib64"):
        folders += [spot.path for spot in compilers.under(("CONDA_PREFIX", *_HOMES), inner)]
    copies = [path for folder in folders for path in existing(folder, *either)]
    return Load([soname], before=copies[:1], instead=either)


def _tools(sites: Sequence[str] | None) -> list[Tool]:
    """Without NVVM, cuda.is_available() is false. Only numba-cuda looks in pip's wheels."""
    wheels = along(sites or (), "nvidia/cuda_nvcc", "nvidia/cu13")
    roots = [sys.prefix, *wheels, "/usr/local/cuda"]

    def spots(*inner: str) -> list[Spot]:
        fixed = [Spot(os.path.join(root, path)) for root in roots for path in inner]
        return fixed + [spot for path in inner for spot in compilers.under(_HOMES, path)]

    nvvm = spots("nvvm/lib64/libnvvm.so*", "lib/libnvvm.so*")
    libdevice = spots(LIBDEVICE, "lib/libdevice.10.bc")
    debian = Spot("/usr/lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc")
    return [
        Tool("NVVM", nvvm, ["libnvvm.so", "libnvvm.so.4"]),
        Tool("libdevice", [*libdevice, debian]),
    ]


def recipe(needs: BuildRequirements) -> Recipe | None:
    wanted = f"numba-cuda[cu{min(needs.cuda[0], 13)}]"
    build = Recipe(wanted, "numba-cuda", cuda=(12,), pythons=((3, 9), LATEST))
    return needs.first_of("Numba", build)


def _meant_import(folder: str, kernel: KernelView) -> str:
    """Numba alone is for the CPU."""
    mentioned = any("cuda" in cell and "numba" in cell for cell in kernel.cells)
    return "numba" if mentioned and "numba.cuda" in sys.modules else "numba.cuda"


def _kernel_state(kernel: KernelView) -> KernelState:
    if "numba.cuda.simulator_init" in sys.modules:
        return KernelState("numba.config's ENABLE_CUDASIM", gave_up=True)
    driver = kernel.names_in(kernel.value("numba.cuda.cudadrv.driver", "driver"))
    error = driver.get("initialization_error")
    if "NUMBA_DISABLE_CUDA" in (error or ""):
        return KernelState("numba.config's DISABLE_CUDA", gave_up=True)
    return KernelState(gave_up=error is not None)


_SMOKE_TEST = """
step("importing numba.cuda")
import numpy
from numba import config, cuda

if config.ENABLE_CUDASIM:
    raise RuntimeError("Numba runs its CUDA simulator, on the CPU")
step("listing the GPUs")
len(cuda.gpus)

@cuda.jit
def add_one(values):
    values[cuda.threadIdx.x] += 1

step("compiling and running a kernel")
values = cuda.to_device(numpy.zeros(32, "float32"))
add_one[1, 32](values)
total = values.copy_to_host().sum()
expect("the kernel", total, 32)
"""

PACKAGE = Package(
    "numba",
    "Numba",
    read,
    ("numba/cuda", "numba_cuda"),
    "numba",
    recipe,
    _SMOKE_TEST,
    "numba-cuda",
    counting="from numba import cuda; gpus = len(cuda.gpus)",
    variables=["NUMBA_CUDA_DRIVER"],
    cpu_settings=_SWITCHES,
    compiling=Compiling(
        "Numba cannot compile GPU code without {}, and cuda.is_available() may be False.",
        "CUDA_HOME to its folder",
        requirement="numba-cuda[cu{}]",
        optional=True,
    ),
    meant_import=_meant_import,
    kernel_state=_kernel_state,
)
