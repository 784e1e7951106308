"""TensorFlow 1.13 and later."""

from __future__ import annotations

import os
import re
import sys
from typing import Any, Callable, Iterator, Sequence

from .. import vendors
from ..loaders import names
from ..loaders.system import gpu_needs
from ..runtime import files
from ..runtime.files import existing
from ..vendors import nvidia
from . import compilers, distributions
from .package import (
    LATEST,
    WINDOWS,
    X86,
    BuildRequirements,
    KernelState,
    KernelView,
    Load,
    Package,
    PackageFiles,
    Recipe,
    cudnn_for,
)

_PACKAGES = r"(intel-)?(tensorflow|tf-nightly)(-(gpu|cpu|cpu-aws|rocm|intel|macos|aarch64))?"
METAL, METAL_IS_FOR = "tensorflow-metal", (2, 18)  # the plugin for Macs, and its last TensorFlow
_PLUGINS = {METAL: "apple", "intel-extension-for-tensorflow": "intel"}
_CONFIG_HEADERS = (
    "include/external/local_config_cuda/cuda/cuda/cuda_config.h",
    "include/third_party/gpus/cuda/cuda_config.h",
)
_VERSIONS_IN_CUDA_12 = {
    "CUDART": "12",
    "CUBLAS": "12",
    "CUFFT": "11",
    "CUSOLVER": "11",
    "CUSPARSE": "12",
}
_NVML_SINCE = (2, 21)
_ONE_PACKAGE_SINCE = (2, 1)  # before, the CUDA build was tensorflow-gpu
_EXTRA_SINCE = (2, 14)
# With these, pip takes a NumPy that breaks it, or fails on TensorRT.
_IN_PLACE_OF = {"2.14.0": "2.14.1", "2.15.0": "2.15.0.post1"}
_CUDNN_UNPINNED_SINCE = (2, 20)
_XLA_BY_DEFAULT_SINCE = (2, 11)  # for Keras's optimizers
_PYWRAP_OPENS = ((2, 5), (2, 10))  # in these the code that calls dlopen is in the Python module

# What it opens before it lists a GPU, in order: the library, the macros that may give its version,
# the first release that needs it, and the first that no longer does.
_OPENED = (
    ("cudart", ("CUDART", "CUDA"), (1, 14), None),
    ("cublas", ("CUBLAS", "CUDA_LIB", "CUDA"), (1, 14), None),
    ("cublasLt", ("CUBLAS", "CUDA_LIB"), (2, 4), None),
    ("cufft", ("CUFFT", "CUDA_LIB", "CUDA"), (1, 14), None),
    ("curand", ("CURAND", "CUDA_LIB", "CUDA"), (1, 14), (2, 14)),
    ("cusolver", ("CUSOLVER", "CUDA_LIB", "CUDA"), (1, 14), None),
    ("cusparse", ("CUSPARSE", "CUDA_LIB", "CUDA"), (1, 14), None),
    ("cudnn", ("CUDNN",), (1, 14), None),
)


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    site = os.path.dirname(folder)
    root = (existing(site, "tensorflow_core/python") or [os.path.join(folder, "python")])[0]
    root = os.path.dirname(root)  # 1.15 to 2.1 keep everything in tensorflow_core
    version = _version(root, site)
    info = files.text(os.path.join(root, "python/platform/build_info.py")) or ""
    flags = dict(re.findall(r"(is_\w+_build)\W+(True|False)", info))
    if flags.get("is_rocm_build") == "True":
        return PackageFiles("other", version, "AMD ROCm", vendor="amd")
    is_cuda = flags.get("is_cuda_build") != "False"
    for plugin in distributions.matching(site, "|".join(_PLUGINS)):
        if not is_cuda or vendors.by_preference()[0].name == _PLUGINS[plugin.name]:
            return PackageFiles("gpu", version, vendor=_PLUGINS[plugin.name])
    if not is_cuda:
        if distributions.matching(site, "tensorflow-directml-plugin"):
            return PackageFiles("other", version, "DirectML")
        return PackageFiles("cpu", version)
    if "is_cuda_build" not in flags or version is None:
        return PackageFiles("unreadable", version, "its files do not say how it was built")

    header = "".join(files.text(path) or "" for path in existing(root, *_CONFIG_HEADERS)[:1])
    macros = dict(re.findall(r'#define TF_(\w+)_VERSION "([^"]+)"', header)) or _without_header(
        info
    )
    toolkit_version = ".".join(macros["CUDA"].split(".")[:2]) if "CUDA" in macros else None
    found = PackageFiles("gpu", version, toolkit_version=toolkit_version)
    if sys.platform == "win32":
        return _on_windows(found._replace(architectures=_architectures(info, header)), root, macros)
    if sys.platform != "linux":
        return found
    frameworks = ("libtensorflow_framework.so" + suffix for suffix in (".2", ".1", ""))
    chain = existing(root, *frameworks)[:1]
    chain += existing(root, "python/_pywrap_tensorflow_internal.so")
    if not chain:
        return PackageFiles("unreadable", version, "its compiled files are not where they belong")

    loads = []
    for position in reversed(range(len(chain))):
        linked = gpu_needs(chain[position])
        if linked:
            loads.append(Load(linked, chain[position:], linked=True))
    release = names.numbers(version)[:2]
    opened = [nvidia.DRIVER]
    for stem, number in _opened(release, macros):
        if number is None:
            return PackageFiles("unreadable", version, f"its files name no version of lib{stem}")
        opened.append(f"lib{stem}.so.{number}")
    needs_monitor = release >= _NVML_SINCE
    if _PYWRAP_OPENS[0] <= release <= _PYWRAP_OPENS[1]:
        chain = chain[-1:]
    loads.append(Load([*opened, nvidia.NVML] if needs_monitor else opened, chain))
    has_xla = release >= _XLA_BY_DEFAULT_SINCE and existing(root, "compiler/tf2xla")
    return found._replace(
        loads=loads,
        needs_monitor=needs_monitor,
        architectures=_architectures(info, header),
        tools=_tools(site, header, release) if has_xla else (),
        with_toolkit=f"tensorflow[and-cuda]=={version}" if release >= _EXTRA_SINCE else None,
    )


