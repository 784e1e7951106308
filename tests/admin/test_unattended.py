"""Sweeps that nobody watches: CPU-only courses, the host itself, holders, images and narrowing."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import libraries, makers
from support.hub_simulated import ENV, Reply
from support.kernels import LAUNCH, doctor, said
from support.libraries import write
from support.machine import on_machine
from support.sweeps import User, as_root, result_of, rows, sweep_as_root

from jupyter_gpu_doctor.render import sweeps as views

SETTINGS = "/etc/jupyter/gpudoctor.json"
MANUAL = Path(__file__).parents[2] / "docs/admins.md"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def kinds(sweep):
    return {group["kind"]: len(group["reports"]) for group in sweep["groups"]}


def every_view(sweep):
    return [view(sweep) for view in (views.as_text, views.as_markdown, views.as_html)]


def from_cron(marker):
    """The manual's own line, as cron would run it."""
    [line] = re.findall(rf"(?m)^\S+ \* \* \* \* root (.*{marker}.*)$", MANUAL.read_text())
    line = line.replace("/opt/jupyterhub/bin", os.path.dirname(sys.executable)).replace(r"\%", "%")
    line = line.replace(" --host", " --host --timeout=120")
    env = {"HOME": "/root", "PATH": "/usr/bin:/bin"}
    done = subprocess.run(["/bin/sh", "-c", line], env=env, capture_output=True, text=True)
    return done.stdout + done.stderr


@on_machine
def test_the_manuals_cron_lines_are_quiet_over_a_cpu_only_course(machine):
    machine.gpus()
    alice, bob, carol = User("alice", 1501), User("bob", 1502), User("carol", 1503)
    alice.kernelspec(NO_GPU)
    alice.bashrc("touch /tmp/logged-in")
    bob.kernelspec(NO_GPU, metadata={"gpudoctor": {"cpu_only": True}})
    with alice.kernel(), bob.kernel():
        write(SETTINGS, json.dumps({"cpu_only": ["ml"], "help_desk": "room 12"}))
        assert from_cron("printf") == "" and not os.path.exists("/tmp/logged-in")
        os.makedirs("/var/lib/prometheus/node-exporter")
        assert from_cron("--prometheus") == ""
        metrics = Path("/var/lib/prometheus/node-exporter/gpudoctor.prom").read_text()
        assert 'verdict="cpu-only"} 2.0' in metrics

        advice = {"devices-masked": "Use <b>gpu</b>."}
        write(SETTINGS, json.dumps({"help_desk": "room 12", "advice": advice, "typo": 1}))
        write(alice.home / ".jupyter/gpudoctor.json", json.dumps({"cpu_only": ["ml"]}))
        with carol.kernel():
            found = sweep_as_root()
        mailed = from_cron("printf")
    assert kinds(found) == {"broken": 1, "cpu-only": 1, "ok": 1}
    assert all(words in mailed for words in ("room 12", "Use <b>gpu</b>.", '"typo"', "CPU only"))
    assert "<b>gpu" not in views.as_html(found) + views.as_markdown(found)


@on_machine
def test_with_no_kernel_only_the_host_flag_gives_a_tick_or_a_fault(machine):
    machine.gpus()
    assert as_root("kernels").stdout.startswith("- No kernel was found")
    assert as_root("kernels", "--host", "--timeout=120").stdout.startswith("✓ This host's driver")
    write("/sys/module/nvidia/version", "535.183.01\n")
    assert sweep_as_root()["verdict"] == "ok"
    found = sweep_as_root("--host")
    assert (found["verdict"], found["reports"]) == ("broken", [])
    assert all("driver-version-mismatch" in view for view in every_view(found))


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("folder", "hardware", "verdict"),
    [
        ("/usr/lib", {"COMPUTE_MODE": 3, "HOLDER_PID": 1, "USED_MB": 8100}, "ok"),
        ("/usr/local/nvidia/lib64", {}, "ok"),
        ("/usr/lib", {"COMPUTE_MODE": 2}, "broken"),
    ],
)
@on_machine
def test_a_gpu_in_use_or_a_driver_off_the_path_is_no_fault_of_the_host(
    machine, folder, hardware, verdict
):
    machine.gpus(folder=folder)
    machine.hardware(**hardware)
    env = {"HOME": str(machine.home), "CUDA_VISIBLE_DEVICES": ""}  # as after sudo -E
    os.chown(machine.home, 1500, 1500)
    found = result_of(doctor(["kernels", "--host", "--json", "--timeout=120"], env, "/"))
    assert found["verdict"] == verdict, said(found["host_check"]["findings"])


@on_machine
def test_amds_host_needs_no_rocm_of_its_own_but_does_need_its_nodes(machine):
    makers.amd_gpus()
    found = sweep_as_root("--host")
    assert (found["verdict"], found["host_check"]["findings"]) == ("ok", [])
    assert found["summary"].startswith("This host's driver lists its GPUs.")
    os.unlink("/dev/kfd")
    assert sweep_as_root("--host")["verdict"] == "broken"


@pytest.mark.sampled
@pytest.mark.parametrize("holding", [0, 1])
@on_machine
def test_of_like_kernels_the_holder_works_and_the_others_are_blocked(machine, holding):
    machine.gpus()
    user = User("alice", 1501)
    with user.kernel() as one, user.kernel() as two, user.kernel():
        machine.hardware(COMPUTE_MODE=3, HOLDER_PID=(one, two)[holding].pid, USED_MB=5500)
        found = sweep_as_root()
    expected = [("broken", 0)] * 3
    expected[holding] = ("ok", 5500)
    assert [(it["verdict"], it["target"]["gpu_mebibytes"]) for it in found["reports"]] == expected
    assert [holder["report"] for holder in found["holders"]] == [holding]
    assert all(view.count("5.4 GB") == 3 for view in every_view(found))


