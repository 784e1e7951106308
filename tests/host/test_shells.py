"""Real login shells with unruly rc files."""

import json
import os

import pytest
from support.account import SECRET
from support.kernels import codes, said
from support.libraries import write
from support.machine import on_machine
from support.packages import PROJECT
from support.shells import SHELLS, SYNTAX, origin, use

from jupyter_gpu_doctor.host import rcfiles


def running(marker):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                found += [pid] * (marker.encode() in file.read().split(b"\0"))
        except OSError:
            pass
    return found


@pytest.mark.sampled
@pytest.mark.parametrize("shell", SHELLS)
def test_the_line_is_found_through_noise_prompts_and_sourced_files(box, shell):
    _, source, export, prompt = SYNTAX[shell]
    nap = f"600.{os.getpid()}"
    lines = ["echo 'Welcome {'", "no-such-command", prompt, f"sleep {nap} &"]
    lines += [f"setsid sleep {nap} &", source.format("$HOME/gpu.rc"), "false"]
    use(box, shell, *lines)
    write(box.home / "gpu.rc", f"# {export.format(box.driver)}\n{export.format(box.driver)}\n")
    assert origin(box.check()) == ("~/gpu.rc", 2)
    assert running(nap) == []


@pytest.mark.sampled
@pytest.mark.parametrize("shell", SHELLS)
def test_setup_runs_after_the_rc_files(box, shell):
    use(box, shell)
    report = box.check("--setup", SYNTAX[shell][2].format(f"'{box.driver}'"))
    assert report["shell"]["gpus"]
    assert report["findings"][0]["proven"]


@pytest.mark.full
@pytest.mark.parametrize("shell", SHELLS)
def test_a_hanging_rc_file_costs_only_the_comparison(box, shell):
    nap = f"601.{os.getpid()}"
    use(box, shell, f"sleep {nap}")
    box.env["LD_LIBRARY_PATH"] = box.driver
    report = box.check("--timeout", "8")
    assert (report["verdict"], codes(report), report["shell"]) == (
        "ok",
        ["shell-unavailable"],
        None,
    )
    assert running(nap) == []


@pytest.mark.system
@pytest.mark.parametrize("shell", ["zsh", "fish", "tcsh"])
def test_an_rc_file_that_execs_another_shell_is_followed(box, shell):
    use(box, shell, "true", SYNTAX[shell][2].format(box.driver))
    use(box, "bash", "read answer", f"exec {shell}")
    assert origin(box.check()) == (f"~/{SYNTAX[shell][0]}", 2)


@pytest.mark.sampled
@pytest.mark.parametrize("line", ["exit 0", "exec true", "exec cat", "kill -KILL $$"])
def test_an_rc_file_that_ends_the_shell(box, line):
    box.bashrc(line)
    box.env["LD_LIBRARY_PATH"] = box.driver
    assert codes(box.check()) == ["shell-unavailable"]


def test_the_shell_starts_bare(box):
    box.env |= {"LD_LIBRARY_PATH": box.driver, "CUDA_HOME": "/opt/cuda"}
    assert box.check()["shell"]["variables"].keys() & {"LD_LIBRARY_PATH", "CUDA_HOME"} == set()


def test_no_shell_runs_no_rc_file(box):
    box.bashrc("touch ~/ran")
    assert box.check("--no-shell")["shell"] is None
    assert not (box.home / "ran").exists()


@pytest.mark.full
def test_bashrc_counts_even_where_the_profile_never_sources_it(box):
    write(box.home / ".bash_profile", "true\n")
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    assert origin(box.check()) == ("~/.bashrc", 3)


