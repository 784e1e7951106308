"""Whether a CUDA build suits this driver and these GPUs."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ...loaders.names import numbers

if TYPE_CHECKING:
    from typing import Literal

    from ....model.facts import Framework, Gpu, Listing

# By CUDA's major version, the oldest compute capability that it compiles for.
OLDEST_GPU = {13: (7, 5), 12: (5, 0), 11: (3, 5), 10: (3, 0)}
_MINOR_COMPATIBLE_SINCE = 11
_TARGET = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")


def needed_cuda(framework: Framework) -> tuple[int, ...]:
    """The oldest CUDA whose driver runs this build."""
    built = numbers(framework["toolkit_version"] or "")[:2]
    return built[:1] if built >= (_MINOR_COMPATIBLE_SINCE,) else built


def driver_is_too_old(framework: Framework, cuda: Listing) -> bool:
    return bool(cuda["version"]) and numbers(cuda["version"] or "") < needed_cuda(framework)


def code_for(framework: Framework, gpu: Gpu) -> Literal["native", "ptx", "none", "unknown"]:
    """What the build has that runs on this GPU. PTX has to be compiled by the driver first."""
    capability = numbers(gpu["capability"] or "")
    targets = list(filter(None, map(_TARGET.fullmatch, framework["architectures"])))
    if not capability:
        return "unknown"
    if not targets:
        major = numbers(framework["toolkit_version"] or "0")[:1]
        oldest = max((gpu for cuda, gpu in OLDEST_GPU.items() if (cuda,) <= major), default=())
        return "none" if capability < oldest else "unknown"
    kinds = set()
    for kind, major_digits, minor_digit, suffix in (target.groups() for target in targets):
        built = (int(major_digits), int(minor_digit))
        crosses_generations = kind == "compute" and not suffix
        if capability == built or (
            capability > built
            and suffix != "a"
            and (crosses_generations or capability[0] == built[0])
        ):
            kinds.add(kind)
    return "native" if "sm" in kinds else "ptx" if kinds else "none"
