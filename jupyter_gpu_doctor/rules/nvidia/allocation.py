"""The machine may have GPUs, and this job or container was given none."""

from collections.abc import Iterator

from ...model import phrases
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Host
from ...model.library_causes import usable_copies
from ...model.remedy import Command, Remedy
from ...model.report import Finding
from ...model.target import Target
from ...model.text import count
from ...probe.vendors import nvidia
from ...probe.vendors.vendor import Status
from ...remedies import launchers
from .. import device_nodes, rule
from . import machine

_DEVICES, _CAPABILITIES = "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"
_SLURM_REQUESTS = ("SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK")


@rule(Code.JOB_WITHOUT_GPU)
def job_without_gpu(case: Case) -> Iterator[Finding]:
    target, host = case.target, case.kernel["host"]
    if not target.scheduler or target.job_has_gpus or not host:
        return
    title = f"this {target.scheduler} job was granted no GPU"
    if target.job_has_gpus is False and case.lead.gpus:
        yield _ungranted_use(case, host)
    if not machine.lacks_gpu(case):
        return
    evidence = _signs_of_no_grant(case, host)
    if target.job_has_gpus is None and not evidence:
        return
    if target.is_adopted:
        evidence.append(
            "Slurm has put this SSH session into one of your jobs on the node. If you have "
            "several jobs there, another may be the one with the GPU."
        )
    elif target.scheduler == "Slurm":
        evidence.insert(0, "The job has neither SLURM_JOB_GPUS nor SLURM_STEP_GPUS.")
    if _is_beside_an_allocation(target):
        title = "Jupyter runs beside a Slurm allocation, not inside it"
        reserved = "GPUs" if _asked_for_gpus(target) else "a node"
        evidence.append(f"salloc has reserved {reserved}, but its shell stays on the login node.")
    yield Finding(title, evidence, machine.consequences(case), fix=_to_get_a_grant(target))


def _asked_for_gpus(target: Target) -> bool:
    """As far as it shows: `salloc --gres=gpu:1` leaves no trace in the variables."""
    return any(target.exec_env.get(name, "0") != "0" for name in _SLURM_REQUESTS)


def _is_beside_an_allocation(target: Target) -> bool:
    by_salloc = any(process.name == "salloc" for process in target.ancestors)
    return (by_salloc or _asked_for_gpus(target)) and "SLURMD_NODENAME" not in target.exec_env


def _to_get_a_grant(target: Target) -> Remedy:
    new_job = launchers.gpu_for_job(target)
    if not _is_beside_an_allocation(target):
        return new_job
    step = Remedy("From salloc's shell, start Jupyter on the reserved node:", [Command.SLURM_STEP])
    if _asked_for_gpus(target):
        return step
    return step._replace(lasting=new_job.after("If salloc was asked for no GPU,"))


def _signs_of_no_grant(case: Case, host: Host) -> list[str]:
    target, has_node, signs = case.target, machine.has_gpu_node(host), []
    if target.job_has_gpus is False and target.scheduler_mask is not None:
        signs.append(
            f"The job came with {nvidia.MASK}='{target.scheduler_mask}', which means no GPU."
        )
    refused = [node for node in device_nodes.refused(host) if node["allowed"]]
    if refused:
        signs.append(f"The job may not open {count(len(refused), 'device file')} of the GPUs.")
    elif host["cards"] == [] and not has_node and not machine.module_answers(case):
        signs.append("The node that the job runs on has no NVIDIA card.")
    elif host["adapters"] and not has_node and not target.container:
        signs.append("The node has GPUs, and the job's /dev has none of them.")
    return signs


def _ungranted_use(case: Case, host: Host) -> Finding:
    job = f"{case.target.scheduler} job was granted no GPU, as far as can be seen"
    fix = _to_get_a_grant(case.target)
    if host["shares_cgroup"]:
        evidence = ["Unless the whole node is yours, other jobs may be using those GPUs."]
        title = f"this {job}, but can reach some GPUs all the same"
        return Finding(title, evidence, severity="note", fix=fix)
    evidence = [
        "This check ran outside the job's limits (its cgroup). Run %gpudoctor in the notebook to "
        "be sure."
    ]
    return Finding(f"the kernel's {job}, and may be refused the GPUs", evidence, fix=fix)


