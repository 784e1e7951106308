"""Loads libraries for real, and records which file each name led to and why."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Sequence

from ... import vendors
from ...runtime import files, timeouts, workers
from ...runtime.steps import Action
from .. import names
from . import elf, ldcache, native
from .search import FOREIGN, SEPARATORS, Found, Loaded, Search, split_path

if TYPE_CHECKING:
    from ....model import facts
    from ....model.facts import Library, SearchRule
    from ..searching import Searching


class Lookup(NamedTuple):
    """One name that the loader has to resolve."""

    name: str
    needed_by: str | None  # None where it was asked for directly
    found: Found


class GlibcLoader:
    def __init__(self, search: Search | None = None, fresh: bool = False) -> None:
        """With `fresh`, as if this process had loaded nothing yet."""
        self.search = search or Search()
        is_musl = names.is_musl(self.search.program.elf.interpreter)
        self.other_platform = names.MUSL if is_musl else None
        self.libraries: dict[str, Library] = {}
        self._loaded: dict[str, Found] = {}
        preloads = re.split(SEPARATORS["LD_PRELOAD"], os.environ.get("LD_PRELOAD", ""))
        preloads += os.fsdecode(files.content("/etc/ld.so.preload", 1 << 16) or b"").split()
        for path in () if fresh else native.loaded_files():
            entry = next((p for p in preloads if p in (path, os.path.basename(path))), None)
            self._remember(path, "LD_PRELOAD" if entry else "already loaded", entry)

    def _remember(self, path: str, rule: SearchRule, entry: str | None = None) -> None:
        with suppress(OSError, files.DamagedFile):
            found = elf.read(path)
            self._loaded.setdefault(found.soname or path, Found(path, rule, entry, found))

    def plan(self, wanted: Sequence[str], chain: Sequence[Loaded], linked: bool) -> list[Lookup]:
        """What loading these would do, in glibc's order: breadth first, each name once."""
        steps: dict[str, Lookup] = {}
        known = dict(self._loaded)
        queue: list[tuple[str, str | None, Sequence[Loaded]]] = [(n, None, chain) for n in wanted]
        for name, needed_by, askers in queue:
            if name in steps:
                continue
            found = known.get(name) or self.search.find(name, askers)
            steps[name] = Lookup(name, needed_by, found)
            if found.path and found.elf and name not in known:
                known.setdefault(found.elf.soname or name, found)
                # What dlopen loads forgets its caller, and so does not inherit that RPATH.
                inherited = askers if linked or needed_by else []
                own = [Loaded(found.path, found.elf), *inherited]
                queue += [(needed, name, own) for needed in found.elf.needed]
        return list(steps.values())

    def follow(self, searching: Searching) -> None:
        """Here a package's files say where to look."""

    def order(self, chain: Sequence[str] = (), linked: bool = False) -> list[facts.SearchStop]:
        return self.search.order(_read(chain))

    def find(self, name: str, chain: Sequence[str] = ()) -> Library | None:
        """The sound file that this name would lead to."""
        found = self.plan([name], _read(chain), linked=False)[0].found
        return _describe(name, "", True, found) if found.elf else None

    def cached(self, name: str) -> str | None:
        return self.search.cached(name)

    def system_folders(self) -> list[str]:
        return [*ldcache.configured_folders(), *(stop.folder for stop in self.search.defaults)]

    def path_entries(self) -> list[facts.PathEntry]:
        entries = []
        for text in split_path(os.environ.get("LD_LIBRARY_PATH")):
            workers.step(Action.LOOK_AT, text)
            entries.append(_entry(text, self.search.expand(text, self.search.program)))
        return entries

    def unlinked(self, needed: Sequence[str]) -> list[facts.Unlinked]:
        workers.step(Action.LOOK_AT, "the folders of ld.so.conf")
        answering = reversed(timeouts.answering(self.system_folders()))
        folders = {os.path.realpath(folder): folder for folder in answering}.values()
        found = (_unlinked(folder, name) for folder in folders for name in sorted({*needed}))
        return list(filter(None, found))

    def judge_copy(self, path: str, configured: bool) -> facts.Copy:
        soname = problem = None
        faulty = closed = False
        try:
            found = elf.read(path)
            soname = found.soname
            if found.architecture != self.search.program.elf.architecture:
                problem = FOREIGN
        except files.DamagedFile as error:
            problem, faulty = str(error), True
        except OSError:
            faulty, closed = True, os.path.exists(path)
            problem = "not readable by this user" if closed else "a link to nothing"
        real_path = os.path.realpath(path)
        return {
            "path": path,
            "real_path": real_path,
            "soname": soname,
            "problem": problem,
            "faulty": faulty,
            "closed": path if closed else None,
            "stub": names.is_stub(real_path),
            "configured": configured,
        }

    def judge_program(self, path: str, library_path: str | None) -> facts.Program:
        """What a native program or library would load. Nothing of it is run."""

        def refused(reason: str) -> facts.Program:
            return {"path": path, "search_order": [], "libraries": [], "error": reason}

        workers.step(Action.READ, path)
        try:
            found = elf.read(path)
        except (OSError, files.DamagedFile) as error:
            return refused(getattr(error, "strerror", None) or f"it is {error}")
        search = Search()
        if found.architecture != search.program.elf.architecture:
            return refused(f"it is built {FOREIGN}")
        if names.is_musl(found.interpreter):
            return refused("it is built for musl, whose loader follows other rules")
        is_program = found.interpreter is not None and found.soname is None
        if is_program:  # a process of its own, which inherits no RPATH and no library from Python
            search.become(Loaded(os.path.realpath(path), found), library_path)
        chain = [search.program if is_program else Loaded(path, found)]
        own, by = GlibcLoader(search, fresh=is_program), os.path.basename(path)
        steps = own.plan(found.needed, chain, linked=True)
        own._record([step for step in steps if step.found.elf], by, None)
        own._record([step for step in steps if not step.found.elf], by, "it does not load")
        order, libraries = search.order(chain), list(own.libraries.values())
        return {"path": path, "search_order": order, "libraries": libraries, "error": None}

    def rehearsal(self) -> GlibcLoader:
        """One that goes on from here and loads nothing. Its `files` are none after any flaw."""
        return _Rehearsal(self)

    def restore(self, mapped: Sequence[str]) -> None:
        """Load the GPU libraries that the kernel has loaded: they can cure a fault or cause one."""
        self.preload(list(filter(vendors.is_gpu_library, mapped)), "already loaded", mapped)

    def preload(self, paths: Sequence[str], rule: SearchRule, spare: Sequence[str] = ()) -> None:
        """Load files by full path, each after those that it needs, be they here or in `spare`."""
        sonames: dict[str, tuple[str, tuple[str, ...]]] = {}

        def note(path: str) -> None:
            with suppress(OSError, files.DamagedFile):
                found = elf.read(path)
                sonames.setdefault(found.soname or path, (path, found.needed))

        for path in paths:
            note(path)
        unused = {names.family(path): path for path in spare if path not in paths}

        def visit(soname: str) -> None:
            path, needed = sonames.pop(soname)
            for name in needed:
                if name not in self._loaded and names.family(name) in unused:
                    note(unused.pop(names.family(name)))
                if name in sonames:
                    visit(name)
            steps = self.plan([path], [], linked=False)
            if soname not in self._loaded and self._open([path], [], False, steps) is None:
                self._remember(path, rule)
                self._keep(steps[1:])

        while sonames:
            visit(next(iter(sonames)))

    def load(self, names: Sequence[str], chain: Sequence[str], linked: bool, by: str) -> bool:
        """As the DT_NEEDED of `chain[0]` if `linked`, else as its dlopen calls. True on success."""
        askers = _read(chain)
        if linked and self._attempt(names, askers, linked, by):
            return True
        failed = [name for name in names if not self._attempt([name], askers, linked, by)]
        if linked:  # the group failed and is split to place the blame, but order must not count
            failed = [name for name in failed if not self._attempt([name], askers, linked, by)]
        return not failed

    def serves(self, user: str) -> bool:
        """Whether the libraries that this file links against, now loaded, have what it takes."""
        from . import symbols  # most frameworks link against none

        complaints = symbols.complaints(user)
        for name in complaints.keys() & self.libraries.keys():
            self.libraries[name]["problem"] = "rejected"
            self.libraries[name]["error"] = complaints[name]
            self.libraries[name]["refusal"] = "symbols"
        return not complaints

    def _attempt(
        self, wanted: Sequence[str], chain: Sequence[Loaded], linked: bool, by: str
    ) -> bool:
        workers.step(Action.LOOK_FOR, ", ".join(os.path.basename(name) for name in wanted))
        steps = self.plan(wanted, chain, linked)
        error = self._open(wanted, chain, linked, steps)
        if error is None:
            steps = [self._corrected(step) for step in steps]
            self._keep(steps)
        elif len(wanted) > 1:
            return False
        self._record(steps, by, error)
        return error is None

    def _open(
        self, wanted: Sequence[str], chain: Sequence[Loaded], linked: bool, steps: list[Lookup]
    ) -> str | None:
        """The loader's complaint, or None."""
        for step in steps:
            if step.found.damage and step.found.damage.hazardous:
                return f"{step.found.path} is {step.found.damage}"
        workers.step(Action.LOAD, ", ".join(os.path.basename(name) for name in wanted))
        targets = list(wanted)
        if chain:
            tag, folders = self.search.own_folders(chain)
            # A shim would hand its RPATH down to dependencies, which a caller of dlopen does not.
            exact = linked or tag == elf.DT_RUNPATH
            path = elf.create_shim(self.search.program.elf, wanted, tag, folders) if exact else None
            targets = [path] if path else [s.found.path or s.name for s in steps[: len(wanted)]]
        mode = os.RTLD_NOW | (os.RTLD_GLOBAL if linked else os.RTLD_LOCAL)
        for target in targets:
            handle, error = native.load(target, mode)
            if not handle:
                return error or "the loader gave no reason"
        return None

    def files(self) -> list[str]:
        """All that is loaded, in order."""
        return list(dict.fromkeys(found.path for found in self._loaded.values() if found.path))

    def _keep(self, steps: Sequence[Lookup]) -> None:
        for name, _, found in steps:
            if found.elf:
                self._loaded.setdefault(name, found)
                self._loaded.setdefault(found.elf.soname or name, found)

    def _record(self, steps: list[Lookup], by: str, error: str | None) -> None:
        blocked = error is not None and any(step.found.elf is None for step in steps)
        for name, needed_by, found in steps:
            library = _describe(name, needed_by or by, needed_by is None, found)
            if error and found.elf is None:
                library["problem"] = "damaged" if found.path else "not-found"
                library["error"] = str(found.damage) if found.damage else None
            elif error and needed_by is None:
                library["problem"] = "dependency" if blocked else "rejected"
                library["error"], library["refusal"] = _explained(error, steps)
                library["uses"] = [step.name for step in steps[1:]]
            telling = found.rule in SEPARATORS or vendors.is_gpu_library(name)
            earlier = self.libraries.get(name)
            if earlier and earlier["direct"] and needed_by:
                continue
            if needed_by is None or library["problem"] or telling:
                self.libraries[name] = library

    def _corrected(self, step: Lookup) -> Lookup:
        """The real loader has the last word."""
        path = native.file_of(step.name)
        if not path or (step.found.elf and os.path.samefile(path, step.found.path or path)):
            return step
        try:
            return step._replace(found=Found(path, "unknown", None, elf.read(path)))
        except (OSError, files.DamagedFile):
            return step._replace(found=Found(path, "unknown"))


