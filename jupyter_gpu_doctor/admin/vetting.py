"""Makes the advice in another user's report fit to be put before an admin.

An admin pastes it into files that run as root, and the user's process may have written anything.
So its lines are written anew, from the names and arguments of its commands, and come with what
to make sure of. Advice whose commands do not fit the table is flagged, or refused.
"""

import ast
import posixpath
import re
import shlex
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..model import shapes, variables
from ..model.redaction import home_expander, home_shortener
from ..model.remedy import PLACEHOLDER, Call, Command, Values, lines_of
from ..model.report import AdviceJson, CallJson, FixJson, RemedyJson, Report, advice_as_json, as_fix
from ..model.text import listed, map_strings
from ..probe.packages import PACKAGES, torch
from ..probe.vendors import VENDORS
from ..remedies import advice, launchers

UNVETTED = "Careful: a user's process wrote this advice, so read it before you follow it."

_NOT_OURS = "proposes lines that the doctor does not write"
_MOST_LINES = 20
_HOME = "/HOME"  # stands in for ~ while a line is written
_with_home = home_expander(_HOME)
_SIGNS = r"\w@+.,=/:~-"
_NAME = r"\w[\w@.-]*"
_PATH = rf"[\w/.][ {_SIGNS}]*"
_LIBRARY = rf"({_PATH}/)?lib[\w+-]+\.so[\d.]*"
# What each argument's words may be, and what to make sure of where the form cannot tell.
_ARGUMENTS = {
    "action": ("download|install|uninstall|reinstall|add|remove|sync", ""),
    "boolean": ("container_use_(xserver_)?devices", ""),
    "code": ("(?!)", ""),
    "conda": ("conda|mamba|micromamba", ""),
    "folder": (_PATH, "{} holds GPU libraries, and nothing private"),
    "folders": (_PATH, "the kernel's owner runs the command, in their own session"),
    "gid": (r"\d{1,10}", "the group {} owns the GPU's device nodes and grants nothing else"),
    "gpu": (r"\w[\w:.-]{0,79}", ""),
    "group": ("video|render|vglusers", ""),
    "library": (_LIBRARY, "{} is a GPU library, and no link to something else"),
    "link": (_LIBRARY, "you trust that library in place of {}"),
    "major": (r"\d{1,4}", "{} is the major number of a GPU's device nodes"),
    "modules": (r"\w[\w@+./-]*( \w[\w@+./-]*)*", "you trust the modules {}"),
    "name": (_NAME, ""),
    "node": (r"nvidia[\w-]*|kfd|dri/renderD\d+", ""),
    "number": (r"\d{1,4}", ""),
    # No option that names a program or a file: an admin may well run it as root.
    "options": (rf"((--as-service|--(pid|kernel|framework) {_NAME})( |$))*", ""),
    "own_folder": (
        f"{_HOME}/gpu-libraries",
        "the kernel's owner runs the command, and root does not",
    ),
    "packages": (
        rf"[ <>!*\[\]{_SIGNS}]*",
        "you trust the packages, and that the environment's owner installs them",
    ),
    "path": (_PATH, ""),
    "paths": (_PATH, ""),
    "prefix": (_PATH, "the kernel's owner runs the command, and root does not"),
    "python": (
        rf"({_PATH})?python[\d.]*",
        "the kernel's owner runs the command, and root does not",
    ),
    "spawner": ("[A-Za-z]*Spawner", ""),
    "url": (re.escape(torch.INDEX) + r"/\w+(\.\d+)?", ""),
    "vendor": ("|".join(vendor.name for vendor in VENDORS), ""),
}

_LOOKS_LIKE_CODE = re.compile(
    r"[`$|]|\w\(|://|\s=\s|\b(sudo\s|curl|wget|import\b(?![\w ]+ first\.))"
)
# What our sentences may hold, beside the commands that take nothing.
_CITED = (Command.EDIT_UNIT, Command.EDIT_USER_UNIT, Command.PIXI_CUDA, Command.UV_OVERRIDE)
_TERMS = (
    *(
        "--gpus all",
        "gpus: all",
        "compute",
        "apptainer exec",
        "singularity exec",
        "qsub -V",
        "crontab -e",
    ),
    *("ldconfig", "ulimit -v", "prime-select", "mokutil --import", "direnv allow"),
)
_OWN_KERNELSPEC = re.compile(r"~(/\.?\w[\w.-]*)+/kernel\.json", re.ASCII)
_PROLOGUES = (Command.BATCH_SPAWNER_VARIABLES, Command.SLURM_SPAWNER_VARIABLES)
_SPAWNER_VARIABLES = (
    *(Command.SPAWNER_VARIABLES, Command.DOCKER_STACKS_SPAWNER_VARIABLES),
    *_PROLOGUES,
)
_FIRST_SPELLINGS = (  # the first release's, which replaced what the site had set
    (Command.BATCH_SPAWNER_VARIABLES, "c.<spawner>.req_prologue = <python_exports>"),
    (Command.KUBE_SPAWNER_GPU, "c.KubeSpawner.extra_resource_limits = {'nvidia.com/gpu': '1'}"),
    (
        Command.KUBE_SPAWNER_RUNTIME,
        "c.KubeSpawner.extra_pod_config = {'runtimeClassName': 'nvidia'}",
    ),
    (Command.KUBE_SPAWNER_GROUP, "c.KubeSpawner.supplemental_gids = [<gid>]"),
)
# Of the spawners that come from these packages, it is known whether they submit a job.
_SUBMITS_JOBS = {"batchspawner": True} | dict.fromkeys(
    ("jupyterhub", "kubespawner", "dockerspawner", "systemdspawner", "sudospawner", "tljh"), False
)

