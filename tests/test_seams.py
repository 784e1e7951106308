"""A vendor or a package costs its own files, in `toy/`, and a line or two of a registry."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import kernels, libraries
from support.kernels import codes, errors, said

import jupyter_gpu_doctor

DRIVER = """#include <stdlib.h>
int acmeInit(void) {
    const char *mask = getenv("ACME_VISIBLE_DEVICES");
    return getenv("ACME_HOT") ? 2 : mask && *mask != '0';
}"""
REGISTRIES = {
    "probe/vendors/__init__.py": ("acme", "nvidia.VENDOR,", "VENDOR"),
    "probe/packages/__init__.py": ("toynet", "torch.PACKAGE,", "PACKAGE"),
}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """A folder with a copy of the package that knows both."""
    folder = tmp_path_factory.mktemp("extended")
    copy = shutil.copytree(Path(jupyter_gpu_doctor.__file__).parent, folder / "jupyter_gpu_doctor")
    toy = Path(__file__).with_name("toy")
    assert not [path for path in toy.rglob("*.py") if (copy / path.relative_to(toy)).exists()]
    shutil.copytree(toy, copy, dirs_exist_ok=True)
    for file, (module, entry, name) in REGISTRIES.items():
        text = (copy / file).read_text().replace("from . import ", f"from . import {module}, ")
        (copy / file).write_text(text.replace(entry, f"{entry} {module}.{name},"))
    return folder


@pytest.fixture
def acme(box, extended):
    """A healthy machine with an Acme card and ToyNet. `check` runs the extended package."""
    (box.home / "acme-card").touch()
    box.blas, package = box.root / "blas", box.use_site() / "toynet"
    libraries.library(box.driver, "libacme.so.1", source=DRIVER)
    libraries.library(box.blas, "libacmeblas.so.3")
    libraries.library(package, "libtoynet_gpu.so", needs=["libacmeblas.so.3"])
    libraries.write(package / "__init__.py", '__version__ = "0.5"\nadd = int.__add__\n')
    box.path_for_both(box.driver, box.blas)
    main = f"import sys; sys.path[0] = {str(extended)!r}; import jupyter_gpu_doctor.__main__"

    def check(*words):
        env = {name: str(value) for name, value in box.env.items()}
        words = ["--python", box.python, "--json", "--timeout=120", *words]
        done = kernels.doctor(words, env, box.home, ["-c", main])
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert not re.search("(?i)nvidia|cuda|nvml", said([report["summary"], report["findings"]]))
        return kernels.sound(report)

    box.check = check
    return box


def test_a_healthy_machine_gets_no_alarm(acme):
    report = acme.check("--deep", "--framework", "toynet")
    assert (report["verdict"], codes(report)) == ("ok", [])
    assert "ToyNet 0.5" in report["summary"]
    assert "Acme One" in report["summary"]


def test_a_library_off_the_path_is_found_and_proven(acme):
    acme.env["LD_LIBRARY_PATH"] = acme.driver
    report = acme.check()
    assert errors(report) == ["library-not-on-path"]
    assert str(acme.blas) in report["findings"][0]["proof"]


def test_its_mask_is_found_and_proven(acme):
    acme.env["ACME_VISIBLE_DEVICES"] = "-1"
    report = acme.check()
    assert errors(report) == ["devices-masked"]
    assert "ACME_VISIBLE_DEVICES unset" in report["findings"][0]["proof"]


def test_its_own_rule_is_run(acme):
    acme.env["ACME_HOT"] = "1"
    assert acme.check("--no-shell")["findings"][0]["title"] == "the Acme card is too hot"


def test_a_cpu_build_of_the_package_is_named(acme):
    (acme.site / "toynet/libtoynet_gpu.so").unlink()
    assert errors(acme.check()) == ["cpu-only-build"]
