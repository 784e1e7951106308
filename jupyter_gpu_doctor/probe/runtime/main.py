"""The probe's entry: run one task under supervision."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import timeouts, workers

if TYPE_CHECKING:
    from ...model.facts import Job


def main(job: Job, request: dict[str, Any], own_path: list[str]) -> None:
    job, request = workers.recoded([job, request], job["encoding"], sys.getfilesystemencoding())
    request["path"] = request.get("path") or own_path
    workers.readers_encoding = job["encoding"]
    timeouts.configure(min(job["patience"], job["seconds"] / 4), job["silent"])
    if sys.platform == "win32":
        from . import spawning

        spawning.command = job["command"]
        if not sys.argv[1:]:
            sys.stdin.buffer.seek(0)
            spawning.given = sys.stdin.buffer.read()
    module, _, function = job["task"].partition(".")
    task = getattr(import_module("..tasks." + module, __package__), function or "run")
    workers.supervise(lambda: task(request), job["seconds"], job["starter"], job["gently"])
