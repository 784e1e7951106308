"""The task that looks at one side: interpreter, loader, frameworks and both device lists."""

from __future__ import annotations

import os
import sys
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Sequence

from .. import vendors
from ..loaders import load_cache, names
from ..loaders.glibc import elf, folders, native, programs
from ..loaders.glibc.loader import GlibcLoader, Rehearsal
from ..loaders.glibc.search import Loaded, Search
from ..packages import compilers, installed
from ..packages.installed import Build
from ..runtime import workers
from ..runtime.steps import Action
from ..vendors.vendor import HostInspection, Monitor, Vendor

if TYPE_CHECKING:
    from ...model.facts import Listing


def run(request: dict[str, Any]) -> None:
    search_path = request["path"] or request["own_path"]
    version = "{}.{}.{}".format(*sys.version_info)
    interpreter = {"executable": sys.executable, "version": version, "prefix": sys.prefix}
    workers.fact({**interpreter, "path": search_path}, "interpreter")
    workers.fact(sys.platform, "platform")
    workers.step(Action.READ, "the frameworks' files")
    builds = installed.installed(request, search_path)
    workers.fact([build.fact for build in builds], "frameworks")
    if sys.platform != "linux":
        return

    workers.step(Action.READ, "the loader's settings")
    search = Search()
    if names.is_musl(search.program.elf.interpreter):
        workers.fact(names.MUSL, "platform")
        return
    loader = GlibcLoader(search)
    workers.fact(loader.search.order([]), "search_order")
    loader.restore(request["preload"])

    needed = [name for build in builds for load in build.loads for name in load.names]
    vendor = vendors.named(request["vendor"])
    inspection = vendor.inspect_host(request)
    work: dict[str, Callable[[], None]] = {  # the slowest first
        build.fact["name"]: partial(_package, loader, index, build, request)
        for index, build in enumerate(builds)
        if build.fact["build"] == "gpu"
    }
    work["compute"] = partial(_compute, loader, vendor, inspection)
    if vendor.monitor:
        work["monitor"] = partial(_monitor, loader, vendor.monitor, inspection, request)
    work["folders"] = partial(folders.run, search, [vendor.driver, *needed], request["find_python"])
    if request["needs"]:
        work["programs"] = partial(programs.run, request["needs"], request["child_library_path"])
    work.update(inspection.begin())
    workers.step(Action.OTHER)
    workers.run(work)
    inspection.finish()


def _compute(loader: GlibcLoader, vendor: Vendor, inspection: HostInspection) -> None:
    loaded = loader.load([vendor.driver], [], linked=False, by=vendor.api)
    workers.fact(list(loader.libraries.values()), "compute_libraries")
    if loaded:
        listing = _listing_of_loaded_driver(vendor)
        workers.fact(listing, "compute")
        inspection.hear("compute", listing)


def _monitor(
    loader: GlibcLoader, monitor: Monitor, inspection: HostInspection, request: dict[str, Any]
) -> None:
    loaded = loader.load([monitor.library], [], linked=False, by=monitor.name)
    workers.fact(list(loader.libraries.values()), "monitor_libraries")
    if loaded:
        listing = monitor.listing(request)
        workers.fact(listing, "monitor")
        inspection.hear("monitor", listing)


def _listing_of_loaded_driver(vendor: Vendor) -> Listing | None:
    handle = native.handle_of(vendor.driver)
    return vendor.open_driver(handle, workers.driver_call).listing() if handle else None


def _within_reach(loader: GlibcLoader, wanted: Sequence[str], chain: Sequence[Loaded]) -> list[str]:
    return [name for name in wanted if loader.plan([name], chain, linked=False)[0].found.elf]


def _linkers(build: Build) -> list[str]:
    linked = (load for load in build.loads if load.linked)
    return [path for load in linked for path in load.linkers or load.chain[:1]]


def _load(loader: GlibcLoader, build: Build, vendor: Vendor) -> bool:
    """Whether everything loaded at the first try."""
    title, smooth, linked = build.fact["title"], True, True
    for load in build.loads:
        chain = [Loaded(path, elf.read(path)) for path in load.chain]
        loader.preload(load.before, "full path")
        for name in _within_reach(loader, load.tried, chain):
            smooth &= loader.load([name], chain, False, title)
            del loader.libraries[name]  # it counts under its soname, if at all
        wanted = _within_reach(loader, load.instead, chain)[:1] or load.names
        loaded = loader.load(wanted, chain, load.linked, title)
        smooth &= loaded
        if not loaded and load.rescue:
            loader.preload(load.rescue, "full path")
            loaded = loader.load(wanted, chain, load.linked, title)
        linked &= loaded or not load.linked
    # Last, since a later load of the same name would record it as sound. The loader, too, looks at
    # symbols only once it has every file.
    for user in _linkers(build) if linked else ():
        smooth &= loader.serves(user)
    if vendor.driver not in loader.libraries:
        smooth &= loader.load([vendor.driver], [], linked=False, by=title)
    return smooth


def _package(loader: GlibcLoader, index: int, build: Build, request: dict[str, Any]) -> None:
    vendor = vendors.named(request["vendor"])
    name, plain = build.fact["name"], loader.plan([vendor.driver], [], linked=False)[0].found.path

    def has_own_driver(loader: GlibcLoader) -> bool:
        driver = loader.libraries[vendor.driver]
        return not driver["problem"] and driver["real_path"] != (plain and os.path.realpath(plain))

    for load in build.loads[:1]:
        chain = [Loaded(path, elf.read(path)) for path in load.chain]
        workers.fact(loader.search.order(chain), "frameworks", index, "search_order")
    if request["is_kernel"]:
        smooth = _load(loader, build, vendor)
        load_cache.issue(request, name, [*loader.files(), *_linkers(build)] if smooth else [])
    else:
        rehearsal = Rehearsal(loader)
        _load(rehearsal, build, vendor)
        plausible = rehearsal.flawless and not has_own_driver(rehearsal)
        if plausible and load_cache.exists(request, name, [*rehearsal.files(), *_linkers(build)]):
            loader = rehearsal
        else:
            _load(loader, build, vendor)
    workers.fact(list(loader.libraries.values()), "frameworks", index, "libraries")
    if has_own_driver(loader):
        workers.fact(_listing_of_loaded_driver(vendor), "frameworks", index, "compute")
    workers.step(Action.LOOK_FOR, f"the {vendor.api} compilers")
    found = [compilers.find(tool, loader) for tool in build.tools]
    workers.fact(found, "frameworks", index, "compilers")
    workers.fact(vendor.find_toolkits(), "frameworks", index, "toolkits")
