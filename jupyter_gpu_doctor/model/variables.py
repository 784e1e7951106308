"""Which environment variables matter, and which may be shown."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from ..probe.loaders.system import SYSTEM
from ..probe.packages import ON_DEMAND, PACKAGES
from ..probe.vendors import VENDORS
from .redaction import credentials_in, names_a_secret

ON_WINDOWS = SYSTEM.platform == "win32"
TERMINAL = "new terminal" if ON_WINDOWS else "login shell"  # what a kernel is compared with
LIBRARY_PATH = SYSTEM.path_variable
PRELOAD = "LD_PRELOAD"
SYSTEM_PRELOADS = "/etc/ld.so.preload"
SYSTEM_CACHE = "/etc/ld.so.cache"
MASKS = tuple(name for vendor in VENDORS for name in vendor.masks)
TOOLKIT_HOMES = (*(name for vendor in VENDORS for name in vendor.toolkit_homes), "CONDA_PREFIX")

# The allow-list: no other variable's value enters a report or a snapshot.
SHOWN = tuple(
    dict.fromkeys(
        [
            *(LIBRARY_PATH, PRELOAD, "DYLD_LIBRARY_PATH"),
            *(name for vendor in VENDORS for name in (*vendor.masks, *vendor.variables)),
            *(name for package in PACKAGES for name in package.cpu_settings),
            *(name for package in PACKAGES for name in package.variables),
            *(name for own in ON_DEMAND.values() for name in own),
            *("CONDA_PREFIX", "VIRTUAL_ENV", "PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE"),
            "PATH",
        ]
    )
)

_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH|COOKIE", re.IGNORECASE)
_SWITCHES = ("true", "false", "none", "null", "auto", "enabled", "disabled")


def shown(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in SHOWN if name in env}


def with_shown(env: Mapping[str, str], others: Mapping[str, str]) -> dict[str, str]:
    """`env`, with the allow-listed variables of another side in place of its own."""
    return {name: value for name, value in env.items() if name not in SHOWN} | shown(others)


def is_read_at_exec(name: str) -> bool:
    """Changing one of these in a running process does nothing for that process."""
    return name.startswith(("LD_", "DYLD_", "PYTHON")) or name == "GLIBC_TUNABLES"


def entries(variable: str, value: str | None) -> list[str]:
    """A list variable's entries, split as its reader splits them."""
    return re.split(SYSTEM.separators.get(variable, os.pathsep), value) if value else []


def library_path(env: Mapping[str, str]) -> list[str]:
    return entries(LIBRARY_PATH, env.get(LIBRARY_PATH))


def one_spelling(path: str) -> str:
    """For comparing."""
    return os.path.normcase(os.path.normpath(path))


def library_folders(env: Mapping[str, str]) -> list[str]:
    """The same entries, each in one spelling, for comparing."""
    return list(map(os.path.normpath, library_path(env)))


def secrets(env: Mapping[str, str], *commands: Sequence[str]) -> set[str]:
    """Values to blank out if they turn up anyway, in a path or an error message."""
    found: set[str] = set()
    for name, value in env.items():
        if _holds_a_secret(name, value):
            found |= {value, *(line for line in value.split("\n") if len(line) >= 20)}
        if "//" in value or name in SHOWN:
            found |= credentials_in(value)
    for words in commands:
        found |= credentials_in(shlex.join(words))
        for word in words:  # an inline script, without the quotes that joining put around it
            found |= credentials_in(word)
    return found


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not secrets({name: value})}


def _holds_a_secret(name: str, value: str) -> bool:
    if value.startswith(("/", "~/")):  # where it is kept, unless it is base64 that starts so
        base64 = r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/=]{32,4096}"
        return names_a_secret(name) and bool(re.fullmatch(base64, value))
    if names_a_secret(name):
        return len(value) >= 4 and value.lower() not in _SWITCHES
    # TOKENIZERS_PARALLELISM and its like are settings, which may be part of any sentence.
    return bool(_SECRET_NAME.search(name)) and len(value) >= 10 and not value.isalpha()
