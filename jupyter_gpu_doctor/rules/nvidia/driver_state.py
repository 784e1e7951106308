"""The driver is loaded and within reach, and is in no state to run CUDA."""

from collections.abc import Iterator

from ...model import phrases
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Host
from ...model.finding import Finding
from ...model.remedy import Command, Remedy, by_admin
from ...model.symptoms import NO_GPU_LISTED, Kind, Symptom
from ...model.text import count, listed
from ...probe.vendors import nvidia
from ...probe.vendors.vendor import Status
from ...remedies import advice, launchers
from .. import masks, rule
from . import machine
from .access import why_not_on_demand

_UVM = "nvidia-uvm"


def _explains(case: Case) -> frozenset[Symptom]:
    return machine.deep_symptoms(case) | {NO_GPU_LISTED}


def _smi_works(case: Case) -> list[str]:
    gpus = machine.nvml_gpus(case)
    return [f"nvidia-smi does not notice, and shows {phrases.gpu_names(gpus)}."] if gpus else []


def _uvm_trouble(host: Host) -> str | None:
    node = next((node for node in host["nodes"] if node["name"] == _UVM), None)
    major = host["boot"]["uvm_major"] if host["boot"] else None
    if host["kind"] in ("wsl2", "jetson") or not machine.has_gpu_node(host):
        return None
    if host["uvm_loaded"] is False and not major:
        return "The module nvidia_uvm is not loaded."
    if node is None:
        return f"There is no /dev/{_UVM}."
    if node["major"] is None:
        return f"/dev/{_UVM} is a plain file or folder, and no device."
    if major and node["major"] != major:
        return f"/dev/{_UVM} has the major number {node['major']}, and the module now has {major}."
    error = machine.open_error(host, _UVM)
    return f"Opening /dev/{_UVM} fails with {error}." if error in ("ENXIO", "ENODEV") else None


def _hmm_fails(case: Case, host: Host) -> bool:
    uses_hmm = host["boot"] is not None and host["boot"]["uses_hmm"]
    return (
        uses_hmm
        and machine.cuda_status(case) is Status.NOT_INITIALIZED
        and bool(machine.nvml_gpus(case))
    )


@rule(Code.UVM_UNAVAILABLE)
def uvm_unavailable(case: Case) -> Iterator[Finding]:
    host = machine.without_gpu(case)
    trouble = _uvm_trouble(host) if host else None
    if host and not trouble and _hmm_fails(case, host):
        yield Finding(
            f"{_UVM} most likely fails to set up its memory management",
            [*machine.answers(case), *_smi_works(case), "The open kernel modules have HMM on."],
            _explains(case),
            fix=by_admin(
                "That is a known fault of theirs on some machines. An admin puts this in a file "
                "under /etc/modprobe.d, and reboots:",
                [Command.DISABLE_HMM],
            ),
        )
    other_causes = (None, Status.STUB, Status.FABRIC_NOT_READY)
    if not host or not trouble or machine.cuda_status(case) in other_causes:
        return
    if machine.cuda_status(case) is Status.NO_DEVICE and _is_masked(case):
        return
    access = host["access"]
    has_helper = not access or access["has_modprobe_helper"] or case.target.container
    install = "" if has_helper else " installs nvidia-modprobe and"
    fix = by_admin(
        f"An admin{install} runs this. Then restart the kernel.",
        [Command.LOAD_UVM],
        Remedy(
            "To have it done at every boot, put this in a file under /etc/udev/rules.d:",
            [Command.LOAD_UVM_AT_BOOT],
        ),
    )
    evidence = [trouble, *machine.answers(case), *_smi_works(case)]
    if case.target.container:
        text = f"On the host, an admin runs this. Then create the container anew, with /dev/{_UVM}."
        fix = fix._replace(text=text)
    else:
        evidence += why_not_on_demand(access)
    yield Finding(f"CUDA cannot start without {_UVM}", evidence, _explains(case), fix=fix)


