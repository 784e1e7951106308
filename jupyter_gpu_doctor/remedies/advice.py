"""Turns a proven cure into its proof and its fix."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..model import assess, phrases
from ..model.case import Case, Cure
from ..model.changes import CONDA_PREFIX, Change, applied, described, with_link_folders
from ..model.remedy import Call, Command, Remedy, Values, by_admin
from ..model.report import Finding
from ..model.target import Setting, Target
from ..model.text import agree, count, listed
from ..model.variables import LIBRARY_PATH, ON_WINDOWS, PRELOAD, SHOWN, SYSTEM_PRELOADS
from ..probe.loaders.searching import ADDED_FOLDERS
from ..probe.packages.distributions import runner_of
from . import dlls, fixability, launchers, origins, windows

NEW_KERNEL = "shut the kernel down and select it again (Restart does not re-read kernel.json)"
_RELOAD_VS_CODE = 'run "Developer: Reload Window" from the Command Palette of VS Code'
_ASKS_FIRST = "You are shown the change and asked first, and you can undo it."
RESTART = Remedy("Restart the kernel (Kernel > Restart Kernel) and run your cells again.")
# Outside the kernel's container, system or account.
_TYPED_ELSEWHERE = (
    *(Command.DOCKER_VARIABLES, Command.PODMAN_VARIABLES, Command.DOCKER_STACKS_VARIABLES),
    *(Command.SUDO_VARIABLES, Command.SUDO_SINGLEUSER_VARIABLES, Command.WSL_VARIABLES),
    Command.ENV_VARIABLES,
)


def with_proof(case: Case, finding: Finding) -> Finding:
    if (cure := finding.cure) is None:
        return finding
    cured = [s for s in case.subjects if s.symptoms & cure.symptoms]
    after = assess.subject_named(cure.after, (cured or case.subjects)[0].name)
    gpus = phrases.gpu_names(after.gpus) if after else ""
    loads = "loads every library and " if any(subject.failed for subject in cured) else ""
    only = "only " if len(cure.changes) == 1 else ""
    made = only + described(cure.changes) or "nothing changed"
    again = ". Unchanged, the same test fails" if cure.changes else ""
    proof = f"with {made}, a fresh process {loads}finds the GPU ({gpus}){again}"
    return replace(finding, proof=proof)


def unproven(case: Case) -> list[str]:
    """Why a likely cause comes without its proof."""
    if case.experiments.cure:
        return []
    if case.experiments.out_of_time:
        return [
            "The time ran out before this cause was proven. Check again with --timeout 60 to "
            "allow more."
        ]
    if case.experiments.trials:
        tried = count(len(case.experiments.trials), "experiment")
        return [f"Not proven: {tried} did not make the GPU work, so there may be a second fault."]
    return []


def fix(case: Case, changes: Sequence[Change], proven: bool = True) -> Remedy:
    """How to start the kernel with these changes."""
    if not changes:
        return RESTART
    obstacle = fixability.obstacle(case.target, changes)
    if added := [change for change in changes if change.variable == ADDED_FOLDERS]:
        rest = [change for change in changes if change not in added]
        further = (
            fix(case, rest, proven=False).after("One more change is needed.") if rest else None
        )
        by_cell = dlls.added_by_a_cell(added)._replace(lasting=further)
        if obstacle or not proven or case.options.image:
            return by_cell._replace(changes=changes, obstacle=obstacle)
        by_fix = automatic(case)
        lasting = None if rest else by_cell.after("A cell can do the same for one notebook.")
        return by_fix._replace(changes=changes, lasting=lasting)
    if in_code := [it for it in changes if fixability.set_by_code(case.target, it)]:
        first = _after_a_restart(case, in_code, changes, proven)
        return first._replace(changes=changes, obstacle=obstacle)
    line = fixability.overruling(case.target, case.settings, changes) or _in_a_hook(case, changes)
    if line and not obstacle:
        obstacle = (
            f"{line.file} sets {line.variable} after kernel.json has been read, and starts Python"
        )
    remedy = _unusual(case, changes, proven) or (line and _in_script(case, line, changes))
    if not remedy:
        remedy = _by_hand(case, changes)
        if proven and not obstacle and not case.options.image:  # `fix` needs a GPU to try it
            by_fix = automatic(case)
            if ON_WINDOWS and not remedy.file:
                by_fix = by_fix._replace(
                    lasting=remedy.after("You can also make the change for every kernel.")
                )
            remedy = by_fix._replace(lasting=by_fix.lasting or remedy.lasting)
    return remedy._replace(changes=changes, obstacle=obstacle)


def for_cure(case: Case, cure: Cure | None, guess: Sequence[Change]) -> Remedy:
    """`guess` is what probably helps, where no experiment has found a cure."""
    return fix(case, cure.changes if cure else guess, proven=bool(cure))


def reworded(case: Case, cure: Cure | None, remedy: Remedy) -> Remedy:
    """A rule's own words for a cure. `fix` must still know the changes, and what bars them."""
    usual = for_cure(case, cure, ())
    return remedy._replace(changes=usual.changes, obstacle=usual.obstacle)


