"""An event loop in a thread of its own, since a kernel's thread is running one already."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from tornado.platform.asyncio import AsyncIOLoop

_LOGGERS = ("tornado.general", "tornado.application", "asyncio")
_TIME_TO_STOP = 2.0


def run(work: Coroutine[Any, Any, None]) -> None:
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
