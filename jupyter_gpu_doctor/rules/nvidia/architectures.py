"""A build that is too new for the driver, or not made for this GPU."""

from collections.abc import Iterator

from ...model import phrases, smoke_tests
from ...model.assess import Kind, Subject
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Framework
from ...model.remedy import Remedy, by_admin
from ...model.report import Finding, Severity
from ...model.text import listed
from ...model.variables import LIBRARY_PATH
from ...probe.loaders import names
from ...probe.vendors.nvidia import builds
from ...remedies import advice, installers, origins
from .. import rule
from ..packages import installed, obstacle

# The first branch of the Linux driver that runs each CUDA.
_BRANCHES = {
    (9, 0): 384,
    (9, 1): 390,
    (9, 2): 396,
    (10, 0): 410,
    (10, 1): 418,
    (10, 2): 440,
    (11,): 450,
    (12,): 525,
    (13,): 580,
}
_AMPERE = (8, 0)


@rule(Code.DRIVER_TOO_OLD)
def driver_too_old(case: Case) -> Iterator[Finding]:
    for subject, framework in installed(case):
        failed, said = smoke_tests.failed_with(case, subject, Code.DRIVER_TOO_OLD)
        too_old = obstacle(subject, Kind.OLD_DRIVER)
        if not (too_old or failed) or not subject.compute:
            continue
        nvml = case.kernel["monitor"]
        driver = (nvml and nvml["version"]) or case.module_version
        this = f"driver {driver}" if driver else "this driver"
        branch = _BRANCHES.get(builds.needed_cuda(framework)) if too_old else None
        newer = f"driver {branch} or later" if branch else "a newer driver"
        toolkit, newest = framework["toolkit_version"], subject.compute["version"]
        built = f"CUDA {toolkit}" if toolkit else "a newer CUDA"
        evidence = [f"This build is for {built}, but {this} runs CUDA up to {newest}."]
        upgrade = by_admin(f"Have an admin upgrade to {newer}. You can then keep this build.")
        cure, origin = case.cure_for(too_old), None
        other = installers.replace_build(case, subject, "Install a build that suits the driver")
        fix = other._replace(lasting=upgrade) if other and too_old else upgrade
        if cure:
            fix = advice.fix(case, cure.changes)
            for change in cure.changes:
                if change.variable == LIBRARY_PATH and change.adds_folder:
                    evidence.append(f"The newer libcuda in {change.value} does run this build.")
                    origin, lost = origins.how_lost(case, change.value)
                    evidence += lost
        title = f"{subject.title} needs {newer}, and this machine has {driver or 'an older one'}"
        yield Finding(title, evidence + said, too_old | failed, origin=origin, cure=cure, fix=fix)


@rule(Code.GPU_ARCHITECTURE_UNSUPPORTED)
def gpu_architecture_unsupported(case: Case) -> Iterator[Finding]:
    for subject, framework in installed(case):
        failed, said = smoke_tests.failed_with(case, subject, Code.GPU_ARCHITECTURE_UNSUPPORTED)
        symptoms = obstacle(subject, Kind.ARCHITECTURE) | failed
        codes = [builds.code_for(framework, gpu) for gpu in subject.gpus]
        worst = "none" if "none" in codes else "ptx"
        gpus = [gpu for gpu, code in zip(subject.gpus, codes, strict=True) if code == worst]
        disproved = smoke_tests.has_worked(subject) and set(codes) == {"none"}
        if disproved or not (gpus or symptoms):
            continue
        gpus = gpus or subject.gpus
        capabilities = listed(gpu["capability"] or "unknown" for gpu in gpus)
        cards = f"{phrases.gpu_names(gpus)} (compute capability {capabilities})"
        title = f"{subject.title} has no code for {cards}"
        evidence, opening = (
            [*_covered(framework), *said],
            "Install a build that has code for this GPU",
        )
        severity: Severity = "warning"
        if not symptoms and worst == "none":
            evidence.append(
                "The build can use the other GPUs, which you can select with CUDA_VISIBLE_DEVICES."
            )
        elif not symptoms:
            title = f"{subject.title} has only uncompiled code (PTX) for {cards}"
            evidence.append(
                "The driver compiles that code at first use, which can take many minutes."
            )
            opening = "If your work is slow to start or fails, install a newer build"
            severity = "warning" if _libraries_predate(framework, subject) else "note"
        none_suits = Remedy(f"No current build of {framework['title']} suits this GPU and driver.")
        fix = installers.replace_build(case, subject, opening) or none_suits
        if all(builds.needs_code_of_its_own(framework, gpu) for gpu in gpus):
            evidence.append(
                "The usual ARM builds hold code for plug-in cards, which a Jetson cannot run. "
                "Only builds for CUDA 13.2 or later can serve both."
            )
            fix = Remedy(
                f"Install the build of {framework['title']} that is made for your release of "
                "JetPack, or use NVIDIA's container for that release. Then restart the kernel."
            )
        yield Finding(title, evidence, symptoms, severity=severity, fix=fix)


def _covered(framework: Framework) -> list[str]:
    if framework["architectures"]:
        return [
            "The build has code for these generations of GPU: "
            f"{listed(framework['architectures'])}."
        ]
    major = names.numbers(framework["toolkit_version"] or "0")[0]
    oldest = builds.OLDEST_GPU.get(major)
    return [f"CUDA {major} starts at compute capability {oldest[0]}.{oldest[1]}."] if oldest else []


def _libraries_predate(framework: Framework, subject: Subject) -> bool:
    """On Ampere and later, the libraries of CUDA 10 hang or miscompute."""
    newest = max(names.numbers(gpu["capability"] or "") for gpu in subject.gpus)
    return newest >= _AMPERE and names.numbers(framework["toolkit_version"] or "11") < (11,)
