"""How ROCm's three masks work together."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Mapping, Sequence

from . import CUDA_MASK, HIP_MASK, ROCR_MASK

if TYPE_CHECKING:
    from ....model.facts import Gpu

_MOST_GPUS = 64
_ANY: Gpu = {"index": 0, "name": None, "uuid": None, "pci": None, "capability": None, "error": None}


def at_fault(env: Mapping[str, str], gpus: Sequence[Gpu]) -> tuple[str, Sequence[Gpu]] | None:
    """The first that leaves no GPU, and those that it had to choose from, if they are known."""
    left = list(gpus) or [_ANY] * _MOST_GPUS
    for name in (ROCR_MASK, HIP_MASK if HIP_MASK in env else CUDA_MASK):
        if name in env:
            offered, left = left, _chosen(name, env[name], left)
            if not left:
                return name, offered if gpus or len(offered) < _MOST_GPUS else ()
    return None


def _chosen(name: str, mask: str, gpus: Sequence[Gpu]) -> list[Gpu]:
    """The list ends at its first invalid entry. Only the lower layer forgives spaces and case."""
    is_lower, found = name == ROCR_MASK, []
    for entry in mask.split(","):
        index = _index(entry.strip().lower().replace("gpu", "GPU") if is_lower else entry, gpus)
        if is_lower and re.fullmatch(r"\+?0\d", entry.strip()):
            index = int(entry)
        if index is None or index >= len(gpus) or (is_lower and index in found):
            break
        found.append(index)
    return [gpus[index] for index in dict.fromkeys(found)]


def _index(entry: str, gpus: Sequence[Gpu]) -> int | None:
    if re.fullmatch(r"0|[1-9]\d{0,8}", entry):
        return int(entry)
    if not entry.startswith("GPU-"):
        return None
    named = (at for at, gpu in enumerate(gpus) if gpu is _ANY or f"{gpu['uuid']}".startswith(entry))
    return next(named, None)
