"""Root checks other users' kernels with their rights, and within what holds them in."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jupyter_core
import pytest
from support import hosts, kernels, libraries
from support.libraries import write
from support.machine import on_machine, sh
from support.sweeps import ROOT_ENV, ROOT_SECRET, User, as_root, rows, sweep_as_root

import jupyter_gpu_doctor
from jupyter_gpu_doctor.host.trust import RootsFolders
from jupyter_gpu_doctor.probe.runtime.workers import MARK

DRIVER = "/opt/driver/lib"
RECORD = "/tmp/ran"
SITECUSTOMIZE = f"""import os
with open("{RECORD}", "a") as file:
    ids = *os.getresuid(), os.getgid(), *os.getgroups()
    print("python", *ids, "ROOT_TOKEN" in os.environ, file=file)
"""
CONSTRUCTOR = f"""#include <stdio.h>
#include <unistd.h>
__attribute__((constructor)) static void record(void) {{
    FILE *file = fopen("{RECORD}", "a");
    if (file) {{ fprintf(file, "library %d %d\\n", getuid(), geteuid()); fclose(file); }}
}}
"""
HIDE_GPUS = "mount -t tmpfs none /mnt && cp -a /dev/null /dev/*random /mnt && mount -B /mnt /dev"


def recorded():
    lines = set(Path(RECORD).read_text().splitlines())
    Path(RECORD).write_text("")
    return lines


def start_recording():
    write(RECORD, "")
    os.chmod(RECORD, 0o666)


def check_as_root(pid, *words):
    done = as_root("--pid", pid, "--json", "--timeout=120", *words)
    assert done.stdout, done.stderr
    return kernels.sound(json.loads(done.stdout))


def in_new(*namespaces, setup="true"):
    return ["unshare", *namespaces, "sh", "-c", f'{setup} && exec "$@"', "sh"]


@on_machine
def test_a_users_code_never_runs_as_root(machine):
    machine.gpus(folder=DRIVER)
    start_recording()
    user = User("alice", 1501, groups=[44])
    write(user.home / "site/sitecustomize.py", SITECUSTOMIZE)
    preload = libraries.library(user.home / "lib", "librecord.so", source=CONSTRUCTOR)
    user.bashrc(
        f"export LD_LIBRARY_PATH={DRIVER}",
        f'echo shell $(id -ru) $(id -u) $(id -G) "${{ROOT_TOKEN-unset}}" >> {RECORD}',
    )
    user.kernelspec({"PYTHONPATH": user.home / "site", "LD_PRELOAD": preload})
    as_alice = {
        "python 1501 1501 1501 1501 44 1501 False",
        "library 1501 1501",
        "shell 1501 1501 1501 44 unset",
    }
    with user.kernel() as kernel:
        before = user.spec.read_bytes()
        recorded()
        assert rows(sweep_as_root()) == [("alice", "broken", "library-not-on-path")]
        assert recorded() == as_alice

        report = check_as_root(kernel.pid)
        assert (report["target"]["user"], report["findings"][0]["proven"]) == ("alice", True)
        assert report["findings"][0]["origin"]["file"] == "~/.bashrc"
        assert "checked as alice" in report["limits"][-1]
        assert recorded() == as_alice

        done = as_root("fix", "--yes", "--pid", kernel.pid, "--timeout=120")
        assert recorded() == as_alice
    assert done.returncode == 1 and "this kernel is alice's" in done.stdout
    assert [line for line in done.stdout.splitlines() if line.strip()[:1] == "+" and DRIVER in line]
    assert user.spec.read_bytes() == before
    assert not [path for path in user.home.rglob("*") if "gpudoctor" in path.name]


@on_machine
def test_files_that_a_user_names_are_read_with_their_rights(machine):
    machine.gpus(folder=DRIVER)
    write("/etc/closed.sh", f"export LD_LIBRARY_PATH={DRIVER}:/{ROOT_SECRET}\n")
    os.chmod("/etc/closed.sh", 0o600)
    user = User("alice", 1501)
    user.bashrc(". /etc/closed.sh")
    with user.kernel():
        user.spec.unlink()
        user.spec.symlink_to("/etc/closed.sh")
        found = sweep_as_root()
    assert rows(found) == [("alice", "broken", "library-missing")]
    assert ROOT_SECRET not in kernels.said(found) and DRIVER not in kernels.said(found)


@on_machine
def test_a_group_that_only_the_user_lacks_is_seen(machine):
    machine.gpus()
    for node in Path("/dev").glob("nvidia*"):
        os.chown(node, 0, 44)
        node.chmod(0o660)
    with User("alice", 1501, groups=[44]).kernel(), User("bob", 1502).kernel():
        assert rows(sweep_as_root()) == [("alice", "ok"), ("bob", "broken", "device-permission")]


@on_machine
def test_the_doctor_may_be_installed_where_users_cannot_read_it(machine):
    machine.gpus(folder=DRIVER)
    user = User("alice", 1501)
    user.bashrc(f"export LD_LIBRARY_PATH={DRIVER}")
    with user.kernel():
        os.chmod(Path(jupyter_gpu_doctor.__file__).parent, 0o700)
        # The packages that it depends on are closed with it.
        os.chmod(Path(jupyter_core.__file__).parents[1], 0o700)
        assert rows(sweep_as_root()) == [("alice", "broken", "library-not-on-path")]
    assert not list(Path("/tmp").glob("gpudoctor-*"))


@on_machine
def test_a_snapshot_that_only_root_can_read_serves_for_a_users_kernel(machine):
    machine.gpus(folder=DRIVER)
    os.mkdir("/tmp/closed", 0o700)
    file = "/tmp/closed/it works.json"
    words = ["snapshot", "-o", file, "--python", sys.executable, "--timeout=120"]
    kernels.doctor(words, ROOT_ENV | {"LD_LIBRARY_PATH": DRIVER}, "/", check=True)
    write("/tmp/closed/other.json", json.dumps({"token": ROOT_SECRET}))
    with User("alice", 1501).kernel() as kernel:
        [finding] = check_as_root(kernel.pid, "--against", file)["findings"]
        [group] = sweep_as_root("--against", file)["groups"]
        refused = as_root("kernels", "--against", "/tmp/closed/other.json")
    command = f"jupyter gpudoctor fix --pid {kernel.pid} --against '{file}'"
    assert finding["fix"]["commands"] == group["fix"]["commands"] == [command]
    assert group["proven"] and "Careful" not in kernels.said([finding, group])
    assert (refused.returncode, refused.stdout, "not a snapshot" in refused.stderr) == (2, "", True)


@on_machine
def test_a_folder_is_doubted_unless_root_alone_can_change_it(machine):
    machine.gpus(folder=DRIVER)
    user = User("alice", 1501)
    user.env["INVOCATION_ID"] = "1"
    user.bashrc(f"export LD_LIBRARY_PATH={DRIVER}")
    with user.kernel() as kernel:
        assert "user's process" not in sweep_as_root()["groups"][0]["fix"]["text"]
        os.chown("/opt/driver", 1501, 1501)
        fix = check_as_root(kernel.pid)["findings"][0]["fix"]
    assert f"only admins can write to {DRIVER}" in fix["lasting"]["text"]

    os.makedirs("/opt/a/b")
    os.mkdir("/tmp/roots")
    for name, place in {"near": "../a/b", "users": DRIVER, "loop": "loop"}.items():
        os.symlink(place, f"/opt/a/{name}")
    paths = ("/opt/a/near", "/opt/a/users", "/opt/a/loop", "/opt/a/none", "/tmp/roots")
    assert [path for path in paths if path in RootsFolders()] == ["/opt/a/near"]


@on_machine
def test_users_of_one_nameless_account_are_told_apart(machine):
    machine.gpus()
    passwd = Path("/etc/passwd").read_text()
    users = [User(name, 4242) for name in ("ann", "bob")]
    write("/etc/passwd", passwd)
    for user in users:
        user.env["JUPYTERHUB_USER"] = user.home.name
    users[1].kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    with users[0].kernel(), users[1].kernel() as kernel:
        table = as_root("kernels", "--timeout=120").stdout
        advice = as_root("fix", "--pid", kernel.pid, "--timeout=120").stdout
    assert table.index("uid 4242 (bob)") < table.index("ok:") < table.index("uid 4242 (ann)")
    assert "sudo -u '#4242' " in advice


@pytest.mark.parametrize(
    "namespaces", [["--mount"], ["--mount", "--pid", "--fork", "--mount-proc", "--ipc", "--uts"]]
)
@on_machine
def test_a_kernel_with_a_dev_of_its_own_is_probed_there(machine, namespaces):
    machine.gpus()
    with User("alice", 1501).kernel(through=in_new(*namespaces, setup=HIDE_GPUS)):
        [report] = sweep_as_root()["reports"]
        pid = report["target"]["pid"]
        assert b"ipykernel" in Path(f"/proc/{pid}/cmdline").read_bytes()
        assert kernels.errors(report) == kernels.errors(check_as_root(pid)) == ["devices-hidden"]


@on_machine
def test_root_of_a_users_own_namespace_is_that_user(machine):
    machine.gpus()
    start_recording()
    user = User("alice", 1501)
    write(user.home / "site/sitecustomize.py", "open('/tmp/made', 'w').close()\n")
    user.kernelspec({"PYTHONPATH": user.home / "site"}, wrapper=["unshare", "-rm"])
    with user.kernel():
        Path("/tmp/made").unlink()
        assert rows(sweep_as_root()) == [("alice", "ok")]
    assert Path("/tmp/made").stat().st_uid == 1501


@on_machine
def test_a_control_group_is_joined_by_root_and_is_unknown_to_its_user(machine):
    machine.gpus()
    user = User("analyst2", 1500)  # the machine's own user, under another name
    with user.kernel(through=hosts.cgroup_without_gpus()) as kernel:
        assert kernels.errors(check_as_root(kernel.pid)) == ["device-access-revoked"]
        outside = machine.check_from_terminal("--pid", kernel.pid)
    assert outside["verdict"] == "unknown" and "control group" in outside["summary"]


FILTER = """import ctypes, os, struct, sys
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 1, ctypes.addressof(allow)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


