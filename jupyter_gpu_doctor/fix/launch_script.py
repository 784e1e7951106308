"""The inline shell script that edits the inherited environment each time the kernel starts.

It depends on nothing but the shell, so the kernel still starts once a folder, a hook or this
package is gone.
"""

import re
import shlex
from collections.abc import Sequence

from ..model import changes, variables
from ..model.changes import Change
from ..model.target import SCHEDULERS

MARKER = "gpudoctor-fix"  # the script's $0, by which it is recognised
_LAST_LINE = 'exec "$@"'  # the kernel keeps the pid, so interrupts and shutdowns reach it
_LENGTH = 4  # of the wrapper: shell, -c, script, marker


def _quoted(text: str) -> str:
    """Jupyter would replace {prefix} and the like, even inside quotes."""
    return shlex.quote(text).replace("{", "{''")


def line_for(change: Change, current: str | None) -> str:
    """`current` is the value that an "unset" objects to."""
    name, value = change.variable, _quoted(change.value)
    if change.action == "activate":
        return changes.activation_script(change).replace(shlex.quote(change.value), value)
    if change.action == "append":
        return f'export {name}="${{{name}:+${name}:}}"{value}'
    if change.action == "prepend":
        return f'export {name}={value}"${{{name}:+:${name}}}"'
    if change.action == "remove":
        stop = "[:\\ ]" if name == variables.PRELOAD else "[:\\;]"
        unwanted = _quoted(change.value.rstrip("/"))
        return (
            f'_rest=${name}: _kept=; while [ -n "$_rest" ]; do '
            f"_entry=${{_rest%%{stop}*}} _rest=${{_rest#*{stop}}}; "
            f'[ "${{_entry%/}}" = {unwanted} ] || _kept=$_kept:$_entry; '
            f'done; export {name}="${{_kept#:}}"'
        )
    if change.action == "set":
        return f"export {name}={value}"
    if name not in variables.SHOWN or current is None:
        return f"unset {name}"
    test = f'[ "${name}" = {_quoted(current)} ]'
    if name in variables.MASKS:  # the same value in a job would be a grant
        test += f' && [ -z "{"".join("$" + sign for sign in SCHEDULERS)}" ]'
    return f"{test} && unset {name}"


def split(argv: Sequence[str]) -> tuple[list[str], list[str], list[str]] | None:
    """What comes before our wrapper, its lines, and what it starts."""
    for at in range(len(argv) - _LENGTH + 1):
        _, flag, script, marker = argv[at : at + _LENGTH]
        if (flag, marker) == ("-c", MARKER) and script.endswith("\n" + _LAST_LINE):
            return list(argv[:at]), script.split("\n")[:-1], list(argv[at + _LENGTH :])
    return None


def wrapper(lines: Sequence[str]) -> list[str]:
    needs_bash = any(re.match(r"activate\(\)", line) for line in lines)
    return ["bash" if needs_bash else "/bin/sh", "-c", "\n".join([*lines, _LAST_LINE]), MARKER]
