"""One check from start to end: observe, compare, prove, trace, report.

The probes are started with as little imported as can be, and the rest is imported while they run.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .. import DoctorError
from ..host import targets
from ..host.children import Children, memory_file
from ..host.deadline import Overdue
from ..host.importing import without_collections
from ..host.login import LogIn, Login
from ..host.tasks import PythonTooOld
from ..model import assess, variables
from ..model.case import Alternative, Case, Experiments, Witness
from ..model.changes import Change, applied
from ..model.facts import Recheck, Side
from ..model.finding import Finding
from ..model.options import Options
from ..model.report import Report
from ..model.symptoms import Kind
from ..model.target import Setting, Target
from ..probe import vendors
from ..probe.loaders.glibc import native
from ..remedies.fixability import hides_on_purpose
from . import observe
from .classify import classified
from .observe import Observer, Prober

_HEAD_START = 0.05  # seconds for a child to be started, which imports would hold up


class Diagnosis(NamedTuple):
    report: Report
    case: Case | None
    findings: list[Finding]


def run_check(
    options: Options,
    progress: Callable[[str], None] = lambda text: None,
    opener: targets.Opener = targets.opened,
    shared_login: LogIn | None = None,
) -> Diagnosis:
    """With a `shared_login`, the shell is a witness only for a kernel that is broken."""
    observe.validate(options)
    children, noun = Children(options.seconds), "the kernel"
    found: list[tuple[Case, Login | None]] = []

    def work() -> Diagnosis | None:
        nonlocal noun
        saved = None if options.against is None else _saved(children, options.against)
        with opener(options, children) as target, memory_file() as load_cache:
            noun = target.noun
            children.answers(target.home)
            if target.obstacle:
                return _not_checked(target, target.obstacle)
            observer = Observer(children, _completed(target), options, load_cache)
            found.append(_investigate(observer, saved, shared_login))
        return None

    failure = None
    try:
        if unchecked := children.supervise(work):
            return unchecked
    except (Overdue, OSError) as error:
        failure = error
    from . import reporting, verdict

    if failure and not found:  # or else only the tidying up went wrong
        return Diagnosis(reporting.given_up(noun, options.pid, failure, children), None, [])
    case, session = found[0]
    case = replace(case, stuck=sorted(set(children.stuck)))
    if options.deep:
        case = deepened(case, session, progress)
    return concluded(replace(case, unchecked=verdict.gaps_of(children, case.target)))


def _investigate(
    observer: Observer, saved: Side | None, shared_login: LogIn | None
) -> tuple[Case, Login | None]:
    children, shell_run = observer.children, None
    kernel_run = children.meanwhile(observer.kernel)
    children.starts.acquire(timeout=_HEAD_START)
    with without_collections():
        from . import observe

        if observer.options.shell and saved is None and not shared_login:
            shell_run = children.meanwhile(observe.of_shell, observer)
            children.starts.acquire(timeout=_HEAD_START)

    _ = observer.target.secrets  # likewise worked out while there is time
    return _investigated(observer, kernel_run, shell_run, saved, shared_login)


def _not_checked(target: Target, reason: str) -> Diagnosis:
    from . import reporting

    return Diagnosis(reporting.not_checked(target, reason), None, [])


def concluded(case: Case) -> Diagnosis:
    from .. import rules
    from . import reporting

    case = classified(case)
    findings, failures = rules.judge(case)
    report = reporting.build_report(case, findings, [*failures, *case.unchecked])
    return Diagnosis(report, case, findings)


def take_snapshot(options: Options, opener: targets.Opener = targets.opened) -> str:
    from ..host import snapshot
    from . import verdict

    observe.validate(options)
    children = Children(options.seconds)

    def work() -> str:
        with opener(options, children) as target:
            if target.obstacle:
                raise DoctorError(f"No snapshot of {target.noun} can be taken: {target.obstacle}.")
            _, side = Observer(children, _completed(target), options).kernel()
        return snapshot.dumps(side, target.home, target.secrets)

    try:
        return children.supervise(work)
    except (Overdue, OSError) as error:
        raise DoctorError(f"No snapshot can be taken: {verdict.reason(error, children)}.") from None


def _saved(children: Children, file: str) -> Side:
    from ..host import snapshot

    load = partial(snapshot.load, os.path.expanduser(file), os.path.expanduser("~"))
    side = children.read_in_time(file, None, load)
    if side is None:
        raise DoctorError(f"Cannot read the snapshot {file}: its folder gives no answer.")
    return side


def _completed(target: Target) -> Target:
    """Without /proc, the loader still knows what this process has loaded."""
    target = replace(target, vendor_name=vendors.of_this_machine().name)
    if target.kind == "self" and target.pid is None and sys.platform == "linux":
        return replace(target, mapped=native.loaded_files())
    return target


_TRACED = set(variables.SHOWN) - {"PATH"}  # every shell has that one


def _investigated(
    observer: Observer,
    kernel_run: Future[tuple[Prober, Side]],
    shell_run: Future[tuple[Witness, Login | None]] | None,
    saved: Side | None,
    shared_login: LogIn | None,
) -> tuple[Case, Login | None]:
    children, target, options = observer.children, observer.target, observer.options
    server_run = None if shared_login else children.meanwhile(observe.of_server, observer)
    prober, kernel = kernel_run.result()
    kernel, doubt = _with_unseen_mask(prober, kernel) if target.kind == "pid" else (kernel, None)
    wants_shell = options.shell and saved is None
    if wants_shell and shared_login and Case(prober.target, kernel, None).needs_a_witness:
        shell_run = children.meanwhile(observe.of_shell, observer, shared_login)
    witness, session = None, None
    if shell_run:
        silent = (observe.SILENT_SHELL, None)
        witness, session = children.result_of(shell_run, "the login shell's files", silent)
    if saved:
        witness = Witness("snapshot", saved, live=False)
    secrets = variables.secrets(session.env) if session else set()
    case = Case(prober.target, kernel, witness, options=options, shell_secrets=secrets, doubt=doubt)

    # A CPU build that is only a bystander needs no experiment.
    faulty = bool(case.decisive_symptoms) or any(s.kind != Kind.CPU_BUILD for s in case.symptoms)
    masks = {side["variables"].get(target.vendor.mask) for side in (kernel, case.shell) if side}
    if faulty or len(masks) > 1:
        tracing = children.meanwhile(_trace, children, case, session)
        alternative = children.meanwhile(_alternative, prober, case, session)
        experiments = _experiments(prober, kernel, case.shell, session.env if session else None)
        case = replace(
            case,
            kernel=experiments.repeat or kernel,
            experiments=experiments,
            settings=children.result_of(tracing, "the rc files", []),
            alternative=children.result_of(alternative, "the shell's own Python", None),
            fixed_by=children.read_in_time(
                "the undo record", [], partial(_fixed_by, target), target.home
            ),
        )
    server = (server_run.result() or case.kernel) if server_run and target.under_a_server else None
    return replace(case, server=server, recheck=_recheck(case, children)), session


def _with_unseen_mask(prober: Prober, kernel: Side) -> tuple[Side, str | None]:
    """If a change of the mask since the start would decide: the side that works, and the doubt."""
    from ..host import trace

    target, mask = prober.target, prober.target.vendor.mask
    if target.stand_in or not kernel["compute"]:
        return kernel, None
    look = partial(trace.sign_of_another_mask, target)
    sign = prober.children.read_in_time("IPython's start-up files", None, look, target.home)
    if sign is None or sign.mask == target.env.get(mask):
        return kernel, None
    if target.grant is not None and (sign.mask is None or not hides_on_purpose(sign.mask)):
        return kernel, None  # any other mask could reach the GPUs of other jobs
    change = Change("unset", mask) if sign.mask is None else Change("set", mask, sign.mask)
    other = prober.fresh(applied(target.env, [change]))["compute"]
    if not other or bool(other["gpus"]) == bool(kernel["compute"]["gpus"]):
        return kernel, None
    way_out = "Only a check from inside, as by %gpudoctor, can tell"
    if not other["gpus"]:
        return kernel, f"{mask}='{sign.mask}' hides every GPU, and {sign.text}. {way_out}"
    started = f"it started with {mask}='{target.env.get(mask)}', which hides every GPU"
    return {**kernel, "compute": other}, f"{started}, but {sign.text}. {way_out}"


def _fixed_by(target: Target) -> list[str]:
    from ..host import undo_record

    with suppress(DoctorError):  # `undo` will say what is wrong with its record
        if entry := undo_record.missed_by(target):
            return entry.changes
    return []


def _experiments(
    prober: Prober, kernel: Side, shell: Side | None, goal: dict[str, str] | None
) -> Experiments:
    from . import experiment

    return experiment.run(prober, kernel, shell, goal)


def _trace(children: Children, case: Case, session: Login | None) -> list[Setting]:
    from ..host import trace

    interpreter, home = case.kernel["interpreter"], case.target.home
    sites = [p for p in (interpreter["path"] if interpreter else ()) if p.endswith("-packages")]
    of_launch = partial(trace.launch_settings, case.target, sites)
    found: list[Setting] = children.read_in_time("the kernel's start-up files", [], of_launch, home)
    if session and _TRACED & session.env.keys():
        found += trace.shell_settings(children, session)
    return found


def _alternative(prober: Prober, case: Case, session: Login | None) -> Alternative | None:
    """Where the kernel's interpreter works in the shell, the interpreter is not the cause."""
    own, lead, there = case.kernel["interpreter"], case.lead, case.in_shell(case.lead)
    python = case.witness.python if case.witness else None
    if not (own and python and session and lead.framework and lead.usable is False):
        return None
    if (there and there.usable) or os.path.dirname(python) == os.path.dirname(own["executable"]):
        return None

    def through(interpreter: str) -> Prober:
        target = replace(case.target, python=[interpreter], inside=None, mapped=[])
        return Prober(prober.children, target, lead.name)

    try:
        side = through(python).fresh(session.env)
    except PythonTooOld:
        return None
    theirs, found = assess.subject_named(side, lead.name), side["interpreter"]
    if not (theirs and theirs.usable and found) or found["prefix"] == own["prefix"]:
        return None
    other = through(found["executable"])  # `python` may have been a shim, as pyenv's is
    as_kernel = other.kernel()
    ready = any(os.path.isdir(os.path.join(site, "ipykernel")) for site in found["path"])
    if all(subject.usable for subject in assess.subjects(as_kernel)):
        return Alternative(found["executable"], side, (), ready)
    cure = _experiments(other, as_kernel, side, session.env).cure
    return Alternative(found["executable"], side, cure.changes if cure else None, ready)


