"""The Linux kernel, modprobe, SELinux, container tools and schedulers."""

from ...model.codes import Code
from ..message import Catalogue, Context, Detail, Failure, Hint, Noise, Record, Unexplained
from . import causes

XID = Record()
_NO_CARD = (Code.NO_GPU_HARDWARE, Code.GPU_FAULT)
# SELinux in permissive mode logs the same denial and enforces nothing.
_DENIAL = "avc: denied … {path='/dev/|name='}{node}'"
_THIS_CARD = "{installed in this|NVRM: in this|NVRM: this|NVRM:} system"

# Why the module would not take a card, the most telling first. A check reads the kernel log by
# these too.
COMPLAINTS: Catalogue = {
    Failure(
        Code.DRIVER_NOT_LOADED,
        "this card needs the driver's open kernel modules",
        advice="Have an admin install the driver's open kernel modules, and reboot.",
    ): ["requires use of the NVIDIA open kernel modules"],
    Failure(
        Code.DRIVER_NOT_LOADED,
        "the installed driver no longer supports this card",
        advice="Have an admin install the older driver branch that the log names, and reboot.",
    ): ["supported through the NVIDIA {version}{.xx|} Legacy {driver|drivers}"],
    Failure(
        Code.DRIVER_NOT_LOADED,
        "the driver's open kernel modules do not support this card",
        advice="Have an admin install the driver's proprietary kernel modules, and reboot.",
    ): ["is not supported by open nvidia.ko", _THIS_CARD + " is not supported by open"],
    Failure(
        Code.DRIVER_NOT_LOADED,
        "the installed driver does not support this card",
        advice="Have an admin install a driver release that supports this card, and reboot.",
    ): [
        "is not supported by the NVIDIA {version} driver release",
        _THIS_CARD + " is not supported by",
    ],
    Failure(
        Code.GPU_FAULT,
        "the card was given no valid range of addresses",
        advice="Have an admin turn on Above 4G Decoding in the BIOS, or give the virtual machine "
        "more MMIO space, and reboot.",
    ): ["PCI I/O region assigned to your NVIDIA device is invalid"],
    Failure(
        Code.DRIVER_NOT_LOADED,
        "another driver, such as nouveau or vfio-pci, holds the card",
        advice="Have an admin blacklist the module that took the card first, usually nouveau, "
        "rebuild the initramfs, and reboot.",
    ): [
        "probe routine was not called",
        "GPU {pci} is already bound to {nouveau|vfio-pci}",
        "The Nouveau kernel driver is currently in use",
    ],
    Failure(
        Code.GPU_FAULT,
        "the driver cannot start the card's firmware",
        advice="Have an admin install the driver again with its firmware, or try its proprietary "
        "kernel modules, and reboot.",
    ): ["Cannot initialize GSP firmware"],
}

