"""The library is on the machine, and the kernel's search does not lead to it."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import library_causes, phrases
from ..model.case import Case
from ..model.changes import Change
from ..model.codes import Code
from ..model.finding import Finding, Origin
from ..model.library_causes import Group, displaced, folder_of, good_copy, groups, unlinked_copies
from ..model.remedy import Command, Remedy, by_admin
from ..model.symptoms import STALE, Kind, Symptom
from ..model.text import agree, listed, shell_word
from ..model.variables import LIBRARY_PATH, PRELOAD
from ..probe import packages
from ..remedies import advice, origins
from . import rule
from .libraries import about, to_install


def _fix(group: Group) -> Remedy:
    guess = [library_causes.addition(folder, group.case.survey) for folder in group.folders]
    return advice.for_cure(group.case, group.cure, guess)


@rule(Code.PATH_SET_TOO_LATE)
def path_set_too_late(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.PATH_SET_TOO_LATE):
        then, now = (env.get(LIBRARY_PATH) for env in (case.target.exec_env, case.target.env))
        title = f"{LIBRARY_PATH} was changed after the kernel started, too late for {group.what}"
        evidence = [
            f"At the kernel's start it was {then or 'not set'}. Now it is {now or 'not set'}.",
            "The loader reads it only at the start. Commands run with ! do get the new value.",
        ]
        origin = origins.in_cell(case, LIBRARY_PATH, "changes it")
        yield about(group, title, evidence + advice.unproven(case), _fix(group), origin)


@rule(Code.LOADER_CACHE_STALE)
def loader_cache_stale(case: Case) -> Iterator[Finding]:
    refresh = by_admin(
        "An admin cures it for everyone; then restart the kernel:", [Command.LDCONFIG]
    )
    for group in groups(case, Code.LOADER_CACHE_STALE):
        names = [library["name"] for library in group.libraries]
        copies = [copy for name in names for copy in unlinked_copies(case, name)]
        folders = listed(folder_of(copy) for copy in copies if copy["configured"])
        cached = case.survey["cached"] if case.survey else {}
        evidence = [
            f"/etc/ld.so.conf covers {folders}, but ldconfig has not run since it changed.",
            *(f"The list still points to {cached[name]}." for name in names if name in cached),
        ]
        title = f"the system's list of libraries is out of date, and lacks {group.what}"
        fix = _fix(group)._replace(lasting=refresh) if group.cure else refresh
        yield about(group, title, evidence + group.needed_by(), fix)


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
                evidence.append(f"{bad['path']} ({rule_name}){state} wins over {path}.")
            if library["problem"] == "rejected":
                evidence.append(f"The loader says: {library['error']}")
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
        else:
            move = Command.MOVE_ASIDE(library=first["path"])
            fix = Remedy("Move the bad copy aside, then restart the kernel:", [move])
        gets = f"{group.who} gets {listed(losers, 2)} from {folder_of(first)}"
        evidence = list(dict.fromkeys([*evidence, *advice.unproven(case)]))
        finding = about(group, f"{gets}, in place of a copy that works", evidence, fix, origin)
        yield replace(finding, rows=group.rows(*losers.values()))


@rule(Code.LIBRARY_NOT_ON_PATH)
def library_not_on_path(case: Case) -> Iterator[Finding]:
    for group in groups(case, Code.LIBRARY_NOT_ON_PATH):
        if group.is_foreign:
            yield _only_foreign(case, group)
            continue
        traces = [origins.how_lost(case, folder) for folder in group.folders]
        it_is = agree(group.libraries, "It is", "They are")
        evidence = [
            f"{it_is} in {listed(group.folders)}, where the kernel does not look.",
            *group.needed_by(),
            *dict.fromkeys(sentence for _, sentences in traces for sentence in sentences),
            *_near_misses(group),
            *advice.unproven(case),
        ]
        origin = next((origin for origin, _ in traces if origin), None) or _preloaded(group)
        yield about(group, f"{group.who} cannot find {group.what}", evidence, _fix(group), origin)


def _only_foreign(case: Case, group: Group) -> Finding:
    copies = [
        library_causes.foreign_copies(case.survey, item["name"])[0] for item in group.libraries
    ]
    owners = {folder_of(copy): phrases.open_to(copy["outsider"]) for copy in copies}
    opt_in = f"export {LIBRARY_PATH}={shell_word(':'.join(owners))}"
    evidence = [
        *(f"There is a copy in {folder}, but {whose}." for folder, whose in owners.items()),
        *group.needed_by(),
        "It was not tried, because loading it could run someone else's code as you.",
        f"If you trust it, check again with --setup {shell_word(opt_in)}",
    ]
    title = f"{group.who} cannot find {group.what}, and the only copy is open to another user"
    return to_install(group, title, evidence)


def _preloaded(group: Group) -> Origin | None:
    there = group.case.in_shell(group.subject)
    for library in there.libraries if there else ():
        if library["rule"] == PRELOAD and library["entry"]:
            text = "loads it, for your shell only"
            return origins.in_shell(group.case, PRELOAD, library["entry"], text)
    return None


def _near_misses(group: Group) -> list[str]:
    """Attempts that look right to the eye and do nothing, and other ways out."""
    said = [
        f"The kernel's {LIBRARY_PATH} has {entry['text']}, but {entry['dead']}."
        for entry in group.case.kernel["library_path"]
        if entry["unexpanded"]
    ]
    call = group.subject.framework and packages.named(group.subject.name).wheel_loader
    if call and any("/nvidia/" in folder for folder in group.folders):
        said.append(f"Calling {call}, or importing torch first, loads them too.")
    for library in group.libraries:
        copy = good_copy(group.case, group.subject, library)
        if copy and copy["soname"] not in (None, library["name"]):
            said.append(
                f"{copy['path']} is really {copy['soname']}, so ldconfig does not list it. "
                "As another version, it may crash or miscompute."
            )
    for skipped in (item for library in group.libraries for item in library["skipped"]):
        said.append(f"The loader skips {skipped['path']}, which is {skipped['reason']}.")
    return said


@rule(Code.RESTART_NEEDED)
def restart_needed(case: Case) -> Iterator[Finding]:
    spec, cure = case.target.spec, case.experiments.cure
    for group in groups(case, Code.RESTART_NEEDED):
        if spec and not (cure and not cure.changes):
            yield about(
                group,
                f"this kernel started before its kernel.json got the folder with {group.what}",
                [f"The file names {listed(group.folders)}; the running kernel lacks it."],
                Remedy(f"Save your work, then {advice.NEW_KERNEL}."),
                Origin(spec.file, None, "is right already"),
            )
    if cure and not cure.changes:
        yield Finding(
            "this kernel has loaded GPU libraries that keep it from the GPU",
            ["A process that loads the same files fails too, and one that starts afresh does not."],
            cure.symptoms,
            proof=advice.proof(case, cure),
            fix=advice.RESTART,
        )
    stale = frozenset(symptom for symptom in case.symptoms if symptom.kind in STALE)
    afresh = "with nothing changed, a fresh process loads everything and finds the GPU"
    for symptom in sorted(stale):
        title, evidence = _what_it_holds(case, symptom)
        proof = None if symptom.kind is Kind.STALE_FRAMEWORK else afresh
        yield Finding(title, [evidence], stale, proof=proof, fix=advice.RESTART)


def _what_it_holds(case: Case, symptom: Symptom) -> tuple[str, str]:
    if case.recheck and symptom.kind is Kind.STALE_DRIVER:
        return (
            f"{case.vendor.api} failed to start earlier in this kernel, "
            "and the driver remembers that",
            f"In a copy of this kernel, cuInit still returns {case.recheck['driver_code']}.",
        )
    if case.recheck and symptom.kind is Kind.STALE_PATH:
        return (
            f"this kernel cannot find {listed(case.recheck['unreachable'], 2)}; a new one can",
            "The folder is on its LD_LIBRARY_PATH, but did not exist yet when the kernel started.",
        )
    title = next(subject.title for subject in case.subjects if subject.name == symptom.name)
    return (
        f"{title} looked for GPUs earlier in this kernel, found none, and will not look again",
        "A fresh process now loads all its libraries and gets a GPU from the driver.",
    )
