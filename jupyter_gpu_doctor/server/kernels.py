"""Checks and fixes a kernel: one on the server's own machine, or one behind a gateway."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, cast

from jupyter_server.gateway.gateway_client import GatewayClient
from jupyter_server.utils import url_path_join
from tornado.httpclient import HTTPClientError
from tornado.web import HTTPError
from tornado.websocket import WebSocketError

from .. import DoctorError
from ..check import pipeline
from ..fix import Dialogue, Proposal, display_name, fixing, refused, undoing
from ..host import kernels, kernelspecs, processes, targets, undo_record
from ..host.children import Children
from ..host.login import SharedLogin
from ..model import report
from ..model.case import Case
from ..model.options import Options
from ..model.target import KernelSpec, Target
from ..render import markdown
from .service import process_id

Json = dict[str, Any]
_NOUN = "this kernel"
_REMOTE = "the kernel runs on another machine, behind a gateway"
_SHARE_TO_ANSWER = 0.25  # of the check's time


def _completed(found: report.Report, from_outside: bool) -> Json:
    """With what only the sidebar needs."""
    extras = {"from_outside": from_outside, "can_undo": False, "fixed_kernel": None}
    return {**found, "markdown": markdown.render(found), **extras}


def _unknown(reason: str) -> Json:
    found = report.unchecked(_NOUN, reason, None)
    return _completed(report.redacted(found, os.path.expanduser("~"), set()), from_outside=True)


def _can_undo(spec: KernelSpec) -> bool:
    """Not from the kernelspec that a fixed copy was made of: other notebooks run on that copy."""
    entry = undo_record.in_force(spec.file)
    if entry and entry.file == spec.file:
        return True
    return any(install["name"] == spec.name for install in undo_record.installs())


def _fixed_kernel(case: Case, spec: KernelSpec) -> Json | None:
    """The kernelspec in which an earlier fix has cured what this kernel suffers from."""
    entry, cure = undo_record.missed_by(case.target), case.experiments.cure
    if entry is None:
        return None
    has_the_cure = cure and cure.changes and set(map(str, cure.changes)) <= set(entry.changes)
    has_another_python = case.alternative and entry.file != spec.file
    if not (has_the_cure or has_another_python):
        return None
    return {"name": entry.name, "display_name": display_name(entry.after, entry.file, entry.name)}


@lru_cache(4)
def _login_of(sweep: str) -> SharedLogin:
    """A new sweep logs in anew, so that it sees today's rc files."""
    return SharedLogin()


def _is_running(kernel: Any, pid: int | None) -> bool:
    """After a crash the server starts another process under the same id."""
    alive = pid is not None and (not processes.can_be_read() or processes.read(pid))
    return bool(alive) and process_id(kernel) == pid


@contextmanager
def _opened(kernel: Any, passive: bool, options: Options, children: Children) -> Iterator[Target]:
    pid = process_id(kernel)
    if pid is None or not _is_running(kernel, pid):
        raise DoctorError("the kernel is not running on the Jupyter server's machine")
    if processes.can_be_read():
        target = replace(targets.running(pid), noun=_NOUN)
    else:  # as on a Mac, until the kernel itself has answered
        obstacle = "on this system, a kernel can be checked only by asking it while it is idle"
        target = Target("pid", _NOUN, [], {}, None, obstacle=obstacle)
    with suppress(DoctorError):  # the server knows best which spec it used
        file = os.path.join(kernel.kernel_spec.resource_dir, "kernel.json")
        target = replace(target, spec=kernelspecs.read(file))
    state = kernel.execution_state
    if passive or state != "idle":
        # Any message makes the server take a busy kernel for idle, and its culler may then kill it.
        why = "a passive check sends kernels no message" if passive else f"it is {state}"
        yield replace(target, unasked=why)
        return
    if target.stand_in or targets.out_of_reach(target.pid or pid):
        yield target
        return
    is_alive = partial(_is_running, kernel, pid)
    with kernels.connected(kernel.get_connection_info(), is_alive) as talk:

        def ask(function: str, *arguments: object, seconds: float) -> Any:
            idle = kernel.execution_state == "idle"
            return talk.ask(function, *arguments, seconds=seconds) if idle else None

        inside = ask("describe", seconds=children.left(_SHARE_TO_ANSWER))
        if inside:
            yield replace(targets.seen_from_inside(target, inside), kind="served", ask=ask)
        else:
            yield replace(target, unasked="it did not answer")


