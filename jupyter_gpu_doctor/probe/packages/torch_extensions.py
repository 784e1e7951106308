"""Packages that add compiled code to PyTorch, and work only with the build that they were made for.

A fault of PyTorch itself is told once, as PyTorch's: beside such a build, they have nothing to add.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from typing import Sequence

from .. import vendors
from ..loaders import names
from ..loaders.system import SYSTEM
from ..runtime import files
from . import distributions, native, torch
from .package import PackageFiles

_LIBRARIES = ("libtorch", "libc10")
# C++ in the namespaces c10, at and torch, and the C of its stable interface.
_SYMBOLS = (
    *(f"_Z{kind}{space}" for kind in ("N", "NK") for space in ("3c10", "2at", "5torch")),
    *("aoti_torch_", "torch_"),
)
_MAX_FILES = 200


def engine_in(search_path: Sequence[str]) -> tuple[str, PackageFiles] | None:
    """PyTorch's folder and files, if it is a CUDA build."""
    for start in files.along(search_path, "torch/__init__.py")[:1]:
        with suppress(OSError, files.DamagedFile):
            found = torch.read(os.path.dirname(start), search_path)
            is_cuda = found.build == "gpu" and found.vendor == vendors.DEFAULT.name
            return (os.path.dirname(start), found) if is_cuda and found.loads else None
    return None


def major(found: PackageFiles) -> str:
    return (found.toolkit_version or "").partition(".")[0]


def of_any_package(
    folder: str, paths: Sequence[str], search_path: Sequence[str]
) -> PackageFiles | None:
    """None for a package that is no extension, or can do without the one that it has."""
    own = distributions.of_package(folder)
    requires_torch = own and "torch" in own.requirements(with_extras=False)
    if own and requires_torch:  # FlashAttention keeps its module beside its folder
        site, name = os.path.split(folder)
        others = [other for other in own.text("top_level.txt").split()[:8] if other != name]
        paths = [*paths, *(path for other in others for path in files.extension(site, other))]
    elif not all(map(_links_torch, paths)):
        return None
    linkers = list(filter(_links_torch, paths[:_MAX_FILES]))
    return read(folder, linkers, search_path, paths) if linkers else None


def read(
    folder: str, linkers: Sequence[str], search_path: Sequence[str], neighbours: Sequence[str] = ()
) -> PackageFiles:
    """`linkers` are its files that link against PyTorch. The largest speaks for the package."""
    own, engine = distributions.of_package(folder), engine_in(search_path)
    found = PackageFiles("gpu", own.version if own else None, engine="torch")
    if engine is None or not linkers:
        return found
    largest = max(linkers, key=os.path.getsize)
    # Some have one such file for each release of PyTorch or of CUDA.
    variants = [path for path in linkers if _without_numbers(path) == _without_numbers(largest)]
    providers = [*_libraries_of(engine[0]), *neighbours[:_MAX_FILES]]
    lacking = [SYSTEM.unresolved(path, _SYMBOLS, providers) for path in variants]
    if all(lacking):
        return found._replace(
            conflict=f"It was compiled for another build of PyTorch: {os.path.basename(largest)} "
            f"needs the symbol {(lacking[0] or '')[:80]}, which this one does not have."
        )
    return beside(found, native.read_files(linkers, search_path), engine[1])


def beside(found: PackageFiles, own: PackageFiles, engine: PackageFiles) -> PackageFiles:
    """Adds what its `own` files need, beyond what PyTorch has loaded by then."""
    covered = {name for name in engine.architectures if name.startswith("sm_")}
    if not covered or covered.difference(own.architectures):  # or else any gap is PyTorch's too
        found = found._replace(architectures=own.architectures)
    if major(own) in ("", major(engine)):
        return found
    loads = [load._replace(optional=False) for load in own.loads if load.linked]
    return found._replace(
        toolkit_version=own.toolkit_version,
        loads=loads,
        mismatch=f"It is built for CUDA {major(own)}, and PyTorch for CUDA {major(engine)}.",
    )


def of_companion(folder: str, modules: Sequence[str], search_path: Sequence[str]) -> PackageFiles:
    """torchvision and torchaudio cover the GPUs that PyTorch does, and refuse another CUDA."""
    version = files.assigned(os.path.join(folder, "version.py"), "__version__")
    found = read(folder, modules, search_path, modules)
    conflict = found.mismatch or found.conflict
    return PackageFiles("gpu", version or found.version, engine="torch", conflict=conflict)


def _links_torch(path: str) -> bool:
    with suppress(OSError, files.DamagedFile):
        return any(names.family(it).startswith(_LIBRARIES) for it in SYSTEM.needed_by(path))
    return False


def _without_numbers(path: str) -> str:
    return re.sub(r"[\d._]+", "", os.path.basename(path))


def _libraries_of(folder: str) -> list[str]:
    """conda-forge has most of them in the environment's lib folder."""
    homes = [os.path.join(folder, "lib")]
    if not files.existing(homes[0], "libtorch_cpu.so", "torch_cpu.dll"):
        homes += files.existing(sys.prefix, "lib", os.path.join("Library", "bin"))
    paths = (os.path.join(home, name) for home in homes for name in files.names_in(home))
    libraries = (path for path in paths if path.endswith((".so", ".dll")))
    return [path for path in libraries if names.family(path).startswith(_LIBRARIES)]
