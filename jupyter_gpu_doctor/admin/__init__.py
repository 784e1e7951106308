"""Checks of many kernels at once: on this host, of every kernelspec, and across a hub."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..model import report
from ..model.report import IdleJson, Report
from ..model.text import map_strings, printable


@dataclass
class Sweep:
    """What has been found so far, which is what an interrupt prints."""

    where: str  # completes "12 kernels ..."
    progress: Callable[[str], None] = lambda text: None
    reports: list[Report] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)  # sentences about the sweep as a whole
    complete: bool = True  # False where kernels may be missing, which is never "ok"
    unit: str = "kernel"  # what is counted
    idle: list[IdleJson] = field(default_factory=list)  # left alone, so they have no verdict

    def add(self, found: Report, **target: object) -> None:
        """`target` is what we know ourselves, such as `user`, and overrules the report."""
        found["target"] = found["target"] | map_strings(target, printable)
        self.reports.append(found)


def unchecked(name: str, reason: str, pid: int | None = None) -> Report:
    """The row of a kernel or a server that could not be checked. Equal reasons form a group."""
    return report.redacted(report.unchecked(name, reason, pid), "", set())
