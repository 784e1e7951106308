"""Looks for another Python that can do the work: the shell's, or a registered kernel's."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .. import DoctorError
from ..host import kernelspecs, processes, trust
from ..host.login import Login
from ..model import assess
from ..model.case import Alternative, Case
from ..model.facts import Interpreter, Side
from ..model.options import Options
from ..model.target import KernelSpec, Target
from .experiment import Lab
from .observe import Observer

_MOST_KERNELS, _AT_ONCE = 12, 4
_SIGNS_OF_ACTIVATION = ("CONDA_PREFIX", "VIRTUAL_ENV")


def with_results(observer: Observer, case: Case, session: Login | None, alone: bool) -> Case:
    """`alone` is false in a sweep, which starts no other kernel's Python."""
    children = observer.children
    alternative = children.meanwhile(_of_a_terminal, observer, case, session)
    found = Lab(observer, case.kernel, case.shell, session).run()
    kernel = found.repeat or case.kernel
    other = children.result_of(alternative, "the shell's own Python", None)
    if alone and (other or not (found.cure or found.repeat)):
        other = _registered(observer, case, other, found.trials) or other
    server = kernel if case.server is case.kernel else case.server
    return replace(case, kernel=kernel, server=server, experiments=found, alternative=other)


def _could_help(case: Case) -> bool:
    """Where the kernel's interpreter works in the shell, the interpreter is not the cause."""
    lead, there = case.lead, case.in_shell(case.lead)
    is_package = lead.framework and lead.name.isidentifier()
    return bool(is_package and lead.usable is False and not (there and there.usable))


def _through(observer: Observer, case: Case, python: str) -> Observer:
    target = replace(case.target, python=[python], inside=None, mapped=[])
    options = Options(framework=case.lead.name, image=case.options.image, site=case.options.site)
    return Observer(
        observer.children, target, options, None, target.vendor_name, observer.in_a_sweep
    )


def _working(case: Case, side: Side) -> Interpreter | None:
    """The side's interpreter, if it is another one and can do the work."""
    own, found = case.kernel["interpreter"], side["interpreter"]
    theirs = assess.subject_named(side, case.lead.name)
    is_other = own and found and found["prefix"] != own["prefix"]
    return found if is_other and theirs and theirs.usable else None


def _of_a_terminal(observer: Observer, case: Case, session: Login | None) -> Alternative | None:
    """The login shell's Python, or that of an environment that was active as Jupyter started."""
    target, python = case.target, case.witness.python if case.witness else None
    if not _could_help(case):
        return None
    found = _in_its_place(observer, case, python, session.env, session) if session else None
    if found or not any(name in target.exec_env for name in _SIGNS_OF_ACTIVATION):
        return found
    python = shutil.which("python", path=target.exec_env.get("PATH", ""))
    if python and trust.outsiders_behind(python):
        return None
    found = _in_its_place(observer, case, python, target.effective_env, None)
    return found and found._replace(terminal="the terminal that started Jupyter")


def _in_its_place(
    observer: Observer, case: Case, python: str | None, env: dict[str, str], session: Login | None
) -> Alternative | None:
    own = case.kernel["interpreter"]
    if not (own and python) or os.path.dirname(python) == os.path.dirname(own["executable"]):
        return None
    side = _through(observer, case, python).fresh(env)
    if not (found := _working(case, side)):
        return None
    other = _through(observer, case, found["executable"])  # `python` may have been a shim
    as_kernel = other.kernel()
    ready = any(os.path.isdir(os.path.join(site, "ipykernel")) for site in found["path"])
    if all(subject.usable for subject in assess.subjects(as_kernel)):
        return Alternative(found["executable"], side, (), ready)
    cure = Lab(other, as_kernel, side, session).run().cure
    return Alternative(found["executable"], side, cure.changes if cure else None, ready)


def _registered(
    observer: Observer, case: Case, shells: Alternative | None, trials: Sequence[Side]
) -> Alternative | None:
    """A kernel that is there to be chosen, by preference the one of the shell's Python."""
    children, target = observer.children, case.target
    has_gpu = shells or case.gpu_within_reach or any(assess.gpus_of(t["compute"]) for t in trials)
    if not (has_gpu and target.kind != "python" and _could_help(case)):
        return None
    look = partial(_other_kernels, target)
    specs = children.read_in_time("the other kernels", None, look, target.home) or []
    folder = os.path.dirname(shells.python) if shells else None
    specs.sort(key=lambda spec: os.path.dirname(spec.argv[0]) != folder)

    def attempt(spec: KernelSpec) -> Alternative | None:
        base = target.inherited_env
        env = base | kernelspecs.variables_of(spec, base)
        side = _through(observer, case, spec.argv[0]).fresh(env)
        if not (found := _working(case, side)):
            return None
        label = spec.other_keys.get("display_name") or spec.name
        return Alternative(found["executable"], side, (), True, label)

    for at in range(0, min(len(specs), _MOST_KERNELS), _AT_ONCE):
        running = [children.meanwhile(attempt, spec) for spec in specs[at : at + _AT_ONCE]]
        results = [children.result_of(run, "another kernel's Python", None) for run in running]
        if any(results) or not children.left():
            return next(filter(None, results), None)
    return None


def _other_kernels(target: Target) -> list[KernelSpec]:
    """Those that start another Python directly. A wrapper's work cannot be repeated here."""
    server_python, found = processes.python_of(target.server), []
    for file in kernelspecs.installed(target.inherited_env, server_python).values():
        with suppress(DoctorError):
            spec = kernelspecs.read(file)
            argv = kernelspecs.as_started(spec.argv, server_python)
            is_python = os.path.basename(argv[0]).startswith("python") and os.path.isabs(argv[0])
            is_other = os.path.dirname(argv[0]) != os.path.dirname(target.python[0])
            may_run = shutil.which(argv[0]) and not trust.outsiders_behind(server_python, spec)
            if is_python and is_other and may_run:
                found.append(replace(spec, argv=argv))
    return found
