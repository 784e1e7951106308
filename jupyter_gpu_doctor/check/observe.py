"""Asks the probe about a kernel, a shell or an experiment, through one target's interpreter."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from .. import DoctorError
from ..host import login, shells, targets, trust
from ..host.children import OWN_PYTHON, Children, Scratch
from ..host.login import LogIn, Login
from ..host.tasks import PythonTooOld, run_task
from ..model import variables
from ..model.options import NO_FRAMEWORK, Options
from ..model.target import Target, Witness
from ..probe import vendors
from ..probe.loaders import load_cache
from ..probe.loaders.searching import ADDED_FOLDERS
from ..probe.runtime import files
from ..probe.runtime.steps import Action
from . import intent

if TYPE_CHECKING:
    from ..model.facts import (
        ObserveRequest,
        Places,
        ReachRequest,
        Side,
        Step,
        Survey,
        SurveyRequest,
    )

    # Gives a side that another check of the sweep has seen, or else takes the look.
    Sharing = Callable[["Observer", Mapping[str, str], bool, Callable[[], Side]], Side]

# Shares of the time. By the first the rc files must have run, and by the second every side must
# have been observed. The rest is for experiments.
_SHELL_STARTED, _OBSERVED = 0.6, 0.8
_BUSY_STARTING = 0.15  # seconds in which any other work would take a core from the probes
SHELL = variables.TERMINAL


class Observer:
    """All that lies between a check and the probe."""

    def __init__(
        self,
        children: Children,
        target: Target,
        options: Options,
        cache: Scratch | None = None,
        vendor: str | None = None,
        in_a_sweep: bool = False,
    ) -> None:
        """`cache` is for `probe.loaders.load_cache`."""
        self.children, self.options, self._cache = children, options, cache
        # An image will run elsewhere, so only its builds tell which maker it is for.
        vendor = vendor or (vendors.DEFAULT if options.image else vendors.of_this_machine()).name
        self.target = replace(target, vendor_name=vendor)
        self.in_a_sweep = in_a_sweep
        self.sharing: Sharing | None = None
        self._needs = [self._program(name) for name in options.needs]
        self.last_error = intent.last_error(self.target)
        self.wanted = intent.wanted(self.target, self.last_error)
        self.wanted["holders"] |= in_a_sweep

    def _program(self, name: str) -> str:
        def look() -> str:
            path = os.path.expanduser(name)
            if not os.path.exists(path):
                path = shutil.which(name, path=self.target.env.get("PATH")) or path
            return os.path.abspath(path)

        reason = "the working directory is gone"
        with suppress(FileNotFoundError):
            if path := self.children.read_in_time(name, None, look):
                return path
            reason = "a folder gives no answer"
        raise DoctorError(f"--needs cannot find {name}: {reason}.")

    def for_vendor(self, name: str) -> Observer:
        return Observer(self.children, self.target, self.options, None, name, self.in_a_sweep)

    def kernel(self, share: float = 1.0) -> Side:
        """As the running kernel stands, with what it has loaded."""
        try:
            side = self._observe(self.target.effective_env, share, is_kernel=True)
        finally:
            if self._load_cache():
                os.write(self._load_cache()[0], load_cache.NO_MORE)
        inside, failures = self.target.inside, side["failures"]
        if any(f["kind"] == "hang" and f["step"]["action"] != Action.CALL_DRIVER for f in failures):
            self._find_silent_folders()
        if inside and inside["compute"]:
            # Once CUDA has started, the kernel keeps its GPUs, whatever becomes of the mask.
            side["compute"] = inside["compute"]
            for framework in side["frameworks"] if self.target.vendor.driver_versions else ():
                if framework["imported"] and framework["compute"]:
                    framework["compute"] = inside["compute"]
            side["failures"] = [failure for failure in failures if failure["worker"] != "compute"]
        return side

    def fresh(self, env: Mapping[str, str], share: float = 1.0, find_python: bool = False) -> Side:
        """A new process of the kernel's interpreter."""
        look = partial(self._observe, env, share, False, find_python)
        return self.sharing(self, env, find_python, look) if self.sharing else look()

    def _observe(
        self, env: Mapping[str, str], share: float, is_kernel: bool, find_python: bool = False
    ) -> Side:
        children, target, inside = self.children, self.target, self.target.inside
        # A cell's sys.path goes with the variables that the kernel started with.
        settings = [name for name in variables.SHOWN if name.startswith("PYTHON")]
        same_path = all(env.get(name) == target.exec_env.get(name) for name in settings)
        request: ObserveRequest = {
            "vendor": target.vendor_name,
            "framework": NO_FRAMEWORK if target.stand_in else self.options.framework,
            "path": inside["path"] if inside and same_path else [],
            "modules": inside["modules"] if inside else None,
            "wanted": self.wanted,
            "same_modules": same_path,
            "mapped": target.mapped,
            "is_kernel": is_kernel,
            "may_import": not (self.in_a_sweep or self.options.image),
            "kernel_pid": target.pid,
            "needs": self._needs,
            "find_python": find_python,
            "image": self.options.image,
            "load_cache": self._load_cache(),
            # A program that the notebook starts does get what a cell has set.
            "child_library_path": (target.env if is_kernel else env).get(variables.LIBRARY_PATH),
        }
        side = blank_side(env, target.vendor_name)
        if self.options.image:
            side["image"] = True
        # From elsewhere, relative entries would mean other folders.
        relative = not all(map(os.path.isabs, variables.library_path(env)))
        if relative and target.cwd and not children.answers(target.cwd):
            step: Step = {"action": Action.OTHER, "subject": "the working directory"}
            side["failures"] = [
                {"worker": "interpreter", "kind": "hang", "step": step, "detail": ""}
            ]
            return side
        python, cwd, seconds = self._python(), target.cwd, children.left(share)
        own = inside["live_search"] if inside else target.added_folders
        if own and sys.platform == "win32":  # a new kernel would add these again
            added = [*variables.entries(ADDED_FOLDERS, env.get(ADDED_FOLDERS)), *own]
            env = {**env, ADDED_FOLDERS: os.pathsep.join(added)}
        try:
            answer = run_task(children, python, env, cwd, "observe", request, seconds, {**side})
        except PythonTooOld:
            self.target = targets.with_stand_in(target, "its Python is older than 3.7")
            return self._observe(env, share, is_kernel, find_python)
        return cast("Side", {**answer.facts, "failures": answer.failures})

    def _load_cache(self) -> Sequence[int]:
        if self._cache is None or self._cache.file.closed:
            return ()
        return self._cache.file.fileno(), os.fstat(self._cache.file.fileno()).st_ino

    def _python(self) -> list[str]:
        """A new Python looks for packages in the home, where the kernel may have none."""
        python, inside, home = self.target.python, self.target.inside, self.target.home
        needs_home = not inside or any(folder.startswith(home) for folder in inside["path"])
        return [*python, "-s"] if home in self.children.silent and not needs_home else python

    def _find_silent_folders(self) -> None:
        """After a hang: adds to `children.silent` those of the kernel's that give no answer."""
        target, env = self.target, self.target.effective_env
        searched = (variables.LIBRARY_PATH, "PYTHONPATH", *variables.TOOLKIT_HOMES)
        folders = [entry for name in searched for entry in env.get(name, "").split(os.pathsep)]
        folders += target.inside["path"] if target.inside else []
        folders += map(os.path.dirname, target.mapped)
        request: ReachRequest = {"folders": list(filter(os.path.isabs, folders))}
        run_task(self.children, OWN_PYTHON, {}, None, "survey.reach", request, self.children.left())

    def survey(self, names: Sequence[str], places: Places, named: Places) -> Survey | None:
        children, vendor, users = self.children, self.target.vendor_name, trust.users()
        request: SurveyRequest = {
            "vendor": vendor,
            "names": names,
            "places": places,
            "named": named,
            "users": users,
            "trusted": self.options.settings.get("trusted", []),
        }
        env = {"HOME": self.target.home, "PATH": os.defpath}
        if variables.ON_WINDOWS:  # where variables name the well-known folders
            env = shells.bare_environment(env)
        seconds = min(children.left(), children.seconds / 4)
        answer = run_task(children, OWN_PYTHON, env, None, "survey", request, seconds)
        return answer.facts.get("survey")


