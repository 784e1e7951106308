"""What the rules about the host all need to know."""

from ...model import assess
from ...model.assess import MONITOR_FAILS, Kind, Symptom
from ...model.case import Case
from ...model.facts import Gpu, Host, Library
from ...model.phrases import driver_answer, failed_call
from ...probe import vendors
from ...probe.vendors import nvidia
from ...probe.vendors.vendor import Status

UVM = "nvidia-uvm"
MISMATCHES = (Status.MISMATCH, Status.COMPAT_REFUSED)
# All that a fault of the machine or of the driver can cause.
DRIVER_SYMPTOMS = frozenset(
    {*assess.without_gpu(nvidia.VENDOR), MONITOR_FAILS, Symptom(Kind.LIBRARY, nvidia.NVML)}
)


def lacks_gpu(case: Case) -> bool:
    """The kernel gets no GPU, and nor does any environment that was tried."""
    return bool(assess.without_gpu(case.vendor) & case.symptoms) and not case.gpu_within_reach


def without_gpu(case: Case) -> Host | None:
    """The host, where it can be the cause."""
    return case.kernel["host"] if lacks_gpu(case) else None


def consequences(case: Case) -> frozenset[Symptom]:
    """All that follows from having no GPU."""
    return DRIVER_SYMPTOMS | deep_symptoms(case)


def deep_symptoms(case: Case) -> frozenset[Symptom]:
    return frozenset(symptom for symptom in case.symptoms if symptom.kind == Kind.SMOKE_TEST)


def cuda_code(case: Case) -> int | None:
    listing = case.lead.compute or case.kernel["compute"]
    return listing["code"] if listing else None


def cuda_status(case: Case) -> Status | None:
    return case.vendor.status(cuda_code(case))


def nvml_status(case: Case) -> Status | None:
    listing = case.kernel["monitor"]
    return case.vendor.monitor_status(listing["code"] if listing else None)


def card_status(gpu: Gpu) -> Status | None:
    """Why NVML gave no handle for it."""
    return nvidia.VENDOR.monitor_status(gpu.get("code"))


def nvml_gpus(case: Case) -> list[Gpu]:
    return case.kernel["monitor"]["gpus"] if case.kernel["monitor"] else []


def driver_library(case: Case) -> Library | None:
    """The libcuda that the kernel's interpreter gets, with no framework's search path."""
    return next(iter(case.kernel["compute_libraries"] or ()), None)


def is_bound_by_apptainer(case: Case) -> bool:
    """--nv brings in the host's libcuda, and whatever nodes the host has."""
    driver = driver_library(case)
    return bool(driver and (driver["path"] or "").startswith("/.singularity.d/libs/"))


def module_answers(case: Case) -> bool:
    """Only a loaded module gives these answers, whatever /sys and /proc let us see."""
    by_nvml = bool(nvml_gpus(case)) or nvml_status(case) is Status.MISMATCH
    return by_nvml or cuda_status(case) in (Status.FABRIC_NOT_READY, *MISMATCHES)


def answers(case: Case) -> list[str]:
    """What the driver said, in sentences."""
    cuda, nvml = case.lead.compute or case.kernel["compute"], case.kernel["monitor"]
    said = [driver_answer(case.vendor, cuda)] if cuda and cuda["code"] else []
    if nvml and nvml["code"]:
        said.append(f"NVML, the library behind nvidia-smi, fails: {failed_call(nvml)}.")
    return said


def node_names(host: Host) -> list[str]:
    return [node["name"] for node in host["nodes"]]


def has_gpu_node(host: Host) -> bool:
    """Run as root, NVIDIA's library creates nvidiactl even with no card, so that does not count."""
    return any(vendors.is_card_node(it) or not it.startswith("nvidia") for it in node_names(host))


def has_all_nodes(host: Host) -> bool:
    """Apart from nvidia-uvm, which has a finding of its own."""
    numbered = any(map(vendors.is_card_node, node_names(host)))
    return "nvidiactl" in node_names(host) if numbered else has_gpu_node(host)
