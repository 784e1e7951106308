"""Reads a report's lines for jupyterhub_config.py as data, and judges the values in them."""

import ast
import posixpath
import re
import shlex
from collections.abc import Container
from typing import NamedTuple

from ..model import variables
from ..remedies.launch_settings import Values

_UPDATE = re.compile(r"c\.([A-Za-z]*Spawner)\.environment\.update\((\{[^\\]*\})\)")
_PROLOGUE = re.compile(r"c\.([A-Za-z]*Spawner)\.req_prologue = ((?:[^\\]|\\n)*)")
_PATHS = (
    *(variables.LIBRARY_PATH, "PATH", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV"),
    *(*variables.TOOLKIT_HOMES, "NUMBA_CUDA_DRIVER", "CUDA_MPS_PIPE_DIRECTORY"),
)
_XLA_FOLDER = "--xla_gpu_cuda_data_dir="
_SYSTEM = re.compile(
    r"(/usr|/usr/local)?/(s?bin|lib|lib64|lib64-nvidia)(/.*)?"
    r"|(/usr/local|/opt)/(cuda(-[0-9.]+)?|nvidia)(/.*)?|/run/opengl-driver/lib"
)
_HOME = re.compile(r"~.*|/(home\w*|root|Users|(var|usr|export)/home)(/.*)?")


class Refused(Exception):
    """The text completes "because the report ..."."""


class SpawnerSetting(NamedTuple):
    section: str
    values: Values
    batch: bool


def setting_in(lines: list[str]) -> SpawnerSetting | None:
    """None unless every line sets variables, in one of the two ways that the doctor writes."""
    updates = [found for line in lines if (found := _UPDATE.fullmatch(line))]
    prologue = _PROLOGUE.fullmatch(lines[0]) if len(lines) == 1 else None
    values: dict[str, str | None] = {}
    try:
        if prologue:
            for line in ast.literal_eval(prologue[2]).split("\n"):
                values |= _exported(line)
            return SpawnerSetting(prologue[1], values, batch=True)
        for update in updates:
            values |= ast.literal_eval(update[2]).items()
    except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError):
        return None
    is_text = all(isinstance(item, str) for pair in values.items() for item in pair)
    is_whole = values and is_text and len(updates) == len(lines)
    return SpawnerSetting(updates[0][1], values, batch=False) if is_whole else None


def _exported(line: str) -> Values:
    """Raises ValueError for anything but one `export` or `unset`."""
    verb, word = shlex.split(line)
    name, equals, value = word.partition("=")
    if (verb, equals) not in (("export", "="), ("unset", "")):
        raise ValueError("another command")
    return {name: value if equals else None}


def doubts(values: Values, roots: Container[str]) -> list[str]:
    """What an admin should look at first. Raises Refused for what nobody should set for all."""
    found = []
    for name, value in values.items():
        if name not in variables.SHOWN or (name == variables.PRELOAD and value):
            raise Refused("sets a variable that could run a user's code in every server")
        if not value and name not in variables.MASKS:
            continue
        if name in _PATHS or (name == "XLA_FLAGS" and str(value).startswith(_XLA_FOLDER)):
            entries = str(value).removeprefix(_XLA_FOLDER * (name == "XLA_FLAGS")).split(":")
            found += [
                f"only admins can write to {entry} and the folders above it"
                for entry in entries
                if not _is_the_systems(entry, spaces=name != "XLA_FLAGS") and entry not in roots
            ]
        elif not re.fullmatch(r"[\w,-]{0,400}", value or "", re.ASCII):
            raise Refused("gives a variable a value that is not plain")
        elif value is not None and name != "NVIDIA_DRIVER_CAPABILITIES":
            found.append(f"every user should have this {name}")
    return found


def _is_the_systems(entry: str, spaces: bool) -> bool:
    path = posixpath.normpath(re.sub("/+", "/", entry))
    if _HOME.fullmatch(path):
        raise Refused("names a folder in a user's home")
    # The loader expands $ and splits at ;, and spawners fill in braces.
    plain = re.fullmatch(r"/[\w@+.,=/ -]*", entry) and (spaces or " " not in entry)
    if not plain or ".." in entry.split("/"):
        raise Refused("names a folder by a path that is relative or not plain")
    return bool(_SYSTEM.fullmatch(path))
