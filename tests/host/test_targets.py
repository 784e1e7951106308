"""The front ends and the kinds of target."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support import libraries
from support.account import SECRET
from support.footprints import wait_until
from support.kernels import assert_no_alarm, codes, errors, said
from support.libraries import write
from support.machine import on_machine
from support.pythons import python_of
from support.server import running_server

FOOTPRINT = """print((lambda os: (
    sorted(os.environ.items()),
    sorted(name for name in globals() if not name.startswith("_")),
    "libcuda" in open("/proc/self/maps").read(),
    [t.name for t in __import__("threading").enumerate()],
    [open(f"/proc/self/task/{t}/children").read() for t in [os.getpid()]],
))(__import__("os")))"""


def open_files(pid):
    """Without IPython's history, whose files come and go, and channels, which may connect late."""
    names = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            names.add(os.readlink(link))
    return {name for name in names if ".ipython" not in name and not name.startswith("socket:")}


def test_the_magic_needs_no_load_ext_and_leaves_the_kernel_as_it_was(lost):
    with lost.kernel() as kernel:
        ours = "import sys; print(*(name for name in sys.modules if 'gpu_doctor' in name))"
        assert kernel.run(ours) == "jupyter_gpu_doctor"
        before = kernel.run(FOOTPRINT), open_files(kernel.pid)
        (shown,) = kernel.outputs("%gpudoctor --timeout 120")["shown"]
        assert (kernel.run(FOOTPRINT), open_files(kernel.pid)) == before
    assert "library-not-on-path" in shown["text/html"]
    assert "~/.bashrc:3" in shown["text/plain"]


@pytest.mark.full
def test_load_ext_and_the_function_work_too(lost):
    with lost.kernel() as kernel:
        kernel.run("%load_ext jupyter_gpu_doctor")
        report = kernel.check()
        code = "import jupyter_gpu_doctor as d; r = d.diagnose(timeout=120); print(r['verdict']); r"
        got = kernel.outputs(code)
    assert (report["partial"], report["target"]["kernelspec"]["name"]) == (False, "ml")
    assert got["stdout"] == "broken\n"
    assert "text/html" in got["shown"][0]
    assert SECRET not in said(report)


@pytest.mark.full
def test_the_magic_leaves_dollars_and_braces_to_the_shell(box):
    write(box.home / "where", str(box.driver))
    report = box.check_in_kernel(
        "D = 'wrong'", flags="--setup 'D=$(cat where); export LD_LIBRARY_PATH=${D}'"
    )
    assert report["shell"]["gpus"]


def test_jupyter_finds_the_subcommand_and_checks_the_default_kernel(lost):
    jupyter = Path(sys.executable).with_name("jupyter")
    command = [jupyter, "gpudoctor", "--json", "--timeout=120"]
    done = subprocess.run(command, env=lost.login_env, cwd=lost.home, capture_output=True)
    report = json.loads(done.stdout)
    assert (done.returncode, report["target"]["kernelspec"]["name"]) == (1, "python3")


def test_by_pid_is_partial(lost):
    with lost.kernel() as kernel:
        report = lost.check_from_terminal("--pid", kernel.pid)
    assert (errors(report), report["partial"]) == (["library-not-on-path"], True)
    assert report["kernel"]["python"]["executable"] == sys.executable


def test_a_tick_by_pid_says_how_to_see_what_a_cell_did(box):
    box.kernelspec({"LD_LIBRARY_PATH": str(box.driver)})
    with box.kernel() as kernel:
        kernel.run("import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''")
        outside, inside = box.check_from_terminal("--pid", kernel.pid), kernel.check()
    assert (outside["verdict"], errors(inside)) == ("ok", ["devices-masked"])
    assert "run %gpudoctor in one of its cells" in said(outside["limits"])


@pytest.mark.full
def test_the_pid_of_a_wrapper_leads_to_its_kernel(box):
    script = write(box.home / "wrap.sh", f'export LD_LIBRARY_PATH={box.driver}\n"$@"\n')
    box.kernelspec(wrapper=["/bin/sh", script])
    with box.kernel() as kernel:
        own = int(kernel.run("import os; print(os.getpid())"))
        kernel.run(
            "import multiprocessing as m, time; m.Process(target=time.sleep, args=(99,)).start()"
        )
        report = box.check_from_terminal("--pid", kernel.pid)
        assert own != kernel.pid
    assert (report["verdict"], report["target"]["pid"]) == ("ok", own)


@pytest.mark.full
def test_the_spec_is_matched_where_the_connection_file_has_no_name(lost):
    lost.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    with lost.kernel() as kernel:
        file = Path(kernel.connection_file)
        file.write_text(json.dumps(json.loads(file.read_text()) | {"kernel_name": ""}))
        report = lost.check_from_terminal("--pid", kernel.pid)
    assert report["target"]["kernelspec"]["name"] == "ml"


