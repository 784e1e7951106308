"""Asks the probe about a kernel, a shell or an experiment, through one target's interpreter."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

from .. import DoctorError
from ..host import login, targets, trust
from ..host.children import OWN_PYTHON, Children, Scratch
from ..host.tasks import PythonTooOld, failure_of, run_task
from ..model import variables
from ..model.case import Witness
from ..model.facts import Deep, Places, Side, SmokeTest, Step, Survey
from ..model.options import NO_FRAMEWORK, Options
from ..model.redaction import hider
from ..model.target import Target
from ..model.text import listed
from ..probe import vendors
from ..probe.loaders import load_cache
from ..probe.packages import PACKAGES
from ..probe.runtime.steps import Action, worded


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


class Prober(NamedTuple):
    """Observes environments through one target's interpreter."""

    children: Children
    target: Target
    framework: str | None
    needs: Sequence[str] = ()
    find_python: bool = False  # add what `python` means on PATH, as the fact `python_on_path`
    load_cache: Scratch | None = None

    def kernel(self, share: float = 1.0) -> Side:
        """As the running kernel stands, with what it has loaded."""
        return self._observe(self.target.effective_env, share, preload=True, own_path=True)

    def fresh(self, env: Mapping[str, str], share: float = 1.0) -> Side:
        """A new process of the kernel's interpreter. A cell's sys.path goes with its variables."""
        settings = [name for name in variables.SHOWN if name.startswith("PYTHON")]
        own_path = all(env.get(name) == self.target.exec_env.get(name) for name in settings)
        return self._observe(env, share, preload=False, own_path=own_path)

    def _observe(self, env: Mapping[str, str], share: float, preload: bool, own_path: bool) -> Side:
        target, inside = self.target, self.target.inside
        request = {
            "task": "observe",
            "vendor": target.vendor_name,
            "framework": self.framework,
            "path": inside["path"] if inside and own_path else None,
            "modules": inside["modules"] if inside else None,
            "same_modules": own_path,
            "mapped": target.mapped,
            "preload": target.mapped if preload else [],
            "is_kernel": preload,
            "kernel_pid": target.pid,
            "needs": self.needs,
            "find_python": self.find_python,
            "load_cache": self._load_cache(),
            # A program that the notebook starts does get what a cell has set.
            "child_library_path": (target.env if preload else env).get(variables.LIBRARY_PATH),
        }
        blank = dict(blank_side(env, target.vendor_name))
        entries = variables.library_path(env)
        relative = not all(map(os.path.isabs, entries))  # from elsewhere they mean other folders
        if relative and target.cwd and not self.children.answers(target.cwd):
            failure = failure_of(
                "interpreter",
                "hang",
                {"action": Action.OTHER, "subject": "the working directory"},
                "",
            )
            return cast("Side", {**blank, "failures": [failure]})
        seconds = self.children.left(share)
        answer = run_task(self.children, self._python(), env, target.cwd, request, seconds, blank)
        return cast("Side", {**answer.facts, "failures": answer.failures})

    def _load_cache(self) -> tuple[int, int] | None:
        if self.load_cache is None or self.load_cache.file.closed:
            return None
        descriptor = self.load_cache.file.fileno()
        return descriptor, os.fstat(descriptor).st_ino

    def _python(self) -> list[str]:
        """A new Python looks for packages in the home, where the kernel may have none."""
        target = self.target
        if target.inside and target.home in self.children.silent:
            at_home = [folder for folder in target.inside["path"] if folder.startswith(target.home)]
            return [*target.python, *["-s"] * (not at_home)]
        return target.python

    def find_silent_folders(self) -> None:
        """After a hang: adds to `children.silent` those of the kernel's that give no answer."""
        target, env = self.target, self.target.effective_env
        searched = (variables.LIBRARY_PATH, "PYTHONPATH", *variables.TOOLKIT_HOMES)
        folders = [entry for name in searched for entry in env.get(name, "").split(os.pathsep)]
        folders += target.inside["path"] if target.inside else []
        folders += map(os.path.dirname, target.mapped)
        request = {"task": "survey.reach", "folders": list(filter(os.path.isabs, folders))}
        run_task(self.children, OWN_PYTHON, {}, None, request, self.children.left())

    def survey(self, names: Sequence[str], places: Places, named: Places) -> Survey | None:
        """`named` are the places that the target's own environment, shell or ancestors name."""
        from ..host import trust

        request = {"names": names, "places": places, "named": named, "users": trust.users()}
        env = {"HOME": self.target.home, "PATH": os.defpath}
        seconds = min(self.children.left(), self.children.seconds / 4)
        answer = run_task(
            self.children,
            OWN_PYTHON,
            env,
            None,
            {"task": "survey", "vendor": self.target.vendor_name, **request},
            seconds,
        )
        return answer.facts.get("survey")