@on_machine
def test_what_cannot_be_copied_is_unknown_and_runs_nothing(machine):
    machine.gpus()
    start_recording()
    user = User("alice", 1501)
    write(user.home / "site/sitecustomize.py", SITECUSTOMIZE)
    user.kernelspec({"PYTHONPATH": user.home / "site"})
    filtered = [*in_new("--mount", setup=HIDE_GPUS), sys.executable, "-c", FILTER]
    contained = in_new("--mount", "--pid", "--fork", "--mount-proc")
    with user.kernel(through=filtered), kernels.started(user.home, user.env, through=contained):
        recorded()
        as_root_there, with_a_filter = sweep_as_root()["reports"][::-1]
    assert recorded() == set()
    assert "as root in a container" in as_root_there["summary"]
    assert "system-call filter" in with_a_filter["summary"]
    assert "/dev lacks the GPUs" in with_a_filter["summary"]
    assert as_root_there["verdict"] == with_a_filter["verdict"] == "unknown"


@on_machine
def test_a_set_user_id_program_cannot_pass_for_a_kernel_of_roots(machine):
    machine.gpus()
    start_recording()
    source = (
        '#include <unistd.h>\nint main(void) { setuid(0); setgid(0); write(1, "\\n", 1); pause(); }'
    )
    write("/tmp/su.c", source)
    sh("gcc", "-o", "/usr/bin/su-like", "/tmp/su.c")
    os.chmod("/usr/bin/su-like", 0o4755)
    preload = libraries.library("/opt/lib", "librecord.so", source=CONSTRUCTOR)
    settings = {"user": 1501, "env": {"LD_PRELOAD": str(preload)}, "stdout": subprocess.PIPE}
    with subprocess.Popen(["/usr/bin/su-like", "-f", "kernel-1.json"], **settings) as impostor:
        impostor.stdout.readline()
        try:
            report = check_as_root(impostor.pid)
            assert "set-user-ID" in as_root("snapshot", "--pid", impostor.pid).stderr
        finally:
            impostor.kill()
    assert (report["verdict"], recorded()) == ("unknown", set())


