"""Pure functions from a `Case` to findings.

The files here hold for every vendor. A folder named after a vendor holds its own.
"""

import os
import pkgutil
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import NamedTuple

from ..model.assess import Symptom
from ..model.case import Case
from ..model.codes import Code
from ..model.report import Finding
from ..remedies import advice, launchers

Check = Callable[[Case], Iterable[Finding]]
_SEVERITIES = ("error", "warning", "note")


class Rule(NamedTuple):
    code: Code
    check: Check


_RULES: dict[str, Rule] = {}  # by name, since an interrupted import is done again


def rule(code: Code) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        _RULES[f"{check.__module__}.{check.__name__}"] = Rule(code, check)
        return check

    return register


@cache
def all_rules(vendor: str) -> list[Rule]:
    """In the order of their codes' ranks."""
    top, found = os.path.dirname(__file__), []
    for package, folder in ((__name__, top), (f"{__name__}.{vendor}", os.path.join(top, vendor))):
        modules = pkgutil.iter_modules([folder], package + ".")
        found += [import_module(module.name).__name__ for module in modules if not module.ispkg]
    rules = (entry for entry in _RULES.values() if entry.check.__module__ in found)
    from .limits import unexplained  # it takes whatever the others leave

    return sorted(rules, key=lambda entry: (entry.code.rank, entry.check is unexplained))


def judge(case: Case, only: Container[Code] | None = None) -> tuple[list[Finding], list[str]]:
    """The findings, the root cause first, and a sentence for each rule that failed."""
    findings, failures = [], []
    taken: set[Symptom] = set()
    for code, check in all_rules(case.vendor.name):
        if only is not None and code not in only:
            continue
        try:
            found = [advice.with_proof(case, finding) for finding in check(case)]
        except Exception as error:  # one broken rule must not cost the user the others
            failures.append(f"The rule {code} failed ({type(error).__name__}: {error}).")
            continue
        for finding in found:
            own = finding.explains - taken
            if own or not finding.explains:
                severity = "error" if own & case.decisive_symptoms else finding.severity
                named = finding.code if code is Code.UNEXPLAINED else code
                fix = finding.fix and launchers.within_reach(case.target, code, finding.fix)
                findings.append(replace(finding, code=named, severity=severity, fix=fix))
                taken |= own
    from .work import with_the_last_error  # it has imported `rule` from here

    findings = with_the_last_error(case, findings)
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity)), failures
