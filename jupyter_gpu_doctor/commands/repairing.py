"""`fix` and `undo`."""

import json
import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .. import DoctorError
from ..fix import Dialogue, Proposal, Result, fixing, undoing
from ..host import deadline
from ..model import variables
from ..model.redaction import redactor
from ..model.text import printable
from ..render import terminal
from . import BROKEN, OK, FrontEnd, arguments
from .checking import delegate_for, on_running_kernels, options_with_target, takes_the_default

_TIME_FOR_THE_HOME = 8.0


def fix(parsed: Namespace, front: FrontEnd) -> int:
    if parsed.user is not None and not parsed.system:
        raise DoctorError("--user needs --system: it names the user who tries a fix for everyone.")
    if parsed.system:
        from ..admin import system_fix

        # Root's own variables say nothing of what the users' kernels get.
        parsed.as_service = parsed.pid is None and not (front.in_notebook and parsed.kernel is None)
        work = partial(system_fix.fix, options_with_target(parsed, front), parsed.user)
        return _converse(parsed, front, work)
    options = options_with_target(parsed, front)
    if parsed.live and (options.pid, options.kernel, options.python) != (None, None, None):
        raise DoctorError(
            "--live can repair only the kernel that it is typed in. "
            "In a cell of that notebook, run: %gpudoctor fix --live"
        )
    if delegate := delegate_for(options):
        if parsed.install:
            raise DoctorError(
                "--install changes only your own environment, and this kernel is another user's "
                "or runs in a container. In a cell of that notebook, run: %gpudoctor fix --install"
            )
        return _converse(parsed, front, delegate.fix)

    def for_our_own(dialogue: Dialogue) -> Result:
        result = fixing.fix(options, dialogue, in_place=parsed.live, install=parsed.install)
        if result.status == "not-needed" and takes_the_default(parsed, front):
            return replace(result, notes=[*result.notes, *on_running_kernels()])
        return result

    return _converse(parsed, front, for_our_own)


def undo(parsed: Namespace, front: FrontEnd) -> int:
    options = arguments.options_of(parsed)
    return _converse(parsed, front, lambda talk: undoing.undo(options, talk, front.in_notebook))


def _converse(parsed: Namespace, front: FrontEnd, work: Callable[[Dialogue], Result]) -> int:
    home = os.path.expanduser("~")
    if not deadline.answers_within(home, _TIME_FOR_THE_HOME):
        raise DoctorError("Nothing was changed, because your home folder gives no answer.")
    redact = redactor(home, variables.secrets(os.environ))

    def clean(text: str) -> str:
        return printable(redact(text))

    def show(proposal: Proposal) -> None:
        text = terminal.proposal(proposal.title, proposal.diff, clean, front.colour)
        cautions = [*map(clean, proposal.cautions), ""] if proposal.cautions else []
        (front.progress if parsed.json else print)("\n".join([text, *cautions]))

    def confirm() -> bool | None:
        answer = "yes" if parsed.yes else front.ask("Make this change? [y/N] ")
        return None if answer is None else answer.strip().lower() in ("y", "yes")

    result = work(Dialogue(show, confirm, lambda text: front.progress(clean(text)), parsed.dry_run))
    if parsed.json:
        print(json.dumps(result.as_json(), indent=2))
    else:
        print("\n".join(map(clean, [result.summary, *result.notes])))
    return BROKEN if result.status in ("installed", "declined", "refused", "rolled-back") else OK
