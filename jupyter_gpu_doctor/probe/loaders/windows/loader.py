"""Loads DLLs for real, and records which file each name led to and why.

Error 126 names the DLL that was asked for, whichever of its dependencies is missing. So the search
is retraced for each of them, and they are loaded one by one, from the bottom up.
"""

from __future__ import annotations

import copy
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Sequence

from ... import vendors
from ...runtime import files, workers
from ...runtime.steps import Action
from .. import names
from ..searching import Asking, Searching
from . import native, pe, search
from .search import Dll, DllFolder, DllSearch

if TYPE_CHECKING:
    from ....model import facts
    from ....model.facts import Library, SearchRule

_FLAGS = {
    Asking.PYTHON: native.DEFAULT_DIRS | native.DLL_LOAD_DIR,
    Asking.PLAIN: 0,
    Asking.ALTERED: native.ALTERED_SEARCH_PATH,
}
_REFUSALS: dict[int, facts.Refusal] = {
    **dict.fromkeys((127, 182), "symbols"),  # by name and by ordinal
    **dict.fromkeys((5, 8, 225, 577, 1260, 1455, 4551), "not-mapped"),  # memory, or a policy
}


class Import(NamedTuple):
    """One name that the loader has to resolve."""

    name: str
    needed_by: str | None  # None where it was asked for directly
    dll: Dll


class Rejection(NamedTuple):
    name: str
    error: str
    refusal: facts.Refusal | None


