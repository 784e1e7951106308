"""What single messages mean, and what their look-alikes do not."""

import random

import pytest
from support.kernels import codes, said
from support.logs import outcome, read

from jupyter_gpu_doctor.logs import kernel_log
from jupyter_gpu_doctor.logs.catalogue import MESSAGES
from jupyter_gpu_doctor.logs.message import Failure
from jupyter_gpu_doctor.logs.scan import Scan
from jupyter_gpu_doctor.logs.templates import Finder, wordings
from jupyter_gpu_doctor.probe.vendors.nvidia.statuses import CUDA, NVML

NO_DEVICE = "\nRuntimeError: No CUDA GPUs are available"
UNKNOWN = "\nfailed call to cuInit: CUDA_ERROR_UNKNOWN: unknown error"
CANNOT_OPEN = "cannot open shared object file: No such file or directory"
AVC = 'avc:  denied  { read } for pid=7 comm="python" name="%s" tclass=chr_file permissive=%d'
HOOK = "Error: OCI runtime error: error executing hook `/usr/bin/%s` (exit code: 1)"
XLA_GPU = 'name: "/device:CPU:0", name: "/device:XLA_GPU:0"'
DLERROR = (
    "Could not load dynamic library 'libcudnn.so.8'; "
    "dlerror: libcudnn.so.8: cannot open shared object file: "
)
ASKED = """>>> torch.cuda.is_available()
False
>>> torch.version.cuda
'%s'
| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4 |"""
NO_CUDNN = """Created TensorFlow device (/device:GPU:0 with %d MB memory) -> physical GPU
Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"""

