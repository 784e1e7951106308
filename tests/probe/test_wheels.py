"""The doctor against each real wheel's own count of GPUs, on private machines."""

import functools
import inspect
import shutil
import subprocess
from pathlib import Path

import pytest
from support import libraries, wheels
from support.kernels import codes, errors, said
from support.machine import SYSTEM_LIB, run_on_machine

import jupyter_gpu_doctor
from jupyter_gpu_doctor.probe.packages import named

pytestmark = [pytest.mark.full, pytest.mark.wheels, pytest.mark.root]

TOOLKIT = Path("/opt/toolkit/lib")
COUNTS = {
    "tensorflow": "import tensorflow as tf; n = len(tf.config.list_physical_devices('GPU'))",
    "tensorflow-1": "from tensorflow.python.client.device_lib import list_local_devices as found\n"
    "n = sum(device.device_type == 'GPU' for device in found())",
    "torch": "import torch; n = torch.cuda.is_available() and torch.cuda.device_count()",
    "jax": "import jax; n = sum(device.platform == 'gpu' for device in jax.devices())",
    "cupy": "import cupy; n = cupy.cuda.runtime.getDeviceCount()",
    "numba": "from numba import cuda; n = len(cuda.gpus)",
    # It has no count, and names its CUDA provider even with no driver. A session tells.
    "onnxruntime": named("onnxruntime").smoke_test.partition("session.disable")[0] + "n = 1",
}
CUDA_10_0 = [f"libcu{name}.so.10.0" for name in ("dart", "blas", "fft", "rand", "solver", "sparse")]
CUDA_11 = [
    "libcudart.so.11.0",
    "libcublas.so.11",
    "libcufft.so.10",
    "libcurand.so.10",
    "libcusparse.so.11",
]


def with_wheel(*names):
    """Run a test of (machine, environment, ...) with these, the first as the kernel's."""

    def decorate(test):
        @functools.wraps(test)
        def wrapper():
            found = [wheels.environment(name) for name in names]

            def work(machine):
                machine.python = found[0].python
                machine.kernelspec()
                test(machine, *found)

            run_on_machine(work, [folder for each in found for folder in each.folders])

        wrapper.__signature__ = inspect.Signature()
        return wrapper

    return decorate


def python(machine, code):
    scope = "step = print\ndef expect(what, result, wanted): assert abs(result - wanted) < 1, what"
    command = [machine.python, "-c", f"{scope}\n{code}"]
    env = {name: str(value) for name, value in machine.env.items()}
    return subprocess.run(command, env=env, cwd="/tmp", capture_output=True, text=True)


def agree(machine, framework, gpus, cause=None):
    """The wheel counts this many, and the doctor says the same, for this reason."""
    done = python(machine, COUNTS[framework] + "\nprint('counted', int(n))")
    counted = int(done.stdout.partition("counted")[2] or 0)
    assert counted == gpus, done.stderr[-3000:]
    report = machine.check("--no-shell")
    assert errors(report)[:1] == ([cause] if cause else []), said(report["findings"])
    assert (len(report["kernel"]["gpus"]) if report["verdict"] == "ok" else 0) == gpus
    return report


def each_is_needed(machine, framework, paths):
    paths = list(paths)
    assert paths
    for path in paths:
        aside = path.rename(path.with_name("aside"))
        machine.ldconfig()
        done, report = (
            python(machine, COUNTS[framework] + "\nassert n"),
            machine.check("--no-shell"),
        )
        assert done.returncode, f"it does without {path.name}"
        assert path.name.partition(".so")[0] in said(report["findings"][0]), path
        assert report["verdict"] == "broken"
        aside.rename(path)
    machine.ldconfig()


def smoke_test(machine, framework, *replacements):
    source = named(framework).smoke_test
    for old, new in replacements:
        assert old in source
        source = source.replace(old, new)
    return python(machine, source)


