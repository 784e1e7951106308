"""A sweep as one JSON object: its reports, grouped by cause, with one fix for each group."""

import os
from collections import Counter
from collections.abc import Hashable
from datetime import datetime, timezone
from operator import itemgetter

from .. import __version__
from ..model import site, variables
from ..model.codes import Code
from ..model.phrases import LOOK_INSIDE, holder_name
from ..model.remedy import Command
from ..model.report import (
    GROUP_KINDS,
    SCHEMA,
    FindingJson,
    FixJson,
    GroupJson,
    InstructionJson,
    Report,
    SweepJson,
    Verdict,
    redacted,
)
from ..model.text import agree, count, listed, map_strings, printable
from ..probe.vendors import VENDORS
from . import Sweep, holders, merging, vetting

_NO_GRANT = (Code.JOB_WITHOUT_GPU, Code.CONTAINER_WITHOUT_GPU)
# What is said of those that are fine, and of the others; by whether an image is judged.
_ABLE = {
    False: ("can use a GPU", "cannot use a GPU"),
    True: ("would get a GPU", "would get no GPU"),
}
_TELLING = 200  # characters of a notebook's name
_ASKS_FIRST = "The command shows the change to the kernel's kernel.json, and asks before making it."
_FOR_ALL = "Root can also cure a shared kernelspec for everyone, with fix --system --kernel NAME."
_NO_GPU_HERE = (
    "This job or container was granted no GPU, so the kernels' builds and paths were not judged. "
    "Add --image to judge them without a GPU."
)
_NEXT_FOR_THE_OWNER = (
    "For a kernel's full report, run %gpudoctor in its notebook. "
    "Where the doctor can repair the cause, %gpudoctor fix there does so."
)


def summarised(sweep: Sweep) -> SweepJson:
    reports = sorted(sweep.reports, key=_place)
    members: dict[Hashable, list[int]] = {}
    for index, found in enumerate(reports):
        _forget_notebooks(found)
        members.setdefault(_likeness(found), []).append(index)
    groups = [_group(them, [reports[i] for i in them], sweep) for them in members.values()]
    groups.sort(key=lambda it: (GROUP_KINDS.index(it["kind"]), not it["code"], -len(it["reports"])))
    _doubt_a_missing_driver(groups, reports)
    _merge_fixes(groups, reports, sweep)
    totals = {k: sum(len(g["reports"]) for g in groups if g["kind"] == k) for k in GROUP_KINDS}
    host, secrets = sweep.host_check, variables.secrets(os.environ)
    for group in groups:
        group["site_advice"] = redacted(site.advice_for(sweep.settings, group["code"]), "", secrets)
    # A running kernel may lack a grant on purpose. A kernelspec that got none has not been tried.
    untried = [_NO_GPU_HERE] if sweep.kind == "specs" and totals["no-grant"] else []
    verdict = _verdict(sweep, totals, bool(untried))
    words = redacted(site.closing_words(sweep.settings, verdict != "ok"), "", secrets)
    next_step = _next_for_the_owner(reports, sweep)
    limits = [*next_step, *sweep.limits, *sweep.narrowing(), *untried, *words]
    sentences = [_sentence(sweep, totals)]
    if host:
        # The one that the verdict is about comes first.
        sentences.insert(0 if host["verdict"] == verdict else 1, host["summary"])
        _forget_notebooks(host)
        site.add_words(host, {"advice": sweep.settings.get("advice", {})})
        host = redacted(host, "", secrets)
    return {
        "schema": SCHEMA,
        "verdict": verdict,
        "summary": printable(" ".join(sentences)),
        "kind": sweep.kind,
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "host": printable(sweep.host),
        "complete": sweep.complete,
        "host_check": host,
        "holders": holders.all_of(sweep, reports) if sweep.unit == "kernel" else None,
        "groups": groups,
        "idle": map_strings(sorted(sweep.idle, key=itemgetter("user", "server")), printable),
        "limits": [printable(line) for line in dict.fromkeys(limits)],
        "reports": reports,
        "doctor_version": __version__,
    }


def _next_for_the_owner(reports: list[Report], sweep: Sweep) -> list[str]:
    with_magic = [found for found in reports if found["target"]["pid"] not in sweep.not_python]
    own = [found for found in with_magic if found["target"].get("own")]
    if any(_kind(found) == "broken" for found in own):
        return [_NEXT_FOR_THE_OWNER]
    return [LOOK_INSIDE] if any(_kind(it) == "ok" and it["partial"] for it in own) else []


def _verdict(sweep: Sweep, totals: dict[str, int], untried: bool) -> Verdict:
    of_the_host = sweep.host_check["verdict"] if sweep.host_check else "ok"
    if totals["broken"] or of_the_host == "broken":
        return "broken"
    return "unknown" if totals["unknown"] or untried or not sweep.complete else of_the_host


