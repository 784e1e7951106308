"""A simulated Mac: a copy of the package that believes it is on one, and a Mac's recorded facts.

The copy finds no /proc or /sys, and none of the calls that only Linux has. The kernels and the
shells are this machine's.
"""

import re
import shutil
from pathlib import Path

import jupyter_gpu_doctor

from . import layouts, makers
from .libraries import write

# What `uname -v` prints. It stays the same under Rosetta.
APPLE_SILICON = (
    "Darwin Kernel Version 22.2.0: Fri Nov 11 02:03:51 PST 2022; "
    "root:xnu-8792.61.2~4/RELEASE_ARM64_T6000"
)
INTEL = APPLE_SILICON.replace("ARM64_T6000", "X86_64")
_ONLY_LINUX = "prctl|memfd_create|dlinfo|listxattr|O_PATH|O_TMPFILE|CLOCK_BOOTTIME|setres[ug]id"
_ELSEWHERE = {
    r"sys\.platform": f"bytes({list(b'darwin')}).decode()",  # which may stand inside any string
    r"(?<=['\"])/(proc|sys)\b": r"/no-\1",
    rf"\b({_ONLY_LINUX})\b": r"no_\1",
}
_FACTS = """import os, platform
uname = os.uname_result(("Darwin", "mac", "22.2.0", {kernel!r}, {machine!r}))
os.uname, platform.mac_ver = lambda: uname, lambda: ({version!r}, ("", "", ""), {machine!r})
"""
MPS = """import os, types
mps = types.SimpleNamespace(is_available=lambda: {})
backends = types.SimpleNamespace(mps=mps)
cuda = types.SimpleNamespace(is_available=lambda: False)
NO_CUDA = "Torch not compiled with CUDA enabled"
"""


def package(folder):
    copy = Path(folder, "jupyter_gpu_doctor")
    skipped = shutil.ignore_patterns("__pycache__", "labextension")
    shutil.copytree(Path(jupyter_gpu_doctor.__file__).parent, copy, ignore=skipped)
    for path in copy.rglob("*.py"):
        text = path.read_text()
        for pattern, replacement in _ELSEWHERE.items():
            text = re.sub(pattern, replacement, text)
        path.write_text(text)
    return folder


def describe(site, version="14.5", machine="arm64", kernel=APPLE_SILICON):
    write(site / "sitecustomize.py", _FACTS.format(**locals()))


def torch(site, answer="True"):
    return makers.torch_version(site, "2.8.0", MPS.format(answer))


def tensorflow(site, version="2.18.1", source=""):
    write(site / "tensorflow/__init__.py", source)
    write(site / "tensorflow/python/platform/build_info.py", "('is_cuda_build', False)")
    layouts.record(site, "tensorflow", version, "tensorflow")
