"""The README's own lines, typed by someone who has only Jupyter and a clone."""

import re
import shlex
import subprocess
import sys

import pytest
from support import runners
from support.fixes import COUNT
from support.packages import PROJECT, copy_of_project
from support.server import launched_by, running_server

pytestmark = pytest.mark.full
BLOCKS = re.findall(r"^```\w*\n(.*?)^```", (PROJECT / "README.md").read_text(), re.M | re.S)
BROKEN = "library-not-on-path"


@pytest.fixture
def readme(lost):
    """Gives the lines of the block that has these words."""
    clone = copy_of_project(lost.root / "clone", built=True)
    lost.env |= runners.settings()

    def lines(words):
        block = next(block for block in BLOCKS if words in block)
        return block.replace("/path/to/clone", str(clone)).splitlines()

    return lines


def environment(folder, *packages):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "--no-compile", *packages], check=True)
    return folder / "bin"


def assert_diagnosed_by(kernel, cell):
    assert "not found" in kernel.outputs("%gpudoctor")["stderr"]
    got = kernel.outputs("\n".join(cell) + " --timeout=120")
    assert got["shown"] and BROKEN in got["shown"][-1]["text/plain"], got


def test_from_inside_a_notebook_whose_kernel_has_its_own_environment(lost, readme):
    lost.python = environment(lost.root / "kernel", "ipykernel") / "python"
    lost.kernelspec()
    with lost.kernel() as kernel:
        assert_diagnosed_by(kernel, readme("%pip install"))
        fixed = kernel.run("%gpudoctor fix --yes --timeout=120")
    assert "To take the fix back, run: %gpudoctor undo" in fixed
    with lost.kernel() as kernel:
        assert kernel.run(COUNT) == "1"
        assert "Undone" in kernel.run("%gpudoctor undo --yes")


def test_with_uv(lost, readme):
    (line,) = readme("uv run")
    lost.env["PATH"] = f"{runners.from_pypi('uv').parent}:{lost.env['PATH']}"
    with launched_by([*shlex.split(line), "--no-browser"], lost, lost.env, lost.home) as server:
        session = server.select_kernel("Python 3 (ipykernel)")
        with server.kernel_of(session) as kernel:
            assert_diagnosed_by(kernel, readme("%pip install")[1:])
            fixed = kernel.run("%gpudoctor fix --yes --timeout=120")
        server.request("DELETE", f"api/sessions/{session['id']}")
        undo = fixed.partition("To take the fix back, run:\n")[2].splitlines()[:2]
        with server.kernel_of(server.select_kernel("Python 3 (ipykernel) (GPU)")) as kernel:
            assert kernel.run(COUNT) == "1"
            assert "Undone" in kernel.run("\n".join(undo) + " --yes")


def test_from_a_terminal_with_nothing_in_the_kernels_environment(lost, readme, monkeypatch):
    lost.python = environment(lost.root / "kernel", "ipykernel") / "python"
    lost.kernelspec()
    jupyter = environment(lost.root / "jupyter", "jupyter_server")
    monkeypatch.setattr(sys, "executable", str(jupyter / "python"))
    env = lost.login_env | runners.settings() | {"PATH": f"{jupyter}:{lost.env['PATH']}"}

    def typed(line):
        options = {"env": env, "cwd": lost.home, "capture_output": True, "text": True}
        return subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, **options)

    install, check = readme("jupyter gpudoctor kernels")
    with running_server(lost) as server, server.kernel_of(server.select_kernel("ML")):
        assert (done := typed(install)).returncode == 0, done.stderr
        # Other tests' kernels are left alone.
        assert BROKEN in typed(f"{check} --kernel=ml --timeout=120").stdout