def _opened(release: tuple[int, ...], macros: dict[str, str]) -> Iterator[tuple[str, str | None]]:
    for stem, candidates, since, until in _OPENED:
        if release >= since and (until is None or release < until):
            yield stem, next((macros[macro] for macro in candidates if macro in macros), None)


def _on_windows(found: PackageFiles, root: str, macros: dict[str, str]) -> PackageFiles:
    """Here a version is the end of a DLL's name, such as 64_110. It calls LoadLibrary for each."""
    from . import dlls

    module = files.extension(os.path.join(root, "python"), "_pywrap_tensorflow_internal")
    opened = dict(_opened(names.numbers(found.version or "")[:2], macros))
    if not module or None in opened.values():
        return PackageFiles("unreadable", found.version, "its files do not say which DLLs it needs")
    wanted = [f"{stem}{number}.dll".lower() for stem, number in opened.items()]
    return found._replace(
        toolkit_version=names.version(f"cuda{found.toolkit_version}.dll") or None,
        loads=[dlls.imports_of(module), Load([nvidia.DRIVER, *wanted], module)],
    )


def _without_header(info: str) -> dict[str, str]:
    """2.16.1 has none. Within one major version of CUDA, each library keeps its name."""
    built = dict(re.findall(r"'(cuda|cudnn)_version', '([\d.]+)'", info))
    if not built.get("cuda", "").startswith("12.") or "cudnn" not in built:
        return {}
    return {"CUDA": built["cuda"], "CUDNN": built["cudnn"], **_VERSIONS_IN_CUDA_12}


def _version(root: str, site: str) -> str | None:
    """The header belongs to the files on disk. The metadata may be an overwritten package's."""
    header = files.text(os.path.join(root, "include/tensorflow/core/public/version.h")) or ""
    parts = re.findall(r"#define TF_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)", header)
    if len(parts) == 3:
        return ".".join(parts)
    owners = distributions.owners(os.path.join(site, "tensorflow"), _PACKAGES)
    return max(owners, key=lambda owner: owner["intact"])["version"] if owners else None


