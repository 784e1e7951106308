"""The task that looks for copies of libraries in places that the loader may not search."""

from __future__ import annotations

import fnmatch
import os
import re
from glob import escape, glob
from itertools import product
from typing import TYPE_CHECKING, Sequence

from .. import vendors
from ..loaders import names
from ..loaders.system import SYSTEM
from ..runtime import files, ownership, timeouts, workers
from ..runtime.steps import Action
from ..vendors.vendor import Folders, Vendor

if TYPE_CHECKING:
    from ...model.facts import Places, ReachRequest, Survey, SurveyRequest

# Where users and clusters put them, and other Python environments.
_SOFTWARE_TREES = """
    ~ ~/Downloads ~/opt ~/local ~/software ~/.local /opt /opt/apps /opt/software /usr/local
    /apps /sw /software /share/apps
"""
_ENVIRONMENTS = """
    ~/*conda*/lib ~/*forge*/lib /opt/*conda*/lib ~/.conda/envs/*/lib ~/*conda*/envs/*/lib
    ~/*forge*/envs/*/lib ~/*mamba/envs/*/lib /opt/*conda*/envs/*/lib
"""
_IN_PREFIXES: tuple[str, ...] = ("lib64", "lib", "targets/*/lib")
_USERS_SITES = "~/.local/lib/python*/site-packages"
if SYSTEM.platform == "win32":
    _SOFTWARE_TREES = "~ ~/Downloads ~/Desktop C: C:/tools"
    _ENVIRONMENTS = " ".join(
        f"{base}/{inner}Library/bin"
        for base in ("~/.conda", "~/*conda*", "~/*forge*", "~/*mamba", "C:/ProgramData/*conda*")
        for inner in ("", "envs/*/")
    )
    _IN_PREFIXES = ("bin", "bin/x64", "Library/bin", "Library/bin/x64")
    _USERS_SITES = "~/AppData/Roaming/Python/Python*/site-packages"
# With one of these, a folder on the path would replace parts of the system for every program.
_SYSTEM_FAMILIES = {"libc", "libstdc++", "libtinfo", "libssl", "libcrypto", "libncursesw"}
# The folders before the first wildcard, the name that has it (or the last name), and the rest.
_FIRST_WILDCARD = re.compile(r"(?s)^((?:\w:)?(?:/(?:[^/*?[]|\[[*?[]\])*)*)/([^/]*)(.*)$")


def _matches(patterns: list[str]) -> list[str]:
    """In two steps, so that one dead match of the first wildcard does not hide the others."""
    whole = (p.replace(os.sep, "/") for p in map(_at_home, patterns) if os.path.isabs(p))
    parts = [part for pattern in whole for part in _FIRST_WILDCARD.findall(pattern)]
    tops = timeouts.each(_listing, (top for top, _, _ in parts), _folder_of)
    branches = [
        [f"{top}/{escape(name)}{rest}" for name in fnmatch.filter(tops.get(top, []), wildcard)]
        for top, wildcard, rest in parts
    ]
    found = timeouts.each(glob, (branch for group in branches for branch in group), _folder_of)
    groups = ([path for branch in group for path in found.get(branch, ())] for group in branches)
    return [path for group in groups for path in sorted(group, key=names.numbers, reverse=True)]


def _listing(pattern: str) -> list[str]:
    return [name for name in files.names_in(_folder_of(pattern)) if not name.startswith(".")]


def _folder_of(pattern: str) -> str:
    """The part before the first wildcard, unescaped."""
    plain = _FIRST_WILDCARD.findall(pattern + "/*")[0][0]
    folder: str = re.sub(r"\[([*?[])\]", r"\1", plain)
    return folder if "/" in folder else f"{folder}/"


def _at_home(pattern: str) -> str:
    return escape(os.path.expanduser("~")) + pattern[1:] if pattern.startswith("~") else pattern


def _patterns_within(places: Places, vendor: Vendor) -> list[str]:
    in_sites = product(places["sites"], vendor.folders.in_wheels)
    in_prefixes = product(places["prefixes"], _IN_PREFIXES)
    return [os.path.join(escape(top), inner) for top, inner in (*in_sites, *in_prefixes)]


