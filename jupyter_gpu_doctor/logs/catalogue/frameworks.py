"""What frameworks and native programs say about their compilers, settings and memory."""

from ...model.codes import Code
from ..message import Catalogue, Caution, Detail, Failure, Hint

OLD_FOR_PYTORCH = Failure(
    Code.DRIVER_TOO_OLD, "the driver is too old for this PyTorch, and runs CUDA only up to {cuda}"
)

MESSAGES: Catalogue = {
    Failure(Code.COMPILER_NOT_FOUND, "the GPU was found, but not the CUDA compiler's libdevice"): [
        "libdevice not found at",
        "libdevice is required by this HLO module but was not found",
        "Missing libdevice file",
    ],
    Failure(Code.COMPILER_NOT_FOUND, "NVRTC, the CUDA compiler's library, is incomplete"): [
        "nvrtc: error: failed to {load builtins|open nvrtc-builtins}"
    ],
    Failure(Code.COMPILER_NOT_FOUND, "Numba cannot find NVVM, the CUDA compiler's library"): [
        "libNVVM cannot be found",
        "libnvvm.so: {cannot_open}",
        "Could not find module 'nvvm.dll",
    ],
    Failure(Code.COMPILER_NOT_FOUND, "the GPU was found, but not ptxas, the CUDA assembler"): [
        "No PTX compilation provider is available",
        "Cannot find ptxas",
        "XlaRuntimeError: … {Couldn't find a suitable version of ptxas|Couldn't invoke ptxas}",
        "Failed to launch ptxas' If the error message",
    ],
    Failure(
        Code.COMPILER_NOT_FOUND,
        "the ptxas that was found knows PTX {version2}, and the build needs {version}",
        related=(Code.DRIVER_TOO_OLD,),
    ): ["Unsupported .version {version}; current version is '{version2}"],
    Failure(
        Code.DRIVER_TOO_OLD,
        "the driver knows PTX {version2}, and this code was compiled to {version}",
    ): ["ptx input, line … Unsupported .version {version}; current version is '{version2}"],
    Caution(
        Code.COMPILER_NOT_FOUND, "XLA cannot find ptxas or libdevice, which some operations need"
    ): [
        "Can't find libdevice directory",
        "Couldn't {get ptxas version string|get ptxas/nvlink version string|invoke ptxas}",
        "Couldn't find a suitable version of ptxas",
        "Failed to launch ptxas",
        "Relying on driver to perform ptx compilation",
    ],
    Failure(
        Code.COMPILER_NOT_FOUND,
        "no CUDA compiler was found to build an extension with",
        detail=Detail.WRAPPER,
    ): [
        "CUDA_HOME environment variable is not set",
        "CUDA_HOME does not exist, unable to compile CUDA op",
        "No such file or directory: '{folder}nvcc",
        "fatal error: {cuda|cuda_runtime|cuda_runtime_api|cuda_fp16}.h: No such file",
        "cannot open source file '{cuda|cuda_runtime|cuda_fp16}.h",
        "{No CUDA toolset found|No CMAKE_CUDA_COMPILER could be found|CUDA Toolkit not found}",
    ],
    Failure(
        Code.COMPILER_NOT_FOUND,
        "Triton found no C compiler, which it needs to start its GPU code",
        advice="Install a C compiler, and have it on the kernel's PATH, or name it in CC.",
    ): ["Failed to find C compiler"],
    Failure(
        Code.TOOLKIT_MISMATCH,
        "nvcc belongs to CUDA {version} and PyTorch is built for {version2}, so the extension was "
        "not built",
    ): [
        "The detected CUDA version ({version}) mismatches the version that was used to compile "
        "PyTorch ({version2})",
        "Installed CUDA version {version} does not match the version torch was compiled with "
        "{version2}",
    ],
    Failure(Code.FRAMEWORK_FORCED_CPU, "Numba's CUDA support is switched off"): [
        "CUDA is disabled due to setting NUMBA_DISABLE_CUDA=1"
    ],
    Hint(Code.FRAMEWORK_FORCED_CPU, "JAX is told to use only the CPU", after=r"\A[^#]*\Z"): [
        "JAX_{PLATFORMS|PLATFORM_NAME}{=|'] = |', }cpu{end}"
    ],
    OLD_FOR_PYTORCH: ["The NVIDIA driver on your system is too old (found version {number})"],
    Failure(Code.DRIVER_TOO_OLD, "the driver is too old for this program", detail=Detail.WRAPPER): [
        "{NVIDIA|CUDA|GPU} driver {on your system |version |}{is |}{too old|outdated}"
    ],
    Failure(Code.DRIVER_TOO_OLD, "the driver may be too old for this cuDNN", detail=Detail.GUESS): [
        "Possibly insufficient driver version: {version}"
    ],
    Failure(
        Code.GPU_ARCHITECTURE_UNSUPPORTED, "the build has no code for this GPU ({architecture})"
    ): [
        "with CUDA capability {architecture} is not compatible with the current PyTorch",
        "Value '{architecture}' is not defined for option",
        "not supported on .target '{architecture}",
        "Unsupported gpu architecture '{architecture}",
    ],
    Failure(Code.GPU_ARCHITECTURE_UNSUPPORTED, "the build has no code for this GPU"): [
        "PyTorch no longer supports this GPU because it is too old",
        "Minimum and Maximum cuda capability supported by this version of PyTorch",
        "The following list shows the CCs this version of PyTorch was built for",
        "The minimum required Cuda capability is {version}",
        "invalid value for --gpu-architecture",
        "{compiled|built} without support for {the|this|your} {current |}GPU",
        "{need|needs} at least compute capability",
        "{Could not find|No} compatible … for compute capability",
        "OpenCV was not built to work with the selected device",
        "CU{DNN|BLAS}_STATUS_ARCH_MISMATCH",
    ],
    Failure(
        Code.GPU_ARCHITECTURE_UNSUPPORTED,
        "the code needs a newer generation of GPU",
        detail=Detail.WRAPPER,
        after=r"(?:Error|Exception): .*\Z",
        advice="Turn off the feature that needs it, such as bfloat16 or FlashAttention, or use a "
        "release of the package that supports this GPU.",
    ): ["{requires|require|only supports|only supported on|only supported for} {capability}"],
    Caution(
        Code.GPU_ARCHITECTURE_UNSUPPORTED,
        "TensorFlow has no ready code for compute capability {version}, and compiles it slowly",
    ): ["not built with CUDA kernel binaries compatible with compute capability {version}"],
    Failure(Code.GPU_BUSY, "the GPU's memory is full", is_programs_own=True): [
        "CUDA out of memory",
        "CU{BLAS|DNN|SOLVER|SPARSE}_STATUS_ALLOC_FAILED",
        "OOM when allocating tensor with shape … GPU",
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate",
        "cupy.cuda.memory.OutOfMemoryError",
        "cudaMalloc failed: out of memory",
        "{CUDA|GPU}{ran_out}",
        "{torch|torch.cuda}.OutOfMemoryError",
        "OutOfMemoryError: Allocation on device",
        "{Out of memory error on GPU|std::bad_alloc: out_of_memory|RMM_ERROR_OUT_OF_MEMORY}",
        "{not enough|insufficient|out of} {free |}{GPU memory|VRAM|CUDA memory}",
        "{No available memory for the cache blocks|is less than desired GPU memory utilization}",
    ],
    Caution(Code.GPU_BUSY, "TensorFlow got less of the GPU's memory than it asked for"): [
        "failed to allocate … from device: {|RESOURCE_EXHAUSTED: : }CUDA_ERROR_OUT_OF_MEMORY"
    ],
    Failure(Code.GPU_BUSY, "Kaldi found no GPU that is free", detail=Detail.GUESS): [
        "Failed to create CUDA context, no more unused GPUs?"
    ],
    Failure(
        Code.RESTART_NEEDED,
        "CUDA was started in this process before it forked",
        advice="Restart the kernel, and start the workers before anything touches CUDA, or use "
        "the 'spawn' start method.",
    ): [
        "Cannot re-initialize CUDA in forked subprocess",
        "CUDA has been initialized before the 'notebook_launcher",
    ],
}