@pytest.mark.full
def test_a_kernelspec_works_from_the_terminal_and_not_as_a_service(lost):
    lost.login_env["LD_LIBRARY_PATH"] = str(lost.driver)
    assert_no_alarm(lost.check_from_terminal("--kernel", "ml"))
    report = lost.check_from_terminal("--kernel", "ml", "--as-service")
    assert (errors(report), report["partial"]) == (["library-not-on-path"], False)
    assert "bare environment" in said(report["limits"])


@pytest.mark.full
def test_a_started_kernel_is_asked_what_its_startup_files_did(lost):
    lost.login_env["LD_LIBRARY_PATH"] = str(lost.driver)
    startup = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '-1'\n"
    write(lost.home / ".ipython/profile_default/startup/00.py", startup)
    finding = lost.check_from_terminal("--kernel", "ml")["findings"][0]
    assert (finding["code"], finding["origin"]["line"]) == ("devices-masked", 2)


@pytest.mark.full
def test_a_started_kernel_gets_the_running_servers_environment(lost):
    lost.env["LD_LIBRARY_PATH"] = str(lost.driver)
    with running_server(lost) as server:
        report = lost.check_from_terminal("--kernel", "ml")
    assert report["verdict"] == "ok"
    assert f"pid {server.pid}" in said(report["limits"])


@pytest.mark.full
def test_a_kernel_in_another_language_gets_the_driver_checks(lost):
    command = [shutil.which("tail"), "-f", str(write(lost.home / "kernel-1.json", "{}"))]
    with subprocess.Popen(command, env=lost.env, cwd=lost.home, stdout=subprocess.DEVNULL) as other:
        try:
            report = lost.check_from_terminal("--pid", other.pid)
        finally:
            other.kill()
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)
    assert "stood in" in said(report["limits"])


@pytest.mark.full
@pytest.mark.system
@pytest.mark.parametrize("version", ["2.7", "3.6", "3.7", "3.13"])
def test_other_pythons_need_nothing_of_ours(lost, version):
    libraries.tensorflow(lost.use_site())
    libraries.toolkit(lost.site / "nvidia/cublas/lib")
    report = lost.check("--python", python_of(version))
    old = version in ("2.7", "3.6")
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)
    assert (report["partial"], bool(report["kernel"]["frameworks"])) == (old, not old)
    assert report["shell"]["nvml_gpus"]


@pytest.mark.full
def test_metadata_with_no_version_in_its_name_as_debian_has(lost):
    (lost.use_site() / "cryptography.egg-info").mkdir(parents=True)
    libraries.torch(lost.site, cuda=None)
    assert "cpu-only-build" in errors(lost.check())


@pytest.mark.full
def test_modules_in_the_working_directory_do_not_replace_the_probes(lost):
    for name in ("json", "ctypes", "struct"):
        write(lost.home / f"{name}.py", "raise SystemExit('shadowed')")
    assert errors(lost.check()) == ["library-not-on-path"]


def test_another_platform_compares_only_interpreters_and_variables(lost):
    write(lost.use_site() / "sitecustomize.py", "import sys; sys.platform = 'darwin'")
    report = lost.check()
    assert (report["verdict"], codes(report)) == ("unknown", ["unsupported-platform"])
    assert [section["title"] for section in report["comparison"]] == ["Python", "Variables"]
    assert report["shell"]["variables"]["LD_LIBRARY_PATH"] == str(lost.driver)


