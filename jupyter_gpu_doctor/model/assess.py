"""From one side's facts to what works there and what does not. Why is for the rules to say."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, NamedTuple

from ..probe import packages, vendors
from ..probe.loaders import names
from ..probe.loaders.system import SYSTEM
from ..probe.runtime.steps import worded
from ..probe.vendors.vendor import CARD_ERRORS, Vendor
from . import facts, variables
from .changes import Change
from .facts import Framework, Gpu, Host, Library, Listing, Node, Side, SmokeTest, WorkerFailure

_COMMON_WORKERS = ("interpreter", "probe", "programs")
# A context takes from about 100 MiB to over 400, before the framework allocates anything.
LEAST_USEFUL_MIB = 256
_SHOW_ALL_GPUS = ("linux", "darwin")  # the platforms on which every maker's are known
_CROWDED = 0.1
_IDENTITIES: tuple[Literal["uuid", "pci"], ...] = ("uuid", "pci")


class Kind(str, Enum):
    NO_GPU = "driver"  # the driver lists none
    MONITOR = "monitor"  # the framework needs the vendor's monitoring library, and that fails
    LIBRARY = "library"
    CRASH = "crash"
    SMOKE_TEST = "deep"
    # The GPUs are listed, and cannot be had.
    REFUSED = "device"
    LOST = "lost"
    NODES_CLOSED = "group"
    BUSY = "busy"
    # Of a framework's build or settings.
    INCOMPLETE = "incomplete"
    MISSING = "missing"
    CONFLICT = "conflict"
    CPU_BUILD = "build"
    HIDDEN_BUILD = "hidden-build"
    WRONG_VENDOR = "vendor"
    WRONG_DEVICE = "device-name"  # the notebook's code asks for another maker's
    FORCED = "forced"
    OLD_DRIVER = "old-driver"
    ARCHITECTURE = "architecture"
    # A fresh process works, and the running kernel holds an older state.
    STALE_FRAMEWORK = "stale"
    STALE_RUNTIME = "stale-runtime"
    STALE_DRIVER = "stale-driver"
    STALE_PATH = "stale-path"


class Symptom(NamedTuple):
    kind: Kind
    name: str = ""  # of the library, the framework or the worker


NO_GPU_LISTED = Symptom(Kind.NO_GPU)
MONITOR_FAILS = Symptom(Kind.MONITOR)
STALE = (Kind.STALE_FRAMEWORK, Kind.STALE_PATH, Kind.STALE_RUNTIME, Kind.STALE_DRIVER)
# No environment cures these, unless the shell shows that one does.
PERMANENT = (
    *(Kind.CPU_BUILD, Kind.WRONG_VENDOR, Kind.INCOMPLETE),
    *(Kind.MISSING, Kind.CONFLICT, Kind.ARCHITECTURE),
)


def without_gpu(vendor: Vendor) -> frozenset[Symptom]:
    """The two ways to get no GPU at all."""
    return frozenset({NO_GPU_LISTED, Symptom(Kind.LIBRARY, vendor.driver)})


@dataclass(frozen=True)
class Subject:
    """A framework, or with no framework the driver itself, as it fares on one side."""

    name: str
    title: str
    framework: Framework | None
    libraries: list[Library]
    compute: Listing | None
    failures: list[WorkerFailure]
    symptoms: frozenset[Symptom]
    unknown: str | None = None  # why it could not be judged
    obstacles: tuple[str, ...] = ()  # each completes "the framework ..."
    smoke_test: SmokeTest | None = None  # under --deep
    is_program: bool = False  # named by --needs

    @property
    def usable(self) -> bool | None:
        return False if self.symptoms else None if self.unknown else True

    @property
    def gpus(self) -> list[Gpu]:
        return gpus_of(self.compute)

    @property
    def imported(self) -> bool:
        return bool(self.framework and self.framework["imported"])

    @property
    def failed(self) -> list[Library]:
        """Without those that only fail because another does."""
        return [item for item in self.libraries if item["problem"] not in (None, "dependency")]

    def library(self, name: str) -> Library | None:
        return next((item for item in self.libraries if item["name"] == name), None)


def gpus_of(listing: Listing | None) -> list[Gpu]:
    return listing["gpus"] if listing else []


def smoke_tests_of(side: Side | None) -> list[SmokeTest]:
    return side["deep"]["smoke_tests"] if side and "deep" in side else []


def subjects(side: Side) -> list[Subject]:
    found = [_subject(side, framework) for framework in side["frameworks"]]
    programs = [_program(side, program) for program in side.get("programs", ())]
    if all(map(is_meant_for_the_cpu, found)):
        found.insert(0, _subject(side, None))
    return found + programs


def is_meant_for_the_cpu(subject: Subject) -> bool:
    """It has no GPU support, most people run it so, and this notebook has not asked for more."""
    framework = subject.framework
    if framework is None or framework["asked"] or framework["build"] == "gpu":
        return False
    return packages.named(subject.name).usually_cpu


def subject_named(side: Side | None, name: str) -> Subject | None:
    if side is None:
        return None
    if not name:
        return _subject(side, None)
    return next((subject for subject in subjects(side) if subject.name == name), None)


def deciding(candidates: list[Subject], witness: Side | None) -> list[Subject]:
    """Those that the verdict is about: by what was asked, by what is imported, or by promise."""

    def promise(subject: Subject) -> tuple[bool, ...]:
        there = subject_named(witness, subject.name)
        gpu_build = not subject.framework or subject.framework["build"] == "gpu"
        usable = subject.usable
        return (usable is True, usable is None, bool(there and there.usable), gpu_build)

    programs = [subject for subject in candidates if subject.is_program]
    candidates = [s for s in candidates if not s.is_program and not is_meant_for_the_cpu(s)]
    return (_in_use(candidates) or [max(candidates, key=promise)]) + programs


def _in_use(candidates: list[Subject]) -> list[Subject]:
    asked, capable, usual, indirect, unable, others = (list[Subject]() for _ in range(6))
    for subject in candidates:
        framework = subject.framework
        if framework and framework["asked"]:
            asked.append(subject)
        elif not framework or not framework["imported"]:
            continue
        elif framework["build"] in ("cpu", "missing") or "made_for" in framework:
            (others if framework["indirect"] else unable).append(subject)
        elif packages.named(subject.name).usually_cpu:
            usual.append(subject)
        else:
            (indirect if framework["indirect"] else capable).append(subject)
    # A CPU build beside a GPU build is often there for its data loaders alone.
    unable = [] if usual else unable
    known = [subject for subject in indirect if packages.is_known(subject.name)]
    return asked or capable or unable or known or usual or indirect or others


def _program(side: Side, program: facts.Program) -> Subject:
    """Only its libraries: the driver is judged once, for the interpreter."""
    path, libraries = program["path"], program["libraries"]
    if "image" in side:
        libraries = _whatever_the_driver(libraries, vendors.named(side["vendor"]))
        libraries = [it for it in libraries if it["problem"] != "dependency"]
    symptoms = frozenset(Symptom(Kind.LIBRARY, it["name"]) for it in libraries if it["problem"])
    title = os.path.basename(path)
    return Subject(path, title, None, libraries, side["compute"], [], symptoms, is_program=True)


def _subject(side: Side, framework: Framework | None) -> Subject:
    name, vendor = framework["name"] if framework else "", vendors.named(side["vendor"])
    own_libraries = framework["libraries"] if framework else None
    libraries = side["compute_libraries"] if own_libraries is None else own_libraries
    if "image" in side:
        libraries = _whatever_the_driver(libraries or [], vendor)
    own_driver = framework["compute"] if framework else None
    compute = own_driver or side["compute"]
    if framework and vendor.driver_versions:  # the machine's copy is nothing to it
        libraries, compute = own_libraries, own_driver
    needs_monitor = bool(framework and framework["needs_monitor"])
    workers = {*_COMMON_WORKERS, name}
    if not own_driver and not (framework and vendor.driver_versions):
        workers.add("compute")
    if needs_monitor:
        workers.add("monitor")
    failures = [failure for failure in side["failures"] if failure["worker"] in workers]

    symptoms = {Symptom(Kind.CRASH, it["worker"]) for it in failures if it["kind"] == "crash"}
    for library in libraries or ():
        if library["problem"] not in (None, "dependency"):
            symptoms.add(Symptom(Kind.LIBRARY, library["name"]))
    if (compute and not compute["gpus"]) or _would_list_none(side, libraries or [], vendor):
        symptoms.add(NO_GPU_LISTED)
    if needs_monitor and side["monitor"] and side["monitor"]["code"] is not None:
        symptoms.add(MONITOR_FAILS)
    obstacles = {Symptom(kind): text for kind, text in _gpu_obstacles(side, compute).items()}
    if framework:
        own = _build_obstacles(vendor, framework, compute)
        obstacles |= {Symptom(kind, name): text for kind, text in own.items()}
    symptoms |= obstacles.keys()

    title = " ".join(filter(None, (framework["title"], framework["version"]))) if framework else ""
    unknown = _why_unknown(side, framework, failures, compute)
    if framework and framework["build"] == "other":
        symptoms, obstacles, libraries = set(), {}, []  # this vendor's driver is nothing to it
        if is_for_another_maker(side, framework):
            obstacles = {Symptom(Kind.WRONG_VENDOR, name): f"is built for {framework['detail']}"}
            symptoms, unknown = set(obstacles), None
    if compute is None and side.get("leaves_no_gpu"):
        symptoms.add(NO_GPU_LISTED)
    seen = (name, title or vendor.api, framework, libraries or [], compute, failures)
    subject = Subject(*seen, frozenset(symptoms), unknown, tuple(obstacles.values()))
    return _after_smoke_tests(subject, smoke_tests_of(side))


def _whatever_the_driver(libraries: list[Library], vendor: Vendor) -> list[Library]:
    """An image gets the driver's libraries only when it runs. A stub would still hide them."""
    return [it for it in libraries if it["name"] not in vendor.driver_libraries or it["stub"]]


