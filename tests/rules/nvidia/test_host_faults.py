"""Failed cards, and what the kernel log says of them."""

import calendar
import os
import time

import pytest
from support import hosts
from support.account import SECRET
from support.hosts import cause, failed_adapter, xid
from support.kernels import codes, said
from support.libraries import write
from support.machine import on_machine

from jupyter_gpu_doctor.logs.kernel_log import moment_of
from jupyter_gpu_doctor.probe.vendors.nvidia import kernel_log

MASK = "CUDA_VISIBLE_DEVICES"


def warning(report):
    assert (report["verdict"], codes(report)) == ("ok", ["gpu-fault"])
    return report["findings"][0]


@on_machine
def test_the_first_card_to_fail_is_named_with_its_time(machine):
    machine.gpus(4)
    machine.hardware(FAILED_ADAPTERS=0b1111)
    hosts.log(xid(1, 13), ago=4)
    stamp = hosts.log(xid(3, 62), file="/var/log/syslog.1", ago=2)
    hosts.log(*map(failed_adapter, [1, 2, 3, 4] * 5000))
    finding = cause(machine.check(), "gpu-fault")
    assert f"The first to fail was 0000:03:00 at {stamp}: Xid 62" in finding["evidence"][0]
    assert "programs cause themselves (Xid 13" in said(finding)


@pytest.mark.parametrize("source", ["/dev/kmsg", "/var/log/kern.log", "the journal"])
@on_machine
def test_one_card_of_two_from_any_log(machine, source):
    machine.gpus(2)
    machine.hardware(FAILED_ADAPTERS=0b10)
    if source == "/dev/kmsg":
        write(source, f"4,981,1000000,-;NVRM: {xid(2, 79)}\n")
    elif source == "the journal":
        hosts.log(xid(2, 79), file="/run/journal.txt")
        write("/usr/local/bin/journalctl", "#!/bin/sh\ncat /run/journal.txt\n").chmod(0o755)
    else:
        hosts.log(xid(2, 79), file=source)
    finding = warning(machine.check())
    assert "0000:02:00" in finding["title"]
    assert f"fallen off the bus ({source})" in finding["evidence"][0]


@on_machine
def test_a_log_that_is_closed_is_said_to_be(machine):
    machine.gpus()
    hosts.fail_to_open("nvidia0", "EIO")
    hosts.log(failed_adapter(1))
    os.chmod("/var/log/syslog", 0o640)
    assert "/var/log/syslog (permission denied)" in said(cause(machine.check(), "gpu-fault"))


@on_machine
def test_a_card_that_nvml_has_lost(machine):
    machine.gpus(2)
    machine.hardware(LOST_GPU=1)
    assert "0000:02:00" in warning(machine.check())["title"]
    machine.env[MASK] = "1"
    assert "GPU is lost" in said(cause(machine.check("--no-shell"), "gpu-fault"))


@on_machine
def test_a_card_that_has_left_the_bus_is_not_a_machine_without_one(machine):
    machine.driver_libraries()
    hosts.log(xid(1, 79))
    cause(machine.check(), "gpu-fault")


@on_machine
def test_a_fault_on_a_card_that_is_still_listed(machine):
    machine.gpus()
    hosts.log(xid(1, 119))
    assert "Xid 119" in warning(machine.check())["title"]
    machine.hardware(CUINIT_ERROR=999)
    cause(machine.check(), "gpu-fault")


@on_machine
def test_a_link_error_counts_only_where_it_is_fatal(machine):
    line = "Xid (PCI:0000:01:00): 146, pid=77, name=python, TLW_RX {} XC0 i0 Link 01 (0x1 0x2)"
    machine.gpus()
    hosts.log(*[line.format("Nonfatal")] * 9)
    assert codes(machine.check()) == []
    hosts.log(line.format("Fatal"), *[line.format("Nonfatal")] * 9)
    assert "Xid 146" in warning(machine.check())["title"]


@on_machine
def test_a_failed_card_does_not_excuse_a_mask(machine):
    machine.gpus(2)
    machine.hardware(FAILED_ADAPTERS=0b10)
    machine.env[MASK] = ""
    report = machine.check()
    assert cause(report, "devices-masked")["proven"]
    assert "gpu-fault" in codes(report)


@on_machine
def test_a_job_that_was_granted_the_failed_card(machine):
    machine.gpus(2)
    machine.hardware(FAILED_ADAPTERS=0b10)
    machine.env |= {"SLURM_JOB_ID": "8", "SLURM_JOB_GPUS": "1", MASK: "1"}
    cause(machine.check(), "gpu-fault")


@on_machine
def test_other_programs_mistakes_and_old_faults_raise_nothing(machine):
    machine.gpus()
    hosts.log(xid(1, 79), failed_adapter(1), ago=hosts.before_boot())
    hosts.log(xid(1, 13), xid(1, 31), xid(1, 43), xid(1, 45))
    assert codes(machine.check()) == []
    hosts.restrict()
    assert codes(machine.check()) == ["device-permission"]


@on_machine
def test_an_old_fault_is_not_why_the_module_is_missing(machine):
    machine.cards()
    machine.driver_libraries()
    hosts.log(xid(1, 79), ago=hosts.before_boot())
    assert codes(machine.check()) == ["driver-not-loaded"]


@on_machine
def test_the_kernels_own_xid_is_a_note(machine):
    machine.gpus()
    write("/var/log/syslog", "").chmod(0o666)
    line = f"NVRM: {xid(1, 31, pid='{os.getpid()}')}"
    report = machine.check_in_kernel(
        f"import os; print(f{line!r}, file=open('/var/log/syslog', 'a'))"
    )
    assert warning(report)["severity"] == "note"


@on_machine
def test_only_the_matched_part_of_a_line_is_quoted(machine):
    machine.gpus()
    machine.hardware(FAILED_ADAPTERS=1)
    hosts.log(f"{xid(1, 62)} private-{SECRET[::-1]}")
    assert "private-" not in said(machine.check())


def test_a_flood_of_one_message_crowds_out_no_other():
    flood = [f"{n} NVRM: {xid(1, 13, pid=n)}".encode() for n in range(9000)]
    rare = f"x NVRM: {xid(1, 119)}"
    kept = kernel_log.chosen([*flood[:4000], rare.encode(), *flood[4000:]])
    assert len(kept) < 20
    assert kept[0] == flood[0].decode() and rare in kept and kept[-1] == flood[-1].decode()


@pytest.mark.parametrize(
    ("stamp", "utc"),
    [
        ("[60.5]", "2026-01-02 00:01:00"),
        ("Jan 2 09:00:00", "2026-01-02 08:00:00"),
        ("Dec 31 09:00:00", "2025-12-31 08:00:00"),
        ("2026-01-02T09:00:00.25-03:30", "2026-01-02 12:30:00"),
        ("2026-01-02T09:00:00Z", "2026-01-02 09:00:00"),
        ("2026-01-02 09:00:00", "2026-01-02 08:00:00"),
        ("Feb 30 09:00:00", None),
        ("janv. 2 09:00:00", None),
    ],
)
def test_times(stamp, utc):
    booted = calendar.timegm((2026, 1, 2, 0, 0, 0))
    logs = {"sources": [], "booted": booted, "now": booted + 50_000, "utc_offset": 3600}
    moment = moment_of(stamp, logs)
    assert (moment and time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))) == utc
