"""The forms in which programs print a CUDA or NVML status, and what each status means."""

from ...model.codes import Code
from ...probe.vendors.nvidia.statuses import CUDA
from ...probe.vendors.vendor import Status
from ..message import Catalogue, Detail, Failure, Message, Noise, Record, Unexplained
from . import causes

_RESTART = "Restart the kernel, since CUDA stays unusable in a process after such an error."
BUG_IN_KERNEL = (
    "This is a fault in the code that ran on the GPU, often an index or a label out of range. "
    f"{_RESTART} Run the same step on the CPU, or with CUDA_LAUNCH_BLOCKING=1, to find the line."
)
_KERNEL_FAULTS = """
    Contained IllegalAddress Assert HardwareStackError IllegalInstruction MisalignedAddress
    InvalidAddressSpace InvalidPc LaunchFailure
"""
_UNANSWERED = """
    NOT_SUPPORTED ALREADY_INITIALIZED NOT_FOUND INSUFFICIENT_SIZE NO_DATA VGPU_ECC_NOT_SUPPORTED
    FREQ_NOT_SUPPORTED DEPRECATED RESET_TYPE_NOT_SUPPORTED
"""

# By a status's first name, or by what the vendor's record makes of it. The first that fits counts.
Meanings = dict[tuple[str | Status, ...], Message]
CUDA_MEANINGS: Meanings = {
    (Status.OUT_OF_MEMORY,): Failure(
        Code.GPU_BUSY, "the GPU has no free memory", related=(Code.GPU_FAULT,), is_programs_own=True
    ),
    (Status.NOT_INITIALIZED,): Unexplained(
        "CUDA is not initialised in this process",
        related=causes.DRIVER_WONT_START,
        advice="If this is a worker process, it was forked after CUDA had started: use the 'spawn' "
        "start method, or num_workers=0.",
    ),
    ("CudartUnloading", "NotReady", "PeerAccessAlreadyEnabled"): Noise(
        "is a passing state, not a fault"
    ),
    (Status.STUB,): Failure(
        Code.DRIVER_STUB, "the CUDA toolkit's stand-in was loaded, not NVIDIA's driver"
    ),
    ("InsufficientDriver",): Failure(
        Code.DRIVER_TOO_OLD,
        "the driver is too old for this CUDA runtime, or libcuda.so.1 was not found at all",
        detail=Detail.WRAPPER,
        related=(*causes.NO_MACHINE, Code.DRIVER_STUB, Code.LIBRARY_MISSING),
    ),
    ("CallRequiresNewerDriver", "UnsupportedPtxVersion"): Failure(
        Code.DRIVER_TOO_OLD, "the driver is older than the CUDA that built this code"
    ),
    (Status.UNAVAILABLE, "DeviceAlreadyInUse"): Failure(
        Code.GPU_BUSY,
        "the GPU is busy or unavailable, as when another process holds it exclusively",
        related=(Code.GPU_FAULT, Code.DRIVER_NEEDS_RESET, Code.MIG_MISCONFIGURED),
    ),
    (
        "InvalidDeviceFunction",
        "InvalidKernelImage",
        "NoKernelImageForDevice",
        "InvalidSource",
    ): Failure(Code.GPU_ARCHITECTURE_UNSUPPORTED, "the build has no code for this GPU: {text}"),
    ("InvalidDevice",): Unexplained(
        "the program asked for a GPU that this process does not have",
        related=(Code.DEVICES_MASKED, Code.JOB_WITHOUT_GPU, Code.GPU_FAULT),
        advice="CUDA numbers the visible GPUs from 0, whatever their numbers in nvidia-smi. With "
        "one GPU granted, use device 0.",
    ),
    (Status.NO_DEVICE,): Unexplained("CUDA found no GPU", related=causes.NO_DEVICE),
    ("DeviceNotLicensed",): Unexplained(
        "the virtual GPU has no licence",
        advice="Show the admin the licence status in `nvidia-smi -q`.",
    ),
    (Status.HARDWARE_ERROR,): Failure(Code.GPU_FAULT, "the card reported a hardware error: {text}"),
    ("InvalidPtx",): Unexplained(
        "the driver could not compile the program for this GPU",
        related=(Code.GPU_ARCHITECTURE_UNSUPPORTED, Code.DRIVER_TOO_OLD),
    ),
    ("JitCompilerNotFound",): Failure(
        Code.LIBRARY_MISSING, "the driver's libnvidia-ptxjitcompiler.so.1 did not load"
    ),
    ("SharedObjectSymbolNotFound", "SharedObjectInitFailed"): Failure(
        Code.LIBRARY_MISSING,
        "the driver's library, libcuda.so.1, did not load",
        detail=Detail.WRAPPER,
        related=causes.NO_MACHINE,
    ),
    (Status.SYSTEM_CALL_FAILED, "NotPermitted", "NotSupported"): Unexplained(
        "the system refused CUDA: {text}",
        related=(*causes.NO_ACCESS, Code.UVM_UNAVAILABLE, Code.DEVICES_HIDDEN),
    ),
    (Status.SYMBOL_NOT_FOUND,): Unexplained(
        "CUDA did not find a symbol that it needs",
        related=(Code.DRIVER_VERSION_MISMATCH, Code.GPU_ARCHITECTURE_UNSUPPORTED),
        advice="In a container under WSL2, upgrade Docker Desktop or the NVIDIA Container Toolkit: "
        "older ones leave out a library of driver 555 and later.",
    ),
    tuple(_KERNEL_FAULTS.split()): Unexplained(
        "the program failed on the GPU: {text}",
        related=(Code.GPU_FAULT, Code.DRIVER_NEEDS_RESET),
        advice=BUG_IN_KERNEL,
        is_programs_own=True,
    ),
    ("LaunchTimeout",): Unexplained(
        "the display's watchdog ended a long computation",
        related=(Code.GPU_FAULT,),
        advice=f"Use smaller batches, or a GPU that drives no display. {_RESTART}",
    ),
    (Status.FABRIC_NOT_READY,): Failure(
        Code.FABRIC_NOT_READY, "CUDA is waiting for the NVSwitch fabric manager"
    ),
    (Status.MISMATCH,): Failure(
        Code.DRIVER_VERSION_MISMATCH, "libcuda and the driver's module do not match"
    ),
    (Status.COMPAT_REFUSED,): Failure(
        Code.DRIVER_VERSION_MISMATCH,
        "libcuda is newer than the driver's module, which this card does not allow",
    ),
    (Status.SHARING_REFUSED,): Failure(
        Code.GPU_BUSY,
        "the MPS server does not serve this process: {text}",
        advice="Check that nvidia-cuda-mps-control runs, and that the kernel has the same "
        "CUDA_MPS_PIPE_DIRECTORY. The MPS server takes one user at a time, and may be stuck.",
    ),
    (Status.UNKNOWN_ERROR,): Unexplained(
        "CUDA failed with its 'unknown error'", related=causes.DRIVER_WONT_START
    ),
    tuple(Status): Unexplained(
        "a CUDA call failed: {text}",
        related=(Code.GPU_FAULT,),
        advice="The GPU was reached, and refused one call. Look at the arguments of the last call "
        "in the traceback. With CUDA_LAUNCH_BLOCKING=1 the traceback ends at the right one.",
    ),
}
NVML_MEANINGS: Meanings = {
    tuple(_UNANSWERED.split()): Noise("is a query that this card does not answer"),
    ("NO_PERMISSION",): Failure(
        Code.DEVICE_PERMISSION,
        "this user may not open the GPU's devices",
        related=(Code.SELINUX_DENIED, Code.JOB_WITHOUT_GPU),
    ),
    (Status.CARD_LOST, "INSUFFICIENT_POWER", "IRQ_ISSUE", "CORRUPTED_INFOROM"): Failure(
        Code.GPU_FAULT, "the driver cannot use the card: {text}"
    ),
    ("DRIVER_NOT_LOADED",): Failure(
        Code.DRIVER_NOT_LOADED,
        "the driver's module is not loaded",
        related=(Code.DRIVER_STUB, Code.CONTAINER_WITHOUT_GPU, Code.NO_GPU_HARDWARE),
    ),
    ("LIBRARY_NOT_FOUND",): Failure(
        Code.LIBRARY_MISSING,
        "the driver's library libnvidia-ml.so.1 did not load",
        related=causes.NO_MACHINE,
    ),
    ("FUNCTION_NOT_FOUND", "ARGUMENT_VERSION_MISMATCH"): Failure(
        Code.DRIVER_TOO_OLD, "the driver lacks an NVML function that was asked for"
    ),
    (Status.CARD_NEEDS_RESET,): Failure(
        Code.DRIVER_NEEDS_RESET,
        "the GPU must be reset",
        related=(Code.GPU_FAULT,),
        advice="Have an admin end every program on the GPU and run `nvidia-smi --gpu-reset`, or "
        "reboot.",
    ),
    ("OPERATING_SYSTEM",): Failure(
        Code.DEVICE_ACCESS_REVOKED,
        "the operating system blocks access to the GPU",
        related=(Code.JOB_WITHOUT_GPU, Code.CONTAINER_WITHOUT_GPU, Code.SELINUX_DENIED),
        advice="Ask the scheduler for a GPU, or start the container with one, since a cgroup "
        "refuses the devices. Under WSL2, update Windows and its NVIDIA driver, then run `wsl "
        "--shutdown`.",
    ),
    (Status.MISMATCH,): Failure(
        Code.DRIVER_VERSION_MISMATCH, "the driver's libraries and its module do not match"
    ),
    ("IN_USE",): Failure(Code.GPU_BUSY, "another process is using the GPU"),
    ("UNKNOWN",): Failure(
        Code.DEVICE_ACCESS_REVOKED,
        "nvidia-smi's library, NVML, cannot reach the GPUs, as in a container that has lost its "
        "access",
        related=(
            Code.GPU_FAULT,
            Code.SELINUX_DENIED,
            Code.JOB_WITHOUT_GPU,
            Code.DRIVER_VERSION_MISMATCH,
        ),
    ),
    tuple(Status): Unexplained(
        "an NVML call failed: {text}", detail=Detail.WRAPPER, related=causes.BAD_DRIVER
    ),
}

