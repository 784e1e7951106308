"""A sound driver that a sandbox or another loader cannot reach is not to be installed again."""

import os
import re
import shutil
import struct
import sys
import sysconfig
from pathlib import Path

import pytest
from support import hosts, libraries
from support.hosts import cause, commands
from support.kernels import codes, said
from support.libraries import write
from support.machine import SYSTEM_LIB, on_machine, sh

GLIBC = Path("/nix/store/0000-glibc")
FLATPAK = {"FLATPAK_ID": "org.example.Editor"}
SNAP = {"SNAP_NAME": "jupyter", "SNAP": "/snap/jupyter/6"}
needs_own_loader = pytest.mark.skipif(
    os.uname().machine != "x86_64" or not sysconfig.get_config_var("Py_ENABLE_SHARED"),
    reason="it patches x86-64 code, and links against libpython",
)


def python_with_its_own_loader(machine):
    """The system's glibc, patched to look for its cache in the store, as Nix builds it."""
    code = bytearray(Path("/lib64/ld-linux-x86-64.so.2").read_bytes())
    cache, spare = code.index(b"\0/etc/ld.so.cache\0") + 1, code.index(b"You have invoked")
    for load in re.finditer(rb"[\x48\x4c]\x8d.", bytes(code), re.DOTALL):
        after = load.end() + 4
        if after <= len(code) and after + struct.unpack("i", code[load.end() : after])[0] == cache:
            code[load.end() : after] = struct.pack("i", spare - after)
    path = f"\0{GLIBC}/etc/ld.so.cache\0".encode()
    code[spare - 1 : spare - 1 + len(path)] = path
    loader = write(GLIBC / "lib/ld-linux-x86-64.so.2", "")
    loader.write_bytes(code)
    loader.chmod(0o755)
    shutil.copy(f"{SYSTEM_LIB}/libc.so.6", loader.parent)
    main = (
        "int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }"
    )
    machine.python, folder = f"{sys.base_prefix}/bin/python-nix", f"{sys.base_prefix}/lib"
    flags = f"-Wl,-rpath,{folder}:{loader.parent},--dynamic-linker={loader}"
    library = f"-lpython{sysconfig.get_config_var('LDVERSION')}"
    sh("gcc", "-o", machine.python, write("/tmp/main.c", main), f"-L{folder}", library, flags)


@needs_own_loader
@on_machine
def test_a_loader_that_never_reads_the_systems_cache(machine):
    machine.configure_loader("/usr/lib64")
    machine.gpus(folder="/usr/lib64")
    assert codes(machine.check()) == []
    python_with_its_own_loader(machine)
    finding = cause(machine.check(), "library-not-on-path")
    assert finding["proven"]
    assert "Nix's own way of loading" in said(finding["evidence"])
    assert "ldconfig" not in said(finding)
    machine.env["LD_LIBRARY_PATH"] = "/usr/lib64"
    assert machine.check()["verdict"] == "ok"


def without_libraries(machine, env):
    machine.cards()
    machine.module()
    machine.nodes()
    machine.env |= env


@on_machine
def test_a_flatpak_without_the_drivers_extension(machine):
    without_libraries(machine, FLATPAK)
    finding = cause(machine.check(), "container-without-gpu")
    assert "org.freedesktop.Platform.GL.nvidia-580-" in finding["fix"]["text"]
    assert commands(finding) == "flatpak update"
    machine.driver_libraries()
    assert codes(machine.check()) == []
    hosts.remove("nvidia*")
    finding = cause(machine.check(), "container-without-gpu")
    assert commands(finding) == "flatpak override --user --device=dri org.example.Editor"


@on_machine
def test_a_strict_snap(machine):
    without_libraries(machine, SNAP)
    os.makedirs("/var/lib/snapd/hostfs/etc")
    assert "outside the Snap" in said(cause(machine.check(), "container-without-gpu"))
    machine.driver_libraries("/var/lib/snapd/lib/gl")
    finding = cause(machine.check(), "library-not-on-path")
    assert (finding["proven"], "Snap sandbox" in said(finding["evidence"])) == (True, True)
    machine.env["LD_LIBRARY_PATH"] = "/var/lib/snapd/lib/gl"
    hosts.fail_to_open("nvidia*", "EPERM")
    finding = cause(machine.check(), "device-access-revoked")
    assert commands(finding) == "sudo snap connect jupyter:opengl"


@on_machine
def test_a_classic_snap_is_no_sandbox(machine):
    machine.gpus()
    machine.env |= SNAP
    hosts.remove_libcuda(machine)
    assert "snap" not in said(cause(machine.check(), "library-missing")).lower()


@on_machine
def test_a_running_driver_with_no_library_in_sight(machine):
    without_libraries(machine, {})
    fix = cause(machine.check(), "library-missing")["fix"]
    assert "install" not in fix["text"]
    assert fix["lasting"]["text"].startswith("If it does not show the GPU,")


def test_a_refusal_that_is_not_recognised_is_no_reason_to_install(gpu):
    source = '__thread char big[1 << 20] __attribute__((tls_model("initial-exec")));'
    libraries.library(gpu.driver, "libcuda.so.1", source=source + "char f() { return big[0]; }")
    finding = cause(gpu.check(), "unexplained")
    assert "static TLS" in said(finding["evidence"])
    assert "install" not in said(finding["fix"])
