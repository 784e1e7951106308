"""The GPU works, and something else has it."""

from collections.abc import Iterator, Sequence

from ...model import assess, smoke_tests
from ...model.assess import NO_GPU_LISTED, Claim, Kind, Symptom
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Holder
from ...model.phrases import holder_name, with_number
from ...model.remedy import Command, Remedy, by_admin
from ...model.report import Finding
from ...model.text import count, listed
from ...probe.vendors.vendor import Status
from ...remedies import advice
from .. import rule
from . import machine

_BUSY = Symptom(Kind.BUSY)
_CONTEXT_REFUSALS = {
    Status.OUT_OF_MEMORY: "no memory is left",
    Status.UNAVAILABLE: "it is busy or unavailable",
}
_LARGE_SHARE = 0.05
_MAKE_ROOM = by_admin(
    "Shut down other kernels that use the GPU, or show the admin what this prints:", [Command.SMI]
)


@rule(Code.GPU_BUSY)
def gpu_busy(case: Case) -> Iterator[Finding]:
    claims = assess.claims(case.kernel, case.lead.compute)
    codes = (test["code"] for test in smoke_tests.ended_in(case, "error"))
    refusal = next((code for code in codes if case.vendor.status(code) in _CONTEXT_REFUSALS), None)
    if not machine.deep_symptoms(case):  # the kernel's own context left the child no room
        refusal = None
    yield from _refused_at_the_start(case)
    if not claims and refusal is None:
        yield from _after_running_out(case)
        return
    explains = case.symptoms & {_BUSY}
    if explains or refusal:
        explains |= machine.deep_symptoms(case)
    crowded = (name for name, meaning in case.meanings.items() if meaning.lacks_room)
    explains |= {Symptom(Kind.SMOKE_TEST, name) for name in crowded}
    if not claims and refusal:
        yield Finding(
            f"the GPU refuses a new process: {_CONTEXT_REFUSALS[case.vendor.statuses[refusal]]}",
            [
                f"When a new process starts to use the GPU, {with_number(case.vendor, refusal)}.",
                "The driver does not show who has the GPU.",
            ],
            explains,
            fix=_MAKE_ROOM,
        )
        return
    claims.sort(key=lambda claim: not claim.blocks)
    evidence = [sentence for claim in claims[:4] for sentence in _described(claim)]
    taken = {claim.gpu["index"] for claim in claims}
    free = [str(gpu["index"]) for gpu in case.lead.gpus if gpu["index"] not in taken]
    if free:
        evidence.append(f"You could use GPU {listed(free, 3, 'or')}, as in 'cuda:{free[0]}'.")
    yield Finding(_title(case, claims), evidence, explains, fix=_fix(case, claims))


def _after_running_out(case: Case) -> Iterator[Finding]:
    """A GPU that is far from full can still be too full for this work."""
    error = case.last_error
    if not (error and error.meaning and error.meaning.lacks_room):
        return
    claims = [Claim(*it, "memory", False) for it in assess.usages(case.kernel, case.lead.compute)]
    shared = [claim for claim in claims if _large_holders(claim)]
    title = f"{error.place} ran out of GPU memory"
    evidence = [sentence for claim in (shared or claims)[:4] for sentence in _described(claim)]
    if shared:
        yield Finding(f"{title}, of which others hold a part", evidence, fix=_fix(case, shared))
    elif claims:
        smaller = (
            "Use a smaller batch or model. Restarting the kernel frees the memory that it holds."
        )
        yield Finding(title, evidence, fix=Remedy(smaller))


def _large_holders(claim: Claim) -> list[Holder]:
    """With those whose share the driver does not tell."""
    least = _LARGE_SHARE * (claim.usage["total"] or 0)
    return [
        it for it in _largest_first(claim) if it["mebibytes"] is None or it["mebibytes"] >= least
    ]


