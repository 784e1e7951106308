"""The report: one JSON object, redacted, from which every view is drawn."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from .. import __version__
from .facts import Gpu, SearchStop
from .finding import Finding, Row
from .redaction import redactor
from .text import map_strings, printable


class RowJson(TypedDict):
    label: str
    cells: list[str]
    differs: bool


class SectionJson(TypedDict):
    title: str
    rows: list[RowJson]


class OriginJson(TypedDict):
    file: str
    line: int | None
    text: str
    quote: str | None


class AdviceJson(TypedDict):
    text: str
    commands: list[str]


class FixJson(AdviceJson):
    automatic: bool
    lasting: AdviceJson | None


class FindingJson(TypedDict):
    code: str
    severity: Literal["error", "warning", "note"]
    title: str
    evidence: list[str]
    columns: list[str]
    rows: list[RowJson]
    origin: OriginJson | None
    proven: bool
    proof: str | None
    fix: FixJson | None


class FrameworkJson(TypedDict):
    name: str
    title: str
    version: str | None
    imported: bool
    usable: bool | None
    status: str


class LibraryJson(TypedDict):
    name: str
    needed_by: str
    path: str | None
    rule: str | None
    problem: str | None
    error: str | None


class SideJson(TypedDict):
    gpus: list[Gpu]
    nvml_gpus: list[Gpu] | None
    frameworks: list[FrameworkJson]
    python: dict[str, str] | None
    library_path: dict[str, list[str]]
    search_order: list[SearchStop]
    libraries: list[LibraryJson]
    variables: dict[str, str]


class KernelSpecJson(TypedDict):
    name: str
    file: str


class _Named(TypedDict):
    name: str
    pid: int | None
    kernelspec: KernelSpecJson | None


class TargetJson(_Named, total=False):
    launcher: str | None


class ReportJson(TypedDict):
    schema: Literal[1]
    verdict: Literal["ok", "broken", "unknown"]
    summary: str
    partial: bool
    target: TargetJson
    kernel: SideJson | None
    shell: SideJson | None
    findings: list[FindingJson]
    ruled_out: list[str]
    limits: list[str]
    columns: list[str]
    comparison: list[SectionJson]
    doctor_version: str


SCHEMA = 1
Report = dict[str, Any]


def assemble(verdict: str, summary: str, findings: Sequence[Finding], **fields: Any) -> Report:
    return {
        "schema": SCHEMA,
        "verdict": verdict,
        "summary": summary,
        "partial": False,
        "target": None,
        "kernel": None,
        "shell": None,
        "findings": [_finding(finding) for finding in findings],
        "ruled_out": [],
        "limits": [],
        "columns": [],
        "comparison": [],
        "doctor_version": __version__,
    } | fields


def redacted(report: Report, home: str, secrets: set[str]) -> Report:
    redact = redactor(home, secrets)
    result: Report = map_strings(report, lambda text: printable(redact(text)))
    return result


def rows_as_json(rows: Sequence[Row]) -> list[dict[str, Any]]:
    return [row._asdict() for row in rows]


def _finding(finding: Finding) -> dict[str, Any]:
    fix = finding.fix
    return {
        "code": finding.code.value,
        "severity": finding.severity,
        "title": finding.title,
        "evidence": finding.evidence,
        "columns": [],
        "rows": rows_as_json(finding.rows),
        "origin": finding.origin._asdict() if finding.origin else None,
        "proven": finding.proof is not None,
        "proof": finding.proof,
        "fix": fix
        and {
            "text": fix.text,
            "commands": fix.commands,
            "automatic": fix.automatic,
            "lasting": fix.lasting._asdict() if fix.lasting else None,
        },
    }
