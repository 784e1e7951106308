"""Silent questions to a kernel. They leave its namespace, history and execution count alone."""

import ast
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import Empty
from typing import Any

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.jsonutil import json_default
from jupyter_client.session import Session
from tornado import httpclient, websocket

from .. import DoctorError
from ..model import variables
from ..model.redaction import last_words
from . import deadline, tasks

TIME_TO_UNPACK = 20.0
_MAX_MESSAGE = 4 << 20


class KernelError(DoctorError):
    """Our code failed in the kernel. The text quotes the kernel."""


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


@dataclass(frozen=True)
class KernelClient:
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
    try:
        message = session.msg("execute_request", request("", expression))
        await socket.write_message(json.dumps(message | {"channel": "shell"}, default=json_default))
        while (text := await socket.read_message()) is not None:
            reply = json.loads(text) if isinstance(text, str) else {"header": {}}
            kind = reply["header"].get("msg_type")
            if kind == "status" and reply["content"]["execution_state"] in ("restarting", "dead"):
                break
            if kind == "execute_reply" and reply["parent_header"]["msg_id"] == message["msg_id"]:
                return answer_in(reply["content"])
    finally:
        socket.close()
    raise DoctorError("it died during the check")