@pytest.mark.full
def test_the_package_imports_without_unix_modules():
    script = """import importlib, pkgutil, sys, os
import ipywidgets, jupyter_server.serverapp, psutil
import IPython.core.magic, jupyter_client, subprocess, tempfile, shutil, concurrent.futures
sys.modules.update(dict.fromkeys(["pwd", "grp", "fcntl", "resource", "termios"]))
for name in ("fork", "getuid", "geteuid", "killpg", "RTLD_NOW", "RTLD_NOLOAD"): delattr(os, name)
import jupyter_gpu_doctor as package
for found in pkgutil.walk_packages(package.__path__, "jupyter_gpu_doctor."):
    if not found.name.endswith(("__main__", "nvidia.nvml", "tasks.smoke_test")):
        print(importlib.import_module(found.name).__name__)"""
    assert "jupyter_gpu_doctor.cli" in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("--kernel nope", "'nope'"),
        ("--pid 4194305", "4194305"),
        ("--pid x", "'x'"),
        ("--frobnicate", "--frobnicate"),
        ("chekc", "chekc"),
        ("--pid 1 --kernel ml", "one target"),
        ("--timeout nan", "--timeout"),
        ("--framework caffe", "caffe is not installed"),
        ("--framework no-name", "'no-name'"),
        ("--framework torch --kernel ml", "torch is not installed"),
        ("--python /no/python", "/no/python"),
        ("--python /bin/false", "/bin/false"),
        ("--against absent.json", "absent.json"),
        ("--against .profile", ".profile is damaged"),
        ("--against .local/share/jupyter/kernels/ml/kernel.json", "not a snapshot"),
        ("snapshot -o /proc/nowhere/x", "/proc/nowhere/x"),
    ],
)
def test_bad_input_gets_one_sentence(box, words, named):
    done = box.doctor(*words.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert named in done.stderr


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b'{"argv": ["python"],}', "line 1"),
        (b"", "empty"),
        (b'{"argv": "python"}', '"argv"'),
        (b'{"argv": ["python"], "env": {"A": 1}}', '"env"'),
        (b'\xef\xbb\xbf{"argv": ["python"]}', "byte-order mark"),
        (b"[" * 200_000, "nested"),
        (b'{"argv": ["/no/such/python", "{connection_file}"]}', "/no/such/python"),
        (b'{"argv": ["/bin/sh", "-c", "echo No module named ipykernel"]}', "No module named"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_kernelspec_is_named(box, content, named):
    box.spec.write_bytes(content)
    done = box.doctor("--kernel", "ml", "--timeout=120")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert named in done.stderr


@pytest.mark.full
def test_a_damaged_snapshot_is_named_down_to_the_field(box):
    content = json.loads(box.doctor("snapshot").stdout)
    content["side"]["search_order"][0]["path"] = 7
    write(box.home / "s.json", json.dumps(content))
    assert "side.search_order[0].path" in box.doctor("--against", "s.json").stderr
    write(box.home / "s.json", json.dumps(content | {"version": 99}))
    assert "newer" in box.doctor("--against", "s.json").stderr


@pytest.mark.full
def test_bad_input_never_harms_the_kernel(box):
    with box.kernel() as kernel:
        for line in ("--frobnicate", "--setup 'open", "--pid 4194305"):
            got = kernel.outputs(f"%gpudoctor {line}")
            assert (got["error"], got["stderr"].count("\n")) == ("", 1)
        assert "--against" in kernel.run("%gpudoctor check --help")


@on_machine
def test_another_users_process_is_refused(machine):
    done = machine.doctor("--pid", "1")
    assert (done.returncode, done.stderr) == (
        2,
        "Process 1 belongs to root; run the check as that user.\n",
    )


def descendants_of(marker):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            found += [int(pid)] * (marker.encode() in Path(f"/proc/{pid}/environ").read_bytes())
    return sorted(found)


@pytest.mark.sampled
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_check(box, how):
    box.hardware(INIT_SLEEP=600)
    box.bashrc("setsid sleep 600 & touch ~/started; sleep 600")
    (box.root / "tmp").mkdir()
    env = {**box.login_env, "LD_LIBRARY_PATH": str(box.driver), "TMPDIR": str(box.root / "tmp")}
    target = ["--python", sys.executable] if how == signal.SIGKILL else ["--kernel", "ml"]
    command = [sys.executable, "-m", "jupyter_gpu_doctor", *target, "--timeout=500"]
    # Started in the background, pytest ignores SIGINT, and the doctor would inherit that.
    listening = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, env=env, cwd=box.home, stderr=subprocess.PIPE, preexec_fn=listening
    ) as doctor:
        wait_until((box.home / "started").exists)
        doctor.send_signal(how)
        assert doctor.stderr.read() == (b"" if how == signal.SIGKILL else b"Interrupted.\n")
    if how == signal.SIGKILL:
        wait_until(lambda: not descendants_of(f"HOME={box.home}"))
    assert descendants_of(f"HOME={box.home}") == []
    assert list((box.root / "tmp").iterdir()) == []


@pytest.mark.full
def test_an_interrupted_magic_leaves_only_the_kernel(box):
    box.bashrc("touch ~/started; sleep 600")
    with box.kernel() as kernel:
        kernel.client.execute("%gpudoctor --timeout 500")
        wait_until((box.home / "started").exists)
        kernel.interrupt()
        assert kernel.run("print('alive')") == "alive"
        assert descendants_of(f"HOME={box.home}") == sorted([kernel.server.pid, kernel.pid])


@pytest.mark.full
def test_a_started_kernel_in_another_language_is_sent_no_python(lost):
    source = """from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
class Other(Kernel):
    implementation = implementation_version = banner = "other"
    language_info = {"name": "other"}
    async def do_execute(self, *arguments, **more):
        open("executed", "w")
IPKernelApp.launch_instance(kernel_class=Other)"""
    lost.kernelspec(
        argv=[sys.executable, str(write(lost.home / "other.py", source)), "-f", "{connection_file}"]
    )
    report = lost.check_from_terminal("--kernel", "ml")
    assert (errors(report), report["partial"]) == (["library-not-on-path"], True)
    assert not (lost.home / "executed").exists()
