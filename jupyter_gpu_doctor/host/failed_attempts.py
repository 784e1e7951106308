"""Folders that someone tried to put on the path, by a setting that does not have that effect."""

import os
from collections.abc import Mapping
from glob import glob
from string import Template

from ..model import variables
from ..model.facts import FailedAttempt
from ..model.target import Target
from ..model.variables import LIBRARY_PATH
from . import rcfiles, shells

_LOADER_SETTINGS = "/etc/ld.so.conf.d/*"


def find_attempts(target: Target, shell_env: Mapping[str, str] | None) -> list[FailedAttempt]:
    env = {**target.exec_env, **(shell_env or {})}
    return [*_in_kernelspec(target, env), *_in_rc_files(target, env), *_in_loader_settings()]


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


def _in_kernelspec(target: Target, env: Mapping[str, str]) -> list[FailedAttempt]:
    if not target.spec:
        return []
    value = target.spec.env.get(LIBRARY_PATH)
    quote = f'"{LIBRARY_PATH}": "{value}"'
    return [
        _attempt("kernelspec", folder, entry, target.spec.file, None, quote)
        for entry in variables.entries(LIBRARY_PATH, value)
        for folder in _meant_by(entry, env)
        if folder != os.path.normpath(entry)
    ]


def _in_rc_files(target: Target, env: Mapping[str, str]) -> list[FailedAttempt]:
    """Read, not run: this also works where the shell hangs or exits."""
    shell = shells.login_shell(target.exec_env)
    if shell is None:
        return []
    files = [*shell.startup_files(env, login=True), *shell.startup_files(env, login=False)]
    found = {
        "alias": rcfiles.in_aliases(files, env, LIBRARY_PATH),
        "shell": rcfiles.settings(files, env, "shell"),
    }
    return [
        _attempt(source, folder, entry, setting.file, setting.line, setting.quote)
        for source, settings in found.items()
        for setting in settings
        if setting.variable == LIBRARY_PATH
        for entry in variables.entries(LIBRARY_PATH, setting.value)
        for folder in _meant_by(entry, env)
    ]


def _in_loader_settings() -> list[FailedAttempt]:
    return [
        _attempt("ld.so.conf.d", os.path.normpath(line.strip()), line.strip(), file, number, None)
        for file in sorted(glob(_LOADER_SETTINGS))
        if not file.endswith(".conf")
        for number, line in enumerate(rcfiles.lines_of(file), 1)
        if line.startswith("/")
    ]


def _attempt(
    source: str, folder: str, entry: str, file: str, line: int | None, quote: str | None
) -> FailedAttempt:
    return FailedAttempt(
        source=source, folder=folder, entry=entry, file=file, line=line, quote=quote
    )
