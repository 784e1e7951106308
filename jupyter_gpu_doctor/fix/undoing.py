"""`undo`: put back what the last fix replaced."""

import os
from contextlib import suppress

from .. import DoctorError
from ..host import targets, undo_record, userfiles
from ..host.children import Children
from ..host.undo_record import UndoEntry
from ..model.options import Options
from . import Dialogue, Proposal, Result, display_name, editing, live, refused, storage, switching

_LIVE_STAYS = (
    "The repair by fix --live changed no file, and ends with this kernel. To end it now, choose "
    "Kernel > Restart Kernel. The notebook's variables will be lost."
)


def undo(options: Options, dialogue: Dialogue, in_notebook: bool) -> Result:
    is_ours = in_notebook and options.kernel is None and options.pid in (None, os.getpid())
    still_live = [_LIVE_STAYS] if is_ours and live.repaired else []
    name, python = _target(options, in_notebook)
    entry = _last(name, python)
    if entry is None:
        if still_live:
            return refused("a running kernel cannot give up a repair", still_live)
        if python and not name:
            raise DoctorError(
                "It is not known under which name this kernel was started. Find the name with "
                "`jupyter kernelspec list`, and run undo with --kernel NAME."
            )
        which = f" for the kernel '{name}'" if name else ""
        return Result("not-needed", f"There is no fix{which} to undo.")
    if not isinstance(entry, UndoEntry):
        from .install import restoring

        return restoring.undo(entry, dialogue)
    current = entry.current()
    if current not in (entry.after, entry.before, None):
        return _edited_since(entry, current or b"")
    proposal, is_in_use = None, is_ours and name == entry.name
    if current == entry.after:
        proposal = _proposal(entry, is_in_use)
        if objection := dialogue.objection(proposal):
            return objection
    with undo_record.locked(dialogue.progress):
        if _last(name, python) != entry or entry.current() != current:
            raise DoctorError(f"Another program has just changed {entry.file}. Run undo again.")
        if current is None and entry.before is not None:
            undo_record.replace(entry)
            summary = f"There is nothing to undo, because {entry.file} has been removed."
            return Result("not-needed", summary)
        storage.take_back(entry)
    if proposal is None:
        return Result("undone", f"The fix was gone already: {entry.file} is as it was before.")
    how = "is removed" if entry.before is None else "has its settings from before the fix"
    summary = f'Undone: the kernel "{_label(entry)}" {how}.'
    notes = [*_next_steps(entry, is_in_use), *still_live]
    return Result("undone", summary, notes, proposal, _source_name(entry))


def _target(options: Options, in_notebook: bool) -> tuple[str | None, str | None]:
    """The kernelspec's name, and the interpreter of a running kernel."""
    if options.kernel is not None or (options.pid is None and not in_notebook):
        return options.kernel and options.kernel.lower(), None
    with Children(options.seconds) as children, targets.opened(options, children) as target:
        return target.spec.name if target.spec else None, target.python[0]


def _label(entry: UndoEntry) -> str:
    with suppress(DoctorError):
        return display_name(entry.after, entry.file, entry.name)
    return entry.name


def _source_label(entry: UndoEntry) -> str | None:
    """None where the kernel that was copied is gone, as that of a temporary environment may be."""
    with suppress(DoctorError):
        data = userfiles.read_bytes(entry.source, "kernelspec")
        return display_name(data, entry.source, _source_name(entry))
    return None


def _next_steps(entry: UndoEntry, is_in_use: bool) -> list[str]:
    if entry.before is not None:
        lead = "A kernel that was started with the fix keeps it. To get one without the fix:"
        return [lead, *switching(_label(entry), is_another=False)]
    whose = "This notebook" if is_in_use else "A notebook that uses that kernel"
    lead = f"{whose} goes on running for now, but will need another kernel:"
    if label := _source_label(entry):
        return [lead, *switching(label, is_another=True)]
    return [lead, "Choose Kernel > Change Kernel, select one, and save the notebook."]


def _source_name(entry: UndoEntry) -> str:
    return os.path.basename(os.path.dirname(entry.source)).lower()


def _last(name: str | None, python: str | None) -> undo_record.Entry | None:
    def is_meant(entry: undo_record.Entry) -> bool:
        if isinstance(entry, UndoEntry):
            return name in (entry.name, _source_name(entry))
        return entry["python"] == python or (name is not None and entry["name"] == name)

    entries = reversed(undo_record.read())
    return next((it for it in entries if (name, python) == (None, None) or is_meant(it)), None)


def _difference(entry: UndoEntry, old: bytes, new: bytes) -> list[str]:
    contents = (userfiles.parse_object(data, entry.file, "kernelspec") for data in (old, new))
    return editing.diff(*contents)


def _proposal(entry: UndoEntry, is_in_use: bool) -> Proposal:
    label = _label(entry)
    if entry.before is not None:
        title = f'Undo takes the fix out of the kernel "{label}", by this change to {entry.file}:'
        return Proposal(title, _difference(entry, entry.after, entry.before))
    others = "Every notebook that uses that kernel will need another one."
    cautions = [f"This notebook is running on that kernel. {others}" if is_in_use else others]
    title = f'Undo removes the kernel "{label}", which the fix added:'
    return Proposal(title, [f"- {entry.file}"], cautions)


def _edited_since(entry: UndoEntry, current: bytes) -> Result:
    try:
        lines = _difference(entry, entry.after, current) or ["  (only in its layout)"]
    except DoctorError as error:
        lines = [f"  {error}"]
    notes = ["Since the fix, the file has changed like this:", *(f"    {line}" for line in lines)]
    if entry.before is not None:
        notes += ["To undo the fix by hand, make this change:"]
        notes += [f"    {line}" for line in _difference(entry, entry.after, entry.before)]
    return refused(f"{entry.file} has been edited since the fix, and undo would lose that", notes)
