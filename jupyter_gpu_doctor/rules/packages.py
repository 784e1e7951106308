"""A framework that is built for the CPU, is told to stay there, or was written over by another."""

import os
from collections.abc import Iterable, Iterator

from ..model import smoke_tests
from ..model.assess import Kind, Subject, Symptom, is_meant_for_the_cpu
from ..model.case import Case
from ..model.changes import Change
from ..model.codes import Code
from ..model.facts import Clash, DistributionFact, Framework
from ..model.remedy import Remedy
from ..model.report import Finding, Origin
from ..model.text import listed
from ..probe import packages as known
from ..probe.loaders import names
from ..probe.vendors import nvidia
from ..remedies import advice, installers, origins, tools
from . import masks, rule


def installed(case: Case) -> Iterator[tuple[Subject, Framework]]:
    return ((subject, subject.framework) for subject in case.subjects if subject.framework)


def obstacle(subject: Subject, kind: Kind) -> frozenset[Symptom]:
    return subject.symptoms & {Symptom(kind, subject.name)}


@rule(Code.FRAMEWORK_FORCED_CPU)
def framework_forced_cpu(case: Case) -> Iterator[Finding]:
    inside = case.target.inside
    for subject, framework in installed(case):
        if obstacle(subject, Kind.FORCED):
            yield _forced_by_variable(case, subject, framework["cpu_settings"])
        elif inside and subject.name in inside["switched_off"] and framework["build"] == "gpu":
            setting = inside["switched_off"][subject.name]
            yield Finding(
                f"{subject.title} was told to stay on the CPU, by {setting}",
                ["That call came from a cell, or from a module that a cell imported."],
                subject.symptoms & {Symptom(Kind.STALE_FRAMEWORK, subject.name)},
                severity="note",
                fix=Remedy(
                    "If you want the GPU, remove the line with that call, then restart the kernel."
                ),
            )


def _forced_by_variable(case: Case, subject: Subject, settings: list[str]) -> Finding:
    symptoms = obstacle(subject, Kind.FORCED)
    name, cure = settings[0], case.cure_for(symptoms)
    value = case.kernel["variables"].get(name, "")
    origin = origins.in_kernel(case, name, value, "sets the variable")
    evidence = [known.named(subject.name).cpu_settings[setting] for setting in settings]
    if case.target.exec_env.get(name) == value:
        evidence += [] if origin else origins.inherited_from(case, name, value)
        fix = advice.for_cure(case, cure, [Change("unset", setting) for setting in settings])
    else:
        evidence.append(masks.SET_LATER)
        fix = advice.reworded(case, cure, masks.remove_the_line(name, origin))
    title = f"{name}='{value}' keeps {subject.title} on the CPU"
    rows = [masks.variable_row(case, setting) for setting in settings]
    return Finding(title, evidence, symptoms, rows=rows, origin=origin, cure=cure, fix=fix)


@rule(Code.PACKAGE_MISSING)
def package_missing(case: Case) -> Iterator[Finding]:
    for subject, _ in installed(case):
        if not (symptoms := obstacle(subject, Kind.MISSING)):
            continue
        python = case.kernel["interpreter"]["executable"] if case.kernel["interpreter"] else ""
        evidence = [f"The kernel's Python is {python}.", *why_it_counts(case, subject)]
        fix = installers.replace_build(case, subject, f"Install {subject.title}") or Remedy(
            f"No current build of {subject.title} suits this driver and GPU."
        )
        title = f"{subject.title} is not installed for this kernel"
        yield Finding(title, evidence, symptoms, severity="note", fix=fix)


def why_it_counts(case: Case, subject: Subject) -> list[str]:
    work = case.target.inside["work"] if case.target.inside else None
    place = work["asked"].get(subject.name) if work else None
    return (
        [f"Line {place['line']} of cell {place['cell']} asks {subject.title} for the GPU."]
        if place
        else []
    )


@rule(Code.CPU_ONLY_BUILD)
def cpu_only_build(case: Case) -> Iterator[Finding]:
    for subject, framework in installed(case):
        symptoms = obstacle(subject, Kind.CPU_BUILD) | obstacle(subject, Kind.HIDDEN_BUILD)
        if not symptoms:
            continue
        cure, hidden = case.cure_for(symptoms), framework["installation"]["hides"]
        owners = [it for it in framework["installation"]["packages"] if it["name"] != subject.name]
        by = f", by the package {_titles(owners)}" if owners else ""
        evidence = [
            f"This build is installed in {framework['folder']}{by}.",
            *why_it_counts(case, subject),
        ]
        fix = advice.fix(case, cure.changes) if cure else _gpu_build(case, subject, framework)
        origin = None
        if hidden:
            evidence.append(
                f"This copy hides the {case.vendor.api} build in {hidden}, which comes later on "
                "sys.path."
            )
            fix, origin = _uncover(case, framework, fix if cure else None)
        title = f"{subject.title} is a CPU-only build"
        yield Finding(title, evidence, symptoms, severity="note", origin=origin, cure=cure, fix=fix)


def _gpu_build(case: Case, subject: Subject, framework: Framework) -> Remedy:
    opening = f"Replace {subject.title} with its {case.vendor.api} build"
    if subject not in case.deciding:
        opening = (
            f"If {subject.title} should use the GPU too, replace it with its {case.vendor.api} "
            "build"
        )
    other = installers.replace_build(case, subject, opening, framework["version"])
    return other or installers.no_build(case, subject)


