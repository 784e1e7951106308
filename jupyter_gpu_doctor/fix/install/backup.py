"""Keeps an environment's files while packages are replaced, and puts them back with no installer.

The backup begins as hard links to every file, since one package can write over another's. Once
the install is kept, it shrinks to what was replaced. The record says which it is before anything
depends on that, and putting back can be repeated, so a kill at any point loses nothing.
The caller holds the record's lock.
"""

import filecmp
import json
import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...host import undo_record, userfiles
from ...host.undo_record import InstallEntry
from ...model.variables import ON_WINDOWS, one_spelling
from ...probe.packages.distributions import normalised
from .installer import Release

FOLDER = ".gpudoctor-undo"  # in the environment, since a hard link cannot leave its disk
_NOT_ITS_OWN = (FOLDER, "envs", "pkgs")  # conda's base environment holds all the others
_EDITED_IN_PLACE = re.compile(r"conda-meta/[^/.]+|.*\.pth")  # which a link would not survive
_RECORDS = (
    re.compile(r"(?:lib\w*/[^/]+/|Lib/)?site-packages/([^/-]+)-([^/-]+)\.dist-info/METADATA"),
    re.compile(r"conda-meta/([^/]+)-([^/-]+-[^/-]+)\.json"),
)


class Difference(NamedTuple):
    """Paths in the environment, each folder before its contents."""

    created: list[str]
    replaced: list[str]  # or removed
    listed: list[str]  # the files that named the packages, once the install had ended


def downloads(entry: InstallEntry) -> str:
    return f"{entry['backup']}/downloads"


def _kept(entry: InstallEntry) -> Path:
    folder = os.path.abspath(Path(entry["backup"], "environment"))
    if ON_WINDOWS:  # or a path that just fits Windows' limit would not fit in here
        is_share = folder.startswith("\\\\")
        folder = "\\\\?\\" + (f"UNC{folder[1:]}" if is_share else folder)
    return Path(folder)


def project_file(entry: InstallEntry, path: str, when: str) -> bytes | None:
    """`when` is before or after."""
    return contents(_project_copy(entry, path, when))


def _project_copy(entry: InstallEntry, path: str, when: str) -> Path:
    common = os.path.commonpath([*map(os.path.dirname, entry["project_files"])])
    return Path(entry["backup"], when, os.path.relpath(path, common))


def contents(path: str | Path) -> bytes | None:
    return Path(path).read_bytes() if os.path.exists(path) else None


def _listing(root: str | Path, only: list[str] | None) -> dict[str, os.stat_result]:
    found = {}
    queue = [name for name in only or os.listdir(root) if name not in _NOT_ITS_OWN]
    for name in queue:
        with suppress(FileNotFoundError):  # a running kernel makes and removes byte code
            found[name] = os.lstat(Path(root, name))
            if stat.S_ISDIR(found[name].st_mode):
                queue += [f"{name}/{inner}" for inner in os.listdir(Path(root, name))]
    return found


def listing(entry: InstallEntry) -> list[str]:
    return list(_listing(entry["root"], entry["only"]))


def packages_in(paths: Iterable[str]) -> set[Release]:
    """By the files in which installers list them."""
    found = filter(None, (record.fullmatch(path) for path in paths for record in _RECORDS))
    return {Release(normalised(it[1]), it[2].replace("-", " ")) for it in found}


def in_use(root: str, names: Iterable[str]) -> dict[str, int]:
    """Those that Windows lets nobody replace, or remove a link to, and a pid that holds each."""
    if not ON_WINDOWS:
        return {}
    from ...host.windows.process_table import files_in_use

    held, real = files_in_use(), os.path.realpath(root)
    paths = {name: one_spelling(os.path.join(real, name)) for name in names}
    return {name: held[path] for name, path in paths.items() if path in held}


def why_in_use(held: Mapping[str, int]) -> tuple[str, str]:
    """What completes "..., because", and the thing to do."""
    name, pid = min(held.items())
    whose = "this kernel" if pid == os.getpid() else f"process {pid}"
    return (
        f"{whose} has loaded {os.path.basename(name)}, and Windows cannot replace a file in use",
        "Restart the kernels that use this environment. Then run this again, before any import.",
    )


