"""From WSL's side, with this machine's Linux in its place: only names and variables are WSL's."""

import subprocess
import sys
from contextlib import contextmanager

from support.kernels import LAUNCH, codes

IN_WSL = {"WSL_DISTRO_NAME": "Ubuntu"}
WAITS = ["-c", "import sys; print(flush=True); sys.stdin.read()", *LAUNCH[:-1]]


@contextmanager
def process(box, first, connection_file):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    argv, env = [first, *WAITS, connection_file], box.env | IN_WSL
    with subprocess.Popen(argv, executable=sys.executable, env=env, cwd=box.home, **pipes) as it:
        it.stdout.readline()
        yield it.pid


def test_windows_python_under_a_jupyter_in_wsl_is_not_judged_by_linuxs_driver(gpu):
    with process(gpu, "/mnt/c/Python311/python.exe", "kernel-1.json") as pid:
        report = gpu.check_from_terminal("--pid", pid)
    assert report["verdict"] == "unknown"
    assert "it runs Windows' Python, and Jupyter runs inside WSL" in report["summary"]


def test_a_linux_kernel_of_a_jupyter_in_windows_is_noted_only_beside_a_fault(gpu):
    def check():
        file = "/mnt/c/Users/ada/AppData/Roaming/jupyter/runtime/kernel-1.json"
        with process(gpu, sys.executable, file) as pid:
            return gpu.check_from_terminal("--pid", pid)

    assert codes(check()) == []
    gpu.env["CUDA_VISIBLE_DEVICES"] = "-1"
    assert codes(check()) == ["devices-masked", "different-interpreter"]
