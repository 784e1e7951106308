"""No process here gets a GPU: no grant, no card, no module, or no way to the device nodes."""

from collections.abc import Iterator

from ...model import assess
from ...model.assess import NO_GPU_LISTED, Kind, Symptom, barring
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Host
from ...model.phrases import driver_answer
from ...model.remedy import Command, Remedy, by_admin
from ...model.report import Finding
from ...model.text import count, listed
from ...probe import vendors
from ...probe.vendors.amd import KFD
from ...remedies import launchers
from .. import device_nodes, rule

_MODULE = "amdgpu"
_FOR_A_GUEST = ("vfio-pci", "pci-stub")
_NEEDS = f"ROCm reaches a GPU through the device files /dev/{KFD} and /dev/dri/renderD*."
_ANEW = "Start a new container with the GPU's devices. Restarting this one will not add them."
_CONTAINERS = {
    "Docker": Remedy(_ANEW, [Command.DOCKER_AMD_GPUS]),
    "Podman": Remedy(_ANEW, [Command.PODMAN_AMD_GPUS]),
    "Kubernetes": Remedy(
        "Add this to the container in the pod's manifest. The cluster needs AMD's device plugin.",
        [Command.POD_AMD_GPU],
    ),
    "Apptainer": Remedy("Start the container again with --rocm:", [Command.APPTAINER_ROCM]),
    "Singularity": Remedy("Start the container again with --rocm:", [Command.SINGULARITY_ROCM]),
}
_SPAWNERS = {
    "KubeSpawner": Command.KUBE_SPAWNER_AMD_GPU,
    "DockerSpawner": Command.DOCKER_SPAWNER_AMD_GPUS,
}
_OPEN_TO_RENDER = by_admin(
    "Ask an admin to add you to the group render, to put this line in a file under "
    "/etc/udev/rules.d, and to reboot:",
    [Command.NODES_FOR_RENDER],
)


def _without_gpu(case: Case) -> Host | None:
    """The host, where it can be the cause. WSL has another driver, and other nodes."""
    host, lacks = case.kernel["host"], NO_GPU_LISTED in case.symptoms and not case.gpu_within_reach
    return host if host and lacks and host["kind"] == "plain" else None


def _consequences(case: Case) -> frozenset[Symptom]:
    return frozenset({NO_GPU_LISTED, *(it for it in case.symptoms if it.kind is Kind.SMOKE_TEST)})


def _answers(case: Case) -> list[str]:
    listing = case.lead.compute
    return [driver_answer(case.vendor, listing)] if listing and listing["code"] else []


def _absent(host: Host) -> list[str]:
    present = [node["name"] for node in host["nodes"]]
    renders = [] if any(map(vendors.is_card_node, present)) else ["/dev/dri/renderD*"]
    return ([] if KFD in present else [f"/dev/{KFD}"]) + renders


def _has_no_card(case: Case, host: Host) -> bool:
    """Graphics that the usual builds cannot use count only if amdgpu offers them for computing."""
    cards = assess.cards_of(case.kernel, case.vendor.name)
    computes = host["adapters"] or not _absent(host) or any(card["computes"] for card in cards)
    return host["cards"] is not None and not computes


def _is_driven(host: Host) -> bool:
    cards = host["cards"] or ()
    return not cards or bool(host["adapters"]) or any(it["driver"] == _MODULE for it in cards)


@rule(Code.JOB_WITHOUT_GPU)
def job_without_gpu(case: Case) -> Iterator[Finding]:
    target, host = case.target, _without_gpu(case)
    if not (host and target.scheduler) or target.job_has_gpus:
        return
    signs = []
    if _has_no_card(case, host):
        signs.append("The job runs on a node that has no AMD GPU.")
    elif device_nodes.despite_the_mode(host):
        signs.append("The job is not allowed to open the GPUs' device files.")
    if target.job_has_gpus is False:
        signs.append("None of the job's variables shows that it was given a GPU.")
    if signs:
        title, fix = (
            f"this {target.scheduler} job was granted no GPU",
            launchers.gpu_for_job(target),
        )
        yield Finding(title, signs, _consequences(case), fix=fix)


@rule(Code.CONTAINER_WITHOUT_GPU)
def container_without_gpu(case: Case) -> Iterator[Finding]:
    host, target = _without_gpu(case), case.target
    if not (host and (kind := target.container) and _absent(host) and _is_driven(host)):
        return
    if _has_no_card(case, host) and kind != "Kubernetes":  # where a request picks another node
        return
    what = launchers.CONTAINERS[kind].noun
    fix = _CONTAINERS.get(kind) or Remedy(f"Start the {what} with /dev/{KFD} and /dev/dri.")
    if line := _SPAWNERS.get(launchers.spawner_of(target) or ""):
        fix = launchers.gpu_on_a_hub(target, [line])
    evidence = [f"The {what} has no {' and no '.join(_absent(host))}.", _NEEDS, *_answers(case)]
    yield Finding(f"this {kind} {what} was given no GPU", evidence, _consequences(case), fix=fix)


