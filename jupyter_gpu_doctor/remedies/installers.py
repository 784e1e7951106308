"""Which packages to install. `tools` words that for the tool that looks after the environment."""

import re
from collections.abc import Sequence

from ..model.assess import Subject
from ..model.case import Case
from ..model.facts import Framework, Library
from ..model.remedy import Remedy, by_admin
from ..model.text import agree, listed
from ..probe import packages, vendors
from ..probe.loaders import names
from ..probe.loaders.names import numbers
from ..probe.packages import torch
from ..probe.packages.package import (
    ARM,
    JETSON,
    X86,
    BuildRequirements,
    Recipe,
    cudnn_for,
    for_another_python,
)
from ..probe.vendors import nvidia
from ..probe.vendors.nvidia.builds import OLDEST_GPU, is_jetson
from ..probe.vendors.vendor import Family
from . import tools
from .tools import from_conda

_ABOUT_ITS_PLACE = {
    "PYTHONPATH": "First take the present copy's folder off PYTHONPATH, or Python will go on "
    "loading that copy.",
    "source": "The present copy runs from a source folder. Build it again there, or replace it.",
}


_ASSUMED_CUDA = (12, 9)
_ASSUMED_GPU, _ASSUMED_GPU_ON_ARM = (7, 5), (9, 0)
_PUBLISHED = re.compile(r"\d+(\.\d+)+(\.post\d+)?")  # unlike a nightly build, or a vendor's
_BLACKWELL, _BLACKWELL_SINCE = (10,), "12.8"
_FROM_JETPACK = (
    "On a Jetson, CUDA comes with JetPack. Ask an admin to install the package nvidia-jetpack. "
    "Then restart the kernel."
)


def _requirements(case: Case, subject: Subject, keep: str | None = None) -> BuildRequirements:
    nvml, interpreter = case.kernel["monitor"], case.kernel["interpreter"]
    gpus = subject.gpus or (nvml["gpus"] if nvml else [])
    capability = min(filter(None, (numbers(g["capability"] or "") for g in gpus)), default=None)
    driver = numbers((subject.compute and subject.compute["version"]) or "") or _ASSUMED_CUDA
    dropped_by = [major for major, oldest in OLDEST_GPU.items() if (capability or oldest) < oldest]
    machine, host = interpreter.get("machine", X86) if interpreter else X86, case.kernel["host"]
    if is_jetson(capability or ()) or (host and host["kind"] == "jetson"):
        machine = JETSON
    return BuildRequirements(
        min([driver, *((major - 1, 99) for major in dropped_by)]),
        capability or (_ASSUMED_GPU_ON_ARM if machine == ARM else _ASSUMED_GPU),
        numbers(interpreter["version"] if interpreter else "3.12")[:2],
        case.kernel["platform"],
        _release(keep),
        machine,
    )


def _release(version: str | None) -> str | None:
    """As a registry has it."""
    release = (version or "").partition("+")[0]
    return release if _PUBLISHED.fullmatch(release) else None


def _index_of(framework: Framework) -> str | None:
    """Only a build from PyTorch's own index has its CUDA in the name of its release."""
    versions = (package["version"] for package in framework["installation"]["packages"])
    tags = [tag for version in versions for tag in re.findall(r"\+(cu\d+)$", version)]
    return f"{torch.INDEX}/{tags[0]}" if tags and framework["name"] == "torch" else None


def _then(subject: Subject, requirement: str) -> str:
    """What is left to do once pip has installed this. An extra is what brings NVIDIA's wheels."""
    call = packages.named(subject.name).wheel_loader if "[" in requirement else None
    return "then restart the kernel" + (f" and call {call} before making a session" if call else "")


def replace_build(
    case: Case, subject: Subject, opening: str, keep: str | None = None
) -> Remedy | None:
    """Replace all that claim the framework's folder. None where no build suits this machine."""
    framework = subject.framework
    if framework is None:
        return None
    if case.vendor is not vendors.DEFAULT:
        return _for_another_vendor(case, subject, framework, opening)
    if not packages.is_known(subject.name):
        return Remedy(f"{opening}. The instructions of {framework['title']} say how.")
    for engine in case.kernel["frameworks"]:
        if engine["name"] == packages.COMPANIONS.get(subject.name) and engine["build"] == "gpu":
            return suit_engine(case, subject, framework, engine)
    needs = _requirements(case, subject, keep)
    recipe = packages.named(subject.name).recipe(needs)
    if recipe is None:
        return None
    installation = framework["installation"]
    knows_driver = subject.compute and subject.compute["version"]
    assumed = "" if knows_driver else "This assumes a driver for CUDA 12."

    def text(remark: str = "", requirement: str = "") -> str:
        remarks = filter(None, [assumed, remark, _ABOUT_ITS_PLACE.get(installation["place"])])
        return " ".join([*remarks, f"{opening}, {_then(subject, requirement)}:"])

    if recipe.conda and from_conda(framework):
        spoilt, major = framework["build"] == "incomplete", needs.cuda[0]
        floor = f">={_BLACKWELL_SINCE}," if needs.capability >= _BLACKWELL else ""
        specs = [recipe.conda, *recipe.beside_in_conda, f"cuda-version{floor}<{major + 1}"]
        return tools.conda(case, framework, text(), specs, again=spoilt, cuda=major)
    if recipe.pip is None:
        return Remedy(recipe.remark)
    said = text(recipe.remark, "" if recipe.options else recipe.pip)
    return _from_pypi(case, framework, said, recipe.pip, recipe)


