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
    "An admin installs Intel's GPU driver with its Level Zero runtime, and adds you to the group "
    "that owns the render nodes. These show both:",
    [Command.RENDER_NODES],
)


@rule(Code.UNEXPLAINED)
def finds_no_gpu(case: Case) -> Iterator[Finding]:
    symptoms, cards = frozenset({NO_GPU_LISTED}), assess.cards_of(case.kernel, case.vendor.name)
    for subject in makers.asked_in_vain(case):
        evidence, fix = [makers.its_answer(subject)], _DRIVER
        if not any(card["computes"] for card in cards):
            evidence.append("The PCI bus shows none of Intel's Arc, Flex or Max GPUs.")
            fix = Remedy("Run Jupyter on a machine that has one, or install a build for the CPU.")
        title = f"{subject.title} finds no Intel GPU"
        yield makers.cured_by_variables(case, subject) or Finding(
            title, evidence, symptoms, fix=fix
        )
