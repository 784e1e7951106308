"""`kernels`: every running kernel of this host, or with --specs every installed kernelspec."""

import getpass
import os
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

from .. import DoctorError
from ..host import as_owner, confinement, processes, servers, targets, trust
from ..host.children import Children
from ..host.confinement import Confinement
from ..host.trust import RootsFolders
from ..model import site
from ..model.options import Options
from ..model.redaction import home_shortener
from ..model.report import Report
from ..model.target import Process
from ..model.text import listed, printable
from ..model.variables import ON_WINDOWS
from ..probe.runtime.ownership import own_uid, user_name
from . import Sweep, cpu_only, delegated, holders, machine, received, unchecked
from .rounds import AFTER_A_HANG, HUNG_FOR, Round

_USERS_AT_ONCE = 4
_LONGEST_NAME = 100
_FOREVER = 7 * 86_400.0  # each kernel has a deadline of its own
_FROM_OUTSIDE = (
    "The{} kernels were checked from outside, so a setting that a cell has changed was not seen."
)
_YOURS = "Only your own kernels were looked for. Run this command as root to check everyone's."
_YOURS_ON_WINDOWS = "Only your own kernels were looked for, since Windows shows no others."
_NOT_THE_HOST = "No kernel was checked, so the GPU may or may not work. Add --host to check it."
_AS_ROOT = (
    "Root can open every device and file, so a kernel may work for root alone. "
    "Run this command as an ordinary user too."
)

Batches = dict[Confinement, list[int]]


def check_running(sweep: Sweep, options: Options, judge_host: bool = False) -> None:
    handed_over = delegated.portable(options)  # a bad snapshot is said once, and first
    is_root = trust.is_root()
    kernels, unreadable = processes.running_kernels(None if is_root else own_uid())
    kernels = [it for it in kernels if sweep.covers_user(user_name(it.uid), _hub_user(it))]
    sweep.not_python = {it.pid for it in kernels if not processes.python_program(it)}
    if unreadable:
        sweep.complete = False
        pids = ", ".join(map(str, unreadable))
        sweep.limits.append(
            f"Some processes are stuck in the system, and may be kernels. Their pids are {pids}."
        )
    if others := [it for it in kernels if it.pid != os.getpid()]:
        sweep.limits.append(_FROM_OUTSIDE.format("" if others == kernels else " other"))
    if not is_root:
        sweep.where = "under your account"
        sweep.limits.append(_YOURS_ON_WINDOWS if ON_WINDOWS else _YOURS)
    users: dict[int, Batches] = {}
    for kernel in kernels:
        if held := confinement.of_process(kernel.pid):
            users.setdefault(held.uid, {}).setdefault(held, []).append(kernel.pid)
    host = _Host(sweep, options, handed_over, kernels)
    own = users.pop(own_uid(), {})
    for held in [held for held in own if held.is_ours or not is_root]:
        host.check_here(held, own.pop(held))
    host.check_as_owners([batches for batches in (own, *users.values()) if batches])
    if not host.hung:
        machine.look(sweep, options, judge_host)
    elif judge_host:
        sweep.host_check = unchecked(machine.NOUN, AFTER_A_HANG)
    if not judge_host and all(found["target"].get("cpu_only") for found in sweep.reports):
        sweep.limits.append(_NOT_THE_HOST)


def _hub_user(kernel: Process) -> str | None:
    return (kernel.env or {}).get("JUPYTERHUB_USER")


def check_installed(sweep: Sweep, options: Options) -> None:
    server, shorten = servers.running_server(), home_shortener(os.path.expanduser("~"))
    choices = targets.installed_kernelspecs(server)
    closed = targets.unreadable_kernelspecs(server)
    if absent := {*sweep.kernelspecs} - {*choices, *(it.name for it in closed)}:
        others = f"the installed ones are {listed(sorted(choices), 20)}" if choices else "none is"
        raise DoctorError(f"No kernel named '{min(absent)}' is installed; {others}.")
    choices = {name: file for name, file in choices.items() if sweep.covers_kernelspec(name)}
    kernels, user = Round(options), None
    with suppress(OSError, KeyError):  # a uid may have no name
        user = getpass.getuser()
    for name, path, reason in closed:
        if name is None:
            sweep.complete = False
            sweep.limits.append(f"Kernelspecs may be missing, since {shorten(reason)}.")
        elif sweep.covers_kernelspec(name):
            found = unchecked(f"the kernel '{name}'", shorten(reason))
            found = cpu_only(name) if site.is_cpu_only(sweep.settings, name) else found
            sweep.add(found, user=user, kernelspec={"name": name, "file": shorten(path)})
    for done, (label, file) in enumerate(sorted(choices.items())):
        sweep.progress(f"Checked {done} of {len(choices)} kernelspecs; starting {label} ...")
        found = kernels.installed(label, file)
        checked_as = found["target"].get("user", user)
        sweep.add(found, user=checked_as, kernelspec={"name": label, "file": shorten(file)})
        if whose := found["target"].get("started_with"):
            sweep.limits.append(f"Each kernel was started for this check, with {whose}.")
    if not choices:
        sweep.complete = False  # an image with no kernel is not ready
    elif trust.is_root():
        sweep.limits.append(_AS_ROOT)


