"""What to do about a DLL that no variable leads to, or that no GPU package brings."""

from collections.abc import Sequence

from ..model.assess import Subject
from ..model.changes import Change
from ..model.facts import Library
from ..model.library_causes import folder_of
from ..model.remedy import Command, Remedy
from ..model.text import listed
from ..probe import vendors
from ..probe.loaders import names
from ..probe.vendors.nvidia.dlls import ZLIB

_REDISTRIBUTABLE = "https://aka.ms/vs/17/release/vc_redist.x64.exe"


def added_by_a_cell(changes: Sequence[Change]) -> Remedy:
    """`changes` are folders for `os.add_dll_directory`."""

    def literal(folder: str) -> str:
        """No path on Windows has a double quote in it."""
        return repr(folder) if folder.endswith("\\") else f'r"{folder}"'

    lines = ["import os", *(f"os.add_dll_directory({literal(it.value)})" for it in changes)]
    return Remedy(
        "Put this at the top of the notebook's first cell, then restart the kernel:",
        [Command.IN_A_CELL(code=lines)],
    )


def not_from_a_gpu_package(subject: Subject, libraries: Sequence[Library]) -> Remedy | None:
    """How to get these, where they are missing, damaged or too old."""
    wanted = [library["name"] for library in libraries]
    if not all(map(names.is_dll, wanted)) or any(map(vendors.is_gpu_library, wanted)):
        return None
    then = "start the program anew" if subject.is_program else "restart the kernel"
    if all(map(names.is_visual_cpp, wanted)):
        return _visual_cpp(libraries, then)
    if wanted == [ZLIB]:
        user = subject.library(libraries[0]["needed_by"])
        return Remedy(
            f"Put the 64-bit {ZLIB} into {folder_of(user) if user else 'the folder of cuDNN'}: "
            "NVIDIA's guide to installing this cuDNN has a link to it. Or replace cuDNN by 8.9.4 "
            f"or a later 8.9, which has zlib built in. Then {then}."
        )
    users = listed(library["needed_by"] for library in libraries)
    return Remedy(
        f"Install {users} again, with all that its instructions ask for, then {then}. "
        f"Do not download {listed(wanted, 3)} from a site that offers single DLLs."
    )


def _visual_cpp(libraries: Sequence[Library], then: str) -> Remedy:
    install = (
        f"Install the latest Microsoft Visual C++ Redistributable from {_REDISTRIBUTABLE}, or "
        f"repair it if it is there. Then {then}."
    )
    own = [it["path"] for it in libraries if it["path"] and not _is_in_system32(it)]
    if not own:
        return Remedy(install, actor="admin")
    return Remedy(
        f"Update the package that brought {listed(own, 2)}, or rename that copy so that Windows' "
        f"own is taken. Then {then}.",
        lasting=Remedy(install, actor="admin"),
    )


def _is_in_system32(library: Library) -> bool:
    return folder_of(library).lower().endswith("\\system32")
