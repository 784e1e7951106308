"""Makes the advice in another user's report fit to be put before an admin.

An admin pastes it into files that run as root, and the user's process may have written anything.
Lines for jupyterhub_config.py are written anew from their values, or refused. Other settings and
installs come with what to make sure of, and any command that is not known is flagged.
"""

import re
from collections.abc import Container
from typing import Any

from ..model import variables
from ..model.report import Report
from ..model.text import listed
from ..remedies import advice, launch_settings, sites
from . import known_lines, snippets
from .snippets import Refused

Json = dict[str, Any]

UNVETTED = "Careful: a user's process wrote this advice, so read it before you follow it."
_HUB_LINES = (
    "c.SlurmSpawner.req_gres = 'gpu:1'",
    "c.GridengineSpawner.req_options = '-l gpu=1'",
    "c.KubeSpawner.extra_resource_limits = {'nvidia.com/gpu': '1'}",
    "c.KubeSpawner.extra_pod_config = {'runtimeClassName': 'nvidia'}",
    "c.DockerSpawner.extra_host_config.update("
    "{'device_requests': [{'Count': -1, 'Capabilities': [['gpu']]}]})",
    "c.SystemdSpawner.isolate_devices = False",
    "c.SystemdSpawner.unit_extra_properties.update({'DevicePolicy': 'auto'})",
)
_HUB_GROUP = re.compile(
    r"c\.KubeSpawner\.supplemental_gids = \[([0-9]{1,10})\]"
    r"|c\.DockerSpawner\.extra_host_config\.update\(\{'group_add': \['([0-9]{1,10})'\]\}\)"
)
_LOOKS_LIKE_CODE = re.compile(
    r"[`$|]|\w\(|://|\s=\s|\b(sudo\s|curl|wget|import\b(?![\w ]+ first\.))"
)
# What is said of the owner's own kernel.json, which concerns nobody else.
_IN_OWN_KERNELSPEC = re.compile(
    r'In ~(/\.?\w[\w.-]*)+/kernel\.json, put the lines? below inside "env": \{ \}\. '
    + re.escape(f"Then {advice.NEW_KERNEL}."),
    re.ASCII,
)
_FOR_ONE_USER = "it is set only for that user, in whose home it names a folder"
_BY_THE_OWNER = "you trust the packages, and that the environment's owner installs them"
# Of the spawners that come from these packages, it is known whether they submit a job.
_IS_BATCH = {"batchspawner": True} | dict.fromkeys(
    ("jupyterhub", "kubespawner", "dockerspawner", "systemdspawner", "sudospawner", "tljh"), False
)


def vetted(
    found: Report, spawner: str | None = None, roots: Container[str] = (), asked: str = ""
) -> Report:
    """`found` has passed `received`. `spawner` is the dotted class that the hub names.

    `roots` has the folders that only root can change, where the kernel's disk is ours too.
    `asked` is the admin's own options, with which a `fix` command ends.
    """
    findings = [it | {"fix": _fix(it["fix"], spawner, roots, asked)} for it in found["findings"]]
    return found | {"findings": findings}


def _fix(fix: Json | None, spawner: str | None, roots: Container[str], asked: str) -> Json | None:
    if fix is None:
        return None
    # A sweep lists the commands of automatic fixes without their text, so no flag would show.
    bare = [line.removesuffix(asked) for line in fix["commands"]]
    automatic = fix["automatic"] and all(map(known_lines.OWNERS_FIX.fullmatch, bare))
    lasting = fix["lasting"] and _advice(fix["lasting"], spawner, roots)
    said = _advice(fix | {"commands": []} if automatic else fix, spawner, roots)
    commands = fix["commands"] if automatic else said["commands"]
    return {"text": said["text"], "commands": commands, "automatic": automatic, "lasting": lasting}


