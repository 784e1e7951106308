"""`diagnose`, with what a program would pass."""

import sys
from pathlib import Path

import pytest
from support.kernels import said

from jupyter_gpu_doctor import DoctorError, diagnose


@pytest.mark.parametrize("needs", ["/bin/sh", Path("/bin/sh"), [Path("/bin/sh")]])
def test_paths_may_be_objects_and_one_program_needs_no_list(gpu, monkeypatch, needs):
    monkeypatch.chdir(gpu.home)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(gpu.driver))
    report = diagnose(python=Path(sys.executable), needs=needs, shell=False, timeout=120)
    assert report["verdict"] == "ok"
    assert "sh finds its libraries" in said(report)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pid": "12"}, "pid takes a whole number, not str."),
        ({"timeout": "3"}, "timeout takes a number, not str."),
        ({"kernel": Path("ml")}, "kernel takes a string, not PosixPath."),
        ({"against": {"schema": 1}}, "against takes a path, not dict."),
        ({"needs": [1]}, "needs takes a path, not int."),
    ],
)
def test_a_wrong_type_is_named(arguments, message):
    with pytest.raises(DoctorError) as raised:
        diagnose(**arguments)
    assert str(raised.value) == message