# These texts mean CUDA wherever they stand. Others, such as "out of memory", need a wrapper.
_UNMISTAKABLE = """
    StubLibrary InsufficientDriver CallRequiresNewerDriver DevicesUnavailable InvalidDeviceFunction
    NoDevice InvalidDevice DeviceNotLicensed InvalidKernelImage NoKernelImageForDevice
    ECCUncorrectable InvalidPtx NvlinkUncorrectable JitCompilerNotFound UnsupportedPtxVersion
    IllegalAddress LaunchTimeout Assert IllegalInstruction LaunchFailure SystemDriverMismatch
    CompatNotSupportedOnDevice MpsConnectionFailed
"""
_TEXTS = {code.names[0]: code.texts for code in CUDA.values()}
_PLAIN = [text for name in _UNMISTAKABLE.split() for text in _TEXTS[name]]
_WITH_A_NUMBER = ("OperatingSystem", "SymbolNotFound", "NotSupported", "SystemNotReady")
CUDA_STATUS = Record()
_FAILED = r"[\w ().:]{0,70}?(?i:error(?:_t)?|fail\w+|returned|status)"
WRAPPED_CUDA_STATUS = Record(
    # The first part is only a quick way out.
    after=r"\A(?=.*(?:[cC][uU]|->|an error)).*?"
    rf"(?:cuda{_FAILED}|CUDA{_FAILED}|Cuda{_FAILED}|cuInit{_FAILED}|an error\? Error"
    r"|code: \d+, reason|C(?:uda|UDA) (?:Runtime|Driver)|\bcu[A-Z]\w+ failed"
    r"|(?i:failed to|unable to|could not)[\w ]{0,30} CUDA"
    r"""|->(?<!.->)|cudaSuccess \(\d+ vs\.|\.cuh?)[\s\d:=()\[\]'",>-]{1,14}\Z"""
)
NVML_STATUS = Record()
MESSAGES: Catalogue = {
    CUDA_STATUS: [
        "{cuda_name}",
        *_PLAIN,
        *(
            f"Error {n}: {code.texts[0]}"
            for n, code in CUDA.items()
            if code.names[0] in _WITH_A_NUMBER
        ),
        "{CUDA error|CUDA error code|CUDA failure|failed to initialize CUDA}{status}",
        "CUDA initialization failure with error{status}",
        "cuInit{|(0)} {failed|returned|error|err|failed with error}{status}",
        "cudaGetDeviceCount{|()} {failed|returned}{status}",
        "failed call to cuInit: {|INTERNAL: CUDA error: Failed call to cuInit: }"
        "UNKNOWN ERROR ({number})",
    ],
    WRAPPED_CUDA_STATUS: [
        *(text for code in CUDA.values() for text in code.texts if text not in _PLAIN)
    ],
    NVML_STATUS: [
        "{nvml_name}",
        "{Failed to initialize NVML|NVML error|nvmlInit failed}: {nvml_text}",
        "{Failed to initialize NVML|nvmlInit_v2 err|nvmlInit err}: {number}",
        "Driver/library version mismatch",
        "GPU access blocked by the operating system",
        "GPU requires reset",
        "NVML Shared Library Not Found",
    ],
}
