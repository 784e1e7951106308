"""JAX, whose GPU support is a plugin beside jaxlib."""

from __future__ import annotations

import os
import re
import sys
from typing import Sequence

from .. import vendors
from ..loaders import names
from ..runtime import files
from ..runtime.files import along, assigned, existing, extension
from ..vendors import nvidia
from . import compilers
from .package import (
    ARM,
    LATEST,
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

_OTHER_PLUGINS = {"rocm": "amd", "metal": "apple", "intel": "intel", "oneapi": "intel"}
_CPU_SETTINGS = {
    "JAX_PLATFORMS": "JAX starts only the backends that this variable lists.",
    "JAX_PLATFORM_NAME": "JAX computes on the backend that this names.",
}
_PLATFORMS = {"nvidia": ["cuda"], "amd": ["rocm"], "apple": ["metal"], "intel": ["sycl", "oneapi"]}
_BRIDGE = "jax._src.xla_bridge"
_CUDNN_9_SINCE = (0, 4, 29)
_CUDA_13_SINCE = (0, 7, 2)  # 0.7.1 has the extra, and no plugin was published for it
_WITHOUT_PLUGIN = {"0.4.32": (X86, ARM), "0.4.38": (ARM,)}  # withdrawn, and not published
_NVML_SINCE = (0, 8, 2)

# By the name in its own version check: the library, and its version for CUDA 11, 12 and 13.
_CHECKED = {
    "CUDA": ("libcudart", {11: "11.0", 12: "12", 13: "13"}),
    "cuDNN": ("libcudnn", {11: "8", 12: "9", 13: "9"}),
    "cuFFT": ("libcufft", {11: "10", 12: "11", 13: "12"}),
    "cuSOLVER": ("libcusolver", {11: "11", 12: "11", 13: "12"}),
    "cuPTI": ("libcupti", {11: "11.8", 12: "12", 13: "13"}),
    "cuBLAS": ("libcublas", {11: "11", 12: "12", 13: "13"}),
    "cuSPARSE": ("libcusparse", {11: "11", 12: "12", 13: "12"}),
}


def read(folder: str, search_path: Sequence[str]) -> PackageFiles:
    sites = list(dict.fromkeys([os.path.dirname(folder), *search_path]))
    version = _version_in(folder)
    jaxlib = [os.path.dirname(path) for path in along(sites, "jaxlib/version.py")]
    if not jaxlib:
        reason = "jaxlib, without which it cannot run, is not there"
        return PackageFiles("unreadable", version, reason)
    plugins = [
        os.path.join(home, name)
        for home in along(sites, "jax_plugins")
        for name in files.names_in(home)
        if existing(os.path.join(home, name), "__init__.py")
    ]
    by_major: dict[int, str] = {}
    for plugin in plugins:
        for number in re.findall(r"^xla_cuda(\d\d)$", os.path.basename(plugin)):
            by_major.setdefault(int(number), plugin)
    others = {
        v: it
        for word, v in _OTHER_PLUGINS.items()
        for it in plugins
        if word in os.path.basename(it)
    }
    offered = [*others, *[nvidia.VENDOR.name] * bool(by_major)]
    vendor = next((it.name for it in vendors.by_preference() if it.name in offered), None)
    if vendor in others:
        return _with_other_plugin(version, jaxlib[0], vendor, others[vendor])
    if not by_major:
        return _without_cuda_plugin(version, jaxlib[0], sites)
    major, plugin = min(by_major.items())  # they register in this order, and the first one stays
    if sys.platform != "linux":
        return PackageFiles("gpu", version, toolkit_version=str(major))
    if major not in _CHECKED["CUDA"][1] or not existing(plugin, "xla_cuda_plugin.so"):
        reason = f"its plugin for CUDA {major} has an unknown layout"
        return PackageFiles("unreadable", version, reason)

    kernels = along(sites, f"jax_cuda{major}_plugin")[:1]
    checker = [path for home in kernels for path in extension(home, "_versions")]
    backend = existing(plugin, "xla_cuda_plugin.so")
    startup = files.text(os.path.join(plugin, "__init__.py")) or ""
    built = _version_in(plugin) or version
    release = names.numbers(built or "")
    wanted = _checked(startup, major, release)
    needs_monitor = release >= _NVML_SINCE
    roots = [*along(sites, "nvidia/cu13", "nvidia/cuda_nvcc"), sys.prefix]
    return PackageFiles(
        "gpu",
        version,
        toolkit_version=str(major),
        loads=[
            Load(wanted, checker or backend, before=_preloaded(startup, sites)),
            Load([nvidia.DRIVER, nvidia.NVML] if needs_monitor else [nvidia.DRIVER], backend),
        ],
        needs_monitor=needs_monitor,
        cpu_settings=[name for name in _CPU_SETTINGS if _leaves_out_the_gpu(os.getenv(name))],
        tools=compilers.of_xla(roots, ["CUDA_ROOT", "CUDA_HOME"]),
        mismatch=_mismatch(sorted(by_major), built, _version_in(jaxlib[0])),
        conflict=_conflict(built, _version_in(jaxlib[0])),
        with_toolkit=f"jax[cuda{major}]=={version}" if version else None,
    )


def _version_in(folder: str) -> str | None:
    path = os.path.join(folder, "version.py")
    return assigned(path, "_version") or assigned(path, "__version__")


def _with_other_plugin(version: str | None, jaxlib: str, vendor: str, plugin: str) -> PackageFiles:
    settings = [name for name in _CPU_SETTINGS if _leaves_out_the_gpu(os.getenv(name), vendor)]
    found = PackageFiles("gpu", version, cpu_settings=settings, vendor=vendor)
    if vendor != "amd" or sys.platform != "linux":
        return found
    from . import native

    backend = native.required(native.read_files(existing(plugin, "xla_rocm_plugin.so"), ()))
    if backend.build != "gpu":
        return found._replace(build="unreadable", detail="its plugin for ROCm cannot be read")
    built = _version_in(plugin)
    conflict = _conflict(built, _version_in(jaxlib), "ROCm")
    return backend._replace(version=version, cpu_settings=settings, conflict=conflict)


def _without_cuda_plugin(version: str | None, jaxlib: str, sites: Sequence[str]) -> PackageFiles:
    if extension(os.path.join(jaxlib, "cuda"), "_solver"):
        return PackageFiles("unreadable", version, "a jaxlib with CUDA built in is not supported")
    if along(sites, "libtpu"):
        return PackageFiles("other", version, "TPUs")
    return PackageFiles("cpu", version)


def _checked(source: str, major: int, release: tuple[int, ...]) -> list[str]:
    """It starts its CUDA backend only once it has read the version of each of these."""
    labels = re.findall(r'(?m)^ *(?:\w+ = )?_version_check\(\s*"(\w+)"', source)
    if not labels or os.environ.get("JAX_SKIP_CUDA_CONSTRAINTS_CHECK"):
        labels = ["CUDA", "cuDNN"]  # it would list the GPU without them, and compile nothing
    known = filter(None, map(_CHECKED.get, labels))
    versions = {family: by_major[major] for family, by_major in known}
    if "libcudnn" in versions and release < _CUDNN_9_SINCE:
        versions["libcudnn"] = "8"
    return [f"{family}.so.{number}" for family, number in versions.items()]


def _preloaded(startup: str, sites: Sequence[str]) -> list[str]:
    found = []
    for wheel, listed in re.findall(r'_load\("(\w+)", \[([^]]*)\]', startup):
        for home in along(sites, f"nvidia/{wheel}")[:1]:
            found += existing(os.path.join(home, "lib"), *re.findall(r'"([^"]+)"', listed))
    return found


def _leaves_out_the_gpu(platforms: str | None, vendor: str | None = "nvidia") -> bool:
    """With no vendor, any maker's will do."""
    own = [
        name for maker, listed in _PLATFORMS.items() if vendor in (None, maker) for name in listed
    ]
    return bool(platforms and {"gpu", *own}.isdisjoint(re.split("[, ]", platforms.lower())))


def _mismatch(
    majors: Sequence[int], plugin: str | None, jaxlib: str | None, api: str = "CUDA"
) -> str | None:
    if len(majors) > 1:
        return f"JAX has plugins for CUDA {majors[0]} and {majors[1]}, and only one can register."
    if plugin and jaxlib and names.numbers(plugin)[:3] != names.numbers(jaxlib)[:3]:
        return f"JAX's {api} plugin is version {plugin} and jaxlib is {jaxlib}; the two must match."
    return None


def _conflict(plugin: str | None, jaxlib: str | None, api: str = "CUDA") -> str | None:
    """A plugin that is older than jaxlib may still register, and a newer one never does."""
    is_newer = plugin and jaxlib and names.numbers(plugin)[:3] > names.numbers(jaxlib)[:3]
    return _mismatch((), plugin, jaxlib, api) if is_newer else None


def recipe(needs: BuildRequirements) -> Recipe | None:
    kept = names.numbers(needs.keep or "")
    if kept < _CUDNN_9_SINCE or needs.host in _WITHOUT_PLUGIN.get(needs.keep or "", ()):
        kept = ()

    def build(major: int, python: tuple[int, int]) -> Recipe:
        return Recipe(
            f"jax[cuda{major}]" + (f"=={needs.keep}" if kept else ""),
            "jaxlib=*=cuda*",
            beside=cudnn_for(needs),
            cuda=(major,),
            gpus=((5, 2), LATEST),
            pythons=(python, LATEST),
            hosts=(X86, ARM),
        )

    newer = [] if kept and kept < _CUDA_13_SINCE else [build(13, (3, 11))]
    return needs.first_of("JAX", *newer, build(12, (3, 9)))


def _kernel_state(kernel: KernelView) -> KernelState:
    bridge = kernel.names_in(sys.modules.get(_BRIDGE))
    if not bridge:
        return KernelState()
    config = kernel.value("jax._src.config", "config")
    device = config.jax_default_device  # or its platform's name
    settings = {
        "jax_platforms": config.jax_platforms,
        "jax_platform_name": getattr(bridge.get("_PLATFORM_NAME"), "value", None),
        "jax_default_device": getattr(device, "platform", device),
    }
    for option, value in settings.items():
        if _leaves_out_the_gpu(value, None):
            return KernelState(f"jax.config's {option}", gave_up=True)
    for variable in _CPU_SETTINGS:  # read at import, and never again
        if kernel.environ.get(variable) == "cpu":
            del kernel.environ[variable]
    return KernelState(gave_up=list(bridge["_backends"]) == ["cpu"])


_SMOKE_TEST = """
step("importing jax")
import os
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or it takes most of the GPU's memory
import jax

step("listing the GPUs")
if jax.default_backend() != "gpu":
    jax.devices("cuda")  # raises the reason, where it has one
    raise RuntimeError("JAX computes on the " + jax.default_backend())
step("running a convolution")
image, weights = jax.numpy.ones((1, 1, 8, 8)), jax.numpy.ones((1, 1, 3, 3))
total = float(jax.lax.conv(image, weights, (1, 1), "VALID").sum())
expect("the convolution", total, 324)
"""
_COUNT = """
import jax

names = [device.device_kind for device in jax.devices() if device.platform not in ("cpu", "tpu")]
gpus = len(names)
"""

PACKAGE = Package(
    "jax",
    "JAX",
    read,
    ("jaxlib",),
    "jax",
    recipe,
    _SMOKE_TEST,
    r"jax-(cuda\d+|rocm\d+|oneapi)-(plugin|pjrt)",
    counting=_COUNT,
    other_recipes={
        "amd": Recipe(
            "jax[rocm7-local]",
            None,
            remark="This build uses the machine's own ROCm 7, which must be installed.",
            pythons=((3, 11), LATEST),
            hosts=[X86],
        ),
        "intel": Recipe("jax[oneapi]", None, pythons=((3, 12), LATEST), hosts=[X86]),
    },
    variables=["XLA_FLAGS"],
    cpu_settings=_CPU_SETTINGS,
    compiling=compilers.XLA,
    toolkit_for=lambda wanted, needs: [wanted, *(cudnn_for(needs) if "cuda12" in wanted else ())],
    meant_import=lambda folder, kernel: None if kernel.value(_BRIDGE, "_backends") else "jax",
    kernel_state=_kernel_state,
)
