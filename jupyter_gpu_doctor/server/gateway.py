"""A gateway's kernel has no process here, so it is checked from inside."""

import asyncio
import json
from typing import Any

from jupyter_server.gateway.gateway_client import GatewayClient
from jupyter_server.utils import url_path_join
from tornado import httpclient, web, websocket

from .. import DoctorError
from ..fix import Result
from ..host import kernel_websocket
from ..model import report
from ..model.options import Options
from . import answers
from .answers import InThread, Json


async def check(
    in_thread: InThread, kernel: Any, options: Options, passive: bool, sweep: str | None
) -> Json:
    if passive:
        return answers.unknown("it runs behind a gateway, and no kernel is asked in passive mode")
    seconds = options.seconds + options.deep_seconds + kernel_websocket.TIME_TO_UNPACK
    request = {"options": {"deep": options.deep, "timeout": options.timeout}}
    expression = await in_thread(kernel_websocket.check_expression, request, seconds)
    try:
        state = (await kernel.refresh_model() or {}).get("execution_state", "gone")
        if state != "idle":
            return answers.unknown(f"it runs behind a gateway, and cannot be asked while {state}")
        found = json.loads(await asyncio.wait_for(_evaluate(kernel, expression), seconds + 2))
    except asyncio.TimeoutError:
        return answers.unknown("it gave no answer in time")
    except DoctorError as error:
        return answers.unknown(str(error))
    except (
        OSError,
        ValueError,
        web.HTTPError,
        httpclient.HTTPClientError,
        websocket.WebSocketError,
    ):
        return answers.unknown("the gateway did not answer")
    if not isinstance(found, dict) or found.get("schema") != report.SCHEMA:
        return answers.unknown(str(found)[:200])
    return answers.completed(found)


async def _evaluate(kernel: Any, expression: str) -> Any:
    gateway = GatewayClient.instance()
    url = url_path_join(gateway.ws_url or "", gateway.kernels_endpoint, kernel.kernel_id)
    return await kernel_websocket.evaluate(url, gateway.load_connection_args(), expression)


async def repair(in_thread: InThread, kernel: Any, *asked: object) -> Json:
    summary = "Nothing was changed, because this kernel's kernel.json is on the gateway's machine."
    return Result("refused", summary).as_json() | {"proposal_id": None}
