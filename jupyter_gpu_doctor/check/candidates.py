"""Which changes are worth trying. Nothing here runs anything."""

import os
from collections.abc import Iterable, Mapping, Sequence

from ..model import compatibility, variables
from ..model.assess import Subject
from ..model.changes import Change
from ..model.copies import addition, folder_of, usable_copies
from ..model.facts import Library, Survey
from ..model.symptoms import MONITOR_FAILS, NO_GPU_LISTED, Kind
from ..model.target import Target
from ..model.variables import LIBRARY_PATH, PRELOAD
from ..probe.loaders import names
from ..probe.vendors.vendor import Status, Vendor

_SESSION_VARIABLES = {"_", "HOME", "OLDPWD", "PWD", "SHELL", "SHLVL", "TERM", "USER", "LOGNAME"}

Option = tuple[Change, ...]


def late_entries(target: Target) -> list[str]:
    """Folders that were put on LD_LIBRARY_PATH after the loader had read it."""
    then, now = map(variables.library_folders, (target.exec_env, target.env))
    return [entry for entry in now if entry not in then]


def suspects(subject: Subject, vendor: Vendor) -> list[Library]:
    """Files that the loader did find, and that may be the wrong ones."""
    wanted = []
    for library in subject.failed:
        wanted += [*reversed(library["uses"]), library["name"]]
    for failure in subject.failures:
        wanted += [
            item["name"] for item in subject.libraries if item["name"] in failure["step"]["subject"]
        ]
    if NO_GPU_LISTED in subject.symptoms or any(d["worker"] == "compute" for d in subject.failures):
        wanted.append(vendor.driver)
    if any(symptom.kind is Kind.OLD_DRIVER for symptom in subject.symptoms):
        wanted.append(vendor.driver)
    if MONITOR_FAILS in subject.symptoms and vendor.monitor:
        wanted.append(vendor.monitor.library)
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
        if subject.framework and (remedies := compatibility.changes_to_try(subject.framework, env)):
            problems.append([tuple(remedies)])
        for library in suspects(subject, target.vendor):
            options += _for_suspect(library, survey)
        problems.append(list(dict.fromkeys(options)))
    problems = [options for options in problems if options]
    likeliest = [options[0] for options in problems]
    picks = [likeliest] if problems else []
    for index, options in enumerate(problems):
        picks += [[*likeliest[:index], other, *likeliest[index + 1 :]] for other in options[1:]]
    return [tuple(dict.fromkeys(change for option in pick for change in option)) for pick in picks]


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
    listing, mask, grant = subject.compute, target.vendor.mask, target.grant
    if not listing or listing["gpus"] or env.get(mask) in (None, grant):
        return []
    if target.vendor.status(listing["code"]) not in (None, Status.NO_DEVICE):
        return []
    return [(Change("unset", mask) if grant is None else Change("set", mask, grant),)]


def towards(
    env: Mapping[str, str], goal: Mapping[str, str], target: Target, survey: Survey | None
) -> Option:
    """Every single difference between two environments, as a change of its own."""
    changes: list[Change] = []
    fixed = {*_SESSION_VARIABLES, LIBRARY_PATH}
    if target.scheduler:
        fixed.add(target.vendor.mask)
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
