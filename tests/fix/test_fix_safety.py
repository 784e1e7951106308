"""Whatever goes wrong, kernel.json is the old one or the new one, and `undo` works."""

import json
import os
import signal
import subprocess
import sys
from itertools import count

import pytest
from support.libraries import write
from support.machine import mount, on_machine, sh

# Kills the doctor just before its Nth step that changes a file in the home.
KILLER = """
import os, signal, sys
from jupyter_gpu_doctor.cli import main
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    writes = event == "open" and isinstance(arguments[2], int) and arguments[2] & 3
    changes = event in ("os.rename", "os.remove", "os.rmdir", "os.chmod", "shutil.copyfile")
    if (writes or changes) and "/.local/" in str(arguments[:2]) and "runtime" not in str(arguments):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
sys.exit(main())
"""


def specs(box):
    return {path: path.read_bytes() for path in box.spec.parents[1].glob("*/kernel.json")}


def killed_at(box, step, *words):
    command = [sys.executable, "-c", KILLER, str(step), *map(str, words), "--yes"]
    done = subprocess.run(command, env=box.login_env, cwd=box.home, capture_output=True)
    assert done.returncode in (0, -signal.SIGKILL), done
    return done.returncode != 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["edit", "copy"])
def test_a_kill_at_any_step(box, kind):
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    if kind == "copy":
        os.link(box.spec, box.home / "hard-link")
        write(box.spec.with_name("logo-32x32.png"), "a picture")
    old = specs(box)
    with box.kernel() as kernel:
        fix = ["fix", "--pid", kernel.pid, "--timeout=120"]
        assert box.doctor(*fix, "--yes").returncode == 0
        new, record = specs(box), box.home / ".local/state/jupyter-gpu-doctor/undo.json"
        saved, seen = record.read_bytes(), []
        for step in count():  # of undo
            for path, content in new.items():
                write(path, content.decode())
            record.write_bytes(saved)
            killed = killed_at(box, step, "undo")
            assert specs(box) in (old, new)
            assert (box.doctor("undo", "--yes").returncode, specs(box)) == (0, old)
            if not killed:
                break
        for step in count():  # of fix
            killed = killed_at(box, step, *fix)
            seen.append([old, new].index(specs(box)))
            assert (box.doctor("undo", "--yes").returncode, specs(box)) == (0, old)
            if not killed:
                break
    assert seen[:3] == [0, 0, 0]
    assert seen[-2:] == [1, 1]
    assert os.listdir(box.spec.parents[1]) == ["ml"]
    assert not list(box.spec.parent.glob(".gpudoctor-*"))


@pytest.mark.slow
def test_two_fixes_at_once(box):
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    old = specs(box)
    with box.kernel() as kernel:
        words = ["fix", "--yes", "--json", "--timeout=120", "--pid", str(kernel.pid)]
        command = [sys.executable, "-m", "jupyter_gpu_doctor", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        both = [subprocess.Popen(command, env=box.login_env, cwd=box.home, **pipes) for _ in "ab"]
        statuses = sorted(json.loads(process.communicate()[0])["status"] for process in both)
    assert statuses == ["already-fixed", "fixed"]
    box.doctor("undo", "--yes")
    assert specs(box) == old


@pytest.mark.slow
def test_a_damaged_record_stops_a_fix_and_is_kept(box):
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    record, old = write(box.home / ".local/state/jupyter-gpu-doctor/undo.json", "{"), specs(box)
    done = box.doctor("fix", "--yes", "--kernel", "ml", "--timeout=120")
    assert (done.returncode, "undo.json is damaged" in done.stderr) == (2, True)
    assert (record.read_text(), specs(box)) == ("{", old)


def fill(folder):
    with pytest.raises(OSError, match="No space"):
        (folder / "ballast").write_bytes(bytes(1 << 20))


def broken(machine):
    machine.gpus(folder="/opt/driver")
    machine.bashrc("export LD_LIBRARY_PATH=/opt/driver")
    return ["fix", "--yes", "--kernel", "ml", "--timeout=120"]


@pytest.mark.parametrize("full", [".local/state", ".local/share/jupyter/kernels/ml"])
@on_machine
def test_a_full_disk(machine, full):
    fix, folder = broken(machine), machine.home / full
    mount(folder, "-t", "tmpfs", "-o", "size=64k", "none")
    machine.kernelspec()
    old = specs(machine)
    fill(folder)
    done = machine.doctor(*fix)
    assert (done.returncode, "No space left" in done.stderr, specs(machine)) == (2, True, old)

    (folder / "ballast").unlink()
    assert machine.doctor(*fix).returncode == 0
    new = specs(machine)
    fill(folder)
    machine.doctor("undo", "--yes")
    assert specs(machine) in (old, new)
    (folder / "ballast").unlink()
    assert (machine.doctor("undo", "--yes").returncode, specs(machine)) == (0, old)


@on_machine
def test_a_read_only_home(machine):
    fix, old = broken(machine), specs(machine)
    machine.doctor("--version")  # hands the home to its user
    sh("mount", "-o", "remount,ro", "/home")
    command = [sys.executable, "-m", "jupyter_gpu_doctor", *fix]
    user = {"user": 1500, "group": 1500, "capture_output": True, "text": True}
    done = subprocess.run(command, env=machine.login_env, **user)
    assert (done.returncode, "Read-only" in done.stderr, specs(machine)) == (2, True, old)


@on_machine
def test_a_system_wide_spec_is_left_alone(machine):
    fix = broken(machine)
    system = write("/usr/local/share/jupyter/kernels/ml/kernel.json", machine.spec.read_text())
    machine.spec.unlink()
    original = system.read_bytes()
    assert '"ML (GPU)"' in machine.doctor(*fix).stdout
    assert (system.read_bytes(), machine.check_from_terminal("--kernel", "ml-gpu")["verdict"]) == (
        original,
        "ok",
    )
