"""The task that looks at one side: interpreter, loader, packages and both device lists."""

from __future__ import annotations

import os
import sys
from functools import partial
from typing import TYPE_CHECKING, Callable, Sequence

from .. import vendors
from ..loaders import load_cache
from ..loaders.searching import Searching
from ..loaders.system import SYSTEM
from ..packages import compilers, distributions, named, selection
from ..packages.installed import Build
from ..runtime import files, timeouts, workers
from ..runtime.steps import Action
from ..vendors.vendor import HostInspection, Monitor, Vendor

if TYPE_CHECKING:
    from ...model.facts import Library, Listing, ObserveRequest
    from ..loaders.system import Loader


def run(request: ObserveRequest) -> None:
    version = "{}.{}.{}".format(*sys.version_info)
    interpreter = {"executable": sys.executable, "version": version, "prefix": sys.prefix}
    if sys.platform != "win32":
        interpreter["machine"] = os.uname().machine
    workers.fact({**interpreter, "path": request["path"]}, "interpreter")
    workers.fact(sys.platform, "platform")
    workers.step(Action.READ, "the frameworks' files")
    if distributions.temporary():
        workers.fact(distributions.temporary(), "interpreter", "temporary")
    builds = selection.builds(request)
    workers.fact([build.fact for build in builds], "frameworks")
    vendor = vendors.named(request["vendor"])
    if sys.platform == "linux" and not request["image"] and vendors.cards():
        workers.fact(vendors.cards(), "cards")
    if not vendor.driver:
        _ask_each(vendor, builds, request)
    if not vendor.driver or sys.platform != SYSTEM.platform:
        return

    workers.step(Action.READ, "the loader's settings")
    loader = SYSTEM.loader()
    if loader.other_platform:
        workers.fact(loader.other_platform, "platform")
        return
    workers.fact(loader.order(), "search_order")
    loader.restore(request["mapped"] if request["is_kernel"] else ())

    needed = [name for build in builds for load in build.loads for name in load.names]
    inspection = HostInspection() if request["image"] else vendor.inspect_host(request)
    work: dict[str, Callable[[], None]] = {  # the slowest first
        build.fact["name"]: partial(_package, loader, vendor, index, build, request)
        for index, build in enumerate(builds)
        if build.fact["build"] == "gpu"
    }
    for index, build in enumerate(builds):
        question, fact = named(build.fact["name"]).question, build.fact
        # A check from outside, as in a sweep, runs no package's code.
        may_import = request["modules"] is not None or request["framework"]
        if question and may_import and fact["build"] == "unreadable":
            work[fact["name"]] = partial(_ask, loader, vendor, index, question, request)
    has_its_own = vendor.driver_versions and any(it.fact["build"] == "gpu" for it in builds)
    if request["image"] or not has_its_own:
        work["compute"] = partial(_compute, loader, vendor, inspection, request)
    if vendor.monitor and not request["image"]:
        work["monitor"] = partial(_monitor, loader, vendor.monitor, inspection, request)
    work["folders"] = partial(_folders, loader, [vendor.driver, *needed], request)
    if request["needs"]:
        work["programs"] = partial(_programs, loader, request)
    if sys.platform == "win32" and request["is_kernel"]:
        work["cards"] = _windows_cards
    work.update(inspection.begin())
    workers.step(Action.OTHER)
    workers.run(work)
    inspection.finish()


def _ask_each(vendor: Vendor, builds: Sequence[Build], request: ObserveRequest) -> None:
    from . import ask

    def answer(index: int, title: str, counting: str) -> None:
        listing = ask.listing(title, counting, request["path"], f"{vendor.maker} GPU")
        workers.fact(listing, "frameworks", index, "compute")

    work: dict[str, Callable[[], None]] = {}
    for index, fact in enumerate(build.fact for build in builds):
        counting = named(fact["name"]).counting
        if counting and fact["build"] == "gpu" and request["may_import"]:
            work[fact["name"]] = partial(answer, index, fact["title"], counting)
    vendor.inspect_host(request).finish()
    if request["find_python"]:
        work["folders"] = _find_python
    workers.step(Action.OTHER)
    workers.run(work)


