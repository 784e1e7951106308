"""Sorts each library that does not load under its one cause. The rules then word the groups."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from .. import candidates, phrases, variables
from ..case import Case, Cure
from ..facts.libraries import Copy, Library
from ..finding import Row
from ..outcome import Subject, Symptom, subject_named
from ..probe import names
from ..probe.quick import lazy_pattern

ONLY_FOREIGN = "only another user has it"  # a cause that has no code of its own
_ABI_COMPLAINT = lazy_pattern(r"undefined symbol|version .* not (found|defined)")


@dataclass(frozen=True)
class Group:
    """One subject's libraries that fail for one reason."""

    case: Case
    subject: Subject
    libraries: list[Library]

    @property
    def symptoms(self) -> frozenset[Symptom]:
        return frozenset(Symptom("library", library["name"]) for library in self.libraries)

    @property
    def cure(self) -> Cure | None:
        return self.case.cure_for(self.symptoms)

    @property
    def what(self) -> str:
        return phrases.libraries(self.libraries)

    @property
    def who(self) -> str:
        return self.subject.title if len(self.case.subjects) > 1 else "the kernel"

    @property
    def folders(self) -> list[str]:
        """Where the good copies are."""
        found = (good_copy(self.case, self.subject, library) for library in self.libraries)
        return list(dict.fromkeys(candidates.folder_of(copy) for copy in found if copy))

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


def groups(case: Case, code: str) -> Iterator[Group]:
    for subject in case.subjects:
        found = [library for library in subject.failed if _cause(case, subject, library) == code]
        if found:
            yield Group(case, subject, found)


def family_of(case: Case, name: str) -> list[Copy]:
    copies = case.survey["copies"] if case.survey else []
    return [c for c in copies if names.family(c["path"]) == names.family(name) and not c["stub"]]


def unlinked_copies(case: Case, name: str) -> list[Copy]:
    """Sound files with this soname, under whatever file name."""
    return [c for c in family_of(case, name) if c["soname"] == name and not c["problem"]]


def other_versions(case: Case, name: str) -> list[Copy]:
    found = [
        c for c in family_of(case, name) if not c["problem"] and c["soname"] not in (None, name)
    ]
    return list({copy["soname"]: copy for copy in reversed(found)}.values())


def damaged_copies(case: Case, name: str) -> list[Copy]:
    named = [copy for copy in family_of(case, name) if os.path.basename(copy["path"]) == name]
    return [copy for copy in named if copy["problem"] not in (None, "for another processor")]


def good_copy(case: Case, subject: Subject, library: Library) -> Copy | None:
    """The one that was seen to load, or else the likeliest."""
    copies = candidates.usable_copies(case.survey, library["name"])
    copies = [copy for copy in copies if copy["real_path"] != library["real_path"]]
    there = case.where_it_loads(subject, library["name"])
    loaded = there.library(library["name"]) if there else None
    seen = [copy for copy in copies if loaded and copy["real_path"] == loaded["real_path"]]
    if not case.cure_for(frozenset({Symptom("library", library["name"])})):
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
    needed = next(
        (i["name"] for i in subject.libraries if names.family(i["name"]) == "libcudart"), None
    )
    beside = [
        other["soname"]
        for other in family_of(case, "libcudart")
        if candidates.folder_of(other) == candidates.folder_of(copy)
    ]
    return bool(needed and beside and needed not in beside and not unlinked_copies(case, needed))


def displaced(case: Case, subject: Subject, library: Library) -> list[tuple[Library, Library]]:
    """This library and those that it uses, where a run in which it loads takes another file."""
    there = case.where_it_loads(subject, library["name"])
    pairs = [
        (subject.library(name), there.library(name) if there else None)
        for name in (library["name"], *library["uses"])
    ]
    return [(a, b) for a, b in pairs if a and b and a["path"] and a["real_path"] != b["real_path"]]


def _cause(case: Case, subject: Subject, library: Library) -> str:
    target, name = case.target, library["name"]
    good, swaps = good_copy(case, subject, library), displaced(case, subject, library)
    folders = [candidates.folder_of(item) for item in (good, *(new for _, new in swaps)) if item]
    now, then = map(variables.library_folders, (target.env, target.exec_env))
    bad = [candidates.folder_of(old) for old, _ in swaps]
    if any(f in now and f not in then for f in folders) or any(
        f in then and f not in now for f in bad
    ):
        return "path-set-too-late"

    if library["path"]:
        if swaps or (good and library["problem"] == "damaged"):
            return "library-shadowed"
        mismatched = library["problem"] == "rejected" and _ABI_COMPLAINT.search(
            library["error"] or ""
        )
        return "library-wrong-version" if mismatched else "library-broken"

    indexable = [copy for copy in unlinked_copies(case, name) if copy["configured"]]
    if (
        indexable
        and (good is None or good["configured"])
        and not _in_another_toolkit(case, subject, indexable[0])
    ):
        return "loader-cache-stale"
    cure = case.cure_for(frozenset({Symptom("library", name)}))
    written = variables.library_folders(target.spec.env) if target.spec else []
    unwrapped = not any(setting.source == "wrapper" for setting in case.settings)
    if (cure and not cure.changes) or (
        unwrapped and any(f in written and f not in then for f in folders)
    ):
        return "restart-needed"
    if any(skipped["faulty"] for skipped in library["skipped"]):
        return "library-broken"
    if good:
        return "library-not-on-path"
    if not candidates.usable_copies(case.survey, name):
        if unlinked_copies(case, name) or damaged_copies(case, name):
            return "library-broken"
        if candidates.foreign_copies(case.survey, name):
            return ONLY_FOREIGN
        if not other_versions(case, name):
            return "library-missing"
    return "library-wrong-version"
