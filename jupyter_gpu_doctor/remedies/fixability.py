"""Which proven changes `fix` may write into a kernelspec."""

import os
from collections.abc import Sequence

from ..model import variables
from ..model.changes import Change
from ..model.target import Setting, Target


def is_python(word: str) -> bool:
    return os.path.basename(word).startswith("python")


def obstacle(target: Target, changes: Sequence[Change]) -> str | None:
    """Why these changes must be left to the user. The text completes "..., because"."""
    if target.remote:
        return "the kernel runs on another machine"
    if target.spec is None:
        return (
            "it is not known which kernelspec started this kernel. If one did, find its name with "
            "`jupyter kernelspec list`, and run `fix --kernel NAME`"
        )
    for change in changes:
        if reason := _against_writing(target, change) or against_changing(target, change):
            return reason
    return None


def overruling(
    target: Target, settings: Sequence[Setting], changes: Sequence[Change]
) -> Setting | None:
    """A line of the script that also starts Python, and so has the last word over kernel.json."""
    argv = target.spec.argv if target.spec else []
    if any(map(is_python, argv)) or any(change.action == "activate" for change in changes):
        return None
    for setting in reversed(settings):
        if setting.source == "wrapper" and any(_undoes(setting, c, target) for c in changes):
            return setting
    return None


def _undoes(setting: Setting, change: Change, target: Target) -> bool:
    """The script is read, not watched, so a line counts only if the kernel has its value."""
    name, value = change.variable, setting.value
    if setting.variable != name or setting.quote is None:
        return False
    if change.action == "remove":
        return change.value in variables.entries(name, value)
    keeps = setting.quote.count(name) > 1
    return value == target.exec_env.get(name) and not keeps


def against_changing(target: Target, change: Change) -> str | None:
    """What holds for the running kernel too."""
    name, grant = target.vendor.mask, target.grant
    if change.variable != name:
        return None
    if target.scheduler and grant is not None and (change.action, change.value) != ("set", grant):
        return f"{name} is what {target.scheduler} granted this job"
    mask, in_the_spec = target.exec_env.get(name), target.spec and name in target.spec.env
    own = mask != target.env.get(name) or in_the_spec or _set_by_a_wrapper(target, name)
    if not own and mask is not None and hides_on_purpose(mask):
        return f"the kernel inherits {name}='{mask}', and whoever set that may have meant it"
    return None


def _set_by_a_wrapper(target: Target, name: str) -> bool:
    """The server lacks this value, and argv has the setting itself or a script that can make it."""
    could = any(
        f"{name}=" in word or word.endswith(".sh") or word.startswith(target.home + "/")
        for word in (target.spec.argv if target.spec else [])
        if not is_python(word)
    )
    return could and target.inherited_env.get(name) != target.exec_env.get(name)


def hides_on_purpose(mask: str) -> bool:
    return not mask.strip() or mask.strip().startswith("-")


def _against_writing(target: Target, change: Change) -> str | None:
    name = change.variable
    changed_since = target.effective_env.get(name) != target.exec_env.get(name)
    if change.action in ("set", "unset") and changed_since:
        return f"{name} is set by code that runs in the kernel, after kernel.json has been read"
    if change.action == "set" and (name not in variables.SHOWN or name == "PATH"):
        return f"it would have to copy your shell's {name} into a file"
    if not name.isidentifier():
        return f"a shell cannot name the variable {name}"
    if any("\udc80" <= letter <= "\udcff" for letter in change.value):
        return f"{change.value} is not UTF-8, and kernel.json must be"
    return None
