"""ROCm on a private machine, with a simulated HIP."""

import json
import os
import shutil

import pytest
from support import hosts, libraries, makers
from support.hosts import cause, commands
from support.kernels import alarms, assert_no_alarm, codes, errors, said
from support.libraries import write
from support.machine import on_machine
from support.makers import MI300, RADEON, RADEON_6700, RAPHAEL

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "1", "SLURMD_NODENAME": "node"}


def with_torch(machine, *models, **build):
    makers.amd_gpus(*models)
    return makers.rocm_torch(makers.site_of(machine), **build)


def for_both(machine, **variables):
    machine.env |= variables
    machine.bashrc(*(f"export {name}={value}" for name, value in variables.items()))


@pytest.mark.sampled
@pytest.mark.parametrize("models", [[RADEON], [MI300, MI300], [RADEON, RAPHAEL]], ids=" ".join)
@on_machine
def test_a_healthy_machine_gets_no_alarm(machine, models):
    with_torch(machine, *models)
    report = machine.check()
    assert (report["verdict"], codes(report)) == ("ok", [])
    gpus, topology = (report["kernel"][key] for key in ("gpus", "nvml_gpus"))
    assert len(gpus) == len(models)
    assert [{**gpu, "name": ""} for gpu in gpus] == [{**gpu, "name": ""} for gpu in topology]


@on_machine
def test_looking_does_not_start_hip_in_the_kernel(machine):
    with_torch(machine)
    load = "import ctypes, torch; ctypes.CDLL(torch.__path__[0] + '/lib/libtorch_hip.so')"

    def work():
        with machine.kernel() as kernel:
            kernel.run(load)
            assert_no_alarm(kernel.check())
            kernel.run("import os; os.environ['HIP_VISIBLE_DEVICES'] = '-1'")
            kernel.run("assert not torch.cuda.device_count()")
            kernel.run("del os.environ['HIP_VISIBLE_DEVICES']")
            assert "hipInit" in said(cause(kernel.check(), "restart-needed"))

    machine.as_user(work)


@pytest.mark.sampled
@pytest.mark.parametrize("package", ["torch", "solver", "none"])
@on_machine
def test_a_folder_that_only_the_shell_has(machine, package):
    with_torch(machine, own_hip=False)
    site = machine.home / "site"
    libraries.library(
        write(site / "solver/__init__.py", "").parent, "libgpu.so", needs=[makers.HIP]
    )
    machine.bashrc(f"export LD_LIBRARY_PATH={makers.hip('/apps/rocm/6.3/lib')}")
    finding = cause(machine.check("--framework", package), "library-not-on-path")
    assert "/apps/rocm/6.3/lib" in finding["proof"]
    assert finding["origin"]["line"] == 3


@pytest.mark.parametrize("folder", ["/opt/rocm-6.3.3/lib", "/home/analyst/site/_rocm_sdk_core/lib"])
@on_machine
def test_a_folder_that_nobody_has_is_found(machine, folder):
    with_torch(machine, own_hip=False)
    makers.hip(folder)
    assert (
        folder.removeprefix("/home/analyst")
        in cause(machine.check(), "library-not-on-path")["proof"]
    )


@on_machine
def test_a_build_that_preloads_amds_wheels(machine):
    write(with_torch(machine, own_hip=False) / "_rocm_init.py", "")
    makers.hip(machine.home / "site/_rocm_sdk_core/lib")
    assert_no_alarm(machine.check())


