"""PaddlePaddle. It opens cuBLAS and cuDNN by name, at the first operation that needs them."""

from __future__ import annotations

import os
import sys
from typing import Sequence

from ..loaders.names import numbers
from ..runtime import files
from .package import LATEST, WINDOWS, X86, BuildRequirements, Load, Package, PackageFiles, Recipe

_INDEX = "https://www.paddlepaddle.org.cn/packages/stable"


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    settings = "".join(files.existing(folder, "version/__init__.py", "version.py")[:1])
    version, cuda = (files.assigned(settings, name) for name in ("full_version", "cuda_version"))
    if files.assigned(settings, "hip_version"):
        return PackageFiles("other", version, "AMD ROCm", vendor="amd")
    if cuda is None:
        return PackageFiles("unreadable", version, "its files do not say how it was built")
    if not numbers(cuda):
        return PackageFiles("cpu", version)
    if sys.platform == "win32":
        reason = f"it is built for CUDA {cuda}, and its DLLs are not checked"
        return PackageFiles("unreadable", version, reason)
    if files.assigned(settings, "with_pip_cuda_libraries") == "ON":
        loads = _from_wheels(os.path.dirname(folder), numbers(cuda))
    else:  # the names with no version, which only a toolkit has
        cudnn = ["libcudnn.so", "/usr/local/cuda/lib64/libcudnn.so"]
        loads = [Load(["libcublas.so"]), Load(cudnn[:1], instead=cudnn)]
    # Its files disagree about architectures, so none are claimed.
    return PackageFiles("gpu", version, toolkit_version=cuda, loads=loads)


def _from_wheels(site: str, cuda: tuple[int, ...]) -> list[Load]:
    wanted = [f"libcublas.so.{cuda[0]}", f"libcudnn.so.{9 if cuda >= (12, 3) else 8}"]
    first = [path for name in wanted for path in files.matches(f"{site}/nvidia/*/lib/{name}")]
    return [Load(wanted, before=first)]


def recipe(needs: BuildRequirements) -> Recipe | None:
    """PyPI's GPU wheels end at 2.6. Each CUDA has an index of its own, with NVIDIA's wheels."""
    tag = "cu118" if needs.cuda < (12,) else "cu129" if needs.capability >= (10,) else "cu126"
    build = Recipe(
        "paddlepaddle-gpu",
        None,
        f"{_INDEX}/{tag}/",
        gpus=((6,), LATEST),
        pythons=((3, 9), (3, 13)),
        hosts=(X86, WINDOWS),
    )
    return needs.first_of("PaddlePaddle", build)


_SMOKE_TEST = """
step("importing paddle")
import paddle

step("running a convolution")
paddle.set_device("gpu")
total = paddle.nn.functional.conv2d(paddle.ones([1, 1, 8, 8]), paddle.ones([1, 1, 3, 3])).sum()
expect("the convolution", float(total), 324)
"""

PACKAGE = Package(
    "paddle",
    "PaddlePaddle",
    read,
    ("paddle",),
    "paddlepaddle(-gpu)?",
    recipe,
    _SMOKE_TEST,
    question="import paddle; built = paddle.is_compiled_with_cuda()",
)
