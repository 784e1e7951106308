"""Advice that takes the place of a code's usual one, which is for NVIDIA's GPUs on Linux."""

from collections.abc import Sequence
from typing import NamedTuple

from ...model.codes import Code
from ...model.remedy import Command
from .surroundings import Maker, OperatingSystem


class Advice(NamedTuple):
    """It fits a log that has all of the system, the maker and the package that it names."""

    codes: Sequence[Code]
    text: str
    commands: Sequence[Command] = ()
    system: OperatingSystem | None = None
    maker: Maker | None = None
    package: str | None = None


_BUILD, _WORK = [Code.CPU_ONLY_BUILD], [Code.WORK_ON_CPU]
_NOT_LOADED = [Code.LIBRARY_MISSING, Code.LIBRARY_NOT_ON_PATH]
_NO_DRIVER = [Code.DRIVER_NOT_LOADED, Code.NO_GPU_HARDWARE, Code.DRIVER_VERSION_MISMATCH]
_NO_ACCESS = [Code.DEVICE_PERMISSION, Code.DEVICE_ACCESS_REVOKED, Code.DEVICES_HIDDEN]
_RESTART = "Then restart the kernel."
_WINDOWS, _WSL, _MAC = OperatingSystem.WINDOWS, OperatingSystem.WSL, OperatingSystem.MAC
_NO_CUDA_ON_A_MAC = (
    "A Mac has no CUDA, and no installation can add it. Use Apple's GPU where the package can: "
    'with PyTorch, write "mps" where the code has "cuda".'
)

# Where the library that did not load is the driver's own.
DRIVER_LIBRARY = {
    None: "That library comes with NVIDIA's driver, never from pip or conda. In a container, ask "
    "for the GPU (--gpus all) with `compute` in NVIDIA_DRIVER_CAPABILITIES. Elsewhere the driver "
    "is not installed, or its folder (under WSL2, /usr/lib/wsl/lib) is not on the kernel's path.",
    _WINDOWS: "That library comes with NVIDIA's driver, never from pip or conda. If the machine "
    "has an NVIDIA card, install its driver and restart Windows.",
    _WSL: "Under WSL2 that library comes from NVIDIA's driver for Windows, and appears in "
    "/usr/lib/wsl/lib. If it is there, put that folder on the kernel's LD_LIBRARY_PATH. If not, "
    "install the driver in Windows, never inside WSL.",
    _MAC: _NO_CUDA_ON_A_MAC,
}


def _swap(new: str, old: str) -> str:
    """The working package goes only once the other is at hand."""
    return (
        f"Fetch {new} with pip download. Then uninstall {old}, which owns the same files, and "
        "install what you fetched."
    )


_GPU_BUILDS = {
    "torch": "Install PyTorch's CUDA build, from PyTorch's own package index, into the kernel's "
    "environment. Give pip --force-reinstall, or it keeps the CPU build.",
    "torchvision": "Install torch and torchvision in one command, with --force-reinstall, from the "
    "same CUDA index of PyTorch's.",
    "tensorflow": 'Install "tensorflow[and-cuda]" into the kernel\'s own environment, in place of '
    "tensorflow-cpu or conda's CPU build. On ARM no wheel of it has CUDA, so use a container that "
    "has it.",
    "jax": 'Install "jax[cuda12]" or "jax[cuda13]", for the CUDA that nvidia-smi shows, into the '
    "kernel's own environment. If JAX was only imported by another package, and you do not use "
    "it, ignore this.",
    "xgboost": _swap('xgboost ("xgboost<3.3" unless nvidia-smi shows CUDA 13)', "xgboost-cpu"),
    "lightgbm": 'The wheel of LightGBM has no CUDA code. Try device="gpu", which uses OpenCL, or '
    "compile LightGBM with USE_CUDA, which needs nvcc and NCCL.",
    "faiss": _swap('"faiss-gpu>=1.14"', "faiss-cpu"),
    "cv2": "The opencv-python wheels have no CUDA code. Compile OpenCV with WITH_CUDA and its "
    "contrib modules, and install that in their place.",
    "llama_cpp": 'Install llama-cpp-python again with CMAKE_ARGS="-DGGML_CUDA=on" set, and with '
    "--force-reinstall --no-cache-dir, or pip reuses its CPU build.",
    "paddle": _swap("paddlepaddle-gpu from PaddlePaddle's own package index", "paddlepaddle"),
    "bitsandbytes": "bitsandbytes follows PyTorch, so first see that PyTorch has the GPU. If it "
    "has, upgrade bitsandbytes.",
}
_ARGUMENTS = {
    "llama_cpp": "Pass n_gpu_layers=-1 (-ngl 99 on the command line): llama-cpp-python puts no "
    "layer on the GPU by default.",
    "whisper": 'Pass device="cuda" to whisper.load_model.',
    "transformers": "Pass device=0 to the pipeline.",
    "lightning": 'Pass accelerator="gpu" to the Trainer.',
    "onnxruntime": 'Pass providers=["CUDAExecutionProvider"] to the session.',
}
# For a message that says where the work ran, and not why.
IF_ASKED_ALREADY = (
    "If the code does that already, the package finds no GPU or was built without GPU support."
)