def _after_a_restart(
    case: Case, in_code: Sequence[Change], changes: Sequence[Change], proven: bool
) -> Remedy:
    """No file can take back what a cell sets, and `fix` refuses while the kernel has it."""
    names = [change.variable for change in in_code]
    removal = f"Remove the {agree(names, 'line that sets', 'lines that set')} {listed(names)}"
    rest = [change for change in changes if change not in in_code]
    if not rest:
        return Remedy(f"{removal}, then restart the kernel.")
    further = fix(case, rest, proven)
    if not further.automatic:
        return further.after(f"{removal}, and restart the kernel. One more change is needed.")
    command = automatic(case, after_a_restart=True)
    steps = f"{removal}, restart the kernel, then run the command below."
    return command.after(steps)._replace(automatic=False, lasting=further.lasting)


def _in_a_hook(case: Case, changes: Sequence[Change]) -> Setting | None:
    """VS Code activates the environment after it has read the .env file."""
    target, hooks = case.target, case.experiments.activation
    if not (hooks and fixability.is_for_vs_code(target)) or changes[0] in hooks.changes:
        return None
    lines = [setting for setting in hooks.settings if setting.line and setting.quote]
    return fixability.last_to_undo(target, lines, changes)


def _unusual(case: Case, changes: Sequence[Change], proven: bool) -> Remedy | None:
    for action, variable, value in changes:
        if action == "remove" and not proven and origins.preloaded_for_all(case, variable, value):
            text = f"Have an admin take {value} out of {SYSTEM_PRELOADS}. {RESTART.text}"
            return by_admin(text)
    if path := fixability.temporary_path(changes):
        return Remedy(
            f"The kernel needs {path}, which {runner_of(path)} may delete at any time. Install "
            "the packages that provide that path in a project or an environment of your own, "
            "start Jupyter from there, and check again."
        )
    if any(change.action == "set" and change.variable not in SHOWN for change in changes):
        return Remedy(
            f"Start the kernel with {described(changes)}, for example in its kernel.json."
        )
    is_fixed = set(map(str, changes)) <= set(case.fixed_by)  # the undo record has them in words
    if is_fixed and not fixability.is_for_vs_code(case.target):
        return Remedy(
            "A fix is in place already, but this kernel started before it was made. Shut the "
            "kernel down, and select the fixed one in Kernel > Change Kernel. Restart is not "
            "enough."
        )
    return None


def automatic(
    case: Case, deed: str = "correct how the kernel starts", after_a_restart: bool = False
) -> Remedy:
    cure = case.experiments.cure
    cured = [s.name for s in case.subjects if cure and s.symptoms & cure.symptoms and s.framework]
    only_second = cured and cure and not cure.symptoms & case.decisive_symptoms
    command = _fix_command(case, [], cured[0] if only_second else None, after_a_restart)
    given = [f"--{name}" for name in ("setup", "env") if getattr(case.options, name)]
    setup = f" Give the command the same {listed(given)}." if given else ""
    text = f"Let the doctor {deed}. {_ASKS_FIRST}{setup}"
    return Remedy(text, [command], automatic=True)


def by_install(case: Case, package: str) -> Remedy:
    is_deciding = any(subject.name == package for subject in case.deciding)
    text = f"Let the doctor do that, if the environment is your own. {_ASKS_FIRST}"
    return Remedy(text, [_fix_command(case, ["--install"], None if is_deciding else package)])


