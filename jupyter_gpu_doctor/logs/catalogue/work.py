"""Work that runs on the CPU, and the program's own mistakes with devices."""

from functools import partial

from ...model.codes import Code
from ..message import Catalogue, Detail, Failure, Noise, Unexplained
from . import causes
from .symptoms import NOT_A_CONDITION

# One operation on the CPU is routine in a run that uses the GPU.
_OF_THE_WHOLE = NOT_A_CONDITION + r"(?!.*\b(?:op|ops|operators?|operations?|nodes?)\b(?![^.]*\. ))"
_STARTS_THE_LINE = r"(?:\A|[\]:|]|\s-|INFO)\s*\Z"
# These say where the work ran and not why, so any other failure is taken for their cause.
_on_the_cpu = partial(
    Failure, Code.WORK_ON_CPU, detail=Detail.OUTCOME, related=causes.NO_GPU, unless_gpu_used=True
)
_mixed = partial(
    Failure,
    Code.WORK_ON_CPU,
    "one step was given tensors on the CPU where it needs them on the GPU",
    advice="Move the model, and every tensor that meets it, to the same device: "
    "model.to(device), and x = x.to(device) for each batch. A tensor that is made inside the "
    "model needs the device too.",
    is_programs_own=True,
)

MESSAGES: Catalogue = {
    _mixed(): [
        "Expected all tensors to be on the same device",
        "Input type (torch.{tensor}) and weight type (torch.cuda.{tensor2})",
        "Input type (torch.cuda.{tensor}) and weight type (torch.{tensor2})",
        "Input type (CUDA{symbol}) and weight type (CPU{symbol2})",
        "Input type (CPU{symbol}) and weight type (CUDA{symbol2})",
        "Input type (MPSFloatType) and weight type (torch.{tensor})",
        "type torch.{tensor} but {found|got} {type |}torch.cuda.{tensor2}",
        "type torch.cuda.{tensor} but {found|got} {type |}torch.{tensor2}",
        "{backend|device type|device} CUDA {but got|and} {backend |device type |device |}CPU",
        "{backend|device type|device} CPU {but got|and} {backend |device type |device |}CUDA",
        "is on CPU, but expected {it|them} to be on GPU",
        "{on|at} {the same|different} {device|devices}{names_cpu}",
        "{device mismatch|device type different}{names_cpu}",
        "should be either on cpu or on the same device as the indexed tensor",
        "parameters and buffers on device cuda:{number} … found one of them on device: cpu",
        "cannot be accessed from Triton (cpu tensor?)",
        "Placeholder storage has not been allocated on MPS device",
        "Expected a 'cuda' device type for generator but found 'cpu",
    ],
    _mixed(detail=Detail.WRAPPER, after=r"(?:Error|Exception): .*\Z"): [
        "must be {a CUDA tensor|CUDA tensor|on CUDA|on GPU|on the GPU|on a CUDA device}",
        "is_cuda() to be true, but got false",
        "with arguments from the 'CPU' backend",
        "Expected a cuda device, but got: cpu",
    ],
    Unexplained(
        "one step was given tensors on two different GPUs",
        advice="Move the inputs to the GPU of the layer that takes them, or keep to one GPU.",
        is_programs_own=True,
    ): ["Expected all tensors to be on the same device{two_gpus}"],
    Unexplained(
        "data on the GPU was given to code that runs on the CPU",
        advice="The GPU works. Copy the data back first: x.cpu() with PyTorch, x.get() with CuPy.",
        is_programs_own=True,
    ): [
        "can't convert {cuda:0 device type|mps:0 device type|CUDA} tensor to numpy",
        "Implicit conversion to a {host |}NumPy array {via __array__ |}is not allowed",
    ],
    Failure(Code.WORK_ON_CPU, "a GPU was found, but {who} was not told to use it"): [
        "GPU available but not used",
        "GPU available: True{| (cuda)| (mps)}, used: False",
        "GPU is available in the environment, but no 'device' argument is passed",
        "You have a CUDA device, so you should probably run with",
    ],
    _on_the_cpu("llama.cpp put none of the model's layers on the GPU"): [
        "offloaded 0/{number} layers to GPU",
        "layers.offload={zero}",
        "layer {number} assigned to device CPU",
    ],
    _on_the_cpu("the work ran on the CPU", after=_OF_THE_WHOLE): [
        "Using {the_cpu}",
        "{Running|Training|Computing|Inference} {placed} {the_cpu}",
        "{Using|Use|Selected|Current} {device} {the_cpu}",
        "{parameters()).device|model.device}{answer}{device(type='cpu')|cpu}",
        "Setting {ds_|}accelerator to cpu",
        "Device set to {the_cpu}",
        "{FP16|float16|half precision} is not supported on CPU",
        "Applied providers: ['CPUExecutionProvider']",
        "inference compute{names_cpu}",
        "torch{-| }{version}{local_version} CPU",
    ],
    _on_the_cpu("the work ran on the CPU", after=_STARTS_THE_LINE): [
        "Device: cpu{end}",
    ],
    _on_the_cpu(
        "a model in half precision ran on the CPU", after=r"(?:_cpu_?|KernelImpl)['\"] \Z"
    ): ["not implemented for 'Half"],
    Unexplained(
        "{who} fell back to the CPU",
        detail=Detail.OUTCOME,
        related=causes.NO_GPU,
        after=_OF_THE_WHOLE,
        unless_gpu_used=True,
    ): [
        "{Falling|Fall|Falls|Fell} back {to|on} {the_cpu}",
        "{Fallback|Defaulting|Switching|Reverting|Setting device} {back_to} {the_cpu}",
        "Falling back to ['CPUExecutionProvider']",
        "changed from GPU to CPU",
        "{Using|Use|Running on} {the |}CPU instead",
        "will {be_run} {the_cpu}",
    ],
    Unexplained(
        "CTranslate2 was asked for a precision that its device lacks: the CPU, or an old GPU",
        detail=Detail.OUTCOME,
        related=causes.NO_GPU,
        advice='If the model is meant for the GPU, pass device="cuda". On the CPU or an old GPU, '
        'pass compute_type="int8" or "float32".',
    ): ["Requested {symbol} compute type, but the target device or backend do not support"],
    Noise("is about single operations or copies, and the rest runs on the GPU"): [
        "is not currently supported on the MPS backend and will fall back{rest}",
        "Falling back to prediction using DMatrix due to mismatched devices{rest}",
        "Memcpy nodes are added to the graph{rest}",
    ],
}
