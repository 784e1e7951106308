"""Finds the known packages of this interpreter, and reads their files."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple, Sequence

from .. import vendors
from ..loaders.glibc import elf
from ..vendors.vendor import Vendor
from . import PACKAGES, distributions
from .compilers import Tool
from .package import Load, Package, PackageFiles

if TYPE_CHECKING:
    from ...model.facts import Framework as Fact
    from ...model.facts import Installation


class Build(NamedTuple):
    fact: Fact
    loads: Sequence[Load]
    tools: Sequence[Tool]
    incidental: bool


def installed(request: dict[str, Any], search_path: Sequence[str]) -> list[Build]:
    """The frameworks of this interpreter, those that the kernel has imported first."""
    builds = []
    for framework in PACKAGES:
        if request["framework"] not in (None, framework.name):
            continue
        imported_from = _imported_from(framework, request)
        folder = (request["same_modules"] and imported_from) or _locate(framework, search_path)
        if folder:
            builds.append(
                _read(
                    framework,
                    folder,
                    search_path,
                    bool(imported_from),
                    vendors.named(request["vendor"]),
                )
            )
    # One that works is enough for the verdict, so a bystander would hide the others' faults.
    meant = [build for build in builds if build.fact["imported"] or not build.incidental]
    order = {name: index for index, name in enumerate(request["modules"] or ())}
    return sorted(
        meant or builds, key=lambda b: (not b.fact["imported"], order.get(b.fact["name"], 0))
    )


def _is_installed(framework: Package, site: str) -> bool:
    return os.path.isfile(
        os.path.join(site, framework.name, "__init__.py")
    ) or distributions.lost_from(site, framework.name, framework.distributions)


def _imported_from(framework: Package, request: dict[str, Any]) -> str | None:
    modules: dict[str, str] | None = request["modules"]
    if modules is not None:
        sites = [os.path.dirname(modules[framework.name])] if framework.name in modules else []
    else:
        marks = [f"/{folder}/" for folder in framework.native_folders]
        sites = [path.rpartition(m)[0] for path in request["mapped"] for m in marks if m in path]
    found = (site for site in dict.fromkeys(sites) if _is_installed(framework, site))
    return next((os.path.join(site, framework.name) for site in found), None)


def _locate(framework: Package, search_path: Sequence[str]) -> str | None:
    """Python's own finders decide, since an editable install may have added one."""
    safe_path = sys.path[:]
    sys.path[:] = search_path
    try:
        spec = find_spec(framework.name)
    except (ImportError, ValueError):
        return None
    finally:
        sys.path[:] = safe_path
    if spec and spec.origin and os.path.basename(spec.origin).startswith("__init__."):
        return os.path.dirname(spec.origin)
    sites = (site for site in search_path if site.endswith("-packages") or spec)
    lost = (
        site
        for site in sites
        if distributions.lost_from(site, framework.name, framework.distributions)
    )
    return next((os.path.join(site, framework.name) for site in lost), None)


def _reading(framework: Package, folder: str, search_path: Sequence[str]) -> PackageFiles:
    site = os.path.dirname(folder)
    if distributions.lost_from(site, framework.name, framework.distributions):
        return PackageFiles(
            "incomplete", distributions.matching(site, framework.distributions)[0].version
        )
    try:
        return framework.read(folder, search_path)
    except elf.ElfError as error:
        return PackageFiles("unreadable", None, f"{error.path} is {error}, so install it again")
    except OSError as error:
        return PackageFiles("unreadable", None, f"one of its files is unreadable: {error}")


def _read(
    framework: Package, folder: str, search_path: Sequence[str], imported: bool, vendor: Vendor
) -> Build:
    reading = _reading(framework, folder, search_path)
    if reading.build == "gpu" and reading.vendor != vendor.name:
        other = vendors.named(reading.vendor)
        reading = PackageFiles("other", reading.version, f"{other.maker} {other.api}")
    fact: Fact = {
        "name": framework.name,
        "title": framework.title,
        "version": reading.version,
        "folder": folder,
        "build": reading.build,
        "detail": reading.detail,
        "toolkit_version": reading.toolkit_version,
        "architectures": list(reading.architectures),
        "needs_monitor": reading.needs_monitor,
        "cpu_settings": list(reading.cpu_settings),
        "mismatch": reading.mismatch,
        "with_toolkit": reading.with_toolkit,
        "imported": imported,
        "installation": _installation(framework, folder, search_path, reading),
        "search_order": [],
        "libraries": None,
        "compute": None,
        "compilers": [],
        "toolkits": [],
    }
    return Build(fact, reading.loads, reading.tools, reading.incidental)


def _installation(
    framework: Package, folder: str, search_path: Sequence[str], reading: PackageFiles
) -> Installation:
    site = os.path.dirname(folder)
    owners, wheels = (
        distributions.owners(folder, framework.distributions),
        distributions.matching(site, vendors.named(reading.vendor).wheels),
    )
    manager, project = distributions.manager()
    others = [s for s in search_path if s != site] if reading.build == "cpu" else []
    copies = (os.path.join(s, framework.name) for s in others if _is_installed(framework, s))
    hidden = (copy for copy in copies if _reading(framework, copy, others).build == "gpu")
    return {
        "manager": manager,
        "project": project,
        "declared": distributions.declared_in(project, [owner["name"] for owner in owners]),
        "place": distributions.place(site, bool(owners)),
        "packages": owners,
        "companions": [found.name for found in distributions.matching(site, framework.companions)],
        "vendor_wheels": [wheel.name for wheel in wheels],
        "clashes": distributions.clashes(wheels),
        "hides": next(hidden, None),
    }
