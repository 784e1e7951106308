"""Whether GPUs that are listed can also be had."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..probe import vendors
from ..probe.vendors.vendor import CARD_ERRORS
from .facts import Gpu, Host, Listing, Node, Side, Usage
from .symptoms import Kind

# A context takes from about 100 MiB to over 400, before the framework allocates anything.
LEAST_USEFUL_MIB = 256
_CROWDED = 0.1


class Claim(NamedTuple):
    """What keeps the kernel from one GPU, or soon will."""

    gpu: Gpu  # CUDA's
    usage: Usage
    kind: Literal["prohibited", "exclusive", "memory"]
    blocks: bool


def obstacles(side: Side, compute: Listing | None) -> dict[Kind, str]:
    """Each kind that applies, with words that complete "the framework ..."."""
    gpus, host = compute["gpus"] if compute else [], side["host"]
    if not gpus:
        return {}
    if all(gpu["error"] for gpu in gpus):
        return {
            Kind.REFUSED: f"is refused every GPU that {vendors.named(side['vendor']).api} counts"
        }
    if all(_is_lost(side, gpu) for gpu in gpus):
        return {Kind.LOST: "has only GPUs that the driver can no longer reach"}
    if host and barring(host["nodes"], _closed_to_the_kernel_alone(host)):
        return {Kind.NODES_CLOSED: "may not open the GPU's device nodes"}
    if sum(claim.blocks for claim in claims(side, compute)) == len(gpus):
        return {Kind.BUSY: "finds every GPU taken"}
    return {}


def is_held_by_the_kernel(side: Side) -> bool:
    """Then a child may be refused a context, which is no fault."""
    usages = (gpu.get("usage") for gpu in (side["monitor"]["gpus"] if side["monitor"] else ()))
    return any(usage and usage["kernel_holds"] is not False for usage in usages)


def barring(nodes: list[Node], refused: Iterable[str]) -> list[Node]:
    """The refused nodes, if they leave no GPU: any that all GPUs need, or every card's own."""
    names = set(refused)
    cards = {node["name"] for node in nodes if vendors.is_card_node(node["name"])}
    counted = names if cards <= names else names - cards
    return [node for node in nodes if node["name"] in counted]


def _closed_to_the_kernel_alone(host: Host) -> list[str]:
    """Under --pid the probe has the terminal's groups, and may get in where the kernel cannot."""
    if not any(node["allowed"] and not node["allowed_to_kernel"] for node in host["nodes"]):
        return []
    return [node["name"] for node in host["nodes"] if not node["allowed_to_kernel"]]


def _in_monitor(side: Side, gpu: Gpu) -> Gpu | None:
    for other in side["monitor"]["gpus"] if side["monitor"] else ():
        if (gpu["uuid"] and gpu["uuid"] == other["uuid"]) or (
            gpu["pci"] and gpu["pci"] == other["pci"]
        ):
            return other
    return None


def _is_lost(side: Side, gpu: Gpu) -> bool:
    """A process that has started CUDA goes on listing a card after it has failed."""
    listed, vendor = (
        side["monitor"]["gpus"] if side["monitor"] else [],
        vendors.named(side["vendor"]),
    )
    return any(
        vendor.monitor_status(other.get("code")) in CARD_ERRORS for other in listed
    ) and not _in_monitor(side, gpu)


def claims(side: Side, compute: Listing | None) -> list[Claim]:
    deep = side.get("deep")
    got_context = deep and any(
        w["name"] == "" and w["outcome"] == "ok" for w in deep["smoke_tests"]
    )
    found = []
    for gpu in compute["gpus"] if compute else ():
        twin = _in_monitor(side, gpu)
        usage = twin.get("usage") if twin else None
        if usage and usage["mig_instances"] is None and (claim := _claim(side, gpu, usage)):
            found.append(claim._replace(blocks=False) if got_context else claim)
    return found


def _claim(side: Side, gpu: Gpu, usage: Usage) -> Claim | None:
    holds = gpu.get("has_context") or usage["kernel_holds"]
    if holds is None and "has_context" in gpu:
        holds = False
    if usage["mode"] == "prohibited":
        return Claim(gpu, usage, "prohibited", not holds)
    if usage["mode"] == "exclusive" and usage["others"] and not holds and not usage["mps"]:
        return Claim(gpu, usage, "exclusive", holds is False)
    free, total = usage["free"], usage["total"]
    if free is None or not total or free >= max(_CROWDED * total, LEAST_USEFUL_MIB):
        return None
    if holds:  # TensorFlow and JAX take most of a GPU for themselves
        named = sum(holder["mebibytes"] or 0 for holder in usage["others"] if holder["name"])
        return Claim(gpu, usage, "memory", False) if named > total / 2 else None
    windows_pages = side["host"] is not None and side["host"]["kind"] == "wsl2"
    return Claim(
        gpu, usage, "memory", holds is False and free < LEAST_USEFUL_MIB and not windows_pages
    )
