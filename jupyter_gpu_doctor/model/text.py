"""Turning users' text into something safe to show, and small helpers for sentences."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# Controls, direction overrides, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# By PowerShell, by cmd or by IPython. Before a backslash, as in a share's name, a $ is only itself.
_EXPANDED_IN_QUOTES = r'["`\u201c-\u201e^]|\$(?!\\|$)|%.*%|\{.*\(.*\}|^[^ ]*[&|][^ ]*$'


def printable(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        byte = code - 0xDC00 if 0xDC80 <= code <= 0xDCFF else code
        return f"\\x{byte:02x}" if byte <= 0xFF else f"\\u{code:04x}"

    return _UNPRINTABLE.sub(escape, text)


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON-like data with every string value changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def shell_word(text: str, home: str = "") -> str:
    """Quoted for a suggested command, so that it still works after redaction."""
    if os.name == "nt":
        return windows_word(text)
    if home.strip("/") and text.startswith(home.rstrip("/") + "/"):
        return "~/" + shell_word(text[len(home.rstrip("/")) + 1 :])
    if _UNPRINTABLE.search(text):
        plain = (
            chr(b) if 32 <= b < 127 and b not in b"\\'" else f"\\x{b:02x}"
            for b in os.fsencode(text)
        )
        return f"$'{''.join(plain)}'"
    return shlex.quote(text)


def shell_value(text: str, home: str = "") -> str:
    """For a variable, with the home as $HOME: shells expand a ~ there only now and then."""
    if os.name == "nt" or not home.strip("/"):
        return shell_word(text)
    parts = re.split(rf"(?<![^:= ]){re.escape(home.rstrip('/'))}(?![^/:])", text)
    if len(parts) == 1:
        return shell_word(text)
    if re.fullmatch(r"[\w@%+=:,./ -]*", "".join(parts)):
        return f'"{"$HOME".join(parts)}"'
    return '"$HOME"'.join(part and shell_word(part) for part in parts)


def windows_word(text: str) -> str:
    """Quoted alike for cmd, for PowerShell and for a cell. Only double quotes suit them all."""
    if _UNPRINTABLE.search(text) or re.search(_EXPANDED_IN_QUOTES, text):
        return '"(write the path yourself, since no quoting of it suits every terminal)"'
    if re.fullmatch(r"[\w+=:./\\~-]+", text) and not re.match(r"-\w[\w-]*\.", text):
        return text
    # PowerShell hands the quotes on to cmd only around a space, which a requirement may have.
    text = re.sub(r"^([\w.\[\],-]+)(?=[<>])", r"\1 ", text)
    return '"' + re.sub(r"\\+$", r"\g<0>\g<0>", text) + '"'


def kernelspec_name(text: str) -> str:
    """Only the characters that Jupyter allows in one."""
    return re.sub(r"[^a-z0-9._-]+", "-", text.lower()).strip("-.")


def count(number: int, singular: str, plural: str = "") -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"


def listed(items: Iterable[str], most: int = 99, joint: str = "and") -> str:
    words = list(dict.fromkeys(items))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


def agree(items: Sequence[object], singular: str, plural: str) -> str:
    return singular if len(items) == 1 else plural


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
