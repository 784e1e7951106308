"""What to do about a finding, as data, and the one table of the commands that we suggest."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Literal, NamedTuple

from ..probe import vendors
from ..probe.vendors import nvidia
from .changes import Change
from .facts import Manager
from .text import shell_value, shell_word
from .variables import ON_WINDOWS

Values = Mapping[str, str | None]  # of variables; None unsets

PLACEHOLDER = re.compile(r"<(\w+)>")
# A site's prologue often loads Jupyter itself, so it must stay.
_ADD_TO_PROLOGUE = (
    "prologue = c.<spawner>.get('req_prologue', c.BatchSpawnerBase.get('req_prologue', ''))\n"
    "c.<spawner>.req_prologue = prologue + '\\n' + "
)


class Command(Enum):
    """Lines to run, or to put in a file. Reports carry the names, so those cannot change.

    A placeholder stands for the call's variables in one of `_SYNTAXES`, or for an argument.
    `admin.vetting` says what each argument may be.
    """

    # The doctor itself
    FIX = "jupyter gpudoctor fix <options>"
    FIX_MAGIC = "%gpudoctor fix <options>"
    DEEP_MAGIC = "%gpudoctor --deep"
    SNAPSHOT = "jupyter gpudoctor snapshot -o shell.json"

    # A line of Python. It names the user's variables, so a sweep never takes it for ours.
    IN_A_CELL = "<code>"

    # Looking around
    DRIVER_LOGS = "<vendor>"  # its `log_commands`
    KERNEL_LOG = nvidia.READ_THE_LOG
    BUG_REPORT = "sudo nvidia-bug-report.sh"
    NETWORK_MOUNTS = "grep -E 'nfs|fuse|cifs|lustre|gpfs' /proc/mounts"
    NETWORK_DRIVES = "net use"
    HOSTNAME = "hostname"
    LIST_CARDS = "lspci -d 10de:"
    SMI = "nvidia-smi"
    LIST_GPUS = "nvidia-smi -L"
    LIST_CAPABILITIES = "nvidia-smi --query-gpu=name,compute_cap --format=csv"
    LIST_NODES = "ls -l /dev/nvidia*"
    LIST_MIG_NODES = "ls -l /dev/nvidia-caps"
    NODE_PERMISSIONS = "ls -lZ /dev/nvidia*\nid\ngetenforce"
    CONFINEMENT = "cat /proc/self/cgroup\nfindmnt -T /dev/nvidiactl"
    MODULE_STATE = "dkms status\nmokutil --sb-state"
    DRIVER_VERSIONS = "cat /proc/driver/nvidia/version\nldconfig -p | grep libcuda.so"
    FIND_STUBS = "grep -rn stubs /etc/ld.so.conf /etc/ld.so.conf.d"
    FIND_PACKAGE = "dpkg -S <path> || rpm -qf <path>"
    DENIALS = "sudo ausearch -m avc -ts recent"
    NVIDIA_DENIALS = "sudo ausearch -m avc -ts recent | grep nvidia"

    # The driver and its devices
    REBOOT = "sudo reboot"
    BUILD_MODULE = "sudo dkms autoinstall"
    LOAD_MODULE = "sudo modprobe nvidia"
    LOAD_UVM = "sudo nvidia-modprobe -u -c=0"
    LOAD_UVM_AT_BOOT = (
        'ACTION=="add", DEVPATH=="/bus/pci/drivers/nvidia", RUN+="/usr/bin/nvidia-modprobe -u -c=0"'
    )
    RELOAD_UVM = "sudo modprobe -r nvidia_uvm\nsudo modprobe nvidia_uvm"
    CREATE_NODES = "sudo nvidia-smi\nsudo nvidia-modprobe -u -c=0"
    CREATE_NODES_AS_USER = "nvidia-smi\nnvidia-modprobe -u -c=0"
    DISABLE_HMM = "options nvidia_uvm uvm_disable_hmm=1"
    SURVIVE_SUSPEND = "options nvidia NVreg_PreserveVideoMemoryAllocations=1"
    NODES_FOR_A_GROUP = "options nvidia NVreg_DeviceFileGID=NUMBER NVreg_DeviceFileMode=0660"
    NODES_FOR_VIDEO = 'KERNEL=="nvidia*|nvmap|nvhost-*|nvgpu*|dxg", GROUP="video", MODE="0660"'
    JOIN_GROUP = "sudo usermod -aG <group> <name>"
    SET_SELINUX_BOOLEAN = "sudo setsebool -P <boolean> on"
    RESTORE_LABELS = "sudo restorecon -v /dev/nvidia*"
    RESET_GPUS = "sudo nvidia-smi --gpu-reset"
    RESET_GPU = "sudo nvidia-smi --gpu-reset -i <gpu>"
    SHARE_GPU = "sudo nvidia-smi -i <gpu> -c DEFAULT"
    CREATE_OR_DISABLE_MIG = (
        "sudo nvidia-smi mig -i <gpu> -cgi 0 -C\nsudo nvidia-smi -i <gpu> -mig 0"
    )
    START_FABRIC_MANAGER = "sudo systemctl enable --now nvidia-fabricmanager"
    FABRIC_MANAGER_STATUS = "systemctl status nvidia-fabricmanager"
    STOP_MPS = "echo quit | nvidia-cuda-mps-control"
    WSL_VERSION_2 = "wsl --set-version DISTRIBUTION 2"
    WSL_UPDATE = "wsl --update"
    WSL_SHUTDOWN = "wsl --shutdown"

    # AMD's and Intel's GPUs
    RENDER_NODES = "ls -lZ /dev/kfd /dev/dri\nid"
    DRI_NODES = "ls -l /dev/dri\nid"
    LOAD_AMDGPU = "sudo modprobe amdgpu\nsudo dmesg -T | grep -E 'amdgpu|kfd'"
    NODES_FOR_RENDER = 'KERNEL=="kfd|renderD*", GROUP="render", MODE="0660"'
    DOCKER_AMD_GPUS = "docker run --device /dev/kfd --device /dev/dri ..."
    PODMAN_AMD_GPUS = "podman run --device /dev/kfd --device /dev/dri --group-add keep-groups ..."
    POD_AMD_GPU = "resources:\n  limits:\n    amd.com/gpu: 1"
    APPTAINER_ROCM = "apptainer exec --rocm IMAGE jupyter lab"
    SINGULARITY_ROCM = "singularity exec --rocm IMAGE jupyter lab"
    KUBE_SPAWNER_AMD_GPU = "c.KubeSpawner.extra_resource_limits.update({'amd.com/gpu': '1'})"
    DOCKER_SPAWNER_AMD_GPUS = (
        "c.DockerSpawner.extra_host_config.update({'devices': ['/dev/kfd', '/dev/dri']})"
    )

    # Libraries
    LDCONFIG = "sudo ldconfig"
    LDCONFIG_IN_CELL = "!ldconfig <folders>"
    OPEN_FOLDER = "sudo chmod a+rx <folder>"
    OPEN_LIBRARY = "sudo chmod a+r <library>"
    LINK = "ln -sf <library> <link>"
    LINK_AS_ROOT = "sudo ln -sf <library> <link>"
    LINK_INTO_FOLDER = "mkdir -p <own_folder> && ln -sf <paths> <own_folder>"
    LOAD_MODULES = "module load <modules>"
    MOVE_ASIDE = "mv <library> <library>.bad"

    # Packages and environments
    AND = "&&"  # between two calls: they make one line, which stops at a failure
    PIP = "<python> -m pip <action> <packages>"
    UV_PIP = "uv pip <action> --python <python> <packages>"
    UV = "uv <action> --project <path> <packages>"
    UV_OVERRIDE = """override-dependencies = ["<name>; sys_platform == 'never'"]"""
    UV_INDEX = (
        "grep -q <name> <path> || printf "
        r"""'\n[[tool.uv.index]]\nname = "%s"\nurl = "%s"\nexplicit = true\n' """
        "<name> <url> >> <path>"
    )
    UV_INDEX_TABLE = '[[tool.uv.index]]\nname = "<name>"\nurl = "<url>"\nexplicit = true'
    PIXI = "pixi <action> --manifest-path <path> <packages>"
    PIXI_CUDA = 'cuda = "<number>"'  # only in the reports of older servers
    PIXI_NEEDS_CUDA = "pixi workspace --manifest-path <path> system-requirements add cuda <number>"
    PIXI_FOR_CUDA = "CONDA_OVERRIDE_CUDA=<number> pixi <action> --manifest-path <path> <packages>"
    CONDA_INSTALL = "<conda> install <packages>"
    CONDA_INSTALL_FOR_CUDA = "CONDA_OVERRIDE_CUDA=<number> <conda> install <packages>"
    CONDA_ACTIVATE = "conda activate <prefix>"
    VENV_ACTIVATE = ". <prefix>/bin/activate"
    REGISTER_KERNEL = "<python> -m ipykernel install --user --name <name> <env_options>"

    # Variables, for each launcher
    KERNELSPEC_VARIABLES = "<json_members>"
    SHELL_VARIABLES = "<exports>"
    FILE_VARIABLES = "<unquoted_pairs>"
    UNIT_VARIABLES = "<unit_lines>"
    ENV_VARIABLES = "env <env_arguments> jupyter lab"
    SUDO_VARIABLES = "sudo -u USER env <env_arguments> jupyter lab"
    DOCKER_STACKS_VARIABLES = "start.sh env <env_arguments> jupyter lab"
    WSL_VARIABLES = "wsl.exe -- env <env_arguments> jupyter lab"
    DOCKER_VARIABLES = "docker run <e_options> ..."
    PODMAN_VARIABLES = "podman run <e_options> ..."
    APPTAINER_VARIABLES = "<apptainer_exports>"
    SINGULARITY_VARIABLES = "<singularity_exports>"
    FLATPAK_VARIABLES = "flatpak override --user <env_flags> APP"
    POD_VARIABLES = "env:\n<yaml_items>"
    SPAWNER_VARIABLES = "c.<spawner>.environment.update(<python_dict>)"
    BATCH_SPAWNER_VARIABLES = _ADD_TO_PROLOGUE + "<python_exports>"
    SLURM_SPAWNER_VARIABLES = _ADD_TO_PROLOGUE + "<python_exports_for_srun>"
    DOCKER_STACKS_SPAWNER_VARIABLES = (
        "c.<spawner>.cmd = ['start.sh', 'env', <python_arguments>, 'jupyterhub-singleuser']"
    )
    SUDO_SINGLEUSER_VARIABLES = "sudo -E -u USER env <env_arguments> jupyterhub-singleuser"

    # systemd
    EDIT_UNIT = "sudo systemctl edit <name>"
    EDIT_USER_UNIT = "systemctl --user edit <name>"
    SERVICE_SECTION = "[Service]"
    UNIT_SHOW_DEVICES = "PrivateDevices=no"
    UNIT_ALLOW_DEVICE = "DeviceAllow=/dev/<node> rw"

    # Schedulers
    SLURM_DIRECTIVE = "#SBATCH --gres=gpu:1"
    SLURM_JOB = "srun --gres=gpu:1 --pty bash"
    SLURM_ONDEMAND = "script:\n  native: ['--gres=gpu:1']"
    SLURM_STEP = "srun jupyter lab"
    SLURM_EXPORT = "export SLURM_EXPORT_ENV=ALL"  # or srun passes on only what sbatch was told to
    PBS_DIRECTIVE = "#PBS -l select=1:ngpus=1"
    PBS_JOB = "qsub -I -l select=1:ngpus=1"
    PBS_ONDEMAND = "script:\n  native: ['-l', 'select=1:ngpus=1']"
    TORQUE_DIRECTIVE = "#PBS -l nodes=1:gpus=1"
    TORQUE_JOB = "qsub -I -l nodes=1:gpus=1"
    TORQUE_ONDEMAND = "script:\n  native: ['-l', 'nodes=1:gpus=1']"
    LSF_DIRECTIVE = '#BSUB -gpu "num=1"'
    LSF_JOB = 'bsub -Is -gpu "num=1" bash'
    LSF_ONDEMAND = "script:\n  native: ['-gpu', 'num=1']"
    SGE_DIRECTIVE = "#$ -l gpu=1"
    SGE_JOB = "qrsh -l gpu=1"
    SGE_ONDEMAND = "script:\n  native: ['-l', 'gpu=1']"

    # Containers
    GENERATE_CDI = "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"
    CREATE_DEVICE_LINKS = "sudo nvidia-ctk system create-dev-char-symlinks --create-all"
    DOCKER_GPUS = "docker run --gpus all ..."
    DOCKER_RUNTIME = "docker run --runtime nvidia ..."
    DOCKER_MIG = "docker run --gpus device=0:0 ..."
    DOCKER_GROUP = "docker run --group-add <gid> ..."
    PODMAN_GPUS = "podman run --device nvidia.com/gpu=all ..."
    PODMAN_MIG = "podman run --device nvidia.com/gpu=0:0 ..."
    PODMAN_GROUPS = "podman run --group-add keep-groups ..."
    POD_GPU = "resources:\n  limits:\n    nvidia.com/gpu: 1"
    POD_RUNTIME = "runtimeClassName: nvidia"
    POD_MIG = "nvidia.com/mig-1g.10gb: 1"
    POD_GROUP = "securityContext:\n  supplementalGroups: [<gid>]"
    APPTAINER_GPUS = "apptainer exec --nv IMAGE jupyter lab"
    SINGULARITY_GPUS = "singularity exec --nv IMAGE jupyter lab"
    FLATPAK_GPUS = "flatpak override --user --device=dri <name>"
    FLATPAK_DRIVER = "flatpak update"
    SNAP_SHELL = "snap run --shell APP"
    SNAP_GPUS = "sudo snap connect <name>:opengl"
    LXC_GPUS = "lxc config device add NAME gpu gpu\nlxc config set NAME nvidia.runtime=true"
    LXC_ALLOW_DEVICE = "lxc.cgroup2.devices.allow = c <major>:* rwm"

    # JupyterHub's spawners
    SLURM_SPAWNER_GPU = "c.SlurmSpawner.req_gres = 'gpu:1'"
    SGE_SPAWNER_GPU = "c.GridengineSpawner.req_options = '-l gpu=1'"
    KUBE_SPAWNER_GPU = "c.KubeSpawner.extra_resource_limits.update({'nvidia.com/gpu': '1'})"
    KUBE_SPAWNER_RUNTIME = "c.KubeSpawner.extra_pod_config.update({'runtimeClassName': 'nvidia'})"
    KUBE_SPAWNER_GROUP = "c.KubeSpawner.supplemental_gids.append(<gid>)"
    DOCKER_SPAWNER_GPUS = (
        "c.DockerSpawner.extra_host_config.update("
        "{'device_requests': [{'Count': -1, 'Capabilities': [['gpu']]}]})"
    )
    DOCKER_SPAWNER_GROUP = "c.DockerSpawner.extra_host_config.update({'group_add': ['<gid>']})"
    SYSTEMD_SPAWNER_SHOW_DEVICES = "c.SystemdSpawner.isolate_devices = False"
    SYSTEMD_SPAWNER_ALLOW_DEVICES = (
        "c.SystemdSpawner.unit_extra_properties.update({'DevicePolicy': 'auto'})"
    )

    @property
    def parameters(self) -> set[str]:
        return set(PLACEHOLDER.findall(self.value)) - _SYNTAXES

    @property
    def hub_class(self) -> str | None:
        """The class that it configures, where it is for jupyterhub_config.py."""
        last = self.value.rpartition("\n")[2]
        return last.split(".")[1] if last.startswith("c.") else None

    def __call__(self, variables: Values | None = None, /, **arguments: object) -> "Call":
        """An argument is one word, or a list of them."""
        words = {
            name: given if isinstance(given, list) else [str(given)]
            for name, given in arguments.items()
        }
        return Call(self, words, variables or {})


class Call(NamedTuple):
    command: Command
    arguments: Mapping[str, list[str]]
    variables: Values

    def lines(self, home: str = "") -> Iterator[str]:
        """Users' text is quoted, in a way that survives the writing of `home` as ~."""

        def filled(name: str) -> Sequence[str]:
            if name in _SHELL_SYNTAXES:
                return _SHELL_SYNTAXES[name](self.variables, home)
            if name in _FILE_SYNTAXES:
                return _FILE_SYNTAXES[name](self.variables)
            if name == "code":
                return self.arguments[name]
            if name == "vendor":
                return vendors.named(self.arguments[name][0]).log_commands
            return [shell_word(word, home) for word in self.arguments[name]]

        for line in self.command.value.split("\n"):
            if alone := PLACEHOLDER.fullmatch(line):
                yield from filled(alone[1])
            else:
                whole = PLACEHOLDER.sub(lambda found: " ".join(filled(found[1])), line).rstrip()
                # PowerShell takes a line that starts with a quote for a piece of text.
                yield f"cmd /c call {whole}" if ON_WINDOWS and whole.startswith('"') else whole


