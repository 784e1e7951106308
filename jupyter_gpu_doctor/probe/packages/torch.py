"""PyTorch."""

from __future__ import annotations

import mmap
import os
import re
import sys
from typing import Any, Callable, Sequence

from .. import vendors
from ..loaders import names
from ..loaders.searching import Asking, Searching
from ..loaders.system import SYSTEM, gpu_needs
from ..runtime import files
from ..runtime.files import along, existing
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
    Placement,
    Recipe,
)

INDEX = "https://download.pytorch.org/whl"
_CUDA_LIBRARIES = ("libtorch_cuda.so", "libcaffe2_gpu.so", "libtorch.so")
_ARCHITECTURE_LISTS = {
    b"sm_": rb"sm_\d+[af]?(?: (?:sm|compute)_\d+[af]?)+(?=\0)",
    b"gfx": rb"gfx[\w:+-]+(?: gfx[\w:+-]+)+(?=\0)",
}
_MPS_NEEDS = rb"The MPS backend is supported on [mM]acOS (\d+\.\d+)"
_MAX_SCAN = 128 << 20


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    source = files.text(os.path.join(folder, "version.py")) or ""
    values = dict(re.findall(r"""(?m)^(\w+)[^=\n]*= *['"]?([^'"\s]+)""", source))
    version, toolkit_version = values.get("__version__"), values.get("cuda")
    if values.get("hip", "None") != "None":
        return _for_rocm(folder, search_path, version, values["hip"])
    if values.get("xpu", "None") != "None" or "+xpu" in (version or ""):
        return PackageFiles("gpu", version, vendor="intel")
    if toolkit_version is None:
        return PackageFiles("unreadable", version, "its version.py does not say how it was built")
    if toolkit_version == "None":
        return (
            _for_a_mac(folder, version)
            if sys.platform == "darwin"
            else PackageFiles("cpu", version)
        )
    toolkit_version = ".".join(toolkit_version.split(".")[:2])
    found = PackageFiles("gpu", version, toolkit_version=toolkit_version)
    if sys.platform == "win32":
        return _on_windows(found, folder, search_path)
    if sys.platform != "linux":
        return found

    # An editable install may keep the libraries apart from the sources.
    homes = [os.path.join(folder, "lib"), *along(search_path, "torch/lib")]
    own = next((home for home in homes if existing(home, *_CUDA_LIBRARIES)), homes[0])
    # conda-forge has them in the environment's lib folder, and at most links here.
    main = existing(own, *_CUDA_LIBRARIES) or existing(sys.prefix, "lib/libtorch_cuda.so")
    main = [os.path.realpath(path) if os.path.islink(path) else path for path in main]
    if not main:
        return PackageFiles("unreadable", version, "libtorch_cuda.so is not where it belongs")
    linkers = _own_files(main[0])
    needed = list(dict.fromkeys(name for path in linkers for name in gpu_needs(path)))
    startup = files.text(os.path.join(folder, "__init__.py")) or ""
    wheels = _wheel_files([*needed, "libnvJitLink"], toolkit_version, search_path)
    loads = []
    for path in existing(own, "libtorch_global_deps.so"):
        first = gpu_needs(path)
        rescue = wheels if "_preload_cuda_deps" in startup else []
        loads.append(Load(first, [path], linked=True, rescue=rescue))
    before = wheels if "_preload_cuda_deps(required=False)" in startup else []
    loads.append(Load(needed, main[:1], linked=True, before=before, linkers=linkers))
    return found._replace(
        loads=[load for load in loads if load.names],
        architectures=_architectures(os.path.join(own, "libtorch_python.so")),
    )


def _for_rocm(
    folder: str, search_path: Sequence[str], version: str | None, hip: str
) -> PackageFiles:
    """It has ROCm's libraries beside its own, or preloads AMD's wheels, or uses the system's."""
    from ..vendors import amd

    found = PackageFiles("gpu", version, None, ".".join(hip.split(".")[:2]), vendor="amd")
    if sys.platform != "linux":
        return found
    own = os.path.join(folder, "lib")
    main = existing(own, "libtorch_hip.so") or existing(sys.prefix, "lib/libtorch_hip.so")
    if not main:
        return found._replace(build="unreadable", detail="libtorch_hip.so is not where it belongs")
    linkers = _own_files(main[0])
    needed = list(dict.fromkeys(name for path in linkers for name in gpu_needs(path)))
    sites = search_path if existing(folder, "_rocm_init.py") else ()
    homes = [
        h for site in sites for inner in amd.IN_WHEELS for h in files.matches(f"{site}/{inner}")
    ]
    before = [path for home in homes for path in existing(home, *needed)]
    listed = _architectures(os.path.join(own, "libtorch_python.so"), b"gfx")
    code = None if listed else SYSTEM.contents(main[0], amd.VENDOR).code
    return found._replace(
        loads=[Load(needed, main[:1], linked=True, before=before, linkers=linkers)],
        architectures=code.architectures if code else [it.partition(":")[0] for it in listed],
    )


