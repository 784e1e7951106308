"""The command, from a terminal and from a kernel."""

import json

import pytest
from support.kernels import said
from support.logs import FOLDER, outcome, read, sample

from jupyter_gpu_doctor.logs.message import UNNAMED

pytestmark = pytest.mark.interpreter

SYSLOG = FOLDER / "gpu-fault/syslog.log"


@pytest.mark.parametrize(
    ("name", "status"), [("ok/dmesg", 0), ("gpu-fault/syslog", 1), ("unknown/not-about-the-gpu", 2)]
)
def test_the_exit_status_is_the_verdicts(box, name, status):
    done = box.doctor("explain", FOLDER / f"{name}.log")
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.sampled
@pytest.mark.parametrize("form", [[], ["--markdown"], ["--html"], ["--verbose"]])
def test_every_view_shows_the_file_and_the_line(box, form):
    (box.home / "my.log").write_text(sample("gpu-fault/syslog"))
    assert "~/my.log:3" in box.doctor("explain", box.home / "my.log", *form).stdout


@pytest.mark.parametrize("words", [["-"], []])
def test_a_pipe_is_read(box, words):
    done = box.doctor("explain", *words, "--json", input=SYSLOG.read_text())
    assert json.loads(done.stdout)["findings"][0]["origin"]["file"] == "standard input"


def test_with_nothing_to_read_the_codes_are_listed(box):
    done = box.doctor("explain")
    assert done.returncode == 0
    assert "library-not-on-path" in done.stdout and "harmless" in done.stdout


@pytest.mark.parametrize("word", ["driver-stub", "error[driver-stub]", "DRIVER_STUB"])
def test_a_code_gives_its_page(box, word):
    done = box.doctor("explain", word)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "driver-stub")


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("library-mising", "library-missing"),
        ("absent.log", "'absent.log' cannot be read: no such file"),
        (".", "is a directory"),
        ("/bin/sh", "binary"),
    ],
)
def test_bad_input_gets_one_line(box, argument, words):
    done = box.doctor("explain", argument)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


@pytest.mark.parametrize(
    ("line", "who"),
    [
        ("XGBoostError: Not compiled with GPU support", "XGBoost"),
        ("/e/lib/python3.11/site-packages/faiss/a.py:3: Not compiled with GPU support", "faiss"),
        ("/home/al/xgboost/train.py:3: Not compiled with GPU support", UNNAMED),
        ("RuntimeError: Not compiled with GPU support", UNNAMED),
    ],
)
def test_a_package_is_named_only_where_its_line_does(line, who):
    (finding,) = read(line)["findings"]
    assert finding["title"].lower() == f"{who} was built without GPU support".lower()
    assert ("names no package" in said(finding["evidence"])) == (who == UNNAMED)


def test_a_notebook_explains_its_last_error(box):
    wrapped = (
        "import ctypes\n"
        "try: ctypes.CDLL('libcudnn.so.77')\n"
        "except OSError: raise RuntimeError('the model did not start') from None"
    )
    child = (
        "import subprocess; subprocess.run('echo Failed to initialize NVML: "
        "$(echo Driver/library) version mismatch; exit 1', shell=True, check=True, "
        "capture_output=True)"
    )
    with box.kernel() as kernel:

        def after(cell):
            assert kernel.outputs(cell)["error"]
            return json.loads(kernel.run("%gpudoctor explain --json"))

        assert "No cell has raised" in kernel.outputs("%gpudoctor explain")["stderr"]
        assert "give a file" in kernel.outputs("%gpudoctor explain -")["stderr"]
        report = after(wrapped)
        assert outcome(report) == "library-missing" and "libcudnn.so.77" in said(report)
        assert outcome(after(child)) == "driver-version-mismatch"
        assert report["findings"][0]["origin"] is None and "The log" not in said(report)
        report = after("1 / 0  # No CUDA GPUs are available")
        assert outcome(report) == "unknown" and "last error of a cell" in report["summary"]
        kernel.run("sonar = {'__name__': 'sonar.core'}")
        report = after("exec('raise RuntimeError(\"Not compiled with GPU support\")', sonar)")
        assert "raised inside sonar" in said(report["findings"][0]["evidence"])
        (shown,) = kernel.outputs(f"%gpudoctor explain {SYSLOG}")["shown"]
        assert "Xid 62" in shown["text/html"]