def _load_driver(loader: Loader, vendor: Vendor, by: str) -> bool:
    """In whichever version is found, under the one name that all sides share."""
    name = next((it for it in vendor.driver_versions if loader.find(it)), vendor.driver)
    loaded = loader.load([name], [], linked=False, by=by)
    if name != vendor.driver:
        loader.libraries[vendor.driver] = {**loader.libraries.pop(name), "name": vendor.driver}
    return loaded


def _driver_in(loader: Loader, vendor: Vendor) -> Library | None:
    return next(filter(None, map(loader.libraries.get, vendor.driver_names)), None)


def _listing_of_loaded_driver(loader: Loader, vendor: Vendor) -> Listing | None:
    driver = _driver_in(loader, vendor) if vendor.driver_versions else None
    handle = SYSTEM.handle_of((driver and driver["path"]) or vendor.driver)
    return vendor.open_driver(handle, workers.driver_call).listing() if handle else None


def _compute(
    loader: Loader, vendor: Vendor, inspection: HostInspection, request: ObserveRequest
) -> None:
    loaded = _load_driver(loader, vendor, vendor.api)
    workers.fact(list(loader.libraries.values()), "compute_libraries")
    if loaded and not request["image"]:
        listing = _listing_of_loaded_driver(loader, vendor)
        workers.fact(listing, "compute")
        inspection.hear("compute", listing)


def _monitor(
    loader: Loader, monitor: Monitor, inspection: HostInspection, request: ObserveRequest
) -> None:
    loaded = not monitor.library or loader.load([monitor.library], [], False, monitor.name)
    workers.fact(list(loader.libraries.values()), "monitor_libraries")
    if loaded:
        listing = monitor.listing(request)
        workers.fact(listing, "monitor")
        inspection.hear("monitor", listing)


def _find_python() -> None:
    entries = timeouts.answering(files.on_path())
    paths = (os.path.join(entry, name) for name in ("python", "python3") for entry in entries)
    runnable = (path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK))
    workers.fact(next(runnable, None), "python_on_path")


def _folders(loader: Loader, needed: Sequence[str], request: ObserveRequest) -> None:
    """A worker of its own, since any folder may hang."""
    if request["find_python"]:
        _find_python()
    workers.fact(loader.path_entries(), "library_path")
    workers.fact(loader.unlinked(needed) if request["is_kernel"] else [], "unlinked")


def _windows_cards() -> None:
    from ..vendors import windows_cards

    workers.step(Action.LOOK_AT, "the devices")
    workers.fact(windows_cards.describe(), "windows_cards")


def _programs(loader: Loader, request: ObserveRequest) -> None:
    library_path = request["child_library_path"]
    workers.fact([loader.judge_program(p, library_path) for p in request["needs"]], "programs")


def _ask(
    loader: Loader, vendor: Vendor, index: int, question: str, request: ObserveRequest
) -> None:
    """Imports a package whose files do not tell how it was built."""
    workers.step(Action.RUN_PACKAGE, "importing the package")
    sys.path[:] = request["path"]
    answer: dict[str, object] = {}
    try:
        exec(question, answer)
    except Exception:  # it stays unreadable
        return
    _load_driver(loader, vendor, vendor.api)
    workers.fact(list(loader.libraries.values()), "frameworks", index, "libraries")
    workers.fact("gpu" if answer["built"] else "cpu", "frameworks", index, "build")


