"""pip."""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from ...host.children import FinishedChild
from ...model.variables import ON_WINDOWS
from ...probe.loaders.names import numbers
from ...probe.packages.distributions import normalised
from .installer import Installer, InstallFailed, Release, Transaction, with_sizes

_PYTHON, _SETTINGS = ("Scripts/python.exe", "pip.ini") if ON_WINDOWS else ("bin/python", "pip.conf")
_LIGHT_DRY_RUN_SINCE = "25.3"  # an older pip downloads everything for a dry run


class Pip(Installer):
    def _pip(self, *words: str, program: str | None = None, **variables: str) -> FinishedChild:
        quiet = {"PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_USER": "0"}
        quiet["PYTHONIOENCODING"] = sys.getfilesystemencoding()  # not Windows' legacy code page
        return self.run("-m", "pip", *words, program=program, **quiet | variables)

    @property
    def _index(self) -> list[str]:
        return ["--index-url", self.install.index_url] if self.install.index_url else []

    def plan(self) -> Transaction:
        folder = Path(self.scratch.path, "plan")
        if not folder.exists():
            self._stand_in(folder)
            self._pip_for_planning(folder / "pip")
        report = self._pip(
            *("install", "--dry-run", "--quiet", "--report", "-", "--prefer-binary"),
            *("--retries", "2", *self.install.requirements, *self._index),
            program=str(folder / _PYTHON),
            PYTHONPATH=f"{folder}/pip",
        )
        items = {
            normalised(it["metadata"]["name"]): it for it in json.loads(report.output)["install"]
        }
        coming = [Release(name, item["metadata"]["version"]) for name, item in items.items()]
        urls = {name: item["download_info"]["url"] for name, item in items.items()}
        return Transaction(self.replaced_by(coming), with_sizes(coming, urls))

    def _stand_in(self, folder: Path) -> None:
        """An environment that looks to pip as this one will, once the old packages are gone."""
        self.run("-m", "venv", "--without-pip", str(folder))
        with suppress(FileNotFoundError):
            shutil.copy(Path(self.prefix, _SETTINGS), folder)
        site = next(folder.glob("[Ll]ib/**/site-packages"))
        for name, found in self.distributions().items():
            if name not in self.install.removed:
                info = site / f"{name.replace('-', '_')}-{found.version}.dist-info"
                info.mkdir()
                fields = [("Metadata-Version", "2.1"), ("Name", name), ("Version", found.version)]
                fields += [("Requires-Dist", it) for it in found.requires or ()]
                fields += [
                    ("Provides-Extra", it) for it in found.metadata.get_all("Provides-Extra", [])
                ]
                (info / "METADATA").write_text("".join(f"{k}: {v}\n" for k, v in fields), "utf-8")

    def _pip_for_planning(self, folder: Path) -> None:
        said = os.fsdecode(self._pip("--version").output)
        own = re.search(r"(?m)^pip (\S+) from (.+) \(python", said)
        if own is None:
            raise InstallFailed("this environment's pip does not say where it is")
        if numbers(own[1]) < numbers(_LIGHT_DRY_RUN_SINCE):
            with suppress(InstallFailed):
                newer = f"pip>={_LIGHT_DRY_RUN_SINCE}"
                self._pip(
                    "install", "--no-compile", "--retries", "0", "--target", str(folder), newer
                )
                return
        shutil.copytree(own[2], folder / "pip", dirs_exist_ok=True)

    def download(self, transaction: Transaction, folder: str) -> None:
        pins = [release.pin for release in transaction.coming]
        self._pip(
            "wheel", "--no-deps", "--prefer-binary", "--wheel-dir", folder, *pins, *self._index
        )

    def apply(self, transaction: Transaction, folder: str) -> None:
        if transaction.going:
            self._pip("uninstall", "--yes", *(release.name for release in transaction.going))
        pins, user = [it.pin for it in transaction.coming], "1" if self.install.user_site else "0"
        self._pip(
            "install", "--no-deps", "--no-index", "--find-links", folder, *pins, PIP_USER=user
        )
