"""The verdict is about what this notebook is trying to do."""

import json
import subprocess
import sys

import pytest
from support import device_code, layouts, libraries
from support.device_code import fatbin
from support.kernels import LAUNCH, alarms, assert_no_alarm, codes, errors, said
from support.libraries import toolkit, write

OUT_OF_MEMORY = "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')"
NO_CODE = "RuntimeError('CUDA error: no kernel image is available for execution on the device')"


@pytest.fixture
def working(gpu):
    """With a PyTorch that can use the GPU."""
    libraries.torch(gpu.use_site())
    toolkit(gpu.site / "nvidia/cu12/lib")
    return gpu


def after(kernel, *cells):
    """Any of them may fail."""
    for cell in cells:
        kernel.outputs(cell)
    return kernel.check()


def test_a_cpu_build_is_an_error_once_it_is_asked_for_the_gpu(working):
    libraries.tensorflow(working.site, cuda=False)
    device_code.xgboost(working.site)
    with working.kernel() as kernel:
        report = after(kernel, "import torch, tensorflow as tf, xgboost")
        assert_no_alarm(report)
        assert "TensorFlow 2.22.0 cannot use the GPU." in report["summary"]
        assert "XGBoost" not in report["summary"]
        report = after(kernel, "print(1)\nxgboost.train({'device': 'cuda'})")
        assert (errors(report), report["summary"][:7]) == (["cpu-only-build"], "XGBoost")
        assert "Line 2 of cell 3 asks XGBoost" in said(report["findings"][0]["evidence"])
        report = after(
            kernel, "xgboost.train({'device': 'cpu'})", "tf.config.list_physical_devices('GPU')"
        )
        assert (errors(report), report["summary"][:10]) == (["cpu-only-build"], "TensorFlow")


def test_a_package_for_the_cpu_alone_leaves_the_verdict_to_the_driver(gpu):
    device_code.xgboost(gpu.use_site())
    report = gpu.check_in_kernel("import xgboost")
    assert_no_alarm(report)
    assert "only the driver was checked" in report["summary"]


def test_what_the_users_own_module_imports_counts(working):
    libraries.tensorflow(working.site, cuda=False)
    write(working.home / "training.py", "import torch")
    assert_no_alarm(working.check_in_kernel("import tensorflow, training"))


def test_a_jax_plugin_that_is_newer_than_jaxlib(gpu):
    layouts.jax(gpu.use_site(), version="0.4.38", plugin_version="0.5.0")
    toolkit(gpu.site / "nvidia/cu12/lib")
    assert errors(gpu.check()) == ["package-conflict"]


def other_kernel(box, name, cuda):
    prefix = box.root / name
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    site = next(prefix.glob("lib/python*/site-packages"))
    libraries.torch(site, cuda=cuda)
    toolkit(site / "nvidia/cu12/lib")
    spec = {"argv": [f"{prefix}/bin/python", *LAUNCH], "display_name": f"Python ({name})"}
    write(box.spec.parents[1] / name / "kernel.json", json.dumps(spec))


def test_a_missing_framework_is_sought_in_the_other_kernels_before_any_install(gpu):
    other_kernel(gpu, "basic", cuda=None)
    with gpu.kernel() as kernel:
        assert_no_alarm(after(kernel, "import pandas_misspelt", "try: import jax\nexcept: pass"))
        report = after(kernel, "import torch")
        assert errors(report) == ["package-missing"]
        assert "pip install torch" in said(report["findings"][0]["fix"])
        other_kernel(gpu, "deep", cuda="12.8")
        report = kernel.check()
    assert (errors(report), report["findings"][0]["proven"]) == (["different-interpreter"], True)
    assert report["findings"][0]["fix"]["text"].endswith('select "Python (deep)".')
    assert "install" not in said(report["findings"][0]["fix"])


def test_the_environment_that_was_active_as_jupyter_started(gpu):
    other_kernel(gpu, "deep", cuda="12.8")
    (gpu.spec.parents[1] / "deep/kernel.json").unlink()
    gpu.env |= {"VIRTUAL_ENV": gpu.root / "deep", "PATH": f"{gpu.root}/deep/bin:/usr/bin:/bin"}
    with gpu.kernel() as kernel:
        report = after(kernel, "import torch")
    assert errors(report) == ["different-interpreter"]
    assert report["summary"].endswith("The Python of the terminal that started Jupyter can.")


