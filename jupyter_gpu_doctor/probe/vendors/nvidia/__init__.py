"""NVIDIA's catalogue: its libraries, variables, statuses and folders."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from ..vendor import DeviceCode, Family, Folders, HostInspection, Monitor, Status, Vendor
from . import builds, cuda, host

if TYPE_CHECKING:
    from mmap import mmap

    from ....model.facts import Listing, ObserveRequest

_ON_WINDOWS = sys.platform == "win32"
DRIVER_DLLS = ("nvcuda.dll", "nvml.dll")
DRIVER_SONAMES = ("libcuda.so.1", "libnvidia-ml.so.1")
DRIVER, NVML = DRIVER_DLLS if _ON_WINDOWS else DRIVER_SONAMES
MASK = "CUDA_VISIBLE_DEVICES"
READ_THE_LOG = "sudo dmesg -T | grep -E 'NVRM|Xid'"

# A wheel's name gets a suffix for the CUDA version, as `wheel_of` says.
_LIBRARIES = (
    Family("libcuda", companions=("libnvidia-ml", "libnvidia-ptxjitcompiler", "libnvidia-nvvm")),
    Family("libcudart", "nvidia-cuda-runtime", "cuda-cudart", "cuda"),
    Family("libcublas", "nvidia-cublas", "libcublas"),
    Family("libcublasLt", "nvidia-cublas", "libcublas"),
    Family("libcudnn", "nvidia-cudnn", "cudnn", companions=("libcudnn_",)),
    Family("libcudss", "nvidia-cudss", "libcudss"),
    Family("libcufft", "nvidia-cufft", "libcufft"),
    Family("libcufile", "nvidia-cufile", "libcufile", "cuFile"),
    Family("libcupti", "nvidia-cuda-cupti", "cuda-cupti"),
    Family("libcurand", "nvidia-curand", "libcurand"),
    Family("libcusolver", "nvidia-cusolver", "libcusolver"),
    Family("libcusparse", "nvidia-cusparse", "libcusparse"),
    Family("libcusparseLt", "nvidia-cusparselt", "cusparselt"),
    Family("libnccl", "nvidia-nccl", "nccl"),
    Family("libnvJitLink", "nvidia-nvjitlink", "libnvjitlink"),
    Family("libnvrtc", "nvidia-cuda-nvrtc", "cuda-nvrtc", companions=("libnvrtc-builtins",)),
    Family("libnvshmem_host", "nvidia-nvshmem", "libnvshmem3", "nvshmem", snake_case=True),
    *map(Family, ("libcutensor", "libnpp", "libnvfatbin", "libnvidia-", "libnvinfer")),
    *map(Family, ("libnvjpeg", "libnvshmem", "libnvToolsExt", "libnvvm")),
)
# These have releases of their own, apart from the toolkit's.
_SEPARATE = ("libcudnn", "libcusparseLt", "libnccl")
_ALWAYS_SUFFIXED = (*_SEPARATE, "libcudss", "libnvshmem_host")
_PACKAGED_SINCE_12 = ("libcudss", "libcufile", "libcusparseLt", "libnvJitLink", "libnvshmem_host")
NUMBERED_AS_THE_TOOLKIT = ("libcudart", "libcublas", "libcublasLt", "libnvrtc", "libcupti")
# For reading logs, which also tell of Windows, and of libraries that no check loads.
UNCHECKED = ("libcudf", "libcuml", "libnvonnx", "libnvcuvid", "libnvrm_")
OPTIONAL = ("libnvinfer", "libnvonnx", "libcupti")  # TensorRT and the profiler
COMPONENTS = ("CUDA", "cuDNN", "cuBLAS", "cuFFT", "cuSOLVER", "cuSPARSE", "CUPTI", "NCCL")

_CUDA_STATUSES = {
    2: Status.OUT_OF_MEMORY,
    3: Status.NOT_INITIALIZED,
    34: Status.STUB,
    46: Status.UNAVAILABLE,
    **dict.fromkeys((100, 101), Status.NO_DEVICE),
    **dict.fromkeys((214, 220), Status.HARDWARE_ERROR),  # of memory and of NVLink
    304: Status.SYSTEM_CALL_FAILED,
    500: Status.SYMBOL_NOT_FOUND,
    802: Status.FABRIC_NOT_READY,
    803: Status.MISMATCH,
    804: Status.COMPAT_REFUSED,
    **dict.fromkeys(range(805, 811), Status.SHARING_REFUSED),  # MPS
    999: Status.UNKNOWN_ERROR,
}
_NVML_STATUSES = {
    **dict.fromkeys((8, 10, 11, 999), Status.CARD_UNREACHABLE),  # power, timeout, interrupts
    15: Status.CARD_LOST,
    16: Status.CARD_NEEDS_RESET,
    18: Status.MISMATCH,
}
_HOMES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDNN_PATH")
# Where drivers get mounted, then where toolkits get installed.
_CONDAS_COMPAT = "cuda-compat"  # a folder of the environment
_WELL_KNOWN = """
    /usr/lib/wsl/lib /usr/local/nvidia/lib* /usr/lib64-nvidia /.singularity.d/libs
    /run/opengl-driver/lib /run/nvidia/driver/usr/lib/*-linux-gnu /home/kubernetes/bin/nvidia/lib64
    /var/lib/snapd/lib/gl /usr/lib/*-linux-gnu/GL/nvidia-*/lib /run/host/usr/lib64
    /run/host/usr/lib/*-linux-gnu /run/host/usr/lib
    /usr/lib/*-linux-gnu/nvidia /usr/lib/*-linux-gnu/nvidia/current /usr/lib/*-linux-gnu/tegra
    /usr/lib/nvidia* /usr/lib64/nvidia* /usr/lib64 /usr/local/lib /usr/local/lib64
    /usr/local/cuda*/lib* /usr/local/cuda*/targets/*/lib /usr/local/cuda*/extras/CUPTI/lib64
    /usr/local/cudnn*/lib* /usr/lib/cuda/lib64 /opt/cuda*/lib* /opt/cuda*/targets/*/lib
    /opt/cuda/*/lib64 /opt/cudnn*/lib* /opt/nvidia/*/lib* /opt/nvidia/hpc_sdk/*/*/*/*/lib64
    ~/cuda*/lib* ~/cudnn*/lib* ~/.local/cuda*/lib* ~/.local/lib
    /usr/local/cuda*/compat /usr/local/cuda*/compat/lib*
