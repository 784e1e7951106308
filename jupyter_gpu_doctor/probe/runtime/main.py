"""The probe's entry: run one task under supervision."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from . import timeouts, workers
from .recoding import recoded


def main(request: dict[str, Any]) -> None:
    request = recoded(request, request["encoding"], sys.getfilesystemencoding())
    workers.readers_encoding = request["encoding"]
    timeouts.configure(request)

    def task() -> None:
        import_module("..tasks." + request["task"], __package__).run(request)

    workers.supervise(task, request["seconds"], request["starter"], request.get("gently", False))
