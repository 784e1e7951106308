"""The forms in which programs print a CUDA or NVML status, and what each status means."""

from ...model.codes import Code
from ..message import Detail, Message
from . import causes
from .status_codes import CUDA, CUDA_TEXTS

_RESTART = "Restart the kernel, since CUDA stays unusable in a process after such an error."
BUG_IN_KERNEL = (
    "This is a fault in the code that ran on the GPU, often an index or a label out of range. "
    f"{_RESTART} Run the same step on the CPU, or with CUDA_LAUNCH_BLOCKING=1, to find the line."
)
_BAD_CALL = Message(
    Code.UNEXPLAINED,
    "a CUDA call failed: {text}",
    related=(Code.GPU_FAULT,),
    advice="The GPU was reached, and refused one call. Look at the arguments of the last call in "
    "the traceback. With CUDA_LAUNCH_BLOCKING=1 the traceback ends at the right one.",
)
_NVML_REFUSAL = Message(
    Code.UNEXPLAINED,
    "an NVML call failed: {text}",
    detail=Detail.WRAPPER,
    related=causes.BAD_DRIVER,
)

CUDA_MEANINGS = {
    (2,): Message(Code.GPU_BUSY, "the GPU has no free memory", related=(Code.GPU_FAULT,)),
    (3,): Message(
        Code.UNEXPLAINED,
        "CUDA is not initialised in this process",
        related=causes.DRIVER_WONT_START,
        advice="If this is a worker process, it was forked after CUDA had started: use the 'spawn' "
        "start method, or num_workers=0.",
    ),
    (4, 600, 704): Message(Code.HARMLESS, "is a passing state, not a fault", role="noise"),
    (34,): Message(Code.DRIVER_STUB, "the toolkit's stand-in was loaded, not NVIDIA's driver"),
    (35,): Message(
        Code.DRIVER_TOO_OLD,
        "the driver is too old for this CUDA runtime, or libcuda.so.1 was not found at all",
        detail=Detail.WRAPPER,
        related=(*causes.NO_MACHINE, Code.DRIVER_STUB, Code.LIBRARY_MISSING),
    ),
    (36, 222): Message(
        Code.DRIVER_TOO_OLD, "the driver is older than the CUDA that built this code"
    ),
    (46, 216): Message(
        Code.GPU_BUSY,
        "the GPU is busy or unavailable, as when another process holds it exclusively",
        related=(Code.GPU_FAULT, Code.DRIVER_NEEDS_RESET, Code.MIG_MISCONFIGURED),
    ),
    (98, 200, 209, 300): Message(
        Code.GPU_ARCHITECTURE_UNSUPPORTED, "the build has no code for this GPU: {text}"
    ),
    (100,): Message(Code.UNEXPLAINED, "CUDA found no GPU", related=causes.NO_DEVICE),
    (101,): Message(
        Code.UNEXPLAINED,
        "the program asked for a GPU that this process does not have",
        related=(Code.DEVICES_MASKED, Code.JOB_WITHOUT_GPU, Code.GPU_FAULT),
        advice="CUDA numbers the visible GPUs from 0, whatever their numbers in nvidia-smi. With "
        "one GPU granted, use device 0.",
    ),
    (102,): Message(
        Code.UNEXPLAINED,
        "the virtual GPU has no licence",
        advice="Show the admin the licence status in `nvidia-smi -q`.",
    ),
    (214, 220): Message(Code.GPU_FAULT, "the card reported a hardware error: {text}"),
    (218,): Message(
        Code.UNEXPLAINED,
        "the driver could not compile the program for this GPU",
        related=(Code.GPU_ARCHITECTURE_UNSUPPORTED, Code.DRIVER_TOO_OLD),
    ),
    (221,): Message(
        Code.LIBRARY_MISSING, "the driver's libnvidia-ptxjitcompiler.so.1 did not load"
    ),
    (302, 303): Message(
        Code.LIBRARY_MISSING,
        "the driver's library, libcuda.so.1, did not load",
        detail=Detail.WRAPPER,
        related=causes.NO_MACHINE,
    ),
    (304, 800, 801): Message(
        Code.UNEXPLAINED,
        "the system refused CUDA: {text}",
        related=(*causes.NO_ACCESS, Code.UVM_UNAVAILABLE, Code.DEVICES_HIDDEN),
    ),
    (500,): Message(
        Code.UNEXPLAINED,
        "CUDA did not find a symbol that it needs",
        related=(Code.DRIVER_VERSION_MISMATCH, Code.GPU_ARCHITECTURE_UNSUPPORTED),
        advice="In a container under WSL2, upgrade Docker Desktop or the NVIDIA Container Toolkit: "
        "older ones leave out a library of driver 555 and later.",
    ),
    (226, 700, 710, 714, 715, 716, 717, 718, 719): Message(
        Code.UNEXPLAINED,
        "the program failed on the GPU: {text}",
        related=(Code.GPU_FAULT, Code.DRIVER_NEEDS_RESET),
        advice=BUG_IN_KERNEL,
    ),
    (702,): Message(
        Code.UNEXPLAINED,
        "the display's watchdog ended a long computation",
        related=(Code.GPU_FAULT,),
        advice=f"Use smaller batches, or a GPU that drives no display. {_RESTART}",
    ),
    (802,): Message(Code.FABRIC_NOT_READY, "CUDA is waiting for the NVSwitch fabric manager"),
    (803,): Message(Code.DRIVER_VERSION_MISMATCH, "libcuda and the driver's module do not match"),
    (804,): Message(
        Code.DRIVER_VERSION_MISMATCH,
        "libcuda is newer than the driver's module, which this card does not allow",
    ),
    (805, 806, 807, 808, 809, 810): Message(
        Code.UNEXPLAINED,
        "the MPS server does not serve this process: {text}",
        related=(Code.GPU_BUSY,),
        advice="Check that nvidia-cuda-mps-control runs for this user, and that the kernel has "
        "its CUDA_MPS_PIPE_DIRECTORY.",
    ),
    (999,): Message(
        Code.UNEXPLAINED, "CUDA failed with its 'unknown error'", related=causes.DRIVER_WONT_START
    ),
    tuple(CUDA): _BAD_CALL,
}
NVML_MEANINGS = {
    (3, 5, 6, 7, 21, 22, 24, 26, 30): Message(
        Code.HARMLESS, "is a query that this card does not answer", role="noise"
    ),
    (4,): Message(
        Code.DEVICE_PERMISSION,
        "this user may not open the GPU's devices",
        related=(Code.SELINUX_DENIED, Code.JOB_WITHOUT_GPU),
    ),
    (8, 11, 14, 15): Message(Code.GPU_FAULT, "the driver cannot use the card: {text}"),
    (9,): Message(
        Code.DRIVER_NOT_LOADED,
        "the driver's module is not loaded",
        related=(Code.DRIVER_STUB, Code.CONTAINER_WITHOUT_GPU, Code.NO_GPU_HARDWARE),
    ),
    (12,): Message(
        Code.LIBRARY_MISSING,
        "the driver's library libnvidia-ml.so.1 did not load",
        related=causes.NO_MACHINE,
    ),
    (13, 25): Message(Code.DRIVER_TOO_OLD, "the driver lacks an NVML function that was asked for"),
    (16,): Message(
        Code.DRIVER_NEEDS_RESET,
        "the GPU must be reset",
        related=(Code.GPU_FAULT,),
        advice="An admin must end its programs and run `nvidia-smi --gpu-reset`, or reboot.",
    ),
    (17,): Message(
        Code.DEVICE_ACCESS_REVOKED,
        "the operating system blocks access to the GPU",
        related=(Code.JOB_WITHOUT_GPU, Code.CONTAINER_WITHOUT_GPU, Code.SELINUX_DENIED),
        advice="A cgroup refuses the devices: ask the scheduler or the container for a GPU. Under "
        "WSL2, update Windows and its NVIDIA driver, then run `wsl --shutdown`.",
    ),
    (18,): Message(
        Code.DRIVER_VERSION_MISMATCH, "the driver's libraries and its module do not match"
    ),
    (19,): Message(Code.GPU_BUSY, "another process is using the GPU"),
    (999,): Message(
        Code.DEVICE_ACCESS_REVOKED,
        "NVML cannot reach the devices, as in a container that lost its access to them",
        related=(
            Code.GPU_FAULT,
            Code.SELINUX_DENIED,
            Code.JOB_WITHOUT_GPU,
            Code.DRIVER_VERSION_MISMATCH,
        ),
    ),
    tuple(range(1000)): _NVML_REFUSAL,
}

