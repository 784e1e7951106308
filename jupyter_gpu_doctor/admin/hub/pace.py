"""How many checks run at once."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

MOST = 64
_AT_FIRST = 8
_QUICK = 3.0  # seconds


class Pace:
    """Few at first, and one more for each that was quick.

    The servers may all share one machine, where too many checks would look like a driver's hang.
    """

    def __init__(self, fixed: int | None) -> None:
        self._turns = asyncio.Semaphore(fixed or _AT_FIRST)
        self._to_add = 0 if fixed else MOST - _AT_FIRST

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._turns:
            start = time.monotonic()
            yield
            if self._to_add and time.monotonic() - start < _QUICK:
                self._to_add -= 1
                self._turns.release()
