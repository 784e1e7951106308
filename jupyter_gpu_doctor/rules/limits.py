"""What could not be checked, or could not be explained."""

from collections.abc import Iterator

from ..model import phrases, smoke_tests
from ..model.assess import MONITOR_FAILS, NO_GPU_LISTED, Kind
from ..model.case import Case
from ..model.codes import Code
from ..model.remedy import Command, Remedy, by_admin
from ..model.report import Finding
from ..model.text import count
from ..probe.loaders import names
from ..remedies import advice
from . import rule

_PLATFORMS = {"win32": "Windows", "darwin": "macOS", names.MUSL: "a Linux with musl"}


@rule(Code.SHELL_UNAVAILABLE)
def shell_unavailable(case: Case) -> Iterator[Finding]:
    if case.witness and case.witness.unavailable:
        yield Finding(
            f"the login shell could not be compared: {case.witness.unavailable}",
            severity="note",
            fix=Remedy(
                "To compare anyway, run this in a terminal, then check with --against shell.json:",
                [Command.SNAPSHOT],
            ),
        )


@rule(Code.UNSUPPORTED_PLATFORM)
def unsupported_platform(case: Case) -> Iterator[Finding]:
    platform = case.kernel["platform"]
    if platform != "linux":
        yield Finding(
            f"libraries and devices cannot be checked on {_PLATFORMS.get(platform, platform)}",
            ["The interpreters and the variables were compared."],
            severity="note",
            fix=Remedy("Look for a difference in the comparison, above all in the interpreter."),
        )
    for subject in case.subjects:
        if subject.framework and subject.framework["build"] == "other":
            yield Finding(
                f"{subject.title} is built for {subject.framework['detail']}, which is not checked",
                severity="note",
                fix=Remedy("For an NVIDIA GPU, install its CUDA build."),
            )


@rule(Code.UNEXPLAINED)
def unexplained(case: Case) -> Iterator[Finding]:
    for subject in case.subjects:
        for symptom in sorted(subject.symptoms):
            symptoms = frozenset({symptom})
            cure, trials = case.cure_for(symptoms), case.experiments.trials
            evidence = [f"None of {count(len(trials), 'experiment')} helped."] if trials else []
            if symptom.kind == Kind.SMOKE_TEST and (test := subject.smoke_test):
                evidence = [f"It says: {test['detail']}", *smoke_tests.evidence(case, test)]
                # No rule has a fact that bears on it, but the error itself names its cause.
                if (said := case.meaning_for(subject)) and said.is_certain:
                    yield Finding(said.title, evidence, symptoms, fix=said.remedy, code=said.code)
                    continue
            fix = by_admin("Check again with --markdown, and show the result to your admin.")
            if cure:
                evidence, fix = [], advice.fix(case, cure.changes)
            seen = f"{subject.title} {phrases.trouble(subject)}"
            listings = {NO_GPU_LISTED: subject.compute, MONITOR_FAILS: case.kernel["monitor"]}
            if listing := listings.get(symptom):
                seen = phrases.failed_call(listing)
            title = f"{seen}, for no known reason"
            yield Finding(title, evidence, symptoms, cure=cure, fix=fix)
