"""What `fix` and `undo` tell the user to do next, and that it works."""

import json
import os
import subprocess
import sys

import pytest
from support import libraries
from support.fixes import COUNT, in_new_kernel
from support.kernels import said
from support.libraries import toolkit, write

pytestmark = pytest.mark.slow


def result(kernel, words):
    return json.loads(kernel.run(f"%gpudoctor {words} --json"))


def test_the_stock_kernel_is_fixed_with_no_reload_and_undone_with_a_next_step(lost):
    with lost.kernel("python3") as kernel:
        fixed = result(kernel, "fix --yes --timeout=120")
    assert fixed["summary"].startswith("Fixed") and "--system" not in said(fixed)
    steps = [note for note in fixed["notes"] if note[0].isdigit()]
    assert steps[0].endswith('select "Python 3 (ipykernel) (GPU)".')
    assert "Save the notebook" in steps[-1] and "reload" not in said(steps).lower()
    assert "save the notebook first, and then reload" in said(fixed["notes"])

    assert "To take the fix back, run: %gpudoctor undo" in fixed["notes"]
    with lost.kernel("python3-gpu") as kernel:
        asked = kernel.run("%gpudoctor undo")
        undone = result(kernel, "undo --yes")
    assert asked.index("This notebook is running on that kernel") < asked.index("Nothing was")
    assert undone["notes"][0].startswith("This notebook goes on running")
    assert undone["notes"][1].endswith('select "Python 3 (ipykernel)".')


def test_undo_of_an_edit_says_how_to_get_a_kernel_without_it(lost):
    with lost.kernel() as kernel:
        fixed = result(kernel, "fix --kernel ml --yes --timeout=120")
        (undo,) = (note.partition("run: ")[2] for note in fixed["notes"] if "fix back" in note)
        assert undo == "%gpudoctor undo --kernel ml"
        printed = kernel.run(f"{undo} --yes")
    assert "1. Choose Kernel > Shut Down Kernel" in printed and 'select "ML"' in printed


def test_the_offer_of_live_keeps_the_options_and_works(box):
    setup = f"--setup 'export LD_LIBRARY_PATH={box.driver}'"
    with box.kernel() as kernel:
        shown = result(kernel, f"fix --dry-run --timeout=120 {setup}")
        offered = shown["proposal"]["cautions"][-1].strip()
        assert "Fixed in this kernel" in kernel.run(f"{offered} --yes --timeout=120")
        assert kernel.run(COUNT) == "1"
    outside = box.doctor(
        "fix", "--kernel=ml", "--timeout=120", "--setup", setup.split("'")[1]
    ).stdout
    assert "variables will be lost" in outside and "--live" not in outside


def test_a_kernel_with_no_doctor_gets_an_undo_that_works(gpu):
    prefix = gpu.root / "good env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    site = next(prefix.glob("lib/*/site-packages"))
    counts = "class cuda:\n is_available = device_count = lambda: 1"
    write(libraries.torch(site) / "__init__.py", counts)
    toolkit(site / "nvidia/cu12/lib")
    write(site / "kernel.pth", next(it for it in sys.path if os.path.isdir(f"{it}/ipykernel")))
    libraries.torch(gpu.site, cuda=None)
    gpu.kernelspec({"PYTHONPATH": gpu.site})
    gpu.bashrc(f'export PATH="{prefix}/bin:$PATH"')
    with gpu.kernel() as kernel:
        notes = result(kernel, "fix --yes --timeout=120")["notes"]
    with gpu.kernel("good-env-gpu") as kernel:
        assert "not found" in kernel.outputs("%gpudoctor undo")["stderr"]
    undo = notes[notes.index("To take the fix back, run this in a terminal:") + 1]
    subprocess.run(f"{undo} --yes", shell=True, env=gpu.login_env, cwd="/", check=True)
    assert os.listdir(gpu.spec.parents[1]) == ["ml"]
    assert in_new_kernel(gpu) == "1"
