"""What the software for Apple's and Intel's GPUs says."""

from ...model.codes import Code
from ..message import Catalogue, Detail, Failure, Unexplained

MESSAGES: Catalogue = {
    Failure(Code.GPU_BUSY, "the GPU has run out of memory", is_programs_own=True): [
        "{XPU|MPS backend} out of memory",
        "{UR|PI}_{RESULT_|}ERROR_OUT_OF_DEVICE_MEMORY",
    ],
    Unexplained(
        "PyTorch cannot use Apple's GPU",
        advice="Check that the kernel's Python is an arm64 build, and that macOS is new enough.",
    ): ["The MPS backend is supported on macOS"],
    Failure(
        Code.WRONG_GPU_VENDOR,
        "the code asks for Apple's GPU, which this build of PyTorch cannot use",
        advice='Unless the kernel runs on a Mac, write "cuda" where the code has "mps". On a Mac, '
        "install PyTorch again with an arm64 Python.",
    ): ["PyTorch is not linked with support for mps devices"],
    Unexplained(
        "PyTorch has no code for one operation on Apple's GPU",
        advice="Set PYTORCH_ENABLE_MPS_FALLBACK=1 before PyTorch is imported, and that operation "
        "runs on the CPU.",
        is_programs_own=True,
    ): ["is not {currently|current} implemented for the MPS device{rest}"],
    Unexplained(
        "the program found no Intel GPU",
        detail=Detail.WRAPPER,
        advice="Install Intel's GPU driver with its Level Zero runtime. On Linux, this user also "
        "needs the group render.",
        unless_gpu_found=True,
    ): ["No XPU devices are available", "XPU device count is zero"],
}
