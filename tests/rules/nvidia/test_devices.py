"""Device nodes that are hidden or refused."""

import grp
import os
import subprocess

import pytest
from support import hosts
from support.hosts import cause, commands
from support.kernels import codes, said
from support.libraries import write
from support.machine import UID, on_machine

START_CUDA = "import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0"


def selinux(enforcing=1, **booleans):
    write("/sys/fs/selinux/enforce", str(enforcing))
    for name, state in booleans.items():
        write(f"/sys/fs/selinux/booleans/{name}", f"{state} {state}")


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ({"INVOCATION_ID": "1"}, "PrivateDevices=no"),
        ({"INVOCATION_ID": "1", **hosts.HUB}, "c.SystemdSpawner.isolate_devices = False"),
    ],
)
@on_machine
def test_a_private_dev(machine, env, wanted):
    machine.gpus()
    hosts.remove("nvidia*")
    machine.env |= env
    assert wanted in commands(cause(machine.check(), "devices-hidden"))


@on_machine
def test_a_snapshot_from_outside_shows_that_the_nodes_exist(machine):
    machine.gpus()
    assert machine.doctor("snapshot", "-o", "ssh.json").returncode == 0
    hosts.remove("nvidia*")
    assert "snapshot has the device files" in said(
        cause(machine.check("--against", "ssh.json"), "devices-hidden")
    )


@on_machine
def test_without_a_module_no_node_is_hidden(machine):
    machine.cards()
    machine.driver_libraries()
    assert codes(machine.check()) == ["driver-not-loaded"]


@pytest.mark.parametrize("pattern", ["nvidia*", "nvidia0", "nvidia-uvm"])
@on_machine
def test_a_group_owns_the_nodes(machine, pattern):
    machine.gpus()
    hosts.restrict(pattern=pattern)
    selinux()
    assert commands(cause(machine.check(), "device-permission")) == "sudo usermod -aG video analyst"
    machine.groups = [grp.getgrnam("video").gr_gid]
    assert codes(machine.check()) == []


@on_machine
def test_one_closed_card_of_two_is_no_fault(machine):
    machine.gpus(2)
    hosts.restrict(pattern="nvidia1")
    assert codes(machine.check()) == []


@on_machine
def test_the_server_started_before_the_user_joined(machine):
    machine.gpus()
    write("/etc/group", "gpu:x:1600:analyst\n", "a")
    hosts.restrict("gpu")
    finding = cause(machine.check(), "device-permission")
    assert "started without that group" in said(finding)
    assert commands(finding) == ""


@on_machine
def test_by_pid_the_kernels_groups_count_and_not_the_terminals(machine):
    machine.gpus()
    write("/etc/group", "gpu:x:1600:analyst\n", "a")
    hosts.restrict("gpu")
    older = subprocess.Popen(
        [machine.python, "-c", "print(flush=True); input()"],
        user=UID,
        group=UID,
        extra_groups=[],
        env=machine.login_env,
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    older.stdout.readline()
    machine.groups = [1600]
    cause(machine.check_from_terminal("--pid", str(older.pid)), "device-permission")


@on_machine
def test_nodes_for_root_alone(machine):
    machine.gpus()
    hosts.restrict("root", 0o600)
    assert "NVreg_DeviceFileGID" in commands(cause(machine.check(), "device-permission"))


@on_machine
def test_rootless_podman_drops_the_group(machine):
    machine.gpus()
    hosts.restrict(65534)
    write("/run/.containerenv", "rootless=1\n")
    selinux()
    assert "--group-add keep-groups" in commands(cause(machine.check(), "device-permission"))


@pytest.mark.parametrize(
    ("booleans", "wanted"),
    [
        ({}, "setsebool -P container_use_xserver_devices on"),
        ({"container_use_devices": 0}, "setsebool -P container_use_devices on"),
        ({"container_use_devices": 0, "container_use_xserver_devices": 1}, "ausearch"),
    ],
)
@on_machine
def test_selinux_and_podman(machine, booleans, wanted):
    machine.gpus()
    write("/run/.containerenv", "rootless=1\n")
    selinux(**booleans)
    assert codes(machine.check()) == []
    hosts.refuse("nvidia*")
    assert wanted in commands(cause(machine.check(), "selinux-denied"))


@on_machine
def test_permissive_selinux_refuses_nothing(machine):
    machine.gpus()
    selinux(enforcing=0)
    hosts.refuse("nvidia*")
    cause(machine.check(), "device-access-revoked")


@on_machine
def test_a_cgroups_refusal_is_not_selinux(machine):
    machine.gpus()
    selinux()
    hosts.docker()
    hosts.fail_to_open("nvidia*", "EPERM")
    finding = cause(machine.check(), "device-access-revoked")
    assert "Restart the container" in finding["fix"]["text"]


@on_machine
def test_a_services_device_policy(machine):
    machine.gpus()
    hosts.fail_to_open("nvidia*", "EPERM")
    machine.env["INVOCATION_ID"] = "1"
    finding = cause(machine.check(), "device-access-revoked")
    assert "DeviceAllow=/dev/nvidia0 rw" in commands(finding)


@on_machine
def test_a_kernel_that_has_started_cuda_keeps_its_gpu(machine):
    machine.gpus()
    hosts.docker()
    hosts.fail_to_open("nvidia*", "EPERM")
    os.unlink("/run/refusing")
    os.chmod("/run", 0o777)
    report = machine.check_in_kernel(START_CUDA, "open('/run/refusing', 'w').close()")
    assert report["verdict"] == "ok"
    assert codes(report)[0] == "device-access-revoked"
