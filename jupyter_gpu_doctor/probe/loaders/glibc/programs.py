"""The worker for --needs: what a native program or library would load. Nothing of it is run."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Sequence

from ...runtime import workers
from ...runtime.steps import Action
from .. import names
from . import elf
from .loader import GlibcLoader
from .search import Loaded, Search

if TYPE_CHECKING:
    from ....model.facts import Program


def run(paths: Sequence[str], child_library_path: str | None) -> None:
    workers.fact([_judge(path, child_library_path) for path in paths], "programs")


def _judge(path: str, child_library_path: str | None) -> Program:
    workers.step(Action.READ, path)
    program: Program = {"path": path, "search_order": [], "libraries": [], "error": None}
    try:
        found = elf.read(path)
    except (OSError, elf.ElfError) as error:
        program["error"] = getattr(error, "strerror", None) or f"it is {error}"
        return program
    search = Search()
    if found.architecture != search.program.elf.architecture:
        program["error"] = "it is built for another processor"
        return program
    if names.is_musl(found.interpreter):
        program["error"] = "it is built for musl, whose loader follows other rules"
        return program
    is_program = found.interpreter is not None and found.soname is None
    if is_program:  # a process of its own, which inherits no RPATH and no library from Python
        search.become(Loaded(os.path.realpath(path), found), child_library_path)
    chain = [search.program if is_program else Loaded(path, found)]
    loader = GlibcLoader(search, fresh=is_program)
    loader.predict(found.needed, chain, os.path.basename(path))
    program["search_order"] = search.order(chain)
    program["libraries"] = list(loader.libraries.values())
    return program
