"""Failures that name no cause."""

from functools import partial

from ...model.codes import Code
from ..message import Catalogue, Detail, Hint, Unexplained
from . import causes
from .statuses import BUG_IN_KERNEL

# Help texts and prose use the same few words, as a condition.
NOT_A_CONDITION = r"(?i)\A(?!.*\b(?:if|when|unless|whether|in case|no|otherwise)\b[^.:!?]{0,40}\Z)"
_no_gpu = partial(Unexplained, detail=Detail.OUTCOME, related=causes.NO_GPU)

CALL_FAILED = Unexplained(
    "a call to CUDA failed",
    detail=Detail.OUTCOME,
    related=causes.HANDLE_FAILS,
    after=NOT_A_CONDITION,
)

# These two count only in a log with no failure that is known better.
UNKNOWN_ERROR = Unexplained(
    "{who} reported a GPU error of an unknown kind",
    detail=Detail.OUTCOME,
    related=causes.NO_GPU,
    after=r"(?<!AttributeError: )(?<!TypeError: )(?<!KeyError: )(?<!NameError: )"
    r"(?<!NotFoundError: )(?<!SyntaxError: )\Z",
)
UNKNOWN_COMPLAINT = Unexplained(
    "something about the GPU failed, with a message of an unknown kind",
    detail=Detail.OUTCOME,
    related=causes.NO_GPU,
    after=NOT_A_CONDITION,
)
# Their text may start on the next line, or with no word.
_EXCEPTIONS = (
    "{RuntimeError|ValueError|AssertionError|ImportError|OSError|XGBoostError|MXNetError|DGLError}:"
)

