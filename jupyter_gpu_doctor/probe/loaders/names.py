"""What the name of a library says about it."""

from __future__ import annotations

import os
import re

MUSL = "linux-musl"  # as a platform: none of glibc's rules hold there
_DLL = r"(?s)(?:lib)?(.*?)(?:(?:32|64)?_(\d[\d.]*)(?:_\d+)?)?\.dll"


def is_dll(name: str) -> bool:
    return name[-4:].lower() == ".dll"


def of_file(path: str) -> str:
    """The name by which the loader knows it. That of a DLL is in lower case."""
    return re.split(r"[\\/]", path)[-1].lower() if is_dll(path) else os.path.basename(path)


def family(name: str) -> str:
    """libcudnn.so.8.1.0, libcudnn.so.9 and cudnn64_9.dll are all of the family libcudnn."""
    dll = is_dll(name) and re.fullmatch(_DLL, of_file(name))
    return f"lib{dll.group(1)}" if dll else os.path.basename(name).partition(".so")[0]


def version(name: str) -> str:
    """A DLL's name has no dot in it: cudart64_92.dll is of 9.2, and cudart64_110.dll of 11.0."""
    dll = is_dll(name) and re.fullmatch(_DLL, of_file(name))
    if dll:
        return re.sub(r"^([3-9]|\d\d)(\d)$", r"\1.\2", dll.group(2) or "")
    return os.path.basename(name).partition(".so")[2].lstrip(".")


def is_visual_cpp(name: str) -> bool:
    """Whether it comes with the Microsoft Visual C++ Redistributable, of 2015 or later."""
    return bool(re.fullmatch(r"(concrt|msvcp|vcomp|vcruntime)140(_\w+)?\.dll", of_file(name)))


def numbers(text: str) -> tuple[int, ...]:
    """A version, for comparing."""
    return tuple(int(part) for part in re.findall(r"\d{1,9}", text))


def is_stub(path: str) -> bool:
    """The toolkit keeps its link-time stand-ins in folders of this name."""
    return os.path.basename(os.path.dirname(path)) == "stubs"


def is_musl(loader: str | None) -> bool:
    return "ld-musl" in (loader or "")
