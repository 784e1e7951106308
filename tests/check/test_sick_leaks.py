"""Interrupts at any moment, and many checks in a row, leave nothing behind."""

import functools
import signal
import subprocess
import sys
import time

import pytest
from support import libraries
from support.footprints import footprint, processes_of, resident_megabytes, settled
from support.kernels import codes

pytestmark = pytest.mark.full

# Interrupts the kernel at the nth process, thread or file that the check starts or opens.
INTERRUPTER = """
import os, signal, sys
countdown = 0
def count(event, arguments):
    global countdown
    if countdown > 0 and event in ("subprocess.Popen", "_thread.start_new_thread", "open"):
        countdown -= 1
        if not countdown:
            os.kill(os.getpid(), signal.SIGINT)
sys.addaudithook(count)
def interrupted_at(step):
    global countdown
    countdown = step
    get_ipython().run_line_magic("gpudoctor", "--timeout 120")
    reached, countdown = not countdown, 0
    print(reached)
"""


@pytest.fixture
def lost(box):
    """The only copy lies beside a libssl, so the proof needs a temporary folder of links."""
    libraries.library(box.driver, "libssl.so.0")
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    (box.root / "tmp").mkdir()
    box.env["TMPDIR"] = box.login_env["TMPDIR"] = str(box.root / "tmp")
    return box


def everything(box, kernel):
    return footprint(kernel), processes_of(box.home), list((box.root / "tmp").iterdir())


def test_an_interrupt_at_any_step_of_the_magic(lost):
    """The first steps fall in its imports, each a little further than the last."""
    with lost.kernel() as kernel:
        kernel.run("%load_ext jupyter_gpu_doctor")
        kernel.run(INTERRUPTER)
        before = everything(lost, kernel)
        for step in range(1, 1000, 4):
            got = kernel.outputs(f"interrupted_at({step})")
            if got["stdout"] == "False\n":
                break
            assert (got["error"], got["stderr"]) == ("", "Interrupted.\n"), step
            assert settled(lambda: everything(lost, kernel), before) == before, step
        assert step > 20
        assert codes(kernel.check()) == ["library-not-on-path"]


def test_an_interrupt_at_any_moment_of_the_command(lost):
    """From when its kernel is about to start, at ever later moments, until one comes too late."""
    command = [sys.executable, "-m", "jupyter_gpu_doctor", "--kernel", "ml", "--timeout=120"]
    listening = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "preexec_fn": listening}
    for step in range(100):
        with subprocess.Popen(command, env=lost.login_env, cwd=lost.home, **pipes) as doctor:
            while doctor.poll() is None and not list((lost.root / "tmp").iterdir()):
                time.sleep(0.002)
            time.sleep(0.1 * (1.7**step - 1))
            doctor.send_signal(signal.SIGINT)
            output, complaint = doctor.communicate()
        assert (processes_of(lost.home), list((lost.root / "tmp").iterdir())) == ([], [])
        if output:
            break
        assert (doctor.returncode, complaint) == (130, b"Interrupted.\n")
    assert step > 0


@pytest.mark.system
def test_200_checks_in_a_row(lost):
    """Most are of a healthy kernel, every tenth is proven, and every fiftieth starts a kernel."""
    lost.env["LD_LIBRARY_PATH"] = lost.driver

    def check(number):
        masked = number % 10 == 0
        kernel.run(f"import os; os.environ['CUDA_VISIBLE_DEVICES'] = '{-1 if masked else 0}'")
        report = kernel.check("--kernel ml" * (number % 50 == 1))
        assert report["verdict"] == ("broken" if masked else "ok")

    with lost.kernel() as kernel:
        for number in range(3):  # all that gets imported once
            check(number)
        before, memory = everything(lost, kernel), resident_megabytes(kernel.pid)
        for number in range(200):
            check(number)
        assert settled(lambda: everything(lost, kernel), before) == before
        assert resident_megabytes(kernel.pid) - memory < 20
