"""Makes the report of a case, with the side-by-side comparison as rows that views lay out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple, cast

from .. import rules
from ..host.deadline import Deadline, is_still_silent
from ..model import assess, phrases, report, site, smoke_tests, variables
from ..model.assess import Subject, gpus_of
from ..model.case import Case
from ..model.facts import Deep, Gpu, Library, Listing, Side, SmokeTest
from ..model.options import Options, SiteSettings
from ..model.redaction import home_shortener
from ..model.remedy import Remedy
from ..model.report import Finding, LibraryJson, Report, Row, SideJson, TargetJson, Verdict
from ..model.target import Target
from ..model.text import map_strings
from ..probe import vendors
from ..probe.runtime.steps import worded
from ..remedies import launchers
from .verdict import limits_of, reason, ruled_out, summary_of, verdict_of, why_unknown

ABSENT = "-"
_ANOTHER_KERNEL = Remedy(
    "This kernel is meant to run on the CPU. For a GPU, choose another kernel in Kernel > Change "
    "Kernel.",
    obstacle="this kernel is meant to run on the CPU",
)


class Diagnosis(NamedTuple):
    report: Report
    case: Case | None = None
    findings: Sequence[Finding] = ()


def concluded(case: Case) -> Diagnosis:
    if failed := smoke_tests.ended_in(case, "error"):
        from ..logs import meaning  # the catalogue of messages is slow to import

        meant = {test["name"]: meaning.of_error(test["detail"] or "") for test in failed}
        case = replace(case, meanings={name: one for name, one in meant.items() if one})
    findings, failures, summary, limits = _judged(case)
    verdict, settings = verdict_of(case, findings), case.options.settings
    target, launcher = case.target, launchers.recognise(case.target)
    if cpu_only := site.keeps_to_the_cpu(settings, target.spec):
        findings = [replace(finding, fix=finding.fix and _ANOTHER_KERNEL) for finding in findings]
    # A server looks inside at its next check, and a kernel with a stand-in has no magic.
    if verdict == "ok" and target.kind == "pid" and not (target.unasked or target.stand_in):
        limits.append(phrases.LOOK_INSIDE)
    witness = [case.witness.label] if case.witness and case.shell else []
    found = report.assemble(
        verdict,
        summary(case, verdict),
        findings,
        {**_target(target), "launcher": launcher.name if launcher else None},
        partial=bool(target.kind == "pid" or target.stand_in or failures),
        limits=[*limits, *failures],
        home=target.home,
    )
    found["reason"] = why_unknown(case) if verdict == "unknown" else None
    found["driver_hung"] = case.driver_hung
    found["kernel"] = kernel = _side(case.kernel, case.subjects, case.lead)
    kernel["library_path"]["at_exec"] = variables.library_path(target.exec_env)
    kernel["library_path"]["now"] = variables.library_path(target.env)
    if case.shell:
        theirs = assess.subjects(case.shell)
        found["shell"] = _side(case.shell, theirs, case.in_shell(case.lead) or theirs[0])
    found["ruled_out"] = ruled_out(case) if verdict == "broken" else []
    found["columns"] = ["kernel", *(["server"] if case.server else []), *witness]
    for title, rows in _comparison(case).items():
        found["comparison"].append({"title": title, "rows": report.rows_as_json(rows)})
    for finding in found["findings"]:
        finding["columns"] = ["kernel", *witness]
    if cpu_only:
        found["target"]["cpu_only"] = True
    site.add_words(found, settings)
    found = _redacted(found, target.home, case.all_secrets, is_still_silent(target.home))
    return Diagnosis(found, case, findings)


def _judged(
    case: Case,
) -> tuple[list[Finding], list[str], Callable[[Case, Verdict], str], list[str]]:
    """The findings, what could not be judged, what words the summary, and the limits."""
    if not case.options.image:
        findings, failures = rules.judge(case)
        return findings, [*failures, *case.unchecked], summary_of, limits_of(case)
    from . import image

    findings, failures = rules.judge(case, image.CODES)
    limits = [image.LIMIT, *limits_of(case)]
    return image.reworded(findings), [*failures, *case.unchecked], image.summary_of, limits


def left_alone(target: Target) -> Report:
    found, launcher = report.left_alone(target.noun), launchers.recognise(target)
    found["target"].update({**_target(target), "launcher": launcher.name if launcher else None})
    return _redacted(found, target.home, target.secrets, is_still_silent(target.home))


def not_checked(target: Target, reason: str, settings: SiteSettings) -> Report:
    found = report.unchecked(target.noun, reason, None, "cannot be checked from here")
    found["target"] = _target(target)
    found["limits"] = ["Run %gpudoctor in the notebook itself."]
    site.add_words(found, settings)
    return _redacted(found, target.home, target.secrets, is_still_silent(target.home))


def given_up(noun: str, options: Options, error: Exception, check: Deadline) -> Report:
    found = report.unchecked(noun, reason(error, check), options.pid)
    if not isinstance(error, OSError):
        hint = (
            "A dead network mount can cause this. If the disk is only slow, check again with "
            "--timeout 60."
        )
        found["limits"] = [hint]
    site.add_words(found, options.settings)
    return _redacted(found, os.path.expanduser("~"), set(), may_hang=True)


def _redacted(found: Report, home: str, secrets: set[str], may_hang: bool) -> Report:
    """Redaction looks up where the home really lies, which a dead home would never tell."""
    if not may_hang:
        return report.redacted(found, home, secrets)
    shortened: Report = map_strings(report.redacted(found, "", secrets), home_shortener(home))
    return shortened


def _target(target: Target) -> TargetJson:
    spec = target.spec
    return {
        "name": target.noun,
        "pid": None if target.kind == "kernelspec" else target.pid,
        "kernelspec": {"name": spec.name, "file": spec.file} if spec else None,
        "started_with": target.started_with,
    }


def _side(side: Side, subjects: Sequence[Subject], lead: Subject) -> SideJson:
    interpreter = side["interpreter"]
    entries = [entry["text"] for entry in side["library_path"]]
    return {
        "gpus": lead.gpus,
        "nvml_gpus": side["monitor"]["gpus"] if side["monitor"] else None,
        "frameworks": [
            {
                "name": subject.name,
                "title": subject.title,
                "version": subject.framework["version"],
                "imported": subject.imported,
                "usable": subject.usable,
                "status": phrases.trouble(subject),
            }
            for subject in subjects
            if subject.framework
        ],
        "python": interpreter
        and {"executable": interpreter["executable"], "version": interpreter["version"]},
        "library_path": {"at_exec": entries, "now": entries},
        "search_order": (lead.framework and lead.framework["search_order"]) or side["search_order"],
        "libraries": [
            cast(LibraryJson, {key: dict(library)[key] for key in LibraryJson.__annotations__})
            for library in libraries_of(side).values()
        ],
        "variables": side["variables"],
    }


def _comparison(case: Case) -> dict[str, list[Row]]:
    sides = [side for side in (case.kernel, case.server, case.shell) if side]
    found = {"Python": _interpreters(case, sides)}
    if assess.is_native(case.kernel):
        found |= {
            variables.LIBRARY_PATH: _library_path(case, sides),
            "Loader search order": _search_order(case, sides),
            "Libraries": _libraries(sides),
            "GPUs": [] if case.options.image else _gpus(case, sides),
        }
    if not case.vendor.driver:
        found = {"Python": found["Python"], "GPUs": _gpus(case, sides) if case.lead.compute else []}
    found["Variables"] = _variables(sides, case.vendor.mask)
    found["Real use and limits"] = _deep(sides)
    return {title: rows for title, rows in found.items() if rows}


def _interpreters(case: Case, sides: list[Side]) -> list[Row]:
    def interpreter(side: Side) -> str:
        found = side["interpreter"]
        return f"{found['executable']}  ({found['version']})" if found else "did not start"

    rows = [Row.comparing("Python that was tested", [interpreter(side) for side in sides])]
    own = case.kernel["interpreter"]
    if case.shell and case.witness and case.witness.live and own:
        ours, theirs = own["executable"], case.witness.python or "none on PATH"
        cells = [ours, ABSENT, theirs] if case.server else [ours, theirs]
        rows.append(Row("its own python", cells, os.path.dirname(ours) != os.path.dirname(theirs)))
    for name in dict.fromkeys(f["name"] for side in sides for f in side["frameworks"]):
        there = [assess.subject_named(side, name) for side in sides]
        there[0] = next((subject for subject in case.subjects if subject.name == name), None)
        cells = [f"{s.title}: {phrases.trouble(s)}" if s else ABSENT for s in there]
        rows.append(Row.comparing(name, cells))
    return rows


def _library_path(case: Case, sides: list[Side]) -> list[Row]:
    """A row for each entry, with its place on each side."""
    places = [
        {
            entry["text"]: f"#{number}" + (f"  dead: {entry['dead']}" if entry["dead"] else "")
            for number, entry in reversed(list(enumerate(side["library_path"], 1)))
        }
        for side in sides
    ]
    now = variables.library_path(case.target.env)
    then = list(reversed(places[0]))
    if variables.ON_WINDOWS:  # where a change takes effect, and the probe has seen its result
        now = then
    for text in then:
        places[0][text] += "" if text in now else "  removed since, to no effect"
    late = {text: "added since the start, to no effect" for text in now if text not in then}
    texts = dict.fromkeys([*then, *late, *(text for side in places[1:] for text in reversed(side))])
    places[0] |= late
    rows = [
        Row.comparing(text or "(the working folder)", [p.get(text, ABSENT) for p in places])
        for text in texts
    ]
    return rows or [Row.comparing("(no entries)", [ABSENT] * len(sides))]


def _search_order(case: Case, sides: list[Side]) -> list[Row]:
    orders = []
    for side in sides:
        subject = assess.subject_named(side, case.lead.name)
        own = subject.framework["search_order"] if subject and subject.framework else []
        stops = own or side["search_order"]
        orders.append([(stop["path"], phrases.rule_name(stop["rule"])) for stop in stops])
    merged = list(orders[0])
    for order in orders[1:]:  # each of the other side's own stops goes before its successor
        for stop, successor in reversed(list(zip_longest(order, order[1:]))):
            if stop not in merged:
                merged.insert(merged.index(successor) if successor else len(merged), stop)
    rows = []
    for stop in merged:
        cells = [
            f"#{order.index(stop) + 1}  {stop[1]}" if stop in order else ABSENT for order in orders
        ]
        rows.append(Row(stop[0], cells, ABSENT in cells))
    return rows


def libraries_of(side: Side) -> dict[tuple[str, str], Library]:
    """By the framework that they are for, and by name. The driver's come last, and once."""
    found = {(f["name"], i["name"]): i for f in side["frameworks"] for i in f["libraries"] or ()}
    for program in side.get("programs", ()):
        found |= {(program["path"], item["name"]): item for item in program["libraries"]}
    named = {name for _, name in found}
    for library in [*(side["compute_libraries"] or ()), *(side["monitor_libraries"] or ())]:
        if library["name"] not in named:
            found["", library["name"]] = library
    return found


