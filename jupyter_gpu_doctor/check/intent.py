"""What the notebook is trying to do decides which packages and libraries the probes look at."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ..model import variables
from ..model.notebook import CellError, LastError, Wanted
from ..model.target import Target
from ..probe import packages

if TYPE_CHECKING:
    from ..model.case import Meaning

_LIBRARY = r"lib[\w-]+\.so(?:\.\d+)*"


def for_a_sweep(target: Target) -> Target:
    """An admin sees nothing of a user's variables or errors."""
    if target.inside is None:
        return target
    work = target.inside["work"] | {"models": [], "errors": []}
    return replace(target, inside=target.inside | {"work": work})


def last_error(target: Target) -> LastError | None:
    """The latest that is about the GPU, or about a package that is there for it."""
    for error in target.inside["work"]["errors"] if target.inside else ():
        if name := error["failed_import"]:
            engine = packages.ENGINES.get(name, name)
            if packages.is_known(engine) and not packages.named(engine).usually_cpu:
                return LastError(error["cell"], False, None, [engine], [])
            continue
        from ..logs import meaning  # the catalogue of messages is slow to import
        from ..rules import makers

        if found := meaning.of_output(error["text"]):
            if here := makers.as_code_for_cuda(found, target.vendor):
                if _names_the_device_after(target, error):
                    continue
                found = here
            is_printed, libraries = error["type"] is None, _libraries(target, error, found)
            return LastError(error["cell"], is_printed, found, error["packages"], libraries)
    return None


def _names_the_device_after(target: Target, error: CellError) -> bool:
    named = target.inside["work"].get("devices", {}) if target.inside else {}
    place = named.get(target.vendor.device)
    return place is not None and place["cell"] > (error["cell"] or 0)


def _libraries(target: Target, error: CellError, found: "Meaning") -> list[str]:
    """Those that failed to load, where a probe can repeat the attempt."""
    then, now = map(variables.library_path, (target.exec_env, target.env))
    if not found.is_about_loading or (error["type"] is None and then != now):
        return []
    named = filter(target.vendor.owns, re.findall(_LIBRARY, found.quote))
    return [name for name in named if name not in target.vendor.driver_libraries][:1]


def wanted(target: Target, error: LastError | None) -> Wanted:
    work = target.inside["work"] if target.inside else None
    asked = list(work["asked"]) if work else []
    # A shell command's packages may well be another Python's.
    involved = error.packages if error and not error.is_printed else []
    culprit = next((name for name in involved if packages.is_known(name)), None)
    culprit = culprit or next(iter(involved), None)
    return {
        "imports": work["imports"] if work else [],
        "asked": [*asked, culprit] if culprit else asked,
        "libraries": error.libraries if error else [],
        "culprit": (culprit or packages.NOTEBOOK) if error and error.libraries else None,
        "files": target.mapped if target.stand_in else [],
        "holders": bool(error and error.meaning and error.meaning.lacks_room),
    }
