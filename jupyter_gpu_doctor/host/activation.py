"""Finds the activation hooks of the kernel's environment."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from glob import escape, glob

from .. import DoctorError
from ..model import variables
from ..model.changes import CONDA_PREFIX, VIRTUAL_ENV, Activation, Change
from ..model.target import Setting
from . import jsonfiles, rcfiles

_ABOUT_GPUS = re.compile(r"\bLD_|CUDA|XLA_|JAX_|\bmodule\s+load")


def find_activation(prefix: str, env: Mapping[str, str]) -> Activation | None:
    changes, settings = [], []
    if os.path.isdir(os.path.join(prefix, "conda-meta")):
        kind, scripts = CONDA_PREFIX, sorted(glob(escape(prefix) + "/etc/conda/activate.d/*.sh"))
        settings = _stored_variables(prefix)
    else:  # every virtual environment has the script, so it counts only once someone has edited it
        kind, paths = VIRTUAL_ENV, (f"{prefix}/bin/activate", f"{prefix}/bin/postactivate")
        scripts = [path for path in paths if any(map(_ABOUT_GPUS.search, rcfiles.lines_of(path)))]
    changes = [Change("activate", kind, prefix)] if scripts else []
    changes += [Change("set", item.variable, item.value or "") for item in settings]
    if not changes:
        return None
    files = list(dict.fromkeys([*scripts, *(item.file for item in settings)]))
    settings += rcfiles.settings(scripts, {**env, kind: prefix}, "shell")
    return Activation(prefix, tuple(changes), files, settings)


def _stored_variables(prefix: str) -> list[Setting]:
    """Those of packages, and those of `conda env config vars set`."""
    found = []
    state = os.path.join(prefix, "conda-meta/state")
    for path in [*sorted(glob(escape(prefix) + "/etc/conda/env_vars.d/*")), state]:
        with suppress(DoctorError):
            content = jsonfiles.read_object(path, "file")
            stored = content.get("env_vars") if path == state else content
            for name, value in stored.items() if isinstance(stored, dict) else ():
                if name in variables.SHOWN and isinstance(value, str) and value != "***unset***":
                    found.append(Setting("shell", name, None, value, path, None, None))
    return found