"""
_FOLDERS = Folders(
    _WELL_KNOWN.split(),
    ["nvidia/*/lib"],
    ["[cC][uU][dD]*/lib*", "[cC][uU][dD]*/*/lib*"],
    [_CONDAS_COMPAT],
)


def is_compat(path: str) -> bool:
    """Whether it is of the forward-compatibility driver, as NVIDIA or as conda installs it."""
    return "/compat/" in path or is_condas_compat(path)


def is_condas_compat(path: str) -> bool:
    return f"/{_CONDAS_COMPAT}/" in path


def is_in_a_wheel(path: str) -> bool:
    return "/nvidia/" in path.replace("\\", "/")


def is_packaged(family: Family, cuda_major: int) -> bool:
    return bool(family.wheel) and (cuda_major >= 12 or family.name not in _PACKAGED_SINCE_12)


def wheel_of(family: Family, cuda_major: int) -> str:
    suffixed = cuda_major < 13 or family.name in _ALWAYS_SUFFIXED
    return f"{family.wheel}-cu{cuda_major}" if suffixed else f"{family.wheel}"


def conda_package_of(family: Family, cuda_major: int) -> str:
    return f"{family.conda}" if cuda_major >= 12 or family.name in _SEPARATE else "cudatoolkit"


def _nvml_listing(request: ObserveRequest) -> Listing:
    from . import nvml  # pynvml is slow to import, and only one worker needs it

    return nvml.listing(request)


def _device_code(data: mmap, start: int, end: int) -> DeviceCode | None:
    from . import fatbin

    return fatbin.read(data, start, end)


VENDOR = Vendor(
    name="nvidia",
    maker="NVIDIA",
    api="CUDA",
    is_present=host.is_present,
    pci_id=host.PCI_ID,
    platforms=("linux", "win32"),
    driver=DRIVER,
    open_driver=cuda.CudaDriver,
    first_call="cuInit",
    statuses=_CUDA_STATUSES,
    libraries=_LIBRARIES,
    mask=MASK,
    id_prefixes=("GPU-", "MIG-"),
    toolkit_homes=_HOMES,
    variables=(
        *(MASK, "CUDA_DEVICE_ORDER", *_HOMES, "CUDA_MPS_PIPE_DIRECTORY"),
        *("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"),
    ),
    runtime="libcudart",
    numbered_as_the_toolkit=NUMBERED_AS_THE_TOOLKIT,
    # Also those for several GPUs, for storage, for tracing and for monitoring.
    extras=(*OPTIONAL, "libnccl", "libnvshmem", "libcufile", "libnvToolsExt", "libnvidia-"),
    code_section=".nv_fatbin",
    read_device_code=_device_code,
    runtime_failure=cuda.runtime_failure,
    fork_rejection=cuda.FORK_REJECTED,
    lookalikes=("libcudata",),  # ICU's
    folders=_FOLDERS,
    wheels="nvidia-.*",
    card_nodes=r"nvidia\d+",
    control_node="/dev/nvidiactl",
    context_node="/dev/nvidia-uvm",
    log_commands=("nvidia-smi",) if _ON_WINDOWS else ("timeout 30 nvidia-smi", READ_THE_LOG),
    monitor=Monitor("NVML", "nvidia-smi", NVML, _NVML_STATUSES, _nvml_listing),
    inspect_host=(lambda request: HostInspection()) if _ON_WINDOWS else host.NvidiaInspection,
    find_toolkits=builds.selected_toolkits,
    driver_is_too_old=builds.driver_is_too_old,
    lacks_code_for=lambda build, gpu: builds.code_for(build, gpu) == "none",
)
if _ON_WINDOWS:
    from . import dlls

    VENDOR = VENDOR._replace(folders=dlls.FOLDERS, opened_later=dlls.opened_later)
