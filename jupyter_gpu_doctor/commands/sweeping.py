"""`kernels` and `hub`."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from .. import DoctorError
from ..admin import Sweep, summary
from ..check import image
from ..host import site_settings
from ..host.kernelspecs import DEFAULT
from ..model.options import Options
from ..model.report import SweepJson
from ..model.text import printable
from ..render import Views, sweeps
from . import STATUS, FrontEnd, arguments


def kernels(parsed: Namespace, front: FrontEnd) -> int:
    if parsed.specs or parsed.image:  # an image has no running kernels
        return _kernelspecs(parsed, front)
    if parsed.as_service:
        raise DoctorError("--as-service starts kernels afresh, so it needs --specs.")
    options = _with_settings(arguments.options_of(parsed))
    if sys.platform not in ("linux", "win32"):
        raise DoctorError("Running kernels are found through Linux's /proc. Use --specs here.")
    from ..admin.kernels import check_running

    work = partial(check_running, options=options, judge_host=parsed.host)
    return _sweep(parsed, front, Sweep("on this host", settings=options.settings), work)


def _kernelspecs(parsed: Namespace, front: FrontEnd) -> int:
    if parsed.host or parsed.users:
        flag = "--host" if parsed.host else "--user"
        other = "--image" if parsed.image else "--specs"
        raise DoctorError(f"{flag} goes with running kernels, so it cannot be used with {other}.")
    # --as-service is valid only with a kernel. Each check names its own.
    options = _with_settings(arguments.options_of(Namespace(**vars(parsed), kernel=DEFAULT)))
    from ..admin.kernels import check_installed

    sweep = Sweep("here", kind="image" if parsed.image else "specs", settings=options.settings)
    if parsed.image:
        sweep.limits.append(image.LIMIT)
    return _sweep(parsed, front, sweep, partial(check_installed, options=options))


def hub(parsed: Namespace, front: FrontEnd) -> int:
    from ..admin.hub import run

    asked = (parsed.url, parsed.token_file, parsed.probe_idle, parsed.concurrency, parsed.timeout)
    sweep = Sweep("on this hub", kind="hub", settings=site_settings.in_force(Options()))
    return _sweep(parsed, front, sweep, lambda it: run(it, *asked, parsed.active_within))


def _with_settings(options: Options) -> Options:
    return replace(options, site=site_settings.in_force(options))


def _sweep(parsed: Namespace, front: FrontEnd, sweep: Sweep, work: Callable[[Sweep], None]) -> int:
    sweep.progress, sweep.users = front.status_line, parsed.users
    sweep.in_notebook = front.in_notebook
    sweep.kernelspecs = [name.lower() for name in parsed.kernelspecs]
    stopped: BaseException | None = None
    try:
        work(sweep)
    except KeyboardInterrupt as error:
        sweep.complete, stopped = False, error
        sweep.limits.append("The sweep was interrupted, so only the finished checks are shown.")
    except DoctorError as error:
        if parsed.form != "prometheus":
            raise
        sweep.complete, stopped = False, error  # an empty file would set off no alert
    finally:
        front.status_line("")
    found = summary.summarised(sweep)
    if parsed.form == "json":
        for piece in _in_pieces(found):
            print(piece)
    elif parsed.form == "prometheus":
        from ..render import metrics

        print(metrics.as_prometheus(found), end="")
        for sentence in sweep.settings.get("complaints", ()):  # the metrics have no room for them
            front.complain(printable(sentence))
    else:
        as_html, as_markdown = partial(sweeps.as_html, found), partial(sweeps.as_markdown, found)
        views = Views(partial(sweeps.as_text, found, parsed.verbose), as_html, as_markdown)
        front.present(views, parsed.form)
    if stopped:
        raise stopped
    return STATUS[found["verdict"]]


def _in_pieces(found: SweepJson) -> Iterator[str]:
    """JSON with a line for each report. In one piece, it would take more memory than the sweep."""
    reports, rest = found["reports"], {key: it for key, it in found.items() if key != "reports"}
    yield json.dumps(rest, indent=2).removesuffix("\n}") + ',\n  "reports": ['
    for number, report in enumerate(reports, 1):
        yield f"    {json.dumps(report)}{',' if number < len(reports) else ''}"
    yield "  ]\n}"
