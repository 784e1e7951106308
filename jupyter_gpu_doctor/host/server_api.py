"""Asks the user's own running Jupyter server which kernels it offers."""

import json
import socket
from contextlib import suppress
from glob import escape, glob
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from .. import DoctorError
from ..model.target import Process
from . import kernelspecs, userfiles

_LOOPBACK = {"localhost": "localhost", "127.0.0.1": "127.0.0.1", "::1": "::1"}


def kernelspec_names(server: Process) -> list[str] | None:
    """None where it cannot be asked. The token stays on this machine: no proxy, no redirect."""
    env = server.env or {}
    runtime = env.get("JUPYTER_RUNTIME_DIR") or f"{kernelspecs.user_folder(env)}/runtime"
    for path in glob(f"{escape(runtime)}/*server-{server.pid}.json"):
        with suppress(DoctorError, OSError, HTTPException, ValueError, KeyError, TypeError):
            info = userfiles.read_object(path, "server file")
            url = urlsplit(info["url"])
            on_all = url.hostname in ("0.0.0.0", socket.gethostname().lower())
            host = "127.0.0.1" if on_all else _LOOPBACK.get(url.hostname)
            if url.scheme != "http" or host is None:
                return None
            token = info.get("token") or env.get("JUPYTERHUB_API_TOKEN", "")
            connection = HTTPConnection(host, url.port, timeout=10)
            try:
                route = url.path.rstrip("/") + "/api/kernelspecs"
                connection.request("GET", route, headers={"Authorization": f"token {token}"})
                return list(json.loads(connection.getresponse().read(16 << 20))["kernelspecs"])
            finally:
                connection.close()
    return None
