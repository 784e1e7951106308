"""The jupyter_server extension. A request names a kernel and sets switches, never a command."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from .. import DoctorError
from .service import GpuDoctor, Overloaded, process_id

_MAX_BODY = 4096
_SWEEP_ID = re.compile(r"[A-Za-z0-9]{1,64}")
_TYPE_NAMES = {bool: "true or false", str: "a string"}
_Method = TypeVar("_Method")


def _allowed_to(action: str, resource: str) -> Callable[[_Method], _Method]:
    """jupyter_server's `authorized`, with a type."""
    return cast(Callable[[_Method], _Method], authorized(action=action, resource=resource))


class _Handler(APIHandler):
    def initialize(self, doctor: GpuDoctor) -> None:
        self.doctor = doctor

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        if status_code == 403 and not getattr(self, "_jupyter_current_user", None):
            message = "Log in first, or send the server's token in the Authorization header."
        elif isinstance(error, DoctorError | Overloaded):
            self.set_status(429 if isinstance(error, Overloaded) else 409)
            message = str(error)
        else:
            super().write_error(status_code, **details)
            return
        self.finish(json.dumps({"message": message}))

    def log_exception(self, kind: Any, error: Any, traceback: Any) -> None:
        if not isinstance(error, DoctorError | Overloaded):
            super().log_exception(kind, error, traceback)

    def switches(self, **allowed: type) -> dict[str, Any]:
        body = self.request.body.strip() or b"{}"
        try:
            given = json.loads(body) if len(body) <= _MAX_BODY else None
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, dict):
            raise web.HTTPError(400, "The body must be a small JSON object, or empty.")
        for name, value in given.items():
            if name not in allowed:
                raise web.HTTPError(400, f"The body takes only {' and '.join(allowed)}.")
            if not isinstance(value, allowed[name]):
                raise web.HTTPError(400, f"{name} must be {_TYPE_NAMES[allowed[name]]}.")
        return given

    def kernel(self, kernel_id: str) -> Any:
        if kernel_id not in self.kernel_manager:
            raise web.HTTPError(404, "This kernel is not running on this server.")
        return self.kernel_manager.get_kernel(kernel_id)

    def reply(self, content: dict[str, Any]) -> None:
        self.finish(json.dumps(content))


class Kernels(_Handler):
    @web.authenticated
    @_allowed_to("read", "kernels")
    async def get(self) -> None:
        models = await ensure_async(self.kernel_manager.list_kernels())
        sessions: Any = await ensure_async(self.session_manager.list_sessions())
        kernels = []
        for model in models:
            manager = self.kernel_manager.get_kernel(model["id"])
            spec = getattr(manager, "_kernel_spec", None)  # the public one may read the disk
            paths = [s["path"] for s in sessions if (s["kernel"] or {}).get("id") == model["id"]]
            kernels.append(
                {
                    "id": model["id"],
                    "pid": process_id(manager),
                    "name": model["name"],
                    "display_name": spec.display_name if spec else model["name"],
                    "state": model.get("execution_state"),
                    "notebooks": paths,
                }
            )
        allowed = {"can_fix": self.doctor.allow_fix, "can_install": self.doctor.can_install}
        self.reply({"schema": 1, **allowed, "kernels": kernels})


class Check(_Handler):
    @web.authenticated
    @_allowed_to("execute", "kernels")  # it runs the kernel's Python and rc files
    async def post(self, kernel_id: str) -> None:
        kernel, given = self.kernel(kernel_id), self.switches(deep=bool, passive=bool)
        # In the query, which an older release ignores, where it would refuse a key in the body.
        sweep = self.get_query_argument("sweep", None)
        if sweep is not None and not (given.get("passive") and _SWEEP_ID.fullmatch(sweep)):
            raise web.HTTPError(400, "sweep takes 1 to 64 letters or digits, and needs passive.")
        self.reply(await self.doctor.check(kernel, sweep=sweep, **given))


class _ForSweeps(_Handler):
    """Nobody takes these requests for the user's activity, so an idle server is still culled."""

    _track_activity = False

    def reply(self, content: dict[str, Any]) -> None:
        self.set_status(300)  # a hub's proxy counts every status below this one
        self.set_header("Cache-Control", "no-store")
        super().reply(content)


class SweepKernels(_ForSweeps):
    @web.authenticated
    @_allowed_to("read", "kernels")
    async def get(self, sweep: str) -> None:
        models = await ensure_async(self.kernel_manager.list_kernels())
        keys = ("id", "name", "execution_state", "last_activity")
        self.reply({"schema": 1, "kernels": [{key: it.get(key) for key in keys} for it in models]})


class SweepCheck(_ForSweeps):
    @web.authenticated
    @_allowed_to("execute", "kernels")
    async def post(self, sweep: str, kernel_id: str) -> None:
        """It takes no switches, since the proxy counts every request that has a body."""
        self.reply(await self.doctor.check(self.kernel(kernel_id), passive=True, sweep=sweep))


class Repair(_Handler):
    @web.authenticated
    @_allowed_to("execute", "kernels")
    @_allowed_to("write", "kernelspecs")
    async def post(self, kernel_id: str, action: str) -> None:
        if not self.doctor.allow_fix:
            raise web.HTTPError(403, "This server's admin has switched fixes off.")
        if action == "install" and not self.doctor.can_install:
            raise web.HTTPError(403, "This server's admin has switched installs off.")
        kernel, given = self.kernel(kernel_id), self.switches(dry_run=bool, proposal_id=str)
        self.reply(await self.doctor.repair(kernel, action, **given))


class Progress(_Handler):
    @web.authenticated
    @_allowed_to("execute", "kernels")
    async def get(self, kernel_id: str) -> None:
        self.reply({"schema": 1, "progress": self.doctor.progress.get(kernel_id)})


ROUTES = {
    "kernels": Kernels,
    "kernels/([^/]+)/check": Check,
    "kernels/([^/]+)/(fix|install|undo)": Repair,
    "kernels/([^/]+)/progress": Progress,
    f"sweeps/({_SWEEP_ID.pattern})/kernels": SweepKernels,
    f"sweeps/({_SWEEP_ID.pattern})/kernels/([^/]+)/check": SweepCheck,
}


def _load_jupyter_server_extension(app: ServerApp) -> None:
    doctor, base = GpuDoctor(parent=app), app.web_app.settings["base_url"]
    routes = [
        (url_path_join(base, "gpudoctor", route), handler, {"doctor": doctor})
        for route, handler in ROUTES.items()
    ]
    app.web_app.add_handlers(".*$", routes)