def _would_list_none(side: Side, libraries: list[Library], vendor: Vendor) -> bool:
    """Of an image, on any machine."""
    if "image" not in side:
        return False
    mask = side["variables"].get(vendor.mask)
    has_stub = any(it["stub"] for it in libraries if it["name"] == vendor.driver)
    is_masked = mask is not None and vendor.mask_starts_with_no_gpu(mask)
    return has_stub or is_masked or vendor.mask_at_fault(side["variables"], ()) is not None


def cards_of(side: Side, vendor: str) -> list[facts.AnyCard]:
    return [card for card in side.get("cards", ()) if card["vendor"] == vendor]


def _has_hardware(side: Side) -> bool:
    """Of the vendor that is checked."""
    is_listed = gpus_of(side["compute"]) or gpus_of(side["monitor"]) or "mac" in side
    return bool(is_listed) or any(card["computes"] for card in cards_of(side, side["vendor"]))


def is_for_another_maker(side: Side, framework: Framework) -> bool:
    """There is a GPU here, and none for this build."""
    if "made_for" not in framework or side["platform"] not in _SHOW_ALL_GPUS:
        return False
    has_its_own = any(card["computes"] for card in cards_of(side, framework["made_for"]))
    return _has_hardware(side) and not has_its_own


def can_be_checked_apart(side: Side, framework: Framework) -> bool:
    """It is for another maker than this check's, whose GPUs are checked on this platform too."""
    maker = framework.get("made_for")
    return maker is not None and side["platform"] in vendors.named(maker).platforms