def check_here(kernel: Any, options: Options, passive: bool, sweep: str | None) -> Json:
    pid, found = process_id(kernel), None
    try:
        opener, log_in = partial(_opened, kernel, passive), _login_of(sweep) if sweep else None
        found = pipeline.run_check(options, opener=opener, shared_login=log_in)
    except DoctorError as error:
        reason = str(error)
    if pid is not None and not _is_running(kernel, pid):
        return _unknown("the kernel died or was restarted during the check. Check again")
    if found is None:
        return _unknown(reason[:1].lower() + reason[1:])
    case = found.case
    answer = _completed(found.report, from_outside=not case or case.target.kind != "served")
    if case and (spec := case.target.spec):
        with suppress(DoctorError):  # `undo` will say what is wrong with its record
            answer["can_undo"] = _can_undo(spec)
            if found.report["verdict"] == "broken":
                answer["fixed_kernel"] = _fixed_kernel(case, spec)
    return answer


def repair(
    kernel: Any,
    options: Options,
    action: str,
    dry_run: bool,
    proposal_id: str | None,
    progress: Callable[[str], None],
) -> Json:
    if is_behind_gateway(kernel):
        result = refused(
            "this kernel and its settings are on another machine, behind a gateway",
            ["Copy the report, and send it to the admin of that machine."],
        )
        return result.as_json() | {"proposal_id": None}
    shown: list[Proposal] = []

    def confirm() -> bool:
        """What gets applied is what the user saw."""
        return proposal_id in (None, shown[-1].id)

    dialogue = Dialogue(shown.append, confirm, progress, dry_run)
    if action == "undo":
        result = undoing.undo(Options(kernel=kernel.kernel_name), dialogue, in_notebook=False)
    else:
        opener = partial(_opened, kernel, False)
        result = fixing.fix(options, dialogue, False, opener, install=action == "install")
    if result.status == "declined":
        summary = (
            "Nothing was changed, because the change that is needed now differs from the one "
            "that you were shown. Try again to see the new one."
        )
        result = replace(result, summary=summary)
    return result.as_json() | {"proposal_id": result.proposal.id if result.proposal else None}


def is_behind_gateway(kernel: Any) -> bool:
    return hasattr(kernel, "kernel_url")


async def check_behind_gateway(
    kernel: Any, options: Options, passive: bool, in_thread: Callable[..., Awaitable[Any]]
) -> Json:
    """It has no process here, so it is checked from inside."""
    if passive:
        return _unknown(f"{_REMOTE}, where a passive check cannot see. Check it from its notebook")
    seconds = options.seconds + options.deep_seconds + kernels.TIME_TO_UNPACK
    request = {"options": {"deep": options.deep, "timeout": options.timeout}}
    expression = await in_thread(kernels.check_expression, request, seconds)
    try:
        state = (await kernel.refresh_model() or {}).get("execution_state", "gone")
        if state != "idle":
            return _unknown(f"{_REMOTE}, and is {state}. Check again when it is idle")
        found = json.loads(await asyncio.wait_for(_evaluate(kernel, expression), seconds + 2))
    except asyncio.TimeoutError:
        return _unknown("the kernel gave no answer in time. Check again")
    except DoctorError as error:
        return _unknown(str(error))
    except (OSError, ValueError, HTTPError, HTTPClientError, WebSocketError):
        return _unknown("the gateway that runs the kernel did not answer. Check again later")
    if not isinstance(found, dict) or found.get("schema") != report.SCHEMA:
        return _unknown(str(found)[:200])
    return _completed(cast(report.Report, found), from_outside=False)


async def _evaluate(kernel: Any, expression: str) -> Any:
    gateway = GatewayClient.instance()
    url = url_path_join(gateway.ws_url or "", gateway.kernels_endpoint, kernel.kernel_id)
    return await kernels.evaluate_over_websocket(url, gateway.load_connection_args(), expression)
