"""Which shell the user has, what a login gives it, and which files it reads."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from glob import escape, glob
from typing import NamedTuple

from ..probe.runtime import files

PAM_ENVIRONMENT = "/etc/environment"
BARE_PATH = "/usr/local/bin:/usr/bin:/bin"
_KEPT = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL")
_FAMILIES = {"bash": "bash", "zsh": "zsh", "fish": "fish", "tcsh": "csh", "csh": "csh"}
NAMES = (*_FAMILIES, "dash", "ash", "ksh", "mksh", "sh")
_NAMES = re.compile(rf"({'|'.join(NAMES)})[-.\d]*")


class Shell(NamedTuple):
    path: str

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def family(self) -> str:
        known = _NAMES.fullmatch(self.name)
        return _FAMILIES.get(known[1], "sh") if known else "sh"

    def argv(self, script: str, login: bool, options: Sequence[str] = ()) -> list[str]:
        if self.family == "csh":  # it takes -l only when that is its only flag
            return [f"-{self.name}" if login else self.name, *options, "-i", "-c", script]
        return [self.path, *options, *(["-l"] if login else []), "-i", "-c", script]

    def startup_files(self, env: Mapping[str, str], login: bool) -> list[str]:
        """Those that exist, in the order in which the shell reads them."""

        def at_login(*names: str) -> Sequence[str]:
            return names if login else ()

        home = escape(env.get("HOME", "/"))
        if self.family == "zsh":
            stages = ["zshenv", *at_login("zprofile"), "zshrc", *at_login("zlogin")]
            own = escape(env.get("ZDOTDIR", "")) or home
            system = "/etc/zsh" if os.path.isdir("/etc/zsh") else "/etc"
            patterns = [p for stage in stages for p in (f"{system}/{stage}", f"{own}/.{stage}")]
            patterns[1] = f"{home}/.zshenv"  # which is what sets ZDOTDIR
        elif self.family == "fish":
            own = f"{escape(env.get('XDG_CONFIG_HOME', '')) or home + '/.config'}/fish"
            patterns = [f"{own}/fish_variables", f"{own}/conf.d/*.fish", "/etc/fish/conf.d/*.fish"]
            patterns += ["/etc/fish/config.fish", f"{own}/config.fish"]
        elif self.family == "csh":
            patterns = ["/etc/csh.cshrc", *at_login("/etc/csh.login", "/etc/profile.d/*.csh")]
            patterns += [_first(home, ".tcshrc", ".cshrc"), *at_login(f"{home}/.login")]
        elif self.family == "bash" and login:
            patterns = ["/etc/profile", _first(home, ".bash_profile", ".bash_login", ".profile")]
        elif self.family == "bash":
            patterns = ["/etc/bash.bashrc", f"{home}/.bashrc"]
        else:
            patterns = [*at_login("/etc/profile", f"{home}/.profile"), escape(env.get("ENV", ""))]
        found = (path for pattern in patterns for path in sorted(glob(pattern)))
        return list(filter(os.path.isfile, found))


def _first(home_pattern: str, *names: str) -> str:
    return next(filter(glob, (f"{home_pattern}/{name}" for name in names)), "")


def is_shell(name: str) -> bool:
    return bool(_NAMES.fullmatch(os.path.basename(name).lstrip("-")))


def login_and_options(argv: Sequence[str]) -> tuple[bool, list[str]]:
    """Whether a shell started so is a login shell, and the options that `Shell.argv` lacks."""
    login, options = argv[0].startswith("-"), []
    for word in argv[1:]:
        if re.fullmatch(r"-[ils]*|--(login|interactive)?", word):
            login |= "l" in word
        else:
            options.append(word)
    return login, options


def account(uid: int | None = None) -> dict[str, str]:
    if sys.platform != "win32":
        import pwd

        with suppress(KeyError):  # containers often run under a uid that has no entry
            entry = pwd.getpwuid(os.geteuid() if uid is None else uid)
            names = dict.fromkeys(("USER", "LOGNAME"), entry.pw_name)
            return {**names, "HOME": entry.pw_dir, "SHELL": entry.pw_shell}
    return {}


def login_shell(env: Mapping[str, str]) -> Shell | None:
    entry, named = account(), [env.get("SHELL", "")]
    if env.get("HOME") in (None, entry.get("HOME")):
        named.append(entry.get("SHELL", ""))

    def usable(path: str) -> bool:
        refuses = os.path.basename(path) in ("nologin", "false", "true")
        return os.path.isfile(path) and os.access(path, os.X_OK) and not refuses

    # cron says sh and images say bash, whatever the user has chosen, so trust the rarer answer.
    commonness = {"sh": 2, "bash": 1}
    named.sort(key=lambda path: commonness.get(os.path.basename(path), 0))
    return next(map(Shell, filter(usable, [*named, "/bin/bash", "/bin/sh"])), None)


def bare_environment(env: Mapping[str, str]) -> dict[str, str]:
    """What systemd, a hub or Windows' Start menu hands to a process."""
    if sys.platform == "win32":
        from .windows import terminal

        return terminal.stored_variables()
    kept = {name: env[name] for name in _KEPT if name in env}
    return {**account(), **kept, "PATH": BARE_PATH}


def login_environment(env: Mapping[str, str], shell: Shell) -> dict[str, str]:
    """What a login hands to the shell: PAM adds /etc/environment, which services never get."""
    text = files.text(PAM_ENVIRONMENT) or ""
    pairs = re.findall(r"""(?m)^[ \t]*(?:export +)?(\w+)=(["']?)([^#\n\0]*?)\2[ \t]*$""", text)
    system = {name: value for name, _, value in pairs}
    return {**bare_environment(env), "TERM": "xterm", **system, "SHELL": shell.path}
