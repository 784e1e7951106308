"""--deep: really using the GPU, in a child."""

import json

import pytest
from support import libraries, logs
from support.kernels import assert_no_alarm, codes, errors, said

CRASH = "int convolve(void) { return *(volatile int *)0; }"


def with_torch(box, startup):
    """A layout that passes the plain check, and whose import runs `startup`."""
    root = libraries.torch(box.use_site())
    libraries.toolkit(box.site / "nvidia/cu12/lib")
    libraries.write(root / "__init__.py", startup)
    return root


def test_a_context_is_created_on_both_sides_and_their_limits_compared(gpu):
    gpu.bashrc("ulimit -S -s 4096")
    gpu.login_env["LD_LIBRARY_PATH"] = str(gpu.driver)
    done = gpu.doctor("--python", gpu.python, "--deep", "--json", "--timeout=120")
    report = json.loads(done.stdout)
    rows = {row["label"]: row for row in report["comparison"][-1]["rows"]}
    assert (report["verdict"], rows["creating a context"]["cells"]) == ("ok", ["works", "works"])
    assert (rows["stack"]["cells"][1], rows["stack"]["differs"]) == ("4 MB", True)
    assert "login shell: creating a context" in done.stderr


@pytest.mark.full
def test_a_crash_at_first_use_shows_only_under_deep(gpu):
    gpu.hardware(CONTEXT_CRASH=1)
    assert codes(gpu.check()) == []
    report = gpu.check_in_kernel(flags="--deep")
    assert errors(report) == ["native-crash"]
    for part in ("SIGSEGV", "cuDevicePrimaryCtxRetain", f"{gpu.driver}/libcuda.so"):
        assert part in said(report["findings"])


@pytest.mark.full
def test_a_frameworks_crash_gives_the_native_library_and_the_python_stack(gpu):
    bad = libraries.library(gpu.root, "libbad.so.1", source=CRASH)
    root = with_torch(
        gpu, f"import ctypes\ndef start():\n    ctypes.CDLL('{bad}').convolve()\nstart()"
    )
    finding = gpu.check("--deep")["findings"][0]
    assert (finding["code"], "SIGSEGV" in finding["title"]) == ("native-crash", True)
    assert f"inside {bad}" in said(finding["evidence"])
    assert f"{root}/__init__.py:3 in start" in said(finding["evidence"])


def test_a_frameworks_own_error_is_quoted(gpu):
    with_torch(gpu, "raise RuntimeError('something new')")
    report = gpu.check("--deep")
    assert errors(report) == ["unexplained"]
    assert "RuntimeError: something new" in said(report["findings"])


@pytest.mark.full
def test_an_error_that_names_its_cause_gives_the_finding_that_it_gives_in_a_log(gpu):
    error = "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0"
    with_torch(gpu, f"raise RuntimeError({error!r})")
    report, (logged,) = gpu.check("--deep"), logs.read(error)["findings"]
    assert errors(report) == [logged["code"]] == ["library-wrong-version"]
    assert report["findings"][0]["title"] == logged["title"]
    assert report["findings"][0]["fix"]["text"] in logged["fix"]["text"]


@pytest.mark.full
def test_a_framework_without_xla_gets_no_advice_on_it(gpu):
    with_torch(gpu, "raise RuntimeError('nvrtc: error: failed to open libnvrtc-builtins.so.12')")
    finding = gpu.check("--deep")["findings"][0]
    assert finding["code"] == "compiler-not-found"
    assert "set LD_LIBRARY_PATH" in finding["fix"]["text"]


@pytest.mark.full
def test_tensorflows_words_for_a_full_gpu_do_not_blame_the_kernel_that_fills_it(gpu):
    with_torch(gpu, "raise RuntimeError('RESOURCE_EXHAUSTED: OOM')")
    report = gpu.check_in_kernel(
        "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)", flags="--deep"
    )
    assert report["verdict"] == "ok"


@pytest.mark.full
def test_a_kernel_that_fills_the_gpu_itself_is_not_at_fault(gpu):
    with_torch(gpu, "raise RuntimeError('CUDA error: out of memory')")
    report = gpu.check_in_kernel(
        "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)", flags="--deep"
    )
    assert_no_alarm(report)
