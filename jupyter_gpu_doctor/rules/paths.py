"""The library is on the machine, and the kernel's search does not lead to it."""

from collections.abc import Iterator

from .. import candidates, phrases
from ..case import Case
from ..changes import Change
from ..finding import Advice, Finding, Fix, Origin
from ..text import agree, listed, shell_word
from ..variables import LIBRARY_PATH, PRELOAD
from . import advice, installing, origins, rule
from .library_causes import ONLY_FOREIGN, Group, displaced, good_copy, groups, unlinked_copies


def _fix(group: Group) -> Fix:
    if group.cure:
        return advice.fix(group.case, group.cure.changes)
    guesses = [candidates.addition(folder, group.case.survey) for folder in group.folders]
    return advice.fix(group.case, guesses, proven=False)


@rule("path-set-too-late", rank=230)
def path_set_too_late(case: Case) -> Iterator[Finding]:
    """LD_LIBRARY_PATH was changed inside the running kernel, where it has no effect.

    The loader reads the variable once, when a process starts. `%env` and `os.environ` change it
    only for programs that the kernel starts later, so `!python ...` finds the GPU while the
    notebook itself does not.

    Set it before the kernel starts, in its kernel.json.
    """
    for group in groups(case, "path-set-too-late"):
        then, now = (env.get(LIBRARY_PATH) for env in (case.target.exec_env, case.target.env))
        yield Finding(
            f"{LIBRARY_PATH} was changed after the kernel started, too late for {group.what}",
            [
                f"At the kernel's start it was {then or 'not set'}. Now it is {now or 'not set'}.",
                "The loader reads it only at the start. Commands run with ! do get the new value.",
                *advice.unproven(case),
            ],
            group.symptoms,
            rows=group.rows(),
            origin=origins.in_cell(case, LIBRARY_PATH, "changes it"),
            proof=advice.proof(case, group.cure),
            fix=_fix(group),
        )


@rule("loader-cache-stale", rank=250)
def loader_cache_stale(case: Case) -> Iterator[Finding]:
    """The library's folder is in /etc/ld.so.conf, but /etc/ld.so.cache does not know it.

    The loader never reads ld.so.conf. It reads the cache, which `ldconfig` builds from it, and
    nobody has run `ldconfig` since the library arrived.

    An admin runs `sudo ldconfig`. Without root, put the folder on the kernel's LD_LIBRARY_PATH.
    """
    for group in groups(case, "loader-cache-stale"):
        copies = [c for item in group.libraries for c in unlinked_copies(case, item["name"])]
        folders = listed(candidates.folder_of(copy) for copy in copies if copy["configured"])
        cached = case.survey["cached"] if case.survey else {}
        refresh = Advice(
            "An admin cures it for everyone; then restart the kernel:", ["sudo ldconfig"]
        )
        yield Finding(
            f"the system's list of libraries is out of date, and lacks {group.what}",
            [
                f"/etc/ld.so.conf covers {folders}, but ldconfig has not run since it changed.",
                *(
                    f"The list still points to {cached[item['name']]}."
                    for item in group.libraries
                    if item["name"] in cached
                ),
                *group.needed_by(),
            ],
            group.symptoms,
            rows=group.rows(),
            proof=advice.proof(case, group.cure),
            fix=_fix(group)._replace(lasting=refresh) if group.cure else Fix(*refresh),
        )


