"""The device list of HIP's runtime."""

from __future__ import annotations

import ctypes
import re
from typing import TYPE_CHECKING

from ...runtime import files
from ..vendor import LoadedDriver
from . import KFD, topology

if TYPE_CHECKING:
    from ....model.facts import Gpu, Listing

_NAME_LENGTH = 256
_ROOM_FOR_PROPERTIES = 1 << 13  # the structure grows, and is under 2 kB in ROCm 6


class HipDriver(LoadedDriver):
    def initialise(self) -> int:
        return self.call("hipInit", 0)

    def create_context(self) -> tuple[int, str] | None:
        memory = ctypes.c_void_p()
        allocation = ("hipMalloc", ctypes.byref(memory), ctypes.c_size_t(1))
        return self.first_failure(("hipInit", 0), ("hipSetDevice", 0), allocation)

    def listing(self, initialise: bool = True) -> Listing:
        result: Listing = {"gpus": [], "version": None, "call": None, "code": None, "error": None}
        if not initialise and not _has_started():  # any call at all would start it
            return result
        count, version = ctypes.c_int(), ctypes.c_int()
        for name, argument in (("hipInit", 0), ("hipGetDeviceCount", ctypes.byref(count))):
            code = self.call(name, argument)
            if code:
                result["call"], result["code"], result["error"] = name, code, self.error_name(code)
                break
        else:
            cards = {gpu["pci"]: gpu["capability"] for gpu in topology.gpus()}
            result["gpus"] = [self._gpu(index, cards) for index in range(min(count.value, 4096))]
        if not self.call("hipRuntimeGetVersion", ctypes.byref(version)):
            result["version"] = f"{version.value // 10**7}.{version.value // 10**5 % 100}"
        return result

    def error_name(self, code: int) -> str:
        function = getattr(self._library, "hipGetErrorName", None)
        if function is None:
            return "HIP error"
        function.restype = ctypes.c_char_p
        return str((function(code) or b"HIP error").decode(errors="replace"))

    def _gpu(self, index: int, cards: dict[str | None, str | None]) -> Gpu:
        name, bus, uuid = (ctypes.create_string_buffer(_NAME_LENGTH) for _ in range(3))
        self.call("hipDeviceGetName", name, _NAME_LENGTH, index)
        self.call("hipDeviceGetPCIBusId", bus, _NAME_LENGTH, index)
        self.call("hipDeviceGetUuid", uuid, index)  # its 16 hexadecimal digits, as text
        # Each release lays the structure out anew, and only gcnArchName has this after the name.
        properties = ctypes.create_string_buffer(_ROOM_FOR_PROPERTIES)
        self.call("hipGetDeviceProperties", properties, index)
        target = re.search(rb"gfx[0-9a-f]{3,4}", properties.raw[_NAME_LENGTH:])
        digits = re.fullmatch(rb"[0-9a-f]{16}", uuid.value)
        gpu: Gpu = {
            "index": index,
            "name": name.value.decode(errors="replace") or None,
            "uuid": f"GPU-{digits.group().decode()}" if digits else None,
            "pci": bus.value.decode(errors="replace").lower() or None,
            "capability": target.group().decode() if target else None,
            "error": None,
        }
        real = cards.get(gpu["pci"])
        if real and target and real != gpu["capability"]:
            gpu["real_capability"] = real
        return gpu


def _has_started() -> bool:
    return f" /dev/{KFD}\n" in (files.text("/proc/self/maps", 64 << 20) or "")
