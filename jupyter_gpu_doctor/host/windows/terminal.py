"""What a new terminal gets: the registry's variables, then cmd's AutoRun and conda's activation."""

import ctypes
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ctypes import c_int, c_void_p
from glob import escape, glob
from importlib import import_module

from ...model import variables
from ...model.changes import CONDA_PREFIX, Change
from ...model.target import Setting
from ...probe.runtime import win32
from ..children import Children

MACHINE = r"HKEY_LOCAL_MACHINE\SYSTEM\CurrentControlSet\Control\Session Manager\Environment"
USER = r"HKEY_CURRENT_USER\Environment"
_TO_IMPERSONATE = 0x6  # TOKEN_DUPLICATE and TOKEN_IMPERSONATE
_PREFIX = "JUPYTER_GPU_DOCTOR"
_MARK = "gpudoctor="
_CODE = f"import json, os, sys; print('{_MARK}' + json.dumps([sys.argv[1], dict(os.environ)]))"
_REPORT = f'"%{_PREFIX}_PYTHON%" -I -S -c "%{_PREFIX}_CODE%"'
# In the order in which conda puts them on PATH.
_CONDAS_FOLDERS = (
    "",
    r"Library\mingw-w64\bin",
    r"Library\usr\bin",
    r"Library\bin",
    "Scripts",
    "bin",
)


def stored_variables() -> dict[str, str]:
    """As Explorer would hand them on now. Programs that are running have older ones."""
    token, block = win32.own_token(win32.TOKEN_QUERY | _TO_IMPERSONATE), c_void_p()
    try:
        create = win32.function(
            "CreateEnvironmentBlock", c_int, c_void_p, c_void_p, c_int, dll="userenv"
        )
        win32.checked(create(ctypes.byref(block), token, False))
    finally:
        win32.close(token)
    found = win32.variables_in(block.value or 0)
    win32.function("DestroyEnvironmentBlock", c_int, c_void_p, dll="userenv")(block)
    # Windows has put the user's PATH after the machine's. Wine leaves it out.
    path = variables.library_path(found)
    stored = (it.value for it in settings(found) if it.variable == "PATH")
    rest = [entry for value in stored for entry in variables.entries("PATH", value)]
    return found | {"PATH": os.pathsep.join(dict.fromkeys([*path, *rest]))}


def settings(env: Mapping[str, str]) -> Iterator[Setting]:
    """The registry's values. The user's PATH is added to the machine's; any other replaces it."""
    winreg = import_module("winreg")
    for key in (MACHINE, USER):
        root, _, path = key.partition("\\")
        with suppress(OSError), winreg.OpenKey(getattr(winreg, root), path) as opened:
            for index in range(winreg.QueryInfoKey(opened)[1]):
                name, value, kind = winreg.EnumValue(opened, index)
                if name.upper() in variables.SHOWN and isinstance(value, str):
                    value = _expanded(value, env) if kind == winreg.REG_EXPAND_SZ else value
                    yield Setting("shell", name.upper(), None, value, rf"{key}\{name}", None, None)


def _expanded(text: str, env: Mapping[str, str]) -> str:
    """Windows' own function would take this process's variables, which may be older."""
    return re.sub(r"%([^%;]+)%", lambda found: env.get(found[1].upper(), found[0]), text)


def after(
    children: Children, env: Mapping[str, str], line: str, share: float, as_typed: bool
) -> tuple[int, dict[str, str]] | None:
    """The status and the variables that cmd is left with. None where it did not get to the end."""
    cmd = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    script = f"{line or 'echo.'}&&{_REPORT} 0||{_REPORT} 1"
    argv = [cmd, *([] if as_typed else ["/d"]), "/s", "/c", f'"{script}"']
    own = {f"{_PREFIX}_PYTHON": sys.executable, f"{_PREFIX}_CODE": _CODE, _PREFIX: "1"}
    done = children.run(argv, {**env, **own}, env.get("USERPROFILE"), b"", children.left(share))
    with suppress(ValueError):
        status, found = json.loads(done.output.partition(_MARK.encode())[2].partition(b"\n")[0])
        return int(status), {n: value for n, value in found.items() if not n.startswith(_PREFIX)}
    return None


def hooks_of(prefix: str) -> list[str]:
    return sorted(glob(os.path.join(escape(prefix), r"etc\conda\activate.d\*.bat")))


def activated(
    children: Children, env: Mapping[str, str], prefix: str, stored: Sequence[Setting]
) -> dict[str, str]:
    """As `conda activate` leaves them. `stored` are the variables that conda keeps for it."""
    folders = [os.path.normpath(os.path.join(prefix, folder)) for folder in _CONDAS_FOLDERS]
    path = os.pathsep.join([*folders, *variables.library_path(env)])
    found = {**env, "PATH": path, CONDA_PREFIX: prefix}
    found |= {setting.variable: setting.value or "" for setting in stored}
    if hooks := {f"{_PREFIX}_HOOK{at}": hook for at, hook in enumerate(hooks_of(prefix))}:
        line = "&".join(f'call "%{name}%"' for name in hooks)
        result = after(children, found | hooks, line, 1.0, as_typed=False)
        return result[1] if result else found
    return found


def changes_between(before: Mapping[str, str], now: Mapping[str, str]) -> list[Change]:
    """Those that an activation has made, and that a kernel.json can hold."""
    had = set(map(variables.one_spelling, variables.library_path(before)))
    new = (it for it in variables.library_folders(now) if variables.one_spelling(it) not in had)
    changes = [Change("prepend", "PATH", it) for it in reversed([*new]) if os.path.isdir(it)]
    shown = variables.shown(now).items()
    return changes + [Change("set", n, v) for n, v in shown if n != "PATH" and before.get(n) != v]
