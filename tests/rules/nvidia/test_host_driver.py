"""The card, the module, and the driver's libraries against it."""

import os
import shutil

import pytest
from support import hosts, libraries
from support.hosts import cause, commands
from support.kernels import codes, said
from support.libraries import write
from support.machine import SYSTEM_LIB, device, on_machine, tmpfs

OLD, NEW = "535.183.01", "580.95.05"
SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def without_module(machine):
    machine.cards()
    machine.driver_libraries()
    tmpfs("/sys/firmware")
    tmpfs("/lib/modules")


def compat(folder, version):
    libraries.driver(folder, version, flags=["-DCOMPAT"])
    hosts.remove("libnvidia-ml*", folder)
    return folder


@on_machine
def test_no_card(machine):
    write("/sys/bus/pci/devices/0000:00:02.0/class", "0x030000")
    write("/sys/bus/pci/devices/0000:00:02.0/vendor", "0x8086")
    machine.driver_libraries()
    assert "Intel" in said(cause(machine.check(), "no-gpu-hardware"))


@on_machine
def test_a_gpu_that_is_not_on_the_pci_bus_is_healthy(machine):
    hosts.wsl(machine)
    assert codes(machine.check()) == []


@on_machine
def test_a_card_without_any_driver(machine):
    machine.cards()
    tmpfs("/lib/modules")
    assert "not to be installed" in said(cause(machine.check(), "driver-not-loaded"))


@on_machine
def test_the_module_was_built_for_the_previous_linux(machine):
    without_module(machine)
    write("/lib/modules/6.1.0-9/modules.dep", "updates/dkms/nvidia-current.ko.xz: kernel/drm.ko\n")
    write(f"/lib/modules/{os.uname().release}/modules.dep", "kernel/i2c-nvidia-gpu.ko:\n")
    finding = cause(machine.check(), "driver-not-loaded")
    assert "built for Linux 6.1.0-9" in said(finding)
    assert "dkms autoinstall" in commands(finding)


@pytest.mark.parametrize("on", [True, False])
@on_machine
def test_secure_boot(machine, on):
    without_module(machine)
    write(SECURE_BOOT, "\x06\0\0\0" + chr(on))
    assert ("mokutil" in said(cause(machine.check(), "driver-not-loaded"))) == on


@on_machine
def test_a_blacklist_is_traced_to_its_line(machine):
    without_module(machine)
    write("/etc/modprobe.d/a.conf", "blacklist nvidiafb\n# blacklist nvidia\n")
    write("/etc/modprobe.d/b.conf", "# by prime-select\nblacklist nvidia\n")
    origin = cause(machine.check(), "driver-not-loaded")["origin"]
    assert (origin["file"], origin["line"]) == ("/etc/modprobe.d/b.conf", 2)


@pytest.mark.parametrize(
    ("owner", "words"), [("nouveau", "blacklist nouveau"), ("vfio-pci", "virtual")]
)
@on_machine
def test_another_driver_has_the_card(machine, owner, words):
    without_module(machine)
    hosts.bind_card(owner)
    assert words in cause(machine.check(), "driver-not-loaded")["fix"]["text"]


@pytest.mark.parametrize(
    ("release", "node", "code"),
    [
        ("4.4.0-19041-Microsoft", None, "no-gpu-hardware"),
        ("6.6.87.2-microsoft-standard-WSL2", None, "no-gpu-hardware"),
        ("6.6.87.2-microsoft-standard-WSL2", "/dev/dxg", "driver-not-loaded"),
    ],
)
@on_machine
def test_wsl_is_cured_in_windows(machine, release, node, code):
    hosts.pretend("/proc/sys/kernel/osrelease", release)
    if node:
        device(node)
    finding = cause(machine.check(), code)
    assert {command.split()[0] for command in finding["fix"]["commands"]} == {"wsl"}
    assert "Never install a Linux driver" in finding["fix"]["text"]


@on_machine
def test_a_linux_driver_inside_wsl(machine):
    hosts.wsl(machine)
    machine.driver_libraries(version=OLD)
    finding = cause(machine.check(), "driver-version-mismatch")
    assert finding["proven"]
    assert "LD_LIBRARY_PATH=/usr/lib/wsl/lib" in commands(finding)
    assert "Remove the Linux driver" in finding["fix"]["lasting"]["text"]


@pytest.mark.parametrize(("module", "library", "step"), [(OLD, NEW, "reboot"), (NEW, OLD, "dpkg")])
@on_machine
def test_libraries_of_another_release(machine, module, library, step):
    machine.gpus(version=library)
    write("/sys/module/nvidia/version", module)
    finding = cause(machine.check(), "driver-version-mismatch")
    assert module in finding["title"] and library in finding["title"]
    assert step in commands(finding)


