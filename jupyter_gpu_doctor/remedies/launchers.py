"""What started Jupyter, why the shell's settings do not reach it, and how to give it some."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..model.finding import Advice
from ..model.target import Process, Target
from ..model.variables import MASKS
from . import launch_settings as settings
from . import sites
from .launch_settings import Values, exports

_SHELLS = re.compile(r"-?(bash|zsh|fish|t?csh|dash|ksh|sh)")
_JOB_HABITS = {
    "Slurm": "It has the variables of the shell that submitted it, as they were then,",
    "PBS": "It has none of the submitting shell's variables without `qsub -V`,",
    "LSF": "It has the variables of the shell that submitted it, as they were then,",
    "SGE": "It has none of the submitting shell's variables without `qsub -V`,",
}


class Launcher(NamedTuple):
    name: str
    habit: str  # a sentence: why a shell's settings are not there
    configure: Callable[[Values], Advice]


def recognise(target: Target) -> Launcher | None:
    """The last thing that shaped the environment on its way to the kernel."""
    for detect in _NEAREST_FIRST:
        if launcher := detect(target):
            keep_grant = partial(_without_the_mask, launcher.configure)
            return launcher._replace(configure=keep_grant) if target.scheduler else launcher
    return None


def _without_the_mask(configure: Callable[[Values], Advice], values: Values) -> Advice:
    rest = {name: value for name, value in values.items() if name not in MASKS}
    return configure(rest) if rest else Advice("Leave the choice of GPUs to the scheduler.")


def _ancestor(target: Target, pattern: str) -> Process | None:
    return next((p for p in target.ancestors if re.fullmatch(pattern, p.name)), None)


def _trial_service(target: Target) -> Launcher | None:
    if not target.as_service:
        return None
    return Launcher(
        "a service",
        "It was started as systemd or a hub would start it, and they read no rc file.",
        lambda values: Advice(
            "Or add this to the service's unit file:", settings.unit_lines(values)
        ),
    )


def _hosted(target: Target) -> Launcher | None:
    name = sites.hosted(target)
    if not name:
        return None
    habit = f"{name} starts the kernel with its own variables, and reads no rc file."
    return Launcher(name, habit, partial(settings.for_hosted, name))


def _systemd(target: Target) -> Launcher | None:
    if not sites.is_systemd(target):
        return None
    unit = f" ({target.unit})" if target.unit else ""
    return Launcher(
        f"systemd{unit}",
        f"systemd started Jupyter{unit} and reads no rc file.",
        lambda values: settings.in_unit(
            target, settings.unit_lines(values), "For every kernel, run"
        ),
    )


def _hub(target: Target) -> Launcher | None:
    spawner = sites.spawner(target)
    if not spawner:
        return None
    return Launcher(
        "JupyterHub",
        f"JupyterHub's {spawner} started this server, "
        "and passes on only the variables it is told to.",
        partial(settings.for_spawner, target),
    )


def _sudo(target: Target) -> Launcher | None:
    if not _ancestor(target, "sudo") or _terminal(target, up_to="sudo"):
        return None
    habit = "Jupyter was started through sudo, which drops every LD_ variable."
    if "NB_USER" in target.exec_env and target.container:
        text = (
            "For every kernel, use a Jupyter Docker Stacks image from August 2023 or later, or do "
            "not start the container as root. Or set it after sudo, in the container's command:"
        )
        start = "start.sh"
    else:
        text = "For every kernel, start Jupyter without sudo, or set it after sudo:"
        start = "sudo -u USER"
    return Launcher(
        "sudo",
        habit,
        lambda values: Advice(text, [f"{start} {settings.env_command(values)} jupyter lab"]),
    )


def _editor(target: Target) -> Launcher | None:
    in_terminal = target.exec_env.get("TERM_PROGRAM") == "vscode" and _terminal(target)
    if in_terminal or not any(name.startswith("VSCODE_") for name in target.exec_env):
        return None
    text = "In VS Code, put this in the workspace's .env file and restart the kernel:"
    return Launcher(
        "VS Code",
        "VS Code started this kernel, with the environment that it had when it was opened.",
        lambda values: settings.in_a_file(
            text, values, "the workspace's .env file, or the shell that opens VS Code"
        ),
    )


def _ondemand(target: Target) -> Launcher | None:
    if not sites.is_ondemand(target):
        return None
    return Launcher(
        "Open OnDemand",
        "Open OnDemand started Jupyter from its app's script, which chooses its own modules.",
        lambda values: Advice(
            "Put this in the form's field for environment setup, if it has one. For every user, "
            "the admin puts it in the app's template/script.sh.erb, before Jupyter starts:",
            exports(values),
        ),
    )


def _scheduler(target: Target) -> Launcher | None:
    if not target.scheduler:
        return None
    return Launcher(
        target.scheduler,
        f"Jupyter runs in a {target.scheduler} job. {_JOB_HABITS[target.scheduler]} "
        "and its script reads no interactive rc file.",
        lambda values: Advice(
            "In the job script, put this before Jupyter starts:", exports(values)
        ),
    )


def _terminal(target: Target, up_to: str = "") -> Launcher | None:
    for process in target.ancestors:
        if up_to and re.fullmatch(up_to, process.name):
            break
        is_shell = process.argv and _SHELLS.fullmatch(os.path.basename(process.argv[0]))
        if is_shell and all(word in ("-l", "-i", "-il", "--login") for word in process.argv[1:]):
            return Launcher(
                "a terminal",
                "Jupyter was started from a terminal, and keeps the variables that it had then.",
                lambda values: Advice(
                    "For every kernel, stop Jupyter, run this in its terminal, and start it again:",
                    exports(values),
                ),
            )
    return None


def _cron(target: Target) -> Launcher | None:
    if not _ancestor(target, "(?i)crond?"):
        return None
    text = "For every kernel, add this above Jupyter's line in `crontab -e`:"
    return Launcher(
        "cron",
        "cron started Jupyter and reads no rc file.",
        lambda values: settings.in_a_file(text, values, "the crontab"),
    )


def _apptainer(target: Target) -> Launcher | None:
    """It sets LD_LIBRARY_PATH anew, so the job or terminal around it has no say."""
    return _container(target) if target.container == "Apptainer" else None


def _container(target: Target) -> Launcher | None:
    if not target.container:
        return None
    return Launcher(
        target.container,
        f"{target.container} starts Jupyter directly, with the image's variables and no rc file.",
        partial(settings.for_container, target.container),
    )


def _wsl(target: Target) -> Launcher | None:
    if "WSL_DISTRO_NAME" not in target.exec_env:
        return None
    return Launcher(
        "WSL",
        "Windows started Jupyter through wsl.exe, which reads no interactive rc file.",
        lambda values: Advice(
            "For every kernel, start it from Windows like this:",
            [f"wsl.exe -- {settings.env_command(values)} jupyter lab"],
        ),
    )


_NEAREST_FIRST = (
    *(_trial_service, _hosted, _hub, _sudo, _editor, _apptainer, _ondemand, _scheduler),
    *(_terminal, _cron, _systemd, _container, _wsl),
)
