"""Signs of health, and facts that bear on a failure elsewhere in the log."""

from ...model.codes import Code
from ..message import Message
from . import causes

GPU_FOUND = Message(
    Code.HARMLESS,
    "a program found the GPU",
    [
        "Created {TensorFlow |}device {(|}/{job:localhost/replica:0/task:0/|}device:GPU:{number}",
        "Creating TensorFlow device (/{device:|}gpu:{number}",
        "Adding visible gpu devices: {number}",
        "PhysicalDevice(name='/physical_device:GPU:{number}",
        "name: '/device:GPU:{number}",
        "Found GPU at: /device:GPU:{number}",
        "Loaded cuDNN version {version}",
        "{Num GPUs|Num GPUs Available|GPUs Available|Number of GPUs}{answer}{positive}",
        "cuda.is_available(){answer}True",
        "{CUDA|GPU} {is |}available{?|}{answer}True",
        "is_gpu_available(){answer}True",
        "{CudaDevice|GpuDevice|cuda|gpu}(id={number}",
        "device='cuda:{number}')",
        "The active GPU is [{number}]",
        "found {positive} CUDA devices",
        "Detected {positive} CUDA Capable device",
    ],
    role="success",
)
DRIVER_WORKS = Message(
    Code.HARMLESS,
    "nvidia-smi reached driver {version}",
    [
        "NVIDIA-SMI {version3} Driver Version: {version}",
        "NVIDIA-SMI {version3} Driver Version: {version} CUDA Version: {version2}",
    ],
    role="success",
)
BUILT_FOR = Message(
    Code.HARMLESS,
    "PyTorch is built for CUDA {version}",
    ["torch.version.cuda{answer}{version}", "CUDA used to build PyTorch: {version}"],
    role="context",
)
OTHER_FAILURE = Message(
    Code.HARMLESS,
    "",
    ["Traceback (most recent call last)", "terminate called after throwing"],
    role="context",
)
_IN_A_CONTAINER = (*causes.NO_ACCESS, Code.DEVICES_HIDDEN, Code.DRIVER_NOT_LOADED, Code.UNEXPLAINED)

MESSAGES = (
    GPU_FOUND,
    DRIVER_WORKS,
    BUILT_FOR,
    OTHER_FAILURE,
    Message(
        Code.GPU_BUSY,
        "TensorFlow found only {few_megabytes} MB free on the GPU",
        ["with {few_megabytes} MB memory{)|:} -> {physical GPU|device}"],
        role="hint",
    ),
    Message(
        Code.HARMLESS, "nvidia-smi listed a GPU", ["GPU {number}: … (UUID: GPU-"], role="success"
    ),
    Message(
        Code.HARMLESS,
        "the driver's module {version} was loaded",
        ["NVRM: loading NVIDIA UNIX … Module {for x86_64 |for aarch64 |}{version}"],
        role="success",
    ),
    Message(
        Code.HARMLESS,
        "The driver did list a GPU, so the card and the driver are not at fault",
        ["Found device {number} with properties"],
        role="context",
        related=causes.LOAD_FAILS,
    ),
    Message(
        Code.HARMLESS,
        "The installed toolkit is CUDA {version}",
        ["Cuda compilation tools, release {version}"],
        role="context",
        related=(*causes.LOAD_FAILS, Code.COMPILER_NOT_FOUND, Code.DRIVER_TOO_OLD),
    ),
    Message(
        Code.HARMLESS,
        "This seems to run in a container, which has a GPU only if it was started with one",
        ["{docker|podman} run", "root@{container_id}", "hostname: {container_id}"],
        role="context",
        related=_IN_A_CONTAINER,
    ),
    Message(
        Code.HARMLESS,
        "The log mentions turning SELinux's labels off. If that helps, SELinux is the cause",
        ["security-opt{=| }label{=|:}disable"],
        role="context",
        related=(Code.DEVICE_PERMISSION,),
    ),
    Message(
        Code.HARMLESS,
        "Python was in {symbol}, at {python_file}:{number}",
        ["most recent call first): File '{folder}{python_file}', line {number} in {symbol}"],
        role="context",
        related=(Code.NATIVE_CRASH,),
    ),
    Message(
        Code.HARMLESS,
        "The crash was in {library}",
        ["from {folder}{library}"],
        role="context",
        related=(Code.NATIVE_CRASH,),
        after=r"#\d+ ",
    ),
)
