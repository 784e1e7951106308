"""The check of a far kernel, in the child that `probe.tasks.relay` starts beside it.

The request has `pid`, `inside` and `options`. In a sweep it also has `login`: true where a login
shell may start, and otherwise the variables of the one that did, or false if that one failed.
"""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ..host import login, targets
from ..host.children import Children
from ..host.login import Login
from ..model import variables
from ..model.options import Options
from ..model.redaction import home_expander
from ..model.text import map_strings
from . import pipeline


def main() -> None:
    request = json.load(sys.stdin)
    known: bool | dict[str, str] | None = request.get("login")

    def log_in(check: Children, env: Mapping[str, str], setup: str | None, share: float) -> Login:
        if known is True:
            return replace(login.log_in(check, env, setup, share), once=True)
        if not isinstance(known, dict):
            raise login.ShellUnavailable("it failed for another kernel of this server")
        theirs = map_strings(variables.shown(known), home_expander(os.path.expanduser("~")))
        return Login(variables.with_shown(env, theirs), [], None, once=True)

    opener = partial(targets.relayed, request["pid"], request["inside"])
    shared = None if known is None else log_in
    found = pipeline.run_check(Options(**request["options"]), opener=opener, shared_login=shared)
    print("\n" + json.dumps(found.report))
