"""`check`, `snapshot` and `explain`."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from .. import DoctorError
from ..check import pipeline
from ..host import deadline, kernelspecs, processes, site_settings, trust, userfiles
from ..model.options import Options
from ..model.text import agree, count, printable, shell_word
from ..probe.runtime.ownership import own_uid
from . import OK, STATUS, FrontEnd, arguments

if TYPE_CHECKING:
    from ..admin.delegated import Delegated
    from ..model.report import Report

_LIVE = "jupyter_gpu_doctor.fix.live"
_TIME_TO_LIST = 5.0  # each process that is stuck in the driver holds the search up


def takes_the_default(parsed: Namespace, front: FrontEnd) -> bool:
    named = (parsed.pid, parsed.kernel, parsed.python)
    return named == (None, None, None) and not front.in_notebook


def options_with_target(parsed: Namespace, front: FrontEnd) -> Options:
    default = {"kernel": kernelspecs.DEFAULT} if takes_the_default(parsed, front) else {}
    return arguments.options_of(Namespace(**vars(parsed) | default))


def on_running_kernels() -> list[str]:
    """Whoever names no kernel probably means one of these, and not the default."""
    if not processes.can_be_read():
        return []
    running = deadline.within(_TIME_TO_LIST, lambda: processes.running_kernels(own_uid())[0])
    if not running:
        return []
    return [
        f"Only a new '{kernelspecs.DEFAULT}' kernel was checked, and you have "
        f"{count(len(running), 'other kernel')} running.",
        f"To check {agree(running, 'that one', 'those')}, run: jupyter gpudoctor kernels",
    ]


def delegate_for(options: Options) -> "Delegated | None":
    """Root checks another user's kernel or interpreter as that user."""
    is_us = options.pid in (None, os.getpid()) and (options.kernel, options.python) == (None, None)
    if is_us or not trust.is_root():
        return None
    from ..admin.delegated import Delegated

    return Delegated.where_needed(options)


def report_on(options: Options, progress: Callable[[str], None] = lambda text: None) -> "Report":
    if delegate := delegate_for(options):
        return delegate.check(progress)
    found = pipeline.run_check(options, progress)
    if _LIVE in sys.modules:  # or else no repair was made, and a check need not import it
        from ..fix import live

        found.report["limits"] += live.reminder(found)
    return found.report


def check(parsed: Namespace, front: FrontEnd) -> int:
    options = options_with_target(parsed, front)
    if parsed.form != "widget":
        report = report_on(options, front.progress)
        if takes_the_default(parsed, front) and not options.image:
            report["limits"] += on_running_kernels()
        return _present(report, parsed, front)
    if front.show_widget is None:
        raise DoctorError("--widget needs a notebook. In a terminal, leave that option out.")
    front.show_widget(options, parsed.verbose)
    return OK


def _present(report: "Report", parsed: Namespace, front: FrontEnd) -> int:
    from ..render import Views, html, markdown, terminal

    if parsed.form == "json":
        print(json.dumps(report, indent=2))
    else:
        as_text, as_html = (partial(it.render, report, parsed.verbose) for it in (terminal, html))
        front.present(Views(as_text, as_html, partial(markdown.render, report)), parsed.form)
    return STATUS[report["verdict"]]


def snapshot(parsed: Namespace, front: FrontEnd) -> int:
    options = arguments.options_of(parsed)
    delegate = delegate_for(options) if options.pid is None else None
    text = delegate.snapshot() if delegate else pipeline.take_snapshot(options)
    if parsed.output in (None, "-"):
        print(text)
        return OK
    file = os.path.expanduser(parsed.output)
    userfiles.replace_file(file, f"{text}\n".encode(), "snapshot")
    compare = f"%gpudoctor --against {shell_word(os.path.abspath(file))}"
    print(printable(f"The snapshot is saved. To compare a notebook with it, run there: {compare}"))
    return OK


def explain(parsed: Namespace, front: FrontEnd) -> int:
    from ..logs.explain import explain as answer_to
    from ..model import site
    from ..model.report import SCHEMA, redacted

    settings = site_settings.in_force(Options())
    answer = answer_to(parsed.what, front.in_notebook)
    if not isinstance(answer, str):
        site.add_words(answer, settings)
        return _present(redacted(answer, os.path.expanduser("~"), set()), parsed, front)
    words = [*site.advice_lines(settings, parsed.what), *site.closing_words(settings, True)]
    answer = "\n\n".join([answer, *redacted(words, os.path.expanduser("~"), set())])
    as_json = json.dumps({"schema": SCHEMA, "page": answer}, indent=2)
    print(as_json if parsed.form == "json" else answer)
    return OK
