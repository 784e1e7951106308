"""Which changes are worth trying. Nothing here runs anything."""

import os
from collections.abc import Iterable, Mapping, Sequence

from . import compatibility, variables
from .changes import Change
from .facts.libraries import Copy, ForeignCopy, Library, Survey
from .outcome import NO_GPU_LISTED, NVML_FAILS, Subject
from .probe import names
from .target import Target
from .variables import LIBRARY_PATH, MASK, PRELOAD

NO_DEVICE_CODES = (100, 101)
_SESSION_VARIABLES = {"_", "HOME", "OLDPWD", "PWD", "SHELL", "SHLVL", "TERM", "USER", "LOGNAME"}

Option = tuple[Change, ...]


def folder_of(copy: Copy | ForeignCopy | Library) -> str:
    return os.path.dirname(copy["path"] or "")


def late_entries(target: Target) -> list[str]:
    """Folders that were put on LD_LIBRARY_PATH after the loader had read it."""
    then, now = map(variables.library_folders, (target.exec_env, target.env))
    return [entry for entry in now if entry not in then]


def usable_copies(survey: Survey | None, name: str) -> list[Copy]:
    """The most trusted first."""
    return [
        copy
        for copy in (survey["copies"] if survey else ())
        if os.path.basename(copy["path"]) == name and not copy["problem"] and not copy["stub"]
    ]


def foreign_copies(survey: Survey | None, name: str) -> list[ForeignCopy]:
    foreign = survey["foreign"] if survey else ()
    return [copy for copy in foreign if os.path.basename(copy["path"]) == name]


def suspects(subject: Subject) -> list[Library]:
    """Files that the loader did find, and that may be the wrong ones."""
    wanted = []
    for library in subject.failed:
        wanted += [*reversed(library["uses"]), library["name"]]
    for death in subject.deaths:
        wanted += [item["name"] for item in subject.libraries if item["name"] in death["step"]]
    if NO_GPU_LISTED in subject.symptoms or any(d["lane"] == "cuda" for d in subject.deaths):
        wanted.append(names.DRIVER)
    if any(symptom.kind in compatibility.CURED_BY_ANOTHER_DRIVER for symptom in subject.symptoms):
        wanted.append(names.DRIVER)
    if NVML_FAILS in subject.symptoms:
        wanted.append(names.NVML)
    found = filter(None, map(subject.library, dict.fromkeys(wanted)))
    return [library for library in found if library["path"]]


def next_steps(
    subjects: Sequence[Subject], env: Mapping[str, str], target: Target, survey: Survey | None
) -> list[Option]:
    """Alternatives, the likeliest first. Each goes for every open problem at once."""
    missing = [item["name"] for s in subjects for item in s.failed if not item["path"]]
    problems = [_for_missing(list(dict.fromkeys(missing)), survey, late_entries(target))]
    for subject in subjects:
        options = _for_mask(subject, env, target)
        if subject.framework and (remedies := compatibility.remedies(subject.framework, env)):
            problems.append([tuple(remedies)])
        for library in suspects(subject):
            options += _for_suspect(library, survey)
        problems.append(list(dict.fromkeys(options)))
    problems = [options for options in problems if options]
    likeliest = [options[0] for options in problems]
    picks = [likeliest] if problems else []
    for index, options in enumerate(problems):
        picks += [[*likeliest[:index], other, *likeliest[index + 1 :]] for other in options[1:]]
    return [tuple(dict.fromkeys(change for option in pick for change in option)) for pick in picks]


def addition(folder: str, survey: Survey | None, first: bool = False) -> Change:
    if survey and folder in survey["general_folders"]:
        return Change("link", LIBRARY_PATH, folder)
    return Change("prepend" if first else "append", LIBRARY_PATH, folder)


def _can_go_on_the_path(folder: str) -> bool:
    return os.path.isabs(folder) and not {":", ";"} & set(folder)


def _for_missing(missing: list[str], survey: Survey | None, late: list[str]) -> list[Option]:
    """Few folders that between them hold a copy of each; then again without the first choice."""
    holds: dict[str, set[str]] = {}
    configured = set()
    for copy in survey["copies"] if survey else ():
        name, folder = os.path.basename(copy["path"]), folder_of(copy)
        if name in missing and copy in usable_copies(survey, name) and _can_go_on_the_path(folder):
            holds.setdefault(folder, set()).add(name)
            configured |= {folder} if copy["configured"] else set()
    options: list[Option] = []
    while holds and len(options) < 3:
        open_names, chosen = set().union(*holds.values()), []
        while open_names:
            best = max(
                holds, key=lambda f: (len(holds[f] & open_names), f in late, f in configured)
            )
            chosen.append(best)
            open_names -= holds[best]
        options.append(tuple(addition(folder, survey) for folder in chosen))
        del holds[chosen[0]]
    return options


def _for_suspect(library: Library, survey: Survey | None) -> list[Option]:
    options: list[Option] = []
    if library["rule"] in (LIBRARY_PATH, PRELOAD) and library["entry"] is not None:
        options.append((Change("remove", library["rule"], library["entry"]),))
    if library["rule"] not in ("RPATH", "full path", PRELOAD):  # these come before the path
        others = [
            c
            for c in usable_copies(survey, library["name"])
            if c["real_path"] != library["real_path"]
        ]
        folders = filter(_can_go_on_the_path, map(folder_of, others))
        options += [(addition(folder, survey, first=True),) for folder in folders][:2]
    return options


def _for_mask(subject: Subject, env: Mapping[str, str], target: Target) -> list[Option]:
    cuda = subject.cuda
    if not cuda or cuda["gpus"] or cuda["code"] not in (None, *NO_DEVICE_CODES):
        return []
    if env.get(MASK) in (None, target.grant):
        return []
    return [(Change("unset", MASK) if target.grant is None else Change("set", MASK, target.grant),)]


def towards(
    env: Mapping[str, str], goal: Mapping[str, str], target: Target, survey: Survey | None
) -> Option:
    """Every single difference between two environments, as a change of its own."""
    changes: list[Change] = []
    fixed = {*_SESSION_VARIABLES, LIBRARY_PATH, *[MASK] * (target.scheduler is not None)}
    for name in sorted({*env, *goal} - fixed):
        if env.get(name) != goal.get(name):
            changes.append(
                Change("set", name, goal[name]) if name in goal else Change("unset", name)
            )
    ours, theirs = map(variables.library_path, (env, goal))
    if ours != theirs:
        changes += [Change("remove", LIBRARY_PATH, entry) for entry in ours if entry not in theirs]
        changes += [addition(entry, survey, first=True) for entry in _safe(reversed(theirs))]
    return tuple(dict.fromkeys(changes))


def _safe(entries: Iterable[str]) -> list[str]:
    folders = map(os.path.normpath, filter(_can_go_on_the_path, entries))
    return [folder for folder in folders if not names.is_stub(folder + "/")]
