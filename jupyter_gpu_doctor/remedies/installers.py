"""What to install, in the words of the tool that looks after the kernel's environment.

A `pip install` would be undone by the next `uv sync` or pixi solve, and would lie over conda's
files, so each tool gets its own.
"""

import os
import re
from collections.abc import Sequence

from ..model.assess import Subject
from ..model.case import Case
from ..model.facts import Framework, Library
from ..model.finding import Fix
from ..model.text import agree, listed, shell_word
from ..probe import packages, vendors
from ..probe.loaders import names
from ..probe.loaders.names import numbers
from ..probe.packages.package import BuildRequirements, Recipe
from ..probe.vendors import nvidia
from ..probe.vendors.nvidia.builds import OLDEST_GPU
from ..probe.vendors.vendor import Family

_CONDAS = ("conda", "mamba", "micromamba")


def name_in(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def from_conda(framework: Framework) -> bool:
    installation = framework["installation"]
    specs = installation["packages"]
    managed = installation["manager"] in (*_CONDAS, "pixi")
    return managed and bool(specs) and all(package["from_conda"] for package in specs)


def _line(case: Case, *words: str) -> str:
    return " ".join(shell_word(word, case.target.home) for word in words)


def pip(case: Case, action: str, *words: str) -> str:
    """`action` is install or uninstall. uv's environments have no pip of their own."""
    interpreter = case.kernel["interpreter"]
    python = interpreter["executable"] if interpreter else "python"
    if any(f["installation"]["manager"].startswith("uv") for f in case.kernel["frameworks"]):
        return _line(case, "uv", "pip", action, "--python", python, *words)
    return _line(case, python, "-m", "pip", action, *["-y"] * (action == "uninstall"), *words)


def conda(case: Case, framework: Framework, *specs: str, again: bool = False) -> list[str]:
    installation, interpreter = framework["installation"], case.kernel["interpreter"]
    if installation["manager"] == "pixi":
        project = ["--manifest-path", installation["project"] or os.curdir]
        reinstall = [_line(case, "pixi", "reinstall", *project)] * again
        return [_line(case, "pixi", "add", *project, *specs), *reinstall]
    ours = installation["manager"] in _CONDAS and interpreter
    program = installation["manager"] if ours else "conda"
    where = ["-p", interpreter["prefix"]] if ours and interpreter else []
    flags = ["--force-reinstall"] * again
    return [_line(case, program, "install", *where, "-c", "conda-forge", *flags, *specs)]


def pypi(
    case: Case,
    framework: Framework,
    requirements: Sequence[str],
    removed: Sequence[str] = (),
    index_url: str | None = None,
) -> list[str]:
    """Install these. What is in `removed` goes first, even if it is to come back."""
    installation = framework["installation"]
    manager, project = installation["manager"], installation["project"] or os.curdir
    staying = [name_in(requirement) for requirement in requirements]
    dropped = [n for n in installation["declared"] if n in removed and n not in staying]
    if manager == "uv-project":
        where = ["--project", project]
        index = ["--index", f"{framework['name']}={index_url}"] if index_url else []
        lines = [["uv", "remove", *where, *dropped]] if dropped else []
        lines.append(["uv", "add", *where, *requirements, *index])
        lines += [["uv", "sync", *where, "--reinstall"]] if removed else []
    elif manager == "pixi":
        where = ["--manifest-path", project]
        index = ["--index", index_url] if index_url else []
        lines = [["pixi", "remove", *where, "--pypi", *dropped]] if dropped else []
        lines.append(["pixi", "add", *where, "--pypi", *requirements, *index])
        lines += [["pixi", "reinstall", *where]] if removed else []
    else:
        flags = ["--user"] if installation["place"] == "user" and manager != "uv" else []
        flags += ["--index-url", index_url] if index_url else []
        first = [pip(case, "uninstall", *dict.fromkeys(removed))] if removed else []
        return [*first, pip(case, "install", *requirements, *flags)]
    return [_line(case, *words) for words in lines]


_ASSUMED_CUDA = (12, 9)
_ASSUMED_GPU = (7, 5)


def _requirements(case: Case, subject: Subject, keep: str | None) -> BuildRequirements:
    nvml, interpreter = case.kernel["monitor"], case.kernel["interpreter"]
    gpus = subject.gpus or (nvml["gpus"] if nvml else [])
    capability = min(filter(None, (numbers(g["capability"] or "") for g in gpus)), default=None)
    driver = numbers((subject.compute and subject.compute["version"]) or "") or _ASSUMED_CUDA
    dropped_by = [major for major, oldest in OLDEST_GPU.items() if (capability or oldest) < oldest]
    return BuildRequirements(
        min([driver, *((major - 1, 99) for major in dropped_by)]),
        capability or _ASSUMED_GPU,
        numbers(interpreter["version"] if interpreter else "3.12")[:2],
        case.kernel["platform"],
        keep and keep.partition("+")[0],
    )


def replace_build(
    case: Case, subject: Subject, opening: str, keep: str | None = None
) -> Fix | None:
    """Replace all that claim the framework's folder. None where no build suits this machine."""
    framework = subject.framework
    if framework is None or case.kernel["platform"] == "darwin":
        return None
    needs = _requirements(case, subject, keep)
    recipe = packages.named(subject.name).recipe(needs)
    if recipe is None:
        return None
    installation = framework["installation"]
    remarks = (
        []
        if subject.compute and subject.compute["version"]
        else ["This assumes a driver for CUDA 12."]
    )
    if from_conda(framework):
        spoilt = framework["build"] == "incomplete"
        limit = f"cuda-version<{needs.cuda[0] + 1}"
        commands = conda(case, framework, recipe.conda, limit, again=spoilt)
        if installation["manager"] == "pixi":
            remarks.append(
                f'The manifest needs cuda = "{needs.cuda[0]}" under [system-requirements].'
            )
    else:
        companions = installation["companions"]
        removed = [package["name"] for package in installation["packages"]] + companions
        # Those from a special index have to come back from it. The others are its dependencies.
        wanted = [recipe.pip, *(companions if recipe.index_url else ())]
        commands = pypi(case, framework, wanted, removed, recipe.index_url)
        remarks += [recipe.remark, _about_indirect_rivals(framework, recipe)]
    remarks.append(_about_its_place(framework))
    return Fix(" ".join(filter(None, [*remarks, f"{opening}, then restart the kernel:"])), commands)


def _about_indirect_rivals(framework: Framework, recipe: Recipe) -> str:
    """uv puts back whatever another package depends on."""
    installation = framework["installation"]
    settled = {*installation["declared"], name_in(recipe.pip)}
    rivals = [p["name"] for p in installation["packages"] if p["name"] not in settled]
    if installation["manager"] != "uv-project" or not rivals:
        return ""
    return (
        f"Another package depends on {rivals[0]}, so first add "
        f"""override-dependencies = ["{rivals[0]}; sys_platform == 'never'"] under [tool.uv]."""
    )


def _about_its_place(framework: Framework) -> str:
    return {
        "PYTHONPATH": "This copy comes from PYTHONPATH: take its folder off, or it will still win.",
        "source": "This copy runs from a source folder: build that anew, or give it up as follows.",
    }.get(framework["installation"]["place"], "")


def _driver(case: Case, verb: str) -> Fix:
    host = case.kernel["host"]
    module, maker = host["module_version"] if host else None, case.vendor.maker
    what = f"the libraries of {maker}'s driver {module}" if module else f"{maker}'s driver"
    return Fix(
        f"An admin {verb} {what} with the system's package manager; pip and conda cannot. "
        "Then restart the kernel."
    )


def install_missing(case: Case, subject: Subject, libraries: Sequence[Library]) -> Fix:
    wanted = [library["name"] for library in libraries]
    framework = subject.framework
    if (
        framework is None
        or case.vendor.driver in wanted
        or set(wanted) <= set(case.vendor.driver_libraries)
    ):
        return _driver(case, "installs")
    if not any(map(vendors.is_gpu_library, wanted)):
        return Fix(
            f"Install the system package that provides {listed(wanted)}, in a recent version."
        )
    cuda, listed_wheels = framework["toolkit_version"], _listed_wheels(framework, libraries)
    if from_conda(framework) or listed_wheels:
        return install_again(case, subject, libraries)
    if framework["with_toolkit"]:
        text = "Install the CUDA libraries that go with it, then restart the kernel"
        if call := packages.named(subject.name).wheel_loader:
            text += f" and call {call} before making a session"
        return Fix(text + ":", pypi(case, framework, [framework["with_toolkit"]]))
    if case.vendor is nvidia.VENDOR and cuda and not packages.named(subject.name).brings_wheels:
        cudnn = [names.version(i["name"]) for i in subject.libraries if "libcudnn." in i["name"]]
        only_cudnn = all(names.family(name) == "libcudnn" for name in wanted)
        if only_cudnn and cudnn and (wheels := _wheels_for(framework, libraries)):
            return Fix(
                "Install cuDNN, then check again: its folder may still have to go on the path.",
                pypi(case, framework, [f"{wheels[0]}=={cudnn[0]}.*"]),
            )
        toolkit = "cudatoolkit" if names.numbers(cuda) < (12,) else "cuda-libraries"
        specs = [f"{toolkit}={cuda}", *(f"cudnn={number}" for number in cudnn[:1])]
        return Fix(
            f"Install CUDA {cuda}{' and its cuDNN' * bool(cudnn)}, which can sit beside other "
            f"versions, or move to a release of {framework['title']} that suits the installed "
            "ones. Then check again, since its folder may have to go on the path. With conda:",
            conda(case, framework, *specs),
        )
    return install_again(case, subject, libraries)


def _packaged_families(libraries: Sequence[Library]) -> list[Family]:
    """Empty unless NVIDIA has a package for each."""
    families = [nvidia.VENDOR.family(library["name"]) for library in libraries]
    packaged = [family for family in families if family and family.wheel]
    return packaged if len(packaged) == len(families) else []


def _wheels_for(framework: Framework, libraries: Sequence[Library]) -> list[str]:
    """Empty unless NVIDIA's wheels can supply them all."""
    major = names.numbers(framework["toolkit_version"] or "0")[0]
    families = _packaged_families(libraries)
    from_wheels = all("/nvidia/" in (item["path"] or "/nvidia/") for item in libraries)
    if major < 11 or not from_wheels or not families:
        return []
    return list(dict.fromkeys(nvidia.wheel_of(family, major) for family in families))


def _listed_wheels(framework: Framework, libraries: Sequence[Library]) -> list[str]:
    installed = framework["installation"]["vendor_wheels"]
    wheels = _wheels_for(framework, libraries) if own_requirement(framework) else []
    return [wheel for wheel in wheels if wheel in installed]


def own_requirement(framework: Framework) -> str | None:
    """The installed release, named so that installing it brings NVIDIA's wheels."""
    if packages.named(framework["name"]).brings_wheels:
        return f"{framework['name']}=={(framework['version'] or '*').partition('+')[0]}"
    return framework["with_toolkit"]


def install_again(case: Case, subject: Subject, libraries: Sequence[Library]) -> Fix:
    """For files that a package should have provided."""
    framework = subject.framework
    if framework is None or any(item["name"] in case.vendor.driver_libraries for item in libraries):
        return _driver(case, "reinstalls")
    families = _packaged_families(libraries)
    cuda = names.numbers(framework["toolkit_version"] or "")
    if from_conda(framework) and cuda and families:
        specs = dict.fromkeys(nvidia.conda_package_of(family, cuda[0]) for family in families)
        return Fix(
            "Install them into the environment again, then restart the kernel:",
            conda(case, framework, *specs, f"cuda-version={cuda[0]}", again=True),
        )
    wheels, requirement = _wheels_for(framework, libraries), own_requirement(framework)
    if wheels and requirement:
        text = "Put back the versions that the framework asks for, then restart the kernel:"
        absent = _listed_wheels(framework, [item for item in libraries if not item["path"]])
        if absent:
            text = (
                f"{listed(absent)} {agree(absent, 'is', 'are')} listed as installed, but in "
                "another version, or without the files, as after removing a twin for another "
                "CUDA. " + text
            )
        return Fix(text, pypi(case, framework, [requirement], wheels))
    paths = listed(library["path"] or library["name"] for library in libraries)
    return Fix(f"Install the package that provides {paths} again, then restart the kernel.")
