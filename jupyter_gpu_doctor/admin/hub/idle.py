"""Has an idle kernel check itself, on a server that lacks the extension."""

import asyncio
from typing import Any

from tornado.httpclient import HTTPClientError

from ... import DoctorError
from ...host import kernels
from ...host.kernels import KernelError
from ...model.codes import Code
from ...model.options import DEFAULT_TIMEOUT
from ...model.redaction import HIDDEN
from ...model.report import Report
from .. import received
from .client import Client, NoAnswer, status_in_words

_MAX_REASON = 200
_FAILED = "the check failed inside the kernel, where it needs Python and a temporary folder"


class IdleKernelAsker:
    """For one server, whose kernels share what its one login shell showed."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._login: bool | dict[str, str] = True  # see relayed.py

    async def check(self, kernel_url: str, token: str) -> Report:
        def rubbish(reason: str) -> received.Rubbish:
            return received.Rubbish(reason.replace(token, HIDDEN)[:_MAX_REASON])

        try:
            text = await self._ask(kernel_url, token)
        except KernelError:  # it quotes the kernel, and has cut that short
            raise received.Rubbish(_FAILED) from None
        except DoctorError as error:
            raise rubbish(str(error)) from None
        if isinstance(text, str) and text.startswith('"'):  # the relay says why it has no report
            raise rubbish(text.strip('"'))
        found = received.parsed(text if isinstance(text, str) else "", [token])
        codes = [finding["code"] for finding in found["findings"]]
        if self._login is True and found["shell"]:
            self._login = found["shell"]["variables"]
        elif self._login is True and Code.SHELL_UNAVAILABLE in codes:
            self._login = False
        return found

    async def _ask(self, kernel_url: str, token: str) -> Any:
        client = self._client
        # The user's next cell waits behind the check, so the kernel gives up when we do.
        seconds = max(DEFAULT_TIMEOUT, client.seconds - kernels.TIME_TO_UNPACK)
        request = {"options": {"timeout": seconds}, "login": self._login}
        expression = kernels.check_expression(request, client.seconds)
        url = "ws" + kernel_url.removeprefix("http")
        asking = kernels.evaluate_over_websocket(url, client.settings(token), expression)
        try:
            return await asyncio.wait_for(asking, client.seconds)
        except DoctorError:
            raise
        except Exception as error:  # rubbish can make the reader of messages raise anything
            if isinstance(error, HTTPClientError) and error.code != 599:
                said = status_in_words(error.code)
                raise NoAnswer(f"the server refuses a kernel's WebSocket ({said})") from None
            if isinstance(error, HTTPClientError | OSError | asyncio.TimeoutError):
                raise NoAnswer(client.trouble(error)) from None
            raise received.Rubbish("the server's WebSocket sends no kernel's messages") from None
