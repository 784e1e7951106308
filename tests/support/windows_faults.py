"""Faults that several tests put on a machine under Wine."""

import re

from . import wine
from .kernels import said

TOOLKIT = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v12.6\bin"
NEEDS = "--needs C:/apps/serve.exe"
_OF_LINUX = (
    r"LD_LIBRARY_PATH|LD_PRELOAD|\.so\b|ldconfig|sudo |soname|login shell|rc file|bashrc|/bin/sh"
    r"|export |/proc|/dev/|&&|\broot\b|~/"
)


def program_and_toolkit(windows, folder=TOOLKIT):
    """A program that needs a DLL of this folder, which is on no path."""
    blas = windows.drive / folder[3:].replace("\\", "/") / "cublas64_12.dll"
    wine.compile_c(blas, "__declspec(dllexport) int start(void) { return 0; }")
    source = "int start(void); int main(void) { return start(); }"
    wine.compile_c(windows.drive / "apps/serve.exe", source, blas)


def add_card(windows, vendor, name, service=None, kind="0300", model="1234"):
    """As Plug and Play records it."""
    device = rf"PCI\VEN_{vendor}&DEV_{model}"
    values = {
        "DeviceDesc": name,
        "ClassGUID": "{4d36e968-e325-11ce-bfc1-08002be10318}",
        "HardwareID": [device],
        "CompatibleIDs": [rf"PCI\VEN_{vendor}", rf"PCI\CC_{kind}"],
        **({"Service": service} if service else {}),
    }
    key = rf"System\CurrentControlSet\Enum\{device}\3&0"
    windows.python(
        f"from winreg import *\nkey = CreateKey(HKEY_LOCAL_MACHINE, {key!a})\n"
        f"for name, value in {values!a}.items():\n"
        "    SetValueEx(key, name, 0, REG_SZ if type(value) is str else REG_MULTI_SZ, value)"
    )


def assert_speaks_of_windows(value):
    assert not re.findall(f".{{0,60}}(?:{_OF_LINUX}).{{0,60}}", said(value))
