"""The machine has no card, or no module that drives it."""

from collections.abc import Iterator

from ...logs import kernel_log
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Boot, Host
from ...model.remedy import Command, Remedy, by_admin
from ...model.report import Finding, Origin
from ...model.text import count, listed
from ...remedies import launchers
from .. import rule
from . import faults, machine

_NO_LINUX_DRIVER = "Never install a Linux driver inside WSL."
_OTHER_OWNERS = ("nouveau", "nova", "NovaCore", "vfio-pci", "pci-stub")


@rule(Code.NO_GPU_HARDWARE)
def no_gpu_hardware(case: Case) -> Iterator[Finding]:
    host = case.kernel["host"]
    if not host or not machine.DRIVER_SYMPTOMS & case.symptoms or case.gpu_within_reach:
        return
    if host["cards"] or host["adapters"] or host["kind"] == "jetson":
        return
    if host["module_version"] and (host["kind"] != "plain" or case.target.container):
        return
    if machine.has_gpu_node(host) or machine.module_answers(case) or faults.card_failures(case):
        return
    if host["kind"] in ("wsl1", "wsl2"):
        yield _wsl_without_gpu(case, host)
        return
    if host["cards"] is None and not launchers.gpu_on_hosted(case.target):
        return
    evidence = ["No NVIDIA card is on the PCI bus, and /dev has no device file for one."]
    if others := host["other_vendors"]:
        evidence.append(f"The machine has graphics by {listed(others)}, which CUDA cannot use.")
    if case.target.container:
        evidence.append(
            "The container's host has no NVIDIA card either, so starting the container with other "
            "options cannot help."
        )
    yield Finding(
        "this machine has no NVIDIA GPU",
        evidence,
        case.symptoms | machine.DRIVER_SYMPTOMS,
        fix=launchers.gpu_on_hosted(case.target)
        or Remedy(
            "Run Jupyter on a machine that has an NVIDIA GPU, such as a cluster's GPU node or a "
            "cloud's GPU runtime. These commands show where this kernel runs, and which cards are "
            "there:",
            [Command.HOSTNAME, Command.LIST_CARDS],
        ),
    )


def _wsl_without_gpu(case: Case, host: Host) -> Finding:
    if host["kind"] == "wsl1":
        title, evidence = "this is WSL 1, which has no GPU", "Windows gives a GPU only to WSL 2."
        commands = [Command.WSL_VERSION_2]
    else:
        title, evidence = (
            "Windows gives this WSL machine no GPU",
            "There is no /dev/dxg, the device through which WSL reaches the GPU.",
        )
        commands = [Command.WSL_UPDATE, Command.WSL_SHUTDOWN]
    fix = Remedy(f"{_NO_LINUX_DRIVER} In Windows, run:", commands)
    return Finding(title, [evidence], machine.consequences(case), fix=fix)


@rule(Code.DRIVER_NOT_LOADED)
def driver_not_loaded(case: Case) -> Iterator[Finding]:
    host = machine.without_gpu(case)
    if not host or machine.module_answers(case):
        return
    if host["kind"] == "wsl2":
        if not host["windows_driver"] and not case.target.container:
            yield Finding(
                "Windows gives WSL no NVIDIA driver",
                [
                    "/usr/lib/wsl/lib has no libcuda.so.1, so Windows has no NVIDIA driver, or "
                    "one that is too old."
                ],
                machine.consequences(case),
                fix=Remedy(
                    f"{_NO_LINUX_DRIVER} Install NVIDIA's driver in Windows, and run there:",
                    [Command.WSL_SHUTDOWN],
                ),
            )
        return
    cards, loaded = host["cards"] or [], host["module_version"]
    bound = any(card["driver"] == "nvidia" for card in cards)
    taken = [card["driver"] or "" for card in cards if card["driver"] in _OTHER_OWNERS]
    if not cards or (loaded and (bound or (host["adapters"] and len(taken) < len(cards)))):
        return
    addresses = listed((card["address"] for card in cards), 3)
    evidence = [f"The PCI bus has {count(len(cards), 'NVIDIA card')}: {addresses}."]
    evidence += machine.answers(case)
    reasons = list(_reasons(case, host, taken))
    fix = by_admin(*reasons[0][1:])
    if case.target.container:
        fix = fix.after("The driver belongs on the container's host, so do this there.")
    yield Finding(
        "NVIDIA's driver is loaded, but is not driving any card"
        if loaded
        else "NVIDIA's driver is not loaded",
        evidence + [reason for reason, _, _ in reasons if reason],
        machine.consequences(case),
        origin=_blocking_line(host["boot"]),
        fix=fix,
    )