@rule(Code.NO_GPU_HARDWARE)
def no_gpu_hardware(case: Case) -> Iterator[Finding]:
    host = _without_gpu(case)
    if not host or not _has_no_card(case, host):
        return
    evidence = ["Linux lists no AMD card of a kind that ROCm can use."]
    if host["cards"]:
        evidence.append("The machine has only older or integrated graphics by AMD.")
    fix = Remedy(
        "Run Jupyter on a machine that has an AMD GPU. This command names the present machine:",
        [Command.HOSTNAME],
    )
    yield Finding("this machine has no AMD GPU for ROCm", evidence, case.symptoms, fix=fix)


@rule(Code.DRIVER_NOT_LOADED)
def driver_not_loaded(case: Case) -> Iterator[Finding]:
    host = _without_gpu(case)
    if not host or not (cards := host["cards"]) or host["adapters"] or not _absent(host):
        return
    lacking = " and no ".join(_absent(host))
    evidence = [f"The machine has {count(len(cards), 'AMD card')}, but no {lacking}.", _NEEDS]
    owners = {card["driver"] for card in cards if card["driver"]}
    fix = by_admin(
        "Ask an admin to load the driver. If that fails, the second command shows why:",
        [Command.LOAD_AMDGPU],
    )
    title = f"AMD's driver, {_MODULE}, is not running this machine's card"
    if _MODULE in owners:
        if _absent(host) != [f"/dev/{KFD}"]:
            return
        title = f"AMD's driver runs without its part for computing, so /dev/{KFD} is missing"
        fix = by_admin(
            "Ask an admin to install AMD's package amdgpu-dkms, or a Linux kernel built with "
            "CONFIG_HSA_AMD, and to reboot. These commands show the driver's messages:",
            [Command.DRIVER_LOGS(vendor=case.vendor.name)],
        )
    elif guests := owners.intersection(_FOR_A_GUEST):
        evidence.append(
            f"The card is reserved for a virtual machine, by the driver {listed(guests)}."
        )
        fix = by_admin("Run Jupyter in that virtual machine, or have the admin release the card.")
    if case.target.container:
        fix = fix.after("Do this on the machine that runs the container, not inside the container.")
    yield Finding(title, evidence + _answers(case), _consequences(case), fix=fix)


@rule(Code.DEVICES_HIDDEN)
def devices_hidden(case: Case) -> Iterator[Finding]:
    host = _without_gpu(case)
    if host and _absent(host) and (host["cards"] or host["adapters"]) and _is_driven(host):
        said = f"AMD's driver has a GPU, but the kernel sees no {' and no '.join(_absent(host))}."
        yield Finding(
            "the GPU's device files are hidden from the kernel",
            [said, _NEEDS, *_answers(case)],
            _consequences(case),
            fix=launchers.show_devices(case.target),
        )


@rule(Code.DEVICE_PERMISSION)
def device_permission(case: Case) -> Iterator[Finding]:
    """One render node that the mode closes is enough: the runtime then gives up on all GPUs."""
    host = case.kernel["host"]
    if not host or not host["access"]:
        return
    closed = [node for node in host["nodes"] if not node["allowed_to_kernel"]]
    if device_nodes.CLOSED_TO_THE_KERNEL in case.symptoms:
        closed = barring(host["nodes"], (node["name"] for node in closed))
    else:
        refused = (
            it for it in host["nodes"] if device_nodes.open_error(host, it["name"]) == "EACCES"
        )
        closed = [node for node in refused if not node["allowed"] and _without_gpu(case)]
    if closed:
        explains, access = _consequences(case), host["access"]
        yield device_nodes.closed_by_the_mode(
            case, access, closed, explains, _answers(case), _OPEN_TO_RENDER
        )


@rule(Code.DEVICE_ACCESS_REVOKED)
def device_access_revoked(case: Case) -> Iterator[Finding]:
    host, target = _without_gpu(case), case.target
    if not host or not (refused := device_nodes.despite_the_mode(host)):
        return
    evidence = [
        f"Opening {device_nodes.paths(refused)} fails, although the file's permissions allow it.",
        "A container, a scheduler or a service can forbid devices, and so can SELinux or AppArmor.",
    ]
    fix = _CONTAINERS.get(target.container or "")
    if target.scheduler:
        fix = by_admin(f"Tell the admin that {target.scheduler} keeps this job from its own GPUs.")
    fix = fix or launchers.allow_devices(target, [node["name"] for node in host["nodes"]])
    fix = fix or by_admin(
        "Show the admin this report, and the output of these commands:", [Command.RENDER_NODES]
    )
    title = "the system does not let the kernel open the GPU"
    yield Finding(title, evidence + _answers(case), _consequences(case), fix=fix)
