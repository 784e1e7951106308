"""Where NVIDIA's DLLs lie on Windows, and which of them open others."""

from __future__ import annotations

import os
from typing import Callable, Sequence

from ..vendor import Folders

ZLIB = "zlibwapi.dll"
# The front DLL opens these by name at its first call. It does not look in its own folder, and ends
# the process where one is missing.
_CUDNNS_PARTS = {
    "cudnn64_8.dll": ("cudnn_ops_infer64_8.dll", "cudnn_cnn_infer64_8.dll"),
    "cudnn64_9.dll": ("cudnn_graph64_9.dll", "cudnn_ops64_9.dll"),
}
_INSTALLED = (
    "NVIDIA GPU Computing Toolkit/CUDA/v*/bin",
    "NVIDIA GPU Computing Toolkit/CUDA/v*/bin/x64",
    "NVIDIA GPU Computing Toolkit/CUDA/v*/extras/CUPTI/lib64",
    *("NVIDIA/CUDNN/v*/bin", "NVIDIA/CUDNN/v*/bin/*", "NVIDIA/CUDNN/v*/bin/*/x64"),
    "NVIDIA Corporation/NVSMI",  # nvml.dll, in old drivers
)
FOLDERS = Folders(
    [f"{os.environ.get('PROGRAMFILES', 'C:/Program Files')}/{inner}" for inner in _INSTALLED],
    ["nvidia/*/bin", "nvidia/*/bin/x86_64", "nvidia/*/bin/x64", "torch/lib"],
    ["cud*/bin", "cud*/*/bin", "zlib*/dll_x64"],
)


def opened_later(name: str, has_text: Callable[[bytes], bool]) -> Sequence[str]:
    """cuDNN takes zlib from a DLL since 8.3. Later releases still name it, but have it built in."""
    if name == "cudnn_cnn_infer64_8.dll":
        return [ZLIB] if has_text(ZLIB.encode()) and not has_text(b" inflate 1.") else []
    return _CUDNNS_PARTS.get(name, ())