def in_kernel(machine, *cells):
    source = Path(jupyter_gpu_doctor.__file__).parent
    shutil.copytree(source, Path("/opt/doctor", source.name), dirs_exist_ok=True)
    machine.env["PYTHONPATH"] = "/opt/doctor"
    return machine.check_in_kernel("%load_ext jupyter_gpu_doctor", *cells, flags="--no-shell")


@with_wheel("tensorflow-1.13")
def test_tensorflow_1_13(machine, environment):
    machine.gpus(2, version="418.39")
    users = [environment.site / "tensorflow/libtensorflow_framework.so"]
    users.append(environment.site / "tensorflow/python/_pywrap_tensorflow_internal.so")
    wheels.stand_ins(TOOLKIT, [*CUDA_10_0, "libcudnn.so.7"], users, runtime=10000)
    agree(machine, "tensorflow-1", 0, "library-missing")
    machine.env["LD_LIBRARY_PATH"] = TOOLKIT
    agree(machine, "tensorflow-1", 2)
    libraries.library("/opt/old", "libcudnn.so.7")
    machine.env["LD_LIBRARY_PATH"] = f"/opt/old:{TOOLKIT}"
    agree(machine, "tensorflow-1", 0, "library-shadowed")
    machine.env["LD_LIBRARY_PATH"] = TOOLKIT
    machine.hardware(CC=30)
    agree(machine, "tensorflow-1", 0, "gpu-architecture-unsupported")


@with_wheel("tensorflow-2.4")
def test_tensorflow_2_4(machine, environment):
    machine.gpus(version="460.32.03")
    needed = [*CUDA_11, "libcublasLt.so.11", "libcusolver.so.10", "libcudnn.so.8"]
    libraries.toolkit("/usr/local/cuda-11.0/lib64", needed)
    agree(machine, "tensorflow", 0, "library-not-on-path")
    machine.ldconfig("/usr/local/cuda-11.0/lib64")
    assert not agree(machine, "tensorflow", 1)["findings"]
    each_is_needed(machine, "tensorflow", Path("/usr/local/cuda-11.0/lib64").glob("libcu[rb]*.1"))


def tensorflow_wheels(environment):
    for wheel, soname in zip(
        ("cuda_runtime", "cublas", "cublas", "cufft", "cusolver", "cusparse", "cudnn"),
        libraries.CUDA_12,
        strict=True,
    ):
        libraries.library(environment.site / "nvidia" / wheel / "lib", soname)


@with_wheel("tensorflow-2.22")
def test_tensorflow_2_22(machine, environment):
    machine.gpus(2)
    agree(machine, "tensorflow", 0, "library-missing")
    assert "lists no GPU" in smoke_test(machine, "tensorflow").stderr
    on_cpu = [('"/GPU:0"', '"/CPU:0"'), ('"GPU"', '"CPU"')]
    assert smoke_test(machine, "tensorflow", *on_cpu).returncode == 0
    tensorflow_wheels(environment)
    assert codes(agree(machine, "tensorflow", 2)) == ["compiler-not-found"]
    each_is_needed(machine, "tensorflow", Path(SYSTEM_LIB).glob("libnvidia-ml.so.580*"))


@with_wheel("tensorflow-2.22")
def test_what_a_kernel_with_tensorflow_remembers(machine, environment):
    machine.gpus()
    tensorflow_wheels(environment)
    look = "import tensorflow as tf; tf.config.list_physical_devices()"
    assert in_kernel(machine, look)["verdict"] == "ok"
    report = in_kernel(machine, look, "tf.config.set_visible_devices([], 'GPU')")
    assert errors(report) == ["framework-forced-cpu"]
    loaded = "import ctypes, os, tensorflow as tf; ctypes.CDLL('libcuda.so.1')"
    assert in_kernel(machine, loaded)["verdict"] == "ok"
    masked = ["%env CUDA_VISIBLE_DEVICES=", loaded, "assert not tf.test.is_gpu_available()"]
    report = in_kernel(machine, *masked, "del os.environ['CUDA_VISIBLE_DEVICES']")
    assert errors(report) == ["restart-needed"]
    cudnn = environment.site / "nvidia/cudnn/lib"
    cudnn.chmod(0o777)
    late = f"import os; os.rename('{cudnn}/late', '{cudnn}/libcudnn.so.9')"
    (cudnn / "libcudnn.so.9").rename(cudnn / "late")
    assert errors(in_kernel(machine, look, late)) == ["restart-needed"]


