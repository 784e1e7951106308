"""The doctor as root starts it for another user. It has that user's rights, and is not trusted."""

import json
import os
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from .. import DoctorError, __version__
from ..check import pipeline
from ..host import targets
from ..host.children import scratch
from ..host.login import SharedLogin
from ..model.options import Options
from ..model.target import KernelSpec
from ..model.text import shell_word
from ..probe.runtime.workers import MARK
from .rounds import Round

_kept_open = ExitStack()
_named_by_root: dict[str, str] = {}  # our copy of a snapshot, and the name that it has for root


def _say(*event: object) -> None:
    text = json.dumps(event)
    for copy, name in _named_by_root.items():
        text = text.replace(f'"{copy}"', json.dumps(name))  # as a command's argument
        text = text.replace(copy, json.dumps(shell_word(name))[1:-1])
    os.write(1, f"\n{MARK}{text}\n".encode())


def _options(request: dict[str, Any]) -> Options:
    """Root's snapshot comes with the request, since its file may be closed to us."""
    options = Options(**request["options"])
    if not options.against:
        return options
    saved = _kept_open.enter_context(scratch(request["snapshot"].encode()))
    copy = f"/proc/self/./fd/{saved.file.fileno()}"  # spelt as nothing else in a report is
    _named_by_root[copy] = options.against
    return replace(options, against=copy)


def _sweep(options: Options, request: dict[str, Any]) -> None:
    kernels = Round(options, SharedLogin(request["logins"]), request["kernelspecs"])
    for pid in request["pids"]:
        found = kernels.running(pid)
        _say("logins", kernels.log_in.known)
        _say("driver", "hung" if kernels.hung else "answered" if kernels.driver_answered else None)
        _say("report", pid, found)


def _answer(options: Options, request: dict[str, Any]) -> object:
    spec, progress = request.get("spec"), partial(_say, "progress")
    opener = partial(targets.opened, spec=spec and KernelSpec(**spec))
    if request["job"] == "check":
        return pipeline.run_check(options, progress, opener).report
    if request["job"] == "snapshot":
        return json.loads(pipeline.take_snapshot(options, opener))
    from ..fix import Dialogue, fixing, verifying

    if request["job"] == "try":
        trial = verifying.of_a_check(pipeline.run_check(options, progress, opener))
        return {"works": trial.works, "text": trial.text}
    only_look = Dialogue(lambda proposal: None, lambda: False, progress, dry_run=True)
    return fixing.fix(options, only_look, False, opener).as_json()


def serve(request: dict[str, Any]) -> None:
    if request["version"] != __version__:  # a container has a copy of its own in the same place
        return
    _say("ready")
    os.environ.update(request.get("env", {}))
    try:
        if request["job"] == "sweep":
            _sweep(_options(request), request)
        else:
            _say("answer", _answer(_options(request), request))
    except DoctorError as error:
        _say("error", str(error))
    except ModuleNotFoundError as error:  # root sends this package alone
        reason = f"This needs {error.name}, which is closed to the kernel's owner"
        _say("error", f"{reason}; install the doctor where every user can read it.")
