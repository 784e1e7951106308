"""Starts a kernel for the length of a check, and puts silent questions to a kernel.

They leave its namespace, history and execution count alone.
"""

import ast
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from queue import Empty
from typing import Any, NamedTuple

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.jsonutil import json_default
from jupyter_client.kernelspec import KernelSpec as JupyterSpec
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from jupyter_client.provisioning.factory import KernelProvisionerFactory
from jupyter_client.session import Session
from jupyter_core.utils import ensure_event_loop
from tornado import httpclient, websocket
from traitlets import Instance

from .. import DoctorError
from ..model import variables
from ..model.redaction import last_words
from ..model.target import KernelSpec
from . import deadline, kernelspecs, tasks, trust
from .children import scratch, scratch_folder

TIME_TO_UNPACK = 20.0
_MAX_MESSAGE = 4 << 20
_PORT_TAKEN = r"(?i)address (already )?in use"
_MAX_STARTS = 3


class KernelError(DoctorError):
    """Our code failed in the kernel. The text quotes the kernel."""


class _PortTaken(DoctorError):
    """Another process took a TCP port between its choosing and the kernel's use of it."""


def request(code: str, expression: str) -> dict[str, Any]:
    """The content of an execute_request. A failure of ours must not abort the user's queue."""
    silent = {"silent": True, "store_history": False, "allow_stdin": False, "stop_on_error": False}
    return {"code": code, "user_expressions": {"answer": expression}, **silent}


def answer_in(reply: Mapping[str, Any], secrets: Iterable[str] = ()) -> Any:
    """The expression's value, which must be a literal. `secrets` are the kernel's."""
    answer = reply.get("user_expressions", {}).get("answer", reply)
    if answer.get("status") != "ok":
        said = str(answer.get("evalue", answer.get("status")))
        complaint = last_words(said, {*secrets, *variables.secrets(os.environ)})
        raise KernelError(f"{answer.get('ename', 'the kernel says')}: {complaint}")
    try:
        return ast.literal_eval(answer["data"]["text/plain"])
    except (KeyError, ValueError, SyntaxError):
        raise DoctorError("its answer could not be read") from None


class KernelClient(NamedTuple):
    client: BlockingKernelClient
    is_alive: Callable[[], bool]

    def language(self, seconds: float) -> str:
        info = self._reply(self.client.kernel_info(), seconds)
        return str(info.get("language_info", {}).get("name"))

    def evaluate(
        self, code: str, expression: str, seconds: float, secrets: Iterable[str] = ()
    ) -> Any:
        reply = self._reply(self.client.execute(**request(code, expression)), seconds)
        return answer_in(reply, secrets)

    def ask(self, function: str, *arguments: object, seconds: float) -> Any:
        """See `target.Asker`."""
        with suppress(DoctorError, TypeError, ValueError):
            expression = tasks.expression("inside", function, arguments)
            return json.loads(self.evaluate("", expression, seconds))
        return None

    def _reply(self, message_id: str, seconds: float) -> Any:
        for _ in range(int(seconds * 10) + 1):
            with suppress(Empty):
                message = self.client.get_shell_msg(timeout=0.1)
                if message["parent_header"].get("msg_id") == message_id:
                    return message["content"]
            if deadline.is_cancelled():
                raise DoctorError("the check was stopped")
            if not self.is_alive():
                raise DoctorError("it exited")
        raise DoctorError(f"it gave no answer in {seconds:.0f} s (--timeout allows more)")


@contextmanager
def connected(info: KernelConnectionInfo, is_alive: Callable[[], bool]) -> Iterator[KernelClient]:
    """With a session of its own: two clients that share an id lose each other's replies."""
    client = BlockingKernelClient()
    client.load_connection_info(info)
    client.start_channels(iopub=False, stdin=False, hb=False, control=False)
    try:
        yield KernelClient(client, is_alive)
    finally:
        client.stop_channels()


def check_expression(request: dict[str, Any], seconds: float) -> str:
    """`request` is what `relayed.main` reads."""
    return tasks.expression("relay", "check", (tasks.archive(), request, seconds))


async def evaluate_over_websocket(
    kernel_url: str, settings: dict[str, Any], expression: str
) -> Any:
    """`settings` are for tornado's HTTPRequest. Its WebSocket client follows no redirect."""
    session = Session()
    url = f"{kernel_url}/channels?session_id={session.session}"
    socket = await websocket.websocket_connect(
        httpclient.HTTPRequest(url, **settings), max_message_size=_MAX_MESSAGE
    )
    with closing(socket):
        message = session.msg("execute_request", request("", expression))
        await socket.write_message(json.dumps(message | {"channel": "shell"}, default=json_default))
        while (text := await socket.read_message()) is not None:
            reply = json.loads(text) if isinstance(text, str) else {"header": {}}
            kind = reply["header"].get("msg_type")
            if kind == "status" and reply["content"]["execution_state"] in ("restarting", "dead"):
                break
            if kind == "execute_reply" and reply["parent_header"]["msg_id"] == message["msg_id"]:
                return answer_in(reply["content"])
    raise DoctorError("it died during the check")