class _Rehearsal(GlibcLoader):
    """Takes each load of sound files for a success."""

    def __init__(self, loader: GlibcLoader) -> None:
        self.search, self.flawless = loader.search, True
        self.libraries, self._loaded = dict(loader.libraries), dict(loader._loaded)

    def _open(
        self, wanted: Sequence[str], chain: Sequence[Loaded], linked: bool, steps: list[Lookup]
    ) -> str | None:
        self.flawless &= all(step.found.elf for step in steps)
        return None

    def serves(self, user: str) -> bool:
        return True

    def files(self) -> list[str]:
        return super().files() if self.flawless else []

    def _corrected(self, step: Lookup) -> Lookup:
        return step


def _read(chain: Sequence[str]) -> list[Loaded]:
    return [Loaded(path, elf.read(path)) for path in chain]


def _explained(error: str, steps: Sequence[Lookup]) -> tuple[str, facts.Refusal | None]:
    """glibc does not say why it could not map a file, and the file is seldom at fault."""
    if "failed to map segment" not in error:
        lacks_symbols = re.search(r"undefined symbol|version .* not (found|defined)", error)
        return error, "symbols" if lacks_symbols else None
    import resource

    with suppress(OSError):
        if any(os.statvfs(s.found.path).f_flag & os.ST_NOEXEC for s in steps if s.found.path):
            return f"{error}. Its file system is mounted noexec.", "noexec"
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return error, "not-mapped"
    return f"{error}. The address space is limited (ulimit -v) to {limit >> 20} MiB.", "no-room"


