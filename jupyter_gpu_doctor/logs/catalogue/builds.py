"""Packages that are missing, were built without GPU support, or do not suit each other."""

from functools import partial

from ...model.codes import Code
from ..message import Catalogue, Caution, Detail, Failure, Hint, Noise, Unexplained
from . import causes
from .symptoms import NOT_A_CONDITION

_cpu_only = partial(Failure, Code.CPU_ONLY_BUILD)
_NO_OPERATOR = "Could not run '%s::{symbol}{overload}' with arguments from the 'CUDA' backend"
_TOGETHER = "Install torch, torchvision and torchaudio together, in one command."
_BY_ITS_VERSION = Hint(Code.CPU_ONLY_BUILD, "the installed framework is a CPU-only build")
_BY_CONDA = Hint(Code.CPU_ONLY_BUILD, "conda installed its CPU build of the framework")
LISTED = (_BY_ITS_VERSION, _BY_CONDA)
BESIDE_A_GPU = _cpu_only(
    "the machine has a GPU, and the installed framework is a CPU-only build", detail=Detail.OUTCOME
)

MESSAGES: Catalogue = {
    Failure(Code.PACKAGE_MISSING, "{framework} is not installed for this Python"): [
        "{ModuleNotFoundError|ImportError}: No module named '{framework}"
    ],
    Failure(
        Code.PACKAGE_MISSING,
        "CuPy, through which the program reaches the GPU, is not installed",
        advice="Install the CuPy for your CUDA version (cupy-cuda12x or cupy-cuda13x) into the "
        "kernel's own environment, and restart the kernel. If CuPy is installed already, "
        "import it in a cell to see why it fails.",
        unless_gpu_used=True,
    ): ["CuPy is not {correctly |}installed", "CuPy is required", "requires CuPy"],
    Failure(Code.PACKAGE_MISSING, "no framework is installed for this Python"): [
        "At least one of TensorFlow 2.0 or PyTorch should be installed",
        "requires the {PyTorch|TensorFlow} library but it was not found",
    ],
    _cpu_only("this PyTorch was built without CUDA"): [
        "Torch not compiled with CUDA enabled",
        "{cpu_build} CPU",
        "PyTorch is not linked with support for cuda devices",
        "Cannot initialize CUDA without ATen_cuda library",
        "torch._C' has no attribute '_cuda_{setDevice|getDeviceCount|init|resetPeakMemoryStats}",
        "Could not run 'aten::{empty_strided|empty.memory_format}' with arguments from the 'CUDA",
    ],
    _cpu_only("this torchvision was built without CUDA"): [_NO_OPERATOR % "torchvision"],
    _cpu_only("an extension of PyTorch was built without CUDA", detail=Detail.WRAPPER): [
        _NO_OPERATOR % "{extension}",
        "Failed to load custom C++ ops. Running on CPU",
        "implementation for device cuda:{number} not found",
    ],
    Unexplained(
        "PyTorch has no GPU code for this operation on this kind of tensor",
        advice="Run that one step on the CPU. Quantized models, for one, run only there.",
        is_programs_own=True,
    ): [_NO_OPERATOR % "{aten|quantized}"],
    _cpu_only(
        "this ONNX Runtime is the CPU package, or was overwritten by that package",
        advice="Uninstall both onnxruntime and onnxruntime-gpu, which own the same files. Then "
        "install onnxruntime-gpu alone, and restart the kernel.",
        unless_gpu_used=True,
    ): [
        "Specified provider 'CUDAExecutionProvider' is not in available provider names",
        "{only_providers}",
    ],
    _cpu_only("JAX has no working CUDA plugin", detail=Detail.GUESS): [
        "CUDA-enabled jaxlib is not installed",
        "Unable to initialize backend 'cuda': module … has no attribute 'GpuAllocatorConfig",
        "Could not find registered platform with name: 'cuda",
    ],
    _cpu_only("{who} was built without GPU support", after=NOT_A_CONDITION): [
        "{not|isn't|wasn't|hasn't} {built_with} {accelerator}",
        "{compiled|built} {without|with no} {accelerator}",
        "{CUDA|GPU}{left_out}",
        "you have not compiled Kaldi with CUDA",
        "Cannot use GPU in CPU-only",
        "Compile with USE_CUDA=1 to enable GPU usage",
        "Device API {cuda|gpu} is not enabled",
        "{build|binary|installation|package|wheel} {has no|lacks|does not have|does not support} "
        "{accelerator}",
    ],
    _cpu_only("{who} says that it was built without GPU support", unless_gpu_found=True): [
        "{built|compiled} with {CUDA|GPU}{ support|}{answer}{no}",
        "{PyTorch|torch} version{answer}{version}+cpu",
        "{is_built_with_cuda|is_built_with_gpu_support|is_compiled_with_cuda}{()|}{answer}{no}",
        "{llama_supports_gpu_offload()|cuda.is_built()|is_cuda_build|CUDA build}{answer}{no}",
    ],
    _cpu_only("{who} lacks the functions of its GPU build", detail=Detail.WRAPPER): [
        "{faiss|swigfaiss|swigfaiss_avx2|swigfaiss_avx512}' has no attribute '{gpu_name}",
        "cannot import name '{gpu_name}' from 'faiss",
        "cv2.cuda' has no attribute",
        "cv2' has no attribute 'cuda{symbol}",
    ],
    _cpu_only(
        "{who} asks for its GPU build",
        detail=Detail.GUESS,
        after=NOT_A_CONDITION,
        unless_gpu_used=True,
    ): [
        "Please {anew} {accelerator}",
        "Please {install|use} {gpu_edition}",
        "{installed|using|running|is|detected} {cpu_edition}",
        "using paddlepaddle {cpu_edition}",
        "No CUDA support)",
    ],
    _cpu_only(
        "llama.cpp has no GPU backend",
        detail=Detail.GUESS,
        after=r"= [01] \| \Z",
        unless_gpu_found=True,
    ): ["BLAS = 0"],
    _cpu_only(
        "bitsandbytes loaded its CPU build, as it does whenever it finds no CUDA",
        detail=Detail.GUESS,
    ): ["bitsandbytes was compiled without GPU support"],
    _BY_ITS_VERSION: [
        "{cpu_build}",
        "CUDA used to build PyTorch: {None|Could not collect}",
        "torch.version.cuda{answer}None",
    ],
    _BY_CONDA: ["{tensorflow|pytorch|jaxlib} {version} {cpu_variant}"],
    Hint(Code.PACKAGE_CONFLICT, "tensorflow, a CPU build, shares its files with tensorflow-gpu"): [
        "tensorflow{ |==| (}{split_release} … tensorflow-gpu"
    ],
    Caution(Code.PACKAGE_CONFLICT, "several CuPy packages are installed over each other"): [
        "multiple CuPy packages are installed"
    ],
    Failure(
        Code.PACKAGE_CONFLICT,
        "PyTorch and a companion package were built for different CUDA versions",
        advice=_TOGETHER,
    ): ["Detected that PyTorch and {symbol} were compiled with different CUDA"],
    Failure(Code.PACKAGE_CONFLICT, "torchvision was built for another PyTorch", advice=_TOGETHER): [
        "operator torchvision::{symbol} does not exist",
        "No such operator torchvision::{symbol}",
        "Couldn't load custom C++ ops",
    ],
    Failure(
        Code.PACKAGE_CONFLICT,
        "a compiled extension was built for another PyTorch",
        related=(Code.CPU_ONLY_BUILD,),
        advice="Install the extension's build for exactly this version of PyTorch and its CUDA, "
        "or compile it again against this PyTorch.",
    ): [
        "{undefined symbol|Symbol not found}: {torch_symbol}",
        "xFormers can't load C++/CUDA extensions",
    ],
    Noise("concerns only torchvision's own reading of image files"): [
        "Failed to load image Python extension{rest}"
    ],
    Failure(
        Code.PACKAGE_CONFLICT,
        "JAX's plugin does not suit its jaxlib",
        advice="Install jax, jaxlib and the plugin together, in one version.",
    ): ["is not compatible with the installed jaxlib version"],
    Unexplained(
        "TensorFlow's native code did not load", detail=Detail.OUTCOME, related=causes.LOAD_FAILS
    ): ["Failed to load the native TensorFlow runtime"],
}
