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
from ..model.target import is_installed
from ..model.text import agree, count, listed
from ..probe import vendors
from ..probe.loaders import names
from ..probe.vendors.vendor import Status, Vendor
from ..remedies import advice, fixability, launchers, origins
from . import rule

SET_LATER = "The variable was set after the kernel started."


def remove_the_line(name: str, origin: Origin | None) -> Remedy:
    where = f" ({origin.place})" if origin else ""
    return Remedy(f"Remove the line that sets {name}{where}, then restart the kernel.")


def why_it_leaves_nothing(vendor: Vendor, mask: str, gpus: Sequence[Gpu] | None) -> str | None:
    """The driver reads the list up to its first invalid entry. None where we cannot tell."""
    first = mask.partition(",")[0].strip()
    if not mask.strip():
        return (
            "An empty value hides every GPU. To see them all, the variable must not be set at all."
        )
    if first.startswith("-"):
        return "A negative number hides every GPU."
    if first.startswith(("'", '"')):
        return (
            "The quotes are part of the value, as %env leaves them. Write the value without quotes."
        )
    if vendor.mask_starts_with_no_gpu(mask):
        return (
            f"'{first}' is neither a GPU's number nor its UUID, and the driver ignores the list "
            "from there on."
        )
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
    values, monitored = case.kernel["variables"], gpus_of(case.kernel["monitor"])
    if values.keys().isdisjoint(vendor.masks) or not hidden & case.symptoms:
        return
    cure = case.cure_for(hidden)
    lifted = [it.variable for it in cure.changes if it.variable in vendor.masks] if cure else []
    cure, at_fault = cure if lifted else None, vendor.mask_at_fault(values, monitored)
    if vendor.layered_masks and not (cure or at_fault):
        return
    name, offered = at_fault or (vendor.mask, monitored)
    if lifted and name not in lifted:
        name, offered = lifted[0], []
    if (mask := values.get(name)) is None:
        return
    reason = why_it_leaves_nothing(vendor, mask, offered)
    if at_fault and not reason:
        reason = "The first entry names no GPU, and the driver ignores the list from there on."
    statuses = {vendor.status(s.compute["code"]) for s in case.deciding if s.compute}
    if not cure and (not reason or statuses - {None, Status.NO_DEVICE}):
        return
    if not reason and len(set(entries := mask.split(","))) < len(entries):
        reason = "The value names one GPU twice."
    evidence = [reason] if reason else []
    if (outer := vendor.masks[0]) != name and outer in values:
        evidence.append(
            f"{outer}='{values[outer]}' is applied first, and {name} counts only the GPUs that "
            "are left, from 0."
        )
    if monitored and vendor.monitor:
        shown = phrases.gpu_names(monitored)
        evidence.append(f"{vendor.monitor.tool} ignores the variable, and still shows {shown}.")
    origin, more, fix = _source_of(case, name, mask, cure)
    if renumbering := _renumbering(case, mask):
        evidence.append(renumbering)
    title = f"{name}='{mask}' hides every GPU from the kernel"
    rows, explains = (
        [variable_row(case, it) for it in vendor.masks if it in values],
        frozenset({NO_GPU_LISTED}),
    )
    fix = advice.reworded(case, cure, fix)
    yield Finding(title, evidence + more, explains, rows=rows, origin=origin, cure=cure, fix=fix)