_OBSERVED = 0.8  # the share of the time by which this must be over. The rest is for experiments.


def validate(options: Options) -> None:
    if options.framework in (None, NO_FRAMEWORK):
        return
    known = [framework.name for framework in PACKAGES]
    if options.framework not in known:
        choices = listed([*known, NO_FRAMEWORK], joint="or")
        raise DoctorError(f"--framework takes {choices}, not '{options.framework}'.")


class Observer(NamedTuple):
    children: Children
    target: Target
    options: Options
    load_cache: Scratch | None = None  # see `probe.load_cache`

    def kernel(self) -> tuple[Prober, Side]:
        try:
            prober, side = self._observe(None, find_python=False)
        finally:
            if self.load_cache and not self.load_cache.file.closed:
                os.write(self.load_cache.file.fileno(), load_cache.NO_MORE)
        target, interpreter, failures = self.target, side["interpreter"], side["failures"]
        if not interpreter and target.kind == "python" and failures[0]["kind"] == "failure":
            raise DoctorError(f"{target.noun} does not run as Python: {failures[0]['detail']}.")
        asked_for = prober.framework not in (None, NO_FRAMEWORK)
        if asked_for and interpreter and not side["frameworks"] and not failures:
            python = interpreter["executable"]
            raise DoctorError(f"{prober.framework} is not installed for {python}.")
        for program in side.get("programs", ()):
            if program["error"]:
                raise DoctorError(f"--needs cannot judge {program['path']}: {program['error']}.")
        if any(d["kind"] == "hang" and d["step"]["action"] != Action.CALL_DRIVER for d in failures):
            prober.find_silent_folders()
        if target.inside and target.inside["compute"]:
            # Once CUDA has started, the kernel keeps its GPUs, whatever becomes of the mask.
            side["compute"] = target.inside["compute"]
            side["failures"] = [failure for failure in failures if failure["worker"] != "compute"]
        return prober, side

    def fresh(self, env: dict[str, str], find_python: bool = False) -> Side:
        return self._observe(env, find_python)[1]

    def _observe(self, env: dict[str, str] | None, find_python: bool) -> tuple[Prober, Side]:
        framework = NO_FRAMEWORK if self.target.stand_in else self.options.framework
        needs = [self._program(name) for name in self.options.needs]
        prober = Prober(self.children, self.target, framework, needs, find_python, self.load_cache)
        try:
            return prober, prober.kernel(_OBSERVED) if env is None else prober.fresh(env, _OBSERVED)
        except PythonTooOld:
            older = targets.with_stand_in(self.target, "its Python is older than 3.7")
            return self._replace(target=older)._observe(env, find_python)

    def _program(self, name: str) -> str:
        try:
            path = self.children.read_in_time(name, None, partial(_found, name, self.target))
        except FileNotFoundError:
            raise DoctorError(
                f"--needs cannot find {name}: the working directory is gone."
            ) from None
        if path is None:
            raise DoctorError(f"--needs cannot find {name}: a folder gives no answer.")
        return path


def _found(name: str, target: Target) -> str:
    path = os.path.expanduser(name)
    if not os.path.exists(path):
        path = shutil.which(name, path=target.env.get("PATH")) or path
    return os.path.abspath(path)


_SHELL_STARTED = 0.6  # the share of the time by which the rc files must have run
_SHELL = "login shell"
SILENT_SHELL = Witness(_SHELL, unavailable="one of its files gives no answer")


