"""`kernels`: every running kernel of a host, and every installed kernelspec."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support import kernels, sweeps
from support.libraries import write
from support.machine import on_machine
from support.sweeps import ROOT_ENV, User, as_root, rows, sweep_as_root

from jupyter_gpu_doctor.admin import Sweep, summary, unchecked
from jupyter_gpu_doctor.render import sweeps as views

DRIVER = "/opt/driver/lib"
WELL_KNOWN = "/usr/local/nvidia/lib64"
COUNT_PROBES = "import sys\nif '-c' in sys.orig_argv: open('/tmp/probes', 'a').write('.')\n"


def lines_in(path):
    return len(Path(path).read_text().split()) if Path(path).exists() else 0


def table_of(sweep):
    lines = [line.split() for line in views.as_text(sweep).splitlines()]
    return [words for words in lines if "(pid" in words]


def own_sweep(account, *words):
    return sweeps.result_of(account.doctor("kernels", "--json", "--timeout=120", *words))


def test_a_running_kernel_is_found_and_gets_no_message(box):
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    with box.kernel() as kernel:
        kernel.run("1")
        while kernel.client.iopub_channel.msg_ready():
            kernel.client.get_iopub_msg()
        # The other tests' kernels are this user's too, and must not be probed.
        script = (
            "import sys; from jupyter_gpu_doctor.host import processes as p; "
            f"p.pids = lambda: [{kernel.pid}, {kernel.server.pid}]; "
            "from jupyter_gpu_doctor.cli import main; sys.exit(main())"
        )
        command = [sys.executable, "-c", script, "kernels", "--timeout=120"]
        done = subprocess.run(command, env=box.login_env, capture_output=True, text=True)
        assert not kernel.client.iopub_channel.msg_ready()
    assert done.returncode == 1
    assert "error[library-not-on-path]" in done.stdout
    [row] = [line.split() for line in done.stdout.splitlines() if f"(pid {kernel.pid})" in line]
    assert "ml" in row and row[-4:] == ["0", "1", "broken", "library-not-on-path"]
    assert "proven:" in done.stdout and "fix:" in done.stdout


@on_machine
def test_like_kernels_share_a_probe_and_one_login_serves_the_broken_ones(machine):
    machine.gpus()
    user = User("alice", 1501)
    write(user.home / "site/sitecustomize.py", COUNT_PROBES)
    user.bashrc("echo ran >> /tmp/logins")
    user.kernelspec({"PYTHONPATH": user.home / "site"})
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(user.kernel())
        found = sweep_as_root()
        assert rows(found) == [("alice", "ok")] * 3
        assert len({report["target"]["pid"] for report in found["reports"]}) == 3
        assert (Path("/tmp/probes").read_text(), lines_in("/tmp/logins")) == (".", 0)

        for mask in ("", "7", "7"):
            user.kernelspec({"CUDA_VISIBLE_DEVICES": mask})
            stack.enter_context(user.kernel())
        # One more that needs a worker of its own.
        stack.enter_context(user.kernel(through=["prlimit", "--nofile=999"]))
        found = sweep_as_root()
    assert rows(found)[3:] == [("alice", "broken", "devices-masked")] * 4
    assert lines_in("/tmp/logins") == 1
    assert [(group["kind"], len(group["reports"])) for group in found["groups"]] == [
        ("broken", 3),
        ("broken", 1),
        ("ok", 3),
    ]


@on_machine
def test_unlike_kernels_share_a_cure_but_each_fails_again_after_it(machine):
    machine.gpus()
    user = User("alice", 1501)
    record = "open('/tmp/masks', 'a').write(os.getenv('CUDA_VISIBLE_DEVICES', 'unset') + ' ')"
    write("/opt/site/sitecustomize.py", f"import os, sys\nif '-c' in sys.orig_argv: {record}\n")
    with ExitStack() as stack:
        for mask in ("7", "8"):
            user.kernelspec({"PYTHONPATH": "/opt/site", "CUDA_VISIBLE_DEVICES": mask})
            stack.enter_context(user.kernel())
        found = sweep_as_root()
    assert [group["proven"] for group in found["groups"]] == [True, True]
    assert Path("/tmp/masks").read_text().split() == ["7", "unset", "7", "8", "8"]


@on_machine
def test_users_with_one_cause_form_one_group_and_each_sees_only_their_own(machine):
    machine.gpus(folder=DRIVER)
    write("/etc/profile.d/driver.sh", f"export LD_LIBRARY_PATH={DRIVER}\n")
    users = [User("alice", 1501), User("bob", 1502)]
    with ExitStack() as stack:
        for user in users:
            user.env["INVOCATION_ID"] = "1"
            stack.enter_context(user.kernel())
        found, text = sweep_as_root(), as_root("kernels", "--timeout=120").stdout
        others = own_sweep(machine)
    assert rows(found) == [(name, "broken", "library-not-on-path") for name in ("alice", "bob")]
    [group] = found["groups"]
    assert group["proven"] and f'Environment="LD_LIBRARY_PATH={DRIVER}"' in group["fix"]["commands"]
    assert found["reports"][0]["findings"][0]["origin"]["file"] == "/etc/profile.d/driver.sh"
    assert text.count("Environment=") == 1
    assert (others["verdict"], others["reports"]) == ("ok", [])
    assert others["summary"] == "No kernel was found under your account."
    assert "Only your own kernels" in others["limits"][0]


@on_machine
def test_a_job_without_a_gpu_is_listed_apart_and_fails_nothing(machine):
    machine.gpus()
    user = User("alice", 1501)
    user.bashrc("echo ran >> /tmp/logins")
    with ExitStack() as stack:
        stack.enter_context(user.kernel())
        user.env |= {"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "NoDevFiles"}
        stack.enter_context(user.kernel())
        found = sweep_as_root()
    assert rows(found) == [("alice", "ok"), ("alice", "broken", "job-without-gpu")]
    assert (found["verdict"], [g["kind"] for g in found["groups"]]) == ("ok", ["no-grant", "ok"])
    assert lines_in("/tmp/logins") == 0


@on_machine
def test_probing_stops_after_the_first_hang(machine):
    machine.gpus()
    write("/opt/site/sitecustomize.py", COUNT_PROBES)
    with ExitStack() as stack:
        for uid in (1501, 1502, 1503):
            user = User(f"user{uid}", uid)
            for order in ("PCI_BUS_ID", "FASTEST_FIRST"):
                user.kernelspec({"PYTHONPATH": "/opt/site", "CUDA_DEVICE_ORDER": order})
                stack.enter_context(user.kernel())
        machine.hardware(INIT_SLEEP=600)
        found = sweep_as_root("--timeout", "12")
    assert Path("/tmp/probes").read_text() == "."
    assert [report["verdict"] for report in found["reports"]] == ["unknown"] * 6
    assert [(group["code"], len(group["reports"])) for group in found["groups"]] == [
        ("driver-hang", 1),
        (None, 5),
    ]
    assert "hung in a check for user1501" in kernels.said(found["limits"])
    assert table_of(found)[0][-4:] == ["?", "-", "unknown", "driver-hang"]


@pytest.mark.parametrize("line", [f"export LD_LIBRARY_PATH={WELL_KNOWN}", "true"])
@on_machine
def test_a_hang_that_only_the_shell_or_an_experiment_meets_stops_it_too(machine, line):
    machine.gpus(folder=WELL_KNOWN)
    alice, bob = User("alice", 1501), User("bob", 1502)
    alice.bashrc(line)
    with alice.kernel(), bob.kernel():
        machine.hardware(INIT_SLEEP=600)
        found = sweep_as_root("--timeout", "15")
    assert rows(found) == [("alice", "broken", "library-not-on-path"), ("bob", "unknown")]
    assert "hung in a check for alice" in kernels.said(found["limits"])
    assert table_of(found)[0][-4:-2] == ["0", "0" if line == "true" else "?"]


@pytest.mark.parametrize("line", ["exec true", "exec dash", 'read answer; echo "$answer" > ~/read'])
@on_machine
def test_rc_files_run_once_however_they_end(machine, line):
    machine.gpus(folder=DRIVER)
    user = User("alice", 1501)
    user.bashrc(f"export LD_LIBRARY_PATH={DRIVER}", "echo ran >> /tmp/logins", line)
    with user.kernel():
        [report] = sweep_as_root()["reports"]
    assert lines_in("/tmp/logins") == 1
    assert bool(report["shell"] and report["shell"]["gpus"]) == (line != "exec true")
    assert lines_in(user.home / "read") == 0  # a prompt gets no made-up answer


@on_machine
def test_a_kernel_whose_home_is_gone_is_not_taken_for_another(machine):
    machine.gpus()
    user = User("alice", 1501)
    with user.kernel():
        shutil.rmtree(user.home)
        [report] = sweep_as_root()["reports"]
    assert (report["verdict"], report["target"]["kernelspec"]) == ("ok", None)


@on_machine
def test_a_driver_that_another_user_finds_is_not_simply_called_missing(machine):
    machine.gpus(folder=DRIVER)
    alice, bob = User("alice", 1501), User("bob", 1502)
    alice.bashrc(f"export LD_LIBRARY_PATH={DRIVER}")
    with bob.kernel():
        [alone] = sweep_as_root()["groups"]
        with alice.kernel():
            found, missing = sweep_as_root()["groups"]
    assert found["origin"]["text"] == "adds that folder, for the user's shell only"
    assert missing["code"] == alone["code"] == "library-missing"
    assert ["did find the library" in group["fix"]["text"] for group in (missing, alone)] == [
        True,
        False,
    ]


@on_machine
def test_forks_wrappers_clients_and_readers_of_a_connection_file_are_no_kernels(machine):
    machine.gpus()
    user = User("alice", 1501)
    user.kernelspec(wrapper=["/bin/sh", "-c", '"$@"; true', "sh"])
    with user.kernel() as kernel:
        pid = int(kernel.run("import os; print(os.getpid())"))
        kernel.run("import time\nif not os.fork(): time.sleep(600); os._exit(0)")
        with subprocess.Popen(["tail", "-f", kernel.connection_file]) as reader:
            try:
                found = sweep_as_root()
            finally:
                reader.kill()
    assert [report["target"]["pid"] for report in found["reports"]] == [pid]


@on_machine
def test_a_kernel_that_is_starting_or_was_started_by_ipython_is_found(machine):
    machine.gpus()
    slow = "import os, sys, time\nif 'ipykernel_launcher' in sys.orig_argv:\n"
    write(
        "/opt/site/sitecustomize.py", slow + "    os.fork(); open('/tmp/up', 'w'); time.sleep(600)"
    )
    commands = (
        ["-m", "ipykernel_launcher", "-f", "/tmp/kernel-1.json"],
        ["-m", "IPython", "kernel"],
        ["-c", "import time; time.sleep(600)", "-m", "ipykernel", "-f", "/tmp/kernel-2.json"],
    )
    env = {"PYTHONPATH": "/opt/site", "HOME": "/tmp", "JUPYTER_RUNTIME_DIR": "/tmp/runtime"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # They end with the machine.
    started = [subprocess.Popen([sys.executable, *it], env=env, **quiet) for it in commands]
    while not (os.path.exists("/tmp/up") and [*Path("/tmp").glob("runtime/kernel-*.json")]):
        assert [process.poll() for process in started] == [None] * 3
        time.sleep(0.1)
    found = sweep_as_root()
    assert [report["target"]["pid"] for report in found["reports"]] == [p.pid for p in started[:2]]


@on_machine
def test_kernels_that_end_during_the_sweep_are_left_out(machine):
    machine.gpus()
    alice, bob = User("alice", 1501), User("bob", 1502)
    alice.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    alice.bashrc("touch /tmp/begun", "until [ -e /tmp/ended ]; do sleep .1; done")
    with alice.kernel() as first, alice.kernel() as second, bob.kernel() as third:
        ending = f"kill -9 {first.pid} {third.pid}; sleep .5; touch /tmp/ended"
        script = f"until [ -e /tmp/begun ]; do sleep .1; done; {ending}"
        with subprocess.Popen(["sh", "-c", script]):
            found = sweep_as_root()
    assert [report["target"]["pid"] for report in found["reports"]] == [second.pid]


@on_machine
def test_a_closed_terminal_leaves_no_kernel_and_no_file(machine):
    machine.gpus()
    slow = "import sys, time\nif 'ipykernel_launcher' in sys.orig_argv:\n"
    write("/opt/site/sitecustomize.py", slow + "    open('/tmp/up', 'w'); time.sleep(600)")
    command = [sys.executable, "-m", "jupyter_gpu_doctor", "kernels", "--specs", "--timeout=500"]
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    with subprocess.Popen(command, env=ROOT_ENV | {"PYTHONPATH": "/opt/site"}) as doctor:
        while not os.path.exists("/tmp/up"):
            assert doctor.poll() is None
            time.sleep(0.1)
        doctor.send_signal(signal.SIGHUP)
    assert (doctor.returncode, [*Path("/tmp").glob("kernel-*")]) == (130, [])
    assert sweep_as_root()["reports"] == []


@on_machine
def test_an_interrupt_prints_what_is_done_and_a_terminal_sees_progress(machine):
    machine.gpus()
    quick, slow = User("alice", 1501), User("bob", 1502)
    slow.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    slow.bashrc("sleep 600")
    ours, theirs = os.pipe()
    script = (
        "import sys, signal; sys.stderr.isatty = lambda: True; "
        "signal.signal(2, signal.default_int_handler); "
        "from jupyter_gpu_doctor.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "kernels", "--json", "--timeout=500"]
    with quick.kernel(), slow.kernel():
        doctor = subprocess.Popen(command, env=ROOT_ENV, stdout=subprocess.PIPE, stderr=theirs)
        os.close(theirs)
        shown = b""
        while b"Checked 1 of 2 kernels" not in shown:
            shown += os.read(ours, 4096) or sys.exit(shown)
        doctor.send_signal(signal.SIGINT)
        found = json.loads(doctor.communicate()[0])
        left = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                left += [path] * (b"sleep\x00600" in path.read_bytes())
    assert (doctor.returncode, found["complete"], found["verdict"]) == (130, False, "unknown")
    assert found["summary"].startswith("The kernel reached on this host can use a GPU.")
    assert (rows(found), left) == ([("alice", "ok")], [])


def specs_of(account, *words):
    found = own_sweep(account, "--specs", *words)
    return found, {r["target"]["kernelspec"]["name"]: r for r in found["reports"]}


@pytest.mark.full
def test_specs_as_a_service_catches_what_works_only_when_tried_by_hand(box):
    box.login_env["LD_LIBRARY_PATH"] = str(box.driver)
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}", "echo ran >> ~/logins")
    write(box.spec.parent.with_name("damaged") / "kernel.json", "{")
    write(box.spec.parent.with_name("gone") / "kernel.json", json.dumps({"argv": ["/no/python"]}))
    # The driver takes the working directory for the machine.
    found, reports = specs_of(box)
    assert (found["verdict"], reports["ml"]["verdict"]) == ("unknown", "ok")
    assert "damaged" in reports["damaged"]["summary"]
    assert "did not start" in reports["gone"]["summary"]
    assert lines_in(box.home / "logins") == 0

    found, reports = specs_of(box, "--as-service")
    assert kernels.errors(reports["ml"]) == kernels.errors(reports["python3"])
    assert kernels.errors(reports["ml"]) == ["library-not-on-path"]
    assert (found["verdict"], lines_in(box.home / "logins")) == ("broken", 1)
    assert found["groups"][0]["fix"]["text"].startswith("Add this")


@pytest.mark.full
def test_as_service_needs_specs(box):
    done = box.doctor("kernels", "--as-service")
    assert (done.returncode, "--specs" in done.stderr) == (2, True)


def test_names_stay_text_in_every_view():
    sweep, name = Sweep("here"), "\x1b[2J<script>|*x*\n# y"
    sweep.add(unchecked(name, name), user=name, server=name, kernelspec={"name": name, "file": ""})
    sweep.limits.append(name)
    found = summary.summarised(sweep)
    text, markdown, html = views.as_text(found), views.as_markdown(found), views.as_html(found)
    assert all("\x1b" not in view and "\n# y" not in view for view in (text, markdown, html))
    assert "<script>" not in html + markdown and "\\|\\*x\\*" in markdown


def test_a_long_table_is_folded_in_html_and_loses_no_row():
    sweep, name = Sweep("here"), "<i>user{:02}"
    for number in range(30):
        sweep.add(unchecked("this server", "it has stopped"), user=name.format(number))
    found = summary.summarised(sweep)
    shown, folded = views.as_html(found).split("<details>")
    assert found["summary"] == "None of the 30 kernels here could be checked."
    assert (shown.count("&lt;i&gt;user"), folded.count("&lt;i&gt;user")) == (10, 20)
    assert "20 more rows" in folded