def _blocking_line(boot: Boot | None) -> Origin | None:
    for place in boot["blocked_by"] if boot else ():
        file, _, line = place.rpartition(":")
        if file:
            return Origin(file, int(line), "keeps the driver's module from loading")
    return None


def _reasons(case: Case, host: Host, taken: list[str]) -> Iterator[tuple[str, str, list[Command]]]:
    """Each with what an admin does about it, the most telling first. There is always one."""
    boot, for_a_guest = host["boot"], {"vfio-pci", "pci-stub"} & set(taken)
    if for_a_guest:
        why = f"The card is bound to {listed(taken)}, which reserves it for a virtual machine."
        yield why, "Run Jupyter in that virtual machine, or have the admin release the card.", []
    if complaint := kernel_log.complaint(host):
        yield complaint.evidence, complaint.remedy, []
    if boot and boot["blocked_by"]:
        text = (
            "Have an admin remove the setting that blocks the driver, and reboot. On a laptop, "
            "`prime-select` or another switch between GPUs may have written that setting."
        )
        yield f"The driver's module is blocked by {listed(boot['blocked_by'])}.", text, []
    built = boot["built_for"] if boot else None
    if boot and built and boot["release"] not in built:
        why = (
            f"The driver's module is built for Linux {listed(built, 2)}, but {boot['release']} is "
            "running."
        )
        text = (
            "Have an admin install this Linux kernel's headers, then rebuild and load the "
            "driver's module:"
        )
        yield why, text, [Command.BUILD_MODULE, Command.LOAD_MODULE]
    unsigned = any("unsigned module" in line for line in kernel_log.lines_of_this_boot(host))
    if unsigned or (boot and boot["secure_boot"]):
        refusal = ", and Linux's kernel log shows that one was refused" if unsigned else ""
        yield (
            f"Secure Boot is on, which lets only signed modules load{refusal}.",
            "Have an admin run the command below. If it says that the key was rejected, the admin "
            "installs the distribution's signed modules, or enrols the module's key with `mokutil "
            "--import` and reboots.",
            [Command.LOAD_MODULE],
        )
    if taken and not for_a_guest:
        why = f"The card is driven by {listed(taken)}, with which CUDA does not work."
        yield why, f"Have an admin install NVIDIA's driver, blacklist {taken[0]}, and reboot.", []
    libraries = (case.kernel["compute_libraries"] or []) + (case.kernel["monitor_libraries"] or [])
    installed = any(library["path"] and not library["stub"] for library in libraries)
    if not installed and not built and not host["module_version"]:
        text = (
            "Have an admin install NVIDIA's driver with the system's package manager, and reboot."
        )
        why = (
            "The driver's libraries were not found either, so the driver seems not to be installed."
        )
        yield why, text, []
    yield (
        "No installed Linux kernel has an nvidia module." if built == [] else "",
        "Have an admin load the driver's module with the first command. If that fails, the second "
        "command says why. After an update of Linux, the module may first need rebuilding with "
        "`sudo dkms autoinstall`.",
        [Command.LOAD_MODULE, Command.KERNEL_LOG],
    )
