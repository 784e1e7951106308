"""Makes a case of what the first probes saw, and adds what they could not see."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .. import rules
from ..host import trace, undo_record
from ..host.children import Children
from ..host.deadline import Overdue
from ..host.login import LogIn, Login
from ..host.tasks import run_task
from ..model import assess, facts, variables
from ..model.assess import Kind
from ..model.case import Case
from ..model.changes import Change, applied
from ..model.facts import Deep, Side, SmokeTest, Step
from ..model.notebook import Recheck
from ..model.redaction import hider
from ..model.target import Setting, Witness
from ..probe import packages
from ..probe.runtime.steps import Action, worded
from ..remedies.fixability import hides_on_purpose
from .observe import SHELL, Observer, Runs, of_shell, start

Progress = Callable[[str], None]


def case_from(
    observer: Observer, runs: Runs, saved: Side | None, shared_login: LogIn | None
) -> tuple[Case, Login | None]:
    """With a `shared_login`, the shell is a witness only for a kernel that is broken."""
    children, options = observer.children, observer.options
    kernel_run, shell_run, server_run = runs
    rules.all_rules(observer.target.vendor_name)  # imports them while the probes run
    kernel, doubt = _with_unseen_mask(observer, kernel_run.result())
    case = Case(observer.target, kernel, None, options=options, doubt=doubt)
    case = replace(case, last_error=observer.last_error)
    if options.logs_in and shared_login and case.needs_a_witness:
        shell_run = children.meanwhile(of_shell, observer, shared_login)
    witness, session = Witness("snapshot", saved, live=False) if saved else None, None
    if shell_run:
        silent = (Witness(SHELL, unavailable="one of its files gives no answer"), None)
        witness, session = children.result_of(shell_run, f"the {SHELL}'s files", silent)
    if lacking := _loaded_only_by(witness and witness.side, kernel):
        observer.wanted["libraries"] = [*observer.wanted["libraries"], *lacking]
        case = replace(case, kernel=(kernel := observer.kernel()))
    server = (server_run.result() or kernel) if server_run and case.target.under_a_server else None
    secrets = variables.secrets(session.env) if session else set()
    return replace(case, witness=witness, server=server, shell_secrets=secrets), session


def for_its_maker(
    observer: Observer, case: Case, session: Login | None, saved: Side | None, login: LogIn | None
) -> tuple[Observer, Case, Login | None]:
    """A second look, where the work is built for another maker's GPUs that may be here too."""
    if (vendor := assess.vendor_to_try(case.kernel)) is None:
        return observer, case, session
    other = observer.for_vendor(vendor)
    second, its_session = case_from(other, start(other, login is not None), saved, login)
    works = any(it and it.usable for it in (second.lead, second.in_shell(second.lead)))
    has_better = any(symptom.kind is Kind.WRONG_VENDOR for symptom in case.decisive_symptoms)
    return (observer, case, session) if has_better and not works else (other, second, its_session)


def _loaded_only_by(shell: Side | None, kernel: Side) -> list[str]:
    """A library that seemed optional counts as needed where the shell provides it."""
    found = []
    for framework in kernel["frameworks"]:
        there = assess.subject_named(shell, framework["name"])
        for name in framework["optional"] if there else ():
            library = there.library(name) if there else None
            if library and not library["problem"]:
                found.append(name)
    return found


def _with_unseen_mask(observer: Observer, kernel: Side) -> tuple[Side, str | None]:
    """If a change of the mask since the start would decide: the side that works, and the doubt."""
    target, mask = observer.target, observer.target.vendor.mask
    if target.kind != "pid" or target.stand_in or not kernel["compute"]:
        return kernel, None
    look = partial(trace.sign_of_another_mask, target)
    sign = observer.children.read_in_time("IPython's start-up files", None, look, target.home)
    if sign is None or sign.mask == target.env.get(mask):
        return kernel, None
    if target.grants and (sign.mask is None or not hides_on_purpose(sign.mask)):
        return kernel, None  # any other mask could reach the GPUs of other jobs
    other = observer.fresh(applied(target.env, [Change.to(mask, sign.mask)]))["compute"]
    if not other or bool(other["gpus"]) == bool(kernel["compute"]["gpus"]):
        return kernel, None
    way_out = "Only a check from inside, as by %gpudoctor, can tell"
    if not other["gpus"]:
        return kernel, f"{mask}='{sign.mask}' hides every GPU, and {sign.text}. {way_out}"
    started = f"the kernel started with {mask}='{target.env.get(mask)}', which hides every GPU"
    return {**kernel, "compute": other}, f"{started}, but {sign.text}. {way_out}"


