"""Reads the site's settings: gpudoctor.json, wherever it lies on Jupyter's configuration path."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, cast

from .. import DoctorError
from ..model.options import Options, SiteSettings
from ..model.text import agree, listed
from . import trust, userfiles
from .deadline import Deadline

FILE = "gpudoctor.json"
_WHAT = "settings file"
_LONGEST_TEXT = 2000
_LONGEST_KEY = 60


def _is_text(value: object) -> bool:
    return isinstance(value, str) and len(value) <= _LONGEST_TEXT and "\0" not in value


def _are_texts(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


_TEXT = (_is_text, f"a string of up to {_LONGEST_TEXT} characters")
_KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "help_desk": _TEXT,
    "setup": _TEXT,
    "advice": (
        lambda value: isinstance(value, dict) and _are_texts([*value.values()]),
        f"an object that gives each finding code {_TEXT[1]}",
    ),
    "trusted": (
        lambda value: _are_texts(value) and all(map(os.path.isabs, value)),
        "a list of absolute paths",
    ),
    "cpu_only": (_are_texts, "a list of kernelspecs' names"),
}


def folders(env: Mapping[str, str]) -> list[str]:
    """Those of `jupyter --paths`. jupyter_core is slow to import, and a zip file has none."""
    if env.get("JUPYTER_NO_CONFIG"):
        return []
    named = env.get("JUPYTER_CONFIG_PATH", "").split(os.pathsep)
    own = env.get("JUPYTER_CONFIG_DIR") or os.path.expanduser(os.path.join("~", ".jupyter"))
    system = [] if sys.platform == "win32" else ["/usr/local/etc/jupyter", "/etc/jupyter"]
    every = [*named, own, os.path.join(sys.prefix, "etc", "jupyter"), *system]
    return list(dict.fromkeys(filter(None, every)))


def read(check: Deadline) -> SiteSettings:
    """Each key comes from the first file that has it. A dead folder costs only its own file."""
    settings: dict[str, Any] = {}
    complaints: list[str] = []
    home = os.path.expanduser("~")
    for folder in folders(os.environ):
        if folder.startswith(os.path.join(home, "")) and not check.answers(home):
            continue
        look = partial(_file, os.path.join(folder, FILE))
        if found := check.read_in_time(f"the settings in {folder}", None, look):
            settings, complaints = found[0] | settings, complaints + found[1]
    return cast(SiteSettings, settings | ({"complaints": complaints} if complaints else {}))


def in_force(options: Options) -> SiteSettings:
    """For a command that needs them before any check, or hands them to another user's."""
    return read(Deadline(options.seconds)) if options.site is None else options.site


def _file(path: str) -> tuple[dict[str, Any], list[str]]:
    """Its sound keys, and a sentence on each fault."""
    if not os.path.lexists(path):
        return {}, []
    path = os.path.abspath(path)
    if other := trust.outsider_of_settings(path):
        return {}, [f"The {_WHAT} {path} is not used: {other['name']} can change {other['place']}."]
    try:
        content = userfiles.read_object(path, _WHAT)
    except DoctorError as error:
        return {}, [str(error)]
    sound = {key: it for key, it in content.items() if key in _KEYS and _KEYS[key][0](it)}
    faults = "; ".join(_faults(content, sound))
    return sound, [f"A part of the {_WHAT} {path} is not used: {faults}."] if faults else []


def _faults(content: dict[str, Any], sound: dict[str, Any]) -> Iterator[str]:
    def quoted(keys: list[str]) -> str:
        return listed((f'"{key[:_LONGEST_KEY]}"' for key in keys), 5)

    if unknown := [key for key in content if key not in _KEYS]:
        yield f"{quoted(unknown)} {agree(unknown, 'is', 'are')} not among the keys {listed(_KEYS)}"
    for key in content:
        if key in _KEYS and key not in sound:
            yield f'"{key}" must be {_KEYS[key][1]}'
    if sound.get("advice"):
        from ..model.codes import Code

        if odd := [code for code in sound["advice"] if code not in list(Code)]:
            yield f'{quoted(odd)} in "advice" {agree(odd, "is no finding code", "are no codes")}'