def _describe(name: str, needed_by: str, direct: bool, found: Found) -> Library:
    real_path = os.path.realpath(found.path) if found.path else None
    return {
        "name": name,
        "needed_by": needed_by,
        "direct": direct,
        "path": os.path.normpath(found.path) if found.path else None,
        "real_path": real_path,
        "rule": found.rule,
        "entry": found.entry,
        "soname": found.elf.soname if found.elf else None,
        "stub": names.is_stub(real_path or ""),
        "problem": None,
        "error": None,
        "refusal": None,
        "skipped": list(found.skipped),
        "uses": [],
    }


def _entry(text: str, folder: str) -> facts.PathEntry:
    unexpanded = False
    if os.path.isdir(folder):
        dead = None if os.access(folder, os.X_OK) else "this user may not enter it"
    elif folder.startswith("~"):
        dead, unexpanded = "the loader does not expand ~", True
    elif "$" in folder:
        dead, unexpanded = "the variable in it was never expanded", True
    else:
        dead = "not a folder" if os.path.exists(folder) else "does not exist"
    return {"text": text, "dead": dead, "unexpanded": unexpanded}


def _unlinked(folder: str, name: str) -> facts.Unlinked | None:
    """ldconfig complains when the soname is a plain file beside the file that it should link to."""
    path = os.path.join(folder, name)
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    twins = [other for other in files.names_in(folder) if other.startswith(name + ".")]
    twins = [other for other in twins if not os.path.islink(os.path.join(folder, other))]
    if not twins:
        return None
    twin = os.path.join(folder, max(twins, key=names.numbers))
    same = os.path.getsize(path) == os.path.getsize(twin) and files.text(path) == files.text(twin)
    return {"path": path, "twin": twin, "same": same}
