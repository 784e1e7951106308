"""Runs in the kernel itself, and asks a copy of it what it remembers of an earlier failure.

The driver tries anew after a failure. It is the runtime and the packages that never look again.
Asking them could start the driver, or make a failure stick, so only a fork does that.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Callable, Iterator, Sequence

from .. import packages, vendors
from ..loaders import names
from ..loaders.system import SYSTEM
from ..packages.package import KernelView
from ..runtime import forking
from ..vendors.vendor import Driver, Status, Vendor

if TYPE_CHECKING:
    from ...model.notebook import Recheck


def mapped_driver() -> tuple[Vendor, Driver] | None:
    """Asking the loader for a name that is not loaded would search, and a mount can hang."""
    drivers = {names.family(vendor.driver): vendor for vendor in vendors.VENDORS if vendor.driver}
    for path in SYSTEM.loaded_files():
        vendor = drivers.get(names.family(path))
        handle = SYSTEM.handle_of(path) if vendor else None
        if vendor and handle:
            return vendor, vendor.open_driver(handle, lambda call: None)
    return None


def recheck(on_the_path: Sequence[str], has_started: bool, seconds: float) -> Recheck:
    """A fresh process found these through LD_LIBRARY_PATH and got a GPU. Would this one?"""
    unreachable = [name for name in on_the_path if not SYSTEM.can_find(name)]
    found: Recheck = {"unreachable": unreachable, "driver_code": None}
    kernel, mapped = KernelView({}, {}, ()), None if has_started else mapped_driver()
    imported = [packages.named(name) for name in list(sys.modules) if packages.is_known(name)]
    offered = ((it.name, it.question_for_copy(kernel, bool(mapped))) for it in imported)
    questions = {name: question for name, question in offered if question}
    if questions or mapped:
        outcome = forking.answers_of_fork(lambda: _answers(questions, mapped), seconds)
        for answer in outcome.answers:
            found.update(answer)
        found["ending"] = outcome.ending
        if outcome.ending == "impossible" and mapped:
            found["has_loaded_driver"] = True
    return found


def _answers(
    questions: dict[str, Callable[[], bool]], mapped: tuple[Vendor, Driver] | None
) -> Iterator[dict[str, object]]:
    """Parts of a `Recheck`. The driver comes last, since it is the likeliest to crash."""
    gave_up = []
    for name, has_given_up in questions.items():
        with suppress(Exception):  # private functions, which any release may change
            if has_given_up():
                gave_up.append(name)
        yield {"gave_up": gave_up}
    if mapped is None:
        return
    vendor, driver = mapped
    runtimes = {}
    for path in SYSTEM.loaded_files():
        family = names.family(path).partition("-")[0]  # a wheel's own copy has a hash there
        handle = SYSTEM.handle_of(path) if family == vendor.runtime else None
        code = vendor.runtime_failure(handle) if handle else None
        if code:
            runtimes[os.path.realpath(path)] = code
            yield {"runtimes": runtimes}
    code = driver.initialise()
    if code == vendor.fork_rejection:
        yield {"copy_rejected": True}
    # The driver gives that status to any fork of a process that has used it.
    elif code and vendor.status(code) is not Status.NOT_INITIALIZED:
        yield {"driver_code": code}
