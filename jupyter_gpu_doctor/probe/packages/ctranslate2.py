"""CTranslate2, the engine of faster-whisper. It opens cuBLAS by name, at the first operation."""

from __future__ import annotations

import os
import sys
from typing import Iterator, Sequence

from ..loaders import names
from ..loaders.searching import Searching
from ..loaders.system import gpu_needs
from ..runtime import files
from . import native
from .package import LATEST, WINDOWS, X86, BuildRequirements, Load, Package, PackageFiles, Recipe


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    version = files.assigned(os.path.join(folder, "version.py"), "__version__")
    paths = list(native.libraries_in(folder))
    found = native.required(native.read_files(paths, search_path, folder))
    if sys.platform == "win32" and found.build == "gpu":
        found = found._replace(loads=_dlls(folder, found.loads))
    # Only speech models have convolutions.
    is_for_speech = files.along(search_path, "faster_whisper", "whisperx")
    parts = [load._replace(optional=not is_for_speech) for load in _parts_of_cudnn(paths)]
    return found._replace(version=version, loads=[*found.loads, *parts])


def _dlls(folder: str, loads: Sequence[Load]) -> list[Load]:
    """It opens cuBLAS with the toolkit of CUDA_PATH ahead of PATH."""
    from . import dlls

    toolkit = next(iter(dlls.in_toolkit()), None)
    searching = Searching(set_folder=toolkit, home="CUDA_PATH")
    opened = [load._replace(searching=searching) for load in loads if not load.linked]
    # Its wheel has cuDNN's front DLL, whose parts `_parts_of_cudnn` asks for.
    own = dlls.imports_of(files.extension(folder, "_ext"), Searching(added=[folder]))
    rest = [name for name in own.names if names.family(name) != "libcudnn"]
    return [own._replace(names=rest), *opened]


def _parts_of_cudnn(paths: Sequence[str]) -> Iterator[Load]:
    """Up to 4.6.2 its wheel has cuDNN's front library, which opens the others by name."""
    fronts = [path for path in paths if os.path.basename(path).startswith("libcudnn-")]
    dlls = [path for path in paths if names.of_file(path) == "ctranslate2.dll"]
    fronts += [name for path in dlls for name in gpu_needs(path) if name.startswith("cudnn64_")]
    for path in fronts:
        major = names.version(path).partition(".")[0]
        parts = ("ops_infer", "cnn_infer") if major == "8" else ("graph", "ops", "cnn")
        form = "cudnn_{}64_{}.dll" if dlls else "libcudnn_{}.so.{}"
        yield Load([form.format(part, major) for part in parts], dlls or [path])


def recipe(needs: BuildRequirements) -> Recipe | None:
    """Its releases from 4 on are for CUDA 12, and its wheels for ARM have none."""
    pcs = (X86, WINDOWS)
    return needs.first_of(
        "CTranslate2",
        Recipe("ctranslate2", None, cuda=(12,), gpus=((6,), LATEST), hosts=pcs),
        Recipe("ctranslate2==3.24.0", None, pythons=((3, 8), (3, 12)), hosts=pcs),
    )


PACKAGE = Package(
    "ctranslate2",
    "CTranslate2",
    read,
    ("ctranslate2",),
    "ctranslate2",
    recipe,
    None,  # it computes only with a model
)
