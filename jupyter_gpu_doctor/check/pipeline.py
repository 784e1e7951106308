"""One check, from the first look to the report."""

import sys
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .. import DoctorError, rules
from ..host import snapshot, targets, trace, undo_record
from ..host.children import Children, memory_file
from ..host.deadline import Overdue
from ..host.login import LogIn, Login
from ..model import smoke_tests
from ..model.case import Case
from ..model.options import Options
from ..model.report import Finding, Report
from ..model.target import Target
from ..probe import vendors
from ..probe.loaders.system import SYSTEM
from . import experiment, observe, reporting, verdict
from .observe import Observer


class Diagnosis(NamedTuple):
    report: Report
    case: Case | None
    findings: list[Finding]


def run_check(
    options: Options,
    progress: observe.Progress = lambda text: None,
    opener: targets.Opener = targets.opened,
    shared_login: LogIn | None = None,
) -> Diagnosis:
    """Observe, assess, experiment, trace and conclude."""
    children, noun = Children(options.seconds), "the kernel"
    found: list[tuple[Case, Login | None]] = []

    def investigate() -> Report | None:
        """Its own report only where the target cannot be checked."""
        nonlocal noun
        against = options.against
        saved = None if against is None else snapshot.load_in_time(children, against)
        with opener(options, children) as target, memory_file() as load_cache:
            noun = target.noun
            children.answers(target.home)
            if target.obstacle:
                return reporting.not_checked(target, target.obstacle)

            # 1. Observe the kernel, the login shell and the server.
            observer = Observer(children, _completed(target), options, load_cache)
            case, session = observe.of_all_sides(observer, saved, shared_login)
            # 2. Assess what works on each side. A healthy kernel needs nothing more.
            if case.needs_explaining:
                tracing = children.meanwhile(trace.all_settings, children, case, session)
                # 3. Experiment, for the smallest change that cures it.
                case = experiment.with_results(observer, case, session)
                # 4. Trace the lines that set the variables, which has gone on meanwhile.
                settings = children.result_of(tracing, "the rc files", [])
                look = partial(undo_record.changes_missed_by, target)
                fixed_by = children.read_in_time("the undo record", list[str](), look, target.home)
                case = replace(case, settings=settings, fixed_by=fixed_by)
            found.append((replace(case, recheck=observe.recheck(case, children)), session))
        return None

    try:
        if unchecked := children.supervise(investigate):
            return Diagnosis(unchecked, None, [])
    except (Overdue, OSError) as error:
        if not found:  # or else only the tidying up went wrong
            return Diagnosis(reporting.given_up(noun, options.pid, error, children), None, [])
    case, session = found[0]
    case = replace(case, stuck=sorted(set(children.stuck)))
    if options.deep:
        case = observe.with_smoke_tests(case, session, progress)
    # 5. Conclude: the rules name the cause.
    return concluded(replace(case, unchecked=verdict.gaps_of(children, case.target)))


def concluded(case: Case) -> Diagnosis:
    if failed := smoke_tests.ended_in(case, "error"):
        from ..logs import meaning  # the catalogue of messages is slow to import

        found = {test["name"]: meaning.of_error(test["detail"] or "") for test in failed}
        case = replace(case, meanings={name: one for name, one in found.items() if one})
    findings, failures = rules.judge(case)
    report = reporting.build_report(case, findings, [*failures, *case.unchecked])
    return Diagnosis(report, case, findings)


def take_snapshot(options: Options, opener: targets.Opener = targets.opened) -> str:
    children = Children(options.seconds)

    def work() -> str:
        with opener(options, children) as target:
            if target.obstacle:
                raise DoctorError(f"No snapshot of {target.noun} can be taken: {target.obstacle}.")
            side = observe.of_kernel(Observer(children, _completed(target), options))
        return snapshot.dumps(side, target.home, target.secrets)

    try:
        return children.supervise(work)
    except (Overdue, OSError) as error:
        raise DoctorError(f"No snapshot can be taken: {verdict.reason(error, children)}.") from None


def _completed(target: Target) -> Target:
    """Without /proc, the loader still knows what this process has loaded."""
    target = replace(target, vendor_name=vendors.of_this_machine().name)
    if target.kind == "self" and target.pid is None and sys.platform == SYSTEM.platform:
        return replace(target, mapped=SYSTEM.loaded_files())
    return target
