"""Reading logs in tests."""

import io
from pathlib import Path

from jupyter_gpu_doctor.logs import explain

from .kernels import sound

FOLDER = Path(__file__).parents[1] / "logs"
SAMPLES = sorted(FOLDER.glob("*/*.log"))


def sample(name):
    return (FOLDER / f"{name}.log").read_text("utf-8")


def read(log):
    return sound(explain.read(io.BytesIO(log if isinstance(log, bytes) else log.encode()), "log"))


def outcome(report):
    """The first error's code, or else the verdict."""
    return report["findings"][0]["code"] if report["verdict"] == "broken" else report["verdict"]
