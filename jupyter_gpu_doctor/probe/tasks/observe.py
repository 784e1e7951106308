"""The task that looks at one side: interpreter, loader, frameworks and both device lists."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, Callable

from .. import vendors
from ..loaders import names
from ..loaders.glibc import folders, programs
from ..loaders.glibc.loader import GlibcLoader
from ..loaders.glibc.search import Search
from ..packages import installed
from ..runtime import workers
from ..runtime.steps import Action
from ..vendors.vendor import HostInspection, Monitor, Vendor
from . import framework_loads
from .framework_loads import listing_of_loaded_driver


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
        build.fact["name"]: partial(framework_loads.run, loader, index, build, request)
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
        listing = listing_of_loaded_driver(vendor)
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
