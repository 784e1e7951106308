"""A kernel.json's changes on Windows, which has no shell to put before the kernel.

What is added to a variable, or set, goes into "env". The rest is done by a few lines of Python,
which then start the kernel in the same process: Windows reads a variable each time it is used.
"""

import copy
from collections.abc import Sequence
from typing import Any

from ..model.changes import Change, applied
from ..model.target import Target
from ..probe.loaders.searching import ADDED_FOLDERS
from ..remedies import fixability

FIRST_LINE = "import os, runpy, sys"
LAST_LINE = (
    "module = sys.argv[3]; del sys.argv[1:4]; "
    "runpy.run_module(module, run_name='__main__', alter_sys=True)"
)


def _literal(text: str) -> str:
    """Jupyter would replace {prefix} and the like."""
    return ascii(text).replace("{", "\\x7b")


def _line(change: Change, current: str | None) -> str:
    name, folder = _literal(change.variable), _literal(change.value)
    if change.variable == ADDED_FOLDERS:
        return f"if os.path.isdir({folder}): os.add_dll_directory({folder})"
    if change.action == "unset":
        return f"if os.environ.get({name}) == {_literal(current or '')}: del os.environ[{name}]"
    unwanted = _literal(change.value.lower().replace("/", "\\").rstrip("\\"))
    kept = (
        f"e for e in os.getenv({name}, '').split(';') if os.path.normpath(e).lower() != {unwanted}"
    )
    return f"os.environ[{name}] = ';'.join({kept})"


def with_variables(
    content: dict[str, Any], changes: Sequence[Change], target: Target
) -> tuple[dict[str, Any], list[str]]:
    """The content with its new "env", and the lines for what that cannot do."""
    result, inherited, lines = copy.deepcopy(content), target.inherited_env, []
    own = result.setdefault("env", {})
    for change in changes:
        name = change.variable
        if fixability.needs_a_script(target, change):
            lines.append(_line(change, inherited.get(name)))
        if name == ADDED_FOLDERS:
            continue
        # Beside the server's PATH, a "Path" may never reach the kernel.
        written = [own.pop(key) for key in list(own) if key.upper() == name]
        start = written[-1] if written else f"${{{name}}}" if name in inherited else ""
        escaped = change._replace(value=change.value.replace("$", "$$"))
        value = applied({name: start}, [escaped]).get(name)
        if value not in (None, f"${{{name}}}"):
            own[name] = value
    if not own and content.get("env") != {}:
        del result["env"]
    return result, lines