_PATH_VARIABLES = (
    *(variables.LIBRARY_PATH, "PATH", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV"),
    *(*variables.TOOLKIT_HOMES, "NUMBA_CUDA_DRIVER", "CUDA_MPS_PIPE_DIRECTORY"),
)
_XLA_FOLDER = "--xla_gpu_cuda_data_dir="
_SYSTEM_FOLDERS = re.compile(
    r"(/usr|/usr/local)?/(s?bin|lib|lib64|lib64-nvidia)(/.*)?"
    r"|(/usr/local|/opt)/(cuda(-[0-9.]+)?|nvidia)(/.*)?|/run/opengl-driver/lib"
)
_HOMES = re.compile(rf"~.*|({_HOME}|/home\w*|/root|/Users|/(var|usr|export)/home)(/.*)?")


class _Refused(Exception):
    """The text completes "because the report ..."."""


class Vetter(NamedTuple):
    spawner: str | None = None  # the dotted class that the hub names
    roots: Container[str] = ()  # the folders that only root can change, where the disk is ours too
    own_options: Sequence[str] = ()  # the admin's, with which a `fix` command ends

    def vetted(self, found: Report) -> Report:
        """It has passed `received`."""
        for finding in found["findings"]:
            finding["fix"] = finding["fix"] and self._fix(finding["fix"])
        return found

    def _fix(self, fix: FixJson) -> FixJson:
        said = self._advice(fix)
        # A sweep lists the commands of automatic fixes without their text, so no flag would show.
        names = [call["command"] for call in said["remedy"]["calls"]] if said["remedy"] else []
        automatic = fix["automatic"] and names in ([Command.FIX.name], [Command.FIX_MAGIC.name])
        lasting = fix["lasting"] and self._advice(fix["lasting"])
        return as_fix(said, automatic, lasting)  # an install is for the owner alone

    def _advice(self, given: AdviceJson) -> AdviceJson:
        remedy, text = given["remedy"] or _from_lines(given), given["text"]
        if remedy is None:
            return _unvetted(given)
        calls, cited = self._calls(remedy["calls"]), self._calls(remedy["cited"])
        if calls is None or cited is None or any(it.command not in _CITED for it in cited):
            return _unvetted(given)
        remedy.pop("cautions", None)  # they are ours to give
        text, file = remedy["standalone"] or text, remedy["file"]
        said = AdviceJson(text=text, commands=_lines(calls), remedy={**remedy, "standalone": None})
        is_prose = _is_prose(text, _lines(cited))
        if any(call.command.hub_class for call in calls):
            return self._for_the_hub(said, calls, file, is_prose)
        try:
            doubts = [doubt for call in calls for doubt in self._for_one_kernel(call)]
        except _Refused:
            return _unvetted(given)
        if not is_prose:
            return _unvetted(given)
        if file and _OWN_KERNELSPEC.fullmatch(file) and calls:
            own = advice.kernelspec_edit(file, calls[0].variables)
            if (own.text, own.calls) == (text, calls):  # which concerns nobody else
                return {**said, "text": f"This is for the kernel's owner. {text}"}
        return _with_caution(said, doubts)

    def _calls(self, sent: list[CallJson]) -> list[Call] | None:
        """None unless each is one of the table's, with arguments of the right form."""
        calls = []
        for item in sent:
            command = Command.__members__.get(item["command"])
            if command is None or item["arguments"].keys() != command.parameters:
                return None
            arguments, values = map_strings((item["arguments"], item["variables"]), _with_home)
            for name, words in arguments.items():
                cut = len(words) - len(self.own_options)
                if name == "options" and words[cut:] == [*self.own_options]:
                    words = words[:cut]
                many = name in ("options", "packages", "paths", "folders", "modules")
                fits = re.fullmatch(_ARGUMENTS[name][0], " ".join(words), re.ASCII)
                if not (fits and (many or len(words) == 1)):
                    return None
            calls.append(Call(command, arguments, values))
        return calls

    def _for_one_kernel(self, call: Call) -> list[str]:
        """What to make sure of. Unlike a hub's, these lines may name a folder in the home."""
        doubts = _doubts(call)
        signs = _SIGNS if call.command is Command.FILE_VARIABLES else f" {_SIGNS}"
        for name, value in call.variables.items():
            entries = (value or "").split(":")
            if call.command is Command.KERNELSPEC_VARIABLES:
                entries = [it.replace("${HOME}", _HOME) for it in entries if it != f"${{{name}}}"]
            is_plain = re.fullmatch(rf"\w+=[{signs}]*", f"{name}={':'.join(entries)}", re.ASCII)
            if not (is_plain and name.isidentifier()) or (name == variables.PRELOAD and value):
                raise _Refused
            shared = [entry for entry in entries if not entry.startswith(f"{_HOME}/")]
            if shared != entries:
                doubts.append("the variable is set only for the user in whose home the folder lies")
            if value is not None:
                doubts += self._for_everyone({name: ":".join(shared)})
        return doubts

    def _for_the_hub(
        self, said: AdviceJson, calls: list[Call], file: str | None, is_prose: bool
    ) -> AdviceJson:
        file = launchers.TLJH_CONFIG if file == launchers.TLJH_CONFIG else launchers.HUB_CONFIG
        name = (self.spawner or "").rpartition(".")[2]
        try:
            if len(calls) == 1 and calls[0].command in _SPAWNER_VARIABLES:
                doubts = self._for_everyone(calls[0].variables)
                anew = self._hub(calls[0], file).configure(calls[0].variables)
                return _with_caution(advice_as_json(anew), doubts)
            if any(it.command in _SPAWNER_VARIABLES or not it.command.hub_class for it in calls):
                raise _Refused(_NOT_OURS)
        except _Refused as reason:
            return _refusal(str(reason))
        doubts = [doubt for call in calls for doubt in _doubts(call)]
        others = {str(call.command.hub_class) for call in calls} - {name}
        doubts += [f"the hub's {name} builds on {other}" for other in sorted(others) if name]
        text = said["text"] if is_prose else launchers.in_hub(file, calls).text
        return _with_caution({**said, "text": text}, doubts)

    def _hub(self, call: Call, file: str) -> launchers.Launcher:
        """The spawner that the hub names overrules the report's guess."""
        package, name = (self.spawner or "").partition(".")[0], (self.spawner or "").split(".")[-1]
        # Not so a wrapper such as ProfilesSpawner, whose child spawner starts the server.
        if is_known := package in _SUBMITS_JOBS and name[:1].isupper() and name.isidentifier():
            submits_jobs = _SUBMITS_JOBS[package]
        else:
            name, submits_jobs = call.arguments["spawner"][0], call.command in _PROLOGUES
        hub = launchers.hub(name, file, submits_jobs, is_known)
        if call.command is Command.DOCKER_STACKS_SPAWNER_VARIABLES:
            return hub._replace(past_sudo=launchers.past_sudo_in_docker_stacks(name, file))
        return hub

    def _for_everyone(self, values: Values) -> list[str]:
        """What to make sure of. Raises _Refused for what nobody should set for all."""
        doubts = []
        for name, value in values.items():
            if name not in variables.SHOWN or (name == variables.PRELOAD and value):
                raise _Refused("sets a variable that could run a user's code in every server")
            if value is None or (not value and name not in variables.MASKS):
                continue
            is_xla = name == "XLA_FLAGS" and value.startswith(_XLA_FOLDER)
            if is_xla or name in _PATH_VARIABLES:
                doubts += [
                    f"only admins can write to {entry} and the folders above it"
                    for entry in (value.removeprefix(_XLA_FOLDER) if is_xla else value).split(":")
                    if not _is_the_systems(entry, spaces=not is_xla) and entry not in self.roots
                ]
            elif not re.fullmatch(r"[\w,-]{0,400}|\d+(\.\d+){1,2}", value, re.ASCII):
                raise _Refused("gives a variable a value that is not plain")
            elif name != "NVIDIA_DRIVER_CAPABILITIES":
                doubts.append(f"every user should have this {name}")
        return doubts


def _refusal(reason: str) -> AdviceJson:
    text = (
        f"No setting for every user is offered, because the report {reason}. "
        "The kernel's owner can run %gpudoctor for a fix of their own."
    )
    return {"text": text, "commands": [], "remedy": None}


def _unvetted(given: AdviceJson) -> AdviceJson:
    text, lines = given["text"], given["commands"]
    if any("jupyterhub_config" in text or re.search(r"\bc\.[A-Z]", line) for line in lines):
        return _refusal(_NOT_OURS)
    return {"text": f"{UNVETTED} {text}", "commands": lines, "remedy": None}


def _from_lines(given: AdviceJson) -> RemedyJson | None:
    """The first release sends no data, so its lines are looked up in the table."""
    text, rest = given["text"], "".join(f"{line}\n" for line in given["commands"])
    calls: list[CallJson] = []
    while rest:
        spellings = (*_FIRST_SPELLINGS, *((command, command.value) for command in Command))
        found = next(filter(None, (_leading(*spelling, rest) for spelling in spellings)), None)
        if found is None or len(calls) == _MOST_LINES:
            return None
        call, rest = found
        if call["variables"]:  # those to unset are named in the text
            unset = [word for word in re.findall(r"\w+", text) if word in variables.SHOWN]
            call["variables"] = dict.fromkeys(unset) | call["variables"]
        calls.append(call)
    file = launchers.TLJH_CONFIG if launchers.TLJH_CONFIG in text else None
    return {"actor": "admin", "calls": calls, "cited": [], "file": file, "standalone": None}


def _leading(command: Command, spelling: str, lines: str) -> tuple[CallJson, str] | None:
    """The call with which they begin, and the other lines. Only a hub's variables are read."""
    parts = PLACEHOLDER.split(spelling)
    names, pattern = parts[1::2], "(.{0,2000}?)".join(map(re.escape, parts[::2]))
    if not any(parts[::2]) or not (found := re.match(f"{pattern}\n", lines)):
        return None
    given, values = dict(zip(names, found.groups(), strict=True)), {}
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        if command is Command.SPAWNER_VARIABLES:
            values = ast.literal_eval(given.pop("python_dict"))
        elif command is Command.BATCH_SPAWNER_VARIABLES:
            words = shlex.split(str(ast.literal_eval(given.pop("python_exports"))))
            pairs = (word.partition("=") for word in words if word not in ("export", "unset"))
            values = {name: value if equals else None for name, equals, value in pairs}
        arguments = {name: shlex.split(words) for name, words in given.items()}
        call = {"command": command.name, "arguments": arguments, "variables": values}
        if arguments.keys() == command.parameters:
            return shapes.checked(call, CallJson, "the line"), lines[found.end() :]
    return None


def _doubts(call: Call) -> list[str]:
    doubts = ((_ARGUMENTS[name][1], " ".join(words)) for name, words in call.arguments.items())
    return [doubt.format(words) for doubt, words in doubts if doubt]


def _is_the_systems(entry: str, spaces: bool) -> bool:
    path = posixpath.normpath(re.sub("/+", "/", entry))
    if _HOMES.fullmatch(path):
        raise _Refused("names a folder in a user's home")
    # The loader expands $ and splits at ;, and spawners fill in braces.
    plain = re.fullmatch(r"/[\w@+.,=/ -]*", entry) and (spaces or " " not in entry)
    if not plain or ".." in entry.split("/"):
        raise _Refused("names a folder by a path that is relative or not plain")
    return bool(_SYSTEM_FOLDERS.fullmatch(path))


def _lines(calls: list[Call]) -> list[str]:
    return [*map(home_shortener(_HOME), lines_of(calls, _HOME))]


def written(calls: Sequence[CallJson]) -> list[str]:
    """The lines of calls that are our own, or have been vetted."""
    parts = ((it["command"], map_strings(it, _with_home)) for it in calls)
    return _lines([Call(Command[name], it["arguments"], it["variables"]) for name, it in parts])


def caution(doubts: Sequence[str]) -> str:
    opening = "A user's process proposed this, so first make sure that"
    return f"{opening} {listed(doubts, 8)}. " if doubts else ""


def _with_caution(said: AdviceJson, doubts: list[str]) -> AdviceJson:
    if not (doubts and said["remedy"]):
        return said
    doubts = [*map(home_shortener(_HOME), doubts)]
    remedy: RemedyJson = {**said["remedy"], "cautions": doubts}
    return {**said, "text": caution(doubts) + said["text"], "remedy": remedy}


def without_caution(said: AdviceJson) -> str:
    """Its text, as it reads with nothing before it."""
    remedy = said["remedy"]
    if remedy is None:
        return said["text"]
    return remedy["standalone"] or said["text"].removeprefix(caution(remedy.get("cautions", ())))


def _is_prose(text: str, cited: list[str]) -> bool:
    whole = (command.value for command in Command if not command.parameters)
    quoted = [f"`{term}`" for term in (*_TERMS, *whole, *cited)]
    for known in (*quoted, *cited, *(package.wheel_loader for package in PACKAGES)):
        text = text.replace(known or "", "")
    return not _LOOKS_LIKE_CODE.search(text)
