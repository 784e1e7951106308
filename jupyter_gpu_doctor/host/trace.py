"""Finds the lines that set the variables: in rc files, wrappers, unit files and start-up files."""

import os
from collections.abc import Sequence
from contextlib import suppress

from ..model import variables
from ..model.target import Setting, Target
from . import login, outside, rcfiles, shells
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


def of_shell(children: Children, session: Login) -> list[Setting]:
    """Bash and zsh are watched as they run. The other shells' files are read."""
    found = rcfiles.settings([shells.PAM_ENVIRONMENT], {}, "shell")
    for stage in session.stages:
        files, watched = stage.files(session.env), None
        if stage.shell.family in _TRAPS and not session.once:
            with suppress(ShellUnavailable):
                watched = _watch(children, stage, files, session.setup)
        found += watched or rcfiles.settings(files, session.env, "shell")
    return found


def _watch(children: Children, stage: Stage, files: list[str], setup: str | None) -> list[Setting]:
    family = stage.shell.family
    lines = [_WATCH, _TRAPS[family], *(f'. "${_FILES}{i}"' for i in range(len(files)))]
    script = "\n".join([*lines, f'eval "${login.SETUP}"', ":", "exec true"])
    argv = stage.shell.argv(script, stage.login)
    argv[1:1] = _WITHOUT_RC_FILES[family]
    with scratch() as output:
        extra = {f"{_FILES}{index}": path for index, path in enumerate(files)}
        extra |= {_OUTPUT: output.path, login.SETUP: setup or ""}
        login.run_shell(children, stage, argv, extra, "", share=1.0)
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
        for name, before, value in zip(variables.SHOWN, previous or values, values, strict=True):
            if before != value and file in read:
                place = (file, read[file], line, command, last_eval)
                found.append(_setting(name, before, value, *place))
                if len(found) == rcfiles.MAX_SETTINGS:
                    return found
        previous = values
    return found


def _setting(
    name: str,
    before: str | None,
    value: str | None,
    file: str,
    lines: list[str],
    line: str,
    command: str,
    last_eval: str,
) -> Setting:
    if not lines:
        return Setting("shell", name, before, value, "--setup", None, None)

    def text_at(number: str) -> str:
        at = int(number) if number.isdecimal() and len(number) < 10 else 0
        return lines[at - 1] if 0 < at <= len(lines) else ""

    # Bash numbers the lines inside an eval as if they followed it in the file.
    eval_line, _, eval_file = last_eval.partition(":")
    if eval_file == file and not (
        command in text_at(line) and _may_set(text_at(line), name, command)
    ):
        line = eval_line
    number = int(line) if text_at(line) else None
    return Setting(
        "shell", name, before, value, file, number, rcfiles.quotable(text_at(line), name)
    )


def _may_set(line: str, name: str, command: str) -> bool:
    return name in line or command not in ("export", "unset", "declare")


def of_launch(target: Target, sites: Sequence[str]) -> list[Setting]:
    """What the files on the kernel's own way up say."""
    env = target.exec_env
    scripts = [word for word in target.spec.argv if os.path.isabs(word)] if target.spec else []
    found = rcfiles.settings(scripts, env, "wrapper")
    if target.unit:
        from .cgroups import unit_files

        own_units = f"{target.home}/.config/systemd/user"
        found += rcfiles.settings(unit_files(target.unit, own_units), {}, "unit")
    hooks = [f"{site}/{name}customize.py" for name in ("site", "user") for site in sites]
    hooks = list(filter(os.path.isfile, hooks))
    return found + rcfiles.settings([*hooks, *outside.startup_files(target)], {}, "startup")