@rule(Code.CONTAINER_WITHOUT_GPU)
def container_without_gpu(case: Case) -> Iterator[Finding]:
    host, kind = machine.without_gpu(case), case.target.container
    if not host or not kind:
        return
    what = launchers.CONTAINERS[kind].noun
    if not machine.has_all_nodes(host) and not machine.nvml_gpus(case):
        if not _host_has_no_card(case, host) and not machine.is_bound_by_apptainer(case):
            yield _without_devices(case, host, f"this {kind} {what} was given no GPU")
    elif host["kind"] == "wsl2" and machine.cuda_status(case) is Status.SYMBOL_NOT_FOUND:
        yield Finding(
            f"this {kind} {what} was given only part of the Windows driver",
            [*machine.answers(case), "Drivers since 555 also need libnvdxgdmal.so.1."],
            machine.consequences(case),
            fix=Remedy(
                "Update Docker Desktop to 4.31, or NVIDIA's Container Toolkit to 1.14.4, or "
                "later. Then create a new container."
            ),
        )
    elif _lacks_libcuda(case) and kind in launchers.SANDBOXES:
        running = f"driver {case.module_version}" if case.module_version else "its driver"
        yield Finding(
            f"this {kind} {what} cannot reach the driver's library, libcuda",
            [f"The machine runs {running}, but the {what} has system folders of its own."],
            machine.consequences(case),
            fix=launchers.driver_for_sandbox(case.target, case.module_version),
        )
    elif _lacks_libcuda(case) and host["kind"] != "wsl2" and machine.has_gpu_node(host):
        yield _without_libcuda(
            case, f"this {kind} {what} was not given the driver's library, libcuda"
        )


def _host_has_no_card(case: Case, host: Host) -> bool:
    """Then no option helps, except in a cluster, where asking for a GPU picks another node."""
    bare = host["kind"] == "plain" and host["cards"] == [] and not host["module_version"]
    return bare and (case.target.container != "Kubernetes" or machine.module_answers(case))


def _lacks_libcuda(case: Case) -> bool:
    """A compat copy comes with the image, and needs the rest of the host's driver."""
    driver = machine.driver_library(case)
    if not driver or not case.survey or (driver["path"] and not driver["stub"]):
        return False
    copies = usable_copies(case.survey, nvidia.DRIVER)
    return all(nvidia.is_compat(copy["real_path"]) for copy in copies)


def _without_devices(case: Case, host: Host, title: str) -> Finding:
    target, wanted = case.target, case.target.exec_env.get(_DEVICES)
    some = machine.has_gpu_node(host)
    evidence = [f"Inside, /dev has no {'nvidiactl' if some else 'device file for a GPU'}."]
    if host["cards"] and host["module_version"]:
        cards = count(len(host["cards"]), "NVIDIA card")
        evidence.append(f"The host has {cards}, and runs driver {host['module_version']}.")
    elif host["cards"]:
        evidence.append(
            "The host has an NVIDIA card, but has no driver loaded, and needs one first."
        )
    elif host["cards"] == [] and host["kind"] == "plain" and not host["module_version"]:
        evidence.append("The pod runs on a node that has no NVIDIA card.")
    assigned = target.container == "Kubernetes" and (wanted or "").startswith(("GPU-", "MIG-"))
    if assigned:
        evidence.append(
            "A GPU is set aside for the pod, but the pod was not started by NVIDIA's runtime."
        )
    elif wanted in ("", "none", "void"):
        evidence.append(f"{_DEVICES}='{wanted}' asks NVIDIA's runtime for no GPU.")
    elif wanted:
        evidence.append(f"{_DEVICES}={wanted} does nothing without NVIDIA's runtime.")
    fix = launchers.gpu_for_container(target, assigned)
    if target.container == "Docker" and not launchers.spawner_of(target):
        if host["kind"] == "jetson":
            text = "On a Jetson, start a new container with NVIDIA's runtime:"
            fix = Remedy(text, [Command.DOCKER_RUNTIME])
        elif host["kind"] == "gvisor":
            evidence.append("Under gVisor, runsc also needs its --nvproxy flag.")
    return Finding(title, evidence, machine.consequences(case), fix=fix)


def _without_libcuda(case: Case, title: str) -> Finding:
    target, gpus = case.target, machine.nvml_gpus(case)
    capabilities = target.exec_env.get(_CAPABILITIES)
    evidence = [f"The container has the GPU's device files, but no real {nvidia.DRIVER}."]
    fix = launchers.gpu_for_container(target)
    if gpus and target.container in ("Docker", "Podman", "Kubernetes"):
        evidence.append(
            f"nvidia-smi does not need that library, and still shows {phrases.gpu_names(gpus)}."
        )
        if not {"compute", "all"} & set((capabilities or "").split(",")):
            state = "is not set" if capabilities is None else f"is '{capabilities}'"
            evidence.append(f"{_CAPABILITIES} {state}, and libcuda comes only with `compute`.")
            wanted = dict.fromkeys([*filter(None, (capabilities or "").split(",")), "utility"])
            values = {_CAPABILITIES: ",".join(["compute", *wanted])}
            hub = launchers.recognise(target) if launchers.spawner_of(target) else None
            launcher = hub or launchers.container(target.container)
            fix = launcher.configure(values).after("This takes a new container.")
    else:
        evidence.append(
            "That library must match the host's driver, so do not install one inside the container."
        )
    return Finding(title, evidence, machine.consequences(case), fix=fix)
