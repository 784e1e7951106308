"""Which line made a setting, and where on the way to the kernel one got lost."""

import os
from collections.abc import Mapping

from ..model import library_causes, variables
from ..model.case import Case
from ..model.changes import Change
from ..model.facts import FailedAttempt, Library
from ..model.report import Origin
from ..model.target import Setting
from ..model.variables import LIBRARY_PATH, PRELOAD, SYSTEM_PRELOADS
from . import fixability, launchers

_WRAPPERS = ("python-script", "wrapper")  # the later one first


def _holds(variable: str, value: str | None, wanted: str) -> bool:
    if variable not in (LIBRARY_PATH, PRELOAD, "PATH"):
        return value == wanted
    entries = variables.entries(variable, value)
    return variables.one_spelling(wanted) in map(variables.one_spelling, entries)


def _made_by(case: Case, source: str, variable: str, wanted: str, text: str) -> Origin | None:
    for setting in reversed(case.settings):
        if (setting.source, setting.variable) != (source, variable):
            continue
        if _holds(variable, setting.value, wanted) and not _holds(variable, setting.before, wanted):
            return Origin(setting.file, setting.line, text, setting.quote)
    return None


def in_shell(case: Case, variable: str, wanted: str, text: str) -> Origin | None:
    """The rc line that gives the shell this value, or this entry of a list."""
    if case.shell and _holds(variable, case.shell["variables"].get(variable), wanted):
        return _made_by(case, "shell", variable, wanted, text)
    return None


def in_running_code(case: Case, variable: str) -> list[Setting]:
    """What may have given the kernel its present value since it started, the likeliest first."""
    now, ran = case.target.env.get(variable), ("code", "dotenv")
    found = (it for it in reversed(case.settings) if it.source in ran and it.variable == variable)
    return [setting for setting in found if setting.value == now]


def in_cell(case: Case, variable: str, text: str) -> Origin | None:
    """Or in what a cell has imported or loaded."""
    inside, now = case.target.inside, case.target.env.get(variable, "")
    at_startup = _made_by(case, "startup", variable, now, text)
    for setting in in_running_code(case, variable)[:1]:
        if setting.doubtful:
            text = "can set the variable, though it is not known to have run"
            if at_startup:
                return at_startup
        return Origin(setting.file, setting.line, text, setting.quote)
    if inside and variable in inside["cells"]:
        number, line = inside["cells"][variable]
        cell = f"In[{number}]"
        if not any((it.variable, it.file) == (variable, cell) for it in case.settings):
            return Origin(cell, line, text)  # it could not be read as code
    return at_startup


def in_a_file_of_variables(case: Case, variable: str, wanted: str, text: str) -> Origin | None:
    """One that direnv or a launcher loaded before the kernel started."""
    found = (_made_by(case, source, variable, wanted, text) for source in ("env-file", "direnv"))
    return next(filter(None, found), None)


def of_preload(case: Case, entry: str, text: str) -> Origin | None:
    if preloaded_for_all(case, PRELOAD, entry):
        return _made_by(case, "system", PRELOAD, entry, "loads that library into every program")
    return in_kernel(case, PRELOAD, entry, text)


def in_every_python(case: Case, variable: str, wanted: str) -> Origin | None:
    origin = _made_by(
        case, "startup", variable, wanted, "sets the variable whenever this Python starts"
    )
    return origin if origin and origin.file.endswith("customize.py") else None


def _in_a_wrapper(case: Case, variable: str, wanted: str, text: str) -> Origin | None:
    for source in _WRAPPERS:
        if origin := _made_by(case, source, variable, wanted, text):
            return origin
    line = fixability.overruling(case.target, case.settings, [Change("remove", variable, wanted)])
    is_a_list = variable in (LIBRARY_PATH, PRELOAD)
    return Origin(line.file, line.line, text, line.quote) if line and is_a_list else None


def in_kernel(case: Case, variable: str, wanted: str, text: str) -> Origin | None:
    """What gives the kernel this value, looking from the kernel outwards."""
    target = case.target
    if not _holds(variable, target.exec_env.get(variable), wanted):
        return in_cell(case, variable, text)
    if origin := _in_a_wrapper(case, variable, wanted, text):
        return origin
    if target.spec and variable in target.spec.env:
        written = target.spec.env[variable]
        inherited = _holds(variable, target.inherited_env.get(variable), wanted)
        if _holds(variable, written, wanted) or not inherited:
            return Origin(target.spec.file, None, text, f'"{variable}": "{written}"')
    if target.spec and any(variable + "=" in word for word in target.spec.argv):
        return Origin(target.spec.file, None, f'{text}, in "argv"')
    return (
        in_a_file_of_variables(case, variable, wanted, text)
        or _made_by(case, "unit", variable, wanted, text)
        or in_shell(case, variable, wanted, text)
    )


def inherited_from(case: Case, variable: str, wanted: str) -> list[str]:
    """For a setting with no line to show: the first process that had it."""
    if preloaded_for_all(case, variable, wanted):
        return [f"{SYSTEM_PRELOADS} loads that library into every program."]
    holders = []
    for process in case.target.ancestors:
        if not process.env or not _holds(variable, process.env.get(variable), wanted):
            break
        holders.append(process)
    if not holders:
        return []
    launcher = launchers.recognise(case.target)
    started = f", which was started by {launcher.name}" if launcher else ""
    first = holders[-1]
    return [f"The kernel inherits that {variable} from {first.name} (pid {first.pid}){started}."]


