"""`fix --live`: repair the running kernel, keeping its variables."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

from ..model import assess, variables
from ..model.assess import Subject
from ..model.case import Case, Cure
from ..model.report import Finding
from ..probe import packages, vendors
from ..probe.loaders import names
from ..probe.loaders.searching import ADDED_FOLDERS
from ..probe.loaders.system import SYSTEM
from ..probe.runtime import files, forking
from ..probe.vendors.vendor import Vendor
from ..remedies import fixability
from . import Dialogue, Proposal, Result, by_hand, refused

_SECONDS = 120.0
_INSTEAD = "Run %gpudoctor fix without --live, which works for a new kernel."
_TOO_LATE = "it is too late: this kernel has already looked for CUDA, and remembers"
_UNREHEARSED = (
    "Windows cannot try this in a copy of the kernel first, so save your work. In this running "
    "kernel, before the package is imported and asked for the GPU:"
)


def failing(case: Case) -> list[Subject]:
    return [subject for subject in case.deciding if subject.usable is False]


def fix(case: Case, finding: Finding, dialogue: Dialogue) -> Result:
    subjects, cure, notes = failing(case), case.cure_for(finding.explains), by_hand(finding, case)
    if cure is None or not cure.changes or (finding.fix and finding.fix.python):
        return refused("no proven change can be made to a running kernel", notes)
    for change in cure.changes:
        if reason := fixability.against_changing(case.target, change):
            return refused(reason, notes)
    if any(subject.is_program for subject in subjects):
        return refused("--live does not repair programs that the kernel starts", [_INSTEAD])
    needed, settings = _libraries(cure, subjects), _variables(case, cure)
    paths = _with_companions(needed, case.vendor)
    lines = [f"+ load {path}" for path in paths]
    for name, value in settings.items():
        shown = value if name in variables.SHOWN else "…"
        if name == variables.LIBRARY_PATH:
            lines += [f"+ {change}" for change in cure.changes if change.variable == name]
        else:
            lines.append(f"- {name}" if value is None else f"+ {name}={shown}")

    added = [change.value for change in cure.changes if change.variable == ADDED_FOLDERS]
    lines += [f"+ look for DLLs in {folder}" for folder in added]

    def repair() -> None:
        _set(settings)
        if sys.platform == "win32":
            for folder in added:
                os.add_dll_directory(folder)
        _load(paths)

    def rehearsal() -> int:
        repair()
        return min(_count(subject, case.vendor) for subject in subjects)

    if variables.ON_WINDOWS:
        return _without_a_copy(Proposal(_UNREHEARSED, lines), rehearsal, settings, dialogue)
    dialogue.progress("Trying it in a copy of this kernel ...")
    gpus = forking.in_fork(rehearsal, case.options.timeout or _SECONDS)
    if gpus is None:
        return refused("a copy of this kernel crashed or gave no answer", [_INSTEAD])
    if not gpus:
        reason = "in a copy of this kernel it did not help"
        loaded = any(map(vendors.is_gpu_library, case.target.mapped))
        if loaded or any(subject.imported for subject in subjects):
            reason = _TOO_LATE
        return refused(reason, [_INSTEAD])
    proposal = Proposal("In this running kernel:", lines)
    if objection := dialogue.objection(proposal):
        return objection
    repair()
    return _fixed(proposal)


def _without_a_copy(
    proposal: Proposal, attempt: Callable[[], int], names: Iterable[str], dialogue: Dialogue
) -> Result:
    if objection := dialogue.objection(proposal):
        return objection
    before = {name: os.environ.get(name) for name in names}
    if attempt():
        return _fixed(proposal)
    _set(before)
    summary = f"The variables were put back, because {_TOO_LATE}."
    return Result("rolled-back", summary, [_INSTEAD], proposal)


def _set(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def _fixed(proposal: Proposal) -> Result:
    notes = [
        "It lasts until this kernel ends or restarts.",
        "To make it last, run %gpudoctor fix in a new kernel.",
    ]
    return Result("fixed", "Fixed in this kernel, and your variables are kept.", notes, proposal)


def _libraries(cure: Cure, subjects: Sequence[Subject]) -> list[str]:
    """The files that the cured process took, where this one would take another or none."""
    found = []
    for subject in subjects:
        after = assess.subject_named(cure.after, subject.name)
        for library in after.libraries if after else ():
            now = subject.library(library["name"])
            if library["real_path"] and (not now or now["real_path"] != library["real_path"]):
                found.append(library["real_path"])
    return list(dict.fromkeys(found))


def _with_companions(paths: list[str], vendor: Vendor) -> list[str]:
    found = list(paths)
    for path in paths:
        family = vendor.family(path)
        folder, starts = os.path.dirname(path), tuple(family.companions if family else ())
        major = names.numbers(names.version(path))[:1]
        for name in files.names_in(folder) if starts else ():
            number = names.numbers(names.version(name))
            if name.startswith(starts) and number[:1] == major:  # never another release's
                found.append(os.path.realpath(os.path.join(folder, name)))
    return list(dict.fromkeys(found))


def _variables(case: Case, cure: Cure) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    if any(change.action == "activate" for change in cure.changes):
        then, now = cure.after["variables"], case.kernel["variables"]
        found = {n: then.get(n) for n in variables.SHOWN if then.get(n) != now.get(n)}
    for action, name, value in cure.changes:
        if action in ("set", "unset"):
            found[name] = value if action == "set" else None
        elif name == variables.LIBRARY_PATH:
            found[name] = cure.after["variables"].get(name)
    return {name: value for name, value in found.items() if not variables.is_read_at_exec(name)}


def _load(paths: list[str]) -> None:
    """A file loads only after those that it needs, so go round until no more do."""
    while paths:
        failed = [path for path in paths if not SYSTEM.load(path)[0]]
        paths = failed if len(failed) < len(paths) else []


def counting_code(subject: Subject) -> str | None:
    """Python that leaves the framework's own number of GPUs in `gpus`."""
    return packages.named(subject.name).counting if subject.framework else None


def _count(subject: Subject, vendor: Vendor) -> int:
    code = counting_code(subject)
    if code is None:
        handle, _ = SYSTEM.load(
            next(filter(SYSTEM.can_find, vendor.driver_versions), vendor.driver)
        )
        return len(vendor.open_driver(handle, lambda call: None).listing()["gpus"]) if handle else 0
    scope: dict[str, int] = {}
    try:
        exec(code, scope)
    except Exception:  # frameworks report a missing GPU in many ways
        return 0
    return scope["gpus"]