MESSAGES: Catalogue = {
    XID: [
        "Xid ({PCI:|}{pci}): {number}",
        "Xid (PCI:{pci} GPU-I:…): {number}",
        "GPU {pci}: RmInitAdapter failed",
        "RmInitAdapter failed",
        "GPU {at |}{pci}{: GPU|} has fallen off the bus",
    ],
    **COMPLAINTS,
    Failure(Code.GPU_FAULT, "the driver cannot start or reach the card"): [
        "rm_init_adapter failed",
        "NV_ERR_GPU_IS_LOST",
        "SXid (PCI:{pci}): {number}, Fatal",
        "NVRM: Can't find an IRQ for your NVIDIA card",
        "Failed to initialize the NVIDIA GPU at",
        "GPU has fallen off the bus",
        "fallen off the bus and is not responding to commands",
        "GPU does not have the necessary power cables connected",
    ],
    Failure(
        Code.DRIVER_NOT_LOADED,
        "Linux refuses the driver's module, since Secure Boot finds no trusted signature",
        advice="Have an admin enrol the module's key with `mokutil --import`, or install the "
        "distribution's signed driver, and reboot.",
    ): [
        "could not insert '{module}': {Key was rejected by service|Required key not available}",
        "nvidia.ko: {Key was rejected by service|Required key not available}",
    ],
    Failure(
        Code.DRIVER_NOT_LOADED,
        "the driver's module is not installed for the running Linux kernel, or does not load",
        related=_NO_CARD,
    ): [
        "Module {module} not found",
        "could not insert '{module}'",
        "Error inserting {module}",
        "Failed to {find|insert} module '{module}'",
        "nvidia: {disagrees about version of symbol|version magic|Unknown symbol}",
        "NVIDIA: Failed to {load|initialize} the NVIDIA kernel module",
    ],
    Failure(
        Code.DRIVER_NOT_LOADED, "the driver's module gave up on the card", detail=Detail.WRAPPER
    ): ["The NVIDIA probe routine failed for", "None of the NVIDIA devices were initialized"],
    Failure(Code.NO_GPU_HARDWARE, "the driver found no NVIDIA card"): [
        "NVRM: No NVIDIA {GPU|graphics adapter} found"
    ],
    Failure(
        Code.DRIVER_VERSION_MISMATCH,
        "a library of driver {version} does not match the version of the running driver",
    ): [
        "NVRM: API mismatch: the client has the version {version}",
        "NVRM: API mismatch: the client … has the version {version}",
    ],
    Context("The loaded module is {version}", related=(Code.DRIVER_VERSION_MISMATCH,)): [
        "this kernel module has the version {version}"
    ],
    Failure(
        Code.UVM_UNAVAILABLE,
        "the nvidia-uvm module or its device is missing",
        related=causes.NO_MACHINE,
    ): [
        "Module {uvm} not found",
        "could not insert '{uvm}'",
        "Failed to {find|insert|load} module '{uvm}'",
        "nvidia_uvm: Unknown symbol",
        "{lstat|stat|open} /dev/nvidia-uvm: no such file or directory",
        "dev/nvidia-uvm': {No such file or directory|no such device}",
        "dev/nvidia-uvm', O_RDWR{|, O_CLOEXEC| O_CLOEXEC}) = -1 {ENOENT|ENXIO|ENODEV}",
    ],
    Hint(Code.DRIVER_NEEDS_RESET, "CUDA fails on a machine that has been suspended"): [
        "PM: suspend {exit|entry}",
        "Waking up from system sleep state",
        "nvidia-resume.service",
    ],
    Hint(Code.FABRIC_NOT_READY, "the fabric manager did not start"): [
        "Failed to start {NVIDIA fabric manager|nvidia-fabricmanager}",
        "fabric manager NVIDIA GPU driver interface version {version} don't match",
        "nvidia-fabricmanager.service: Failed",
    ],
    Failure(Code.SELINUX_DENIED, "SELinux refused access to /dev/{node}"): [
        _DENIAL,
        "SELinux is preventing … chr_file {/dev/|}{node}",
    ],
    Noise("was only logged, since SELinux is permissive"): [_DENIAL + "{permissive}"],
    Hint(Code.SELINUX_DENIED, "the devices are refused, and SELinux is enforcing"): [
        "getenforce Enforcing",
        "Current mode: enforcing",
        "Enforcing Mode Enforcing",
    ],
    Failure(
        Code.CONTAINER_WITHOUT_GPU,
        "the container engine is not set up to hand out GPUs",
        advice="Have an admin install the NVIDIA Container Toolkit on the host. Docker then needs "
        "`nvidia-ctk runtime configure` and a restart, and Podman `nvidia-ctk cdi generate`.",
    ): [
        "could not select device driver '{|nvidia}' with capabilities",
        "{unknown or invalid runtime name:|Unknown runtime specified} nvidia",
        "unresolvable CDI devices",
        "stat nvidia.com/gpu=… no such file or directory",
        "failed to discover GPU vendor from CDI",
        "no runtime for 'nvidia' is configured",
        "nvidia-container-{runtime-hook|runtime|toolkit}': executable file not found",
    ],
    Failure(Code.CONTAINER_WITHOUT_GPU, "the container was started without NVIDIA's driver"): [
        "The NVIDIA Driver was not detected. GPU functionality will not be available",
        "No supported GPU(s) detected to run this container",
        "Could not find any nv {files|libraries} on this host",
        "WSL environment detected but no adapters were found",
    ],
    Failure(
        Code.CONTAINER_WITHOUT_GPU,
        "Kubernetes has no GPU to give this pod",
        advice="Wait for a free GPU, or ask the admin whether NVIDIA's device plugin is running.",
    ): ["Insufficient nvidia.com/gpu"],
    Hint(Code.CONTAINER_WITHOUT_GPU, "the container is set up to get no GPU"): [
        "NVIDIA_VISIBLE_DEVICES=none"
    ],
    Hint(
        Code.CONTAINER_WITHOUT_GPU,
        "the container was started without asking for a GPU",
        after=r"(?<!nvidia-)\Z",
    ): ["{docker|podman} run{without_gpus}"],
    Hint(Code.JOB_WITHOUT_GPU, "Slurm granted this job no GPU"): [
        "SLURM_{JOB_GPUS|GPUS_ON_NODE}={mask}"
    ],
    Hint(
        Code.CONTAINER_WITHOUT_GPU,
        "the container has nvidia-smi but not CUDA's driver library",
        advice="Start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
    ): ["NVIDIA_DRIVER_CAPABILITIES=utility{end}"],
    Failure(Code.DRIVER_TOO_OLD, "the host's driver is too old for an image of CUDA {version}"): [
        "unsatisfied condition: cuda>={version}"
    ],
    Failure(Code.DRIVER_TOO_OLD, "the host's driver is too old for this image"): [
        "This container was built for NVIDIA Driver Release … compatibility mode is UNAVAILABLE"
    ],
    Unexplained(
        "NVIDIA's container hook failed",
        detail=Detail.WRAPPER,
        related=(Code.DRIVER_NOT_LOADED, Code.DRIVER_VERSION_MISMATCH, Code.GPU_FAULT),
        advice="Make nvidia-smi work on the host first. Rootless Podman with the hook also needs "
        "`no-cgroups = true`, which CDI does not.",
    ): [
        "nvidia-container-cli: {initialization|container|device|mount|detection|ldcache} error",
        "error executing hook '/usr/bin/nvidia-container-{toolkit|runtime-hook}",
    ],
    Failure(Code.JOB_WITHOUT_GPU, "the scheduler granted this job no GPU"): [
        "CUDA_VISIBLE_DEVICES{=|: |'] = }NoDevFiles",
        "Invalid generic resource (gres) specification",
    ],
    Context(
        "This ran under Slurm, where a job sees only the GPUs that it asked for (--gres=gpu:1)",
        related=(
            Code.UNEXPLAINED,
            Code.DEVICE_PERMISSION,
            Code.DRIVER_NOT_LOADED,
            Code.DEVICES_HIDDEN,
        ),
    ): ["SLURM_JOB_ID", "srun: job", "salloc: Granted job allocation", "slurmstepd:"],
}
