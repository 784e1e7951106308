"""Runs checks off the event loop, a few at a time, sharing those that overlap."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any, cast

from traitlets import Bool, Float, Integer, default
from traitlets.config import Configurable

from ..model.options import INSTALL_SWITCH, Options, may_offer_install

Json = dict[str, Any]
_MAX_WAITING = 64


class Overloaded(Exception):
    pass


def process_id(kernel: Any) -> int | None:
    """A restart keeps the kernel's id, and changes this. A gateway's kernel has none."""
    return getattr(kernel.provisioner, "pid", None)


class GpuDoctor(Configurable):
    allow_fix = Bool(True, help="Whether the fix and undo routes may edit kernelspecs.").tag(
        config=True
    )
    allow_install = Bool(help="Whether the sidebar and the widget offer to replace packages.").tag(
        config=True
    )
    max_checks = Integer(2, min=1, help="How many checks and fixes run at once.").tag(config=True)
    timeout = Float(None, min=1, allow_none=True, help="Seconds for a check, as --timeout.").tag(
        config=True
    )

    @default("allow_install")
    def _as_the_environment_says(self) -> bool:
        return may_offer_install()

    @property
    def can_install(self) -> bool:
        return self.allow_fix and self.allow_install

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if not self.can_install:
            os.environ[INSTALL_SWITCH] = "0"  # for the widgets in this server's kernels
        self.progress: dict[str, str] = {}  # of each kernel's repair, while it lasts
        self._under_way: dict[Hashable, asyncio.Future[Json]] = {}
        self._threads = ThreadPoolExecutor(self.max_checks, "gpudoctor-server")
        self._turns = asyncio.Semaphore(self.max_checks)

    async def in_thread(self, work: Callable[..., Any], *arguments: object) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def check(
        self, kernel: Any, deep: bool = False, passive: bool = False, sweep: str | None = None
    ) -> Json:
        def work(kernels: Any) -> Any:
            options = Options(deep=deep, timeout=self.timeout)
            if kernels.is_behind_gateway(kernel):
                return kernels.check_behind_gateway(kernel, options, passive, self.in_thread)
            return self.in_thread(kernels.check_here, kernel, options, passive, sweep)

        key = (kernel.kernel_id, process_id(kernel), "check", deep, passive, sweep)
        return await self._shared(key, work)

    async def repair(
        self, kernel: Any, action: str, dry_run: bool = False, proposal_id: str | None = None
    ) -> Json:
        def work(kernels: Any) -> Json:
            tell = partial(self.progress.__setitem__, kernel.kernel_id)
            try:
                options = Options(timeout=self.timeout)
                return cast(
                    Json, kernels.repair(kernel, options, action, dry_run, proposal_id, tell)
                )
            finally:
                self.progress.pop(kernel.kernel_id, None)

        key = (kernel.kernel_id, process_id(kernel), action, dry_run, proposal_id)
        return await self._shared(key, lambda kernels: self.in_thread(work, kernels))

    async def _shared(self, key: Hashable, work: Callable[[Any], Awaitable[Json]]) -> Json:
        """`work` gets the module `kernels`, which a server that is never asked does not import."""

        async def in_turn() -> Json:
            try:
                async with self._turns:
                    return await work(await self.in_thread(import_module, f"{__package__}.kernels"))
            finally:
                del self._under_way[key]

        if key not in self._under_way:
            if len(self._under_way) >= _MAX_WAITING:
                raise Overloaded(f"{_MAX_WAITING} checks are waiting already. Try again later.")
            self._under_way[key] = asyncio.ensure_future(in_turn())
        return await asyncio.shield(self._under_way[key])
