"""Starts the user's login shell bare, and brings back the environment that it ends up with."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..model import variables
from ..probe.runtime.workers import MAIN_WORKER
from . import prompt_hooks, rcfiles, shells
from .children import OWN_PYTHON, Children, scratch
from .shells import NAMES, Shell
from .tasks import run_task

if TYPE_CHECKING:
    from ..model.facts import LaunchRequest

_MAX_HANDOVERS = 3
# Everything goes through variables, because no way of quoting suits all shells.
_PREFIX = "JUPYTER_GPU_DOCTOR"
_REPORT = f'"${_PREFIX}_PYTHON" -I -S -c "${_PREFIX}_CODE" "${_PREFIX}_RESULT"'
_CODE = (
    "import os, sys, resource as r; "
    "words = [os.path.realpath(b'/proc/%d/exe' % os.getppid()), sys.argv[2].encode(), "
    "b'%a' % [[n, r.getrlimit(n)[0]] for n in (r.RLIMIT_STACK, r.RLIMIT_MEMLOCK, r.RLIMIT_AS)], "
    "*(name + b'=' + value for name, value in os.environb.items())]; "
    "open(sys.argv[1], 'wb').write(bytes(1).join([*words, b'', b'']))"  # two NULs end it
)
SETUP = f"{_PREFIX}_SETUP"
# A shell that took over unseen (see probe.tasks.launch) has lost our command, but does read its
# input. It gets no further than one line, which is repeated for rc files that prompt.
_TOOK_OVER = -1
_FOR_A_SUCCESSOR = f" unset HISTFILE savehist; {_REPORT} {_TOOK_OVER}; exit\n" * 20
# Bash trims its history file as soon as an rc file sets HISTFILESIZE.
_NO_HISTORY = {"HISTFILE": ""}


class ShellUnavailable(Exception):
    """The text says why."""


@dataclass(frozen=True)
class Stage:
    """One shell's part in the login. An rc file may hand over to another shell with exec."""

    shell: Shell
    env: dict[str, str] = field(repr=False)  # what it started with
    login: bool
    options: list[str] = field(default_factory=list, repr=False)  # those of that exec

    def files(self, final_env: Mapping[str, str]) -> list[str]:
        """The final environment says where the rc files were: one of them may move the rest."""
        return self.shell.startup_files(final_env, self.login) + self.skipped_bashrc()

    def skipped_bashrc(self) -> list[str]:
        """A desktop's terminal reads .bashrc even if the profile, and so a login, never does."""
        bashrc = os.path.join(self.env.get("HOME", "/"), ".bashrc")
        if self.shell.family != "bash" or not self.login or not os.path.isfile(bashrc):
            return []
        profiles = self.shell.startup_files(self.env, login=True)
        return [] if rcfiles.mention(profiles, self.env, "/.bashrc") else [bashrc]

    def launch(self, argv: list[str], setup: str | None, given: str = "") -> LaunchRequest:
        """`given` is its input where it is not watched."""
        env, path = {**self.env, **_NO_HISTORY, SETUP: setup or "", _PREFIX: "1"}, self.shell.path
        return {
            "program": path,
            "argv": argv,
            "env": env,
            "watch": True,
            "shells": NAMES,
            "input": given,
        }

    def may_hand_over(self) -> bool:
        """Whether one of its own rc files has a line such as `exec zsh`."""
        files = {*self.files(self.env), *self.shell.startup_files(self.env, login=False)}
        for line in (line for file in files for line in rcfiles.lines_of(file)):
            words = re.findall(r"\w+", line.partition("#")[0])
            command = words[words.index("exec") :] if "exec" in words else []
            if any(shells.is_shell(word) or word.endswith("SHELL") for word in command):
                return True
        return False


@dataclass(frozen=True)
class Login:
    env: dict[str, str] = field(repr=False)
    stages: list[Stage]
    setup: str | None = field(repr=False)
    setup_status: int = 0
    limits: list[list[int]] = field(default_factory=list)
    once: bool = False  # the rc files may not run a second time
    python_script: str | None = (
        None  # what `python` means there, where that has had its say in `env`
    )


