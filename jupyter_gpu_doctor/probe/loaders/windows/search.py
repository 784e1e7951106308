"""Windows' search for a DLL, as Microsoft's "Dynamic-link library search order" gives it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Sequence

from ...runtime import files
from ..searching import ADDED_FOLDERS, Asking
from . import native, pe

if TYPE_CHECKING:
    from ....model.facts import PathEntry, SearchRule, Skipped

SEPARATORS = dict.fromkeys(("PATH", ADDED_FOLDERS), ";")


class DllFolder(NamedTuple):
    rule: SearchRule
    folder: str
    entry: str | None = None  # of PATH, as written


class Dll(NamedTuple):
    """The end of one search. With a path and no `image`, the loader stopped at a damaged file."""

    path: str | None = None
    rule: SearchRule | None = None
    entry: str | None = None
    image: pe.Pe | None = None
    damage: str | None = None
    skipped: tuple[Skipped, ...] = ()


class DllSearch(NamedTuple):
    """The rules in force in one process."""

    program: str
    machine: int
    system: str
    windows: str
    path: Sequence[str]
    known: frozenset[str] = frozenset()  # KnownDLLs
    added: Sequence[str] = ()  # with AddDllDirectory
    own_path: Sequence[str] = ()  # what a package has put before `path`
    set_folder: str | None = None  # with SetDllDirectory
    is_safe: bool = True  # SafeDllSearchMode
    is_packaged: bool = False

    def order(self, asking: Asking, root: str | None) -> list[DllFolder]:
        """`root` is the file that is loaded by its full path. Its folder serves all below it."""
        if asking is Asking.EITHER:
            return [*self.order(Asking.PYTHON, root), *self.order(Asking.PLAIN, root)]
        beside = [DllFolder("DLL's folder", os.path.dirname(root))] if root else []
        program = [DllFolder("program's folder", os.path.dirname(self.program))]
        system = [DllFolder("default", self.system)]
        chosen = [DllFolder("package's folder", self.set_folder)] if self.set_folder else []
        added = [DllFolder("add_dll_directory", os.path.abspath(it)) for it in self.added]
        if asking is Asking.PYTHON:
            return [*beside, *program, *added, *chosen, *system]
        first = beside if beside and asking is Asking.ALTERED else program
        if self.is_packaged:  # Python's package is the program's folder
            return [*program, *first, *added, *chosen, *system]
        old_system = os.path.join(self.windows, "System")
        system += [DllFolder("default", old_system), DllFolder("default", self.windows)]
        working = [DllFolder("working folder", os.getcwd())]
        own = [DllFolder("package's folder", folder) for folder in self.own_path]
        path = [DllFolder("PATH", os.path.abspath(entry), entry) for entry in self.path]
        middle = system + working if self.is_safe else working + system
        return [*first, *(chosen + system if chosen else middle), *own, *path]

    def reads_path(self, asking: Asking) -> bool:
        return asking is not Asking.PYTHON and not self.is_packaged

    def find(self, name: str, order: Sequence[DllFolder]) -> Dll:
        if os.path.dirname(name):
            folder, name = os.path.split(os.path.abspath(name))
            order = [DllFolder("full path", folder)]
        elif name in self.known:
            order = [DllFolder("KnownDLLs", self.system), *order]
        skipped: dict[str, Skipped] = {}
        for rule, folder, entry in order:
            path = os.path.join(folder, name)
            if not os.path.isfile(path):
                continue
            try:
                image = pe.read(path)
            except (files.DamagedFile, OSError) as error:
                return Dll(path, rule, entry, None, fault(error), tuple(skipped.values()))
            # Windows on ARM has DLLs with code for both processors, which claim to be for ARM.
            if image.machine == self.machine or (image.machine, folder) == (pe.ARM64, self.system):
                return Dll(path, rule, entry, image, None, tuple(skipped.values()))
            reason = pe.built_for(image.machine)
            skipped[path] = {"path": path, "reason": reason, "faulty": False, "closed": None}
        return Dll(skipped=tuple(skipped.values()))


def of_this_process() -> DllSearch:
    program = native.file_of(None)
    return DllSearch(
        program,
        pe.read(program).machine,
        native.system_folder(),
        native.windows_folder(),
        split_path(os.environ.get("PATH")),
        native.known_dlls(),
        [*split_path(os.environ.get(ADDED_FOLDERS)), *native.added_folders()],
        is_safe=native.searches_safely(),
        is_packaged=native.is_packaged(),
    )


def can_find(name: str) -> bool:
    """Whether LoadLibrary would find the file. This maps nothing."""
    with suppress(OSError, files.DamagedFile):
        search = of_this_process()
        return bool(
            native.handle_of(name) or search.find(name, search.order(Asking.PLAIN, None)).image
        )
    return False


def is_api_set(name: str) -> bool:
    """A name for a part of Windows, which the loader resolves from a table and not to a file."""
    return name.startswith(("api-", "ext-"))


def fault(error: Exception) -> str:
    """It completes "it is ..."."""
    if isinstance(error, OSError):
        return f"not readable ({error.strerror})"
    return str(error)


def split_path(text: str | None) -> list[str]:
    return list(filter(None, (text or "").split(SEPARATORS["PATH"])))


def judge_entry(text: str) -> PathEntry:
    """A terminal forgives some of these when it looks for a program, and the loader does not."""
    dead, misspelt = None, True
    if os.path.isdir(text):
        misspelt = False
    elif '"' in text:
        dead = "the loader does not remove quotes"
    elif text != text.lstrip():
        dead = "it starts with a space"
    elif text.count("%") > 1 or text.startswith("$"):
        dead = "the variable in it was never expanded"
    else:
        dead, misspelt = "not a folder" if os.path.exists(text) else "does not exist", False
    return {"text": text, "dead": dead, "unexpanded": misspelt}
