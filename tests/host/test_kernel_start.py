"""Starting a kernel for a check."""

import os
import sys

import pytest

from jupyter_gpu_doctor import DoctorError
from jupyter_gpu_doctor.host import kernels
from jupyter_gpu_doctor.model.target import KernelSpec

# A real kernel, whose port is taken in the first few starts.
LOSES_ITS_PORT = """
import json, socket, sys
from ipykernel.kernelapp import launch_new_instance
connection_file, tally, losses = sys.argv[1:]
with open(tally, "a") as file:
    file.write("x")
if len(open(tally).read()) <= int(losses):
    taken = socket.create_server(("127.0.0.1", json.load(open(connection_file))["shell_port"]))
launch_new_instance(["-f", connection_file])
"""


def start(code, tally, losses=0):
    argv = [sys.executable, "-c", code, "{connection_file}", str(tally), str(losses)]
    spec = KernelSpec("ml", str(tally.with_name("kernel.json")), argv, {}, {"display_name": "ML"})
    return kernels.started(spec, os.environ | {"HOME": str(tally.parent)}, sys.executable, 120)


def test_a_kernel_whose_port_was_taken_is_started_again(tmp_path):
    with start(LOSES_ITS_PORT, tmp_path / "tally", losses=1) as kernel:
        assert kernel.talk.evaluate("", "6 * 7", 120) == 42
    assert (tmp_path / "tally").read_text() == "xx"


def test_one_that_never_gets_its_port_is_given_up(tmp_path):
    said = "did not start.*Address already in use"
    with pytest.raises(DoctorError, match=said), start(LOSES_ITS_PORT, tmp_path / "tally", 9):
        pass
    assert (tmp_path / "tally").read_text() == "xxx"


def test_one_that_fails_otherwise_is_started_once(tmp_path):
    code = "import sys; open(sys.argv[2], 'a').write('x'); sys.exit('no such module')"
    with pytest.raises(DoctorError, match="no such module"), start(code, tmp_path / "tally"):
        pass
    assert (tmp_path / "tally").read_text() == "x"
