"""On a Mac: an Intel Python, too old a macOS, a missing plugin, and a package that finds no GPU."""

from collections.abc import Iterator

from ...model.assess import NO_GPU_LISTED, Kind, is_meant_for_the_cpu
from ...model.case import Case
from ...model.codes import Code
from ...model.remedy import Remedy
from ...model.report import Finding
from ...probe.loaders.names import numbers
from ...probe.packages.tensorflow import METAL, METAL_IS_FOR
from ...remedies import installers, tools
from .. import makers, rule
from ..packages import installed, obstacle, why_it_counts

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
                "For such a Python, pip and conda install the packages that are for Intel Macs.",
            ],
            symptoms,
            fix=Remedy(
                "Install a Python for Apple silicon (arm64), from a terminal that is not set to "
                "open using Rosetta. Make a new environment with that Python, and install your "
                "packages and ipykernel there."
            ),
        )


@rule(Code.PACKAGE_MISSING)
def tensorflow_without_metal(case: Case) -> Iterator[Finding]:
    for subject, framework in installed(case):
        if subject.name != "tensorflow" or not (symptoms := obstacle(subject, Kind.CPU_BUILD)):
            continue
        fix = installers.replace_build(case, subject, "Install the two together")
        if fix and fix.commands and numbers(framework["version"] or "")[:2] == METAL_IS_FOR:
            fix = tools.pypi(case, framework, f"Install {METAL}, then restart the kernel:", [METAL])
        yield Finding(
            f"{subject.title} needs the package {METAL} for the GPU, and that is not installed",
            why_it_counts(case, subject),
            symptoms,
            severity="note",
            fix=fix or installers.no_build(case, subject),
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
        again = installers.replace_build(case, subject, "Install releases that work together")
        fix = again or Remedy(
            f"Install the newest {subject.framework and subject.framework['title']} for this "
            "Mac, then restart the kernel. In a virtual machine, macOS may offer no GPU at all."
        )
        title, evidence = f"{subject.title} finds no GPU on this Mac", [makers.its_answer(subject)]
        yield (
            makers.cured_by_variables(case, subject)
            or makers.failed_when_asked(case, subject)
            or Finding(title, evidence, _NO_GPU, fix=fix)
        )
