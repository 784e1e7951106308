"""The probe's entry: run one task under supervision."""

from __future__ import annotations

import sys
from importlib import import_module

from . import lanes, patience
from .recoding import recoded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(request: dict[str, Any]) -> None:
    request = recoded(request, request["encoding"], sys.getfilesystemencoding())
    lanes.readers_encoding = request["encoding"]
    patience.configure(request)

    def task() -> None:
        import_module("." + request["task"], __package__).run(request)

    lanes.supervise(task, request["seconds"], request["starter"], request.get("gently", False))
