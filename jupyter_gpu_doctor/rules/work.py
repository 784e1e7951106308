"""The GPU is usable, and the notebook's own code does not use it, or has failed on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..model.case import Case
from ..model.codes import Code
from ..model.notebook import LastError, Model
from ..model.remedy import Command, Remedy
from ..model.report import Finding
from ..model.text import agree, capitalised, listed
from . import rule

_MOST_NAMED = 5


@rule(Code.WORK_ON_CPU)
def models_on_the_cpu(case: Case) -> Iterator[Finding]:
    models = case.target.inside["work"]["models"] if case.target.inside else []
    for subject in (subject for subject in case.subjects if subject.usable):
        own = [model for model in models if model["package"] == subject.name]
        idle = sorted((m for m in own if m["on_cpu"]), key=lambda m: -(m["parameters"] or 0))
        if not idle:
            continue
        # Beside one on the GPU, it is mostly a copy, or was moved back on purpose.
        is_all_the_work = subject in case.deciding and all(model["on_cpu"] for model in models)
        names, shown = [model["name"] for model in idle], idle[:_MOST_NAMED]
        what = f"the {agree(names, 'model', 'models')} {listed(names, 3)}"
        yield Finding(
            f"the GPU works, but {what} {agree(names, 'is', 'are')} on the CPU",
            [_described(model) for model in shown],
            severity="warning" if is_all_the_work else "note",
            fix=Remedy(idle[0]["advice"], [Command.IN_A_CELL(code=m["line"]) for m in shown]),
        )


def _described(model: Model) -> str:
    size = f", with {model['parameters']:,} parameters" if model["parameters"] else ""
    return f"{model['name']} is of the class {model['type']}{size}."


def quoted(error: LastError) -> str:
    if error.meaning is None:
        return f"{capitalised(error.place)} failed on an import."
    verb = "printed" if error.is_printed else "failed with"
    return f"{capitalised(error.place)} {verb}: {error.meaning.quote}"


def with_the_last_error(case: Case, findings: Sequence[Finding]) -> list[Finding]:
    """It is evidence for the finding that accounts for it, or else a finding of its own."""
    error, found = case.last_error, list(findings)
    if error is None:
        return found
    code = error.meaning and error.meaning.code
    for at, finding in enumerate(found):
        if finding.severity == "error" or (finding.code is code and finding.severity != "note"):
            found[at] = replace(finding, evidence=[*finding.evidence, quoted(error)])
            return found
    if error.meaning is None:
        return found
    if error.libraries and case.accounts_for_the_last_error:
        title = f"{error.place} could not load {listed(error.libraries)}, which loads now"
        again = Remedy("Run that cell again. If it still fails, restart the kernel first.")
        return [*found, Finding(title, [quoted(error)], fix=again, code=Code.RESTART_NEEDED)]
    evidence = [quoted(error)]
    if not case.accounts_for_the_last_error:
        apart = "The error came from a separate process, perhaps of another Python. "
        tested = "The check found no fault that would cause this error"
        more = (
            "."
            if case.options.deep
            else ". Check again with --deep to try a real operation on the GPU."
        )
        evidence.append((apart if error.is_printed else "") + tested + more)
    title = f"in {error.place}, {error.meaning.title}"
    return [Finding(title, evidence, fix=error.meaning.remedy, code=error.meaning.code), *found]