def _advice(given: Json, spawner: str | None, roots: Container[str]) -> Json:
    text, lines = given["text"], given["commands"]
    for_the_hub = "jupyterhub_config" in text or any(re.search(r"\bc\.[A-Z]", x) for x in lines)
    if lines and for_the_hub:
        try:
            text, lines = _for_the_hub(text, lines, spawner, roots)
        except Refused as reason:
            lines = []
            text = (
                f"No setting for every user is offered, because the report {reason}. "
                "The kernel's owner can run %gpudoctor for a fix of their own."
            )
    elif (doubts := _doubts(lines, roots)) is None or not _is_prose(text):
        text = f"{UNVETTED} {text}"
    elif _IN_OWN_KERNELSPEC.fullmatch(text) and all(line[:1] == '"' for line in lines):
        text = f"This is for the kernel's owner. {text}"
    else:
        text = _caution(doubts) + text
    return {"text": text, "commands": lines}


def _caution(doubts: list[str]) -> str:
    things = listed(dict.fromkeys(doubts), 8)
    return f"A user's process proposed this, so first make sure that {things}. " if doubts else ""


def _doubts(lines: list[str], roots: Container[str]) -> list[str] | None:
    """What to make sure of. None where a line is not understood."""
    found = []
    for line in known_lines.with_manifests_as_exports(lines):
        if known_lines.is_harmless(line):
            continue
        if known_lines.installs_packages(line):
            found.append(_BY_THE_OWNER)
            continue
        if known_lines.prepares_a_terminal(line):
            found.append("the kernel's owner runs it, and root does not")
            continue
        if (settings := known_lines.settings(line)) is None:
            return None
        for name, value in settings:
            shared = [entry for entry in value.split(":") if not entry.startswith("~/")]
            found += [_FOR_ONE_USER] * (":".join(shared) != value)
            try:
                found += snippets.doubts({name: ":".join(shared)}, roots)
            except Refused:
                return None
            if name == variables.PRELOAD and value:
                return None
    return found


def _for_the_hub(
    text: str, lines: list[str], spawner: str | None, roots: Container[str]
) -> tuple[str, list[str]]:
    file = sites.TLJH_CONFIG if sites.TLJH_CONFIG in text else sites.HUB_CONFIG
    package, name = (spawner or "").partition(".")[0], (spawner or "").rpartition(".")[2]
    if setting := snippets.setting_in(lines):
        removal = re.search(r"Take ([\w, ]+) out of", text)
        unset = [
            word for word in variables.SHOWN if removal and word in re.split(",? ", removal[1])
        ]
        values = dict.fromkeys(unset) | dict(setting.values)
        doubts = snippets.doubts(values, roots)
        # A wrapper such as ProfilesSpawner has no say: its child spawner starts the server.
        is_named = name[:1].isupper() and name.isidentifier() and package != "wrapspawner"
        is_known = is_named and package in _IS_BATCH
        batch = _IS_BATCH[package] if is_known else setting.batch
        section = name if is_known else setting.section
        anew = launch_settings.in_spawner(section, values, file, batch)
        text, lines = anew.text, list(anew.commands)
    else:
        groups = [found[1] or found[2] for line in lines if (found := _HUB_GROUP.fullmatch(line))]
        if len(groups) + sum(line in _HUB_LINES for line in lines) != len(lines):
            raise Refused("proposes lines that the doctor does not write")
        doubts = [f"the group {gid} owns /dev/nvidiactl and grants nothing else" for gid in groups]
        others = {line.split(".")[1] for line in lines} - {name}
        doubts += [f"the hub's {name} builds on {other}" for other in sorted(others) if name]
        text = text if _is_prose(text) else f"The hub's admin adds this to {file}:"
    return _caution(doubts) + text, lines


def _is_prose(text: str) -> bool:
    rest = re.sub(
        r"`([^`]*)`", lambda span: "" if known_lines.is_harmless(span[1]) else span[0], text
    )
    return not _LOOKS_LIKE_CODE.search(rest.replace("onnxruntime.preload_dlls()", ""))
