"""Temporary folders that go even if the doctor is killed."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from . import writing
from .tasks import OWN_PYTHON

# Its input ends when the doctor does. The last line names a process that could make the files anew.
_WATCHER = """import os, shutil, sys
for pid in sys.stdin.read().split('\\n')[-2:-1]:
    try: getattr(os, 'killpg', os.kill)(int(pid), 9)
    except (OSError, ValueError): pass
shutil.rmtree(sys.argv[1], ignore_errors=True)"""


class TemporaryFolder(NamedTuple):
    path: str
    used_by: Callable[[int | None], None]  # names a process group that must end with the doctor


@contextmanager
def temporary_folder() -> Iterator[TemporaryFolder]:
    path = os.path.join(writing.temporary_folder(), f"gpudoctor-{os.urandom(8).hex()}")
    with subprocess.Popen(
        [*OWN_PYTHON, "-c", _WATCHER, path],
        cwd=os.sep,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    ) as watcher:
        try:
            os.mkdir(path, 0o700)
            yield TemporaryFolder(path, lambda pid: print(pid, file=watcher.stdin, flush=True))
        finally:
            shutil.rmtree(path, ignore_errors=True)
            watcher.kill()
