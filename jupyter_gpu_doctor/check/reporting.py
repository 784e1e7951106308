"""Makes the report of a case."""

from collections.abc import Sequence
from typing import Any

from ..model import assess, phrases, variables
from ..model.assess import Subject
from ..model.case import Case
from ..model.facts import Side
from ..model.finding import Finding
from ..model.report import Report, assemble, redacted, rows_as_json
from ..model.target import Target
from ..model.text import capitalised
from ..remedies import launchers
from . import comparison
from .verdict import limits_of, ruled_out, summary_of, verdict_of


def build_report(case: Case, findings: Sequence[Finding], failures: Sequence[str]) -> Report:
    verdict = verdict_of(case, findings)
    target, launcher = case.target, launchers.recognise(case.target)
    witness = [case.witness.label] if case.witness and case.shell else []
    kernel = _side(case.kernel, case.subjects, case.lead)
    kernel["library_path"]["now"] = variables.library_path(target.env)
    shell = None
    if case.shell:
        theirs = assess.subjects(case.shell)
        shell = _side(case.shell, theirs, case.in_shell(case.lead) or theirs[0])
    report = assemble(
        verdict,
        summary_of(case, verdict),
        findings,
        partial=bool(target.kind == "pid" or target.stand_in or failures),
        target=_target(target) | {"launcher": launcher.name if launcher else None},
        kernel=kernel,
        shell=shell,
        ruled_out=ruled_out(case) if verdict == "broken" else [],
        limits=[*limits_of(case), *failures],
        columns=["kernel", *["server"] * (case.server is not None), *witness],
        comparison=[
            {"title": title, "rows": rows_as_json(rows)}
            for title, rows in comparison.sections(case).items()
        ],
    )
    for finding in report["findings"]:
        finding["columns"] = ["kernel", *witness]
    return redacted(report, target.home, case.all_secrets)


def not_checked(target: Target, reason: str) -> Report:
    summary = f"{capitalised(target.noun)} cannot be checked from here: {reason}."
    limits = ["Run %gpudoctor in the notebook itself."]
    report = assemble("unknown", summary, [], partial=True, target=_target(target), limits=limits)
    return redacted(report, target.home, target.secrets)


def _target(target: Target) -> dict[str, Any]:
    spec = target.spec
    return {
        "name": target.noun,
        "pid": None if target.kind == "kernelspec" else target.pid,
        "kernelspec": {"name": spec.name, "file": spec.file} if spec else None,
    }


def _side(side: Side, subjects: Sequence[Subject], lead: Subject) -> dict[str, Any]:
    interpreter = side["interpreter"]
    entries = [entry["text"] for entry in side["library_path"]]
    shown = ("name", "needed_by", "path", "rule", "problem", "error")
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
        and {key: dict(interpreter)[key] for key in ("executable", "version")},
        "library_path": {"at_exec": entries, "now": entries},
        "search_order": (lead.framework and lead.framework["search_order"]) or side["search_order"],
        "libraries": [
            {key: dict(library)[key] for key in shown}
            for library in comparison.libraries_of(side).values()
        ],
        "variables": side["variables"],
    }
