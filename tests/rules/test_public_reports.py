"""Machines rebuilt from public bug reports about libraries, paths and masks."""

import subprocess
import sys
from pathlib import Path

from support import libraries
from support.kernels import assert_no_alarm, codes, errors, said
from support.libraries import CUDA_12, toolkit, write
from support.machine import SYSTEM_LIB, on_machine


def conda_with_tensorflow(machine):
    prefix = Path("/opt/conda/envs/tf")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    write(prefix / "conda-meta/history", "")
    site = next(prefix.glob("lib/python*/site-packages"))
    libraries.tensorflow(site)
    machine.python = prefix / "bin/python"
    machine.gpus()
    return prefix, site


def with_tensorflow(machine):
    machine.env["PYTHONPATH"] = libraries.tensorflow("/opt/site").parent


def first(report):
    finding = report["findings"][0]
    return finding["code"], finding["proven"]


@on_machine
def test_a_hook_that_asks_python_where_cudnn_is(machine):
    """https://github.com/tensorflow/tensorflow/issues/60790"""
    prefix, site = conda_with_tensorflow(machine)
    toolkit(prefix / "lib", CUDA_12[:-1])
    write(toolkit(site / "elsewhere/lib", CUDA_12[-1:]).with_name("__init__.py"), "")
    hook = """CUDNN_PATH=$(dirname $(python -c "import elsewhere; print(elsewhere.__file__)"))
export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$CONDA_PREFIX/lib/:$CUDNN_PATH/lib"""
    write(prefix / "etc/conda/activate.d/env_vars.sh", hook)
    report = machine.check()
    assert first(report) == ("environment-not-activated", True)
    assert report["findings"][0]["origin"]["line"] == 2


@on_machine
def test_condas_toolkit_and_an_export_that_was_only_typed(machine):
    """https://github.com/tensorflow/tensorflow/issues/56959"""
    toolkit(conda_with_tensorflow(machine)[0] / "lib")
    assert first(machine.check()) == ("library-not-on-path", True)


@on_machine
def test_a_shell_that_preloads_the_driver(machine):
    """https://github.com/NixOS/nixpkgs/issues/75079"""
    machine.gpus(folder="/run/opengl-driver/lib")
    machine.bashrc('export LD_PRELOAD="/run/opengl-driver/lib/libcuda.so"')
    report = machine.check()
    assert first(report) == ("library-not-on-path", True)
    assert report["shell"]["gpus"]
    assert (report["findings"][0]["origin"] or {}).get("line") == 3


@on_machine
def test_plain_docker_run_of_an_image_with_empty_driver_files(machine):
    """https://github.com/Thinklab-SJTU/R3Det_Tensorflow/issues/78"""
    machine.cards()
    machine.module()
    write("/.dockerenv", "")
    Path(SYSTEM_LIB, "libcuda.so.1").symlink_to(write(f"{SYSTEM_LIB}/libcuda.so.418.56", ""))
    assert errors(machine.check()) == ["container-without-gpu"]


@on_machine
def test_empty_leftovers_beside_a_working_driver(machine):
    """https://github.com/NVIDIA/libnvidia-container/issues/140"""
    write("/.dockerenv", "")
    for stem in ("libcuda", "libnvidia-ml"):
        write(f"{SYSTEM_LIB}/{stem}.so.418.56", "")
    machine.gpus()
    assert codes(machine.check()) == []


@on_machine
def test_a_launch_script_written_for_a_bigger_machine(machine):
    """https://github.com/thuml/Time-Series-Library/issues/10"""
    machine.gpus()
    script = write(machine.home / "run.sh", '#!/bin/bash\nexport CUDA_VISIBLE_DEVICES=2\n"$@"\n')
    script.chmod(0o755)
    machine.kernelspec(wrapper=[script])
    report = machine.check_in_kernel()
    assert first(report) == ("devices-masked", True)
    assert report["findings"][0]["origin"]["file"] == "~/run.sh"


@on_machine
def test_a_hub_user_who_sets_the_path_in_the_notebook(machine):
    """https://github.com/jupyterhub/the-littlest-jupyterhub/issues/208"""
    machine.gpus()
    with_tensorflow(machine)
    machine.env["JUPYTERHUB_USER"] = "analyst"
    folder = toolkit("/usr/local/cuda/lib64")
    report = machine.check_in_kernel(f"import os\nos.environ['LD_LIBRARY_PATH'] = '{folder}'")
    assert first(report) == ("path-set-too-late", True)
    assert "Spawner" in said(report["findings"][0]["fix"])


@on_machine
def test_another_framework_has_loaded_the_libraries_first(machine):
    """https://github.com/tensorflow/tensorflow/issues/63362"""
    machine.gpus()
    with_tensorflow(machine)
    folder = toolkit("/opt/site/nvidia/cu12/lib")
    cell = f"import ctypes, glob; [ctypes.CDLL(p) for p in glob.glob('{folder}/*')]"
    assert first(machine.check_in_kernel()) == ("library-not-on-path", True)
    assert_no_alarm(machine.check_in_kernel(cell))


@on_machine
def test_a_toolkit_file_that_is_too_short(machine):
    """https://github.com/lix19937/tensorrt-insight/issues/38"""
    machine.gpus()
    with_tensorflow(machine)
    folder = toolkit("/usr/local/cuda/lib64")
    libraries.library(
        folder, "libcublas.so.12", needs=["libcublasLt.so.12"], file="libcublas.so.12.1"
    )
    machine.ldconfig(folder)
    (folder / "libcublasLt.so.12").unlink()
    write(folder / "libcublasLt.so.12", "libcublasLt.so.12.1")  # a link, unpacked as a file
    report = machine.check()
    assert errors(report) == ["library-broken"]
    assert "ln -sf" in said(report["findings"][0]["fix"])
