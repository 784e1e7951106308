"""Whether a change helped, asked of a fresh kernel and of the real package in it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from .. import DoctorError
from ..check import pipeline
from ..check.reporting import Diagnosis
from ..host import kernelspecs
from ..host.children import Children
from ..model.assess import Subject
from ..model.case import Case
from ..model.options import Options
from ..model.redaction import last_words
from ..model.text import count
from ..probe import packages
from . import live, planning

_SECONDS = 240.0  # a framework's first import from a network disk is slow


class Verification(NamedTuple):
    works: bool
    text: str
    next_fault: Diagnosis | None = None  # one that is proven to be all that is left


class _Fresh(NamedTuple):
    options: Options | None  # to check it with
    evaluate: Callable[[str, str], Any] | None  # None where it speaks no Python


@contextmanager
def _kernel(file: str, case: Case) -> Iterator[_Fresh]:
    from ..host import kernels  # it needs jupyter_client, which only showing a fix does not

    target, seconds = case.target, case.options.timeout or _SECONDS
    spec, python = kernelspecs.read(file), planning.server_python(target)
    with kernels.started(spec, target.inherited_env, python, seconds, target.cwd) as kernel:

        def evaluate(code: str, name: str) -> Any:
            return kernel.talk.evaluate(code, name, seconds, case.all_secrets)

        options = replace(case.options, kernel=None, python=None, as_service=False, pid=kernel.pid)
        yield _Fresh(options if kernel.pid else None, evaluate if kernel.speaks_python else None)


@contextmanager
def _process(case: Case) -> Iterator[_Fresh]:
    """For a target that has no kernelspec."""
    target, seconds = case.target, case.options.timeout or _SECONDS

    def evaluate(code: str, name: str) -> int:
        with Children(seconds) as children:
            argv = [*target.python, "-c", f"{code}\nprint('\\n', int({name}))"]
            done = children.run(argv, target.exec_env, target.cwd, b"", seconds)
        if done.status != 0:
            said = last_words(done.errors.decode(errors="replace"), case.all_secrets)
            raise DoctorError(said or "Python crashed or gave no answer")
        return int(done.output.split()[-1])

    yield _Fresh(replace(case.options, pid=None, kernel=None, python=target.python[0]), evaluate)


def _naming(options: Options, subjects: Sequence[Subject]) -> Options:
    """A fresh kernel has imported nothing, so the package has to be named."""
    named = (s.name for s in subjects if s.framework and s.name.isidentifier())
    package = next((name for name in named if name != packages.NOTEBOOK), options.framework)
    return replace(options, framework=package)


def _failure(check: Diagnosis) -> Verification:
    cause = check.findings[0].title if check.findings else check.report["summary"].rstrip(".")
    return Verification(False, cause)


def _untried(error: DoctorError) -> Verification:
    return Verification(False, f"the test of that kernel failed ({str(error).rstrip('.')})")


def _listed(check: Diagnosis) -> str:
    seen = check.report["kernel"]
    return f"the driver lists {count(len(seen['gpus']) if seen else 0, 'GPU')}"


def _title(subject: Subject) -> str:
    """With no version: the fix may have brought another one."""
    return subject.framework["title"] if subject.framework else subject.title


def _counted(subject: Subject, evaluate: Callable[[str, str], Any]) -> Verification:
    gpus = evaluate(live.counting_code(subject) or "", "gpus")
    return Verification(
        bool(gpus), f"{_title(subject)} finds {count(gpus, 'GPU') if gpus else 'no GPU'}"
    )


def _together(answers: Sequence[Verification]) -> Verification:
    said = (
        ", and ".join(answer.text for answer in answers)
        or "the kernel could not be asked for its GPUs"
    )
    return next((it for it in answers if not it.works), Verification(bool(answers), said))


def of_kernelspec(file: str, case: Case) -> Verification:
    """Of the subjects that failed in this case. With none, of those that decided it."""
    subjects, answers = live.failing(case) or case.deciding, []
    try:
        with _kernel(file, case) as (options, evaluate):
            askable = [s for s in subjects if evaluate and live.counting_code(s)]
            others = [subject for subject in subjects if subject not in askable]
            if others and options:
                alone = replace(options, shell=False, setup=None, against=None)
                check = pipeline.run_check(_naming(alone, others))
                if check.report["verdict"] != "ok":
                    return _failure(check)
                answers.append(Verification(True, _listed(check)))
            answers += [_counted(subject, evaluate) for subject in askable if evaluate]
    except DoctorError as error:
        return _untried(error)
    return _together(answers)


def of_a_check(check: Diagnosis) -> Verification:
    """Where the check of a kernelspec finds no fault, the package itself is asked as well."""
    case = check.case
    if not (case and case.target.spec and check.report["verdict"] == "ok"):
        return _failure(check)
    return of_kernelspec(case.target.spec.file, case)


def of_install(case: Case) -> Verification:
    """A check comes first, since a package may count a GPU that it has no code for."""
    spec = case.target.spec
    subjects = [s for s in live.failing(case) if s.framework and s.name != packages.NOTEBOOK]
    try:
        with _kernel(spec.file, case) if spec else _process(case) as (options, evaluate):
            if options is None or evaluate is None:
                return _together([])
            check = pipeline.run_check(_naming(options, subjects))
            if check.report["verdict"] != "ok":
                errors = [it for it in check.findings if it.severity == "error"]
                is_curable = errors and all(
                    it.proof and it.cure and it.cure.changes for it in errors
                )
                return _failure(check)._replace(next_fault=check if is_curable else None)
            return _together([_asked(subject, evaluate, check) for subject in subjects])
    except DoctorError as error:
        return _untried(error)


def _asked(subject: Subject, evaluate: Callable[[str, str], Any], check: Diagnosis) -> Verification:
    if live.counting_code(subject):
        return _counted(subject, evaluate)
    question = packages.named(subject.name).question
    if not evaluate(question or f"import {subject.name}; built = True", "bool(built)"):
        return Verification(False, f"{_title(subject)} says that it is not built for the GPU")
    does = "says that it is built for the GPU" if question else "loads with its GPU libraries"
    remark = "nothing was computed on the GPU; a check with --deep would try that"
    return Verification(True, f"{_title(subject)} {does}, and {_listed(check)} ({remark})")
