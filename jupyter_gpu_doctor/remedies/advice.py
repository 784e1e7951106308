"""Turns a proven cure into its proof and its fix."""

import json
import os
from collections.abc import Mapping, Sequence

from ..model import assess, phrases, variables
from ..model.case import Case, Cure
from ..model.changes import CONDA_PREFIX, Change, applied, described
from ..model.finding import Advice, Fix
from ..model.target import Setting, Target
from ..model.text import count, shell_word
from . import fixability, launch_settings, launchers, origins

NEW_KERNEL = "shut the kernel down and select it again (Restart does not re-read kernel.json)"
RESTART = "Restart the kernel (Kernel > Restart Kernel) and run your cells again."


def proof(case: Case, cure: Cure | None) -> str | None:
    if cure is None:
        return None
    cured = [s for s in case.subjects if s.symptoms & cure.symptoms]
    after = assess.subject_named(cure.after, (cured or case.subjects)[0].name)
    gpus = phrases.gpu_names(after.gpus) if after else ""
    loads = "loads everything and " if any(subject.failed for subject in cured) else ""
    if not cure.changes:
        return f"with nothing changed, a fresh process {loads}finds the GPU ({gpus})"
    only = "only " if len(cure.changes) == 1 else ""
    return (
        f"with {only}{described(cure.changes)}, a fresh process {loads}finds the GPU ({gpus}); "
        "unchanged, it fails again"
    )


def unproven(case: Case) -> list[str]:
    """Why a likely cause comes without its proof."""
    if case.experiments.cure:
        return []
    if case.experiments.out_of_time:
        return ["The time ran out before this was proven; --timeout 60 allows more."]
    if case.experiments.trials:
        tried = count(len(case.experiments.trials), "experiment")
        return [f"Not proven: {tried} did not bring the GPU, so there may be a second fault."]
    return []


def fix(case: Case, changes: Sequence[Change], proven: bool = True) -> Fix:
    """How to start the kernel with these changes."""
    if not changes:
        return Fix(RESTART)
    for action, variable, value in changes:
        if action == "remove" and not proven and origins.preloaded_for_all(case, variable, value):
            return Fix(f"An admin takes {value} out of {origins.SYSTEM_PRELOADS}. {RESTART}")
    if any(change.action == "set" and change.variable not in variables.SHOWN for change in changes):
        return Fix(f"Start the kernel with {described(changes)}, for example in its kernel.json.")
    if set(map(str, changes)) <= set(case.fixed_by):
        return Fix(
            "A fix is in place already, and this kernel is from before it. Shut it down, and "
            "select the fixed one in Kernel > Change Kernel. Restart is not enough."
        )
    if line := fixability.overruling(case.target, case.settings, changes):
        return _in_script(case, line, changes)
    manual = _by_hand(case, changes)
    if not proven or fixability.obstacle(case.target, changes):
        return manual
    return automatic(case, "changes this kernel's kernel.json")._replace(lasting=manual.lasting)


def automatic(case: Case, what_it_does: str) -> Fix:
    """The `fix` command that repeats this check."""
    target, options = case.target, case.options
    words = ["%gpudoctor fix"] if target.in_notebook else ["jupyter gpudoctor fix"]
    if target.kind == "kernelspec" and target.spec:
        words += ["--kernel", shell_word(target.spec.name), *["--as-service"] * target.as_service]
    elif not target.in_notebook:
        words += ["--pid", str(target.pid)]
    cure = case.experiments.cure
    cured = [s.name for s in case.subjects if cure and s.symptoms & cure.symptoms and s.framework]
    only_second = cured and cure and not cure.symptoms & case.decisive_symptoms
    named = [
        ("--framework", cured[0] if only_second else options.framework),
        ("--against", options.against),
    ]
    for flag, value in [*named, *(("--needs", path) for path in options.needs)]:
        words += [flag, shell_word(value, target.home)] if value else []
    setup = " Give it the same --setup." if options.setup else ""
    text = f"This {what_it_does}. It shows the change and asks first; undo takes it back.{setup}"
    return Fix(text, [" ".join(words)], automatic=True)


def _with_links(case: Case, changes: Sequence[Change]) -> tuple[list[str], list[Change]]:
    """The commands that make a folder of links, and the changes in terms of that folder."""
    home, preparation, plain = case.target.home, [], []
    for change in changes:
        if change.action == "link":
            folder = os.path.join(home, "gpu-libraries")
            wanted = case.survey["general_folders"][change.value] if case.survey else []
            sources = " ".join(shell_word(f"{change.value}/{name}", home) for name in wanted)
            place = shell_word(folder, home)
            preparation.append(f"mkdir -p {place} && ln -sf {sources} {place}")
            change = Change("prepend", change.variable, folder)
        plain.append(change)
    return preparation, plain


