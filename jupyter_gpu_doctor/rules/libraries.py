"""A library does not load: it is off the path, shadowed, damaged, of another version, or absent."""

import os
from collections.abc import Iterator
from dataclasses import replace

from ..model import library_causes, phrases
from ..model.assess import Subject
from ..model.case import Case
from ..model.changes import Change
from ..model.codes import Code
from ..model.facts import Library
from ..model.library_causes import (
    Group,
    displaced,
    folder_of,
    good_copy,
    groups,
    reads_path,
    unlinked_copies,
)
from ..model.remedy import Call, Command, Remedy, by_admin
from ..model.report import Finding, Origin
from ..model.text import agree, listed, shell_word
from ..model.variables import LIBRARY_PATH, PRELOAD
from ..probe import packages, vendors
from ..probe.loaders import names
from ..remedies import advice, dlls, installers, launchers, origins
from . import rule

_OWN_LOADERS = {"/nix/": "Nix", "/gnu/": "Guix", "/home/linuxbrew/": "Homebrew"}


def _about(
    group: Group, title: str, evidence: list[str], fix: Remedy, origin: Origin | None = None
) -> Finding:
    rows, cure = group.rows(), group.cure
    return Finding(title, evidence, group.symptoms, rows=rows, origin=origin, fix=fix, cure=cure)


def _to_install(group: Group, title: str, evidence: list[str]) -> Finding:
    case = group.case
    fix = _before_installing(group) or installers.install_missing(
        case, group.subject, group.libraries
    )
    return Finding(title, evidence + _confined(case), group.symptoms, rows=group.rows(), fix=fix)


def _before_installing(group: Group) -> Remedy | None:
    """Where nothing shows that installing is what it takes."""
    case, wanted = group.case, [library["name"] for library in group.libraries]
    unfound = all(not library["path"] for library in group.libraries)
    if all(map(names.is_visual_cpp, wanted)):  # which no search is made for
        return dlls.not_from_a_gpu_package(group.subject, group.libraries)
    if unfound and not case.survey:
        return Remedy(
            "Install nothing yet. Check again with --timeout 60, so that the search for the "
            "library can finish."
        )
    if group.is_foreign and (modules := _foreign_modules(group)):
        setup = shell_word(f"module load {' '.join(modules)}")
        return Remedy(
            f"Run this before Jupyter starts. To test it first, check again with --setup {setup}.",
            [Command.LOAD_MODULES(modules=modules)],
        )
    if case.vendor.driver in wanted:
        return _for_a_driver_out_of_sight(group) if unfound and not group.is_foreign else None
    if of_its_own := dlls.not_from_a_gpu_package(group.subject, group.libraries):
        return of_its_own
    if library_causes.foreign_cache(case) and not any(map(vendors.is_gpu_library, wanted)):
        return Remedy(
            f"Add {listed(wanted)} from where this Python came from, and put that folder on the "
            f"kernel's {LIBRARY_PATH}. This Python would not find the system's own package."
        )
    if group.subject.is_program and not set(wanted) <= set(case.vendor.driver_libraries):
        what = (
            f"the {case.vendor.api} libraries"
            if all(map(vendors.is_gpu_library, wanted))
            else "the libraries"
        )
        return Remedy(
            f"Install {what} that {group.subject.title} was built for ({listed(wanted, 4)}). If "
            f"they go into a new folder, put that folder on {LIBRARY_PATH} when you start the "
            "program."
        )
    return None


def _for_a_driver_out_of_sight(group: Group) -> Remedy | None:
    """With its module running and none of its libraries in sight, it may be we who cannot see."""
    case = group.case
    monitor = next(iter(case.kernel["monitor_libraries"] or ()), None)
    if not case.module_version or (monitor and monitor["path"]):
        return None
    if snap := case.target.exec_env.get(launchers.SANDBOXES["Snap"]):
        return Remedy(
            f"Driver {case.module_version} is running, and Jupyter was started from the snap "
            f"{snap}, which may hide the driver's libraries. Start Jupyter from a terminal "
            "outside the snap."
        )
    return Remedy(
        f"Driver {case.module_version} is running. Run this in a terminal outside Jupyter and "
        "outside any sandbox. If the command shows the GPU, start Jupyter from that terminal.",
        [Command.SMI],
        installers.install_missing(case, group.subject, group.libraries).after(
            "If it does not show the GPU,"
        ),
    )


