"""Runs in the kernel itself. It loads nothing, and reads what no child can see."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Iterator

from .. import packages
from ..loaders.system import SYSTEM
from ..notebook import work
from ..packages.package import KernelView, Package
from .remembered import mapped_driver
from .remembered import recheck as recheck  # a kernel is asked through this module alone

if TYPE_CHECKING:
    from ...model.facts import Inside, Listing

_ASSIGNMENT = (
    r"""^[^#]*?(?:environ\[["'](\w+)["']\]\s*\+?=(?!=)|(?:putenv|setdefault)\(["'](\w+)"""
    r"""|%(?:set_)?env\s+(\w+)[ =])"""
)


def describe() -> Inside:
    native = sys.platform == SYSTEM.platform
    environ = _environment() if native else dict(os.environ)
    kernel = KernelView(dict(_packages()), environ, _cells(), native and bool(mapped_driver()))
    imported = [packages.named(name) for name in kernel.modules if packages.is_known(name)]
    bystanders = [package.name for package in imported if _came_along(package, kernel)]
    modules = {name: folder for name, folder in kernel.modules.items() if name not in bystanders}
    states = {}
    for package in imported:
        with suppress(Exception):  # private state, which any release may change
            states[package.name] = package.kernel_state(kernel._replace(modules=modules))
    found: Inside = {
        "executable": sys.executable,
        "environ": environ,
        "path": [folder for folder in sys.path if isinstance(folder, str)],
        "modules": modules,
        "live_search": SYSTEM.search_list() if native else [],
        "compute": _started_gpus() if native else None,
        "gave_up": [name for name, state in states.items() if state.gave_up],
        "switched_off": {n: s.switched_off_by for n, s in states.items() if s.switched_off_by},
        "cells": _cells_that_set_variables(),
        "work": work.describe(kernel._replace(modules=modules), bystanders, ipython()),
    }
    if sys.platform == "win32":
        import nt

        # os.environ is a copy of this, and Windows itself keeps only the present values.
        first = reversed([*nt.environ.items()])
        found["first_environ"] = {name.upper(): value for name, value in first}
    return found


def sources() -> list[str]:
    """The Python files of the loaded modules, in the order in which their imports ended."""
    found = (KernelView.names_in(module).get("__file__") for module in list(sys.modules.values()))
    return [file for file in found if isinstance(file, str) and file.endswith(".py")]


def code_that_ran() -> tuple[list[str], list[str]]:
    """For `host.kernel_code`. None of it enters a report."""
    return [cell[:100_000] for cell in _cells()], sources()


def _environment() -> dict[str, str]:
    """The C library's copy, which the driver reads. os.environ misses putenv."""
    if sys.platform == "win32":
        from ..runtime import win32

        return win32.environment()
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    found: dict[str, str] = {}
    index = 0
    while entries and entries[index] is not None:
        name, _, value = os.fsdecode(entries[index]).partition("=")
        found.setdefault(name, value)
        index += 1
    return found


def _started_gpus() -> Listing | None:
    """Without initialising, the calls only read what the driver has in memory."""
    mapped = mapped_driver()
    if mapped is None:
        return None
    driver = mapped[1]
    answers: list[Listing] = []
    asker = threading.Thread(target=lambda: answers.append(driver.listing(False)), daemon=True)
    asker.start()
    asker.join(1)  # another thread may be stuck in the driver, holding its lock
    return answers[0] if answers and answers[0]["gpus"] else None


def _packages() -> Iterator[tuple[str, str]]:
    for name in [name for name in list(sys.modules) if "." not in name]:
        own = KernelView.names_in(sys.modules.get(name))
        file = own.get("__file__")
        if isinstance(file, str) and os.path.basename(file).startswith("__init__."):
            yield name, os.path.dirname(file)
        elif file is None:  # what is left of a half-removed package imports as a namespace
            for folder in KernelView.names_in(own.get("__path__")).get("_path", [])[:1]:
                yield name, folder


def _came_along(package: Package, kernel: KernelView) -> bool:
    """Many packages import another, with no GPU in mind."""
    name = package.meant_import(kernel.modules[package.name], kernel)
    if name is None:
        return False
    if name not in sys.modules or ipython() is None:
        return name not in sys.modules
    statement = re.compile(rf"(?m)(?:^|;)[ \t]*(?:from |import (?:[\w. ]+,)* *){name}\b")
    if any(name in cell and statement.search(cell) for cell in kernel.cells):
        return False
    bound = (value for value in list(ipython().user_ns.values()) if type(value) is type(sys))
    return not any(f"{vars(module).get('__name__')}.".startswith(name + ".") for module in bound)


def ipython() -> Any:
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def _cells() -> list[str]:
    return list(getattr(getattr(ipython(), "history_manager", None), "input_hist_raw", []))


def _cells_that_set_variables() -> dict[str, tuple[int, int]]:
    found = {}
    for number, cell in enumerate(_cells()):
        for line, text in enumerate(cell.splitlines() if "env" in cell else (), 1):
            match = re.match(_ASSIGNMENT, text[:1000])
            if match:
                found[match.group(match.lastindex or 0)] = (number, line)
    return found
