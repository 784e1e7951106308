"""Small real libraries, compiled once, and frameworks' file layouts made of them."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import simulated_gpu

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "jupyter-gpu-doctor-tests")
HEADERS = "#include <signal.h>\n#include <unistd.h>\nstatic char noise[1 << 16];\n"
CUDA_12 = [
    "libcudart.so.12",
    "libcublas.so.12",
    "libcublasLt.so.12",
    "libcufft.so.11",
    "libcusolver.so.11",
    "libcusparse.so.12",
    "libcudnn.so.9",
]
TENSORFLOW_WHEELS = ("cuda_runtime", "cublas", "cufft", "cusolver", "cusparse", "cudnn")


def compiled(soname, *arguments, source=""):
    """A shared library in the cache, known by all that goes into it."""
    inputs = sorted(simulated_gpu.SOURCES.glob("*.[ch]"))
    recipe = repr((soname, arguments, source)).encode() + b"".join(map(Path.read_bytes, inputs))
    target = CACHE / "built" / hashlib.sha256(recipe).hexdigest()[:24]
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            Path(folder, "own.c").write_text(source)
            output, own = Path(folder, "out"), Path(folder, "own.c")
            simulated_gpu.compile_library(output, soname, own, *arguments).rename(target)
    return target


def library(folder, soname, *, needs=(), rpath=None, runpath=None, source="", file=None, flags=()):
    """With `file`, it is put in place as vendors do: that file, and a link named by its soname."""
    arguments = ["-Wl,--no-as-needed", *(compiled(name) for name in needs), *flags]
    if rpath or runpath:
        tags = "disable" if rpath else "enable"
        arguments.append(f"-Wl,--{tags}-new-dtags,-rpath,{rpath or runpath}")
    return install(compiled(soname, *arguments, source=source), folder, soname, file)


def install(built, folder, soname, file=None):
    target = Path(folder, file or soname)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(built, target)
    if file:
        Path(folder, soname).unlink(missing_ok=True)
        Path(folder, soname).symlink_to(file)
    return target


def toolkit(folder, sonames=CUDA_12):
    """Stand-ins with the right soname and no code, which is all that listing devices needs."""
    for soname in sonames:
        library(folder, soname, file=soname + ".1")
    return Path(folder)


def driver(folder, version=simulated_gpu.VERSION, root="", flags=()):
    for soname, source in simulated_gpu.LIBRARIES.items():
        arguments = [simulated_gpu.SOURCES / source, *simulated_gpu.driver_flags(version, root)]
        built = compiled(soname, *arguments, *flags)
        install(built, folder, soname, soname.removesuffix("1") + version)
    return Path(folder)


def stub_driver(folder):
    """The toolkit's link-time libcuda: every call returns 34."""
    calls = ("cuInit", "cuDriverGetVersion", "cuDeviceGetCount", "cuGetErrorName")
    source = "".join(f"int {call}(void) {{ return 34; }}\n" for call in calls)
    library(folder, "libcuda.so.1", source=source, file="libcuda.so")
    return Path(folder)


def write(path, text, mode="w"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, mode, errors="surrogateescape") as file:
        file.write(text)
    return Path(path)


def tensorflow(site, version="2.22.0", cuda=True):
    """The files that the doctor reads, laid out as in the real wheel. It needs CUDA_12."""
    root = Path(site, "tensorflow")
    write(root / "__init__.py", "")
    write(Path(site, f"tensorflow-{version}.dist-info/METADATA"), f"Version: {version}\n")
    write(root / "python/platform/build_info.py", f"build_info = dict([('is_cuda_build', {cuda})])")
    numbers = {"CUDA": "12.5.1", "CUDART": 12, "CUBLAS": 12, "CUFFT": 11, "CURAND": 10}
    numbers |= {"CUSOLVER": 11, "CUSPARSE": 12, "CUDNN": 9}
    header = "".join(f'#define TF_{name}_VERSION "{value}"\n' for name, value in numbers.items())
    write(root / "include/external/local_config_cuda/cuda/cuda/cuda_config.h", header)
    wheels = ":".join(f"$ORIGIN/../nvidia/{wheel}/lib" for wheel in TENSORFLOW_WHEELS)
    library(root, "libtensorflow_framework.so.2", runpath=wheels)
    return root


def torch(site, cuda="12.8", needs=("libcudart.so.12", "libcudnn.so.9")):
    """Its RPATH reaches `site`/nvidia/cu12/lib."""
    root = Path(site, "torch")
    write(root / "__init__.py", "")
    write(root / "version.py", f"__version__ = '2.9.0'\ncuda: str = {cuda!r}\nhip = None\n")
    if cuda:
        rpath = "$ORIGIN/../../nvidia/cu12/lib:$ORIGIN"
        library(root / "lib", "libtorch_global_deps.so", needs=needs[:1], rpath=rpath)
        library(root / "lib", "libtorch_cuda.so", needs=needs, rpath=rpath)
    return root


def nvml_that(gpu, does):
    source = f"{HEADERS}int nvmlInitWithFlags(int flags) {{ {does}; return 999; }}"
    library(gpu.driver, "libnvidia-ml.so.1", source=source)
