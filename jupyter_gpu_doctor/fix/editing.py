"""From a kernel.json and proven changes to the new kernel.json. Nothing here touches a file."""

import copy
import json
import os
import re
from collections.abc import Sequence
from typing import Any

from ..host import kernelspecs
from ..model import variables
from ..model.case import Case
from ..model.changes import Change, applied
from ..remedies import fixability
from . import launch_script

Content = dict[str, Any]


def edited(content: Content, changes: Sequence[Change], case: Case, python: str) -> Content:
    """`python` stands in for a bare "python", which Jupyter replaces only at the start of argv."""
    result = copy.deepcopy(content)
    own, inherited = result.get("env", {}), case.target.inherited_env
    lines = []
    for change in changes:
        name, current = change.variable, case.target.exec_env.get(change.variable)
        if name in own and (change.action == "unset" or name == case.vendor.mask):
            del own[name]
            current = inherited.get(name)
            lets_through = current is None or (
                name == case.vendor.mask and not _is_invalid(current, case)
            )
            if lets_through:
                continue
        elif name in own and change.action == "remove":
            _remove_entry(own, change)
            if applied(inherited, [change]) == inherited:
                continue
        lines.append(launch_script.line_for(change, current))
    if content.get("env") and not own:
        del result["env"]
    if lines:
        result["argv"] = _wrapped(result["argv"], lines, python, _goes_inside(changes, case))
    return result


def _is_invalid(mask: str, case: Case) -> bool:
    """Of a mask that shows only once the spec's own is gone, and so was never tried."""
    meant = fixability.hides_on_purpose(mask) or case.target.scheduler
    return case.vendor.mask_starts_with_no_gpu(mask) and not meant


def _remove_entry(own: dict[str, str], change: Change) -> None:
    name = change.variable
    left = applied(own, [change]).get(name)
    if left in (f"${name}", f"${{{name}}}"):
        del own[name]
    else:
        own[name] = left or ""


def _goes_inside(changes: Sequence[Change], case: Case) -> bool:
    """A wrapper that sets the same variable would undo a change made before it."""
    touched = {variables.LIBRARY_PATH if c.action == "activate" else c.variable for c in changes}
    argv = case.target.spec.argv if case.target.spec else []
    by_script = any(s.source == "wrapper" and s.variable in touched for s in case.settings)
    return by_script or any(f"{name}=" in word for name in touched for word in argv)


def _wrapped(argv: list[str], lines: list[str], python: str, inside: bool) -> list[str]:
    if parts := launch_script.split(argv):
        before, existing, after = parts
        lines = existing + [line for line in lines if line not in existing]
        return [*before, *launch_script.wrapper(lines), *after]
    argv = with_absolute_python(argv, python)
    interpreters = [
        at for at, word in enumerate(argv) if re.match("python", os.path.basename(word))
    ]
    at = interpreters[-1] if inside and interpreters else 0
    return [*argv[:at], *launch_script.wrapper(lines), *argv[at:]]


def with_absolute_python(argv: list[str], python: str) -> list[str]:
    first = python if kernelspecs.is_bare_python(argv[0]) else argv[0]
    return [os.path.expanduser(first), *argv[1:]]


def serialised(content: Content, like: bytes) -> bytes:
    """In the style of the file that it replaces."""
    indented = re.search(rb"\n([ \t]+)\S", like)
    text = json.dumps(content, indent=indented[1].decode() if indented else 1, ensure_ascii=False)
    data = (text + "\n").encode(errors="backslashreplace")
    return data.replace(b"\n", b"\r\n") if b"\r\n" in like else data
