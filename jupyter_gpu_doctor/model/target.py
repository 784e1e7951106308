"""The kernel being checked, and what surrounds it. Whole environments stay in memory only."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from ..probe import vendors
from ..probe.vendors.vendor import Vendor
from . import variables

if TYPE_CHECKING:
    from .facts import Inside, Side

SCHEDULERS = {"SLURM_JOB_ID": "Slurm", "PBS_JOBID": "PBS", "LSB_JOBID": "LSF", "SGE_O_HOME": "SGE"}
# Variables that count or name a job's GPUs. A list of GPUs may well be "0"; a count of 0 is none.
_GPU_LISTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES_ORIG", "SGE_HGR_gpu")
_GPU_COUNTS = ("SLURM_GPUS_ON_NODE", "SLURM_SHARDS_ON_NODE", "PBS_NGPUS")
# Slurm gives some of these to all that it starts itself. Others, such as SLURM_CONF, are a site's.
_STARTED_BY_SLURM = r"SLURMD_\w+|SLURM_(JOB(?!_ID$)|STEP|SUBMIT|GPUS|SHARDS|NODE|PROCID|TASK)\w*"
_SERVERS = r"jupyter[-_ ]?(lab|server|notebook|hub|kernel|nbclassic)|-m notebook"
_NO_GPUS = ("", "NoDevFiles", "-1")


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    argv: list[str]
    env: dict[str, str] | None = field(repr=False)  # as at exec; None where it may not be read
    parent: int
    uid: int


@dataclass(frozen=True)
class KernelSpec:
    name: str
    file: str
    argv: list[str]
    env: dict[str, str] = field(repr=False)
    other_keys: dict[str, Any] = field(default_factory=dict, repr=False)


SettingSource = Literal[
    "shell",
    "wrapper",
    "python-script",  # a wrapper that is named like Python, and starts the real one
    "unit",
    "startup",
    "system",  # /etc/ld.so.preload
    "env-file",  # which a launcher loads
    "direnv",  # in the terminal that started Jupyter
    "code",  # a cell, or a file that ran in the kernel
    "dotenv",  # a file that such code loads
    "subshell",  # a cell's shell command, which changes nothing in the kernel
]


class Setting(NamedTuple):
    """A line that gives a variable a value."""

    source: SettingSource
    variable: str
    before: str | None
    value: str | None
    file: str
    line: int | None
    quote: str | None
    doubtful: bool = False  # it is not known to have run


class Witness(NamedTuple):
    label: str  # "login shell"
    side: "Side | None" = None
    unavailable: str | None = None
    live: bool = True  # False for a snapshot, which may come from another machine
    python: str | None = None  # what `python` means there
    remark: str | None = None

    @property
    def where(self) -> str:
        own = "a" if variables.ON_WINDOWS else "your"
        return f"{own if self.live else 'the'} {self.label}"


class Asker(Protocol):
    def __call__(self, function: str, *arguments: object, seconds: float) -> Any:
        """Call a function of `probe.tasks.inside` in the kernel. None where it gave no answer."""


@dataclass(frozen=True, repr=False)
class Target:
    kind: Literal["self", "pid", "served", "kernelspec", "python"]
    noun: str  # "this notebook"
    python: list[str]  # the interpreter and its flags
    exec_env: dict[str, str]
    cwd: str | None
    pid: int | None = None
    inside: "Inside | None" = None
    ask: Asker | None = None
    present_env: dict[str, str] | None = None  # Windows also shows that from outside
    mapped: list[str] = field(default_factory=list)
    added_folders: list[str] = field(default_factory=list)  # for DLLs, as far as seen from outside
    spec: KernelSpec | None = None
    has_its_file_in_windows: bool = False  # its connection file, as WSL names Windows' disks
    ancestors: list[Process] = field(default_factory=list)  # the nearest first
    unit: str | None = None  # the systemd service that it runs in
    container: str | None = None
    started_with: str | None = None  # whose environment a process started for the check was given
    as_service: bool = False
    in_notebook: bool = False  # the check runs in this very kernel, by the magic
    vendor_name: str = vendors.DEFAULT.name  # whose GPUs are checked
    remote: bool = False  # behind a gateway
    unasked: str | None = None  # why a server did not look inside it
    stand_in: str | None = None  # why our own interpreter probes in place of the kernel's
    obstacle: str | None = None  # why no probe from here would see what the kernel sees

    @property
    def vendor(self) -> Vendor:
        return vendors.named(self.vendor_name)

    @property
    def env(self) -> dict[str, str]:
        """As it is now, as far as we can see."""
        return self.inside["environ"] if self.inside else self.present_env or self.exec_env

    @property
    def effective_env(self) -> dict[str, str]:
        """What makes a child behave as the kernel does."""
        frozen = variables.is_read_at_exec
        now = {name: value for name, value in self.env.items() if not frozen(name)}
        return now | {name: value for name, value in self.exec_env.items() if frozen(name)}

    @cached_property
    def secrets(self) -> set[str]:
        """Those of the kernel, of its kernel.json, and of the processes that led to it."""
        found = variables.secrets(self.env) | variables.secrets(self.exec_env)
        sources: list[KernelSpec | Process | None] = [self.spec, *self.ancestors]
        for source in filter(None, sources):
            found |= variables.secrets(source.env or {}, source.argv)
        return found

    @property
    def home(self) -> str:
        name = "USERPROFILE" if variables.ON_WINDOWS else "HOME"
        return self.exec_env.get(name) or os.path.expanduser("~")

    @property
    def scheduler(self) -> str | None:
        return next((name for sign, name in SCHEDULERS.items() if sign in self.exec_env), None)

    @property
    def has_only_a_job_id(self) -> bool:
        """All that Slurm tells an SSH session that it adopts, whatever GPUs the job has."""
        in_slurm = self.scheduler == "Slurm"
        return in_slurm and not any(re.fullmatch(_STARTED_BY_SLURM, it) for it in self.exec_env)

    @property
    def is_adopted(self) -> bool:
        """It came into its job over SSH, so neither Slurm nor a job script set its variables."""
        by_sshd = any(process.name.startswith("sshd") for process in self.ancestors)
        return self.has_only_a_job_id and ("SSH_CONNECTION" in self.exec_env or by_sshd)

    @property
    def server(self) -> Process | None:
        """The nearest ancestor that is not a mere wrapper of this kernel."""
        return next((it for it in self.ancestors if connection_file(it.argv) is None), None)

    @property
    def under_a_server(self) -> bool:
        """A Jupyter server or gateway, and not some program that merely starts a kernel."""
        words = " ".join(self.server.argv[:3]) if self.server else ""
        return bool(re.search(_SERVERS, words))

    @property
    def across_wsl(self) -> str | None:
        """A sentence, where Jupyter is on one side of WSL and the kernel's Python on the other."""
        if variables.ON_WINDOWS:
            in_wsl = (self.cwd or "").lower().startswith(("\\\\wsl$", "\\\\wsl.localhost"))
            if in_wsl or any(is_wsl(process.name) for process in self.ancestors[:3]):
                return "This kernel was started from WSL, but it runs Windows' Python."
        elif self.has_its_file_in_windows and not self.under_a_server:
            return "Jupyter runs in Windows, but this kernel runs a Linux Python in WSL."
        return None

    @property
    def starts_through_a_python_script(self) -> bool:
        """Its kernel.json names one Python, and another is running."""
        first = self.spec.argv[0] if self.spec and self.spec.argv else ""
        if not (os.path.isabs(first) and self.python) or self.stand_in:
            return False
        is_other = os.path.normpath(first) != os.path.normpath(self.python[0])
        return is_other and os.path.basename(first).startswith("python")

    @property
    def inherited_env(self) -> dict[str, str]:
        """What the kernel was given before its kernel.json and wrappers had their say."""
        # Only in part the server's: /proc does not show what its own configuration has set.
        is_us = self.server is not None and self.server.pid == os.getpid()
        server = dict(os.environ) if is_us else (self.server and self.server.env) or {}
        overridden = set(self.spec.env if self.spec else ())
        first = os.path.basename(self.spec.argv[0]) if self.spec and self.spec.argv else "python"
        is_wrapped = not first.startswith("python") or self.starts_through_a_python_script
        if is_us or (server and is_wrapped):
            overridden.update(variables.SHOWN)
        kept = {name: value for name, value in self.exec_env.items() if name not in overridden}
        return kept | {name: server[name] for name in overridden if name in server}

    @property
    def scheduler_masks(self) -> dict[str, str]:
        """The masks with which the job reached the kernel, before kernel.json had its say."""
        if not self.scheduler or self.is_adopted:
            return {}
        own = self.spec.env if self.spec else {}
        envs = {it: self.inherited_env if it in own else self.exec_env for it in self.vendor.masks}
        return {name: env[name] for name, env in envs.items() if name in env}

    @property
    def scheduler_mask(self) -> str | None:
        """The one of those that confines the others."""
        return next(iter(self.scheduler_masks.values()), None)

    @property
    def job_has_gpus(self) -> bool | None:
        """None outside a job, and where its variables do not tell."""
        env, mask = self.exec_env, self.scheduler_mask
        if not self.scheduler:
            return None
        if any(env.get(name, "") not in _NO_GPUS for name in _GPU_LISTS):
            return True
        if any(env.get(name, "0") not in ("0", "") for name in _GPU_COUNTS):
            return True
        if mask in _NO_GPUS or any(env.get(name) == "0" for name in _GPU_COUNTS):
            return False
        if self.scheduler == "Slurm":  # it names every grant, and copies the submitter's own mask
            return False if mask is None and not self.has_only_a_job_id else None
        return None if mask is None else True

    @property
    def grants(self) -> dict[str, str]:
        """The masks that are never ours to change: a scheduler's, or any in a job without GPUs."""
        given, names = self.scheduler_masks, self.vendor.masks
        if self.job_has_gpus is False:  # lifting one would reach other jobs' GPUs
            return {name: self.env[name] for name in names if name in self.env} | given
        # A copy of the outermost can go, since that still confines the job.
        outer = given.get(names[0]) if names else None
        return {name: mask for name, mask in given.items() if name == names[0] or mask != outer}


def is_wsl(program: str) -> bool:
    """Whether it is Windows' way into WSL."""
    return bool(re.fullmatch(r"(?i)(wsl(host)?|ubuntu[\d.]*|debian)(\.exe)?", program))


def is_installed(file: str) -> bool:
    """Whether it belongs to a package, and so is not the user's to edit."""
    return bool(re.search(r"[/\\](site|dist)-packages[/\\]", file))


def connection_file(argv: list[str]) -> str | None:
    """Every kernel, in any language, is told where its connection file is."""
    for before, word in zip(["", *argv], argv, strict=False):
        path = word.partition("=")[2] if word.startswith("-") else word
        flagged = before == "-f" or word.startswith(("--f=", "-f="))
        named_so = os.path.basename(path).startswith(("kernel", "tmp"))
        if path.endswith(".json") and (flagged or named_so):
            return path
    return None
