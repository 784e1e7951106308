"""The shapes of what the probe is asked, and of what it reports. They are plain JSON."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from ..probe.runtime.steps import Action
from .notebook import Wanted, Work

SearchRule = Literal[
    "RPATH",
    "LD_LIBRARY_PATH",
    "RUNPATH",
    "cache",
    "default",
    "LD_PRELOAD",
    "full path",
    "already loaded",
    "unknown",
    # Windows has these too.
    "KnownDLLs",
    "DLL's folder",
    "program's folder",
    "add_dll_directory",
    "working folder",
    "package's folder",
    "PATH",
]
Problem = Literal["not-found", "damaged", "dependency", "rejected"]
ComputeMode = Literal["shared", "exclusive", "prohibited"]
HostKind = Literal["plain", "wsl1", "wsl2", "jetson", "gvisor"]
FailureKind = Literal["crash", "hang", "failure"]
# Why the loader rejects a sound file: it lacks symbols, or the system does not let it be mapped.
Refusal = Literal["symbols", "noexec", "no-room", "not-mapped"]


class SearchStop(TypedDict):
    """One stop in the loader's search."""

    rule: SearchRule
    path: str


class PathEntry(TypedDict):
    text: str  # as it is written in the variable
    dead: str | None  # why the loader can find nothing there
    unexpanded: bool  # it has a ~ or a variable in it


class Skipped(TypedDict):
    path: str
    reason: str
    faulty: bool  # False for a sound file of another architecture
    closed: str | None  # the file, or the folder above it, that this user may not open


class _OfADll(TypedDict, total=False):
    reads_path: bool  # whether the search for it takes in PATH
    home: str  # a variable that names a toolkit, whose folder of DLLs is searched too


class Library(_OfADll):
    name: str
    needed_by: str
    direct: bool  # asked for by the framework itself, not by another library
    path: str | None
    real_path: str | None
    rule: SearchRule | None
    entry: str | None  # the search path's entry that supplied it, as written
    soname: str | None  # the name that the file gives itself
    stub: bool
    problem: Problem | None
    error: str | None
    refusal: Refusal | None
    skipped: list[Skipped]
    uses: list[str]


class Unlinked(TypedDict):
    """A file named by its soname, where ldconfig expects a link to `twin`."""

    path: str
    twin: str
    same: bool


class Copy(TypedDict):
    """A file of the same family as a needed library, wherever it lies."""

    path: str
    real_path: str
    soname: str | None
    problem: str | None
    faulty: bool
    closed: str | None
    stub: bool
    configured: bool  # ld.so.conf covers its folder


class FailedAttempt(TypedDict):
    """A setting that seems meant to put `folder` on the path."""

    source: str  # "kernelspec", "shell", "alias", "ld.so.conf.d" or "module"
    folder: str
    entry: str  # what it names; for an environment module, its name
    file: str
    line: int | None
    quote: str | None


class Places(TypedDict):
    """Where to look for copies."""

    folders: list[str]
    sites: list[str]  # on sys.path, where wheels put theirs
    prefixes: list[str]  # of environments and toolkits


class Outsider(TypedDict):
    """Someone who is neither root nor the user, and can change a file or a folder."""

    place: str
    uid: int | None  # its owner; None where it is open to several
    name: str  # "alice", "the group lab", "every user"


class ForeignCopy(TypedDict):
    """A sound copy that is never loaded, since an outsider can change what its folder holds."""

    path: str
    outsider: Outsider


class Survey(TypedDict):
    copies: list[Copy]  # the most trusted source first
    foreign: list[ForeignCopy]
    general_folders: dict[str, list[str]]  # folders with system libraries too, and their GPU files
    cached: dict[str, str]  # what ld.so.cache says of the needed names
    searched: int
    failed_attempts: list[FailedAttempt]