def _in_script(case: Case, line: Setting, changes: Sequence[Change]) -> Fix:
    preparation, plain = _with_links(case, changes)
    exports = launch_settings.exports(_values(case.target.exec_env, plain))
    return Fix(
        f"In {line.file}, put this before the line that starts Python, then restart the kernel:",
        [*preparation, *exports],
    )


def _by_hand(case: Case, changes: Sequence[Change]) -> Fix:
    target = case.target
    if changes[0].action == "activate":
        return _with_activation(case, changes)
    preparation, plain = _with_links(case, changes)
    launcher = launchers.recognise(target)
    inherited = _values(target.inherited_env, plain)
    own = target.spec.env if target.spec else {}
    at_the_source = inherited and not preparation and not any(c.variable in own for c in plain)
    lasting = _at_the_launcher(target, launcher, inherited) if launcher and at_the_source else None
    if target.spec:
        advice = _in_kernelspec(target, target.spec.file, plain)
    elif launcher and launcher.name == "VS Code":
        advice, lasting = _at_the_launcher(target, launcher, inherited), None
    else:
        what = "Python" if target.kind == "python" else "Jupyter"
        exports = launch_settings.exports(_values(target.exec_env, plain))
        advice = Advice(f"Run this in the terminal, then start {what} from it:", exports)
    first = "Make a folder of links with the first command. " if preparation else ""
    return Fix(first + advice.text, [*preparation, *advice.commands], lasting)


def _at_the_launcher(
    target: Target, launcher: launchers.Launcher, values: launch_settings.Values
) -> Advice:
    advice = launcher.configure(values)
    if target.home.strip("/") and any(target.home + "/" in line for line in advice.commands):
        # The report shows the home as ~, which no launcher expands.
        return advice._replace(text=f"{advice.text.rstrip(':')} (write ~ out in full):")
    return advice


def _with_activation(case: Case, changes: Sequence[Change]) -> Fix:
    rest = _by_hand(case, changes[1:]) if changes[1:] else None
    prefix = shell_word(changes[0].value, case.target.home)
    text = "Activate the environment in the terminal, then start Jupyter from it."
    is_conda = changes[0].variable == CONDA_PREFIX
    command = f"conda activate {prefix}" if is_conda else f". {prefix}/bin/activate"
    if rest:
        text += f" Also: {rest.text}"
    return Fix(text, [command, *(rest.commands if rest else ())])


def _values(env: Mapping[str, str], changes: Sequence[Change]) -> dict[str, str | None]:
    after = applied(env, changes)
    names = dict.fromkeys(change.variable for change in changes)
    return {name: after.get(name) for name in names if after.get(name) != env.get(name)}


def _in_kernelspec(target: Target, file: str, changes: Sequence[Change]) -> Advice:
    own, inherited = target.spec.env if target.spec else {}, target.inherited_env
    steps, lines = [], []
    for name in dict.fromkeys(change.variable for change in changes):
        mine = [change for change in changes if change.variable == name]
        only_adds = all(change.adds_folder for change in mine)
        start = own.get(name) if name in own and (only_adds or "$" not in own[name]) else None
        if start is None:
            # Jupyter leaves ${NAME} as it is where the server has no such variable.
            keep = only_adds and inherited.get(name)
            start = f"${{{name}}}" if keep else target.exec_env.get(name, "")
        value = applied({name: start}, mine).get(name)
        if value is not None or (
            name in inherited and name in (variables.LIBRARY_PATH, variables.PRELOAD)
        ):
            home = target.home.rstrip("/") + "/"
            value = (value or "").replace(home, "${HOME}/") if home != "/" else value or ""
            lines.append(f"{json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}")
        elif name in inherited:
            steps.append(f'put "env", "-u", "{name}" at the start of "argv"')
        elif name in own:
            steps.append(f'delete "{name}" from "env"')
        else:
            steps.append(f'take {name} out of "argv", or of the script that it names')
    if lines:
        steps.append(
            'put the line below inside "env": { }'
            if len(lines) == 1
            else 'put the lines below inside "env": { }'
        )
    return Advice(
        f"In {file}, {', and '.join(steps)}. Then {NEW_KERNEL}.",
        [line + "," for line in lines[:-1]] + lines[-1:],
    )