@with_wheel("torch-2.14")
def test_pytorch(machine, environment):
    machine.gpus(2)
    wheels.simulated_runtime(environment.site / "nvidia/cu13/lib")
    assert not agree(machine, "torch", 2)["findings"]
    on_cpu = [('"cuda"', '"cpu"'), ("torch.cuda.init()", "")]
    assert smoke_test(machine, "torch", *on_cpu).returncode == 0
    each_is_needed(machine, "torch", [environment.site / "nvidia/cudnn/lib/libcudnn.so.9"])

    # It counts a GPU that it has no code for, so compare the lists.
    machine.hardware(CC=61)
    finding = machine.check("--no-shell")["findings"][0]
    own = python(machine, "import torch; print(*torch.cuda.get_arch_list(), sep=', ')").stdout
    assert (finding["code"], finding["severity"]) == ("gpu-architecture-unsupported", "error")
    assert (
        finding["evidence"][0].replace(" and", ",")
        == f"The build has code for these generations of GPU: {own.strip()}."
    )


@with_wheel("torch-2.14")
def test_pytorch_on_an_older_driver(machine, environment):
    machine.gpus(version="535.183.01")
    wheels.simulated_runtime(environment.site / "nvidia/cu13/lib")
    agree(machine, "torch", 0, "driver-too-old")
    assert "too old" in smoke_test(machine, "torch").stderr


def jax_with_wheels(machine, environment, torch):
    """It reads the version of each library, so it gets NVIDIA's own, from PyTorch's wheels."""
    machine.gpus(2)
    wheels.simulated_runtime(torch.site / "nvidia/cu13/lib")
    (environment.site / "nvidia").symlink_to(torch.site / "nvidia")


@with_wheel("jax-0.12", "torch-2.14")
def test_jax(machine, environment, torch):
    jax_with_wheels(machine, environment, torch)
    agree(machine, "jax", 2)
    needed = [torch.site / "nvidia/cudnn/lib/libcudnn.so.9"]
    each_is_needed(machine, "jax", [*needed, *Path(SYSTEM_LIB).glob("libnvidia-ml.so.580*")])
    machine.env["JAX_PLATFORMS"] = "cpu"
    assert agree(machine, "jax", 0, "framework-forced-cpu")["findings"][0]["proven"]
    assert smoke_test(machine, "jax").returncode == 1
    assert smoke_test(machine, "jax", ('"gpu"', '"cpu"')).returncode == 0


@with_wheel("jax-0.12", "torch-2.14")
def test_what_a_kernel_with_jax_remembers(machine, environment, torch):
    jax_with_wheels(machine, environment, torch)
    too_late = ["import jax", "%env JAX_PLATFORMS=cpu", "assert jax.default_backend() == 'gpu'"]
    assert in_kernel(machine, *too_late)["verdict"] == "ok"
    for option in ("jax_platforms", "jax_platform_name", "jax_default_device"):
        report = in_kernel(machine, f"import jax; jax.config.update('{option}', 'cpu')")
        assert errors(report) == ["framework-forced-cpu"]
        assert option in report["findings"][0]["title"]
    masked = ["%env CUDA_VISIBLE_DEVICES=", "import jax; assert jax.default_backend() == 'cpu'"]
    report = in_kernel(machine, *masked, "import os; del os.environ['CUDA_VISIBLE_DEVICES']")
    assert set(errors(report)) == {"restart-needed"}


@with_wheel("cupy-12")
def test_cupy_12(machine, environment):
    machine.gpus(2)
    users = list(environment.site.glob("cupy*/**/*.so"))
    needed = [*CUDA_11, "libcusolver.so.11", "libnvrtc.so.11.2"]
    wheels.stand_ins(TOOLKIT, needed, users, runtime=11080)
    machine.ldconfig(TOOLKIT)
    agree(machine, "cupy", 2)
    each_is_needed(machine, "cupy", [TOOLKIT / "libcusolver.so.11", TOOLKIT / "libcurand.so.10"])


