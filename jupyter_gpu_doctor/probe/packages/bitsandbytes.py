"""bitsandbytes. It has a library for each CUDA, and its import succeeds where none loads."""

from __future__ import annotations

import os
import re
from typing import Sequence

from ..runtime import files
from ..vendors import nvidia
from . import native, torch_extensions
from .package import Load, Package, PackageFiles, Recipe

_CHOICE = "BNB_CUDA_VERSION"
_LIBRARY = r"libbitsandbytes_cuda(\d\d)(\d+)\.(?:so|dll)"


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    version = files.assigned(os.path.join(folder, "__init__.py"), "__version__")
    found = PackageFiles("gpu", version, engine="torch")
    engine = torch_extensions.engine_in(search_path)
    if engine is None:
        return found
    matches = filter(None, map(re.compile(_LIBRARY).fullmatch, files.names_in(folder)))
    offered = {".".join(match.groups()): os.path.join(folder, match.group()) for match in matches}
    if not offered:
        return PackageFiles("cpu", version)
    cuda, forced = engine[1].toolkit_version or "", os.environ.get(_CHOICE)
    chosen = f"{forced[:2]}.{forced[2:]}" if forced else _nearest(folder, cuda, list(offered))
    if forced and chosen not in offered:
        return found._replace(cpu_settings=[_CHOICE])
    if chosen not in offered:
        listing = ", ".join(offered)
        return found._replace(conflict=f"It has no library for CUDA {cuda}, only for {listing}.")
    own = native.read_files([offered[chosen]], search_path)
    found = torch_extensions.beside(found, own, engine[1])
    # With a load it is judged even where all is well, which lets an experiment show a cure.
    return found._replace(mismatch=None, loads=found.loads or [Load([nvidia.DRIVER])])


def _nearest(folder: str, cuda: str, offered: Sequence[str]) -> str:
    """From 0.50 it makes do with another minor version, an older one if there is one."""
    if "_find_cuda_libs" not in (files.text(os.path.join(folder, "cextension.py")) or ""):
        return cuda
    major, _, minor = cuda.partition(".")
    minors = [int(other.partition(".")[2]) for other in offered if other.startswith(major + ".")]
    older = [other for other in minors if other <= int(minor or 0)]
    return f"{major}.{max(older) if older else min(minors, default=0)}"


_SMOKE_TEST = """
step("importing bitsandbytes")
import torch
from bitsandbytes import functional

step("quantising a tensor")
packed, state = functional.quantize_4bit(torch.ones(64, device="cuda", dtype=torch.float16))
expect("the sum", functional.dequantize_4bit(packed, state).sum().item(), 64)
"""

PACKAGE = Package(
    "bitsandbytes",
    "bitsandbytes",
    read,
    ("bitsandbytes",),
    "bitsandbytes",
    lambda needs: needs.first_of("bitsandbytes", Recipe("bitsandbytes", "bitsandbytes=*=cuda*")),
    _SMOKE_TEST,
    cpu_settings={_CHOICE: "It names a library that this release of bitsandbytes does not have."},
)
