"""Puts together what the cells, the variables and the errors say of the notebook's work."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Sequence

from .. import packages
from ..packages.package import KernelView
from . import cells

if TYPE_CHECKING:
    from ...model.notebook import Work

_OURS = ("jupyter_gpu_doctor", "IPython", "ipykernel", "builtins")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def describe(kernel: KernelView, bystanders: Sequence[str], shell: Any) -> Work:
    """Outside IPython there are no cells, and the variables are those of the main module."""
    variables = shell.user_ns if shell else kernel.names_in(sys.modules.get("__main__"))
    reading = cells.read(kernel.cells)
    # A conditional import counts if it has happened, and any other even if it has failed.
    imports = [name for name, is_sure in reading.imports.items() if is_sure or name in sys.modules]
    for name in imports:  # which grows
        if _is_the_users_own(name):
            imports += [found for found in _bound_in(name) if found not in imports]
    imports = [name for name in imports if name not in bystanders and _is_a_package(name)]
    asked = {name: place for name, place in reading.asked.items() if name in imports}
    if "torch" in reading.asked and "torch" in kernel.modules:
        asked["torch"] = reading.asked["torch"]
    work: Work = {"imports": imports, "asked": asked, "models": [], "errors": []}

    if "torch" in imports and not (
        kernel.value("torch.version", "cuda") or kernel.value("torch.version", "hip")
    ):
        work["devices"] = cells.devices_named(kernel.cells)

    known = [packages.named(name) for name in kernel.modules if packages.is_known(name)]
    if any(package.model_classes for package in known):
        from . import models

        with suppress(RuntimeError):  # another thread has changed a dictionary meanwhile
            work["models"] = models.among(variables, known, kernel)
    if shell and shell.history_manager:
        from . import errors

        with suppress(LookupError, AttributeError, TypeError):  # IPython's private records
            work["errors"] = errors.recent(shell, kernel.cells)
    return work


def _file_of(name: str) -> str:
    file = KernelView.names_in(sys.modules.get(name)).get("__file__")
    return file if type(file) is str else ""


def _is_standard(name: str) -> bool:
    file = _file_of(name)
    in_its_folder = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return in_its_folder or name in sys.builtin_module_names


def _is_a_package(name: str) -> bool:
    return name not in _OURS and name != "__main__" and not _is_standard(name)


def _is_the_users_own(name: str) -> bool:
    file = _file_of(name)
    return file.endswith(".py") and "-packages" not in file and _is_a_package(name)


def _bound_in(name: str) -> list[str]:
    """The packages that one of the user's own modules has imported, as its variables show."""
    own = [module for module in list(sys.modules) if module.partition(".")[0] == name]
    values = [v for module in own for v in [*KernelView.names_in(sys.modules.get(module)).values()]]
    modules = (value for value in values if issubclass(type(value), type(sys)))
    found = (KernelView.names_in(module).get("__name__") for module in modules)
    return list(dict.fromkeys(it.partition(".")[0] for it in found if type(it) is str))
