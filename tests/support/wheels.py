"""Real framework wheels, installed once, and the stand-ins that let them list a simulated GPU."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import simulated_gpu
from elftools.elf.elffile import ELFFile

from . import libraries
from .libraries import CACHE

KERNEL = ["ipykernel", "nvidia-ml-py"]
# name: the Python, then the requirements of each `pip install`, in order
RECIPES = {
    "tensorflow-1.13": ("3.7", ["tensorflow-gpu==1.13.1", "protobuf<3.21", "numpy<1.17"]),
    "tensorflow-2.4": ("3.8", ["tensorflow==2.4.1", "protobuf<3.21"]),
    # With NumPy 2.6, it cannot be imported.
    "tensorflow-2.22": ("3.12", ["tensorflow==2.22.0", "numpy<2.6", *KERNEL]),
    "torch-2.14": ("3.12", ["torch==2.14.1", "numpy"]),
    "jax-0.12": ("3.12", ["jax[cuda13-local]==0.12.1", *KERNEL]),
    "cupy-12": ("3.11", ["cupy-cuda11x==12.3.0"]),
    "cupy-14": ("3.12", ["cupy-cuda13x==14.2.0"]),
    "cupy-rocm": ("3.12", ["cupy-rocm-7-0==14.2.0"]),
    "jax-rocm": ("3.12", ["jax[rocm7-local]==0.12.0"]),
    "numba-0.68": ("3.12", ["numba==0.68.1", *KERNEL]),
    "numba-cuda-0.30": ("3.12", ["numba==0.68.1", "numba-cuda==0.30.4", "cuda-bindings==13.*"]),
    "onnxruntime-1.32": ("3.12", ["onnxruntime-gpu==1.32.0"]),
    "onnxruntime-both": ("3.12", ["onnxruntime-gpu==1.32.0"], ["onnxruntime==1.32.0"]),
}


class Environment(NamedTuple):
    prefix: Path

    @property
    def python(self):
        return self.prefix / "bin/python"

    @property
    def site(self):
        return next(self.prefix.glob("lib/python*/site-packages"))

    @property
    def folders(self):
        """All that a private machine must be shown."""
        return [self.prefix, self.python.resolve().parents[1]]


def once(name, make):
    prefix = CACHE / "wheels" / name
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "ready").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            make(prefix)
            (prefix / "ready").touch()
    return prefix


def _python(version):
    for path in Path.home().glob(f".pyenv/versions/{version}.*/bin/python"):
        return path
    on_path = shutil.which(f"python{version}")
    check = [on_path, "-c", "import ensurepip"]
    if on_path and subprocess.run(check, capture_output=True).returncode == 0:
        return on_path
    create = ["micromamba", "create", "-qy", "-c", "conda-forge", f"python={version}", "-p"]
    return (
        once(version, lambda prefix: subprocess.run([*create, prefix], check=True)) / "bin/python"
    )


def environment(name):
    version, *steps = RECIPES[name]

    def make(prefix):
        subprocess.run([_python(version), "-m", "venv", prefix], check=True)
        for requirements in (["-U", "pip", "wheel"], *steps):
            pip = [prefix / "bin/python", "-m", "pip", "install", "-q", "--no-cache-dir"]
            subprocess.run([*pip, "--no-compile", *requirements], check=True)

    return Environment(once(name, make))


def unpacked(*requirements, platform=None):
    """A folder for sys.path with these alone, for Python 3.12, and none of their dependencies."""

    def make(folder):
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-cache-dir", "--no-compile"]
        flags = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", "--target"]
        flags = ["--ignore-requires-python", *flags, folder / "site-packages"]
        flags += ["--platform", platform] if platform else []
        subprocess.run([*pip, *flags, *requirements], check=True)

    name = f"{requirements[0].replace('==', '-')}-{platform or 'alone'}"
    return once(name, make) / "site-packages"


def imports(path, soname):
    """The symbols that this file takes from that library, with their versions, if they have any."""
    with open(path, "rb") as file:
        elf = ELFFile(file)
        needs, symbols = (elf.get_section_by_name(n) for n in (".gnu.version_r", ".dynsym"))
        indices = {
            entry["vna_other"]: entry.name
            for library, entries in (needs.iter_versions() if needs else ())
            for entry in entries
            if library.name == soname
        }
        if not indices:
            return {}
        versions = memoryview(elf.get_section_by_name(".gnu.version").data()).cast("H")
        return {
            symbols.get_symbol(at).name: indices[index]
            for at, index in enumerate(versions)
            if index in indices
        }


def stand_ins(folder, sonames, users, runtime=0):
    """Libraries in which every call that `users` link against succeeds and does nothing.

    libcudart also gets the simulated runtime, of the version `runtime`: NVIDIA's own needs private
    tables of the driver.
    """
    for soname in sonames:
        wanted = sorted(set().union(*(imports(user, soname) for user in users)))
        source = "".join(
            f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in wanted
        )
        flags = ["-Wl,--default-symver"]
        if soname.startswith("libcudart."):
            flags += [simulated_gpu.SOURCES / "cudart.c", f"-DRUNTIME={runtime}"]
            flags += simulated_gpu.driver_flags()
        libraries.library(folder, soname, source=source, flags=flags)
    return Path(folder)


def simulated_runtime(folder):
    sources = [simulated_gpu.SOURCES / name for name in ("cudart.c", "cudart_unsupported.c")]
    flags = [*sources, *simulated_gpu.driver_flags(), "-DRUNTIME=13000", "-Wl,--default-symver"]
    libraries.library(folder, "libcudart.so.13", flags=flags)
