"""llama-cpp-python. Its backends are chosen when it is compiled, and pip compiles for the CPU."""

from __future__ import annotations

import os
import sys
from typing import Any, Sequence

from ..loaders.searching import Asking, Searching
from ..runtime import files
from . import native
from .package import (
    ARM,
    JETSON,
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

_FILE = "{}.dll" if sys.platform == "win32" else "lib{}.so"


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    version = files.assigned(os.path.join(folder, "__init__.py"), "__version__")
    chosen = os.environ.get("LLAMA_CPP_LIB_PATH")
    # Old releases have it beside the sources, and conda has it with the other libraries.
    usual = [os.path.join(folder, "lib"), folder, os.path.join(sys.prefix, "lib")]
    usual.append(os.path.join(sys.prefix, "Library", "bin"))
    main = _FILE.format("llama")
    homes = [home for home in ([chosen] if chosen else usual) if files.existing(home, main)]
    if not homes:
        return PackageFiles("unreadable", version, f"{main} is not where it belongs")
    # Before each backend had a file of its own, it was part of one of the other two.
    own = files.existing(homes[0], *map(_FILE.format, ("ggml-cuda", "ggml-hip", "ggml", "llama")))
    found = native.required(native.read_files(own, search_path))._replace(version=version)
    if sys.platform == "win32":
        found = found._replace(loads=[_as_ctypes_is_told(load, homes[0]) for load in found.loads])
    return native.with_ggml(found, files.names_in(homes[0]))


def _as_ctypes_is_told(load: Load, home: str) -> Load:
    """With winmode=0 it searches as LoadLibrary does, and has put its folder on PATH for that."""
    return load._replace(searching=Searching(Asking.PLAIN, on_path=[home]))


def recipe(needs: BuildRequirements) -> Recipe | None:
    """PyPI has only its source, and pip's cache would give back the build for the CPU."""
    build = Recipe(
        "llama-cpp-python",
        None if needs.host == JETSON else "llama.cpp=*=cuda*",
        remark="It has to be compiled, which is slow and needs the nvcc of a CUDA "
        f"{needs.cuda[0]} toolkit on PATH.",
        options=(
            *("--no-cache-dir", "--config-settings=cmake.args=-DGGML_CUDA=on"),
            needs.compile_for_this_gpu,  # or it asks for one, and fails on a login node
        ),
        hosts=(X86, ARM, JETSON, WINDOWS),
    )
    return needs.first_of("llama-cpp-python", build)


def _placement(model: Any, kernel: KernelView) -> Placement | None:
    settings: Any = kernel.names_in(model).get("model_params")
    if type(settings) is not kernel.value("llama_cpp.llama_cpp", "llama_model_params"):
        return None
    advice = (
        "No layer goes to the GPU unless you say so. Load the model again, with all its layers on "
        "the GPU:"
    )
    line = "NAME = llama_cpp.Llama(NAME.model_path, n_gpu_layers=-1)"
    return Placement(settings.n_gpu_layers == 0, advice, line)


PACKAGE = Package(
    "llama_cpp",
    "llama-cpp-python",
    read,
    ("llama_cpp",),
    "llama-cpp-python",
    recipe,
    None,  # it computes only with a model
    model_classes=[("llama_cpp.llama", "Llama")],
    placement=_placement,
    question="import llama_cpp; built = llama_cpp.llama_supports_gpu_offload()",
)
