"""Sets the libraries that did not load against what else the log shows of them."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..model.codes import Code
from ..model.text import listed
from ..probe.loaders import names
from ..probe.vendors import nvidia
from .catalogue import libraries
from .message import Failure, Message, Sighting

_ELSEWHERE = Failure(
    Code.LIBRARY_NOT_ON_PATH,
    "{file} did not load, though a copy exists outside the search path",
    related=libraries.NOT_LOADED.related,
)
_OTHER_VERSION = Failure(
    Code.LIBRARY_WRONG_VERSION,
    "{file} did not load, and only another version is listed",
    related=libraries.NOT_LOADED.related,
)
FAILURES = (libraries.NOT_LOADED, _ELSEWHERE, _OTHER_VERSION)
_DRIVERS = tuple(map(names.family, (*nvidia.DRIVER_SONAMES, *nvidia.DRIVER_DLLS)))
_FOLDER = re.compile(r"(?:^|\s)(/[^\s:;'\"]*)/\Z")
_TOOLKIT = re.compile(r"cuda[-/](\d+)\.(\d+)")


def name(sighting: Sighting) -> str:
    """The library that was not found: the one asked for, or one that it needs."""
    fields = sighting.fields
    keys = ("any_library", "file", "library", "dll", "any_dll", "cuda_dll")
    return next(fields[key] for key in keys if key in fields)


def is_of_the_driver(sighting: Sighting) -> bool:
    if sighting.message in FAILURES:
        return names.family(name(sighting)) in _DRIVERS
    return sighting.message is libraries.NO_DRIVER


def _numbers(file: str) -> tuple[int, ...]:
    return () if names.is_dll(file) else names.numbers(names.version(file))  # listings are Linux's


def _satisfies(have: tuple[int, ...], need: tuple[int, ...]) -> bool:
    # All of CUDA 11 calls its runtime libcudart.so.11.0.
    return have[: len(need)] == need or (need[0] >= 11 and have[:1] == need[:1])


class Files:
    """The libraries that the log lists, as `ls`, `find`, `ldd` and `ldconfig -p` do."""

    def __init__(self, sightings: Sequence[Sighting]) -> None:
        def seen(*messages: Message) -> list[Sighting]:
            return [sighting for sighting in sightings if sighting.message in messages]

        self._listed: dict[str, list[tuple[Sighting, tuple[int, ...]]]] = {}  # by family
        for one in seen(libraries.LISTED, libraries.LISTED_ALONE):
            file = one.fields["library"]
            if names.version(file):
                self._listed.setdefault(names.family(file), []).append((one, _numbers(file)))
        self._loaded = {one.fields["file"]: one for one in seen(libraries.LOADED)}
        self._paths = seen(libraries.SEARCH_PATH)

    def _copies(self, wanted: str) -> tuple[list[Sighting], list[Sighting]]:
        """Those that would do, and those of another version."""
        need = _numbers(wanted)
        family = self._listed.get(names.family(wanted), []) if need else []
        good = [one for one, have in family if _satisfies(have, need)]
        return good, [] if good else [one for one, _ in family]

    def _unsearched(self, failure: Sighting) -> Sighting | None:
        """A copy in a folder that the failing process is known not to have searched."""
        path = self._path_of(failure)
        searched = {os.path.normpath(entry) for entry in path.split(":")}
        for copy in self._copies(name(failure))[0]:
            folder = _FOLDER.search(copy.before)
            # /usr/local/cuda is a link, so it may be the same folder under another name.
            linked = "/cuda/" in f"{path}/" and "/cuda" in copy.before
            if folder and folder[1] not in searched and not linked and "stubs" not in folder[1]:
                return copy
        return None

    def _path_of(self, failure: Sighting) -> str:
        near = (one for one in self._paths if one.last.line >= failure.first.line)
        path = next((one for one in near if one.first.line <= failure.first.line + 3), None)
        return path.fields["folders"].rstrip(".;`") if path else ""

    def refined(self, sighting: Sighting) -> Sighting:
        if sighting.message is not libraries.NOT_LOADED:
            return sighting
        sighting = replace(sighting, fields={"file": name(sighting)})
        if self._unsearched(sighting):
            return replace(sighting, message=_ELSEWHERE)
        if self._copies(name(sighting))[1] and name(sighting) not in self._loaded:
            return replace(sighting, message=_OTHER_VERSION)
        return sighting

    def evidence(self, failures: Sequence[Sighting]) -> Iterator[str]:
        wanted = list(dict.fromkeys(map(name, failures)))
        if copy := next(filter(None, map(self._unsearched, failures)), None):
            folder = copy.before[copy.before.rfind(" ") + 1 :].strip()
            yield f"A copy exists: {copy.first} lists {folder}{copy.fields['library']}."
        elif copy := next((one for file in wanted for one in self._copies(file)[0]), None):
            yield (
                f"A copy exists ({copy.first} lists {copy.fields['library']}), so the process did "
                "not search its folder, or the system's list of libraries was out of date."
            )
        others = [other for file in wanted for other in self._copies(file)[1][:1]]
        if others:
            files = listed((other.fields["library"] for other in others), most=6)
            yield f"The listing from {others[0].first} has {files} in its place."
        if loaded := [self._loaded[file] for file in wanted if file in self._loaded]:
            yield (
                f"{loaded[0].fields['file']} does load at {loaded[0].last}, so the library is "
                "installed. Only the search path, or the system's list of libraries, differed."
            )
        elif wanted == ["libcusolver.so.10"] and "libcudart.so.11.0" in self._loaded:
            yield "The other CUDA 11 libraries load. CUDA 11.1 renamed this one libcusolver.so.11."
        if path := next(filter(None, map(self._path_of, failures)), None):
            yield f"The process had LD_LIBRARY_PATH={path}"
            yield from _other_toolkit(path, wanted)


def _other_toolkit(path: str, wanted: Sequence[str]) -> Iterator[str]:
    on_path = {(int(major), int(minor)) for major, minor in _TOOLKIT.findall(path)}
    for file in wanted:
        need = _numbers(file)
        if on_path and need and names.family(file) in nvidia.NUMBERED_AS_THE_TOOLKIT:
            if not any(_satisfies(toolkit, need) for toolkit in on_path):
                have = listed(f"{major}.{minor}" for major, minor in sorted(on_path))
                yield f"That path leads to CUDA {have}, and {file} belongs to another version."
            return