def _foreign_modules(group: Group) -> list[str]:
    case = group.case
    copies = (library_causes.foreign_copies(case.survey, it["name"])[0] for it in group.libraries)
    found = [origins.module_with(case, folder_of(copy)) for copy in copies]
    return list(dict.fromkeys(it["entry"] for it in found if it)) if all(found) else []


def _confined(case: Case) -> list[str]:
    """Why a library that the machine has may be none for the kernel."""
    said = []
    if cache := library_causes.foreign_cache(case):
        maker = next((name for top, name in _OWN_LOADERS.items() if cache.startswith(top)), None)
        loader = (
            f"{maker}'s own way of loading libraries"
            if maker
            else "its own way of loading libraries"
        )
        said.append(
            f"The kernel's Python has {loader}, so it finds libraries neither through the "
            "system's list nor in the system's folders."
        )
    if (kind := case.target.container) in launchers.SANDBOXES:
        said.append(f"The kernel runs in a {kind} sandbox, which has system folders of its own.")
    return said


@rule(Code.LIBRARY_BROKEN)
def library_broken(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_BROKEN):
        if all(library["refusal"] not in (None, "symbols") for library in group.libraries):
            yield _not_mapped(case, group)
            continue
        evidence, commands = _damage(case, group.libraries)
        if group.cure:
            evidence.append(f"An undamaged copy is in {listed(group.folders)}.")
            fix = advice.fix(case, group.cure.changes)
        elif commands:
            text = "Run this to repair the library, or have its owner run it. Then check again:"
            only_links = all(call.command is Command.LINK for call in commands)
            fix = Remedy(text, commands, actor="user" if only_links else "admin")
        else:
            of_its_own = dlls.not_from_a_gpu_package(group.subject, group.libraries)
            fix = of_its_own or installers.install_again(case, group.subject, group.libraries)
        title = f"{group.what} {agree(group.libraries, 'is', 'are')} there, but broken"
        yield _about(group, title, evidence + group.needed_by(), fix)


def _damage(case: Case, libraries: list[Library]) -> tuple[list[str], list[Call]]:
    """What is wrong with their files, and the commands that repair it."""
    evidence, commands = [], []
    closed: dict[str, list[str]] = {}
    for library in libraries:
        name = library["name"]
        faults = [(s["path"], s["reason"], s["closed"]) for s in library["skipped"] if s["faulty"]]
        if library["problem"] == "damaged":
            faults.append((library["path"] or name, library["error"] or "damaged", None))
        elif library["path"]:
            evidence.append(f"Loading {library['path']} fails with: {library['error']}")
        elif not faults:
            damaged = library_causes.damaged_copies(case, name)
            faults = [(c["path"], c["problem"] or "", c["closed"]) for c in damaged]
        for path, reason, barrier in faults:
            if barrier and barrier != path:
                closed.setdefault(reason, []).append(path)
                commands.append(Command.OPEN_FOLDER(folder=barrier))
                continue
            evidence.append(f"{path} is {reason}.")
            if barrier:
                commands.append(Command.OPEN_LIBRARY(library=path))
        sound = unlinked_copies(case, name)
        linkless = [copy for copy in sound if os.path.basename(copy["path"]) != name]
        if linkless and not library_causes.usable_copies(case.survey, name):
            file, link = linkless[0]["path"], f"{folder_of(linkless[0])}/{name}"
            evidence.append(f"{file} is undamaged, but programs ask for it by the name {name}.")
            commands.append(Command.LINK(library=file, link=link))
    for reason, paths in closed.items():
        evidence.append(f"{listed(paths, 1)} {agree(paths, 'is', 'are')} {reason}.")
    return evidence, [call for at, call in enumerate(commands) if call not in commands[:at]]


def _not_mapped(case: Case, group: Group) -> Finding:
    first = group.libraries[0]
    if first["refusal"] == "noexec":
        text = (
            "Install the libraries on another disk, or ask an admin to mount this disk without "
            "noexec, which forbids running code from it."
        )
    elif first["refusal"] == "no-room":
        text = (
            "Remove the `ulimit -v` or LimitAS where Jupyter or the kernel is started, or ask an "
            "admin to. Then start Jupyter again. That setting limits address space, of which GPU "
            "libraries reserve far more than they use."
        )
    else:
        text = "Free some memory, or ask an admin whether a security policy forbids these files."
    evidence = [f"Loading {first['path']} fails with: {first['error'] or ''}"]
    fix = advice.fix(case, group.cure.changes) if group.cure else by_admin(text)
    return _about(group, f"the system does not let {group.who} load {group.what}", evidence, fix)