def _from_pypi(case: Case, framework: Framework, text: str, main: str, recipe: Recipe) -> Remedy:
    companions = framework["installation"]["companions"]
    removed = [package["name"] for package in framework["installation"]["packages"]] + companions
    if recipe.options:
        return tools.source_build(case, text, main, recipe.options, removed)
    # Those from a special index have to come back from it. The others are its dependencies.
    wanted = [main, *recipe.beside, *(companions if recipe.index_url else ())]
    return tools.pypi(case, framework, text, wanted, removed, recipe.index_url)


def _for_another_vendor(
    case: Case, subject: Subject, framework: Framework, opening: str
) -> Remedy | None:
    recipe = packages.named(subject.name).other_recipes.get(case.vendor.name)
    if recipe is None or recipe.pip is None:
        return recipe and Remedy(recipe.remark)
    interpreter = case.kernel["interpreter"]
    python = numbers(interpreter["version"] if interpreter else "3.12")[:2]
    if (interpreter.get("machine", X86) if interpreter else X86) not in recipe.hosts:
        return None
    if not recipe.pythons[0] <= python <= recipe.pythons[1]:
        said = for_another_python(
            f"{case.vendor.api} build of {framework['title']}", python, [recipe]
        )
        return Remedy(f"{recipe.remark} {said}".lstrip())
    remarks = filter(
        None, [recipe.remark, _ABOUT_ITS_PLACE.get(framework["installation"]["place"])]
    )
    text = " ".join([*remarks, f"{opening}, then restart the kernel:"])
    return _from_pypi(case, framework, text, recipe.pip, recipe)


def no_build(case: Case, subject: Subject) -> Remedy:
    """Where `replace_build` has none to offer."""
    title, vendor = subject.framework["title"] if subject.framework else subject.title, case.vendor
    if vendor is not vendors.DEFAULT:
        return Remedy(
            f"See whether the instructions of {title} offer a build for {vendor.maker}'s GPUs "
            f"({vendor.api}). Without such a build, {title} can use only the CPU here."
        )
    if case.kernel["platform"] == "win32":
        return Remedy(f"{title} has no CUDA build for Windows. Run it under WSL2.")
    return Remedy(f"No current {vendor.api} build of {title} suits this driver and GPU.")


def suit_engine(case: Case, subject: Subject, add_on: Framework, engine: Framework) -> Remedy:
    """The engine works, so it stays, and the add-on is replaced."""
    release = (engine["version"] or "").partition("+")[0]
    wanted = f"{engine['title']} {release} with CUDA {engine['toolkit_version']}"
    needs = _requirements(case, subject)._replace(engine=_release(release))
    if _index_of(engine) and needs.host == JETSON:  # it runs a build for ARM, so the add-on's too
        needs = needs._replace(machine=ARM)
    recipe = packages.named(subject.name).recipe(needs)
    if recipe and recipe.pip is None:
        return Remedy(recipe.remark)
    if not (recipe and recipe.pip and needs.engine):
        return Remedy(
            f"Install the build of {add_on['title']} that is made for {wanted}, or compile it "
            "again in this environment. Then restart the kernel."
        )
    text = f"Install the {add_on['title']} that goes with {wanted}, then restart the kernel:"
    if recipe.conda and from_conda(engine):
        staying = f"pytorch={release.partition('.post')[0]}=cuda*"
        major = next(iter(numbers(engine["toolkit_version"] or "")), None)
        return tools.conda(case, add_on, text, [recipe.conda, staying], cuda=major)
    is_there_too = re.fullmatch(packages.named(engine["name"]).companions, subject.name)
    index_url = _index_of(engine) if is_there_too else None
    requirements = [recipe.pip, f"{engine['name']}=={release}"]
    removed = [package["name"] for package in add_on["installation"]["packages"]]
    return tools.pypi(case, add_on, text, requirements, removed, index_url)


def _driver(case: Case, verb: str) -> Remedy:
    module, maker = case.module_version, case.vendor.maker
    what = f"the libraries of {maker}'s driver {module}" if module else f"{maker}'s driver"
    return by_admin(
        f"Ask an admin to {verb} {what} with the system's package manager, since pip and conda "
        "cannot do that. Then restart the kernel."
    )