def vendor_to_try(side: Side) -> str | None:
    """The one that the work is built for, if its GPUs are here too, or if nobody's are."""
    framework = deciding(subjects(side), None)[0].framework
    if not (framework and can_be_checked_apart(side, framework)):
        return None
    name = framework["made_for"]
    may_be_here = cards_of(side, name) or side["platform"] not in _SHOW_ALL_GPUS
    return name if may_be_here or not _has_hardware(side) else None


def _after_smoke_tests(subject: Subject, smoke_tests: list[SmokeTest]) -> Subject:
    """Real use has the last word."""
    own = [smoke_test for smoke_test in smoke_tests if smoke_test["name"] in ("", subject.name)]
    if not own or (subject.framework and subject.framework["build"] in ("cpu", "other", "missing")):
        return subject
    last = own[-1]
    subject = replace(subject, smoke_test=last)
    if last["outcome"] == "ok":
        if last["name"] == subject.name and subject.framework:
            return replace(subject, symptoms=frozenset(), unknown=None, obstacles=())
        return subject
    if last["outcome"] == "hang":
        return replace(subject, unknown=f"no answer came in time from {worded(last['step'])}")
    if subject.symptoms and last["outcome"] == "error":  # the cause is known already
        return subject
    return replace(subject, symptoms=subject.symptoms | {Symptom(Kind.SMOKE_TEST, last["name"])})


