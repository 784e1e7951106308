"""Checks every running server of a JupyterHub, through its REST API and its proxy."""

import asyncio
import os
import re

from ... import DoctorError
from ...model.options import Options
from ...model.redaction import HIDDEN
from ...model.text import count, listed
from .. import Sweep, received
from ..vetting import Vetter
from . import address, api, token, visit
from .client import Client, run_in_own_loop

_DEFAULT_TIMEOUT = 40.0  # a server's own check takes up to 15 s, and may wait for another
_MAX_CONCURRENCY = 500  # each takes a socket, of the 1,024 that a process often has
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def run(
    sweep: Sweep,
    url: str,
    token_file: str | None,
    probe_idle: bool,
    concurrency: int | None,
    timeout: float | None,
    active_within: str | None = None,
) -> None:
    seconds = Options(timeout=_DEFAULT_TIMEOUT if timeout is None else timeout).seconds
    if concurrency is not None and not 1 <= concurrency <= _MAX_CONCURRENCY:
        raise DoctorError(f"--concurrency takes 1 to {_MAX_CONCURRENCY}, not {concurrency}.")
    window = None if active_within is None else _window(active_within)
    if window and probe_idle:
        raise DoctorError(
            "--probe-idle resets idle timers, so no server would ever leave --active-within. "
            "Give only one of them."
        )
    addresses = address.candidates(url)
    secret = token.read(token_file, address.has_secret(url))

    async def everything() -> None:
        sweep.progress("Asking the hub for its servers ...")
        hub = await api.connect(addresses, secret, seconds)
        sweep.host = hub.address.host
        rights = await api.rights_at(hub)
        servers = _running(sweep, await api.servers_at(hub), rights)
        servers = [server for server in servers if sweep.covers_user(server.user)]
        if window:
            servers = _active(sweep, hub, servers, window)
        vetter = Vetter(await hub.spawner() if rights.filters("read:hub") else None)
        client, pace = Client(seconds, received.MAX_REPORT), visit.Pace(concurrency)
        shared = visit.HubSweep(sweep, hub, rights, vetter, client, pace, probe_idle, bool(window))
        try:
            await _visit_all(shared, servers, concurrency or visit.MOST_AT_ONCE)
        finally:
            sweep.limits += _remarks(shared, len(servers))

    try:
        run_in_own_loop(everything())
    except DoctorError as error:
        message = str(error).replace(secret, HIDDEN)
        on_a_users_server = "JUPYTERHUB_USER" in os.environ
        if isinstance(error, api.MissingScope) and on_a_users_server and not token_file:
            message += f" Here {token.VARIABLE} may be this server's own: use --token-file."
        raise DoctorError(message) from None
    finally:
        sweep.limits[:] = [line.replace(secret, HIDDEN) for line in sweep.limits]


def _window(text: str) -> float:
    """The seconds that --active-within means."""
    given = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([smhd]?)", text.strip(), re.ASCII)
    if not given or not float(given[1]):
        raise DoctorError(
            f"--active-within takes a time above 0, such as 600 (seconds), 30m, 2h or 1d, "
            f"not '{text}'."
        )
    return float(given[1]) * _UNITS[given[2]]


def _running(sweep: Sweep, found: api.ServerList, rights: api.Rights) -> list[api.Server]:
    gaps = [found.gap] if found.gap else []
    if rights.narrowed:
        gaps.append(
            f"The token covers only a part of the hub, through {listed(rights.narrowed, 4)}."
        )
    elif found.withheld and not found.servers:
        raise api.lacking("read:servers")
    if found.withheld:
        users = count(found.withheld, "user")
        gaps.append(f"The token lacks the scope read:servers for {users}.")
    sweep.limits += gaps
    sweep.complete &= not gaps
    ready = [server for server in found.servers if server.ready]
    if pending := len(found.servers) - len(ready):
        servers = count(pending, "server")
        sweep.limits.append(f"The sweep left out {servers} in the middle of starting or stopping.")
    elif not ready and not gaps:
        sweep.limits.append("The hub has no running server.")
    return ready


def _active(
    sweep: Sweep, hub: api.Hub, servers: list[api.Server], window: float
) -> list[api.Server]:
    active = []
    for server in servers:
        if server.idle_seconds is not None and server.idle_seconds > window:
            user, name, idle = hub.hidden(server.user), hub.hidden(server.name), server.idle_seconds
            sweep.idle.append({"user": user, "server": name, "idle_seconds": round(idle)})
        else:
            active.append(server)
    if sweep.idle:
        sweep.where = "on this hub's active servers"
    return active


async def _visit_all(shared: visit.HubSweep, servers: list[api.Server], at_once: int) -> None:
    waiting, done = iter(servers), 0

    async def work() -> None:
        nonlocal done
        for server in waiting:
            await visit.Visit(shared, server).run()
            done += 1
            shared.sweep.progress(f"Checked {done} of {count(len(servers), 'server')} ...")

    workers = [asyncio.create_task(work()) for _ in range(at_once)]
    try:
        await asyncio.gather(*workers)
    except asyncio.CancelledError:
        await asyncio.wait(workers)  # while they revoke their tokens
        raise


def _remarks(shared: visit.HubSweep, servers: int) -> list[str]:
    tally, hub, lines = shared.tally, shared.hub, []
    if empty := tally["without kernels"]:
        lines.append(f"No kernel was running on {count(empty, 'server')}.")
    if bare := tally["without the extension"]:
        may_ask = not (shared.probe_idle or shared.only_uncounted)
        lines.append(
            f"The extension is not installed on {count(bare, 'server')}. Install "
            "jupyter-gpu-doctor where the users' Jupyter servers are"
            + (", or have idle kernels asked with --probe-idle." if may_ask else ".")
        )
    if older := tally["with an older extension"]:
        lines.append(
            f"The extension is too old for --active-within on {count(older, 'server')}. Upgrade "
            "jupyter-gpu-doctor where the users' Jupyter servers are, or leave the option out."
        )
    if shared.only_uncounted and (counted := tally["counted"]):
        lines.append(
            f"The visit may have kept {count(counted, 'server')} from being culled: something on "
            "the way ignores If-None-Match, and the proxy takes a full answer for activity."
        )
    if tally["out of time"]:
        lines.append(
            "A server ends its own check after c.GpuDoctor.timeout seconds. To allow more, raise "
            "that setting in the servers' jupyter_server_config.py, and raise --timeout here too."
        )
    if servers and tally[visit.NO_ROUTE] == servers:
        lines.append(
            f"No server was reached. If {hub.address} is the hub's internal address, "
            "give the one that a browser uses."
        )
    if tally["saw the token"] and (surplus := shared.rights.surplus):
        lines.append(
            f"Users' servers have seen this token, which also has {listed(surplus, 3)}. "
            f"Replace the token. {api.ROLE}"
        )
    elif tally["saw the token"] and hub.major_version in (0, 1):
        lines.append("Users' servers have seen this token, which is an admin's. Replace the token.")
    if hub.address.scheme == "http" and not hub.address.is_local:
        lines.append("The token travelled without encryption, since the URL is http://.")
    return lines
