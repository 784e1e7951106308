"""What the packages for Windows have in common: their imports, and the folders that they add."""

from __future__ import annotations

import os
import re
from typing import Sequence

from .. import vendors
from ..loaders import names
from ..loaders.searching import Asking, Searching
from ..loaders.system import SYSTEM
from ..runtime import files
from .package import Load

_MAX_OWN = 1000
_MAX_SOURCES = 40


def imports_of(paths: Sequence[str], searching: Searching | None = None) -> Load:
    """What these files take from outside their package, whose own DLLs are read and not run."""
    searching = searching or Searching()
    homes = list(dict.fromkeys((*map(os.path.dirname, paths), *searching.added)))
    own, outside = list(paths), {}
    for path in own:
        for name in SYSTEM.needed_by(path):
            is_shared = vendors.is_gpu_library(name) or names.is_visual_cpp(name)
            beside = [] if is_shared or len(own) > _MAX_OWN else files.along(homes, name)[:1]
            own += [it for it in beside if it.lower() not in map(str.lower, own)]
            if not beside and not re.fullmatch(r"python\d+t?\.dll", name):
                outside[name] = path
    return Load(list(outside), paths[:1], linked=True, linkers=own, searching=searching)


def bundles(folder: str) -> list[str]:
    """Where delvewheel has put a package's DLLs. It has the package add them as it is imported."""
    site, name = os.path.split(folder)
    found = (
        it for it in files.listed_once(site) if re.fullmatch(rf"{re.escape(name)}(_\w+)?\.libs", it)
    )
    return [os.path.join(site, it) for it in found]


def in_toolkit(variable: str = "CUDA_PATH") -> list[str]:
    """From CUDA 13, the DLLs are one folder further down."""
    home = os.environ.get(variable)
    return files.existing(home, os.path.join("bin", "x64"), "bin") if home else []


def of_any_package(load: Load, folder: str) -> Load:
    """A file that links GPU libraries does not load without Microsoft's runtime either."""
    searching = _guessed_search(folder, load.chain[-1])
    if not load.linked:  # by LoadLibrary, which the added folders are nothing to
        return load._replace(searching=Searching(on_path=searching.on_path))
    runtime = filter(names.is_visual_cpp, SYSTEM.needed_by(load.chain[0]))
    return load._replace(names=[*load.names, *runtime], searching=searching)


def _guessed_search(folder: str, root: str) -> Searching:
    """By the calls that the package's topmost sources make."""
    sources = [name for name in files.names_in(folder) if name.endswith(".py")][:_MAX_SOURCES]
    texts = [files.text(os.path.join(folder, name)) or "" for name in sources]
    loading = "".join(text for text in texts if re.search("add_dll_directory|winmode", text))
    added, home = bundles(folder), None
    if "add_dll_directory" in loading:
        added += files.existing(folder, "", "lib", "bin")
        if "CUDA_PATH" in loading:
            added, home = added + in_toolkit(), "CUDA_PATH"
        if re.search(r"""["']PATH["'].{0,20}\.split\(""", loading):  # it adds each entry
            return Searching(Asking.ALTERED, added, added, home=home)
    if "winmode" in loading and names.is_dll(root):  # ctypes is told to search as it once did
        return Searching(Asking.ALTERED, added)
    return Searching(None, added, home=home)
