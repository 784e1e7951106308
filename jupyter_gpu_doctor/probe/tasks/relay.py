"""Runs in a kernel on another machine: unpacks the doctor there for the length of one check."""

from __future__ import annotations

import base64
import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from typing import Any

from . import inside

_START = (
    "import sys; sys.path[0] = sys.argv[1]; import jupyter_gpu_doctor.check.relayed as r; r.main()"
)


def check(archive: str, asked: dict[str, Any], seconds: float) -> Any:
    """The report, or the reason why there is none."""
    if sys.version_info[:2] < (3, 10):
        return "a kernel on another machine needs Python 3.10 or newer for this"
    request = json.dumps({**asked, "pid": os.getpid(), "inside": inside.describe()})
    with tempfile.TemporaryDirectory(prefix="gpudoctor-") as folder:
        zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))).extractall(folder)
        command = [sys.executable, "-c", _START, folder]
        done = subprocess.run(command, input=request.encode(), capture_output=True, timeout=seconds)
    if done.returncode:
        return f"the check ended there with status {done.returncode}"
    return json.loads(done.stdout.splitlines()[-1])