class Holder(TypedDict):
    """A process with a context on a GPU."""

    pid: int  # as NVML gives it: the host's, also inside a container
    mebibytes: int | None
    name: str | None  # None where this process cannot see it
    user: str | None
    is_kernel: bool  # of Jupyter's
    notebook: str | None


class Usage(TypedDict):
    mode: ComputeMode
    total: int | None  # in MiB
    free: int | None
    mig_instances: int | None  # None where MIG is off
    kernel_mebibytes: int | None  # None where no holder is known to be the kernel
    # The rest is looked up only where the GPU is exclusive or nearly full, or a cell ran out.
    others: list[Holder]
    kernel_holds: bool | None  # None where the pids cannot tell
    mps: bool  # NVIDIA's Multi-Process Service lets clients share an exclusive GPU


class _FromOneSource(TypedDict, total=False):
    code: int  # NVML's, where it gave no handle
    usage: Usage  # NVML's
    has_context: bool  # CUDA's, asked inside the kernel
    real_capability: str  # HIP's, where an override has the card pass for another


class Gpu(_FromOneSource):
    index: int
    name: str | None
    uuid: str | None
    pci: str | None
    capability: str | None
    error: str | None


class Listing(TypedDict):
    """What CUDA or NVML answered."""

    gpus: list[Gpu]
    version: str | None  # CUDA: the newest CUDA that the driver runs. NVML: the driver's own
    call: str | None  # the call that failed
    code: int | None
    error: str | None


class Card(TypedDict):
    address: str
    device: str
    driver: str | None


class AnyCard(Card):
    vendor: str
    computes: bool  # its maker's usual builds can use it, unlike most integrated graphics


class Mac(TypedDict):
    version: str | None  # of macOS
    translated: bool  # an Intel Python on Apple silicon


class Adapter(TypedDict):
    """A card that NVIDIA's module has taken on."""

    address: str
    node: str | None


class Node(TypedDict):
    name: str  # under /dev
    mode: int
    uid: int
    gid: int
    major: int | None  # None where it is no character device
    allowed: bool  # by its mode, to the probe
    allowed_to_kernel: bool  # differs where the check runs in a terminal with other groups


class SeLinux(TypedDict):
    enforcing: bool | None  # None where it is absent, or hidden as in most containers
    domain: str | None  # this process's type, such as container_t
    booleans: dict[str, bool]  # those for containers' devices that the policy has


class Access(TypedDict):
    """What happens when the nodes are opened, and what governs that."""

    errors: dict[str, str | None]  # by node: the errno's name, or None where it opened
    user: str
    groups: dict[str, str]  # by node: its group
    member_of: list[str]  # those of these groups that the user would get at a new login
    selinux: SeLinux
    apparmor: str | None  # the profile that confines this process
    blocked_calls: list[str]  # those that CUDA needs and a seccomp filter refuses
    dev_filesystem: str | None  # devtmpfs is the machine's own /dev
    no_new_privileges: bool
    has_modprobe_helper: bool


class Boot(TypedDict):
    """What decides whether the modules load and work."""

    release: str
    built_for: list[str] | None  # the kernels with an nvidia module; None where none are visible
    secure_boot: bool | None
    blocked_by: list[str]  # FILE:LINE, or the kernel's command line
    uvm_major: int | None
    uses_hmm: bool  # the open modules, with heterogeneous memory management left on
    has_slept: bool
    silent_cards: list[str]  # those that no longer answer on the bus
    fabric_manager_runs: bool
    fabric_manager_version: str | None  # where its log complains of a mismatch


class Log(TypedDict):
    source: str
    lines: list[str]  # NVIDIA's, and refusals to load a module
    unavailable: str | None


class Logs(TypedDict):
    sources: list[Log]
    now: int
    booted: int
    utc_offset: int


