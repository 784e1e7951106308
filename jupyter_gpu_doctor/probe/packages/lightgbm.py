"""LightGBM. Its wheel has OpenCL for device="gpu", and nothing for device="cuda"."""

from __future__ import annotations

import os
import sys
from typing import Any, Sequence

from ..runtime import files
from . import native
from .package import (
    ARM,
    LATEST,
    X86,
    BuildRequirements,
    KernelView,
    Package,
    PackageFiles,
    Placement,
    Recipe,
)

_NO_OPENCL = b"GPU Tree Learner was not enabled"
_DLL = "bin/lib_lightgbm.dll"
_MAX_SCAN = 64 << 20


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    version = (files.text(os.path.join(folder, "VERSION.txt")) or "").strip() or None
    library = files.existing(folder, "lib/lib_lightgbm.so", "lib_lightgbm.so", _DLL)
    in_conda = ("lib/lib_lightgbm.so", f"Library/{_DLL}")
    library = library[:1] or files.existing(sys.base_prefix, *in_conda)
    found = native.required(native.read_files(library, search_path, folder))
    may_use_opencl = found.build == "cpu" and _has_opencl_driver()
    if may_use_opencl and _NO_OPENCL not in (files.content(library[0], _MAX_SCAN) or b""):
        return PackageFiles("other", version, "OpenCL")
    return found._replace(version=version)


def _has_opencl_driver() -> bool:
    """Without one, a build for OpenCL is as good as one for the CPU."""
    if sys.platform == "win32":  # every maker's graphics driver brings one
        return True
    registry = os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors"
    named = os.environ.get("OCL_ICD_FILENAMES") or os.path.isfile(registry)
    return bool(named or files.names_in(registry))


def recipe(needs: BuildRequirements) -> Recipe | None:
    """Left to itself it compiles for up to nine kinds of GPU, and with CUDA 12.9 not for Pascal."""
    build = Recipe(
        "lightgbm",
        "liblightgbm=*=cuda*",
        remark="Its wheel has only OpenCL, which needs a driver of its own. A build for "
        f'device="cuda" has to be compiled, with the nvcc of a CUDA {needs.cuda[0]} toolkit on '
        "PATH and NCCL's development package installed.",
        options=(
            *("--no-cache-dir", "--no-binary=lightgbm"),
            needs.compile_for_this_gpu,
            "--config-settings=cmake.define.USE_CUDA=ON",
        ),
        gpus=((6,), LATEST),
        hosts=(X86, ARM),
    )
    return needs.first_of("LightGBM", build)


def _placement(model: Any, kernel: KernelView) -> Placement | None:
    own, advice = kernel.names_in(model), "Choose the GPU, then train the model again:"
    settings = own.get("_other_params")
    if type(settings) is not dict:
        return None
    chosen = [settings.get(key) for key in ("device", "device_type")]
    on_gpu = any(type(word) is str and word in ("cuda", "gpu") for word in chosen)
    return Placement(not on_gpu, advice, 'NAME.set_params(device="cuda")')


_SMOKE_TEST = """
step("importing lightgbm")
import lightgbm
import numpy

step("training a tree")
data = lightgbm.Dataset(numpy.arange(200.0).reshape(100, 2), label=numpy.full(100, 2.0))
booster = lightgbm.train({"device": "cuda", "verbose": -1}, data, 1)
expect("the prediction", float(booster.predict(numpy.ones((9, 2))).sum()), 18)
"""

PACKAGE = Package(
    "lightgbm",
    "LightGBM",
    read,
    ("lightgbm",),
    "lightgbm",
    recipe,
    _SMOKE_TEST,
    model_classes=[("lightgbm.sklearn", "LGBMModel")],
    placement=_placement,
    usually_cpu=True,
)
