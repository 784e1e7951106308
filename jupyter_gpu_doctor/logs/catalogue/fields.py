"""The parts of a message that vary. Only these are copied from a log into a report.

They are matched against folded text: lower case, with one kind of quotation mark, and with spaces
for the decoration of quoted mail, Markdown and tables. None may have an alternative at top level.
"""

import re
import string
from collections.abc import Iterable, Sequence

from ...probe.vendors import nvidia
from ...probe.vendors.nvidia.statuses import NVML
from .languages import CANNOT_OPEN, NOT_A_LINK
from .phrases import PHRASES

_FOLD = bytes.maketrans(
    string.ascii_uppercase.encode() + b'"`\t\v\f>|*\\',
    string.ascii_lowercase.encode() + b"''" + b" " * 7,
)
SPACE = rb"[ '\r\n]{0,100}"
# Those of glibc's locales, and of Windows. One log may mix them, so each is a spelling to look for.
_ENCODINGS = "utf-8 cp1250 cp1251 cp1252 cp1254 iso8859-2 koi8-r gbk big5 euc-jp euc-kr shift-jis"


def fold(text: bytes) -> bytes:
    return text.translate(_FOLD)


def literal(text: bytes) -> list[bytes]:
    """An expression for each character, and one for each run of spaces and quotation marks."""
    characters = re.findall(rb"[ ']+|.", fold(text))
    return [SPACE if one[:1] in b" '" else re.escape(one) for one in characters]


def _any_of(texts: Iterable[str]) -> bytes:
    longest_first = sorted(set(texts), key=lambda text: (-len(text), text))
    return b"(?:%b)" % b"|".join(b"".join(literal(text.encode())) for text in longest_first)


def _opening(words: Sequence[str]) -> bytes:
    """For a field that is tried at every word: `re` skips a branch fast by its first letter."""
    folded = sorted((fold(word.encode()) for word in words), key=lambda word: (-len(word), word))
    rests = b"|".join(b"(?<=%c)%b" % (word[0], word[1:]) for word in folded)
    return b"[%b](?:%b)" % (bytes(sorted({word[0] for word in folded})), rests)


def _stems(libraries: Iterable[str]) -> bytes:
    return _any_of(name.removeprefix("lib") for name in libraries)


def _translated(phrases: Sequence[str]) -> bytes:
    """English, which comes first, may be wrapped."""
    forms = {text.encode(name, "replace") for text in phrases[1:] for name in _ENCODINGS.split()}
    whole = sorted(re.escape(fold(form)) for form in forms if b"?" not in form)
    return b"(?:%b)" % b"|".join([_any_of(phrases[:1]), *whole])


_SO = rb"[a-z0-9_+-]{0,40}\.(?:so(?:\.\d{1,4}){0,4}|(?:\d{1,2}\.){0,3}dylib)(?![a-z0-9]|\.\d)"
_NVIDIAS = [family.name for family in nvidia.VENDOR.libraries]
# NCCL looks for libnccl-net and its other plugins in every healthy run.
_LOOKALIKES = _stems([*nvidia.VENDOR.lookalikes, "libnccl-"])
_AMDS = rb"hip|amdhip|amd_comgr|hsa-runtime|rccl|roc[bfmrst]|miopen"
_OTHERS = _AMDS + rb"|[a-z0-9_-]{1,30}[_-]cuda"  # and frameworks' own
_LIBRARY = rb"lib(?!%b)(?:%b|%b)" % (_LOOKALIKES, _stems([*_NVIDIAS, *nvidia.UNCHECKED]), _OTHERS)
_DLL = (
    rb"(?<![a-z0-9])(?:cu[bdfprs]|nv|zlibwapi|amdhip|llama|[a-z0-9_]{1,30}[_-](?:cuda|nvrtc))"
    rb"[a-z0-9_-]{0,40}\.dll"
)
_CUDA_PARTS = ("CUDA", "cuDNN", "cuBLAS", "cuFFT", "cuSOLVER", "cuSPARSE")
_ANSWER = rb"[)\] '\r\n:=,#?-]{0,120}(?:out ?\[\d{1,5}\]:[ \r\n]{0,9}|(?:is|returns?)[ ']{1,3})?"

