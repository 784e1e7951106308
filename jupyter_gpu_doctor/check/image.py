"""`--image`: the verdict on builds, libraries and paths, whatever driver and GPU there may be."""

from collections.abc import Sequence
from dataclasses import replace

from ..model.case import Case
from ..model.changes import described
from ..model.codes import Code
from ..model.report import Finding, Verdict
from ..model.text import capitalised, count, listed
from .verdict import why_unknown

# The other codes blame the machine on which the image happens to be checked.
CODES = (
    *(Code.NATIVE_CRASH, Code.DRIVER_HANG, Code.DRIVER_STUB, Code.DEVICES_MASKED),
    *(Code.FRAMEWORK_FORCED_CPU, Code.DIFFERENT_INTERPRETER, Code.PACKAGE_MISSING),
    *(Code.PACKAGE_CONFLICT, Code.CPU_ONLY_BUILD, Code.PATH_SET_TOO_LATE),
    *(Code.ENVIRONMENT_NOT_ACTIVATED, Code.LOADER_CACHE_STALE, Code.LIBRARY_SHADOWED),
    *(Code.RESTART_NEEDED, Code.LIBRARY_BROKEN, Code.LIBRARY_NOT_ON_PATH),
    *(Code.LIBRARY_WRONG_VERSION, Code.LIBRARY_MISSING, Code.COMPILER_NOT_FOUND),
    *(Code.SONAME_NOT_SYMLINK, Code.TOOLKIT_MISMATCH, Code.SHELL_UNAVAILABLE),
    *(Code.UNSUPPORTED_PLATFORM, Code.UNEXPLAINED),
)
LIMIT = "Only builds, libraries and paths were judged, not the driver or a GPU."


def reworded(findings: Sequence[Finding]) -> list[Finding]:
    """No experiment has seen a GPU, and `fix` needs one. No launcher is part of an image."""
    found = []
    for finding in findings:
        if finding.cure:
            made = described(finding.cure.changes) or "nothing changed"
            finding = replace(
                finding, proof=f"with {made}, a fresh process no longer has this fault"
            )
        if fix := finding.fix:
            lasting = fix.lasting
            if lasting and any(call.variables for call in lasting.calls):
                lasting = None
            finding = replace(finding, fix=fix._replace(by_doctor=None, lasting=lasting))
        found.append(finding)
    return found


def summary_of(case: Case, verdict: Verdict) -> str:
    lead, noun = case.lead, case.target.noun
    who = f"{lead.title} in {noun}" if lead.framework or lead.is_program else noun
    if verdict == "unknown":
        return f"It is not known whether {who} is ready for a GPU: {why_unknown(case)}."
    if verdict == "broken":
        return f"{capitalised(who)} could not use a GPU, even on a machine that has one."
    judged = [subject for subject in case.deciding if subject.framework or subject.is_program]
    if not judged:
        return f"{capitalised(noun)} has no GPU framework, and none of its settings hides a GPU."
    loaded = {item["name"] for subject in judged for item in subject.libraries if item["path"]}
    titles, libraries = (
        listed(it.title for it in judged),
        count(len(loaded), "library", "libraries"),
    )
    return f"{capitalised(noun)} is ready for a GPU: {titles}, with {libraries} found."
