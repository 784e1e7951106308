"""`kernels --specs`: starts each installed kernelspec, checks it and shuts it down."""

import getpass
import os
from contextlib import suppress
from dataclasses import replace

from ..host import kernel_launch, kernelspecs, targets, trust
from ..model.options import Options
from ..model.redaction import home_shortener
from . import Sweep, unchecked
from .rounds import Round


def run(sweep: Sweep, options: Options, as_service: bool) -> None:
    server, shorten = kernel_launch.running_server(), home_shortener(os.path.expanduser("~"))
    sweep.unit, choices = "kernelspec", targets.installed_kernelspecs(server)
    # --as-service is valid only with a kernel, and each check names its own.
    kernels = Round(replace(options, kernel=kernelspecs.DEFAULT, as_service=as_service))
    user = None
    with suppress(OSError, KeyError):  # a uid may have no name
        user = getpass.getuser()
    for name, path, reason in targets.unreadable_kernelspecs(server):
        if name is None:
            sweep.complete = False
            sweep.limits.append(f"Kernelspecs may be missing, since {shorten(reason)}.")
        else:
            found = unchecked(f"the kernel '{name}'", shorten(reason))
            sweep.add(found, user=user, kernelspec={"name": name, "file": shorten(path)})
    for done, (label, file) in enumerate(sorted(choices.items())):
        sweep.progress(f"Checked {done} of {len(choices)} kernelspecs; starting {label} ...")
        found = kernels.installed(label)
        checked_as = found["target"].get("user", user)
        sweep.add(found, user=checked_as, kernelspec={"name": label, "file": shorten(file)})
        if whose := found["target"].get("started_with"):
            sweep.limits.append(f"Each was started for this check, with {whose}.")
    if not choices:
        sweep.complete = False  # an image with no kernel is not ready
    elif trust.is_root():
        sweep.limits.append("Root opens every device and file. Run this as an ordinary user too.")