class Host(TypedDict):
    cards: list[Card] | None  # NVIDIA's display and 3D controllers; None where PCI is unreadable
    other_vendors: list[str]
    switches: int  # NVSwitch chips
    kind: HostKind
    windows_driver: bool  # WSL2 has been given NVIDIA's libcuda
    module_version: str | None
    uvm_loaded: bool | None
    adapters: list[Adapter]
    nodes: list[Node]
    shares_cgroup: bool  # the probe's with the kernel
    # These are for the kernel's side alone, and the last two for a GPU that is missing.
    logs: Logs | None
    access: Access | None
    boot: Boot | None


# "incomplete": its package is listed as installed, and its files are gone.
# "missing": the notebook's work needs it, and it is not installed.
BuildKind = Literal["gpu", "cpu", "other", "incomplete", "unreadable", "missing"]
Manager = Literal["pip", "uv", "uv-project", "pixi", "conda", "mamba", "micromamba"]
Place = Literal["environment", "user", "PYTHONPATH", "source"]
Runner = Literal["uv", "pipx", "pixi"]  # each can run a command in a temporary environment


class DistributionFact(TypedDict):
    """An installed distribution, as one claimant of some files."""

    name: str
    version: str
    from_conda: bool
    intact: bool  # those files are as its RECORD describes them


class Clash(TypedDict):
    """NVIDIA's wheels for two CUDA versions that put a library under one path."""

    files: list[str]
    packages: list[DistributionFact]


class _WhereItApplies(TypedDict, total=False):
    workspace: str  # the folder of uv.lock, where `project` is a member further down
    temporary: Runner  # it lies in a temporary environment, and hides any copy in the lasting one


class Installation(_WhereItApplies):
    """How the framework got there, and so how to change it."""

    manager: Manager  # of the lasting environment, if there is one
    project: str | None  # the folder of the uv or pixi project that the environment follows
    declared: list[str]  # which of `packages` that project's file names
    place: Place
    packages: list[DistributionFact]  # all that claim the framework's folder
    companions: list[str]  # packages that have to be replaced along with it
    vendor_wheels: list[str]
    clashes: list[Clash]
    hides: str | None  # the folder of a CUDA build further down sys.path


class Compiler(TypedDict):
    """A program or file with which the framework compiles code at run time."""

    name: str
    path: str | None
    variable: str | None  # the one that led to it
    entry: str | None  # where that variable is a list


class Toolkit(TypedDict):
    """The CUDA toolkit that a variable selects for compiling."""

    variable: str
    path: str
    version: str


class _OfAnAddOn(TypedDict, total=False):
    engine: str  # the framework that it adds to, and that its conflict or mismatch is with


class _OfAnotherMaker(TypedDict, total=False):
    made_for: str  # the vendor, of a build that is "other"
    oldest_system: str  # the release of macOS that its GPU code needs


class Framework(_OfAnAddOn, _OfAnotherMaker):
    name: str
    title: str
    version: str | None
    folder: str
    build: BuildKind
    detail: str | None  # for "other", the accelerator; for "unreadable", the reason
    toolkit_version: str | None  # "12.5", or "12" for a build that takes any minor version
    architectures: list[str]  # "sm_75", "compute_90"; empty where unknown or compiled at run time
    needs_monitor: bool
    cpu_settings: list[str]  # the variables that tell it to stay on the CPU
    mismatch: str | None  # a sentence, where its own packages do not go together
    conflict: str | None  # likewise, where that keeps it from the GPU
    with_toolkit: str | None  # the requirement that brings its CUDA libraries and compilers
    imported: bool
    indirect: bool  # it came in with another package, which does not depend on it
    asked: bool  # for the GPU: by --framework, by a cell, or as what the last error is about
    installation: Installation
    search_order: list[SearchStop]
    libraries: list[Library] | None  # None where the probe did not get that far
    optional: list[str]  # those of them that do not load, and that it may well do without
    compute: Listing | None  # only where it gets another libcuda than the interpreter does
    compilers: list[Compiler]
    toolkits: list[Toolkit]


class _InsideOnWindows(TypedDict, total=False):
    first_environ: dict[str, str]  # as it was when Python started