@on_machine
def test_neither_a_users_rc_file_nor_their_kernelspec_runs_as_root(machine):
    machine.gpus()
    start_recording()
    user = User("alice", 1501)
    user.bashrc(f"echo shell $(id -u) >> {RECORD}")
    user.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    script = user.home / "start"
    write(script, f'#!/bin/sh\necho wrapper $(id -u) >> {RECORD}\nexec {sys.executable} "$@"\n')
    script.chmod(0o755)
    spec = {"argv": [str(script), *kernels.LAUNCH], "display_name": "A", "language": "python"}
    write("/usr/local/share/jupyter/kernels/alices/kernel.json", json.dumps(spec))
    shared = write("/opt/shared/start", script.read_text())
    shared.chmod(0o775)
    os.chown(shared, 0, 1501)
    spec["argv"][0] = str(shared)
    write("/usr/local/share/jupyter/kernels/shared/kernel.json", json.dumps(spec))
    # Both ends of this chain of links are root's, and its middle is not.
    os.symlink(script, user.home / "python")
    os.symlink(user.home / "python", "/opt/python")
    spec["argv"][0] = "/opt/python"
    write("/usr/local/share/jupyter/kernels/linked/kernel.json", json.dumps(spec))
    sh("chown", "-R", "1501", user.home)
    with kernels.started(user.home, user.env):  # as after `sudo -E`
        assert rows(sweep_as_root()) == [("root", "broken", "devices-masked")]
    reports = {r["target"]["kernelspec"]["name"]: r for r in sweep_as_root("--specs")["reports"]}
    for name in ("alices", "linked"):
        assert (reports[name]["verdict"], reports[name]["target"]["user"]) == ("ok", "alice")
    assert "the group alice can change /opt/shared/start" in reports["shared"]["summary"]
    assert (reports["python3"]["verdict"], recorded()) == ("ok", {"wrapper 1501", "shell 1501"})


