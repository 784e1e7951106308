"""Which packages a check is about: the frameworks, and whatever else the notebook's work uses."""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING, Iterator, Sequence

from .. import vendors
from ..loaders.searching import Asking, Searching
from . import COMPANIONS, ENGINES, FRAMEWORKS, NOTEBOOK, distributions, installed, is_known, named
from .installed import Build
from .package import Load, PackageFiles

if TYPE_CHECKING:
    from ...model.facts import ObserveRequest

_IN_A_PACKAGE = r"(.*-packages)[/\\](\w+)(?:\.libs)?[/\\]"
_MAX_DEPTH = 3
# Where a package that is asked for the GPU depends on several frameworks, it means the first.
_LIKELY_ENGINES = ("torch", "tensorflow", "jax", "onnxruntime", "cupy")


def builds(request: ObserveRequest) -> list[Build]:
    """Those that the kernel has imported come first."""
    vendors.prefer(request["vendor"])
    chosen = _Selection(request).builds()
    order = {name: index for index, name in enumerate(request["modules"] or ())}
    by_import = sorted(chosen, key=lambda build: order.get(build.fact["name"], 0))
    return sorted(by_import, key=lambda build: not build.fact["imported"])


class _Selection:
    def __init__(self, request: ObserveRequest) -> None:
        self.request, self.wanted = request, request["wanted"]
        self._found: dict[str, Build | None] = {}

    def builds(self) -> list[Build]:
        only, wanted = self.request["framework"], self.wanted
        if only is not None:
            found = [*self._by_name(only), *_in_files(wanted["files"], self.request)]
            return self._finished(found)
        used = [build for name in wanted["imports"] for build in self._doing_the_work_of(name)]
        asked = [build for name in wanted["asked"] for build in self._doing_the_work_of(name)[:1]]
        if self.request["modules"] is None:
            used += self._mapped()
        for build in used:
            build.fact["imported"] = True
        for build in asked:
            build.fact["asked"] = True
        self._ask_together([*used, *asked])
        used += self._faulty_companions([*used, *asked])
        frameworks = [build for build in map(self._find, FRAMEWORKS) if build]
        direct = [build.fact["name"] for build in used + asked]
        for build in frameworks:
            came_along = bool(wanted["imports"]) and build.fact["name"] not in direct
            build.fact["indirect"] = build.fact["imported"] and came_along
        # One that works is enough for the verdict, so a bystander would hide the others' faults.
        meant = [build for build in frameworks if build.fact["imported"] or not build.incidental]
        chosen = {build.fact["name"]: build for build in [*meant, *used, *asked]}
        if not meant and not any(map(_is_in_use, chosen.values())):
            chosen.update((build.fact["name"], build) for build in frameworks)
        return self._finished(self._with_needed_libraries(list(chosen.values())))

    def _find(self, name: str) -> Build | None:
        if name not in self._found:
            self._found[name] = installed.find(named(name), self.request)
        return self._found[name]

    def _by_name(self, name: str) -> list[Build]:
        """For --framework."""
        build = self._find(name)
        found = [build] if build else []
        if build and build.engine:
            found = self._doing_the_work_of(name)
        elif build and not _has_gpu_support(build):
            found = self._doing_the_work_of(name)[:1] or found
        for build in found:
            build.fact["asked"] = True
        return found

    def _faulty_companions(self, used: Sequence[Build]) -> list[Build]:
        """Other packages import these for a framework's sake, and may or may not need them."""
        names, loaded = {build.fact["name"] for build in used}, self.request["modules"] or {}
        unseen = [name for name in COMPANIONS if name in loaded and name not in names]
        found = [self._find(name) for name in unseen if COMPANIONS[name] in names]
        faulty = [build for build in found if build and _has_own_fault(build)]
        for build in faulty:
            build.fact["indirect"] = True
        return faulty

    @staticmethod
    def _ask_together(builds: Sequence[Build]) -> None:
        """An add-on and its engine do one piece of work."""
        asked = {build.engine or build.fact["name"] for build in builds if build.fact["asked"]}
        for build in builds:
            build.fact["asked"] = (build.engine or build.fact["name"]) in asked

    def _doing_the_work_of(self, name: str) -> list[Build]:
        """The package itself if it has GPU code, and its engines. The likeliest comes first."""
        build = self._find(name)
        is_asked = name in (*self.wanted["asked"], self.request["framework"])
        if build is None and is_known(name) and (is_asked or not named(name).usually_cpu):
            build = self._found[name] = self._missing(name)
        engine = (build and build.engine) or ENGINES.get(name)
        if build and engine and engine == build.engine:
            if named(name).usually_cpu and not is_asked:
                return []
            own = [build] if _has_own_needs(build) and name not in ENGINES else []
            return own + self._doing_the_work_of(engine)
        own = [build] if build and _has_gpu_support(build) else []
        if is_known(name):
            return own
        engines = self._engines(build.fact["folder"], is_asked and not engine) if build else []
        # Without its usual engine, it may be there for another of its parts, such as a tokenizer.
        if engine and (self._find(engine) or not build or (is_asked and not engines)):
            engines = self._doing_the_work_of(engine) + engines
        return own + engines

    def _engines(self, folder: str, asked: bool) -> list[Build]:
        """Those with GPU code among its dependencies, as far as the kernel has loaded them."""
        site, loaded = os.path.dirname(folder), self.request["modules"] or {}
        direct = distributions.of_package(folder)
        required = direct.requirements(with_extras=False) if direct else []
        optional = direct.requirements(with_extras=True) if direct else []
        level = required
        for _ in range(_MAX_DEPTH - 1):
            owners = (distributions.of_package(os.path.join(site, name)) for name in level)
            deeper = (name for own in owners if own for name in own.requirements(False))
            level = [name for name in dict.fromkeys(deeper) if name not in required]
            required = required + level
        modules = [_module_of(name) for name in required]
        # An engine that we do not know shows by the GPU code that the kernel has mapped.
        others = [name for name in modules if name in loaded and name not in FRAMEWORKS]
        others = [name for name in others if is_known(name) or self._has_mapped_gpu_code(name)]
        frameworks = [
            name
            for name in _LIKELY_ENGINES
            if (name in loaded and name in map(_module_of, optional))
            or (name in modules and (name in loaded or asked))
        ]
        found = [build for build in map(self._find, [*others, *frameworks]) if build]
        engines = [build for build in found if not build.engine and _has_gpu_support(build)]
        return [build for build in engines if not named(build.fact["name"]).usually_cpu]

    def _has_mapped_gpu_code(self, name: str) -> bool:
        from . import native

        marks = [os.path.join("-packages", folder, "") for folder in (name, f"{name}.libs")]
        mapped = [path for path in self.request["mapped"] if marks[0] in path or marks[1] in path]
        return native.read_files(mapped, ()).build == "gpu"

    def _mapped(self) -> list[Build]:
        """Seen from outside, its native files are the only sign that a package is in use."""
        places = filter(None, map(re.compile(_IN_A_PACKAGE).match, self.request["mapped"]))
        owners = dict.fromkeys(p.group(2) for p in places if not vendors.is_gpu_library(p.string))
        known = [folder for package in FRAMEWORKS.values() for folder in package.native_folders]
        others = [name for name in owners if not name.startswith((*FRAMEWORKS, *known))]
        found = [self._find(n) for n in others if is_known(n) or self._has_mapped_gpu_code(n)]
        chosen = [build for build in found if build and build.fact["build"] == "gpu"]
        chosen = [build for build in chosen if not build.engine]
        for build in chosen:
            build.fact["indirect"] = not is_known(build.fact["name"])
        return chosen

    def _missing(self, name: str) -> Build:
        sites = [folder for folder in self.request["path"] if folder.endswith("-packages")]
        site = next((folder for folder in sites if folder.startswith(sys.prefix)), sys.prefix)
        reading, folder = PackageFiles("missing", None), os.path.join(site, name)
        return installed.described(named(name), folder, reading, self.request, False)

    def _with_needed_libraries(self, chosen: list[Build]) -> list[Build]:
        """What an error has named is needed, whether or not any file shows it."""
        needed, culprit = self.wanted["libraries"], self.wanted["culprit"]
        if not needed or culprit is None:
            return chosen
        in_use = filter(_is_in_use, chosen)
        owner = next((build for build in in_use if needed[0] in _libraries_of(build)), None)
        if owner is None and culprit != NOTEBOOK:
            owner = next(iter(self._doing_the_work_of(culprit)), None) or self._find(culprit)
        if owner is None or not _has_gpu_support(owner):
            reading = PackageFiles("gpu", owner and owner.fact["version"])
            package = named(culprit if owner else NOTEBOOK)
            folder = owner.fact["folder"] if owner else os.path.join(sys.prefix, package.name)
            owner = installed.described(package, folder, reading, self.request, True)
        owner.fact["asked"] = True
        chain = owner.loads[-1].chain if owner.loads else ()
        # A cell loads a library with ctypes.
        searching = Searching(Asking.PYTHON if owner.fact["name"] == NOTEBOOK else None)
        more = [
            Load([name], chain, searching=searching)
            for name in needed
            if name not in _libraries_of(owner)
        ]
        others = [build for build in chosen if build.fact["name"] != owner.fact["name"]]
        return [owner._replace(loads=[*owner.loads, *more]), *others]

    def _finished(self, chosen: list[Build]) -> list[Build]:
        in_use = [b for b in chosen if _is_in_use(b) and b.fact["build"] == "gpu"]
        done = []
        for build in chosen:
            name = build.fact["name"]
            if name not in FRAMEWORKS:
                build = build._replace(loads=[self._settled(load) for load in build.loads])
            # Its import has succeeded, so it has passed over an extension that does not load.
            is_loaded = name in (self.request["modules"] or ())
            if build.fact["conflict"] and is_loaded and not is_known(name):
                build.fact["mismatch"], build.fact["conflict"] = build.fact["conflict"], None
            # It merely names a GPU library, beside a package that is surely there for the GPU.
            if build.incidental and not is_known(name) and not build.fact["asked"]:
                build.fact["indirect"] = True
                build = build._replace(needs_one=all(other.incidental for other in in_use))
            done.append(build)
        return done

    def _settled(self, load: Load) -> Load:
        """A fresh process lacks what the kernel's other imports have loaded from their wheels."""
        from . import native

        from_wheels = [path for path in self.request["mapped"] if f"-packages{os.sep}" in path]
        spare = self.request["mapped"] if self.wanted["files"] else from_wheels
        is_needed = any(name in self.wanted["libraries"] for name in (*load.names, *load.instead))
        rescue = [*load.rescue, *native.copies_of(load, spare)]
        return load._replace(rescue=rescue, optional=load.optional and not is_needed)


