"""One side, saved to a file for `--against`."""

import json
import os
import re
import sys
from datetime import datetime, timezone
from functools import partial
from typing import Any, cast

from .. import DoctorError
from ..model import variables
from ..model.facts import Side
from ..model.redaction import redactor
from ..model.text import map_strings
from . import snapshot_v1, userfiles
from .deadline import Deadline

FORMAT = "jupyter-gpu-doctor snapshot"
VERSION = 1
MAX_ITEMS = 5000  # in one list, or in one variable
MAX_TEXT = 131_000  # bytes: Linux starts no program with a longer variable


def dumps(side: Side, home: str, secrets: set[str]) -> str:
    saved = datetime.now(timezone.utc).isoformat(timespec="seconds")
    stored = snapshot_v1.written(side)
    content = {"format": FORMAT, "version": VERSION, "saved": saved, "side": stored}
    return json.dumps(map_strings(content, redactor(home, secrets)), indent=1)


def load_in_time(check: Deadline, file: str) -> Side:
    look = partial(load, os.path.expanduser(file), os.path.expanduser("~"))
    if side := check.read_in_time(file, None, look):
        return side
    raise DoctorError(f"Cannot read the snapshot {file}: its folder gives no answer.")


def load(path: str, home: str) -> Side:
    content = userfiles.read_object(path, "snapshot")
    if content.get("format") != FORMAT:
        hint = "; it is a report" if "verdict" in content else ""
        raise DoctorError(f"The file {path} is not a snapshot from `gpudoctor snapshot`{hint}.")
    version = content.get("version")
    if type(version) is not int or version < VERSION:
        raise DoctorError(f"The snapshot {path} is damaged: its version is missing or wrong.")
    if version > VERSION:
        raise userfiles.too_new(path, "snapshot")
    at_home = re.compile(r"(?<![^:])~(?=/|:|$)")
    try:
        side = snapshot_v1.read(content.get("side"))
        side["variables"] = variables.shown(side["variables"])
        _require_usable(side, "side")  # before the home folder makes it longer still
        side = map_strings(side, lambda text: at_home.sub(lambda _: home, text))
        _require_usable(side["variables"], "side.variables", sys.getfilesystemencoding())
    except ValueError as error:
        raise DoctorError(f"The snapshot {path} is damaged: {error}.") from None
    return cast(Side, side)


def _require_usable(value: Any, where: str, encoding: str = "utf-8") -> None:
    """Its texts become paths and variables of real processes, and its lists are compared."""
    if isinstance(value, str):
        try:
            data = value.encode(encoding, "surrogateescape")
        except UnicodeEncodeError:
            data = b"\0"
        if b"\0" in data:
            raise ValueError(f"{where} holds a character that no path or variable here can")
        if len(data) > MAX_TEXT or value.count(":") > MAX_ITEMS:
            raise ValueError(f"{where} is too long")
    elif isinstance(value, dict | list):
        if len(value) > MAX_ITEMS:
            raise ValueError(f"{where} has over {MAX_ITEMS} items")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            place = f"{where}[{key}]" if isinstance(key, int) else f"{where}.{key}"
            _require_usable(item, place, encoding)
