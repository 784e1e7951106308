"""Secrets are planted wherever a user keeps them, and sought in all that the doctor prints."""

import json
import subprocess
import sys

import pytest
from support.libraries import write
from support.secrets import require_clean

pytestmark = pytest.mark.interpreter

FORMS = ("--verbose", "--json", "--markdown", "--html --verbose")


@pytest.fixture
def planted(box):
    """The driver is on the shell's path alone. Every secret has also strayed into a path."""
    box.env |= {
        "HF_TOKEN": "zq7-long-token-1",
        "DB_PASSWORD": "zq7pw2",
        "PGPASSWORD": "swordfish",
        "PIP_INDEX_URL": "https://ada:zq7-index@mirror.test/simple",
        "LD_LIBRARY_PATH": "/mnt/zq7-long-token-1:/mnt/zq7pw2:https://ada:zq7@mirror.test/lib",
        "PYTHONPATH": "/mnt/zq7-index:/mnt/zq7-in-spec:https://mirror.test/simple?token=zq7query",
        "XLA_FLAGS": "--xla_dump_to=gs://ada:zq7flag@bucket --api_key=zq7flag2",
    }
    box.bashrc(
        "export WANDB_API_KEY=zq7-in-rc; curl -u ada:zq7curl --version >/dev/null 2>&1",
        f"A=zq7plain export LD_LIBRARY_PATH={box.driver}:/mnt/zq7-in-rc # zq7comment",
    )
    wrapper = write(box.home / "wrap", 'shift 3; "$@"\n')
    box.kernelspec(
        {"API_KEY": "zq7-in-spec", "PLAIN": "zq7plain2"},
        ["/bin/sh", wrapper, "--password", "zq7-argv", "--token=zq7argv2"],
        metadata={"note": "zq7meta"},
    )
    return box


def test_no_view_of_a_check_has_one(planted):
    setup = "--setup 'export MY_SECRET=zq7-setup CUDA_HOME=/mnt/zq7-setup; false zq7word'"
    with planted.kernel() as kernel:
        shown = [json.dumps(kernel.outputs(f"%gpudoctor --timeout=120 {setup} {f}")) for f in FORMS]
        snapshot = kernel.run("%gpudoctor snapshot --timeout=120")
        outside = planted.doctor("--pid", kernel.pid, "--verbose", "--timeout=120")
    assert all("library-not-on-path" in view and "hidden" in view for view in shown)
    assert "[hidden]" in snapshot and "[hidden]" in outside.stdout
    require_clean(*shown, snapshot, outside)


@pytest.mark.slow
def test_fix_and_undo_print_none(planted):
    with planted.kernel() as kernel:
        shown = kernel.run("%gpudoctor fix --live --dry-run --timeout=120")
        fixed = kernel.run("%gpudoctor fix --yes --timeout=120")
    assert str(planted.driver) in fixed and "zq7-in-spec" in planted.spec.read_text()
    undone = [planted.doctor("undo", *words) for words in (["--dry-run", "--json"], ["--yes"])]
    assert "Undone" in undone[1].stdout
    require_clean(shown, fixed, *undone)


def test_another_process_on_the_gpu_is_named_without_its_arguments(box):
    box.path_for_both(box.driver)
    script = write(box.home / "train.py", "print(flush=True); input()")
    command = [sys.executable, script, "zq7word", "--password", "zq7", "--key=zq7.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        box.hardware(COMPUTE_MODE=3, HOLDER_PID=holder.pid)
        shown = json.dumps(box.check("--no-shell"))
        holder.communicate(b"\n")
    assert f"pid {holder.pid}" in shown
    require_clean(shown)


def test_the_last_error_is_explained_without_them(planted):
    with planted.kernel() as kernel:
        kernel.outputs(
            "import os; raise OSError('zq7word libcudnn.so.8: cannot open shared object file: No "
            "such file or directory; LD_LIBRARY_PATH: ' + os.environ['LD_LIBRARY_PATH'])"
        )
        shown = [json.dumps(kernel.outputs(f"%gpudoctor explain {form}")) for form in FORMS]
    assert all("library-missing" in view and "hidden" in view for view in shown)
    require_clean(*shown)


def test_a_damaged_file_is_never_quoted(planted):
    write(planted.spec, '{"env": {"A": "zq7plain" "B": zq7plain}}')
    refusals = [planted.doctor("--kernel", "ml"), planted.doctor("--against", planted.spec)]
    assert all("is damaged" in done.stderr for done in refusals)
    require_clean(*refusals)
