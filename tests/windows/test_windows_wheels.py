"""Real wheels for Windows, under Wine. Where a package starts there, it has the last word."""

import shutil

import pytest
from support import wine
from support.device_code import fatbin
from support.dlls import dll, in_windows_words, stand_ins
from support.kernels import assert_no_alarm, errors
from support.libraries import write

pytestmark = [pytest.mark.full, pytest.mark.system, pytest.mark.wheels]

TOOLKITS = "Program Files/NVIDIA GPU Computing Toolkit/CUDA"
CUDA_11 = "cublas64_11 cublasLt64_11 cufft64_10 curand64_10 cusolver64_11 cusparse64_11"
CUDNN_8 = ["cudnn64_8.dll", "cudnn_ops_infer64_8.dll", "cudnn_cnn_infer64_8.dll"]


@pytest.fixture
def machine(windows):
    windows.add_driver()
    return windows


def installed(machine, *words):
    site = wine.wheels(*words)
    machine.add_to_path(site)
    return site


def cuda_11(machine, users=()):
    """NVIDIA's own runtime, and stand-ins for the 3 GB of the others."""
    names = [f"{stem}.dll" for stem in CUDA_11.split()] + CUDNN_8
    folder = stand_ins(machine.drive / TOOLKITS / "v11.8/bin", names, users)
    runtime = wine.wheels("nvidia-cuda-runtime-cu11==11.8.89") / "nvidia/cuda_runtime/bin"
    shutil.copy(runtime / "cudart64_110.dll", folder)
    return machine.path(folder)


def test_tensorflow_2_10_gets_its_gpu_only_after_fix_and_until_undo(machine):
    # A later h5py calls feholdexcept, which Wine 8 lacks.
    installed(machine, "tensorflow==2.10.1", "numpy<2", "h5py==3.7.0")
    spec = machine.kernelspec("ml")
    before = spec.read_bytes()

    def gpus():
        with machine.kernel("ml") as kernel:
            return kernel.run(
                "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
            )

    report = machine.check("--kernel=ml")
    assert errors(report) == ["library-missing"]
    assert "cudatoolkit=11.2 cudnn=8" in in_windows_words(report)
    toolkit = cuda_11(machine)
    report = machine.check("--kernel=ml")
    assert errors(report) == ["library-not-on-path"]
    assert toolkit in in_windows_words(report)
    assert gpus() == "0"
    done = machine.doctor("fix", "--kernel=ml", "--yes", "--timeout=240")
    assert done.returncode == 0, done.stdout + done.stderr
    assert gpus() == "1"
    assert machine.doctor("undo", "--yes").returncode == 0
    assert spec.read_bytes() == before
    assert gpus() == "0"


def test_a_later_tensorflow_is_sent_to_wsl2(machine):
    installed(machine, "tensorflow==2.11.0", "tensorflow-intel==2.11.0", "--no-deps")
    report = machine.check("--framework=tensorflow")
    assert errors(report) == ["cpu-only-build"]
    assert all(word in in_windows_words(report) for word in ("WSL2", "tensorflow<2.11", "numpy<2"))


_SESSION = """
import ctypes, onnxruntime
from onnxruntime.datasets import get_example
try:
    onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=["CUDAExecutionProvider"])
except Exception:
    pass  # the stand-ins compute nothing
print(bool(ctypes.windll.kernel32.GetModuleHandleW("onnxruntime_providers_cuda.dll")))
"""


def test_onnx_runtime_takes_path_and_no_added_folder(machine):
    site = installed(machine, "onnxruntime-gpu==1.18.0", "numpy<2")
    toolkit = cuda_11(machine, [site / "onnxruntime/capi/onnxruntime_providers_cuda.dll"])
    with machine.kernel() as kernel:
        kernel.run(f"import os; os.add_dll_directory({toolkit!r})")
        assert kernel.run(_SESSION).endswith("False")
        report = kernel.check()
        assert errors(report) == ["library-not-on-path"]
        assert f"{toolkit} added to PATH" in report["findings"][0]["proof"]
        in_windows_words(report)
    with machine.kernel() as kernel:
        kernel.run(f"import os; os.environ['PATH'] += {';' + toolkit!r}")
        assert_no_alarm(kernel.check("--framework onnxruntime"))
        assert kernel.run(_SESSION).endswith("True")