class WindowsLoader:
    other_platform: str | None = None

    def __init__(self, rules: DllSearch | None = None) -> None:
        """With `rules`, it stands for another process, which has loaded nothing yet."""
        self.search = rules or search.of_this_process()
        self.libraries: dict[str, Library] = {}
        self._searching = Searching()
        self._is_real = rules is None
        self._loaded: dict[str, Dll] = {}
        for path in native.loaded_files() if self._is_real else ():
            self._loaded.setdefault(names.of_file(path), _as_loaded(path, "already loaded"))

    def follow(self, searching: Searching) -> None:
        """The folders stay, as they do in the package's process."""
        added = [it for it in searching.added if it not in self.search.added and os.path.isdir(it)]
        first = [folder for folder in searching.on_path if folder not in self.search.own_path]
        self.search = self.search._replace(
            added=[*added, *self.search.added], own_path=[*first, *self.search.own_path]
        )
        self._searching = searching
        if self._is_real:
            for folder in added:
                native.add_folder(os.path.abspath(folder))
            os.environ["PATH"] = ";".join([*self.search.own_path, *self.search.path])

    def _asking(self, linked: bool) -> Asking:
        asking = self._searching.asking or (Asking.PYTHON if linked else Asking.PLAIN)
        is_old = asking is Asking.PYTHON and sys.version_info < (3, 8)
        return (Asking.ALTERED if linked else Asking.PLAIN) if is_old else asking

    def _folders(self, name: str, chain: Sequence[str], linked: bool) -> list[DllFolder]:
        root = name if os.path.isabs(name) else chain[-1] if chain and linked else None
        return self.search.order(self._asking(linked), root)

    def plan(self, name: str, order: Sequence[DllFolder]) -> list[Import]:
        """What loading it would take: each name once, and after those that it needs."""
        done: list[Import] = []
        seen: set[str] = set()
        waiting: list[tuple[str, str | None, Dll | None]] = [(name, None, None)]
        while waiting:
            wanted, needed_by, dll = waiting.pop()
            key = names.of_file(wanted)
            if dll is not None:
                done.append(Import(key, needed_by, dll))
            elif key not in seen and not search.is_api_set(key):
                seen.add(key)
                dll = self._loaded.get(key) or self.search.find(wanted, order)
                waiting.append((wanted, needed_by, dll))
                if dll.image and key not in self._loaded and not _is_windows_own(key, dll):
                    waiting += [(other, key, None) for other in reversed(dll.image.needed)]
        return done

    def order(self, chain: Sequence[str] = (), linked: bool = False) -> list[facts.SearchStop]:
        return _stops(self._folders("", chain, linked))

    def find(self, name: str, chain: Sequence[str] = ()) -> Library | None:
        """The sound file that this name would lead to."""
        steps = self.plan(_spelt(name), self._folders(name, chain, False))
        return _describe(steps[-1], "") if steps and steps[-1].dll.image else None

    def cached(self, name: str) -> str | None:
        return None

    def system_folders(self) -> list[str]:
        return [self.search.system]

    def path_entries(self) -> list[facts.PathEntry]:
        entries = []
        for text in self.search.path:
            workers.step(Action.LOOK_AT, text)
            entries.append(search.judge_entry(text))
        return entries

    def unlinked(self, needed: Sequence[str]) -> list[facts.Unlinked]:
        return []

    def judge_copy(self, path: str, configured: bool) -> facts.Copy:
        name, problem, faulty = names.of_file(path), None, False
        try:
            machine = pe.read(path).machine
            problem = None if machine == self.search.machine else pe.built_for(machine)
        except (files.DamagedFile, OSError) as error:
            problem, faulty = search.fault(error), True
        return {
            "path": os.path.join(os.path.dirname(path), name),
            "real_path": os.path.realpath(path),
            "soname": None if faulty else name,
            "problem": problem,
            "faulty": faulty,
            "closed": None,
            "stub": False,
            "configured": False,  # no cache has to know of it
        }

    def judge_program(self, path: str, library_path: str | None) -> facts.Program:
        """What a native program or library would load. Nothing of it is run."""
        workers.step(Action.READ, path)
        path = os.path.abspath(path)
        try:
            image = pe.read(path)
            if image.machine != self.search.machine:
                raise files.DamagedFile(f"built {pe.built_for(image.machine)}")
        except (OSError, files.DamagedFile) as error:
            reason = getattr(error, "strerror", None) or f"it is {error}"
            return {"path": path, "search_order": [], "libraries": [], "error": reason}
        if image.is_library:  # as ctypes would load it, into this process
            own = self.rehearsal()
            own.libraries, own._searching = {}, Searching()
        else:
            entries = search.split_path(library_path)
            rules = self.search._replace(program=path, path=entries, own_path=(), is_packaged=False)
            own = WindowsLoader(rules)
            own.follow(Searching(Asking.PLAIN))
        by, order = os.path.basename(path), own.order([path], linked=True)
        if own.load(image.needed, [path], True, by):
            own.serves(path)
        # It may never call into the others.
        own.load(list(filter(_is_essential, image.delayed)), [path], False, by)
        found = [it for it in own.libraries.values() if it["problem"] or _is_telling(it)]
        return {"path": path, "search_order": order, "libraries": found, "error": None}

    def rehearsal(self) -> WindowsLoader:
        """One that goes on from here and loads nothing."""
        other = copy.copy(self)
        other.libraries, other._loaded = dict(self.libraries), dict(self._loaded)
        other._is_real = False
        return other

    def files(self) -> list[str]:
        """None, so that no other probe's load stands for this one's."""
        return []

    def restore(self, mapped: Sequence[str]) -> None:
        """Load the GPU libraries that the kernel has loaded: they can cure a fault or cause one."""
        self.preload(list(filter(vendors.is_gpu_library, mapped)), "already loaded", mapped)

    def preload(self, paths: Sequence[str], rule: SearchRule, spare: Sequence[str] = ()) -> None:
        """Load files by full path, each after those that it needs, be they here or in `spare`."""
        folders = dict.fromkeys(map(os.path.dirname, (*paths, *spare)))
        among = [DllFolder(rule, folder) for folder in folders]
        for path in paths:
            order = [*self.search.order(Asking.PYTHON, path), *among]
            steps = self.plan(path, order)
            if all(step.dll.image for step in steps) and not self._open(steps, Asking.PYTHON):
                name = names.of_file(path)
                if self._loaded[name].rule == "full path":
                    self._loaded[name] = self._loaded[name]._replace(rule=rule)

    def load(self, names: Sequence[str], chain: Sequence[str], linked: bool, by: str) -> bool:
        """As the imports of `chain[0]` if `linked`, else as its own calls. True on success."""
        failed = [name for name in names if not self._attempt(_spelt(name), chain, linked, by)]
        return not failed

    def _attempt(self, name: str, chain: Sequence[str], linked: bool, by: str) -> bool:
        workers.step(Action.LOOK_FOR, os.path.basename(name))
        asking = self._asking(linked)
        steps = [
            self._corrected(it, asking)
            for it in self.plan(name, self._folders(name, chain, linked))
        ]
        is_whole = all(step.dll.image for step in steps)
        rejection = self._open(steps, asking) if is_whole else None
        for step in reversed(steps):
            library = _describe(step, by)
            library["reads_path"] = self.search.reads_path(asking)
            if not step.dll.image:
                library["problem"] = "damaged" if step.dll.path else "not-found"
                library["error"] = step.dll.damage
            elif step.needed_by is None and (rejection or not is_whole):
                library["problem"] = "rejected" if rejection else "dependency"
                library["uses"] = [other.name for other in reversed(steps[:-1])]
                if rejection:
                    library["error"], library["refusal"] = rejection.error, rejection.refusal
            earlier = self.libraries.get(step.name)
            if earlier and earlier["direct"] and step.needed_by:
                continue
            blamed = rejection is not None and rejection.name == step.name
            if library["direct"] or library["problem"] or blamed or _is_telling(library):
                self.libraries[step.name] = library
        return is_whole and not rejection

    def _corrected(self, step: Import, asking: Asking) -> Import:
        """The real loader has the last word, as where a manifest or a package leads it on."""
        if step.dll.path or not self._is_real or os.path.dirname(step.name):
            return step
        workers.step(Action.LOAD, step.name)
        handle, _ = native.attempt(step.name, native.DEFAULT_DIRS if asking is Asking.PYTHON else 0)
        return step._replace(dll=_as_loaded(native.file_of(handle), "unknown")) if handle else step

    def _open(self, steps: Sequence[Import], asking: Asking) -> Rejection | None:
        new = [step for step in steps if step.name not in self._loaded]
        providers = {**self._loaded, **{step.name: step.dll for step in new}}
        for name, _, dll in new:
            lacking = {} if _is_windows_own(name, dll) else _lacking(dll.path or "", providers)
            for provider, error in lacking.items():
                return Rejection(provider, error, "symbols")
        for name, _, dll in new:
            if self._is_real and dll.path:
                workers.step(Action.LOAD, name)
                handle, code = native.attempt(dll.path, _FLAGS[asking])
                if not handle:
                    error = f"{dll.path}: {native.complaint(code)}"
                    return Rejection(name, error, _REFUSALS.get(code))
            self._loaded[name] = dll
        return None

    def serves(self, user: str) -> bool:
        """Whether the DLLs that this file imports from, now loaded, have what it takes."""
        lacking = _lacking(user, {n: dll for n, dll in self._loaded.items() if n in self.libraries})
        for name, error in lacking.items():
            self.libraries[name]["problem"] = "rejected"
            self.libraries[name]["error"] = error
            self.libraries[name]["refusal"] = "symbols"
        return not lacking


