"""The library itself is damaged, of another version, or absent."""

import os
from collections.abc import Iterator

from ..model import library_causes
from ..model.assess import Subject
from ..model.case import Case
from ..model.codes import Code
from ..model.facts import Library
from ..model.finding import Finding, Origin
from ..model.library_causes import Group, groups
from ..model.remedy import Call, Command, Remedy, by_admin
from ..model.text import agree, listed
from ..model.variables import LIBRARY_PATH
from ..probe import vendors
from ..probe.loaders import names
from ..remedies import advice, installers
from . import rule


def about(
    group: Group, title: str, evidence: list[str], fix: Remedy, origin: Origin | None = None
) -> Finding:
    """Where an experiment has cured the group, that is the proof."""
    proof = advice.proof(group.case, group.cure)
    return Finding(
        title, evidence, group.symptoms, rows=group.rows(), origin=origin, proof=proof, fix=fix
    )


def to_install(group: Group, title: str, evidence: list[str]) -> Finding:
    fix = installers.install_missing(group.case, group.subject, group.libraries)
    return Finding(title, evidence, group.symptoms, rows=group.rows(), fix=fix)


@rule(Code.LIBRARY_BROKEN)
def library_broken(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_BROKEN):
        if all(library["refusal"] not in (None, "symbols") for library in group.libraries):
            yield _not_mapped(case, group)
            continue
        evidence, commands = _damage(case, group.libraries)
        if group.cure:
            evidence.append(f"A sound copy is in {listed(group.folders)}.")
            fix = advice.fix(case, group.cure.changes)
        elif commands:
            text = "Repair it (the folder's owner may have to), then check again:"
            only_links = all(call.command is Command.LINK for call in commands)
            fix = Remedy(text, commands, actor="user" if only_links else "admin")
        else:
            fix = installers.install_again(case, group.subject, group.libraries)
        title = f"{group.what} {agree(group.libraries, 'is', 'are')} there, but broken"
        yield about(group, title, evidence + group.needed_by(), fix)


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
            evidence.append(f"The loader finds {library['path']} and says: {library['error']}")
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
        sound = library_causes.unlinked_copies(case, name)
        linkless = [copy for copy in sound if os.path.basename(copy["path"]) != name]
        if linkless and not library_causes.usable_copies(case.survey, name):
            file, link = linkless[0]["path"], f"{library_causes.folder_of(linkless[0])}/{name}"
            evidence.append(f"{file} is sound, but the loader asks for it by the name {name}.")
            commands.append(Command.LINK(library=file, link=link))
    for reason, paths in closed.items():
        evidence.append(f"{listed(paths, 1)} {agree(paths, 'is', 'are')} {reason}.")
    return evidence, [call for at, call in enumerate(commands) if call not in commands[:at]]


def _not_mapped(case: Case, group: Group) -> Finding:
    first = group.libraries[0]
    if first["refusal"] == "noexec":
        text = "Install them on another disk, or ask an admin to mount this one without noexec."
    elif first["refusal"] == "no-room":
        text = (
            "CUDA reserves far more address space than it uses. Remove the `ulimit -v` or LimitAS "
            "where Jupyter or the kernel is started, or ask an admin to. Then start it anew."
        )
    else:
        text = "Free some memory, or ask an admin whether a security policy forbids these files."
    evidence = [f"The loader finds {first['path']} and says: {first['error'] or ''}"]
    fix = advice.fix(case, group.cure.changes) if group.cure else by_admin(text)
    return about(group, f"the system does not let {group.who} load {group.what}", evidence, fix)


@rule(Code.LIBRARY_WRONG_VERSION)
def library_wrong_version(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_WRONG_VERSION):
        evidence = _built_for(case, group.subject)
        for library in group.libraries:
            others = library_causes.other_versions(case, library["name"])
            if library["path"]:
                evidence.append(f"The loader says: {library['error']}")
            elif unfit := library_causes.tried_in_vain(case, group.subject, library["name"]):
                evidence.append(f"With {unfit[0]['path']}, the loader says: {unfit[0]['error']}")
            elif others:
                found = (f"{c['soname']} in {library_causes.folder_of(c)}" for c in others)
                evidence.append(f"{library['name']} is needed; there is only {listed(found, 3)}.")
        title = f"{group.who} needs {group.what} in a version that is not installed"
        yield to_install(group, title, evidence + group.needed_by())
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
                    "It loads, but calls that differ between the two can crash or miscompute.",
                ],
                fix=installers.install_missing(case, subject, [library]),
            )


@rule(Code.LIBRARY_MISSING)
def library_missing(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_MISSING):
        searched = (
            f"No copy is in any of the {case.survey['searched']} folders that were searched."
            if case.survey
            else "The search for copies in other folders did not finish."
        )
        dead = [
            f"The kernel's {LIBRARY_PATH} has {entry['text']} ({entry['dead']})."
            for entry in case.kernel["library_path"]
            if entry["dead"]
        ][:3]
        elsewhere = case.where_it_loads(group.subject, group.libraries[0]["name"])
        hint = (
            f"In {case.witness.where} it came from a folder that does not have it here."
            if elsewhere and case.witness
            else "If it works in a terminal after some command, add --setup 'that command'."
        )
        evidence = [*_built_for(case, group.subject), searched, *dead, *group.needed_by(), hint]
        yield to_install(group, f"{group.what} could not be found", evidence)


def _built_for(case: Case, subject: Subject) -> list[str]:
    version = subject.framework and subject.framework["toolkit_version"]
    return [f"{subject.title} was built for {case.vendor.api} {version}."] if version else []


@rule(Code.SONAME_NOT_SYMLINK)
def soname_not_symlink(case: Case) -> Iterator[Finding]:
    for item in case.kernel["unlinked"]:
        if item["path"].startswith("/usr/lib/wsl/"):  # Windows provides these, and has no links
            continue
        effect = (
            "Both are the same build, so this does not keep anything from the GPU."
            if item["same"]
            else "They differ, and the loader takes the first, which may be an older build."
        )
        link = Command.LINK_AS_ROOT(library=os.path.basename(item["twin"]), link=item["path"])
        yield Finding(
            f"{os.path.basename(item['path'])} is a copy where ldconfig expects a link",
            [f"{item['path']} should be a link to {os.path.basename(item['twin'])}.", effect],
            fix=by_admin("An admin can restore the link:", [link, Command.LDCONFIG]),
        )