# The first that fits is given.
ADVICE = [
    Advice([*_BUILD, *_NO_DRIVER, Code.WRONG_GPU_VENDOR], _NO_CUDA_ON_A_MAC, system=_MAC),
    Advice(_WORK, 'Tell the package to use Apple\'s GPU: "mps" with PyTorch.', system=_MAC),
    Advice(
        [*_NOT_LOADED, Code.LIBRARY_SHADOWED],
        "Install that package again, in its build for macOS, which has no CUDA.",
        system=_MAC,
    ),
    Advice(
        [Code.GPU_BUSY],
        "Use smaller batches or a smaller model, and close other programs: Apple's GPU shares the "
        "machine's memory.",
        maker=Maker.APPLE,
    ),
    Advice(_BUILD, "Install the package's arm64 build, with an arm64 Python.", maker=Maker.APPLE),
    Advice(
        [*_BUILD, Code.WRONG_GPU_VENDOR],
        "CUDA is only for NVIDIA's GPUs. Install the package's ROCm build for an AMD GPU. "
        + _RESTART,
        maker=Maker.AMD,
    ),
    Advice(
        [*_BUILD, Code.WRONG_GPU_VENDOR],
        "CUDA is only for NVIDIA's GPUs. Install the package's XPU build for an Intel GPU, and "
        'write "xpu" where the code has "cuda".',
        maker=Maker.INTEL,
    ),
    Advice(
        [Code.GPU_ARCHITECTURE_UNSUPPORTED],
        "Install a ROCm build that has code for this GPU, whose gfx number rocminfo shows. On "
        "Linux, if the same code works in a terminal, see whether HSA_OVERRIDE_GFX_VERSION is set "
        "there, and give the kernel the same value.",
        maker=Maker.AMD,
    ),
    Advice(
        _NO_DRIVER,
        "In a container, pass in /dev/kfd and /dev/dri with --device. Otherwise an admin must "
        "install or load the amdgpu module. Under WSL2 the driver is the one in Windows.",
        maker=Maker.AMD,
    ),
    Advice(
        [*_NOT_LOADED, Code.LIBRARY_WRONG_VERSION],
        "Install the release of ROCm that the package was built for, and put its library folder "
        "on the kernel's search path.",
        maker=Maker.AMD,
    ),
    *(
        Advice(
            [Code.GPU_BUSY],
            "Shut down the other kernels that hold the GPU. If this program is the only one, it "
            "needs smaller batches or a smaller model.",
            maker=maker,
        )
        for maker in (Maker.AMD, Maker.INTEL)
    ),
    Advice(
        [*_BUILD, Code.UNEXPLAINED],
        "TensorFlow 2.10 was the last release with GPU support on Windows itself. Run a later one "
        "under WSL2, or install 2.10 with CUDA 11.2 and cuDNN 8.1.",
        system=_WINDOWS,
        package="tensorflow",
    ),
    Advice(
        [*_BUILD, Code.UNEXPLAINED],
        "JAX has no CUDA build for Windows itself. Run it under WSL2.",
        system=_WINDOWS,
        package="jax",
    ),
    Advice(
        _BUILD,
        "On Windows, a plain pip install of PyTorch gives the CPU build. Install the CUDA build "
        f"from PyTorch's own package index, with --force-reinstall. {_RESTART}",
        system=_WINDOWS,
        package="torch",
    ),
    Advice(
        _NOT_LOADED,
        "PyTorch brings its own CUDA, so what is missing is mostly the Microsoft Visual C++ "
        "Redistributable: install the latest. If that does not help, install PyTorch again.",
        system=_WINDOWS,
        package="torch",
    ),
    Advice(
        _NOT_LOADED,
        "Windows may name the DLL that was asked for when one that it needs is missing. Install "
        "the CUDA and cuDNN versions that the package was built for, and the Microsoft Visual C++ "
        "Redistributable. Put their bin folders on PATH and start Jupyter again, or name them to "
        "os.add_dll_directory before the import.",
        system=_WINDOWS,
    ),
    Advice(
        [Code.LIBRARY_SHADOWED],
        "Take the folder with the other copy, often a CUDA toolkit's bin, off PATH, and start "
        "Jupyter again. If another package loaded that copy, import your own package first.",
        system=_WINDOWS,
    ),
    Advice(
        [*_NO_DRIVER, *_NO_ACCESS, Code.GPU_FAULT],
        "See whether Device Manager lists an NVIDIA card without a warning sign. Install its "
        "driver again, and restart Windows.",
        system=_WINDOWS,
    ),
    Advice(
        [*_NO_DRIVER, *_NO_ACCESS],
        "Under WSL2 the driver is the one in Windows: update it there, and remove any NVIDIA "
        "driver that was installed inside WSL. Then run this in Windows:",
        [Command.WSL_UPDATE, Command.WSL_SHUTDOWN],
        system=_WSL,
    ),
    Advice(
        [Code.DRIVER_TOO_OLD],
        "Update NVIDIA's driver in Windows, never inside WSL, or install a build for the CUDA "
        "version that nvidia-smi shows.",
        system=_WSL,
    ),
    Advice(
        _NOT_LOADED,
        "CTranslate2 does not look in the folders of pip's NVIDIA packages. Install that library "
        "in the version that its name has, and put its folder on LD_LIBRARY_PATH before the "
        "kernel starts.",
        package="ctranslate2",
    ),
    *(Advice(_BUILD, f"{text} {_RESTART}", package=name) for name, text in _GPU_BUILDS.items()),
    *(Advice(_WORK, text, package=name) for name, text in _ARGUMENTS.items()),
]

# The causes that can be at all, where that is not every one.
_ANYWHERE = (Code.CPU_ONLY_BUILD, Code.DIFFERENT_INTERPRETER, Code.FRAMEWORK_FORCED_CPU)
_ANYWHERE_TOO = (Code.PACKAGE_CONFLICT, Code.GPU_BUSY, Code.GPU_ARCHITECTURE_UNSUPPORTED)
CAUSES_WITHOUT_CUDA = {*_ANYWHERE, *_ANYWHERE_TOO}
CAUSES_ON_WINDOWS = CAUSES_WITHOUT_CUDA | {
    Code.NO_GPU_HARDWARE,
    Code.GPU_FAULT,
    Code.DEVICES_MASKED,
    Code.DRIVER_TOO_OLD,
    Code.LIBRARY_SHADOWED,
    Code.LIBRARY_BROKEN,
    Code.LIBRARY_NOT_ON_PATH,
    Code.LIBRARY_WRONG_VERSION,
    Code.LIBRARY_MISSING,
    Code.COMPILER_NOT_FOUND,
}
