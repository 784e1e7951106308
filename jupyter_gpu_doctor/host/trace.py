"""Finds the lines that set the variables, or were meant to: in rc files, hooks and units."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from glob import escape, glob
from string import Template
from typing import NamedTuple, cast

from .. import DoctorError
from ..model import variables
from ..model.case import Case
from ..model.changes import CONDA_PREFIX, VIRTUAL_ENV, Activation, Change
from ..model.facts import FailedAttempt
from ..model.target import Setting, Target
from ..model.variables import LIBRARY_PATH, PRELOAD, SYSTEM_PRELOADS
from ..probe.runtime import files
from . import confinement, kernelspecs, login, processes, rcfiles, shells, userfiles
from .children import Children, scratch
from .login import Login, ShellUnavailable, Stage

_OUTPUT = "JUPYTER_GPU_DOCTOR_TRACE"
_FILES = "JUPYTER_GPU_DOCTOR_FILE"

# Before each command, a trap compares the watched variables with what they were, and blames the
# last line outside any function: `module load` is the user's line, the module system's is not.
# Unlike `set -x`, this records no other value, and scripts that switch tracing off cannot hide.
_STATE = " ".join(f'"${{{name}+=}}${{{name}-}}"' for name in variables.SHOWN)
_WATCH = f"""
__gd_watch() {{
  local now={_STATE.replace('" "', "|")}
  if [[ $now != "${{__gd_last-}}" ]]; then
    printf '%s\\0' "${{__gd_file-}}" "${{__gd_line-}}" "${{__gd_word-}}" "${{__gd_eval-}}" \\
      {_STATE} >> "${_OUTPUT}"
    __gd_last=$now
  fi
}}
"""
_TRAPS = {
    "bash": """
__gd_step() {
  (( BASH_SUBSHELL )) && return 0
  __gd_watch
  if [[ ${FUNCNAME[1]-source} == source ]]; then
    __gd_file=${BASH_SOURCE[1]-} __gd_line=${BASH_LINENO[0]} __gd_word=${BASH_COMMAND%%[ =]*}
    [[ $__gd_word == eval ]] && __gd_eval=$__gd_line:$__gd_file
  fi
  return 0
}
set -T; trap '__gd_step "$_"' DEBUG
""",
    "zsh": """