@rule(Code.DRIVER_NEEDS_RESET)
def driver_needs_reset(case: Case) -> Iterator[Finding]:
    host, lost = case.kernel["host"], Symptom(Kind.LOST)
    if not host or not (machine.lacks_gpu(case) or lost in case.symptoms):
        return
    codes = [
        machine.nvml_status(case),
        *(machine.card_status(gpu) for gpu in machine.nvml_gpus(case)),
    ]
    where = "On the container's host, an" if case.target.container else "An"
    if Status.CARD_NEEDS_RESET in codes:
        yield Finding(
            "the GPU needs a reset",
            ["NVML says so (error 16).", *machine.answers(case)],
            machine.consequences(case) | {lost},
            fix=by_admin(
                f"{where} admin ends every program on the GPU and resets it, or reboots:",
                [Command.RESET_GPUS],
            ),
        )
        return
    in_order = machine.has_all_nodes(host) and _UVM in machine.node_names(host)
    if machine.cuda_status(case) is not Status.UNKNOWN_ERROR or not in_order:
        return
    slept = host["boot"] is not None and host["boot"]["has_slept"]
    if not slept and not machine.nvml_gpus(case):
        return
    yield Finding(
        "the driver has not recovered from a suspend" if slept else "the driver is in a bad state",
        [
            *machine.answers(case),
            *_smi_works(case),
            "The modules and the device nodes are in order.",
            "The machine has been suspended since it booted."
            if slept
            else "A suspend is the usual cause, though none is on record here.",
        ],
        _explains(case),
        fix=by_admin(
            f"Shut down every kernel and program that uses CUDA. {where} admin then reloads the "
            "module, or reboots:",
            [Command.RELOAD_UVM],
            Remedy(
                "To survive a suspend, enable nvidia-suspend.service and nvidia-resume.service, "
                "and put this in a file under /etc/modprobe.d:",
                [Command.SURVIVE_SUSPEND],
            )
            if slept
            else None,
        ),
    )


@rule(Code.FABRIC_NOT_READY)
def fabric_not_ready(case: Case) -> Iterator[Finding]:
    if not machine.lacks_gpu(case) or machine.cuda_status(case) is not Status.FABRIC_NOT_READY:
        return
    host = case.kernel["host"]
    boot, module = (host["boot"], host["module_version"]) if host else (None, None)
    evidence = [*machine.answers(case), *_smi_works(case)]
    if host and host["switches"]:
        evidence.append(f"The machine has {count(host['switches'], 'NVSwitch chip')}.")
    elif host and host["cards"]:
        evidence.append("No NVSwitch is visible. In a virtual machine, it is the host's to set up.")
    if boot and boot["fabric_manager_runs"]:
        evidence.append("Fabric Manager is running, and may need a few minutes after a boot.")
    elif boot and boot["fabric_manager_version"] not in (None, module):
        evidence.append(f"Its log says that Fabric Manager is {boot['fabric_manager_version']}.")
    where = "On the container's host, an" if case.target.container else "An"
    yield Finding(
        "NVIDIA's Fabric Manager has not made the GPUs ready",
        evidence,
        _explains(case),
        fix=by_admin(
            f"{where} admin installs nvidia-fabricmanager in exactly the driver's version"
            f"{f' ({module})' if module else ''}, and starts it. Then restart the kernel.",
            [Command.START_FABRIC_MANAGER, Command.FABRIC_MANAGER_STATUS],
        ),
    )


def _is_masked(case: Case) -> bool:
    mask = case.kernel["variables"].get(nvidia.MASK)
    return mask is not None and bool(
        masks.why_it_leaves_nothing(case.vendor, mask, machine.nvml_gpus(case))
    )


@rule(Code.MIG_MISCONFIGURED)
def mig_misconfigured(case: Case) -> Iterator[Finding]:
    if not machine.lacks_gpu(case) or machine.cuda_status(case) is None:
        return
    usages = {gpu["index"]: gpu.get("usage") for gpu in machine.nvml_gpus(case)}
    instances = {
        i: u["mig_instances"] for i, u in usages.items() if u and u["mig_instances"] is not None
    }
    empty = [index for index, number in instances.items() if not number]
    if not instances or (len(empty) < len(usages) and _is_masked(case)):
        return
    if not empty and machine.cuda_status(case) is not Status.NO_DEVICE:
        return
    first = (empty or list(instances))[0]
    evidence = [*machine.answers(case), *_smi_works(case)]
    if empty:
        title = f"MIG is on for GPU {listed(map(str, empty), 4)}, with no instance to use"
        fix = by_admin(
            "An admin makes one instance of the whole card with the first command, or turns MIG "
            f"off with the second. {advice.RESTART.text}",
            [Command.CREATE_OR_DISABLE_MIG(gpu=first)],
        )
    else:
        title = "MIG is on, and CUDA can use none of its instances"
        evidence.append("Each needs a compute instance, and its nodes in /dev/nvidia-caps.")
        fix = by_admin(
            "Show the admin what these print:", [Command.LIST_GPUS, Command.LIST_MIG_NODES]
        )
    if case.target.container and (instance := launchers.CONTAINERS[case.target.container].mig):
        why = "If the host has instances, this container was given the card in place of one."
        fix = fix.after("This is for the host.")._replace(lasting=instance.after(why))
    yield Finding(title, evidence, _explains(case), fix=fix)