@on_machine
def test_another_release_of_rocm_is_not_a_driver_to_install(machine):
    with_torch(machine, own_hip=False)
    makers.hip("/opt/rocm/lib", "libamdhip64.so.7")
    advice = cause(machine.check(), "library-wrong-version")["fix"]["text"]
    assert "ROCm 6.4" in advice
    assert "driver" not in advice


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("masks", "blamed"),
    [
        ({"ROCR": "1", "HIP": "1"}, "HIP"),  # it counts within what the first leaves
        ({"ROCR": ""}, "ROCR"),
        ({"HIP": "-1"}, "HIP"),
        ({"CUDA": "5"}, "CUDA"),
        ({"ROCR": "2", "HIP": "0"}, "ROCR"),
        ({"HIP": "GPU-1234"}, "HIP"),
        ({"HIP": "1", "CUDA": "-1"}, None),  # which HIP then does not read
        ({"ROCR": "GPU-abcdef0123456781", "CUDA": "0"}, None),
    ],
    ids=str,
)
@on_machine
def test_the_masks_together(machine, masks, blamed):
    with_torch(machine, RADEON, RADEON)
    machine.env |= {f"{name}_VISIBLE_DEVICES": value for name, value in masks.items()}
    report = machine.check()
    if blamed is None:
        assert (report["verdict"], codes(report)) == ("ok", ["devices-differ"])
        return
    finding = cause(report, "devices-masked")
    assert finding["title"].startswith(f"{blamed}_VISIBLE_DEVICES='{masks[blamed]}'")
    assert f"only {blamed}_VISIBLE_DEVICES unset" in finding["proof"]


@on_machine
def test_a_grant_stays_and_its_copy_goes(machine):
    with_torch(machine, RADEON, RADEON)
    machine.env |= {**JOB, "ROCR_VISIBLE_DEVICES": "1"}
    report = machine.check()
    assert_no_alarm(report)
    assert report["shell"]["gpus"] == report["kernel"]["gpus"]
    machine.env["CUDA_VISIBLE_DEVICES"] = "1"
    assert "only CUDA_VISIBLE_DEVICES unset" in cause(machine.check(), "devices-masked")["proof"]
    machine.env["ROCR_VISIBLE_DEVICES"] = "5"
    finding = cause(machine.check(), "devices-masked")
    assert not finding["proven"]
    assert "_VISIBLE_DEVICES as it is" in finding["fix"]["text"]


@on_machine
def test_a_job_on_a_node_without_a_gpu(machine):
    makers.rocm_torch(makers.site_of(machine))
    assert "AMD" in cause(machine.check(), "no-gpu-hardware")["title"]
    machine.env |= {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "node"}
    assert codes(machine.check())[0] == "job-without-gpu"