def _uncover(
    case: Case, framework: Framework, proven: Remedy | None
) -> tuple[Remedy, Origin | None]:
    installation, site = framework["installation"], os.path.dirname(framework["folder"])
    if installation["place"] == "user":
        names = [package["name"] for package in installation["packages"]] or [framework["name"]]
        removal = Remedy(
            "Remove the copy in your home folder, then restart the kernel:",
            [tools.pip(case, "uninstall", *names, *installation["companions"])],
        )
        return proven._replace(lasting=removal) if proven else removal, None
    origin = None
    if installation["place"] == "PYTHONPATH":
        origin = origins.in_kernel(case, "PYTHONPATH", site, "puts that folder first")
    return proven or Remedy(f"Take {site} off the kernel's sys.path, or remove that copy."), origin


def _titles(packages: Iterable[DistributionFact]) -> str:
    return listed(f"{package['name']} {package['version']}" for package in packages)


@rule(Code.PACKAGE_CONFLICT)
def package_conflict(case: Case) -> Iterator[Finding]:
    for subject, framework in installed(case):
        if symptoms := obstacle(subject, Kind.INCOMPLETE):
            listing = _titles(framework["installation"]["packages"])
            title = f"{listing} is listed as installed, but its files are gone"
            evidence = [
                f"The package's list of files (RECORD) names {framework['folder']}/__init__.py, "
                "which does not exist.",
                "That happens when another package that owned the same files is removed.",
            ]
            fix = _afresh(case, subject, framework["version"])
            yield Finding(title, evidence, symptoms, fix=fix)
        elif len(framework["installation"]["packages"]) > 1 and not is_meant_for_the_cpu(subject):
            yield _rivals(case, subject, framework)
        if mismatch := framework["conflict"] or framework["mismatch"]:
            symptoms, said = smoke_tests.failed_with(case, subject, Code.PACKAGE_CONFLICT)
            symptoms |= obstacle(subject, Kind.CONFLICT)
            title = f"the packages of {subject.title} do not go together"
            fix = _afresh(case, subject, framework["version"])
            for other, engine in installed(case):
                if other.name == framework.get("engine"):
                    title = f"{subject.title} does not go with {other.title}"
                    fix = installers.suit_engine(case, subject, framework, engine)
            yield Finding(title, [mismatch, *said], symptoms, fix=fix)
        for clash in framework["installation"]["clashes"]:
            yield from _twins(case, subject, framework, clash)


def _afresh(case: Case, subject: Subject, keep: str | None) -> Remedy:
    opening = "Remove what is there and install the GPU package alone"
    return installers.replace_build(case, subject, opening, keep) or Remedy(f"{opening}.")


def _rivals(case: Case, subject: Subject, framework: Framework) -> Finding:
    packages = framework["installation"]["packages"]
    winners = [package for package in packages if package["intact"]]
    losers = [package for package in packages if not package["intact"]]
    is_for_gpu = known.named(subject.name).is_gpu_distribution
    for_gpu = [package for package in packages if is_for_gpu(package["name"], package["version"])]
    lost_gpu = [package for package in losers if package in for_gpu]
    evidence = [
        f"Both packages unpack into {framework['folder']}, and the last one installed wins."
    ]
    symptoms: frozenset[Symptom] = frozenset()
    if lost_gpu and framework["build"] == "cpu":
        symptoms = obstacle(subject, Kind.CPU_BUILD)
        evidence.append("What is there now is a CPU-only build.")
    elif lost_gpu and len({package["name"] for package in for_gpu}) > 1:
        # The one that lost may be the one that suits this machine, but nothing else is its fault.
        symptoms = obstacle(subject, Kind.OLD_DRIVER)
    if symptoms and framework["build"] == "gpu":
        cuda = framework["toolkit_version"]
        evidence.append(f"What is there now needs a driver for CUDA {cuda}.")
    elif not symptoms:
        evidence.append("Removing either of them would delete the other's files too.")
    title = f"{_titles(packages)} own the same files"
    if len(winners) == 1:
        title = f"{_titles(winners)} has overwritten {_titles(losers)}"
    keep = lost_gpu[0]["version"] if symptoms else framework["version"]
    return Finding(title, evidence, symptoms, fix=_afresh(case, subject, keep))


def _twins(case: Case, subject: Subject, framework: Framework, clash: Clash) -> Iterator[Finding]:
    """It matters only where the framework loads such a file, and that is the other CUDA's."""
    major = names.numbers(framework["toolkit_version"] or "")[:1]
    shared = {os.path.basename(path): os.path.dirname(path) for path in clash["files"]}
    from_wheels = (it["name"] for it in subject.libraries if nvidia.is_in_a_wheel(it["path"] or ""))
    used = [name for name in from_wheels if name in shared]
    ours = [p for p in clash["packages"] if major and p["name"].endswith(f"-cu{major[0]}")]
    if not used or not ours or ours[0]["intact"]:
        return
    broken = [item for item in subject.failed if {item["name"], *item["uses"]} & set(used)]
    blocked = [item for item in subject.failed if item["needed_by"] in used]
    symptoms = frozenset(Symptom(Kind.LIBRARY, item["name"]) for item in broken + blocked)
    failed, said = smoke_tests.failed_in(subject, used)
    others = [package for package in clash["packages"] if package not in ours]
    wheels = [package["name"] for package in clash["packages"]]
    text = (
        "Remove both packages and put back the right one, then restart the kernel. Whatever needs "
        "the other package belongs in an environment of its own."
    )
    wanted = [f"{ours[0]['name']}=={ours[0]['version']}"]
    yield Finding(
        f"{_titles(others)} has overwritten {_titles(ours)}, which {subject.title} needs",
        [
            f"Both packages put {listed(used, 2)} in {shared[used[0]]}, and the last one "
            "installed wins.",
            *(f"Loading fails with: {item['error']}" for item in broken if item["error"]),
            *said,
        ],
        symptoms | failed,
        fix=installers.put_back(case, subject, framework, text, wheels)
        or tools.pypi(case, framework, text, wanted, wheels),
    )
