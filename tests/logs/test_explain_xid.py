import pytest

from jupyter_gpu_doctor.logs import kernel_log

FALLEN = "NVRM: Xid (PCI:0000:08:00): 79, pid=1234, name=python, GPU has fallen off the bus."


@pytest.mark.parametrize(
    ("prefix", "time"),
    [
        ("", None),
        ("Nov  3 04:05:06 node7 kernel: [ 9067.25] ", "Nov 3 04:05:06"),
        ("janv. 13 04:05:06 node7 kernel: ", "janv. 13 04:05:06"),
        ("11月 13 04:05:06 node7 kernel: ", "11月 13 04:05:06"),
        ("2024-11-03T04:05:06.120+01:00 node7 kernel: ", "2024-11-03T04:05:06.120+01:00"),
        ("[Sun Nov  3 04:05:06 2024] ", "Sun Nov 3 04:05:06 2024"),
        ("[  967.251000] ", "[967.251000]"),
        ("4,1021,967251000,-;", "[967.251000]"),
    ],
)
def test_the_time_is_read_from_each_kind_of_prefix(prefix, time):
    quote = "Xid (PCI:0000:08:00): 79, pid=1234"
    assert kernel_log.parse(prefix + FALLEN) == kernel_log.Event(
        79, "0000:08:00", 1234, time, quote
    )


@pytest.mark.parametrize(
    ("line", "number", "pci", "blame"),
    [
        ("NVRM: Xid (0000:01:00): 13, 0005 00000000", 13, "0000:01:00", "application"),
        ("NVRM: Xid (PCI:0001:3B:00): 119, pid='<unknown>', name=x", 119, "0001:3b:00", "driver"),
        ("NVRM: Xid (PCI:0000:07:00 GPU-I:05 GPU-CI:01): 94, pid=7", 94, "0000:07:00", "hardware"),
        ("NVRM: Xid (PCI:0000:07:00): 45, Ch 00000010", 45, "0000:07:00", "informational"),
        ("NVRM: Xid (PCI:0000:07:00): 999, news", 999, "0000:07:00", "informational"),
        ("NVRM: GPU 0000:0a:00.0: RmInitAdapter failed!", None, "0000:0a:00", "hardware"),
        ("NVRM: RmInitAdapter failed! (0x26:0x65:1106)", None, None, "hardware"),
        ("NVRM: GPU at 0000:02:00.0 has fallen off the bus.", 79, "0000:02:00", "hardware"),
        ("NVRM: GPU 0000:02:00.0: GPU has fallen off the bus.", 79, "0000:02:00", "hardware"),
    ],
)
def test_old_and_new_forms(line, number, pci, blame):
    event = kernel_log.parse(line)
    assert (event.number, event.pci, event.meaning.blame) == (number, pci, blame)


@pytest.mark.parametrize(
    "line",
    [
        "r8169 0000:03:00.0 eth0: RTL8168h/8111h, 00:11:22:33:44:55, XID 541, IRQ 79",
        "nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 12028, Non-fatal",
        "NVRM: GPU at PCI:0000:01:00: GPU-bc0fa0b9-cac2-f507-b715-9bebdb69c71e",
    ],
)
def test_look_alikes_are_no_events(line):
    assert kernel_log.parse(line) is None


def test_addresses_from_sysfs_and_nvml_get_the_spelling_of_the_log():
    spellings = ["0000:3b:00.0", "00000000:3B:00.0", "3b:00.0"]
    assert {kernel_log.pci_address(text) for text in spellings} == {"0000:3b:00"}
