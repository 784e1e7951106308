"""What each task of the probe is asked. They are plain data."""

from collections.abc import Sequence
from typing import TypedDict

from .facts import Places


class Job(TypedDict):
    """What every task runs under."""

    task: str  # a module of `probe.tasks`, and after a dot any other function than `run`
    seconds: float
    patience: float  # with one folder
    silent: list[str]  # folders that an earlier probe has waited for in vain
    starter: str | None  # see `workers.identity`
    encoding: str  # of the asker's file system
    gently: bool  # what it leaves running is the user's, and is asked to end before it is killed


class _InTheKernelsPython(TypedDict):
    vendor: str
    path: list[str]  # sys.path. The probe fills an empty one with its interpreter's own.
    mapped: list[str]  # the libraries that the kernel has loaded


class ObserveRequest(_InTheKernelsPython):
    framework: str | None
    is_kernel: bool  # as the running kernel stands, with what it has loaded
    kernel_pid: int | None
    modules: dict[str, str] | None  # as in `Inside`
    same_modules: bool  # this process would import those very files
    needs: Sequence[str]
    child_library_path: str | None  # what those programs would be started with
    find_python: bool  # add what `python` means on PATH, as the fact `python_on_path`
    load_cache: Sequence[int]  # its descriptor and its inode


class SmokeTestRequest(_InTheKernelsPython):
    name: str  # as in `SmokeTest`
    limits: Sequence[Sequence[int]]  # resources, and their soft limits


class SurveyRequest(TypedDict):
    vendor: str
    names: Sequence[str]
    places: Places
    named: Places  # by the target's own environment, shell or ancestors
    users: list[int]  # whose libraries may be loaded from anywhere else


class ReachRequest(TypedDict):
    folders: list[str]


class LaunchRequest(TypedDict):
    program: str
    argv: list[str]
    env: dict[str, str]
    watch: bool  # for the exec of one of `shells`
    shells: Sequence[str]
    input: str  # only a shell that is not watched gets this


Request = ObserveRequest | SmokeTestRequest | SurveyRequest | ReachRequest | LaunchRequest