def run(request: SurveyRequest) -> None:
    loader, vendor = SYSTEM.loader(), vendors.named(request["vendor"])
    configured = timeouts.answering(loader.system_folders())
    places, own = request["places"], request["named"]
    folders = [*map(os.path.expanduser, places["folders"]), *configured]
    folders += _matches([*_patterns_within(places, vendor), *vendor.folders.well_known])
    last = product(places["prefixes"], vendor.folders.last_in_prefixes)
    folders += _matches([os.path.join(escape(top), inner) for top, inner in last])
    named = [*map(os.path.expanduser, own["folders"]), *_matches(_patterns_within(own, vendor))]
    named = [os.path.realpath(f) for f in timeouts.answering(filter(os.path.isabs, named))]

    # Many a program has a copy of Microsoft's runtime, which is for that program alone.
    sought = [name for name in request["names"] if not names.is_visual_cpp(name)]
    wanted = {*map(names.family, sought), vendor.runtime}
    trees = timeouts.answering(request["trusted"])
    covered = {os.path.realpath(folder) for folder in configured}
    cached = {name: loader.cached(name) for name in request["names"]}
    survey: Survey = {
        "copies": [],
        "foreign": [],
        "general_folders": {},
        "cached": {name: path for name, path in cached.items() if path},
        "searched": 0,
        "failed_attempts": [],
    }
    seen = set()

    def look_in(folders: list[str], only: set[str] | None = None) -> None:
        for folder in timeouts.answering(map(os.path.normpath, filter(os.path.isabs, folders))):
            workers.step(Action.LOOK_AT, folder)
            real = os.path.realpath(folder)
            if real in seen or not os.path.isdir(real):
                continue
            seen.add(real)
            libraries = _libraries_in(folder, request["names"])
            if only and only.isdisjoint(libraries):
                continue
            paths = (os.path.join(folder, n) for n in libraries if names.family(n) in wanted)
            copies = [loader.judge_copy(path, real in covered) for path in paths]
            # With the folder on the path, the loader may take any library from it.
            within = [*libraries, *SYSTEM.subfolders]
            is_in_doubt = copies and real not in named and not ownership.is_vouched_for(real, trees)
            other = ownership.outsider_in(folder, within, request["users"]) if is_in_doubt else None
            if other:
                sound = (copy for copy in copies if not copy["problem"] and not copy["stub"])
                survey["foreign"] += [{"path": copy["path"], "outsider": other} for copy in sound]
                continue
            in_conda = os.path.isdir(os.path.join(os.path.dirname(real), "conda-meta"))
            is_general = in_conda or _SYSTEM_FAMILIES.intersection(map(names.family, libraries))
            if is_general and not any(map(names.is_dll, libraries)):  # PATH replaces nothing
                survey["general_folders"][folder] = list(filter(vendors.is_gpu_library, libraries))
            survey["copies"] += copies
        survey["searched"] = len(seen)
        workers.fact(survey, "survey")

    look_in(folders)
    # Reported apart, since these are often on slow network mounts.
    absent = set(sought) - {os.path.basename(c["path"]) for c in survey["copies"]}
    absent = {name for name in absent if vendors.is_gpu_library(name) or names.is_dll(name)}
    if absent:
        look_in(_further_afield(vendor.folders, trees), only=absent)


def _libraries_in(folder: str, wanted: Sequence[str]) -> list[str]:
    found = files.names_in(folder)
    if len(found) == files.MAX_FOLDER_ENTRIES:  # too many to list, but each can be asked for
        asked = (name for name in wanted if os.path.lexists(os.path.join(folder, name)))
        found = sorted({*found, *asked})
    return [names.of_file(name) for name in found if ".so" in name or names.is_dll(name)]


def _further_afield(folders: Folders, trusted: Sequence[str]) -> list[str]:
    trees = [*map(escape, trusted), *_SOFTWARE_TREES.split()]
    patterns = [f"{top}/{inner}" for top in trees for inner in folders.in_software_trees]
    patterns += [f"{_USERS_SITES}/{inner}" for inner in folders.in_wheels]
    return _matches(patterns + _ENVIRONMENTS.split())


def reach(request: ReachRequest) -> None:
    """Finds out which folder a probe has hung on."""
    timeouts.answering([*request["folders"], *SYSTEM.loader().system_folders()])
