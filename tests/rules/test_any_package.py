"""A package that we know nothing of is judged by its native files."""

import json
import subprocess

import pytest
from support import device_code, libraries
from support.device_code import fatbin, package
from support.kernels import assert_no_alarm, errors, said
from support.libraries import toolkit, write

LOADS = "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libsolver.so')"


@pytest.fixture
def site(gpu):
    gpu.site = gpu.root / "site-packages"
    return gpu.use_site()


def test_its_library_is_on_the_shells_path_alone_and_fix_cures_it(gpu, site):
    package(site, "solver", needs=["libcufft.so.11"], start=LOADS)
    gpu.bashrc(f"export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{toolkit(gpu.root / 'cuda')}")
    with gpu.kernel() as kernel:
        assert "libcufft" in kernel.outputs("import solver")["error"]
        finding = kernel.check()["findings"][0]
        assert (finding["code"], finding["proven"]) == ("library-not-on-path", True)
        assert finding["title"] == "solver 1.0 cannot find the CUDA library libcufft.so.11"
        assert "Cell 1 failed with" in said(finding["evidence"])
        assert json.loads(kernel.run("%gpudoctor fix --yes --json"))["status"] == "fixed"
    assert_no_alarm(gpu.check_in_kernel("import solver"))


def test_framework_takes_any_name(gpu, site):
    package(site, "solver", opens=["libcublas.so.12"])
    report = gpu.check("--framework", "solver")
    assert errors(report) == ["library-missing"]
    assert "nvidia-cublas-cu12" in said(report["findings"][0]["fix"])
    gpu.path_for_both(gpu.driver, toolkit(gpu.root / "cuda"))
    assert_no_alarm(gpu.check("--framework", "solver"))


def test_a_package_with_no_gpu_code_is_never_said_to_use_the_gpu(gpu, site):
    package(site, "solver", opens=["libcuda.so.1"])
    assert errors(gpu.check("--framework", "solver")) == ["cpu-only-build"]
    write(site / "plain/__init__.py", "")
    assert gpu.check("--framework", "plain")["verdict"] == "unknown"


@pytest.mark.parametrize(
    "code, expected",
    [
        (fatbin("sm_70", "sm_80", "compute_80"), []),
        (fatbin("sm_80", "sm_90a"), ["gpu-architecture-unsupported"]),
    ],
    ids=["suits", "other-cards"],
)
def test_its_device_code_is_held_to_the_card_and_the_driver(gpu, site, code, expected):
    package(site, "solver", code=code)
    assert errors(gpu.check("--framework", "solver")) == expected


def test_the_version_of_its_ptx_tells_which_driver_it_needs(gpu, site):
    gpu.use_driver("535.183.01")
    package(site, "solver", code=fatbin("sm_75", "compute_75", ptx_version=9))
    assert errors(gpu.check("--framework", "solver")) == ["driver-too-old"]
    package(site, "solver", code=fatbin("sm_75", "compute_75", ptx_version=8))
    assert_no_alarm(gpu.check("--framework", "solver"))


def test_an_optional_library_is_no_fault_until_the_shell_has_it(gpu, site):
    opens = ["libcudnn.so.9", "libnccl.so.2", "libnvinfer.so.10"]
    package(site, "solver", needs=["libcudart.so.12"], opens=opens)
    gpu.path_for_both(gpu.driver, toolkit(gpu.root / "cuda", ["libcudart.so.12"]))
    report = gpu.check("--framework", "solver")
    assert_no_alarm(report)
    assert "solver can also use libcudnn.so.9, which does not load" in said(report["limits"])
    gpu.bashrc(f"export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{toolkit(gpu.root / 'dnn', opens[:1])}")
    report = gpu.check("--framework", "solver")
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)


def test_any_one_version_that_it_names_will_do(gpu, site):
    package(site, "solver", opens=["libcublas.so.13", "libcublas.so.12"])
    gpu.path_for_both(gpu.driver, toolkit(gpu.root / "cuda"))
    assert_no_alarm(gpu.check("--framework", "solver"))


def test_one_that_is_built_on_ggml_could_have_had_a_gpu_backend(gpu, site):
    package(site, "speech")
    libraries.library(site / "speech.libs", "libggml-cpu-67036419.so.0")
    assert errors(gpu.check_in_kernel("import speech")) == ["cpu-only-build"]


def test_a_library_that_an_error_names_belongs_to_the_package_that_opens_it(gpu, site):
    package(site, "solver", opens=["libcublas.so.11"])
    with gpu.kernel() as kernel:
        error = "Library libcublas.so.11 is not found or cannot be loaded"
        kernel.outputs(f"import solver; raise RuntimeError({error!r})")
        report = kernel.check()
    assert (errors(report), report["summary"][:6]) == (["library-missing"], "solver")


def test_it_finds_the_wheels_that_it_depends_on(gpu, site):
    toolkit(site / "nvidia/cufft/lib", ["libcufft.so.11"])
    package(site, "solver", needs=["libcufft.so.11"], requires=["nvidia-cufft-cu12"])
    package(site, "other", needs=["libcufft.so.11"])
    assert_no_alarm(gpu.check("--framework", "solver"))
    assert errors(gpu.check("--framework", "other")) == ["library-not-on-path"]


def test_a_damaged_file_costs_only_its_own_facts(gpu, site):
    root = package(site, "solver", needs=["libcufft.so.11"])
    write(root / "lib/libother.so", "\x7fELF")
    assert errors(gpu.check("--framework", "solver")) == ["library-missing"]
    (root / "lib/libsolver.so").unlink()
    assert gpu.check("--framework", "solver")["verdict"] == "unknown"


def test_the_engine_of_what_is_imported_decides(gpu, site):
    libraries.torch(site, cuda=None)
    package(site, "engine", needs=["libcudart.so.12"], start=LOADS.replace("solver", "engine"))
    gpu.path_for_both(gpu.driver, toolkit(gpu.root / "cuda"))
    package(site, "front", requires=["engine>=1"], start="import engine, torch")
    report = gpu.check_in_kernel("import front")
    assert_no_alarm(report)
    assert report["summary"].startswith("engine 1.0 can use the GPU")
    assert "PyTorch 2.9.0 cannot use the GPU." in report["summary"]


def test_one_that_merely_names_a_library_is_no_alarm_beside_a_framework(gpu, site):
    libraries.torch(site)
    toolkit(site / "nvidia/cu12/lib")
    package(site, "video", opens=["libnppig.so.12"])
    report = gpu.check_in_kernel("import torch, video")
    assert_no_alarm(report)
    assert report["summary"].endswith("video 1.0 could not be checked.")
    assert errors(gpu.check_in_kernel("import video")) == ["library-missing"]


def test_a_process_in_another_language_is_judged_by_what_it_has_mapped(gpu):
    source = device_code.source(fatbin("sm_90"))
    own = libraries.library(gpu.root / "r", "libmodel.so", source=source)
    env = {**gpu._service_env(), "LD_PRELOAD": str(own)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["cat"], env=env, cwd=gpu.home, **pipes) as process:
        process.stdin.write(b"\n")
        process.stdin.flush()
        process.stdout.readline()
        report = gpu.check_from_terminal("--pid", process.pid)
    assert errors(report) == ["gpu-architecture-unsupported"]
    assert "libmodel.so" in report["summary"]
