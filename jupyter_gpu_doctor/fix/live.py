"""`fix --live`: repair the running kernel, keeping its variables."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence

from ..check.reporting import Diagnosis
from ..model import assess, variables
from ..model.assess import Subject
from ..model.case import Case, Cure
from ..model.changes import Change, applied
from ..model.report import Finding
from ..model.text import shell_word
from ..probe import packages, vendors
from ..probe.loaders import names
from ..probe.loaders.searching import ADDED_FOLDERS
from ..probe.loaders.system import SYSTEM
from ..probe.runtime import files, forking
from ..probe.vendors.vendor import Vendor
from ..remedies import advice, fixability
from . import Dialogue, Proposal, Result, by_hand, refused, what_to_do

_SECONDS = 120.0
_TOO_LATE = (
    "the repair comes too late: this kernel has already looked for a GPU, and will not look again"
)
_UNREHEARSED = "Windows cannot try this in a copy of the kernel first, so save your work."
_ENDS = "The repair lasts until this kernel ends or restarts."
_MAKE_IT_LAST = f"{_ENDS} To make it last, run: %gpudoctor fix"

# The checks, from before the repair, of what has been repaired in this process.
repaired: list[Diagnosis] = []


def is_repaired(found: Diagnosis) -> bool:
    return bool(repaired and found.case and found.case.target.kind == "self")


def has_cured(case: Case) -> bool:
    return any(earlier.case is case for earlier in repaired)


def reminder(found: Diagnosis) -> list[str]:
    """For a later check, which cannot see what the repair hides."""
    if not is_repaired(found):
        return []
    fixes = (earlier.findings[0].fix for earlier in repaired)
    lasting = _MAKE_IT_LAST if any(fix and fix.automatic for fix in fixes) else _ENDS
    return [f"This kernel was repaired with --live. {lasting}"]


def same_options(case: Case) -> str:
    """Those without which a second check would be about something else."""
    options = case.options
    words = ["--framework", options.framework] if options.framework else []
    words += ["--setup", options.setup] if options.setup else []
    words += advice.file_options(options.against, options.needs)
    return "".join(f" {shell_word(word, case.target.home)}" for word in words)


def failing(case: Case) -> list[Subject]:
    return [subject for subject in case.deciding if subject.usable is False]


def _cure(case: Case, finding: Finding) -> Cure | str:
    """Or why it cannot be made here."""
    cure = case.cure_for(finding.explains)
    if cure is None or not cure.changes or (finding.fix and finding.fix.python):
        return "this fault cannot be repaired in a running kernel"
    for change in cure.changes:
        if reason := fixability.against_changing(case.target, change):
            return reason
    if any(subject.is_program for subject in failing(case)):
        return "--live does not repair programs that the kernel starts"
    return cure


def may_help(case: Case, finding: Finding) -> bool:
    """As far as can be told without the trial, which imports the package and is slow."""
    target = case.target
    gave_up = target.inside["gave_up"] if target.inside else []
    is_too_late = any(subject.name in gave_up for subject in failing(case))
    return target.in_notebook and not is_too_late and isinstance(_cure(case, finding), Cure)


def fix(found: Diagnosis, case: Case, dialogue: Dialogue) -> Result:
    finding = found.findings[0]
    subjects, cure, instead = failing(case), _cure(case, finding), what_to_do(finding, case)
    if isinstance(cure, str):
        return refused(cure, by_hand(finding, case))
    if finding.fix and finding.fix.automatic:
        instead = [f"A new kernel can be fixed. For that, run: %gpudoctor fix{same_options(case)}"]
    needed, settings = _libraries(cure, subjects), _variables(case, cure)
    paths = _with_companions(needed, case.vendor)
    lines = [f"+ load {path}" for path in paths]
    for name, value in settings.items():
        shown = value if name in variables.SHOWN else "…"
        if edits := _edits_of_the_path(cure) if name == variables.LIBRARY_PATH else []:
            lines += [f"+ {change}" for change in edits]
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

    title = "The fix makes these changes in the running kernel, and keeps your variables:"
    proposal = Proposal(title, lines, [_UNREHEARSED] if variables.ON_WINDOWS else [])
    if not variables.ON_WINDOWS:
        dialogue.progress("Trying the fix in a copy of this kernel ...")
        if reason := _failure_in_a_copy(rehearsal, case):
            return refused(reason, instead)
    if objection := dialogue.objection(proposal):
        return objection
    before = {name: os.environ.get(name) for name in settings}
    if not variables.ON_WINDOWS:
        repair()
    elif not rehearsal():
        _set(before)
        summary = f"The change was taken back, because {_TOO_LATE}."
        return Result("rolled-back", summary, instead, proposal)
    repaired.append(found)
    summary = "Fixed in this kernel, and your variables are kept."
    return Result("fixed", summary, _after_the_repair(case, finding, cure), proposal)


def _failure_in_a_copy(rehearsal: Callable[[], int], case: Case) -> str | None:
    gpus = forking.in_fork(rehearsal, case.options.timeout or _SECONDS)
    if gpus is None:
        return "a copy of this kernel crashed or gave no answer when the fix was tried there"
    if gpus:
        return None
    loaded = any(map(vendors.is_gpu_library, case.target.mapped))
    if loaded or any(subject.imported for subject in failing(case)):
        return _TOO_LATE
    return "the fix did not help in a copy of this kernel"


def _after_the_repair(case: Case, finding: Finding, cure: Cure) -> list[str]:
    notes = [_MAKE_IT_LAST]
    if set(map(str, cure.changes)) <= set(case.fixed_by):
        notes = [_ENDS, "New kernels have a fix already. For the steps to one, run: %gpudoctor fix"]
    elif not (finding.fix and finding.fix.automatic):
        notes = [f"{_ENDS} For new kernels:", *what_to_do(finding, case)]
    if not all(map(_reaches_programs, cure.changes)):
        notes.append(
            "A program that you start from a cell, as with !python, does not get the repair, "
            "and may still have no GPU."
        )
    return notes


def _reaches_programs(change: Change) -> bool:
    """A folder of links ends with the experiment, and what a hook sets is known only in part."""
    if change.action in ("link", "activate") or change.variable == ADDED_FOLDERS:
        return False
    return _is_passed_on(change.variable)


def _is_passed_on(name: str) -> bool:
    return name == variables.LIBRARY_PATH or not variables.is_read_at_exec(name)


def _set(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})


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


def _edits_of_the_path(cure: Cure) -> list[Change]:
    edits = (change for change in cure.changes if change.variable == variables.LIBRARY_PATH)
    return [change for change in edits if change.action != "link"]


def _variables(case: Case, cure: Cure) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    if any(change.action == "activate" for change in cure.changes):
        then, now = cure.after["variables"], case.kernel["variables"]
        found = {n: then.get(n) for n in variables.SHOWN if then.get(n) != now.get(n)}
    for action, name, value in cure.changes:
        if action in ("set", "unset"):
            found[name] = value if action == "set" else None
    found = {name: value for name, value in found.items() if _is_passed_on(name)}
    # On Linux the path is too late for the kernel itself, but the programs that it starts read it.
    path = variables.LIBRARY_PATH
    if edits := _edits_of_the_path(cure):
        found[path] = applied({path: found.get(path, os.environ.get(path)) or ""}, edits).get(path)
    return found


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
