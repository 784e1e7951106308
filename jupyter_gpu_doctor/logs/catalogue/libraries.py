"""Libraries that do not load, or load in the wrong version."""

from ...model.codes import Code
from ..message import Catalogue, Caution, Detail, Failure, Hint, Noise, Record
from . import causes, windows

_TENSORFLOW = "Could not {load dynamic library|dlopen library} '"
_OR_NO_GPU = (*causes.NO_MACHINE, Code.LIBRARY_BROKEN, Code.LIBRARY_SHADOWED)
_DENIED = ": cannot open shared object file: Permission denied"

NOT_LOADED = Failure(Code.LIBRARY_MISSING, "{file} did not load", related=_OR_NO_GPU)
OPTIONAL = Noise("is an optional library (TensorRT or the profiler), and the GPU works without it")
LISTED = Record()
# The output of find, ls and ls -l, but no command or sentence.
LISTED_ALONE = Record(after=r"\A[\s>]*(?:[-l][rwx-]{9}.* |(?:lib[\w.+@*-]+\s+)*)(?:[/~.]\S*/)?\Z")
LOADED = Record()
SEARCH_PATH = Record(after=r"[;.] \Z|\A[\s>]*\Z")
NO_DRIVER = Failure(
    Code.LIBRARY_MISSING,
    "the driver's library, libcuda.so.1, did not load",
    related=(*causes.NO_MACHINE, Code.LIBRARY_BROKEN, Code.DRIVER_STUB),
)