# The code, a log that shows it, and a look-alike that does not.
PAIRS = [
    ("native-crash", "python[71]: segfault at 0 ip 7f sp 7f error 4", "vlc[71]: segfault at 0 ip"),
    ("native-crash", "段错误 (核心已转储)", "image segmentation faults: 0"),
    ("job-without-gpu", "CUDA_VISIBLE_DEVICES=NoDevFiles", "SLURM_JOB_GPUS=0" + NO_DEVICE),
    ("container-without-gpu", "docker run ml" + NO_DEVICE, "docker run --gpus all ml" + NO_DEVICE),
    ("container-without-gpu", "docker run ml" + NO_DEVICE, "nvidia-docker run ml" + NO_DEVICE),
    (
        "container-without-gpu",
        'could not select device driver "" with capabilities: [[gpu]].',
        "unknown or invalid runtime name: kata",
    ),
    ("driver-too-old", ASKED % "12.1", ASKED % "11.8"),
    ("native-crash", "Command exited with status 139", "Command exited with status 1"),
    ("native-crash", "Unexpected bus error encountered in worker.", "a bus error in the timetable"),
    ("unexplained", HOOK % "nvidia-container-toolkit", HOOK % "oci-seccomp-bpf-hook"),
    ("unexplained", "jax.devices()\n[CpuDevice(id=0)]", "jax.devices('cpu')\n[CpuDevice(id=0)]"),
    ("unexplained", XLA_GPU, XLA_GPU + ', name: "/device:GPU:0"'),
    ("unexplained", "Can't initialize NVML", "Can't initialize NVML\ntensor(1, device='cuda:0')"),
    ("library-broken", DLERROR + "Permission denied", DLERROR + "No such file or directory"),
    ("gpu-busy", NO_CUDNN % 61, NO_CUDNN % 6100),
    ("no-gpu-hardware", "NVRM: No NVIDIA GPU found.", "If no NVIDIA GPU is found, we use the CPU."),
    ("gpu-fault", "NVRM: Xid (PCI:0000:08:00): 48, x", "NVRM: Xid (PCI:0000:08:00): 43, x"),
    ("driver-not-loaded", "FATAL: Module nvidia not found", "FATAL: Module nvidia-fs not found"),
    (
        "devices-hidden",
        "no NVIDIA GPU device is present: /dev/nvidia0 does not exist",
        "ls: cannot access '/dev/nvidia-caps': No such file or directory",
    ),
    (
        "device-permission",
        "could not open the device file /dev/nvidiactl (Permission denied).",
        "could not open the device file /dev/sda (Permission denied).",
    ),
    ("selinux-denied", AVC % ("nvidiactl", 0), AVC % ("nvidiactl", 1)),
    ("selinux-denied", AVC % ("nvidia0", 0), AVC % ("renderD128", 0)),
    (
        "selinux-denied",
        "Failed to initialize NVML: Insufficient Permissions\n$ getenforce\nEnforcing",
        "Failed to initialize NVML: Insufficient Permissions\n$ getenforce\nPermissive",
    ),
    ("device-access-revoked", "Failed to initialize NVML: Unknown Error", "HTTP: Unknown Error"),
    ("driver-stub", "Error 34: CUDA driver is a stub library", "-L/usr/local/cuda/lib64/stubs"),
    (
        "driver-version-mismatch",
        "kernel version 384.130.0 does not match DSO version 375.66.0",
        "kernel version seems to match DSO: 384.130.0",
    ),
    ("uvm-unavailable", "could not insert 'nvidia_uvm': x", "nvidia-uvm: Loaded the UVM driver"),
    ("driver-needs-reset", "PM: suspend exit" + UNKNOWN, "PM: suspend exit" + NO_DEVICE),
    ("fabric-not-ready", "Error 802: system not yet initialized", "db: system not yet initialized"),
    ("mig-misconfigured", "|  No MIG devices found  |" + NO_DEVICE, "|  No MIG devices found  |"),
    (
        "gpu-busy",
        "RuntimeError: CUDA error: out of memory",
        "kernel: Out of memory: Killed process 7 (java)",
    ),
    (
        "devices-masked",
        'export CUDA_VISIBLE_DEVICES=""' + NO_DEVICE,
        'export CUDA_VISIBLE_DEVICES="0"' + NO_DEVICE,
    ),
    (
        "devices-masked",
        "CUDA_VISIBLE_DEVICES=-1 python a.py" + NO_DEVICE,
        "x = 1  # CUDA_VISIBLE_DEVICES=-1" + NO_DEVICE,
    ),
    (
        "framework-forced-cpu",
        "JAX_PLATFORMS=cpu\nRuntimeError: Unknown backend: 'gpu' requested",
        "JAX_PLATFORMS=cpu,cuda\nRuntimeError: Unknown backend: 'gpu' requested",
    ),
    (
        "package-conflict",
        "tensorflow==1.14.0\ntensorflow-gpu==1.14.0\nNum GPUs Available: 0",
        "tensorflow==2.4.0\ntensorflow-gpu==2.4.0\nNum GPUs Available: 0",
    ),
    (
        "cpu-only-build",
        "AssertionError: Torch not compiled with CUDA enabled",
        '$ grep -r "Torch not compiled with CUDA enabled" .',
    ),
    ("cpu-only-build", "2.3.0+cpu\nCUDA available: False", "2.3.0+cu121\nCUDA available: False"),
    (
        "driver-too-old",
        "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.4, please",
        "The NVIDIA driver's CUDA version is 12.2 which is older than the ptxas CUDA version",
    ),
    (
        "gpu-architecture-unsupported",
        'cudaError_t 48 : "no kernel image is available for execution on the device" returned',
        "TensorFlow was not built with CUDA kernel binaries compatible with compute capability 9.0",
    ),
    (
        "library-shadowed",
        "libtorch_cuda.so: undefined symbol: ncclCommRegister",
        "libtorch_cpu.so: undefined symbol: iJIT_NotifyEvent",
    ),
    (
        "restart-needed",
        "RuntimeError: Cannot re-initialize CUDA in forked subprocess.",
        '    306         "Cannot re-initialize CUDA in forked subprocess. To use CUDA with "',
    ),
    ("library-broken", "/lib/libcuda.so.1: file too short", "/lib/libssl.so.3: file too short"),
    (
        "library-not-on-path",
        f"libcudnn.so.8: {CANNOT_OPEN}; LD_LIBRARY_PATH: /a\n/opt/dnn/libcudnn.so.8.1.0\n",
        f"libcudnn.so.8: {CANNOT_OPEN}; LD_LIBRARY_PATH: /opt/dnn/\n/opt/dnn/libcudnn.so.8.1.0\n",
    ),
    (
        "library-wrong-version",
        f"libcudnn.so.8: {CANNOT_OPEN}\n$ ls\nlibcudnn.so  libcudnn.so.9  libcudnn.so.9.1.0\n",
        f"libcudnn.so.8: {CANNOT_OPEN}\nShould I try ln -s /usr/lib/libcudnn.so.9\n",
    ),
    ("library-missing", f"libcudart.so.12: {CANNOT_OPEN}", f"libicudata.so.70: {CANNOT_OPEN}"),
    ("library-missing", "\tlibcublas.so.11 => not found", "\tlibcublas.so.11 => /lib/x.so (0x7f)"),
    (
        "library-missing",
        "Could not load dynamic library 'cudnn64_8.dll'; dlerror: cudnn64_8.dll not found",
        "Could not load dynamic library 'cupti64_112.dll'; dlerror: cupti64_112.dll not found",
    ),
    (
        "compiler-not-found",
        "INTERNAL: libdevice not found at ./libdevice.10.bc",
        "Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice.",
    ),
    (
        "toolkit-mismatch",
        "The detected CUDA version (12.1) mismatches the version that was used to compile\n"
        "PyTorch (11.8).",
        "The detected CUDA version (12.1) has a minor version mismatch with the version that",
    ),
    (
        "library-missing",
        f"libnccl.so.2: {CANNOT_OPEN}",
        f"NCCL INFO NET/Plugin: libnccl-net.so: {CANNOT_OPEN}",
    ),
    ("unexplained", "INFO: No GPU found", 'logger.info("No GPU found")'),
    ("unexplained", "cuDNN error: something new", "CUDA error: no error"),
    ("unexplained", "Num GPUs Available:  0", "Num GPUs Available:  10"),
    ("unexplained", "cudaGetDeviceCount returned 30\n-> unknown error", "cuInit returned 0"),
    ("unexplained", "WARNING: No GPU detected!", "Skipped when no GPU is detected."),
    ("unexplained", "RuntimeError: CUDA error: invalid argument", "OSError: Invalid argument"),
]


