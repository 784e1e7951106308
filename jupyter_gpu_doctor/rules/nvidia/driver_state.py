"""The driver is loaded and within reach, and is in no state to run CUDA."""

from collections.abc import Iterator

from ...model import phrases
from ...model.assess import NO_GPU_LISTED, Kind, Symptom
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Host
from ...model.remedy import Command, Remedy, by_admin
from ...model.report import Finding
from ...model.text import count, listed
from ...probe.vendors import nvidia
from ...probe.vendors.vendor import Status
from ...remedies import advice, launchers
from .. import device_nodes, masks, rule
from . import machine
from .access import why_not_on_demand
from .machine import UVM


def _explains(case: Case) -> frozenset[Symptom]:
    return machine.deep_symptoms(case) | {NO_GPU_LISTED}


def _answers(case: Case) -> list[str]:
    said = machine.answers(case)
    if gpus := machine.nvml_gpus(case):
        said.append(f"nvidia-smi is not affected, and still shows {phrases.gpu_names(gpus)}.")
    return said


def _an_admin(case: Case) -> str:
    return "On the container's host, have an admin" if case.target.container else "Have an admin"


def _uvm_trouble(host: Host) -> str | None:
    node = next((node for node in host["nodes"] if node["name"] == UVM), None)
    major = host["boot"]["uvm_major"] if host["boot"] else None
    if host["kind"] in ("wsl2", "jetson") or not machine.has_gpu_node(host):
        return None
    if host["uvm_loaded"] is False and not major:
        return "The driver's module nvidia_uvm is not loaded."
    if node is None:
        return f"There is no /dev/{UVM}."
    if node["major"] is None:
        return f"/dev/{UVM} is a plain file or folder, not a device."
    if major and node["major"] != major:
        return (
            f"/dev/{UVM} is out of date: its major number is {node['major']}, and the module now "
            f"has {major}."
        )
    error = device_nodes.open_error(host, UVM)
    return (
        f"Opening /dev/{UVM} fails with {error}: no device is behind the file."
        if error in ("ENXIO", "ENODEV")
        else None
    )


@rule(Code.UVM_UNAVAILABLE)
def uvm_unavailable(case: Case) -> Iterator[Finding]:
    if not (host := machine.without_gpu(case)):
        return
    trouble, status = _uvm_trouble(host), machine.cuda_status(case)
    uses_hmm = host["boot"] and host["boot"]["uses_hmm"]
    if not trouble and uses_hmm and status is Status.NOT_INITIALIZED and machine.nvml_gpus(case):
        yield Finding(
            f"the driver most likely fails to set up its memory management ({UVM})",
            [
                *_answers(case),
                "NVIDIA's open kernel modules have heterogeneous memory management (HMM) on, "
                "which is known to fail on some machines.",
            ],
            _explains(case),
            fix=by_admin(
                "Have an admin put this in a file under /etc/modprobe.d, and reboot:",
                [Command.DISABLE_HMM],
            ),
        )
    if not trouble or status in (None, Status.STUB, Status.FABRIC_NOT_READY):
        return
    if status is Status.NO_DEVICE and _is_masked(case):
        return
    access = host["access"]
    has_helper = not access or access["has_modprobe_helper"] or case.target.container
    install = "" if has_helper else " install nvidia-modprobe and"
    text = f"Have an admin{install} run this. Then restart the kernel."
    evidence = [trouble, *_answers(case)]
    if case.target.container:
        text = f"Have an admin run this on the host. Then create a new container, with /dev/{UVM}."
    else:
        evidence += why_not_on_demand(access)
    at_boot = "To have that done at every boot, put this in a file under /etc/udev/rules.d:"
    fix = by_admin(text, [Command.LOAD_UVM], Remedy(at_boot, [Command.LOAD_UVM_AT_BOOT]))
    yield Finding(
        f"CUDA cannot start without {UVM}, the part of the driver that manages memory",
        evidence,
        _explains(case),
        fix=fix,
    )


