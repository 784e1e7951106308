"""Sorts each library that does not load under its one cause. The rules then word the groups."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..probe import vendors
from ..probe.loaders import names
from ..probe.loaders.searching import ADDED_FOLDERS
from ..probe.packages import FRAMEWORKS
from ..probe.vendors import VENDORS
from . import phrases, variables
from .assess import Kind, Subject, Symptom, subject_named
from .case import Case, Cure
from .changes import Change
from .codes import Code
from .facts import Copy, ForeignCopy, Library, Survey
from .report import Row
from .variables import LIBRARY_PATH

# How glibc says that the fault lies in the file.
_DAMAGE = re.compile(
    "ELF|file too short|cannot read file data|no dynamic section|no loadable segments"
    "|reloc|cannot dynamically load|only ET_DYN|Ver(need|def) record"
)


class Group(NamedTuple):
    """One subject's libraries that fail for one reason."""

    case: Case
    subject: Subject
    libraries: list[Library]
    is_foreign: bool = False  # the only copies are open to another user

    @property
    def symptoms(self) -> frozenset[Symptom]:
        return frozenset(Symptom(Kind.LIBRARY, library["name"]) for library in self.libraries)

    @property
    def cure(self) -> Cure | None:
        return self.case.cure_for(self.symptoms)

    @property
    def what(self) -> str:
        return phrases.libraries(self.libraries)

    @property
    def who(self) -> str:
        is_framework = self.subject.name in FRAMEWORKS or not self.subject.framework
        return "the kernel" if is_framework and len(self.case.subjects) == 1 else self.subject.title

    @property
    def folders(self) -> list[str]:
        """Where the good copies are."""
        found = (good_copy(self.case, self.subject, library) for library in self.libraries)
        return list(dict.fromkeys(folder_of(copy) for copy in found if copy))

    def rows(self, *others: Library) -> list[Row]:
        there = self.case.in_shell(self.subject)
        rows = []
        for library in {item["name"]: item for item in (*others, *self.libraries)}.values():
            cells = [phrases.library_state(library)]
            if there:
                theirs = there.library(library["name"])
                cells.append(phrases.library_state(theirs) if theirs else "not reached")
            rows.append(Row.comparing(library["name"], cells))
        return rows

    def needed_by(self) -> list[str]:
        indirect = [library for library in self.libraries if not library["direct"]]
        return [f"{library['needed_by']} needs {library['name']}." for library in indirect]


def groups(case: Case, code: Code) -> Iterator[Group]:
    for subject in case.subjects:
        found = [library for library in subject.failed if _cause(case, subject, library) is code]
        apart = code is Code.LIBRARY_NOT_ON_PATH
        foreign = [library for library in found if apart and _is_only_foreign(case, library)]
        by_source: dict[str, list[Library]] = {}
        for library in (library for library in found if library not in foreign):
            by_source.setdefault(_source(library["name"]), []).append(library)
        yield from (Group(case, subject, ours) for ours in by_source.values())
        if foreign:
            yield Group(case, subject, foreign, is_foreign=True)


def _source(name: str) -> str:
    """On Windows no package manager has them all, so each kind takes other advice."""
    if not names.is_dll(name) or vendors.is_gpu_library(name):
        return ""
    return "Microsoft" if names.is_visual_cpp(name) else name


def reads_path(library: Library) -> bool:
    """Whether a folder on the library path could supply it at all."""
    return library.get("reads_path", True)


def family_of(case: Case, name: str) -> list[Copy]:
    copies = case.survey["copies"] if case.survey else []
    return [c for c in copies if names.family(c["path"]) == names.family(name) and not c["stub"]]


def unlinked_copies(case: Case, name: str) -> list[Copy]:
    """Sound files with this soname, under whatever file name."""
    return [c for c in family_of(case, name) if c["soname"] == name and not c["problem"]]


def other_versions(case: Case, name: str) -> list[Copy]:
    sound = (copy for copy in family_of(case, name) if not copy["problem"])
    found = [copy for copy in sound if copy["soname"] not in (None, name)]
    return list({copy["soname"]: copy for copy in reversed(found)}.values())