@rule(Code.LIBRARY_WRONG_VERSION)
def library_wrong_version(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_WRONG_VERSION):
        evidence = [] if _is_visual_cpp(group) else _built_for(case, group.subject)
        for library in group.libraries:
            others = library_causes.other_versions(case, library["name"])
            if library["path"]:
                evidence.append(f"Loading fails with: {library['error']}")
            elif unfit := library_causes.tried_in_vain(case, group.subject, library["name"]):
                evidence.append(
                    f"Loading {unfit[0]['path']} instead fails with: {unfit[0]['error']}"
                )
            elif others:
                found = (f"{c['soname']} in {folder_of(c)}" for c in others)
                evidence.append(
                    f"{library['name']} is needed, but there is only {listed(found, 3)}."
                )
        title = f"{group.who} needs {group.what} in a version that is not installed"
        yield _to_install(group, title, evidence + group.needed_by())
    for subject in case.subjects:
        yield from _links_to_other_versions(case, subject)


def _links_to_other_versions(case: Case, subject: Subject) -> Iterator[Finding]:
    for library in subject.libraries:
        name, soname = library["name"], library["soname"]
        if library["problem"] or not soname or not vendors.is_gpu_library(name):
            continue
        wanted, actual = (names.numbers(names.version(text)) for text in (name, soname))
        if wanted[: len(actual)] != actual[: len(wanted)]:
            yield Finding(
                f"{name} is really {soname}, another version",
                [
                    f"{library['path']} leads to {library['real_path']}.",
                    "The library loads, but calls that differ between the two versions can crash "
                    "or give wrong results.",
                ],
                fix=installers.install_missing(case, subject, [library]),
            )


@rule(Code.LIBRARY_MISSING)
def library_missing(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_MISSING):
        if _is_visual_cpp(group):
            lacking = listed(library["name"] for library in group.libraries)
            evidence = [f"{group.subject.title} cannot load without {lacking}.", *group.needed_by()]
            title = "the Microsoft Visual C++ runtime is missing, or is too old"
            yield _to_install(group, title, evidence + _skipped(group))
            continue
        searched = (
            f"No copy is in any of the {case.survey['searched']} folders that were searched."
            if case.survey
            else "The search for copies in other folders did not finish."
        )
        entries = [entry for entry in case.kernel["library_path"] if entry["dead"]]
        is_dll = names.is_dll(group.libraries[0]["name"])
        if is_dll:  # PATH is for all programs, and is seldom free of dead entries
            entries = [entry for entry in entries if _may_be_meant(case, entry["text"])]
        dead = [f"The kernel's {LIBRARY_PATH} has {it['text']} ({it['dead']})." for it in entries]
        elsewhere = case.where_it_loads(group.subject, group.libraries[0]["name"])
        hints = [
            "If the GPU works in a terminal after you type some command, check again with --setup "
            "'that command'."
        ]
        if elsewhere and case.witness:
            hints = [
                f"In {case.witness.where}, the library came from a folder that does not hold it "
                "here."
            ]
        elif is_dll:
            hints = _skipped(group)
        evidence = [
            *_built_for(case, group.subject),
            searched,
            *dead[:3],
            *group.needed_by(),
            *hints,
        ]
        yield _to_install(group, f"{group.what} could not be found", evidence)


def _is_visual_cpp(group: Group) -> bool:
    return names.is_visual_cpp(group.libraries[0]["name"])


def _may_be_meant(case: Case, entry: str) -> bool:
    return any(word.lower() in entry.lower() for word in (case.vendor.api[:3], case.vendor.maker))


def _skipped(group: Group) -> list[str]:
    skipped = (item for library in group.libraries for item in library["skipped"])
    return [f"The system skips {item['path']}, which is {item['reason']}." for item in skipped]


def _built_for(case: Case, subject: Subject) -> list[str]:
    version = subject.framework and subject.framework["toolkit_version"]
    return [f"{subject.title} was built for {case.vendor.api} {version}."] if version else []


@rule(Code.SONAME_NOT_SYMLINK)
def soname_not_symlink(case: Case) -> Iterator[Finding]:
    for item in case.kernel["unlinked"]:
        if item["path"].startswith("/usr/lib/wsl/"):  # Windows provides these, and has no links
            continue
        effect = (
            "Both files are the same build, so this does not keep anything from the GPU."
            if item["same"]
            else "The two files differ, and programs get the first, which may be an older build."
        )
        link = Command.LINK_AS_ROOT(library=os.path.basename(item["twin"]), link=item["path"])
        yield Finding(
            f"{os.path.basename(item['path'])} is a copy of a library, where ldconfig expects a "
            "link to it",
            [f"{item['path']} should be a link to {os.path.basename(item['twin'])}.", effect],
            fix=by_admin("Have an admin restore the link:", [link, Command.LDCONFIG]),
        )