def entry_behind(library: Library) -> tuple[str, str]:
    """The variable, and the entry of it, that led to this copy if any did."""
    variable = PRELOAD if library["rule"] == PRELOAD else LIBRARY_PATH
    entry = library["entry"] if library["rule"] == variable else None
    return variable, entry or library_causes.folder_of(library)


def of_copy(case: Case, library: Library, text: str) -> tuple[Origin | None, list[str]]:
    """The line that leads the kernel to this copy, or else sentences on where that comes from."""
    variable, entry = entry_behind(library)
    if library["rule"] not in (variable, "already loaded"):
        return None, []
    if origin := _made_by(case, "python-script", variable, entry, text):  # also under --python
        return origin, []
    if variable not in case.target.exec_env:
        return None, []
    origin = in_kernel(case, variable, entry, text)
    return origin, [] if origin else inherited_from(case, variable, entry)


def preloaded_for_all(case: Case, variable: str, entry: str) -> bool:
    """Only one file, and no variable, preloads what the kernel's LD_PRELOAD does not name."""
    return variable == PRELOAD and not _holds(PRELOAD, case.target.exec_env.get(PRELOAD), entry)


def how_lost(case: Case, folder: str) -> tuple[Origin | None, list[str]]:
    """Why the kernel's LD_LIBRARY_PATH lacks a folder that something else has."""
    target = case.target

    def has_it(env: Mapping[str, str] | None) -> bool:
        return bool(env) and _holds(LIBRARY_PATH, (env or {}).get(LIBRARY_PATH), folder)

    if has_it(target.inherited_env):
        text = f"replaces the {LIBRARY_PATH} of the Jupyter server, which has that folder"
        if target.spec and LIBRARY_PATH in target.spec.env:
            quote = f'"{LIBRARY_PATH}": "{target.spec.env[LIBRARY_PATH]}"'
            return Origin(target.spec.file, None, text, quote), []
        for setting in reversed(case.settings):
            if setting.source in _WRAPPERS and setting.variable == LIBRARY_PATH:
                return Origin(setting.file, setting.line, text, setting.quote), []
    for_whom = "programs that are started anew" if variables.ON_WINDOWS else "your shell only"
    origin = in_shell(case, LIBRARY_PATH, folder, f"adds that folder, for {for_whom}")
    added = [Change("append", LIBRARY_PATH, folder)]
    if line := fixability.overruling(target, case.settings, added):
        text = f"gives the kernel its {LIBRARY_PATH}, without that folder"
        return Origin(line.file, line.line, text, line.quote), []
    for process in target.ancestors:
        if has_it(process.env):
            lost = (
                f"{process.name} (pid {process.pid}) has that folder on its {LIBRARY_PATH}, and "
                "did not pass it on to the kernel."
            )
            return origin, [lost]
    launcher = launchers.recognise(target)
    if case.shell and has_it(case.shell["variables"]):
        return origin, [launcher.habit] if launcher else []
    if not (module := module_with(case, folder)):
        return _in_a_subshell(case, "export") or _tried_in_vain(case, folder), []
    name = module["entry"]
    said = [f"The environment module {name} has that folder, and the kernel started without it."]
    origin = _in_a_subshell(case, "module", name) or _tried_in_vain(case, folder)
    return origin or Origin(
        module["file"], module["line"], "adds that folder when the module is loaded"
    ), said


def module_with(case: Case, folder: str) -> FailedAttempt | None:
    """The environment module that puts this folder on the path."""
    found = (
        (it for it in case.survey["failed_attempts"] if it["folder"] == folder)
        if case.survey
        else ()
    )
    return next((it for it in found if it["source"] == "module"), None)


def _in_a_subshell(case: Case, command: str, module: str | None = None) -> Origin | None:
    for setting in reversed(case.settings):
        first, *words = (setting.quote or "").split() or [""]
        names_it = module is None or any(f"{module}/".startswith(f"{it}/") for it in words)
        if setting.source == "subshell" and first == command and names_it:
            text = "runs in a shell of its own, which ends without changing the kernel"
            return Origin(setting.file, setting.line, text, setting.quote)
    return None


def _tried_in_vain(case: Case, folder: str) -> Origin | None:
    failed_attempts = case.survey["failed_attempts"] if case.survey else []
    own = (item for item in failed_attempts if item["source"] != "module")
    mention = next((item for item in own if item["folder"] == folder), None)
    if mention is None:
        return None
    entry = mention["entry"]
    if mention["source"] == "ld.so.conf.d":
        text = "names that folder, but ldconfig reads only files whose names end in .conf"
    elif mention["source"] == "kernelspec" and entry.startswith("~"):
        text = "names that folder with a ~, which neither Jupyter nor the system expands"
    elif mention["source"] == "alias":
        text = "adds that folder in an alias, so only for a command that you type"
    elif "$" in entry:
        text = "names that folder through a variable that Jupyter does not have"
    elif os.path.normpath(entry) != folder:
        text = f"names {entry}, and not that folder itself"
    elif case.shell:
        text = (
            "names that folder, yet even your shell lacks it: the line has no export, is skipped, "
            "or is overridden later"
        )
    else:
        text = "names that folder, for your shell only"
    return Origin(mention["file"], mention["line"], text, mention["quote"])
