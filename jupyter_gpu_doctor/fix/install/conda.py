"""conda, mamba and micromamba, which take the same words."""

import json
from typing import Any

from ...host.children import FinishedChild
from ...remedies import tools
from .installer import Installer, Release, Transaction


class Conda(Installer):
    programs = tools.CONDAS

    def _install(self, *options: str) -> FinishedChild:
        install = self.install
        words = ["install", "--yes", "--prefix", self.prefix, "--channel", tools.CHANNEL]
        words += [*["--force-reinstall"] * install.again, *options, *install.requirements]
        return self.run(*words)

    def plan(self) -> Transaction:
        actions = json.loads(self._install("--dry-run", "--json").output).get("actions", {})
        sizes = {item["name"]: item.get("size") for item in actions.get("FETCH", [])}

        def releases(action: str) -> list[Release]:
            items = actions.get(action, [])
            return sorted(
                Release(it["name"], version_of(it), sizes.get(it["name"], 0)) for it in items
            )

        return Transaction(releases("UNLINK"), releases("LINK"))

    def download(self, transaction: Transaction, folder: str) -> None:
        self._install("--download-only", "--json")

    def apply(self, transaction: Transaction, folder: str) -> None:
        self._install("--json")


def version_of(record: dict[str, Any]) -> str:
    """The build says whether it is for the GPU."""
    return f"{record['version']} {record.get('build_string') or record.get('build') or ''}".strip()
