"""Where a check fell short: a probe crashed or hung, or a part went unchecked or unexplained."""

from collections.abc import Iterator

from ..model import assess, phrases, preloads, smoke_tests
from ..model.assess import MONITOR_FAILS, NO_GPU_LISTED, Kind, Symptom
from ..model.case import Case, Cure
from ..model.codes import Code
from ..model.facts import WorkerFailure
from ..model.remedy import Command, Remedy, by_admin
from ..model.report import Finding, Origin
from ..model.text import agree, count, listed
from ..model.variables import ON_WINDOWS, PRELOAD, SYSTEM_PRELOADS
from ..probe.loaders import names
from ..probe.runtime.steps import Action, worded
from ..remedies import advice, origins
from . import rule

_PLATFORMS = {"win32": "Windows", "darwin": "macOS", names.MUSL: "a Linux with musl"}


def _after_a_crash(case: Case) -> Remedy:
    logs = Command.DRIVER_LOGS(vendor=case.vendor.name)
    return by_admin("Show an admin this report, and what these commands print:", [logs])


def _what_the_call_is(failures: list[WorkerFailure]) -> list[str]:
    steps = (failure["step"] for failure in failures)
    calls = sorted({step["subject"] for step in steps if step["action"] == Action.CALL_DRIVER})
    what = agree(calls, "is a call", "are calls")
    return [f"{listed(calls)} {what} into the GPU's driver."] if calls else []


def _also_in_shell(case: Case, failure: WorkerFailure) -> list[str]:
    if not case.shell or not case.witness:
        return []
    theirs = [(other["worker"], other["kind"]) for other in case.shell["failures"]]
    same = (failure["worker"], failure["kind"]) in theirs
    return [f"{'The same happens' if same else 'This does not happen'} in {case.witness.where}."]


@rule(Code.NATIVE_CRASH)
def native_crash(case: Case) -> Iterator[Finding]:
    for smoke_test in smoke_tests.ended_in(case, "crash"):
        yield Finding(
            f"a test process crashed ({smoke_test['detail']}) when it used the GPU, at "
            f"{worded(smoke_test['step'])}",
            smoke_tests.evidence(case, smoke_test),
            frozenset({Symptom(Kind.SMOKE_TEST, smoke_test["name"])}),
            fix=_after_a_crash(case),
        )
    for failure in case.kernel["failures"]:
        if failure["kind"] != "crash":
            continue
        symptoms = frozenset({Symptom(Kind.CRASH, failure["worker"])})
        cure = case.cure_for(symptoms)
        driver = next(iter(case.kernel["compute_libraries"] or ()), None)
        evidence = ["Your kernel was not touched, but would crash at the same call."]
        if driver and failure["worker"] == "compute":
            evidence.append(f"The driver's library is {driver['real_path']}.")
        removed = [change for change in cure.changes if change.action == "remove"] if cure else []
        lines = (
            origins.in_kernel(case, it.variable, it.value, "brings in the library")
            for it in removed
        )
        evidence += _what_the_call_is([failure])
        title = f"a test process crashed ({failure['detail']}) in {worded(failure['step'])}"
        origin, preloaded = _preloaded(case, cure)
        evidence += preloaded + _also_in_shell(case, failure)
        fix = advice.fix(case, cure.changes) if cure else _after_a_crash(case)
        yield Finding(title, evidence, symptoms, origin=next(lines, origin), cure=cure, fix=fix)


def _preloaded(case: Case, cure: Cure | None) -> tuple[Origin | None, list[str]]:
    """The preloaded libraries that are to blame, or else those that no experiment has cleared."""
    own = preloads.named_in(case.target.exec_env)
    if cure:
        kept = preloads.named_in(cure.after["variables"])
        if not (blamed := [entry for entry in own if entry not in kept]):
            return None, []
        origin = origins.of_preload(case, blamed[0], "brings in the library")
        said = [f"{PRELOAD} loads {listed(blamed)} into the kernel, and that is the cause."]
        return origin, said + ([] if origin else origins.inherited_from(case, PRELOAD, blamed[0]))
    sides = filter(None, (*case.experiments.trials, case.shell))
    without = (side for side in sides if not preloads.named_in(side["variables"]))
    ours = [failure["step"] for failure in case.kernel["failures"]]
    cleared = any(failure["step"] in ours for side in without for failure in side["failures"])
    lines = (setting.value or "" for setting in case.settings if setting.source == "system")
    for_all = [entry for line in lines for entry in line.split(":")]
    suspects = {PRELOAD: [] if cleared else own, SYSTEM_PRELOADS: for_all}
    said = [
        f"{where} loads {listed(entries, 3)} into the kernel. Such a library can cause this."
        for where, entries in suspects.items()
        if entries
    ]
    first = next((entry for entries in suspects.values() for entry in entries), None)
    return origins.of_preload(case, first, "brings in the library") if first else None, said


