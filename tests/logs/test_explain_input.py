"""The same log in other wrappings, large logs, notebooks, and what is not a log."""

import bz2
import gzip
import io
import json
import lzma
import random
import re
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import pytest
from nbformat import v4
from support.kernels import codes, errors, said
from support.logs import SAMPLES, outcome, read, sample

from jupyter_gpu_doctor import DoctorError
from jupyter_gpu_doctor.logs import explain
from jupyter_gpu_doctor.logs.reading import CHUNK
from jupyter_gpu_doctor.render import html, terminal

pytestmark = pytest.mark.interpreter

MISSING = "ImportError: libcudnn.so.8: cannot open shared object file: No such file or directory"


def each_line(form):
    return lambda text: "".join(form % line + "\n" for line in text.splitlines()).encode()


SAME = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le with no mark": lambda text: text.encode("utf-16-le"),
    "utf-16-be with no mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "legacy": lambda text: text.encode("gbk" if "无" in text else "cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "colours": lambda text: re.sub(r"\w+", "\x1b[1;31m\\g<0>\x1b[0m", text).encode(),
    "colours in syslog": lambda text: re.sub(r"\w+", "#033[31m\\g<0>#033[0m", text).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "a hole of zeros": lambda text: bytes(4096) + text.encode(),
}
SAME_CAUSE = {
    "journal": each_line("Mar 02 10:11:12 node7 jupyter-lab[4242]: %s"),
    "quoted mail": each_line("> %s"),
    "curly quotes": lambda text: text.replace("'", "\u2019").replace('"', "\u201d").encode(),
    "html": lambda text: text.replace("'", "&#39;").replace('"', "&quot;").encode(),
    "wrapped at words": lambda text: "\n".join(
        textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False)
        for line in text.splitlines()
    ),
    "wrapped by a terminal": lambda text: re.sub(r"(.{80})(?=.)", "\\1\n", text),
}


@pytest.mark.parametrize("form", SAME)
def test_the_report_is_the_same(form):
    for path in SAMPLES:
        text = path.read_text("utf-8")
        assert read(SAME[form](text)) == read(text), path


@pytest.mark.parametrize("form", SAME_CAUSE)
def test_the_findings_are_the_same(form):
    for path in SAMPLES:
        text = path.read_text("utf-8")
        assert codes(read(SAME_CAUSE[form](text))) == codes(read(text)), path


def test_a_wrap_at_any_column_keeps_the_name_and_the_line():
    line = f"{'x' * 40} {MISSING}"
    for column in range(40, len(line)):
        (finding,) = read(f"first\n{line[:column]}\n{line[column:]}\n")["findings"]
        assert finding["title"] == "libcudnn.so.8 did not load", column
        assert finding["origin"]["line"] == (2 if column > line.index("libcudnn") else 3), column


def test_a_log_of_json_records():
    record = json.dumps({"log": f"Traceback:\n\x1b[31m{MISSING[13:]}\n", "stream": "stderr"})
    (finding,) = read(f"{{}}\n{record}\n")["findings"]
    assert (finding["code"], finding["origin"]["line"]) == ("library-missing", 2)


@pytest.mark.parametrize("separator", ["\n", " "])
def test_repeats_are_counted_exactly_across_chunks(separator):
    times = 3 * CHUNK // len(MISSING)
    (finding,) = read(separator.join([MISSING] * times))["findings"]
    assert f"({times} times" in finding["evidence"][0]
    assert (f"up to line {times})" in finding["evidence"][0]) == (separator == "\n")


@pytest.mark.full
def test_a_message_is_found_wherever_a_chunk_ends():
    for shift in range(0, 4400, 55):
        lines = (CHUNK - shift) // 5
        (finding,) = read("step\n" * lines + MISSING + "\nstep" * 2000)["findings"]
        assert finding["origin"]["line"] == lines + 1
        assert "times" not in finding["evidence"][0]


