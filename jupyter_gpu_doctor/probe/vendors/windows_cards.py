"""The graphics cards as Windows' Device Manager has them, whether or not they have a driver."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_ulong, c_void_p, c_wchar_p
from itertools import count
from typing import TYPE_CHECKING

from ..runtime.win32 import function

if TYPE_CHECKING:
    from ...model.facts import WindowsCard

_MAKERS = {"10DE": "NVIDIA", "1002": "AMD", "8086": "Intel"}
_PRESENT_OF_ALL_CLASSES = 0x6  # one that has no driver is not yet a display adapter
_DESCRIPTION, _HARDWARE_IDS, _COMPATIBLE_IDS, _SERVICE = 0, 1, 2, 4
_FAILED = c_void_p(-1).value
_DISPLAY = "CC_03"  # PCI's class, which includes a laptop's "3D controller"


class _Device(ctypes.Structure):
    _fields_ = (("size", c_ulong), ("kind", c_ulong * 4), ("node", c_ulong), ("spare", c_void_p))


def _property(devices: int, device: _Device, which: int) -> str:
    text, kinds = ctypes.create_unicode_buffer(4096), (c_void_p, c_void_p, c_ulong, c_void_p)
    name, rest = "SetupDiGetDeviceRegistryPropertyW", (c_void_p, c_ulong, c_void_p)
    ask = function(name, c_int, *kinds, *rest, dll="setupapi")
    ask(devices, byref(device), which, None, text, ctypes.sizeof(text), None)
    return " ".join(filter(None, ctypes.wstring_at(ctypes.addressof(text), len(text)).split("\0")))


def _problem(device: _Device) -> int:
    status, problem = c_ulong(), c_ulong()
    kinds = (c_void_p, c_void_p, c_ulong, c_ulong)
    ask = function("CM_Get_DevNode_Status", c_ulong, *kinds, dll="cfgmgr32")
    return 0 if ask(byref(status), byref(problem), device.node, 0) else problem.value


def describe() -> list[WindowsCard] | None:
    """None where Windows shows no PCI device at all, so that nothing can be concluded."""
    kinds = (c_void_p, c_wchar_p, c_void_p, c_ulong)
    listing = function("SetupDiGetClassDevsW", c_void_p, *kinds, dll="setupapi")
    devices = listing(None, "PCI", None, _PRESENT_OF_ALL_CLASSES)
    if devices == _FAILED:
        return None
    nth = function("SetupDiEnumDeviceInfo", c_int, c_void_p, c_ulong, c_void_p, dll="setupapi")
    cards: list[WindowsCard] = []
    for index in count():
        device = _Device(ctypes.sizeof(_Device))
        if not nth(devices, index, byref(device)):
            break
        ids = [_property(devices, device, it).upper() for it in (_HARDWARE_IDS, _COMPATIBLE_IDS)]
        maker = _MAKERS.get(ids[0].partition("VEN_")[2][:4])
        if maker and _DISPLAY in " ".join(ids):
            name, service = (_property(devices, device, it) for it in (_DESCRIPTION, _SERVICE))
            cards.append(
                {
                    "maker": maker,
                    "device": "0x" + ids[0].partition("DEV_")[2][:4].lower(),
                    "name": name,
                    "service": service,
                    "problem": _problem(device),
                }
            )
    function("SetupDiDestroyDeviceInfoList", c_int, c_void_p, dll="setupapi")(devices)
    return cards if index else None
