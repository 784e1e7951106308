"""Installed distributions: who claims which files, and which tool looks after them."""

from __future__ import annotations

import os
import re
import sys
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Sequence

from ..runtime import files

if TYPE_CHECKING:
    from ...model.facts import (
        Clash,
        DistributionFact,
        LastingInterpreter,
        Manager,
        Place,
        Runner,
        Temporary,
    )

_MAX_RECORD = 16 << 20
_MAX_COMPARED = 64
_CONDAS: dict[str, Manager] = {"micromamba": "micromamba", "mamba": "mamba"}
_NATIVE = r"\.(so(\.\d+)*|pyd|dll)$"
# Where `uv run --with`, `uvx`, `pipx run` and `pixi exec` keep their environments: the name of
# the folder without its version, and what the names in it look like.
_CACHES: dict[str, tuple[Runner, str]] = {
    "archive-v": ("uv", ".+"),
    "builds-v": ("uv", ".+"),
    "environments-v": ("uv", ".+"),
    "cached-envs-v": ("pixi", ".+"),
    "pipx": ("pipx", "[0-9a-f]{15}"),
    ".cache": ("pipx", "[0-9a-f]{15}"),  # under PIPX_HOME
}


class Distribution(NamedTuple):
    name: str
    version: str
    folder: str  # of its metadata

    def text(self, name: str) -> str:
        return files.text(os.path.join(self.folder, name), _MAX_RECORD) or ""

    def claims(self, package: str) -> dict[str, int]:
        """The native files and the __init__.py that it put in this folder, with their sizes."""
        rows = (line.rsplit(",", 2) for line in self.text("RECORD").splitlines())
        site = os.path.dirname(self.folder)
        return {
            os.path.join(site, *row[0].split("/")): int(row[2])
            for row in rows
            if row[0].startswith((package + "/", package + "_core/")) and row[-1].isdecimal()
            if len(row) == 3 and (row[0] == package + "/__init__.py" or re.search(_NATIVE, row[0]))
        }

    def requirements(self, with_extras: bool) -> list[str]:
        lines = re.findall(r"(?m)^Requires-Dist: *([\w.-]+)(.*)", self.text("METADATA"))
        return [normalised(name) for name, rest in lines if with_extras or "extra" not in rest]

    def fact(self, intact: bool) -> DistributionFact:
        conda = self.text("INSTALLER").strip() == "conda"
        return {"name": self.name, "version": self.version, "from_conda": conda, "intact": intact}


def matching(site: str, pattern: str) -> list[Distribution]:
    """Those whose name matches, by the names of their metadata folders."""
    installed = _distributions(site)
    wanted = re.compile(pattern) if installed and pattern else None
    return [found for found in installed if wanted and wanted.fullmatch(found.name)]


@lru_cache(64)
def _distributions(site: str) -> list[Distribution]:
    found = []
    for entry in files.names_in(site):
        stem, _, suffix = entry.rpartition(".")
        if suffix in ("dist-info", "egg-info") and "-" in stem:  # an egg-info may have no version
            name, version = stem.split("-")[:2]
            folder = os.path.join(site, entry)
            found.append(Distribution(normalised(name), version, folder))
    return found


def normalised(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")


def of_package(folder: str) -> Distribution | None:
    """The one that is named after it, perhaps with a suffix such as -gpu."""
    site, file = os.path.split(folder)
    name = normalised(file.partition(".")[0])
    alike = [found for found in _distributions(site) if f"{found.name}-".startswith(f"{name}-")]
    exact = (found for found in alike if found.name == name)
    return next(exact, None) or next((found for found in alike if found.claims(file)), None)


def _as_recorded(sizes: dict[str, int]) -> bool:
    """Two builds all but never agree in size, and hashing would read gigabytes."""
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MAX_COMPARED]
    return all(os.path.isfile(path) and os.path.getsize(path) == sizes[path] for path in largest)


def owners(folder: str, pattern: str) -> list[DistributionFact]:
    """The distributions that claim this package. A lone one is taken at its word."""
    site, package = os.path.split(folder)
    candidates = matching(site, pattern)
    if len(candidates) < 2:
        return [candidate.fact(True) for candidate in candidates]
    claims = [(candidate, candidate.claims(package)) for candidate in candidates]
    return [candidate.fact(_as_recorded(sizes)) for candidate, sizes in claims if sizes]


