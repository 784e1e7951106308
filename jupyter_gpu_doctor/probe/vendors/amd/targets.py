"""Whether a ROCm build has code for a GPU. Code for one gfx target runs on no other."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ....model.facts import Framework, Gpu

PORTABLE = "amdgcnspirv"  # which the runtime compiles for the GPU that it finds
# What LLVM's generic targets stand for.
_GENERIC = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx9[45].",
    "gfx10-1-generic": "gfx101.",
    "gfx10-3-generic": "gfx103.",
    "gfx11-generic": "gfx11..",
    "gfx12-generic": "gfx120.",
    PORTABLE: ".*",
}


def is_disguised_in_vain(gpu: Gpu) -> bool:
    """An override has it pass for another generation, whose instructions it does not have."""
    real, told = gpu.get("real_capability"), gpu["capability"]
    return bool(real and told and real[:-2] != told[:-2])


def covers(framework: Framework, target: str | None) -> bool:
    """True also where either is not known."""
    patterns = [_GENERIC.get(name, re.escape(name)) for name in framework["architectures"]]
    return not (target and patterns) or any(re.fullmatch(it, target or "") for it in patterns)


def lacks_code_for(framework: Framework, gpu: Gpu) -> bool:
    return is_disguised_in_vain(gpu) or not covers(framework, gpu["capability"])
