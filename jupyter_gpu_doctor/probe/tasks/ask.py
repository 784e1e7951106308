"""Asks a package for its GPUs, for makers whose libraries and devices are not modelled."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import TYPE_CHECKING, Sequence

from ..runtime import workers
from ..runtime.steps import Action
from ..vendors.vendor import ASKED_IN_VAIN

if TYPE_CHECKING:
    from ...model.facts import Gpu, Listing

_MARK = "\x1eanswer "
_MOST_GPUS, _LONGEST_ERROR = 4096, 1 << 12
# A new process and no fork, since Apple's frameworks do not survive one.
_CHILD = f"""
import sys
own = sys.path[:]
sys.path[:] = [folder for folder in own if folder]
import json
sys.path[:], scope = json.loads(sys.argv[1]), {{}}
try:
    exec(sys.argv[2], scope)
    answer = [int(scope["gpus"]), list(map(str, scope.get("names", ()))), None]
except Exception as error:
    answer = [0, [], "%s: %s" % (type(error).__name__, error)]
print({_MARK!r} + json.dumps(answer), file=sys.__stdout__, flush=True)
__import__("os")._exit(0)
"""


def listing(title: str, counting: str, search_path: Sequence[str], unnamed: str) -> Listing:
    """Its `code` is set where the package raised, or ended the process."""
    workers.step(Action.RUN_PACKAGE, f"asking {title} for its GPUs")
    command = [sys.executable, "-c", _CHILD, json.dumps(search_path), counting]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    _, answered, text = done.stdout.decode(errors="replace").rpartition(_MARK)
    ended = json.dumps([0, [], "the process crashed or exited before it gave an answer"])
    count, names, error = json.loads(text.partition("\n")[0] if answered else ended)
    names += [unnamed] * (min(count, _MOST_GPUS) - len(names))
    gpus: list[Gpu] = [
        {"index": at, "name": name, "uuid": None, "pci": None, "capability": None, "error": None}
        for at, name in enumerate(names[:count])
    ]
    code, said = (
        (ASKED_IN_VAIN, " ".join(error.split())[:_LONGEST_ERROR]) if error else (None, None)
    )
    return {"gpus": gpus, "version": None, "call": title, "code": code, "error": said}
