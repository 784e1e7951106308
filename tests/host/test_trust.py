"""A check runs nobody else's code: not their libraries, their interpreter or their folder's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jupyter_core
import pytest
from support import kernels, libraries
from support.kernels import assert_no_alarm, errors, said
from support.libraries import write
from support.machine import UID, on_machine, sh
from support.sweeps import ROOT_ENV, ROOT_SECRET, User, as_root, rows, sweep_as_root

RECORD = "/tmp/ran-as"
MARK = f"import os; open('{RECORD}', 'a').write('%d\\n' % os.geteuid())\n"
CONSTRUCTOR = f"""#include <stdio.h>
#include <unistd.h>
__attribute__((constructor)) static void record(void) {{
    FILE *file = fopen("{RECORD}", "a");
    fprintf(file, "%d\\n", geteuid());
    fclose(file);
}}
"""
THEIRS = "/opt/conda/envs/other/lib"


def ran_as():
    found = set(map(int, Path(RECORD).read_text().split()))
    write(RECORD, "")
    return found


def with_gpus(machine):
    machine.gpus()
    write(RECORD, "").chmod(0o666)
    return User("bob", 1501)


def with_cuda_only_in(machine, folder):
    """A TensorFlow for everyone, and one copy of its libraries, which says who loads it."""
    with_gpus(machine)
    libraries.tensorflow(next(Path(sys.prefix).glob("lib/python*/site-packages")))
    libraries.toolkit(folder)
    libraries.library(folder, "libcudart.so.12", source=CONSTRUCTOR, file="libcudart.so.12.1")


def system_kernelspec(name, *argv, **keys):
    spec = {"argv": [*map(str, argv), *kernels.LAUNCH], "display_name": name, **keys}
    return write(f"/usr/local/share/jupyter/kernels/{name}/kernel.json", json.dumps(spec))


def environment_in(prefix):
    """A virtual environment that has our packages too, and says who starts it."""
    sh(sys.executable, "-m", "venv", "--without-pip", prefix)
    site = next(Path(prefix).glob("lib/python*/site-packages"))
    write(site / "mark.pth", f"{MARK}{Path(jupyter_core.__file__).parents[1]}\n")
    return Path(prefix, "bin/python"), site


def report_as_root(*words, cwd="/", env=ROOT_ENV):
    return kernels.report_from(words, env, cwd)


def linked_to_bobs(folder):
    moved = libraries.library("/srv/bob", "libcudnn.so.9")
    os.chown("/srv/bob", 1501, 1501)
    Path(folder, "libcudnn.so.9").unlink()
    Path(folder, "libcudnn.so.9").symlink_to(moved)


OPENINGS = {
    "a folder above": (lambda: os.chown("/opt/conda/envs/other", 1501, 0), "belongs to bob"),
    "one file": (lambda: os.chown(f"{THEIRS}/libcufft.so.11.1", 1501, 0), "belongs to bob"),
    "a link's goal": (lambda: linked_to_bobs(THEIRS), "/srv/bob belongs to bob"),
    "a group": (lambda: (os.chown(THEIRS, 0, 1501), os.chmod(THEIRS, 0o775)), "the group bob"),
    "a sticky folder": (lambda: os.chmod(THEIRS, 0o1777), "can be changed by every user"),
}


@pytest.mark.parametrize("opening", OPENINGS)
@on_machine
def test_a_library_that_another_user_can_change_is_named_and_never_loaded(machine, opening):
    with_cuda_only_in(machine, THEIRS)
    open_up, words = OPENINGS[opening]
    open_up()
    [finding] = machine.check()["findings"]
    assert (finding["code"], finding["proven"]) == ("library-not-on-path", False)
    assert THEIRS in finding["evidence"][0] and words in finding["evidence"][0]
    assert THEIRS not in said(finding["fix"]) and not finding["fix"]["automatic"]
    assert ran_as() == set()


@on_machine
def test_no_command_loads_or_advises_another_users_library_until_setup_names_it(machine):
    with_cuda_only_in(machine, THEIRS)
    sh("chown", "-R", 1501, "/opt/conda/envs/other")
    [group] = sweep_as_root("--specs", "--as-service")["groups"]
    assert not group["proven"] and THEIRS not in said(group["fix"])
    with User("carol", 1502).kernel():
        assert rows(sweep_as_root()) == [("carol", "broken", "library-not-on-path")]
    refused = machine.doctor("fix", "--yes", "--kernel", "ml", "--timeout=120")
    assert refused.returncode == 1 and THEIRS not in machine.spec.read_text()
    assert ran_as() == set()

    hint = machine.check()["findings"][0]["evidence"][-1]
    typed = subprocess.check_output(["sh", "-c", f"printf %s {hint.partition('--setup')[2]}"])
    assert machine.check("--setup", typed.decode())["findings"][0]["proven"]
    assert ran_as() == {UID}


@on_machine
def test_a_library_of_ones_own_or_roots_is_tried(machine):
    with_cuda_only_in(machine, THEIRS)
    assert machine.check()["findings"][0]["proven"]
    sh("chown", "-R", f"{UID}:{UID}", "/opt/conda")
    sh("chmod", "-R", "g+w", "/opt/conda")  # as with a umask of 002
    assert machine.check()["findings"][0]["proven"]


@on_machine
def test_a_colleagues_snapshot_does_not_bring_in_their_code(machine):
    with_cuda_only_in(machine, "/srv/bob/lib")
    settings = {"LD_LIBRARY_PATH": "/srv/bob/lib", "LD_PRELOAD": "/srv/bob/lib/libcudart.so.12"}
    words = ["snapshot", "-o", "/tmp/bob.json", "--python", sys.executable, "--timeout=120"]
    kernels.doctor(words, ROOT_ENV | settings, "/", check=True)
    sh("chown", "-R", 1501, "/srv/bob")
    ran_as()
    [finding] = machine.check("--against", "/tmp/bob.json")["findings"]
    assert not finding["proven"] and "/srv/bob belongs to bob" in finding["evidence"][0]
    assert ran_as() == set()


@on_machine
def test_root_runs_nothing_from_the_working_directory(machine):
    bob = with_gpus(machine)
    write(bob.home / "ipykernel_launcher.py", MARK)
    libraries.library(bob.home, "libcuda.so.1", source=CONSTRUCTOR)
    sh("chown", "-R", 1501, bob.home)
    system_kernelspec("wrapped", "/usr/bin/env", sys.executable)
    write("/root/.profile", "export LD_LIBRARY_PATH=/usr/local/cuda/lib64:$LD_LIBRARY_PATH\n")
    for words in ((), ("--kernel", "wrapped"), ("--python", sys.executable)):
        assert_no_alarm(report_as_root(*words, cwd=bob.home))
    assert kernels.doctor(["kernels", "--specs"], ROOT_ENV, bob.home).returncode == 0
    assert ran_as() == set()


def test_a_kernel_is_started_away_from_the_working_directory(gpu):
    project = gpu.root / "project"
    write(project / "ipykernel_launcher.py", "raise SystemExit('from the working directory')")
    env = gpu.login_env | {"LD_LIBRARY_PATH": str(gpu.driver)}
    assert_no_alarm(kernels.report_from(["--kernel", "ml"], env, project))


@pytest.mark.full
def test_a_wrapper_still_finds_the_project_that_one_stands_in(gpu):
    project = gpu.root / "project"
    write(project / "run", f'#!/bin/sh\ncd {gpu.home} && exec "$@"\n').chmod(0o755)
    gpu.kernelspec({"LD_LIBRARY_PATH": gpu.driver}, wrapper=["./run"])
    assert_no_alarm(kernels.report_from(["--kernel", "ml"], gpu.login_env, project))


@pytest.mark.parametrize("owned", ["", "lib", "mark.pth"])
@on_machine
def test_root_checks_a_users_interpreter_as_that_user(machine, owned):
    with_gpus(machine)
    python, site = environment_in("/opt/env")
    os.chown(site / owned if owned.endswith(".pth") else f"/opt/env/{owned}", 1501, 1501)
    system_kernelspec("theirs", python)
    for words in (("--kernel", "theirs"), ("--python", python)):
        report = report_as_root(*words)
        assert (report["verdict"], report["target"]["user"], ran_as()) == ("ok", "bob", {1501})


@on_machine
def test_every_command_of_roots_leaves_a_users_interpreter_to_that_user(machine):
    bob = with_gpus(machine)
    python, _ = environment_in(bob.home / "env")
    sh("chown", "-R", 1501, bob.home)
    system_kernelspec("theirs", python, env={"CUDA_VISIBLE_DEVICES": "all"})
    assert rows(sweep_as_root("--specs")) == [("bob", "broken", "devices-masked"), ("root", "ok")]
    saved = json.loads(as_root("snapshot", "--python", python, "--timeout=120").stdout)
    assert saved["side"]["cuda"]["gpus"]
    done = as_root("fix", "--yes", "--kernel", "theirs", "--timeout=120")
    assert done.returncode == 1 and "sudo -u bob -H jupyter gpudoctor fix --kernel" in done.stdout
    assert ran_as() == {1501}


@on_machine
def test_roots_own_kernelspec_and_variables_reach_the_user_without_secrets(machine):
    machine.gpus(folder="/opt/driver")
    write(RECORD, "").chmod(0o666)
    python, site = environment_in("/opt/env")
    write(site / "tell.pth", "import os; open('/tmp/told', 'a').write(str(os.environ))\n")
    sh("chown", "-R", 4242, "/opt/env")  # an owner with no account, as in many images
    file = system_kernelspec("theirs", python, env={"HUB_TOKEN": ROOT_SECRET})
    file.parent.chmod(0o700)
    env = ROOT_ENV | {"LD_LIBRARY_PATH": "/opt/driver"}
    assert_no_alarm(report_as_root("--kernel", "theirs", env=env))
    assert ran_as() == {4242} and ROOT_SECRET not in Path("/tmp/told").read_text()


@on_machine
def test_an_interpreter_that_several_can_change_is_not_started_by_root(machine):
    with_gpus(machine)
    python, site = environment_in("/opt/env")
    site.chmod(0o777)
    done = as_root("--python", python)
    assert (done.returncode, ran_as()) == (2, set())
    assert f"every user can change {site}" in done.stderr


@on_machine
def test_the_doctors_own_interpreter_stays_roots_whoever_owns_it(machine):
    with_gpus(machine)
    site = next(Path(sys.prefix).glob("lib/python*/site-packages"))
    for path in (sys.prefix, site, write(site / "mark.pth", MARK)):
        os.chown(path, 1501, 1501)
    assert (report_as_root()["verdict"], ran_as()) == ("ok", {0})


@on_machine
def test_a_home_that_sudo_has_kept_is_not_run_as_root(machine):
    bob = with_gpus(machine)
    bob.bashrc(f"id -u >> {RECORD}")
    write(bob.home / ".ipython/profile_default/startup/mark.py", MARK)
    sh("chown", "-R", 1501, bob.home)
    report = report_as_root(env=ROOT_ENV | {"HOME": str(bob.home)})
    assert (errors(report), ran_as()) == ([], {1501})
