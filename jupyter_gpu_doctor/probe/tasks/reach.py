"""The task that finds out which folder a probe has hung on."""

from __future__ import annotations

from typing import Any

from ..loaders.glibc import ldcache
from ..runtime import timeouts


def run(request: dict[str, Any]) -> None:
    timeouts.answering([*request["folders"], *ldcache.configured_folders()])