FIELDS = {
    **PHRASES,
    "number": rb"\d{1,6}(?!\d)",
    "positive": rb"[1-9]\d{0,2}(?![\d.:/-]\d|\d)",
    "positive_number": rb"[1-9]\d{0,8}",
    "zero": rb"0(?![\d.:/-]\d|\d)",
    "version": rb"\d{1,6}(?:(?:\.|, ?)\d{1,6}){0,3}",
    "pci": rb"(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}(?:\.\d)?",
    "hex": rb"[0-9a-fx:]{1,40}",
    "architecture": rb"(?:sm|compute)_\d{2,3}[af]?",
    "library": _LIBRARY + _SO,  # only those of GPU software
    "file": b"(?:%b|%b)" % (_LIBRARY + _SO, _DLL),
    "dll": _DLL,
    "optional": rb"(?:lib)?%b[a-z0-9_.]{1,40}" % _stems(nvidia.OPTIONAL),
    "any_library": rb"lib" + _SO,
    "folder": rb"(?:/[^ '\r\n:;]{0,300}/)?",
    "folders": rb"[:;]?[/$~.][^ '\r\n,)]{0,1500}",
    "word": rb"[a-z0-9_.]{1,20}",
    "symbol": rb"[a-z0-9_]{1,200}",
    "gpu_symbol": rb"_{0,2}%b\w{0,80}" % _stems(_NVIDIAS),
    "component": _opening(nvidia.COMPONENTS),
    "gpu_word": _opening([*_CUDA_PARTS, "GPU", "NVRTC", "OpenCL"]),
    "module": rb"nvidia(?:[_-](?:current|\d{3}|updates|open)){0,2}(?![\w-])",
    "uvm": rb"nvidia(?:[_-](?:current|\d{3}|updates|open)){0,2}[_-]uvm",
    "node": rb"nvidia(?:ctl|\d{1,2}|-uvm(?:-tools)?)(?![\w-])",
    "python_file": rb"[a-z0-9_]{1,60}\.py",
    "not_success": rb"(?! {0,3}(?:no error|none|cudasuccess|0\b))",
    "signal": rb"sig(?:segv|abrt|bus|ill|fpe)",
    "library_status": rb"cu(?:blas|dnn|solver|sparse|rand)_status_(?!success)[a-z_]{4,40}",
    "cuda_name": rb"cuda_?error_?[a-z_]{4,50}",
    "status": rb"[ :=(\[']{1,4}\d{1,3}(?=[)\]']?(?:[.,;]?[ ]?[\r\n]|[.,;] ))",
    "nvml_name": rb"nvml_?error_[a-z_]{4,40}",
    "nvml_text": _any_of(text for code in NVML.values() for text in code.texts),
    "mask": rb"(?:'{2}(?!\w)|[ ']{0,3}(?:-1|all)(?![\w.-])|(?= {0,9}[\r\n]))",
    "cpu_build": rb"cpu(?<=\d\+cpu)",
    "few_megabytes": rb"[12]?\d{1,2}(?!\d)",
    "cpu_variant": rb"(?:(?:mkl|eigen|cpu)_[a-z0-9_]{1,40}|py3\.\d{1,2}_cpu_\d)",
    # Before 2.1, the package named tensorflow had no GPU support.
    "split_release": rb"(?:1\.\d{1,2}|2\.0)\.\d(?=\)? {0,40}[\r\n])",
    "without_gpus": rb"(?= {1,9}[-a-z])(?![^\x1e]{0,400}--(?:gpus|runtime|device|hooks))",
    "container_id": rb"[0-9a-f]{12}(?![\w.-])",
    "permissive": rb"[^\r\n]{0,250}?tclass=chr_file permissive=1",
    "any_dll": rb"[a-z0-9_+-]{1,60}(?:\.\d{1,3}){0,3}\.dll",
    "cuda_dll": rb"cu(?!pti)[bdfprs][a-z0-9_]{0,40}\.dll",
    "gpu_module": rb"(?:\w{0,30}(?:cuda|gpu|tensorflow|onnxruntime|torch|paddle|triton|attn|llama)"
    rb"\w{0,30}|cu(?:blas|dnn|py)\w{0,20}|\w{0,10}_c)\b",
    "error_class": rb"[a-z]{0,20}(?:error|exception):",
    "framework": rb"(?:torch|tensorflow|jax|jaxlib|cupy|cudf|cuml|onnxruntime|paddle|pycuda"
    rb"|tensorrt|mxnet|vllm)(?![\w.-])",
    "extension": rb"(?!aten|quantized|torchvision)\w{1,30}",
    "overload": rb"(?:\.\w{1,30})?",
    "tensor": rb"(?:float|half|double|long|int|byte|bool|bfloat16)tensor",
    "torch_symbol": rb"_{1,2}z(?:t[ivs])?nk?(?:2at|3c10|5torch|6caffe2)",
    "gpu_name": rb"\w{0,30}gpu\w{0,30}",
    "error_name": rb"(?!_t\b|_?success)\w{3,40}",
    "only_providers": rb"azure(?<=\['azure)executionprovider', ?'cpuexecutionprovider'\]",
    "local_version": rb"(?:\+(?:cu\d{2,3}|rocm[\d.]{1,6}))?",
    "xpu_build": rb"xpu(?<=\d\+xpu)",
    "rocm_build": rb"rocm(?<=\d\+rocm)\d",
    "not_found": rb"(?:not found|no such file|(?:[a-z]{0,6}n[o']t|unable to|failed to) "
    rb"(?:find|locate|load|launch|open|get))",
    "compiler": rb"(?:ptxas|libdevice|(?:lib)?nv(?:vm|rtc))",
    "plugin": rb"\w{0,40}?(?:plugin|pjrt|ffi handler|custom.call)",
    "answer": _ANSWER,
    "end": rb"(?= {2}| ?[\r\n]|@)",
    "cannot_open": _translated(CANNOT_OPEN),
    "not_a_link": _translated(NOT_A_LINK),
}
# Fields that a quotation gives in these words, whatever the log had.
WORDINGS = {
    "cannot_open": CANNOT_OPEN[0],
    "not_a_link": NOT_A_LINK[0],
    "permissive": " … permissive=1",
    "answer": " … ",
    "container_id": "…",
    "cpu_build": "+cpu",
    "rocm_build": "+rocm",
    "xpu_build": "+xpu",
    "about_gpu": " …",
    "names_gpu": " …",
    "went_wrong": " …",
    "raised": "…Error:",
    "rest": "",
}
