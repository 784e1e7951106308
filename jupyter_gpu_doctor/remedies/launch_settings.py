"""How each launcher spells "give Jupyter these variables"."""

import json
import re
from collections.abc import Mapping

from ..model.finding import Advice
from ..model.target import Target
from ..model.text import listed, shell_word
from ..model.variables import LIBRARY_PATH, entries
from . import sites

Values = Mapping[str, str | None]  # None unsets


def exports(values: Values) -> list[str]:
    return [
        f"unset {name}" if value is None else f"export {name}={shell_word(value)}"
        for name, value in values.items()
    ]


def _set(values: Values) -> dict[str, str]:
    return {name: value for name, value in values.items() if value is not None}


def _advice(text: str, lines: list[str], values: Values, source: str) -> Advice:
    """For launchers that can add a variable, and cannot unset one."""
    unset = listed(name for name, value in values.items() if value is None)
    removal = f"Take {unset} out of {source}." if unset else ""
    return Advice(f"{removal} {text}".strip(), lines) if _set(values) else Advice(removal)


def in_a_file(text: str, values: Values, file: str) -> Advice:
    return _advice(text, [f"{name}={value}" for name, value in _set(values).items()], values, file)


def env_command(values: Values) -> str:
    words = [f"-u {name}" for name, value in values.items() if value is None]
    words += [f"{name}={shell_word(value)}" for name, value in _set(values).items()]
    return " ".join(["env", *words])


def unit_lines(values: Values) -> list[str]:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%") + '"'

    return [
        f"UnsetEnvironment={name}" if value is None else f"Environment={quoted(f'{name}={value}')}"
        for name, value in values.items()
    ]


def in_unit(target: Target, lines: list[str], opening: str = "Run") -> Advice:
    user = " --user" if "MANAGERPID" in target.exec_env else ""
    edit = f"{'' if user else 'sudo '}systemctl{user} edit {shell_word(target.unit or 'UNIT')}"
    return Advice(f"{opening} `{edit}`, add this, and restart the service:", ["[Service]", *lines])


def in_hub(target: Target, lines: list[str], opening: str = "The") -> Advice:
    return Advice(f"{opening} hub's admin adds this to {sites.hub_config(target)}:", lines)


def for_spawner(target: Target, values: Values) -> Advice:
    spawner = sites.spawner(target) or "Spawner"
    # The Helm chart assigns KubeSpawner's environment, which would override the base class's.
    section = spawner if target.scheduler or spawner == "KubeSpawner" else "Spawner"
    return in_spawner(section, values, sites.hub_config(target), bool(target.scheduler), spawner)


def in_spawner(section: str, values: Values, file: str, batch: bool, spawner: str = "") -> Advice:
    """`section` is the class to configure: the spawner, or a base class where that is a guess."""
    adds = f"hub's admin adds this to {file}"
    if batch:  # the job is submitted through sudo, which drops every LD_ variable
        prologue = "\n".join(exports(values))
        text = f"For every user, keeping any prologue that there is, the {adds}:"
        return Advice(text, [f"c.{section}.req_prologue = {prologue!r}"])
    lines = [f"c.{section}.environment.update({{{n!r}: {v!r}}})" for n, v in _set(values).items()]
    helm = " (with the Helm chart, the same goes under singleuser.extraEnv)"
    text = f"For every user, the {adds}{helm * (section == 'KubeSpawner')}:"
    in_image = (spawner or section) in ("KubeSpawner", "DockerSpawner")
    source = "the image" if in_image else "Spawner.env_keep"
    return _advice(text, lines, values, f"the hub's Spawner.environment, or {source}")


def for_container(kind: str, values: Values) -> Advice:
    pairs = [f"{name}={shell_word(value)}" for name, value in _set(values).items()]
    if kind == "Kubernetes":
        lines = ["env:"]
        for name, value in _set(values).items():
            lines += [f"  - name: {name}", f"    value: {json.dumps(value)}"]
        text = "For every kernel, add this to the container in the pod's manifest:"
        return _advice(text, lines, values, "the manifest's env, or the image")
    if kind == "Apptainer":
        text = "For every kernel, run this before `apptainer exec`:"
        lines = [f"export APPTAINERENV_{pair}" for pair in pairs]
        return _advice(text, lines, values, "the calling shell, or the image's %environment")
    if kind == "LXC":
        text = "For every kernel, start Jupyter in the container like this:"
        return Advice(text, [f"{env_command(values)} jupyter lab"])
    text = "For every kernel, put it in the image with ENV, or start the container with:"
    command = f"{kind.lower()} run {' '.join(f'-e {pair}' for pair in pairs)} ..."
    return _advice(text, [command], values, "the run command, or the image's ENV")


def for_hosted(name: str, values: Values) -> Advice:
    """The kernel's environment is the provider's, but the user is root there."""
    folders = entries(LIBRARY_PATH, values.get(LIBRARY_PATH))
    if not folders:
        return Advice(f"Delete the {name} session and start a new one, which resets its settings.")
    return Advice(
        f"In {name}, run this in a cell to make the folders known, then restart the session:",
        ["!ldconfig " + " ".join(map(shell_word, folders))],
    )
