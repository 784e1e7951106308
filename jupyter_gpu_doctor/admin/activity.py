"""How long a kernel has been idle, by its server's record. The kernel itself gets no message."""

import os
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from ..model.target import Process, connection_file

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
        self._models: dict[int, list[dict[str, Any]]] = {}

    def idle_seconds(self, server: Process, kernel: Process) -> int | None:
        if server.pid not in self._models:
            from ..host import deadline, servers  # http is slow to import

            said = deadline.within(_PATIENCE, lambda: servers.ask(server, "api/kernels", _PATIENCE))
            models = said if isinstance(said, list) else []
            self._models[server.pid] = [model for model in models if isinstance(model, dict)]
        file = os.path.basename(connection_file(kernel.argv) or "")
        for model in self._models[server.pid]:
            if file == f"kernel-{model.get('id')}.json":
                return idle_seconds(model, datetime.now(timezone.utc))
        return None
