import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

PROJECT = Path(__file__).parents[1]
pytestmark = pytest.mark.usefixtures("box")


def test_the_demo():
    printed = subprocess.check_output([sys.executable, PROJECT / "examples/demo.py"], text=True)
    for part in ("SIMULATED", "1 GPU", "OSError", "error[library-not-on-path]", "~/.bashrc:3"):
        assert part in printed


@pytest.mark.full
def test_the_notebook():
    notebook = nbformat.read(PROJECT / "examples/demo.ipynb", 4)
    nbclient.execute(notebook, cwd=PROJECT / "examples", timeout=300)
    simulated, own = (cell.outputs[-1].data["text/html"] for cell in notebook.cells[1::2])
    assert "library-not-on-path" in simulated
    assert "this notebook" in own.lower()


@pytest.mark.full
@pytest.mark.system
def test_the_report_shows_in_jupyterlab(tmp_path):
    subprocess.run([sys.executable, PROJECT / "scripts/screenshot.py", tmp_path], check=True)
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        "comparison.png",
        "sidebar.png",
        "verdict.png",
    ]
