"""The check of one server's kernels, one after the other.

The hub's proxy takes a request for the user's activity if it has a body, or is answered with a
status below 300. A visit avoids both wherever the server allows it.
"""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha1
from secrets import token_hex
from typing import Any

from ...model import site
from ...model.codes import Code
from ...model.redaction import HIDDEN
from ...model.report import Report
from ...render.sweeps import is_silent
from .. import Sweep, activity, cpu_only, holders, received, unchecked
from ..vetting import Vetter
from .api import Hub, Rights, Server, time_of
from .client import Answer, Client, NoAnswer
from .idle import IdleKernelAsker

NO_ROUTE = "the user's server has stopped, or the hub's proxy has no route to that server"
NO_EXTENSION = "the jupyter-gpu-doctor extension is not installed on the user's server"
_TOO_OLD = "a check by the server's older extension would keep that server from being culled"
_NO_ACCESS = "the token lacks the scope access:servers for this server"
_AFTER_A_HANG = "the driver hung for another kernel of the same server"
_ENDED = "the kernel ended before its check"
_MAX_KERNELS = 100
_UNCOUNTED = 300  # how the extension's routes for sweeps say "OK"
_NO_KERNELS = sha1(b"[]", usedforsecurity=False).hexdigest()  # tornado's Etag
_KERNEL_ID = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
MOST_AT_ONCE = 64
_AT_FIRST = 8
_QUICK = 3.0  # seconds
_unchecked = partial(unchecked, "this kernel")


class Pace:
    """How many checks run at once: few at first, and one more for each that was quick.

    The servers may all share one machine, where too many checks would look like a driver's hang.
    """

    def __init__(self, fixed: int | None) -> None:
        self._turns = asyncio.Semaphore(fixed or _AT_FIRST)
        self._to_add = 0 if fixed else MOST_AT_ONCE - _AT_FIRST

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._turns:
            start = time.monotonic()
            yield
            if self._to_add and time.monotonic() - start < _QUICK:
                self._to_add -= 1
                self._turns.release()


@dataclass
class HubSweep:
    """What the visits of one sweep share."""

    sweep: Sweep
    hub: Hub
    rights: Rights
    vetter: Vetter
    client: Client
    pace: Pace
    probe_idle: bool
    only_uncounted: bool  # better no check than one which keeps a server alive
    id: str = field(default_factory=lambda: token_hex(8))
    tally: Counter[str] = field(default_factory=Counter)