def of_shell(
    observer: Observer, log_in: login.LogIn = login.log_in
) -> tuple[Witness, login.Login | None]:
    children, target = observer.children, observer.target
    if not children.answers(target.home):
        return Witness(_SHELL, unavailable="the home folder gives no answer"), None
    if trust.outsider_at_home(target.home):
        return Witness(_SHELL, unavailable="root does not run another user's rc files"), None
    try:
        session = log_in(children, target.exec_env, observer.options.setup, _SHELL_STARTED)
    except login.ShellUnavailable as reason:
        return Witness(_SHELL, unavailable=str(reason)), None
    except OSError as error:
        return Witness(_SHELL, unavailable=error.strerror or str(error)), None
    if target.grant is not None:
        session = replace(session, env={**session.env, target.vendor.mask: target.grant})
    side = observer.fresh(session.env, find_python=True)
    python = cast(dict[str, Any], side).pop("python_on_path", "")
    if python == "":  # the probe did not get that far
        python = children.read_in_time("the shell's PATH", None, partial(_python_on, session.env))
    status = session.setup_status
    remark = f"The --setup command failed with status {status}." if status else None
    return Witness(_SHELL, side, python=python, remark=remark), session


def _python_on(env: dict[str, str]) -> str | None:
    path = env.get("PATH", "")
    return shutil.which("python", path=path) or shutil.which("python3", path=path)


def of_server(observer: Observer) -> Side | None:
    """The kernel's interpreter in the server's environment. None where that changes nothing."""
    target = observer.target
    env = target.inherited_env
    alike = variables.shown(env) == variables.shown(target.effective_env)
    if not target.under_a_server or (alike and not any(map(vendors.is_gpu_library, target.mapped))):
        return None
    return observer.fresh(env)


Progress = Callable[[str], None]


def run_smoke_tests(
    children: Children,
    target: Target,
    side: Side,
    names: Sequence[str],
    env: Mapping[str, str],
    limits: Sequence[Sequence[int]] | None,
    progress: Progress,
) -> Deep:
    """`limits` are the shell's. Without them this is the kernel's side."""
    own = limits is None
    request = {
        "task": "smoke_test",
        "vendor": target.vendor_name,
        "limits": limits or [],
        "preload": target.mapped if own else [],
        "path": target.inside["path"] if target.inside and own else None,
    }
    deep: Deep = {"smoke_tests": [], "limits": {}}
    hide = hider(variables.secrets(env) | target.secrets)
    installed = {f["name"] for f in side["frameworks"] if f["build"] in ("gpu", "unreadable")}
    for name in ["", *(name for name in names if name in installed)]:
        steps: list[Step] = [{"action": Action.START, "subject": ""}]

        def heard(step: Step, steps: list[Step] = steps) -> None:
            steps.append(step)
            if step["action"] == Action.RUN_PACKAGE:
                progress(worded(step))

        progress(f"trying {name}" if name else "creating a context through the driver")
        task = {**request, "name": name}
        seconds = children.left(0.6 if own else 1.0)
        answer = run_task(children, target.python, env, target.cwd, task, seconds, on_step=heard)
        smoke_test = _smoke_test(name, steps[-1], answer.facts)
        for failure in answer.failures:
            kind: Any = "error" if failure["kind"] == "failure" else failure["kind"]
            smoke_test["outcome"], smoke_test["step"] = kind, failure["step"]
            smoke_test["detail"] = failure["detail"] or None
        if smoke_test["outcome"] == "error" and smoke_test["detail"]:
            smoke_test["detail"] = _shortened(hide(smoke_test["detail"]))
        deep["smoke_tests"].append(smoke_test)
        deep["limits"] = answer.facts.get("limits", deep["limits"])
        if not name and smoke_test["outcome"] != "ok" and side["compute"]:
            break
    return deep


def _shortened(error: str) -> str:
    return error if len(error) < 900 else f"{error[:300]} ... {error[-600:]}"


def _smoke_test(name: str, step: Step, facts: dict[str, Any]) -> SmokeTest:
    return {
        "name": name,
        "step": step,
        "outcome": "error" if facts.get("error") else "ok",
        "detail": facts.get("error"),
        "code": facts.get("code"),
        "native_library": facts.get("native_library"),
        "python_stack": facts.get("python_stack", []),
    }
