"""A fresh process gets the GPU, and the running kernel holds on to an older state."""

import os
from collections.abc import Iterator

from ..model import phrases, staleness
from ..model.assess import STALE, Kind, Symptom
from ..model.case import Case
from ..model.codes import Code
from ..model.report import Finding
from ..model.text import capitalised, listed
from ..remedies import advice
from . import rule

_AFRESH = "A fresh process now loads all its libraries and gets a GPU from the driver."


@rule(Code.RESTART_NEEDED)
def stale_kernel(case: Case) -> Iterator[Finding]:
    stale = frozenset(symptom for symptom in case.symptoms if symptom.kind in STALE)
    if stale:  # one restart cures them all, so the one that says most stands for them
        first = min(stale, key=lambda s: (s not in case.decisive_symptoms, STALE.index(s.kind), s))
        title, evidence = _what_it_holds(case, first)
        # The probe does not import a framework, so it has not seen that one work afresh.
        afresh = "with nothing changed, a fresh process loads every library and finds the GPU"
        proof = None if first.kind is Kind.STALE_FRAMEWORK else afresh
        yield Finding(title, [evidence], stale, proof=proof, fix=advice.RESTART)
    elif doubt := staleness.doubt(case.recheck):
        yield Finding(
            f"{case.vendor.api} seems to have failed to start earlier in this kernel",
            [
                f"{capitalised(doubt)}, as happens after a failed start. The kernel is unharmed.",
                "A package that saw that failure stays on the CPU.",
                _AFRESH,
            ],
            fix=advice.RESTART,
        )


def _what_it_holds(case: Case, symptom: Symptom) -> tuple[str, str]:
    vendor, api, recheck = case.vendor, case.vendor.api, case.recheck
    if recheck and symptom.kind is Kind.STALE_DRIVER:
        return (
            f"{api} failed to start earlier in this kernel, and the driver remembers that",
            "Asked again in a copy of this kernel, "
            f"{phrases.status(vendor, recheck['driver_code'])} ({vendor.first_call} still returns "
            f"{recheck['driver_code']}).",
        )
    if recheck and symptom.kind is Kind.STALE_PATH:
        return (
            f"this kernel cannot find {listed(recheck['unreachable'], 2)}, but a new kernel can",
            "The library's folder is on LD_LIBRARY_PATH, but did not exist yet when the kernel "
            "started.",
        )
    subject = next(subject for subject in case.subjects if subject.name == symptom.name)
    if recheck and symptom.kind is Kind.STALE_RUNTIME:
        path, code = min(staleness.failed_runtimes(subject, recheck).items())
        return (
            f"{api} failed to start earlier in this kernel, and will not try again",
            f"Asked again in a copy of this kernel, {phrases.status(vendor, code)} "
            f"({os.path.basename(path)} still gives error {code}).",
        )
    return (
        f"{subject.title} looked for GPUs earlier in this kernel, found none, "
        "and will not look again",
        _AFRESH,
    )
