"""uv, in a plain virtual environment and in a project."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import tomlkit
from packaging import tags

from ...host.children import FinishedChild
from ...model.variables import ON_WINDOWS
from ...probe.loaders.names import numbers
from ...remedies import tools
from .installer import Installer, InstallFailed, Release, Transaction, with_sizes
from .projects import ProjectCopy, table

_AS_LINKS = [] if ON_WINDOWS else ["--link-mode=symlink"]  # there it makes hard links
_MANIFEST = "pyproject.toml"
_COMING = re.compile(r"(?m)^ \+ (\S+)==(\S+)$")


class Uv(Installer):
    programs = ("uv",)

    def _pip(self, action: str, *words: str) -> FinishedChild:
        return self.run("pip", action, "--python", self.python, *words)

    @property
    def _index(self) -> list[str]:
        return ["--index", self.install.index_url] if self.install.index_url else []

    @property
    def _anew(self) -> list[str]:
        """Also what is to stay, since the removal of a rival would take its files."""
        wanted = map(tools.name_in, self.install.requirements if self.install.removed else ())
        return [f"--reinstall-package={name}" for name in (*self.install.removed, *wanted)]

    def plan(self) -> Transaction:
        wanted = [*self.install.requirements, *self._index, *self._anew]
        coming, locked = _coming(self._pip("install", "--dry-run", *wanted)), []
        pins = Path(self.scratch.path, "pins.txt")
        pins.write_text("".join(f"{release.pin}\n" for release in coming))
        with suppress(InstallFailed):  # before 0.6.15 there is no such format, and so no sizes
            lock = self._pip(
                "compile", "--no-deps", "--format=pylock.toml", str(pins), *self._index
            )
            locked = tomlkit.parse(lock.output).get("packages", [])
        return Transaction(self.replaced_by(coming), self._sized(coming, locked))

    def _sized(self, coming: Sequence[Release], locked: Sequence[Any]) -> list[Release]:
        """A lock file lists a package's wheels for every system."""
        python = numbers(self.interpreter["version"])[:2]
        suitable = [*tags.cpython_tags(python), *tags.compatible_tags(python)]
        urls, sizes = {}, {}
        for package in locked:
            if Release(package["name"], package.get("version")) in coming:
                wheels = [wheel for wheel in package.get("wheels", []) if "url" in wheel]
                by_tag = {tag: wheel for wheel in wheels for tag in _tags_of(wheel["url"])}
                if wheel := next((by_tag[tag] for tag in suitable if tag in by_tag), None):
                    urls[package["name"]], sizes[package["name"]] = wheel["url"], wheel.get("size")
        return with_sizes([it._replace(size=sizes.get(it.name)) for it in coming], urls)

    def download(self, transaction: Transaction, folder: str) -> None:
        """uv has no command for it. An install of links fills its cache."""
        self._install(transaction, "--target", folder, *_AS_LINKS)

    def apply(self, transaction: Transaction, folder: str) -> None:
        self._remove(transaction)
        self._install(transaction)

    def _install(self, transaction: Transaction, *options: str) -> None:
        self._pip(
            "install", "--no-deps", *(it.pin for it in transaction.coming), *self._index, *options
        )

    def _remove(self, transaction: Transaction) -> None:
        if transaction.going:
            self._pip("uninstall", *(release.name for release in transaction.going))


class UvProject(Uv):
    def plan(self) -> Transaction:
        install, self._project = self.install, Path(self.install.project or "")
        root = Path(install.workspace or self._project)
        files = [self._project / _MANIFEST, root / _MANIFEST, root / "uv.lock"]
        copy = ProjectCopy(files, self.scratch.path)
        self._copied, index = copy.place_of(self._project), []
        # `uv add` has no option for either.
        with copy.editing(root / _MANIFEST) as document:
            for name in install.overridden:
                overrides = table(document, "tool", "uv").setdefault("override-dependencies", [])
                overrides.append(f"{name}; sys_platform == 'never'")
        if url := install.index_url:
            name = tools.index_name(url)
            index = [f"--index={name}={url}"]
            with copy.editing(self._project / _MANIFEST) as document:
                indexes = table(document, "tool", "uv").setdefault("index", tomlkit.aot())
                if not any(known.get("name") == name for known in indexes):
                    indexes.append({"name": name, "url": url, "explicit": True})
        project = f"--project={self._copied}"
        if install.dropped:
            self.run("remove", project, "--frozen", *install.dropped)
        self.run("add", project, "--frozen", *install.requirements, *index)
        self.run("lock", project, "--python", self.python)
        self._locked = tomlkit.parse(copy.place_of(files[-1]).read_bytes()).get("package", [])
        coming = _coming(self._sync(self._copied, self.prefix, "--dry-run", *self._anew))
        sized = self._sized(coming, self._locked)
        return Transaction(self.replaced_by(coming), sized, copy.contents())

    def _sync(self, project: Path, prefix: str, *options: str) -> FinishedChild:
        words = ["sync", f"--project={project}", "--python", self.python, "--frozen", "--inexact"]
        return self.run(*words, "--no-install-workspace", *options, UV_PROJECT_ENVIRONMENT=prefix)

    def _only(self, transaction: Transaction) -> list[str]:
        others = {it["name"] for it in self._locked} - {it.name for it in transaction.coming}
        return [f"--no-install-package={name}" for name in sorted(others)]

    def download(self, transaction: Transaction, folder: str) -> None:
        self._sync(self._copied, folder, *_AS_LINKS, *self._only(transaction))

    def apply(self, transaction: Transaction, folder: str) -> None:
        self._remove(transaction)
        self._sync(self._project, self.prefix, *self._only(transaction))


def _coming(dry_run: FinishedChild) -> list[Release]:
    return [Release(*pair) for pair in _COMING.findall(dry_run.errors.decode(errors="replace"))]


def _tags_of(url: str) -> frozenset[tags.Tag]:
    return tags.parse_tag("-".join(unquote(url).rpartition(".whl")[0].split("-")[-3:]))
