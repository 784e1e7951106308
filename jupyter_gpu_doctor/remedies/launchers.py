"""What started Jupyter, and how to have it pass on variables, GPUs and access to them."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..model.codes import Code
from ..model.remedy import Call, Command, Remedy, Values, by_admin
from ..model.target import Process, Target
from ..model.text import listed
from ..model.variables import LIBRARY_PATH, MASKS, ON_WINDOWS, entries
from . import fixability


class Launcher(NamedTuple):
    name: str
    habit: str  # a sentence: why a shell's settings are not there
    remedy: Remedy  # its last command takes the variables
    source: str = ""  # where a variable must be taken out, since that command cannot unset one
    in_job: bool = False
    past_sudo: Remedy | None = None  # in place of `remedy`, for what a later sudo would drop

    def configure(self, values: Values) -> Remedy:
        if self.in_job:
            values = {name: value for name, value in values.items() if name not in MASKS}
            if not values:
                return Remedy("Leave the choice of GPUs to the scheduler.")
        if self.name in _HOSTED:
            return self._in_the_loaders_cache(entries(LIBRARY_PATH, values.get(LIBRARY_PATH)))
        is_dropped = any(name.startswith("LD_") and values[name] for name in values)
        remedy = self.past_sudo if self.past_sudo and is_dropped else self.remedy
        *first, last = remedy.calls
        remedy = remedy._replace(commands=[*first, last._replace(variables=values)])
        unset = [name for name, value in values.items() if value is None]
        if not (unset and self.source):
            return remedy
        removal = f"Take {listed(unset)} out of {self.source}."
        if len(unset) == len(values):
            return Remedy(removal, actor=remedy.actor)
        return remedy.after(removal)

    def _in_the_loaders_cache(self, folders: list[str]) -> Remedy:
        """A hosted kernel's environment is the provider's, but the user is root there."""
        if folders:
            return self.remedy._replace(commands=[Command.LDCONFIG_IN_CELL(folders=folders)])
        return Remedy(
            f"Delete the {self.name} session and start a new one, which resets its settings."
        )


class Scheduler(NamedTuple):
    habit: str
    spawner: str
    # Each asks for a GPU.
    directive: Command
    job: Command
    in_ondemand: Command
    in_spawner: Command | None = None  # None where only its script can say it


class Container(NamedTuple):
    variables: Remedy
    source: str  # as for a launcher
    gpus: Remedy
    spawner: str = "Spawner"
    group: Remedy | None = None  # its command may take the gid
    mig: Remedy | None = None
    noun: str = "container"


class HostedService(NamedTuple):
    signs: Sequence[str]
    gpu_setting: str


_INHERITS = "The job has the variables that your shell had when you submitted it,"
_STARTS_BARE = "Without `qsub -V`, the job has none of the submitting shell's variables,"
_SCHEDULERS = {
    "Slurm": Scheduler(
        _INHERITS,
        "SlurmSpawner",
        Command.SLURM_DIRECTIVE,
        Command.SLURM_JOB,
        Command.SLURM_ONDEMAND,
        Command.SLURM_SPAWNER_GPU,
    ),
    "PBS": Scheduler(
        _STARTS_BARE, "PBSSpawner", Command.PBS_DIRECTIVE, Command.PBS_JOB, Command.PBS_ONDEMAND
    ),
    "LSF": Scheduler(
        _INHERITS, "LsfSpawner", Command.LSF_DIRECTIVE, Command.LSF_JOB, Command.LSF_ONDEMAND
    ),
    "SGE": Scheduler(
        _STARTS_BARE,
        "GridengineSpawner",
        Command.SGE_DIRECTIVE,
        Command.SGE_JOB,
        Command.SGE_ONDEMAND,
        Command.SGE_SPAWNER_GPU,
    ),
}
_TORQUE = _SCHEDULERS["PBS"]._replace(
    spawner="TorqueSpawner",
    directive=Command.TORQUE_DIRECTIVE,
    job=Command.TORQUE_JOB,
    in_ondemand=Command.TORQUE_ONDEMAND,
)

_IN_THE_IMAGE = (
    "For every kernel, set the variable in the image with ENV, or start the container like this:"
)
CONTAINERS = {
    "Docker": Container(
        Remedy(_IN_THE_IMAGE, [Command.DOCKER_VARIABLES]),
        "the container's run command, or the image's ENV",
        Remedy(
            "Start a new container with the GPUs, since a restart keeps the old options. The host "
            "needs NVIDIA's Container Toolkit. In a Compose file, write `gpus: all`.",
            [Command.DOCKER_GPUS],
        ),
        "DockerSpawner",
        Remedy("Start a new container with the group:", [Command.DOCKER_GROUP]),
        Remedy("To give a new container the first instance:", [Command.DOCKER_MIG]),
    ),
    "Podman": Container(
        Remedy(_IN_THE_IMAGE, [Command.PODMAN_VARIABLES]),
        "the container's run command, or the image's ENV",
        by_admin(
            "Run this on the host, to describe the GPUs to Podman and start a new container with "
            "them. The host needs NVIDIA's Container Toolkit. Podman 5 also takes --gpus all.",
            [Command.GENERATE_CDI, Command.PODMAN_GPUS],
        ),
        "DockerSpawner",
        Remedy(
            "On the host, join the group that owns the GPU's device files, and start a new "
            "container that keeps your groups:",
            [Command.PODMAN_GROUPS],
        ),
        Remedy("To give a new container the first instance:", [Command.PODMAN_MIG]),
    ),
    "Kubernetes": Container(
        Remedy(
            "For every kernel, add this to the container in the pod's manifest:",
            [Command.POD_VARIABLES],
        ),
        "the manifest's env, or the image",
        Remedy(
            "Add this to the container in the pod's manifest. Where NVIDIA's runtime is not the "
            f"nodes' default, the pod's spec also needs `{Command.POD_RUNTIME.value}`.",
            [Command.POD_GPU],
        ),
        "KubeSpawner",
        Remedy("Add the group to the pod's spec:", [Command.POD_GROUP]),
        Remedy("Ask for an instance in the pod's limits, such as:", [Command.POD_MIG]),
        "pod",
    ),
    "Apptainer": Container(
        Remedy(
            "For every kernel, run this before `apptainer exec`:", [Command.APPTAINER_VARIABLES]
        ),
        "the calling shell, or the image's %environment",
        Remedy("Start the container again with --nv:", [Command.APPTAINER_GPUS]),
    ),
    "Singularity": Container(
        Remedy(
            "For every kernel, run this before `singularity exec`:", [Command.SINGULARITY_VARIABLES]
        ),
        "the calling shell, or the image's %environment",
        Remedy("Start the container again with --nv:", [Command.SINGULARITY_GPUS]),
    ),
    "Flatpak": Container(
        Remedy(
            "For every kernel, run this outside the app, with the app's id in place of APP. Then "
            "open the app again:",
            [Command.FLATPAK_VARIABLES],
        ),
        "the app's overrides, or the session that opens it",
        Remedy(
            "Run this in a terminal outside the app, then open the app again:",
            [Command.FLATPAK_GPUS],
        ),
        noun="sandbox",
    ),
    "Snap": Container(
        Remedy(
            "A snap drops the LD_ variables of whatever starts it. For every kernel, open a shell "
            "inside the snap, with the snap's name in place of APP, and start Jupyter there:",
            [Command.SNAP_SHELL, Command.ENV_VARIABLES],
        ),
        "",
        Remedy(
            "Run this in a terminal, and start the snap again. If the snap has no such plug, run "
            "Jupyter from a virtual environment or from conda instead.",
            [Command.SNAP_GPUS],
        ),
        noun="sandbox",
    ),
    "LXC": Container(
        Remedy(
            "For every kernel, start Jupyter in the container like this:", [Command.ENV_VARIABLES]
        ),
        "",
        Remedy(
            "On the host, give the container the GPU and the driver's libraries. With LXD or "
            "Incus:",
            [Command.LXC_GPUS],
        ),
    ),
}

SANDBOXES = {"Flatpak": "FLATPAK_ID", "Snap": "SNAP_NAME"}  # with the variable that names the app
AS_THE_USER = ("Apptainer", "Singularity")  # a plain process of the user's, with other files

_HOSTED = {  # Kaggle's image is built on Colab's, so it comes first
    "Kaggle": HostedService(["KAGGLE_KERNEL_RUN_TYPE"], "Settings > Accelerator"),
    "Colab": HostedService(["COLAB_RELEASE_TAG", "COLAB_GPU"], "Runtime > Change runtime type"),
}
# What only the provider of such a service could mend, on its host or in how it starts a container.
_FAULTS_OF_THE_HOST = (
    *(Code.CONTAINER_WITHOUT_GPU, Code.DEVICES_HIDDEN, Code.DEVICE_PERMISSION),
    *(Code.DEVICE_ACCESS_REVOKED, Code.SELINUX_DENIED, Code.DRIVER_NOT_LOADED, Code.GPU_FAULT),
    *(Code.DRIVER_VERSION_MISMATCH, Code.UVM_UNAVAILABLE, Code.DRIVER_NEEDS_RESET),
    *(Code.FABRIC_NOT_READY, Code.MIG_MISCONFIGURED),
)

_SERVICE = Launcher(
    "a service",
    "The kernel was started as systemd or a hub would start it, and they read no shell start-up "
    "file, such as .bashrc.",
    Remedy("Add this to the service's unit file:", [Command.UNIT_VARIABLES], is_alternative=True),
)
_SUDO = Launcher(
    "sudo",
    "Jupyter was started through sudo, which drops every LD_ variable.",
    by_admin(
        "For every kernel, start Jupyter without sudo, or set the variable after sudo:",
        [Command.SUDO_VARIABLES],
    ),
)
_SUDO_IN_DOCKER_STACKS = _SUDO._replace(
    remedy=by_admin(
        "For every kernel, use a Jupyter Docker Stacks image from September 2023 or later, or do "
        "not start the container as root. Or set the variable after sudo, in the container's "
        "command:",
        [Command.DOCKER_STACKS_VARIABLES],
    )
)
_PAST_AN_IMAGES_SUDO = by_admin(
    "The image starts the server through sudo, which drops the variable even if the hub sets it. "
    "For every user, have the image's start script set the variable afterwards:",
    [Command.SUDO_SINGLEUSER_VARIABLES],
)
VS_CODE = Launcher(
    "VS Code",
    "VS Code started this kernel, with the variables that VS Code had when you opened it.",
    Remedy(
        "Put this in the file .env at the top of the folder that is open in VS Code (or in the "
        "one that its setting python.envFile names), and restart the kernel:",
        [Command.FILE_VARIABLES],
    ),
    "the workspace's .env file, or the shell that opens VS Code",
)
_WINDOWS = Launcher(
    "Windows",
    "Jupyter keeps the variables that it was started with, and hands those to its kernels.",
    Remedy(""),  # see `windows`
)
_ONDEMAND = Launcher(
    "Open OnDemand",
    "Open OnDemand started Jupyter from its app's script, which chooses its own modules.",
    by_admin(
        "Put this in the form's field for environment setup, if it has one. For every user, "
        "the admin puts it in the app's template/script.sh.erb, before Jupyter starts:",
        [Command.SHELL_VARIABLES],
    ),
)
_TERMINAL = Launcher(
    "a terminal",
    "Jupyter was started from a terminal, and keeps the variables that it had then.",
    Remedy(
        "For every kernel, stop Jupyter, run this in the same terminal, and start Jupyter again:",
        [Command.SHELL_VARIABLES],
    ),
)
_CRON = Launcher(
    "cron",
    "cron started Jupyter, and cron reads no shell start-up file, such as .bashrc.",
    Remedy(
        "For every kernel, add this above Jupyter's line in `crontab -e`:", [Command.FILE_VARIABLES]
    ),
    "the crontab",
)
_WSL = Launcher(
    "WSL",
    "Windows started Jupyter through wsl.exe, which skips what .bashrc does only for terminals.",
    Remedy("For every kernel, start Jupyter from Windows like this:", [Command.WSL_VARIABLES]),
)

HUB_CONFIG = "jupyterhub_config.py"
TLJH_CONFIG = "a .py file in /opt/tljh/config/jupyterhub_config.d"
_ON_THE_HUB = "Stop your server and start it again with a GPU, if the hub offers that choice."
_SHELLS = r"-?(bash|zsh|fish|t?csh|dash|ksh|sh)"
_ONDEMANDS_NAMES = r"/batch_connect/|(^|/)sys/dashboard/(sys|dev|usr)/"


def recognise(target: Target) -> Launcher | None:
    """The last thing that shaped the environment on its way to the kernel."""
    launcher = _nearest(target)
    in_job = target.scheduler and not target.is_adopted
    return launcher._replace(in_job=True) if launcher and in_job else launcher


def _nearest(target: Target) -> Launcher | None:
    env, ancestors = target.exec_env, [process.name for process in target.ancestors]
    if ON_WINDOWS:
        return VS_CODE if fixability.is_for_vs_code(target) else _WINDOWS
    if target.as_service:
        return _SERVICE
    if name := _hosted(env):
        habit = (
            f"{name} starts the kernel with its own variables, and reads no shell start-up file, "
            "such as .bashrc."
        )
        text = f"In {name}, run this in a cell to make the folders known, then restart the session:"
        return Launcher(name, habit, Remedy(text))
    if spawner := spawner_of(target):
        return _under_a_hub(target, spawner)
    if _behind_sudo(target):
        return _SUDO_IN_DOCKER_STACKS if "NB_USER" in env and target.container else _SUDO
    in_its_terminal = env.get("TERM_PROGRAM") == "vscode" and _has_terminal(target)
    if fixability.is_for_vs_code(target) and not in_its_terminal:
        return VS_CODE
    if target.container in AS_THE_USER:  # it sets LD_LIBRARY_PATH anew, whatever is around it
        return container(target.container)
    if _is_ondemand(target):
        return _ONDEMAND
    if (name := target.scheduler) and not target.is_adopted:
        return Launcher(
            name,
            f"Jupyter runs in a {name} job. {_SCHEDULERS[name].habit} and its script skips what "
            ".bashrc does only for terminals.",
            Remedy("In the job script, put this before Jupyter starts:", [Command.SHELL_VARIABLES]),
        )
    if _has_terminal(target):
        return _TERMINAL
    if any(name.lower() in ("cron", "crond") for name in ancestors):
        return _CRON
    if _is_systemd(target):
        unit = f" ({target.unit})" if target.unit else ""
        remedy = _in_unit(target, [Command.UNIT_VARIABLES], "For every kernel, run")
        habit = (
            f"systemd started Jupyter{unit}, and systemd reads no shell start-up file, such as "
            ".bashrc."
        )
        return Launcher(f"systemd{unit}", habit, remedy)
    if target.container:
        return container(target.container)
    return _WSL if "WSL_DISTRO_NAME" in env else None


def container(kind: str) -> Launcher:
    whose = "app" if kind in SANDBOXES else "image"
    habit = (
        f"{kind} starts Jupyter directly, with the {whose}'s variables, and reads no shell "
        "start-up file, such as .bashrc."
    )
    return Launcher(kind, habit, CONTAINERS[kind].variables, CONTAINERS[kind].source)


def _under_a_hub(target: Target, spawner: str) -> Launcher:
    """What the spawner sets may yet be lost in the container that it starts."""
    file, kind = _hub_config(target), target.container
    launcher = hub(spawner, file, submits_jobs=bool(target.scheduler))
    if not kind or any(map(_is_a_hub, target.ancestors)):
        return launcher
    if kind in AS_THE_USER:
        inner = container(kind)
        for_srun = [Command.SLURM_EXPORT] if target.scheduler == "Slurm" else []
        text = f"For every user, the hub's admin puts this in the script that starts {kind}:"
        return inner._replace(remedy=by_admin(text, [*for_srun, *inner.remedy.commands]))
    if not _behind_sudo(target):
        return launcher
    is_stacks = "NB_USER" in target.exec_env
    return launcher._replace(
        habit="The hub's image starts this server through sudo, which drops every LD_ variable.",
        past_sudo=past_sudo_in_docker_stacks(spawner, file) if is_stacks else _PAST_AN_IMAGES_SUDO,
    )


def past_sudo_in_docker_stacks(spawner: str, file: str) -> Remedy:
    opening = (
        "Jupyter Docker Stacks images from before September 2023 start the server through sudo, "
        "which drops the variable even if the hub sets it. To set it afterwards for every user, "
        "the"
    )
    return in_hub(file, [Command.DOCKER_STACKS_SPAWNER_VARIABLES(spawner=spawner)], opening)


def hub(spawner: str, file: str, submits_jobs: bool, is_known: bool = False) -> Launcher:
    """A class's own setting replaces its base class's, so the lines name the spawner itself."""
    habit = (
        f"JupyterHub's {spawner} started this server, "
        "and passes on only the variables it is told to."
    )
    where = file
    if spawner == "KubeSpawner":
        where += " (with the Helm chart, the same goes under singleuser.extraEnv)"
    elif spawner == "Spawner":
        where += ", with the hub's spawner class in place of Spawner"
    elif not is_known:
        where += ", naming the hub's own spawner class if it differs"
    command = Command.SPAWNER_VARIABLES
    if submits_jobs:  # through sudo, which drops every LD_ variable
        by_srun = spawner.endswith("SlurmSpawner")
        command = Command.SLURM_SPAWNER_VARIABLES if by_srun else Command.BATCH_SPAWNER_VARIABLES
    remedy = in_hub(where, [command(spawner=spawner)], "For every user, the")._replace(file=file)
    if submits_jobs:
        return Launcher("JupyterHub", habit, remedy)
    other = "the image" if spawner in ("KubeSpawner", "DockerSpawner") else "Spawner.env_keep"
    source = f"the hub's Spawner.environment, or {other}"
    return Launcher("JupyterHub", habit, remedy, source)


def spawner_of(target: Target) -> str | None:
    """The class that started this server: plain "Spawner" where nothing tells, None for no hub."""
    env = target.exec_env
    if not any(name.startswith("JUPYTERHUB_") for name in env):
        return None
    if target.scheduler:
        return _scheduler(target).spawner
    if any(map(_is_a_hub, target.ancestors)):
        return "LocalProcessSpawner"
    if (target.unit or "").startswith("jupyter-") or "INVOCATION_ID" in env:
        return "SystemdSpawner"
    return CONTAINERS[target.container].spawner if target.container else "Spawner"


def _is_a_hub(process: Process) -> bool:
    return "jupyterhub" in map(os.path.basename, process.argv[:3])


def _scheduler(target: Target) -> Scheduler:
    is_torque = "TORQUE" in target.exec_env.get("PBS_VERSION", "").upper()
    return _TORQUE if is_torque else _SCHEDULERS[target.scheduler or "Slurm"]


def _behind_sudo(target: Target) -> bool:
    sudo = next((process for process in target.ancestors if process.name == "sudo"), None)
    if sudo is None or _has_terminal(target, below="sudo"):
        return False
    # Later Docker Stacks images hand the container's own value across, on sudo's command line.
    hands_on = "env" not in sudo.argv and any(it.startswith(f"{LIBRARY_PATH}=") for it in sudo.argv)
    return not (hands_on and target.container and "NB_USER" in target.exec_env)


def _hub_config(target: Target) -> str:
    is_tljh = "/opt/tljh/" in target.exec_env.get("PATH", "") + "".join(target.python[:1])
    return TLJH_CONFIG if is_tljh else HUB_CONFIG


def _hosted(env: Mapping[str, str]) -> str | None:
    return next((name for name, service in _HOSTED.items() if env.keys() & service.signs), None)


def _is_ondemand(target: Target) -> bool:
    """Open OnDemand names its jobs, and the folders that they run in, after its dashboard."""
    names = ("SLURM_JOB_NAME", "PBS_JOBNAME", "LSB_JOBNAME", "CONFIG_FILE", "OLDPWD")
    words = [target.exec_env.get(name, "") for name in names]
    words += [word for process in target.ancestors for word in process.argv]
    return any(re.search(_ONDEMANDS_NAMES, word) for word in words)


def _is_systemd(target: Target) -> bool:
    return bool(target.unit) or "INVOCATION_ID" in target.exec_env


def _has_terminal(target: Target, below: str | None = None) -> bool:
    for process in target.ancestors:
        if process.name == below:
            break
        is_shell = process.argv and re.fullmatch(_SHELLS, os.path.basename(process.argv[0]))
        if is_shell and all(word in ("-l", "-i", "-il", "--login") for word in process.argv[1:]):
            return True
    return False


def in_hub(file: str, commands: Sequence[Command | Call], opening: str = "The") -> Remedy:
    """At the end, since a later assignment would replace it."""
    text = f"{opening} hub's admin adds this to the end of {file}:"
    return Remedy(text, commands, actor="admin", file=file)


def _in_unit(target: Target, commands: Sequence[Command | Call], opening: str = "Run") -> Remedy:
    is_users = "MANAGERPID" in target.exec_env
    edit = (Command.EDIT_USER_UNIT if is_users else Command.EDIT_UNIT)(name=target.unit or "UNIT")
    return Remedy(
        f"{opening} `{next(edit.lines())}`, add this, and restart the service:",
        [Command.SERVICE_SECTION, *commands],
        actor="user" if is_users else "admin",
        cited=[edit],
    )


def gpu_on_hosted(target: Target) -> Remedy | None:
    if name := _hosted(target.exec_env):
        return Remedy(f"In {name}, choose {_HOSTED[name].gpu_setting}, and pick a GPU.")
    return None


def within_reach(target: Target, code: Code, fix: Remedy) -> Remedy:
    """On a hosted service nobody can start the container differently, or log in to its host."""
    if code not in _FAULTS_OF_THE_HOST or not (menu := gpu_on_hosted(target)):
        return fix
    anew = (
        "delete the session and start a new one. Save your files first, since a new session keeps "
        "none."
    )
    if code is Code.CONTAINER_WITHOUT_GPU:
        return Remedy(f"{menu.text} If one is picked already, {anew}")
    fresh = Remedy(f"In {_hosted(target.exec_env)}, {anew}")
    return fix._replace(lasting=fresh) if fix.changes else fresh


def gpu_for_job(target: Target) -> Remedy:
    scheduler, spawner = _scheduler(target), spawner_of(target)
    if spawner and scheduler.in_spawner:
        opening = f"For {scheduler.directive.value.partition(' ')[2]}, the"
        return Remedy(_ON_THE_HUB, (), in_hub(_hub_config(target), [scheduler.in_spawner], opening))
    if spawner:
        text = (
            f"The hub's admin asks for a GPU in c.{spawner}.batch_script like this, "
            "adding to the line of that kind if there is one:"
        )
        return Remedy(_ON_THE_HUB, lasting=by_admin(text, [scheduler.directive]))
    if _is_ondemand(target):
        return Remedy(
            "Delete this session, and launch a new one with a GPU chosen in Open OnDemand's form.",
            lasting=by_admin(
                "If the form has no such field, the admin adds this to the app's submit.yml.erb:",
                [scheduler.in_ondemand],
            ),
        )
    return Remedy(
        "Start Jupyter in a new job that asks for a GPU, in a queue that has some. "
        "Put the first line in the job script, or run the second:",
        [scheduler.directive, scheduler.job],
    )


def gpu_on_a_hub(target: Target, commands: Sequence[Command], opening: str = "The") -> Remedy:
    return Remedy(_ON_THE_HUB, lasting=in_hub(_hub_config(target), commands, opening))


def gpu_for_container(target: Target, assigned: bool = False) -> Remedy:
    """`assigned`: Kubernetes has set a GPU aside, and only the runtime failed to bring it in."""
    spawner, file = spawner_of(target), _hub_config(target)
    if target.container in SANDBOXES:
        remedy = CONTAINERS[target.container].gpus
        app = target.exec_env.get(SANDBOXES[target.container], "APP")
        return remedy._replace(commands=[remedy.calls[0].command(name=app)])
    if spawner == "KubeSpawner" and assigned:
        return in_hub(file, [Command.KUBE_SPAWNER_RUNTIME])
    if spawner == "KubeSpawner":
        opening = "The last line is for clusters with that runtime class. The"
        commands = [Command.KUBE_SPAWNER_GPU, Command.KUBE_SPAWNER_RUNTIME]
        return gpu_on_a_hub(target, commands, opening)
    if spawner == "DockerSpawner":
        opening = "For what `--gpus all` does, and with your old container removed, the"
        return gpu_on_a_hub(target, [Command.DOCKER_SPAWNER_GPUS], opening)
    if assigned:
        return Remedy(
            "Add this to the pod's spec, and create the pod again:", [Command.POD_RUNTIME]
        )
    return CONTAINERS[target.container or "Docker"].gpus


def driver_for_sandbox(target: Target, version: str | None) -> Remedy:
    """For one that lacks the libraries of the driver that the machine runs."""
    if target.container == "Flatpak" and version:
        extension = f"org.freedesktop.Platform.GL.nvidia-{version.replace('.', '-')}"
        return Remedy(
            f"Flatpak needs its own copy of this driver's libraries, {extension}. To fetch that "
            "copy, run this in a terminal outside the app, then open the app again:",
            [Command.FLATPAK_DRIVER],
        )
    return Remedy(
        f"Start Jupyter outside the {target.container} sandbox, from a virtual environment or "
        "from conda, and connect to that server."
    )


def join_group(target: Target, user: str, group: str, gid: int) -> Remedy:
    """For a user who is not in the group that owns the nodes."""
    spawner = spawner_of(target)
    if spawner == "KubeSpawner":
        return in_hub(_hub_config(target), [Command.KUBE_SPAWNER_GROUP(gid=gid)])
    if spawner == "DockerSpawner":
        opening = "If group_add has groups already, list them too. The"
        return in_hub(_hub_config(target), [Command.DOCKER_SPAWNER_GROUP(gid=gid)], opening)
    if target.container and (remedy := CONTAINERS[target.container].group):
        command = remedy.calls[0].command
        return remedy._replace(commands=[command(gid=gid) if command.parameters else command])
    return by_admin(
        f"Have an admin add you to the group {group}. Then log out and in, and start the Jupyter "
        "server again, since a new kernel alone keeps the old groups.",
        [Command.JOIN_GROUP(group=group, name=user)],
    )


def allow_devices(target: Target, nodes: Sequence[str]) -> Remedy | None:
    """For a systemd unit whose device policy refuses the nodes."""
    if spawner_of(target) == "SystemdSpawner":
        commands = [Command.SYSTEMD_SPAWNER_SHOW_DEVICES, Command.SYSTEMD_SPAWNER_ALLOW_DEVICES]
        return in_hub(_hub_config(target), commands)
    if _is_systemd(target):
        return _in_unit(target, [Command.UNIT_ALLOW_DEVICE(node=name) for name in nodes])
    return None


def show_devices(target: Target) -> Remedy:
    """For a process that has been given a /dev of its own."""
    if spawner_of(target) in ("SystemdSpawner", "Spawner"):
        opening = "The hub's isolate_devices setting hides the GPUs, through PrivateDevices. The"
        return in_hub(_hub_config(target), [Command.SYSTEMD_SPAWNER_SHOW_DEVICES], opening)
    if _is_systemd(target):
        return _in_unit(target, [Command.UNIT_SHOW_DEVICES])
    sandboxes = listed(it.name for it in target.ancestors if it.name in ("bwrap", "firejail"))
    return Remedy(
        f"Start Jupyter outside {sandboxes or 'its sandbox'}, or have the sandbox pass on the "
        "GPU's device files. For a systemd service, the setting is:",
        [Command.UNIT_SHOW_DEVICES],
    )
