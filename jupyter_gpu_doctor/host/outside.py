"""What a kernel's own code may have done to its mask, which /proc does not show."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from ..model.target import Target
from ..probe.runtime import files


class Sign(NamedTuple):
    mask: str | None  # what the kernel may have now; None where that cannot be read
    text: str


def startup_files(target: Target) -> list[str]:
    """The user's own code that IPython runs in every kernel, in order."""
    ipython = target.exec_env.get("IPYTHONDIR") or os.path.join(target.home, ".ipython")
    profile = os.path.join(ipython, "profile_default")
    scripts = [n for n in files.names_in(f"{profile}/startup") if n.endswith((".py", ".ipy"))]
    found = ["ipython_config.py", "ipython_kernel_config.py", *(f"startup/{n}" for n in scripts)]
    return list(filter(os.path.isfile, (f"{profile}/{name}" for name in found)))


def sign_of_another_mask(target: Target) -> Sign | None:
    if target.vendor.mask in target.exec_env and _has_a_context(target):
        return Sign(None, "it has GPU memory mapped, so a cell has probably changed that")
    scripts = startup_files(target) if _runs_ipython(target.pid) else []
    if not scripts:
        return None
    from . import rcfiles

    for setting in reversed(rcfiles.settings(scripts, {}, "startup")):
        if setting.variable == target.vendor.mask:
            literal = re.fullmatch(r"[-\d, ]*|(GPU|MIG)-[\w,-]+", setting.value or "")
            text = f"{setting.file}:{setting.line} sets that variable, if it has run"
            return Sign(literal[0] if literal else None, text)
    return None


def _runs_ipython(pid: int | None) -> bool:
    return bool(re.search("ipykernel|ipython", files.text(f"/proc/{pid}/cmdline") or ""))


def _has_a_context(target: Target) -> bool:
    """An open node would not do: NVML opens them too, and so may a cuInit that fails."""
    with suppress(OSError), open(f"/proc/{target.pid}/maps", "rb") as maps:
        return any(line.endswith(f" {target.vendor.context_node}\n".encode()) for line in maps)
    return False
