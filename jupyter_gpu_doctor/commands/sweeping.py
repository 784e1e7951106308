"""`kernels` and `hub`."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

from .. import DoctorError
from ..admin import Sweep, summary
from ..model.report import SweepJson
from ..render import Views, sweeps
from . import STATUS, FrontEnd, arguments


def kernels(parsed: Namespace, front: FrontEnd) -> int:
    if parsed.as_service and not parsed.specs:
        raise DoctorError("--as-service starts kernels afresh, so it needs --specs.")
    options = arguments.options_of(Namespace(**vars(parsed) | {"as_service": False, "env": ()}))
    if not parsed.specs and sys.platform not in ("linux", "win32"):
        raise DoctorError("Running kernels are found through Linux's /proc; try --specs.")
    from ..admin.kernels import check_installed, check_running

    if parsed.specs:
        work = partial(check_installed, options=options, as_service=parsed.as_service)
        return _sweep(parsed, front, "here", work)
    return _sweep(parsed, front, "on this host", partial(check_running, options=options))


def hub(parsed: Namespace, front: FrontEnd) -> int:
    from ..admin.hub import run

    asked = (parsed.url, parsed.token_file, parsed.probe_idle, parsed.concurrency, parsed.timeout)
    return _sweep(parsed, front, "on this hub", lambda it: run(it, *asked, parsed.active_within))


def _sweep(parsed: Namespace, front: FrontEnd, where: str, work: Callable[[Sweep], None]) -> int:
    sweep, interrupt = Sweep(where, front.status_line), None
    try:
        work(sweep)
    except KeyboardInterrupt as error:
        sweep.complete, interrupt = False, error
        sweep.limits.append("It was interrupted, so these are only the ones that were done.")
    finally:
        front.status_line("")
    found = summary.summarised(sweep)
    if parsed.form == "json":
        for piece in _in_pieces(found):
            print(piece)
    else:
        as_html, as_markdown = partial(sweeps.as_html, found), partial(sweeps.as_markdown, found)
        views = Views(partial(sweeps.as_text, found, parsed.verbose), as_html, as_markdown)
        front.present(views, parsed.form)
    if interrupt:
        raise interrupt
    return STATUS[found["verdict"]]


def _in_pieces(found: SweepJson) -> Iterator[str]:
    """JSON with a line for each report. In one piece, it would take more memory than the sweep."""
    reports, rest = found["reports"], {key: it for key, it in found.items() if key != "reports"}
    yield json.dumps(rest, indent=2).removesuffix("\n}") + ',\n  "reports": ['
    for number, report in enumerate(reports, 1):
        yield f"    {json.dumps(report)}{',' if number < len(reports) else ''}"
    yield "  ]\n}"