def blank_side(env: Mapping[str, str], vendor: str) -> Side:
    entries = variables.library_path(env)
    return {
        "platform": sys.platform,
        "vendor": vendor,
        "interpreter": None,
        "variables": variables.shown(env),
        "library_path": [{"text": text, "dead": None, "unexpanded": False} for text in entries],
        "search_order": [],
        "compute_libraries": None,
        "monitor_libraries": None,
        "compute": None,
        "monitor": None,
        "frameworks": [],
        "unlinked": [],
        "host": None,
        "failures": [],
    }


def of_kernel(observer: Observer) -> Side:
    """Raises where what the user asked for is not there."""
    side = observer.kernel(_OBSERVED)
    target, interpreter, failures = observer.target, side["interpreter"], side["failures"]
    if not interpreter and target.kind == "python" and failures[0]["kind"] == "failure":
        raise DoctorError(f"{target.noun} does not run as Python: {failures[0]['detail']}.")
    framework = observer.options.framework
    asked_for = framework not in (None, NO_FRAMEWORK) and not target.stand_in
    if asked_for and interpreter and not side["frameworks"] and not failures:
        raise DoctorError(f"{framework} is not installed for {interpreter['executable']}.")
    for program in side.get("programs", ()):
        if program["error"]:
            raise DoctorError(f"--needs cannot judge {program['path']}: {program['error']}.")
    return side