def lines_of(calls: Sequence[Call], home: str = "") -> list[str]:
    lines: list[str] = []
    for before, call in zip([None, *calls], calls, strict=False):
        own = list(call.lines(home))
        if lines and own and Command.AND in (call.command, before and before.command):
            lines[-1] += f" {own.pop(0)}"
        lines += own
    return lines


def _set(values: Values) -> list[tuple[str, str]]:
    return [(name, value) for name, value in values.items() if value is not None]


def _pairs(values: Values, home: str) -> list[str]:
    return [f"{name}={shell_value(value, home)}" for name, value in _set(values)]


def _exports(values: Values, home: str = "") -> list[str]:
    return [
        f"unset {name}" if value is None else f"export {name}={shell_value(value, home)}"
        for name, value in values.items()
    ]


def _env_arguments(values: Values, home: str) -> list[str]:
    return [f"-u {name}" for name, value in values.items() if value is None] + _pairs(values, home)


def _unit_lines(values: Values) -> list[str]:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%") + '"'

    return [
        f"UnsetEnvironment={name}" if value is None else f"Environment={quoted(f'{name}={value}')}"
        for name, value in values.items()
    ]


def _json_members(values: Values) -> list[str]:
    members = [f"{json.dumps(n)}: {json.dumps(v, ensure_ascii=False)}" for n, v in _set(values)]
    return [member + "," for member in members[:-1]] + members[-1:]