@pytest.mark.parametrize(("module", "copy", "code"), [(OLD, NEW, "804"), (NEW, OLD, "803")])
@on_machine
def test_a_compat_folder_that_does_not_suit(machine, module, copy, code):
    machine.gpus(version=module)
    machine.hardware(DESKTOP_CARD=1)
    machine.kernelspec({"LD_LIBRARY_PATH": compat("/usr/local/cuda/compat", copy)})
    finding = cause(machine.check_in_kernel(), "driver-version-mismatch")
    assert finding["proven"]
    assert finding["origin"]["file"].endswith("kernel.json")
    assert code in said(finding["evidence"])


@on_machine
def test_a_newer_compat_copy_on_a_data_centre_card_is_healthy(machine):
    machine.gpus(version=OLD)
    machine.ldconfig(compat("/usr/local/cuda/compat", NEW))
    assert codes(machine.check()) == []


@on_machine
def test_a_stray_nvml_matters_only_to_those_who_need_it(machine):
    machine.gpus()
    hosts.remove("libcuda*", libraries.driver("/opt/old", OLD))
    machine.env["LD_LIBRARY_PATH"] = "/opt/old"
    report = machine.check()
    assert (report["verdict"], codes(report)) == ("ok", ["driver-version-mismatch"])
    libraries.tensorflow("/opt/site")
    libraries.toolkit(SYSTEM_LIB)
    machine.env["PYTHONPATH"] = "/opt/site"
    assert cause(machine.check(), "driver-version-mismatch")["proven"]


@pytest.mark.parametrize("module_too", [True, False])
@on_machine
def test_no_uvm(machine, module_too):
    machine.gpus()
    hosts.remove("nvidia-uvm")
    if module_too:
        shutil.rmtree("/sys/module/nvidia_uvm")
    assert "nvidia-modprobe -u" in commands(cause(machine.check(), "uvm-unavailable"))


@on_machine
def test_a_uvm_node_from_before_the_module_was_reloaded(machine):
    machine.gpus()
    machine.hardware(CUINIT_ERROR=999)
    hosts.pretend("/proc/devices", "Character devices:\n195 nvidia\n508 nvidia-uvm\n")
    assert "508" in said(cause(machine.check(), "uvm-unavailable"))


@pytest.mark.parametrize("suspends", [0, 3])
@on_machine
def test_error_999_with_everything_in_place(machine, suspends):
    machine.gpus()
    machine.hardware(CUINIT_ERROR=999)
    hosts.log(hosts.xid(1, 31))
    if suspends:
        tmpfs("/sys/power")
        write("/sys/power/suspend_stats/success", str(suspends))
    finding = cause(machine.check(), "driver-needs-reset")
    assert "modprobe -r nvidia_uvm" in commands(finding)
    assert not suspends or "suspend" in finding["title"]


@on_machine
def test_fabric_manager_of_another_version(machine):
    machine.gpus(8)
    write("/sys/bus/pci/devices/0000:c1:00.0/class", "0x068000")
    write("/sys/bus/pci/devices/0000:c1:00.0/vendor", "0x10de")
    assert codes(machine.check()) == []
    machine.hardware(CUINIT_ERROR=802)
    complaint = f"driver interface version {OLD} don't match with driver version {NEW}."
    write("/var/log/fabricmanager.log", f"fabric manager NVIDIA GPU {complaint}\n")
    finding = cause(machine.check(), "fabric-not-ready")
    assert OLD in said(finding["evidence"]) and NEW in finding["fix"]["text"]
    assert "1 NVSwitch" in said(finding)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"CUINIT_ERROR": 802}, "fabric-not-ready"),
        ({"MIG": 1}, "mig-misconfigured"),
        ({"CUINIT_ERROR": 801}, "unexplained"),
        ({"CUINIT_ERROR": 100}, "unexplained"),
    ],
)
def test_the_drivers_own_answers_need_no_view_of_the_host(box, settings, code):
    box.path_for_both(box.driver)
    box.hardware(**settings)
    cause(box.check(), code)


def test_mig_without_instances_is_not_the_masks_fault(box):
    box.path_for_both(box.driver)
    box.hardware(MIG=1)
    box.env["CUDA_VISIBLE_DEVICES"] = "MIG-0f9d2b7c"
    assert "mig -i 0 -cgi" in commands(cause(box.check(), "mig-misconfigured"))


@pytest.mark.parametrize("code", [3, 304, 500])
@on_machine
def test_a_code_with_no_sign_of_its_usual_cause_stays_unexplained(machine, code):
    machine.gpus()
    hosts.docker()
    machine.hardware(CUINIT_ERROR=code)
    cause(machine.check(), "unexplained")


@on_machine
def test_a_module_that_was_unloaded_leaves_its_nodes_behind(machine):
    machine.gpus()
    hosts.remove("nvidia*", "/sys/module")
    hosts.remove("nvidia", "/proc/driver")
    cause(machine.check(), "driver-not-loaded")
