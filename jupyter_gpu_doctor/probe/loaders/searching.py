"""How a package has Windows look for its DLLs. On Linux, its files say that themselves."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple, Sequence

# No variable makes this call. It is listed as one, for the folders that a cell has added or could.
ADDED_FOLDERS = "os.add_dll_directory"


class Asking(Enum):
    """The call that loads a DLL, which also sets the search for all that it needs."""

    PYTHON = auto()  # an import, or ctypes. From Python 3.8, neither looks on PATH.
    PLAIN = auto()  # LoadLibrary, or the start of a program
    ALTERED = auto()  # LoadLibraryEx with a full path, whose folder replaces the program's
    EITHER = auto()  # as Python does, and plainly where that fails


class Searching(NamedTuple):
    asking: Asking | None = None  # None: as Python does for what is linked, and plainly otherwise
    added: Sequence[str] = ()  # folders that it gives to os.add_dll_directory
    on_path: Sequence[str] = ()  # folders that it puts first on PATH
    set_folder: str | None = None  # that it gives to SetDllDirectory
    home: str | None = None  # the variable that leads it to a toolkit, whose folder is among those