@on_machine
def test_an_override_that_only_the_shell_has_is_proven_and_fixed(machine):
    with_torch(machine, RADEON_6700)
    unaided = machine.check()
    assert "gfx1031" in cause(unaided, "gpu-architecture-unsupported")["title"]
    assert OVERRIDE not in said(unaided)
    machine.bashrc(f"export {OVERRIDE}=10.3.0", "export EDITOR=vi")
    finding = cause(machine.check(), "gpu-architecture-unsupported")
    assert f"only {OVERRIDE} set to '10.3.0'" in finding["proof"]
    assert finding["origin"]["line"] == 3
    machine.kernelspec({"PYTHONPATH": machine.home / "site"})
    done = machine.doctor("fix", "--kernel", "ml", "--as-service", "--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "10.3.0" in said(json.loads(machine.spec.read_text()))
    assert_no_alarm(machine.check_in_kernel("import torch"))


@pytest.mark.parametrize("value", ["10.3.0", "gfx1100"])
@on_machine
def test_an_override_that_cannot_work(machine, value):
    with_torch(machine)
    for_both(machine, **{OVERRIDE: value})
    finding = cause(machine.check(), "gpu-architecture-unsupported")
    assert finding["title"].startswith(f"{OVERRIDE}='{value}'")
    assert f"unset {OVERRIDE}" in commands(finding)


@on_machine
def test_an_override_is_doubted_where_the_targets_are_not_known(machine):
    with_torch(machine, RADEON_6700, targets="")
    machine.bashrc(f"export {OVERRIDE}=10.3.0")
    assert alarms(machine.check()) == ["devices-differ"]


@on_machine
def test_integrated_graphics_that_come_first_get_the_work(machine):
    with_torch(machine, RAPHAEL, RADEON)
    report = machine.check()
    assert (report["verdict"], alarms(report)) == ("ok", ["gpu-architecture-unsupported"])
    assert "HIP_VISIBLE_DEVICES=1" in commands(report["findings"][0])


@on_machine
def test_any_package_is_judged_by_its_device_code(machine):
    makers.amd_gpus()
    folder = write(makers.site_of(machine) / "solver/__init__.py", "").parent
    machine.ldconfig(makers.hip("/opt/rocm/lib"))
    for target, expected in (
        ("gfx11-generic", []),
        ("gfx90a:xnack-", ["gpu-architecture-unsupported"]),
    ):
        source = makers.with_bundle(makers.bundle(target))
        libraries.library(folder, "libgpu.so", needs=[makers.HIP], source=source)
        report = machine.check("--framework", "solver", "--deep")
        assert (codes(report), bool(report["kernel"]["gpus"])) == (expected, True)


@pytest.mark.sampled
@pytest.mark.parametrize("node", ["kfd", "dri/renderD128"])
@on_machine
def test_the_render_group(machine, node):
    with_torch(machine)
    write("/etc/group", "gpus:x:1700:\n", "a")
    os.chown(f"/dev/{node}", 0, 1700)
    os.chmod(f"/dev/{node}", 0o660)
    finding = cause(machine.check(), "device-permission")
    assert f"/dev/{node}" in finding["title"]
    assert "usermod -aG gpus analyst" in commands(finding)
    machine.groups = [1700]
    assert_no_alarm(machine.check())


@pytest.mark.sampled
@pytest.mark.parametrize("node", ["/dev/kfd", "/dev/dri/renderD128"])
@on_machine
def test_a_node_is_missing(machine, node):
    with_torch(machine)
    os.unlink(node)
    cause(machine.check(), "devices-hidden")
    hosts.docker()
    finding = cause(machine.check(), "container-without-gpu")
    assert "--device /dev/kfd --device /dev/dri" in commands(finding)


@on_machine
def test_the_module_is_not_loaded_or_cannot_compute(machine):
    makers.rocm_torch(makers.site_of(machine))
    makers.pci(3, "0x1002", RADEON)
    assert "modprobe amdgpu" in commands(cause(machine.check(), "driver-not-loaded"))
    os.symlink("amdgpu", "/sys/bus/pci/devices/0000:03:00.0/driver")
    os.makedirs("/dev/dri")
    os.link("/dev/null", "/dev/dri/renderD128")
    assert "/dev/kfd" in cause(machine.check(), "driver-not-loaded")["title"]


@on_machine
def test_a_refusal_despite_the_mode(machine):
    with_torch(machine)
    hosts.refuse("kfd")
    cause(machine.check(), "device-access-revoked")


@on_machine
def test_the_machine_is_judged_even_where_the_build_cannot_be(machine):
    shutil.rmtree(with_torch(machine) / "lib")
    assert machine.check()["verdict"] == "unknown"
    machine.env["ROCR_VISIBLE_DEVICES"] = "3"
    assert errors(machine.check()) == ["devices-masked"]


@on_machine
def test_pytorch_refuses_a_mask_that_hip_would_forgive(machine):
    with_torch(machine, RADEON, RADEON)
    for_both(machine, ROCR_VISIBLE_DEVICES="1", HIP_VISIBLE_DEVICES="0,1")
    report = machine.check()
    assert alarms(report) == ["devices-masked"]
    assert "unset HIP_VISIBLE_DEVICES" in commands(report["findings"][0])


def test_an_image_is_judged_by_all_three_masks(box):
    makers.rocm_torch(box.use_site())
    assert_no_alarm(box.check("--image"))
    box.env["ROCR_VISIBLE_DEVICES"] = ""
    assert errors(box.check("--image")) == ["devices-masked"]