@rule("library-shadowed", rank=260)
def library_shadowed(case: Case) -> Iterator[Finding]:
    """A damaged or older copy of a library is found before a good one.

    The loader takes the first file with the right name and never tries a second. An old toolkit on
    LD_LIBRARY_PATH therefore beats the libraries that pip installed, and so does any copy that an
    earlier import has loaded.

    Take that folder off the kernel's path, or restart and import in another order.
    """
    for group in groups(case, "library-shadowed"):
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
        folder = candidates.folder_of(first)
        variable, entry = origins.entry_behind(first)
        origin, inherited = origins.of_copy(case, first, "puts that copy first")
        evidence += inherited
        if group.cure and not group.cure.changes:
            evidence.append("Something that ran earlier in this kernel has loaded that copy.")
            fix = Fix(
                f"Restart the kernel, and import {group.subject.name or 'your GPU library'} first."
            )
        elif group.cure:
            fix = _fix(group)
        elif first["rule"] == variable:
            fix = advice.fix(case, [Change("remove", variable, entry)], proven=False)
        else:
            word = shell_word(first["path"] or "", case.target.home)
            fix = Fix(
                "Move the bad copy aside, then restart the kernel:", [f"mv {word} {word}.bad"]
            )
        yield Finding(
            f"{group.who} gets {listed(losers, 2)} from {folder}, in place of a copy that works",
            list(dict.fromkeys([*evidence, *advice.unproven(case)])),
            group.symptoms,
            rows=group.rows(*losers.values()),
            origin=origin,
            proof=advice.proof(case, group.cure),
            fix=fix,
        )


@rule("library-not-on-path", rank=290)
def library_not_on_path(case: Case) -> Iterator[Finding]:
    """A library that the kernel needs is installed in a folder that the kernel does not search.

    Usually a line in .bashrc adds the folder to LD_LIBRARY_PATH, and whatever started Jupyter
    (systemd, a hub, an editor, a container) never reads .bashrc. Nothing needs reinstalling.

    Add the folder to the kernel's LD_LIBRARY_PATH in its kernel.json, or in the launcher's own
    configuration. Setting it in a cell does not work.

    A copy that another user can change is named, and never loaded: it would run their code as you.
    Install your own, or say that you trust it by adding its folder with `--setup`.
    """
    for group in groups(case, "library-not-on-path"):
        traces = [origins.how_lost(case, folder) for folder in group.folders]
        it_is = agree(group.libraries, "It is", "They are")
        yield Finding(
            f"{group.who} cannot find {group.what}",
            [
                f"{it_is} in {listed(group.folders)}, where the kernel does not look.",
                *group.needed_by(),
                *dict.fromkeys(sentence for _, sentences in traces for sentence in sentences),
                *_near_misses(group),
                *advice.unproven(case),
            ],
            group.symptoms,
            rows=group.rows(),
            origin=next((origin for origin, _ in traces if origin), None) or _preloaded(group),
            proof=advice.proof(case, group.cure),
            fix=_fix(group),
        )
    for group in groups(case, ONLY_FOREIGN):
        yield _only_foreign(case, group)


def _only_foreign(case: Case, group: Group) -> Finding:
    copies = [candidates.foreign_copies(case.survey, item["name"])[0] for item in group.libraries]
    owners = {candidates.folder_of(copy): copy["outsider"] for copy in copies}
    opt_in = f"export {LIBRARY_PATH}={shell_word(':'.join(owners))}"
    return Finding(
        f"{group.who} cannot find {group.what}, and the only copy is open to another user",
        [
            *(
                f"There is a copy in {folder}, but {phrases.open_to(other)}."
                for folder, other in owners.items()
            ),
            *group.needed_by(),
            "It was not tried, because loading it could run someone else's code as you.",
            f"If you trust it, check again with --setup {shell_word(opt_in)}",
        ],
        group.symptoms,
        rows=group.rows(),
        fix=installing.missing(case, group.subject, group.libraries),
    )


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
        if entry["dead"] and "expand" in entry["dead"]
    ]
    if group.subject.name == "onnxruntime" and any("/nvidia/" in f for f in group.folders):
        said.append("Calling onnxruntime.preload_dlls(), or importing torch first, loads them too.")
    for library in group.libraries:
        copy = good_copy(group.case, group.subject, library)
        if copy and copy["soname"] not in (None, library["name"]):
            said.append(
                f"{copy['path']} is really {copy['soname']}, so ldconfig does not list it. "
                "As another version, it may crash or miscompute."
            )
    skipped = [item for library in group.libraries for item in library["skipped"]]
    return said + [
        f"The loader skips {item['path']}, which is {item['reason']}." for item in skipped
    ]
