"""ld.so.conf and ld.so.cache, with the real ldconfig."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import libraries
from support.kernels import assert_no_alarm, codes, errors, said
from support.machine import on_machine

from jupyter_gpu_doctor.probe.loaders.glibc import ldcache

TOOLKIT = "/usr/local/cuda-12.5/lib64"


def with_tensorflow(machine):
    machine.gpus()
    libraries.tensorflow("/opt/site")
    machine.env["PYTHONPATH"] = "/opt/site"
    return libraries.toolkit(TOOLKIT)


def copy_in_place_of_link(path):
    real = os.path.realpath(path)
    os.unlink(path)
    shutil.copy(real, path)


def test_the_cache_is_read_as_ldconfig_prints_it():
    printed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    expected = {
        (line.split()[0], line.split(" => ")[1]) for line in printed.splitlines() if " => " in line
    }
    ours = {(name, entry.path) for name, entries in ldcache.read().items() for entry in entries}
    assert ours == expected
    assert ours


def test_includes_comments_and_loops_in_the_configuration(tmp_path):
    libraries.write(tmp_path / "ld.so.conf", "# none\ninclude d/*.conf\n/last/ # here\n")
    libraries.write(tmp_path / "d/b.conf", f"/b\r\ninclude {tmp_path}/ld.so.conf\n")
    libraries.write(tmp_path / "d/a.conf", "/a=libc6\n/with space\n")
    found = ldcache.configured_folders(str(tmp_path / "ld.so.conf"))
    assert found == ["/a", "/with space", "/b", "/last"]


@on_machine
def test_a_stale_cache_is_proven_and_ldconfig_cures_it(machine):
    machine.configure_loader(with_tensorflow(machine))
    finding = machine.check()["findings"][0]
    assert (finding["code"], finding["proven"]) == ("loader-cache-stale", True)
    assert finding["fix"]["lasting"]["commands"] == ["sudo ldconfig"]
    machine.ldconfig()
    report = machine.check()
    assert_no_alarm(report)
    assert {item["rule"] for item in report["kernel"]["libraries"]} == {"cache"}


@on_machine
def test_a_folder_outside_the_configuration_is_no_stale_cache(machine):
    with_tensorflow(machine)
    assert errors(machine.check()) == ["library-not-on-path"]


@on_machine
def test_links_that_ldconfig_has_yet_to_make(machine):
    folder = with_tensorflow(machine)
    machine.ldconfig(folder)
    (folder / "libcudnn.so.9").unlink()
    finding = machine.check()["findings"][0]
    assert (finding["code"], finding["proven"]) == ("loader-cache-stale", False)
    assert finding["fix"]["commands"] == ["sudo ldconfig"]


@on_machine
def test_a_link_to_another_version_never_works_through_the_cache(machine):
    folder = with_tensorflow(machine)
    for path in folder.glob("libcusolver*"):
        path.unlink()
    libraries.library(folder, "libcusolver.so.12", file="libcusolver.so.12.1")
    (folder / "libcusolver.so.11").symlink_to("libcusolver.so.12")
    machine.ldconfig(folder)
    assert codes(machine.check()) == ["library-not-on-path"]


@on_machine
def test_a_copy_in_place_of_a_link_is_only_a_warning(machine):
    machine.ldconfig(with_tensorflow(machine))
    assert codes(machine.check()) == []
    copy_in_place_of_link(f"{TOOLKIT}/libcudnn.so.9")
    report = machine.check()
    assert (report["verdict"], codes(report)) == ("ok", ["soname-not-symlink"])
    assert "same build" in said(report["findings"])


@on_machine
def test_the_cache_prefers_a_capability_folder_as_the_loader_does(machine):
    folder = with_tensorflow(machine)
    libraries.library(folder / "glibc-hwcaps/x86-64-v2", "libcudnn.so.9")
    machine.ldconfig(folder)
    script = "import ctypes; ctypes.CDLL('libcudnn.so.9'); print(open('/proc/self/maps').read())"
    maps = subprocess.check_output([sys.executable, "-c", script], text=True)
    cudnn = next(i for i in machine.check()["kernel"]["libraries"] if i["name"] == "libcudnn.so.9")
    assert cudnn["rule"] == "cache"
    assert str(Path(cudnn["path"]).resolve()) in maps
