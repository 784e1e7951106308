"""Facts about the loader and the files that it finds."""

from typing import Literal, TypedDict

Rule = Literal[
    "RPATH",
    "LD_LIBRARY_PATH",
    "RUNPATH",
    "cache",
    "default",
    "LD_PRELOAD",
    "full path",
    "already loaded",
    "unknown",
]
Problem = Literal["not-found", "damaged", "dependency", "rejected"]


class Folder(TypedDict):
    """One stop in the loader's search."""

    rule: Rule
    path: str


class PathEntry(TypedDict):
    text: str  # as it is written in the variable
    dead: str | None  # why the loader can find nothing there


class Skipped(TypedDict):
    path: str
    reason: str
    faulty: bool  # False for a sound file of another architecture


class Library(TypedDict):
    name: str
    needed_by: str
    direct: bool  # asked for by the framework itself, not by another library
    path: str | None
    real_path: str | None
    rule: Rule | None
    entry: str | None  # the search path's entry that supplied it, as written
    soname: str | None  # the name that the file gives itself
    stub: bool
    problem: Problem | None
    error: str | None
    skipped: list[Skipped]
    uses: list[str]


class Unlinked(TypedDict):
    """A file named by its soname, where ldconfig expects a link to `twin`."""

    path: str
    twin: str
    same: bool


class Copy(TypedDict):
    """A file of the same family as a needed library, wherever it lies."""

    path: str
    real_path: str
    soname: str | None
    problem: str | None
    stub: bool
    configured: bool  # ld.so.conf covers its folder


class Mention(TypedDict):
    """A setting that seems meant to put `folder` on the path."""

    source: str  # "kernelspec", "shell", "alias" or "ld.so.conf.d"
    folder: str
    entry: str  # what it names
    file: str
    line: int | None
    quote: str | None


class Places(TypedDict):
    """Where to look for copies."""

    folders: list[str]
    sites: list[str]  # on sys.path, where wheels put theirs
    prefixes: list[str]  # of environments and toolkits


class Outsider(TypedDict):
    """Someone who is neither root nor the user, and can change a file or a folder."""

    place: str
    uid: int | None  # its owner; None where it is open to several
    name: str  # "alice", "the group lab", "every user"


class ForeignCopy(TypedDict):
    """A sound copy that is never loaded, since an outsider can change what its folder holds."""

    path: str
    outsider: Outsider


class Survey(TypedDict):
    copies: list[Copy]  # the most trusted source first
    foreign: list[ForeignCopy]
    general_folders: dict[str, list[str]]  # folders with system libraries too, and their GPU files
    cached: dict[str, str]  # what ld.so.cache says of the needed names
    searched: int
    mentions: list[Mention]