@rule(Code.DRIVER_HANG)
def driver_hang(case: Case) -> Iterator[Finding]:
    hung = [failure for failure in case.kernel["failures"] if failure["kind"] == "hang"]
    for smoke_test in smoke_tests.ended_in(case, "hang"):
        hung.append({"worker": "deep", "kind": "hang", "step": smoke_test["step"], "detail": ""})
    if not hung:
        return
    evidence = _also_in_shell(case, hung[0]) if hung[0]["worker"] != "deep" else []
    evidence += _what_the_call_is(hung)
    title = f"no answer came in time from {listed(worded(failure['step']) for failure in hung)}"
    in_native_code = preloads.any_hang(hung)
    cure = case.experiments.cure if in_native_code and not case.lead.symptoms else None
    origin, preloaded = _preloaded(case, cure) if in_native_code else (None, [])
    evidence += preloaded
    if cure:  # `fix` is for a verdict that is known
        fix = advice.fix(case, cure.changes, proven=False)
        yield Finding(title, evidence, origin=origin, cure=cure, fix=fix)
        return
    allowed = case.options.deep_seconds if "deep" in case.kernel else case.options.seconds
    again = f"Check again with --timeout {max(60, 4 * allowed):.0f}."
    if not case.vendor.driver:  # its packages were imported and asked
        evidence.append("A large package can take this long to import, which is no fault.")
        yield Finding(title, evidence, origin=origin, fix=Remedy(again))
        return
    commands = [Command.DRIVER_LOGS(vendor=case.vendor.name)]
    if any(failure["step"]["action"] == Action.CALL_DRIVER for failure in hung):
        evidence.append("An idle driver can be this slow to wake, so this alone proves no fault.")
    else:
        evidence.append("A slow or dead network mount can cause this.")
        commands.insert(0, Command.NETWORK_DRIVES() if ON_WINDOWS else Command.NETWORK_MOUNTS())
    yield Finding(
        title,
        evidence,
        origin=origin,
        fix=by_admin(
            f"{again} If the check still hangs, show an admin what these commands print:",
            commands,
        ),
    )


@rule(Code.SHELL_UNAVAILABLE)
def shell_unavailable(case: Case) -> Iterator[Finding]:
    if case.witness and case.witness.unavailable:
        yield Finding(
            f"the {case.witness.label} could not be compared: {case.witness.unavailable}",
            severity="note",
            fix=Remedy(
                "To compare anyway, run this in a terminal, then check with --against shell.json:",
                [Command.SNAPSHOT],
            ),
        )


@rule(Code.UNSUPPORTED_PLATFORM)
def unsupported_platform(case: Case) -> Iterator[Finding]:
    platform = case.kernel["platform"]
    if not assess.is_native(case.kernel) and (case.vendor.driver or not case.lead.framework):
        yield Finding(
            f"libraries and devices cannot be checked on {_PLATFORMS.get(platform, platform)}",
            ["Only the Pythons and the variables were compared."],
            severity="note",
            fix=Remedy(
                "Look for a difference in the comparison, above all in which Python each side runs."
            ),
        )
    for subject in case.subjects:
        if subject.framework and subject.framework["build"] == "other" and subject.unknown:
            yield Finding(
                f"{subject.title} is built for {subject.framework['detail']}, which is not checked",
                severity="note",
                fix=Remedy(f"To check this package, check again with --framework {subject.name}.")
                if assess.can_be_checked_apart(case.kernel, subject.framework)
                else Remedy("Ask the package itself whether it finds the GPU."),
            )


@rule(Code.UNEXPLAINED)
def unexplained(case: Case) -> Iterator[Finding]:
    for subject in case.subjects:
        for symptom in sorted(subject.symptoms):
            symptoms = frozenset({symptom})
            cure, trials = case.cure_for(symptoms), case.experiments.trials
            evidence = [f"None of {count(len(trials), 'experiment')} helped."] if trials else []
            if symptom.kind == Kind.SMOKE_TEST and (test := subject.smoke_test):
                evidence = [f"The error was: {test['detail']}", *smoke_tests.evidence(case, test)]
                # No rule has a fact that bears on it, but the error itself names its cause.
                if (said := case.meaning_for(subject)) and said.is_certain:
                    yield Finding(said.title, evidence, symptoms, fix=said.remedy, code=said.code)
                    continue
            fix = by_admin("Check again with --markdown, and show the result to your admin.")
            if cure:
                evidence, fix = [], advice.fix(case, cure.changes)
            library = subject.library(symptom.name) if symptom.kind == Kind.LIBRARY else None
            if library and library["error"]:
                evidence.append(f"Loading {library['path']} fails with: {library['error']}")
            seen = f"{subject.title} {phrases.trouble(subject)}"
            if symptom == NO_GPU_LISTED and (listing := subject.compute):
                seen = (
                    f"{subject.title} gets no GPU"
                    if subject.framework
                    else "the kernel gets no GPU"
                )
                evidence.insert(0, phrases.driver_answer(case.vendor, listing))
            elif symptom == MONITOR_FAILS and (listing := case.kernel["monitor"]):
                seen = "the library that reports on the GPUs fails"
                evidence.insert(0, f"Asked for the GPUs, {phrases.failed_call(listing)}.")
            title = f"{seen}, and the check found no reason"
            yield Finding(title, evidence, symptoms, cure=cure, fix=fix)
