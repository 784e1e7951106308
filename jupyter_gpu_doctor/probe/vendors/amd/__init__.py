"""AMD's catalogue. Every check imports it, so the rest of this folder waits until it is needed."""

from __future__ import annotations

from importlib import import_module
from typing import Any, Callable

from ..vendor import Family, Folders, Monitor, Status, Vendor

HIP = "libamdhip64"
PCI_ID = "0x1002"
PCI_CLASSES = ("0x03", "0x12")  # the MI300 is a "processing accelerator"
KFD = "kfd"
# The first is applied below HIP. The others count what it leaves, and the last only if it is alone.
ROCR_MASK, HIP_MASK, CUDA_MASK = (f"{it}_VISIBLE_DEVICES" for it in ("ROCR", "HIP", "CUDA"))
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
IN_WHEELS = ("_rocm_sdk_*/lib", "_rocm_sdk_core/lib/rocm_sysdeps/lib")

_HOMES = ("ROCM_PATH", "ROCM_HOME", "HIP_PATH")
_MATHS = ("blas", "fft", "rand", "solver", "sparse")
_EXTRAS = ("librccl", "libroctracer64", "libroctx64", "librocprofiler", "librocm", "libamd_smi")
_LIBRARIES = (
    *(HIP, "libhsa-runtime64", "libhsakmt", "libamd_comgr", "libhiprtc", "libMIOpen"),
    *(f"lib{layer}{name}" for layer in ("hip", "roc") for name in _MATHS),
    *_EXTRAS,
)
# 101 is what the first call gives where the runtime below HIP fails to start.
_STATUSES = {2: Status.OUT_OF_MEMORY, 100: Status.NO_DEVICE, 101: Status.NO_DEVICE}
_WELL_KNOWN = """
    /opt/rocm/lib /opt/rocm*/lib /opt/rocm*/lib64 /opt/rocm/core*/lib /usr/lib64 /usr/local/lib
    /opt/rocm*/lib/rocm_sysdeps/lib /opt/amdgpu/lib/*-linux-gnu /opt/amdgpu/lib64
    /.singularity.d/libs ~/rocm*/lib ~/.local/lib
"""


def _later(module: str, name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module(f"{__name__}.{module}"), name)(*arguments)


VENDOR = Vendor(
    name="amd",
    maker="AMD",
    api="ROCm",
    pci_id=PCI_ID,
    pci_classes=PCI_CLASSES,
    # Cards from Vega on, then the integrated graphics from the Radeon 700M series on.
    models=r"0x(66a.|68[67].|73[1-9a-f].|7[4-8]..|15bf|15c8|190[01]|150e|1586|1114)",
    driver=f"{HIP}.so",
    driver_versions=tuple(f"{HIP}.so.{major}" for major in (7, 6, 5)),
    open_driver=_later("hip", "HipDriver"),
    first_call="hipInit",
    statuses=_STATUSES,
    libraries=[Family(name) for name in _LIBRARIES],
    mask=HIP_MASK,
    layered_masks=(ROCR_MASK, HIP_MASK, CUDA_MASK),
    mask_at_fault=_later("masks", "at_fault"),
    id_prefixes=("GPU-",),
    toolkit_homes=_HOMES,
    variables=(ROCR_MASK, OVERRIDE, *_HOMES),
    overrides=(OVERRIDE,),
    runtime=HIP,
    numbered_as_the_toolkit=(HIP, "libhiprtc"),
    extras=_EXTRAS,
    code_section=".hip_fatbin",
    read_device_code=_later("bundles", "read"),
    folders=Folders(_WELL_KNOWN.split(), IN_WHEELS, ["[rR][oO][cC][mM]*/lib*", "rocm*/*/lib*"]),
    wheels="rocm(-sdk-.*)?",
    card_nodes=r"dri/renderD\d+",
    control_node=f"/dev/{KFD}",
    context_node=f"/dev/{KFD}",
    log_commands=("timeout 30 rocminfo", "sudo dmesg -T | grep -E 'amdgpu|kfd'"),
    monitor=Monitor("KFD", "rocm-smi", None, {}, _later("topology", "listing")),
    inspect_host=_later("host", "AmdInspection"),
    lacks_code_for=_later("targets", "lacks_code_for"),
)
