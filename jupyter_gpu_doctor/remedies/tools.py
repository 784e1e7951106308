"""An install, in the words of the tool that looks after the kernel's environment.

A `pip install` would be undone by the next `uv sync` or pixi solve, and would lie over conda's
files, so each tool gets its own.
"""

import os
import re
import zlib
from collections.abc import Sequence

from ..model.case import Case
from ..model.facts import Framework
from ..model.remedy import Call, Command, Install, Remedy
from ..model.text import listed
from ..model.variables import ON_WINDOWS
from ..probe.loaders.names import numbers
from . import advice

CONDAS = ("conda", "mamba", "micromamba")
CHANNEL = "conda-forge"
_DOWNLOADS = os.path.join(".cache", "gpu-wheels")
_PIXI_FOR_AN_INDEX = "The command needs pixi 0.70.1 or newer."


def name_in(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def from_conda(framework: Framework) -> bool:
    installation = framework["installation"]
    specs = installation["packages"]
    managed = installation["manager"] in (*CONDAS, "pixi")
    return managed and bool(specs) and all(package["from_conda"] for package in specs)


def index_name(url: str) -> str:
    """What a uv project calls it."""
    return "gpu-" + url.rstrip("/").rpartition("/")[2]


def pip(case: Case, action: str, *words: str) -> Call:
    """uv's environments have no pip of their own."""
    interpreter = case.lasting_interpreter
    python = interpreter["executable"] if interpreter else "python"
    if _has_uv(case):
        return Command.UV_PIP(action=action, python=python, packages=[*words])
    flags = ["-y"] if action == "uninstall" else []
    return Command.PIP(python=python, action=action, packages=[*flags, *words])


def _has_uv(case: Case) -> bool:
    return any(f["installation"]["manager"].startswith("uv") for f in case.kernel["frameworks"])


def _chained(*calls: Call) -> list[Call]:
    if ON_WINDOWS:  # its own PowerShell has no &&
        return list(calls)
    return [link for call in calls for link in (Command.AND(), call)][1:]


def _in_project(install: Install, action: str, *words: str) -> Call:
    arguments = {"action": action, "path": install.project or os.curdir, "packages": [*words]}
    if install.manager != "pixi":
        return Command.UV(**arguments)
    if install.cuda and not ON_WINDOWS:
        return Command.PIXI_FOR_CUDA(number=install.cuda, **arguments)
    return Command.PIXI(**arguments)


def conda(
    case: Case,
    framework: Framework,
    text: str,
    specs: Sequence[str],
    again: bool = False,
    cuda: int | None = None,
) -> Remedy:
    """`cuda` is the driver's major version. A login node has none, and so gets no GPU build."""
    installation, interpreter = framework["installation"], case.lasting_interpreter
    manager = installation["manager"]
    cuda = cuda or next(iter(numbers(framework["toolkit_version"] or "")), None)
    install = Install("conda", specs, manager, installation["project"], again=again, cuda=cuda)
    words = ["-c", CHANNEL, *["--force-reinstall"] * again, *specs]
    if manager == "pixi":
        path = install.project or os.curdir
        calls = [Command.PIXI_NEEDS_CUDA(path=path, number=cuda)] if cuda else []
        calls.append(_in_project(install, "add", *specs))
        calls += [_in_project(install, "reinstall")] * again
    elif manager not in CONDAS or not interpreter:
        return Remedy(text, [Command.CONDA_INSTALL(conda="conda", packages=words)])
    else:
        words[:0] = ["-p", interpreter["prefix"]]
        calls = [Command.CONDA_INSTALL(conda=manager, packages=words)]
        if cuda and not ON_WINDOWS:  # which has no login nodes, and no such prefix
            calls = [Command.CONDA_INSTALL_FOR_CUDA(number=cuda, conda=manager, packages=words)]
    return _offered(case, framework, Remedy(text, _chained(*calls)), install)


def pypi(
    case: Case,
    framework: Framework,
    text: str,
    requirements: Sequence[str],
    removed: Sequence[str] = (),
    index_url: str | None = None,
) -> Remedy:
    """What is in `removed` goes even if it is to come back, but not before the rest is at hand."""
    installation, staying = framework["installation"], {*map(name_in, requirements)}
    manager, declared = installation["manager"], installation["declared"]
    leaving = [name for name in removed if name not in staying]
    owners = [package["name"] for package in installation["packages"]]
    is_users = installation["place"] == "user" and manager in ("pip", *CONDAS)
    install = Install(
        "pypi",
        requirements,
        manager,
        installation["project"],
        installation.get("workspace"),
        removed=[*dict.fromkeys(removed)],
        dropped=[name for name in declared if name in leaving],
        overridden=[name for name in owners if name in leaving and name not in declared],
        index_url=index_url,
        user_site=os.path.dirname(framework["folder"]) if is_users else None,
    )
    worded = {"pixi": _with_pixi, "uv-project": _in_uv_project, "uv": _with_uv}
    return _offered(case, framework, worded.get(manager, _with_pip)(case, text, install), install)


def _with_pip(case: Case, text: str, install: Install) -> Remedy:
    wanted, user = install.requirements, ["--user"] if install.user_site else []
    index = ["--index-url", install.index_url] if install.index_url else []
    if not install.removed:
        return Remedy(text, [pip(case, "install", *wanted, *user, *index)])
    # A folder of its own, or pip would take a newer build that earlier advice has left there.
    label = zlib.crc32(ascii([*wanted, *index]).encode()) & 0xFFFF
    folder = os.path.join(case.target.home, _DOWNLOADS, f"{label:04x}")
    download = pip(case, "download", "-d", folder, *wanted, *index)
    from_folder = pip(case, "install", *wanted, *user, "--no-index", "-f", folder)
    return Remedy(text, _chained(download, pip(case, "uninstall", *install.removed), from_folder))


def _reinstalling(install: Install) -> list[str]:
    return [word for name in install.removed for word in ("--reinstall-package", name)]


def _with_uv(case: Case, text: str, install: Install) -> Remedy:
    """uv downloads before it replaces, and keeps what it downloads."""
    wanted = [*install.requirements, *(["--index", install.index_url] if install.index_url else [])]
    anew = _reinstalling(install)
    first = pip(case, "install", *wanted, *anew)
    return Remedy(
        text, _chained(first, *_without_rivals(case, install, pip(case, "install", *wanted)))
    )


def _without_rivals(case: Case, install: Install, put_back: Call) -> list[Call]:
    """Removing a rival takes the files that it shares with the new package."""
    staying = [*map(name_in, install.requirements)]
    if set(install.removed) <= set(staying):
        return []
    return [pip(case, "uninstall", *dict.fromkeys([*install.removed, *staying])), put_back]


def _in_uv_project(case: Case, text: str, install: Install) -> Remedy:
    cited = [Command.UV_OVERRIDE(name=name) for name in install.overridden[:1]]
    if cited:
        text = (
            f"Another package depends on {install.overridden[0]}, so first add "
            f"{next(cited[0].lines())} under [tool.uv]. {text}"
        )
    anew = _reinstalling(install)
    before, steps = [], [_in_project(install, "add", *install.requirements, *anew)]
    if url := install.index_url:
        # Unless it is explicit, every package is taken from it, and it lacks the recent ones.
        manifest, name = (
            os.path.join(install.project or os.curdir, "pyproject.toml"),
            index_name(url),
        )
        before = [Command.UV_INDEX(name=name, url=url, path=manifest)]
        if ON_WINDOWS:
            before = [Command.UV_INDEX_TABLE(name=name, url=url)]
            text = f"Put the first four lines at the end of {manifest}, and run the rest. {text}"
        add = _in_project(
            install, "add", "--frozen", *install.requirements, "--index", f"{name}={url}"
        )
        steps = [add, _in_project(install, "sync", "--inexact", *anew)]
    if install.dropped:
        steps.append(_in_project(install, "remove", "--no-sync", *install.dropped))
    steps += _without_rivals(case, install, _in_project(install, "sync", "--inexact"))
    return Remedy(text, [*before, *_chained(*steps)], cited=cited)


def _with_pixi(case: Case, text: str, install: Install) -> Remedy:
    index = ["--index", install.index_url] if install.index_url else []
    steps = [_in_project(install, "add", "--pypi", *install.requirements, *index)]
    if install.dropped:
        steps.append(_in_project(install, "remove", "--pypi", *install.dropped))
    if install.removed:
        steps.append(_in_project(install, "reinstall"))
    return Remedy(f"{_PIXI_FOR_AN_INDEX} {text}" if index else text, _chained(*steps))


def _offered(case: Case, framework: Framework, remedy: Remedy, install: Install) -> Remedy:
    own = case.kernel["interpreter"]
    temporary = own.get("temporary") if own else None
    if temporary and ("temporary" in framework["installation"] or not temporary["lasting"]):
        return _in_the_command(temporary["runner"], install)
    if ON_WINDOWS:
        remedy = remedy._replace(text=f"{_on_windows(framework, remedy, install)}{remedy.text}")
    if framework["installation"]["place"] not in ("environment", "user") or case.target.remote:
        return remedy
    if ON_WINDOWS and install.project:  # a change is planned in a copy made of symbolic links
        return remedy
    return remedy._replace(install=install, by_doctor=advice.by_install(case, framework["name"]))


def _on_windows(framework: Framework, remedy: Remedy, install: Install) -> str:
    said = "Run one line at a time, and stop if one fails. " if remedy.commands[1:] else ""
    if framework["imported"] and install.removed:
        return f"Restart the kernel first, since Windows cannot replace files in use. {said}"
    return said


def _in_the_command(runner: str, install: Install) -> Remedy:
    """An install would last no longer than the server."""
    opening = f"{runner} made this kernel's environment for one command, and may delete it."
    if install.index_url:
        return Remedy(
            f"{opening} Take {listed(install.removed or install.requirements)} out of that "
            "command, start Jupyter in a project or an environment of your own, and check again."
        )
    instead = f" in place of {listed(install.removed)}" if install.removed else ""
    wanted = f"{listed(install.requirements)}{instead}"
    return Remedy(f"{opening} In that command, ask for {wanted}, then start Jupyter again.")


def source_build(
    case: Case, text: str, requirement: str, options: Sequence[str], removed: Sequence[str]
) -> Remedy:
    """A project's file cannot hold the options. Both tools compile before they replace."""
    anew = ["--force-reinstall", "--no-deps"] if removed else []
    return Remedy(text, [pip(case, "install", requirement, *anew, *options)])
