"""The device list of NVML, which is what nvidia-smi shows. It ignores CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING, Any, Mapping

from .... import pynvml  # type: ignore[attr-defined]  # it is sent along
from ...runtime import workers
from . import NVML

if TYPE_CHECKING:
    from .... import pynvml  # type: ignore[attr-defined]  # it is sent along
    from ....model.facts import Gpu, Listing, Usage


_PROHIBITED, _EXCLUSIVE = 2, (1, 3)
_CROWDED = 0.25  # with a smaller share of the memory free, it matters who has the rest
_MOST_PROCESSES = 1024
# Each release of the call, and the size of its records. All begin with the pid and the bytes.
_PROCESS_CALLS = (("_v3", 24), ("_v2", 24), ("", 16))


def _call(name: str, *arguments: object) -> Any:
    workers.driver_call(name)
    value = getattr(pynvml, name)(*arguments)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _optional(name: str, *arguments: object) -> Any:
    try:
        return _call(name, *arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):  # WSL drivers have returned garbled names
        return None


def _reason(error: Exception) -> str:
    try:
        return str(error)
    except pynvml.NVMLError:  # the stub cannot name its own errors
        return "NVML error"


def listing(request: Mapping[str, Any]) -> Listing:
    result: Listing = {"gpus": [], "version": None, "call": None, "code": None, "error": None}
    call = "nvmlInit"
    try:
        _call(call)
        result["version"] = _optional("nvmlSystemGetDriverVersion")
        call = "nvmlDeviceGetCount"
        result["gpus"] = [_gpu(index, request) for index in range(min(_call(call), 4096))]
    except pynvml.NVMLError as error:
        result["call"], result["code"], result["error"] = call, error.value, _reason(error)
    return result


def _gpu(index: int, request: Mapping[str, Any]) -> Gpu:
    gpu: Gpu = {
        "index": index,
        "name": None,
        "uuid": None,
        "pci": None,
        "capability": None,
        "error": None,
    }
    try:
        handle = _call("nvmlDeviceGetHandleByIndex", index)
    except pynvml.NVMLError as error:  # one card can fail while the rest work
        gpu["code"], gpu["error"] = error.value, _reason(error)
        return gpu
    gpu["name"] = _optional("nvmlDeviceGetName", handle)
    gpu["uuid"] = _optional("nvmlDeviceGetUUID", handle)
    pci = _optional("nvmlDeviceGetPciInfo", handle)
    if pci:
        gpu["pci"] = f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"
    capability = _optional("nvmlDeviceGetCudaComputeCapability", handle)
    if capability:
        gpu["capability"] = "{}.{}".format(*capability)
    gpu["usage"] = _usage(handle, request)
    return gpu


def _usage(handle: object, request: Mapping[str, Any]) -> Usage:
    mode = _optional("nvmlDeviceGetComputeMode", handle)
    memory = _optional("nvmlDeviceGetMemoryInfo", handle)
    usage: Usage = {
        "mode": "shared",
        "total": memory.total >> 20 if memory else None,
        "free": memory.free >> 20 if memory else None,
        "mig_instances": _mig_instances(handle),
        "others": [],
        "kernel_holds": False,
        "mps": False,
    }
    if mode == _PROHIBITED:
        usage["mode"] = "prohibited"
    elif mode in _EXCLUSIVE:
        usage["mode"] = "exclusive"
    if mode in _EXCLUSIVE or (memory and memory.free < _CROWDED * memory.total):
        from . import holders

        found = [holders.describe(*process) for process in _processes(handle)]
        usage["others"] = [holder for holder in found if holder["pid"] != request["kernel_pid"]]
        usage["kernel_holds"] = holders.kernel_holds(request, found)
        usage["mps"] = holders.mps_runs(found)
    return usage


def _mig_instances(handle: object) -> int | None:
    modes = _optional("nvmlDeviceGetMigMode", handle)
    if not modes or not modes[0]:
        return None
    slots = range(min(_optional("nvmlDeviceGetMaxMigDeviceCount", handle) or 0, 64))
    return sum(bool(_optional("nvmlDeviceGetMigDeviceHandleByIndex", handle, i)) for i in slots)


def _processes(handle: object) -> list[tuple[int, int | None]]:
    """Pids and MiB. pynvml knows only the newest calls, which older drivers lack."""
    library = ctypes.CDLL(NVML)
    for suffix, size in _PROCESS_CALLS:
        name = "nvmlDeviceGetComputeRunningProcesses" + suffix
        if not hasattr(library, name):
            continue
        workers.driver_call(name)
        count = ctypes.c_uint(_MOST_PROCESSES)
        records = ctypes.create_string_buffer(_MOST_PROCESSES * 64)
        if getattr(library, name)(handle, ctypes.byref(count), records):
            return []
        offsets = range(0, min(count.value, _MOST_PROCESSES) * size, size)
        found = (struct.unpack_from("Iq", records, offset) for offset in offsets)
        return [(pid, used >> 20 if used >= 0 else None) for pid, used in found]
    return []
