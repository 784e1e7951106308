"""Writes a file so that a crash or a full disk leaves the old content or the new."""

import errno
import os
import stat
import tempfile
from contextlib import suppress
from glob import escape, glob

from .. import DoctorError

_TEMPORARY = ".gpudoctor-"
_ROOM = 1 << 16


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
