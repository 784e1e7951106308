"""Makes the doctor's own imports quick, and safe from the user's folders."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder


class _StandardLibrary:
    def __init__(self) -> None:
        top = os.path.dirname(os.__file__)
        compiled = (p for p in sys.path if str(p).endswith(("lib-dynload", "DLLs")))
        self._folders = [top, *compiled]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_standard = name in sys.stdlib_module_names
        return PathFinder.find_spec(name, self._folders) if is_standard else None


@contextmanager
def standard_library_first() -> Iterator[None]:
    """A folder ahead of it on sys.path may hold a json.py, or lie on a dead mount."""
    finder, finders = _StandardLibrary(), sys.meta_path
    try:
        finders.insert(finders.index(PathFinder) if PathFinder in finders else len(finders), finder)
        yield
    finally:
        if finder in finders:
            finders.remove(finder)


@contextmanager
def without_collecting() -> Iterator[None]:
    """Imports make next to no garbage, yet would set off dozens of collections."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