def _yaml_items(values: Values) -> list[str]:
    items = ((f"  - name: {n}", f"    value: {json.dumps(v)}") for n, v in _set(values))
    return [line for item in items for line in item]


def _each_pair(prefix: str) -> Callable[[Values, str], list[str]]:
    return lambda values, home: [prefix + pair for pair in _pairs(values, home)]


# A shell reads these, so they can write the home folder as $HOME.
_SHELL_SYNTAXES: dict[str, Callable[[Values, str], list[str]]] = {
    "exports": _exports,
    "env_arguments": _env_arguments,
    "e_options": _each_pair("-e "),
    "env_options": lambda values, home: [
        f"--env {n} {shell_value(v, home)}" for n, v in _set(values)
    ],
    "apptainer_exports": _each_pair("export APPTAINERENV_"),
    "singularity_exports": _each_pair("export SINGULARITYENV_"),
    "env_flags": _each_pair("--env="),
}
_FILE_SYNTAXES: dict[str, Callable[[Values], list[str]]] = {
    "unit_lines": _unit_lines,
    "json_members": _json_members,
    "yaml_items": _yaml_items,
    "unquoted_pairs": lambda values: [f"{name}={value}" for name, value in _set(values)],
    "python_dict": lambda values: [repr(dict(_set(values)))],
    "python_arguments": lambda values: [", ".join(repr(f"{n}={v}") for n, v in _set(values))],
    "python_exports": lambda values: [repr("\n".join(_exports(values)))],
    "python_exports_for_srun": lambda values: [
        repr("\n".join([*_exports(values), Command.SLURM_EXPORT.value]))
    ],
}
_SYNTAXES = {*_SHELL_SYNTAXES, *_FILE_SYNTAXES}


