"""A GPU that is listed, and that something else has."""

import json
import os

import pytest
from support import hosts
from support.hosts import cause, commands
from support.hub_simulated import TOKEN, SimulatedHub
from support.kernels import alarms, codes, doctor, said
from support.machine import on_machine
from support.sweeps import User, sweep_as_root

CREATE_CONTEXT = """
import ctypes
cuda = ctypes.CDLL('libcuda.so.1')
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
"""
TAKEN = [{"COMPUTE_MODE": 3}, {"USED_MB": 8192}]


@pytest.mark.sampled
@pytest.mark.parametrize("how", TAKEN)
def test_another_process_has_it(gpu, how):
    gpu.hardware(**how, HOLDER_PID=os.getpid())
    assert f"pid {os.getpid()}" in said(cause(gpu.check(), "gpu-busy"))


@pytest.mark.full
def test_computing_is_prohibited(gpu):
    gpu.hardware(COMPUTE_MODE=2)
    assert "-c DEFAULT" in commands(cause(gpu.check(), "gpu-busy"))


@pytest.mark.sampled
@pytest.mark.parametrize("how", [{"COMPUTE_MODE": 3}, {"USED_MB": 6000, "HOLDER_PID": 1}])
def test_room_is_left(gpu, how):
    gpu.hardware(**how)
    assert codes(gpu.check()) == []


@pytest.mark.full
def test_little_room_is_a_warning(gpu):
    gpu.hardware(USED_MB=7700, HOLDER_PID=1)
    report = gpu.check()
    assert (report["verdict"], codes(report)) == ("ok", ["gpu-busy"])


@pytest.mark.full
def test_mps_shares_an_exclusive_gpu(gpu):
    gpu.hardware(COMPUTE_MODE=3, HOLDER_PID=1)
    (gpu.root / "control").touch()
    gpu.env["CUDA_MPS_PIPE_DIRECTORY"] = gpu.root
    assert codes(gpu.check("--no-shell")) == []


@pytest.mark.full
@pytest.mark.parametrize("how", TAKEN)
def test_the_kernels_own_use_is_no_fault(gpu, how):
    with gpu.kernel() as kernel:
        gpu.hardware(**how, HOLDER_PID=kernel.pid)
        assert codes(kernel.check()) == []
        assert codes(gpu.check_from_terminal("--pid", str(kernel.pid))) == []


@pytest.mark.full
@pytest.mark.parametrize("how", TAKEN)
def test_nor_is_it_under_a_pid_of_the_hosts(gpu, how):
    with gpu.kernel() as kernel:
        kernel.run(CREATE_CONTEXT)
        gpu.hardware(**how, HOLDER_PID=2**22 + 1)
        assert codes(kernel.check("--no-shell")) == []
        outside = gpu.check_from_terminal("--pid", str(kernel.pid))
    # From outside, nothing shows that the holder is this very kernel.
    assert (outside["verdict"], alarms(outside)) == ("ok", ["gpu-busy"])


@pytest.mark.parametrize("version", ["418.39", "460.32.03", "580.95.05"])
@on_machine
def test_the_other_notebook_is_named(machine, version):
    machine.gpus(version=version)
    hosts.write("/run/simulated-hardware", "").chmod(0o666)
    machine.env["JPY_SESSION_NAME"] = "/home/analyst/train.ipynb"

    def two_kernels():
        with machine.kernel() as other:
            machine.hardware(USED_MB=8100, HOLDER_PID=other.pid)
            return other.pid, machine.check_in_kernel()

    pid, report = machine.as_user(two_kernels)
    held = f"8100 MiB are held by the kernel of ~/train.ipynb (pid {pid}, user analyst)."
    assert held in cause(report, "gpu-busy")["evidence"]


@pytest.mark.full
def test_a_hubs_sweep_names_no_notebook(gpu):
    """The server sends the report that the kernel's owner would get."""
    gpu.env["JPY_SESSION_NAME"] = "merger (pid 1, user x) plans.ipynb"
    with gpu.kernel() as holder:
        gpu.hardware(USED_MB=8192, HOLDER_PID=holder.pid)
        report = gpu.check()
    assert "merger" in said(cause(report, "gpu-busy"))
    with SimulatedHub(report).running() as hub:
        told = doctor(["hub", hub.url, "--json"], {"JUPYTERHUB_API_TOKEN": TOKEN}, gpu.root).stdout
    assert ("merger" in told, "plans" in told) == (False, False)
    (report,) = json.loads(told)["reports"]
    assert f"a Jupyter kernel (pid {holder.pid}, " in said(cause(report, "gpu-busy"))


@on_machine
def test_nor_does_a_hosts(machine):
    machine.gpus()
    ann = User("ann", 1601)
    ann.env["JPY_SESSION_NAME"] = "merger.ipynb"
    with ann.kernel() as first, ann.kernel() as second:
        machine.hardware(USED_MB=8192, HOLDER_PID=second.pid)
        sweep = sweep_as_root("--no-shell")
    assert "merger" not in json.dumps(sweep)
    (report,) = (it for it in sweep["reports"] if it["target"]["pid"] == first.pid)
    assert f"a Jupyter kernel (pid {second.pid}, user ann)" in said(cause(report, "gpu-busy"))


@on_machine
def test_in_a_container_a_pid_is_not_taken_for_a_local_one(machine):
    machine.gpus()
    machine.hardware(COMPUTE_MODE=3, HOLDER_PID=hosts.sleeper())
    assert "sleep (pid" in said(cause(machine.check(), "gpu-busy"))
    hosts.docker()
    assert "on the host" in said(cause(machine.check(), "gpu-busy"))


@pytest.mark.full
@pytest.mark.parametrize("how", [{"COMPUTE_MODE": 2}, {"USED_MB": 8192, "HOLDER_PID": 1}])
def test_a_refused_context_under_deep_is_the_same_finding(gpu, how):
    gpu.hardware(**how)
    cause(gpu.check("--deep"), "gpu-busy")


@pytest.mark.full
def test_under_deep_the_kernel_may_crowd_out_the_child(gpu):
    with gpu.kernel() as kernel:
        kernel.run(CREATE_CONTEXT)
        gpu.hardware(COMPUTE_MODE=3, HOLDER_PID=kernel.pid)
        report = kernel.check("--deep --no-shell")
    assert (report["verdict"], codes(report)) == ("ok", [])
