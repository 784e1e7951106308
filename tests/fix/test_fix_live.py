"""`fix --live`."""

import json

import pytest
from support import libraries
from support.fixes import COUNT, in_new_kernel
from support.kernels import assert_no_alarm, said

pytestmark = pytest.mark.interpreter


def live(kernel, flags="--yes"):
    return json.loads(kernel.run(f"%gpudoctor fix --live --json --timeout=120 {flags}"))


def test_the_running_kernel_gets_the_gpu_and_keeps_its_variables(box):
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    original = box.spec.read_bytes()
    with box.kernel() as kernel:
        kernel.run("precious = 42")
        assert live(kernel, "--dry-run")["status"] == "shown"
        assert kernel.run(COUNT) == "0"
        result = live(kernel)
        assert (result["status"], "until this kernel ends" in result["notes"][0]) == ("fixed", True)
        assert kernel.check()["verdict"] == "ok"
        assert (kernel.run(COUNT), kernel.run("print(precious)")) == ("1", "42")
    assert box.spec.read_bytes() == original


def in_a_program(box, kernel):
    script = libraries.write(box.home / "count.py", COUNT)
    return kernel.run(f"!{box.python} {script}")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["path", "mask"])
def test_programs_get_the_repair_and_fix_makes_it_last(lost, fault):
    if fault == "mask":
        lost.env["LD_LIBRARY_PATH"] = lost.driver
        lost.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    with lost.kernel() as kernel:
        assert in_a_program(lost, kernel) == "0"
        assert "!python" not in said(live(kernel))
        assert in_a_program(lost, kernel) == "1"
        report = kernel.check()
        assert_no_alarm(report)
        assert "To make it last, run: %gpudoctor fix" in said(report["limits"])
        assert "Restart Kernel" in kernel.run("%gpudoctor undo --yes")
        if fault == "path":  # from outside, the loaded libraries hide the fault
            outside = lost.doctor("fix", "--pid", kernel.pid, "--timeout=120").stdout
            assert "still need the fix: jupyter gpudoctor fix --kernel ml" in outside

        printed = kernel.run("%gpudoctor fix --yes --timeout=120")
        assert "Fixed: in a fresh kernel" in printed and "will be lost" not in printed
        assert (in_new_kernel(lost), kernel.run(COUNT)) == ("1", "1")
        assert "has a fix already" in kernel.run("%gpudoctor fix --yes --timeout=120")
        undone = kernel.run("%gpudoctor undo --yes")
        assert "Undone" in undone and "--live changed no file" in undone
    assert in_new_kernel(lost) == "0"


@pytest.mark.slow
def test_it_warns_where_programs_do_not_get_the_repair(lost):
    libraries.library(lost.driver, "libtinfo.so.6")  # so the folder must not go on the path
    with lost.kernel() as kernel:
        assert "as with !python, does not get the repair" in said(live(kernel)["notes"])
        assert (kernel.run(COUNT), in_a_program(lost, kernel)) == ("1", "0")


@pytest.mark.slow
def test_after_a_fix_it_keeps_the_old_kernel_going(lost):
    with lost.kernel() as kernel:
        kernel.run("%gpudoctor fix --yes --timeout=120")
        notes = said(live(kernel)["notes"])
        assert "New kernels have a fix already" in notes and "Shut" not in notes
        assert "go on working in this kernel" in kernel.run("%gpudoctor fix --timeout=120")


@pytest.mark.slow
def test_where_a_cell_is_the_cause_fix_is_not_promised(gpu):
    with gpu.kernel() as kernel:
        kernel.run("%env CUDA_VISIBLE_DEVICES=3")
        notes = said([live(kernel)["notes"], kernel.check()["limits"]])
        assert "Remove the line" in notes and "%gpudoctor fix" not in notes
        assert "Remove the line" in kernel.run("%gpudoctor fix --yes --timeout=120")


@pytest.mark.slow
def test_libraries_load_after_those_that_they_need(box):
    root = libraries.tensorflow(box.use_site())
    listing = "[ctypes.CDLL(name) for name in ('libcudnn.so.9', 'libcudnn_ops.so.9')]"
    config = f"class config:\n class experimental:\n  list_physical_devices = lambda _: {listing}"
    libraries.write(root / "__init__.py", f"import ctypes\n{config}")
    cuda = libraries.toolkit(
        box.root / "cuda", [*libraries.CUDA_12, "libcudnn_ops.so.9", "libzz.so.1"]
    )
    libraries.library(cuda, "libcudnn.so.9", needs=["libzz.so.1"], file="libcudnn.so.9.1")
    box.path_for_both(box.driver)
    box.bashrc(f"export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{cuda}")
    with box.kernel() as kernel:
        assert live(kernel)["status"] == "fixed"
        assert kernel.check()["verdict"] == "ok"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("started", "status", "gpus"), [(False, "fixed", "1"), (True, "refused", "0")]
)
def test_a_mask_is_corrected_unless_cuda_has_started(box, started, status, gpus):
    box.path_for_both(box.driver)
    box.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    with box.kernel() as kernel:
        kernel.run(COUNT * started)
        result = live(kernel)
        masked = kernel.run("import os; print('CUDA_VISIBLE_DEVICES' in os.environ)")
        assert (result["status"], kernel.run(COUNT), masked) == (status, gpus, str(started))
    assert ("copy of this kernel crashed" in result["summary"]) == started


@pytest.mark.slow
def test_an_inherited_empty_mask_stays(box):
    box.path_for_both(box.driver)
    box.env["CUDA_VISIBLE_DEVICES"] = ""
    with box.kernel() as kernel:
        assert live(kernel)["status"] == "refused"


def test_it_needs_a_notebook(box):
    done = box.doctor("fix", "--live", "--yes")
    assert (done.returncode, "notebook" in done.stderr) == (2, True)