def test_a_tensorflow_that_has_no_header_of_its_cuda(gpu):
    root = libraries.tensorflow(gpu.use_site(), "2.16.1")
    next(root.rglob("cuda_config.h")).unlink()
    versions = "[('cuda_version', '12.3'), ('cudnn_version', '8'), ('is_cuda_build', True)]"
    write(root / "python/platform/build_info.py", f"build_info = dict({versions})")
    gpu.path_for_both(gpu.driver, toolkit(gpu.root / "cuda"))
    report = gpu.check()
    assert errors(report) == ["library-wrong-version"]
    assert "needs the CUDA library libcudnn.so.8" in report["findings"][0]["title"]


def test_an_error_with_no_cause_is_never_a_tick_until_its_cell_works(working):
    cell = f"import torch\nif {{}}: raise {NO_CODE} from KeyError('{'s3' * 9}')"
    with working.kernel() as kernel:
        report = after(kernel, cell.format(True), "1 / 0")
        assert (report["verdict"], alarms(report)) == ("unknown", ["gpu-architecture-unsupported"])
        assert "cell 1" in report["summary"]
        assert "s3s3" not in said(report)
        assert_no_alarm(after(kernel, cell.format(False)))


@pytest.mark.parametrize("cell", ["!echo '{}'", "%%bash\necho '{}' >&2"], ids=["bang", "bash"])
@pytest.mark.sampled
def test_a_library_that_a_shell_command_could_not_load_is_tested(gpu, cell):
    text = "./train: error while loading shared libraries: libcudnn.so.8: cannot open shared object"
    with gpu.kernel() as kernel:
        report = after(kernel, cell.format(text + " file: No such file or directory"))
        assert errors(report) == ["library-missing"]
        assert "Cell 1 printed" in said(report["findings"][0]["evidence"])
        libraries.library(gpu.driver, "libcudnn.so.8")
        report = kernel.check()
    assert (report["verdict"], codes(report)) == ("ok", ["restart-needed"])


def test_errors_and_output_that_are_not_about_the_gpu(working):
    cells = ("import torch", "!echo gpu_results.csv cuda_notes.txt", "open('gpu.csv')", "gpu_count")
    with working.kernel() as kernel:
        assert_no_alarm(after(kernel, *cells))


def test_memory_is_in_the_healthy_line_and_its_holders_after_running_out(working):
    working.hardware(HOLDER_PID=4194303, USED_MB=5500)
    with working.kernel() as kernel:
        report = after(kernel, "import torch")
        assert_no_alarm(report)
        assert report["summary"].endswith("Of 8.0 GB of memory, 2.6 GB are free.")
        report = after(kernel, OUT_OF_MEMORY)
        assert (report["verdict"], alarms(report)) == ("ok", ["gpu-busy"])
        assert "5500 MiB are held by" in said(report["findings"])
        assert "4194303" in said(report["findings"])
        working.hardware(HOLDER_PID=kernel.pid, USED_MB=5500)
        report = after(kernel, "import ctypes; ctypes.CDLL('libcuda.so.1')")
    assert report["summary"].endswith("and this kernel holds 5.4 GB.")
    assert "smaller batch" in report["findings"][0]["fix"]["text"]


TRAPS = """
touched = []
class Meta(type):
    def __getattribute__(cls, name): touched.append(name); return type.__getattribute__(cls, name)
    def __hash__(cls): touched.append('hash'); return 1
    def __eq__(cls, other): touched.append('eq'); return False
class Trap(metaclass=Meta):
    __dict__ = property(lambda self: touched.append('dict') or 1 / 0)
    def __getattribute__(self, name): touched.append(name); raise OSError
    def __bool__(self): touched.append('bool'); return True
class Trainer: pass
trap, traps, trainer = Trap(), [Trap(), {'key': Trap()}], Trainer()
"""


def test_models_on_the_cpu_are_named_and_looking_runs_none_of_the_users_code(gpu):
    device_code.xgboost(gpu.use_site(), fatbin("sm_75"))
    with gpu.kernel() as kernel:
        kernel.run(TRAPS + "import xgboost\ntrainer.model = xgboost.XGBModel(); touched.clear()")
        report = kernel.check()
        assert kernel.run("print(touched)") == "[]"
        assert (report["verdict"], alarms(report)) == ("ok", ["work-on-cpu"])
        commands = report["findings"][0]["fix"]["commands"]
        assert commands == ['trainer.model.set_params(device="cuda")']
        assert "trainer" not in said(gpu.check_from_terminal("--pid", kernel.pid))
        report = after(kernel, "best = xgboost.XGBModel(device='cuda')")
        assert (alarms(report), codes(report)) == ([], ["work-on-cpu"])
        assert codes(after(kernel, "del trainer")) == []
