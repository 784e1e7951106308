"""The limits of docs/limits.md: what is within one is read, and what is past it is refused."""

import gzip
import io
import json
import os
import struct

import pytest
from fuzzing.binaries import cache_image, library_image
from fuzzing.reports import SAVED, received_seeds
from support.libraries import write
from support.logs import outcome, read, sample

from jupyter_gpu_doctor import DoctorError
from jupyter_gpu_doctor.admin import received
from jupyter_gpu_doctor.host import rcfiles, snapshot, trace, userfiles
from jupyter_gpu_doctor.logs import reading
from jupyter_gpu_doctor.model import shapes, variables
from jupyter_gpu_doctor.probe.loaders.glibc import elf, ldcache
from jupyter_gpu_doctor.probe.runtime import files

pytestmark = pytest.mark.interpreter


def parsed_elf(image):
    return elf.parse(io.BytesIO(image), len(image))


def test_the_needs_of_an_elf_file():
    names = [f"lib{number}.so" for number in range(elf.MAX_NEEDED + 1)]
    assert parsed_elf(library_image(names[1:], ["/a" * 9999])).needed == tuple(names[1:])
    with pytest.raises(files.DamagedFile, match="needs over 4096 libraries"):
        parsed_elf(library_image(names))


def test_elf_entries_that_share_one_huge_string():
    image = library_image(["x" * 500_000, "a", "b"])
    assert len(parsed_elf(image).needed) == 3
    for offset in (500_002, 500_004):
        image = image.replace(struct.pack("=qQ", 1, offset), struct.pack("=qQ", 1, 1))
    with pytest.raises(files.DamagedFile, match="corrupt"):
        parsed_elf(image)


def test_a_cache_past_its_limits_counts_as_empty(tmp_path):
    rows = [(1, 0)] * ldcache.MAX_ENTRIES
    assert len(ldcache.parse(cache_image(rows, b"/a\0"))["a"]) == ldcache.MAX_ENTRIES
    assert ldcache.parse(cache_image([*rows, (1, 0)], b"/a\0")) == {}
    assert ldcache.parse(cache_image(rows, b"/" + b"a" * 4000 + b"\0")) == {}
    (tmp_path / "cache").write_bytes(cache_image([(1, 0)], b"/a\0"))
    assert ldcache.read(str(tmp_path / "cache"))
    os.truncate(tmp_path / "cache", ldcache.MAX_SIZE + 1)
    os.mkfifo(tmp_path / "fifo")
    assert ldcache.read(str(tmp_path / "cache")) == ldcache.read(str(tmp_path / "fifo")) == {}


def test_includes_end_however_deep_or_many(tmp_path):
    for number in range(1200):
        write(tmp_path / f"{number}.conf", f"/{number}\ninclude {number + 1}.conf\n")
        write(tmp_path / f"d/{number}.conf", f"/{number}\ninclude *.conf\n")
    assert len(ldcache.configured_folders(str(tmp_path / "0.conf"))) == ldcache.MAX_DEPTH + 1
    assert 0 < len(ldcache.configured_folders(str(tmp_path / "d/0.conf"))) <= ldcache.MAX_INCLUDES


def test_a_pattern_may_not_walk_a_whole_tree(tmp_path):
    file = write(tmp_path / "a/b/c", "")
    assert files.matches(f"{tmp_path}/*/b/*") == [str(file)]
    for pattern in ("*/*/*", "*/" + "a/" * 2000, "a\0/*"):
        assert files.matches(f"{tmp_path}/{pattern}") == []


def settings_of(folder, text):
    return rcfiles.settings([str(write(folder / "rc", text))], {"HOME": str(folder)}, "shell")


def test_rc_files_that_multiply(tmp_path):
    doubling = "A=x\n" + f"A={'$A' * 2000}\n" * 20 + f"PATH={'$A' * 2000}"
    assert [len(one.value) for one in settings_of(tmp_path, doubling)] == [rcfiles.MAX_LINE]
    assert len(settings_of(tmp_path, "PATH=/a\n" * 9999)) == rcfiles.MAX_SETTINGS
    for number in range(300):
        write(tmp_path / str(number), f"PATH=/a\n. ~/rc\n. ~/{number + 1}\n")
    assert len(settings_of(tmp_path, ". ~/0")) == rcfiles.MAX_FILES - 1


def test_what_an_rc_file_sources_cannot_crowd_out_its_own_lines(tmp_path):
    write(tmp_path / "huge", ("x" * 999 + "\n") * 1000)
    write(tmp_path / "late", ("x" * 999 + "\n") * 100 + "PATH=/late\n")
    for first in (". ~/huge\n", ". ~/none\n" * rcfiles.MAX_SOURCED):
        found = settings_of(tmp_path, first + ". ~/late\nPATH=/own\n")
        assert [setting.value for setting in found] == ["/own"]


