"""Machines that lack what nearly all have: an account, a shell, /proc, ldconfig, glibc, UTF-8."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import libraries
from support.kernels import assert_no_alarm, codes, errors, said
from support.libraries import write
from support.machine import on_machine, sh, tmpfs

GLIBC_LOADER = b"/lib64/ld-linux-x86-64.so.2"


def lost(machine):
    """The shell has the driver's folder, and a service does not."""
    machine.gpus(folder="/usr/local/nvidia/lib64")
    machine.bashrc("export LD_LIBRARY_PATH=/usr/local/nvidia/lib64")


def proven(report):
    return (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)


@on_machine
def test_no_passwd_entry_and_no_home(machine):
    lost(machine)
    Path("/etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n")
    machine.env = {"JUPYTER_DATA_DIR": machine.home / ".local/share/jupyter"}
    machine.env |= {"JUPYTER_CONFIG_DIR": "/tmp/settings", "IPYTHONDIR": "/tmp/ipython"}
    assert proven(machine.check())
    assert proven(machine.check_in_kernel())
    machine.login_env = {"JUPYTER_DATA_DIR": str(machine.env["JUPYTER_DATA_DIR"])}
    done = machine.doctor("fix", "--yes", "--kernel", "ml", "--timeout=120")
    assert (done.returncode, "no home folder" in done.stderr) == (2, True), done
    assert not (machine.home / "~").exists()


@pytest.mark.parametrize("shell", [None, "not a program"])
@on_machine
def test_no_usable_shell(machine, shell):
    lost(machine)
    for path in {os.path.realpath(path) for path in ("/bin/bash", "/bin/sh")}:
        os.unlink(path)
        if shell:
            write(path, shell).chmod(0o755)
    report = machine.check_in_kernel()
    assert (proven(report), "shell-unavailable" in codes(report)) == (True, True)


@on_machine
def test_no_proc(machine):
    lost(machine)
    sh("umount", "--lazy", "/proc")
    assert not os.path.exists("/proc/self")
    for report in (machine.check_in_kernel(), machine.check_from_terminal("--kernel", "ml")):
        assert (proven(report), bool(report["shell"]["gpus"])) == (True, True)
        assert "no /proc" in said(report["limits"])
    loads = "import ctypes; ctypes.CDLL('/usr/local/nvidia/lib64/libcuda.so.1')"
    assert_no_alarm(machine.check_in_kernel(loads))


@on_machine
def test_no_proc_and_no_sys_is_not_taken_for_no_driver(machine):
    machine.gpus()
    machine.env["CUDA_VISIBLE_DEVICES"] = "-1"
    tmpfs("/proc")
    assert errors(machine.check()) == ["devices-masked"]
    tmpfs("/sys")  # and so the simulated driver finds no module
    assert not {"no-gpu-hardware", "driver-not-loaded"} & set(errors(machine.check()))


@on_machine
def test_no_ldconfig_and_no_cache(machine):
    lost(machine)
    sh("rm", "-r", "/sbin/ldconfig", *Path("/etc").glob("ld.so.*"))
    assert proven(machine.check_in_kernel())


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it rewrites the name of this loader")
@on_machine
def test_a_python_that_asks_for_musls_loader(machine):
    """Only the name is musl's: the loader behind it is still glibc's."""
    program = Path(os.path.realpath(sys.executable)).read_bytes()
    lost(machine)
    Path("/opt/ld-musl-x86_64.so.1").symlink_to(GLIBC_LOADER.decode())
    other = b"/opt/ld-musl-x86_64.so.1".ljust(len(GLIBC_LOADER), b"\0")
    machine.python = Path(os.path.realpath(sys.executable)).with_name("python-musl")
    machine.python.write_bytes(program.replace(GLIBC_LOADER, other, 1))
    machine.python.chmod(0o755)
    report = machine.check()
    assert (report["verdict"], codes(report)) == ("unknown", ["unsupported-platform"])
    assert "musl" in report["summary"]


@pytest.mark.full
def test_a_program_for_musl_is_not_judged_by_glibcs_rules(box):
    source = write(box.root / "program.c", "int main(void) { return 0; }")
    loader = "-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1"
    subprocess.run(["gcc", loader, source, "-o", box.root / "program"], check=True)
    done = box.doctor("--python", sys.executable, "--needs", box.root / "program", "--timeout=120")
    assert (done.returncode, "built for musl" in done.stderr) == (2, True)


@pytest.mark.full
@pytest.mark.parametrize(
    "locale",
    [{"LC_ALL": "C"}, {"LANG": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}],
    ids=["as Python takes it", "truly ASCII"],
)
def test_the_c_locale_and_a_path_that_is_not_ascii(box, locale):
    folder = libraries.driver(box.root / "pilote-é-驱动", root=".machine")
    box.bashrc(f"export LD_LIBRARY_PATH={folder}", "export GREETING=grüß")
    box.env |= locale
    box.login_env |= locale
    assert proven(box.check_in_kernel())
    done = box.doctor("fix", "--yes", "--kernel", "ml", "--timeout=120", errors="replace")
    if "PYTHONUTF8" in locale:  # such a Jupyter could not hand that path to a kernel
        assert (done.returncode, "Nothing was changed" in done.stdout) == (1, True)
    else:
        assert (done.returncode, box.check_in_kernel()["verdict"]) == (0, "ok")