def _source_of(
    case: Case, name: str, mask: str, cure: Cure | None
) -> tuple[Origin | None, list[str], Remedy]:
    """Where a mask comes from, which decides what to do about it."""
    target, grant = case.target, case.target.grants.get(name)
    in_every_python = origins.in_every_python(case, name, mask)  # so in experiments too
    origin = in_every_python or origins.in_kernel(case, name, mask, "sets the variable")
    if mask == grant:
        return origin, *_for_a_grant(case, name, mask, origin)
    if in_every_python:
        text = (
            f"Remove {in_every_python.place}, which sets {name}. Then restart Jupyter, which may "
            "have run that line too."
        )
        return origin, [], Remedy(text)
    if target.exec_env.get(name) != mask:
        evidence, fix = _set_in_the_kernel(case, name, origin, cure)
    elif grant is not None and target.spec:  # the next job's grant will be another
        evidence = [f"This value replaces the one that {target.scheduler} gave to the job."]
        fix = advice.kernelspec_edit(target.spec.file, {}, [f'delete "{name}" from "env"'])
        if cure and not fixability.obstacle(target, cure.changes):
            fix = advice.fix(case, cure.changes)
    else:
        evidence = [] if origin else origins.inherited_from(case, name, mask)
        fix = _for_an_inherited_mask(case, name, origin, cure)
    if target.has_only_a_job_id:
        evidence.append(
            "Slurm has not told this session which GPUs belong to your job. "
            "If you can see other jobs' GPUs too, do not use them."
        )
    return origin, evidence + advice.unproven(case), fix


def _has_only_some_nodes(case: Case) -> bool:
    """A container leaves out the other GPUs' nodes, where a cgroup shows and refuses them."""
    host = case.kernel["host"]
    nodes = [it for it in host["nodes"] if vendors.is_card_node(it["name"])] if host else []
    cards = max(len(host["adapters"]), len(host["cards"] or ())) if host else 0
    return 0 < len(nodes) < cards


def _renumbering(case: Case, mask: str) -> str | None:
    """Where the mask counts the machine's GPUs, and the kernel has been given only some."""
    given, host = len(gpus_of(case.kernel["monitor"])), case.kernel["host"]
    entries = [entry.strip() for entry in mask.split(",")]
    if not (given and host and all(entry.isdecimal() for entry in entries)):
        return None
    if max(names.numbers(entry) for entry in entries) < (given,):
        return None
    cards = max(len(host["adapters"]), len(host["cards"] or ()))
    passed_in = case.target.exec_env.get("NVIDIA_VISIBLE_DEVICES") == mask
    if _has_only_some_nodes(case) or (passed_in and given == len(entries)):
        who = "The container"
    elif case.target.job_has_gpus and given < cards:
        who = "The job"
    else:
        return None
    numbers = "it 0" if given == 1 else f"them 0 to {given - 1}"
    return (
        f"{who} has been given {count(given, 'GPU')} of the machine, and renumbers {numbers}, "
        f"whatever the {agree(range(given), 'number', 'numbers')} outside."
    )


def _for_a_grant(
    case: Case, name: str, mask: str, origin: Origin | None
) -> tuple[list[str], Remedy]:
    """The mask itself is never ours to change."""
    scheduler = case.target.scheduler
    given = [f"{scheduler} gave this value to the job."]
    if not _renumbering(case, mask):
        ask = "Show" if case.target.job_has_gpus else f"Ask {scheduler} for a GPU, or show"
        return given, by_admin(f"Leave {name} as it is. {ask} this report to the admin.")
    if origin:
        text = (
            f"Remove the line that sets {name} ({origin.place}), so that {scheduler}'s own value "
            "stands. Then start Jupyter again."
        )
        return [], Remedy(text)
    if not (_has_only_some_nodes(case) or "NVIDIA_VISIBLE_DEVICES" in case.target.exec_env):
        return [], Remedy(
            f"If your job script sets {name}, remove that line, so that {scheduler}'s own value "
            "stands. Otherwise show this report to the admin."
        )
    confine = "ConstrainDevices=yes in cgroup.conf" if scheduler == "Slurm" else "device cgroups"
    every = "NVIDIA_VISIBLE_DEVICES=all" if case.vendor is vendors.DEFAULT else "all of /dev/dri"
    return given, Remedy(
        "The job has its GPU, so do not ask for another. Start the container with all GPUs "
        f"({every}), and let {name} pick the job's GPU.",
        lasting=by_admin(
            f"For every job, the admin turns on {confine}. "
            f"{scheduler} then numbers a job's GPUs from 0, as the container does."
        ),
    )


