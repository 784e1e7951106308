"""Reads and writes the files that users name or edit, and says in one sentence what goes wrong."""

import errno
import json
import os
import re
import stat
import tempfile
from contextlib import suppress
from glob import escape, glob
from typing import Any

from .. import DoctorError
from ..model import shapes
from ..probe.runtime import files

MAX_SIZE = 16 << 20
# What stands where the parser stopped, and what that says of how the file was saved or edited.
_SLIPS = {
    r"[\u201c\u201d\u2018\u2019]": 'a typographic quotation mark stands for a plain "',
    r"'": "JSON takes \" for quotation marks, not '",
    r"//|/\*|#": "JSON allows no comments",
    r"[\xa0\u200b\ufeff\0\x1a]": "there is an invisible character that is no plain space",
    r"```": "the ``` lines around it must go",
    r"(?:True|False|None)\b": "JSON writes true, false and null in lower case",
}
_TEMPORARY = ".gpudoctor-"
_ROOM = 1 << 16


def read_bytes(path: str, what: str) -> bytes:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise DoctorError(f"Cannot read the {what} {path}: it is not a file.")
        with open(path, "rb") as file:
            data = files.read_at_most(file, MAX_SIZE + 1)
    except OSError as error:
        raise DoctorError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(data) > MAX_SIZE:
        raise DoctorError(f"The {what} {path} is over {MAX_SIZE >> 20} MB, which is too large.")
    return data


def parse_object(data: bytes, path: str, what: str) -> dict[str, Any]:
    """Takes UTF-8, UTF-16 and UTF-32, with or without a byte-order mark."""
    try:
        value = json.loads(data)
    except json.JSONDecodeError as error:
        reason = _fault(error)
    except UnicodeDecodeError:
        reason = "it is not UTF-8 text"
    except RecursionError:
        reason = shapes.TOO_DEEP
    except ValueError:
        reason = shapes.HUGE_NUMBER
    else:
        reason = shapes.excess(value) if isinstance(value, dict) else "it is not a JSON object"
        if not reason:
            return dict(value)
    raise DoctorError(f"The {what} {path} is damaged: {reason}.")


def _fault(error: json.JSONDecodeError) -> str:
    """None of the text is quoted, since it may hold a secret."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip(" \t\r\n")
    if not before and not rest:
        return "it is empty"
    cause = next((text for sign, text in _SLIPS.items() if re.match(sign, rest)), None)
    if not rest or (error.msg.startswith("Unterminated") and "\n" not in rest.rstrip()):
        cause = "it ends too early, so it may have been cut short"
    elif re.match(r",\s*[\]}]", before[-1:] + rest[:80]) or "trailing comma" in error.msg:
        cause = "JSON allows no comma after the last item"
    elif not cause and not before:
        cause = "it does not begin with {"
    elif not cause and error.msg == "Extra data":
        cause = "there is other text beside the JSON"
    said = f"{error.msg.removesuffix(' at')} at line {error.lineno}"
    return f"{said} ({cause})" if cause else said


def read_object(path: str, what: str) -> dict[str, Any]:
    return parse_object(read_bytes(path, what), path, what)


def too_new(path: str, what: str) -> DoctorError:
    return DoctorError(f"The {what} {path} is in a format that needs a newer jupyter-gpu-doctor.")


def replace_file(path: str, content: bytes, what: str, mode: int = 0o666) -> None:
    """An existing file keeps its mode, and a link stays a link. `mode` is for a new file."""
    real = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(real), _TEMPORARY + os.urandom(6).hex())
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
            with open(path, "wb") as stream:
                stream.write(content)
            return
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            with suppress(FileNotFoundError):
                old = os.stat(real)
                os.chmod(temporary, stat.S_IMODE(old.st_mode))
                with suppress(OSError, AttributeError):
                    os.chown(temporary, -1, old.st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, real)
        with suppress(OSError):  # the rename too must be on disk; some file systems refuse this
            folder = os.open(os.path.dirname(real), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        raise DoctorError(f"Cannot write the {what} {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def temporary_folder() -> str:
    """One with room. Python's own choice is made once, and may fall on the working directory."""
    named = [os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP")]
    spare = ["/tmp", os.environ.get("XDG_RUNTIME_DIR"), "/dev/shm", "/var/tmp"]
    for folder in filter(None, [*named, *spare, os.path.expanduser("~")]):
        with suppress(OSError), tempfile.TemporaryFile(buffering=0, dir=folder) as file:
            if file.write(bytes(_ROOM)) == _ROOM:
                return os.path.abspath(folder)
    raise OSError(errno.ENOSPC, "no temporary folder can be written to")


def remove_leftovers(path: str) -> None:
    """Of a write to this file that was killed."""
    folder = os.path.dirname(os.path.realpath(path))
    for leftover in glob(os.path.join(escape(folder), _TEMPORARY + "[0-9a-f]" * 12)):
        with suppress(OSError):
            os.unlink(leftover)
