"""The kernel runs in another Python environment, or in one that was never activated."""

import os
from collections.abc import Iterator

from ..model import assess, phrases
from ..model.case import Alternative, Case, lasting_interpreter
from ..model.changes import VIRTUAL_ENV, applied, described
from ..model.codes import Code
from ..model.remedy import Command, Remedy
from ..model.report import Finding, Origin, Row
from ..model.text import kernelspec_name, listed
from ..model.variables import LIBRARY_PATH, PRELOAD
from ..probe.packages.distributions import runner_of
from ..remedies import advice, fixability, origins
from . import rule

_PICKER = "Click the kernel's name at the top right of the notebook, look under"


@rule(Code.DIFFERENT_INTERPRETER)
def different_interpreter(case: Case) -> Iterator[Finding]:
    other, own, lead = case.alternative, case.kernel["interpreter"], case.lead
    theirs = other and assess.subject_named(other.side, lead.name)
    if not (other and theirs and own):
        return
    if other.kernel:
        yield Finding(
            f'this is the wrong kernel: "{other.kernel}" can run {theirs.title} on the GPU',
            [
                f"{lead.title} {phrases.trouble(lead)} in this kernel's {own['executable']}.",
                f'The kernel "{other.kernel}" runs {other.python}.',
            ],
            lead.symptoms,
            proof="with that kernel's Python and variables, a fresh process finds the GPU",
            fix=Remedy(
                f'{_PICKER} Jupyter Kernel, and select "{other.kernel}".'
                if fixability.is_for_vs_code(case.target)
                else f'Choose Kernel > Change Kernel, and select "{other.kernel}".',
                obstacle="another kernel can do this work already",
            ),
        )
        return
    changes = other.changes or ()
    also = f", and {described(changes)}" if changes else ""
    proof = f"with the shell's Python in place of the kernel's{also}, a fresh process finds the GPU"
    troubles = [f"{subject.title}: {phrases.trouble(subject)}" for subject in (lead, theirs)]
    pythons = Row("python", [own["executable"], other.python], True)
    folder = os.path.dirname(other.python)
    origin = origins.in_shell(case, "PATH", folder, "picks the shell's Python")
    if case.target.spec:
        origin = Origin(case.target.spec.file, None, "names the kernel's Python")
    yield Finding(
        f"the kernel runs another Python than {other.terminal}",
        [f"What you install in the terminal goes to {other.python}, not to the kernel's Python."],
        lead.symptoms,
        rows=[pythons, Row(lead.name or lead.title, troubles, True)],
        origin=origin,
        proof=None if other.changes is None else proof,
        fix=_register(case, other),
    )


def _register(case: Case, other: Alternative) -> Remedy:
    changes = other.changes or ()
    obstacle = fixability.obstacle(case.target, changes)
    if runner := runner_of(other.python):
        return _without_a_temporary_python(case, other, runner)
    if fixability.is_for_vs_code(case.target):
        again = " Then check again, since that Python needs one more change." if changes else ""
        text = f"{_PICKER} Python Environments, and select {other.python}.{again}"
        return Remedy(text, obstacle=obstacle)
    plain = [change for change in changes if change.action not in ("activate", "link")]
    after = applied(case.target.exec_env, plain)
    values = {it.variable: after[it.variable] for it in plain if after.get(it.variable)}
    name = kernelspec_name(f"{other.environment}-gpu")
    commands = [Command.REGISTER_KERNEL(values, python=other.python, name=name)]
    if not other.has_ipykernel:
        commands.insert(0, Command.PIP(python=other.python, action="install", packages="ipykernel"))
        obstacle = obstacle or f"{other.python} has no ipykernel, and fix installs nothing"
    text = (
        "Register the terminal's Python as a kernel with this. Then save your notebook, reload "
        "the page, and pick the new kernel in Kernel > Change Kernel:"
    )
    remedy = Remedy(text, commands)
    if other.changes is not None and not obstacle:
        remedy = advice.automatic(case, "add your shell's Python as a new kernel")
    return remedy._replace(python=other.python, changes=changes, obstacle=obstacle)


def _without_a_temporary_python(case: Case, other: Alternative, runner: str) -> Remedy:
    """A kernelspec that named it would not start for long."""
    lasting, theirs = (
        lasting_interpreter(other.side),
        assess.subject_named(other.side, case.lead.name),
    )
    is_there = theirs and theirs.framework and "temporary" not in theirs.framework["installation"]
    text = (
        f"Install what the notebook needs in an environment of your own, since {runner} may "
        "delete the terminal's environment at any time. Then start Jupyter from there, and select "
        "its own Python kernel."
    )
    if lasting and is_there:
        text = (
            f"Add ipykernel to {lasting['prefix']}, which has the working package. Then activate "
            "that environment, start Jupyter from there, and select its own Python kernel."
        )
    return Remedy(text, obstacle=f"{other.python} lies in a temporary environment")


@rule(Code.DIFFERENT_INTERPRETER)
def across_wsl(case: Case) -> Iterator[Finding]:
    if case.target.across_wsl and case.decisive_symptoms:
        yield Finding(
            "Jupyter and this kernel are on different sides of WSL",
            [case.target.across_wsl, "Packages and CUDA on one side do nothing for the other."],
            severity="note",
            fix=Remedy("If the GPU works on Jupyter's side, choose a kernel of that side."),
        )


@rule(Code.ENVIRONMENT_NOT_ACTIVATED)
def environment_not_activated(case: Case) -> Iterator[Finding]:
    cure, hooks = case.experiments.cure, case.experiments.activation
    if not (cure and hooks and (needed := [it for it in cure.changes if it in hooks.changes])):
        return
    before, after = case.kernel["variables"], cure.after["variables"]
    changed = {name for name in after if before.get(name) != after[name]} - {"PATH"}
    reads = [Origin(it, None, "is one of the files that activation reads") for it in hooks.files]
    origin = None if needed[0].adds_folder else next(iter(reads), None)
    if setters := [setting for setting in hooks.settings if setting.variable in changed]:
        setter = min(setters, key=lambda setting: setting.variable not in (LIBRARY_PATH, PRELOAD))
        origin = Origin(setter.file, setter.line, f"sets {setter.variable}", setter.quote)
    affected = [subject for subject in case.subjects if subject.symptoms & cure.symptoms]
    is_conda = needed[0].variable != VIRTUAL_ENV
    command = "`conda activate`" if is_conda else "Activating the environment"
    title = f"the kernel's environment, {hooks.prefix}, was never activated"
    evidence = [
        *(f"{subject.title} {phrases.trouble(subject)}." for subject in affected),
        f"{command} would have read {listed(hooks.files, 3)}."
        if hooks.files and not needed[0].adds_folder
        else f"{command} would have put {needed[0].value} on {needed[0].variable}.",
    ]
    fix = advice.fix(case, cure.changes)
    yield Finding(title, evidence, cure.symptoms, origin=origin, cure=cure, fix=fix)