def _libraries(sides: list[Side]) -> list[Row]:
    tables = [libraries_of(side) for side in sides]
    rows = []
    for key, library in {key: item for table in tables for key, item in table.items()}.items():
        found = [table.get(key) for table in tables]
        outcomes = {item and (item["real_path"], item["problem"]) for item in found}
        cells = [phrases.library_state(item) if item else ABSENT for item in found]
        label = f"{library['name']}  (for {library['needed_by']})"
        rows.append(Row(label, cells, len(outcomes) > 1))
    return rows


def _gpus(case: Case, sides: list[Side]) -> list[Row]:
    computed = [
        (assess.subject_named(side, case.lead.name) or assess.subjects(side)[0]).compute
        for side in sides
    ]
    monitored = [side["monitor"] for side in sides]
    vendor, monitor = case.vendor, case.vendor.monitor
    apis = [vendor.api, monitor.name] if monitor else [vendor.api]

    def overall(listing: Listing | None, version: Callable[[str], str]) -> str:
        if listing is None:
            return "no answer"
        state = f"lists {len(listing['gpus'])}" if listing["gpus"] else phrases.failed_call(listing)
        return state + (f"; {version(listing['version'])}" if listing["version"] else "")

    def key(gpu: Gpu) -> str:
        return gpu["uuid"] or gpu["pci"] or f"GPU {gpu['index']}"

    def numbers(identity: str, listings: Sequence[Listing | None]) -> str:
        """The two number their GPUs differently, so the UUID joins them."""
        parts = []
        for api, listing in zip(apis, listings, strict=False):
            gpu = next((gpu for gpu in gpus_of(listing) if key(gpu) == identity), None)
            error = f" ({gpu['error']})" if gpu and gpu["error"] else ""
            parts.append(f"{api} #{gpu['index']}{error}" if gpu else f"not in {api}")
        return ", ".join(parts)

    newest = ("version {}" if vendor.driver_versions else f"runs {vendor.api} up to {{}}").format
    rows = [Row.comparing(vendor.api, [overall(listing, newest) for listing in computed])]
    if monitor:
        cells = [overall(listing, "driver {}".format) for listing in monitored]
        rows.append(Row.comparing(f"{monitor.name} ({monitor.tool})", cells))
    everyone = {key(gpu): gpu for listing in (*monitored, *computed) for gpu in gpus_of(listing)}
    for identity, gpu in everyone.items():
        label = "  ".join(filter(None, (gpu["name"], gpu["pci"], identity[:12])))
        pairs = zip(computed, monitored, strict=True)
        rows.append(Row.comparing(label, [numbers(identity, pair) for pair in pairs]))
    for card in case.kernel.get("cards", ()):
        if card["vendor"] != vendor.name:
            label = f"{vendors.named(card['vendor']).maker} {card['device']}  {card['address']}"
            rows.append(Row.comparing(label, ["not checked"] * len(sides)))
    return rows


def _variables(sides: list[Side], mask: str) -> list[Row]:
    rows = []
    for name in variables.SHOWN:
        values = [side["variables"].get(name) for side in sides]
        has_a_section = name == variables.LIBRARY_PATH and assess.is_native(sides[0])
        if not has_a_section and (name == mask or values != [None] * len(values)):
            cells = ["not set" if value is None else value or "(empty)" for value in values]
            rows.append(Row.comparing(name, cells))
    return rows


def _deep(sides: list[Side]) -> list[Row]:
    def outcome(test: SmokeTest) -> str:
        ending = test["outcome"]
        return "works" if ending == "ok" else f"{ending} at {worded(test['step'])}"

    tables = [
        {test["name"] or "creating a context": outcome(test) for test in deep["smoke_tests"]}
        | deep["limits"]
        for deep in (side.get("deep") or Deep(smoke_tests=[], limits={}) for side in sides)
    ]
    return [Row.comparing(name, [t.get(name, ABSENT) for t in tables]) for name in tables[0]]