def test_a_trace_of_an_endless_loop(tmp_path):
    file = write(tmp_path / "rc", "export LD_LIBRARY_PATH=$RANDOM\n")
    rest = "\0" * len(variables.SHOWN)
    records = (f"{file}\0{'9' * 5000 if n < 2 else 1}\0export\0\0={n}{rest}" for n in range(9999))
    found = trace.parse("".join(records).encode())
    assert len(found) == rcfiles.MAX_SETTINGS - 1
    assert [setting.line for setting in found[:2]] == [None, 1]


def nested(depth):
    return '{"a":' * depth + "0" + "}" * depth


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(nested(shapes.MAX_DEPTH + 1), "nested too deeply", id="deep"),
        pytest.param(nested(100_000), "nested too deeply", id="deeper than Python"),
        pytest.param(json.dumps({"a": [0] * shapes.MAX_VALUES}), "500,000 values", id="wide"),
        pytest.param(f'{{"a": {"9" * 100}}}', "huge number", id="number"),
        pytest.param(f'{{"a": {"9" * 9999}}}', "huge number", id="longer than Python"),
        ('{"a": [1,],\r\n}', "no comma after the last"),
        ('{"a": 1,\n // b\n}', "no comments"),
        ("{\u201ca\u201d: 1}", "typographic quotation mark"),
        ("{'a': 1}", "for quotation marks"),
        ('{\xa0"a": 1}', "invisible character"),
        ('{"a": True}', "lower case"),
        ('```json\n{"a": 1}\n```', "``` lines"),
        ('Welcome to the cluster\n{"a": 1}', "does not begin with {"),
        ('{"a": 1}\nlogout', "other text"),
        ('{"a": [1, "b', "cut short"),
        ("\r\n", "it is empty"),
    ],
)
def test_json_that_is_too_much_or_badly_saved_gets_its_cause_named(text, cause):
    assert userfiles.parse_object(nested(shapes.MAX_DEPTH).encode(), "f", "kernelspec")
    for encoding in ("utf-8", "utf-16"):
        with pytest.raises(DoctorError, match=cause):
            userfiles.parse_object(text.encode(encoding), "f", "kernelspec")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"variables": {"PATH": "/a\0"}}, "side.variables.PATH holds a character"),
        ({"platform": "\ud800"}, "side.platform holds a character"),
        ({"variables": {"PATH": "a" * (snapshot.MAX_TEXT + 1)}}, "PATH is too long"),
        ({"variables": {"PATH": "~:" * snapshot.MAX_ITEMS}}, "PATH is too long"),
        ({"variables": {"PATH": ":" * (snapshot.MAX_ITEMS + 1)}}, "PATH is too long"),
        ({"library_path": [{"text": "", "dead": None}] * 5001}, "over 5000 items"),
    ],
)
def test_a_snapshot_that_no_process_could_have_made(tmp_path, change, cause):
    content = json.loads(SAVED.read_text())
    content["side"] |= change
    with pytest.raises(DoctorError, match=cause):
        snapshot.load(str(write(tmp_path / "saved", json.dumps(content))), "/home" * 10)


def test_a_log_that_never_ends_is_read_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(reading, "MAX_SIZE", 2 << 20)
    report = read(gzip.compress(sample("library-missing/kaldi").encode() + b"step 1\n" * 10**6))
    assert (outcome(report), report["partial"]) == ("library-missing", True)
    assert "it is over 2 MB" in report["limits"][0]
    assert report["target"]["lines"] < 500_000


def test_a_log_in_too_many_wrappings():
    data = sample("library-missing/kaldi").encode()
    for _ in range(reading.MOST_WRAPPINGS):
        data = gzip.compress(data)
    assert outcome(read(data)) == "library-missing"
    with pytest.raises(DoctorError, match="packed over 3 times"):
        read(gzip.compress(data))


def test_a_received_report_is_held_to_the_limits_and_redacted_again():
    report = json.loads(received_seeds()[0])
    found = received.checked(report | {"summary": "--token=zq7 " + "a" * 99_999})
    assert found["summary"].startswith("--token=[hidden] a")
    assert len(found["summary"]) == received.MAX_TEXT
    assert "extra" not in received.parsed(json.dumps(report | {"extra": json.loads(nested(200))}))
    for summary, cause in ((json.loads(nested(200)), "too deeply"), ("a" * 2**20, "over 1 MB")):
        with pytest.raises(received.Rubbish, match=cause):
            received.parsed(json.dumps(report | {"summary": summary}))
