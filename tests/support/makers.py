"""Other makers' cards for a private machine, a simulated HIP, and the layouts of their builds."""

import os
import re
import struct
import subprocess
import zlib
from pathlib import Path

from jupyter_gpu_doctor.probe.loaders.system import gpu_needs

from . import layouts, libraries, wheels
from .libraries import write
from .machine import device, tmpfs

HIP = "libamdhip64.so.6"
RADEON, RADEON_6700, MI300 = "0x744c", "0x73df", "0x74a1"
RAPHAEL, RENOIR = "0x164e", "0x1636"  # integrated graphics
_TARGETS = {RADEON: 110000, RADEON_6700: 100301, RAPHAEL: 100306, RENOIR: 90012, MI300: 90402}
_TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")
_SIMULATED = Path(__file__).with_name("simulated_hip.c")


def pci(bus, vendor, model, driver=None, kind="0x030000"):
    card = Path(f"/sys/bus/pci/devices/0000:{bus:02x}:00.0")
    for name, value in {"vendor": vendor, "device": model, "class": kind}.items():
        write(card / name, value + "\n")
    if driver:
        (card / "driver").symlink_to(f"../../drivers/{driver}")


def amd_gpus(*models):
    """Cards, their topology and their nodes, all in order."""
    tmpfs("/sys/class")
    write(_TOPOLOGY / "0/properties", "cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\n")
    os.makedirs("/dev/dri")
    device("/dev/kfd")
    for at, model in enumerate(models or [RADEON]):
        pci(0x30 + at, "0x1002", model, "amdgpu", "0x120000" if model == MI300 else "0x030000")
        facts = {"simd_count": 192, "gfx_target_version": _TARGETS[model], "domain": 0}
        facts |= {"location_id": 0x30 + at << 8, "drm_render_minor": 128 + at}
        facts["unique_id"] = 0xABCDEF0123456780 + at
        write(_TOPOLOGY / f"{at + 1}/properties", "".join(f"{k} {v}\n" for k, v in facts.items()))
        device(f"/dev/dri/renderD{128 + at}")


def hip(folder, soname=HIP):
    libraries.library(folder, soname, source=_SIMULATED.read_text())
    return Path(folder)


def stand_ins(folder, users):
    """ROCm as these real files link it: the simulated HIP, and every other call doing nothing."""
    found = {}  # for each library, its symbols by their versions
    for user in users:
        for soname in gpu_needs(str(user)):
            versions = found.setdefault(soname, {})
            for name, version in wheels.imports(user, soname).items():
                versions.setdefault(version, set()).add(name)
    plain = {name for user in users for name in _unversioned(user)}
    simulated = _SIMULATED.read_text()
    for soname, versions in found.items():
        is_hip = soname.startswith("libamdhip64")
        wanted = sorted(set().union(*versions.values(), plain if is_hip else ()))
        own = [name for name in wanted if not (is_hip and f"{name}(" in simulated)]
        source = simulated * is_hip + "".join(f"int {it}(void) {{ return 0; }}\n" for it in own)
        script = "".join(f"{tag} {{ {'; '.join(sorted(it))}; }};" for tag, it in versions.items())
        file = write(Path(folder, f"{zlib.crc32(script.encode())}.map"), script)
        flags = [f"-Wl,--version-script={file}"] if script else []
        libraries.library(folder, soname, source=source, flags=flags)
    return Path(folder)


def _unversioned(path):
    """ROCm's libraries for mathematics have no symbol versions."""
    listed = subprocess.check_output(["nm", "-Du", path], text=True)
    return re.findall(r"(?m) U ((?:hip|roc|miopen|nccl|amdsmi)\w+)$", listed)


def site_of(machine):
    """A folder on sys.path, for the kernel and the shell."""
    machine.env["PYTHONPATH"] = site = machine.home / "site"
    write(machine.home / ".profile", f"export PYTHONPATH={site}\n", "a")
    return site


def torch_version(site, version, source="", **built):
    root = Path(site, "torch")
    write(root / "__init__.py", f"from . import version\n__version__ = {version!r}\n{source}")
    lines = (f"{name}: str = {built.get(name)!r}\n" for name in ("cuda", "hip", "xpu"))
    write(root / "version.py", f"__version__ = {version!r}\n{''.join(lines)}")
    layouts.record(site, "torch", version, "torch")
    return root


def rocm_torch(site, targets="gfx90a gfx942 gfx1030 gfx1100", own_hip=True):
    """As PyTorch's own index has it, with HIP beside its libraries under a name with no version."""
    counting = """import ctypes, types
def _count():
    number = ctypes.c_int()
    ctypes.CDLL(__path__[0] + "/lib/libtorch_hip.so").hipGetDeviceCount(ctypes.byref(number))
    return number.value
cuda = types.SimpleNamespace(device_count=_count, is_available=_count)
"""
    root = torch_version(site, "2.9.0+rocm6.4", counting, hip="6.4.43484-123eb5128")
    name = "libamdhip64.so" if own_hip else HIP
    libraries.library(root / "lib", "libtorch_hip.so", needs=[name], rpath="$ORIGIN")
    write(root / "lib/libtorch_python.so", f"code\0gfx\0{targets}\0more")
    if own_hip:
        hip(root / "lib", name)
    return root


def bundle(*targets):
    """As clang-offload-bundler writes it: an offset, a size and a name for each entry."""
    names = ["host-x86_64-unknown-linux--", *(f"hipv4-amdgcn-amd-amdhsa--{it}" for it in targets)]
    entries = (struct.pack("<QQQ", 4096, 0, len(name)) + name.encode() for name in names)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + b"".join(entries)


def with_bundle(data):
    """C for a library that holds it."""
    section = '__attribute__((section(".hip_fatbin")))'
    return f"{section} const unsigned char code[] = {{{','.join(map(str, data))}}};"


def real_runtime():
    """conda-forge's build of AMD's HIP and ROCr. The prefix, for a private machine to be shown."""
    create = ["micromamba", "create", "-qy", "-c", "conda-forge", "hip-runtime-amd=6.3", "-p"]
    return wheels.once("rocm-6.3", lambda prefix: subprocess.run([*create, prefix], check=True))
