"""Machines rebuilt from public bug reports. The driver's answers are those that each one quotes."""

from pathlib import Path

from support import hosts, libraries, logs
from support.hosts import cause, commands
from support.kernels import said
from support.libraries import write
from support.machine import SYSTEM_LIB, device, on_machine

OPEN_MODULE = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build\n"
TEGRA_DRIVER = """
#include <fcntl.h>
int cuInit(void) { return open("/dev/nvmap", O_RDWR) < 0 ? 100 : 0; }
"""


def jetson(machine, **modes):
    write("/etc/nv_tegra_release", "# R32 (release)\n")
    libraries.library(SYSTEM_LIB, "libcuda.so.1", source=TEGRA_DRIVER)
    machine.ldconfig()
    device("/dev/nvmap")
    device("/dev/nvhost-ctrl-gpu")
    hosts.restrict(pattern="nv*", **modes)


@on_machine
def test_the_open_modules_memory_management_fails(machine):
    """https://github.com/NVIDIA/open-gpu-kernel-modules/issues/947"""
    machine.gpus()
    write("/proc/driver/nvidia/version", OPEN_MODULE)
    write("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm", "N\n")
    machine.hardware(CUINIT_ERROR=3)
    assert "uvm_disable_hmm=1" in commands(cause(machine.check(), "uvm-unavailable"))


@on_machine
def test_a_sandbox_blocks_a_system_call(machine):
    """https://github.com/NVIDIA/OpenShell/issues/1696"""
    machine.gpus()
    hosts.docker()
    machine.hardware(CUINIT_ERROR=304)
    hosts.forbid_memfd_create()
    assert "memfd_create" in said(cause(machine.check(), "device-access-revoked"))


@on_machine
def test_a_container_cannot_reach_the_hosts_mps_server(machine):
    """https://github.com/NVIDIA/nvidia-container-toolkit/issues/714"""
    machine.gpus()
    hosts.docker()
    machine.hardware(CUINIT_ERROR=805)
    assert "MPS" in cause(machine.check(), "gpu-busy")["title"]


@on_machine
def test_a_login_node_with_mps_settings_and_no_card(machine):
    """https://github.com/cupy/cupy/issues/6702"""
    source = "int cuInit(void) { return 805; }"
    libraries.library(SYSTEM_LIB, "libcuda.so.1", source=source)
    cause(machine.check(), "no-gpu-hardware")


@on_machine
def test_apptainer_had_nv_but_the_host_had_no_nodes_yet(machine):
    """https://github.com/apptainer/singularity/issues/1441"""
    machine.cards(2)
    machine.module()
    machine.driver_libraries("/.singularity.d/libs")
    machine.env["LD_LIBRARY_PATH"] = "/.singularity.d/libs"
    assert "nvidia-modprobe" in commands(cause(machine.check(), "devices-hidden"))


@on_machine
def test_an_empty_libcuda_is_left_in_the_image(machine):
    """https://github.com/NVIDIA/enroot/issues/155"""
    machine.gpus()
    Path(SYSTEM_LIB, "libcuda.so.1").resolve().write_bytes(b"")
    cause(machine.check(), "library-broken")


@on_machine
def test_an_old_toolkit_leaves_out_a_library_of_the_windows_driver(machine):
    """https://github.com/NVIDIA/nvidia-container-toolkit/issues/520"""
    hosts.wsl(machine)
    hosts.docker()
    machine.hardware(CUINIT_ERROR=500)
    assert "1.14.4" in cause(machine.check(), "container-without-gpu")["fix"]["text"]


@on_machine
def test_the_open_module_cannot_start_the_cards_firmware(machine):
    """https://github.com/NVIDIA/open-gpu-kernel-modules/issues/116"""
    machine.gpus()
    write("/proc/driver/nvidia/version", OPEN_MODULE)
    machine.hardware(FAILED_ADAPTERS=1)
    write(
        "/var/log/kern.log",
        "[    3.596583] NVRM RmInitAdapter: Cannot initialize GSP firmware RM\n"
        f"[    3.596745] NVRM: {hosts.failed_adapter(1)}\n",
    )
    finding = cause(machine.check(), "gpu-fault")
    assert "GSP firmware" in said(finding["evidence"])
    assert "proprietary" in finding["fix"]["text"]


@on_machine
def test_a_new_card_that_never_started(machine):
    """https://github.com/NVIDIA/open-gpu-kernel-modules/issues/862"""
    machine.gpus()
    machine.hardware(FAILED_ADAPTERS=1)
    hosts.log("GPU 0000:01:00.0: RmInitAdapter failed! (0x22:0x56:884)")
    assert "Above 4G" in cause(machine.check(), "gpu-fault")["fix"]["text"]


@on_machine
def test_another_module_got_the_cards_first(machine):
    """https://github.com/mattshma/bigdata/issues/133"""
    machine.cards(3)
    machine.driver_libraries()
    hosts.log("The NVIDIA probe routine was not called for 3 device(s).")
    assert "nouveau" in said(cause(machine.check(), "driver-not-loaded"))


@on_machine
def test_a_card_without_addresses_gets_the_advice_that_its_log_gets(machine):
    line = "This PCI I/O region assigned to your NVIDIA device is invalid:"
    machine.cards(1)
    machine.driver_libraries()
    hosts.log(line)
    advice = cause(machine.check(), "driver-not-loaded")["fix"]["text"]
    assert "Above 4G" in advice
    assert advice in logs.read(f"NVRM: {line}")["findings"][0]["fix"]["text"]


@on_machine
def test_a_jetson_container_with_a_user_other_than_root(machine):
    """https://github.com/NVIDIA/nvidia-docker/issues/1449"""
    jetson(machine)
    hosts.docker()
    assert "--group-add 44" in commands(cause(machine.check(), "device-permission"))


@on_machine
def test_a_jetson_image_without_its_udev_rules(machine):
    """https://github.com/OE4T/meta-tegra-community/issues/104"""
    jetson(machine, group="root", mode=0o600)
    finding = cause(machine.check(), "device-permission")
    assert "udev" in finding["fix"]["text"]
    assert "NVreg" not in commands(finding)
