"""The variable that hides GPUs, and GPUs that only one side sees."""

from collections.abc import Iterator, Sequence

from ..model import phrases
from ..model.assess import NO_GPU_LISTED, gpus_of, without_gpu
from ..model.case import Case, Cure
from ..model.changes import Change
from ..model.codes import Code
from ..model.facts import Gpu
from ..model.remedy import Remedy, by_admin
from ..model.report import Finding, Origin, Row
from ..model.text import count
from ..probe.loaders import names
from ..probe.vendors.vendor import Status, Vendor
from ..remedies import advice, fixability, origins
from . import rule

SET_LATER = "It was set after the kernel started."
REMOVE_THE_LINE = Remedy("Remove the line that sets it, then restart the kernel.")


def why_it_leaves_nothing(vendor: Vendor, mask: str, gpus: Sequence[Gpu] | None) -> str | None:
    """The driver reads the list up to its first invalid entry. None where we cannot tell."""
    first = mask.partition(",")[0].strip()
    if not mask.strip():
        return "An empty value hides every GPU; it is not the same as no value."
    if first.startswith("-"):
        return "A negative number hides every GPU."
    if first.startswith(("'", '"')):
        return "The quotes are part of the value, as %env leaves them. Write it without them."
    if vendor.mask_starts_with_no_gpu(mask):
        return f"'{first}' is neither a GPU's number nor its UUID, and the list ends there."
    if gpus and first.isdecimal() and names.numbers(first)[0] >= len(gpus):
        return f"There is no GPU {first}: the driver lists {len(gpus)}, numbered from 0."
    is_an_id = first.startswith(vendor.id_prefixes[:1])
    if gpus and is_an_id and not any((gpu["uuid"] or first).startswith(first) for gpu in gpus):
        return "No GPU of this machine has that UUID."
    return None


def variable_row(case: Case, name: str) -> Row:
    values = [side["variables"].get(name) for side in (case.kernel, case.shell) if side]
    return Row.comparing(name, ["not set" if value is None else f"'{value}'" for value in values])


@rule(Code.DEVICES_MASKED)
def devices_masked(case: Case) -> Iterator[Finding]:
    vendor, hidden = case.vendor, without_gpu(case.vendor)
    mask = case.kernel["variables"].get(vendor.mask)
    if mask is None or not hidden & case.symptoms:
        return
    cure = case.cure_for(hidden)
    if cure and not any(change.variable == vendor.mask for change in cure.changes):
        cure = None
    monitored = gpus_of(case.kernel["monitor"])
    reason = why_it_leaves_nothing(vendor, mask, monitored)
    statuses = {vendor.status(s.compute["code"]) for s in case.deciding if s.compute}
    if not cure and (not reason or statuses - {None, Status.NO_DEVICE}):
        return
    if not reason and len(set(entries := mask.split(","))) < len(entries):
        reason = "It names one GPU twice."
    evidence = [reason] if reason else []
    if monitored and vendor.monitor:
        shown = phrases.gpu_names(monitored)
        evidence.append(f"{vendor.monitor.tool} ignores it, and still shows {shown}.")
    origin, more, fix = _source_of(case, mask, cure)
    title = f"{vendor.mask}='{mask}' hides every GPU from the kernel"
    rows, explains = [variable_row(case, vendor.mask)], frozenset({NO_GPU_LISTED})
    fix = advice.reworded(case, cure, fix)
    yield Finding(title, evidence + more, explains, rows=rows, origin=origin, cure=cure, fix=fix)


def _source_of(case: Case, mask: str, cure: Cure | None) -> tuple[Origin | None, list[str], Remedy]:
    """Where a mask comes from, which decides what to do about it."""
    target, name = case.target, case.vendor.mask
    in_every_python = origins.in_every_python(case, name, mask)  # so in experiments too
    origin = in_every_python or origins.in_kernel(case, name, mask, "sets it")
    if mask == target.grant:
        text = f"Leave it as it is. Ask {target.scheduler} for a GPU, or show this to the admin."
        return origin, [f"{target.scheduler} gave this value to the job."], by_admin(text)
    if in_every_python:
        text = "Remove that line, then restart Jupyter, which may have run it too."
        return origin, [], Remedy(text)
    if target.exec_env.get(name) != mask:
        evidence, fix = _set_in_the_kernel(case, origin, cure)
    elif target.grant is not None and target.spec:  # the next job's grant will be another
        evidence = [f"It replaces the value that {target.scheduler} gave to the job."]
        fix = advice.kernelspec_edit(target.spec.file, {}, [f'delete "{name}" from "env"'])
        if cure and not fixability.obstacle(target, cure.changes):
            fix = advice.fix(case, cure.changes)
    else:
        evidence = [] if origin else origins.inherited_from(case, name, mask)
        fix = _for_an_inherited_mask(case, origin, cure)
    return origin, evidence + advice.unproven(case), fix


def _set_in_the_kernel(
    case: Case, origin: Origin | None, cure: Cure | None
) -> tuple[list[str], Remedy]:
    evidence = [SET_LATER]
    if not origin:
        evidence.append(
            "No cell sets it plainly. Search the modules that you import, and any .env file, "
            f"for {case.vendor.mask}."
        )
    others = [c for c in cure.changes if c.variable != case.vendor.mask] if cure else []
    if not others:
        return evidence, REMOVE_THE_LINE
    further = advice.fix(case, others, proven=False)
    return evidence, further.after("Remove the line that sets it.")


def _for_an_inherited_mask(case: Case, origin: Origin | None, cure: Cure | None) -> Remedy:
    target, name = case.target, case.vendor.mask
    fix = advice.for_cure(case, cure, [Change("unset", name)])
    server = target.server.env if target.server else None
    if target.spec and server and name not in server and not origin and not fix.automatic:
        return fix.after(
            "Its kernel.json does not set it now. If you have removed it there, "
            f"{advice.NEW_KERNEL}. Otherwise:"
        )
    return fix


@rule(Code.DEVICES_DIFFER)
def devices_differ(case: Case) -> Iterator[Finding]:
    ours, theirs = case.lead, case.in_shell(case.lead)
    if not ours.usable or not theirs or not case.witness:
        return
    if theirs.usable is False:
        yield Finding(
            f"in {case.witness.where}, {theirs.title} {phrases.trouble(theirs)}",
            ["This does not affect the kernel."],
            severity="note",
            fix=Remedy("Nothing to do, unless you want the GPU in a terminal too."),
        )
        return
    here, there = ({gpu["uuid"] or gpu["pci"] for gpu in s.gpus} for s in (ours, theirs))
    monitor = case.kernel["monitor"]
    same_machine = case.witness.live or (monitor and there & {g["uuid"] for g in monitor["gpus"]})
    if not there or here == there or case.target.scheduler or not same_machine:
        return
    name, origin = case.vendor.mask, None
    if (mask := case.kernel["variables"].get(name)) is not None:
        origin = origins.in_kernel(case, name, mask, "sets the kernel's value")
    elif case.shell and (mask := case.shell["variables"].get(name)) is not None:
        origin = origins.in_shell(case, name, mask, "sets it, for your shell only")
    cells = [", ".join(str(gpu["pci"] or gpu["uuid"]) for gpu in s.gpus) for s in (ours, theirs)]
    yield Finding(
        f"the kernel has {count(len(here), 'GPU')}, and {case.witness.where} "
        + ("has others" if len(here) == len(there) else f"has {len(there)}"),
        rows=[Row("GPUs", cells, True), variable_row(case, name)],
        origin=origin,
        fix=Remedy(f"If that is not what you meant, give both the same {name}."),
    )
