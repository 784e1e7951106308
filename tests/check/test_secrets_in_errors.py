"""Secrets that other programs repeat, or that only a command line or a kernel.json holds."""

import json

import pytest
from support.libraries import toolkit, torch, write
from support.secrets import require_clean
from support.server import TOKEN, running_server

BLURTS = '#!/bin/sh\necho "refused $PGPASSWORD $API_KEY $2 for https://ada:zq7@host" >&2; exit 1\n'


@pytest.fixture
def blurts(box):
    box.login_env["PGPASSWORD"] = "swordfish"
    write(box.home / "blurts", BLURTS).chmod(0o755)
    return box.home / "blurts"


@pytest.mark.slow
@pytest.mark.parametrize("words", [["--deep"], ["fix", "--yes"]])
def test_one_that_lies_across_the_cut_in_a_frameworks_long_error(box, words):
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    box.login_env["PYTHONPATH"] = str(box.use_site())
    box.kernelspec(
        {"API_KEY": "zq7-" * 10, **({"LD_LIBRARY_PATH": box.driver} if "--deep" in words else {})}
    )
    toolkit(box.site / "nvidia/cu12/lib")
    error = "'- ' * 140 + os.environ.get('API_KEY', '') + ' -' * 400"
    write(torch(box.site) / "__init__.py", f"import os\nraise OSError({error})")
    done = box.doctor(*words, "--kernel", "ml", "--json", "--timeout=120")
    assert "- [hidden]" in done.stdout
    require_clean(done)


@pytest.mark.slow
def test_a_dying_kernels_last_words(box, blurts):
    box.kernelspec({"API_KEY": "zq7-in-spec"}, [blurts, "--password", "zq7argv"])
    done = box.doctor("--kernel", "ml", "--timeout=120")
    assert "it last said: refused [hidden] [hidden] [hidden] for" in done.stderr
    require_clean(done)


@pytest.mark.slow
def test_a_dying_interpreters_last_words(box, blurts):
    done = box.doctor("--python", blurts, "--no-shell", "--timeout=120")
    assert "does not run as Python: refused [hidden]" in done.stderr
    require_clean(done)


@pytest.mark.parametrize(
    "words",
    [
        ["--token=zq7"],
        ["check", "--password", "zq7"],
        ["--kernel", "zq7-long-token"],
        ["explain", "http://localhost:8888/lab?token=zq7"],
        ["--against", "https://ada:zq7@host/saved.json"],
    ],
)
def test_a_refusal_does_not_repeat_one(box, words):
    box.login_env["HF_TOKEN"] = "zq7-long-token"
    done = box.doctor(*words)
    assert done.returncode == 2 and "[hidden]" in done.stderr
    require_clean(done)


@pytest.mark.slow
def test_one_from_a_wrappers_or_the_servers_command_line(box):
    script = 'export CUDA_HOME=/mnt/$2 CUDA_PATH=/mnt/zq7-server; shift 2; exec "$@"'
    box.kernelspec(wrapper=["/bin/sh", write(box.home / "wrap", script), "--password", "zq7-argv"])
    with running_server(box, "--ServerApp.cookie_secret=zq7-server") as server:
        session = server.select_kernel("ML")
        report = server.request("POST", f"gpudoctor/kernels/{session['kernel']['id']}/check", {})
        with server.kernel_of(session) as kernel:
            snapshot = kernel.run("%gpudoctor snapshot --timeout=120")
    assert report["kernel"]["variables"]["CUDA_HOME"] == "/mnt/[hidden]"
    assert TOKEN not in json.dumps(report)
    require_clean(json.dumps(report), snapshot)


@pytest.mark.slow
def test_diffs_hide_what_only_the_kernelspec_holds(box):
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    assert box.doctor("fix", "--kernel", "ml", "--yes", "--timeout=120").returncode == 0
    spec = json.loads(box.spec.read_text())
    spec["env"] = {"API_KEY": "zq7-in-spec", "CUDA_HOME": "/mnt/zq7-in-spec"}
    spec["argv"] += ["-p", "zq7short", "login ada zq7script", "https://ada:zq7@host"]
    write(box.spec, json.dumps(spec))
    refusals = [box.doctor("undo", "--yes"), box.doctor("undo", "--yes", "--json")]
    assert all("/mnt/[hidden]" in done.stdout for done in refusals)
    require_clean(*refusals)


@pytest.mark.slow
def test_fix_hides_one_that_only_the_shell_has(box):
    folder = box.driver.rename(box.home / "zq7-in-rc")
    box.bashrc(f"export A_TOKEN=zq7-in-rc LD_LIBRARY_PATH={folder}")
    done = box.doctor("fix", "--kernel", "ml", "--yes", "--timeout=120")
    assert "Fixed" in done.stdout and "~/[hidden]" in done.stdout
    assert str(folder) in box.spec.read_text()
    require_clean(done)
