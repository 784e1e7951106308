"""The CUDA toolkit that a build would use."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from ...runtime import files, timeouts

if TYPE_CHECKING:
    from ....model.facts import Toolkit

_VERSION_FILES = (
    ("version.json", r'"version"\s*:\s*"(\d+\.\d+)'),
    ("version.txt", r"CUDA Version (\d+\.\d+)"),
    ("include/cuda.h", r"#define CUDA_VERSION (\d{4,5})"),
    ("targets/x86_64-linux/include/cuda.h", r"#define CUDA_VERSION (\d{4,5})"),
    ("bin/nvcc", r"release (\d+\.\d+)"),
)


def selected() -> list[Toolkit]:
    entries = timeouts.answering(filter(None, os.environ.get("PATH", "").split(os.pathsep)))
    nvcc = next(filter(os.path.isfile, (os.path.join(entry, "nvcc") for entry in entries)), None)
    chosen = []
    if nvcc:
        chosen.append(("PATH", nvcc, os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))))
    for variable in [name for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)][:1]:
        for home in timeouts.answering([os.path.normpath(os.environ[variable])]):
            chosen.append((variable, home, home))
    versions = ((variable, path, _version_of(root)) for variable, path, root in chosen)
    return [
        {"variable": v, "path": path, "version": number} for v, path, number in versions if number
    ]


def _version_of(root: str) -> str | None:
    """From its files, since nvcc is not ours to run."""
    for name, pattern in _VERSION_FILES:
        match = re.search(pattern, files.text(os.path.join(root, name), 1 << 16) or "")
        if match and "." in match.group(1):
            return match.group(1)
        if match:
            return f"{int(match.group(1)) // 1000}.{int(match.group(1)) % 1000 // 10}"
    named = re.search(r"cuda[-/](\d+\.\d+)[.\d]*$", os.path.realpath(root))
    return named.group(1) if named and os.path.isdir(root) else None
