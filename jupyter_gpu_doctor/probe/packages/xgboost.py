"""XGBoost. Its CUDA runtime is built in, and the CPU build warns and trains on."""

from __future__ import annotations

import os
import sys
from typing import Any, Sequence

from ..runtime import files
from . import native
from .package import (
    ARM,
    LATEST,
    WINDOWS,
    X86,
    BuildRequirements,
    KernelView,
    Package,
    PackageFiles,
    Placement,
    Recipe,
)

_IN_CONDA = ("lib/libxgboost.so", "Library/bin/xgboost.dll", "Library/mingw-w64/bin/xgboost.dll")


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    version = (files.text(os.path.join(folder, "VERSION")) or "").strip() or None
    library = files.existing(folder, "lib/libxgboost.so", "lib/xgboost.dll")[:1]
    library = library or files.existing(sys.prefix, *_IN_CONDA)[:1]
    found = native.required(native.read_files(library, search_path, folder))
    if sys.platform == "win32" and found.build == "gpu":  # it needs Microsoft's OpenMP
        from . import dlls

        found = found._replace(loads=[dlls.imports_of(library)])
    return found._replace(version=version)


def recipe(needs: BuildRequirements) -> Recipe | None:
    """Its wheels are for CUDA 12 from 2.1.4, and for 13 from 3.4. From 3.3 they start at Turing.

    Those for ARM have CUDA from 3.1.3.
    """
    limit = {11: "<2.1.4", 12: "<3.4" if needs.capability >= (7, 5) else "<3.3"}.get(needs.cuda[0])
    build = Recipe(
        f"xgboost{limit or ''}",
        "py-xgboost=*=cuda*",
        beside_in_conda=["libxgboost=*=cuda*"],
        gpus=((5,), LATEST),
        hosts=(X86, WINDOWS),
    )
    for_arm = f"xgboost>=3.1.3,{limit or ''}".rstrip(",")
    return needs.first_of(
        "XGBoost",
        build,
        build._replace(pip=for_arm, cuda=(12,), pythons=((3, 10), LATEST), hosts=[ARM]),
    )


def _placement(model: Any, kernel: KernelView) -> Placement | None:
    own, advice = kernel.names_in(model), "Choose the GPU, then train the model again:"
    if "handle" in own:  # asking a Booster for its device could start CUDA
        line = 'NAME = xgboost.train({**params, "device": "cuda"}, ...)'
        return None if kernel.has_driver else Placement(True, advice, line)
    chosen = [own.get(key) for key in ("device", "tree_method")]
    on_gpu = any(type(word) is str and word.startswith(("cuda", "gpu")) for word in chosen)
    setting = 'device="cuda"' if "device" in own else 'tree_method="gpu_hist"'
    return Placement(not on_gpu, advice, f"NAME.set_params({setting})")


_SMOKE_TEST = """
step("importing xgboost")
import json
import numpy
import xgboost

step("training a tree")
settings = {"tree_method": "gpu_hist"} if xgboost.__version__ < "2" else {"device": "cuda"}
data = xgboost.DMatrix(numpy.arange(32.0).reshape(16, 2), label=numpy.full(16, 9.0))
booster = xgboost.train({**settings, "base_score": 9.0}, data, 1)
if json.loads(booster.save_config())["learner"]["generic_param"].get("device") == "cpu":
    raise RuntimeError("XGBoost fell back to the CPU")
expect("the prediction", float(booster.predict(data).sum()), 144)
"""

PACKAGE = Package(
    "xgboost",
    "XGBoost",
    read,
    ("xgboost",),
    r"xgboost(-cpu|-cu\d+)?",
    recipe,
    _SMOKE_TEST,
    is_gpu_distribution=lambda name, version: not name.endswith("-cpu"),
    model_classes=[("xgboost.sklearn", "XGBModel"), ("xgboost.core", "Booster")],
    placement=_placement,
    usually_cpu=True,
    question="import xgboost; built = xgboost.build_info()['USE_CUDA']",
)