def _set_in_the_kernel(
    case: Case, name: str, origin: Origin | None, cure: Cure | None
) -> tuple[list[str], Remedy]:
    evidence = [SET_LATER]
    if not origin:
        evidence.append(
            "No line that plainly sets the variable was found in the cells, in what they import "
            f"or in a .env file. Print {name} after each import and call, to see which one does."
        )
    more = [it for it in origins.in_running_code(case, name)[1:] if not it.doubtful]
    if places := [f"{setting.file}:{setting.line}" for setting in more]:
        evidence.append(f"The variable is also set by {listed(places, 3)}.")
    if cure and any(change.variable != name for change in cure.changes):
        return evidence, advice.fix(case, cure.changes)
    if origin and is_installed(origin.file):
        was_set = name in case.target.exec_env
        undo = (
            f"give {name} its earlier value again" if was_set else f"take {name} out of os.environ"
        )
        return evidence, Remedy(
            f"An installed package sets {name}, so see whether the package has an option for "
            f"that. Otherwise restart the kernel, and {undo} once the package has set it, before "
            "anything uses the GPU."
        )
    return evidence, remove_the_line(name, origin)


def _for_an_inherited_mask(
    case: Case, name: str, origin: Origin | None, cure: Cure | None
) -> Remedy:
    target = case.target
    fix = advice.for_cure(case, cure, [Change("unset", name)])
    server = target.server.env if target.server else None
    mask, text = target.exec_env[name], origin.text if origin else ""
    if origin and origin == origins.in_a_file_of_variables(case, name, mask, text):
        allow = ", run `direnv allow`" if origin.file.endswith(".envrc") else ""
        edit = Remedy(
            f"Remove the setting of {name} from {origin.file}{allow}, and start Jupyter again."
        )
        return fix._replace(lasting=edit) if fix.automatic else edit
    was_in_the_spec = target.spec and server and name not in server and not origin
    if was_in_the_spec and not (fix.automatic or fixability.is_for_vs_code(target)):
        return fix.after(
            f"The kernel.json does not set {name} now. If you have removed the setting there, "
            f"{advice.NEW_KERNEL}. Otherwise,"
        )
    return fix


@rule(Code.DEVICES_DIFFER)
def part_of_a_grant(case: Case) -> Iterator[Finding]:
    (name, mask), usable = next(iter(case.target.grants.items()), ("", "")), len(case.lead.gpus)
    if not mask or mask != case.kernel["variables"].get(name) or not usable:
        return
    granted, renumbering = len(mask.split(",")), _renumbering(case, mask)
    if renumbering and usable < granted == len(gpus_of(case.kernel["monitor"])):
        evidence, fix = _for_a_grant(case, name, mask, None)
        title = f"the job has {granted} GPUs, and {name}='{mask}' leaves {usable}"
        yield Finding(title, [renumbering, *evidence], fix=fix)


@rule(Code.DEVICES_DIFFER)
def devices_differ(case: Case) -> Iterator[Finding]:
    ours, theirs = case.lead, case.in_shell(case.lead)
    if not ours.usable or not theirs or not case.witness:
        return
    if theirs.usable is False:
        if case.target.container in launchers.AS_THE_USER and case.witness.live:
            return  # our bare shell lacks the folder that --nv adds, and a terminal there has it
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
    if (
        not there
        or not case.vendor.masks
        or here == there
        or case.target.scheduler
        or not same_machine
    ):
        return
    differing = (it for it in case.vendor.masks if variable_row(case, it).differs)
    name, origin = next(differing, case.vendor.mask), None
    if (mask := case.kernel["variables"].get(name)) is not None:
        origin = origins.in_kernel(case, name, mask, "sets the kernel's value")
    elif case.shell and (mask := case.shell["variables"].get(name)) is not None:
        origin = origins.in_shell(case, name, mask, "sets the variable, for your shell only")
    cells = [", ".join(str(gpu["pci"] or gpu["uuid"]) for gpu in s.gpus) for s in (ours, theirs)]
    yield Finding(
        f"the kernel has {count(len(here), 'GPU')}, and {case.witness.where} "
        + ("has others" if len(here) == len(there) else f"has {len(there)}"),
        rows=[Row("GPUs", cells, True), variable_row(case, name)],
        origin=origin,
        fix=Remedy(
            f"If that is not what you meant, give the kernel and the shell the same {name}."
        ),
    )
