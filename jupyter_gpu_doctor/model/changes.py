"""Changes to an environment: what an experiment tries, and what a fix applies."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from . import variables
from .facts import Survey
from .target import Setting
from .text import listed


class Change(NamedTuple):
    # "link" puts first a new folder of links to the GPU libraries in `value`, where that folder
    # itself holds too much else to go on the path.
    # "activate" runs the hooks of the environment in `value`; `variable` says of which kind it is.
    action: Literal["append", "prepend", "link", "remove", "set", "unset", "activate"]
    variable: str
    value: str = ""

    @staticmethod
    def to(variable: str, value: str | None) -> "Change":
        return Change("unset", variable) if value is None else Change("set", variable, value)

    @property
    def adds_folder(self) -> bool:
        return self.action in ("append", "prepend", "link")

    def __str__(self) -> str:
        """Undo records hold these words and are compared by them, so they cannot change."""
        if self.action == "set" and self.variable not in variables.SHOWN:
            return f"{self.variable} set as in your shell"
        wording = {
            "append": "{value} added to {variable}",
            "prepend": "{value} put first on {variable}",
            "link": "links to the GPU libraries of {value} on {variable}",
            "remove": "{value} taken off {variable}",
            "set": "{variable} set to '{value}'",
            "unset": "{variable} unset",
            "activate": "the activation of {value} run",
        }
        value = self.value if self.value or self.action == "set" else "the empty entry"
        return wording[self.action].format(variable=self.variable, value=value)


def _plain(entry: str) -> str:
    return os.path.normcase(entry).rstrip(os.sep)


def applied(env: Mapping[str, str], changes: Iterable[Change]) -> dict[str, str]:
    """A "link" or an "activate" must have been turned into plainer changes by now."""
    result = dict(env)
    for action, variable, value in changes:
        entries = variables.entries(variable, result.get(variable))
        if action == "set":
            result[variable] = value
            continue
        if action == "unset":
            entries = []
        elif action == "remove":
            entries = [entry for entry in entries if _plain(entry) != _plain(value)]
        else:
            entries.insert(0 if action == "prepend" else len(entries), value)
        if entries:
            result[variable] = os.pathsep.join(entries)
        else:
            result.pop(variable, None)
    return result


def with_link_folders(
    changes: Iterable[Change], survey: Survey | None, folder_for: Callable[[str], str]
) -> tuple[list[Change], dict[str, list[str]]]:
    """Each "link" as a plainer change, and for each new folder the files to link there."""
    plain, links = [], dict[str, list[str]]()
    for action, variable, value in changes:
        if action == "link":
            names = survey["general_folders"][value] if survey else []
            action, value, source = "prepend", folder_for(value), value
            links.setdefault(value, []).extend(os.path.join(source, name) for name in names)
        plain.append(Change(action, variable, value))
    return plain, links


def described(changes: Iterable[Change]) -> str:
    return listed(map(str, changes))


CONDA_PREFIX, VIRTUAL_ENV = "CONDA_PREFIX", "VIRTUAL_ENV"


class Activation(NamedTuple):
    """What activating the kernel's environment would do."""

    prefix: str
    changes: tuple[Change, ...]  # running its hooks, then the variables that conda keeps for it
    files: list[str]
    settings: list[Setting]


def activation_script(change: Change) -> str:
    """For bash. It does nothing where the hooks are gone, and they cannot touch its arguments."""
    prefix = shlex.quote(change.value)
    if change.variable == CONDA_PREFIX:
        setup = f'export {CONDA_PREFIX}={prefix} PATH={prefix}/bin:"$PATH"; '
        hooks = f"{prefix}/etc/conda/activate.d/*.sh"
    else:
        setup, hooks = "", f"{prefix}/bin/activate {prefix}/bin/postactivate"
    body = f'{setup}local hook; for hook in {hooks}; do [ -r "$hook" ] && . "$hook"; done'
    return f"activate() {{ {body}; }}; activate </dev/null"