@pytest.mark.parametrize("filler", ["step 12 loss 0.5\n", "step 12 loss 0.5 ", "x"])
def test_memory_does_not_grow_with_the_log(filler):
    def peak(megabytes):
        stream = io.BytesIO((filler * (megabytes * 10**6 // len(filler)) + f" {MISSING}").encode())
        tracemalloc.start()
        try:
            assert outcome(explain.read(stream, "log")) == "library-missing"
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(8) < peak(2) + 10**6


def test_endless_variants_are_capped_and_the_report_says_so():
    log = "".join(f"libcudnn.so.{n}: cannot open shared object file\n" for n in range(2000))
    report = read(log + "NVRM: Xid (PCI:0000:08:00): 79, x\n")
    assert errors(report) == ["gpu-fault", "library-missing"]
    assert report["partial"] and len(said(report)) < 8000


def test_a_cut_archive_is_read_as_far_as_it_goes():
    noise = "".join(f"{random.Random(n).random()}\n" for n in range(9000))
    report = read(gzip.compress(f"{MISSING}\n{noise}".encode())[:-9000])
    assert outcome(report) == "library-missing"
    assert report["partial"] and "ends too early" in said(report["limits"])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (Path(sys.executable).read_bytes()[:9000], "binary program"),
        (random.Random(1).randbytes(9000), "binary data"),
        (gzip.compress(random.Random(1).randbytes(9000)), "binary data"),
        (bytes(9000), "binary data"),
        (b"\x89PNG\r\n\x1a\n" + MISSING.encode(), "binary image"),
        (b"LPKSHHRH" + bytes(99), "journalctl"),
        (b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 60, "damaged"),
        (b"\xfd7zXZ\0" + b"damaged" * 9, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text_is_refused(data, words):
    with pytest.raises(DoctorError, match=words):
        read(data)


def notebook(*cells, indent=1):
    saved = json.loads(v4.writes(v4.new_notebook(cells=list(cells))))
    return json.dumps(saved, indent=indent)


def cell(source, *outputs):
    return v4.new_code_cell(source, outputs=list(outputs))


def printed(text):
    return v4.new_output("stream", name="stderr", text=text)


def result(text, **data):
    return v4.new_output("execute_result", data={"text/plain": text, **data})


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebooks_outputs_are_read_with_cell_and_line(indent):
    traceback = ["\x1b[0;31mImportError\x1b[0m  Traceback", f"\x1b[0;31m{MISSING}\x1b[0m"]
    error = v4.new_output("error", ename="ImportError", evalue=MISSING[13:], traceback=traceback)
    plot = result("<Figure>", **{"image/png": "QUJD" * CHUNK})
    text = notebook(
        v4.new_markdown_cell("# A"), cell("plot()", plot), cell("x", error), indent=indent
    )
    (finding,) = read(text)["findings"]
    assert finding["code"] == "library-missing" and "times" not in said(finding)
    assert finding["origin"]["text"].endswith("in cell 3")
    assert MISSING in text.splitlines()[finding["origin"]["line"] - 1]


def test_a_notebook_of_any_sample_gives_its_findings():
    for path in SAMPLES:
        text = path.read_text("utf-8")
        assert codes(read(notebook(cell("run()", printed(text))))) == codes(read(text)), path


def test_long_outputs_keep_their_lines():
    text = notebook(cell("", printed('a "step"\\\n' * (CHUNK // 5) + MISSING)))
    (finding,) = read(text)["findings"]
    assert MISSING in text.splitlines()[finding["origin"]["line"] - 1]
    one_string = json.loads(notebook(cell("", printed(""))))
    one_string["cells"][0]["outputs"][0]["text"] = 'a "step"\\\n' * (CHUNK // 5) + MISSING
    assert outcome(read(json.dumps(one_string))) == "library-missing"


def test_a_notebooks_sources_are_no_log():
    text = notebook(
        v4.new_markdown_cell(f"If you see `{MISSING}`, ask us."),
        cell(f"# {MISSING}\nprint('No CUDA GPUs are available')", printed("CUDA available: True")),
    )
    assert (read(text)["verdict"], codes(read(text))) == ("ok", [])


def test_our_own_report_in_a_notebook_is_no_evidence():
    report = read("docker run ml\nNo CUDA GPUs are available")
    text = terminal.render(report)
    shown = v4.new_output("display_data", {"text/html": html.render(report), "text/plain": text})
    stdout = v4.new_output("stream", name="stdout", text=text)
    assert outcome(read(notebook(cell("show()", stdout)))) != "unknown"
    for ours in (
        cell("show()", shown),
        cell("%gpudoctor --markdown", stdout),
        cell("!jupyter gpudoctor", stdout),
    ):
        assert outcome(read(notebook(ours))) == "unknown"
        saved = notebook(cell("", printed("step\n" * 30_000)), ours, cell("", printed(MISSING)))
        (finding,) = read(saved)["findings"]
        assert MISSING in saved.splitlines()[finding["origin"]["line"] - 1]
    both = cell("!jupyter gpudoctor\ntrain()", stdout, printed(MISSING))
    assert codes(read(notebook(both))) == ["library-missing"]


def test_a_cells_code_gives_meaning_to_its_result():
    asked = cell("import torch\ntorch.cuda.is_available()", result("False"))
    mask = "os.environ['CUDA_VISIBLE_DEVICES'] = '-1'"
    assert outcome(read(notebook(asked))) == "unexplained"
    assert outcome(read(notebook(cell(mask), asked))) == "devices-masked"
    assert outcome(read(notebook(cell(f"# {mask}"), asked))) == "unexplained"
    assert outcome(read(notebook(cell("path.exists()", result("False"))))) == "unknown"


def test_an_error_with_no_traceback_and_a_cut_notebook_are_read():
    error = v4.new_output("error", ename="ImportError", evalue=MISSING[13:], traceback=[])
    assert outcome(read(notebook(cell("", error)))) == "library-missing"
    text = notebook(cell("", printed(sample("library-missing/kaldi"))))
    assert outcome(read(text[: text.index("Ended")])) == "library-missing"


def test_a_picture_of_any_size_is_skipped_and_a_longer_text_is_read_as_a_log(monkeypatch):
    monkeypatch.setattr("jupyter_gpu_doctor.logs.notebook.LONGEST_STRING", CHUNK)
    for filler, place in (("QUJD", "in cell 2"), ("a b ", "in cell 1")):
        plot = result("<Figure>", **{"image/png": filler * CHUNK})
        (finding,) = read(notebook(cell("", plot), cell("", printed(MISSING))))["findings"]
        assert finding["code"] == "library-missing" and finding["origin"]["text"].endswith(place)


def test_a_notebook_with_numbers_that_json_forbids_is_still_a_notebook():
    odd = result("nan", **{"application/json": {"loss": [float("nan"), float("-inf")]}})
    text = notebook(cell("", odd), cell(f"# {MISSING}", printed("CUDA available: True")))
    assert "NaN" in text and outcome(read(text)) == "ok"


@pytest.mark.parametrize("encoding", ["koi8-r", "cp1251", "utf-8"])
def test_one_line_in_another_encoding_is_understood(encoding):
    line = "libcudnn.so.8: невозможно открыть разделяемый объектный файл\n"
    log = "步骤 12\n".encode() * 300 + line.encode(encoding)
    assert outcome(read(log)) == "library-missing"


@pytest.mark.parametrize(
    "text",
    ["段错误\n", "🚀 Segmentation fault 💥", "\ud83d\nSegmentation fault\n\ud83d"],
    ids=ascii,
)
def test_utf_16_needs_no_ascii_at_either_end(text):
    assert outcome(read(text.encode("utf-16", "surrogatepass"))) == "native-crash"


@pytest.mark.parametrize("size", [600_000, CHUNK - 8, CHUNK + 4, 5 * CHUNK])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_zeros_that_a_rotation_leaves_change_nothing(size, encoding):
    first, rest = "starting\n".encode(encoding), f"{MISSING}\n".encode(encoding)
    clean, hole = read(first + rest), bytes(size)
    assert errors(clean)
    for log in (hole + first + rest, first + hole + rest, first + rest[:40] + hole + rest[40:]):
        assert read(log) == read(gzip.compress(log)) == clean


def test_a_rotated_log_is_read_from_a_file_and_from_a_pipe(tmp_path):
    log = tmp_path / "hub.log"
    log.write_bytes(bytes(600_001) + f"{MISSING}\n".encode())
    for word in (log, "-"):
        command = [sys.executable, "-m", "jupyter_gpu_doctor", "explain", word, "--json"]
        done = subprocess.run(command, input=log.read_bytes(), capture_output=True, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (1, b"")
        assert errors(json.loads(done.stdout)) == errors(read(MISSING))


def test_zeros_do_not_make_binary_data_a_log():
    for rest in (b"", random.Random(1).randbytes(9000)):
        with pytest.raises(DoctorError, match="binary data"):
            read(bytes(600_000) + rest)
