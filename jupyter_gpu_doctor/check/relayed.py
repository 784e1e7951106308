"""The check of a far kernel, in the child that `probe.tasks.relay` starts beside it.

The request has `pid`, `inside` and `options`. In a sweep it also has `login`: true where a login
shell may start, and otherwise the variables of the one that did, or false if that one failed.
"""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ..host import login, targets
from ..host.children import Children
from ..model import variables
from ..model.options import Options
from . import pipeline


def _log_in(
    known: bool | dict[str, str],
    children: Children,
    env: Mapping[str, str],
    setup: str | None,
    share: float,
) -> login.Login:
    if known is True:
        return replace(login.log_in(children, env, setup, share), once=True)
    if known is False:
        raise login.ShellUnavailable("it failed for another kernel of this server")
    home = os.path.expanduser("~")  # which a report writes as ~
    theirs = {
        name: re.sub(r"(?<![^:= ])~(?![^/:])", lambda _: home, value)
        for name, value in variables.shown(known).items()
    }
    return login.Login(variables.with_shown(env, theirs), [], None, once=True)


def main() -> None:
    request = json.load(sys.stdin)
    opener = partial(targets.relayed, request["pid"], request["inside"])
    shared = partial(_log_in, request["login"]) if "login" in request else None
    found = pipeline.run_check(Options(**request["options"]), opener=opener, shared_login=shared)
    print("\n" + json.dumps(found.report))
