"""faiss. Its CPU and GPU builds are separate distributions that own the same folder."""

from __future__ import annotations

import os
import sys
from typing import Sequence

from ..loaders.system import SYSTEM
from ..runtime import files
from . import distributions, native
from .package import LATEST, X86, BuildRequirements, Package, PackageFiles, Recipe

_PACKAGES = r"faiss(-cpu|-gpu(-cu\d+|-cuvs)?)?"


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    """Only what its module links counts, since an earlier build may have left files behind."""
    site, own = os.path.dirname(folder), []
    stems = sorted({name.partition(".")[0] for name in files.names_in(folder)})
    modules = [p for s in stems if s.startswith("_swigfaiss") for p in files.extension(folder, s)]
    bundles = [n for n in files.names_in(site) if n.startswith("faiss") and n.endswith(".libs")]
    homes = [folder, *(os.path.join(site, n) for n in bundles), os.path.join(sys.prefix, "lib")]
    homes.append(os.path.join(sys.prefix, "Library", "bin"))
    for module in modules[:1]:
        needed = [it for it in SYSTEM.needed_by(module) if it.startswith(("libfaiss", "faiss"))]
        own = [module, *(path for name in needed for path in files.along(homes, name)[:1])]
    found = native.required(native.read_files(own, search_path, folder))
    owners = [owner for owner in distributions.owners(folder, _PACKAGES) if owner["intact"]]
    return found._replace(version=owners[0]["version"] if owners else None)


def recipe(needs: BuildRequirements) -> Recipe | None:
    """Its makers' wheel. conda's builds have had the word cuda in several places."""
    build = Recipe(
        "faiss-gpu>=1.14",
        "faiss=*=*cuda*",
        cuda=(12,),
        gpus=((7,), LATEST),
        pythons=((3, 10), LATEST),
        hosts=[X86],
    )
    return needs.first_of("faiss", build)


_SMOKE_TEST = """
step("importing faiss")
import faiss
import numpy

step("searching an index")
index = faiss.GpuIndexFlatL2(faiss.StandardGpuResources(), 4)
index.add(numpy.full((1, 4), 3, "float32"))
expect("the distance", float(index.search(numpy.zeros((1, 4), "float32"), 1)[0].sum()), 36)
"""

PACKAGE = Package(
    "faiss",
    "faiss",
    read,
    ("faiss",),
    _PACKAGES,
    recipe,
    _SMOKE_TEST,
    usually_cpu=True,
    question="import faiss; built = hasattr(faiss, 'StandardGpuResources')",
)
