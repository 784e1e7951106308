"""Each form of the package, installed as a user would on each supported Python, does its job."""

import json
import os
import re
import subprocess
import sys
from itertools import cycle

import pytest
from support.kernels import errors, sound
from support.packages import PYTHONS, build, copy_of_project
from support.pythons import python_of
from support.server import running_server

# Only a git URL has to build the sidebar, which is slow, so it gets one turn.
FORMS = [*zip(PYTHONS[:-1], cycle(["wheel", "sdist"])), (PYTHONS[-1], "git")]


def run(*command, **options):
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command, **merged, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def requirement(form, folder):
    copy_of_project(folder, built=form != "git")
    if form != "git":
        return build(folder, form, os.environ["PATH"])[0]
    for words in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all"):
        run("git", *words.split(), cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.full
@pytest.mark.system
@pytest.mark.parametrize(("version", "form"), FORMS)
def test_it_installs_and_diagnoses(box, monkeypatch, version, form):
    venv, source = box.root / "venv", box.root / "source"
    run(python_of(version), "-m", "venv", venv)
    wanted = [requirement(form, source), "jupyterlab"]
    run(venv / "bin/pip", "install", "-q", "--no-compile", *wanted, cwd=box.home)
    source.rename(box.root / "gone")
    box.python = str(venv / "bin/python")
    monkeypatch.setattr(sys, "executable", box.python)  # which the server is started with
    box.kernelspec()
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    terminal = {"env": box.login_env | {"PATH": f"{venv}/bin:{os.defpath}"}, "cwd": box.home}

    listed = re.sub(r"\x1b\[\d+m", "", run("jupyter", "labextension", "list", **terminal))
    assert re.search(r"jupyter-gpu-doctor v\S+ +enabled +OK", listed), listed

    with running_server(box) as server:
        served = "lab/extensions/jupyter-gpu-doctor/package.json"
        entry = server.request("GET", served)["jupyterlab"]["_build"]["load"]
        assert (venv / "share/jupyter/labextensions/jupyter-gpu-doctor" / entry).is_file()
        session = server.select_kernel("ML")
        with server.kernel_of(session) as kernel:
            in_notebook = kernel.check()
            imported = kernel.run("import jupyter_gpu_doctor as it; print(it.__file__)")
        route = f"gpudoctor/kernels/{session['kernel']['id']}/check"
        for report in (in_notebook, sound(server.request("POST", route, {}))):
            assert errors(report) == ["library-not-on-path"]
            assert report["findings"][0]["proven"]
    assert imported.startswith(f"{venv}/lib/python{version}/")

    words = ("--kernel", "ml", "--timeout=120")
    assert "Fixed" in run("jupyter", "gpudoctor", "fix", "--yes", *words, **terminal)
    after = json.loads(run("jupyter", "gpudoctor", "--json", *words, **terminal))
    assert (after["verdict"], len(after["kernel"]["nvml_gpus"])) == ("ok", 1)