def _forget_notebooks(found: Report) -> None:
    """For a report that others will read. It may have been made elsewhere, so it is edited."""
    sides = [side for side in (found["kernel"], found["shell"]) if side]
    gpus = [gpu for side in sides for gpu in (*side["gpus"], *(side["nvml_gpus"] or ()))]
    holders = [it for gpu in gpus if "usage" in gpu for it in gpu["usage"]["others"]]
    busy = [finding for finding in found["findings"] if finding["code"] == Code.GPU_BUSY]
    for holder in sorted(holders, key=lambda it: -len(it["notebook"] or "")):
        named, holder["notebook"] = holder_name(holder), None
        for finding in busy:
            finding["evidence"] = [
                _replaced(line, named, holder_name(holder)) for line in finding["evidence"]
            ]


def _replaced(line: str, old: str, new: str) -> str:
    """A very long name may have been cut, and the rest of the line with it."""
    before, found, _ = line.partition(old[:_TELLING])
    return before + new if found and old not in line else line.replace(old, new)


def _place(found: Report) -> tuple[bool, str, str, int, str]:
    target = found["target"]
    owner = target.get("user") or "", target.get("server") or ""
    return not target.get("current"), *owner, target["pid"] or 0, target["name"]


def _cause(found: Report) -> FindingJson | None:
    """Findings come root cause first."""
    if found["target"].get("cpu_only"):
        return None
    return next((item for item in found["findings"] if item["severity"] != "note"), None)


def _kind(found: Report) -> str:
    if found["target"].get("cpu_only"):
        return "cpu-only"
    cause = _cause(found)
    refused = cause and cause["code"] in _NO_GRANT and found["verdict"] == "broken"
    return "no-grant" if refused else found["verdict"]


def _reason(found: Report) -> str:
    """An older release gives it only as a part of its summary."""
    return found["reason"] or found["summary"].rstrip(".")


def _likeness(found: Report) -> Hashable:
    """Kernels belong together where one change cures them."""
    kind, cause = _kind(found), _cause(found)
    if cause is None:
        return kind, _reason(found) if kind == "unknown" else None
    fix = cause["fix"]
    if fix and fix["lasting"]:
        return kind, cause["code"], *fix["lasting"]["commands"], fix["lasting"]["text"]
    by_hand = (fix["text"], *fix["commands"]) if fix and not fix["automatic"] else ()
    return kind, cause["code"], cause["title"], *by_hand


def _group(indices: list[int], reports: list[Report], sweep: Sweep) -> GroupJson:
    kind, causes = _kind(reports[0]), [*filter(None, map(_cause, reports))]
    these = agree(reports, f"one {sweep.unit}", f"these {sweep.unit}s")
    title = {
        "ok": f"{these} {_ABLE[sweep.kind == 'image'][0]}",
        "cpu-only": f"{these} {agree(reports, 'is', 'are')} meant to run on the CPU",
    }.get(kind) or _reason(reports[0])
    own = [found for found in reports if found["target"].get("own")]
    is_at_the_source = causes and causes[0]["fix"] and causes[0]["fix"]["lasting"]
    # The commonest wording, so that no single user speaks for the group.
    wordings = Counter((item["title"], item["proof"]) for item in causes)
    cause = max(causes, key=lambda item: wordings[item["title"], item["proof"]], default=None)
    origins = [item["origin"] for item in causes]
    origin = origins[0] if origins and origins.count(origins[0]) == len(reports) else None
    if origin and own != reports:  # it is read by an admin
        origin = {**origin, "text": origin["text"].replace("your shell", "the user's shell")}
    return {
        "kind": kind,
        "code": cause["code"] if cause else None,
        "severity": cause["severity"] if cause else None,
        "title": cause["title"] if cause else title,
        "origin": origin,
        "proven": bool(causes) and all(item["proven"] for item in causes),
        "proof": cause["proof"] if cause else None,
        "fix": _fix(reports, sweep) if cause else None,
        "own_fix": _by_the_doctor(own, sweep) if is_at_the_source else None,
        "site_advice": None,
        "reports": indices,
    }


def _merge_fixes(groups: list[GroupJson], reports: list[Report], sweep: Sweep) -> None:
    places: dict[Hashable, list[tuple[GroupJson, merging.Need]]] = {}
    for group in groups:
        members = [reports[index] for index in group["reports"]]
        if (cause := _cause(members[0])) and (need := merging.need_of(members, cause)):
            places.setdefault(need.place, []).append((group, need))
    for sharing in places.values():
        needs = [need for _, need in sharing]
        if all(need.values == needs[0].values for need in needs):
            continue
        for_all = merging.merged(needs)
        for group, need in sharing:
            group["fix"] = for_all or _without_the_launcher([*need.reports], sweep)
            group["own_fix"] = group["own_fix"] if for_all else None


def _without_the_launcher(reports: list[Report], sweep: Sweep) -> InstructionJson | None:
    fix = _fix(reports, sweep, at_the_source=False)
    why = "These kernels and others need settings that clash, so no one change cures them all."
    return fix and {**fix, "text": f"{why} {fix['text']}"}


