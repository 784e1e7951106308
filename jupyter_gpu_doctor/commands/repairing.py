"""`fix` and `undo`."""

import json
import os
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from .. import DoctorError
from ..fix import Dialogue, Proposal, Result, fixing, undoing
from ..host import deadline
from ..model import variables
from ..model.redaction import redactor
from ..model.text import printable
from ..render import terminal
from . import BROKEN, OK, FrontEnd, arguments
from .checking import delegate_for, options_with_target

_TIME_FOR_THE_HOME = 8.0


def fix(parsed: Namespace, front: FrontEnd) -> int:
    if parsed.user is not None and not parsed.system:
        raise DoctorError("--user names who tries a shared kernelspec, so it needs --system.")
    if parsed.system:
        from ..admin import system_fix

        # Root's own variables say nothing of what the users' kernels get.
        parsed.as_service = parsed.pid is None and not (front.in_notebook and parsed.kernel is None)
        work = partial(system_fix.fix, options_with_target(parsed, front), parsed.user)
        return _converse(parsed, front, work)
    options = options_with_target(parsed, front)
    if parsed.live and (options.pid, options.kernel, options.python) != (None, None, None):
        raise DoctorError(
            "--live repairs the kernel that it runs in: type it in a notebook's cell."
        )
    if delegate := delegate_for(options):
        if parsed.install:
            raise DoctorError(
                "--install changes only your own environment, and this kernel is another user's "
                "or runs in a container. Run %gpudoctor fix --install in its notebook."
            )
        return _converse(parsed, front, delegate.fix)
    work = partial(fixing.fix, options, in_place=parsed.live, install=parsed.install)
    return _converse(parsed, front, work)


def undo(parsed: Namespace, front: FrontEnd) -> int:
    options = arguments.options_of(parsed)
    return _converse(parsed, front, lambda talk: undoing.undo(options, talk, front.in_notebook))


def _converse(parsed: Namespace, front: FrontEnd, work: Callable[[Dialogue], Result]) -> int:
    home = os.path.expanduser("~")
    if not deadline.answers_within(home, _TIME_FOR_THE_HOME):
        raise DoctorError("The home folder gives no answer, so nothing was changed.")
    redact = redactor(home, variables.secrets(os.environ))

    def clean(text: str) -> str:
        return printable(redact(text))

    def show(proposal: Proposal) -> None:
        text = terminal.proposal(proposal.title, proposal.diff, clean, front.colour)
        (front.complain if parsed.json else print)(text)

    def confirm() -> bool | None:
        answer = "yes" if parsed.yes else front.ask("Make this change? [y/N] ")
        return None if answer is None else answer.strip().lower() in ("y", "yes")

    result = work(Dialogue(show, confirm, lambda text: front.complain(clean(text)), parsed.dry_run))
    if parsed.json:
        print(json.dumps(result.as_json(), indent=2))
    else:
        print("\n".join(map(clean, [result.summary, *result.notes])))
    return BROKEN if result.status in ("installed", "declined", "refused", "rolled-back") else OK