class Inside(_InsideOnWindows):
    """What only code running in the kernel can know."""

    executable: str
    environ: dict[str, str]
    path: list[str]
    # Top-level packages and their folders, in the order of import. A framework that only came in
    # with another package is left out.
    modules: dict[str, str]
    live_search: list[str]
    compute: Listing | None  # set once the kernel has started CUDA and has GPUs
    gave_up: list[str]  # frameworks that will stay on the CPU for as long as this kernel lives
    switched_off: dict[str, str]  # framework: the call or setting by which code told it to
    cells: dict[str, tuple[int, int]]  # variable: the last cell and line that set it
    work: Work


class LastingInterpreter(TypedDict):
    executable: str
    prefix: str


class Temporary(TypedDict):
    """An environment that was made for one command, and may be gone by the next."""

    runner: Runner
    lasting: LastingInterpreter | None  # of the environment that it lies over


class _IfTemporary(TypedDict, total=False):
    temporary: Temporary


class _OnLinux(TypedDict, total=False):
    machine: str  # the processor, as uname names it


class Interpreter(_IfTemporary, _OnLinux):
    executable: str
    version: str
    prefix: str
    path: list[str]


class Step(TypedDict):
    action: Action
    subject: str


class WorkerFailure(TypedDict):
    """A part of the probe that did not finish."""

    worker: str
    kind: FailureKind
    step: Step
    detail: str  # the signal's name, or the error


class Program(TypedDict):
    """A native program or library that was named by --needs."""

    path: str
    search_order: list[SearchStop]
    libraries: list[Library]
    error: str | None  # why it could not be read


class SmokeTest(TypedDict):
    """One real use of the GPU, under --deep."""

    name: str  # the framework's, or "" for creating a context through the driver
    step: Step  # the last one begun
    outcome: Literal["ok", "error", "crash", "hang"]
    detail: str | None  # the error's text, or the signal
    code: int | None  # the driver's, where it refused a context
    native_library: str | None  # where the crash was
    python_stack: list[str]


class Deep(TypedDict):
    smoke_tests: list[SmokeTest]
    limits: dict[str, str]


class WindowsCard(TypedDict):
    maker: str
    device: str  # its PCI id, as Linux writes it
    name: str
    service: str  # its driver, or nothing
    problem: int  # Device Manager's code, or 0


class _OnRequest(TypedDict, total=False):
    windows_cards: list[WindowsCard] | None  # None where Windows does not say
    programs: list[Program]
    deep: Deep
    image: bool  # the driver was not called, and its libraries need not be there


class _OnSomeMachines(TypedDict, total=False):
    cards: list[AnyCard]  # of every maker
    mac: Mac
    leaves_no_gpu: bool  # the nodes and masks show that, with no library to ask


class Side(_OnRequest, _OnSomeMachines):
    """Everything seen from one environment."""

    platform: str
    vendor: str
    interpreter: Interpreter | None
    variables: dict[str, str]  # those on the allow-list
    library_path: list[PathEntry]
    search_order: list[SearchStop]
    compute_libraries: list[Library] | None
    monitor_libraries: list[Library] | None
    compute: Listing | None
    monitor: Listing | None
    frameworks: list[Framework]
    unlinked: list[Unlinked]
    host: Host | None
    failures: list[WorkerFailure]


class Job(TypedDict):
    """What every task runs under."""

    task: str  # a module of `probe.tasks`, and after a dot any other function than `run`
    command: list[str]  # what starts the probe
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
    may_import: bool  # a package, where the vendor has no other way; never in a sweep
    kernel_pid: int | None
    modules: dict[str, str] | None  # as in `Inside`
    wanted: Wanted
    same_modules: bool  # this process would import those very files
    needs: Sequence[str]
    child_library_path: str | None  # what those programs would be started with
    find_python: bool  # add what `python` means on PATH, as the fact `python_on_path`
    image: bool  # call no driver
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
    trusted: list[str]  # the site's software trees, whoever owns them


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
