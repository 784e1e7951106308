"""Has a kernel check itself, over the WebSocket of a gateway or a server."""

import json
from typing import Any

from jupyter_client.jsonutil import json_default
from jupyter_client.session import Session
from tornado import httpclient, websocket

from .. import DoctorError
from . import kernel_client, tasks

TIME_TO_UNPACK = 20.0
_MAX_MESSAGE = 4 << 20


def check_expression(request: dict[str, Any], seconds: float) -> str:
    """`request` is what `relayed.main` reads."""
    return tasks.expression("relay", "check", (tasks.archive(), request, seconds))


async def evaluate(kernel_url: str, settings: dict[str, Any], expression: str) -> Any:
    """`settings` are for tornado's HTTPRequest. Its WebSocket client follows no redirect."""
    session = Session()
    url = f"{kernel_url}/channels?session_id={session.session}"
    socket = await websocket.websocket_connect(
        httpclient.HTTPRequest(url, **settings), max_message_size=_MAX_MESSAGE
    )
    try:
        message = session.msg("execute_request", kernel_client.request("", expression))
        await socket.write_message(json.dumps(message | {"channel": "shell"}, default=json_default))
        while (text := await socket.read_message()) is not None:
            reply = json.loads(text) if isinstance(text, str) else {"header": {}}
            kind = reply["header"].get("msg_type")
            if kind == "status" and reply["content"]["execution_state"] in ("restarting", "dead"):
                break
            if kind == "execute_reply" and reply["parent_header"]["msg_id"] == message["msg_id"]:
                return kernel_client.answer_in(reply["content"])
    finally:
        socket.close()
    raise DoctorError("it died during the check")
