"""From sightings to findings and a verdict, in words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..model.codes import Code
from ..model.remedy import Command, Remedy
from ..model.report import Finding, Origin, Severity, Verdict
from ..model.text import capitalised, count, listed
from . import loading, meaning, roots, setting
from .catalogue import host, signs
from .message import Caution, Context, Hint, Message, Noise, Sighting, Success
from .roots import Fault

_MOST_QUOTES = 12
_MOST_CAUSES = 5
_CHECK_LIVE = "Run %gpudoctor in the notebook that fails, to test the machine itself."
# Faults that a working nvidia-smi speaks against.
_OF_THE_MACHINE = {
    Code.NO_GPU_HARDWARE,
    Code.DRIVER_NOT_LOADED,
    Code.DRIVER_VERSION_MISMATCH,
    Code.GPU_FAULT,
}


class RaisedInACell(NamedTuple):
    """Given where the text is a cell's exception, which has no file or lines to point to."""

    raised_in: str | None  # the package


class Conclusions:
    def __init__(
        self, sightings: Sequence[Sighting], file: str, error: RaisedInACell | None
    ) -> None:
        self._file, self._error = file, error
        self._files = loading.Files(sightings)
        self._all = meaning.in_context(sightings, self._files)
        successes = self._of_kind(Success)
        self._found = [one for one in successes if one.message in signs.OF_A_GPU]
        self._driver = next((one for one in successes if one.message is signs.DRIVER_WORKS), None)
        self._success = next(iter(self._found or successes), None)
        doubts = (signs.DOUBT,) if self._found else (signs.DOUBT, signs.OTHER_FAILURE)
        self._other_failure = next((one for one in self._all if one.message in doubts), None)
        self._errors = meaning.errors(self._all)
        self.findings = list(self._findings())

    @property
    def verdict(self) -> Verdict:
        if self._errors:
            return "broken"
        if self._other_failure:
            return "unknown"
        return "ok" if self.findings or self._success else "unknown"

    @property
    def summary(self) -> str:
        if self._errors:
            later = self._later_success(self._errors[0])
            since = f", though a later run found the GPU ({later.last})" if later else ""
            verb = "suggests" if isinstance(self._errors[0].own[0].message, Hint) else "shows"
            source = "The cell's error" if self._error else "The log"
            return f"{source} {verb} that {self.findings[0].title}{since}."
        if self._error:
            return "The last error of a cell is not one that is known to concern the GPU."
        if self._other_failure:
            where = self._other_failure.first
            return f"The log has a failure ({where}), but not one that is known to concern the GPU."
        if self._success:
            return f"The log shows no GPU error, and {self._success.title} ({self._success.first})."
        if self.findings:
            return "The log shows no GPU error, though it shows no GPU in use either."
        return (
            "The log has no known message about the GPU, so it shows neither a fault nor a "
            "working GPU."
        )

    def _of_kind(self, kind: type[Message]) -> list[Sighting]:
        return [one for one in self._all if isinstance(one.message, kind)]

    def _findings(self) -> Iterator[Finding]:
        by_code = {fault.code: fault for fault in self._errors}
        warnings = roots.grouped(self._of_kind(Caution))
        for warning in warnings:
            if warning.code in by_code:
                by_code[warning.code].sequels += [
                    one for one in warning.own if one not in by_code[warning.code].own
                ]
        for fault in self._errors:
            yield self._finding(fault, "error")
        for warning in warnings:
            if warning.code not in by_code:
                yield self._finding(warning, "warning")
        if noise := self._of_kind(Noise):
            yield self._harmless(noise)

    def _finding(self, fault: Fault, severity: Severity) -> Finding:
        lead = fault.own[0]
        failed = [one for one in fault.own if one.message in loading.FAILURES]
        title = setting.title(lead)
        if lead.message in loading.FAILURES:
            title = lead.message.title.format(file=listed(map(loading.name, failed), most=3))
        evidence = [
            *self._quotes(fault.own, ""),
            *self._whose(lead),
            *_cards(fault.own),
            *self._quotes(_one_to_a_line(fault.sequels), " also"),
            *self._files.evidence(failed),
            *self._context(fault),
        ]
        seen = {one.message for one in fault.own}
        complaint = next((one for one in host.COMPLAINTS if one in seen), None)
        remedy = complaint.remedy if complaint else setting.remedy(fault.own, self._all)
        text, commands = remedy.text, remedy.commands
        if fault.code == Code.NATIVE_CRASH:
            commands = [Command.DEEP_MAGIC]
        if isinstance(lead.message, Hint):
            evidence.append(
                "This cause is inferred from several messages together, so it may be wrong."
            )
        return Finding(
            title,
            evidence,
            severity=severity,
            origin=self._origin(lead),
            fix=Remedy(f"{_CHECK_LIVE} {text}" if commands else f"{text} {_CHECK_LIVE}", commands),
            code=fault.code,
        )

    def _quotes(self, sightings: Sequence[Sighting], also: str) -> Iterator[str]:
        """One sentence for each wording, with its repeats counted."""
        alike: dict[str, list[Sighting]] = {}
        for one in sightings:
            alike.setdefault(one.quote, []).append(one)
        for quote, same in list(alike.items())[:_MOST_QUOTES]:
            yield f'{"The error" if self._error else _where(same)}{also} says: "{quote}"'
        if len(alike) > _MOST_QUOTES:
            yield f"Left out here: {count(len(alike) - _MOST_QUOTES, 'more message')} of this kind."

    def _whose(self, lead: Sighting) -> Iterator[str]:
        if "{who}" not in lead.message.title or setting.who(lead):
            return
        if self._error and self._error.raised_in:
            yield f"The message names no package, but it was raised inside {self._error.raised_in}."
        else:
            yield "The message names no package. Look at what ran just before it to see which."

    def _origin(self, sighting: Sighting) -> Origin | None:
        line, cell = sighting.first
        text = "is where this message first appears" + (f", in cell {cell}" if cell else "")
        return None if self._error else Origin(self._file, line, text)

    def _later_success(self, fault: Fault) -> Sighting | None:
        first = min(one.first for one in fault.own)
        return next((one for one in self._found if one.last > first), None)

    def _context(self, fault: Fault) -> Iterator[str]:
        seen = set()
        for one in self._of_kind(Context):
            if fault.code in one.message.related and one.message not in seen:
                seen.add(one.message)
                yield f"{one.title} ({one.first})."
        if driver := self._driver:
            cuda = driver.fields.get("version2")
            offers = f", which supports CUDA up to {cuda}" if cuda else ""
            since = fault.code in _OF_THE_MACHINE and driver.last > fault.own[0].first
            when = f"A later run succeeded: at {driver.last}" if since else f"At {driver.first}"
            yield f"{when}, {driver.title}{offers}."
        if later := self._later_success(fault):
            yield (
                f'A later run succeeded in finding the GPU, at {later.last}: "{later.quote}". '
                "The error stands, so compare how the two runs were started."
            )
        elif self._found:
            yield f"The GPU had been found before that, at {self._found[0].first}."
        if fault.code == Code.UNEXPLAINED:
            around = setting.around(fault.own[0], self._all)
            likely = [
                f"{code.cause} ({code})"
                for code in dict.fromkeys(fault.own[0].message.related)
                if around.allows(code) and not (driver and code in _OF_THE_MACHINE)
            ]
            heading = "Other possible causes" if fault.own[0].message.advice else "Likely causes"
            if likely:
                yield f"{heading}: {'; '.join(likely[:_MOST_CAUSES])}."

    def _harmless(self, noise: Sequence[Sighting]) -> Finding:
        kinds: dict[str, list[Sighting]] = {}
        for one in noise:
            kinds.setdefault(one.title, []).append(one)
        evidence = [
            f'{"In the error" if self._error else _where(alike)}: "{alike[0].quote}" {why}.'
            for why, alike in list(kinds.items())[: 2 * _MOST_QUOTES]
        ]
        lines = count(sum(one.count for one in noise), "message")
        return Finding(
            f"{lines} can look alarming, but will not cost you the GPU",
            evidence,
            severity="note",
            origin=self._origin(noise[0]),
            fix=Remedy(Code.HARMLESS.advice),
            code=Code.HARMLESS,
        )


def _where(alike: Sequence[Sighting]) -> str:
    first, last = min(one.first for one in alike), max(one.last for one in alike)
    times = sum(one.count for one in alike)
    until = f", up to {last}" if last != first else ""
    return capitalised(f"{first} ({times} times{until})" if times > 1 else str(first))


def _one_to_a_line(sightings: Sequence[Sighting]) -> list[Sighting]:
    """A line often says the same thing twice, as a status's name and its text."""
    firsts = {(one.first, one.message.code): one for one in reversed(sightings)}
    return [firsts[key] for key in sorted(firsts)]


def _cards(sightings: Sequence[Sighting]) -> Iterator[str]:
    cards = list(dict.fromkeys(filter(None, (one.fields.get("address") for one in sightings))))
    if len(cards) > 1:
        yield f"{cards[0]} failed first, and then {listed(cards[1:], most=15)}."
