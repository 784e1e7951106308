"""`fix` and `undo`: what they ask the user, and what they tell them."""

import hashlib
import os
import socket
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from ..host import userfiles
from ..model import variables
from ..model.case import Case
from ..model.remedy import Remedy
from ..model.report import SCHEMA, Finding, advice_as_json, redacted
from ..model.text import shell_word
from ..probe.tasks.inside import ipython

Status = Literal[
    "fixed",
    "installed",
    "undone",
    "not-needed",
    "already-fixed",
    "shown",
    "declined",
    "refused",
    "rolled-back",
]
_INDENT = "    "
_STARTUP_FILE = "etc/ipython/startup/50-jupyter-gpu-doctor.py"  # it makes the magic known


@dataclass(frozen=True)
class Proposal:
    """What would change. The lines are a diff: each starts with +, - or a space."""

    title: str
    diff: Sequence[str]
    cautions: Sequence[str] = ()  # what to know before answering

    @property
    def id(self) -> str:
        return hashlib.sha256(ascii((self.title, *self.diff)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Result:
    status: Status
    summary: str
    notes: Sequence[str] = ()  # a line that starts with spaces is for copying
    proposal: Proposal | None = None
    kernelspec: str | None = None  # the one to start next

    def as_json(self) -> dict[str, Any]:
        content = {"schema": SCHEMA, **asdict(self)}
        return redacted(content, os.path.expanduser("~"), variables.secrets(os.environ))


def refused(reason: str, notes: Sequence[str] = ()) -> Result:
    return Result("refused", f"Nothing was changed, because {reason}.", notes)


class Dialogue(NamedTuple):
    show: Callable[[Proposal], None]
    confirm: Callable[[], bool | None]  # None where nobody can be asked
    progress: Callable[[str], None]
    dry_run: bool = False

    def objection(self, proposal: Proposal) -> Result | None:
        """Show the change, and give the result unless the user wants it made."""
        self.show(proposal)
        if self.dry_run:
            return Result("shown", "Nothing was changed, since this is a dry run.", (), proposal)
        answer = self.confirm()
        if answer:
            return None
        hint = ". To make the change, run the same command with --yes" if answer is None else ""
        return Result("declined", f"Nothing was changed{hint}.", (), proposal)


def command(case: Case, words: str) -> str:
    """For the same kernel, to be typed where this command was."""
    target = case.target
    named = f" --kernel {shell_word(target.spec.name)}" if target.spec else ""
    if target.kind == "self":
        return f"%gpudoctor {words}"
    # Whoever types in a cell may have no doctor in a terminal.
    is_in_a_cell = named and hasattr(ipython(), "kernel")
    return f"{'%gpudoctor' if is_in_a_cell else 'jupyter gpudoctor'} {words}{named}"


def how_to_undo(case: Case, other_python: bool = False) -> list[str]:
    """By then the notebook has a new kernel, which may lack the magic."""
    lead, spec, undo = "To take the fix back", case.target.spec, command(case, "undo")
    if case.target.in_notebook and other_python and spec:
        python = shell_word(sys.executable, case.target.home)
        undo = f"{python} -m jupyter_gpu_doctor undo --kernel {shell_word(spec.name)}"
        return [f"{lead}, run this in a terminal:", _INDENT + undo]
    if case.target.in_notebook and not os.path.isfile(os.path.join(sys.prefix, _STARTUP_FILE)):
        return [f"{lead}, run:", f"{_INDENT}%load_ext jupyter_gpu_doctor", _INDENT + undo]
    return [f"{lead}, run: {undo}"]


def switching(label: str, is_another: bool) -> list[str]:
    """The steps to a new kernel. A restart would reuse the kernel.json that the server has read."""
    choose = f'Choose Kernel > Change Kernel, and select "{label}".'
    rerun = "Run your cells again, since the new kernel starts without your variables."
    steps = ["Choose Kernel > Shut Down Kernel. Restart Kernel is not enough.", choose, rerun]
    if is_another:
        steps = [choose, rerun, "Save the notebook, so that it opens with that kernel next time."]
    return [f"{number}. {step}" for number, step in enumerate(steps, 1)]


def display_name(data: bytes, file: str, otherwise: str) -> str:
    return str(userfiles.parse_object(data, file, "kernelspec").get("display_name") or otherwise)


def _spelled_out(remedy: Remedy, finding: Finding, case: Case) -> list[str]:
    said = advice_as_json(remedy, case.target.home)
    text, commands = said["text"], [_INDENT + line for line in said["commands"]]
    if remedy.actor != "admin":
        return [text, *commands]
    user = case.target.exec_env.get("USER") or case.target.exec_env.get("LOGNAME")
    place = f"{user}@{socket.gethostname()}" if user else socket.gethostname()
    message = [
        f"My Jupyter kernels ({place}) get no GPU.",
        f"jupyter-gpu-doctor reports {finding.code}: {finding.title}.",
        *finding.evidence[:2],
        f"Its advice is: {text}",
        *commands,
    ]
    return [text, *commands, "A message to send to your admin:", *(_INDENT + it for it in message)]


def at_the_source(finding: Finding, case: Case) -> list[str]:
    remedy = finding.fix.lasting if finding.fix else None
    return _spelled_out(remedy, finding, case) if remedy else []


def what_to_do(finding: Finding, case: Case) -> list[str]:
    lines = _spelled_out(finding.fix, finding, case) if finding.fix else []
    return [*lines, *at_the_source(finding, case)]


def by_hand(finding: Finding, case: Case) -> list[str]:
    return [f"The cause ({finding.code}): {finding.title}.", *what_to_do(finding, case)]