@pytest.mark.parametrize(("code", "log", "look_alike"), PAIRS, ids=[pair[0] for pair in PAIRS])
def test_a_message_and_its_look_alike(code, log, look_alike):
    report = read(log)
    assert outcome(report) == code
    assert "%gpudoctor" in report["findings"][0]["fix"]["text"]
    assert outcome(read(look_alike)) != code


def test_ldconfigs_complaint_is_a_warning_and_only_about_gpu_libraries():
    complaint = "/sbin/ldconfig.real: %s is not a symbolic link"
    report = read(complaint % "/usr/local/cuda/lib64/libcudnn.so.7")
    assert (report["verdict"], codes(report)) == ("ok", ["soname-not-symlink"])
    assert codes(read(complaint % "/usr/lib/wsl/lib/libcuda.so.1")) == ["harmless"]
    assert codes(read(complaint % "/usr/lib/libtbb.so.12")) == []


def test_every_cuda_status_is_known_by_name_and_by_text():
    for number, status in CUDA.items():
        forms = [f"cudaError{status.names[0]}", f"CUDA_ERROR_{status.names[-1]}"]
        forms += [f"CUDA error: {text}" for text in status.texts]
        reports = [read(form) for form in forms]
        assert len({tuple(codes(report)) for report in reports}) == 1, number
        assert reports[0]["findings"], number
        assert "a call to CUDA failed" not in said(reports), number


def test_every_nvml_status_is_known_by_name():
    for status in NVML.values():
        assert read(f"NVML_ERROR_{status.names[0]}")["findings"], status
    assert outcome(read("pynvml.NVMLError_LibRmVersionMismatch: x")) == "driver-version-mismatch"


def test_only_the_xids_of_the_card_or_the_driver_are_errors():
    for number, meaning in kernel_log.XIDS.items():
        report = read(f"NVRM: Xid (PCI:0000:08:00): {number}, pid=1")
        assert (outcome(report) == "gpu-fault") == (meaning.blame in ("hardware", "driver"))
        assert meaning.name in said(report)