def _fix_command(
    case: Case, flags: Sequence[str], package: str | None, after_a_restart: bool = False
) -> Call:
    """The one that repeats this check. A restart gives the kernel another pid."""
    target, options, words = case.target, case.options, [*flags]
    by_name = target.kind == "kernelspec" or (after_a_restart and not target.in_notebook)
    if by_name and target.spec:
        words += ["--kernel", target.spec.name, *(["--as-service"] if target.as_service else [])]
    elif target.kind == "python":
        words += ["--python", target.python[0]]
    elif not target.in_notebook:
        words += ["--pid", str(target.pid)]
    if framework := package or options.framework:
        words += ["--framework", framework]
    words += file_options(options.against, options.needs)
    return (Command.FIX_MAGIC if target.in_notebook else Command.FIX)(options=words)


def file_options(against: str | None, needs: Sequence[str]) -> list[str]:
    """Those with which a `fix` command ends."""
    named = [("--against", against), *(("--needs", path) for path in needs)]
    return [word for flag, path in named if path for word in (flag, path)]


def _with_links(case: Case, changes: Sequence[Change]) -> tuple[list[Call], list[Change]]:
    """The commands that make a folder of links, and the changes in terms of that folder."""
    folder = os.path.join(case.target.home, "gpu-libraries")
    plain, links = with_link_folders(changes, case.survey, lambda source: folder)
    return [Command.LINK_INTO_FOLDER(own_folder=folder, paths=it) for it in links.values()], plain


def _in_script(case: Case, line: Setting, changes: Sequence[Change]) -> Remedy:
    target, in_a_hook = case.target, line.source == "shell"
    # No line before or after would help against one such as `NAME=value exec python`.
    removals = [it for it in changes if it.action in ("remove", "unset")]
    removals = [it for it in removals if fixability.undoes(line, it, target)]
    preparation, plain = _with_links(case, [it for it in changes if it not in removals])
    unwanted = listed(it.value or f"the setting of {it.variable}" for it in removals)
    steps = [f"take {unwanted} out of line {line.line}"] if removals else []
    commands = list(preparation)
    if plain:
        place = f"after line {line.line}" if in_a_hook else "before the line that starts Python"
        steps.append(f"put this {place}")
        commands.append(Command.SHELL_VARIABLES(_values(applied(target.exec_env, removals), plain)))
    then = _RELOAD_VS_CODE if in_a_hook else "restart the kernel"
    text = f"In {line.file}, {' and '.join(steps)}, then {then}{':' if commands else '.'}"
    return Remedy(text, commands)


def _by_hand(case: Case, changes: Sequence[Change]) -> Remedy:
    target = case.target
    in_vs_code = fixability.is_for_vs_code(target)
    if ON_WINDOWS:
        if target.spec and any(change.variable in target.spec.env for change in changes):
            return _in_kernelspec(target, target.spec.file, changes)
        return windows.at_the_source(case, changes)
    if changes[0].action == "activate" and not in_vs_code:
        return _with_activation(case, changes)
    preparation, plain = _with_links(case, changes)
    launcher = launchers.recognise(target)
    inherited = _values(target.inherited_env, plain)
    own = target.spec.env if target.spec else {}
    at_the_source = inherited and not preparation and not any(c.variable in own for c in plain)
    lasting = _at_the_launcher(target, launcher, inherited) if launcher and at_the_source else None
    modules = _modules_for(case, changes)
    if modules and launcher and launcher.remedy.commands[-1:] == [Command.SHELL_VARIABLES]:
        lasting = launcher.remedy._replace(commands=[Command.LOAD_MODULES(modules=modules)])
    if in_vs_code:
        remedy, lasting = _in_vs_code(case, plain), None
    elif target.spec and not runner_of(target.spec.file):
        remedy = _in_kernelspec(target, target.spec.file, plain)
    else:
        what = "Python" if target.kind == "python" else "Jupyter"
        exports = Command.SHELL_VARIABLES(_values(target.exec_env, plain))
        remedy = Remedy(f"Run this in a terminal, then start {what} from that terminal:", [exports])
    if preparation:
        remedy = remedy.after(
            "The first command makes a folder of links to just the GPU libraries."
        )
    return remedy._replace(commands=[*preparation, *remedy.commands], lasting=lasting)


