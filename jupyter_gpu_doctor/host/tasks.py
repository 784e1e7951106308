"""Runs one task of the probe in a child, and puts its events together."""

import json
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..model import variables
from ..model.facts import Step, WorkerFailure
from ..model.redaction import last_words
from ..probe.runtime.steps import WAITING, Action
from ..probe.runtime.workers import MAIN_WORKER, MARK, identity
from . import payload
from .children import MAX_OUTPUT, Children, FinishedChild

OWN_PYTHON = [sys.executable, "-I", "-S"]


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
    request: dict[str, Any],
    seconds: float,
    blank: dict[str, Any] | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> TaskResult:
    answer, told = TaskResult(blank or {}, [], {}), 0

    def listen(output: bytes) -> None:
        nonlocal told
        steps = [value for kind, _, value in _events(output) if kind == "step"]
        for step in steps[told:]:
            if on_step:
                on_step(step)
        told = len(steps)

    limits = {"seconds": seconds, "patience": children.patience, "silent": children.silent[:]}
    encoding = sys.getfilesystemencoding()
    given = payload.for_child(
        {**request, **limits, "starter": identity(), "encoding": encoding}, python[0]
    )
    inherited = (request.get("load_cache") or ())[:1]
    try:
        command = [*python, "-B", "-c", payload.STARTER]
        # Python 3.13 imports linecache for -c, before the starter can drop the working directory.
        safe = {**env, "PYTHONSAFEPATH": "1"}
        finished = children.run(
            command, safe, cwd, given, seconds, listen if on_step else None, inherited
        )
        listen(finished.output if on_step else b"")
    except OSError as error:
        finished = FinishedChild(1, b"", f"{python[0]}: {error.strerror}".encode(errors="replace"))
    if finished.status == payload.TOO_OLD:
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
                answer.failures.append(
                    failure_of(subject, "crash", unfinished.pop(subject), _end(value))
                )
        else:
            step = unfinished.pop(subject, WAITING)
            if kind == "failed":
                answer.failures.append(failure_of(subject, "failure", step, value))
    if not heard:
        unfinished["interpreter"] = {"action": Action.START, "subject": "Python"}
    for worker, step in unfinished.items():
        if worker == MAIN_WORKER and step == WAITING:
            continue
        if finished.flooded:
            detail = f"it was stopped after over {MAX_OUTPUT >> 20} MB of output"
            answer.failures.append(failure_of(worker, "failure", step, detail))
        elif finished.status is not None and finished.status < 0:
            answer.failures.append(failure_of(worker, "crash", step, _end(finished.status)))
        elif finished.status is not None and not heard:
            said = last_words(finished.errors.decode(errors="replace"), variables.secrets(env))
            answer.failures.append(
                failure_of(worker, "failure", step, said or _end(finished.status))
            )
        else:
            answer.failures.append(failure_of(worker, "hang", step, ""))


def failure_of(worker: str, kind: Any, step: Step, detail: str) -> WorkerFailure:
    return {"worker": worker, "kind": kind, "step": step, "detail": detail}


def _end(status: int) -> str:
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"signal {-status}" if status < 0 else f"exit status {status}"
