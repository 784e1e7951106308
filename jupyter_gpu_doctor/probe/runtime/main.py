"""The probe's entry: run one task under supervision."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from . import timeouts, workers
from .workers import recoded


def main(request: dict[str, Any]) -> None:
    request = recoded(request, request["encoding"], sys.getfilesystemencoding())
    workers.readers_encoding = request["encoding"]
    timeouts.configure(request)

    def task() -> None:
        module, _, function = request["task"].partition(".")
        getattr(import_module("..tasks." + module, __package__), function or "run")(request)

    workers.supervise(task, request["seconds"], request["starter"], request.get("gently", False))