def test_cupy_13_takes_cuda_path_and_not_path(machine):
    installed(machine, "cupy-cuda12x==13.3.0", "numpy<2")
    home = machine.drive / TOOLKITS / "v12.6"
    dll(home / "bin/nvrtc64_120_0.dll", offers=["nvrtcVersion"])
    use = "from cupy_backends.cuda.libs import nvrtc; import cupy; nvrtc.getVersion()"
    on_path, named = {"WINEPATH": machine.path(home / "bin")}, {"CUDA_PATH": machine.path(home)}
    assert "nvrtc64_120_0.dll" in machine.run(wine.PYTHON, "-c", use, env=on_path).stderr
    report = machine.check(env=on_path)
    assert errors(report) == ["library-not-on-path"]
    assert f"CUDA_PATH set to '{named['CUDA_PATH']}'" in report["findings"][0]["proof"]
    in_windows_words(report)
    machine.python(use, env=named)
    assert_no_alarm(machine.check(env=named))


def test_ctranslate2_opens_cublas_and_for_speech_the_parts_of_cudnn(machine):
    installed(machine, "ctranslate2==4.6.0", "--no-deps")
    report = machine.check("--framework=ctranslate2")
    assert errors(report) == ["library-missing"]
    assert "nvidia-cublas-cu12" in in_windows_words(report)
    home = dll(machine.drive / TOOLKITS / "v12.6/bin/cublas64_12.dll").parents[1]
    named = {"CUDA_PATH": machine.path(home)}
    assert_no_alarm(machine.check("--framework=ctranslate2", env=named))
    write(machine.site / "faster_whisper/__init__.py", "")
    report = machine.check("--framework=ctranslate2", env=named)
    assert errors(report) == ["library-missing"]
    assert "nvidia-cudnn-cu12==9.*" in in_windows_words(report)


def test_xgboost_needs_only_the_driver_and_microsofts_openmp(machine):
    installed(machine, "xgboost==3.2.0", "--no-deps")
    assert_no_alarm(machine.check("--framework=xgboost"))
    for folder in (machine.system, machine.drive / "Python", machine.drive / "Python/Library/bin"):
        (folder / "vcomp140.dll").unlink(missing_ok=True)
    report = machine.check("--framework=xgboost")
    assert errors(report) == ["library-missing"]
    assert "Visual C++ Redistributable" in in_windows_words(report)


def test_a_cuda_build_of_pytorch_has_its_libraries_in_its_own_folder(machine):
    """Laid out as its source and its __init__.py have it."""
    root, cuda = machine.site / "torch", ["cublas64_12.dll", "cudart64_12.dll", "cudnn64_9.dll"]
    write(root / "__init__.py", "")
    write(root / "version.py", "__version__ = '2.5.1+cu124'\ncuda = '12.4'\nhip = None\n")
    own = stand_ins(root / "lib", [*cuda, "cudnn_graph64_9.dll", "cudnn_ops64_9.dll", "c10.dll"])
    dll(own / "torch_cuda.dll", ["c10.dll", *cuda], delays=["nvcuda.dll"], code=fatbin("sm_75"))
    dll(
        own / "torch_python.dll", ["torch_cuda.dll", "python310.dll"], text=b"\0sm_50 sm_75 sm_80\0"
    )
    write(machine.drive / "other" / cuda[0], "not the one that it takes")
    assert_no_alarm(machine.check(env={"WINEPATH": r"C:\other"}))
    dll(own / "fbgemm.dll", ["libomp140.x86_64.dll"])  # as in 2.4.0
    report = machine.check()
    assert errors(report) == ["library-missing"]
    assert "libomp140.x86_64.dll" in in_windows_words(report)
