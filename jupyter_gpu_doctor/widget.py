"""`%gpudoctor --widget`: the report with buttons, for front ends that have no sidebar."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import ipywidgets as widgets
from IPython.display import Javascript, publish_display_data

from . import DoctorError
from .check import pipeline
from .fix import Dialogue, Proposal, Result, fixing, live
from .host.importing import standard_library_first
from .model.options import Options, may_offer_install
from .model.text import printable
from .render import html, markdown, terminal

Repair = Literal["kernelspec", "live", "install"]

_INSTALL, _LIVE = "Install packages…", "Repair this running kernel…"
_BUTTON = {"width": "auto", "min_width": "8em"}
_RUN_AGAIN = "After a restart or a change of kernel, run this cell again to check the new kernel."
_NO_BUTTONS = "This page cannot show the buttons. Use %gpudoctor and %gpudoctor fix instead."
_CHANGED = "Nothing was changed, because the fix is no longer the one that you saw."
_COPIED = "The report is on the clipboard, if your browser allowed that, and in the box below."
# A widget's scripts run again at each reload, so this one only waits for a click.
_COPY_ON_CLICK = """
document.gpudoctorCopy ??= ({ target }) => {
  const widget = target.closest?.('.gpudoctor-copy')?.closest('.gpudoctor-widget');
  if (widget) {
    navigator.clipboard?.writeText(widget.querySelector('textarea').value).catch(() => {});
  }
};
document.addEventListener('click', document.gpudoctorCopy, true);
"""


class ReportWidget:
    def __init__(self, options: Options, verbose: bool) -> None:
        self.options, self.verbose = options, verbose
        self.repair: Repair = "kernelspec"
        self.proposed: Proposal | None = None
        self.view, self.message = widgets.HTML(), widgets.HTML()
        self.text = widgets.Textarea(rows=6, layout={"width": "98%", "max_width": "62em"})
        self.copied = widgets.VBox([widgets.HTML(html.prose([_COPIED])), self.text])
        self.buttons = {
            label: self._button(label, action)
            for label, action in (
                ("Apply", self._apply),
                ("Cancel", self._cancel),
                ("Re-check", self._recheck),
                ("Fix", lambda: self._propose("kernelspec")),
                (_LIVE, lambda: self._propose("live")),
                (_INSTALL, lambda: self._propose("install")),
            )
        }
        self.buttons["Apply"].button_style = "primary"
        copy = self.buttons["Copy"] = widgets.Button(description="Copy", layout=_BUTTON)
        copy.add_class("gpudoctor-copy").on_click(lambda _: _reveal(self.copied, True))
        script = widgets.Output(layout={"display": "none"})
        script.append_display_data(Javascript(_COPY_ON_CLICK))  # type: ignore[no-untyped-call]
        row = widgets.HBox(list(self.buttons.values()), layout={"flex_flow": "row wrap"})
        self.box = widgets.VBox([self.view, self.message, row, self.copied, script])
        self.box.add_class("gpudoctor-widget")
        _reveal(self.copied, False)
        self._check()
        self._refresh()

    def show(self) -> None:
        """The advice stands outside the widget, which a reload loses along with its kernel."""
        without_widgets = {
            "text/html": self.view.value + html.prose([_NO_BUTTONS]),
            "text/plain": terminal.render(self.found.report, self.verbose),
        }
        advice = {"text/html": html.prose([_RUN_AGAIN]), "text/plain": _RUN_AGAIN}
        for bundle in (self.box._repr_mimebundle_() | without_widgets, advice):
            publish_display_data(bundle)  # type: ignore[no-untyped-call]

    def _button(self, label: str, action: Callable[[], None]) -> widgets.Button:
        def clicked(_: object) -> None:
            if button.disabled:  # the second of a double click
                return
            for other in self.buttons.values():
                other.disabled = True
            _reveal(self.copied, False)
            try:
                with standard_library_first():
                    action()
            except DoctorError as error:
                self._say(str(error))
            except BaseException as error:  # it goes to a log that few people open
                self._say(f"That did not finish ({type(error).__name__}). Run this cell again.")
                raise
            finally:
                self._refresh()

        button = widgets.Button(description=label, layout=_BUTTON)
        button.on_click(clicked)
        return button

    def _refresh(self) -> None:
        report, case = self.found.report, self.found.case
        fix = report["findings"][0]["fix"] if report["verdict"] == "broken" else None
        is_open = self.proposed is None and not self.is_fixed
        can_fix = fix["automatic"] if fix else live.is_repaired(self.found)
        may_help = fix and case and live.may_help(case, self.found.findings[0])
        shown = {
            "Apply": self.proposed,
            "Cancel": self.proposed,
            # It would show the fault again, since the fix is for a new kernel.
            "Re-check": not (self.is_fixed and case and case.target.pid == os.getpid()),
            _LIVE: may_help and (self.proposed or self.is_fixed) and self.repair == "kernelspec",
            _INSTALL: is_open and fix and "install" in fix and may_offer_install(),
        }
        for label, button in self.buttons.items():
            _reveal(button, bool(shown.get(label, True)))
            button.disabled = not (is_open and can_fix if label == "Fix" else shown.get(label, 1))

    def _say(self, *lines: str) -> None:
        self._announce(html.prose(list(map(printable, lines))) if lines else "")

    def _announce(self, content: str) -> None:
        self.message.value = f'<div role="status">{content}</div>'

    def _check(self) -> None:
        self.found = pipeline.run_check(self.options, self._say)
        self.found.report["limits"] += live.reminder(self.found)
        self.proposed, self.is_fixed = None, False
        self.view.value = html.render(self.found.report, self.verbose)
        self.text.value = markdown.render(self.found.report)

    def _recheck(self) -> None:
        self._say("Checking ...")
        self._check()
        self._say()

    def _cancel(self) -> None:
        self.proposed, self.repair = None, "kernelspec"
        self._say("Nothing was changed.")

    def _propose(self, repair: Repair) -> None:
        self.repair = repair
        self._say("Working out the change ...")
        self._fix(dry_run=True)

    def _apply(self) -> None:
        self._say("Applying the fix ...")
        self._fix(dry_run=False)

    def _fix(self, dry_run: bool) -> None:
        agreed, self.proposed = self.proposed, None
        shown: list[Proposal] = []
        dialogue = Dialogue(shown.append, lambda: shown[-1] == agreed, self._say, dry_run)
        result = fixing.fix(
            self.options, dialogue, self.repair == "live", install=self.repair == "install"
        )
        if result.status in ("shown", "declined"):
            self.proposed = shown[-1]
            clean = replace(result, proposal=self.proposed).as_json()["proposal"]
            changed = [_CHANGED] if result.status == "declined" else []
            title, cautions = html.prose([*changed, clean["title"]]), html.prose(clean["cautions"])
            self._announce(title + html.verbatim(clean["diff"]) + cautions)
        else:
            self._conclude(result)

    def _conclude(self, result: Result) -> None:
        clean = result.as_json()
        summary, notes = clean["summary"], clean["notes"]
        if self.repair == "live" and result.status == "fixed":
            self._check()
            self._say(summary, *notes)
        elif result.kernelspec or result.status in ("fixed", "installed"):
            self.is_fixed = True
            # No tick: the fix is for a new kernel, and this one is as it was.
            earlier = html.render(self.found.report, self.verbose)
            steps = f'<div role="status">{html.notice(summary)}{html.prose(notes)}</div>'
            self.view.value = steps + html.folded("The report from before the fix", earlier)
            self._say()
        else:
            self._say(summary, *notes)


def _reveal(widget: widgets.Widget, is_shown: bool) -> None:
    widget.layout.display = None if is_shown else "none"