LogIn = Callable[[Children, Mapping[str, str], str | None, float], Login]


class _Reported(NamedTuple):
    status: int  # of the command before it
    limits: list[list[int]]
    env: dict[str, str]


def log_in(
    children: Children,
    kernel_env: Mapping[str, str],
    setup: str | None,
    share: float,
    once: bool = False,
) -> Login:
    """With `once`, a shell that ends without a report is not started again."""
    if sys.platform == "win32":
        return _in_a_new_terminal(children, setup, share, once)
    stages = [_first_stage(children, kernel_env)]
    while len(stages) <= _MAX_HANDOVERS:
        stage = stages[-1]
        status = "$status" if stage.shell.family in ("fish", "csh") else "$?"
        lines = ['. "$HOME/.bashrc"'] if stage.skipped_bashrc() else []
        lines.append(prompt_hooks.SCRIPTS.get(stage.shell.family, ""))
        lines.append(f'eval "${SETUP}"' if setup else "true")
        lines.append(f"exec {_REPORT} {status}")  # a logout script might end the user's agents
        if stage.shell.family == "csh":  # it would rewrite its history file at the exec
            lines.insert(-2, "unset savehist")
        argv = stage.shell.argv("\n".join(lines), stage.login, stage.options)
        # Input goes only where a successor is likely: a prompt would take it for a password.
        given = _FOR_A_SUCCESSOR if once and stage.may_hand_over() else ""
        launch = stage.launch(argv, setup, given)
        # A login that several kernels share is in none of their folders.
        launch["env"][prompt_hooks.FOLDER] = "" if once else kernel_env.get("PWD", "")
        result = _ask(children, stage, launch, share)
        if result is None and not once:
            launch.update({"input": _FOR_A_SUCCESSOR, "watch": False})
            result = _ask(children, stage, launch, share)
        if result is None:
            break
        if isinstance(result, _Reported):
            return Login(result.env, stages, setup, result.status, result.limits, once)
        stages.append(result)
    culprit = "a start-up file or --setup" if setup else "a start-up file"
    raise ShellUnavailable(
        f"{stages[-1].shell.name} ended before it could report; {culprit} may call exit or exec"
    )


def _in_a_new_terminal(children: Children, setup: str | None, share: float, once: bool) -> Login:
    from .windows import terminal

    result = terminal.after(
        children, terminal.stored_variables(), setup or "", share, as_typed=True
    )
    if result is None:
        culprit = "its AutoRun command or --setup" if setup else "its AutoRun command"
        raise ShellUnavailable(f"cmd did not get to the end; {culprit} may hang or call exit")
    return Login(result[1], [], setup, result[0], once=once)


def _first_stage(children: Children, kernel_env: Mapping[str, str]) -> Stage:
    def look_up() -> Stage:
        shell = shells.login_shell(kernel_env)
        if shell is None:
            raise ShellUnavailable("this machine has no usable shell")
        return Stage(shell, shells.login_environment(kernel_env, shell), login=True)

    stage = children.read_in_time("the user's account", None, look_up)  # LDAP can hang too
    if stage is None:
        raise ShellUnavailable("looking up the user and the shell took too long")
    if not children.answers(stage.env.get("HOME", os.sep)):
        raise ShellUnavailable("the home folder gives no answer")
    return stage


def environment_after(
    children: Children, env: dict[str, str], script: str
) -> dict[str, str] | None:
    """What a bash script makes of an environment. None where it does not get to its end."""
    bash = shutil.which("bash", path=os.defpath) or shutil.which("bash")
    if bash is None:
        return None
    stage, argv = Stage(Shell(bash), env, login=False), [bash, "-c", f"{script}\nexec {_REPORT} 0"]
    with suppress(ShellUnavailable, OSError):
        if isinstance(result := _ask(children, stage, stage.launch(argv, None), 1.0), _Reported):
            return result.env
    return None


