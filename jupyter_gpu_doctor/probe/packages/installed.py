"""Finds one package of this interpreter, and reads its files."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, Sequence

from .. import vendors
from ..loaders.system import SYSTEM
from ..runtime import files
from . import distributions, is_known
from .compilers import Tool
from .package import Load, Package, PackageFiles

if TYPE_CHECKING:
    from ...model.facts import Framework, Installation, ObserveRequest


class Build(NamedTuple):
    fact: Framework
    loads: Sequence[Load]
    tools: Sequence[Tool]
    incidental: bool
    engine: str | None
    needs_one: bool = True  # of its optional loads


def find(package: Package, request: ObserveRequest) -> Build | None:
    """The copy that the kernel has imported, or else the one that it would import."""
    search_path = request["path"]
    imported_from = _imported_from(package, request)
    folder = (request["same_modules"] and imported_from) or _locate(package, search_path)
    if not folder:
        return None
    reading = _reading(package, folder, search_path)
    return described(package, folder, reading, request, bool(imported_from))


def _is_installed(package: Package, site: str) -> bool:
    return bool(files.existing(site, f"{package.name}/__init__.py")) or _is_lost(package, site)


def _is_lost(package: Package, site: str) -> bool:
    """Whether a distribution here says that it installed the package, which is not there."""
    start = os.path.join(site, package.name, "__init__.py")
    claimants = () if os.path.exists(start) else distributions.matching(site, package.distributions)
    return any(start in claimant.claims(package.name) for claimant in claimants)


def _imported_from(package: Package, request: ObserveRequest) -> str | None:
    modules = request["modules"]
    if modules is not None:
        sites = [os.path.dirname(modules[package.name])] if package.name in modules else []
    else:
        marks = [f"{os.sep}{folder}{os.sep}" for folder in package.native_folders]
        sites = [path.rpartition(m)[0] for path in request["mapped"] for m in marks if m in path]
    found = (site for site in dict.fromkeys(sites) if _is_installed(package, site))
    return next((os.path.join(site, package.name) for site in found), None)


def _locate(package: Package, search_path: Sequence[str]) -> str | None:
    """Python's own finders decide, since an editable install may have added one."""
    safe_path = sys.path[:]
    sys.path[:] = search_path
    try:
        spec = find_spec(package.name)
    except (ImportError, ValueError):
        return None
    finally:
        sys.path[:] = safe_path
    if spec and spec.origin and os.path.basename(spec.origin).startswith("__init__."):
        return os.path.dirname(spec.origin)
    if spec and spec.origin and SYSTEM.is_library(spec.origin):
        return spec.origin
    if spec and not spec.origin and not is_known(package.name):  # a namespace package
        return next(iter(files.along(search_path, package.name)), None)
    sites = (site for site in search_path if site.endswith("-packages") or spec)
    return next((os.path.join(s, package.name) for s in sites if _is_lost(package, s)), None)


def _reading(package: Package, folder: str, search_path: Sequence[str]) -> PackageFiles:
    site = os.path.dirname(folder)
    if _is_lost(package, site):
        claimant = distributions.matching(site, package.distributions)[0]
        return PackageFiles("incomplete", claimant.version)
    try:
        return package.read(folder, search_path)
    except files.DamagedFile as error:
        return PackageFiles("unreadable", None, f"{error.path} is {error}, so install it again")
    except OSError as error:
        return PackageFiles("unreadable", None, f"one of its files is unreadable: {error}")


def described(
    package: Package, folder: str, reading: PackageFiles, request: ObserveRequest, imported: bool
) -> Build:
    vendor, search_path = vendors.named(request["vendor"]), request["path"]
    made_for = vendors.named(reading.vendor)
    is_foreign = made_for is not vendor and (
        reading.build == "gpu" or made_for is not vendors.DEFAULT
    )
    is_for_any = (
        made_for is vendors.DEFAULT and reading.cpu_settings and not reading.toolkit_version
    )
    if is_foreign and (reading.engine or is_for_any):  # its engine answers for it
        bare = PackageFiles("gpu", reading.version, vendor=vendor.name, engine=reading.engine)
        reading = bare._replace(cpu_settings=reading.cpu_settings)
    elif is_foreign and reading.incidental and not is_known(package.name):
        reading = PackageFiles("cpu", reading.version, incidental=True)
    elif is_foreign:
        other = PackageFiles("other", reading.version, made_for.label, vendor=made_for.name)
        reading = other._replace(incidental=reading.incidental)
    fact: Framework = {
        "name": package.name,
        "title": package.title,
        "version": reading.version,
        "folder": folder,
        "build": reading.build,
        "detail": reading.detail,
        "toolkit_version": reading.toolkit_version,
        "architectures": list(reading.architectures),
        "needs_monitor": reading.needs_monitor,
        "cpu_settings": list(reading.cpu_settings),
        "mismatch": reading.mismatch,
        "conflict": reading.conflict,
        "with_toolkit": reading.with_toolkit,
        "imported": imported,
        "indirect": False,
        "asked": False,
        "installation": _installation(package, folder, search_path, reading),
        "search_order": [],
        "libraries": None,
        "optional": [],
        "compute": None,
        "compilers": [],
        "toolkits": [],
    }
    if reading.engine:
        fact["engine"] = reading.engine
    if is_foreign and reading.build == "other":
        fact["made_for"] = made_for.name
    if reading.oldest_system:
        fact["oldest_system"] = reading.oldest_system
    return Build(fact, reading.loads, reading.tools, reading.incidental, reading.engine)


def _installation(
    package: Package, folder: str, search_path: Sequence[str], reading: PackageFiles
) -> Installation:
    site = os.path.dirname(folder)
    owners = distributions.owners(folder, package.distributions)
    wheels = distributions.matching(site, vendors.named(reading.vendor).wheels)
    names = [owner["name"] for owner in owners]
    (manager, root), project = distributions.manager(), distributions.project_for(names)
    others = [s for s in search_path if s != site] if reading.build == "cpu" else []
    copies = (os.path.join(s, package.name) for s in others if _is_installed(package, s))
    hidden = (copy for copy in copies if _reading(package, copy, others).build == "gpu")
    found: Installation = {
        "manager": manager,
        "project": project,
        "declared": distributions.declared_in(project, names),
        "place": distributions.place(site, bool(owners) or reading.build == "missing"),
        "packages": owners,
        "companions": [it.name for it in distributions.matching(site, package.companions)],
        "vendor_wheels": [wheel.name for wheel in wheels],
        "clashes": distributions.clashes(wheels),
        "hides": next(hidden, None),
    }
    if root and root != project:
        found["workspace"] = root
    runner = distributions.runner_of(site)
    if runner and reading.build != "missing":
        found["temporary"] = runner
    return found
