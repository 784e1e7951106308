"""CatBoost. Its wheel has the CUDA runtime built in, and it trains on the CPU by default."""

from __future__ import annotations

import os
from typing import Any, Sequence

from ..runtime import files
from . import native
from .package import BuildRequirements, KernelView, Package, PackageFiles, Placement, Recipe


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    version = files.assigned(os.path.join(folder, "version.py"), "VERSION")
    found = native.read_files(files.extension(folder, "_catboost"), search_path, folder)
    return native.required(found)._replace(version=version)


def recipe(needs: BuildRequirements) -> Recipe | None:
    return needs.first_of("CatBoost", Recipe("catboost", "catboost=*=cuda*"))


def _placement(model: Any, kernel: KernelView) -> Placement | None:
    settings = kernel.names_in(model).get("_init_params")
    if type(settings) is not dict:
        return None
    chosen = settings.get("task_type")
    line = 'NAME = type(NAME)(**{**NAME.get_params(), "task_type": "GPU"})'  # a fitted one is fixed
    on_gpu = type(chosen) is str and chosen == "GPU"
    return Placement(not on_gpu, "Choose the GPU, then train the model again:", line)


PACKAGE = Package(
    "catboost",
    "CatBoost",
    read,
    ("catboost",),
    "catboost",
    recipe,
    None,
    model_classes=[("catboost.core", "CatBoost")],
    placement=_placement,
    usually_cpu=True,
)
