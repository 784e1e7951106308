"""What ROCm says: HIP, the HSA runtime below it, its libraries, and the driver amdgpu."""

from ...model.codes import Code
from ..message import Catalogue, Caution, Detail, Failure, Noise, Unexplained

# HIP has taken over CUDA's words for its statuses. On a line with this, they are not NVIDIA's.
OWN_STATUS = r"\b(?:hip|rocm)[ _]?error"
_HIP = "{HIP|ROCm} error: "
_NAMED = "{hipError|HIP_ERROR_}"  # TensorFlow and JAX write the second
_KFD = "Unable to open /dev/kfd read-write: "
_WHY_NO_GPU = (
    "Check that this user may open /dev/kfd and /dev/dri/renderD*, which usually takes the groups "
    "render and video. A container must be given those devices. ROCR_VISIBLE_DEVICES, "
    "HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES can each hide the GPU too."
)

MESSAGES: Catalogue = {
    Failure(Code.GPU_ARCHITECTURE_UNSUPPORTED, "the ROCm build has no code for this GPU"): [
        _HIP + "{invalid device function|no kernel image is available|device kernel image is}",
        _NAMED + "{NoBinaryForGpu|InvalidDeviceFunction|InvalidImage}",
        "HSA_STATUS_ERROR_INVALID_ISA",
        "rocBLAS error: {Cannot read|Could not load} … TensileLibrary",
        "{unsupported AMDGPU version|amdgpu is not supported}",
    ],
    Failure(
        Code.GPU_ARCHITECTURE_UNSUPPORTED,
        "TensorFlow's ROCm build passed over a GPU that it does not support",
        unless_gpu_found=True,  # as integrated graphics beside a card
    ): ["Ignoring visible gpu device … with AMDGPU version"],
    Failure(
        Code.GPU_ARCHITECTURE_UNSUPPORTED,
        "ROCm cannot read the value of HSA_OVERRIDE_GFX_VERSION",
        advice="Unset HSA_OVERRIDE_GFX_VERSION, or write its value as three numbers with dots "
        "between them. Then restart the kernel.",
    ): ["HSA_OVERRIDE_GFX_VERSION {word} is invalid"],
    Unexplained(
        "the GPU was given an instruction that it does not have",
        advice="If HSA_OVERRIDE_GFX_VERSION is set, unset it and restart the kernel. Otherwise "
        "install a ROCm build that has code for this GPU.",
    ): ["HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION"],
    Failure(
        Code.DEVICES_MASKED,
        "HIP_VISIBLE_DEVICES names more GPUs than ROCR_VISIBLE_DEVICES leaves",
        advice="Unset HIP_VISIBLE_DEVICES, then restart the kernel. Leave ROCR_VISIBLE_DEVICES as "
        "it is, since a scheduler may have set that one.",
    ): ["HIP_VISIBLE_DEVICES contains more devices than ROCR_VISIBLE_DEVICES"],
    Failure(Code.GPU_BUSY, "the GPU has run out of memory", is_programs_own=True): [
        "HIP out of memory",
        _HIP + "out of memory",
        _NAMED + "OutOfMemory",
    ],
    Failure(Code.DRIVER_NOT_LOADED, "AMD's driver, amdgpu, is not loaded or is out of reach"): [
        "ROCk module is NOT loaded",
        _KFD + "No such file or directory",
        "amdgpu not found in modules",
    ],
    Failure(
        Code.DRIVER_NOT_LOADED,
        "the container's host has no /dev/kfd, through which ROCm reaches the GPU",
        advice="An admin must load AMD's driver, amdgpu, on the host. Docker Desktop runs "
        "containers in a virtual machine that has no /dev/kfd, so use Docker Engine.",
    ): ["adding custom device '/dev/kfd': no such file or directory"],
    Failure(
        Code.DEVICE_ACCESS_REVOKED,
        "the system refuses this process the GPU's device, /dev/kfd",
        advice="In a job, ask the scheduler for a GPU. Start a container with --device /dev/kfd "
        "--device /dev/dri, since mounting those files is not enough.",
    ): [_KFD + "Operation not permitted"],
    Unexplained(
        "AMD's driver is loaded, but offers no GPU for computing",
        advice="The card may be too old for ROCm. An admin can find the reason in the lines of "
        "dmesg that mention kfd.",
    ): [_KFD + "{Cannot allocate memory|Bad address|Invalid argument|Resource temporarily}"],
    Unexplained(
        "AMD's driver does not compute on a card whose PCIe slot lacks atomic operations",
        advice="An admin must move the card to a slot that is wired to the processor.",
        unless_gpu_found=True,
    ): ["PCI rejects atomics"],
    Failure(
        Code.GPU_FAULT,
        "the AMD GPU stopped answering",
        advice="Restart the kernel, and unset HSA_OVERRIDE_GFX_VERSION if it is set. If the GPU "
        "hangs again, ask an admin for a newer driver and firmware.",
    ): ["HW Exception by GPU node", _NAMED + "ECCNotCorrectable", _HIP + "uncorrectable ECC"],
    Caution(
        Code.GPU_FAULT,
        "AMD's driver has reset a GPU",
        advice="Restart the kernels that were using the GPU. Tell the admin if it happens again.",
    ): ["amdgpu: GPU reset begin"],
    Unexplained(
        "the program failed while its code ran on the GPU",
        advice="This is mostly a fault in the code, such as an index or a label out of range. "
        "Restart the kernel. To find the line, run the same step on the CPU, or with "
        "AMD_SERIALIZE_KERNEL=3.",
        is_programs_own=True,
    ): [
        "Memory access fault by GPU node",
        _HIP + "{an illegal memory access|device-side assert|unspecified launch failure}",
        _NAMED + "{IllegalAddress|LaunchFailure|Assert}",
        "HSA_STATUS_ERROR_{MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|EXCEPTION}",
    ],
    Unexplained(
        "ROCm has no GPU with the number that the program asked for, or could not start",
        detail=Detail.WRAPPER,
        advice="ROCm numbers the visible GPUs from 0, so with one GPU, use device 0. If the code "
        f"does that already, ROCm may have no GPU at all. {_WHY_NO_GPU}",
    ): [_HIP + "invalid device ordinal", _NAMED + "InvalidDevice"],
    Unexplained("ROCm found no GPU", detail=Detail.WRAPPER, advice=_WHY_NO_GPU): [
        "No HIP GPUs are available",
        _NAMED + "NoDevice",
        "no ROCm-capable device is detected",
        "No AMD GPUs were found",
        "Unable to initialize backend 'rocm': FAILED_PRECONDITION: No visible GPU devices",
    ],
    # rocminfo says so whenever the runtime does not start, whatever the reason.
    Unexplained("ROCm could not start", detail=Detail.WRAPPER, advice=_WHY_NO_GPU): [
        "Call returned HSA_STATUS_ERROR_OUT_OF_RESOURCES"
    ],
    Failure(
        Code.LIBRARY_SHADOWED,
        "{library} was loaded with a part of another ROCm release",
        advice="Take the other release's folder off LD_LIBRARY_PATH, or unload its module. Then "
        "start Jupyter again.",
    ): ["{library}: undefined symbol: hsa_{symbol}"],
    Unexplained("a call to ROCm failed", detail=Detail.OUTCOME): [
        "{HIP|ROCm|rocBLAS|MIOpen} error:{not_success}",
        "{HSA_STATUS_ERROR|hipError|HIP_ERROR_|miopenStatus|HIPBLAS_STATUS_}{error_name}",
    ],
    Noise("is about a list of the cards' names, and the GPU works without that list"): [
        "amdgpu.ids: No such file or directory"
    ],
    Noise("only says that PyTorch uses another of ROCm's libraries on this card"): [
        "Attempting to use hipBLASLt on an unsupported architecture"
    ],
    Noise("is about a file of tuning results, without which only the first run is slower"): [
        "Missing system database file"
    ],
}