def _toolkit(case: Case, subject: Subject, libraries: Sequence[Library]) -> Remedy:
    """For a vendor whose libraries come with a build, or else all together for the machine."""
    framework, api = subject.framework, case.vendor.api
    # A build's own copies have no version in their names.
    is_its_own = not all(names.version(library["name"]) for library in libraries)
    is_its_own = is_its_own and packages.named(subject.name).brings_wheels
    if is_its_own and (again := replace_build(case, subject, f"Install its {api} build again")):
        return again
    release = (
        f"{api} {framework['toolkit_version']}"
        if framework and framework["toolkit_version"]
        else api
    )
    own = "" if framework else f" PyTorch's {api} build brings its own {api}, and needs neither."
    return by_admin(
        f"Load the module for {release} before Jupyter starts, if this machine has one. Otherwise "
        f"ask an admin to install {release}. Then check again.{own}"
    )


def install_missing(case: Case, subject: Subject, libraries: Sequence[Library]) -> Remedy:
    wanted = [library["name"] for library in libraries]
    framework, vendor = subject.framework, case.vendor
    if vendor.driver_versions and any(map(vendor.owns, wanted)):
        return _toolkit(case, subject, libraries)
    is_the_driver = framework is None and not subject.is_program
    if is_the_driver or vendor.driver in wanted or set(wanted) <= set(vendor.driver_libraries):
        return _driver(case, "install")
    if not any(map(vendors.is_gpu_library, wanted)):
        return Remedy(
            f"Install the system package that provides {listed(wanted)}, in a recent version."
        )
    if framework is None:
        return Remedy(
            f"Install the {vendor.api} libraries that {subject.title} was built for "
            f"({listed(wanted, 4)})."
        )
    if from_jetpack := for_a_jetson(case, subject, framework):
        return from_jetpack
    cuda, listed_wheels = framework["toolkit_version"], _listed_wheels(framework, libraries)
    if from_conda(framework) or listed_wheels:
        return install_again(case, subject, libraries)
    if requirements := with_toolkit(case, subject, framework["with_toolkit"]):
        text = (
            f"Install the CUDA libraries that go with {subject.title}, "
            f"{_then(subject, requirements[0])}:"
        )
        return tools.pypi(case, framework, text, requirements)
    if vendor is nvidia.VENDOR and cuda and not packages.named(subject.name).brings_wheels:
        used = (library["name"] for library in subject.libraries)
        cudnn = [names.version(name) for name in used if "libcudnn" in names.family(name)]
        cudnn = [number.partition(".")[0] for number in cudnn if number]
        needs = _requirements(case, subject)
        # Not all of those for CUDA 11 were built for ARM.
        has_wheels = needs.host != ARM or numbers(cuda) >= (12,)
        wheels = _wheels_for(framework, libraries) if has_wheels else []
        # The wheels have no names without a version.
        if wheels and subject.name not in packages.FRAMEWORKS and all(map(names.version, wanted)):
            return tools.pypi(
                case,
                framework,
                f"Install {listed(wheels)}, then check again, since the kernel may still need to "
                "be told the libraries' folder.",
                [_pinned(wheel, cudnn, needs) for wheel in wheels],
            )
        only_cudnn = all(names.family(name) == "libcudnn" for name in wanted)
        if only_cudnn and cudnn and wheels:
            return tools.pypi(
                case,
                framework,
                "Install cuDNN, then check again, since the kernel may still need to be told "
                "cuDNN's folder.",
                [_pinned(wheels[0], cudnn, needs)],
            )
        toolkit = "cudatoolkit" if numbers(cuda) < (12,) else "cuda-libraries"
        specs = [f"{toolkit}={cuda}", *(f"cudnn={number}" for number in cudnn[:1])]
        return tools.conda(
            case,
            framework,
            f"Install CUDA {cuda}{' and its cuDNN' if cudnn else ''}, which can sit beside other "
            f"versions, or move to a release of {framework['title']} that suits the installed "
            "ones. Then check again, since the kernel may still need to be told CUDA's folder. "
            "This command installs CUDA with conda:",
            specs,
        )
    return install_again(case, subject, libraries)


def for_a_jetson(case: Case, subject: Subject, framework: Framework) -> Remedy | None:
    """Before CUDA 13, NVIDIA's wheels for ARM are for servers."""
    is_apart = numbers(framework["toolkit_version"] or "") < (13,)
    on_jetson = case.vendor is nvidia.VENDOR and _requirements(case, subject).host == JETSON
    return by_admin(_FROM_JETPACK) if is_apart and on_jetson else None


