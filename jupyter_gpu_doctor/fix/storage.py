"""Makes a planned change on disk, and takes one back. The caller holds the journal's lock.

The record is written before the change and cleared after its reversal, and kernel.json is replaced
in one step. So a kill at any point leaves the old spec or the new one, and an entry that fits.
"""

import os
import re
import shutil
from contextlib import suppress

from .. import DoctorError
from ..host import undo_record, userfiles
from ..host.undo_record import UndoEntry
from ..probe.runtime import files
from .planning import Plan

_RESOURCE = re.compile(r"logo-.*|kernel\.(js|css)")  # what is copied beside a new kernel.json


def _other_files(plan: Plan) -> dict[str, str | None]:
    """Each path to make, and its source. A folder has none."""
    contents, wanted = plan.links, dict[str, str | None]()
    if plan.before is None:
        source = os.path.dirname(plan.source)
        resources = (f"{source}/{it}" for it in files.names_in(source) if _RESOURCE.fullmatch(it))
        contents = {os.path.dirname(plan.file): [*filter(os.path.isfile, resources)], **contents}
    for folder, sources in contents.items():
        wanted |= {folder: None} | {f"{folder}/{os.path.basename(p)}": p for p in sources}
    return {path: source for path, source in wanted.items() if not os.path.lexists(path)}


def forget_unfinished() -> None:
    """A fix or an undo that was killed can leave an entry whose change is not there."""
    entries = undo_record.edits()
    if entries and entries[-1].current() == entries[-1].before:
        take_back(entries[-1])


def make(plan: Plan) -> UndoEntry:
    others = _other_files(plan)
    changes, created = list(map(str, plan.changes)), list(others)
    entry = UndoEntry(plan.name, plan.file, plan.source, plan.before, plan.after, changes, created)
    if entry.current() != plan.before:
        raise DoctorError(f"Another program has just changed {plan.file}. Run fix again.")
    undo_record.write([*undo_record.read(), entry])
    try:
        for path, source in others.items():
            _create(path, source, as_link=os.path.dirname(path) in plan.links)
        userfiles.replace_file(plan.file, plan.after, "kernelspec")
    except DoctorError:
        with suppress(DoctorError):  # on a full disk the entry stays, and does no harm
            take_back(entry)
        raise
    return entry


def _create(path: str, source: str | None, as_link: bool) -> None:
    try:
        if source is None:
            os.makedirs(path)
        else:
            (os.symlink if as_link else shutil.copyfile)(source, path)
    except OSError as error:
        raise DoctorError(f"Cannot write {path}: {error.strerror}.") from None


def take_back(entry: UndoEntry) -> None:
    if entry.current() != entry.before:
        if entry.before is not None:
            userfiles.replace_file(entry.file, entry.before, "kernelspec")
        else:
            try:
                os.unlink(entry.file)
            except OSError as error:
                raise DoctorError(f"Cannot remove {entry.file}: {error.strerror}.") from None
    userfiles.remove_leftovers(entry.file)
    for path in reversed(entry.created):
        with suppress(OSError):  # a folder in which the user has put something stays
            (os.rmdir if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
    undo_record.replace(entry)
