"""Messages about the driver and its devices, whichever program prints them, and crashes."""

from ...model.codes import Code
from ..message import Catalogue, Caution, Context, Detail, Failure, Hint, Unexplained
from . import causes, languages

_MASK = "CUDA_VISIBLE_DEVICES"
_NOT_A_COMMENT = r"\A[^#]*\Z|\A\S*@\S*# |\A# "

MESSAGES: Catalogue = {
    Failure(
        Code.DRIVER_NOT_LOADED,
        "nvidia-smi cannot reach the driver's module",
        related=(
            Code.NO_GPU_HARDWARE,
            Code.GPU_FAULT,
            Code.DRIVER_VERSION_MISMATCH,
            Code.CONTAINER_WITHOUT_GPU,
            Code.JOB_WITHOUT_GPU,
            Code.SELINUX_DENIED,
        ),
    ): [
        "NVIDIA-SMI has failed because it {couldn't|could not} communicate with",
        "NVIDIA driver is not loaded",
    ],
    Failure(
        Code.DRIVER_NOT_LOADED,
        "no NVIDIA driver is running on this machine",
        related=(
            Code.NO_GPU_HARDWARE,
            Code.CONTAINER_WITHOUT_GPU,
            Code.JOB_WITHOUT_GPU,
            Code.GPU_FAULT,
        ),
    ): [
        "kernel driver does not appear to be running on this host",
        "proc/driver/nvidia/version{ does not exist|': No such file or directory}",
    ],
    Failure(
        Code.DEVICES_HIDDEN,
        "the process has no /dev/{node}",
        related=(
            Code.CONTAINER_WITHOUT_GPU,
            Code.JOB_WITHOUT_GPU,
            Code.DRIVER_NOT_LOADED,
            Code.GPU_FAULT,
        ),
    ): [
        "no NVIDIA GPU device is present: /dev/{node} does not exist",
        "{lstat|stat|open} /dev/{node}: no such file or directory",
    ],
    Hint(Code.DEVICES_HIDDEN, "the process has no /dev/nvidia* devices"): [
        "cannot access '/dev/nvidia{|0|ctl}': No such file or directory"
    ],
    Failure(
        Code.DEVICE_PERMISSION,
        "this user may not open /dev/{node}",
        related=(Code.SELINUX_DENIED, Code.JOB_WITHOUT_GPU),
    ): ["dev/{node}{':|' (} Permission denied", "dev/{node}', O_RDWR{| O_CLOEXEC}) = -1 EACCES"],
    Failure(
        Code.DEVICE_ACCESS_REVOKED,
        "the limits of a container, job or service (a cgroup) refuse /dev/{node}",
        related=(Code.JOB_WITHOUT_GPU, Code.CONTAINER_WITHOUT_GPU),
    ): [
        "dev/{node}{':|' (} Operation not permitted",
        "dev/{node}', O_RDWR{| O_CLOEXEC}) = -1 EPERM",
    ],
    Failure(
        Code.DEVICE_PERMISSION,
        "this user may not open the GPU's devices",
        advice="Join the groups video and render, and start Jupyter again. A container needs those "
        "groups too, through --group-add.",
    ): [
        "Unable to open /dev/kfd read-write: Permission denied",
        "NvRmMemInitNvmap failed{:| with} Permission denied",
    ],
    Failure(Code.GPU_FAULT, "the card at {pci} has stopped answering"): [
        "Unable to determine the device handle for GPU {pci}",
        "Unable to determine the device handle for GPU{number}: {pci}",
    ],
    Failure(Code.GPU_FAULT, "a card has stopped answering"): [
        "Unable to determine the device handle for GPU",
        "GPU is lost. Reboot the system",
        "ERR! ERR! ERR!",
    ],
    Caution(Code.GPU_FAULT, "a card's InfoROM is corrupt, though it may still compute"): [
        "infoROM is corrupted at gpu"
    ],
    Unexplained(
        "the driver runs, but lists no GPU",
        related=(
            Code.JOB_WITHOUT_GPU,
            Code.GPU_FAULT,
            Code.CONTAINER_WITHOUT_GPU,
            *causes.NO_DEVICE,
        ),
        after=r"\A[\s>`]*\Z|: \Z",
    ): ["No devices were found", "No devices found.{end}"],
    Unexplained(
        "nvidia-smi is not on the path",
        detail=Detail.OUTCOME,
        related=(Code.CONTAINER_WITHOUT_GPU, Code.NO_GPU_HARDWARE, Code.DRIVER_NOT_LOADED),
        unless_gpu_found=True,
    ): [
        "nvidia-smi{: command not found|: not found|' not found|' is not recognized}",
        "nvidia-smi': {executable file not found|No such file or directory}",
        "{command not found|No such file or directory}: 'nvidia-smi",
    ],
    Failure(
        Code.DRIVER_VERSION_MISMATCH,
        "the driver's module is {version} and its library is {version2}",
    ): ["kernel version {version} does not match DSO version {version2}"],
    Context(
        "The driver's library is {version}",
        related=(Code.DRIVER_VERSION_MISMATCH, Code.DRIVER_TOO_OLD),
    ): ["NVML library version: {version}", "libcuda reported version is: {version}"],
    Failure(Code.DRIVER_STUB, "the CUDA toolkit's stand-in was loaded, not NVIDIA's driver"): [
        "You should always run with libnvidia-ml.so that is installed with your NVIDIA",
        "running using the stub version of",
        "Linked to libnvidia-ml library at wrong path",
    ],
    Hint(Code.DRIVER_STUB, "libcuda is the CUDA toolkit's stand-in, not NVIDIA's driver"): [
        "libcuda.so.1 => {folder}stubs/libcuda.so"
    ],
    Hint(Code.MIG_MISCONFIGURED, "MIG is on, and the card has no instance"): [
        "No MIG devices found"
    ],
    Failure(Code.DEVICES_MASKED, f"{_MASK} hides every GPU"): [
        _MASK + " is set to {an empty string|-1}",
        f"env: {_MASK}={{mask}}",
    ],
    Hint(
        Code.DEVICES_MASKED, f"{_MASK} is set to a value that hides every GPU", after=_NOT_A_COMMENT
    ): [_MASK + "{=|'] = }{mask}"],
    Failure(Code.NATIVE_CRASH, "the process died of a segmentation fault (SIGSEGV)"): [
        *languages.SEGFAULT,
        "Caught signal 11",
        "{exit code|exit status|exited with code|exited with status|ExitCode:} 139",
        "exitcode : -11",
    ],
    Failure(Code.NATIVE_CRASH, "Windows ended the process for a fault in native code"): [
        "Windows fatal exception: {access violation|stack overflow}",
        "OSError: exception: access violation",
        "{code|status|ExitCode:} {3221225477|3221226505|-1073741819|-1073740791}",
        "{code|status} {0xC0000005|0xC0000409}",
    ],
    Failure(Code.NATIVE_CRASH, "the process died of a signal", detail=Detail.GUESS): [
        "Fatal Python error: {Aborted|Bus error|Illegal instruction|Floating point exception}",
        "{Aborted|Bus error|Illegal instruction} (core dumped)",
        "Unexpected bus error encountered in worker",
    ],
    Failure(
        Code.NATIVE_CRASH, "the process died of a signal", detail=Detail.GUESS, after=r"\A\Z"
    ): ["{Bus error|Illegal instruction|Floating point exception}{end}"],
    Failure(Code.NATIVE_CRASH, "the process died of {signal}"): [
        "{died with <Signals.|signal |signal 11: |signal 11 (|Signal 11 (}{signal}",
        "{signal} received",
    ],
    Failure(Code.NATIVE_CRASH, "a process died of a segmentation fault (SIGSEGV) in {library}"): [
        "segfault at … in {library}"
    ],
    Failure(
        Code.NATIVE_CRASH,
        "Python died of a segmentation fault (SIGSEGV)",
        after=r"(python[\d.]*|jupyter[\w-]*|pt_\w+)\[\d+\]: \Z",
    ): ["segfault at"],
    Failure(
        Code.NATIVE_CRASH,
        "the kernel died, of a crash in native code or for lack of memory",
        detail=Detail.GUESS,
    ): [
        "The kernel {appears to have died|for … appears to have died}",
        "The Kernel crashed while executing code",
        "KernelRestarter: restarting kernel",
        "AsyncIOLoopKernelRestarter: restarting kernel",
        "DeadKernelError",
        "Your session crashed for an unknown reason",
    ],
}
