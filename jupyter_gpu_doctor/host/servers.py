"""The user's own running Jupyter server, and what it says of its kernels."""

import json
import os
import socket
from collections.abc import Mapping
from contextlib import closing, suppress
from glob import escape, glob
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from .. import DoctorError
from ..model.target import Process
from ..probe.runtime.ownership import own_uid
from . import confinement, kernelspecs, processes, userfiles

_LOOPBACK = {"localhost": "localhost", "127.0.0.1": "127.0.0.1", "::1": "::1"}


def _server_files(env: Mapping[str, str], pid: str = "*") -> list[str]:
    runtime = env.get("JUPYTER_RUNTIME_DIR") or f"{kernelspecs.user_folder(env)}/runtime"
    return glob(f"{escape(runtime)}/*server-{pid}.json")


def running_server() -> Process | None:
    """The newest, if there are several."""
    servers = []
    for path in _server_files(os.environ) if processes.can_be_read() else ():
        with suppress(DoctorError, OSError):
            pid = userfiles.read_object(path, "server file").get("pid")
            process = processes.read(pid) if isinstance(pid, int) else None
            # Such files outlive a crash, and pids get reused.
            alive = process and process.env and "jupyter" in " ".join(process.argv)
            if process and alive and _is_ours(process):
                servers.append((os.path.getmtime(path), process))
    return max(servers, key=lambda item: item[0])[1] if servers else None


def _is_ours(process: Process) -> bool:
    """Any user can start a set-user-ID program of root's, with an environment of their own."""
    held = confinement.of_process(process.pid) if process.uid == 0 else None
    return process.uid == own_uid() and (process.uid != 0 or bool(held and not held.barrier))


def kernelspec_names(server: Process) -> list[str] | None:
    """None where it cannot be asked."""
    with suppress(KeyError, TypeError):
        return list(ask(server, "api/kernelspecs", 10)["kernelspecs"])
    return None


def ask(server: Process, route: str, seconds: float) -> Any:
    """None where it cannot be asked. The token stays on this machine: no proxy, no redirect."""
    env = server.env or {}
    for path in _server_files(env, str(server.pid)):
        with suppress(DoctorError, OSError, HTTPException, ValueError, KeyError, TypeError):
            info = userfiles.read_object(path, "server file")
            url = urlsplit(info["url"])
            on_all = url.hostname in ("0.0.0.0", socket.gethostname().lower())
            host = "127.0.0.1" if on_all else _LOOPBACK.get(url.hostname)
            if url.scheme != "http" or host is None:
                return None
            token = info.get("token") or env.get("JUPYTERHUB_API_TOKEN", "")
            with closing(HTTPConnection(host, url.port, timeout=seconds)) as connection:
                whole = f"{url.path.rstrip('/')}/{route}?no_track_activity=1"
                connection.request("GET", whole, headers={"Authorization": f"token {token}"})
                return json.loads(connection.getresponse().read(16 << 20))
    return None
