"""Any package, judged by its native files: which GPU libraries they link or open, and their code.

Files cannot show which of those a package needs, so each load is optional, and one must succeed.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Iterator, Sequence

from .. import vendors
from ..loaders import names
from ..loaders.system import SYSTEM
from ..runtime import files
from . import NOTEBOOK, distributions
from .package import Load, Package, PackageFiles

if TYPE_CHECKING:
    from ..loaders.contents import Contents
    from ..vendors.vendor import Vendor

_SKIPPED = frozenset(("__pycache__", "include", "tests", "test", "testdata", "locale", "static"))
_GGML_BACKENDS = {"vulkan": "Vulkan", "sycl": "SYCL", "metal": "Apple's Metal"}
_MAX_FOLDERS = 2000
_MAX_FILES = 1000


def package(name: str) -> Package:
    title = "The notebook's code" if name == NOTEBOOK else name
    pattern = re.escape(distributions.normalised(name)) + r"(-(gpu|cpu|cu(da)?\d+x?))?"
    return Package(name, title, read, (name,), pattern, lambda needs: None, None)


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    """`folder` may also be a lone compiled module."""
    from . import torch_extensions

    paths = list(libraries_in(folder))
    extension = torch_extensions.of_any_package(folder, paths, search_path)
    found = extension or read_files(paths, search_path, folder)
    return with_ggml(found, paths)


def with_ggml(found: PackageFiles, paths: Sequence[str]) -> PackageFiles:
    """What is built on ggml, as whisper.cpp is, could have had a GPU backend."""
    parts = [family for family in map(names.family, paths) if family.startswith("libggml")]
    if found.build != "cpu" or not parts:
        return found
    for backend, title in _GGML_BACKENDS.items():
        if any(name.startswith(f"libggml-{backend}") for name in parts):
            return PackageFiles("other", found.version, title)
    return found._replace(incidental=False)


def libraries_in(folder: str) -> Iterator[str]:
    """With those that auditwheel has put beside it."""
    if SYSTEM.is_library(folder) and os.path.isfile(folder):
        yield folder
        return
    site, name = os.path.split(folder)
    beside = [n for n in files.listed_once(site) if n.endswith(".libs") and n.startswith(name)]
    queue = [folder, *(os.path.join(site, n) for n in beside if n[len(name)] in "._")]
    for current in queue:
        with suppress(OSError), os.scandir(current) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _SKIPPED and len(queue) < _MAX_FOLDERS:
                        queue.append(entry.path)
                elif SYSTEM.is_library(entry.name):
                    yield entry.path


def read_files(
    paths: Sequence[str], search_path: Sequence[str], folder: str | None = None
) -> PackageFiles:
    """What these files amount to. `folder` is their package's, for its version and its wheels."""
    if not paths:
        return PackageFiles("unreadable", None, "it has no compiled files", incidental=True)
    checked, *others = (vendor for vendor in vendors.by_preference() if vendor.libraries)
    found = _for_vendor(checked, paths, search_path, folder)
    for vendor in others if found.build == "cpu" else ():
        # The default's runtime may be built in. Any other shows in what is linked, a quicker look.
        if found.build == "cpu" and (vendor is vendors.DEFAULT or _links(vendor, paths)):
            found = _for_vendor(vendor, paths, search_path, folder)
    own = distributions.of_package(folder) if folder else None
    return found._replace(version=own.version if own else None)


def _links(vendor: Vendor, paths: Sequence[str]) -> bool:
    for path in paths[:_MAX_FILES]:
        with suppress(files.DamagedFile, OSError):
            if any(map(vendor.owns, SYSTEM.needed_by(path))):
                return True
    return False


