"""Whether a CUDA build suits this driver and these GPUs, and which toolkit it would use."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from ...loaders.names import numbers
from ...runtime import files, timeouts

if TYPE_CHECKING:
    from typing import Literal

    from ....model.facts import Framework, Gpu, Listing, Toolkit

# By CUDA's major version, the oldest compute capability that it compiles for.
OLDEST_GPU = {13: (7, 5), 12: (5, 0), 11: (3, 5), 10: (3, 0)}
_MINOR_COMPATIBLE_SINCE = 11
# Jetsons. Their machine code is not that of the cards of their generation, until CUDA 13.2.
_INTEGRATED = ((5, 3), (6, 2), (7, 2), (8, 7), (11, 0))
_UNIFIED_SINCE = (13, 2)
_RENAMED: dict[tuple[int, ...], tuple[int, ...]] = {(10, 1): (11, 0)}  # by CUDA 13
_TARGET = r"(sm|compute)_(\d+)(\d)([af]?)"
_NVCC = "nvcc.exe" if os.name == "nt" else "nvcc"
_VERSION_FILES = (
    ("version.json", r'"version"\s*:\s*"(\d+\.\d+)'),
    ("version.txt", r"CUDA Version (\d+\.\d+)"),
    ("include/cuda.h", r"#define CUDA_VERSION (\d{4,5})"),
    ("targets/x86_64-linux/include/cuda.h", r"#define CUDA_VERSION (\d{4,5})"),
    ("bin/nvcc", r"release (\d+\.\d+)"),
)


def needed_cuda(framework: Framework) -> tuple[int, ...]:
    """The oldest CUDA whose driver runs this build."""
    built = numbers(framework["toolkit_version"] or "")[:2]
    return built[:1] if built >= (_MINOR_COMPATIBLE_SINCE,) else built


def driver_is_too_old(framework: Framework, cuda: Listing) -> bool:
    return bool(cuda["version"]) and numbers(cuda["version"] or "") < needed_cuda(framework)


def _renamed(capability: tuple[int, ...]) -> tuple[int, ...]:
    return _RENAMED.get(capability, capability)


def is_jetson(capability: tuple[int, ...]) -> bool:
    return _renamed(capability) in _INTEGRATED


def needs_code_of_its_own(framework: Framework, gpu: Gpu) -> bool:
    """Whether it is a Jetson that runs none of this build's code for cards."""
    toolkit = numbers(framework["toolkit_version"] or "")[:2]
    is_unified = toolkit >= _UNIFIED_SINCE or toolkit == _UNIFIED_SINCE[:1]  # "13" may be either
    return is_jetson(numbers(gpu["capability"] or "")) and not is_unified


def code_for(framework: Framework, gpu: Gpu) -> Literal["native", "ptx", "none", "unknown"]:
    """What the build has that runs on this GPU. PTX has to be compiled by the driver first."""
    capability = numbers(gpu["capability"] or "")
    targets = list(filter(None, map(re.compile(_TARGET).fullmatch, framework["architectures"])))
    if not capability:
        return "unknown"
    if not targets:
        major = numbers(framework["toolkit_version"] or "0")[:1]
        oldest = max((gpu for cuda, gpu in OLDEST_GPU.items() if (cuda,) <= major), default=())
        return "none" if capability < oldest else "unknown"
    kinds, apart = set(), needs_code_of_its_own(framework, gpu)
    capability = _renamed(capability)
    for kind, major_digits, minor_digit, suffix in (target.groups() for target in targets):
        built = _renamed((int(major_digits), int(minor_digit)))
        crosses_generations = kind == "compute" and not suffix
        runs_on_newer = suffix != "a" and (crosses_generations or capability[0] == built[0])
        if kind == "sm" and (apart or built in _INTEGRATED):
            runs_on_newer = False
        if capability == built or (capability > built and runs_on_newer):
            kinds.add(kind)
    return "native" if "sm" in kinds else "ptx" if kinds else "none"


def selected_toolkits() -> list[Toolkit]:
    entries = timeouts.answering(files.on_path())
    nvcc = next(filter(os.path.isfile, (os.path.join(entry, _NVCC) for entry in entries)), None)
    above = nvcc and os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))
    chosen = [("PATH", nvcc, above)] if nvcc and above else []
    for variable in [name for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)][:1]:
        for home in timeouts.answering([os.path.normpath(os.environ[variable])]):
            chosen.append((variable, home, home))
    found = ((variable, path, _version_of(root)) for variable, path, root in chosen)
    return [{"variable": v, "path": path, "version": number} for v, path, number in found if number]


def _version_of(root: str) -> str | None:
    """From its files, since nvcc is not ours to run."""
    for name, pattern in _VERSION_FILES:
        match = re.search(pattern, files.text(os.path.join(root, name), 1 << 16) or "")
        if match and "." in match.group(1):
            return match.group(1)
        if match:
            return f"{int(match.group(1)) // 1000}.{int(match.group(1)) % 1000 // 10}"
    named = re.search(r"(?:cuda[-/]|CUDA\\v)(\d+\.\d+)[.\d]*$", os.path.realpath(root))
    return named.group(1) if named and os.path.isdir(root) else None