MESSAGES: Catalogue = {
    Unexplained(
        "PyTorch counted other GPUs than CUDA has",
        related=(Code.DEVICES_MASKED, Code.MIG_MISCONFIGURED),
        advice="Restart the kernel, and set CUDA_VISIBLE_DEVICES, if at all, before any import.",
    ): ["device >= 0 && device < num_gpus INTERNAL ASSERT FAILED"],
    Unexplained(
        "the program failed on the GPU: an assertion on an index",
        advice=BUG_IN_KERNEL,
        is_programs_own=True,
    ): ["Assertion '{srcIndex < srcSelectDimSize|t >= 0 && t < n_classes}' failed"],
    Unexplained(
        "CUDA failed with its 'unknown error', which PyTorch blames on the environment",
        related=causes.DRIVER_WONT_START,
    ): ["CUDA unknown error"],
    Unexplained(
        "CUDA's driver did not start", detail=Detail.OUTCOME, related=causes.DRIVER_WONT_START
    ): [
        "CUDA driver initialization failed",
        "failed call to cuInit",
        "Error at driver init",
        "Unexpected error from cudaGetDeviceCount()",
    ],
    Unexplained("CUDA found no GPU", detail=Detail.WRAPPER, related=causes.NO_DEVICE): [
        "No CUDA GPUs are available",
        "No CUDA GPU detected",
        "No visible GPU {devices|is found}",
    ],
    Unexplained(
        "OpenCL found no GPU",
        advice="OpenCL finds a driver through a file in /etc/OpenCL/vendors, which containers "
        "often lack. For NVIDIA's, that is nvidia.icd with the line libnvidia-opencl.so.1.",
    ): ["No OpenCL {device|devices|platform|platforms} {found|available}"],
    Unexplained(
        "XLA could not compile the program for the GPU",
        detail=Detail.WRAPPER,
        related=(Code.COMPILER_NOT_FOUND, Code.GPU_ARCHITECTURE_UNSUPPORTED),
    ): ["JIT compilation failed", "Generating device code failed"],
    Unexplained(
        "a CUDA library failed with {library_status}",
        detail=Detail.WRAPPER,
        related=causes.HANDLE_FAILS,
    ): ["{library_status}"],
    Unexplained(
        "cuDNN or cuBLAS did not start", detail=Detail.GUESS, related=causes.HANDLE_FAILS
    ): [
        "Failed to get convolution algorithm",
        "Fail to find the dnn implementation",
        "DNN library {is not found|initialization failed}",
        "Blas {GEMM|SGEMM|xGEMM} launch failed",
        "Unable to find a valid cuDNN algorithm to run convolution",
        "{GET|FIND} was unable to find an engine to execute this computation",
    ],
    Unexplained(
        "NCCL, which connects the GPUs, failed",
        detail=Detail.WRAPPER,
        advice="Run the program again with NCCL_DEBUG=INFO, which prints the cause. In a "
        "container, the cause is often a small /dev/shm (--shm-size) or limit on locked memory.",
    ): ["nccl{UnhandledCudaError|SystemError|InternalError}", "NCCL {Error|error in}"],
    Unexplained(
        "JAX's CUDA plugin did not start",
        detail=Detail.WRAPPER,
        related=(*causes.LOAD_FAILS, *causes.NO_DEVICE),
    ): [
        "Jax plugin configuration error: Exception when calling jax_plugins.xla_cuda{number}",
        "CUDA backend failed to initialize",
        "Backend 'cuda' failed to initialize",
    ],
    _no_gpu("{who} found no GPU"): [
        "{cuda.is_available|is_gpu_available|is_cuda_available|prefer_gpu}(){answer}{no}",
        "{CUDA|GPU} {is |}{available|detected|found}{answer}{no}",
        "{cuda_available|gpu_available}{answer}{no}",
        "{cuda.device_count|get_num_gpus|get_cuda_device_count|getCudaEnabledDeviceCount}()"
        "{answer}{zero}",
        "{Num GPUs|Num GPUs Available|GPUs Available|Number of GPUs}{answer}{zero}",
        "{GPU count|cpu, n_gpu}{answer}{zero}",
        "{found|detected} {zero} {gpus}",
        "list_physical_devices('GPU'){answer}[]",
        "{GPU|GPUs|GPU devices}{ available| detected| found|}{:|?|} []",
        "your machine only has: []",
        "num_gpus … is more than the total: {zero}",
        "Device mapping: no known devices",
        "Skipping registering GPU devices",
        "Unable to initialize backend '{cuda|gpu}",
        "Unknown backend{: 'gpu' requested| cuda| gpu}",
        "No CUDA runtime is found",
        "{running on UnspecifiedPlatform|Failed to infer device type|0 active drivers}",
        "CUDA Version: ERR!",
        "your CUDA device is not set properly",
        "CUDA environment is not correctly set up",
        "Invalid CUDA 'device=",
        "was explicitly assigned to /device:GPU:{number} but available devices are",
    ],
    _no_gpu("JAX found no GPU"): ["No GPU/TPU found, falling back to CPU"],
    _no_gpu("PyTorch could not start NVML, the library behind nvidia-smi", unless_gpu_found=True): [
        "Can't initialize NVML"
    ],
    _no_gpu("JAX lists only the CPU"): ["jax.{devices|local_devices}(){answer}[CpuDevice(id=0)]"],
    Unexplained(
        "TensorFlow lists the card only as XLA_GPU, as it does when CUDA's libraries do not load",
        detail=Detail.OUTCOME,
        related=causes.LOAD_FAILS,
        unless_gpu_found=True,
    ): ["name: '/device:XLA_GPU:0", "name='/physical_device:XLA_GPU:0"],
    _no_gpu("TensorFlow lists only the CPU", unless_gpu_found=True): [
        "PhysicalDevice(name='/physical_device:CPU:0', device_type='CPU')]"
    ],
    _no_gpu("{who} says that it has no GPU", after=NOT_A_CONDITION): [
        "No {gpus} {was_found}",
        "{GPU|GPUs|CUDA|CUDAExecutionProvider}{is_absent}",
        "Neither CUDA nor",
        "{GPU|CUDA} {will not be|won't be|is not being|cannot be} used",
        "{Failed to|Unable to|not able to|Could not|Couldn't|Cannot|Can't|Can not|Did not} "
        "{reach} {a_gpu}",
    ],
    Unexplained(
        "NVML, the library behind nvidia-smi, did not start",
        detail=Detail.OUTCOME,
        related=(*causes.NO_ACCESS, *causes.BAD_DRIVER, *causes.NO_MACHINE),
    ): ["Failed to initialize NVML"],
    CALL_FAILED: [
        "{CUDA|cuBLAS|cuDNN|cuFFT|cuSOLVER|cuSPARSE} {error|failure}:{not_success}",
        "{CUDA|cuBLAS|cuDNN|OpenCL} error{ |(| (| code }{positive}",
        "{NVRTC_ERROR|CUFFT_INTERNAL|CL_OUT_OF|CL_PLATFORM_NOT}{symbol}",
        "{CUDA|cuBLAS} {runtime|driver} error",
        "CUDA {error at|initialization failure|runtime implicit initialization on GPU}",
        "Check failed: {error|e|err|status} == cudaSuccess",
        "Error {while |}calling {gpu_symbol}(",
        "Failed to allocate device vector",
        "RET_CHECK failure (…xla/service/gpu",
        "{gpu_word}{error_class}",
    ],
    # These come last, since of two templates that start with a field the earlier one wins.
    UNKNOWN_ERROR: [
        _EXCEPTIONS + "{about_gpu}",
        "{Error|Fatal}{:|]}{about_gpu}",
        "{raised}{about_gpu}",
    ],
    UNKNOWN_COMPLAINT: [
        "{Failed to|Unable to|Could not|Couldn't|Cannot|Can't}{names_gpu}",
        "Error {while|getting}{names_gpu}",
        "{gpu_word}{went_wrong}",
        "{without|not using} {a_gpu}",
    ],
}

# Too vague for a log, and telling in an error that work on the GPU has raised. The first counts.
IN_A_GPU_ERROR: Catalogue = {
    Hint(Code.GPU_BUSY, "the GPU is full or busy"): [
        "{out of memory|OutOfMemoryError|RESOURCE_EXHAUSTED|ResourceExhaustedError}",
        "{OUT_OF_MEMORY|ALLOC_FAILED|busy or unavailable}",
    ],
    Hint(Code.DRIVER_TOO_OLD, "the driver is too old for this build"): [
        "{driver version is insufficient|driver on your system is too old|unsupported toolchain}"
    ],
    Hint(Code.GPU_ARCHITECTURE_UNSUPPORTED, "the build has no code for this GPU"): [
        "{no kernel image|kernel image is invalid|CUDA_ERROR_INVALID_PTX}"
    ],
    Hint(Code.COMPILER_NOT_FOUND, "a part of the CUDA compiler is missing"): [
        "{compiler} … {not_found}",
        "{not_found} … {compiler}",
    ],
    Hint(Code.PACKAGE_CONFLICT, "a plugin does not suit its framework"): ["{plugin}"],
}