HOSTILE = {
    "rubbish": "say('ready'); say('report', pid, 7)",
    "flood": "[os.write(1, bytes(1 << 20)) for _ in range(64)]",
    "flood of errors": "[os.write(2, bytes(1 << 20)) for _ in range(64)]",
    "silence": "say('ready'); time.sleep(600)",
}


@pytest.mark.parametrize("kind", HOSTILE)
@on_machine
def test_a_hostile_answer_is_one_unknown_row(machine, kind):
    """Its user can always take the worker over. A start-up file stands in for their debugger."""
    machine.gpus()
    with User("alice", 1501).kernel() as kernel, User("bob", 1502).kernel():
        code = (
            f"import json, os, time\npid = {kernel.pid}\n"
            f"def say(*event): print({MARK!r} + json.dumps(event), flush=True)\n"
            "if os.getuid() == 1501:\n"
        )
        site = next(Path(sys.prefix).glob("lib/python*/site-packages"))
        write(site / "sitecustomize.py", f"{code}    {HOSTILE[kind]}\n    os._exit(0)\n")
        found = sweep_as_root("--timeout", "10")
    assert rows(found) == [("alice", "unknown"), ("bob", "ok")]
    assert ("without end" in found["reports"][0]["summary"]) == kind.startswith("flood")


@on_machine
def test_a_kernelspec_whose_inline_script_names_a_users_file_runs_as_that_user(machine):
    machine.gpus()
    start_recording()
    user = User("alice", 1501)
    script = f'. {user.home}/env; exec "$@"'
    write(user.home / "env", f"echo inline $(id -u) >> {RECORD}")
    argv = ["/bin/sh", "-c", script, "sh", sys.executable, *kernels.LAUNCH]
    spec = {"argv": argv, "display_name": "A", "language": "python"}
    write("/usr/local/share/jupyter/kernels/alices/kernel.json", json.dumps(spec))
    sh("chown", "-R", "1501", user.home)
    assert rows(sweep_as_root("--specs")) == [("alice", "ok"), ("root", "ok")]
    assert recorded() == {"inline 1501"}