class _Host:
    def __init__(
        self, sweep: Sweep, options: Options, handed_over: dict[str, Any], kernels: list[Process]
    ) -> None:
        self._sweep, self._options, self._handed_over = sweep, options, handed_over
        self._total, self._roots = len(kernels), RootsFolders(sweep.settings.get("trusted", ()))
        self._hub_users = {it.pid: _hub_user(it) for it in kernels}
        self._own = Round(options, kernelspecs=sweep.kernelspecs)
        self._hung, self._answered = threading.Event(), threading.Event()
        self._show_progress()

    @property
    def hung(self) -> bool:
        return self._hung.is_set()

    def _show_progress(self) -> None:
        self._sweep.progress(f"Checked {len(self._sweep.reports)} of {self._total} kernels ...")

    def _add(self, found: Report | None, pid: int, held: Confinement) -> None:
        if found:
            user, at_the_hub = user_name(held.uid), self._hub_users[pid]
            if at_the_hub and at_the_hub != user:
                found["target"]["hub_user"] = printable(at_the_hub[:_LONGEST_NAME])
            self._sweep.add(found, pid=pid, user=user, gpu_mebibytes=holders.held_by(found))
        self._show_progress()

    def _stop_probing(self, held: Confinement) -> None:
        if not self._hung.is_set():
            self._hung.set()
            self._sweep.limits.append(HUNG_FOR.format(user_name(held.uid)))

    def check_here(self, held: Confinement, pids: list[int]) -> None:
        # Some hubs run every server under one account.
        ours = (None, os.environ.get("JUPYTERHUB_USER"), user_name(held.uid))
        above_us = processes.lineage(os.getpid())
        for pid in pids:
            is_own = self._hub_users[pid] in ours
            if (found := self._own.running(pid, is_own)) and is_own:
                found["target"].update({"own": True, "current": pid in above_us})
            self._add(found, pid, held)
        if self._own.hung:
            self._stop_probing(held)
        elif self._own.driver_answered:
            self._answered.set()

    def check_as_owners(self, users: list[Batches]) -> None:
        """One at a time until the driver has answered, so that a hang leaves one probe stuck."""
        with Children(_FOREVER) as children:
            running: set[Future[None]] = set()
            while users or running:
                while users and len(running) < (_USERS_AT_ONCE if self._answered.is_set() else 1):
                    running.add(children.meanwhile(self._check_user, children, users.pop(0)))
                done, running = wait(running, 0.05, FIRST_COMPLETED)
                for future in done:
                    future.result()

    def _check_user(self, children: Children, batches: Batches) -> None:
        logins: dict[object, dict[str, Any]] = {}
        for held, pids in batches.items():
            waiting = {confinement.inner_pid(pid): pid for pid in pids}
            reason = AFTER_A_HANG
            if not self._hung.is_set():
                reason = self._delegate(children, held, waiting, logins.setdefault(held.place, {}))
            for pid in waiting.values() if children.left() else ():
                if confinement.of_process(pid):
                    self._add(delegated.refused(pid, reason), pid, held)

    def _delegate(
        self, children: Children, held: Confinement, waiting: dict[int, int], logins: dict[str, Any]
    ) -> str:
        """Takes kernels out of `waiting` as they are reported, and says why any are left."""
        hung_here = False

        def hear(event: list[Any]) -> bool:
            nonlocal hung_here
            match event:
                case ["logins", dict(known)]:
                    logins.clear()
                    logins.update(known)
                case ["driver", "hung"]:
                    hung_here = True
                    self._stop_probing(held)
                case ["driver", "answered"]:
                    self._answered.set()
                case ["report", int(inner), answer] if inner in waiting:
                    pid = waiting.pop(inner)
                    self._add(self._report(answer, pid, held), pid, held)
                    if self._hung.is_set() and not hung_here:
                        raise as_owner.Stop
                    return True
            return False

        request = {**self._handed_over, "job": "sweep", "pids": [*waiting], "logins": logins}
        request["kernelspecs"] = self._sweep.kernelspecs
        patience = delegated.patience(self._options)
        first = next(filter(confinement.of_process, waiting.values()), 0)  # of those that still run
        try:
            as_owner.run(children, first, held, request, patience, hear)
        except as_owner.Failed as reason:
            return str(reason)
        return AFTER_A_HANG if self._hung.is_set() else as_owner.NO_ANSWER

    def _report(self, answer: Any, pid: int, held: Confinement) -> Report | None:
        if answer is None and (self._sweep.kernelspecs or not confinement.of_process(pid)):
            return None  # it is of another kernelspec, or has ended
        try:
            return delegated.vetted(answer, held, self._handed_over, self._roots)
        except received.Rubbish as reason:
            return unchecked(f"kernel {pid}", str(reason), pid)
