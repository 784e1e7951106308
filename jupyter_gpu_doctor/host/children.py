"""The one place that starts and ends child processes, and gives them scratch files."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, NamedTuple

from ..probe.runtime import files
from . import userfiles
from .deadline import Deadline

OWN_PYTHON = [sys.executable, "-I", "-S"]
MAX_OUTPUT = 16 << 20
_GLANCE = 0.05  # seconds between two looks at a running child
_TIME_TO_TIDY_UP = 0.8
_TIME_TO_DIE = 2.0 if sys.platform == "win32" else 0.2
# Its input ends when the doctor does. The last line names a process that could make the files anew.
_WATCHER = """import os, shutil, sys
for pid in sys.stdin.read().split('\\n')[-2:-1]:
    try: os.killpg(int(pid), 9)
    except (OSError, ValueError, AttributeError): pass
shutil.rmtree(sys.argv[1], ignore_errors=True)"""


class FinishedChild(NamedTuple):
    status: int | None  # None where it had to be stopped
    output: bytes
    errors: bytes
    flooded: bool = False  # it was stopped for writing more than MAX_OUTPUT


class Scratch(NamedTuple):
    file: IO[bytes]
    path: str  # by which a descendant can open it
    reader: IO[bytes]

    def read(self) -> bytes:
        self.reader.seek(0)
        return files.read_at_most(self.reader, MAX_OUTPUT)


@contextmanager
def scratch(content: bytes = b"", opened_by_path: bool = False) -> Iterator[Scratch]:
    """A private file. On Linux it has no name, so nothing can leave it behind.

    Pipes would not do: a background job holds one open, and a full one blocks the writer.
    """
    descriptors = f"/proc/{os.getpid()}/fd"
    nameless = sys.platform == "linux" and (not opened_by_path or os.path.isdir(descriptors))
    with _new_file(nameless) as file, ExitStack() as stack:
        reader = file
        if sys.platform == "win32":  # all who write share one place in it, which reading would move
            descriptor = os.open(file.name, os.O_RDONLY | os.O_BINARY | os.O_TEMPORARY)
            reader = stack.enter_context(open(descriptor, "rb"))
        else:
            import fcntl

            fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)  # several processes write at once
        file.write(content)
        file.seek(0)
        yield Scratch(file, f"{descriptors}/{file.fileno()}" if nameless else file.name, reader)


@contextmanager
def memory_file() -> Iterator[Scratch | None]:
    """For a saving that a check can do without."""
    with ExitStack() as stack:
        made = None
        with suppress(OSError):
            made = stack.enter_context(scratch()) if sys.platform == "linux" else None
        yield made


def _new_file(nameless: bool) -> IO[bytes]:
    if nameless and (descriptor := files.in_memory()) >= 0:
        return open(descriptor, "a+b")
    make = tempfile.TemporaryFile if nameless else tempfile.NamedTemporaryFile
    return make("a+b", dir=userfiles.temporary_folder())


@contextmanager
def _started(
    argv: Sequence[str], env: Mapping[str, str], **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Leaving the `with` block kills it, and all that it has started."""
    if sys.platform == "win32":
        from .windows import jobs

        with jobs.started(argv, env, **options) as child:
            yield child
    else:
        child = subprocess.Popen(argv, env=env, start_new_session=True, **options)
        try:
            yield child
        finally:
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)


class Children(Deadline):
    """The children and threads of one check. Leaving the `with` block ends them all."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.stuck: list[int] = []  # pids that not even SIGKILL ended

    def __enter__(self) -> "Children":
        return self

    def __exit__(self, *exception: object) -> None:
        self.wind_up()

    def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        given: bytes,
        seconds: float,
        listen: Callable[[bytes], None] | None = None,
        inherited: Sequence[int] = (),
    ) -> FinishedChild:
        """`listen` hears the output so far. Raises OSError where the program cannot be started."""
        if seconds <= 0:
            return FinishedChild(None, b"", b"")
        # Popen cannot be stopped while its child waits for the folder or the program, and in some
        # Pythons it then holds up every thread.
        end = time.monotonic() + seconds
        if not self.answers(os.path.dirname(argv[0])):
            return FinishedChild(None, b"", b"")
        enterable = cwd and self.answers(cwd) and os.access(cwd, os.X_OK)
        with scratch(given) as stdin, scratch() as stdout, scratch() as stderr:
            streams = {"stdin": stdin.file, "stdout": stdout.file, "stderr": stderr.file}

            def flooded() -> bool:
                return any(os.fstat(s.file.fileno()).st_size > MAX_OUTPUT for s in (stdout, stderr))

            place = cwd if enterable else os.sep
            with _started(argv, env, cwd=place, pass_fds=inherited, **streams) as child:
                try:
                    ended = self.meanwhile(child.wait)
                    while not self._ends(ended, _GLANCE) and time.monotonic() < end:
                        if self.cancelled.is_set() or flooded():
                            break
                        if listen:
                            listen(stdout.read())
                    status = child.returncode
                finally:
                    _ask_to_end(child)
            try:
                child.wait(_TIME_TO_DIE)
            except subprocess.TimeoutExpired:
                self.stuck.append(child.pid)
            return FinishedChild(status, stdout.read(), stderr.read(), flooded())


def _ask_to_end(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        child.terminate()  # the probe then ends its own descendants
        with suppress(subprocess.TimeoutExpired):
            child.wait(_TIME_TO_TIDY_UP)


class ScratchFolder(NamedTuple):
    path: str
    used_by: Callable[[int | None], None]  # names a process group that must end with the doctor


@contextmanager
def scratch_folder() -> Iterator[ScratchFolder]:
    """It goes even if the doctor is killed."""
    path = os.path.join(userfiles.temporary_folder(), f"gpudoctor-{os.urandom(8).hex()}")
    with subprocess.Popen(
        [*OWN_PYTHON, "-c", _WATCHER, path],
        cwd=os.sep,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # nor does Ctrl+C reach it then
    ) as watcher:
        try:
            os.mkdir(path, 0o700)
            yield ScratchFolder(path, lambda pid: print(pid, file=watcher.stdin, flush=True))
        finally:
            shutil.rmtree(path, ignore_errors=True)
            watcher.kill()


def run_to_its_end(
    argv: Sequence[str],
    env: Mapping[str, str],
    folder: ScratchFolder,
    listen: Callable[[bytes], None],
) -> FinishedChild:
    """For an installer, which takes as long as it takes, and must not outlive the doctor.

    `listen` hears all that it has said so far, about once a second.
    """
    with scratch() as stdout, scratch() as stderr, ExitStack() as last:
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout.file, "stderr": stderr.file}
        with _started(argv, env, cwd=folder.path, **streams) as child:
            last.callback(folder.used_by, None)
            last.callback(child.wait)
            folder.used_by(child.pid)
            while child.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(1)
                listen(stdout.read() + stderr.read())
        return FinishedChild(child.returncode, stdout.read(), stderr.read())