def _recheck(case: Case, children: Children) -> Recheck | None:
    """A child that works does not show that the kernel does."""
    target = case.target
    working = [s for s in assess.subjects(case.kernel) if s.usable and not s.is_program]
    if not (target.kind in ("self", "served") and target.ask and target.inside and working):
        return None
    libraries = [library for subject in working for library in subject.libraries]
    on_the_path = [item["name"] for item in libraries if item["rule"] == variables.LIBRARY_PATH]
    started, seconds = target.inside["compute"] is not None, children.left()
    result: Recheck | None = target.ask("recheck", on_the_path, started, seconds, seconds=seconds)
    return result


def deepened(case: Case, session: Login | None, progress: Callable[[str], None]) -> Case:
    from . import observe

    if case.kernel["platform"] != "linux" or case.lead.failures:
        return case
    target, witness, names = case.target, case.witness, [s.name for s in case.deciding]
    children = Children(case.options.deep_seconds)

    def work() -> Case:
        def worked_out(side: Side, label: str, of_shell: Login | None) -> Side:
            env, limits = (
                (of_shell.env, of_shell.limits) if of_shell else (target.effective_env, None)
            )

            def tell(step: str) -> None:
                progress(f"{label}: {step} ...")

            return {
                **side,
                "deep": observe.run_smoke_tests(children, target, side, names, env, limits, tell),
            }

        kernel = worked_out(case.kernel, "kernel", None)
        if witness and witness.side and session:
            there = witness._replace(side=worked_out(witness.side, witness.label, session))
            return replace(case, kernel=kernel, witness=there)
        return replace(case, kernel=kernel)

    with suppress(Overdue):  # each step has a deadline of its own, so only the disk can do this
        case = children.supervise(work)
    return replace(case, stuck=[*case.stuck, *children.stuck])
