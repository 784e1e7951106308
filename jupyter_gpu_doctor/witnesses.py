"""Looks at the login shell, and at what the server that started the kernel hands out."""

from __future__ import annotations

import shutil
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from . import variables
from .collect import login, trust
from .probe import names
from .witness import Witness

if TYPE_CHECKING:
    from .facts.side import Side
    from .observation import Observer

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
        session = replace(session, env={**session.env, variables.MASK: target.grant})
    side = observer.fresh(session.env, find_python=True)
    python = cast(dict[str, Any], side).pop("python_on_path", "")
    if python == "":  # the probe did not get that far
        python = children.read("the shell's PATH", None, partial(_python_on, session.env))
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
    if not target.under_a_server or (alike and not any(map(names.is_gpu_library, target.mapped))):
        return None
    return observer.fresh(env)
