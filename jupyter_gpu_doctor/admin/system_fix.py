"""`fix --system`: root edits a shared kernelspec, and an ordinary user's kernel tries the result.

The cure is found by root's own check. Nothing that a user's process says gets into the file.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .. import DoctorError
from ..check import pipeline
from ..check.reporting import Diagnosis
from ..fix import Dialogue, Result, by_hand, fixing, planning, refused, storage
from ..fix.planning import Plan
from ..fix.verifying import Verification
from ..host import confinement, kernelspecs, servers, site_settings, targets, trust, undo_record
from ..model import variables
from ..model.case import Case
from ..model.changes import Change
from ..model.options import Options
from ..model.text import shell_word
from .delegated import Delegated

_NOBODY = "nobody"
_SETTINGS = f"/etc/jupyter/{site_settings.FILE}"
_WHEN_IT_COUNTS = (
    "New kernels get the change. "
    "A running kernel gets it once it is shut down and selected again, but not by Restart."
)


def fix(options: Options, user: str | None, dialogue: Dialogue) -> Result:
    if not trust.is_root():
        raise DoctorError("--system edits a kernelspec for everyone, so it needs root.")
    if options.kernel is None:
        raise DoctorError("--system edits a kernelspec, so it needs --kernel NAME.")
    uid = _ordinary_user(user)
    options = replace(options, site=site_settings.in_force(options))
    spec = targets.kernelspec_named(options.kernel or "", servers.running_server())
    if spec.file.startswith(os.path.join(kernelspecs.user_folder(os.environ), "")):
        return refused(f"{spec.file} is not shared with other users", ["Run fix without --system."])
    naming = f"--kernel {shell_word(spec.name)} --as-service"
    if owner := Delegated.where_needed(options):
        return refused(
            f"{owner.user} can change this kernel's files or your home folder, and root acts "
            "for everyone only on what root alone can change",
            [f"To see the change that you can make by hand: jupyter gpudoctor {naming}"],
        )
    found = pipeline.run_check(options, dialogue.progress)
    return fixing.discreetly(found, dialogue, lambda talk: _fix(found, uid, talk))


def _ordinary_user(name: str | None) -> int:
    import pwd

    by_sudo = os.environ.get("SUDO_USER", "root")
    name = name or (_NOBODY if by_sudo == "root" else by_sudo)
    try:
        uid = pwd.getpwnam(name).pw_uid
    except (KeyError, ValueError):
        raise DoctorError(
            f"There is no user '{name}' to try the kernel. Name another with --user NAME."
        ) from None
    if uid == 0:
        raise DoctorError("Root opens every device and file, so --user takes an ordinary user.")
    return uid


def _fix(found: Diagnosis, uid: int, dialogue: Dialogue) -> Result:
    case, report = found.case, found.report
    spec = case and case.target.spec
    if not (case and spec) or report["verdict"] == "unknown":
        return Result("refused", f"Nothing was changed. {report['summary']}")
    if report["verdict"] == "ok":
        trial = _tried(spec.file, case, uid, dialogue)
        if trial.works:
            return Result("not-needed", f"Nothing needs fixing: {trial.text}.")
        return refused(
            f"the kernel works for root, so kernel.json is not at fault. But {trial.text}"
        )
    finding = found.findings[0]
    remedy = finding.fix
    if not (finding.proof and remedy and remedy.changes) or remedy.obstacle or remedy.python:
        reason = remedy and remedy.obstacle
        reason = reason or "no experiment found a change of the kernel's environment that helps"
        return refused(reason, by_hand(finding, case))
    if folder := _open_to_others(remedy.changes, case):
        return refused(
            f"others than root can change {folder}, whose code every user would then run",
            [f'If you trust them, add the folder to "trusted" in {_SETTINGS}.'],
        )
    plan = planning.for_changes(case, spec, remedy.changes, for_everyone=True)
    if plan.after == plan.before:
        return refused(f"{plan.file} has this change already, and the kernel still fails")
    if objection := dialogue.objection(plan.proposal):
        return objection
    with undo_record.locked(dialogue.progress):
        storage.forget_unfinished()
        return _apply(plan, case, uid, dialogue)


def _open_to_others(changes: Sequence[Change], case: Case) -> str | None:
    """Root's own shell may name such a folder, and a check then tries it."""
    roots = trust.RootsFolders(case.options.settings.get("trusted", ()))
    needed = (it for it in changes if it.action not in ("remove", "unset"))
    entries = (entry for it in needed for entry in variables.entries(it.variable, it.value))
    paths = (entry.rpartition("=")[2] for entry in entries if os.sep in entry)
    return next((path for path in paths if not roots.holds_only_roots(path)), None)


@contextmanager
def _readable_by_all() -> Iterator[None]:
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)


def _apply(plan: Plan, case: Case, uid: int, dialogue: Dialogue) -> Result:
    with _readable_by_all():
        entry, trial = storage.make(plan), None
    try:
        trial = _tried(plan.file, case, uid, dialogue)
    finally:
        if not (trial and trial.works) and entry.current() == entry.after:
            storage.take_back(entry)
    if not trial.works:
        hint = "If that user may not use the GPU at all, name another with --user NAME."
        summary = f"The change was taken back, since {trial.text}."
        return Result("rolled-back", summary, [hint], plan.proposal)
    undo = f"jupyter gpudoctor undo --kernel {shell_word(plan.name)}"
    notes = [
        _WHEN_IT_COUNTS,
        "If a package installed that kernel.json, updating the package may undo the change.",
        f"To take the change back, as root: {undo}",
    ]
    return Result("fixed", f"Fixed for everyone: {trial.text}.", notes, plan.proposal, plan.name)


def _tried(file: str, case: Case, uid: int, dialogue: Dialogue) -> Verification:
    named = [subject.name for subject in case.deciding if subject.framework]
    options = replace(case.options, shell=False, setup=None, against=None)
    options = replace(options, framework=options.framework or next(iter(named), None))
    user = Delegated(options, confinement.of_account(uid), None, kernelspecs.read(file))
    dialogue.progress(f"Starting a fresh kernel as {user.user} to try the change ...")
    works, text = user.try_kernelspec(dialogue.progress)
    return Verification(works, f"in a fresh kernel of the user {user.user}, {text}")
