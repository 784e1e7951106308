"""HIP's and HSA's errors. Each line is written after the program that prints it."""

import re

import pytest
from support.kernels import codes, said
from support.logs import outcome, read

KFD = "Unable to open /dev/kfd read-write: "
NO_START = "\nCall returned HSA_STATUS_ERROR_OUT_OF_RESOURCES: The runtime failed to allocate"
NO_SO = ": cannot open shared object file: No such file or directory"
IGNORED = "Ignoring visible gpu device (device: 1, name: AMD) with AMDGPU version : gfx1036."
ARCHITECTURE = "gpu-architecture-unsupported"


@pytest.mark.parametrize(
    ("log", "code", "words"),
    [
        (KFD + "Permission denied" + NO_START, "device-permission", "render"),
        (KFD + "Operation not permitted" + NO_START, "device-access-revoked", "--device /dev/kfd"),
        (KFD + "Cannot allocate memory" + NO_START, "unexplained", "dmesg"),
        (KFD + "No such file or directory", "driver-not-loaded", "amdgpu"),
        (NO_START, "unexplained", "could not start"),
        ('adding custom device "/dev/kfd": no such file or directory', "driver-not-loaded", "host"),
        ("kfd kfd: amdgpu: skipped device 1002:67df, PCI rejects atomics", "unexplained", "slot"),
        ("RuntimeError: No HIP GPUs are available", "unexplained", "ROCR_VISIBLE_DEVICES"),
        ("failed call to hipInit: HIP_ERROR_NoDevice", "unexplained", "ROCm found no GPU"),
        (
            "Unable to initialize backend 'rocm': FAILED_PRECONDITION: No visible GPU devices.",
            "unexplained",
            "ROCm found no GPU",
        ),
        ("RuntimeError: HIP error: invalid device ordinal", "unexplained", "use device 0"),
        ("RuntimeError: HIP error: invalid device function", ARCHITECTURE, "rocminfo"),
        (IGNORED, ARCHITECTURE, "TensorFlow"),
        ("HSA_OVERRIDE_GFX_VERSION gfx1030 is invalid", ARCHITECTURE, "three numbers"),
        (
            "RuntimeError: HIP_VISIBLE_DEVICES contains more devices than ROCR_VISIBLE_DEVICES",
            "devices-masked",
            "Unset HIP_VISIBLE_DEVICES",
        ),
        ("HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang", "gpu-fault", "Restart"),
        (
            "Queue 0x7f aborting with error : HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: The",
            "unexplained",
            "AMD_SERIALIZE_KERNEL",
        ),
        ("ImportError: libhsa-runtime64.so.1" + NO_SO, "library-missing", "release of ROCm"),
        ("ImportError: librccl.so.1" + NO_SO, "library-missing", "release of ROCm"),
        (
            "ImportError: /opt/rocm/lib/libamdhip64.so.6: undefined symbol: hsa_amd_vmem_map",
            "library-shadowed",
            "another ROCm release",
        ),
    ],
)
def test_an_error_gets_its_cause_and_advice_for_amds_gpus(log, code, words):
    report = read(log)
    assert codes(report) == [code]
    assert words in said(report["findings"])
    assert not re.search(r"(?i)nvidia|\d+\.\d+\.\d+", said(report["findings"][0]["fix"]))


@pytest.mark.parametrize(
    "log",
    [
        "/opt/amdgpu/share/libdrm/amdgpu.ids: No such file or directory",
        "UserWarning: Attempting to use hipBLASLt on an unsupported architecture!",
        IGNORED + "\nCreated device /job:localhost/replica:0/task:0/device:GPU:0 with 9 MB memory",
    ],
)
def test_what_healthy_runs_print_is_harmless(log):
    report = read(log)
    assert (outcome(report), codes(report)) == ("ok", ["harmless"])