def _for_a_mac(folder: str, version: str | None) -> PackageFiles:
    """Its library holds the error that it gives on too old a macOS."""
    found, path = PackageFiles("gpu", version, vendor="apple"), f"{folder}/lib/libtorch_cpu.dylib"
    if not os.path.isfile(path) or not os.path.getsize(path):
        return found
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = data.find(_MPS_NEEDS.partition(b"[")[0])
        match = re.match(_MPS_NEEDS, data[at : at + 100])
    return found._replace(oldest_system=match.group(1).decode() if match else None)


def _architectures(path: str, first: bytes = b"sm_") -> list[str]:
    """What torch.cuda.get_arch_list() gives is one string in this file."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return []
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        size = min(len(data), _MAX_SCAN)
        for start, end in ((size // 2, size), (0, size // 2 + 4)):  # it follows the code
            at = data.find(b"\0" + first, start, end)
            while at >= 0:
                match = re.match(_ARCHITECTURE_LISTS[first], data[at + 1 : at + 1024])
                if match:
                    return match.group().decode().split()
                at = data.find(b"\0" + first, at + 1, end)
    return []


def _on_windows(found: PackageFiles, folder: str, search_path: Sequence[str]) -> PackageFiles:
    """It adds these folders, then loads each DLL of its lib folder, where its wheels have CUDA."""
    from . import dlls

    homes = [os.path.join(folder, "lib"), *along(search_path, os.path.join("torch", "lib"))]
    own = next((home for home in homes if existing(home, "torch_python.dll")), homes[0])
    added = [own, *along([sys.exec_prefix, sys.base_exec_prefix], os.path.join("Library", "bin"))]
    added += existing(sys.exec_prefix, "bin")
    main = along(added, "torch_cuda.dll")[:1]
    if not main:
        return PackageFiles("unreadable", found.version, "torch_cuda.dll is not where it belongs")
    programs, cuda = os.getenv("PROGRAMFILES", "C:\\Program Files"), found.toolkit_version or ""
    tracing = os.getenv("NVTOOLSEXT_PATH", rf"{programs}\NVIDIA Corporation\NvToolsExt")
    if not any(name.startswith("cudart64") for it in added for name in files.names_in(it)):
        usual = rf"{programs}\NVIDIA GPU Computing Toolkit\CUDA\v{cuda}"
        added += existing(os.getenv(f"CUDA_PATH_V{cuda.replace('.', '_')}", usual), "bin")
    searching = Searching(Asking.EITHER, [*added, *existing(tracing, r"bin\x64")], on_path=[own])
    beside = [name for name in files.names_in(own) if names.is_dll(name)]
    rest = existing(own, *(name for name in beside if not vendors.is_gpu_library(name)))
    return found._replace(
        loads=[dlls.imports_of(list(dict.fromkeys([*main, *rest])), searching)],
        architectures=_architectures(os.path.join(own, "torch_python.dll")),
    )


def _own_files(path: str) -> list[str]:
    """This file, and those of PyTorch's own that it pulls in."""
    queue = [path]
    for file in queue:
        for name in SYSTEM.needed_by(file):
            if name.startswith(("libtorch", "libc10", "libcaffe2")):
                queue += [p for p in existing(os.path.dirname(path), name) if p not in queue]
    return queue


def _wheel_files(
    needed: Sequence[str], toolkit_version: str, search_path: Sequence[str]
) -> list[str]:
    """For each family, the first copy in NVIDIA's wheels along sys.path, of whatever version."""
    families = {names.family(name) for name in needed}
    ours = "cu" + toolkit_version.split(".")[0]
    found: dict[str, str] = {}
    for site in search_path:
        wheels = files.names_in(os.path.join(site, "nvidia"))
        for wheel in [w for w in wheels if not re.fullmatch(r"cu\d+", w)] + [ours]:
            folder = os.path.join(site, "nvidia", wheel, "lib")
            for name in files.names_in(folder):
                if names.family(name) in families and names.version(name):
                    found.setdefault(names.family(name), os.path.join(folder, name))
    return list(found.values())