def _refused_at_the_start(case: Case) -> Iterator[Finding]:
    code, symptoms = machine.cuda_status(case), frozenset({NO_GPU_LISTED})
    if not symptoms & case.symptoms or code not in (Status.UNAVAILABLE, Status.SHARING_REFUSED):
        return
    cure, evidence = case.cure_for(symptoms), machine.answers(case)
    if code is Status.UNAVAILABLE:
        title = "the driver says that the GPU is busy or unavailable"
        fix = _MAKE_ROOM
    else:
        title = "the GPU is shared through NVIDIA's MPS, which does not let this kernel in"
        fix = Remedy(
            "Ask whoever runs the MPS server to restart it, or to stop it with this:",
            [Command.STOP_MPS],
        )
        if case.target.container:
            pipes = "Start the container with the MPS server's pipe folder, and with --ipc=host."
            fix = fix.after(f"{pipes} If it has both,")
        evidence.append("The MPS server takes one user at a time, and may be stuck.")
    fix = advice.fix(case, cure.changes) if cure else fix
    explains = symptoms | machine.deep_symptoms(case)
    yield Finding(title, evidence, explains, cure=cure, fix=fix)


def _title(case: Case, claims: Sequence[Claim]) -> str:
    if len(claims) > 1:
        return f"{len(claims)} of the kernel's {count(len(case.lead.gpus), 'GPU')} are taken"
    claim = claims[0]
    gpu = "the GPU" if len(case.lead.gpus) == 1 else f"GPU {claim.gpu['index']}"
    if claim.kind == "prohibited":
        return f"{gpu} is set to refuse all computing"
    holder = next(iter(_largest_first(claim)), None)
    who = "another kernel" if holder and holder["is_kernel"] else "another process"
    if not holder or not (holder["name"] or claim.usage["kernel_holds"] is False):
        who = "some process"
    if claim.kind == "exclusive":
        return f"{who} has {gpu} to itself"
    return f"{who} holds {'all' if claim.blocks else 'nearly all'} the memory of {gpu}"


def _largest_first(claim: Claim) -> list[Holder]:
    return sorted(claim.usage["others"], key=lambda holder: -(holder["mebibytes"] or 0))


def _named(holder: Holder) -> str:
    if not holder["name"]:
        return f"a process that cannot be seen from here (pid {holder['pid']} on the host)"
    return f"{holder_name(holder)} (pid {holder['pid']}, user {holder['user']})"


def _described(claim: Claim) -> list[str]:
    usage, gpu = claim.usage, f"GPU {claim.gpu['index']}"
    if claim.kind == "prohibited":
        return [f"{gpu} is in the compute mode PROHIBITED, which lets no process use it."]
    said = [f"{gpu} has {usage['free']} of its {usage['total']} MiB free."]
    if claim.kind == "exclusive":
        said = [
            f"{gpu} is in the compute mode EXCLUSIVE_PROCESS, which admits one process at a time."
        ]
    if own := usage["kernel_mebibytes"]:
        said.append(f"{own} MiB are held by this kernel.")
    large = [holder for holder in _large_holders(claim) if holder["mebibytes"]]
    for holder in _largest_first(claim)[: max(3, len(large))]:
        amount = f"{holder['mebibytes']} MiB are" if holder["mebibytes"] else "The GPU is"
        said.append(f"{amount} held by {_named(holder)}.")
    if not usage["others"] and not own:
        said.append(
            "The driver names no process. In a container it may show only the container's own "
            "processes."
        )
    if usage["kernel_holds"] is None and "has_context" not in claim.gpu:
        said.append("The holder may be this very kernel, which would be no fault.")
    return said


def _fix(case: Case, claims: Sequence[Claim]) -> Remedy:
    claim = claims[0]
    share = [Command.SHARE_GPU(gpu=claim.gpu["uuid"] or claim.gpu["pci"])]
    if claim.kind == "prohibited":
        return by_admin(
            "Unless the GPU is closed on purpose, have an admin change its mode:", share
        )
    holder = next(iter(_largest_first(claim)), None)
    if holder and holder["is_kernel"]:
        fix = Remedy(
            "If the other kernel is yours, save its work and shut it down under Running Terminals "
            "and Kernels, since closing a tab leaves its kernel running. Otherwise ask its owner."
        )
    elif holder and holder["name"]:
        fix = Remedy(
            f"Wait for the process with pid {holder['pid']} to finish, or ask {holder['user']} to "
            "end it."
        )
    else:
        fix = by_admin("Shut down your other kernels, or ask the admin who has the GPU.")
    if claim.kind == "exclusive" and not case.target.scheduler:
        return fix._replace(
            lasting=by_admin("To let processes share the GPU, have an admin run:", share)
        )
    return fix
