"""The CUDA compiler's parts: ptxas, NVVM, libdevice and nvcc."""

from ...model.codes import Code
from ..message import Detail, Message

MESSAGES = (
    Message(
        Code.COMPILER_NOT_FOUND,
        "the GPU was found, but not the CUDA compiler's libdevice",
        [
            "libdevice not found at",
            "libdevice is required by this HLO module but was not found",
            "Missing libdevice file",
        ],
    ),
    Message(
        Code.COMPILER_NOT_FOUND,
        "Numba cannot find NVVM, the CUDA compiler's library",
        ["libNVVM cannot be found"],
    ),
    Message(
        Code.COMPILER_NOT_FOUND,
        "the GPU was found, but not ptxas, the CUDA assembler",
        [
            "No PTX compilation provider is available",
            "Cannot find ptxas",
            "XlaRuntimeError: … {Couldn't find a suitable version of ptxas|Couldn't invoke ptxas}",
            "Failed to launch ptxas' If the error message",
        ],
    ),
    Message(
        Code.COMPILER_NOT_FOUND,
        "the ptxas that was found knows PTX {version2}, and the build needs {version}",
        ["Unsupported .version {version}; current version is '{version2}"],
        related=(Code.DRIVER_TOO_OLD,),
    ),
    Message(
        Code.DRIVER_TOO_OLD,
        "the driver knows PTX {version2}, and this code was compiled to {version}",
        ["ptx input, line … Unsupported .version {version}; current version is '{version2}"],
    ),
    Message(
        Code.COMPILER_NOT_FOUND,
        "XLA misses ptxas or libdevice, which some operations need",
        [
            "Can't find libdevice directory",
            "Couldn't {get ptxas version string|get ptxas/nvlink version string|invoke ptxas}",
            "Couldn't find a suitable version of ptxas",
            "Failed to launch ptxas",
            "Relying on driver to perform ptx compilation",
        ],
        role="warning",
    ),
    Message(
        Code.COMPILER_NOT_FOUND,
        "no CUDA compiler was found to build an extension with",
        [
            "CUDA_HOME environment variable is not set",
            "CUDA_HOME does not exist, unable to compile CUDA op",
            "No such file or directory: '{folder}nvcc",
        ],
        detail=Detail.WRAPPER,
    ),
    Message(
        Code.TOOLKIT_MISMATCH,
        "nvcc is of CUDA {version} and PyTorch of {version2}, so the extension was not built",
        [
            "The detected CUDA version ({version}) mismatches the version that was used to compile "
            "PyTorch ({version2})",
            "Installed CUDA version {version} does not match the version torch was compiled with "
            "{version2}",
        ],
    ),
)
