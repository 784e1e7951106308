"""The sidebar gets into the wheel where it can be built, and never stops an install."""

import json
import os
import tarfile
import zipfile

import pytest
from support.packages import PROJECT, PYTHONS, build, copy_of_project

import jupyter_gpu_doctor

SIDEBAR = "/share/jupyter/labextensions/jupyter-gpu-doctor/"


@pytest.fixture
def clone(tmp_path):
    return copy_of_project(tmp_path / "clone")


def sidebar_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "jupyter_gpu_doctor/cli.py" in names
    assert [name for name in names if "jupyter_server_config.d" in name]
    return [name.partition(SIDEBAR)[2] for name in names if SIDEBAR in name]


@pytest.mark.parametrize("npm", [None, "#!/bin/sh\nexit 1\n", "#!/bin/sh\nexit 0\n"])
def test_without_a_working_npm_the_wheel_has_all_but_the_sidebar(clone, tmp_path, npm):
    if npm:
        (tmp_path / "npm").write_text(npm)
        (tmp_path / "npm").chmod(0o755)
    wheel, said = build(clone, "wheel", path=tmp_path)
    assert sidebar_in(wheel) == []
    assert "No sidebar" in said


@pytest.mark.full
@pytest.mark.system
def test_the_sdist_needs_no_node_and_an_old_build_is_never_shipped(clone, tmp_path):
    sdist, _ = build(clone, "sdist", path=os.environ["PATH"])
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    files = sidebar_in(build(unpacked, "wheel", path=tmp_path)[0])
    assert "package.json" in files
    assert [name for name in files if name.startswith("static/remoteEntry.")]

    (unpacked / "labextension/src/index.ts").write_text("export default [];")
    assert sidebar_in(build(unpacked, "wheel", path=tmp_path)[0]) == []


def test_the_sidebar_has_the_packages_version_and_names_no_registry():
    folder = PROJECT / "labextension"
    version = json.loads((folder / "package.json").read_text())["version"]
    assert version == jupyter_gpu_doctor.__version__
    assert '"resolved"' not in (folder / "package-lock.json").read_text()


def test_the_oldest_tested_python_is_the_oldest_allowed():
    assert f'requires-python = ">={PYTHONS[0]}"' in (PROJECT / "pyproject.toml").read_text()
