"""On a Mac: an Intel Python, too old a macOS, and a package that finds no GPU."""

from collections.abc import Iterator

from ...model.assess import NO_GPU_LISTED, Kind, is_meant_for_the_cpu
from ...model.case import Case
from ...model.codes import Code
from ...model.remedy import Remedy
from ...model.report import Finding
from ...probe.loaders.names import numbers
from ...remedies import installers
from .. import makers, rule
from ..packages import installed, obstacle

_NO_GPU = frozenset({NO_GPU_LISTED})


@rule(Code.WRONG_GPU_VENDOR)
def python_under_rosetta(case: Case) -> Iterator[Finding]:
    """Only where something fails, since an Intel build of PyTorch may well reach the GPU."""
    mac, interpreter = case.kernel.get("mac"), case.kernel["interpreter"]
    meant = [subject for subject in case.subjects if not is_meant_for_the_cpu(subject)]
    symptoms = (case.symptoms & _NO_GPU).union(*(obstacle(it, Kind.CPU_BUILD) for it in meant))
    if mac and mac["translated"] and interpreter and symptoms and not case.cure_for(symptoms):
        yield Finding(
            "the kernel's Python is for Intel Macs, and runs under Rosetta",
            [
                f"{interpreter['executable']} is an x86_64 program on Apple silicon.",
                "pip and conda give it the packages for Intel Macs, not those for Apple's GPU.",
            ],
            symptoms,
            fix=Remedy(
                "Install an arm64 Python, from a terminal that does not itself open with Rosetta. "
                "Make a new environment with it, and install your packages and a kernel there."
            ),
        )


@rule(Code.DRIVER_TOO_OLD)
def macos_too_old(case: Case) -> Iterator[Finding]:
    mac, failing = case.kernel.get("mac"), list(makers.asked_in_vain(case))
    version = mac["version"] if mac else None
    for subject, framework in installed(case):
        oldest = framework.get("oldest_system")
        if subject in failing and version and oldest and (*numbers(version), 0) < numbers(oldest):
            yield Finding(
                f"{subject.title} needs macOS {oldest} for the GPU, and this Mac has {version}",
                [makers.its_answer(subject)],
                _NO_GPU,
                fix=Remedy(f"Update macOS to {oldest} or later, in Software Update."),
            )


@rule(Code.UNEXPLAINED)
def finds_no_gpu(case: Case) -> Iterator[Finding]:
    for subject in makers.asked_in_vain(case):
        again = installers.replace_build(case, subject, "Install a pair that goes together")
        fix = again or Remedy(
            f"Install the newest {subject.framework and subject.framework['title']} for this "
            "Mac, then restart the kernel. A virtual machine or a container may have no GPU."
        )
        title, evidence = f"{subject.title} finds no GPU on this Mac", [makers.its_answer(subject)]
        yield makers.cured_by_variables(case, subject) or Finding(title, evidence, _NO_GPU, fix=fix)