class Install(NamedTuple):
    """Packages to add or replace, whichever tool is to do it."""

    source: Literal["pypi", "conda"]
    requirements: Sequence[str]
    manager: Manager
    project: str | None = None  # the folder of a uv or pixi project
    workspace: str | None = None  # that of uv.lock, where the project is a member further down
    removed: Sequence[str] = ()  # they go, even if they are to come back
    dropped: Sequence[str] = ()  # those of them that the project is to name no longer
    overridden: Sequence[str] = ()  # those that another of the project's packages would bring back
    index_url: str | None = None
    user_site: str | None = None  # where it goes there, and not into the environment
    again: bool = False  # conda's packages are there, and damaged
    cuda: int | None = None  # what conda is to take the driver's version for


class Remedy(NamedTuple):
    text: str
    commands: Sequence[Command | Call] = ()  # shown below the text
    lasting: "Remedy | None" = None  # the cure at the source
    actor: Literal["user", "admin"] = "user"
    cited: Sequence[Call] = ()  # those with arguments that the text itself quotes
    file: str | None = None  # a hub's or a kernel's configuration, where the commands go there
    is_alternative: bool = False  # to the remedy that is shown before it
    # What `fix` goes by.
    changes: Sequence[Change] = ()  # to the kernel's environment
    python: str | None = None  # the interpreter to use in place of the kernel's
    install: Install | None = None  # for `fix --install`
    by_doctor: "Remedy | None" = None  # the command that does that install
    obstacle: str | None = None  # completes "Nothing was changed, because ..."
    automatic: bool = False  # its command is `fix`

    @property
    def calls(self) -> list[Call]:
        return [it if isinstance(it, Call) else it() for it in self.commands]

    def lines(self, home: str = "") -> list[str]:
        return lines_of(self.calls, home)

    def after(self, sentence: str) -> "Remedy":
        """Words that end in a comma make one sentence with its first."""
        first = self.text[:1].lower() if sentence.endswith(",") else self.text[:1]
        return self._replace(text=f"{sentence} {first}{self.text[1:]}")


def by_admin(
    text: str, commands: Sequence[Command | Call] = (), lasting: Remedy | None = None
) -> Remedy:
    return Remedy(text, commands, lasting, "admin")