def through_python(children: Children, session: Login, python: str) -> Login | None:
    """As typing `python` leaves it, where that is a script which sets variables that matter."""
    # The others choose an interpreter and its packages, and the shell's side uses the kernel's.
    chooses = ("PATH", "PYTHON", "CONDA_PREFIX", "VIRTUAL_ENV")
    names = {name for name in variables.SHOWN if not name.startswith(chooses)}

    def sets_one() -> bool:
        scripts = filter(rcfiles.is_script, [python])
        return any(it.variable in names for it in rcfiles.settings(scripts, session.env, "shell"))

    if not children.read_in_time("the shell's python", False, sets_one):
        return None
    after = environment_after(children, session.env, f"{_PREFIX}_PYTHON={shlex.quote(python)}")
    if after is None:
        return None
    env = {name: value for name, value in session.env.items() if name not in names}
    env |= {name: value for name, value in after.items() if name in names}
    return replace(session, env=env, python_script=python) if env != session.env else None


def run_shell(
    children: Children, stage: Stage, launch: LaunchRequest, share: float
) -> Stage | None:
    """The shell that it was seen to hand over to."""
    home, seconds = stage.env.get("HOME"), children.left(share)
    answer = run_task(children, OWN_PYTHON, stage.env, home, "launch", launch, seconds)
    for failure in answer.failures:
        if failure["kind"] == "failure":
            raise ShellUnavailable(f"{stage.shell.path} could not be started ({failure['detail']})")
    if MAIN_WORKER not in answer.statuses:
        raise ShellUnavailable(
            f"{stage.shell.name} did not finish its start-up files in "
            f"{children.seconds * share:.0f} s"
        )
    if seen := answer.facts.get("successor"):
        login, options = shells.login_and_options(seen["argv"])
        return Stage(Shell(seen["program"]), _users_own(seen["environ"]), login, options)
    return None


def _users_own(environ: list[str]) -> dict[str, str]:
    pairs = (word.partition("=")[::2] for word in environ if not word.startswith(_PREFIX))
    return dict(pair for pair in pairs if pair not in _NO_HISTORY.items())


def _ask(
    children: Children, stage: Stage, launch: LaunchRequest, share: float
) -> _Reported | Stage | None:
    """Its report, or else the shell that took over."""
    with scratch(opened_by_path=True) as result:
        needs = {"PYTHON": sys.executable, "CODE": _CODE, "RESULT": result.path}
        launch["env"] |= {f"{_PREFIX}_{name}": value for name, value in needs.items()}
        if successor := run_shell(children, stage, launch, share):
            return successor
        report, is_whole, _ = os.fsdecode(result.read()).partition("\0\0")
    if not is_whole:
        return None
    words = report.split("\0")
    program, status, limits, env = words[0], int(words[1]), words[2], _users_own(words[3:])
    if status != _TOOK_OVER:
        return _Reported(status, json.loads(limits), env)
    return Stage(Shell(program), env, login=False) if shells.is_shell(program) else None


class SharedLogin:
    """A `login.LogIn` that logs in once for each home folder."""

    def __init__(self, known: dict[str, Any] | None = None) -> None:
        # As JSON, so that another process can carry on: a `Login`, or why there is none.
        self.known = known or {}
        self._lock = threading.Lock()

    def __call__(
        self, children: Children, env: Mapping[str, str], setup: str | None, share: float
    ) -> Login:
        home = env.get("HOME", "")
        with self._lock:
            if home not in self.known:
                try:
                    self.known[home] = asdict(log_in(children, env, setup, share, once=True))
                except ShellUnavailable as reason:
                    self.known[home] = str(reason)
        kept = self.known[home]
        if isinstance(kept, str):
            raise ShellUnavailable(kept)
        stages = [Stage(**it | {"shell": Shell(*it["shell"])}) for it in kept["stages"]]
        return Login(**kept | {"stages": stages})