@with_wheel("cupy-14")
def test_cupy_14(machine, environment):
    """Its runtime is built in, and stops at the driver's private tables, once cuInit has passed."""

    def compare(error, causes):
        assert error in python(machine, COUNTS["cupy"]).stderr
        assert errors(machine.check("--no-shell")) == causes

    machine.gpus()
    compare("cudaErrorNotSupported", [])
    machine.env["CUDA_VISIBLE_DEVICES"] = ""
    compare("cudaErrorNoDevice", ["devices-masked"])


def numba_on_both_machines(machine):
    agree(machine, "numba", 2)
    assert python(machine, "from numba import cuda; assert cuda.is_available()").returncode == 1
    assert "NVVM" in machine.check("--no-shell")["findings"][0]["title"]
    machine.env["NUMBA_DISABLE_CUDA"] = "1"
    agree(machine, "numba", 0, "framework-forced-cpu")
    del machine.env["NUMBA_DISABLE_CUDA"]


@with_wheel("numba-0.68")
def test_numba(machine, environment):
    machine.gpus(2)
    numba_on_both_machines(machine)
    stubs = libraries.stub_driver("/usr/local/cuda/lib64/stubs")
    (stubs / "libcuda.so.1").unlink()  # as the toolkit has it, so that only Numba finds the stub
    machine.env["LD_LIBRARY_PATH"] = stubs
    assert agree(machine, "numba", 0, "driver-stub")["findings"][0]["proven"]


@with_wheel("numba-cuda-0.30")
def test_numba_cuda(machine, environment):
    machine.gpus(2)
    agree(machine, "numba", 0, "library-missing")
    wheels.simulated_runtime(environment.site / "nvidia/cu13/lib")
    numba_on_both_machines(machine)
    machine.env["NUMBA_ENABLE_CUDASIM"] = "1"
    assert "simulator" in smoke_test(machine, "numba").stderr
    assert smoke_test(machine, "numba", ("if config.ENABLE_CUDASIM", "if False")).returncode == 0


@with_wheel("numba-0.68")
def test_what_a_kernel_with_numba_remembers(machine, environment):
    machine.gpus()
    use = "from numba import cuda; cuda.is_available()"
    assert in_kernel(machine, use)["verdict"] == "ok"
    for option in ("DISABLE_CUDA", "ENABLE_CUDASIM"):
        report = in_kernel(machine, f"import numba; numba.config.{option} = 1", use)
        assert errors(report) == ["framework-forced-cpu"]


def onnxruntime_libraries(machine, environment):
    machine.gpus()
    users = [environment.site / "onnxruntime/capi/libonnxruntime_providers_cuda.so"]
    needed = ["libcudart.so.13", "libcublas.so.13", "libcublasLt.so.13", "libcurand.so.10"]
    machine.ldconfig(wheels.stand_ins(TOOLKIT, needed, users, runtime=13000))


@with_wheel("onnxruntime-1.32")
def test_onnxruntime(machine, environment):
    onnxruntime_libraries(machine, environment)
    agree(machine, "onnxruntime", 1)
    each_is_needed(machine, "onnxruntime", [TOOLKIT / "libcublasLt.so.13"])
    assert smoke_test(machine, "onnxruntime", ("CUDAExecution", "CPUExecution")).returncode == 0


@with_wheel("onnxruntime-both")
def test_onnxruntime_over_onnxruntime_gpu(machine, environment):
    onnxruntime_libraries(machine, environment)
    report = agree(machine, "onnxruntime", 0, "package-conflict")
    assert report["findings"][0]["title"].startswith("onnxruntime 1.32.0 has overwritten")
    subprocess.run([machine.python, "-m", "pip", "uninstall", "-qy", "onnxruntime"], check=True)
    report = agree(machine, "onnxruntime", 0, "package-conflict")
    assert "its files are gone" in report["findings"][0]["title"]