@on_machine
def test_a_holder_is_named_and_counts_for_the_kernel_that_started_it(machine):
    machine.gpus()
    write("/opt/train.py", "import time; time.sleep(600)")
    user = User("alice", 1501)
    with user.kernel() as kernel:
        start = "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)"
        machine.hardware(HOLDER_PID=kernel.run(start), USED_MB=700)
        found = sweep_as_root()
        assert found["reports"][0]["target"]["gpu_mebibytes"] == 700
        assert "started by the kernel ml" in views.as_text(found)

    other = subprocess.Popen(["/bin/sh", "-c", "read x", "--token=hunter22"], stdin=subprocess.PIPE)
    write("/run/simulated-hardware", f"HOLDER_PID={other.pid}\nUSED_MB=300\n")
    found = sweep_as_root()
    [holder] = found["holders"]
    assert (holder["name"], holder["user"], holder["report"]) == ("sh", "root", None)
    assert all("300 MB" in view for view in every_view(found)) and "hunter22" not in said(found)


@on_machine
def test_holders_are_named_where_the_driver_is_off_the_path(machine):
    driver = "/usr/local/nvidia/lib64"
    machine.gpus(folder=driver)
    machine.hardware(HOLDER_PID=1, USED_MB=300)
    assert [it["mebibytes"] for it in sweep_as_root("--host")["holders"]] == [300]
    user = User("alice", 1501)
    user.bashrc(f"export LD_LIBRARY_PATH={driver}")
    with user.kernel():
        found = sweep_as_root()
    assert [it["mebibytes"] for it in found["holders"]] == [300]
    assert found["reports"][0]["target"]["gpu_mebibytes"] == 0


@on_machine
def test_a_sweep_is_narrowed_by_user_and_by_kernelspec(machine):
    machine.gpus()
    alice, bob = User("alice", 1501), User("bob", 1502)
    alice.kernelspec(NO_GPU)
    with alice.kernel(), bob.kernel(), bob.kernel("python3"):
        assert rows(sweep_as_root("--user", "bob")) == [("bob", "ok")] * 2
        found = sweep_as_root("--kernel", "Python3")
    assert rows(found) == [("bob", "ok")] and "the kernelspec python3" in said(found["limits"])


@on_machine
def test_an_image_is_a_gate_in_a_container_that_has_no_gpu(machine):
    machine.cards()
    machine.module()
    write("/.dockerenv", "")
    libraries.torch("/opt/cpu", cuda=None)
    libraries.tensorflow("/opt/gpu")
    cuda = str(libraries.toolkit("/opt/cuda/lib"))
    for name, env in {
        "good": {"PYTHONPATH": "/opt/gpu", "LD_LIBRARY_PATH": cuda},
        "pathless": {"PYTHONPATH": "/opt/gpu"},
        "cpu": {"PYTHONPATH": "/opt/cpu"},
        "course": {"PYTHONPATH": "/opt/cpu"},
    }.items():
        spec = json.dumps({"argv": [sys.executable, *LAUNCH], "env": env})
        write(f"/usr/local/share/jupyter/kernels/{name}/kernel.json", spec)
    write(SETTINGS, json.dumps({"cpu_only": ["course"]}))

    def sweep(*words, names):
        only = [f"--kernel={name}" for name in names.split()]
        flags = ["--specs", "--as-service", "--json", "--timeout=120"]
        return result_of(machine.doctor("kernels", *flags, *only, *words))

    found = sweep("--image", names="good pathless cpu course")
    codes = [group["code"] or group["kind"] for group in found["groups"]]
    assert codes == ["cpu-only-build", "library-not-on-path", "cpu-only", "ok"]
    assert f'"LD_LIBRARY_PATH": "{cuda}"' in views.as_text(found)
    assert re.search(r"good +TensorFlow [\d.]+ +ok", views.as_text(found))
    assert sweep("--image", f"--env=LD_LIBRARY_PATH={cuda}", names="pathless")["verdict"] == "ok"
    found = sweep(names="good")
    assert found["verdict"] == "unknown" and "--image" in said(found["limits"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--specs --host", "--host goes with running kernels"),
        ("--image --user ann", "--user goes with running kernels"),
        ("--specs --kernel typo", "No kernel named 'typo'"),
        ("--json --prometheus", "not allowed with"),
    ],
)
def test_bad_input(box, words, cause):
    done = box.doctor("kernels", *words.split())
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)


def test_a_hub_checks_neither_cpu_only_kernels_nor_those_left_out(hub, tmp_path):
    write(tmp_path / "gpudoctor.json", json.dumps({"cpu_only": ["course"]}))
    hub.users.append(hub.user("bob"))
    models = [
        {"id": "k1", "name": "course", "last_activity": "2020-01-01T00:00:00.5Z"},
        {"id": "k2", "name": "ml", "execution_state": "busy"},
        {"id": "k3", "name": "other", "last_activity": ["rubbish"]},
    ]
    hub.overrides["/api/kernels$"] = lambda request: Reply(models)
    words = ["hub", hub.url, "--json", "--user=ann", "--kernel=ml", "--kernel=course"]
    found = result_of(doctor(words, ENV | {"JUPYTER_CONFIG_DIR": str(tmp_path)}, "/"))
    assert (found["verdict"], kinds(found)) == ("ok", {"cpu-only": 1, "ok": 1})
    assert [request.path for request in hub.sent_to("/check")] == [
        "/user/ann/gpudoctor/kernels/k2/check"
    ]
    assert found["host"] == "127.0.0.1" and re.search(
        r" \d+ d .*(?s:.*) busy ", views.as_text(found)
    )
