"""What PyTorch makes of ROCm's masks, beyond what HIP does."""

from collections.abc import Iterator

from ...model.case import Case
from ...model.changes import Change
from ...model.codes import Code
from ...model.report import Finding
from ...probe.loaders.names import numbers
from ...probe.vendors.amd import HIP_MASK, ROCR_MASK
from ...remedies import advice, origins
from .. import masks, rule
from ..packages import installed

_PYTORCH_COMPARES_SINCE = (2, 7)


@rule(Code.DEVICES_MASKED)
def more_than_the_lower_mask_leaves(case: Case) -> Iterator[Finding]:
    """HIP passes over the surplus, and so lists a GPU."""
    lower, upper = (case.kernel["variables"].get(name) for name in (ROCR_MASK, HIP_MASK))
    if lower is None or upper is None or upper.count(",") <= lower.count(","):
        return
    for subject, framework in installed(case):
        is_strict = numbers(framework["version"] or "") >= _PYTORCH_COMPARES_SINCE
        if subject.name == "torch" and subject.gpus and is_strict:
            yield Finding(
                f"{HIP_MASK} names more GPUs than {ROCR_MASK} leaves",
                ["With these values, torch.cuda.device_count() raises an error."],
                rows=[masks.variable_row(case, name) for name in (ROCR_MASK, HIP_MASK)],
                origin=origins.in_kernel(case, HIP_MASK, upper, "sets it"),
                fix=advice.for_cure(case, None, [Change("unset", HIP_MASK)]),
            )