class Started(NamedTuple):
    pid: int | None
    talk: KernelClient
    speaks_python: bool


@contextmanager
def started(
    spec: KernelSpec,
    env: Mapping[str, str],
    server_python: str,
    seconds: float,
    cwd: str | None = None,
) -> Iterator[Started]:
    """Where a port was taken, this starts the kernel again on others, as Jupyter's server does."""
    with ExitStack() as ending:
        for starts_left in reversed(range(_MAX_STARTS)):
            try:
                kernel = ending.enter_context(_started_once(spec, env, server_python, seconds, cwd))
                break
            except _PortTaken:
                if not starts_left:
                    raise
        yield kernel


@contextmanager
def _started_once(
    spec: KernelSpec, env: Mapping[str, str], server_python: str, seconds: float, cwd: str | None
) -> Iterator[Started]:
    quiet = logging.Logger("gpudoctor", logging.CRITICAL + 1)
    with scratch() as log, ExitStack() as ending:
        if deadline.current():  # jupyter_client makes a loop for this thread, which is about to end
            ending.callback(lambda: ensure_event_loop().close())
        try:
            folder = ending.enter_context(scratch_folder())
            specs = _OneSpec(spec=_for_jupyter(spec, server_python, quiet), log=quiet)
            manager = KernelManager(kernel_name=spec.name, kernel_spec_manager=specs, log=quiet)
            if sys.platform == "linux" and _is_plain_ipykernel(spec):
                # No other process will take this address, as it might a TCP port.
                manager.transport, manager.ip = "ipc", f"@gpudoctor-{os.urandom(8).hex()}"
            ending.callback(lambda: manager.has_kernel and manager.shutdown_kernel(now=True))
            if deadline.is_cancelled():
                raise DoctorError("the check was stopped")
            manager.connection_file = os.path.join(folder.path, "kernel-gpudoctor.json")
            # Only a wrapper, such as `uv run`, has a use for our working directory.
            start_in = trust.working_directory(cwd, ours=not _is_python(spec))
            with _in_a_folder_that_exists():
                manager.start_kernel(env=dict(env), cwd=start_in, stdout=log.file, stderr=log.file)
            folder.used_by(getattr(manager.provisioner, "pgid", None))
            connection = connected(manager.get_connection_info(), manager.is_alive)
            talk = ending.enter_context(connection)
            language = talk.language(seconds)
        except Exception as error:  # provisioners raise what they like
            secrets = variables.secrets(env) | variables.secrets(spec.env, spec.argv)
            logged = log.read().decode(errors="replace")
            said = last_words(logged, secrets)
            reason = f"{error}; it last said: {said}" if said else str(error) or repr(error)
            failure = _PortTaken if re.search(_PORT_TAKEN, logged) else DoctorError
            raise failure(f"The kernel '{spec.name}' did not start: {reason}.") from None
        yield Started(getattr(manager.provisioner, "pid", None), talk, language == "python")


class _OneSpec(KernelSpecManager):
    """The kernelspec as it was read and judged, whatever its file holds by now."""

    spec = Instance(JupyterSpec)

    def get_kernel_spec(self, kernel_name: str) -> JupyterSpec:
        return self.spec


def _for_jupyter(spec: KernelSpec, server_python: str, log: logging.Logger) -> JupyterSpec:
    keys = {"argv": kernelspecs.as_started(spec.argv, server_python), "env": spec.env}
    made = JupyterSpec(**spec.other_keys | keys | {"resource_dir": os.path.dirname(spec.file)})
    if not KernelProvisionerFactory.instance(log=log).is_provisioner_available(made):
        name = made.metadata["kernel_provisioner"]["provisioner_name"]
        raise DoctorError(f"its provisioner '{name}' is not installed for {sys.executable}")
    return made


@contextmanager
def _in_a_folder_that_exists() -> Iterator[None]:
    """jupyter_client asks for our working directory, even where it is given another."""
    with ExitStack() as way_back:
        try:
            os.getcwd()
        except OSError:
            gone = os.open(os.curdir, os.O_RDONLY)
            way_back.callback(os.close, gone)
            way_back.callback(os.fchdir, gone)
            os.chdir(os.sep)
        yield


def _is_python(spec: KernelSpec) -> bool:
    first = spec.argv[0]
    is_relative = os.path.dirname(first) and not os.path.isabs(first)
    return os.path.basename(first).startswith("python") and not is_relative


def _is_plain_ipykernel(spec: KernelSpec) -> bool:
    provisioned = "kernel_provisioner" in spec.other_keys.get("metadata", {})
    return _is_python(spec) and "ipykernel_launcher" in spec.argv and not provisioned