MESSAGES: Catalogue = {
    OPTIONAL: [
        _TENSORFLOW + "{optional}'; dlerror: {any_library}: cannot open",
        _TENSORFLOW + "{optional}'",
        "libonnxruntime_providers_tensorrt.so with error: {any_library}: cannot open",
    ],
    NOT_LOADED: [
        _TENSORFLOW + "{file}'; dlerror: {any_library}: cannot open",
        _TENSORFLOW + "{file}'",
        "Couldn't open CUDA library {file}",
        "{library}: {cannot_open}",
        "{library} => not found",
        "{Could not load library|CuPy failed to load|Failed to dlopen|Could not locate} {file}",
        "{Could not find|Could not find module|Unable to dlopen|Cannot load} '{file}",
        "Failed to load '{file}",
        "Library {file} is not found or cannot be loaded",
        "Library not loaded: @rpath/{file}",
        "Failure finding '{file}",
        "Unable to load any of … {library}",
        "{library} {cannot found|cannot be found|not found}",
        "couldn't find {library} library in your system",
        "dynamic library ({file}) … is not configured correctly",
        "{Error loading|Unable to load|Could not load|Failed to open|Could not open} {file}",
        *windows.NOT_LOADED,
    ],
    LISTED: ["{library} (libc6", "{library} => /", "{library} -> {any_library}"],
    LISTED_ALONE: ["{library}{end}"],
    LOADED: ["Successfully opened {dynamic|CUDA} library {file}"],
    SEARCH_PATH: ["LD_LIBRARY_PATH: {folders}"],
    NO_DRIVER: [
        "Found no NVIDIA driver on your system",
        "CUDA driver library cannot be found",
        "was unable to find libcuda.so DSO loaded into this program",
    ],
    Failure(
        Code.LIBRARY_MISSING,
        "a CUDA library did not load, and TensorFlow does not say which",
        detail=Detail.WRAPPER,
    ): ["Cannot dlopen some GPU libraries"],
    Failure(
        Code.LIBRARY_MISSING,
        "TensorFlow could not load the CUDA runtime, libcudart",
        detail=Detail.GUESS,
        unless_gpu_found=True,
    ): [
        "Could not find cuda drivers on your machine, GPU will not be used",
        "Ignore above cudart dlerror if you do not have a GPU set up",
        "{CUDA Runtime error: Failed call to cudaGetRuntimeVersion: |}"
        "Error loading CUDA libraries. GPU will not be used",
        "cudaGetErrorString symbol not found",
    ],
    Failure(
        Code.LIBRARY_MISSING,
        "{component}, or a library that it needs, did not load",
        related=(*causes.BAD_LIBRARY, *causes.NO_MACHINE),
    ): [
        "Unable to load {component}. Is it installed?",
        "failed to initialize: Unable to load {component}",
        "The {component} library was not found",
        "Cannot load {component} shared library",
    ],
    Failure(
        Code.LIBRARY_MISSING,
        "a CUDA library that the program needs did not load",
        detail=Detail.WRAPPER,
    ): [
        "Failed to create CUDAExecutionProvider",
        "CUDA_PATH is set but CUDA {wasn't|wasnt} able to be loaded",
        "Failed to load library {folder}libonnxruntime_providers_cuda.so",
        "Failed to import CuPy",
        "{component} {runtime |}{library|libraries|files} not found",
        "Could not find the bitsandbytes CUDA binary",
        "{Configured CUDA binary|CUDA SETUP: Required library version} not found",
        "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED",
        "Invalid handle. Cannot load symbol cudnn{symbol}",
        "libcublas.so.*[0-9] not found in the system path",
    ],
    Failure(
        Code.LIBRARY_MISSING,
        "the linker did not find a CUDA library to build with",
        advice="The linker wants the name without a version, such as libcuda.so. Put the folder "
        "that has it on LIBRARY_PATH: for libcuda.so, that is the toolkit's lib64/stubs. Never put "
        "the stubs folder on LD_LIBRARY_PATH.",
    ): ["cannot find -l{cuda|cudart|cublas|cudnn|nvrtc|curand}"],
    Hint(
        Code.LIBRARY_MISSING,
        "nvidia-smi works, but finds no libcuda.so.1",
        advice="In a container, add `compute` to NVIDIA_DRIVER_CAPABILITIES. On a host, install "
        "the driver's package that has libcuda.",
    ): ["CUDA Version: N/A"],
    Failure(Code.LIBRARY_BROKEN, "{library} is damaged or cannot be read"): [
        "{library}: {file too short|invalid ELF header|wrong ELF class|cannot read file data}",
        "{library}" + _DENIED,
        "{library}: cannot open shared object file: Too many levels of symbolic links",
    ],
    Failure(Code.LIBRARY_BROKEN, "{any_library} cannot be read by this user"): [
        _TENSORFLOW + "{file}'; dlerror: {any_library}" + _DENIED
    ],
    Caution(
        Code.LIBRARY_BROKEN, "{library} is an empty file, which matters only if a link leads to it"
    ): ["{library} is empty, not checked"],
    Caution(
        Code.SONAME_NOT_SYMLINK,
        "{library} is a copy of a library, where ldconfig expects a link to it",
    ): ["{library} {not_a_link}"],
    Failure(
        Code.LIBRARY_SHADOWED,
        "the {library} that was loaded is older than the program needs",
    ): [
        "undefined symbol: {symbol}, version {library}",
        "symbol {symbol}{,|} version {library} not defined",
        "version '{library}' not found",
    ],
    Failure(
        Code.LIBRARY_SHADOWED,
        "a CUDA library of another version was loaded, which lacks {gpu_symbol}",
    ): ["{undefined symbol|Symbol not found}: {gpu_symbol}"],
    Failure(Code.LIBRARY_SHADOWED, "PyTorch brings cuDNN {version}, but {version2} was loaded"): [
        "PyTorch was compiled against {(|}{version}{)|} but "
        "{found runtime version|linked against} {(|}{version2}"
    ],
    Failure(
        Code.LIBRARY_SHADOWED, "parts of two different versions of a CUDA library were loaded"
    ): [
        "CUDNN_STATUS_{VERSION_MISMATCH|SUBLIBRARY_VERSION_MISMATCH}",
    ],
    Failure(
        Code.LIBRARY_WRONG_VERSION, "cuDNN {version} was loaded, and the build needs {version2}"
    ): [
        "Loaded runtime CuDNN library: {version} but source was compiled with: {version2}",
        "Loaded runtime CuDNN library: {version} (…) but source was compiled with {version2}",
    ],
    Failure(
        Code.LIBRARY_WRONG_VERSION, "{component} {version} was loaded, and JAX needs {version2}"
    ): ["Found {component} version {version}, but JAX was built against version {version2}"],
    Failure(
        Code.LIBRARY_WRONG_VERSION, "the {component} that was loaded is older than JAX needs"
    ): ["Outdated {component} installation found"],
    Failure(
        Code.LIBRARY_WRONG_VERSION,
        "tensorflow-metal was built for another version of TensorFlow",
        advice="Install the versions of tensorflow and tensorflow-metal that belong together.",
    ): ["libmetal_plugin.dylib, {hex}): Symbol not found"],
}
