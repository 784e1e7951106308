"""pixi."""

import json
import os
from pathlib import Path

import tomlkit

from ...host.children import FinishedChild
from ...probe.packages.distributions import normalised
from ...remedies import tools
from .conda import version_of
from .installer import Installer, Release, Transaction, with_sizes
from .projects import ProjectCopy, table

_SETTINGS = ".pixi/config.toml"


class Pixi(Installer):
    programs = ("pixi",)

    def _pixi(self, manifest: Path, command: str, *words: str) -> FinishedChild:
        return self.run(command, "--manifest-path", str(manifest), *words)

    @property
    def _environment(self) -> str:
        return f"--environment={os.path.basename(self.prefix)}"

    def plan(self) -> Transaction:
        project = Path(self.install.project or "")
        name = "pixi.toml" if (project / "pixi.toml").exists() else "pyproject.toml"
        self._original = project / name
        copy = self._copy = ProjectCopy([self._original, project / "pixi.lock"], self.scratch.path)
        self._manifest = copy.place_of(self._original)
        copy.place_of(project / ".pixi").mkdir()
        copy.place_of(project / _SETTINGS).symlink_to(project / _SETTINGS)
        before, _ = self._listed("--frozen")
        self._change_manifest()
        after, urls = self._listed()
        anew = {*self._anew(), *self.install.removed}
        coming = [it for it in after if it not in before or it.name in anew]
        going = {it for it in before if it not in after or it.name in anew}
        # A rival that pip put there is in no lock file.
        going |= {it for it in self.replaced_by([]) if all(it.name != old.name for old in before)}
        return Transaction(sorted(going), with_sizes(coming, urls), copy.contents())

    def _anew(self) -> list[str]:
        is_damaged = self.install.again or self.install.removed
        return [*map(tools.name_in, self.install.requirements)] if is_damaged else []

    def _listed(self, *options: str) -> tuple[list[Release], dict[str, str]]:
        words = ["--json", "--no-install", self._environment, *options]
        items = json.loads(self._pixi(self._manifest, "list", *words).output)
        names = [normalised(it["name"]) if it["kind"] == "pypi" else it["name"] for it in items]
        named = [*zip(names, items, strict=True)]
        releases = [
            Release(name, version_of(it), it["size_bytes"] if it["kind"] == "conda" else None)
            for name, it in named
        ]
        return releases, {name: it["url"] for name, it in named if it.get("url")}

    def _change_manifest(self) -> None:
        install, manifest = self.install, self._manifest
        top = ("tool", "pixi") if manifest.name == "pyproject.toml" else ()
        if install.dropped:
            self._pixi(manifest, "remove", "--pypi", "--frozen", "--no-install", *install.dropped)
        with self._copy.editing(self._original) as document:
            if install.cuda:
                table(document, *top, "system-requirements").setdefault("cuda", str(install.cuda))
            for name in map(tools.name_in, install.requirements if install.index_url else ()):
                entry = tomlkit.inline_table()  # `pixi add` has an option for it only from 0.70.1
                entry.update(version="*", index=install.index_url)
                table(document, *top, "pypi-dependencies")[name] = entry
            settings = table(document, *top)
            systems = (settings.get("workspace") or settings.get("project", {})).get(
                "platforms", []
            )
        if not install.index_url:
            # A Mac, which the project may also be for, has no such build.
            here = [f"--platform={self._platform()}"] if len(systems) > 1 else []
            source = ["--pypi"] if install.source == "pypi" else []
            self._pixi(manifest, "add", "--no-install", *source, *here, *install.requirements)

    def _platform(self) -> str:
        return str(json.loads(self._pixi(self._manifest, "info", "--json").output)["platform"])

    def download(self, transaction: Transaction, folder: str) -> None:
        """pixi has no command for it. Making the environment once more fills its cache."""
        os.makedirs(folder)
        (self._manifest.parent / ".pixi/envs").symlink_to(folder)
        self._pixi(self._manifest, "install", "--frozen", self._environment)

    def apply(self, transaction: Transaction, folder: str) -> None:
        manifest = self._original
        self._pixi(manifest, "install", "--frozen", self._environment)
        if anew := self._anew():
            self._pixi(manifest, "reinstall", "--frozen", self._environment, *anew)
