"""A diff of the keys in which two kernel.json files differ. The rest may hold secrets."""

import json
import re
from difflib import SequenceMatcher
from typing import Any

from ..model import variables
from ..model.redaction import redactor
from . import launch_script

_SECRET_FLAG = re.compile(r"(?i)^-.*(token|secret|pass|key)")
# What starts a kernel: paths, placeholders, flags, and the usual programs. Others may be passwords.
_HARMLESS = re.compile(
    rf"[/{{].*|-\w|--[\w-]+|python[\d.]*|(?:ba)?sh|env|ipykernel\w*|{launch_script.MARKER}"
)


def between(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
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
    parts = launch_script.split(words)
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