def damaged_copies(case: Case, name: str) -> list[Copy]:
    named = [copy for copy in family_of(case, name) if os.path.basename(copy["path"]) == name]
    return [copy for copy in named if copy["faulty"]]


def good_copy(case: Case, subject: Subject, library: Library) -> Copy | None:
    """The one that was seen to load, or else the likeliest."""
    copies = usable_copies(case.survey, library["name"])
    copies = [copy for copy in copies if copy["real_path"] != library["real_path"]]
    there = case.where_it_loads(subject, library["name"])
    loaded = there.library(library["name"]) if there else None
    seen = [copy for copy in copies if loaded and copy["real_path"] == loaded["real_path"]]
    if not case.cure_for(frozenset({Symptom(Kind.LIBRARY, library["name"])})):
        unfit = {item["real_path"] for item in tried_in_vain(case, subject, library["name"])}
        copies = seen + [copy for copy in copies if copy["real_path"] not in unfit]
        return next((c for c in copies if not _in_another_toolkit(case, subject, c)), None)
    return next(iter(seen + copies), None)


def tried_in_vain(case: Case, subject: Subject, name: str) -> list[Library]:
    """Copies that another run found and rejected, with nothing that they use to blame."""
    runs = (subject_named(side, subject.name) for side in (*case.experiments.trials, case.shell))
    found = filter(None, (run.library(name) for run in runs if run))
    return [item for item in found if item["problem"] == "rejected" and not item["uses"]]


def _in_another_toolkit(case: Case, subject: Subject, copy: Copy) -> bool:
    """CUDA 10.1 and 11.0 share some sonames, but the path is not what ails a build for 11.0."""
    runtime = case.vendor.runtime or ""
    wanted = (library["name"] for library in subject.libraries)
    needed = next((name for name in wanted if names.family(name) == runtime), None)
    beside = [it["soname"] for it in family_of(case, runtime) if folder_of(it) == folder_of(copy)]
    return bool(needed and beside and needed not in beside and not unlinked_copies(case, needed))


def displaced(case: Case, subject: Subject, library: Library) -> list[tuple[Library, Library]]:
    """This library and those that it uses, where a run in which it loads takes another file."""
    there = case.where_it_loads(subject, library["name"])
    pairs = [
        (subject.library(name), there.library(name) if there else None)
        for name in (library["name"], *library["uses"])
    ]
    return [(a, b) for a, b in pairs if a and b and a["path"] and a["real_path"] != b["real_path"]]


def _is_only_foreign(case: Case, library: Library) -> bool:
    name = library["name"]
    return bool(foreign_copies(case.survey, name)) and not usable_copies(case.survey, name)


def _cause(case: Case, subject: Subject, library: Library) -> Code:
    good, swaps = good_copy(case, subject, library), displaced(case, subject, library)
    good_folders = [folder_of(item) for item in (good, *(new for _, new in swaps)) if item]
    if _was_changed_too_late(case, good_folders, [folder_of(old) for old, _ in swaps]):
        return Code.PATH_SET_TOO_LATE
    if library["path"]:
        if swaps or (good and library["problem"] == "damaged"):
            return Code.LIBRARY_SHADOWED
        is_older = library["problem"] == "rejected" and library["refusal"] == "symbols"
        if is_older:
            return Code.LIBRARY_WRONG_VERSION
        is_sound = library["problem"] == "rejected" and not library["refusal"]
        is_sound = is_sound and not _DAMAGE.search(library["error"] or "")
        return Code.UNEXPLAINED if is_sound else Code.LIBRARY_BROKEN
    if _is_missing_from_the_cache(case, subject, library["name"], good):
        return Code.LOADER_CACHE_STALE
    if _needs_a_new_kernel(case, library["name"], good_folders if reads_path(library) else []):
        return Code.RESTART_NEEDED
    if any(skipped["faulty"] for skipped in library["skipped"]):
        return Code.LIBRARY_BROKEN
    return Code.LIBRARY_NOT_ON_PATH if good else _cause_without_a_copy(case, library)


def _was_changed_too_late(case: Case, good_folders: list[str], bad_folders: list[str]) -> bool:
    if not variables.is_read_at_exec(LIBRARY_PATH):
        return False
    now, then = map(variables.library_folders, (case.target.env, case.target.exec_env))
    added = any(folder in now and folder not in then for folder in good_folders)
    return added or any(folder in then and folder not in now for folder in bad_folders)


