"""The Linux kernel, modprobe, SELinux, container tools and schedulers."""

from ...model.codes import Code
from ..message import Detail, Message
from . import causes

XID = Message(
    Code.HARMLESS,
    "",
    [
        "Xid ({PCI:|}{pci}): {number}",
        "Xid (PCI:{pci} GPU-I:…): {number}",
        "GPU {pci}: RmInitAdapter failed",
        "RmInitAdapter failed",
        "GPU {at |}{pci}{: GPU|} has fallen off the bus",
    ],
    role="lookup",
)
_NO_CARD = (Code.NO_GPU_HARDWARE, Code.GPU_FAULT)
# SELinux in permissive mode logs the same denial and enforces nothing.
_DENIAL = "avc: denied … {path='/dev/|name='}{node}'"

MESSAGES = (
    XID,
    Message(
        Code.GPU_FAULT,
        "the driver cannot start or reach the card",
        [
            "rm_init_adapter failed",
            "NV_ERR_GPU_IS_LOST",
            "SXid (PCI:{pci}): {number}, Fatal",
            "NVRM: Can't find an IRQ for your NVIDIA card",
            "Failed to initialize the NVIDIA GPU at",
            "GPU has fallen off the bus",
            "fallen off the bus and is not responding to commands",
            "NVRM: This PCI I/O region assigned to your NVIDIA device is invalid",
            "GPU does not have the necessary power cables connected",
        ],
    ),
    Message(
        Code.DRIVER_NOT_LOADED,
        "the kernel refuses the driver's module, since Secure Boot finds no trusted signature",
        [
            "could not insert '{module}': {Key was rejected by service|Required key not available}",
            "nvidia.ko: {Key was rejected by service|Required key not available}",
        ],
        advice="An admin must enrol the module's key with `mokutil --import`, or install the "
        "distribution's signed driver, and reboot.",
    ),
    Message(
        Code.DRIVER_NOT_LOADED,
        "the driver's module is not installed for the running kernel, or does not load into it",
        [
            "Module {module} not found",
            "could not insert '{module}'",
            "Failed to {find|insert} module '{module}'",
            "nvidia: {disagrees about version of symbol|version magic|Unknown symbol}",
            "NVIDIA: Failed to {load|initialize} the NVIDIA kernel module",
        ],
        related=_NO_CARD,
    ),
    Message(
        Code.DRIVER_NOT_LOADED,
        "the driver's module gave up on the card",
        ["The NVIDIA probe routine failed for", "None of the NVIDIA devices were initialized"],
        detail=Detail.WRAPPER,
    ),
    Message(
        Code.DRIVER_NOT_LOADED,
        "another driver, such as nouveau or vfio-pci, holds the card",
        [
            "The NVIDIA probe routine was not called for {number} device(s)",
            "GPU {pci} is already bound to {nouveau|vfio-pci}",
            "The Nouveau kernel driver is currently in use",
        ],
        advice="An admin must blacklist that driver, rebuild the initramfs, and reboot.",
    ),
    Message(
        Code.DRIVER_NOT_LOADED,
        "the installed driver does not support this card",
        [
            "is not supported by the NVIDIA {version} driver release",
            "NVRM: installed in this system is not supported by",
            "NVRM: supported through the NVIDIA {number}.xx Legacy drivers",
            "requires use of the NVIDIA open kernel modules",
            "is not supported by open nvidia.ko",
        ],
        advice="An admin must install the driver branch for this card. The newest cards need the "
        "open kernel module, and those before Turing the proprietary one.",
    ),
    Message(
        Code.NO_GPU_HARDWARE,
        "the driver found no NVIDIA card",
        ["NVRM: No NVIDIA {GPU|graphics adapter} found"],
    ),
    Message(
        Code.DRIVER_VERSION_MISMATCH,
        "a library of driver {version} met a module of another version",
        [
            "NVRM: API mismatch: the client has the version {version}",
            "NVRM: API mismatch: the client … has the version {version}",
        ],
    ),
    Message(
        Code.DRIVER_VERSION_MISMATCH,
        "The loaded module is {version}",
        ["this kernel module has the version {version}"],
        role="context",
        related=(Code.DRIVER_VERSION_MISMATCH,),
    ),
    Message(
        Code.UVM_UNAVAILABLE,
        "the nvidia-uvm module or its device is missing",
        [
            "Module {uvm} not found",
            "could not insert '{uvm}'",
            "Failed to {find|insert|load} module '{uvm}'",
            "nvidia_uvm: Unknown symbol",
            "{lstat|stat|open} /dev/nvidia-uvm: no such file or directory",
            "dev/nvidia-uvm': {No such file or directory|no such device}",
            "dev/nvidia-uvm', O_RDWR{|, O_CLOEXEC| O_CLOEXEC}) = -1 {ENOENT|ENXIO|ENODEV}",
        ],
        related=causes.NO_MACHINE,
    ),
    Message(
        Code.DRIVER_NEEDS_RESET,
        "CUDA fails on a machine that has been suspended",
        ["PM: suspend {exit|entry}", "Waking up from system sleep state", "nvidia-resume.service"],
        role="hint",
    ),
    Message(
        Code.FABRIC_NOT_READY,
        "the fabric manager did not start",
        [
            "Failed to start {NVIDIA fabric manager|nvidia-fabricmanager}",
            "fabric manager NVIDIA GPU driver interface version {version} don't match",
            "nvidia-fabricmanager.service: Failed",
        ],
        role="hint",
    ),
    Message(
        Code.SELINUX_DENIED,
        "SELinux refused access to /dev/{node}",
        [
            _DENIAL,
            "SELinux is preventing … chr_file {/dev/|}{node}",
        ],
    ),
    Message(
        Code.HARMLESS,
        "was only logged, since SELinux is permissive",
        [_DENIAL + "{permissive}"],
        role="noise",
    ),
    Message(
        Code.SELINUX_DENIED,
        "the devices are refused, and SELinux is enforcing",
        ["getenforce Enforcing", "Current mode: enforcing", "Enforcing Mode Enforcing"],
        role="hint",
    ),
    Message(
        Code.CONTAINER_WITHOUT_GPU,
        "the container engine is not set up to hand out GPUs",
        [
            "could not select device driver '{|nvidia}' with capabilities",
            "{unknown or invalid runtime name:|Unknown runtime specified} nvidia",
            "unresolvable CDI devices",
            "stat nvidia.com/gpu=… no such file or directory",
            "failed to discover GPU vendor from CDI",
            "no runtime for 'nvidia' is configured",
            "nvidia-container-{runtime-hook|runtime|toolkit}': executable file not found",
        ],
        advice="An admin must install the NVIDIA Container Toolkit on the host. Docker then needs "
        "`nvidia-ctk runtime configure` and a restart, and Podman `nvidia-ctk cdi generate`.",
    ),
    Message(
        Code.CONTAINER_WITHOUT_GPU,
        "the container was started without NVIDIA's driver",
        [
            "The NVIDIA Driver was not detected. GPU functionality will not be available",
            "No supported GPU(s) detected to run this container",
            "Could not find any nv {files|libraries} on this host",
            "WSL environment detected but no adapters were found",
        ],
    ),
    Message(
        Code.CONTAINER_WITHOUT_GPU,
        "Kubernetes has no GPU to give this pod",
        ["Insufficient nvidia.com/gpu"],
        advice="Wait for a free GPU, or ask the admin whether NVIDIA's device plugin is running.",
    ),
    Message(
        Code.CONTAINER_WITHOUT_GPU,
        "the container is set up to get no GPU",
        ["NVIDIA_VISIBLE_DEVICES=none"],
        role="hint",
    ),
    Message(
        Code.CONTAINER_WITHOUT_GPU,
        "the container was started without asking for a GPU",
        ["{docker|podman} run{without_gpus}"],
        role="hint",
        after=r"(?<!nvidia-)\Z",
    ),
    Message(
        Code.JOB_WITHOUT_GPU,
        "Slurm granted this job no GPU",
        ["SLURM_{JOB_GPUS|GPUS_ON_NODE}={mask}"],
        role="hint",
    ),
    Message(
        Code.CONTAINER_WITHOUT_GPU,
        "the container has nvidia-smi but not CUDA's driver library",
        ["NVIDIA_DRIVER_CAPABILITIES=utility{end}"],
        role="hint",
        advice="Start it with NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
    ),
    Message(
        Code.DRIVER_TOO_OLD,
        "the host's driver is too old for an image of CUDA {version}",
        ["unsatisfied condition: cuda>={version}"],
    ),
    Message(
        Code.DRIVER_TOO_OLD,
        "the host's driver is too old for this image",
        ["This container was built for NVIDIA Driver Release … compatibility mode is UNAVAILABLE"],
    ),
    Message(
        Code.UNEXPLAINED,
        "NVIDIA's container hook failed",
        [
            "nvidia-container-cli: {initialization|container|device|mount|detection|ldcache} error",
            "error executing hook '/usr/bin/nvidia-container-{toolkit|runtime-hook}",
        ],
        detail=Detail.WRAPPER,
        related=(Code.DRIVER_NOT_LOADED, Code.DRIVER_VERSION_MISMATCH, Code.GPU_FAULT),
        advice="Make nvidia-smi work on the host first. Rootless Podman with the hook also needs "
        "`no-cgroups = true`, which CDI does not.",
    ),
    Message(
        Code.JOB_WITHOUT_GPU,
        "the scheduler granted this job no GPU",
        [
            "CUDA_VISIBLE_DEVICES{=|: |'] = }NoDevFiles",
            "Invalid generic resource (gres) specification",
        ],
    ),
    Message(
        Code.JOB_WITHOUT_GPU,
        "This ran under Slurm, where a job sees only the GPUs that it asked for (--gres=gpu:1)",
        ["SLURM_JOB_ID", "srun: job", "salloc: Granted job allocation", "slurmstepd:"],
        role="context",
        related=(
            Code.UNEXPLAINED,
            Code.DEVICE_PERMISSION,
            Code.DRIVER_NOT_LOADED,
            Code.DEVICES_HIDDEN,
        ),
    ),
)
