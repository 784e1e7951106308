"""Loads DLLs for real, and records which file each name led to and why.

Error 126 names the DLL that was asked for, whichever of its dependencies is missing. So the search
is retraced for each of them, and they are loaded by their full paths, from the bottom up.
"""

from __future__ import annotations

import copy
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Mapping, NamedTuple, Sequence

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

_BAD_FORMAT = 193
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
    name: str  # of the DLL to blame
    error: str
    refusal: facts.Refusal | None = None
    problem: facts.Problem = "rejected"


class WindowsLoader:
    other_platform: str | None = None

    def __init__(self, rules: DllSearch | None = None) -> None:
        """With `rules`, it stands for another process, which has loaded nothing yet."""
        self.search = rules or search.of_this_process()
        self.libraries: dict[str, Library] = {}
        self._searching = Searching()
        self._is_real = rules is None
        self._loaded: dict[str, Dll] = {}
        sound = pe.Pe(self.search.machine, True, (), ())  # whatever has become of its file
        for path in native.loaded_files() if self._is_real else ():
            self._loaded.setdefault(names.of_file(path), Dll(path, "already loaded", None, sound))

    def follow(self, searching: Searching) -> None:
        """The folders stay, as they do in the package's process."""
        self._searching, before = searching, self.search
        self.search = before._replace(
            added=list(dict.fromkeys((*searching.added, *before.added))),
            own_path=list(dict.fromkeys((*searching.on_path, *before.own_path))),
            set_folder=searching.set_folder or before.set_folder,
        )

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
            key = pe.dll_name(os.path.basename(wanted))
            if dll is not None:
                done.append(Import(key, needed_by, dll))
            elif key not in seen and not search.is_api_set(key):
                seen.add(key)
                path = os.path.join(os.path.dirname(wanted), key)
                dll = self._loaded.get(key) or self.search.find(path, order)
                waiting.append((wanted, needed_by, dll))
                if dll.image and key not in self._loaded and not self._is_windows_own(key, dll):
                    waiting += [(other, key, None) for other in reversed(dll.image.needed)]
        return done

    def _is_windows_own(self, name: str, dll: Dll) -> bool:
        """It is taken for sound, with all that it needs."""
        if not dll.image or vendors.is_gpu_library(name) or names.is_visual_cpp(name):
            return False
        return os.path.dirname(dll.path or "").lower() == self.search.system.lower()

    def order(self, chain: Sequence[str] = (), linked: bool = False) -> list[facts.SearchStop]:
        stops: dict[str, facts.SearchStop] = {}
        for rule, folder, _ in self._folders("", chain, linked):
            stops.setdefault(folder.lower(), {"rule": rule, "path": folder})
        return list(stops.values())

    def find(self, name: str, chain: Sequence[str] = ()) -> Library | None:
        """The sound file that this name would lead to."""
        steps = self.plan(name, self._folders(name, chain, False))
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
            own.libraries = {}
        else:
            entries = search.split_path(library_path)
            own = WindowsLoader(self.search._replace(program=path, path=entries, is_packaged=False))
        own.follow(Searching(None if image.is_library else Asking.PLAIN))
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
        """Load the shared DLLs that the kernel has loaded: they can cure a fault or cause one."""
        paths = [it for it in mapped if vendors.is_gpu_library(it) or names.is_visual_cpp(it)]
        later = {name for path in paths for name in _opened_later(path)}
        paths += [path for path in mapped if names.of_file(path) in later]
        self.preload(paths, "already loaded", mapped)

    def preload(self, paths: Sequence[str], rule: SearchRule, spare: Sequence[str] = ()) -> None:
        """Load files by full path, each after those that it needs, be they here or in `spare`."""
        folders = dict.fromkeys(map(os.path.dirname, (*paths, *spare)))
        among = [DllFolder(rule, folder) for folder in folders]
        for path in paths:
            steps = self.plan(path, [*self.search.order(Asking.PYTHON, path), *among])
            labelled = [it._replace(dll=it.dll._replace(rule=rule, entry=None)) for it in steps]
            if all(step.dll.image for step in steps):
                self._open(labelled)

    def load(self, names: Sequence[str], chain: Sequence[str], linked: bool, by: str) -> bool:
        """As the imports of `chain[0]` if `linked`, else as its own calls. True on success."""
        asking, loaded = self._asking(linked), True
        for name in names:
            loaded &= self._attempt(name, None, self._folders(name, chain, linked), asking, by)
        return loaded

    def _attempt(
        self, name: str, opener: str | None, order: Sequence[DllFolder], asking: Asking, by: str
    ) -> bool:
        workers.step(Action.LOOK_FOR, os.path.basename(name))
        steps = self.plan(name, order)
        steps = [step._replace(needed_by=step.needed_by or opener) for step in steps]
        is_whole = all(step.dll.image for step in steps)
        rejection = self._open(steps) if is_whole else None
        loaded = is_whole and not rejection
        for step in reversed(steps):
            library = _describe(step, by)
            library["reads_path"] = self.search.reads_path(asking)
            if self._searching.home:
                library["home"] = self._searching.home
            if not step.dll.image:
                library["problem"] = "damaged" if step.dll.path else "not-found"
                library["error"] = step.dll.damage
            elif rejection and rejection.name == step.name:
                _reject(library, rejection)
                library["uses"] = [other.name for other in steps if other is not step]
            elif step is steps[-1] and not loaded:
                library["problem"] = "dependency"
            self._record(library, step.dll)
        plain = self.search.order(Asking.PLAIN, None)
        for step in steps if loaded else ():
            for other in _opened_later(step.dll.path or ""):
                loaded &= self._attempt(other, step.name, plain, Asking.PLAIN, by)
        return loaded

    def _record(self, library: Library, dll: Dll) -> None:
        name, earlier = library["name"], self.libraries.get(library["name"])
        if earlier and not library["problem"]:
            # That another call finds it on PATH does nothing for the one that does not look there.
            is_no_help = earlier["problem"] and not earlier["reads_path"] and dll.rule == "PATH"
            if is_no_help or (earlier["direct"] and not library["direct"]):
                return
        is_asked_for = library["direct"] and not self._is_windows_own(name, dll)
        if is_asked_for or library["problem"] or _is_telling(library):
            self.libraries[name] = library

    def _open(self, steps: Sequence[Import]) -> Rejection | None:
        new = [it for it in steps if it.name not in self._loaded]
        new = [it for it in new if not self._is_windows_own(it.name, it.dll)]
        providers = {**self._loaded, **{step.name: step.dll for step in new}}
        for step in new:
            for rejection in self._lacking(step.dll.path or "", providers):
                return rejection
        for name, _, dll in new:
            if self._is_real and dll.path:
                workers.step(Action.LOAD, name)
                handle, code = native.attempt(dll.path)
                if code == _BAD_FORMAT:
                    return Rejection(name, f"corrupt (error {code})", problem="damaged")
                if not handle:
                    return Rejection(name, native.complaint(dll.path, code), _REFUSALS.get(code))
            self._loaded[name] = dll
        return None

    def serves(self, user: str) -> bool:
        """Whether the DLLs that this file imports from, now loaded, have what it takes."""
        ours = {name: dll for name, dll in self._loaded.items() if name in self.libraries}
        rejections = self._lacking(user, ours)
        for rejection in rejections:
            _reject(self.libraries[rejection.name], rejection)
        return not rejections

    def _lacking(self, user: str, providers: Mapping[str, Dll]) -> list[Rejection]:
        """What error 127 leaves unsaid: the function, and the file that lacks it."""
        sound = {
            name: dll for name, dll in providers.items() if not self._is_windows_own(name, dll)
        }
        found = []
        with suppress(OSError, files.DamagedFile):
            lacking = pe.lacking(user, {name: dll.path or "" for name, dll in sound.items()})
            for name, function in lacking.items():
                error = f"{sound[name].path} lacks {function[:80]}, which {os.path.basename(user)}"
                found.append(Rejection(name, f"{error} needs (error 127)", "symbols"))
        return found


def _opened_later(path: str) -> Sequence[str]:
    def has_text(text: bytes) -> bool:
        with suppress(OSError, files.DamagedFile), pe.opened(path) as image:
            return image.has_text(text)
        return False

    vendor = vendors.owner_of(path)
    return vendor.opened_later(names.of_file(path), has_text) if vendor else ()


def _is_essential(name: str) -> bool:
    vendor = vendors.owner_of(name)
    return vendor is not None and not vendor.is_extra(name)


def _is_telling(library: Library) -> bool:
    return library["rule"] == "PATH" or vendors.is_gpu_library(library["name"])


def _reject(library: Library, rejection: Rejection) -> None:
    _, library["error"], library["refusal"], library["problem"] = rejection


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
