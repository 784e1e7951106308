"""What the benchmarks share: the tests' private machines, and a timed first `%gpudoctor`."""

import compileall
import functools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(PROJECT / "tests"), str(PROJECT / "examples")]


class Doctor(NamedTuple):
    """Where the files of one installation are."""

    package: Path
    etc: Path


THIS_DOCTOR = Doctor(PROJECT / "jupyter_gpu_doctor", PROJECT / "etc")


def doctor_of(python):
    script = "import sys, jupyter_gpu_doctor as it; print(it.__path__[0], sys.prefix, sep='\\n')"
    done = subprocess.run([python, "-I", "-c", script], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{python} cannot import jupyter_gpu_doctor.")
    package, prefix = done.stdout.splitlines()
    return Doctor(Path(package), Path(prefix, "etc"))


def environment(name, *requirements):
    """A virtual environment of this Python, made once in the tests' cache."""
    from support import wheels

    def make(prefix):
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run([prefix / "bin/pip", "install", "-q", *requirements], check=True)

    return wheels.Environment(wheels.once(f"benchmark-{name}-{sys.version_info.minor}", make))


@functools.cache
def _compiled(package):
    copy = Path(tempfile.mkdtemp(), package.name)
    shutil.copytree(package, copy, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(copy, quiet=1)
    return copy


def install_doctor(environment, doctor=THIS_DOCTOR):
    """As pip would. On a private machine, this writes to memory."""
    package = environment.site / "jupyter_gpu_doctor"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(_compiled(doctor.package), package)
    shutil.copytree(doctor.etc / "ipython", environment.prefix / "etc/ipython", dirs_exist_ok=True)
    if not (environment.site / "pynvml.py").exists():
        compileall.compile_file(shutil.copy(find_spec("pynvml").origin, environment.site), quiet=1)


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def first_check(machine, *expected):
    """Seconds from sending `%gpudoctor` to a new kernel until its output has arrived."""
    with machine.kernel() as kernel:
        kernel.run("import time; time.sleep(0.3)")  # until it has finished starting
        seconds, got = timed(lambda: kernel.outputs("%gpudoctor"))
    shown = "".join(bundle["text/plain"] for bundle in got["shown"])
    assert shown and all(words in shown for words in expected), got
    return seconds


def medians(runs, **measures):
    """Each measure in turn, so that a busy moment falls on all alike. One round warms up."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(runs + 1)]
    return {name: statistics.median(row[name] for row in rounds[1:]) for name in measures}