@pytest.mark.full
@pytest.mark.parametrize("shell", SHELLS[0:3:2])
@pytest.mark.parametrize(
    ("line", "script"),
    [
        (
            2,
            "false && LD_LIBRARY_PATH=@\nexport LD_LIBRARY_PATH=@\nfalse && LD_LIBRARY_PATH=@",
        ),
        (
            4,
            'add() {\n  export LD_LIBRARY_PATH="$1"\n}\nadd @\nadd /x:$LD_LIBRARY_PATH',
        ),
        (
            2,
            "set +x\neval \"$(printf 'true\\ntrue\\nexport LD_LIBRARY_PATH=@')\"\ntrue\nexport A=1",
        ),
        (3, "(export LD_LIBRARY_PATH=@; true)\nD=$(echo @)\nexport LD_LIBRARY_PATH=$D"),
    ],
    ids=["dead branches", "function", "eval", "subshell"],
)
def test_the_line_that_really_ran_is_named(box, shell, line, script):
    use(box, shell, script.replace("@", str(box.driver)))
    assert origin(box.check()) == (f"~/{SYNTAX[shell][0]}", line)


def test_only_the_assignment_is_quoted(box):
    box.bashrc(
        f"export HF=hf_{'x' * 9} LD_LIBRARY_PATH={box.driver}; curl -u me:hunter2 # {SECRET}"
    )
    report = box.check()
    assert report["findings"][0]["origin"]["quote"] == f"LD_LIBRARY_PATH={box.driver}"
    assert not [secret for secret in ("hf_x", "hunter2", SECRET) if secret in said(report)]


@pytest.mark.full
def test_a_failed_setup_is_mentioned_without_its_text(box):
    report = box.check("--setup", "no-such-command --password hunter2")
    assert "was not (exit status 127)" in said(report["limits"])
    assert "hunter2" not in said(report)


@pytest.mark.system
def test_module_load_in_the_rc_file(box):
    write(box.home / "modules/cuda/12", f"#%Module\nprepend-path LD_LIBRARY_PATH {box.driver}\n")
    box.bashrc(". /usr/share/modules/init/bash", "module use ~/modules", "module load cuda/12")
    report = box.check()
    assert origin(report) == ("~/.bashrc", 5)
    assert report["findings"][0]["origin"]["quote"] == "module load cuda/12"


@on_machine
def test_etc_environment_reaches_a_login_and_no_service(machine):
    machine.gpus(folder="/opt/driver")
    write("/etc/environment", 'LANG=C\nLD_LIBRARY_PATH="/opt/driver"\n')
    assert origin(machine.check()) == ("/etc/environment", 2)


@pytest.mark.full
def test_a_snapshot_stands_in_for_the_shell(box):
    box.login_env |= {"LD_LIBRARY_PATH": str(box.driver.rename(box.home / "d")), "MY_TOKEN": SECRET}
    assert box.doctor("snapshot", "-o", "ssh.json").returncode == 0
    saved = (box.home / "ssh.json").read_text()
    assert SECRET not in saved
    assert str(box.home) not in saved
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (box.home / "ssh.json").write_bytes(saved.replace("\n", "\r\n").encode(encoding))
        report = box.check("--against", "ssh.json")
        assert origin(report) is None
        assert report["columns"] == ["kernel", "snapshot"]


def test_a_snapshot_of_format_1_still_opens(box):
    path = os.path.join(PROJECT, "tests/snapshots/format-1.json")
    with open(path) as file:
        gpus = json.load(file)["side"]["cuda"]["gpus"]
    shell = box.check("--against", path)["shell"]
    assert (shell["gpus"], shell["frameworks"][0]["usable"]) == (gpus, True)


@pytest.mark.parametrize(
    "line",
    [
        "set -gx LD_LIBRARY_PATH /a/lib /b/lib",
        r"SETUVAR --export LD_LIBRARY_PATH:/a/lib\x1e/b/lib",
    ],
)
def test_a_list_of_fish_is_read_as_a_path(tmp_path, line):
    [setting] = rcfiles.settings([str(write(tmp_path / "config.fish", line))], {}, "shell")
    assert setting.value == "/a/lib:/b/lib"
