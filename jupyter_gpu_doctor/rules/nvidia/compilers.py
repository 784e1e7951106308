"""The compilers: those that a framework calls at run time, and the toolkit's nvcc."""

from collections.abc import Iterator, Sequence

from ...model import smoke_tests
from ...model.assess import Subject
from ...model.case import Case
from ...model.changes import Change
from ...model.codes import Code
from ...model.facts import Compiler, Framework
from ...model.remedy import Remedy
from ...model.report import Finding, Row
from ...model.text import listed
from ...probe import packages
from ...probe.loaders.names import numbers
from ...probe.packages.compilers import Compiling
from ...remedies import advice, installers, tools
from .. import rule
from ..packages import installed


@rule(Code.COMPILER_NOT_FOUND)
def compiler_not_found(case: Case) -> Iterator[Finding]:
    for subject, framework in installed(case):
        failed, said = smoke_tests.failed_with(case, subject, Code.COMPILER_NOT_FOUND)
        missing = [tool["name"] for tool in framework["compilers"] if not tool["path"]]
        if not failed and not (missing and subject.usable and not smoke_tests.has_worked(subject)):
            continue
        there = case.in_shell(subject)
        theirs = there.framework["compilers"] if there and there.framework else []
        found = [tool for tool in theirs if tool["name"] in missing and tool["path"]]
        compiling = packages.named(subject.name).compiling
        fix = _as_in_the_shell(case, found) if found and len(found) == len(missing) else None
        bystander = compiling.optional and not (subject.imported or framework["with_toolkit"])
        yield Finding(
            f"{subject.title} cannot find {listed(missing) or 'its CUDA compiler'}",
            said or [compiling.use.format(listed(missing))],
            failed,
            severity="warning" if subject in case.deciding and not bystander else "note",
            rows=[Row(tool["name"], ["not found", tool["path"] or ""], True) for tool in found],
            fix=fix or _install(case, subject, framework, compiling),
        )


def _as_in_the_shell(case: Case, found: Sequence[Compiler]) -> Remedy | None:
    changes = []
    for tool in found:
        variable = tool["variable"]
        if not variable or not case.shell or variable not in case.shell["variables"]:
            return None
        action = Change("set", variable, case.shell["variables"][variable])
        changes.append(Change("append", variable, tool["entry"]) if tool["entry"] else action)
    return advice.fix(case, list(dict.fromkeys(changes)), proven=False)


def _install(case: Case, subject: Subject, framework: Framework, compiling: Compiling) -> Remedy:
    if compiling.install:
        return Remedy(compiling.install)
    if from_jetpack := installers.for_a_jetson(case, subject, framework):
        return from_jetpack
    driver = numbers((subject.compute and subject.compute["version"]) or "12")
    major = (numbers(framework["toolkit_version"] or "") or driver)[0]
    text = "Install what is missing, then restart the kernel:"
    if tools.from_conda(framework):
        split = [compiling.conda, f"cuda-version={major}"]
        specs = split if major >= 12 else [f"cudatoolkit={major}"]
        return tools.conda(case, framework, text, specs)
    requirement = framework["with_toolkit"]
    if not requirement and major >= 12 and compiling.requirement:
        requirement = compiling.requirement.format(major)
    if wanted := installers.with_toolkit(case, subject, requirement):
        return tools.pypi(case, framework, text, wanted)
    return Remedy(
        f"Install a CUDA {major} toolkit, and set {compiling.setting}, in the kernel's kernel.json."
    )


@rule(Code.TOOLKIT_MISMATCH)
def toolkit_mismatch(case: Case) -> Iterator[Finding]:
    for subject, framework in installed(case):
        built = numbers(framework["toolkit_version"] or "")[:1]
        odd = [t for t in framework["toolkits"] if built and numbers(t["version"])[:1] != built]
        if not odd or subject not in case.deciding:
            continue
        labels = ["nvcc" if t["variable"] == "PATH" else t["variable"] for t in odd]
        yield Finding(
            f"{labels[0]} belongs to CUDA {odd[0]['version']}, and {subject.title} is built for "
            f"CUDA {framework['toolkit_version']}",
            [
                *(f"{label} is {t['path']}." for label, t in zip(labels, odd, strict=True)),
                "This matters only for compiling extensions.",
            ],
            severity="note",
            fix=Remedy(
                f"To compile an extension, point CUDA_HOME and PATH at a CUDA {built[0]} toolkit."
            ),
        )
