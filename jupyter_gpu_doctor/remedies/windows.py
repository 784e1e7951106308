"""Where a variable is put right on Windows, for every program that is started from then on."""

from collections.abc import Sequence

from ..model import variables
from ..model.case import Case
from ..model.changes import Change
from ..model.remedy import Remedy
from ..model.text import listed

_START_ANEW = (
    "close Jupyter, and the terminal or the editor that started it, and open them again from the "
    "Start menu. Restarting the kernel is not enough."
)
_DIALOG = 'Open "Edit environment variables for your account" from the Start menu'
_STEPS = {
    "append": "add {value} to {variable}",
    "prepend": "put {value} first in {variable}",
    "remove": "take {value} out of {variable}",
    "set": "set {variable} to {value}",
    "unset": "delete {variable}",
}


def _is_made(change: Change, env: dict[str, str]) -> bool:
    if change.action in ("set", "unset"):
        return Change.to(change.variable, env.get(change.variable)) == change
    entries = map(
        variables.one_spelling, variables.entries(change.variable, env.get(change.variable))
    )
    return (variables.one_spelling(change.value) in entries) == change.adds_folder


def at_the_source(case: Case, changes: Sequence[Change]) -> Remedy:
    hooks = case.experiments.activation
    if hooks and all(change in hooks.changes for change in changes):
        return Remedy(
            f"Start Jupyter from an Anaconda or Miniforge Prompt in which you have activated "
            f"{hooks.prefix}."
        )
    is_live = case.shell and case.witness and case.witness.live
    there = case.shell["variables"] if case.shell and is_live else None
    left = [change for change in changes if there is None or not _is_made(change, there)]
    if not left and case.options.setup:
        return Remedy("Start Jupyter from a terminal in which you have run your --setup command.")
    if not left:
        return Remedy(f"A new terminal has this already, so {_START_ANEW}")
    steps = listed(_STEPS[it.action].format(**it._asdict()) for it in left)
    return Remedy(f"{_DIALOG}, and {steps}. Then {_START_ANEW}")
