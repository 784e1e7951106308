"""Signs of the system, the maker of the GPU and the package that a log is about."""

from enum import Enum

from ..message import Catalogue, Message, Record


class OperatingSystem(Enum):
    """Each value is a pattern for the line of a message. Plain Linux needs none."""

    WSL = r"/usr/lib/wsl|/mnt/[c-f]/|\bwsl2?\b"
    WINDOWS = r"\.(?:dll|pyd|exe)\b|\bdll\b|winerror|\b[c-h]:[\\/]|site-packages\\"
    MAC = r"\.dylib\b|/opt/homebrew/|(?<![\w:])/users/\w+/(?:library|miniforge|opt)|\bmacos\b"


class Maker(Enum):
    """Likewise, and NVIDIA needs none."""

    AMD = (
        r"\bhip(?:\b|_?error|blas)|rocm|rocblas|miopen|amdgpu|amdhip|hsa_|/dev/kfd|\brock module"
        r"|lib(?:hip|hsa|amd_|rccl|roc[frst])"
    )
    APPLE = r"\bmps(?: backend| device|:0|float)|\bmetal\b"
    INTEL = r"\bxpu\b"


# By the name that is imported. The first that a line has counts, so engines come last.
PACKAGES = {
    "torchvision": "torchvision",
    "bitsandbytes": "bitsandbytes",
    "xgboost": "xgboost|changed from gpu to cpu|no visible gpu is found",
    "lightgbm": "lightgbm|tree learner",
    "faiss": "faiss",
    "cv2": r"\bcv2\b|opencv|setupnet|\(-216:",
    "llama_cpp": r"llama|ggml|load_tensors|gpu.layers|gpu offload|\| blas = ",
    "ctranslate2": r"ctranslate2|faster.whisper|is not found or cannot be loaded",
    "whisper": "whisper|using fp32 instead",
    "paddle": "paddle",
    "onnxruntime": "onnxruntime|executionprovider",
    "lightning": r"lightning|gpu available(?:: \w+.*used:| but not used)",
    "transformers": r"`pipeline` object|device set to use",
    "spacy": r"spacy|thinc|cannot use gpu, cupy",
    "cupy": "cupy",
    "jax": r"\bjax|xla_bridge|no gpu/tpu found",
    "tensorflow": r"tensorflow|\btf\.|dso_loader|cudart_stub|gpu_device\.cc|local_(?:xla|tsl)"
    r"|could not load dynamic library|cudart dlerror|dlopen some gpu|registering gpu devices",
    "torch": r"\b(?:py)?torch\b(?!-[a-z])|aten::",
}
# Other packages import these two, and then they complain although nothing asked them for a GPU.
OFTEN_BYSTANDERS = ("jax", "tensorflow")

_OS = "{OS|Platform|System|Operating system}{:|} "
SYSTEMS: dict[Message, OperatingSystem] = {Record(): system for system in OperatingSystem}
_ON_WSL, _ON_WINDOWS, _ON_A_MAC = SYSTEMS
FRAMEWORK_ON_WINDOWS = Record()
SYSTEMS[FRAMEWORK_ON_WINDOWS] = OperatingSystem.WINDOWS
NVIDIA_CARD, AMD_CARD, APPLE_CHIP, INTEL_CARD, ROCM_BUILD = (Record() for _ in range(5))
CARDS: dict[Message, Maker] = {
    AMD_CARD: Maker.AMD,
    APPLE_CHIP: Maker.APPLE,
    INTEL_CARD: Maker.INTEL,
}

MESSAGES: Catalogue = {
    _ON_WSL: ["{WSL|WSL2}", "dev/dxg"],
    _ON_WINDOWS: [
        "Lib\\site-packages",
        "C:\\{Users|Windows|Program Files}",
        _OS + "{Microsoft |}Windows",
        "on win32",
        "win_amd64",
    ],
    FRAMEWORK_ON_WINDOWS: ["Lib\\site-packages\\{framework}"],
    _ON_A_MAC: [_OS + "{macOS|Darwin}", "on darwin", "opt/homebrew", "Library/Frameworks"],
    NVIDIA_CARD: ["{GeForce|Quadro|Tesla|RTX|GTX|NVIDIA Corporation}"],
    # Not "with Radeon Graphics", which is in the name of many a CPU beside an NVIDIA card.
    AMD_CARD: ["Radeon {RX|Pro|VII}", "AMD Instinct"],
    APPLE_CHIP: ["Apple {Silicon|M1|M2|M3|M4|M5}", "macOS{-| }{version}{-arm64| (arm64)}"],
    INTEL_CARD: ["Intel{(R)|} Arc{(TM)|} {A|B}{number}", "{xpu_build}"],
    ROCM_BUILD: ["{rocm_build}", "ROCM used to build PyTorch: {version}"],
}