def _in_vs_code(case: Case, changes: Sequence[Change]) -> Remedy:
    """It reads the .env file, then activates the environment, then applies a kernelspec's "env"."""
    target, spec, cure = case.target, case.target.spec, case.experiments.cure
    if changes[0].action == "activate":  # it has not, so the file has to do the same
        before, after = case.kernel["variables"], cure.after["variables"] if cure else {}
        made = (name for name in after if name != "PATH" and after[name] != before.get(name))
        changes = [*(Change("set", name, after[name]) for name in made), *changes[1:]]
        changes = list({it.variable: it for it in reversed(changes)}.values())
    own = [it for it in changes if spec and it.variable in spec.env]
    values = _values(target.exec_env, [it for it in changes if it not in own])
    launcher = launchers.VS_CODE._replace(in_job=bool(target.scheduler) and not target.is_adopted)
    if not (spec and own):
        return _at_the_launcher(target, launcher, values)
    remedy = _in_kernelspec(target, spec.file, own)
    return remedy._replace(text=f"{remedy.text} Check again after that.") if values else remedy


def _modules_for(case: Case, changes: Sequence[Change]) -> list[str]:
    """The environment modules that make these changes, if they make them all."""
    found = [origins.module_with(case, it.value) if it.adds_folder else None for it in changes]
    return list(dict.fromkeys(it["entry"] for it in found if it)) if all(found) else []


def _at_the_launcher(target: Target, launcher: launchers.Launcher, values: Values) -> Remedy:
    remedy = launcher.configure(values)
    home = target.home.rstrip("/")
    if ON_WINDOWS or not (home and any(f"{home}/" in line for line in remedy.lines())):
        return remedy
    if any(f"{home}/" in line for line in remedy.lines(home)):  # the report will show it as ~
        note = "Where ~ stands below, write the full path of your home folder."
    elif remedy.calls[-1].command in _TYPED_ELSEWHERE:
        note = (
            "If the kernel's home folder is not the HOME of the terminal where you type this, "
            "write its path in full."
        )
    else:
        return remedy
    return remedy._replace(text=f"{remedy.text.rstrip(':.')}. {note}")


def _with_activation(case: Case, changes: Sequence[Change]) -> Remedy:
    text = "Activate the environment in a terminal, then start Jupyter from that terminal."
    is_conda = changes[0].variable == CONDA_PREFIX
    call = (Command.CONDA_ACTIVATE if is_conda else Command.VENV_ACTIVATE)(prefix=changes[0].value)
    if not changes[1:]:
        return Remedy(text, [call])
    rest = _by_hand(case, changes[1:])
    return Remedy(f"{text} Also: {rest.text}", [call, *rest.commands])


def _values(env: Mapping[str, str], changes: Sequence[Change]) -> dict[str, str | None]:
    after = applied(env, changes)
    names = dict.fromkeys(change.variable for change in changes)
    return {name: after.get(name) for name in names if after.get(name) != env.get(name)}


def _in_kernelspec(target: Target, file: str, changes: Sequence[Change]) -> Remedy:
    own, inherited = target.spec.env if target.spec else {}, target.inherited_env
    steps, values = [], {}
    for name in dict.fromkeys(change.variable for change in changes):
        mine = [change for change in changes if change.variable == name]
        only_adds = all(change.adds_folder for change in mine)
        start = own.get(name) if name in own and (only_adds or "$" not in own[name]) else None
        if start is None:
            # Jupyter leaves ${NAME} as it is where the server has no such variable.
            keep = only_adds and inherited.get(name)
            start = f"${{{name}}}" if keep else target.exec_env.get(name, "")
        value = applied({name: start}, mine).get(name)
        if value is not None or (name in inherited and name in (LIBRARY_PATH, PRELOAD)):
            home = target.home.rstrip("/") + "/"
            values[name] = (value or "").replace(home, "${HOME}/") if home != "/" else value or ""
        elif name in inherited and not (ON_WINDOWS or fixability.is_for_vs_code(target)):
            steps.append(f'put "env", "-u", "{name}" at the start of "argv"')
        elif name in own:
            steps.append(f'delete "{name}" from "env"')
        else:
            steps.append(f'take {name} out of "argv", or of the script that it names')
    then = _RELOAD_VS_CODE if fixability.is_for_vs_code(target) else NEW_KERNEL
    return kernelspec_edit(file, values, steps, then)


def kernelspec_edit(
    file: str, values: Values, steps: Sequence[str] = (), then: str = NEW_KERNEL
) -> Remedy:
    if values:
        lines = agree(list(values), "line", "lines")
        steps = [*steps, f'put the {lines} below inside "env": {{ }}']
    text = f"In {file}, {', and '.join(steps)}. Then {then}."
    return Remedy(text, [Command.KERNELSPEC_VARIABLES(values)] if values else [], file=file)
