"""Sends the probe to an interpreter that has nothing of ours, and puts its events together."""

from __future__ import annotations

import json
import marshal
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..model import variables
from ..model.redaction import last_words
from ..probe.runtime.bootstrap import PACKAGE
from ..probe.runtime.steps import WAITING, Action
from ..probe.runtime.workers import ACCESS_VIOLATION, MAIN_WORKER, MARK, identity
from .children import MAX_OUTPUT, Children, FinishedChild

if TYPE_CHECKING:
    from ..model.facts import FailureKind, Job, Request, Step, WorkerFailure

TOO_OLD = 97
_ROOT = os.path.dirname(os.path.dirname(__file__))
_BOOTSTRAP = os.path.join(_ROOT, "probe", "runtime", "bootstrap.py")
_PORTABLE_MARSHAL = 4

# Any Python can parse this, and it imports nothing from the working directory.
STARTER = f"""import sys
if sys.version_info < (3, 7): sys.exit({TOO_OLD})
if sys.path[:1] == ['']: del sys.path[0]
import marshal
if sys.platform == 'win32':
    import msvcrt; msvcrt.setmode(0, 0x8000)
payload = marshal.loads(sys.stdin.buffer.read())
source, code = payload['bootstrap']
exec(marshal.loads(code) if payload['built_by'] == sys.version else source)
start(payload)"""


class PythonTooOld(Exception):
    pass


class TaskResult(NamedTuple):
    facts: dict[str, Any]
    failures: list[WorkerFailure]
    statuses: dict[str, int]  # of the workers that ended


def run_task(
    children: Children,
    python: Sequence[str],
    env: Mapping[str, str],
    cwd: str | None,
    task: str,
    request: Request,
    seconds: float,
    blank: dict[str, Any] | None = None,
    hear: Callable[[list[Step]], None] | None = None,
) -> TaskResult:
    """`hear` is given all the steps so far, while the task runs and once it has ended."""
    answer = TaskResult(blank or {}, [], {})

    def listen(output: bytes) -> None:
        if hear:
            hear([value for kind, _, value in _events(output) if kind == "step"])

    command = [*python, "-B", "-c", STARTER]
    job: Job = {
        "task": task,
        "command": command,
        "seconds": seconds,
        "patience": children.patience,
        "silent": children.silent[:],
        "starter": identity(),
        "encoding": sys.getfilesystemencoding(),
        "gently": task == "launch",
    }
    given = _for_child(python[0], job, request)
    inherited = cast(Sequence[int], request.get("load_cache", ()))[:1]
    try:
        # Python 3.13 imports linecache for -c, before the starter can drop the working directory.
        safe = {**env, "PYTHONSAFEPATH": "1"}
        finished = children.run(command, safe, cwd, given, seconds, hear and listen, inherited)
        listen(finished.output)
    except OSError as error:
        finished = FinishedChild(1, b"", f"{python[0]}: {error.strerror}".encode(errors="replace"))
    if finished.status == TOO_OLD:
        raise PythonTooOld
    _read_events(finished, answer, children, env)
    return answer


def _events(output: bytes) -> Iterator[Any]:
    for chunk in output.split(MARK.encode())[1:]:
        with suppress(ValueError):  # cut off by the deadline
            yield json.loads(chunk.partition(b"\n")[0])


def _read_events(
    finished: FinishedChild, answer: TaskResult, children: Children, env: Mapping[str, str]
) -> None:
    def failed(worker: str, kind: FailureKind, step: Step, detail: str = "") -> None:
        answer.failures.append({"worker": worker, "kind": kind, "step": step, "detail": detail})

    unfinished: dict[str, Step] = {}  # each worker's last step
    heard = False
    for kind, subject, value in _events(finished.output):
        heard = True
        if kind == "fact":
            holder = answer.facts
            for key in subject[:-1]:
                holder = holder[key]
            holder[subject[-1]] = value
        elif kind == "step":
            unfinished[subject] = value
        elif kind == "stuck":
            children.stuck += value
        elif kind == "silent":
            children.silent += value
        elif kind == "ended":
            answer.statuses[subject] = value
            if subject in unfinished:
                failed(subject, "crash", unfinished.pop(subject), _end(value))
        else:
            step = unfinished.pop(subject, WAITING)
            if kind == "failed":
                failed(subject, "failure", step, value)
    if not heard:
        unfinished["interpreter"] = {"action": Action.START, "subject": "Python"}
    is_unsupervised = heard and sys.platform == "win32"  # no process there outlives a crash to tell
    for worker, step in unfinished.items():
        if worker == MAIN_WORKER and step == WAITING:
            continue
        if finished.flooded:
            detail = f"it was stopped after over {MAX_OUTPUT >> 20} MB of output"
            failed(worker, "failure", step, detail)
        elif finished.status is not None and (finished.status < 0 or is_unsupervised):
            failed(worker, "crash", step, _end(finished.status))
        elif finished.status is not None and not heard:
            said = last_words(finished.errors.decode(errors="replace"), variables.secrets(env))
            failed(worker, "failure", step, said or _end(finished.status))
        else:
            failed(worker, "hang", step)


