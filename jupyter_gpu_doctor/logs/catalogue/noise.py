"""Lines that alarm people, and that healthy runs print too."""

from ...model.codes import Code
from ..message import Message

_WHY = {
    "is a duplicate registration, logged as an error while the GPU works": [
        "Unable to register {component} factory",
        "computation placer already registered",
    ],
    "is about memory layout, and shows that the driver saw a GPU": [
        "successful NUMA node read from SysFS had negative value",
        "could not open file to read NUMA node",
        "Could not identify NUMA node of",
        "Your kernel may have been built without NUMA support",
    ],
    "is about TensorRT, which is optional": [
        "TF-TRT Warning: Could not find TensorRT",
        "Cannot dlopen some TensorRT libraries",
    ],
    "is about tuning for the CPU, and does not mean a CPU-only build": [
        "Your CPU supports instructions that this TensorFlow binary was not compiled to use",
        "This TensorFlow binary is optimized {to use available CPU|with oneAPI|with Intel(R)}",
        "The TensorFlow library wasn't compiled to use",
        "oneDNN custom operations are on",
    ],
    "is a note about logging": ["All log messages before absl::InitializeLog() is called"],
    "is a note about an optional compiler pass": [
        "Not creating XLA devices, tf_xla_enable_xla_devices not set",
        "None of the MLIR optimization passes are enabled",
        "is not a recognized feature for this target",
        "Skipping the delay kernel, measurement accuracy will be reduced",
    ],
    "only makes compiling slower": [
        "The NVIDIA driver's CUDA version is {version} which is older than the",
    ],
    "is JAX trying hardware that you do not have": [
        "Unable to initialize backend '{tpu|tpu_driver|rocm|plugin}",
    ],
    "is a query that may fail while the GPU works": [
        "Failed to determine cuDNN version (Note that … {library_status}",
        "NVML library doesn't have required functions",
        "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES",
    ],
    "is a slower way being chosen, not a failure": [
        "The caller indicates that this is not a failure",
        "Plan failed with a cudnnException: … {library_status}",
        "Some nodes were not assigned to the preferred execution providers",
        "will likely result in GPU under-utilization",
    ],
    "is Kaldi's advice for shared machines": ["Not in compute-exclusive mode"],
    "comes from a conda folder on LD_LIBRARY_PATH, and does not concern the GPU": [
        "libtinfo.so.{number}: no version information available",
    ],
    "is printed whenever the driver's module loads": [
        "nvidia: {loading out-of-tree module taints kernel|module license 'NVIDIA' taints kernel}",
        "nvidia: module verification failed",
    ],
    "is how WSL2 installs its driver": ["usr/lib/wsl/lib/{library} {not_a_link}"],
    "is about a package's name, and changes nothing": ["The pynvml package is deprecated"],
}
MESSAGES = tuple(Message(Code.HARMLESS, why, templates, "noise") for why, templates in _WHY.items())
