"""Findings, and the report: one JSON object, redacted, from which every view is drawn."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict, TypeVar, cast

from .. import __version__
from .assess import Symptom
from .case import Cure
from .codes import Code
from .facts import Gpu, SearchStop
from .redaction import redactor
from .remedy import Call, Remedy
from .text import capitalised, map_strings, printable

SCHEMA: Literal[1] = 1
Verdict = Literal["ok", "broken", "unknown"]
_Json = TypeVar("_Json")
Severity = Literal["error", "warning", "note"]


class Row(NamedTuple):
    label: str
    cells: Sequence[str]  # the kernel's, then the witness's
    differs: bool

    @classmethod
    def comparing(cls, label: str, cells: Sequence[str]) -> "Row":
        return cls(label, cells, len(set(cells)) > 1)


class Origin(NamedTuple):
    file: str
    line: int | None
    text: str  # completes "this line ..."
    quote: str | None = None

    @property
    def place(self) -> str:
        return f"line {self.line} of {self.file}" if self.line else self.file


@dataclass(frozen=True)
class Finding:
    title: str
    evidence: Sequence[str] = ()
    # Findings of higher rank take symptoms first. One that is left with none is dropped, and one
    # that keeps a symptom of a deciding framework is an error.
    explains: frozenset[Symptom] = frozenset()
    severity: Severity = "warning"  # unless its symptoms make it an error
    rows: Sequence[Row] = ()
    origin: Origin | None = None
    fix: Remedy | None = None
    cure: Cure | None = None  # what an experiment found, from which `proof` is worded
    proof: str | None = None
    code: Code = Code.UNEXPLAINED  # filled in from the rule, unless that is the last one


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


class CallJson(TypedDict):
    command: str
    arguments: dict[str, list[str]]
    variables: dict[str, str | None]


class _OnceVetted(TypedDict, total=False):
    cautions: list[str]  # what a sweep's reader is to make sure of first


class RemedyJson(_OnceVetted):
    actor: str  # open to a later release's values
    calls: list[CallJson]
    cited: list[CallJson]
    file: str | None
    standalone: str | None  # for a text that begins with "Or"


class InstructionJson(TypedDict):
    text: str
    commands: list[str]


class AdviceJson(InstructionJson):
    remedy: RemedyJson | None


class _OfAnInstall(TypedDict, total=False):
    install: AdviceJson  # the `fix --install` that does the same


class FixJson(AdviceJson, _OfAnInstall):
    automatic: bool
    lasting: AdviceJson | None


class FindingJson(TypedDict):
    code: str
    severity: Severity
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
    started_with: str | None  # whose environment it got, where it was started for the check
    lines: int  # of a log
    cpu_only: bool  # on purpose
    # A sweep adds these.
    user: str | None
    hub_user: str
    server: str
    kernel_id: str | None
    gpu_mebibytes: int | None
    idle_seconds: int | None  # 0 while it is busy
    own: bool  # it belongs to whoever runs the sweep
    current: bool  # the sweep runs in it
    notebooks: list[str]  # only of one's own kernels


class Report(TypedDict):
    schema: Literal[1]
    verdict: Verdict
    summary: str
    reason: str | None  # why the verdict is unknown
    driver_hung: bool | None  # None where that was not looked at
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


GROUP_KINDS = ("broken", "unknown", "no-grant", "cpu-only", "ok")
SweepKind = Literal["kernels", "specs", "image", "hub"]


class GroupJson(TypedDict):
    kind: str
    code: str | None
    severity: Severity | None
    title: str
    origin: OriginJson | None
    proven: bool
    proof: str | None
    fix: InstructionJson | None
    own_fix: InstructionJson | None  # for the reader's own kernels, where `fix` is the launcher's
    site_advice: str | None
    reports: list[int]


class HolderJson(TypedDict):
    gpu: int
    uuid: str | None
    pid: int
    user: str | None
    name: str | None  # None for a process that cannot be seen
    mebibytes: int | None
    report: int | None  # the position of the kernel that it is, or that started it


class IdleJson(TypedDict):
    user: str
    server: str  # empty for the default one
    idle_seconds: int


class SweepJson(TypedDict):
    schema: Literal[1]
    verdict: Verdict
    summary: str
    kind: SweepKind
    time: str
    host: str
    complete: bool
    host_check: Report | None
    holders: list[HolderJson] | None  # None where no GPU was seen
    groups: list[GroupJson]
    idle: list[IdleJson]
    limits: list[str]
    reports: list[Report]
    doctor_version: str


def assemble(
    verdict: Verdict,
    summary: str,
    findings: Sequence[Finding],
    target: TargetJson,
    partial: bool = False,
    limits: Sequence[str] = (),
    home: str = "",
) -> Report:
    return {
        "schema": SCHEMA,
        "verdict": verdict,
        "summary": summary,
        "reason": None,
        "driver_hung": None,
        "partial": partial,
        "target": target,
        "kernel": None,
        "shell": None,
        "findings": [_finding(finding, home) for finding in findings],
        "ruled_out": [],
        "limits": list(limits),
        "columns": [],
        "comparison": [],
        "doctor_version": __version__,
    }


def unchecked(noun: str, reason: str, pid: int | None, how: str = "could not be checked") -> Report:
    reason = reason.rstrip(".")
    target: TargetJson = {"name": noun, "pid": pid, "kernelspec": None, "launcher": None}
    summary = f"{capitalised(noun)} {how}: {reason}."
    return {**assemble("unknown", summary, [], target, partial=True), "reason": reason}


def left_alone(noun: str) -> Report:
    """A sweep probes no kernel that is CPU-only on purpose."""
    found = unchecked(noun, "this kernel is meant to run on the CPU", None, "was not checked")
    found["target"]["cpu_only"] = True
    return found


def has_a_line_for_each(frameworks: Sized) -> bool:
    """The line gives the framework's status. Of a single one, the summary has said it all."""
    return len(frameworks) > 1


