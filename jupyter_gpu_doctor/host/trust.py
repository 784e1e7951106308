"""The one rule for whose code may run.

A process runs only code that its own user has named, or that nobody but root and that user can
change. So an experiment leaves out other users' libraries, and root hands their interpreters over.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from glob import escape, glob
from typing import TYPE_CHECKING

from ..model import variables
from ..model.target import KernelSpec
from ..probe.runtime import files, ownership
from . import deadline, kernelspecs

if TYPE_CHECKING:
    from ..model.facts import Outsider

_PATIENCE = 2.0
_SEARCHED_FOR_CODE = (variables.LIBRARY_PATH, "PYTHONPATH", "PATH")
# Also inside a script or a flag, as in `sh -c ". /home/ada/env; exec python"`.
_PATH_IN_A_WORD = r"""(?<=[\s=:'"])/[^\s:;'"]+"""


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def users() -> list[int]:
    """Those whose libraries may be loaded. A check always runs as its target's user."""
    return [0, ownership.own_uid()]


def _users_and_our_owner() -> list[int]:
    """Whoever owns the doctor's own Python, as in a Jupyter image, runs in this process already."""
    return [*users(), os.stat(sys.prefix).st_uid]


def working_directory(kernels_own: str | None = None, ours: bool = False) -> str:
    """Where to start a process: in the kernel's own folder, in ours if asked for, or at home.

    Python imports from there, and an empty entry of a search path leads the loader there. No
    process starts in a folder that is gone or gives no answer.
    """
    check = deadline.current()

    def is_there(folder: str) -> bool:
        return (check is None or check.answers(folder)) and os.path.isdir(folder)

    if kernels_own and is_there(kernels_own):
        return kernels_own
    home, choices = os.path.expanduser("~"), []
    with suppress(OSError):
        choices = [os.getcwd()] if ours else []
    for folder in filter(is_there, [*choices, home]):
        if folder == home and not is_root():  # where every login starts too
            return folder
        if sys.platform == "win32" or not _outsider_within(folder):
            return folder
    return os.sep


def _outsider_within(folder: str) -> bool:
    """A link in it may lead to a dead mount, which counts as one."""
    look = partial(ownership.outsider_among_all, folder, _users_and_our_owner())
    return deadline.within(_PATIENCE / 4, lambda: bool(look())) is not False


def outsider_at_home(home: str) -> Outsider | None:
    """`sudo -E` leaves root with a user's home, and so with their rc files and start-up files."""
    found = ownership.outsider(home, _users_and_our_owner()) if is_root() else None
    return found if found and found["uid"] is not None else None


def outsider_of_settings(path: str) -> Outsider | None:
    """They name a command to run and libraries to load. Root takes that from nobody else."""
    if sys.platform == "win32":
        return None
    # Inside a user namespace, root's files belong to `nobody`.
    allowed = [0] if is_root() else [*_users_and_our_owner(), os.stat(os.sep).st_uid]
    return ownership.outsider(path, allowed)


def without_outsiders(
    env: Mapping[str, str], named: Collection[str], cwd: str | None
) -> dict[str, str]:
    """A snapshot's variables, without the entries that lead to an outsider's code."""

    def may_stay(name: str, entry: str) -> bool:
        is_searched = name in _SEARCHED_FOR_CODE
        path = os.path.join(cwd or os.sep, entry) if is_searched or "/" in entry else None
        return not path or entry in named or not ownership.outsider_among_all(path, users())

    kept = {}
    for name, value in env.items():
        entries = variables.entries(name, value)
        allowed = [entry for entry in entries if may_stay(name, entry)]
        if allowed or not entries:
            kept[name] = value if allowed == entries else os.pathsep.join(allowed)
    return kept


def outsiders_behind(python: str, spec: KernelSpec | None = None) -> list[Outsider]:
    """For root: the others whose code would run if it started this interpreter or kernelspec.

    `python` is what a bare "python" in the kernelspec stands for.
    """
    if not is_root():
        return []
    trusted = _users_and_our_owner()
    found = _behind_kernelspec(spec, python, trusted) if spec else _behind_program(python, trusted)
    every = filter(None, [*found, outsider_at_home(os.path.expanduser("~"))])
    return list({other["name"]: other for other in reversed([*every])}.values())


def _behind_kernelspec(
    spec: KernelSpec, python: str, trusted: list[int]
) -> Iterator[Outsider | None]:
    if owner := ownership.outsider(spec.file, trusted):
        yield owner  # all that it names is that user's own choice
        return
    words = kernelspecs.as_started(spec.argv, python)
    words[0] = shutil.which(words[0], path=spec.env.get("PATH")) or words[0]
    for name, value in spec.env.items():
        for entry in filter(os.path.isabs, variables.entries(name, value)):
            if name in _SEARCHED_FOR_CODE:
                yield ownership.outsider_among_all(entry, trusted)
        words += variables.entries(name, value)
    words += [path for word in words for path in re.findall(_PATH_IN_A_WORD, word)]
    for path in filter(os.path.isabs, words):
        yield from _behind_program(path, trusted)


def _behind_program(path: str, trusted: list[int]) -> Iterator[Outsider | None]:
    """The file, and for a Python what it imports from: its folders, and the entries in them."""
    prefix = os.path.dirname(os.path.dirname(path))
    if os.path.dirname(path) == os.path.dirname(sys.executable):
        return
    owner = ownership.outsider(path, trusted)
    if owner or not os.path.basename(path).startswith(("python", "pypy")):
        yield owner
        return
    yield ownership.outsider(os.path.join(prefix, "pyvenv.cfg"), trusted)
    for top in map(escape, {prefix, os.path.dirname(os.path.dirname(os.path.realpath(path)))}):
        sites = [*glob(f"{top}/lib*/py*/*-packages"), *glob(f"{top}/local/lib/py*/*-packages")]
        for folder in sorted([*glob(f"{top}/lib*/python3*"), *sites]):
            owner = ownership.outsider_among_all(folder, trusted)
            yield owner
            for file in () if owner else glob(escape(folder) + "/*.pth"):
                added = filter(os.path.isabs, (files.text(file) or "").splitlines())
                yield from (ownership.outsider_among_all(entry, trusted) for entry in added)


def sole_owner(outsiders: list[Outsider]) -> int | None:
    """The user as whom it may run. With several, one's code would run as another."""
    return outsiders[0]["uid"] if len(outsiders) == 1 else None


def refusal(outsiders: list[Outsider]) -> str:
    """Completes "could not be checked: ..."."""
    reasons = " and ".join(f"{other['name']} can change {other['place']}" for other in outsiders)
    return f"{reasons}, so root does not start it; run this as an ordinary user"


class RootsFolders:
    """Asks the disk once for each path, and not at all after it has once kept silent."""

    def __init__(self, trusted: Collection[str] = ()) -> None:
        """Those in the site's `trusted` trees count too."""
        self._trusted = trusted
        self._known: dict[str, bool] = {}
        self._silent = False

    def __contains__(self, path: object) -> bool:
        path = str(path)
        if path not in self._known and not self._silent:
            answer = deadline.within(_PATIENCE, lambda: self._is_vouched(path) or _is_roots(path))
            self._known[path], self._silent = bool(answer), answer is None
        return self._known.get(path, False)

    def holds_only_roots(self, path: str) -> bool:
        """The entries in it too."""
        return path in self and (
            self._is_vouched(path) or not ownership.outsider_among_all(path, [0])
        )

    def _is_vouched(self, path: str) -> bool:
        return ownership.is_vouched_for(path, self._trusted)


def _is_roots(path: str) -> bool:
    return not ownership.outsider(path, [0], lasting=True) and os.path.exists(path)
