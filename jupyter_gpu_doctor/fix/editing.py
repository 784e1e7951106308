"""From a kernel.json and proven changes to the new one, and their diff. Nothing here has I/O.

An inline shell script edits the inherited environment each time the kernel starts. It depends on
nothing but the shell, so the kernel still starts once a folder, a hook or this package is gone.
"""

import copy
import json
import re
import shlex
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from ..host import kernelspecs
from ..model import variables
from ..model.case import Case
from ..model.changes import Change, activation_script, applied
from ..model.redaction import redactor
from ..model.target import SCHEDULERS
from ..remedies import fixability
from . import editing_windows

Content = dict[str, Any]

MARKER = "gpudoctor-fix"  # the script's $0, by which it is recognised
# The kernel keeps the pid, so interrupts and shutdowns reach it.
_LAST_LINE = editing_windows.LAST_LINE if variables.ON_WINDOWS else 'exec "$@"'
_LENGTH = 4  # of the wrapper: shell, -c, script, marker


def _quoted(text: str) -> str:
    """Jupyter would replace {prefix} and the like, even inside quotes."""
    return shlex.quote(text).replace("{", "{''")


def script_line(change: Change, current: str | None) -> str:
    """`current` is the value that an "unset" objects to."""
    name, value = change.variable, _quoted(change.value)
    if change.action == "activate":
        return activation_script(change).replace(shlex.quote(change.value), value)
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


def _split(argv: Sequence[str]) -> tuple[list[str], list[str], list[str]] | None:
    """What comes before our wrapper, its lines, and what it starts."""
    for at in range(len(argv) - _LENGTH + 1):
        _, flag, script, marker = argv[at : at + _LENGTH]
        if (flag, marker) == ("-c", MARKER) and script.endswith("\n" + _LAST_LINE):
            return list(argv[:at]), script.split("\n")[:-1], list(argv[at + _LENGTH :])
    return None


def wrapper(lines: Sequence[str]) -> list[str]:
    needs_bash = any(re.match(r"activate\(\)", line) for line in lines)
    return ["bash" if needs_bash else "/bin/sh", "-c", "\n".join([*lines, _LAST_LINE]), MARKER]


def edited(content: Content, changes: Sequence[Change], case: Case, python: str) -> Content:
    """`python` stands in for a bare "python", which Jupyter replaces only at the start of argv."""
    if variables.ON_WINDOWS:
        return edited_on_windows(content, changes, case)
    result = copy.deepcopy(content)
    own, inherited = result.get("env", {}), case.target.inherited_env
    lines = []
    for change in changes:
        name, current = change.variable, case.target.exec_env.get(change.variable)
        if name in own and (change.action == "unset" or name in case.vendor.masks):
            del own[name]
            current = inherited.get(name)
            if current is None or (name in case.vendor.masks and not _is_invalid(current, case)):
                continue
        elif name in own and change.action == "remove":
            _remove_entry(own, change)
            if applied(inherited, [change]) == inherited:
                continue
        lines.append(script_line(change, current))
    if content.get("env") and not own:
        del result["env"]
    if lines:
        result["argv"] = _wrapped(result["argv"], lines, python, _goes_inside(changes, case))
    return result


def edited_on_windows(content: Content, changes: Sequence[Change], case: Case) -> Content:
    result, lines = editing_windows.with_variables(content, changes, case.target)
    if lines:
        argv, existing = result["argv"], [editing_windows.FIRST_LINE]
        start = end = argv.index("-m")
        if parts := _split(argv):
            start, existing = len(parts[0]) + 1, parts[1]
        script = "\n".join([*dict.fromkeys([*existing, *lines]), _LAST_LINE])
        argv[start:end] = ["-c", script, MARKER]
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
    if parts := _split(argv):
        before, existing, after = parts
        lines = existing + [line for line in lines if line not in existing]
        return [*before, *wrapper(lines), *after]
    argv = kernelspecs.with_program(argv, python)
    interpreters = [at for at, word in enumerate(argv) if fixability.is_python(word)]
    at = interpreters[-1] if inside and interpreters else 0
    return [*argv[:at], *wrapper(lines), *argv[at:]]


def serialised(content: Content, like: bytes) -> bytes:
    """In the style of the file that it replaces."""
    indented = re.search(rb"\n([ \t]+)\S", like)
    text = json.dumps(content, indent=indented[1].decode() if indented else 1, ensure_ascii=False)
    data = (text + "\n").encode(errors="backslashreplace")
    return data.replace(b"\n", b"\r\n") if b"\r\n" in like else data


_SECRET_FLAG = re.compile(r"(?i)^-.*(token|secret|pass|key)")
# What starts a kernel: paths, placeholders, flags, and the usual programs. Others may be passwords.
_HARMLESS = re.compile(
    rf"(?:[/{{]|\w:[\\/]).*|-\w|--[\w-]+|python[\d.]*|(?:ba)?sh|env|ipykernel\w*|{MARKER}"
)


def diff(old: Content, new: Content) -> list[str]:
    """Of the keys in which they differ. The rest may hold secrets."""
    lines = []
    for key in dict.fromkeys([*old, *new]):
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if key == "argv" and all(isinstance(value or [], list) for value in (before, after)):
            lines += ['  "argv":', *_of_argv(before or [], after or [])]
        elif key == "env" and all(isinstance(value or {}, dict) for value in (before, after)):
            lines += ['  "env":', *_of_env(before or {}, after or {})]
        else:
            shown = key in ("display_name", "language", "interrupt_mode")
            for sign, content in (("-", old), ("+", new)):
                if key in content:
                    lines.append(f"{sign} {_json(key)}: {_json(content[key]) if shown else '…'}")
    return list(map(redactor("", _secrets(old) | _secrets(new)), lines))


def _secrets(content: dict[str, Any]) -> set[str]:
    env, argv = content.get("env"), content.get("argv")
    return variables.secrets(
        {name: str(value) for name, value in env.items()} if isinstance(env, dict) else {},
        list(map(str, argv)) if isinstance(argv, list) else [],
    )


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _of_env(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{sign}   {_json(name)}: {_json(env[name]) if name in variables.SHOWN else '…'}"
        for name in dict.fromkeys([*old, *new])
        if old.get(name) != new.get(name)
        for sign, env in (("-", old), ("+", new))
        if name in env
    ]


def _shown(argv: list[Any]) -> list[tuple[str, str]]:
    """Each word and how to show it. Our own script gets a row for each of its lines."""
    words = list(map(str, argv))
    parts = _split(words)
    script = words[len(parts[0]) + 2] if parts else None
    rows = []
    for before, word in zip(["", *words], words, strict=False):
        name, equals, _ = word.partition("=")
        if word == script:
            rows += [(line, f"  {line}") for line in word.split("\n")]
        elif equals and name not in variables.SHOWN:
            rows.append((word, _json(name.split()[-1] + "=…" if name.split() else "…")))
        else:
            safe = (equals or _HARMLESS.fullmatch(word)) and not _SECRET_FLAG.match(before)
            rows.append((word, _json(word) if safe else "…"))
    return rows


def _of_argv(old: list[Any], new: list[Any]) -> list[str]:
    before, after = _shown(old), _shown(new)
    lines = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag == "equal":
            lines.append("    … (as before)")
        else:
            lines += [f"-   {shown}" for _, shown in before[start:end]]
            lines += [f"+   {shown}" for _, shown in after[new_start:new_end]]
    return lines
