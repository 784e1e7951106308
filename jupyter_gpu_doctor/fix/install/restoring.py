"""`undo` of an install."""

import os

from ... import DoctorError
from ...host import undo_record
from ...host.undo_record import InstallEntry
from ...model.text import agree, listed
from .. import Dialogue, Proposal, Result, refused
from . import backup


def undo(entry: InstallEntry, dialogue: Dialogue) -> Result:
    with undo_record.locked(dialogue.progress):  # an install that is under way ends first
        if entry not in undo_record.installs():
            raise DoctorError(f"{entry['root']} has just been changed by a fix; run undo again.")
        if unneeded := _nothing_to_restore(entry):
            if not dialogue.dry_run:
                backup.discard(entry)
            return Result("not-needed", unneeded)
    try:
        proposal = _proposal(entry)
        if isinstance(proposal, Result):
            return proposal
        if objection := dialogue.objection(proposal):
            return objection
        with undo_record.locked(dialogue.progress):
            if entry not in undo_record.installs() or _proposal(entry) != proposal:
                raise DoctorError(f"{entry['root']} has just been changed; run undo again.")
            backup.restore(entry)
    except (OSError, ValueError) as error:
        raise DoctorError(
            f"Cannot restore {entry['root']} from {entry['backup']}: {error}. "
            "Once that is mended, run undo again."
        ) from None
    summary = f"Undone: {entry['root']} has the packages that it had before."
    return Result("undone", summary, ["Restart the kernels that use it."], proposal, entry["name"])


def _nothing_to_restore(entry: InstallEntry) -> str | None:
    if entry["state"] == "downloading":
        return f"An install was cut off, and {entry['root']} is as it was before it."
    if not os.path.isdir(entry["backup"]):
        return f"The backup in {entry['backup']} has been removed, so that install stays."
    return None


def _proposal(entry: InstallEntry) -> Proposal | Result:
    """Or the refusal, where the user has changed the same things since."""
    difference = backup.difference(entry)
    if held := backup.in_use(entry["root"], [*difference.created, *difference.replaced]):
        reason, advice = backup.why_in_use(held)
        return refused(reason, [advice])
    added, old, then = map(backup.packages_in, difference)
    now, names = backup.packages_in(backup.listing(entry)), {it.name for it in added | old}
    if others := [f"{it.name} {it.version}" for it in sorted(now - then - old) if it.name in names]:
        since = f"{listed(others)} {agree(others, 'has', 'have')} been installed since"
        return refused(f"{since}, and would be damaged", ["To undo the fix, uninstall that first."])
    lines = [
        f"{sign} {it.name} {it.version}"
        for sign, group in (("-", added & now), ("+", old))
        for it in sorted(group)
    ]
    for path in entry["project_files"]:
        before, after = (backup.project_file(entry, path, when) for when in ("before", "after"))
        if backup.contents(path) not in (before, after):
            notes = [f"The project's files from before the fix are in {entry['backup']}/before."]
            return refused(f"{path} has been edited since", notes)
        lines += [f"  {path} is put back."] if before != after else []
    cut_off = "An install was cut off. " if entry["state"] == "installing" else ""
    return Proposal(f"{cut_off}Restore {entry['root']}:", lines)
