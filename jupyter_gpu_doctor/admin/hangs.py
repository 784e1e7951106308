"""Whether the driver hung, after which a sweep starts no more probes beside it.

A call of CUDA or of NVML counts, since each further probe would be stuck in the same module. A
dead mount or a slow Python is one kernel's trouble, though it is reported as `driver-hang` too.
"""

import re

from ..model.case import Case
from ..model.codes import Code
from ..model.report import Report
from ..probe.runtime.steps import Action
from ..probe.vendors import nvidia
from ..render.sweeps import is_silent


def in_case(case: Case) -> bool:
    """A kernel that cannot find the driver leaves the hang to its shell, or to an experiment."""
    shell = [case.shell] if case.shell and case.witness and case.witness.live else []
    # Once the driver has answered, a run that was cut short only began too late.
    others = [] if case.gpu_within_reach else [*shell, *case.experiments.trials]
    steps = [
        failure["step"]
        for side in others
        for failure in side["failures"]
        if failure["kind"] == "hang"
    ]
    return case.driver_hung or any(step["action"] == Action.CALL_DRIVER for step in steps)


def in_report(found: Report) -> bool:
    """The same, as far as the report of a hub's server shows it."""
    titles = [
        finding["title"] for finding in found["findings"] if finding["code"] == Code.DRIVER_HANG
    ]
    steps = [step for title in titles for step in re.split(" from |, | and ", title)[1:]]
    # A library's name begins with "lib" and a path with "/", so neither passes for a call.
    if any(step.startswith(("cu", "nvml")) for step in steps):
        return True
    shell = found["shell"]
    reached = shell and any(library["name"] == nvidia.DRIVER for library in shell["libraries"])
    return bool(reached and is_silent(shell) and found["verdict"] == "broken")