def redacted(content: _Json, home: str, secrets: set[str]) -> _Json:
    redact = redactor(home, secrets)
    result: _Json = map_strings(content, lambda text: printable(redact(text)))
    return result


def rows_as_json(rows: Sequence[Row]) -> list[RowJson]:
    return [{"label": row.label, "cells": [*row.cells], "differs": row.differs} for row in rows]


def _finding(finding: Finding, home: str) -> FindingJson:
    return {
        "code": finding.code.value,
        "severity": finding.severity,
        "title": finding.title,
        "evidence": list(finding.evidence),
        "columns": [],
        "rows": rows_as_json(finding.rows),
        "origin": cast(OriginJson, finding.origin._asdict()) if finding.origin else None,
        "proven": finding.proof is not None,
        "proof": finding.proof,
        "fix": _fix(finding.fix, home) if finding.fix else None,
    }


def _fix(remedy: Remedy, home: str) -> FixJson:
    lasting = advice_as_json(remedy.lasting, home) if remedy.lasting else None
    said = as_fix(advice_as_json(remedy, home), remedy.automatic, lasting)
    if remedy.by_doctor:
        said["install"] = advice_as_json(remedy.by_doctor, home)
    return said


def as_fix(advice: AdviceJson, automatic: bool, lasting: AdviceJson | None) -> FixJson:
    return cast(FixJson, {**advice, "automatic": automatic, "lasting": lasting})


def advice_as_json(remedy: Remedy, home: str = "") -> AdviceJson:
    text = remedy.text
    return {
        "text": f"Or {text[:1].lower()}{text[1:]}" if remedy.is_alternative else text,
        "commands": remedy.lines(home),
        "remedy": {
            "actor": remedy.actor,
            "calls": [*map(_call, remedy.calls)],
            "cited": [*map(_call, remedy.cited)],
            "file": remedy.file,
            "standalone": text if remedy.is_alternative else None,
        },
    }


def _call(call: Call) -> CallJson:
    command, arguments, variables = call
    return {"command": command.name, "arguments": {**arguments}, "variables": {**variables}}
