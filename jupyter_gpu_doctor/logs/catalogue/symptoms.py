"""Failures that name no cause."""

from functools import partial

from ...model.codes import Code
from ..message import Catalogue, Detail, Hint, Unexplained
from . import causes
from .statuses import BUG_IN_KERNEL

# Help texts and prose use the same few words, as a condition.
_NOT_A_CONDITION = r"(?i)\A(?!.*\b(?:if|when|unless|whether|in case|no)\b[^.:!?]{0,40}\Z)"
_no_gpu = partial(Unexplained, detail=Detail.OUTCOME, related=causes.NO_GPU)

CALL_FAILED = Unexplained(
    "a call to CUDA failed",
    detail=Detail.OUTCOME,
    related=causes.HANDLE_FAILS,
    after=_NOT_A_CONDITION,
)

MESSAGES: Catalogue = {
    Unexplained(
        "PyTorch counted other GPUs than CUDA has",
        related=(Code.DEVICES_MASKED, Code.MIG_MISCONFIGURED),
        advice="Restart the kernel, and set CUDA_VISIBLE_DEVICES, if at all, before any import.",
    ): ["device >= 0 && device < num_gpus INTERNAL ASSERT FAILED"],
    Unexplained("the program failed on the GPU: an assertion on an index", advice=BUG_IN_KERNEL): [
        "Assertion '{srcIndex < srcSelectDimSize|t >= 0 && t < n_classes}' failed"
    ],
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
        "ROCm found no GPU",
        detail=Detail.WRAPPER,
        advice="Check that this user may open /dev/kfd and /dev/dri/renderD*, which takes the "
        "groups render and video.",
    ): ["No HIP GPUs are available", "hipErrorNoDevice"],
    Unexplained(
        "PyTorch cannot use Apple's GPU",
        advice="Check that the kernel's Python is an arm64 build, and that macOS is new enough.",
    ): ["The MPS backend is supported on macOS"],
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
        advice="Run it again with NCCL_DEBUG=INFO, which prints the cause. In a container, it is "
        "often too small a /dev/shm (--shm-size) or limit on locked memory.",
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
    _no_gpu("the program found no GPU"): [
        "cuda.is_available(){answer}False",
        "{CUDA|GPU} {is |}available{?|}{answer}False",
        "is_gpu_available(){answer}False",
        "cuda.device_count(){answer}{zero}",
        "{Num GPUs|Num GPUs Available|GPUs Available|Number of GPUs}{answer}{zero}",
        "list_physical_devices('GPU'){answer}[]",
        "{GPU|GPUs|GPU devices|GPUs available}{:|} []",
        "Device mapping: no known devices",
        "Skipping registering GPU devices",
        "No GPU/TPU found, falling back to CPU",
        "Unable to initialize backend '{cuda|gpu}",
        "Unknown backend{: 'gpu' requested| cuda| gpu}",
        "No CUDA runtime is found",
        "your CUDA device is not set properly",
        "CUDA environment is not correctly set up",
        "Invalid CUDA 'device=",
        "was explicitly assigned to /device:GPU:{number} but available devices are",
    ],
    _no_gpu("PyTorch could not start NVML", unless_gpu_found=True): ["Can't initialize NVML"],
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
    _no_gpu("the program says that it has no GPU", after=_NOT_A_CONDITION): [
        "No {|usable |supported |compatible |available |NVIDIA |CUDA }{gpus} {was_found}",
        "{GPU|GPUs|GPU device|CUDA|CUDA device} {is_absent}",
        "{Failed to|Unable to|Could not|Cannot|Can't} {initialize|find|detect} {a_gpu}",
    ],
    Unexplained(
        "NVML did not start",
        detail=Detail.OUTCOME,
        related=(*causes.NO_ACCESS, *causes.BAD_DRIVER, *causes.NO_MACHINE),
    ): ["Failed to initialize NVML"],
    CALL_FAILED: [
        "{CUDA|cuBLAS|cuDNN|cuFFT|cuSOLVER|cuSPARSE} {error|failure}:{not_success}",
        "{CUDA|cuBLAS} {runtime|driver} error",
        "CUDA {error at|initialization failure|runtime implicit initialization on GPU}",
        "Check failed: {error|e|err|status} == cudaSuccess",
        "Failed to allocate device vector",
        "RET_CHECK failure (…xla/service/gpu",
        "{CUDARuntimeError|CUDADriverError|CudaAPIError|CudaSupportError}:",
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
