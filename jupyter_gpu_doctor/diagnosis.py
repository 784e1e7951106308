"""One check from start to end: observe, compare, prove, trace, report.

The probes are started with as little imported as can be, and the rest is imported while they run.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from . import DoctorError, observation
from .collect import targets
from .collect.children import Children, memory_file
from .collect.deadline import Overdue
from .collect.importing import without_collections
from .observation import Observer
from .options import Options
from .probe import native

if TYPE_CHECKING:
    from .case import Case
    from .collect.login import LogIn, Login
    from .facts.side import Side
    from .finding import Finding
    from .report import Report
    from .target import Target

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
    observation.validate(options)
    children, noun = Children(options.seconds), "the kernel"
    found: list[tuple[Case, Login | None]] = []

    def work() -> Diagnosis | None:
        nonlocal noun
        saved = None if options.against is None else _saved(children, options.against)
        with opener(options, children) as target, memory_file() as receipts:
            noun = target.noun
            children.answers(target.home)
            if target.obstacle:
                return _not_checked(target, target.obstacle)
            observer = Observer(children, _completed(target), options, receipts)
            found.append(_investigate(observer, saved, shared_login))
        return None

    failure = None
    try:
        if unchecked := children.supervise(work):
            return unchecked
    except (Overdue, OSError) as error:
        failure = error
    from . import gaps, investigation

    if failure and not found:  # or else only the tidying up went wrong
        return Diagnosis(gaps.given_up(noun, options.pid, failure, children), None, [])
    case, session = found[0]
    case = replace(case, stuck=sorted(set(children.stuck)))
    if options.deep:
        case = investigation.deepened(case, session, progress)
    return concluded(replace(case, unchecked=gaps.of(children, case.target)))


def _investigate(
    observer: Observer, saved: Side | None, shared_login: LogIn | None
) -> tuple[Case, Login | None]:
    children, shell_run = observer.children, None
    kernel_run = children.meanwhile(observer.kernel)
    children.starts.acquire(timeout=_HEAD_START)
    with without_collections():
        from . import witnesses

        if observer.options.shell and saved is None and not shared_login:
            shell_run = children.meanwhile(witnesses.of_shell, observer)
            children.starts.acquire(timeout=_HEAD_START)
        from . import investigation, rules

        rules.all_rules()
        for name in ("gaps", "render.html", "render.terminal"):
            import_module(f".{name}", __package__)
    _ = observer.target.secrets  # likewise worked out while there is time
    return investigation.run(observer, kernel_run, shell_run, saved, shared_login)


def _not_checked(target: Target, reason: str) -> Diagnosis:
    from . import gaps, report

    return Diagnosis(gaps.written(partial(report.not_checked, reason=reason), target), None, [])


def concluded(case: Case) -> Diagnosis:
    from . import gaps, report, rules

    findings, failures = rules.judge(case)

    def build(target: Target) -> Report:
        seen = case if target is case.target else replace(case, target=target)
        return report.build(seen, findings, [*failures, *case.unchecked])

    return Diagnosis(gaps.written(build, case.target), case, findings)


def take_snapshot(options: Options, opener: targets.Opener = targets.opened) -> str:
    from . import gaps, snapshot

    observation.validate(options)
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
        raise DoctorError(f"No snapshot can be taken: {gaps.reason(error, children)}.") from None


def _saved(children: Children, file: str) -> Side:
    from . import snapshot

    load = partial(snapshot.load, os.path.expanduser(file), os.path.expanduser("~"))
    side = children.read(file, None, load)
    if side is None:
        raise DoctorError(f"Cannot read the snapshot {file}: its folder gives no answer.")
    return side


def _completed(target: Target) -> Target:
    """Without /proc, the loader still knows what this process has loaded."""
    if target.kind == "self" and target.pid is None and sys.platform == "linux":
        return replace(target, mapped=native.loaded_files())
    return target
