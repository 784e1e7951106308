"""Path entries that are no ordinary folders, and useless homes and working directories."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support import kernels, libraries
from support.kernels import errors, said
from support.libraries import write
from support.machine import UID, mount, on_machine, sh

SCRIPT = Path(sys.executable).with_name("jupyter-gpudoctor")


@pytest.fixture
def lost(box):
    """The shell has the driver's folder, and a service does not."""
    box.driver = libraries.driver(box.driver, root=str(box.home / ".machine"))  # from any folder
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    return box


def proven(report):
    return (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)


@pytest.mark.full
def test_a_fifo_and_a_link_loop_on_every_path(lost):
    os.mkfifo(lost.root / "fifo")
    (lost.root / "loop").symlink_to("loop")
    odd = f"{lost.root}/fifo:{lost.root}/loop"
    lost.env |= {"LD_LIBRARY_PATH": odd, "PATH": f"{odd}:/usr/bin:/bin"}
    lost.env["CUDA_HOME"] = lost.root / "loop"
    assert proven(lost.check_in_kernel(f"import sys; sys.path[:0] = '{odd}'.split(':')"))
    lost.env["PYTHONPATH"] = odd  # with which no Jupyter starts
    assert proven(lost.check())


@pytest.mark.full
@pytest.mark.parametrize("kind", ["fifo", "loop"])
def test_a_fifo_or_a_link_loop_under_the_librarys_name(lost, kind):
    odd = lost.root / "odd/libcuda.so.1"
    odd.parent.mkdir()
    os.mkfifo(odd) if kind == "fifo" else odd.symlink_to(odd.name)
    lost.env["LD_LIBRARY_PATH"] = f"{odd.parent}:{lost.driver}"
    report = lost.check_in_kernel()
    assert (report["verdict"], report["findings"][0]["proven"]) == ("broken", True)
    assert str(odd) in said(report["findings"][0])


@pytest.mark.full
def test_fifos_in_place_of_the_files_that_a_check_reads(lost):
    for name in (".local/state/jupyter-gpu-doctor/undo.json", ".zshrc", "cuda/lib64/libcuda.so.1"):
        (lost.home / name).parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(lost.home / name)
    assert proven(lost.check_in_kernel())


@pytest.mark.full
@on_machine
def test_the_only_copy_lies_among_a_million_files(machine):
    machine.gpus(folder="/mnt/crowd")
    mount("/mnt/crowd", "-t", "tmpfs", "-o", "nr_inodes=0", "none")
    folder = os.open("/mnt/crowd", os.O_RDONLY)
    write("/mnt/crowd/0", "")
    for number in range(1, 1_000_000):
        os.link("0", str(number), src_dir_fd=folder, dst_dir_fd=folder)
        if number == 500_000:  # far from either end of the listing
            libraries.driver("/mnt/crowd")
    machine.env |= {"CUDA_HOME": "/mnt", "PATH": "/mnt/crowd:/usr/bin:/bin"}
    machine.bashrc("LD_LIBRARY_PATH=/mnt/crowd")  # not exported, so only the search can find it
    assert proven(machine.check())
    machine.env["LD_LIBRARY_PATH"] = "/mnt/crowd"
    assert machine.check()["verdict"] == "ok"


def spoil(folder, how):
    if how == "full":
        sh("mount", "-o", "remount,size=4m", folder)
        with suppress(OSError), open(f"{folder}/ballast", "wb", buffering=0) as file:
            while file.write(bytes(4096)):
                pass
    else:
        sh("mount", "-o", f"remount,bind,{how}", folder)


@pytest.mark.parametrize("how", ["full", "ro", "noexec"])
@on_machine
def test_the_home_and_the_temporary_folders(machine, how):
    """The only copy lies beside a libssl, so the proof needs a folder of links."""
    machine.gpus(folder="/opt/conda/lib")
    libraries.library("/opt/conda/lib", "libssl.so.0")
    machine.bashrc("export LD_LIBRARY_PATH=/opt/conda/lib")
    mount("/var/tmp", "-t", "tmpfs", "none")
    machine.check_in_kernel(flags="--no-shell")  # IPython cannot make its profile on a full disk
    for folder in ("/home", "/tmp", "/var/tmp"):
        spoil(folder, how)
    user = {"user": UID, "group": UID, "capture_output": True, "text": True}
    for target in (["--python", sys.executable], ["--kernel", "ml"]):
        command = [SCRIPT, *target, "--json", "--timeout=120"]
        done = subprocess.run(command, env=machine.login_env, cwd=machine.home, **user)
        if how == "ro" and "ml" in target:  # ipykernel itself needs somewhere to write
            assert (done.returncode, "The kernel 'ml' did not start" in done.stderr) == (2, True)
        else:
            assert done.returncode == 1, done.stderr
            assert proven(kernels.sound(json.loads(done.stdout)))
    assert os.listdir("/dev/shm") == []


@pytest.mark.full
def test_the_kernels_working_directory_is_gone(lost):
    assert proven(lost.check_in_kernel("import os; os.mkdir('a'); os.chdir('a'); os.rmdir('../a')"))


@pytest.mark.full
@pytest.mark.parametrize("start", [[SCRIPT], [sys.executable, "-m", "jupyter_gpu_doctor"]])
def test_the_terminals_working_directory_is_gone(lost, start):
    def run(*words):
        script = 'mkdir a && cd a && rmdir ../a && exec "$@"'
        command = ["sh", "-c", script, "sh", *start, *words, "--json", "--timeout=120"]
        return subprocess.run(command, env=lost.login_env, cwd=lost.root, capture_output=True)

    assert proven(json.loads(run("--kernel", "ml").stdout))
    done = run("--python", sys.executable, "--needs", "./program")
    assert (done.returncode, b"working directory is gone" in done.stderr) == (2, True)


def shadow(folder, names):
    for name in names:
        write(folder / f"{name}.py", f"raise SystemExit('{name} was shadowed')")


@pytest.mark.full
def test_the_notebooks_folder_comes_first_and_shadows_the_whole_standard_library(lost):
    with lost.kernel() as kernel:
        kernel.run("import sys; sys.path.insert(0, '')")
        shadow(lost.home, [*sys.stdlib_module_names, "pynvml"])
        report = kernel.check()
        (shown,) = kernel.outputs("%gpudoctor --timeout 120")["shown"]
    assert proven(report)
    assert report["shell"]["nvml_gpus"]
    assert "library-not-on-path" in shown["text/html"]


@pytest.mark.full
@pytest.mark.parametrize("start", [[SCRIPT], [sys.executable, "-m", "jupyter_gpu_doctor"]])
def test_the_terminals_folder_holds_a_json_and_a_ctypes(lost, start):
    shadow(lost.home, ["json", "ctypes", "pynvml"])
    command = [*start, "--kernel", "ml", "--json", "--timeout=120"]
    done = subprocess.run(command, env=lost.login_env, cwd=lost.home, capture_output=True)
    assert proven(json.loads(done.stdout))


@pytest.mark.full
def test_pythonpath_names_that_folder_by_an_empty_entry(lost):
    shadow(lost.home, ["json", "ctypes", "pynvml"])
    lost.env["PYTHONPATH"] = ":/nowhere"
    assert proven(lost.check())