class Visit:
    def __init__(self, shared: HubSweep, server: Server) -> None:
        self._shared, self._server = shared, server
        self._address = shared.hub.address.server_at(server.url) if server.url else None
        self._token = shared.hub.token
        self._has_extension, self._asker = True, IdleKernelAsker(shared.client)
        self._uncounted_route: str | None = None  # where the server has one
        self._complaints: set[str] = set()
        self._names: dict[str, str] = {}  # of the kernels' kernelspecs, where the server gives them
        self._idle: dict[str, int | None] = {}

    async def run(self) -> None:
        shared, (user, name, *_) = self._shared, self._server
        if self._address is None:
            self._give_up("the server's address is missing or is not the hub's own")
        elif not shared.rights.may_access(user, name):
            self._give_up(_NO_ACCESS)
        else:
            scope = f"access:servers!server={user}/{name}"
            async with shared.hub.pass_for(shared.rights.pass_owner, scope) as narrow:
                self._token = narrow or self._token
                shared.tally["saw the token"] += not narrow
                try:
                    await self._check_kernels()
                except (NoAnswer, received.Rubbish) as reason:
                    shared.tally[str(reason)] += 1
                    self._give_up(str(reason))

    async def _kernels(self) -> list[str]:
        route = f"gpudoctor/sweeps/{self._shared.id}/kernels"
        answer = await self._ask(route)
        if answer.status == _UNCOUNTED:
            self._uncounted_route = route
            return self._listed(answer, answer.field("kernels"))
        if answer.status not in (200, 403, 404):
            raise NoAnswer(_trouble(answer))
        if not self._shared.only_uncounted:
            answer = _accepted(await self._ask("api/kernels"))
            return self._listed(answer, answer.json())
        # Any server answers this with 304, and its Etag still tells whether the list is empty.
        answer = await self._ask("api/kernels", if_none_match="*")
        if answer.status != 304:
            kernels = self._listed(answer, _accepted(answer).json())
            self._shared.tally["counted"] += 1
            return kernels
        if _NO_KERNELS in answer.headers.get("Etag", ""):
            return []
        bare = (await self._ask("gpudoctor/kernels", if_none_match="*")).status == 404
        self._shared.tally["without the extension" if bare else "with an older extension"] += 1
        raise NoAnswer(NO_EXTENSION if bare else _TOO_OLD)

    def _listed(self, answer: Answer, models: Any) -> list[str]:
        kernels, now = _kernel_ids(models), time_of(answer)
        for model in models:
            self._idle[model["id"]] = activity.idle_seconds(model, now)
            if isinstance(name := model.get("name"), str):
                self._names[model["id"]] = name
        return kernels

    async def _check_kernels(self) -> None:
        kernels, sweep, names = await self._kernels(), self._shared.sweep, self._names
        self._shared.tally["without kernels"] += not kernels
        kernels = [it for it in kernels if it not in names or sweep.covers_kernelspec(names[it])]
        hung = False
        for kernel in kernels[:_MAX_KERNELS]:
            if site.is_cpu_only(sweep.settings, names.get(kernel, "")):
                self._add(cpu_only(names[kernel]), kernel)
                continue
            try:
                found = _unchecked(_AFTER_A_HANG) if hung else await self._check(kernel)
            except received.Rubbish as reason:  # the next kernel may fare better
                self._give_up(str(reason), kernel)
                continue
            timed_out = any(finding["code"] == Code.DRIVER_HANG for finding in found["findings"])
            hung |= _may_hang(found, timed_out)
            self._shared.tally["out of time"] += self._has_extension and (hung or timed_out)
            spec = found["target"]["kernelspec"]  # an older extension lists no names
            if spec and site.is_cpu_only(sweep.settings, spec["name"]):
                found["target"]["cpu_only"] = True
            if kernel in names or not spec or sweep.covers_kernelspec(spec["name"]):
                self._add(self._shared.vetter.vetted(found), kernel)
        if len(kernels) > _MAX_KERNELS:
            self._give_up(f"the server has more kernels than the {_MAX_KERNELS} that were checked")

    async def _check(self, kernel: str) -> Report:
        if self._uncounted_route:
            async with self._shared.pace.turn():
                answer = await self._ask(f"{self._uncounted_route}/{kernel}/check", "POST")
            if answer.status == 404:
                return _unchecked(_ENDED)
            return received.parsed(_accepted(answer, _UNCOUNTED).body, [self._token])
        if self._has_extension:
            async with self._shared.pace.turn():
                route, query = f"gpudoctor/kernels/{kernel}/check", f"&sweep={self._shared.id}"
                answer = await self._ask(route, "POST", query, {"passive": True})
            # A route that is not there may refuse a POST in any of these ways.
            if answer.status not in (403, 404, 405):
                return received.parsed(_accepted(answer).body, [self._token])
            if (await self._ask("gpudoctor/kernels")).status != 404:
                if answer.status == 404:
                    return _unchecked(_ENDED)
                raise NoAnswer(_trouble(answer))
            self._has_extension = False
            self._shared.tally["without the extension"] += 1
        if not self._shared.probe_idle:
            return _unchecked(NO_EXTENSION)
        async with self._shared.pace.turn():
            # Asked at the last moment: after a message the culler takes a busy kernel for idle.
            if (await self._ask(f"api/kernels/{kernel}")).field("execution_state") != "idle":
                return _unchecked(f"the kernel is not idle, and {NO_EXTENSION}")
            return await self._asker.check(f"{self._address}api/kernels/{kernel}", self._token)

    async def _ask(
        self, route: str, method: str = "GET", query: str = "", body: Any = None, **headers: str
    ) -> Answer:
        url = f"{self._address}{route}?no_track_activity=1{query}"
        return await self._shared.client.ask(url, self._token, method, body, **headers)

    def _give_up(self, reason: str, kernel: str | None = None) -> None:
        if reason not in self._complaints:
            self._complaints.add(reason)
            self._add(unchecked("this kernel" if kernel else "this server", reason), kernel)

    def _add(self, found: Report, kernel: str | None) -> None:
        user, server = map(self._shared.hub.hidden, self._server[:2])
        # An older extension looks for a kernel among the holders only where a GPU is crowded.
        looks = self._uncounted_route and kernel in self._names
        held = holders.held_by(found) if looks else holders.held_by(found) or None
        found["target"].update(
            {"gpu_mebibytes": held, "idle_seconds": self._idle.get(kernel or "")}
        )
        kernel = kernel and kernel.replace(self._token, HIDDEN)
        name = f"{user}/{server}" if server else user
        self._shared.sweep.add(found, name=name, user=user, server=server, kernel_id=kernel)


def _may_hang(found: Report, timed_out: bool) -> bool:
    """An older release does not say where a call was stuck, so there any such sign counts."""
    if found["driver_hung"] is not None:
        return found["driver_hung"]
    shell = found["shell"] if found["verdict"] == "broken" else None
    return timed_out or bool(shell and shell["libraries"] and is_silent(shell))


def _kernel_ids(models: Any) -> list[str]:
    try:
        ids = [model["id"] for model in models]
        if isinstance(models, list) and all(map(_KERNEL_ID.fullmatch, ids)):
            return list(dict.fromkeys(ids))
    except (TypeError, KeyError):
        pass
    raise received.Rubbish("the answer is no list of kernels")


def _accepted(answer: Answer, success: int = 200) -> Answer:
    if answer.status == success:
        return answer
    about_one_request = answer.status in (400, 409, 500)
    raise (received.Rubbish if about_one_request else NoAnswer)(_trouble(answer))


def _trouble(answer: Answer) -> str:
    to_the_hub = answer.is_redirect and "/hub/user/" in answer.headers.get("Location", "")
    if to_the_hub or answer.status == 424:
        return NO_ROUTE
    if answer.is_redirect:
        return "the server answers with a redirect, as a stopped server does"
    if answer.status in (401, 403):
        return f"the server refuses the token ({answer.said}), which needs the scope access:servers"
    if answer.status == 404:
        return f"the user's server is no Jupyter server (its list of kernels gives {answer.said})"
    if answer.status in (429, 502, 503, 504):
        return f"the server is overloaded or has stopped ({answer.said})"
    return f"the server answers with {answer.said}"