def _fix(group: Group) -> Remedy:
    guess = [library_causes.addition(folder, group.case.survey) for folder in group.folders]
    if not all(map(reads_path, group.libraries)):
        guess = library_causes.ways_off_the_path(group.libraries, group.folders)[0]
    return advice.for_cure(group.case, group.cure, guess)


@rule(Code.PATH_SET_TOO_LATE)
def path_set_too_late(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.PATH_SET_TOO_LATE):
        then, now = (env.get(LIBRARY_PATH) for env in (case.target.exec_env, case.target.env))
        title = f"{LIBRARY_PATH} was changed after the kernel started, too late for {group.what}"
        evidence = [
            f"When the kernel started, the variable was {then or 'not set'}. Now it is "
            f"{now or 'not set'}.",
            "A process reads this variable only when it starts. Commands run with ! do get the "
            "new value.",
        ]
        origin = origins.in_cell(case, LIBRARY_PATH, "changes the variable")
        yield _about(group, title, evidence + advice.unproven(case), _fix(group), origin)


@rule(Code.LOADER_CACHE_STALE)
def loader_cache_stale(case: Case) -> Iterator[Finding]:
    text = "Have an admin bring the list up to date for everyone, then restart the kernel:"
    refresh = by_admin(text, [Command.LDCONFIG])
    for group in groups(case, Code.LOADER_CACHE_STALE):
        wanted = [library["name"] for library in group.libraries]
        copies = [copy for name in wanted for copy in unlinked_copies(case, name)]
        folders = listed(folder_of(copy) for copy in copies if copy["configured"])
        cached = case.survey["cached"] if case.survey else {}
        evidence = [
            f"/etc/ld.so.conf covers {folders}, but ldconfig, which makes the list, has not run "
            "since the libraries there changed.",
            *(f"The list still points to {cached[name]}." for name in wanted if name in cached),
        ]
        title = f"the system's list of libraries is out of date, and lacks {group.what}"
        fix = _fix(group)._replace(lasting=refresh) if group.cure else refresh
        yield _about(group, title, evidence + group.needed_by(), fix)


@rule(Code.LIBRARY_SHADOWED)
def library_shadowed(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_SHADOWED):
        evidence, losers = [], {}
        for library in group.libraries:
            good = good_copy(case, group.subject, library)
            swaps = displaced(case, group.subject, library)
            for bad, better in swaps or [(library, library)]:
                losers[bad["name"]] = bad
                path = better["real_path"] if swaps else good and good["path"]
                state = f", which is {bad['error']}," if bad["problem"] == "damaged" else ""
                rule_name = phrases.rule_name(bad["rule"] or "unknown")
                evidence.append(f"{bad['path']} ({rule_name}){state} is found before {path}.")
            if library["problem"] == "rejected":
                evidence.append(f"Loading fails with: {library['error']}")
        first = next(iter(losers.values()))
        variable, entry = origins.entry_behind(first)
        origin, inherited = origins.of_copy(case, first, "puts that copy first")
        evidence += inherited
        if group.cure and not group.cure.changes:
            evidence.append("Something that ran earlier in this kernel has loaded that copy.")
            fix = Remedy(
                f"Restart the kernel, and import {group.subject.name or 'your GPU library'} first."
            )
        elif group.cure or first["rule"] == variable:
            fix = advice.for_cure(case, group.cure, [Change("remove", variable, entry)])
        elif names.is_dll(first["name"]):
            fix = Remedy(f"Rename or delete {first['path']}, then restart the kernel.")
        else:
            move = Command.MOVE_ASIDE(library=first["path"])
            fix = Remedy("Move the bad copy aside, then restart the kernel:", [move])
        gets = f"{group.who} gets {listed(losers, 2)} from {folder_of(first)}"
        evidence = list(dict.fromkeys([*evidence, *advice.unproven(case)]))
        finding = _about(group, f"{gets}, in place of a copy that works", evidence, fix, origin)
        yield replace(finding, rows=group.rows(*losers.values()))


