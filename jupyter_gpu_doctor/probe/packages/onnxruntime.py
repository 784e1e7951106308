"""ONNX Runtime, which loads its CUDA provider when a session first asks for it."""

from __future__ import annotations

import os
import re
import sys
from typing import Any, Sequence

from ..loaders import names
from ..loaders.searching import Asking, Searching
from ..loaders.system import SYSTEM, gpu_needs
from ..runtime.files import assigned, existing, extension
from . import distributions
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
    cudnn_for,
)

_OTHER_BUILDS = {
    "directml": "DirectML",
    "openvino": "OpenVINO",
    "rocm": "AMD ROCm",
    "migraphx": "AMD ROCm",
    "qnn": "Qualcomm's NPUs",
}
_PACKAGES = rf"(onnxruntime|ort-nightly)(-(gpu|training|{'|'.join(_OTHER_BUILDS)}))?"
_PROVIDER = ("libonnxruntime_providers_cuda.so", "onnxruntime_providers_cuda.dll")
_EXTRAS_SINCE = (1, 21)
_CUDA_13_SINCE = "1.27"


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    capi = os.path.join(folder, "capi")
    version = assigned(os.path.join(folder, "__init__.py"), "__version__")
    info = os.path.join(capi, "build_and_package_info.py")
    if not extension(capi, "onnxruntime_pybind11_state"):
        return PackageFiles("unreadable", version, "its compiled module is not where it belongs")
    # A CPU package that is installed over the GPU one leaves the provider's file, unused.
    owners = [owner["name"] for owner in distributions.owners(folder, _PACKAGES) if owner["intact"]]
    package = owners[0] if len(owners) == 1 else assigned(info, "package_name") or ""
    for word, accelerator in _OTHER_BUILDS.items():
        if package.endswith(word):
            found = PackageFiles("other", version, accelerator)
            return found._replace(vendor="amd") if word in ("rocm", "migraphx") else found
    provider = existing(capi, *_PROVIDER)
    from_conda = os.path.isdir(os.path.join(sys.prefix, "conda-meta"))  # one name for both builds
    alone = len(distributions.matching(os.path.dirname(folder), _PACKAGES)) < 2
    if not provider and package.endswith("gpu"):
        return PackageFiles("unreadable", version, "its CUDA provider is not where it belongs")
    if not provider or (package in ("onnxruntime", "ort-nightly") and not (from_conda and alone)):
        return PackageFiles("cpu", version, incidental=True)  # many packages depend on it
    toolkit_version = assigned(info, "cuda_version")
    found = PackageFiles("gpu", version, toolkit_version=toolkit_version)
    if sys.platform != SYSTEM.platform:
        return found
    needed = gpu_needs(provider[0])
    runtime = [names.version(name) for name in needed if names.family(name) == "libcudart"]
    linked = Load(needed, provider[:1], linked=True)
    has_extras = names.numbers(version or "") >= _EXTRAS_SINCE
    return found._replace(
        toolkit_version=toolkit_version
        or (re.sub(r"^11\.0$", "11", runtime[0]) if runtime else None),
        loads=_dlls(capi, provider[0]) if names.is_dll(provider[0]) else [linked],
        with_toolkit=f"onnxruntime-gpu[cuda,cudnn]=={version}" if has_extras else None,
    )


def _dlls(capi: str, provider: str) -> list[Load]:
    """It loads the provider itself, so that PATH counts and `os.add_dll_directory` does not."""
    from . import dlls

    module = dlls.imports_of(extension(capi, "onnxruntime_pybind11_state"))
    return [module, dlls.imports_of([provider], Searching(Asking.ALTERED))]


def recipe(needs: BuildRequirements) -> Recipe | None:
    """Its newest wheels have no PTX, and so run only on the GPUs that they were compiled for."""
    wanted, conda, pcs = "onnxruntime-gpu[cuda,cudnn]", "onnxruntime=*=*cuda*", (X86, WINDOWS)
    newest = Recipe(wanted, conda, cuda=(13,), pythons=((3, 11), LATEST), hosts=pcs)
    return needs.first_of(
        "ONNX Runtime",
        newest._replace(gpus=((7, 5), (9, 0))),
        newest._replace(gpus=((12, 0), (12, 0))),
        newest._replace(conda=None, gpus=((8, 7), LATEST), hosts=(ARM, JETSON)),
        Recipe(
            f"{wanted}<{_CUDA_13_SINCE}",
            conda,
            beside=cudnn_for(needs),
            cuda=(12,),
            gpus=((6,), LATEST),
            pythons=((3, 10), (3, 14)),
            hosts=pcs,
        ),
        Recipe(
            "onnxruntime-gpu==1.18.1",
            conda,
            remark="1.18 is the release for this machine. It needs CUDA 11.8 and cuDNN 8, so "
            "check again afterwards.",
            gpus=((5, 2), (9, 0)),
            pythons=((3, 8), (3, 12)),
            hosts=pcs,
        ),
    )


def _toolkit_for(wanted: str, needs: BuildRequirements) -> list[str]:
    is_for_12 = names.numbers(wanted) < names.numbers(_CUDA_13_SINCE)
    return [wanted, *(cudnn_for(needs) if is_for_12 else ())]


def _meant_import(folder: str, kernel: KernelView) -> str | None:
    return None if existing(os.path.join(folder, "capi"), *_PROVIDER) else "onnxruntime"


def _placement(session: Any, kernel: KernelView) -> Placement:
    providers = kernel.names_in(session)["_providers"]
    on_gpu = "CUDAExecutionProvider" in providers or "TensorrtExecutionProvider" in providers
    line = 'NAME.set_providers(["CUDAExecutionProvider", "CPUExecutionProvider"])'
    return Placement(not on_gpu, "Give the session the CUDA provider:", line)


_SMOKE_TEST = """
step("importing onnxruntime")
import numpy
import onnxruntime

# The model y = Conv(x, w), in protobuf's wire format, since the onnx package may not be there.
def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data

def tensor(number, name):
    return field(number, field(1, name) + field(2, field(1, bytes([8, 1]))))

node = field(1, b"x") + field(1, b"w") + field(2, b"y") + field(4, b"Conv")
graph = field(1, node) + field(2, b"g") + tensor(11, b"x") + tensor(11, b"w") + tensor(12, b"y")
model = bytes([8, 7]) + field(7, graph) + field(8, bytes([16, 11]))

step("making a session")
provider = "CUDAExecutionProvider"
session = onnxruntime.InferenceSession(model, providers=[provider])
if provider not in session.get_providers():
    raise RuntimeError("the session fell back to the CPU")
session.disable_fallback()
step("running a convolution")
feed = {"x": numpy.ones((1, 1, 8, 8), "float32"), "w": numpy.ones((1, 1, 3, 3), "float32")}
total = session.run(None, feed)[0].sum()
expect("the convolution", total, 324)
"""

PACKAGE = Package(
    "onnxruntime",
    "ONNX Runtime",
    read,
    ("onnxruntime",),
    _PACKAGES,
    recipe,
    _SMOKE_TEST,
    toolkit_for=_toolkit_for,
    wheel_loader="onnxruntime.preload_dlls()",
    meant_import=_meant_import,
    model_classes=[("onnxruntime", "InferenceSession")],
    placement=_placement,
)
