"""A mount that gives no answer, in each place where a check may meet one."""

import os
import re

import pytest
from support import libraries
from support.footprints import footprint, settled
from support.kernels import alarms, assert_no_alarm, codes, errors, said
from support.machine import on_machine
from support.mounts import needs_fuse, network_mount

pytestmark = needs_fuse
# A look at the disk gets a tenth of the time, and a probe that hangs takes most of it.
AMPLE, SHORT = "--timeout 30", "--timeout 10"


def with_tensorflow(machine, toolkit_on_the_path=True):
    machine.gpus()
    libraries.tensorflow("/opt/site")
    libraries.toolkit("/usr/local/cuda-12.5/lib64")
    machine.env["PYTHONPATH"] = "/opt/site"
    machine.bashrc("export PYTHONPATH=/opt/site")
    if toolkit_on_the_path:
        machine.ldconfig("/usr/local/cuda-12.5/lib64")


def check_after_it_dies(machine, mount, *cells, flags=AMPLE, unkillable=False):
    """The kernel must answer afterwards, and be as it was once the mount is back."""

    def work():
        with machine.kernel() as kernel:
            for cell in cells:
                kernel.run(cell)
            before = footprint(kernel)
            mount.die(unkillable)
            report = kernel.check(flags)
            assert kernel.run("print('alive')") == "alive"
            threads = len(os.listdir(f"/proc/{kernel.pid}/task"))
            mount.revive()
            assert settled(lambda: footprint(kernel), before) == before
            return report, threads - before["threads"]

    return machine.as_user(work)


@pytest.mark.parametrize("place", ["LD_LIBRARY_PATH", "PYTHONPATH", "sys.path"])
@on_machine
def test_where_the_framework_would_hang_too_the_folder_is_named(machine, place):
    with_tensorflow(machine)
    with network_mount() as mount:
        cell = f"import sys; sys.path.insert(0, '{mount}/code')" * (place == "sys.path")
        if not cell:
            machine.env[place] = f"{mount}/code:{machine.env.get(place, '/opt')}"
        report, threads = check_after_it_dies(machine, mount, cell, flags=SHORT)
    assert (report["verdict"], errors(report), threads) == ("unknown", [], 0)
    assert f"No answer came from {mount}/code" in said(report["limits"])


@pytest.mark.parametrize("place", ["PATH", "CUDA_HOME", "ld.so.conf", "the shell's PATH"])
@on_machine
def test_where_it_would_not_the_kernel_is_healthy(machine, place):
    with_tensorflow(machine)
    with network_mount() as mount:
        if place == "ld.so.conf":
            machine.configure_loader(f"{mount}/cuda")
        elif place == "the shell's PATH":
            machine.bashrc(f"PATH=$PATH:{mount}/cuda")
        else:
            machine.env[place] = f"{mount}/cuda" + ":/usr/bin:/bin" * (place == "PATH")
        report, threads = check_after_it_dies(machine, mount)
    assert (report["verdict"], alarms(report), threads) == ("ok", [], 0)
    assert report["shell"]["gpus"]
    assert f"No answer came from {mount}/cuda" in said(report["limits"])


@pytest.mark.parametrize("path", ["/usr/local/cuda-13.0", "/mnt/in-ld.so.conf"])
@on_machine
def test_the_search_for_a_copy_goes_past_it(machine, path):
    with_tensorflow(machine, toolkit_on_the_path=False)
    with network_mount(path) as mount:
        machine.configure_loader(*[path] * ("ld.so.conf" in path))
        report, _ = check_after_it_dies(machine, mount)
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)
    assert f"No answer came from {path}," in said(report["limits"])


@on_machine
def test_the_only_toolkit_is_on_it(machine):
    """The loader's cache still leads there."""
    with_tensorflow(machine)
    with network_mount("/usr/local/cuda-12.5") as mount:
        report, _ = check_after_it_dies(machine, mount, flags=SHORT)
    assert (report["verdict"], errors(report)) == ("unknown", [])
    assert f"No answer came from {mount}" in said(report["limits"])


