"""The build, or the notebook's code, is for another maker's GPU than the one that is here."""

from collections.abc import Iterator

from ..model import assess, phrases
from ..model.assess import NO_GPU_LISTED, Kind, Subject, gpus_of, is_meant_for_the_cpu
from ..model.case import Case, Meaning
from ..model.codes import Code
from ..model.remedy import Remedy
from ..model.report import Finding
from ..model.text import listed
from ..model.variables import LIBRARY_PATH
from ..probe import vendors
from ..probe.vendors.vendor import Vendor
from ..remedies import advice, installers, origins
from . import masks, rule
from .packages import installed, obstacle, why_it_counts


@rule(Code.WRONG_GPU_VENDOR)
def build_for_another_maker(case: Case) -> Iterator[Finding]:
    here = case.vendor
    for subject, framework in installed(case):
        symptoms = obstacle(subject, Kind.WRONG_VENDOR)
        if not symptoms or is_meant_for_the_cpu(subject):
            continue
        theirs = vendors.named(framework["made_for"])
        evidence = [
            f"This build is installed in {framework['folder']}.",
            f"{theirs.api} runs only on {theirs.maker}'s GPUs, and no driver changes that.",
            *_hardware(case, theirs.name),
            *why_it_counts(case, subject),
        ]
        opening = f"Replace {framework['title']} with its {here.api} build"
        if subject not in case.deciding:
            opening = (
                f"If {framework['title']} should use the GPU too, install its {here.api} build"
            )
        fix = installers.replace_build(case, subject, opening) or installers.no_build(case, subject)
        title = f"{subject.title} is built for {theirs.label}, and the GPU here is {here.maker}'s"
        yield Finding(title, evidence, symptoms, severity="note", fix=fix)


def _hardware(case: Case, other: str) -> list[str]:
    side = case.kernel
    own = [card["address"] for card in assess.cards_of(side, case.vendor.name) if card["computes"]]
    gpus = gpus_of(side["monitor"]) or gpus_of(side["compute"])
    said = [f"This machine has {phrases.gpu_names(gpus)}."] if gpus else []
    if own and not gpus:
        said.append(f"This machine has an {case.vendor.maker} GPU (PCI address {listed(own, 3)}).")
    if assess.cards_of(side, other):
        maker = vendors.named(other).maker
        said.append(
            f"The machine's {maker} graphics are of a kind that the usual builds cannot use."
        )
    return said


@rule(Code.WRONG_GPU_VENDOR)
def code_for_another_maker(case: Case) -> Iterator[Finding]:
    inside, vendor = case.target.inside, case.vendor
    if not inside or vendor.device == vendors.DEFAULT.device:
        return
    named = inside["work"].get("devices", {})
    place = None if vendor.device in named else named.get("cuda") or named.get("torch.cuda")
    said = [f"Line {place['line']} of cell {place['cell']} asks for CUDA."] if place else []
    for subject in case.subjects:
        symptoms = obstacle(subject, Kind.WRONG_DEVICE)
        if subject.name == "torch" and subject.gpus and (place or symptoms):
            can = f"{subject.title} can use {vendor.maker}'s GPU, but never as a CUDA device."
            title, fix = _about_cuda_code(vendor)
            yield Finding(title, [*said, can], symptoms, severity="note", fix=fix)


def _about_cuda_code(vendor: Vendor) -> tuple[str, Remedy]:
    return f'the code asks for "cuda", and the GPU here is "{vendor.device}"', Remedy(
        f'In the code, replace "cuda" with "{vendor.device}". Also replace .cuda() with '
        f'.to("{vendor.device}"), and torch.cuda.is_available() with torch.{vendor.device_test}().'
    )


def as_code_for_cuda(meaning: Meaning, vendor: Vendor) -> Meaning | None:
    """Where the GPU goes by another name, PyTorch is right to be built without CUDA."""
    lacks_cuda = meaning.code is Code.CPU_ONLY_BUILD and "CUDA" in meaning.quote
    if vendor.device == vendors.DEFAULT.device or not lacks_cuda or meaning.package != "torch":
        return None
    title, remedy = _about_cuda_code(vendor)
    return meaning._replace(code=Code.WRONG_GPU_VENDOR, title=title, remedy=remedy)


def asked_in_vain(case: Case) -> Iterator[Subject]:
    """Those that were asked for their GPUs, and have none."""
    return (subject for subject in case.subjects if subject.compute and not subject.gpus)


def its_answer(subject: Subject) -> str:
    error = subject.compute and subject.compute["error"]
    return f"In a new process, {subject.title} {f'failed: {error}' if error else 'listed no GPU.'}"


def failed_when_asked(case: Case, subject: Subject) -> Finding | None:
    """It raised an error or died, which says nothing about the GPU or its driver."""
    if not (subject.framework and subject.compute and subject.compute["error"]):
        return None
    opening = f"Unless the error names another cause, install {subject.framework['title']} again"
    fix = installers.replace_build(case, subject, opening)
    return Finding(
        f"{subject.title} fails when it is asked for {case.vendor.maker}'s GPU",
        [its_answer(subject)],
        frozenset({NO_GPU_LISTED}),
        fix=fix or Remedy(f"{opening}, then restart the kernel."),
    )


def cured_by_variables(case: Case, subject: Subject) -> Finding | None:
    """The package alone was asked, so an experiment is all that can name a setting."""
    symptoms = frozenset({NO_GPU_LISTED})
    if not (cure := case.cure_for(symptoms)) or not cure.changes:
        return None
    first, names = cure.changes[0], list(dict.fromkeys(it.variable for it in cure.changes))
    title, code = f"{listed(names)} keeps {subject.title} from the GPU", Code.UNEXPLAINED
    origin, evidence = None, [its_answer(subject)]
    if first.variable == LIBRARY_PATH and first.adds_folder:
        title = f"{subject.title} needs {first.value} on {LIBRARY_PATH}"
        code, (origin, lost) = Code.LIBRARY_NOT_ON_PATH, origins.how_lost(case, first.value)
        evidence += lost
    elif first.action == "set" and first.variable not in case.vendor.overrides:
        title = f"{subject.title} finds the GPU only with {listed(names)} set as in your shell"
    elif first.variable in case.vendor.overrides:
        value, code = case.kernel["variables"].get(first.variable, ""), Code.DEVICES_MASKED
        origin = origins.in_kernel(case, first.variable, value, "sets the variable")
    rows = [masks.variable_row(case, name) for name in names if name in case.vendor.overrides]
    fix = advice.fix(case, cure.changes)
    return Finding(
        title, evidence, symptoms, rows=rows, origin=origin, cure=cure, fix=fix, code=code
    )
