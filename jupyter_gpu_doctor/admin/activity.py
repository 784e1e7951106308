"""A server's record of a kernel: its idle time, kernelspec and notebooks. No kernel is woken."""

import os
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from .. import DoctorError
from ..host import deadline, kernelspecs, processes
from ..model.target import KernelSpec, Target, connection_file
from ..probe.runtime.ownership import own_uid

_PATIENCE = 2.0


def aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def seconds_since(stamp: object, now: datetime) -> float | None:
    with suppress(ValueError):
        then = datetime.fromisoformat(str(stamp).replace("Z", "+00:00"))
        return (now - aware(then)).total_seconds()
    return None


def idle_seconds(model: dict[str, Any], now: datetime) -> int | None:
    """From a server's model of a kernel. 0 stands for a busy one."""
    if model.get("execution_state") == "busy":
        return 0
    seconds = seconds_since(model.get("last_activity"), now)
    return None if seconds is None else max(1, round(seconds))


class Servers:
    """Asks each of this user's own servers once, past any proxy that would count it as activity."""

    def __init__(self) -> None:
        self._answers: dict[tuple[int, str], list[dict[str, Any]]] = {}

    def idle_seconds(self, target: Target) -> int | None:
        model = self._model(target)
        return idle_seconds(model, datetime.now(timezone.utc)) if model else None

    def kernelspec(self, target: Target) -> KernelSpec | None:
        """For a kernel whose process would fit several, as a course's copy of python3 does."""
        if isinstance(name := self._model(target).get("name"), str):
            python = processes.python_of(target.server)
            with suppress(DoctorError):
                return kernelspecs.named(name, kernelspecs.installed(target.exec_env, python))
        return None

    def notebooks(self, target: Target) -> list[str]:
        """The variable is only the name that the first one had as the kernel started."""
        own, names = self._model(target).get("id"), []
        for session in self._ask(target, "api/sessions") if own else ():
            if isinstance(kernel := session.get("kernel"), dict) and kernel.get("id") == own:
                names.append(session.get("name" if session.get("type") == "console" else "path"))
        names = names or [target.exec_env.get("JPY_SESSION_NAME")]
        return [name for name in names if name and isinstance(name, str)]

    def _model(self, target: Target) -> dict[str, Any]:
        models = self._ask(target, "api/kernels")
        kernel = processes.read(target.pid) if models and target.pid else None
        file = os.path.basename((kernel and connection_file(kernel.argv)) or "")
        return next((it for it in models if file == f"kernel-{it.get('id')}.json"), {})

    def _ask(self, target: Target, route: str) -> list[dict[str, Any]]:
        server = target.server
        if not (server and target.under_a_server and server.uid == own_uid()):
            return []
        if (server.pid, route) not in self._answers:
            from ..host import servers  # http is slow to import

            said = deadline.within(_PATIENCE, lambda: servers.ask(server, route, _PATIENCE))
            models = said if isinstance(said, list) else []
            self._answers[server.pid, route] = [it for it in models if isinstance(it, dict)]
        return self._answers[server.pid, route]
