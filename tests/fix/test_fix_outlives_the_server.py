"""A real Jupyter server in a temporary environment of the real uv, pipx and pixi."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import runners
from support.fixes import COUNT
from support.kernels import said
from support.libraries import write
from support.server import launched_by

from jupyter_gpu_doctor.probe.packages.distributions import runner_of

pytestmark = pytest.mark.full
LAUNCHES = {
    "uv-run": "uv run --with jupyter-server --with ipykernel --with {more}",
    "uvx": "uv tool run --from jupyter-server --with ipykernel --with {more}",
    "pipx": "pipx run --spec jupyter-server --with ipykernel --with {more}",
    "pixi": "pixi exec -s python=3.12 -s jupyter_server -s ipykernel -s {more}",
}


def launched(box, how, more="six"):
    """`more` is one more package. With another, every runner makes another environment."""
    name, *words = LAUNCHES[how].format(more=more).split()
    program = runners.pixi() if name == "pixi" else runners.from_pypi(name)
    env = box.env | runners.settings()
    env["PATH"] = f"{runners.from_pypi('uv').parent}:{env['PATH']}"  # pipx is quicker with it
    project = runners.project(box.root / "work")
    return launched_by([program, *words, "jupyter-server"], box, env, project)


@contextmanager
def kernel_of(server, name):
    session = {"path": f"{name}.ipynb", "type": "notebook", "kernel": {"name": name}}
    session = server.request("POST", "api/sessions", session)
    with server.kernel_of(session) as kernel:
        kernel.pid = kernel.run("import os; print(os.getpid())")
        kernel.prefix = kernel.run("import sys; print(sys.prefix)")
        yield kernel
    server.request("DELETE", f"api/sessions/{session['id']}")  # the next needs its sockets' names


def fix(box, kernel):
    done = box.doctor("fix", "--yes", "--json", "--timeout=120", "--pid", kernel.pid)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "how", ["uv-run", "uvx", "pipx", pytest.param("pixi", marks=pytest.mark.system)]
)
def test_the_fixed_kernel_starts_at_the_next_launch(lost, how):
    with launched(lost, how) as server, kernel_of(server, "python3") as first:
        own = Path(first.prefix, "share/jupyter/kernels/python3/kernel.json")
        before, result = own.read_bytes(), fix(lost, first)
        assert (result["status"], own.read_bytes()) == ("fixed", before), result
    written = lost.spec.parents[1] / result["kernelspec"] / "kernel.json"
    assert not any(map(runner_of, json.loads(written.read_text())["argv"]))

    with launched(lost, how, "toolz") as server:
        with kernel_of(server, result["kernelspec"]) as kernel:
            assert kernel.prefix != first.prefix
            assert kernel.run(f"import toolz\n{COUNT}") == "1"
        if how == "uv-run":
            with kernel_of(server, "python3") as unfixed:
                again = fix(lost, unfixed)
            assert (again["status"], again["kernelspec"]) == ("already-fixed", "python3-gpu")
    assert json.loads(lost.doctor("undo", "--yes", "--json").stdout)["status"] == "undone"
    assert not written.exists()


def test_the_users_own_kernelspec_of_a_bare_python(lost):
    lost.python = "python"
    lost.kernelspec()
    with launched(lost, "uv-run") as server, kernel_of(server, "ml") as kernel:
        assert fix(lost, kernel)["kernelspec"] == "ml"
    with launched(lost, "uv-run") as server, kernel_of(server, "ml") as kernel:
        assert kernel.run(COUNT) == "1"


def test_a_folder_in_a_temporary_environment_is_never_stored(box):
    folder = box.root / "cache/archive-v0/Rzwt7Zuk/lib/python3.11/site-packages/nvidia/lib"
    write(folder.parent / "__init__.py", "")
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver.rename(folder)}")
    before = box.spec.read_bytes()
    with box.kernel() as kernel:
        advice, result = kernel.check()["findings"][0]["fix"], fix(box, kernel)
    assert (advice["commands"], advice["lasting"]) == ([], None)
    assert (result["status"], box.spec.read_bytes()) == ("refused", before)
    assert "uv may delete" in said(result["notes"])
