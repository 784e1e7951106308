"""Runs the doctor as the owner of a kernel, held in as that kernel is. Takes root."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from glob import glob
from typing import Any

from .. import __version__
from ..probe.runtime.workers import MARK
from . import drop_privileges, processes, shells, tasks
from .children import OWN_PYTHON, Children
from .confinement import Confinement

NO_ANSWER = "the check in the owner's account ended without an answer"
_TIME_TO_START = 20.0
_SERVER_WITHIN = 3  # generations above a kernel
_MAX_EVENT = 2 << 20
_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))

# Root's own copy of the package may be closed to the user, or absent from their container.
# Collecting the modules' objects, at the start and at the end, would be a tenth of its time.
_START = """import gc, json, os, signal, sys
if sys.version_info < (3, 10): sys.exit(1)
signal.signal(signal.SIGTERM, signal.default_int_handler)
request = json.load(sys.stdin)
def serve():
    gc.disable()
    import jupyter_gpu_doctor.admin.worker as worker
    gc.freeze(); gc.enable()
    worker.serve(request)
if 'archive' in request:
    import base64, io, tempfile, zipfile
    with tempfile.TemporaryDirectory(prefix='gpudoctor-') as folder:
        zipfile.ZipFile(io.BytesIO(base64.b64decode(request['archive']))).extractall(folder)
        sys.path.insert(0, folder)
        serve()
else:
    sys.path.append(request['parent'])
    serve()
os._exit(0)"""

Listener = Callable[[list[Any]], bool]  # hears an event, and says whether it was progress


class Failed(Exception):
    """The text completes "could not be checked: ..."."""


class Stop(Exception):
    """A listener raises this to end the work."""


def _ways(pid: int, preferred: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    yield sys.executable, {"parent": _PARENT}
    kernel = processes.read(pid)
    line = [kernel, *processes.ancestors(kernel)[:_SERVER_WITHIN]] if kernel else []
    programs = [processes.link(it.pid, "exe") or "" for it in line]
    theirs = [path for path in programs if os.path.basename(path).startswith("python")]
    # Where python3 is old, as on RHEL 8, a newer one often lies beside it.
    systems = [f"{folder}/python3" for folder in ("/usr/bin", "/usr/local/bin")]
    systems += [path for plain in systems for path in sorted(glob(f"{plain}.[1-9][0-9]"))]
    # A virtual environment may be closed where its Python is not.
    ours = [sys.executable, os.path.realpath(sys.executable)]
    for python in dict.fromkeys([*preferred, *ours, *theirs, *systems]):
        yield python, {"archive": tasks.archive()}


def run(
    children: Children,
    pid: int,
    held: Confinement,
    request: dict[str, Any],
    patience: float,
    hear: Listener,
    pythons: Sequence[str] = (),
) -> None:
    """`patience` is the seconds allowed from one sign of progress to the next.

    `pythons` are the first to try where the doctor's own is closed to that user.
    """
    if held.barrier:
        raise Failed(held.barrier)
    env = {"PATH": shells.BARE_PATH, "LANG": "C.UTF-8", "HOME": "/", **shells.account(held.uid)}
    for python, source in _ways(pid, pythons):
        events = _Events(hear, patience)
        order = [pid, held._asdict(), [python, "-I", "-B", "-c", _START], env]
        command = [*OWN_PYTHON, drop_privileges.__file__, json.dumps(order)]
        given = json.dumps({**request, **source, "version": __version__}).encode()
        try:
            finished = children.run(command, {}, None, given, children.left(), events.listen)
            events.listen(finished.output)
        except Stop:
            return
        if finished.flooded:
            raise Failed("the check in the owner's account printed without end")
        if events.ready:
            return
        if finished.status == drop_privileges.FAILED:
            reason = finished.errors[:100].decode(errors="replace")
            raise Failed(f"root could not switch to the kernel's user and namespaces ({reason})")
    raise Failed(
        "the kernel's owner can run no Python of version 3.10 or newer; "
        "install the doctor with one that every user can read"
    )


class _Events:
    """Marked lines of JSON. The user's own start-up files may print anything between them."""

    def __init__(self, hear: Listener, patience: float) -> None:
        self.ready = False
        self._hear, self._patience, self._read = hear, patience, 0
        self._deadline = time.monotonic() + _TIME_TO_START

    def listen(self, output: bytes) -> None:
        end = output.rfind(b"\n") + 1
        lines, self._read = output[self._read : end].split(b"\n"), max(end, self._read)
        for line in lines:
            event = None
            if line.startswith(MARK.encode()) and len(line) <= _MAX_EVENT:
                with suppress(ValueError, RecursionError):
                    event = json.loads(line[len(MARK) :])
            if isinstance(event, list) and event and (not self.ready or self._hear(event)):
                self.ready, self._deadline = True, time.monotonic() + self._patience
        if time.monotonic() > self._deadline:
            raise Failed("the check in the owner's account gave no answer in time")
