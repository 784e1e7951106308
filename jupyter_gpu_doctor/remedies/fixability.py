"""Which proven changes `fix` may write into a kernelspec."""

import os
from collections.abc import Sequence

from ..model import variables
from ..model.changes import Change, applied
from ..model.target import Setting, Target
from ..probe.loaders.searching import ADDED_FOLDERS
from ..probe.packages.distributions import runner_of

_OF_VS_CODES_EXTENSIONS = ("VSCODE_PID", "VSCODE_CWD")  # its terminals get neither


def is_python(word: str) -> bool:
    return os.path.basename(word).startswith("python")


def is_for_vs_code(target: Target) -> bool:
    """VS Code starts its kernels itself. A kernel that is named in its terminal may be one."""
    env = target.exec_env
    named_there = target.kind == "kernelspec" and env.get("TERM_PROGRAM") == "vscode"
    by_the_editor = any(name in env for name in _OF_VS_CODES_EXTENSIONS)
    return (by_the_editor or named_there) and not target.under_a_server


def temporary_path(changes: Sequence[Change]) -> str | None:
    """One that these changes need, and that may be gone at the next launch."""
    needed = (change for change in changes if change.action != "remove")
    entries = (entry for it in needed for entry in variables.entries(it.variable, it.value))
    return next(filter(runner_of, entries), None)


def obstacle(target: Target, changes: Sequence[Change]) -> str | None:
    """Why these changes must be left to the user. The text completes "..., because"."""
    if target.remote:
        return "the kernel runs on another machine"
    if is_for_vs_code(target):
        # It matches a kernel to its environment by argv[0], which a wrapper would take over.
        return (
            "VS Code starts an environment's kernel without reading kernel.json, and would no "
            "longer activate the environment of one that fix has changed"
        )
    if path := temporary_path(changes):
        return f"{path} lies in a temporary environment, which may be gone at the next launch"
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
    if any(change.action == "activate" for change in changes):
        return None
    # Where argv names Python after a script, a change can go in between.
    argv = target.spec.argv if target.spec else []
    sources = ("python-script",) if any(map(is_python, argv)) else ("python-script", "wrapper")
    return last_to_undo(target, [it for it in settings if it.source in sources], changes)


def last_to_undo(
    target: Target, settings: Sequence[Setting], changes: Sequence[Change]
) -> Setting | None:
    found = [it for it in settings if any(undoes(it, change, target) for change in changes)]
    plain = [setting for setting in found if setting.quote]
    return next(reversed(plain or found), None)


def undoes(setting: Setting, change: Change, target: Target) -> bool:
    """The script is read, not watched, so a line counts only if the kernel has its value."""
    name, value = change.variable, setting.value
    if setting.variable != name:
        return False
    if change.action == "remove":
        given = [target.inherited_env.get(name), target.spec.env.get(name) if target.spec else None]
        is_new = not any(change.value in variables.entries(name, it) for it in given)
        is_computed = setting.quote is None or "$" in (value or "")
        return change.value in variables.entries(name, value) or (is_new and is_computed)
    if setting.quote is None:
        return False
    keeps = setting.quote.count(name) > 1
    return value == target.exec_env.get(name) and not keeps


def set_by_code(target: Target, change: Change) -> bool:
    """It takes back what the kernel's own code has done since it started."""
    name = change.variable
    changed_since = target.effective_env.get(name) != target.exec_env.get(name)
    return changed_since and change.action in ("set", "unset")


def against_changing(target: Target, change: Change) -> str | None:
    """What holds for the running kernel too."""
    name, grant = change.variable, target.grants.get(change.variable)
    if name not in target.vendor.masks:
        return None
    if target.scheduler and grant is not None and (change.action, change.value) != ("set", grant):
        return f"{name} is what {target.scheduler} granted this job"
    mask, in_the_spec = target.exec_env.get(name), target.spec and name in target.spec.env
    own = mask != target.env.get(name) or in_the_spec or _set_by_a_wrapper(target, name)
    if not own and mask is not None and hides_on_purpose(mask):
        return f"the kernel inherits {name}='{mask}', and whoever set that value may have meant it"
    return None


def _set_by_a_wrapper(target: Target, name: str) -> bool:
    """The server lacks this value, and argv has the setting itself or a script that can make it."""
    could = any(
        f"{name}=" in word or word.endswith(".sh") or word.startswith(target.home + "/")
        for word in (target.spec.argv if target.spec else [])
        if not is_python(word)
    )
    could = could or target.starts_through_a_python_script
    return could and target.inherited_env.get(name) != target.exec_env.get(name)


def hides_on_purpose(mask: str) -> bool:
    return not mask.strip() or mask.strip().startswith("-")


def needs_a_script(target: Target, change: Change) -> bool:
    """The "env" of a kernel.json can add to what the kernel inherits, but take nothing from it."""
    inherited = target.inherited_env
    if change.variable == ADDED_FOLDERS:  # nor is that a variable
        return True
    return change.action in ("remove", "unset") and applied(inherited, [change]) != inherited


def _against_writing(target: Target, change: Change) -> str | None:
    name = change.variable
    if set_by_code(target, change):
        return f"{name} is set by code that runs in the kernel, after kernel.json has been read"
    if change.action == "set" and (name not in variables.SHOWN or name == "PATH"):
        return f"the fix would have to copy your shell's {name} into a file"
    can_run_our_lines = target.spec and "-m" in target.spec.argv and is_python(target.spec.argv[0])
    if variables.ON_WINDOWS and needs_a_script(target, change) and not can_run_our_lines:
        return "that takes a few lines of Python, and this kernel is not started by `python -m`"
    if not name.isidentifier() and name != ADDED_FOLDERS:
        return f"a shell cannot name the variable {name}"
    if any("\udc80" <= letter <= "\udcff" for letter in change.value):
        return f"{change.value} is not UTF-8, and kernel.json must be"
    return None
