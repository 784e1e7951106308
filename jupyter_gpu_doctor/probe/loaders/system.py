"""What the doctor has to know of a system's loader, and the one place that chooses it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Callable, Mapping, NamedTuple, Sequence

from .. import vendors

if TYPE_CHECKING:
    from typing import Protocol

    from ...model.facts import Copy, Library, PathEntry, Program, SearchRule, SearchStop, Unlinked
    from ..vendors.vendor import Vendor
    from .contents import Contents
    from .searching import Searching

    class Loader(Protocol):
        """Loads libraries into this process, and records which file each name led to and why.

        A `chain` is the file that asks, then those that loaded it. It is empty for Python itself.
        """

        other_platform: str | None  # where this Python turns out to follow other rules
        libraries: dict[str, Library]

        # These load nothing.
        def follow(self, searching: Searching) -> None: ...  # in all that comes after
        def order(self, chain: Sequence[str] = (), linked: bool = False) -> list[SearchStop]: ...
        def find(self, name: str, chain: Sequence[str] = ()) -> Library | None: ...
        def cached(self, name: str) -> str | None: ...
        def system_folders(self) -> list[str]: ...
        def path_entries(self) -> list[PathEntry]: ...
        def unlinked(self, needed: Sequence[str]) -> list[Unlinked]: ...
        def judge_copy(self, path: str, configured: bool) -> Copy: ...
        def judge_program(self, path: str, library_path: str | None) -> Program: ...
        def rehearsal(self) -> Loader: ...

        def restore(self, mapped: Sequence[str]) -> None: ...
        def preload(self, paths: Sequence[str], rule: SearchRule) -> None: ...
        def load(
            self, names: Sequence[str], chain: Sequence[str], linked: bool, by: str
        ) -> bool: ...
        def serves(self, user: str) -> bool: ...
        def files(self) -> list[str]: ...


class System(NamedTuple):
    platform: str
    path_variable: str
    separators: Mapping[str, str]  # a pattern for each of its variables that list paths
    subfolders: Sequence[str]  # which it also searches, in each folder
    loader: Callable[[], Loader]
    needed_by: Callable[[str], Sequence[str]]  # of a file. Raises OSError or `DamagedFile`.
    contents: Callable[[str, Vendor], Contents]  # likewise
    unresolved: Callable[[str, tuple[str, ...], Sequence[str]], str | None]  # see `glibc.symbols`
    is_library: Callable[[str], bool]  # by its name
    # Questions to the real loader, as `glibc.native` explains them.
    load: Callable[[str], tuple[int | None, str | None]]
    handle_of: Callable[[str], int | None]
    can_find: Callable[[str], bool]
    loaded_files: Callable[[], list[str]]
    search_list: Callable[[], list[str]]


def _contents(path: str, vendor: Vendor) -> Contents:
    from .glibc import contents  # a check of the frameworks alone has no use for it

    return contents.read(path, vendor)


def _unresolved(user: str, prefixes: tuple[str, ...], providers: Sequence[str]) -> str | None:
    from .glibc import symbols

    return symbols.unresolved(user, prefixes, providers)


def _linux() -> System:
    from .glibc import elf, native, search
    from .glibc.loader import GlibcLoader

    return System(
        platform="linux",
        path_variable="LD_LIBRARY_PATH",
        separators=search.SEPARATORS,
        subfolders=search.CAPABILITY_FOLDERS,
        loader=GlibcLoader,
        needed_by=lambda path: elf.read(path).needed,
        contents=_contents,
        unresolved=_unresolved,
        is_library=lambda name: name.endswith(".so") or ".so." in name,
        load=native.load,
        handle_of=native.handle_of,
        can_find=native.can_find,
        loaded_files=native.loaded_files,
        search_list=native.search_list,
    )


def _windows() -> System:
    from .windows import contents, native, pe, search
    from .windows.loader import WindowsLoader

    return System(
        platform="win32",
        path_variable="PATH",
        separators=search.SEPARATORS,
        subfolders=(),
        loader=WindowsLoader,
        needed_by=lambda path: pe.read(path).needed,
        contents=contents.read,
        unresolved=contents.unresolved,
        is_library=lambda name: name.lower().endswith((".dll", ".pyd")),
        load=native.load,
        handle_of=native.handle_of,
        can_find=search.can_find,
        loaded_files=native.loaded_files,
        search_list=native.added_folders,
    )


SYSTEM = _windows() if sys.platform == "win32" else _linux()


def gpu_needs(path: str) -> list[str]:
    return list(filter(vendors.is_gpu_library, SYSTEM.needed_by(path)))
