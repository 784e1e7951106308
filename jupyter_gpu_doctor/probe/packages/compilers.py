"""The compilers that frameworks call at run time."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, NamedTuple, Sequence

from ..loaders.system import SYSTEM
from ..runtime import files, timeouts

if TYPE_CHECKING:
    from ...model.facts import Compiler
    from ..loaders.system import Loader

LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


class Spot(NamedTuple):
    """One place where a framework looks."""

    path: str  # ending in * for any version of the file
    variable: str | None = None  # the one that sends it there
    entry: str | None = None


class Tool(NamedTuple):
    name: str
    spots: Sequence[Spot]
    sonames: Sequence[str] = ()  # it also asks the loader for these


class Compiling(NamedTuple):
    """For the advice on a compiler that the package calls while it runs."""

    use: str = "The package compiles GPU code with {} while your code runs."
    setting: str = "LD_LIBRARY_PATH to its lib64 folder"  # that leads it to a toolkit's
    conda: str = "cuda-nvcc"
    requirement: str | None = None  # that brings it, with {} for the toolkit's major version
    install: str | None = None  # what to do, where the compiler is no part of the toolkit
    optional: bool = False  # the package mostly comes as a dependency, and then compiles nothing


XLA = Compiling(
    "XLA compiles with {}, at the first jit-compiled function or Keras training step.",
    "XLA_FLAGS to --xla_gpu_cuda_data_dir= and the folder that holds nvvm/",
)
C_COMPILER = "a C compiler"
TRITON = Compiling(
    "Triton calls {} before its first kernel: the one that CC names, or else gcc or clang on PATH.",
    install="Install gcc with the system's package manager, or load its module before Jupyter "
    "starts. If it is installed, set CC to its path in the kernel's kernel.json.",
)


def under(variables: Sequence[str], inner: str) -> list[Spot]:
    return [Spot(os.path.join(os.environ[v], inner), v) for v in variables if os.environ.get(v)]


def of_xla(roots: Sequence[str], variables: Sequence[str]) -> list[Tool]:
    """XLA, in TensorFlow and JAX, takes both from the first toolkit folder that has them."""
    flags = re.findall(r"""xla_gpu_cuda_data_dir=['"]?([^\s'"]+)""", os.getenv("XLA_FLAGS", ""))

    def spots(inner: str) -> list[Spot]:
        fixed = [Spot(os.path.join(root, inner)) for root in (*roots, "/usr/local/cuda") if root]
        flagged = [Spot(os.path.join(root, inner), "XLA_FLAGS") for root in flags[-1:]]
        return flagged + fixed + under(variables, inner)

    on_path = [Spot(os.path.join(entry, "ptxas"), "PATH", entry) for entry in files.on_path()]
    return [
        Tool("ptxas", spots("bin/ptxas") + on_path),
        Tool("libdevice", [*spots(LIBDEVICE), Spot(os.path.basename(LIBDEVICE))]),
    ]


def of_triton() -> list[Tool]:
    """Triton builds a small extension of Python before its first kernel."""
    chosen = os.environ.get("CC")
    if chosen and os.sep in chosen:
        return [Tool(C_COMPILER, [Spot(chosen, "CC")])]
    programs = [chosen] if chosen else ["gcc", "clang"]
    places = ((os.path.join(entry, name), entry) for name in programs for entry in files.on_path())
    return [Tool(C_COMPILER, [Spot(path, "PATH", entry) for path, entry in places])]


def _file_at(spot: Spot) -> str | None:
    folder, name = os.path.split(spot.path)
    names = [name]
    if name.endswith("*"):
        names = [other for other in files.names_in(folder) if other.startswith(name[:-1])]
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in names)), None)


def _within_reach(spots: Sequence[Spot]) -> list[Spot]:
    folders = timeouts.answering(os.path.dirname(spot.path) or "." for spot in spots)
    return [spot for spot in spots if (os.path.dirname(spot.path) or ".") in folders]


def find(tool: Tool, loader: Loader) -> Compiler:
    for spot in _within_reach(tool.spots):
        path = _file_at(spot)
        if path:
            path = os.path.abspath(path)
            return {"name": tool.name, "path": path, "variable": spot.variable, "entry": spot.entry}
    for soname in tool.sonames:
        found = loader.find(soname)
        if found:
            variable = found["rule"] if found["rule"] == SYSTEM.path_variable else None
            entry = variable and found["entry"]
            return {"name": tool.name, "path": found["path"], "variable": variable, "entry": entry}
    return {"name": tool.name, "path": None, "variable": None, "entry": None}