def is_native(side: Side) -> bool:
    """Whether its libraries and devices were looked at, by the rules of this system's loader."""
    return side["platform"] == SYSTEM.platform


def _why_unknown(
    side: Side, framework: Framework | None, failures: list[WorkerFailure], compute: Listing | None
) -> str | None:
    for failure in failures:
        if failure["kind"] == "hang":
            return f"no answer came in time from {worded(failure['step'])}"
        if failure["kind"] == "failure":
            return f"a test process failed while {worded(failure['step'])} ({failure['detail']})"
    vendor = vendors.named(side["vendor"])
    if not vendor.driver and not (framework and framework["build"] in ("other", "unreadable")):
        asked = f"{vendor.maker}'s GPUs are checked only by asking PyTorch, TensorFlow or JAX"
        return None if compute else f"{asked}, and none was asked"
    if side["platform"] == names.MUSL:
        return "its Python uses musl, and libraries and devices are checked with glibc only"
    if not is_native(side) and vendor.driver:
        return "libraries and devices are checked on Linux and Windows only"
    if framework and framework["build"] == "other":
        if not can_be_checked_apart(side, framework):
            return f"it is built for {framework['detail']}, which is not checked"
        return f"it is built for {framework['detail']}, and {vendor.maker}'s GPUs were checked"
    if framework and framework["build"] == "unreadable":
        return framework["detail"]
    unloaded = framework and framework["build"] == "gpu" and not framework["libraries"]
    if unloaded or (side["compute_libraries"] if "image" in side else compute) is None:
        return "the test process did not get as far as the driver"
    return None


class Claim(NamedTuple):
    """What keeps the kernel from one GPU, or soon will."""

    gpu: Gpu  # CUDA's
    usage: facts.Usage
    kind: Literal["prohibited", "exclusive", "memory"]
    blocks: bool


def _gpu_obstacles(side: Side, compute: Listing | None) -> dict[Kind, str]:
    """Each kind that applies, with words that complete "the framework ..."."""
    gpus, host, api = gpus_of(compute), side["host"], vendors.named(side["vendor"]).api
    if not gpus:
        return {}
    if all(gpu["error"] for gpu in gpus):
        return {Kind.REFUSED: f"is refused every GPU that {api} counts"}
    if all(_is_lost(side, gpu) for gpu in gpus):
        return {Kind.LOST: "has only GPUs that the driver can no longer reach"}
    if host and barring(host["nodes"], _closed_to_the_kernel_alone(host)):
        return {Kind.NODES_CLOSED: "may not open the GPU's device files"}
    if sum(claim.blocks for claim in claims(side, compute)) == len(gpus):
        return {Kind.BUSY: "finds every GPU taken"}
    return {}


def is_held_by_the_kernel(side: Side) -> bool:
    """Then a child may be refused a context, which is no fault."""
    usages = (gpu.get("usage") for gpu in gpus_of(side["monitor"]))
    return any(usage and usage["kernel_holds"] is not False for usage in usages)


def barring(nodes: list[Node], refused: Iterable[str]) -> list[Node]:
    """The refused nodes, if they leave no GPU: any that all GPUs need, or every card's own."""
    names = set(refused)
    cards = {node["name"] for node in nodes if vendors.is_card_node(node["name"])}
    counted = names if cards <= names else names - cards
    return [node for node in nodes if node["name"] in counted]


def _closed_to_the_kernel_alone(host: Host) -> list[str]:
    """Under --pid the probe has the terminal's groups, and may get in where the kernel cannot."""
    if not any(node["allowed"] and not node["allowed_to_kernel"] for node in host["nodes"]):
        return []
    return [node["name"] for node in host["nodes"] if not node["allowed_to_kernel"]]


def _in_monitor(side: Side, gpu: Gpu) -> Gpu | None:
    for other in gpus_of(side["monitor"]):
        if any(gpu[key] and gpu[key] == other[key] for key in _IDENTITIES):
            return other
    return None