def _package(
    loader: Loader, vendor: Vendor, index: int, build: Build, request: ObserveRequest
) -> None:
    """Loads what one package needs, in the way that it would."""
    name, plain, cache = build.fact["name"], loader.find(vendor.driver), request["load_cache"]

    def has_own_driver(loader: Loader) -> bool:
        driver = _driver_in(loader, vendor)
        if driver is None or driver["problem"]:
            return False
        return bool(vendor.driver_versions) or driver["real_path"] != (plain and plain["real_path"])

    for load in build.loads[:1]:
        loader.follow(load.searching)
        workers.fact(loader.order(load.chain, load.linked), "frameworks", index, "search_order")
    if any(load.optional for load in build.loads):
        _load_what_it_can(loader, build, vendor, index)
    elif request["is_kernel"]:
        smooth = _load(loader, build, vendor)
        load_cache.issue(cache, name, [*loader.files(), *_linkers(build)] if smooth else [])
    else:
        rehearsal = loader.rehearsal()
        _load(rehearsal, build, vendor)
        plausible = rehearsal.files() and not has_own_driver(rehearsal)
        if plausible and load_cache.exists(cache, name, [*rehearsal.files(), *_linkers(build)]):
            loader = rehearsal
        else:
            _load(loader, build, vendor)
    workers.fact(list(loader.libraries.values()), "frameworks", index, "libraries")
    if has_own_driver(loader) and not request["image"]:
        workers.fact(_listing_of_loaded_driver(loader, vendor), "frameworks", index, "compute")
    workers.step(Action.LOOK_FOR, f"the {vendor.api} compilers")
    found = [compilers.find(tool, loader) for tool in build.tools]
    workers.fact(found, "frameworks", index, "compilers")
    workers.fact(vendor.find_toolkits(), "frameworks", index, "toolkits")


def _load_what_it_can(loader: Loader, build: Build, vendor: Vendor, index: int) -> None:
    """An optional library that does not load is only listed, unless every load fails."""
    required = [load for load in build.loads if not load.optional]
    if required or not vendor.driver_versions:  # or else an optional load brings its own driver
        _load(loader, build._replace(loads=required), vendor)
    optional = [load for load in build.loads if load.optional]
    failed, failures = {}, 0
    for load in optional:
        before = dict(loader.libraries)
        _load(loader, build._replace(loads=[load]), vendor)
        news = {name: it for name, it in loader.libraries.items() if it is not before.get(name)}
        if any(library["problem"] for library in news.values()):
            failed.update(news)
            loader.libraries, failures = before, failures + 1
    lacking = [
        name for name, it in failed.items() if it["problem"] and name not in loader.libraries
    ]
    if failures == len(build.loads) and build.needs_one:
        loader.libraries.update(failed)
        return
    workers.fact(lacking, "frameworks", index, "optional")
    if failures == len(build.loads):
        reason = f"it names {', '.join(lacking[:3])}, which it cannot load and may not need"
        workers.fact(reason, "frameworks", index, "detail")
        workers.fact("unreadable", "frameworks", index, "build")


def _linkers(build: Build) -> list[str]:
    linked = (load for load in build.loads if load.linked)
    return [path for load in linked for path in load.linkers or load.chain[:1]]


def _load(loader: Loader, build: Build, vendor: Vendor) -> bool:
    """Whether everything loaded at the first try."""
    title, smooth, linked = build.fact["title"], True, True
    for load in build.loads:
        loader.follow(load.searching)
        loader.preload(load.before, "full path")
        for name in [name for name in load.tried if loader.find(name, load.chain)]:
            smooth &= loader.load([name], load.chain, False, title)
            del loader.libraries[name]  # it counts under its soname, if at all
        wanted = [name for name in load.instead if loader.find(name, load.chain)][:1] or load.names
        loaded = loader.load(wanted, load.chain, load.linked, title)
        smooth &= loaded
        if not loaded and load.rescue:
            loader.preload(load.rescue, "full path")
            loaded = loader.load(wanted, load.chain, load.linked, title)
        linked &= loaded or not load.linked
    # Last, since a later load of the same name would record it as sound. The loader, too, looks at
    # symbols only once it has every file.
    for user in _linkers(build) if linked else ():
        smooth &= loader.serves(user)
    if not _driver_in(loader, vendor):
        loader.follow(Searching())
        smooth &= _load_driver(loader, vendor, title)
    return smooth