def _lacking(user: str, providers: dict[str, Dll]) -> dict[str, str]:
    """By DLL, what error 127 leaves unsaid: the function, and the file that lacks it."""
    found = {}
    with suppress(OSError, files.DamagedFile):
        with pe.opened(user) as image:
            taken = image.taken()
        for name, functions in taken.items():
            dll = providers.get(name)
            if dll and dll.path and not _is_windows_own(name, dll):
                with pe.opened(dll.path) as image:
                    offered = image.offered()
                for function in [it for it in functions if it not in offered][:1]:
                    who = os.path.basename(user)
                    found[name] = f"{dll.path} lacks {function}, which {who} needs (error 127)"
    return found


def _spelt(name: str) -> str:
    return name if os.path.dirname(name) else pe.dll_name(name)


def _as_loaded(path: str, rule: SearchRule) -> Dll:
    """It is sound, whatever has become of its file, and so is all that it needs."""
    return Dll(path, rule, None, pe.Pe(0, True, (), ()))


def _is_essential(name: str) -> bool:
    vendor = vendors.owner_of(name)
    return vendor is not None and not vendor.is_extra(name)


def _is_windows_own(name: str, dll: Dll) -> bool:
    """What these need is Windows' own business, and often not a file."""
    is_installed_apart = vendors.is_gpu_library(name) or names.is_visual_cpp(name)
    in_system = os.path.basename(os.path.dirname(dll.path or "")).lower() == "system32"
    return in_system and not is_installed_apart


def _is_telling(library: Library) -> bool:
    return library["rule"] == "PATH" or vendors.is_gpu_library(library["name"])


def _stops(order: Sequence[DllFolder]) -> list[facts.SearchStop]:
    first = {os.path.normcase(stop.folder): stop for stop in reversed(order)}
    return [
        {"rule": s.rule, "path": s.folder}
        for s in order
        if first.pop(os.path.normcase(s.folder), None)
    ]


def _describe(step: Import, by: str) -> Library:
    name, needed_by, dll = step
    return {
        "name": name,
        "needed_by": needed_by or by,
        "direct": needed_by is None,
        "path": os.path.normpath(dll.path) if dll.path else None,
        "real_path": os.path.realpath(dll.path) if dll.path else None,
        "rule": dll.rule,
        "entry": dll.entry,
        "soname": name if dll.image else None,
        "stub": False,
        "problem": None,
        "error": None,
        "refusal": None,
        "skipped": list(dll.skipped),
        "uses": [],
    }
