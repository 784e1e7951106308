"""What --deep saw, in words for the rules that report it."""

from collections.abc import Sequence

from ..probe.loaders import names
from ..probe.runtime.steps import worded
from .assess import Kind, Subject, Symptom, smoke_tests_of
from .case import Case
from .codes import Code
from .facts import SmokeTest


def ended_in(case: Case, outcome: str) -> list[SmokeTest]:
    return [test for test in smoke_tests_of(case.kernel) if test["outcome"] == outcome]


def evidence(case: Case, smoke_test: SmokeTest) -> list[str]:
    said = (
        ["The driver lists the GPU, and the failure comes only at its first use."]
        if case.lead.gpus
        else []
    )
    if smoke_test["native_library"]:
        said.append(f"The failure was inside {smoke_test['native_library']}.")
    if smoke_test["python_stack"]:
        said.append(f"Python was at {', called from '.join(reversed(smoke_test['python_stack']))}.")
    theirs = {test["name"]: test for test in smoke_tests_of(case.shell)}.get(smoke_test["name"])
    if theirs and case.witness and case.shell:
        alike = (theirs["outcome"], theirs["step"]) == (smoke_test["outcome"], smoke_test["step"])
        fails = f"fails {'the same' if alike else 'another'} way"
        outcome = "works" if theirs["outcome"] == "ok" else fails
        said.append(f"In {case.witness.where}, the same test {outcome}.")
        limits = case.shell["deep"]["limits"]
        for name, value in case.kernel["deep"]["limits"].items():
            if (other := limits.get(name, value)) != value:
                said.append(f"The kernel's limit on {name} is {value}, and the shell's {other}.")
    return said


def failed_with(case: Case, subject: Subject, code: Code) -> tuple[frozenset[Symptom], list[str]]:
    """The symptom and the evidence, where --deep ended in an error that means this."""
    meaning = case.meaning_for(subject)
    return _failure(subject) if meaning and meaning.code is code else (frozenset(), [])


def failed_in(subject: Subject, libraries: Sequence[str]) -> tuple[frozenset[Symptom], list[str]]:
    """The same, where its error names one of these libraries."""
    error = ((subject.smoke_test and subject.smoke_test["detail"]) or "").lower()
    named = any(names.family(one).removeprefix("lib").lower() in error for one in libraries)
    return _failure(subject) if named else (frozenset(), [])


def _failure(subject: Subject) -> tuple[frozenset[Symptom], list[str]]:
    smoke_test = subject.smoke_test
    if not smoke_test or smoke_test["name"] != subject.name:
        return frozenset(), []
    said = (
        f"While {worded(smoke_test['step'])}, the test failed with: "
        f"{(smoke_test['detail'] or '')[:300]}"
    )
    return subject.symptoms & {Symptom(Kind.SMOKE_TEST, subject.name)}, [said]


def has_worked(subject: Subject) -> bool:
    smoke_test = subject.smoke_test
    return bool(smoke_test and smoke_test["name"] == subject.name and smoke_test["outcome"] == "ok")
