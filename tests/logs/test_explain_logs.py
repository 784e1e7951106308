"""Whole logs: the root cause, its evidence, and what is left out."""

import json

import pytest
from support.kernels import codes, errors, said
from support.logs import SAMPLES, outcome, read, sample


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_root_cause_is_the_only_error(path):
    report = read(path.read_bytes())
    assert outcome(report) == path.parent.name
    assert len(errors(report)) <= 1
    assert (report["kernel"], report["shell"], report["partial"]) == (None, None, False)
    for finding in report["findings"]:
        assert finding["fix"]["text"] and finding["origin"]["line"] and not finding["proven"]


def test_the_first_card_to_fail_is_named_with_its_time():
    fault, noise = read(sample("gpu-fault/syslog"))["findings"]
    assert "0000:08:00 failed at Nov 3 04:05:06 with Xid 62" in fault["title"]
    assert fault["origin"]["line"] == 3
    assert "0000:08:00 failed first, and then 0000:04:00." in fault["evidence"]
    assert any(line.startswith("Line 5 (2 times, up to line 8)") for line in fault["evidence"])
    assert "No devices were found" in said(fault)
    assert "31" in said(noise) and "application's own fault" in said(noise)


def test_a_later_success_is_mentioned_and_the_error_stays():
    report = read(sample("library-missing/cured-by-ldconfig"))
    assert codes(report) == ["library-missing", "soname-not-symlink"]
    assert "a later run found the GPU (line 7)" in report["summary"]
    assert "libcudnn.so.7 does load at line 6" in said(report)
    rebooted = read(sample("driver-version-mismatch/upgraded-then-rebooted"))
    assert "A later run succeeded" in said(rebooted) and "450.80.02" in said(rebooted)


def test_an_earlier_success_is_not_called_later():
    report = read(sample("native-crash/after-gpu-found"))
    assert "later" not in said(report)
    assert "had been found before that, at line 2" in said(report)
    assert "Python was in quick_execute, at execute.py:52" in said(report)


def test_a_cause_that_is_only_inferred_is_worded_so():
    assert read(sample("container-without-gpu/no-flag"))["summary"].startswith("The log suggests")
    assert read(sample("selinux-denied/podman"))["summary"].startswith("The log shows")


def test_the_path_and_the_listing_are_evidence():
    text = said(read(sample("library-not-on-path/post-in-german")))
    assert "LD_LIBRARY_PATH=/opt/oracle/lib:/srv/größe/lib" in text
    assert "lists /usr/local/cuda-11.0/lib64/libcudart.so.11.0" in text
    assert "has libcusolver.so.11 in its place" in said(
        read(sample("library-wrong-version/listing"))
    )


def test_a_path_to_another_toolkit_is_pointed_out():
    line = (
        "libcudart.so.%s: cannot open shared object file; LD_LIBRARY_PATH: /usr/local/cuda-11.2/lib"
    )
    assert "That path leads to CUDA 11.2" in said(read(line % "10.1"))
    assert "That path leads" not in said(read(line % "11.0"))


def test_likely_causes_leave_out_what_nvidia_smi_rules_out():
    alone = said(read("RuntimeError: No CUDA GPUs are available"))
    with_smi = said(read(sample("unexplained/driver-works")))
    assert "(devices-masked)" in alone and "(driver-not-loaded)" in alone
    assert "(devices-masked)" in with_smi and "(driver-not-loaded)" not in with_smi


def test_independent_faults_are_separate_errors_in_rank():
    log = "AssertionError: Torch not compiled with CUDA enabled\nNVRM: Xid (0000:01:00): 79, x\n"
    assert errors(read(log)) == ["gpu-fault", "cpu-only-build"]


def test_a_crash_long_after_an_error_is_its_own():
    log = "libcudnn.so.8: cannot open shared object file\n%sSegmentation fault\n"
    assert errors(read(log % "")) == ["library-missing"]
    assert errors(read(log % ("step\n" * 500))) == ["native-crash", "library-missing"]


def test_a_hint_is_no_cause_of_a_failure_that_has_one():
    log = "CUDA_VISIBLE_DEVICES=-1\n" + sample("library-missing/tensorflow-2.0")
    assert errors(read(log)) == ["library-missing"]


def test_noise_is_called_harmless_and_does_not_hide_another_failure():
    noise = "W TF-TRT Warning: Could not find TensorRT\n"
    assert (read(noise)["verdict"], codes(read(noise))) == ("ok", ["harmless"])
    assert read(noise + sample("unknown/not-about-the-gpu"))["verdict"] == "unknown"


@pytest.mark.parametrize("log", ["", "\n", "Dear all, how do I use my GPU with CUDA?\n"])
def test_a_log_with_nothing_known_is_unknown(log):
    assert (read(log)["verdict"], codes(read(log))) == ("unknown", [])


def test_secrets_stay_out(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("DEPLOY_TOKEN", "planted-1-env")
    log = (
        "http://localhost:8888/?token=planted2url\n"
        "key=planted3 Could not load dynamic library 'libcudnn.so.8'; dlerror: libcudnn.so.8: "
        "cannot open shared object file: No such file or directory; LD_LIBRARY_PATH: "
        "/home/ada/lib:/x/planted-1-env:/y/ghp_planted4aB3dE5fG7hI9jK1:/z/token=planted5 planted6\n"
        'avc: denied { read } for comm="planted7" name="nvidia0"\n'
        "Nov  3 04:05:06 planted8 kernel: NVRM: Xid (PCI:0000:08:00): 79, pid=1, name=planted9\n"
        "RuntimeError: CUDA error: out of memory planted10\n"
    )
    text = json.dumps(read(log))
    assert "LD_LIBRARY_PATH=~/lib:/x/[hidden]" in text and "selinux-denied" in text
    assert "planted" not in text and "/home/ada" not in text
