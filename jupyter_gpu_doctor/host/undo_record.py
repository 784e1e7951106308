"""The undo record: what each fix replaced, oldest first, in a file that only its owner can read."""

import base64
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple, TypedDict

from .. import DoctorError
from ..model import shapes
from ..model.target import Target
from . import deadline, userfiles

FORMAT = "jupyter-gpu-doctor undo record"
VERSION = 2  # it adds installs. A record without any is written as version 1.
_WHAT = "undo record"
_GLANCE = 0.05
_PATIENCE = 8.0  # seconds, outside a check


class UndoEntry(NamedTuple):
    name: str  # of the kernelspec that was written
    file: str
    source: str  # the kernel.json of the kernel that was fixed
    before: bytes | None  # None where the fix made the file
    after: bytes
    changes: list[str]
    created: list[str]  # the other files and folders that the fix made, in order

    def current(self) -> bytes | None:
        return userfiles.read_bytes(self.file, "kernelspec") if os.path.exists(self.file) else None


class InstallEntry(TypedDict):
    """The files themselves are in `backup`."""

    name: str | None  # of the kernelspec that it was made for
    python: str
    root: str  # of the environment
    only: list[str] | None  # its folders that an installer writes to, unless that is all
    backup: str
    project_files: list[str]
    # Nothing is changed yet; the backup is of everything; it is of what was replaced.
    state: Literal["downloading", "installing", "done"]


Entry = UndoEntry | InstallEntry


def path() -> str:
    """It hangs on the home alone, since a kernel and a terminal often differ in the rest."""
    state = ("AppData", "Local") if sys.platform == "win32" else (".local", "state")
    return os.path.join(os.path.expanduser("~"), *state, "jupyter-gpu-doctor", "undo.json")


def read() -> list[Entry]:
    if not deadline.current() and not deadline.answers_within(path(), _PATIENCE):
        raise DoctorError(f"Cannot read the {_WHAT} {path()}: its folder gives no answer.")
    if not os.path.exists(path()):
        return []
    content = userfiles.read_object(path(), _WHAT)
    if content.get("format") == FORMAT and content.get("version") not in (1, VERSION):
        raise userfiles.too_new(path(), _WHAT)
    try:
        return [
            shapes.checked(item["install"], InstallEntry, "it")
            if "install" in item
            else UndoEntry(
                str(item["name"]),
                os.fspath(item["file"]),
                os.fspath(item["source"]),
                None if item["before"] is None else base64.b64decode(item["before"], validate=True),
                base64.b64decode(item["after"], validate=True),
                list(map(str, item["changes"])),
                list(map(os.fspath, item["created"])),
            )
            for item in content["fixes"]
        ]
    except (KeyError, TypeError, ValueError):
        raise DoctorError(f"The {_WHAT} {path()} is damaged: an entry is incomplete.") from None


def write(entries: Sequence[Entry]) -> None:
    def text(data: bytes | None) -> str | None:
        return None if data is None else base64.b64encode(data).decode()

    fixes = [
        it._asdict() | {"before": text(it.before), "after": text(it.after)}
        if isinstance(it, UndoEntry)
        else {"install": it}
        for it in entries
    ]
    version = VERSION if any("install" in it for it in fixes) else 1
    content = json.dumps({"format": FORMAT, "version": version, "fixes": fixes}, indent=1)
    userfiles.replace_file(path(), content.encode(), _WHAT, mode=0o600)


def replace(old: Entry, *new: Entry) -> None:
    entries = read()
    at = len(entries) - 1 - entries[::-1].index(old)
    write([*entries[:at], *new, *entries[at + 1 :]])


def edits() -> list[UndoEntry]:
    return [entry for entry in read() if isinstance(entry, UndoEntry)]


def installs() -> list[InstallEntry]:
    return [entry for entry in read() if not isinstance(entry, UndoEntry)]


@contextmanager
def locked(progress: Callable[[str], None]) -> Iterator[None]:
    """One fix or undo at a time. The system frees the lock however its holder ends."""
    folder = os.path.dirname(path())
    if not os.path.isabs(folder):
        raise DoctorError(f"Cannot write the {_WHAT}: this user has no home folder; set HOME.")
    try:
        os.makedirs(os.path.dirname(folder), exist_ok=True)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        descriptor = os.open(os.path.join(folder, "lock"), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise DoctorError(f"Cannot write the {_WHAT} in {folder}: {error.strerror}.") from None
    with open(descriptor, "rb"):
        try:
            if not _take_the_lock(descriptor):
                progress("Waiting for another fix to finish ...")
                while not _take_the_lock(descriptor):
                    time.sleep(_GLANCE)
        except OSError as error:
            raise DoctorError(f"Cannot lock the {_WHAT} in {folder}: {error.strerror}.") from None
        yield


def _take_the_lock(descriptor: int) -> bool:
    """False where another process has it."""
    if sys.platform == "win32":
        import msvcrt

        with suppress(PermissionError):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return True
    else:
        import fcntl

        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def in_force(spec_file: str) -> UndoEntry | None:
    """The last fix made for this kernelspec, if what it wrote is still there."""
    for entry in reversed(edits()):
        if spec_file in (entry.file, entry.source) and entry.current() == entry.after:
            return entry
    return None


def missed_by(target: Target) -> UndoEntry | None:
    """The fix in force for its kernelspec, unless this kernel is known to have started with it."""
    entry = in_force(target.spec.file) if target.spec else None
    started_with_it = entry and target.kind == "kernelspec" and entry.before is not None
    return None if started_with_it else entry


def changes_missed_by(target: Target) -> list[str]:
    with suppress(DoctorError):  # `undo` will say what is wrong with its record
        if entry := missed_by(target):
            return entry.changes
    return []