def clashes(wheels: Sequence[Distribution]) -> list[Clash]:
    twins: dict[str, list[Distribution]] = {}
    for wheel in wheels:
        twins.setdefault(re.sub(r"-cu\d+$", "", wheel.name), []).append(wheel)
    found: list[Clash] = []
    for group in (group for group in twins.values() if len(group) > 1):
        claims = [wheel.claims("nvidia") for wheel in group]
        paths = [path for sizes in claims for path in sizes]
        shared = sorted({path for path in paths if paths.count(path) > 1})
        packages = []
        for wheel, sizes in zip(group, claims):
            own = {path: sizes[path] for path in shared if path in sizes}
            packages += [wheel.fact(_as_recorded(own))] if own else []
        if shared:
            found.append({"files": shared, "packages": packages})
    return found


def runner_of(path: str) -> Runner | None:
    """The tool in whose cache of environments this lies, and which may delete it at any time."""
    parts = path.replace(os.sep, "/").split("/")
    for at, folder in enumerate(parts[:-1]):
        runner, pattern = _CACHES.get(folder.rstrip("0123456789"), (None, ""))
        if runner and re.fullmatch(pattern, parts[at + 1]):
            return runner
    return None


@lru_cache(1)
def temporary() -> Temporary | None:
    """None where this interpreter's environment is there to stay."""
    runner = runner_of(sys.prefix)
    if runner is None:
        return None
    lasting: LastingInterpreter | None = None
    if runner == "uv":
        from . import uv

        lasting = uv.extended()
    if lasting and runner_of(lasting["prefix"]):  # as under `uv run --isolated --with`
        lasting = None
    return {"runner": runner, "lasting": lasting}


def _lasting_prefix() -> str:
    found = temporary()
    return found["lasting"]["prefix"] if found and found["lasting"] else sys.prefix


@lru_cache(1)
def manager() -> tuple[Manager, str | None]:
    """The tool that looks after the lasting environment, and the folder of its lock file."""
    prefix = _lasting_prefix()
    project, found, _ = prefix.replace(os.sep, "/").rpartition("/.pixi/envs/")
    if found:
        return "pixi", os.path.normpath(project)
    by_uv = re.search(r"(?m)^uv *=", files.text(os.path.join(prefix, "pyvenv.cfg")) or "")
    if by_uv or "UV_PROJECT_ENVIRONMENT" in os.environ:
        from . import uv

        root = uv.workspace_of(prefix)
        if root or by_uv:
            return ("uv-project", root) if root else ("uv", None)
    if os.path.isdir(os.path.join(prefix, "conda-meta")):
        history = files.text(os.path.join(prefix, "conda-meta", "history"), 4096) or ""
        program = "".join(re.findall(r"(?m)^# cmd: (\S+)", history)[:1])
        name = os.path.splitext(os.path.basename(program))[0]
        return _CONDAS.get(name, "conda"), None
    return "pip", None


def project_for(names: Sequence[str]) -> str | None:
    """Of a uv workspace's members, one that asks for these packages, or else the notebook's."""
    tool, root = manager()
    if tool != "uv-project" or root is None:
        return root
    from . import uv

    members = uv.members(root)
    return next((it for it in [*members, root] if declared_in(it, names)), members[0])


def declared_in(project: str | None, names: Sequence[str]) -> list[str]:
    manifests = ("pyproject.toml", "pixi.toml") if project else ()
    text = "\n".join(files.text(os.path.join(project or "", name)) or "" for name in manifests)
    words = re.findall(r"""(?m)(?:^|["'])([\w.-]+)""", text.lower().replace("_", "-"))
    return [name for name in names if name in words]


def place(site: str, packaged: bool) -> Place:
    """`packaged` is false for an editable install, whose metadata lies elsewhere."""
    real = os.path.realpath(site)
    settings = sys.modules.get("site")  # a home that Python has not looked at may never answer
    user_site = getattr(settings, "ENABLE_USER_SITE", None) and getattr(settings, "USER_SITE", None)
    if user_site and real == os.path.realpath(user_site):
        return "user"
    is_inside = real.startswith(os.path.realpath(_lasting_prefix()) + os.sep)
    if is_inside and os.path.basename(site) in ("site-packages", "dist-packages"):
        return "environment"
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if real in map(os.path.realpath, entries):
        return "PYTHONPATH"
    return "environment" if packaged else "source"