def _architectures(info: str, header: str) -> list[str]:
    """In TensorFlow's own list, compute_80 stands for machine code and PTX both."""
    named = re.findall(r"\b(sm|compute)_(\d+[af]?)\b", info)
    if not named:  # the header does not tell them apart, and the newest has always had PTX
        line = "".join(re.findall(r"#define TF_CUDA_(?:COMPUTE_)?CAPABILITIES (.*)", header))
        numbers = sorted(re.findall(r"\d+", line.replace(".", "")), key=int)
        named = [("sm", number) for number in numbers] + [("compute", n) for n in numbers[-1:]]
    found = [f"sm_{number}" for _, number in named]
    return list(dict.fromkeys(found + [f"compute_{n}" for kind, n in named if kind == "compute"]))


def _tools(site: str, header: str, release: tuple[int, ...]) -> list[compilers.Tool]:
    roots = [*re.findall(r'TF_CUDA_TOOLKIT_PATH "([^"]+)"', header), sys.prefix]
    if release >= _EXTRA_SINCE:
        roots += [os.path.join(site, "nvidia", wheel) for wheel in ("cuda_nvcc", "cu13")]
    return compilers.of_xla(roots, ["CUDA_HOME"] if release >= _NVML_SINCE else [])


def recipe(needs: BuildRequirements) -> Recipe | None:
    """Its wheels for ARM have no CUDA."""
    if needs.host == WINDOWS:
        remark = (
            "2.10 is the last release with GPU support on Windows itself, and needs Python 3.10 or "
            "older, CUDA 11.2 and cuDNN 8.1. Newer ones run under WSL2."
        )
        last = "tensorflow<2.11" if needs.python <= (3, 10) else None
        return Recipe(last, None, remark=remark, beside=["numpy<2"])  # which it does not ask for

    def build(release: str | None, **suits: Any) -> Recipe:
        wanted, *beside = _with_wheels(release, needs)
        return Recipe(wanted, "tensorflow=*=cuda*", beside=beside, hosts=[X86], **suits)

    kept, from_pascal, whatever = names.numbers(needs.keep or "")[:2], ((6,), LATEST), ((), LATEST)
    if kept and kept < _EXTRA_SINCE:
        old = build(needs.keep, cuda=(), gpus=whatever, pythons=whatever)
        return needs.first_of("TensorFlow", old)
    own = [build(needs.keep, cuda=(12,), gpus=from_pascal)] if kept > _EXTRA_SINCE else []
    own += [build(needs.keep, gpus=((3, 5), (9, 0)))] if kept == _EXTRA_SINCE else []
    remark = "2.14 is the last release for CUDA 11."
    return needs.first_of(
        "TensorFlow",
        *own,
        build(None, cuda=(12,), gpus=from_pascal, pythons=((3, 9), LATEST)),
        build("2.16.2", cuda=(12,), gpus=((5,), LATEST), pythons=((3, 9), (3, 12))),
        build("2.14.1", pythons=((3, 9), (3, 11)), remark=remark),
    )


def _with_wheels(release: str | None, needs: BuildRequirements) -> list[str]:
    """That release or the newest, with NVIDIA's wheels if it looks for those."""
    if release is None:
        return ["tensorflow[and-cuda]", *cudnn_for(needs)]
    release, number = _IN_PLACE_OF.get(release, release), names.numbers(release)[:2]
    if number < _EXTRA_SINCE:
        return [f"tensorflow{'-gpu' * (number < _ONE_PACKAGE_SINCE)}=={release}"]
    if number == _EXTRA_SINCE and needs.python >= (3, 11):  # for which its TensorRT has no wheel
        parts = ("cuda-runtime", "cuda-nvcc", "cublas", "cufft", "cusolver", "cusparse", "nccl")
        wheels = (f"nvidia-{part}-cu11" for part in parts)
        return [f"tensorflow=={release}", *wheels, "nvidia-cudnn-cu11==8.7.*"]
    cudnn = cudnn_for(needs) if number >= _CUDNN_UNPINNED_SINCE else []
    return [f"tensorflow[and-cuda]=={release}", *cudnn]


def _toolkit_for(wanted: str, needs: BuildRequirements) -> list[str]:
    return _with_wheels(wanted.partition("==")[2], needs) if needs.host == X86 else []