TRAPDEBUG() {
  emulate -L zsh
  (( ZSH_SUBSHELL )) && return 0
  __gd_watch
  if [[ -z ${funcstack[2]} || ${funcstack[2]} == ${funcfiletrace[1]%:*} ]]; then
    typeset -g __gd_file=${funcstack[2]} __gd_line=${funcfiletrace[1]##*:}
  fi
  return 0
}
""",
}
_WITHOUT_RC_FILES = {"bash": ["--noprofile", "--norc"], "zsh": ["-f"]}
_ABOUT_GPUS = re.compile(r"\bLD_|CUDA|XLA_|JAX_|\bmodule\s+load")


def all_settings(children: Children, case: Case, session: Login | None) -> list[Setting]:
    interpreter, home = case.kernel["interpreter"], case.target.home
    sites = [p for p in (interpreter["path"] if interpreter else ()) if p.endswith("-packages")]
    look = partial(_launch_settings, case.target, sites)
    found: list[Setting] = children.read_in_time("the kernel's start-up files", [], look, home)
    from . import kernel_code  # a healthy check does without these

    found += kernel_code.settings(children, case)
    if variables.ON_WINDOWS:
        from .windows import terminal

        found += terminal.settings(session.env if session else case.target.exec_env)
    elif session and variables.shown(session.env).keys() - {"PATH"}:  # every shell has that one
        found += _shell_settings(children, session)
    return found


def _shell_settings(children: Children, session: Login) -> list[Setting]:
    """Bash and zsh are watched as they run. The other shells' files are read."""
    found = rcfiles.settings([shells.PAM_ENVIRONMENT], {}, "shell")
    for stage in session.stages:
        files, watched = stage.files(session.env), None
        if stage.shell.family in _TRAPS and not session.once:
            with suppress(ShellUnavailable):
                watched = _watch(children, stage, files, session.setup)
        found += watched or rcfiles.settings(files, session.env, "shell")
        # A prompt hook is not watched, so what one has set since is looked up in the files.
        last = stage.env | {setting.variable: setting.value for setting in watched or ()}
        late = {n for n, value in variables.shown(session.env).items() if last.get(n) != value}
        if watched and (late := late - {"PATH"}):
            read = rcfiles.settings(files, session.env, "shell")
            found += [setting for setting in read if setting.variable in late]
    from . import envfiles

    found += envfiles.of_direnv(session.env, "shell")
    return found + rcfiles.settings(filter(None, [session.python_script]), session.env, "shell")


def _watch(children: Children, stage: Stage, files: list[str], setup: str | None) -> list[Setting]:
    family = stage.shell.family
    lines = [_WATCH, _TRAPS[family], *(f'. "${_FILES}{i}"' for i in range(len(files)))]
    script = "\n".join([*lines, f'eval "${login.SETUP}"', ":", "exec true"])
    argv = stage.shell.argv(script, stage.login)
    argv[1:1] = _WITHOUT_RC_FILES[family]
    with scratch(opened_by_path=True) as output:
        launch = stage.launch(argv, setup)
        launch["env"] |= {_OUTPUT: output.path, **{f"{_FILES}{i}": f for i, f in enumerate(files)}}
        login.run_shell(children, stage, launch, share=1.0)
        return parse(output.read())


def parse(data: bytes) -> list[Setting]:
    size = 4 + len(variables.SHOWN)
    words = os.fsdecode(data).split("\0", size * rcfiles.MAX_SETTINGS)
    found: list[Setting] = []
    read: dict[str, list[str]] = {}
    previous: list[str | None] | None = None
    for start in range(0, len(words) - size, size):
        file, line, command, last_eval, *marked = words[start : start + size]
        if file not in read and len(read) < rcfiles.MAX_FILES:
            read[file] = rcfiles.lines_of(file)
        values = [word[1:] if word else None for word in marked]
        eval_line, _, eval_file = last_eval.partition(":")
        for name, before, value in zip(variables.SHOWN, previous or values, values, strict=True):
            if before == value or file not in read:
                continue
            text = _line(read[file], line)
            may_set = name in text or command not in ("export", "unset", "declare")
            # Bash numbers the lines inside an eval as if they followed it in the file.
            blamed = eval_line if eval_file == file and not (command in text and may_set) else line
            text, place = _line(read[file], blamed), file if read[file] else "--setup"
            number, quote = int(blamed) if text else None, rcfiles.quotable(text, name)
            found.append(Setting("shell", name, before, value, place, number, quote))
            if len(found) == rcfiles.MAX_SETTINGS:
                return found
        previous = values
    return found


def _line(lines: list[str], number: str) -> str:
    at = int(number) if number.isdecimal() and len(number) < 10 else 0
    return lines[at - 1] if 0 < at <= len(lines) else ""


def _python_script(target: Target) -> str | None:
    """The last Python on the way to the kernel, if that is a script."""
    words = target.python[:1]
    if target.spec and target.spec.argv and words:
        words = kernelspecs.as_started(
            target.spec.argv, processes.python_of(target.server, words[0])
        )
    named = [word for word in words if os.path.basename(word).startswith("python")]
    path = shutil.which(named[-1], path=target.inherited_env.get("PATH")) if named else None
    return path if path and rcfiles.is_script(path) else None


def _launch_settings(target: Target, sites: Sequence[str]) -> list[Setting]:
    """What the files on the kernel's own way up say."""
    from . import envfiles

    env = target.exec_env
    argv, python = target.spec.argv if target.spec else [], _python_script(target)
    found = rcfiles.settings(
        [it for it in argv if os.path.isabs(it) and it != python], env, "wrapper"
    )
    found += rcfiles.settings([python] if python else [], env, "python-script")
    own_units = f"{target.home}/.config/systemd/user"
    units = confinement.unit_files(target.unit, own_units) if target.unit else []
    found += rcfiles.settings(units, {}, "unit") + envfiles.before_the_start(target, units)
    for number, line in enumerate(rcfiles.lines_of(SYSTEM_PRELOADS), 1):
        if preloads := ":".join(line.partition("#")[0].split()):
            found.append(Setting("system", PRELOAD, None, preloads, SYSTEM_PRELOADS, number, None))
    hooks = [f"{site}/{name}customize.py" for name in ("site", "user") for site in sites]
    hooks = list(filter(os.path.isfile, hooks))
    return found + rcfiles.settings([*hooks, *startup_files(target)], {}, "startup")


def activated_on_windows(children: Children, prefix: str, env: dict[str, str]) -> dict[str, str]:
    """Unchanged, unless it is a conda environment that is not active."""
    from .windows import terminal

    is_active = os.path.normcase(env.get(CONDA_PREFIX, "")) == os.path.normcase(prefix)
    if is_active or not os.path.isdir(os.path.join(prefix, "conda-meta")):
        return env
    return terminal.activated(children, env, prefix, _stored_variables(prefix))


def find_activation_on_windows(
    children: Children, prefix: str, env: dict[str, str]
) -> Activation | None:
    """It comes as plain changes, since no script can run before a kernel there."""
    from .windows import terminal

    changes = terminal.changes_between(env, activated_on_windows(children, prefix, env))
    settings = _stored_variables(prefix)
    files = list(dict.fromkeys([*terminal.hooks_of(prefix), *(it.file for it in settings)]))
    return Activation(prefix, tuple(changes), files, settings) if changes else None


def find_activation(prefix: str, env: Mapping[str, str]) -> Activation | None:
    changes, settings = [], []
    if os.path.isdir(os.path.join(prefix, "conda-meta")):
        kind, scripts = CONDA_PREFIX, sorted(glob(escape(prefix) + "/etc/conda/activate.d/*.sh"))
        settings = _stored_variables(prefix)
    else:  # every virtual environment has the script, so it counts only once someone has edited it
        kind, paths = VIRTUAL_ENV, (f"{prefix}/bin/activate", f"{prefix}/bin/postactivate")
        scripts = [path for path in paths if any(map(_ABOUT_GPUS.search, rcfiles.lines_of(path)))]
    changes = [Change("activate", kind, prefix)] if scripts else []
    changes += [Change("set", item.variable, item.value or "") for item in settings]
    if not changes:
        return None
    files = list(dict.fromkeys([*scripts, *(item.file for item in settings)]))
    settings += rcfiles.settings(scripts, {**env, kind: prefix}, "shell")
    return Activation(prefix, tuple(changes), files, settings)


def _stored_variables(prefix: str) -> list[Setting]:
    """Those of packages, and those of `conda env config vars set`."""
    found = []
    state = os.path.join(prefix, "conda-meta/state")
    for path in [*sorted(glob(escape(prefix) + "/etc/conda/env_vars.d/*")), state]:
        with suppress(DoctorError):
            content = userfiles.read_object(path, "file")
            stored = content.get("env_vars") if path == state else content
            for name, value in stored.items() if isinstance(stored, dict) else ():
                if name in variables.SHOWN and isinstance(value, str) and value != "***unset***":
                    found.append(Setting("shell", name, None, value, path, None, None))
    return found


def find_attempts(target: Target, shell_env: Mapping[str, str] | None) -> list[FailedAttempt]:
    """Folders that someone tried to put on the path, by a setting without that effect."""
    env, found = {**target.exec_env, **(shell_env or {})}, list[FailedAttempt]()

    def note(source: str, folder: str, entry: str, at: Setting) -> None:
        place = {"file": at.file, "line": at.line, "quote": at.quote}
        found.append(cast(FailedAttempt, dict(place, source=source, folder=folder, entry=entry)))

    for source, setting in _path_settings(target, env):
        for entry in variables.entries(LIBRARY_PATH, setting.value):
            for folder in _meant_by(entry, env):
                if source != "kernelspec" or folder != os.path.normpath(entry):
                    note(source, folder, entry, setting)
    for file in sorted(glob("/etc/ld.so.conf.d/*")):
        for number, line in enumerate(() if file.endswith(".conf") else rcfiles.lines_of(file), 1):
            if line.startswith("/"):
                at = Setting("shell", LIBRARY_PATH, None, None, file, number, None)
                note("ld.so.conf.d", os.path.normpath(line.strip()), line.strip(), at)
    return found


def _path_settings(target: Target, env: Mapping[str, str]) -> Iterator[tuple[str, Setting]]:
    """Rc files are read, not run: this also works where the shell hangs or exits."""
    if spec := target.spec:
        value = spec.env.get(LIBRARY_PATH)
        quote = f'"{LIBRARY_PATH}": "{value}"'
        yield "kernelspec", Setting("shell", LIBRARY_PATH, None, value, spec.file, None, quote)
    if not variables.ON_WINDOWS and (shell := shells.login_shell(target.exec_env)):
        paths = [*shell.startup_files(env, login=True), *shell.startup_files(env, login=False)]
        yield from (("alias", found) for found in rcfiles.in_aliases(paths, env, LIBRARY_PATH))
        settings = rcfiles.settings(paths, env, "shell")
        yield from (("shell", found) for found in settings if found.variable == LIBRARY_PATH)


def _meant_by(entry: str, env: Mapping[str, str]) -> list[str]:
    """The entry as a shell would expand it, then the folders that it is easily taken for."""
    text = Template("$HOME" + entry[1:] if entry.startswith("~/") else entry).safe_substitute(env)
    if not os.path.isabs(text):
        return []
    folder = os.path.normpath(text)
    above, name = os.path.split(folder)
    if ".so" in name:
        return [above]
    prefix = above if name in ("lib", "lib64", "bin", "include") else folder
    return list(dict.fromkeys([folder, *(os.path.join(prefix, n) for n in ("lib64", "lib"))]))


class Sign(NamedTuple):
    mask: str | None  # what the kernel may have now; None where that cannot be read
    text: str


def startup_files(target: Target) -> list[str]:
    """The user's own code that IPython runs in every kernel, in order."""
    ipython = target.exec_env.get("IPYTHONDIR") or os.path.join(target.home, ".ipython")
    profile = os.path.join(ipython, "profile_default")
    scripts = [n for n in files.names_in(f"{profile}/startup") if n.endswith((".py", ".ipy"))]
    found = ["ipython_config.py", "ipython_kernel_config.py", *(f"startup/{n}" for n in scripts)]
    return list(filter(os.path.isfile, (f"{profile}/{name}" for name in found)))


def sign_of_another_mask(target: Target) -> Sign | None:
    if target.vendor.mask in target.exec_env and _has_a_context(target):
        return Sign(None, "it has GPU memory mapped, so a cell has probably changed that")
    runs_ipython = re.search("ipykernel|ipython", files.text(f"/proc/{target.pid}/cmdline") or "")
    scripts = startup_files(target) if runs_ipython else []
    for setting in reversed(rcfiles.settings(scripts, {}, "startup")):
        if setting.variable == target.vendor.mask:
            literal = re.fullmatch(r"[-\d, ]*|(GPU|MIG)-[\w,-]+", setting.value or "")
            text = f"{setting.file}:{setting.line} sets that variable, if it has run"
            return Sign(literal[0] if literal else None, text)
    return None


def _has_a_context(target: Target) -> bool:
    """An open node would not do: NVML opens them too, and so may a cuInit that fails."""
    with suppress(OSError), open(f"/proc/{target.pid}/maps", "rb") as maps:
        return any(line.endswith(f" {target.vendor.context_node}\n".encode()) for line in maps)
    return False
