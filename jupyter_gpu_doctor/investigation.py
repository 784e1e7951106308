"""From the first looks to a whole case: compare, prove, trace."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial

from . import DoctorError, outcome, variables, witnesses
from .case import Alternative, Case, Experiments
from .changes import Change, applied
from .collect.children import Children
from .collect.deadline import Overdue
from .collect.login import LogIn, Login
from .collect.probing import Prober
from .collect.tasks import PythonTooOld
from .facts.kernel import Recheck
from .facts.side import Side
from .fixability import hides_on_purpose
from .observation import Observer
from .target import Setting, Target
from .witness import Witness

_TRACED = set(variables.SHOWN) - {"PATH"}  # every shell has that one


def run(
    observer: Observer,
    kernel_run: Future[tuple[Prober, Side]],
    shell_run: Future[tuple[Witness, Login | None]] | None,
    saved: Side | None,
    shared_login: LogIn | None,
) -> tuple[Case, Login | None]:
    children, target, options = observer.children, observer.target, observer.options
    server_run = None if shared_login else children.meanwhile(witnesses.of_server, observer)
    prober, kernel = kernel_run.result()
    kernel, doubt = _with_unseen_mask(prober, kernel) if target.kind == "pid" else (kernel, None)
    wants_shell = options.shell and saved is None
    if wants_shell and shared_login and Case(prober.target, kernel, None).needs_a_witness:
        shell_run = children.meanwhile(witnesses.of_shell, observer, shared_login)
    witness, session = None, None
    if shell_run:
        silent = (witnesses.SILENT_SHELL, None)
        witness, session = children.result_of(shell_run, "the login shell's files", silent)
    if saved:
        witness = Witness("snapshot", saved, live=False)
    secrets = variables.secrets(session.env) if session else set()
    case = Case(prober.target, kernel, witness, options=options, shell_secrets=secrets, doubt=doubt)

    # A CPU build that is only a bystander needs no experiment.
    faulty = bool(case.decisive_symptoms) or any(s.kind != "build" for s in case.symptoms)
    masks = {side["variables"].get(variables.MASK) for side in (kernel, case.shell) if side}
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
            fixed_by=children.read("the undo record", [], partial(_fixed_by, target), target.home),
        )
    server = (server_run.result() or case.kernel) if server_run and target.under_a_server else None
    return replace(case, server=server, recheck=_recheck(case, children)), session


def _with_unseen_mask(prober: Prober, kernel: Side) -> tuple[Side, str | None]:
    """If a change of the mask since the start would decide: the side that works, and the doubt."""
    from .collect import outside

    target, mask = prober.target, variables.MASK
    if target.stand_in or not kernel["cuda"]:
        return kernel, None
    look = partial(outside.sign_of_another_mask, target)
    sign = prober.children.read("IPython's start-up files", None, look, target.home)
    if sign is None or sign.mask == target.env.get(mask):
        return kernel, None
    if target.grant is not None and (sign.mask is None or not hides_on_purpose(sign.mask)):
        return kernel, None  # any other mask could reach the GPUs of other jobs
    change = Change("unset", mask) if sign.mask is None else Change("set", mask, sign.mask)
    other = prober.fresh(applied(target.env, [change]))["cuda"]
    if not other or bool(other["gpus"]) == bool(kernel["cuda"]["gpus"]):
        return kernel, None
    way_out = "Only a check from inside, as by %gpudoctor, can tell"
    if not other["gpus"]:
        return kernel, f"{mask}='{sign.mask}' hides every GPU, and {sign.text}. {way_out}"
    started = f"it started with {mask}='{target.env.get(mask)}', which hides every GPU"
    return {**kernel, "cuda": other}, f"{started}, but {sign.text}. {way_out}"


def _fixed_by(target: Target) -> list[str]:
    from .collect import journal

    with suppress(DoctorError):  # `undo` will say what is wrong with its record
        if entry := journal.missed_by(target):
            return entry.changes
    return []


def _experiments(
    prober: Prober, kernel: Side, shell: Side | None, goal: dict[str, str] | None
) -> Experiments:
    from . import experiment  # a healthy check never needs it

    return experiment.run(prober, kernel, shell, goal)


def _trace(children: Children, case: Case, session: Login | None) -> list[Setting]:
    from .collect import trace

    interpreter, home = case.kernel["interpreter"], case.target.home
    sites = [p for p in (interpreter["path"] if interpreter else ()) if p.endswith("-packages")]
    of_launch = partial(trace.of_launch, case.target, sites)
    found: list[Setting] = children.read("the kernel's start-up files", [], of_launch, home)
    if session and _TRACED & session.env.keys():
        found += trace.of_shell(children, session)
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
    theirs, found = outcome.subject_named(side, lead.name), side["interpreter"]
    if not (theirs and theirs.usable and found) or found["prefix"] == own["prefix"]:
        return None
    other = through(found["executable"])  # `python` may have been a shim, as pyenv's is
    as_kernel = other.kernel()
    ready = any(os.path.isdir(os.path.join(site, "ipykernel")) for site in found["path"])
    if all(subject.usable for subject in outcome.subjects(as_kernel)):
        return Alternative(found["executable"], side, (), ready)
    cure = _experiments(other, as_kernel, side, session.env).cure
    return Alternative(found["executable"], side, cure.changes if cure else None, ready)


def _recheck(case: Case, children: Children) -> Recheck | None:
    """A child that works does not show that the kernel does."""
    target = case.target
    working = [s for s in outcome.subjects(case.kernel) if s.usable and not s.is_program]
    if not (target.kind in ("self", "served") and target.ask and target.inside and working):
        return None
    libraries = [library for subject in working for library in subject.libraries]
    on_the_path = [item["name"] for item in libraries if item["rule"] == variables.LIBRARY_PATH]
    started, seconds = target.inside["cuda"] is not None, children.left()
    result: Recheck | None = target.ask("recheck", on_the_path, started, seconds, seconds=seconds)
    return result


def deepened(case: Case, session: Login | None, progress: Callable[[str], None]) -> Case:
    from .collect import workouts

    if case.kernel["platform"] != "linux" or case.lead.deaths:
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

            return {**side, "deep": workouts.run(children, target, side, names, env, limits, tell)}

        kernel = worked_out(case.kernel, "kernel", None)
        if witness and witness.side and session:
            there = witness._replace(side=worked_out(witness.side, witness.label, session))
            return replace(case, kernel=kernel, witness=there)
        return replace(case, kernel=kernel)

    with suppress(Overdue):  # each step has a deadline of its own, so only the disk can do this
        case = children.supervise(work)
    return replace(case, stuck=[*case.stuck, *children.stuck])
