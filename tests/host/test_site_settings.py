"""The site's settings: where they are read, whose count, and what each key does."""

import json
import os
import subprocess
import sys

import pytest
from support import libraries
from support.kernels import assert_no_alarm, errors, said
from support.libraries import write
from support.machine import on_machine, sh
from support.server import running_server
from support.sweeps import as_root

from jupyter_gpu_doctor.host import site_settings
from jupyter_gpu_doctor.render import html, markdown, terminal

SYSTEMS = "/etc/jupyter/gpudoctor.json"
WORDS = {"help_desk": "hpc@example.org", "advice": {"library-not-on-path": "module load cuda/12"}}


def settle(account, **settings):
    return write(account.home / ".jupyter/gpudoctor.json", json.dumps(settings))


@pytest.mark.parametrize(
    "env", [{}, {"JUPYTER_CONFIG_PATH": "/a:/b"}, {"JUPYTER_CONFIG_DIR": "/somewhere"}]
)
def test_the_folders_are_jupyters_own(env):
    env |= {"HOME": os.path.expanduser("~"), "JUPYTER_PREFER_ENV_PATH": "0"}
    script = "from jupyter_core.paths import jupyter_config_path as it; print(*it())"
    theirs = subprocess.check_output([sys.executable, "-s", "-c", script], env=env, text=True)
    assert site_settings.folders(env) == theirs.split()


def test_the_magic_the_command_and_the_server_say_the_same(lost):
    settle(lost, **WORDS)
    with running_server(lost) as server:
        kernel = server.select_kernel("ML")["kernel"]["id"]
        served = server.request("POST", f"gpudoctor/kernels/{kernel}/check", {"passive": True})
    for report in (lost.check(), lost.check_in_kernel(), served):
        assert report["findings"][0]["evidence"][-1] == "Your site advises: module load cuda/12"
        assert report["limits"][-1] == "Your help desk: hpc@example.org"
    assert "module load cuda/12" in lost.doctor("explain", "library-not-on-path").stdout


def test_a_healthy_kernel_hears_nothing_of_them(gpu):
    settle(gpu, **WORDS)
    assert "hpc@" not in said(gpu.check())


def test_each_key_comes_from_the_first_file_that_has_it(lost):
    write(lost.root / "etc/gpudoctor.json", json.dumps({"help_desk": "room 12"}))
    lost.env["JUPYTER_CONFIG_PATH"] = lost.root / "etc"
    settle(lost, **WORDS)
    text = said(lost.check())
    assert "room 12" in text and "cuda/12" in text and "hpc@" not in text


def test_the_default_setup_runs_unless_another_is_given(box):
    settle(box, setup=f"export LD_LIBRARY_PATH={box.driver}")
    report = box.check()
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)
    assert errors(box.check("--setup", "")) == errors(box.check("--no-shell")) != errors(report)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"helpdesk": "x", "help_desk": "room 12"}', '"helpdesk" is not among the keys help_desk'),
        ('{"trusted": "/sw", "help_desk": "room 12"}', '"trusted" must be a list'),
        ('{"trusted": ["sw"], "help_desk": "room 12"}', "absolute paths"),
        ('{"setup": "a\\u0000", "help_desk": "room 12"}', '"setup" must be a string'),
        ('{"advice": {"no-lib": "x"}, "help_desk": "room 12"}', '"no-lib" in "advice" is no'),
        ('{"complaints": 1, "help_desk": "room 12"}', '"complaints" is not among'),
        ('{"help_desk": "x",}', "no comma after the last item"),
        ("[]", "not a JSON object"),
    ],
)
def test_a_fault_gets_one_sentence_and_the_check_still_runs(lost, content, words):
    write(settle(lost), content)
    report = lost.check()
    [sentence] = [line for line in report["limits"] if "~/.jupyter/gpudoctor.json" in line]
    assert words in sentence and errors(report) == ["library-not-on-path"]
    assert ("room 12" in said(report)) == ("room 12" in content)


def test_the_sites_text_stays_text(lost):
    text = "\x1b[2J<script>*x*\n# y"
    settle(lost, help_desk=text, advice={"library-not-on-path": text}, **{text: 1})
    report = lost.check()
    views = [view.render(report) for view in (terminal, html, markdown)]
    assert all(view.count("script") == 3 for view in views)
    assert not any("\x1b" in view or "\n# y" in view for view in views)
    assert "<script>" not in views[1] + views[2] and "*x*" not in views[2]


@pytest.mark.parametrize("by", ["settings", "metadata"])
def test_a_kernel_that_is_cpu_only_on_purpose_is_never_fixed(gpu, by):
    metadata = {"gpudoctor": {"cpu_only": by == "metadata"}}
    gpu.kernelspec({"CUDA_VISIBLE_DEVICES": ""}, metadata=metadata)
    settle(gpu, cpu_only=["ML"] if by == "settings" else [])
    before = gpu.spec.read_bytes()
    gpu.login_env["LD_LIBRARY_PATH"] = str(gpu.driver)
    report = gpu.check_from_terminal("--kernel", "ml")
    fix = report["findings"][0]["fix"]
    assert report["target"]["cpu_only"] and (fix["automatic"], fix["commands"]) == (False, [])
    done = gpu.doctor("fix", "--kernel", "ml", "--yes", "--install", "--timeout=120")
    assert (done.returncode, gpu.spec.read_bytes()) == (1, before)
    assert "meant to run on the CPU" in done.stdout


@on_machine
def test_a_trusted_tree_is_searched_and_tried_whoever_owns_it(machine):
    machine.gpus()
    libraries.tensorflow("/opt/site")
    machine.env["PYTHONPATH"] = "/opt/site"
    libraries.toolkit("/cluster/cuda/12.5/lib64")
    sh("chown", "-R", 1700, "/cluster")
    assert errors(machine.check()) == ["library-missing"]
    write(SYSTEMS, json.dumps({"trusted": ["/cluster"]}))
    [finding] = machine.check()["findings"]
    assert (finding["code"], finding["proven"]) == ("library-not-on-path", True)
    os.chmod("/cluster/cuda", 0o1777)
    assert not machine.check()["findings"][0]["proven"]


@pytest.mark.parametrize("opened", ["chown 1500 FILE", "chmod o+w FILE", "chown 1500 /etc/jupyter"])
@on_machine
def test_root_takes_no_settings_that_another_can_change(machine, opened):
    machine.gpus()
    write(SYSTEMS, json.dumps({"setup": "touch /tmp/ran"}))

    def check():
        return json.loads(as_root("--python", sys.executable, "--json", "--timeout=120").stdout)

    assert_no_alarm(check())
    os.unlink("/tmp/ran")
    sh(*opened.replace("FILE", SYSTEMS).split())
    report = check()
    assert_no_alarm(report)
    assert f"{SYSTEMS} is not used" in report["limits"][-1] and not os.path.exists("/tmp/ran")
