"""Whether a framework's build and settings suit this driver and these GPUs."""

import os
from collections.abc import Mapping

from ..probe.vendors.vendor import Vendor
from . import variables
from .changes import Change
from .facts import Framework, Listing
from .symptoms import Kind


def obstacles(vendor: Vendor, framework: Framework, compute: Listing | None) -> dict[Kind, str]:
    """Each kind that applies, with words that complete "the framework ..."."""
    if framework["build"] == "incomplete":
        return {Kind.INCOMPLETE: "has lost some of its files"}
    if framework["build"] == "cpu":
        kind = Kind.HIDDEN_BUILD if framework["installation"]["hides"] else Kind.CPU_BUILD
        return {kind: "is a CPU-only build"}
    found = {}
    if framework["cpu_settings"]:
        found[Kind.FORCED] = f"is kept on the CPU by {framework['cpu_settings'][0]}"
    if compute and compute["gpus"]:
        if vendor.driver_is_too_old(framework, compute):
            found[Kind.OLD_DRIVER] = (
                f"needs a driver for {vendor.api} {framework['toolkit_version']}"
            )
        if all(vendor.lacks_code_for(framework, gpu) for gpu in compute["gpus"]):
            found[Kind.ARCHITECTURE] = "has no code for this GPU"
    return found


def changes_to_try(framework: Framework, env: Mapping[str, str]) -> list[Change]:
    """Changes of variables that may clear its obstacles."""
    changes = [Change("unset", name) for name in framework["cpu_settings"]]
    installation, site = framework["installation"], os.path.dirname(framework["folder"])
    if installation["hides"] and installation["place"] == "user":
        changes.append(Change("set", "PYTHONNOUSERSITE", "1"))
    elif installation["hides"]:
        entries = variables.entries("PYTHONPATH", env.get("PYTHONPATH"))
        changes += [
            Change("remove", "PYTHONPATH", e) for e in entries if os.path.normpath(e) == site
        ]
    return changes