def _for_vendor(
    vendor: Vendor, paths: Sequence[str], search_path: Sequence[str], folder: str | None
) -> PackageFiles:
    bundled = [path for path in paths if vendor.owns(path)]
    held, damage = {}, None
    for path in sorted(set(paths).difference(bundled))[:_MAX_FILES]:
        try:
            contents = SYSTEM.contents(path, vendor)
        except (OSError, ValueError) as error:
            unread = f"{path} cannot be read ({getattr(error, 'strerror', None) or error})"
            damage = f"{path} is {error}" if isinstance(error, files.DamagedFile) else unread
            continue
        if _is_for_the_gpu(vendor, contents):
            held[path] = contents
    if not held:
        return PackageFiles("unreadable" if damage else "cpu", None, damage, incidental=True)

    spare = [*bundled, *(_declared_wheels(vendor, folder, search_path) if folder else ())]
    loads = [load for path in held for load in _loads(vendor, _chain(path, paths), held[path])]
    if folder and SYSTEM.platform == "win32":
        from . import dlls

        loads = [dlls.of_any_package(load, folder) for load in loads]
    codes = [contents.code for contents in held.values() if contents.code]
    asked_for = [name for load in loads for name in (*load.names, *load.instead)]
    toolkits = [
        names.version(name).partition(".")[0]
        for name in asked_for
        # A bundled one has a hash.
        if names.family(name).partition("-")[0] in vendor.numbered_as_the_toolkit
    ]
    toolkits = list(filter(None, toolkits)) or [code.toolkit_version or "" for code in codes]
    return PackageFiles(
        "gpu",
        None,
        # Of builds for several toolkits, the oldest is the one that a driver has to run.
        toolkit_version=min(filter(None, toolkits), key=names.numbers, default=None),
        loads=[load._replace(rescue=copies_of(load, spare)) for load in loads],
        architectures=list(dict.fromkeys(name for code in codes for name in code.architectures)),
        vendor=vendor.name,
        incidental=not codes and not any(contents.linked for contents in held.values()),
    )


def _is_for_the_gpu(vendor: Vendor, contents: Contents) -> bool:
    """Many a library only asks the driver what is there, as FFmpeg and MPI do."""
    linked = [name for name in contents.linked if not vendor.is_extra(name)]
    return bool(contents.code or linked or _opened(vendor, contents))


def _opened(vendor: Vendor, contents: Contents) -> list[str]:
    driver = names.family(vendor.driver)
    wanted = (name for name in contents.named if not vendor.is_extra(name))
    return [name for name in wanted if names.family(name) != driver]


def _loads(vendor: Vendor, chain: Sequence[str], contents: Contents) -> Iterator[Load]:
    if contents.linked:
        yield Load(contents.linked, chain, linked=True, optional=True)
    families: dict[str, list[str]] = {}
    for name in sorted(_opened(vendor, contents), key=names.numbers, reverse=True):
        families.setdefault(names.family(name), []).append(name)
    for versions in families.values():
        yield Load(versions[:1], chain, instead=versions, optional=True)


def _chain(path: str, neighbours: Sequence[str]) -> list[str]:
    """The file, then one that links it, whose RPATH it inherits."""
    for other in neighbours[:_MAX_FILES]:
        with suppress(files.DamagedFile, OSError):
            if names.of_file(path) in SYSTEM.needed_by(other):
                return [path, other]
    return [path]


def _declared_wheels(vendor: Vendor, folder: str, search_path: Sequence[str]) -> list[str]:
    """A package that depends on the vendor's wheels, or on one that brings them, loads them."""
    own = distributions.of_package(folder)
    brings = re.compile(f"{vendor.wheels}|cuda-toolkit|torch")
    if not own or not any(map(brings.fullmatch, own.requirements(with_extras=True))):
        return []
    patterns = [f"{site}/{inner}" for site in search_path for inner in vendor.folders.in_wheels]
    homes = [home for pattern in patterns for home in files.matches(pattern)]
    return [os.path.join(home, name) for home in homes for name in files.names_in(home)]


def copies_of(load: Load, paths: Sequence[str]) -> list[str]:
    """Those of `paths` that this load asks for, by their names or with a longer version."""
    starts = tuple(f"{name}." for name in (*load.names, *load.instead))
    return [path for path in paths if f"{names.of_file(path)}.".startswith(starts)]


def required(found: PackageFiles) -> PackageFiles:
    """For a package that is known to need all that its files ask for."""
    loads = [load._replace(optional=False) for load in found.loads]
    return found._replace(loads=loads, incidental=False)
