"""`check`, `snapshot` and `explain`."""

import json
import os
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from .. import DoctorError
from ..check import pipeline
from ..host import kernelspecs, site_settings, trust, userfiles
from ..model.options import Options
from ..model.text import printable
from . import OK, STATUS, FrontEnd, arguments

if TYPE_CHECKING:
    from ..admin.delegated import Delegated
    from ..model.report import Report


def options_with_target(parsed: Namespace, front: FrontEnd) -> Options:
    if (parsed.pid, parsed.kernel, parsed.python) == (None, None, None) and not front.in_notebook:
        parsed.kernel = kernelspecs.DEFAULT
    return arguments.options_of(parsed)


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
    return pipeline.run_check(options, progress).report


def check(parsed: Namespace, front: FrontEnd) -> int:
    options = options_with_target(parsed, front)
    if parsed.form != "widget":
        return _present(report_on(options, front.complain), parsed, front)
    if front.show_widget is None:
        raise DoctorError("--widget needs a notebook; in a terminal, leave it out.")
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
    userfiles.replace_file(os.path.expanduser(parsed.output), f"{text}\n".encode(), "snapshot")
    print(printable(f"Saved. Compare a kernel with it by --against {parsed.output}"))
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
