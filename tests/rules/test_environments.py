"""Another interpreter, and activation that never ran."""

import json
import shutil
import subprocess
import sys

import pytest
from support import libraries
from support.kernels import codes, errors, said
from support.libraries import toolkit, write
from support.pythons import conda_environment


def environment(box, name):
    """A virtual environment, and its site-packages."""
    prefix = box.root / name
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    return prefix, next(prefix.glob("lib/python*/site-packages"))


@pytest.fixture
def two(box):
    """The kernel's environment has a CPU build, and the shell's a CUDA build."""
    box.path_for_both(box.driver)
    (box.own, box.own_site), (box.other, box.other_site) = (environment(box, n) for n in ("a", "b"))
    box.python = box.own / "bin/python"
    libraries.torch(box.own_site, cuda=None)
    libraries.torch(box.other_site)
    box.bashrc(f"export PATH={box.other}/bin:$PATH")
    return box


def test_the_shells_python_works_and_the_kernels_is_another(two):
    toolkit(two.other_site / "nvidia/cu12/lib")
    report = two.check()
    finding = report["findings"][0]
    assert (errors(report), finding["proven"]) == (["different-interpreter"], True)
    assert "shell too" not in report["summary"]
    assert f"{two.other}/bin/python -m ipykernel install" in said(finding["fix"])


@pytest.mark.full
def test_the_other_python_needs_a_folder_too(two):
    two.bashrc(f"export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{toolkit(two.root / 'cuda')}")
    finding = two.check()["findings"][0]
    assert finding["code"] == "different-interpreter"
    assert f"{two.root}/cuda added" in finding["proof"]


@pytest.mark.full
def test_another_python_that_is_no_better_is_not_blamed(two):
    assert errors(two.check()) == ["cpu-only-build"]


@pytest.mark.full
def test_another_python_is_no_fault_where_the_kernels_works(two):
    two.python = two.other / "bin/python"
    toolkit(two.other_site / "nvidia/cu12/lib")
    two.bashrc(f"export PATH={two.own}/bin:$PATH")
    assert codes(two.check()) == []


def test_a_line_added_to_a_virtual_environments_activate_script(box):
    prefix, _ = environment(box, "venv")
    box.python = prefix / "bin/python"
    write(prefix / "bin/activate", f"export LD_LIBRARY_PATH={box.driver}\n", "a")
    report = box.check()
    finding = report["findings"][0]
    assert (codes(report), finding["proven"]) == (["environment-not-activated"], True)
    assert finding["origin"]["line"] == len((prefix / "bin/activate").read_text().splitlines())


@pytest.fixture
def conda(box):
    prefix = box.root / "conda"
    shutil.copytree(conda_environment("3.12", "python=3.12"), prefix, symlinks=True)
    box.python = prefix / "bin/python"
    return prefix


@pytest.mark.full
@pytest.mark.system
def test_condas_hooks_never_ran(box, conda):
    box.driver.rename(conda / "driver")
    write(conda / "etc/conda/activate.d/a.sh", "echo noise; set -- x; [[ -n $PS1 ]]\n")
    write(conda / "etc/conda/activate.d/b.sh", "\nexport LD_LIBRARY_PATH=$CONDA_PREFIX/driver\n")
    micromamba = shutil.which("micromamba")
    report = box.check("--setup", f'eval "$({micromamba} shell activate -s bash {conda})"')
    finding = report["findings"][0]
    assert report["shell"]["gpus"]
    assert (codes(report), finding["proven"]) == (["environment-not-activated"], True)
    assert (finding["origin"]["file"], finding["origin"]["line"]) == (
        f"{conda}/etc/conda/activate.d/b.sh",
        2,
    )


@pytest.mark.full
@pytest.mark.system
def test_variables_that_conda_stores_for_the_environment(box, conda):
    write(
        conda / "conda-meta/state", json.dumps({"env_vars": {"LD_LIBRARY_PATH": str(box.driver)}})
    )
    assert codes(box.check()) == ["environment-not-activated"]


@pytest.mark.full
@pytest.mark.system
def test_hooks_that_change_no_outcome_are_not_blamed(box, conda):
    write(conda / "etc/conda/activate.d/a.sh", "export LD_LIBRARY_PATH=/opt/other\n")
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    assert codes(box.check()) == ["library-not-on-path"]
