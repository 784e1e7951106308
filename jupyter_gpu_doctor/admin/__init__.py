"""Checks of many kernels at once: on this host, of every kernelspec, and across a hub."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..model import report
from ..model.facts import Gpu
from ..model.options import SiteSettings
from ..model.report import IdleJson, Report, SweepKind
from ..model.text import listed, map_strings, printable


@dataclass
class Sweep:
    """What has been found so far, which is what an interrupt prints."""

    where: str  # completes "12 kernels ..."
    progress: Callable[[str], None] = lambda text: None
    reports: list[Report] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)  # sentences about the sweep as a whole
    complete: bool = True  # False where kernels may be missing, which is never "ok"
    idle: list[IdleJson] = field(default_factory=list)  # left alone, so they have no verdict
    kind: SweepKind = "kernels"
    in_notebook: bool = False  # where its commands will be typed
    host: str = field(default_factory=platform.node)
    settings: SiteSettings = field(default_factory=SiteSettings)
    users: Sequence[str] = ()  # the only ones to look at
    kernelspecs: Sequence[str] = ()  # likewise, in lower case
    host_check: Report | None = None
    gpus: list[Gpu] = field(default_factory=list)  # with their holders, as we see them ourselves
    kernel_behind: dict[int, int] = field(default_factory=dict)  # a holder's pid: its kernel's
    not_python: set[int] = field(default_factory=set)  # pids of kernels, which have no magic

    @property
    def unit(self) -> str:
        """What is counted."""
        return "kernelspec" if self.kind in ("specs", "image") else "kernel"

    def covers_user(self, *names: str | None) -> bool:
        return not self.users or any(name in self.users for name in names)

    def covers_kernelspec(self, name: str | None) -> bool:
        return not self.kernelspecs or (name or "").lower() in self.kernelspecs

    def narrowing(self) -> list[str]:
        named = (("user", self.users), ("kernelspec", self.kernelspecs))
        whose = [f"the {noun} {listed(names, joint='or')}" for noun, names in named if names]
        return [f"The sweep was limited to {' and '.join(whose)}."] if whose else []

    def add(self, found: Report, **target: object) -> None:
        """`target` is what we know ourselves, such as `user`, and overrules the report."""
        found["target"] = found["target"] | map_strings(target, printable)
        self.reports.append(found)


def cpu_only(name: str) -> Report:
    """The row of a kernel that is known by its kernelspec's name to be meant for the CPU."""
    found = report.redacted(report.left_alone(f"the kernel '{name}'"), "", set())
    found["target"]["kernelspec"] = {"name": printable(name), "file": ""}
    return found


def unchecked(name: str, reason: str, pid: int | None = None) -> Report:
    """The row of a kernel or a server that could not be checked. Equal reasons form a group."""
    return report.redacted(report.unchecked(name, reason, pid), "", set())
