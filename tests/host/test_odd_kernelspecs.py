"""A kernel.json that Jupyter cannot use is one row that names the cause."""

import json
import os
import subprocess
import sys
import time

import pytest
from support import kernels
from support.footprints import wait_until
from support.libraries import write
from support.machine import on_machine
from support.sweeps import result_of

ODD = {
    "'elsewhere' is not installed": {
        "metadata": {"kernel_provisioner": {"provisioner_name": "elsewhere"}}
    },
    '"display_name" must be a string': {"display_name": None},
    '"metadata" must be an object': {"metadata": []},
    '"kernel_provisioner" must be an object': {"metadata": {"kernel_provisioner": "ssh"}},
    '"interrupt_mode" must be': {"interrupt_mode": "sigint"},
}


def summaries(done):
    sweep = result_of(done)
    rows = [report for report in sweep["reports"] if report["verdict"] == "unknown"]
    return sweep, {row["target"]["kernelspec"]["name"]: row["summary"] for row in rows}


@pytest.mark.full
def test_each_odd_kernelspec_is_one_unknown_row(box):
    plain, kernels_folder = json.loads(box.spec.read_text()), box.spec.parents[1]
    for number, keys in enumerate(ODD.values()):
        write(kernels_folder / f"odd{number}/kernel.json", json.dumps(plain | keys))
    (kernels_folder / "gone").symlink_to("/nowhere")
    (kernels_folder / "hollow").mkdir()
    (kernels_folder / "hollow/kernel.json").symlink_to("/nowhere")
    (kernels_folder / "empty").mkdir()
    _, rows = summaries(box.doctor("kernels", "--specs", "--json", "--no-shell", "--timeout=120"))
    causes = {f"odd{number}": cause for number, cause in enumerate(ODD)}
    causes |= dict.fromkeys(("gone", "hollow"), "a link to something that does not exist")
    assert rows.keys() == causes.keys()
    assert [name for name, cause in causes.items() if cause not in rows[name]] == []
    assert "a link to something" in box.doctor("--kernel", "gone").stderr


@pytest.mark.sampled
@pytest.mark.parametrize("cause", ODD)
def test_an_odd_kernelspec_is_one_sentence(box, cause):
    box.kernelspec(**ODD[cause])
    done = box.doctor("--kernel", "ml")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr


@on_machine
def test_a_closed_folder_is_not_passed_over(machine):
    machine.gpus()
    closed = write("/usr/local/share/jupyter/kernels/closed/kernel.json", machine.spec.read_text())
    closed.parent.chmod(0o700)
    sweep, rows = summaries(machine.doctor("kernels", "--specs", "--json", "--timeout=120"))
    assert sweep["complete"] and "is closed to this user" in rows["closed"]
    closed.parents[1].chmod(0o700)
    sweep, rows = summaries(machine.doctor("kernels", "--specs", "--json", "--timeout=120"))
    assert (sweep["complete"], sweep["verdict"], rows) == (False, "unknown", {})


@pytest.mark.full
def test_a_killed_command_leaves_no_connection_file_and_no_kernel(box):
    temporary, started = box.root / "tmp", box.root / "started"
    temporary.mkdir()
    box.kernelspec(wrapper=["sh", "-c", f"echo $$ > {started}; exec sleep 600", "sh"])
    command = [sys.executable, "-m", "jupyter_gpu_doctor", "fix", "--kernel", "ml"]
    env = box.login_env | {"TMPDIR": str(temporary)}
    with subprocess.Popen([*command, kernels.patient([])], env=env, cwd=box.home) as doctor:
        wait_until(lambda: started.exists() and started.read_text())
        assert list(temporary.rglob("*.json"))
        time.sleep(0.5)  # until it has noted the kernel's pid
        doctor.kill()
    wait_until(lambda: not list(temporary.iterdir()))
    wait_until(lambda: not os.path.exists(f"/proc/{int(started.read_text())}/cwd"))
