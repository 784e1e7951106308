"""The device list of CUDA's driver API, and what its runtime remembers."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING

from ..vendor import LoadedDriver

if TYPE_CHECKING:
    from ....model.facts import Gpu, Listing

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_UNNAMED = {34: b"CUDA_ERROR_STUB_LIBRARY"}


_NO_SUITABLE_DRIVER = 35
FORK_REJECTED = 304  # by the 550 drivers. Later ones crash, and earlier ones try anew.
# What the runtime repeats for ever, once its start has ended so. No fork causes these by itself.
FAILED_STARTS = (2, 34, _NO_SUITABLE_DRIVER, 46, 100, 101, 802, 803, 804, 999)


def runtime_failure(handle: int) -> int | None:
    runtime, number = CudaDriver(handle, lambda call: None), ctypes.c_int()
    code = runtime.call("cudaGetDeviceCount", ctypes.byref(number))
    if code == _NO_SUITABLE_DRIVER:
        runtime.call("cudaDriverGetVersion", ctypes.byref(number))
        if number.value:  # it found one, which is too old for it, and no restart changes that
            return None
    return code if code in FAILED_STARTS else None


class CudaDriver(LoadedDriver):
    def version(self) -> str | None:
        number = ctypes.c_int()
        if self.call("cuDriverGetVersion", ctypes.byref(number)) or not number.value:
            return None
        return f"{number.value // 1000}.{number.value % 1000 // 10}"

    def initialise(self) -> int:
        return self.call("cuInit", 0)

    def create_context(self) -> tuple[int, str] | None:
        device, context = ctypes.c_int(), ctypes.c_void_p()
        return self.first_failure(
            ("cuInit", 0),
            ("cuDeviceGet", ctypes.byref(device), 0),
            ("cuDevicePrimaryCtxRetain", ctypes.byref(context), device),
        )

    def listing(self, initialise: bool = True) -> Listing:
        result: Listing = {"gpus": [], "version": None, "call": None, "code": None, "error": None}
        count = ctypes.c_int()
        calls: list[tuple[str, object]] = [("cuInit", 0)] if initialise else []
        for name, argument in [*calls, ("cuDeviceGetCount", ctypes.byref(count))]:
            code = self.call(name, argument)
            if code:
                result["call"], result["code"], result["error"] = name, code, self.error_name(code)
                break
        else:
            result["gpus"] = [self._gpu(index) for index in range(min(count.value, 4096))]
            for gpu in () if initialise else result["gpus"]:
                gpu["has_context"] = self._has_context(gpu["index"])
        result["version"] = self.version()
        return result

    def error_name(self, code: int) -> str:
        name = ctypes.c_char_p()  # the stub leaves it NULL
        self.call("cuGetErrorName", code, ctypes.byref(name))
        return (name.value or _UNNAMED.get(code, b"CUDA error")).decode(errors="replace")

    def _has_context(self, index: int) -> bool:
        device, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
        self.call("cuDeviceGet", ctypes.byref(device), index)
        self.call("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(active))
        return bool(active.value)

    def _gpu(self, index: int) -> Gpu:
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        code = self.call("cuDeviceGet", ctypes.byref(device), index)

        def text(call: str) -> str | None:
            buffer = ctypes.create_string_buffer(256)
            failed = code or self.call(call, buffer, len(buffer), device)
            return None if failed else buffer.value.decode(errors="replace")

        raw, uuid = ctypes.create_string_buffer(16), None
        if not code and not self.call("cuDeviceGetUuid", raw, device):
            digits = raw.raw.hex()
            cuts = ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32))
            uuid = "-".join(["GPU", *(digits[start:end] for start, end in cuts)])
        self.call("cuDeviceGetAttribute", ctypes.byref(major), _CAPABILITY_MAJOR, device)
        self.call("cuDeviceGetAttribute", ctypes.byref(minor), _CAPABILITY_MINOR, device)
        return {
            "index": index,
            "name": text("cuDeviceGetName"),
            "uuid": uuid,
            "pci": (text("cuDeviceGetPCIBusId") or "").lower() or None,
            "capability": f"{major.value}.{minor.value}" if major.value else None,
            "error": self.error_name(code) if code else None,
        }
