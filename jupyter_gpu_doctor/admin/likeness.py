"""Which of one user's kernels, and which of their fresh processes, would give the same answer."""

import os
from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy

from ..check.observe import Observer
from ..host import confinement, processes
from ..model import assess, variables
from ..model.facts import Side
from ..model.target import Target
from ..probe import vendors
from ..probe.packages import ON_DEMAND, PACKAGES

# They differ from kernel to kernel of one server, and no loader or framework reads them.
_INCIDENTAL = ("JPY_", "KERNEL_ID", "PWD", "OLDPWD", "SHLVL")
_LISTS_OF_FILES = (variables.LIBRARY_PATH, variables.PRELOAD, "PYTHONPATH")


def of_kernel(target: Target) -> Hashable:
    """All that the probe and the experiments are given."""
    pid = target.pid or 0
    return (
        _of_new_process(target, target.exec_env),
        target.spec and target.spec.file,
        target.unit,
        frozenset(filter(vendors.is_gpu_library, target.mapped)),
        frozenset(path for path in processes.open_files(pid) if path.startswith("/dev/nvidia")),
        confinement.of_process(pid),
    )


def _of_new_process(target: Target, env: Mapping[str, str]) -> Hashable:
    entries = [it for name in _LISTS_OF_FILES for it in variables.entries(name, env.get(name))]
    marks = [f"/{folder}/" for framework in PACKAGES for folder in framework.native_folders]
    marks += [f"-packages/{name}/" for name in ON_DEMAND]
    return (
        *target.python,
        frozenset(item for item in env.items() if not item[0].startswith(_INCIDENTAL)),
        None if all(map(os.path.isabs, entries)) else target.cwd,
        frozenset((m, p.rpartition(m)[0]) for p in target.mapped for m in marks if m in p),
    )


class SharedSides:
    """An `observe.Sharing`: unlike kernels often have one login shell, and one cure."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Side] = {}

    def __call__(
        self, observer: Observer, env: Mapping[str, str], is_shell: bool, look: Callable[[], Side]
    ) -> Side:
        target = observer.target
        # A proof needs the unchanged run to come after the cure. And a side tells what its own
        # kernel holds of the GPUs, which is nothing only if that has loaded no GPU library.
        is_unchanged = env == target.effective_env
        if is_unchanged or target.inside or any(map(vendors.is_gpu_library, target.mapped)):
            return look()
        key = _of_new_process(target, env), target.vendor_name, repr(observer.wanted), is_shell
        if key in self._known:
            return deepcopy(self._known[key])
        side = look()
        if assess.gpus_of(side["compute"]) and not side["failures"]:  # a fault may pass
            self._known[key] = deepcopy(side)
        return side