def _copy(name: str, source: Path, target: Path, may_link: bool = True) -> None:
    source, target = source / name, target / name
    if source.is_dir() and not source.is_symlink():
        target.mkdir(parents=True, exist_ok=True)
        return
    if may_link and not _EDITED_IN_PLACE.fullmatch(name) and not source.is_symlink():
        with suppress(OSError):  # some file systems have no hard links
            os.link(source, target)
            return
    shutil.copy2(source, target, follow_symlinks=False)


def begin(entry: InstallEntry) -> None:
    undo_record.write([*undo_record.read(), entry])
    os.makedirs(entry["backup"], mode=0o700)  # a project's file may hold a token


def save(entry: InstallEntry, project_files: Mapping[str, bytes]) -> InstallEntry:
    """After this the environment may be changed."""
    _kept(entry).mkdir()
    names = listing(entry)
    held = in_use(entry["root"], names)
    for name in names:
        with suppress(FileNotFoundError):
            _copy(name, Path(entry["root"]), _kept(entry), may_link=name not in held)
    for path, after in project_files.items():
        for when, content in (("before", contents(path)), ("after", after)):
            if content is not None:
                _project_copy(entry, path, when).parent.mkdir(parents=True, exist_ok=True)
                _project_copy(entry, path, when).write_bytes(content)
    saved: InstallEntry = {**entry, "state": "installing"}
    undo_record.replace(entry, saved)
    return saved


def difference(entry: InstallEntry) -> Difference:
    if entry["state"] == "downloading":
        return Difference([], [], [])
    if entry["state"] == "done":
        return Difference(**json.loads(Path(entry["backup"], "difference.json").read_bytes()))
    now, then = _listing(entry["root"], entry["only"]), _listing(_kept(entry), entry["only"])

    def is_as_it_was(name: str) -> bool:
        old, new, kind = _kept(entry) / name, Path(entry["root"], name), then[name].st_mode
        if name not in now or stat.S_IFMT(now[name].st_mode) != stat.S_IFMT(kind):
            return False
        if stat.S_ISLNK(kind):
            return old.readlink() == new.readlink()
        # Not by the time alone: conda gives a file that of its package.
        is_copy = stat.S_ISREG(kind) and not os.path.samestat(now[name], then[name])
        return not is_copy or filecmp.cmp(old, new, shallow=False)

    filecmp.clear_cache()
    created = sorted(now.keys() - then.keys())
    replaced = sorted(name for name in then if not is_as_it_was(name))
    return Difference(created, replaced, [name for name in now if packages_in([name])])


def keep(entry: InstallEntry) -> None:
    """The install stays."""
    shutil.rmtree(downloads(entry), ignore_errors=True)
    found = difference(entry)
    content = json.dumps(found._asdict()).encode()
    userfiles.replace_file(f"{entry['backup']}/difference.json", content, "backup")
    undo_record.replace(entry, {**entry, "state": "done"})


def shrink(entry: InstallEntry) -> None:
    """Links to unchanged files would keep the disk space of whatever is removed later."""
    replaced = set(difference({**entry, "state": "done"}).replaced)
    for name in sorted(_listing(_kept(entry), entry["only"]).keys() - replaced, reverse=True):
        _remove(_kept(entry) / name)


def _remove(path: Path) -> None:
    """A folder stays if something else has been put there since."""
    if path.is_dir() and not path.is_symlink():
        with suppress(OSError):
            path.rmdir()
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def restore(entry: InstallEntry) -> None:
    """It removes first, so that it also works on a full disk."""
    shutil.rmtree(downloads(entry), ignore_errors=True)
    root, (created, replaced, _) = Path(entry["root"]), difference(entry)
    for name in reversed(created):
        if not (root / name).is_symlink():
            shutil.rmtree(root / name / "__pycache__", ignore_errors=True)
        _remove(root / name)
    for name in replaced:
        _remove(root / name)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        _copy(name, _kept(entry), root)
    for path in entry["project_files"] if entry["state"] != "downloading" else ():
        before = project_file(entry, path, "before")
        if before is None:
            _remove(Path(path))
        elif before != contents(path):
            userfiles.replace_file(path, before, "project file")
    discard(entry)


def discard(entry: InstallEntry) -> None:
    """The record first lets go of the backup, which is no use once it is partly removed."""
    spent: InstallEntry = {**entry, "state": "downloading"}
    if entry != spent:
        undo_record.replace(entry, spent)
    shutil.rmtree(_kept(entry).parent, ignore_errors=True)
    _remove(Path(entry["backup"]).parent)
    undo_record.replace(spent)