def foreign_cache(case: Case) -> str | None:
    """Where the kernel's loader is not the system's, the cache that it reads instead."""
    caches = (stop["path"] for stop in case.kernel["search_order"] if stop["rule"] == "cache")
    return next((path for path in caches if path != variables.SYSTEM_CACHE), None)


def _is_missing_from_the_cache(case: Case, subject: Subject, name: str, good: Copy | None) -> bool:
    if foreign_cache(case):
        return False
    indexable = [copy for copy in unlinked_copies(case, name) if copy["configured"]]
    if not indexable or (good and not good["configured"]):
        return False
    return not _in_another_toolkit(case, subject, indexable[0])


def _needs_a_new_kernel(case: Case, name: str, good_folders: list[str]) -> bool:
    """A fresh process works as it is, or kernel.json got the folder after this one started."""
    cure, spec = case.cure_for(frozenset({Symptom(Kind.LIBRARY, name)})), case.target.spec
    if cure and not cure.changes:
        return True
    if spec is None or any(setting.source == "wrapper" for setting in case.settings):
        return False
    written, then = map(variables.library_folders, (spec.env, case.target.exec_env))
    new = set(map(os.path.normcase, written)).difference(map(os.path.normcase, then))
    return not new.isdisjoint(map(os.path.normcase, good_folders))


def _cause_without_a_copy(case: Case, library: Library) -> Code:
    name = library["name"]
    if usable_copies(case.survey, name):  # each was tried in vain, or is another toolkit's
        return Code.LIBRARY_WRONG_VERSION
    if unlinked_copies(case, name) or damaged_copies(case, name):
        return Code.LIBRARY_BROKEN
    if _is_only_foreign(case, library):
        return Code.LIBRARY_NOT_ON_PATH
    return Code.LIBRARY_WRONG_VERSION if other_versions(case, name) else Code.LIBRARY_MISSING


def folder_of(copy: Copy | ForeignCopy | Library) -> str:
    return os.path.dirname(copy["path"] or "")


def usable_copies(survey: Survey | None, name: str) -> list[Copy]:
    """The most trusted first."""
    sound = (c for c in (survey["copies"] if survey else ()) if not c["problem"] and not c["stub"])
    wanted = next((it.driver_names for it in VENDORS if it.driver == name), [name])
    return [copy for copy in sound if os.path.basename(copy["path"]) in wanted]


def foreign_copies(survey: Survey | None, name: str) -> list[ForeignCopy]:
    foreign = survey["foreign"] if survey else ()
    return [copy for copy in foreign if os.path.basename(copy["path"]) == name]


def addition(folder: str, survey: Survey | None, first: bool = False) -> Change:
    if survey and folder in survey["general_folders"]:
        return Change("link", LIBRARY_PATH, folder)
    return Change("prepend" if first else "append", LIBRARY_PATH, folder)


def ways_off_the_path(libraries: Sequence[Library], folders: Sequence[str]) -> list[list[Change]]:
    """What leads to these folders where PATH does not. `fix` can set a variable, so it leads."""
    homes = {library.get("home") for library in libraries}
    # A wheel's folder lacks the rest of a toolkit, which the package takes from there too.
    toolkits = {re.sub(r"(?i)\\bin(\\x64)?$", "", it) for it in folders if "-packages" not in it}
    ways = [[Change("append", ADDED_FOLDERS, folder) for folder in folders]]
    if len(homes) == len(folders) == len(toolkits.difference(folders)) == 1:
        ways[:0] = [[Change("set", home, *toolkits)] for home in homes if home]
    return ways


def for_toolkits_first(copies: list[Copy], majors: Collection[str]) -> list[Copy]:
    """cuDNN's installer for Windows has a folder for each CUDA, with files of the same names."""

    def is_for_another(copy: Copy) -> bool:
        found = re.findall(r"(?i)\\cudnn\\v[\d.]+\\bin\\(\d+)\.", copy["path"])
        return bool(found and majors and found[0] not in majors)

    return sorted(copies, key=is_for_another)