class Runs(NamedTuple):
    """The probes of the first step, each on a thread."""

    kernel: Future[Side]
    shell: Future[tuple[Witness, Login | None]] | None
    server: Future[Side | None] | None


def start(observer: Observer, kernel_only: bool) -> Runs:
    """Returns once they are well under way."""
    meanwhile, logs_in = observer.children.meanwhile, observer.options.logs_in and not kernel_only
    kernel = meanwhile(of_kernel, observer)
    shell = meanwhile(of_shell, observer, login.log_in) if logs_in else None
    server = None if kernel_only else meanwhile(_of_server, observer)
    wait([kernel], _BUSY_STARTING)
    return Runs(kernel, shell, server)


def of_shell(observer: Observer, log_in: LogIn) -> tuple[Witness, Login | None]:
    children, target = observer.children, observer.target
    if not children.answers(target.home):
        return Witness(SHELL, unavailable="the home folder gives no answer"), None
    if trust.outsider_at_home(target.home):
        return Witness(
            SHELL, unavailable="root does not run another user's shell start-up files"
        ), None
    try:
        env = {**target.exec_env, "PWD": target.cwd or ""}
        session = log_in(children, env, observer.options.shell_setup, _SHELL_STARTED)
    except (login.ShellUnavailable, OSError) as error:
        return Witness(SHELL, unavailable=getattr(error, "strerror", None) or str(error)), None
    granted = target.grants
    session = replace(session, env=session.env | granted)
    if variables.ON_WINDOWS:
        return _of_a_new_terminal(observer, session)
    side = observer.fresh(session.env, _OBSERVED, find_python=True)
    python = cast(dict[str, Any], side).pop("python_on_path", "")
    if python == "":  # the probe did not get that far
        find = partial(shutil.which, path=session.env.get("PATH", ""))
        python = children.read_in_time(
            "the shell's PATH", None, lambda: find("python") or find("python3")
        )
    if python and (typed := login.through_python(children, session, python)):
        session = replace(typed, env=typed.env | granted)
        side = observer.fresh(session.env, _OBSERVED)
    return _witness(observer, session, side, python), session


def _of_a_new_terminal(observer: Observer, session: Login) -> tuple[Witness, Login]:
    """Nobody uses a conda environment there without activating it, as its shortcut does."""
    from ..host import trace

    children, prefix = observer.children, files.prefix_of(observer.target.python[0])
    paths = (os.path.join(entry, "python.exe") for entry in variables.library_path(session.env))
    # The Store's folder holds a link that only offers to install Python.
    found = (path for path in paths if "WindowsApps" not in path and os.path.isfile(path))
    python = children.read_in_time("the terminal's PATH", None, lambda: next(found, None))
    if not session.setup:
        session = replace(session, env=trace.activated_on_windows(children, prefix, session.env))
    return _witness(observer, session, observer.fresh(session.env, _OBSERVED), python), session


def _witness(observer: Observer, session: Login, side: Side, python: str | None) -> Witness:
    status = session.setup_status
    whose = "--setup" if observer.options.setup else "site's setup"
    how = "was not found, or calls one that was not" if status == 127 else "failed"
    remark = f"The {whose} command {how} (exit status {status})." if status else None
    return Witness(SHELL, side, python=python, remark=remark)


def _of_server(observer: Observer) -> Side | None:
    """The kernel's interpreter in the server's environment. None where that changes nothing."""
    target = observer.target
    env = target.inherited_env
    alike = variables.shown(env) == variables.shown(target.effective_env)
    if not target.under_a_server or (alike and not any(map(vendors.is_gpu_library, target.mapped))):
        return None
    return observer.fresh(env, _OBSERVED)
