"""A package was asked for Intel's GPUs, and has none."""

from collections.abc import Iterator

from ...model import assess
from ...model.assess import NO_GPU_LISTED
from ...model.case import Case
from ...model.codes import Code
from ...model.remedy import Command, Remedy, by_admin
from ...model.report import Finding
from .. import makers, rule

_DRIVER = by_admin(
    "Ask an admin to install Intel's GPU driver with its Level Zero runtime, and to add you to the "
    "group that owns /dev/dri/renderD*. These commands show that group, and your own groups:",
    [Command.DRI_NODES],
)
_ON_WINDOWS = Remedy(
    "If this computer has an Intel Arc GPU, install Intel's newest graphics driver, then restart "
    "the kernel. If it has another maker's GPU, install the package's build for that GPU."
)


@rule(Code.UNEXPLAINED)
def finds_no_gpu(case: Case) -> Iterator[Finding]:
    symptoms, cards = frozenset({NO_GPU_LISTED}), assess.cards_of(case.kernel, case.vendor.name)
    for subject in makers.asked_in_vain(case):
        evidence, fix = [makers.its_answer(subject)], _DRIVER
        if case.kernel["platform"] == "win32":
            fix = _ON_WINDOWS
        elif not any(card["computes"] for card in cards):
            evidence.append("Linux lists none of Intel's Arc, Flex or Max GPUs on this machine.")
            fix = Remedy("Run Jupyter on a machine that has such a GPU.")
        yield (
            makers.cured_by_variables(case, subject)
            or makers.failed_when_asked(case, subject)
            or Finding(f"{subject.title} finds no Intel GPU", evidence, symptoms, fix=fix)
        )
