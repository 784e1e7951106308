"""Looks up the errors of --deep in the catalogue of messages."""

from dataclasses import replace

from ..model import smoke_tests
from ..model.case import Case


def classified(case: Case) -> Case:
    failed = smoke_tests.ended_in(case, "error")
    if not failed:
        return case
    from ..logs import meaning  # the catalogue is slow to import

    found = {test["name"]: meaning.of_error(test["detail"] or "") for test in failed}
    return replace(case, meanings={name: one for name, one in found.items() if one})