def recipe(needs: BuildRequirements) -> Recipe | None:
    """Each CUDA version has an index of its own, whose newest release pip picks."""

    def index(tag: str, **suits: Any) -> Recipe:
        conda = None if needs.host == JETSON else "pytorch=*=cuda*"
        return Recipe("torch", conda, f"{INDEX}/{tag}", **suits)

    pcs, recent, to_3_14 = (X86, WINDOWS), ((3, 10), LATEST), ((3, 9), (3, 14))
    return needs.first_of(
        "PyTorch",
        index("cu130", cuda=(13,), gpus=((7, 5), LATEST), pythons=recent, hosts=pcs),
        index("cu130", cuda=(13,), gpus=((8,), LATEST), pythons=recent, hosts=[ARM]),
        index("cu130", cuda=(13,), gpus=((11, 0), (11, 0)), pythons=recent, hosts=[JETSON]),
        # From here on Orin runs the code for cards.
        index("cu132", cuda=(13, 2), gpus=((8, 7), LATEST), pythons=recent, hosts=[JETSON]),
        # These get no more releases, and so no newer Python.
        index("cu128", cuda=(12,), gpus=((10,), LATEST), pythons=to_3_14),
        index("cu126", cuda=(12,), gpus=((5,), (9, 0)), pythons=to_3_14, hosts=pcs),
        index("cu126", cuda=(12,), gpus=((8,), (9, 0)), pythons=((3, 10), (3, 14)), hosts=[ARM]),
        index("cu118", gpus=((3, 7), (9, 0)), pythons=((3, 8), (3, 13)), hosts=pcs),
    )


def _placement(model: Any, kernel: KernelView) -> Placement | None:
    own = kernel.names_in(model)
    if own.get("_trainer") is not None or "_hf_hook" in own:  # Lightning and Accelerate move it
        return None
    layers, queue = {id(model)}, [model]
    weights: dict[int, Any] = {}
    for layer in queue:
        inside = kernel.names_in(layer)
        weights.update((id(it), it) for it in _members(inside, "_parameters"))
        news = [it for it in _members(inside, "_modules") if id(it) not in layers]
        layers.update(map(id, news))
        queue += news
    # By the built-in class, since a subclass of Tensor may be the user's.
    tensor = kernel.value("torch._C", "TensorBase") or kernel.value("torch._C", "_TensorBase")
    with kernel.value("torch._C", "DisableTorchFunction")():
        devices = {tensor.device.__get__(weight).type for weight in weights.values()}
        size = sum(map(tensor.numel, weights.values()))
    if not size or "meta" in devices:
        return None
    advice = "Move the model to the GPU, and each batch of its data too:"
    inputs = "HOLDER.device = next(NAME.parameters()).device"
    line = f'NAME.to("{_device(kernel)}")'
    return Placement(devices == {"cpu"}, advice, line, size, for_its_holder=inputs)


def _device(kernel: KernelView) -> str:
    if kernel.value("torch.version", "xpu"):
        return vendors.named("intel").device
    return vendors.named("apple").device if sys.platform == "darwin" else vendors.DEFAULT.device


def _members(layer: dict[str, Any], key: str) -> list[Any]:
    held = layer.get(key)
    values = dict.values(held) if issubclass(type(held), dict) else ()  # type: ignore[arg-type]
    return [value for value in values if value is not None]


def _question_for_copy(kernel: KernelView, unstarted: bool) -> Callable[[], bool] | None:
    """It counts the GPUs once. Only a fork that is made after that is what it calls a bad one."""
    has_counted = kernel.value("torch._C", "_cuda_isInBadFork")
    count = kernel.value("torch._C", "_cuda_getDeviceCount")
    if not has_counted or not count or kernel.value("torch.cuda", "_initialized"):
        return None
    return lambda: has_counted() and not count()


_SMOKE_TEST = """
step("importing torch")
import torch

step("starting CUDA")
torch.cuda.init()
step("running a convolution")
image, weights = torch.ones(1, 1, 8, 8, device="cuda"), torch.ones(1, 1, 3, 3, device="cuda")
total = torch.nn.functional.conv2d(image, weights).sum().item()
expect("the convolution", total, 324)
"""
_COUNT = """
import sys, torch

if sys.platform == "darwin":
    gpus = int(hasattr(torch.backends, "mps") and torch.backends.mps.is_available())
elif hasattr(torch, "xpu") and torch.xpu.is_available():
    gpus = torch.xpu.device_count()
    names = [torch.xpu.get_device_name(index) for index in range(gpus)]
else:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
"""

PACKAGE = Package(
    "torch",
    "PyTorch",
    read,
    ("torch",),
    "torch",
    recipe,
    _SMOKE_TEST,
    "torch(vision|audio)",
    counting=_COUNT,
    other_recipes={
        "amd": Recipe("torch", None, f"{INDEX}/rocm7.2", pythons=((3, 10), LATEST), hosts=[X86]),
        "intel": Recipe("torch", None, f"{INDEX}/xpu", pythons=((3, 9), LATEST), hosts=[X86]),
    },
    brings_wheels=True,
    model_classes=[("torch.nn.modules.module", "Module")],
    placement=_placement,
    question_for_copy=_question_for_copy,
)