def _end(status: int) -> str:
    if status > 255:  # Windows' own, which is known by its number
        return "an access violation" if status == ACCESS_VIOLATION else f"error 0x{status:08X}"
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"signal {-status}" if status < 0 else f"exit status {status}"


@cache
def _module(path: str) -> tuple[str, bytes]:
    """Its source, and its code for a Python like ours, which saves that one the compiling."""
    if not path:
        return "", b""
    loader = SourceFileLoader("sent", path)
    return loader.get_source("sent") or "", marshal.dumps(loader.get_code("sent"))


@cache
def _files() -> dict[str, str]:
    """By the name that each has there."""
    files = {f"{PACKAGE}.__init__": ""}
    for folder, inner, names in os.walk(os.path.join(_ROOT, "probe")):
        inner[:] = [name for name in inner if name != "__pycache__"]
        package = PACKAGE + folder[len(_ROOT) :].replace(os.sep, ".")
        sources = (name for name in names if name.endswith(".py"))
        files |= {f"{package}.{name[:-3]}": folder + os.sep + name for name in sources}
    # The user's own folders come last: one may hold another pynvml.py, or never answer.
    sites = [os.path.dirname(_ROOT), *(p for p in sys.path if str(p).endswith("-packages"))]
    spec = PathFinder.find_spec("pynvml", sites) or find_spec("pynvml")
    if spec and spec.origin:
        path = spec.origin
        if spec.submodule_search_locations:  # the old pynvml distribution hides nvidia-ml-py's file
            path = os.path.dirname(path) + ".py"
        if os.path.isfile(path):
            files[f"{PACKAGE}.pynvml"] = path
    return files


def _for_child(python: str, job: Job, request: Request) -> bytes:
    """Our own Python can read the compiled files, and then reads only those that it needs."""
    by_path = python == sys.executable and os.path.exists(cache_from_source(__file__))
    modules = {name: path if by_path and path else _module(path) for name, path in _files().items()}
    payload = {"modules": modules, "built_by": sys.version, "bootstrap": _module(_BOOTSTRAP)}
    return marshal.dumps({**payload, "job": job, "request": request}, _PORTABLE_MARSHAL)


@cache
def archive() -> str:
    """The whole package and pynvml as a zip file in base64, for a machine that has neither."""
    import base64
    import io
    import zipfile

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as file:
        for path in Path(_ROOT).rglob("*.py"):
            file.writestr(path.relative_to(Path(_ROOT).parent).as_posix(), path.read_bytes())
        file.writestr("pynvml.py", _module(_files().get(f"{PACKAGE}.pynvml", ""))[0])
    return base64.b64encode(content.getvalue()).decode()


def expression(module: str, function: str, arguments: Iterable[object]) -> str:
    """Python that calls a function of the probe, gives JSON, and binds no name."""
    paths = {name: path for name, path in _files().items() if not name.endswith(".pynvml")}
    payload = {"modules": {n: (_module(p)[0], b"") for n, p in paths.items()}, "built_by": ""}
    words = ", ".join(map(ascii, (payload, f"probe.tasks.{module}", function, *arguments)))
    return (
        f"(lambda scope: __import__('builtins').exec({_module(_BOOTSTRAP)[0]!a}, scope) "
        f"or __import__('json').dumps(scope['call']({words})))({{}})"
    )