EXAMPLES = {
    "few_megabytes": "61",
    "number": "7", "positive": "2", "zero": "0", "version": "1.2", "pci": "0000:08:00", "hex": "6",
    "architecture": "sm_120", "library": "libcudnn.so.8", "file": "libcudnn.so.8", "answer": ": ",
    "dll": "cudnn64_8.dll", "optional": "libnvinfer.so.7", "any_library": "libz.so.1", "end": "\n",
    "folder": "/opt/", "folders": "/a:/b", "symbol": "x1", "gpu_symbol": "cudaFree", "mask": "-1",
    "component": "cuFFT", "module": "nvidia", "uvm": "nvidia_uvm", "node": "nvidia0",
    "signal": "SIGSEGV", "library_status": "CUDNN_STATUS_BAD_PARAM", "status": " 100\n",
    "cuda_name": "cudaErrorUnknown", "nvml_name": "NVML_ERROR_UNKNOWN", "nvml_text": "Timeout",
    "cpu_build": "2+cpu", "cpu_variant": "mkl_py37", "split_release": "1.13.1\n", "gpus": "GPUs",
    "without_gpus": " ml", "container_id": "0123456789ab", "a_gpu": "a GPU.", "was_found": "found",
    "python_file": "conv.py", "not_success": "",
    "any_dll": "c10.dll", "cuda_dll": "cudart64_12.dll", "gpu_module": "_C", "framework": "jax",
    "extension": "kaolin", "overload": "", "tensor": "HalfTensor", "torch_symbol": "_ZN2at",
    "gpu_name": "GpuIndex", "error_name": "Unknown", "local_version": "",
    "only_providers": "['AzureExecutionProvider', 'CPUExecutionProvider']",
    "rocm_build": "2+rocm6", "positive_number": "4096", "reach": "find", "built_with": "built for",
    "accelerator": "CUDA support", "left_out": " is not compiled in", "cpu_edition": "a CPU build",
    "gpu_edition": "the GPU build of", "anew": "rebuild it with", "the_cpu": "the CPU",
    "the_gpu": "the GPU", "yes": "True", "no": "False", "about_gpu": " it needs a GPU", "rest": "",
    "two_gpus": ": cuda:0, cuda:1", "names_cpu": " cpu", "device": "device:", "placed": "on",
    "back_to": "to", "be_run": "run on", "raised": "OwnError: ", "error_class": "LinkError:",
    "xpu_build": "2+xpu", "word": "gfx900", "gpu_word": "NVRTC",
    "a_model": " the model", "names_gpu": " wake the GPU",
    "went_wrong": " start failed", "ran_out": " ran out of memory", "capability": "Ampere",
    "is_absent": " not found", "permissive": " tclass=chr_file permissive=1",
    "cannot_open": "cannot open shared object file", "not_a_link": "is not a symbolic link",
}  # fmt: skip


def example_lines():
    examples = {name + suffix: text for name, text in EXAMPLES.items() for suffix in ("", "2", "3")}
    for message, templates in MESSAGES.items():
        for text in (text for template in templates for text in wordings(template)):
            yield message, text.format_map(examples).replace("…", "x")


def test_no_template_is_hidden_by_another():
    finder = Finder(MESSAGES)
    hidden = [
        line
        for message, line in example_lines()
        if not message.after
        if message not in [one.message for one in Scan(finder, [line.encode()]).sightings]
    ]
    assert hidden == []


@pytest.mark.full
def test_an_error_is_never_lost_whatever_stands_beside_it():
    pairs = list(example_lines())
    lines, pick = [line for _, line in pairs], random.Random(0)
    for message, line in pairs:
        for others in (0, 1, 6):
            report = read("\n\n".join([*pick.sample(lines, others), line]))
            sure = isinstance(message, Failure) and not (message.after or message.unless_gpu_found)
            assert report["verdict"] == "broken" or not sure, line


def test_the_catalogue_names_only_codes_that_it_can_word():
    assert [message.code for message in MESSAGES if not message.code.advice] == []
    failures = [message for message in MESSAGES if isinstance(message, Failure)]
    assert [code for message in failures for code in message.related if not code.cause] == []