def with_toolkit(case: Case, subject: Subject, requirement: str | None) -> Sequence[str]:
    """What brings a package's CUDA libraries and compilers to this machine."""
    for_machine = packages.named(subject.name).toolkit_for
    return for_machine(requirement, _requirements(case, subject)) if requirement else []


def _pinned(wheel: str, cudnn: Sequence[str], needs: BuildRequirements) -> str:
    """cuDNN has several major versions for one CUDA."""
    if not cudnn or "cudnn" not in wheel:
        return wheel
    limits = [it for it in cudnn_for(needs) if it.startswith(wheel) and cudnn[0] == "9"]
    return f"{limits[0]},>=9" if limits else f"{wheel}=={cudnn[0]}.*"


def _family_of(name: str) -> Family | None:
    """A part, such as libcudnn_ops, comes with the main library."""
    part = names.family(name)
    wholes = (it for it in nvidia.VENDOR.libraries if part.startswith(tuple(it.companions)))
    return nvidia.VENDOR.family(name) or next(wholes, None)


def _packaged_families(libraries: Sequence[Library], major: int) -> list[Family]:
    """Empty unless NVIDIA has a package for each."""
    families = [_family_of(library["name"]) for library in libraries]
    packaged = [family for family in families if family and nvidia.is_packaged(family, major)]
    return packaged if len(packaged) == len(families) else []


def _wheels_for(framework: Framework, libraries: Sequence[Library]) -> list[str]:
    """Empty unless NVIDIA's wheels can supply them all."""
    major = numbers(framework["toolkit_version"] or "0")[0]
    families = _packaged_families(libraries, major)
    from_wheels = all(nvidia.is_in_a_wheel(item["path"]) for item in libraries if item["path"])
    if major < 11 or not from_wheels or not families:
        return []
    return list(dict.fromkeys(nvidia.wheel_of(family, major) for family in families))


def _listed_wheels(framework: Framework, libraries: Sequence[Library]) -> list[str]:
    installed = framework["installation"]["vendor_wheels"]
    has_its_own = packages.named(framework["name"]).brings_wheels or framework["with_toolkit"]
    wheels = _wheels_for(framework, libraries) if has_its_own else []
    return [wheel for wheel in wheels if wheel in installed]


def put_back(
    case: Case, subject: Subject, framework: Framework, text: str, wheels: Sequence[str]
) -> Remedy | None:
    """Remove these wheels of NVIDIA's, and let the installed release bring its own again."""
    if not packages.named(framework["name"]).brings_wheels:
        wanted = with_toolkit(case, subject, framework["with_toolkit"])
        return tools.pypi(case, framework, text, wanted, wheels) if wanted else None
    if release := _release(framework["version"]):
        # Its build on PyPI asks for other versions of them than one from its own index does.
        wanted = [f"{framework['name']}=={release}"]
        return tools.pypi(case, framework, text, wanted, wheels, _index_of(framework))
    return None


def install_again(case: Case, subject: Subject, libraries: Sequence[Library]) -> Remedy:
    """For files that a package should have provided."""
    if case.vendor.driver_versions and any(case.vendor.owns(it["name"]) for it in libraries):
        return _toolkit(case, subject, libraries)
    framework, is_the_driver = subject.framework, not (subject.framework or subject.is_program)
    if is_the_driver or any(item["name"] in case.vendor.driver_libraries for item in libraries):
        return _driver(case, "reinstall")
    if framework and (by_its_tool := _with_its_tool(case, subject, framework, libraries)):
        return by_its_tool
    paths = listed(library["path"] or library["name"] for library in libraries)
    again = " again" if any(library["path"] for library in libraries) else ""
    then = "start the program anew" if subject.is_program else "restart the kernel"
    return Remedy(f"Install the package that provides {paths}{again}, then {then}.")


def _with_its_tool(
    case: Case, subject: Subject, framework: Framework, libraries: Sequence[Library]
) -> Remedy | None:
    cuda = numbers(framework["toolkit_version"] or "")
    if from_conda(framework) and cuda and (families := _packaged_families(libraries, cuda[0])):
        specs = dict.fromkeys(nvidia.conda_package_of(family, cuda[0]) for family in families)
        return tools.conda(
            case,
            framework,
            "Install those libraries into the environment again, then restart the kernel:",
            [*specs, f"cuda-version={cuda[0]}"],
            again=True,
        )
    text = "Put back the versions that the framework asks for, then restart the kernel:"
    if absent := _listed_wheels(framework, [item for item in libraries if not item["path"]]):
        text = (
            f"{listed(absent)} {agree(absent, 'is', 'are')} listed as installed, but "
            "the files are gone or are of another version. Removing the same package for another "
            "CUDA version does that. " + text
        )
    wheels = _wheels_for(framework, libraries)
    return put_back(case, subject, framework, text, wheels) if wheels else None