@on_machine
def test_the_working_directory(machine):
    with_tensorflow(machine)
    with network_mount() as mount:
        cell = f"import os, sys; os.chdir('{mount}'); assert '' in sys.path"
        report, _ = check_after_it_dies(machine, mount, cell)
    assert_no_alarm(report)
    assert f"No answer came from {mount}" in said(report["limits"])


@on_machine
def test_the_home(machine):
    with_tensorflow(machine, toolkit_on_the_path=False)
    with network_mount() as mount:
        machine.env |= {"HOME": mount.path, "IPYTHONDIR": "/tmp/.ipython"}
        machine.env["JUPYTER_DATA_DIR"] = machine.home / ".local/share/jupyter"
        report, threads = check_after_it_dies(machine, mount)
    assert report["verdict"] == "broken", said([report["summary"], report["limits"]])
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)
    assert ("shell-unavailable" in codes(report), threads) == (True, 1)
    assert "No answer came from ~," in said(report["limits"])
    assert str(mount) not in said(report)


@pytest.mark.parametrize("unkillable", [False, True])
@on_machine
def test_on_the_shells_library_path_and_path(machine, unkillable):
    with_tensorflow(machine, toolkit_on_the_path=False)
    with network_mount() as mount:
        machine.env["PATH"] += f":{mount}/bin"
        machine.bashrc(f"export LD_LIBRARY_PATH={mount}/lib:/usr/local/cuda-12.5/lib64")
        report, threads = check_after_it_dies(
            machine, mount, flags="--timeout 20", unkillable=unkillable
        )
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)
    assert (f"{mount}/lib" in said(report["limits"]), threads) == (True, 0)


@on_machine
def test_undo_with_its_record_on_it(machine):
    with network_mount() as mount:
        (machine.home / ".local/state").symlink_to(mount.path)
        mount.die()
        done = machine.doctor("undo", "--yes", timeout=120)
    assert (done.returncode, "gives no answer" in done.stderr) == (2, True)


@on_machine
def test_an_rc_file_and_the_undo_record(machine):
    with_tensorflow(machine, toolkit_on_the_path=False)
    with network_mount() as mount:
        machine.bashrc(f". {mount}/settings.sh")
        (machine.home / ".local/state").symlink_to(mount.path)
        report, _ = check_after_it_dies(machine, mount, flags="--timeout 20")
    assert errors(report) == ["library-not-on-path"]
    assert "undo record could not be read" in said(report["limits"])


@pytest.mark.parametrize(
    "words",
    [["--kernel", "ml"], ["--python", "/mnt/shared/bin/python"], ["snapshot"]],
    ids=" ".join,
)
@on_machine
def test_the_command_ends_though_its_own_process_waits(machine, words):
    machine.gpus()
    with network_mount() as mount:
        machine.login_env |= {"JUPYTER_PATH": str(mount), "PYTHONNOUSERSITE": "1"}
        machine.login_env |= {"HOME": str(mount)} if words == ["snapshot"] else {}
        mount.die()
        done = machine.doctor(*words, "--timeout=4", timeout=120)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "no answer came in 4 s" in done.stdout + done.stderr


@on_machine
def test_a_child_that_not_even_sigkill_ends(machine):
    with network_mount() as mount:
        source = f'#include <unistd.h>\nint cuInit(int flags) {{ return access("{mount}/x", 0); }}'
        machine.env["LD_LIBRARY_PATH"] = "/opt/driver"
        libraries.library("/opt/driver", "libcuda.so.1", source=source)
        report, _ = check_after_it_dies(
            machine, mount, flags=f"{SHORT} --no-shell", unkillable=True
        )
    assert (report["verdict"], codes(report)[0]) == ("unknown", "driver-hang")
    assert re.search(r"could not end its process \d+", said(report["limits"]))