def _is_lost(side: Side, gpu: Gpu) -> bool:
    """A process that has started CUDA goes on listing a card after it has failed."""
    status_of = vendors.named(side["vendor"]).monitor_status
    statuses = (status_of(other.get("code")) for other in gpus_of(side["monitor"]))
    return any(status in CARD_ERRORS for status in statuses) and not _in_monitor(side, gpu)


def usages(side: Side, compute: Listing | None) -> list[tuple[Gpu, facts.Usage]]:
    """Of the GPUs that the monitor knows too. Under MIG its figures are not the instance's."""
    twins = ((gpu, _in_monitor(side, gpu)) for gpu in gpus_of(compute))
    found = ((gpu, twin.get("usage") if twin else None) for gpu, twin in twins)
    return [(gpu, usage) for gpu, usage in found if usage and usage["mig_instances"] is None]


def claims(side: Side, compute: Listing | None) -> list[Claim]:
    got_context = any(not it["name"] and it["outcome"] == "ok" for it in smoke_tests_of(side))
    found = []
    for gpu, usage in usages(side, compute):
        if claim := _claim(side, gpu, usage):
            found.append(claim._replace(blocks=False) if got_context else claim)
    return found


def _claim(side: Side, gpu: Gpu, usage: facts.Usage) -> Claim | None:
    holds = gpu.get("has_context") or usage["kernel_holds"]
    if holds is None and "has_context" in gpu:
        holds = False
    if usage["mode"] == "prohibited":
        return Claim(gpu, usage, "prohibited", not holds)
    if usage["mode"] == "exclusive" and usage["others"] and not holds and not usage["mps"]:
        return Claim(gpu, usage, "exclusive", holds is False)
    free, total = usage["free"], usage["total"]
    if free is None or not total or free >= max(_CROWDED * total, LEAST_USEFUL_MIB):
        return None
    if holds:  # TensorFlow and JAX take most of a GPU for themselves
        named = sum(holder["mebibytes"] or 0 for holder in usage["others"] if holder["name"])
        return Claim(gpu, usage, "memory", False) if named > total / 2 else None
    windows_pages = side["host"] is not None and side["host"]["kind"] == "wsl2"
    blocks = holds is False and free < LEAST_USEFUL_MIB and not windows_pages
    return Claim(gpu, usage, "memory", blocks)


def _build_obstacles(
    vendor: Vendor, framework: Framework, compute: Listing | None
) -> dict[Kind, str]:
    """Each kind that applies, with words that complete "the framework ..."."""
    if framework["build"] == "incomplete":
        return {Kind.INCOMPLETE: "has lost some of its files"}
    if framework["build"] == "missing":
        return {Kind.MISSING: "is not installed"}
    if framework["build"] == "cpu":
        kind = Kind.HIDDEN_BUILD if framework["installation"]["hides"] else Kind.CPU_BUILD
        return {kind: "is a CPU-only build"}
    found = {}
    if framework["conflict"]:
        found[Kind.CONFLICT] = "has packages that do not go together"
    if framework["cpu_settings"]:
        found[Kind.FORCED] = f"is kept on the CPU by {framework['cpu_settings'][0]}"
    if compute and compute["gpus"]:
        if vendor.driver_is_too_old(framework, compute):
            version = framework["toolkit_version"]
            found[Kind.OLD_DRIVER] = f"needs a driver for {vendor.api} {version}"
        if all(vendor.lacks_code_for(framework, gpu) for gpu in compute["gpus"]):
            found[Kind.ARCHITECTURE] = "has no code for this GPU"
    return found


def changes_to_try(framework: Framework, env: Mapping[str, str]) -> list[Change]:
    """Changes of variables that may clear its _build_obstacles."""
    changes = [Change("unset", name) for name in framework["cpu_settings"]]
    installation, site = framework["installation"], os.path.dirname(framework["folder"])
    if installation["hides"] and installation["place"] == "user":
        changes.append(Change("set", "PYTHONNOUSERSITE", "1"))
    elif installation["hides"]:
        entries = variables.entries("PYTHONPATH", env.get("PYTHONPATH"))
        changes += [
            Change("remove", "PYTHONPATH", e) for e in entries if os.path.normpath(e) == site
        ]
    return changes
