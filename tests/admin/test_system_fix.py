"""`fix --system`: root edits a shared kernelspec, and an ordinary user tries it."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import libraries
from support.fixes import in_new_kernel
from support.kernels import LAUNCH, doctor
from support.libraries import write
from support.machine import on_machine, sh
from support.sweeps import User

SPEC = Path("/usr/local/share/jupyter/kernels/shared/kernel.json")
DRIVER = "/usr/local/nvidia/lib64"
HOME = "/srv/root"


def as_root(*words, **env):
    os.makedirs(HOME, mode=0o700, exist_ok=True)
    env |= {"HOME": HOME, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    return doctor(words, env, "/", umask=0o077)


def fix(*words, **env):
    return as_root("fix", "--kernel", "shared", "--yes", "--timeout=120", *words, **env)


def share(machine, folder=DRIVER):
    machine.gpus(folder=folder)
    write(SPEC, json.dumps({"argv": [sys.executable, *LAUNCH], "display_name": "Shared"}))
    return SPEC.read_bytes()


@pytest.mark.sampled
@pytest.mark.parametrize("with_system_libraries", [True, False])
@on_machine
def test_it_cures_every_user_and_is_undone(machine, with_system_libraries):
    before = share(machine)
    if with_system_libraries:  # so that it takes a folder of links
        libraries.library(DRIVER, "libssl.so.99")
    done = fix("--system", LD_LIBRARY_PATH=DRIVER)  # as root's own terminal has it
    assert done.returncode == 0 and "Fixed for everyone" in done.stdout, done.stdout + done.stderr
    assert "the user nobody" in done.stdout
    assert in_new_kernel(User("alice", 1501), name="shared") == "1"
    assert as_root("undo", "--yes").returncode == 0
    assert (SPEC.read_bytes(), os.listdir(SPEC.parent)) == (before, ["kernel.json"])


@on_machine
def test_a_change_that_helps_only_root_is_taken_back(machine):
    before = share(machine)
    os.chmod(DRIVER, 0o700)
    done = fix("--system", "--json", SUDO_USER="analyst")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], SPEC.read_bytes()) == (1, "rolled-back", before)
    assert "the user analyst" in result["summary"]


@on_machine
def test_no_users_folder_is_put_on_everyones_path_unless_the_site_trusts_it(machine):
    before = share(machine, "/sw/driver")
    sh("chown", "-R", 1500, "/sw")
    setup = ("--system", "--setup", "export LD_LIBRARY_PATH=/sw/driver")
    assert "others than root can change /sw/driver" in fix(*setup).stdout
    assert SPEC.read_bytes() == before
    write("/etc/jupyter/gpudoctor.json", json.dumps({"trusted": ["/sw"]}))
    assert fix(*setup).returncode == 0 and SPEC.read_bytes() != before


@on_machine
def test_without_it_root_is_told_that_a_copy_helps_nobody_else(machine):
    before = share(machine)
    done = fix()
    assert "for root alone" in done.stdout and "fix --system --kernel shared" in done.stdout
    assert "Fixed" not in done.stdout and SPEC.read_bytes() == before
    assert "Fixed for everyone" in fix("--system").stdout


@on_machine
def test_what_it_refuses(machine):
    before = share(machine)
    assert "needs root" in machine.doctor("fix", "--system", "--kernel", "shared").stderr
    assert "no user 'typo'" in fix("--system", "--user", "typo").stderr
    assert "an ordinary user" in fix("--system", "--user", "root").stderr
    assert "needs --system" in fix("--user", "analyst").stderr
    assert "needs --kernel" in as_root("fix", "--system", "--python", sys.executable).stderr
    os.chown(SPEC, 1500, 1500)
    assert "analyst can change" in fix("--system").stdout
    assert SPEC.read_bytes() == before
