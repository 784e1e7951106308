"""OpenCV. None of its wheels has CUDA: a build that does was compiled by its user or a vendor."""

from __future__ import annotations

import os
from typing import Sequence

from ..loaders import names
from ..loaders.system import SYSTEM, gpu_needs
from ..runtime import files
from .package import Package, PackageFiles, Recipe

_BY_HAND = (
    "No wheel of OpenCV has CUDA. Compile OpenCV with its contrib modules and WITH_CUDA=ON, or "
    "leave this step on the CPU."
)


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    """`folder` may also be a lone compiled module."""
    version = files.assigned(os.path.join(folder, "version.py"), "opencv_version")
    inner = [os.path.join(folder, n) for n in files.names_in(folder) if n.startswith("python-3")]
    modules = [path for home in (folder, *inner) for path in files.extension(home, "cv2")]
    modules = modules[:1] or [folder] * os.path.isfile(folder)
    parts = [name for path in modules for name in SYSTEM.needed_by(path)]
    if modules and gpu_needs(modules[0]):
        from . import native

        return native.required(native.read_files(modules, search_path))._replace(version=version)
    if modules and not any(
        names.family(name).startswith(("libopencv_cuda", "libopencv_world")) for name in parts
    ):
        return PackageFiles("cpu", version)
    return PackageFiles("unreadable", version, "its GPU code, if any, is in other libraries")


PACKAGE = Package(
    "cv2",
    "OpenCV",
    read,
    ("cv2",),
    "opencv(-contrib)?-python(-headless)?",
    lambda needs: Recipe(None, None, remark=_BY_HAND),
    None,
    usually_cpu=True,
    question="import cv2, re; built = re.search('NVIDIA CUDA: +YES', cv2.getBuildInformation())",
)
