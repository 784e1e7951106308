"""The last release, installed from the project's history."""

import shutil
import site
import subprocess
import sys

from .libraries import write
from .packages import PROJECT

COMMIT = "f6e6e07"


def install(folder):
    """Gives the Python of a virtual environment that has the release, and our other packages."""
    prefix, source = folder / "venv", folder / "source"
    archive = subprocess.run(["git", "archive", COMMIT], cwd=PROJECT, capture_output=True)
    assert archive.returncode == 0, "this test needs the history: run `git fetch --unshallow`"
    source.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    packages = next(prefix.glob("lib/python*/site-packages"))
    shutil.move(source / "jupyter_gpu_doctor", packages)
    shutil.move(source / "etc", prefix)
    write(packages / "others.pth", "".join(f"{path}\n" for path in site.getsitepackages()))
    return str(prefix / "bin/python")
