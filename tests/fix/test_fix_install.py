"""`fix --install` and its `undo`, with the real installers and indexes on this machine."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError

import pytest
from support import indexes, layouts, libraries
from support.environments import Environment
from support.fixes import WIDGET
from support.kernels import errors, said
from support.libraries import write
from support.machine import in_own_mounts
from support.server import running_server

system, full = pytest.mark.system, pytest.mark.full
TOOLS = ["pip", pytest.param("uv", marks=system), pytest.param("uv-project", marks=system)]
pytestmark = pytest.mark.slow


@pytest.fixture
def empty(gpu):
    with Environment(gpu).with_local_indexes() as environment:
        yield environment


@pytest.fixture
def mine(empty):
    return empty.make("pip", "torch")


def assert_fixed(environment):
    result = environment.fix("--yes")
    assert result["status"] == "fixed", said(result)


def record_of(environment):
    return json.loads(
        (environment.box.home / ".local/state/jupyter-gpu-doctor/undo.json").read_text()
    )


@pytest.mark.parametrize("tool", TOOLS)
def test_the_cpu_build_is_replaced_and_comes_back_with_no_network(empty, tool):
    mine = empty.make(tool, "torch")
    size, before = mine.publish_gpu_build().stat().st_size, mine.files()
    asked = []
    mine.server.refuses = lambda method, path: asked.append((method, path))

    assert mine.result("fix", "--yes", "--python", mine.python)["status"] == "refused"
    shown = mine.fix("--dry-run")
    assert shown["proposal"], said(shown)
    assert (shown["status"], mine.fix()["status"], mine.files()) == ("shown", "declined", before)
    lines = shown["proposal"]["diff"]
    assert {
        "- torch 2.9.0+cpu",
        "- helper 1.0",
        f"+ torch 2.9.0+cu130 ({max(size / 1e6, 0.1):.1f} MB)",
    } <= {*lines}
    assert shown["proposal"]["title"].startswith("The download is up to 0.")

    fixed = mine.fix("--yes")
    assert fixed["summary"] == "Fixed: in a fresh kernel, PyTorch finds 1 GPU.", said(fixed)
    assert (mine.torch_version(), mine.check()["verdict"]) == ("2.9.0+cu130", "ok")
    assert record_of(mine)["version"] == 2
    if tool == "uv-project":
        mine.run("uv", "sync", "--locked")
        assert mine.torch_version() == "2.9.0+cu130"
        assert "# Mine, and not to be lost." in (mine.project / "pyproject.toml").read_text()

    asked.clear()
    undone = mine.result("undo", "--yes")
    assert {"- torch 2.9.0+cu130", "+ torch 2.9.0+cpu"} <= {*undone["proposal"]["diff"]}
    assert (undone["status"], mine.files(), asked) == ("undone", before, [])
    assert record_of(mine) == {
        "format": "jupyter-gpu-doctor undo record",
        "version": 1,
        "fixes": [],
    }


@pytest.mark.parametrize("tool", TOOLS)
def test_the_printed_commands_work_and_lose_nothing_when_the_download_fails(empty, tool):
    mine = empty.make(tool, "torch")
    mine.publish_gpu_build()
    if tool == "uv-project":  # which the maker's index cannot satisfy
        mine.run("uv", "add", "helper>=3")
    mine.env |= {"PIP_RETRIES": "1", "UV_HTTP_RETRIES": "0"}
    mine.server.refuses = lambda method, path: "cu130-py3" in path
    with pytest.raises(AssertionError, match="cu130"):
        mine.follow_advice()
    assert mine.torch_version() == "2.9.0+cpu"
    mine.server.refuses = lambda method, path: False
    mine.follow_advice()
    assert (mine.torch_version(), mine.check()["verdict"]) == ("2.9.0+cu130", "ok")


def with_rivals(empty, tool, *requirements):
    """Two packages for one folder. The GPU one needs no libraries beyond those that it brings."""

    def build(name):
        def fill(site):
            layouts.onnxruntime(site, name)
            shutil.rmtree(next(site.glob("*.dist-info")))

        return fill

    indexes.publish(empty.usual, "onnxruntime", "1.22.0", build("onnxruntime"))
    indexes.publish(empty.usual, "onnxruntime-gpu", "1.22.0", build("onnxruntime-gpu"))
    indexes.publish(empty.usual, "transcriber", "1.0", requires=["onnxruntime"])
    libraries.toolkit(empty.box.driver)
    return empty.make(tool, *requirements)


@full
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_rival_goes_without_taking_the_new_files(empty, tool, by_hand):
    mine = with_rivals(empty, tool, "onnxruntime")
    if by_hand:
        mine.follow_advice()
    else:
        assert_fixed(mine)
    assert [path.name for path in mine.site.glob("onnx*.dist-info")] == [
        "onnxruntime_gpu-1.22.0.dist-info"
    ]
    assert mine.check()["verdict"] == "ok"


@full
@system
def test_a_project_does_not_bring_back_the_rival_that_another_package_wants(empty):
    mine = with_rivals(empty, "uv-project", "transcriber")
    write(
        mine.box.home / "lib/pyproject.toml",
        '[project]\nname = "lib"\nversion = "1"\n[tool.uv]\npackage = false',
    )
    mine.run("uv", "add", "../lib")
    assert_fixed(mine)
    mine.run("uv", "sync", "--locked")
    assert mine.check()["verdict"] == "ok"


@full
def test_the_users_own_index_serves_where_the_makers_cannot_be_reached(mine):
    mine.server.refuses = lambda method, path: path.startswith("/whl")
    assert "could not be reached" in mine.fix("--yes")["summary"]
    mine.publish_gpu_build(mine.usual)
    fixed = mine.fix("--yes")
    assert (fixed["status"], mine.torch_version()) == ("fixed", "2.9.0+cu130")
    assert "from your usual index" in fixed["proposal"]["title"]


@full
@pytest.mark.parametrize("tool", TOOLS)
def test_a_conflict_or_a_lost_network_changes_nothing_and_says_so(empty, tool):
    mine = empty.make(tool, "torch")
    indexes.publish(mine.makers, "torch", "2.9.0+cu130", requires=["helper>=9"])
    before, result = mine.files(), mine.fix("--yes")
    assert (
        result["summary"]
        == "Nothing was changed, because no versions could be found that go together."
    )
    assert "helper" in said(result["notes"]) and mine.files() == before

    shutil.rmtree(mine.makers)
    shutil.rmtree(mine.box.home / ".cache", ignore_errors=True)
    mine.publish_gpu_build()
    mine.env |= {"PIP_RETRIES": "1", "UV_HTTP_RETRIES": "0"}
    mine.server.refuses = lambda method, path: (mine.prefix / ".gpudoctor-undo").exists()
    summary = mine.fix("--yes")["summary"]
    assert summary == "Nothing was changed, because the package index could not be reached."
    assert (mine.files(), record_of(mine)["fixes"]) == (before, [])


def test_a_build_that_is_no_better_is_taken_back(mine):
    mine.publish_gpu_build(code="cuda.device_count = lambda: 0")
    before, result = mine.files(), mine.fix("--yes")
    assert (result["status"], mine.files()) == ("rolled-back", before)
    assert "PyTorch finds no GPU. The environment is as it was." in result["summary"]


def wait_for(holds):
    while not holds():
        time.sleep(0.002)


STEPS = {
    "download": lambda mine: any(mine.prefix.glob(".gpudoctor-undo/*/downloads")),
    "backup": lambda mine: any(mine.prefix.glob(".gpudoctor-undo/*/environment")),
    "removal": lambda mine: not (mine.site / "torch-2.9.0+cpu.dist-info").exists(),
    "install": lambda mine: (mine.site / "nvidia").exists(),
    "trial": lambda mine: (mine.box.home / "imported").exists(),
}


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("step", "sign"),
    [("removal", signal.SIGKILL), ("removal", signal.SIGTERM)]
    + [(step, signal.SIGKILL) for step in STEPS if step != "removal"],
)
def test_a_kill_at_any_step_loses_nothing(mine, step, sign):
    waits = f"import time; open({str(mine.box.home / 'imported')!r}, 'w'); time.sleep(20)"
    mine.publish_gpu_build(code=waits)
    before = mine.files()
    with mine.start_fix() as doctor:
        wait_for(lambda: STEPS[step](mine) or doctor.poll() is not None)
        doctor.send_signal(sign)
        progress = doctor.communicate()[1]
    if sign == signal.SIGTERM:
        assert "The environment is as it was." in progress
    else:
        wait_for(lambda: not installers_in(mine))
        was_touched = record_of(mine)["fixes"][0]["install"]["state"] == "installing"
        if step == "removal":
            assert "undo restores the environment" in progress
        if was_touched:
            again = mine.doctor("fix", "--install", "--python", mine.python)
            assert "If it was cut off, undo restores the packages." in again.stderr
        undone = mine.result("undo", "--yes")
        assert undone["status"] == ("undone" if was_touched else "not-needed")
        assert "An install was cut off" in said(undone)
    assert (mine.files(), record_of(mine)["fixes"]) == (before, [])


def installers_in(mine):
    def words(path):
        try:
            return path.read_bytes()
        except OSError:
            return b""

    return [
        it
        for it in Path("/proc").glob("*/cmdline")
        if bytes(mine.python) + b"\0-m\0pip" in words(it)
    ]


@full
def test_undo_keeps_later_work_and_refuses_to_damage_it(mine):
    mine.publish_gpu_build()
    indexes.module(mine.usual, "later", "1.0")
    assert_fixed(mine)
    mine.run(mine.python, "-m", "pip", "install", "later", "helper==3.0")
    assert "helper 3.0 has been installed since" in mine.result("undo", "--yes")["summary"]
    mine.run(mine.python, "-m", "pip", "uninstall", "-y", "helper")
    assert mine.result("undo", "--yes")["status"] == "undone"
    listed = mine.run(mine.python, "-m", "pip", "freeze").split()
    assert listed == ["helper==1.0", "later==1.0", "torch==2.9.0+cpu"]


@full
@system
def test_undo_refuses_to_write_over_an_edited_project(empty):
    mine = empty.make("uv-project", "torch")
    mine.publish_gpu_build()
    assert_fixed(mine)
    write(mine.project / "pyproject.toml", "# Edited.\n", "a")
    after = mine.files()
    assert "pyproject.toml has been edited since" in mine.result("undo", "--yes")["summary"]
    assert mine.files() == after


@full
def test_a_removed_backup_is_named_and_forgotten(mine):
    mine.publish_gpu_build()
    assert_fixed(mine)
    shutil.rmtree(mine.prefix / ".gpudoctor-undo")
    assert "has been removed, so that install stays" in mine.result("undo", "--yes")["summary"]
    assert (mine.torch_version(), record_of(mine)["fixes"]) == ("2.9.0+cu130", [])


@full
def test_in_a_cell_one_command_cures_the_build_and_the_path(in_a_kernel):
    mine, box = in_a_kernel, in_a_kernel.box
    del mine.env["LD_LIBRARY_PATH"]
    before, spec = mine.files(), box.spec.read_bytes()
    with box.kernel() as kernel:
        kernel.run("%load_ext jupyter_gpu_doctor")
        text = kernel.run("%gpudoctor fix --install --yes --timeout 120")
        assert "The packages are installed. Fixed: in a fresh kernel, PyTorch finds 1 GPU." in text
        with box.kernel() as fresh:
            assert fresh.run("import torch; print(torch.cuda.device_count())") == "1"
        kernel.run("%gpudoctor undo --yes")
        assert (box.spec.read_bytes(), mine.torch_version()) == (spec, "2.9.0+cu130")
        kernel.run("%gpudoctor undo --yes")
    assert mine.files() == before


@pytest.mark.root
def test_an_environment_of_someone_elses_is_left_alone(mine):
    mine.publish_gpu_build()
    os.chown(mine.prefix / "lib", 12345, -1)
    before, done = mine.files(), mine.doctor("fix", "--install", "--yes", "--python", mine.python)
    assert done.returncode and ("not yours" in done.stdout or "your own" in done.stderr)
    assert mine.files() == before


@full
def test_the_user_site_is_changed_and_the_shared_python_is_not(empty):
    empty.run(sys.executable, "-m", "venv", "--system-site-packages", empty.prefix)
    empty.run(empty.python, "-m", "pip", "install", "--user", "--ignore-installed", "torch")
    empty.publish_gpu_build()
    before = empty.files()
    assert empty.fix("--yes", "--framework", "torch")["status"] == "fixed"
    assert (empty.torch_version(), empty.files()) == ("2.9.0+cu130", before)
    undone = empty.result("undo", "--yes")
    assert undone["status"] == "undone", said(undone)
    assert empty.torch_version() == "2.9.0+cpu"


def test_a_report_offers_it_and_a_copy_on_pythonpath_gets_no_offer(mine):
    (line,) = mine.check()["findings"][0]["fix"]["install"]["commands"]
    assert line.startswith("jupyter gpudoctor fix --install --python ~/")
    mine.env["PYTHONPATH"] = mine.box.site
    libraries.torch(mine.box.site, None)
    report = mine.check()
    assert (errors(report), "install" in report["findings"][0]["fix"]) == (
        ["cpu-only-build"],
        False,
    )


@full
@system
def test_a_member_of_a_workspace_gets_it_in_its_own_manifest(empty):
    mine = empty.make("uv-project", "helper")
    mine.run("uv", "init", "--bare", "models")
    mine.run("uv", "add", "--package", "models", "torch")
    mine.publish_gpu_build()
    before = mine.files()
    assert_fixed(mine)
    mine.run("uv", "sync", "--locked", "--all-packages")
    assert mine.torch_version() == "2.9.0+cu130"
    assert mine.result("undo", "--yes")["status"] == "undone"
    assert mine.files() == before


@full
@system
def test_under_uv_run_with_the_project_gets_it_and_the_temporary_layer_does_not(empty):
    mine = empty.make("uv-project", "torch")
    mine.publish_gpu_build()
    indexes.module(mine.usual, "layer", "1.0")
    script = "import sys; print(sys.executable, flush=True); input()"
    command = ["uv", "run", "--with", "layer", "python", "-c", script]
    with mine.start(*command, stdin=subprocess.PIPE, cwd=mine.project) as running:
        temporary = running.stdout.readline().strip()
        assert temporary != str(mine.python)
        fixed = mine.result("fix", "--install", "--yes", "--python", temporary, "--timeout", "120")
        running.communicate("\n")
    assert (fixed["status"], mine.torch_version()) == ("fixed", "2.9.0+cu130")


@full
@pytest.mark.root
@pytest.mark.parametrize("room", [0, 10, 30, 60])
def test_a_full_disk_leaves_the_old_packages(empty, room):
    """`room` is in blocks. The more there are, the later the step that runs out."""

    def on_a_small_disk():
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=64m,mode=755", "none", empty.project], check=True
        )
        mine = empty.make("pip", "torch")
        mine.publish_gpu_build()
        before, free = mine.files(), os.statvfs(mine.project).f_bavail
        filler = mine.project / "filler"
        filler.write_bytes(bytes((free - room) * 4096))
        result = mine.fix("--yes")
        filler.unlink()
        assert "because the disk is full" in result["summary"], said(result)
        assert (mine.files(), record_of(mine)["fixes"]) == (before, [])

    in_own_mounts(on_a_small_disk)


@pytest.fixture
def in_a_kernel(mine):
    mine.publish_gpu_build(mine.usual)
    return mine.behind_a_firewall().as_kernel()


@full
def test_the_route_installs_only_what_was_shown_and_an_admin_can_switch_it_off(in_a_kernel):
    mine, offers = in_a_kernel, "print(w.buttons['Install packages…'].layout.display is None)"
    with running_server(mine.box, "--GpuDoctor.allow_install=False") as server:
        session = server.select_kernel("ML")
        route = f"gpudoctor/kernels/{session['kernel']['id']}/install"
        assert server.request("GET", "gpudoctor/kernels")["can_install"] is False
        with pytest.raises(HTTPError, match="403"):
            server.request("POST", route)
        with server.kernel_of(session) as kernel:
            assert kernel.run(f"{WIDGET}\n{offers}") == "False"
    with running_server(mine.box) as server:
        session = server.select_kernel("ML")
        with server.kernel_of(session) as kernel:
            assert kernel.run(f"{WIDGET}\n{offers}") == "True"
            route = f"gpudoctor/kernels/{session['kernel']['id']}/install"
            assert server.request("POST", route, {"proposal_id": "other"})["status"] == "declined"
            shown = kernel.run("w.buttons['Install packages…'].click(); print(w.message.value)")
            assert ("+ torch 2.9.0+cu130" in shown, mine.torch_version()) == (True, "2.9.0+cpu")
            assert "Fixed" in kernel.run("w.buttons['Apply'].click(); print(w.view.value)")
    assert mine.torch_version() == "2.9.0+cu130"