@rule(Code.DRIVER_NEEDS_RESET)
def driver_needs_reset(case: Case) -> Iterator[Finding]:
    host, lost = case.kernel["host"], Symptom(Kind.LOST)
    if not host or not (machine.lacks_gpu(case) or lost in case.symptoms):
        return
    statuses = [machine.nvml_status(case), *map(machine.card_status, machine.nvml_gpus(case))]
    if Status.CARD_NEEDS_RESET in statuses:
        text = f"{_an_admin(case)} end every program on the GPU and reset it, or reboot:"
        evidence = ["The driver itself asks for a reset (NVML's error 16).", *machine.answers(case)]
        explains, fix = machine.consequences(case) | {lost}, by_admin(text, [Command.RESET_GPUS])
        yield Finding("the GPU needs a reset", evidence, explains, fix=fix)
        return
    in_order = machine.has_all_nodes(host) and UVM in machine.node_names(host)
    if machine.cuda_status(case) is not Status.UNKNOWN_ERROR or not in_order:
        return
    evidence = [*_answers(case), "The driver's modules and device files are in order."]
    fix = by_admin(
        f"{_an_admin(case)} reload the driver's module, or reboot:", [Command.RELOAD_UVM]
    )
    fix = fix.after("Once every kernel and program that uses CUDA is shut down,")
    if host["boot"] and host["boot"]["has_slept"]:
        evidence.append("The machine has been suspended since it booted.")
        text = (
            "To survive a suspend, enable nvidia-suspend.service and nvidia-resume.service, "
            "and put this in a file under /etc/modprobe.d:"
        )
        fix = fix._replace(lasting=Remedy(text, [Command.SURVIVE_SUSPEND]))
        title = "the driver has not recovered from a suspend"
        yield Finding(title, evidence, _explains(case), fix=fix)
    elif machine.nvml_gpus(case):
        evidence.append("A suspend is the usual cause, though none is on record here.")
        yield Finding("the driver is in a bad state", evidence, _explains(case), fix=fix)


@rule(Code.FABRIC_NOT_READY)
def fabric_not_ready(case: Case) -> Iterator[Finding]:
    if not machine.lacks_gpu(case) or machine.cuda_status(case) is not Status.FABRIC_NOT_READY:
        return
    host = case.kernel["host"]
    boot, module = (host["boot"], host["module_version"]) if host else (None, None)
    evidence = _answers(case)
    if host and host["switches"]:
        evidence.append(f"The machine has {count(host['switches'], 'NVSwitch chip')}.")
    elif host and host["cards"]:
        evidence.append(
            "No NVSwitch chip is visible. For a virtual machine, the host has to set up the links."
        )
    if boot and boot["fabric_manager_runs"]:
        evidence.append("Fabric Manager is running, and may need a few minutes after a boot.")
    elif boot and boot["fabric_manager_version"] not in (None, module):
        evidence.append(
            f"Fabric Manager's log gives its version as {boot['fabric_manager_version']}."
        )
    yield Finding(
        "NVIDIA's Fabric Manager, which links the GPUs, has not made them ready",
        evidence,
        _explains(case),
        fix=by_admin(
            f"{_an_admin(case)} install nvidia-fabricmanager in exactly the driver's version"
            f"{f' ({module})' if module else ''}, and start it. Then restart the kernel.",
            [Command.START_FABRIC_MANAGER, Command.FABRIC_MANAGER_STATUS],
        ),
    )


def _is_masked(case: Case) -> bool:
    mask = case.kernel["variables"].get(nvidia.MASK)
    gpus = machine.nvml_gpus(case)
    return mask is not None and bool(masks.why_it_leaves_nothing(case.vendor, mask, gpus))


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
    evidence = _answers(case)
    if empty:
        title = (
            f"GPU {listed(map(str, empty), 4)} is set to be divided into instances (MIG), but has "
            "no instance"
        )
        fix = by_admin(
            "Have an admin make one instance of the whole card with the first command, or turn "
            f"MIG off with the second. {advice.RESTART.text}",
            [Command.CREATE_OR_DISABLE_MIG(gpu=first)],
        )
    else:
        title = "MIG is on, and CUDA can use none of its instances"
        evidence.append(
            "MIG divides a card into instances. Each needs a compute instance, and its device "
            "files in /dev/nvidia-caps."
        )
        fix = by_admin(
            "Show the admin what these commands print:", [Command.LIST_GPUS, Command.LIST_MIG_NODES]
        )
    if case.target.container and (instance := launchers.CONTAINERS[case.target.container].mig):
        why = "If the host has instances, this container was given the card in place of one."
        fix = fix.after("The commands below are for the container's host.")._replace(
            lasting=instance.after(why)
        )
    yield Finding(title, evidence, _explains(case), fix=fix)
