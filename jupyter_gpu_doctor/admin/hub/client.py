"""HTTP that follows no redirect, uses no proxy, bounds what it reads, and retries politely."""

import asyncio
import json
import logging
import random
import socket
import ssl
import threading
import time
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any, NamedTuple

from tornado.httpclient import HTTPRequest
from tornado.iostream import StreamBufferFullError
from tornado.platform.asyncio import AsyncIOLoop
from tornado.simple_httpclient import HTTPTimeoutError, SimpleAsyncHTTPClient

from ... import __version__

_TRY_AGAIN = (429, 502, 503)
_PAUSES = (0.5, 1.0, 2.0)
_LONGEST_PAUSE = 30.0
_UNBOUNDED = 1 << 60


class NoAnswer(Exception):
    """The text completes "could not be checked: ...", and quotes nothing that was received."""


def status_in_words(status: int) -> str:
    return f"HTTP {status} {responses.get(status, '(a status with no name)')}"


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def is_redirect(self) -> bool:
        return 300 <= self.status < 400

    @property
    def said(self) -> str:
        return status_in_words(self.status)

    def json(self) -> Any:
        """None for anything else."""
        with suppress(ValueError, RecursionError):
            return json.loads(self.body)
        return None

    def field(self, name: str) -> Any:
        content = self.json()
        return content.get(name) if isinstance(content, dict) else None


class Client:
    def __init__(self, seconds: float, max_bytes: int) -> None:
        self.seconds, self._max_bytes = seconds, max_bytes
        # The callers bound the concurrency, since a wait in tornado's queue counts as a timeout.
        self._http = SimpleAsyncHTTPClient(
            force_instance=True,
            max_clients=_UNBOUNDED,
            max_body_size=_UNBOUNDED,
            max_buffer_size=2 * max_bytes,
        )

    def settings(self, token: str | None, **more: str) -> dict[str, Any]:
        """`more` are headers, such as if_none_match."""
        headers = {"Accept": "application/json", "User-Agent": f"jupyter-gpu-doctor/{__version__}"}
        headers |= {name.title().replace("_", "-"): value for name, value in more.items()}
        return {
            "headers": headers | ({"Authorization": f"token {token}"} if token else {}),
            "follow_redirects": False,
            "decompress_response": False,
            "connect_timeout": self.seconds,
            "request_timeout": self.seconds,
        }

    async def ask(
        self, url: str, token: str | None, method: str = "GET", body: Any = None, **headers: str
    ) -> Answer:
        data = json.dumps(body) if body is not None else "" if method == "POST" else None
        settings = self.settings(token, **headers)
        for pause in (*_PAUSES, None):
            answer = await self._once(url, method=method, body=data, **settings)
            if answer.status not in _TRY_AGAIN or pause is None:
                break
            asked = _retry_after(answer.headers.get("Retry-After", ""))
            if asked > _LONGEST_PAUSE:  # coming back sooner would be rude
                break
            await asyncio.sleep(max(asked, pause) + random.uniform(0, pause / 2))
        return answer

    async def _once(self, url: str, **settings: Any) -> Answer:
        body = bytearray()

        def receive(chunk: bytes) -> None:
            body.extend(chunk)
            if len(body) > self._max_bytes:
                raise StreamBufferFullError  # which closes the connection

        try:
            request = HTTPRequest(url, streaming_callback=receive, **settings)
            response = await self._http.fetch(request, raise_error=False)
        except Exception as error:  # tornado passes on whatever rubbish makes its parser raise
            if len(body) > self._max_bytes or isinstance(error, StreamBufferFullError):
                raise NoAnswer(f"the answer is over {self._max_bytes >> 20} MB") from None
            raise NoAnswer(self.trouble(error)) from None
        return Answer(response.code, response.headers, bytes(body))

    def trouble(self, error: Exception) -> str:
        if isinstance(error, HTTPTimeoutError | asyncio.TimeoutError | TimeoutError):
            return f"there was no answer in {self.seconds:g} s (--timeout allows more)"
        if isinstance(error, ssl.SSLCertVerificationError):
            why = (
                "the certificate is for another name"
                if "mismatch" in str(error)
                else error.verify_message
            )
            return (
                f"the TLS certificate is not trusted ({why}). For a private CA, set SSL_CERT_FILE"
            )
        if isinstance(error, ssl.SSLError):
            return f"TLS failed ({error.reason}). A hub without TLS needs http://"
        if isinstance(error, socket.gaierror):
            return "the host name is not known"
        if isinstance(error, OSError) and error.strerror:
            return f"the connection failed ({error.strerror.lower()})"
        return "the connection was closed without a whole HTTP answer"


def _retry_after(header: str) -> float:
    """Seconds, or a date."""
    with suppress(ValueError, OverflowError):
        if header.strip().isdecimal():
            return float(header)
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0


_LOGGERS = ("tornado.general", "tornado.application", "asyncio")
_TIME_TO_STOP = 2.0


def run_in_own_loop(work: Coroutine[Any, Any, None]) -> None:
    """In a thread of its own, since a kernel's thread is running a loop already."""
    loop = AsyncIOLoop(make_current=False)
    task, done = loop.asyncio_loop.create_task(work), threading.Event()

    def is_anothers(record: logging.LogRecord) -> bool:
        """Tornado logs the rubbish that a server sends, which may hold the token or escapes."""
        return record.thread != thread.ident

    def main() -> None:
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(is_anothers)
        try:
            loop.asyncio_loop.run_until_complete(_outlasting(task))
            loop.close(all_fds=True)
        finally:
            for name in _LOGGERS:
                logging.getLogger(name).removeFilter(is_anothers)
            done.set()

    thread = threading.Thread(target=main, name="gpudoctor-hub", daemon=True)
    thread.start()
    try:
        while not done.wait(0.2):  # on Windows a longer wait could not be interrupted
            pass
    except KeyboardInterrupt:
        with suppress(RuntimeError):  # it has just ended
            loop.asyncio_loop.call_soon_threadsafe(task.cancel)
        done.wait(_TIME_TO_STOP)
        raise
    task.result()


async def _outlasting(task: "asyncio.Task[None]") -> None:
    """Waits for it, and then ends the connections that are still under way."""
    await asyncio.wait([task])
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for other in others:
        other.cancel()
    await asyncio.gather(*others, return_exceptions=True)
