"""A driver, NVML or nvidia-smi that hangs, crashes or floods. See test_driver.py for cuInit's."""

import pytest
from support import libraries
from support.footprints import footprint, processes_of, settled
from support.kernels import assert_no_alarm, codes, errors
from support.libraries import HEADERS, nvml_that, write


def check_and_compare(gpu, flags=""):
    with gpu.kernel() as kernel:
        before, processes = footprint(kernel), processes_of(gpu.home)
        report = kernel.check(flags)
        assert settled(lambda: footprint(kernel), before) == before
        assert processes_of(gpu.home) == processes
    return report


@pytest.mark.full
def test_a_hang_of_nvml_leaves_cudas_answer(gpu):
    nvml_that(gpu, "for (;;) pause()")
    report = check_and_compare(gpu, "--timeout 8 --no-shell")
    assert (report["verdict"], codes(report)) == ("ok", ["driver-hang"])
    assert "nvmlInit" in report["findings"][0]["title"]


def test_a_crash_of_nvml_leaves_cudas_answer(gpu):
    nvml_that(gpu, "raise(SIGSEGV)")
    report = check_and_compare(gpu)
    assert (report["verdict"], codes(report)) == ("ok", ["native-crash"])


@pytest.mark.full
def test_a_driver_that_floods_its_output_and_then_works(gpu):
    nvml_that(gpu, "for (int i = 0; i < 4096; i++) write(1 + i % 2, noise, sizeof noise)")
    assert_no_alarm(check_and_compare(gpu))


@pytest.mark.full
def test_a_driver_that_floods_every_descriptor_for_ever(gpu):
    flood = "for (int i = 0;; i++) write(1 + i % 3, noise, sizeof noise);"
    libraries.library(gpu.driver, "libcuda.so.1", source=f"{HEADERS}int cuInit(int f) {{{flood}}}")
    with gpu.kernel() as kernel:
        got = kernel.outputs("%gpudoctor --timeout 120")
    summary = got["shown"][0]["text/plain"]
    assert ("not known" in summary, "16 MB of output" in " ".join(summary.split())) == (True, True)
    assert got["stdout"] + got["stderr"] == ""


@pytest.mark.full
@pytest.mark.parametrize("does", ["sleep 600", "kill -SEGV $$", "exec yes"])
def test_nvidia_smi_is_never_run(gpu, does):
    write(gpu.root / "bin/nvidia-smi", f"#!/bin/sh\n: > {gpu.root}/ran\n{does}\n").chmod(0o755)
    gpu.env["PATH"] = f"{gpu.root}/bin:{gpu.env['PATH']}"
    gpu.env["CUDA_VISIBLE_DEVICES"] = "-1"
    gpu.bashrc(f"PATH={gpu.root}/bin:$PATH")
    assert errors(gpu.check()) == ["devices-masked"]
    assert not (gpu.root / "ran").exists()


@pytest.mark.full
def test_an_rc_file_that_floods_costs_only_the_comparison(gpu):
    gpu.bashrc("yes")
    report = gpu.check("--timeout", "10")
    assert (report["verdict"], codes(report)) == ("ok", ["shell-unavailable"])
    assert processes_of(gpu.home) == []
