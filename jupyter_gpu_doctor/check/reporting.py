"""Makes the report of a case."""

import os
from collections.abc import Sequence
from typing import cast

from ..host.deadline import Deadline, is_still_silent
from ..model import assess, phrases, report, variables
from ..model.assess import Subject
from ..model.case import Case
from ..model.facts import Side
from ..model.finding import Finding
from ..model.redaction import home_shortener
from ..model.report import LibraryJson, Report, SideJson, TargetJson
from ..model.target import Target
from ..model.text import map_strings
from ..remedies import launchers
from . import comparison
from .verdict import limits_of, reason, ruled_out, summary_of, verdict_of, why_unknown


def build_report(case: Case, findings: Sequence[Finding], failures: Sequence[str]) -> Report:
    verdict = verdict_of(case, findings)
    target, launcher = case.target, launchers.recognise(case.target)
    witness = [case.witness.label] if case.witness and case.shell else []
    found = report.assemble(
        verdict,
        summary_of(case, verdict),
        findings,
        {**_target(target), "launcher": launcher.name if launcher else None},
        partial=bool(target.kind == "pid" or target.stand_in or failures),
        limits=[*limits_of(case), *failures],
        home=target.home,
    )
    found["reason"] = why_unknown(case) if verdict == "unknown" else None
    found["driver_hung"] = case.driver_hung
    found["kernel"] = kernel = _side(case.kernel, case.subjects, case.lead)
    kernel["library_path"]["now"] = variables.library_path(target.env)
    if case.shell:
        theirs = assess.subjects(case.shell)
        found["shell"] = _side(case.shell, theirs, case.in_shell(case.lead) or theirs[0])
    found["ruled_out"] = ruled_out(case) if verdict == "broken" else []
    found["columns"] = ["kernel", *(["server"] if case.server else []), *witness]
    for title, rows in comparison.sections(case).items():
        found["comparison"].append({"title": title, "rows": report.rows_as_json(rows)})
    for finding in found["findings"]:
        finding["columns"] = ["kernel", *witness]
    return _redacted(found, target.home, case.all_secrets, is_still_silent(target.home))


def not_checked(target: Target, reason: str) -> Report:
    found = report.unchecked(target.noun, reason, None, "cannot be checked from here")
    found["target"] = _target(target)
    found["limits"] = ["Run %gpudoctor in the notebook itself."]
    return _redacted(found, target.home, target.secrets, is_still_silent(target.home))


def given_up(noun: str, pid: int | None, error: Exception, check: Deadline) -> Report:
    found = report.unchecked(noun, reason(error, check), pid)
    if not isinstance(error, OSError):
        hint = "A dead network mount can cause this; --timeout allows a slow one more time."
        found["limits"] = [hint]
    return _redacted(found, os.path.expanduser("~"), set(), may_hang=True)


def _redacted(found: Report, home: str, secrets: set[str], may_hang: bool) -> Report:
    """Redaction looks up where the home really lies, which a dead home would never tell."""
    if not may_hang:
        return report.redacted(found, home, secrets)
    shortened: Report = map_strings(report.redacted(found, "", secrets), home_shortener(home))
    return shortened


def _target(target: Target) -> TargetJson:
    spec = target.spec
    return {
        "name": target.noun,
        "pid": None if target.kind == "kernelspec" else target.pid,
        "kernelspec": {"name": spec.name, "file": spec.file} if spec else None,
        "started_with": target.started_with,
    }


def _side(side: Side, subjects: Sequence[Subject], lead: Subject) -> SideJson:
    interpreter = side["interpreter"]
    entries = [entry["text"] for entry in side["library_path"]]
    return {
        "gpus": lead.gpus,
        "nvml_gpus": side["monitor"]["gpus"] if side["monitor"] else None,
        "frameworks": [
            {
                "name": subject.name,
                "title": subject.title,
                "version": subject.framework["version"],
                "imported": subject.imported,
                "usable": subject.usable,
                "status": phrases.trouble(subject),
            }
            for subject in subjects
            if subject.framework
        ],
        "python": interpreter
        and {"executable": interpreter["executable"], "version": interpreter["version"]},
        "library_path": {"at_exec": entries, "now": entries},
        "search_order": (lead.framework and lead.framework["search_order"]) or side["search_order"],
        "libraries": [
            cast(LibraryJson, {key: dict(library)[key] for key in LibraryJson.__annotations__})
            for library in comparison.libraries_of(side).values()
        ],
        "variables": side["variables"],
    }