def _module_of(distribution: str) -> str:
    return re.sub(r"-(gpu|cpu|cu(da)?\d+x?)$", "", distribution).replace("-", "_")


def _has_gpu_support(build: Build) -> bool:
    """Or else it is an ordinary package, which no one expects to use a GPU."""
    could_have_had = build.fact["build"] == "cpu" and not build.incidental
    return is_known(build.fact["name"]) or could_have_had or build.fact["build"] in ("gpu", "other")


def _has_own_fault(build: Build) -> bool:
    return bool(build.fact["conflict"] or build.fact["mismatch"] or build.fact["cpu_settings"])


def _has_own_needs(build: Build) -> bool:
    """Beyond those of its engine."""
    return _has_own_fault(build) or bool(build.fact["architectures"] or build.loads or build.tools)


def _libraries_of(build: Build) -> list[str]:
    return [name for load in build.loads for name in (*load.names, *load.instead)]


def _is_in_use(build: Build) -> bool:
    return build.fact["imported"] or build.fact["asked"]


def _in_files(paths: Sequence[str], request: ObserveRequest) -> Iterator[Build]:
    """For a kernel in another language. The files of one folder stand for one package."""
    if not paths:
        return
    from . import native

    folders: dict[str, list[str]] = {}
    for path in (path for path in paths if not vendors.is_gpu_library(path)):
        reading = native.read_files([path], ())
        if reading.build == "gpu" and not reading.incidental:
            folders.setdefault(os.path.dirname(path), []).append(path)
    for own in folders.values():
        largest, reading = max(own, key=os.path.getsize), native.read_files(own, ())
        package = native.package(os.path.basename(largest))
        yield installed.described(package, largest, reading, request, True)