def _fix_of(found: Report) -> FixJson | None:
    cause = _cause(found)
    return cause["fix"] if cause else None


def _fix(reports: list[Report], sweep: Sweep, at_the_source: bool = True) -> InstructionJson | None:
    """The cure at the source comes first, since that is the one which an admin can make."""
    fix = _fix_of(reports[0])
    if fix is None:
        return None
    lasting = fix["lasting"] if at_the_source else None
    if lasting or not fix["automatic"]:
        advice = lasting or fix
        standalone = advice["remedy"]["standalone"] if advice["remedy"] else None
        return {"text": standalone or advice["text"], "commands": advice["commands"]}
    return _by_the_doctor(reports, sweep)


def _by_the_doctor(reports: list[Report], sweep: Sweep) -> InstructionJson | None:
    """One `fix` command for each kernelspec."""
    are_own = all(found["target"].get("own") for found in reports)
    in_a_cell = are_own and sweep.in_notebook
    by_kernelspec: dict[Hashable, list[str]] = {}
    for found in reports:
        target, fix = found["target"], _fix_of(found)
        if fix and fix["automatic"]:
            file = target["kernelspec"] and target["kernelspec"]["file"]
            lines = _as_magic(fix) if in_a_cell else fix["commands"]
            by_kernelspec.setdefault((target.get("user"), file), lines)
    commands = [line for lines in by_kernelspec.values() for line in lines]
    if not commands:
        return None
    if are_own:
        which = agree(commands, "this line", "each of these lines")
        text = f"Run {which}{' in a cell' if in_a_cell else ''}. {_ASKS_FIRST}"
        return {"text": text, "commands": commands}
    text = f"Ask each kernel's owner to run the line for their kernel. {_ASKS_FIRST}"
    specs = filter(None, (found["target"]["kernelspec"] for found in reports))
    is_shared = any(not spec["file"].startswith("~") for spec in specs)
    return {"text": f"{text} {_FOR_ALL}" if is_shared else text, "commands": commands}


def _as_magic(fix: FixJson) -> list[str]:
    calls = fix["remedy"]["calls"] if fix["remedy"] else []
    return vetting.written([{**call, "command": Command.FIX_MAGIC.name} for call in calls])


def _doubt_a_missing_driver(groups: list[GroupJson], reports: list[Report]) -> None:
    """One check knows only its user's folders, and would have the driver installed again."""
    sides = (side for found in reports for side in (found["kernel"], found["shell"]) if side)
    if not any(side["gpus"] for side in sides):
        return
    drivers = [vendor.driver_libraries[:1] for vendor in VENDORS if vendor.driver_libraries]
    for group in groups:
        cause = _cause(reports[group["reports"][0]])
        missing = cause and cause["code"] == Code.LIBRARY_MISSING and cause["rows"]
        if missing and [row["label"] for row in missing] in drivers and group["fix"]:
            group["fix"]["text"] = (
                "Other checks of this sweep did find the library. If they see the same files, it "
                "is only missing from these kernels' path, so compare with those checks first. "
                f"Otherwise: {group['fix']['text']}"
            )


def _sentence(sweep: Sweep, totals: dict[str, int]) -> str:
    total, ending = sum(totals.values()), "" if sweep.complete else " The sweep is not complete."
    if sweep.idle:
        servers = count(len(sweep.idle), "idle server")
        ending = f" {servers} {agree(sweep.idle, 'was', 'were')} not checked.{ending}"
    if not total:
        done = "found" if sweep.complete else "checked"
        return f"No {sweep.unit} was {done} {sweep.where}.{ending}"
    able, unable = _ABLE[sweep.kind == "image"]
    phrases = {
        "broken": unable,
        "unknown": "could not be checked",
        "no-grant": f"{'was' if totals['no-grant'] == 1 else 'were'} granted no GPU",
        "cpu-only": f"{'is' if totals['cpu-only'] == 1 else 'are'} meant to run on the CPU",
        "ok": able,
    }
    where = sweep.where if sweep.complete else f"reached {sweep.where}"  # there may be more
    everyone = f"{count(total, sweep.unit)} {where}"
    kind, *others = (kind for kind in GROUP_KINDS if totals[kind])
    if others:
        shares = listed(f"{totals[it]} {phrases[it]}" for it in (kind, *others))
        return f"Of {everyone}, {shares}.{ending}"
    if total == 1:
        return f"The {sweep.unit} {where} {phrases[kind]}.{ending}"
    if kind in ("ok", "cpu-only"):
        lead = f"Both {sweep.unit}s {where}" if total == 2 else f"All {everyone}"
        return f"{lead} {phrases[kind]}.{ending}"
    lack = {"broken": phrases["ok"], "unknown": "could be checked", "no-grant": "was granted a GPU"}
    return f"{'Neither' if total == 2 else 'None'} of the {everyone} {lack[kind]}.{ending}"
