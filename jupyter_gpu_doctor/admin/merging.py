"""One change for all groups whose cures set variables in the same place.

Pasted one after the other, the second group's lines would take back the first one's.
"""

import json
from collections.abc import Hashable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise
from typing import NamedTuple

from ..model import variables
from ..model.remedy import Values
from ..model.report import AdviceJson, FindingJson, InstructionJson, RemedyJson, Report
from ..probe.vendors import VENDORS
from ..remedies import launchers
from . import vetting

_LISTS = (variables.LIBRARY_PATH, variables.PRELOAD, "PATH", "PYTHONPATH")
_PROVEN_APART = (
    "This one change cures several groups of kernels. "
    "The parts of the change were proven one by one, so check again afterwards."
)


class Need(NamedTuple):
    """What one group of kernels asks of its launcher."""

    reports: Sequence[Report]
    cause: FindingJson
    advice: AdviceJson
    remedy: RemedyJson

    @property
    def values(self) -> Values:
        return self.remedy["calls"][-1]["variables"]

    @property
    def users(self) -> frozenset[str | None]:
        return frozenset(found["target"].get("user") for found in self.reports)

    @property
    def place(self) -> Hashable:
        """Equal where the lines go into one file. A terminal or a crontab is one user's."""
        launcher, remedy = self.reports[0]["target"].get("launcher"), self.remedy
        is_shared = remedy["actor"] == "admin" or launcher in launchers.CONTAINERS
        calls = [(call["command"], call["arguments"]) for call in remedy["calls"] + remedy["cited"]]
        return json.dumps([calls, remedy["file"]]), None if is_shared else self.users

    def had(self, name: str) -> list[str]:
        kernel = self.reports[0]["kernel"]
        return variables.entries(name, kernel and kernel["variables"].get(name))


def need_of(reports: Sequence[Report], cause: FindingJson) -> Need | None:
    """Advice that did not pass the vetting has no `remedy`, and so joins no other."""
    advice = cause["fix"] and cause["fix"]["lasting"]
    remedy = advice and advice["remedy"]
    if advice and remedy and remedy["calls"] and remedy["calls"][-1]["variables"]:
        return Need(reports, cause, advice, remedy)
    return None


def merged(needs: Sequence[Need]) -> InstructionJson | None:
    """None where no one setting would suit them all."""
    values = _values(needs)
    if values is None or any(_clash(*pair) for pair in combinations(needs, 2)):
        return None
    *first, last = needs[0].remedy["calls"]
    cautions = [it for need in needs for it in need.remedy.get("cautions", ())]
    texts = dict.fromkeys(vetting.without_caution(need.advice) for need in needs)
    return {
        "text": " ".join([vetting.caution(cautions) + _PROVEN_APART, *texts]),
        "commands": vetting.written([*first, {**last, "variables": values}]),
    }


def _values(needs: Sequence[Need]) -> dict[str, str | None] | None:
    values: dict[str, str | None] = {}
    for name in dict.fromkeys(name for need in needs for name in need.values):
        theirs = [need for need in needs if name in need.values]
        wanted = {need.values[name] for need in theirs}
        if len(wanted) == 1:
            values[name] = wanted.pop()
        elif name in _LISTS and (entries := _entries(name, theirs)) is not None:
            values[name] = ":".join(entries) or None
        else:
            return None
    return values


def _entries(name: str, needs: Sequence[Need]) -> list[str] | None:
    """All that any adds, in an order that keeps each one's own, without what any takes off."""
    lists = [variables.entries(name, need.values[name]) for need in needs]
    added, removed = set[str](), set[str]()
    for need, entries in zip(needs, lists, strict=True):
        added |= set(entries) - set(need.had(name))
        removed |= set(need.had(name)) - set(entries)
    order = TopologicalSorter[str]({entry: () for entries in lists for entry in entries})
    for entries in lists:
        for before, after in pairwise(dict.fromkeys(entries)):
            order.add(after, before)
    try:
        return None if added & removed else [it for it in order.static_order() if it not in removed]
    except CycleError:
        return None


def _clash(one: Need, other: Need) -> bool:
    """Each has a home of its own in mind, or its own copy of a library that has one name."""
    homes = any("~" in (value or "") for need in (one, other) for value in need.values.values())
    if homes and len(one.users | other.users) > 1:
        return True
    shared = _libraries(one) & _libraries(other)
    return bool(shared) and _builds(one) != _builds(other) and one.values != other.values


def _libraries(need: Need) -> set[str]:
    """Any copy of the driver's that was seen to work will do for everyone."""
    drivers = {name for vendor in VENDORS for name in vendor.driver_libraries}
    labels = {row["label"] for row in need.cause["rows"]}
    return labels - drivers - set(variables.SHOWN)


def _builds(need: Need) -> set[str]:
    sides = filter(None, (found["kernel"] for found in need.reports))
    return {framework["title"] for side in sides for framework in side["frameworks"]}