def with_origins(children: Children, case: Case, tracing: Future[list[Setting]]) -> Case:
    settings = children.result_of(tracing, "the shell's start-up files", [])
    look = partial(undo_record.changes_missed_by, case.target)
    fixed_by = children.read_in_time("the undo record", list[str](), look, case.target.home)
    return replace(case, settings=settings, fixed_by=fixed_by)


def recheck(case: Case, children: Children) -> Recheck | None:
    """A child that works does not show that the kernel does."""
    target = case.target
    working = [s for s in assess.subjects(case.kernel) if s.usable and not s.is_program]
    if not (target.kind in ("self", "served") and target.ask and target.inside and working):
        return None
    if not case.vendor.driver:  # there is none to ask, and Apple's frameworks die in a fork
        return None
    libraries = [library for subject in working for library in subject.libraries]
    on_the_path = [item["name"] for item in libraries if item["rule"] == variables.LIBRARY_PATH]
    started, seconds = target.inside["compute"] is not None, children.left()
    for_copy = 0.9 * seconds  # so that there is time to say that it hung
    result: Recheck | None = target.ask("recheck", on_the_path, started, for_copy, seconds=seconds)
    mask = target.vendor.mask
    was_changed = mask in target.inside["cells"] or target.env.get(mask) != target.exec_env.get(
        mask
    )
    if result and not was_changed:  # an import may load the driver, and never start it
        result.pop("has_loaded_driver", None)
    return result


def with_smoke_tests(case: Case, session: Login | None, progress: Progress) -> Case:
    """For --deep, which has time of its own."""
    if not assess.is_native(case.kernel) or case.lead.failures or not case.vendor.driver:
        return case
    children, witness = Children(case.options.deep_seconds), case.witness

    def tested(side: Side, label: str, shell: Login | None) -> Side:
        deep = _smoke_tests(children, case, side, shell, lambda s: progress(f"{label}: {s} ..."))
        return {**side, "deep": deep}

    def work() -> Case:
        found = replace(case, kernel=tested(case.kernel, "kernel", None))
        if witness and witness.side and session:
            there = tested(witness.side, witness.label, session)
            return replace(found, witness=witness._replace(side=there))
        return found

    with suppress(Overdue):  # each step has a deadline of its own, so only the disk can do this
        case = children.supervise(work)
    return replace(case, stuck=[*case.stuck, *children.stuck])


def _smoke_tests(
    children: Children, case: Case, side: Side, shell: Login | None, progress: Progress
) -> Deep:
    target, deep = case.target, Deep(smoke_tests=[], limits={})
    env = shell.env if shell else target.effective_env
    hide = hider(variables.secrets(env) | target.secrets)
    installed = {f["name"] for f in side["frameworks"] if f["build"] in ("gpu", "unreadable")}
    installed = {name for name in installed if packages.named(name).smoke_test}
    steps: list[Step] = []

    def hear(so_far: list[Step]) -> None:
        for step in so_far[len(steps) :]:
            if step["action"] == Action.RUN_PACKAGE:
                progress(worded(step))
        steps[:] = so_far

    tested = [subject.name for subject in case.deciding if subject.name in installed]
    has_its_own = case.vendor.driver_versions and case.lead.framework
    for name in tested if has_its_own else ["", *tested]:
        progress(f"trying {name}" if name else "creating a context through the driver")
        steps.clear()
        request: facts.SmokeTestRequest = {
            "vendor": target.vendor_name,
            "name": name,
            "limits": shell.limits if shell else [],
            "mapped": [] if shell else target.mapped,
            "path": target.inside["path"] if target.inside and not shell else [],
        }
        seconds = children.left(1.0 if shell else 0.6)
        said, failures, _ = run_task(
            children, target.python, env, target.cwd, "smoke_test", request, seconds, hear=hear
        )
        test: SmokeTest = {
            "name": name,
            "step": steps[-1] if steps else {"action": Action.START, "subject": ""},
            "outcome": "error" if said.get("error") else "ok",
            "detail": said.get("error"),
            "code": said.get("code"),
            "native_library": said.get("native_library"),
            "python_stack": said.get("python_stack", []),
        }
        for failure in failures:
            test["outcome"] = "error" if failure["kind"] == "failure" else failure["kind"]
            test["step"], test["detail"] = failure["step"], failure["detail"] or None
        if test["outcome"] == "error" and test["detail"]:
            error = hide(test["detail"])
            test["detail"] = error if len(error) < 900 else f"{error[:300]} ... {error[-600:]}"
        deep["smoke_tests"].append(test)
        deep["limits"] = said.get("limits", deep["limits"])
        if not name and test["outcome"] != "ok" and side["compute"]:
            break
    return deep