def _is_gpu_distribution(name: str, version: str) -> bool:
    is_plain = name in ("tensorflow", "tf-nightly")
    return names.numbers(version) >= _ONE_PACKAGE_SINCE if is_plain else "gpu" in name


def _kernel_state(kernel: KernelView) -> KernelState:
    for package in ("tensorflow", "tensorflow_core"):
        context = kernel.names_in(kernel.value(package + ".python.eager.context", "_context"))
        if context.get("_physical_devices"):
            found, visible = (
                any(device.device_type in ("GPU", "XPU") for device in context[key])
                for key in ("_physical_devices", "_visible_device_list")
            )
            if visible or not found:
                return KernelState(gave_up=not found)
            # Hiding the GPU from TensorFlow is how a data pipeline leaves it to the model.
            yields = "torch" in kernel.modules or "jax" in kernel.modules
            return KernelState("tf.config.set_visible_devices", gave_up=not yields)
    return KernelState()


def _question_for_copy(kernel: KernelView, unstarted: bool) -> Callable[[], bool] | None:
    """tf.test.is_gpu_available() and its like leave no trace in Python."""
    context = kernel.names_in(kernel.value("tensorflow.python.eager.context", "_context"))
    devices = kernel.value("tensorflow.python.pywrap_tfe", "TF_ListPhysicalDevices")
    if not unstarted or not devices or context.get("_physical_devices"):
        return None
    return lambda: not any(b":GPU:" in name for name in devices())


_SMOKE_TEST = """
step("importing tensorflow")
import os
os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"  # or it takes all of the GPU's memory
import tensorflow as tf

def convolution():
    with tf.device("/GPU:0"):
        return tf.nn.conv2d(tf.ones([1, 8, 8, 1]), tf.ones([3, 3, 1, 1]), [1, 1, 1, 1], "VALID")

if tf.executing_eagerly():
    step("listing the GPUs")
    if not tf.config.experimental.list_physical_devices("GPU"):
        raise RuntimeError("TensorFlow lists no GPU")
    step("running a convolution")
    tf.config.set_soft_device_placement(False)
    result = convolution()
    if "GPU" not in result.device:
        raise RuntimeError("the convolution ran on " + result.device)
    total = result.numpy().sum()
    if tuple(map(int, tf.__version__.split(".")[:2])) >= (2, 11):
        step("compiling with XLA")  # as Keras's optimizers do
        with tf.device("/GPU:0"):
            tf.function(lambda x: tf.pow(x, x), jit_compile=True)(result).numpy()
else:
    step("running a convolution")
    with tf.compat.v1.Session() as session:  # which refuses to move an operation to the CPU
        total = session.run(convolution()).sum()
expect("the convolution", total, 324)
"""
_COUNT = """
import tensorflow as tf

devices = getattr(getattr(tf, "config", None), "experimental", None)
if hasattr(devices, "list_physical_devices"):
    gpus = len(devices.list_physical_devices("GPU") or devices.list_physical_devices("XPU"))
else:
    gpus = int(tf.test.is_gpu_available())
"""

PACKAGE = Package(
    "tensorflow",
    "TensorFlow",
    read,
    ("tensorflow", "tensorflow_core"),
    _PACKAGES,
    recipe,
    _SMOKE_TEST,
    counting=_COUNT,
    other_recipes={
        "amd": Recipe(
            None,
            None,
            remark="Install tensorflow-rocm from repo.radeon.com, in the build for this machine's "
            "ROCm, or use AMD's container rocm/tensorflow. PyPI's copy is for an old ROCm.",
        ),
        "apple": Recipe(
            "tensorflow=={}.{}.*".format(*METAL_IS_FOR),
            None,
            remark="The newest {} is made for TensorFlow {}.{}.".format(METAL, *METAL_IS_FOR),
            beside=[METAL],
            pythons=((3, 9), (3, 12)),
            hosts=["arm64"],
        ),
    },
    variables=["XLA_FLAGS"],
    compiling=compilers.XLA,
    toolkit_for=_toolkit_for,
    is_gpu_distribution=_is_gpu_distribution,
    kernel_state=_kernel_state,
    question_for_copy=_question_for_copy,
)