@rule(Code.LIBRARY_NOT_ON_PATH)
def library_not_on_path(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_NOT_ON_PATH):
        if group.is_foreign:
            yield _only_foreign(case, group)
            continue
        on_path = all(map(reads_path, group.libraries))
        traces = [origins.how_lost(case, folder) for folder in group.folders if on_path]
        it_is = agree(group.libraries, "The library is", "The libraries are")
        evidence = [
            f"{it_is} in {listed(group.folders)}, where the kernel does not look.",
            *group.needed_by(),
            *_confined(case),
            *dict.fromkeys(sentence for _, sentences in traces for sentence in sentences),
            *(_near_misses(group) if on_path else _off_the_path(group)),
            *advice.unproven(case),
        ]
        origin = next((origin for origin, _ in traces if origin), None) or _preloaded(group)
        yield _about(group, f"{group.who} cannot find {group.what}", evidence, _fix(group), origin)


def _off_the_path(group: Group) -> list[str]:
    said = [
        f"PATH is not searched for {agree(group.libraries, 'it', 'them')}. Python leaves PATH "
        "out for an import and for ctypes, and the Microsoft Store's Python does for every DLL."
    ]
    if home := group.libraries[0].get("home"):
        value = group.case.kernel["variables"].get(home)
        now = f"which is {value}" if value else "which is not set"
        said.append(f"{group.subject.title} looks in the toolkit named by {home}, {now}.")
    return said + _skipped(group)


def _only_foreign(case: Case, group: Group) -> Finding:
    copies = [library_causes.foreign_copies(case.survey, it["name"])[0] for it in group.libraries]
    owners = {folder_of(copy): phrases.open_to(copy["outsider"]) for copy in copies}
    opt_in = f"export {LIBRARY_PATH}={shell_word(':'.join(owners))}"
    if names.is_dll(group.libraries[0]["name"]):
        trusting = (
            f"If you trust that copy, add its folder to your own {LIBRARY_PATH}, and check again."
        )
    else:
        trusting = f"If you trust that copy, check again with --setup {shell_word(opt_in)}"
    evidence = [
        *(f"There is a copy in {folder}, but {whose}." for folder, whose in owners.items()),
        *group.needed_by(),
        "That copy was not tried, because loading it could run someone else's code as you.",
        trusting,
    ]
    title = f"{group.who} cannot find {group.what}, and another user can change the only copy"
    return _to_install(group, title, evidence)


def _preloaded(group: Group) -> Origin | None:
    there = group.case.in_shell(group.subject)
    for library in there.libraries if there else ():
        if library["rule"] == PRELOAD and library["entry"]:
            text = "loads the library, for your shell only"
            return origins.in_shell(group.case, PRELOAD, library["entry"], text)
    return None


def _near_misses(group: Group) -> list[str]:
    """Attempts that look right to the eye and do nothing, and other ways out."""
    entries = [entry for entry in group.case.kernel["library_path"] if entry["unexpanded"]]
    if names.is_dll(group.libraries[0]["name"]):
        entries = [entry for entry in entries if _may_be_meant(group.case, entry["text"])]
    said = [f"The kernel's {LIBRARY_PATH} has {it['text']}, but {it['dead']}." for it in entries]
    call = group.subject.framework and packages.named(group.subject.name).wheel_loader
    if call and any(f"{os.sep}nvidia{os.sep}" in folder for folder in group.folders):
        said.append(f"Calling {call}, or importing torch first, loads these libraries too.")
    for library in group.libraries:
        copy = good_copy(group.case, group.subject, library)
        if copy and copy["soname"] not in (None, library["name"]):
            said.append(
                f"{copy['path']} is really {copy['soname']}, so ldconfig does not list it. "
                "Another version may crash or give wrong results."
            )
    return said + _skipped(group)


@rule(Code.RESTART_NEEDED)
def restart_needed(case: Case) -> Iterator[Finding]:
    spec, cure = case.target.spec, case.experiments.cure
    for group in groups(case, Code.RESTART_NEEDED):
        if spec and not (cure and not cure.changes):
            yield _about(
                group,
                f"this kernel started before its kernel.json got the folder with {group.what}",
                [
                    f"The file names {listed(group.folders)}, which the running kernel does not "
                    "search."
                ],
                Remedy(f"Save your work, then {advice.NEW_KERNEL}."),
                Origin(spec.file, None, "is right already"),
            )
    if cure and not cure.changes:
        title = "this kernel has loaded GPU libraries that keep it from the GPU"
        said = "A process that loads the same files fails too, and one that starts afresh does not."
        yield Finding(title, [said], cure.symptoms, cure=cure, fix=advice.RESTART)
