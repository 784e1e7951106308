"""From one side's facts to what works there and what does not. Why is for the rules to say."""

import os
from dataclasses import dataclass, replace

from ..probe import vendors
from ..probe.loaders import names
from ..probe.runtime.steps import worded
from . import availability, compatibility
from .facts import Framework, Gpu, Library, Listing, Program, Side, SmokeTest, WorkerFailure
from .symptoms import MONITOR_FAILS, NO_GPU_LISTED, Kind, Symptom

_COMMON_WORKERS = ("interpreter", "probe", "programs")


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
    unknown: str | None  # why it could not be judged
    obstacles: tuple[str, ...] = ()  # each completes "the framework ..."
    smoke_test: SmokeTest | None = None  # under --deep
    is_program: bool = False  # named by --needs

    @property
    def usable(self) -> bool | None:
        return False if self.symptoms else None if self.unknown else True

    @property
    def gpus(self) -> list[Gpu]:
        return self.compute["gpus"] if self.compute else []

    @property
    def imported(self) -> bool:
        return bool(self.framework and self.framework["imported"])

    @property
    def failed(self) -> list[Library]:
        """Without those that only fail because another does."""
        return [item for item in self.libraries if item["problem"] not in (None, "dependency")]

    def library(self, name: str) -> Library | None:
        return next((item for item in self.libraries if item["name"] == name), None)


def subjects(side: Side) -> list[Subject]:
    found = [_subject(side, framework) for framework in side["frameworks"]] or [
        _subject(side, None)
    ]
    return found + [_program(side, program) for program in side.get("programs", ())]


def subject_named(side: Side | None, name: str) -> Subject | None:
    if side is None:
        return None
    if not name:
        return _subject(side, None)
    return next((subject for subject in subjects(side) if subject.name == name), None)


def deciding(candidates: list[Subject], witness: Side | None) -> list[Subject]:
    """Those that the verdict is about: the imported ones, or else the most promising one."""

    def promise(subject: Subject) -> tuple[bool, ...]:
        there = subject_named(witness, subject.name)
        gpu_build = not subject.framework or subject.framework["build"] == "gpu"
        usable = subject.usable
        return (usable is True, usable is None, bool(there and there.usable), gpu_build)

    programs = [subject for subject in candidates if subject.is_program]
    candidates = [subject for subject in candidates if not subject.is_program]
    imported = [subject for subject in candidates if subject.imported]
    # A CPU build beside a GPU build is often there for its data loaders alone.
    capable = [s for s in imported if s.framework and s.framework["build"] != "cpu"]
    return (capable or imported or [max(candidates, key=promise)]) + programs


def _program(side: Side, program: Program) -> Subject:
    """Only its libraries: the driver is judged once, for the interpreter."""
    path, libraries = program["path"], program["libraries"]
    symptoms = frozenset(
        Symptom(Kind.LIBRARY, item["name"]) for item in libraries if item["problem"]
    )
    title = os.path.basename(path)
    return Subject(
        path, title, None, libraries, side["compute"], [], symptoms, None, is_program=True
    )


def _subject(side: Side, framework: Framework | None) -> Subject:
    name, vendor = framework["name"] if framework else "", vendors.named(side["vendor"])
    own_libraries = framework["libraries"] if framework else None
    libraries = side["compute_libraries"] if own_libraries is None else own_libraries
    own_driver = framework["compute"] if framework else None
    compute = own_driver or side["compute"]
    needs_monitor = bool(framework and framework["needs_monitor"])
    workers = {*_COMMON_WORKERS, name}
    if not own_driver:
        workers.add("compute")
    if needs_monitor:
        workers.add("monitor")
    failures = [failure for failure in side["failures"] if failure["worker"] in workers]

    symptoms = {
        Symptom(Kind.CRASH, failure["worker"]) for failure in failures if failure["kind"] == "crash"
    }
    for library in libraries or ():
        if library["problem"] not in (None, "dependency"):
            symptoms.add(Symptom(Kind.LIBRARY, library["name"]))
    if compute and not compute["gpus"]:
        symptoms.add(NO_GPU_LISTED)
    if needs_monitor and side["monitor"] and side["monitor"]["code"] is not None:
        symptoms.add(MONITOR_FAILS)
    obstacles = {
        Symptom(kind): text for kind, text in availability.obstacles(side, compute).items()
    }
    if framework:
        own = compatibility.obstacles(vendor, framework, compute)
        obstacles |= {Symptom(kind, name): text for kind, text in own.items()}
    symptoms |= obstacles.keys()

    title = " ".join(filter(None, (framework["title"], framework["version"]))) if framework else ""
    unknown = _why_unknown(side, framework, failures, compute)
    if framework and framework["build"] == "other":
        symptoms.clear()  # this vendor's driver is nothing to it
    subject = Subject(
        name,
        title or vendor.api,
        framework,
        libraries or [],
        compute,
        failures,
        frozenset(symptoms),
        unknown,
        tuple(obstacles.values()),
    )
    return _after_smoke_tests(subject, side["deep"]["smoke_tests"]) if "deep" in side else subject


def _after_smoke_tests(subject: Subject, smoke_tests: list[SmokeTest]) -> Subject:
    """Real use has the last word."""
    own = [smoke_test for smoke_test in smoke_tests if smoke_test["name"] in ("", subject.name)]
    if not own or (subject.framework and subject.framework["build"] in ("cpu", "other")):
        return subject
    last = own[-1]
    subject = replace(subject, smoke_test=last)
    if last["outcome"] == "ok":
        itself = last["name"] == subject.name and subject.framework
        return (
            replace(subject, symptoms=frozenset(), unknown=None, obstacles=())
            if itself
            else subject
        )
    if last["outcome"] == "hang":
        return replace(subject, unknown=f"no answer came in time from {worded(last['step'])}")
    if subject.symptoms and last["outcome"] == "error":  # the cause is known already
        return subject
    return replace(subject, symptoms=subject.symptoms | {Symptom(Kind.SMOKE_TEST, last["name"])})


def _why_unknown(
    side: Side, framework: Framework | None, failures: list[WorkerFailure], compute: Listing | None
) -> str | None:
    for failure in failures:
        if failure["kind"] == "hang":
            return f"no answer came in time from {worded(failure['step'])}"
        if failure["kind"] == "failure":
            return f"the probe failed while {worded(failure['step'])} ({failure['detail']})"
    if side["platform"] == names.MUSL:
        return "its Python uses musl, and libraries and devices are checked with glibc only"
    if side["platform"] != "linux":
        return "libraries and devices are checked on Linux only"
    if framework and framework["build"] == "other":
        maker = vendors.named(side["vendor"]).maker
        return f"it is built for {framework['detail']}, and only {maker}'s GPUs are checked"
    if framework and framework["build"] == "unreadable":
        return framework["detail"]
    if compute is None or (
        framework and framework["build"] == "gpu" and not framework["libraries"]
    ):
        return "the probe did not get as far as the driver"
    return None
