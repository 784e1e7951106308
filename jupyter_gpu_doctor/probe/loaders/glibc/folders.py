"""The worker that looks at the folders on the path and in ld.so.conf, any of which may hang."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Sequence

from ...runtime import files, timeouts, workers
from ...runtime.steps import Action
from .. import names
from . import ldcache
from .search import Search, split_path

if TYPE_CHECKING:
    from ....model.facts import PathEntry, Unlinked


def run(search: Search, needed: Sequence[str], with_python: bool) -> None:
    if with_python:
        _find_python()
    entries: list[PathEntry] = []
    for text in split_path(os.environ.get("LD_LIBRARY_PATH")):
        workers.step(Action.LOOK_AT, text)
        entries.append(_entry(text, search.expand(text, search.program)))
    workers.fact(entries, "library_path")
    workers.step(Action.LOOK_AT, "the folders of ld.so.conf")
    folders = [*ldcache.configured_folders(), *(stop.folder for stop in search.defaults)]
    distinct = {os.path.realpath(f): f for f in reversed(timeouts.answering(folders))}
    found = [_unlinked(folder, name) for folder in distinct.values() for name in sorted({*needed})]
    workers.fact([item for item in found if item], "unlinked")


def _find_python() -> None:
    entries = timeouts.answering(filter(None, os.environ.get("PATH", "").split(os.pathsep)))
    paths = (os.path.join(entry, name) for name in ("python", "python3") for entry in entries)
    runnable = (path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK))
    workers.fact(next(runnable, None), "python_on_path")


def _entry(text: str, folder: str) -> PathEntry:
    unexpanded = False
    if os.path.isdir(folder):
        dead = None if os.access(folder, os.X_OK) else "this user may not enter it"
    elif folder.startswith("~"):
        dead, unexpanded = "the loader does not expand ~", True
    elif "$" in folder:
        dead, unexpanded = "the variable in it was never expanded", True
    else:
        dead = "not a folder" if os.path.exists(folder) else "does not exist"
    return {"text": text, "dead": dead, "unexpanded": unexpanded}


def _unlinked(folder: str, name: str) -> Unlinked | None:
    """ldconfig complains when the soname is a plain file beside the file that it should link to."""
    path = os.path.join(folder, name)
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    twins = [other for other in files.names_in(folder) if other.startswith(name + ".")]
    twins = [other for other in twins if not os.path.islink(os.path.join(folder, other))]
    if not twins:
        return None
    twin = os.path.join(folder, max(twins, key=names.numbers))
    same = os.path.getsize(path) == os.path.getsize(twin) and files.text(path) == files.text(twin)
    return {"path": path, "twin": twin, "same": same}