# These texts mean CUDA wherever they stand. Others, such as "out of memory", need a wrapper.
_UNMISTAKABLE = {34, 35, 36, 46, 98, 100, 101, 102, 200, 209, 214, 218, 220, 221, 222, 700, 702}
_UNMISTAKABLE |= {710, 715, 719, 803, 804, 805}
CUDA_STATUS = Message(
    Code.HARMLESS,
    "",
    [
        "{cuda_name}",
        *(text for text, number in CUDA_TEXTS.items() if number in _UNMISTAKABLE),
        *(f"Error {number}: {CUDA[number].text}" for number in (304, 500, 801, 802)),
        "{CUDA error|CUDA error code|CUDA failure|failed to initialize CUDA}{status}",
        "CUDA initialization failure with error{status}",
        "cuInit{|(0)} {failed|returned|error|err|failed with error}{status}",
        "cudaGetDeviceCount{|()} {failed|returned}{status}",
        "failed call to cuInit: {|INTERNAL: CUDA error: Failed call to cuInit: }"
        "UNKNOWN ERROR ({number})",
    ],
    role="lookup",
)
_FAILED = r"[\w ().:]{0,70}?(?i:error(?:_t)?|fail\w+|returned|status)"
WRAPPED_CUDA_STATUS = Message(
    Code.HARMLESS,
    "",
    [text for text, number in CUDA_TEXTS.items() if number not in _UNMISTAKABLE],
    role="lookup",
    after=rf"(?:cuda{_FAILED}|CUDA{_FAILED}|Cuda{_FAILED}|cuInit{_FAILED}|an error\? Error"
    r"""|->(?<!.->)|cudaSuccess \(\d+ vs\.|\.cuh?)[\s\d:=()\[\]'",>-]{1,14}\Z""",
)
NVML_STATUS = Message(
    Code.HARMLESS,
    "",
    [
        "{nvml_name}",
        "{Failed to initialize NVML|NVML error|nvmlInit failed}: {nvml_text}",
        "{Failed to initialize NVML|nvmlInit_v2 err|nvmlInit err}: {number}",
        "Driver/library version mismatch",
        "GPU access blocked by the operating system",
        "GPU requires reset",
        "NVML Shared Library Not Found",
    ],
    role="lookup",
)
MESSAGES = (CUDA_STATUS, WRAPPED_CUDA_STATUS, NVML_STATUS)
