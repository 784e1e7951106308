"""AMD's real runtime, which has no card here, and real ROCm wheels on the simulated one."""

import re
import subprocess
import sys

import pytest
from support import hosts, makers, wheels
from support.hosts import cause
from support.kernels import assert_no_alarm, errors, said
from support.logs import read
from support.machine import run_on_machine

pytestmark = [pytest.mark.full, pytest.mark.system]
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
ASK_HIP = """import ctypes, sys
hip, count = ctypes.CDLL(sys.argv[1]), ctypes.c_int(-1)
hip.hipGetErrorName.restype = ctypes.c_char_p
status = hip.hipInit(0)
print(status, hip.hipGetErrorName(status), hip.hipGetDeviceCount(ctypes.byref(count)), count.value)
"""
LIST_ERRORS = """import ctypes, sys
hip = ctypes.CDLL(sys.argv[1])
hip.hipGetErrorName.restype = hip.hipGetErrorString.restype = ctypes.c_char_p
for status in range(1, 1000):
    print(f"{hip.hipGetErrorName(status).decode()}: {hip.hipGetErrorString(status).decode()}")
"""


@pytest.mark.root
def test_with_no_card_the_simulation_answers_as_the_real_runtime_does():
    real = makers.real_runtime()

    def answers(machine):
        paths = (folder / makers.HIP for folder in (real / "lib", makers.hip("/tmp/simulated")))
        return [subprocess.check_output([sys.executable, "-c", ASK_HIP, path]) for path in paths]

    assert run_on_machine(answers, [real]) == [b"100 b'hipErrorNoDevice' 100 0\n"] * 2


@pytest.mark.root
def test_the_real_runtime_without_a_card_a_driver_or_a_containers_devices():
    real = makers.real_runtime()

    def work(machine):
        makers.rocm_torch(makers.site_of(machine), own_hip=False)
        machine.env["LD_LIBRARY_PATH"] = real / "lib"
        assert errors(machine.check()) == ["no-gpu-hardware"]
        makers.pci(3, "0x1002", makers.RADEON)
        report = machine.check_in_kernel("import torch; assert not torch.cuda.device_count()")
        assert "hipErrorNoDevice" in said(cause(report, "driver-not-loaded"))
        assert str(real / "lib") in said(report["comparison"])
        hosts.docker()
        makers.pci(4, "0x1002", makers.RADEON, "amdgpu")
        cause(machine.check(), "container-without-gpu")

    run_on_machine(work, [real])


def test_none_of_the_real_runtimes_errors_gets_advice_for_nvidias_gpus():
    command = [sys.executable, "-c", LIST_ERRORS, makers.real_runtime() / "lib" / makers.HIP]
    known = set(subprocess.check_output(command, text=True).splitlines())
    assert len(known) > 60
    for line in [*known, *(f"RuntimeError: HIP error: {it.partition(': ')[2]}" for it in known)]:
        report = read(line)
        assert report["verdict"] == "broken", line
        assert not re.search(r"(?i)nvidia|cuda\b", said(report["findings"][0]["fix"])), line


def on_a_radeon(name, work, model=makers.RADEON):
    """With that environment's Python, and the libraries that its files link in /apps/rocm/lib."""
    environment = wheels.environment(name)

    def prepared(machine):
        makers.amd_gpus(model)
        machine.python = environment.python
        users = [
            path for top in ("cupy*", "jax_*") for path in environment.site.glob(f"{top}/**/*.so")
        ]
        work(machine, makers.stand_ins("/apps/rocm/lib", users))

    run_on_machine(prepared, environment.folders)


@pytest.mark.root
@pytest.mark.wheels
def test_cupys_real_wheel_fails_and_works_where_the_doctor_says_so():
    def work(machine, folder):
        def counted():
            code = "import cupy; print(cupy.cuda.runtime.getDeviceCount())"
            env = {name: str(value) for name, value in machine.env.items()}
            return subprocess.run([machine.python, "-c", code], env=env, capture_output=True).stdout

        machine.bashrc(f"export LD_LIBRARY_PATH={folder}")
        assert (cause(machine.check(), "library-not-on-path")["proven"], counted()) == (True, b"")
        machine.env["LD_LIBRARY_PATH"] = folder
        assert_no_alarm(machine.check())
        assert counted() == b"1\n"
        (folder / "librocfft.so.0").unlink()
        assert "ROCm 7" in cause(machine.check(), "library-missing")["fix"]["text"]
        assert counted() == b""

    on_a_radeon("cupy-rocm", work)


@pytest.mark.root
@pytest.mark.wheels
def test_jaxs_real_plugin_needs_its_libraries_and_code_for_the_card():
    def work(machine, folder):
        machine.bashrc(f"export LD_LIBRARY_PATH={folder}")
        assert "libMIOpen.so.1" in said(cause(machine.check(), "library-not-on-path"))
        machine.env["LD_LIBRARY_PATH"] = folder
        finding = cause(machine.check(), "gpu-architecture-unsupported")
        assert "gfx942" in said(finding["evidence"])
        machine.bashrc(f"export {OVERRIDE}=9.0.0")
        assert cause(machine.check(), "gpu-architecture-unsupported")["proven"]
        machine.env[OVERRIDE] = "9.0.0"
        assert_no_alarm(machine.check())

    on_a_radeon("jax-rocm", work, makers.RENOIR)


@pytest.mark.wheels
@pytest.mark.parametrize("name", ["cupy-rocm", "jax-rocm"])
def test_a_real_wheel_beside_nvidias_driver(gpu, name):
    gpu.python = wheels.environment(name).python
    assert errors(gpu.check()) == ["wrong-gpu-vendor"]
