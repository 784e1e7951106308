"""`fix` and `undo` for real Windows kernels, under Wine."""

import hashlib
import json

import pytest
from support import indexes, wine
from support.kernels import assert_no_alarm, errors, said
from support.libraries import write
from support.windows_faults import NEEDS, TOOLKIT, assert_speaks_of_windows, program_and_toolkit
from support.wine import USER_VARIABLES

pytestmark = [pytest.mark.full, pytest.mark.system]
MASK = "CUDA_VISIBLE_DEVICES"
TORCH = """import ctypes, os, types
from . import version
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "c10.dll"))
def _count():
    driver, found = ctypes.CDLL("nvcuda.dll"), ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(found)) else found.value
cuda = types.SimpleNamespace(is_available=lambda: bool(version.cuda), device_count=_count)
"""


def result(kernel, words):
    found = json.loads(kernel.run(f"%gpudoctor {words} --yes --json"))
    assert_speaks_of_windows(found)
    return found


def test_a_folder_is_added_to_path_and_undo_restores_the_file(windows):
    windows.add_driver()
    folder = r"C:\NVIDIA $CUDA {prefix} Ωμέγα\bin"
    program_and_toolkit(windows, folder)
    spec = windows.kernelspec(env={"Path": r"${PATH};C:\mine"})
    before = spec.read_bytes()
    with windows.kernel("ml") as kernel:
        windows.set_value(USER_VARIABLES, "Path", folder)
        assert result(kernel, f"fix {NEEDS} --timeout=240")["status"] == "fixed"
        windows.set_value(USER_VARIABLES, "Path", "")
        assert list(json.loads(spec.read_bytes())["env"]) == ["PATH"]
        with windows.kernel("ml") as fresh:
            started = "import os, subprocess; print(subprocess.call('C:/apps/serve.exe'))"
            assert fresh.run(started) == "0"
            assert fresh.run("print(os.environ['PATH'])").endswith(rf";C:\mine;{folder}")
        assert result(kernel, "undo")["status"] == "undone"
    assert spec.read_bytes() == before


def test_an_inherited_mask_is_taken_away_in_a_copy_of_the_stock_kernel_and_in_place(windows):
    windows.add_driver()
    masked = {MASK: "3"}
    with windows.kernel(env=masked) as kernel:
        assert result(kernel, "fix --timeout=240")["kernelspec"] == "python3-gpu"
        with windows.kernel("python3-gpu", env=masked) as fresh:
            assert fresh.run("import os; print(os.getpid())") == str(fresh.pid)
            assert_no_alarm(fresh.check())
        kernel.run("kept = 7")
        assert result(kernel, "fix --live --timeout=240")["status"] == "fixed"
        assert kernel.run(f"import os; print(kept, os.getenv('{MASK}'))") == "7 None"
        assert result(kernel, "undo")["status"] == "undone"
    assert not list((windows.home / "AppData/Roaming/jupyter/kernels").iterdir())


def test_a_shadowing_folder_is_taken_off_path(windows):
    windows.add_driver()
    program_and_toolkit(windows)
    write(windows.drive / "old/cublas64_12.dll", "cut short")
    windows.set_value(USER_VARIABLES, "Path", rf"c:\OLD\;{TOOLKIT}")
    windows.kernelspec()
    done = windows.doctor("fix", "--kernel", "ml", *NEEDS.split(), "--yes", "--timeout=240")
    assert done.returncode == 0, done.stdout + done.stderr
    with windows.kernel("ml") as kernel:
        assert kernel.run("import subprocess; print(subprocess.call('C:/apps/serve.exe'))") == "0"


def publish_torch(index, version, cuda):
    def fill(site):
        write(site / "torch/__init__.py", TORCH)
        write(site / "torch/version.py", f"__version__ = {version!r}\ncuda = {cuda!r}\n")
        source, lib = "__declspec(dllexport) int start(void) { return 0; }", site / "torch/lib"
        wine.compile_c(lib / "c10.dll", source)
        if cuda:
            runtime = wine.compile_c(lib / "cudart64_13.dll", source)
            user = "int start(void); __declspec(dllexport) int use(void) { return start(); }"
            wine.compile_c(lib / "torch_cuda.dll", user, runtime)

    return indexes.publish(index, "torch", version, fill)


def hashes(folder):
    files = (it for it in folder.rglob("*") if it.is_file() and it.suffix != ".pyc")
    return {it: hashlib.sha256(it.read_bytes()).digest() for it in files}


def test_a_cpu_build_is_replaced_but_not_while_a_kernel_holds_it(windows, tmp_path):
    windows.add_driver()
    prefix = windows.home / "my envs/ml"
    python = windows.path(prefix / "Scripts/python.exe")
    windows.python(f"import venv; venv.create({windows.path(prefix)!a}, system_site_packages=True)")
    wheel = publish_torch(tmp_path / "index", "2.9.0+cpu", None)
    assert not windows.run(python, "-m", "pip", "install", windows.path(wheel)).returncode
    publish_torch(tmp_path / "index", "2.9.0+cu130", "13.0")
    windows.kernelspec(python=python)
    before, version = hashes(prefix), "import torch; print(torch.version.__version__)"
    with indexes.served(tmp_path / "index") as index:
        # PyTorch's own index is out of reach through this proxy, which refuses to be one.
        env = {"PIP_INDEX_URL": index.url, "HTTPS_PROXY": index.url, "PIP_RETRIES": "0"}
        with windows.kernel("ml", env) as kernel:
            kernel.run("import torch")
            finding = kernel.check()["findings"][0]
            assert finding["code"] == "cpu-only-build"
            assert finding["fix"]["text"].startswith("Restart the kernel first")
            assert_speaks_of_windows(finding)
            refused = result(kernel, "fix --install --timeout=240")
            assert "this kernel has loaded c10.dll" in refused["summary"], said(refused)
        assert hashes(prefix) == before
        with windows.kernel("ml", env) as kernel:
            fixed = result(kernel, "fix --install --timeout=240")
            assert fixed["summary"] == "Fixed: in a fresh kernel, PyTorch finds 1 GPU.", said(fixed)
            assert kernel.run(version) == "2.9.0+cu130"
            assert result(kernel, "undo")["status"] == "refused"
    assert windows.doctor("undo", "--yes").returncode == 0
    assert hashes(prefix) == before
    assert errors(windows.check("--python", python, "--no-shell")) == ["cpu-only-build"]
