"""The driver's library is a stand-in, or of another release than its kernel module."""

import os
import re
from collections.abc import Iterator

from ...model import assess, phrases
from ...model.assess import MONITOR_FAILS, NO_GPU_LISTED, Subject, Symptom
from ...model.case import Case, Cure
from ...model.changes import Change
from ...model.codes import Code
from ...model.facts import Library
from ...model.remedy import Command, Remedy, by_admin
from ...model.report import Finding, Row
from ...probe.loaders import names
from ...probe.vendors import nvidia
from ...probe.vendors.vendor import Status
from ...remedies import advice, launchers, origins
from .. import rule
from . import machine


@rule(Code.DRIVER_STUB)
def driver_stub(case: Case) -> Iterator[Finding]:
    for subject in case.subjects:
        for name, symptom in ((nvidia.DRIVER, NO_GPU_LISTED), (nvidia.NVML, MONITOR_FAILS)):
            library = subject.library(name)
            says_so = name == nvidia.DRIVER and _status(case, subject) is Status.STUB
            if library and (library["stub"] or says_so) and symptom in subject.symptoms:
                yield _stub(case, subject, library, symptom, says_so)


def _status(case: Case, subject: Subject) -> Status | None:
    return case.vendor.status(subject.compute["code"]) if subject.compute else None


def _stub(case: Case, subject: Subject, stub: Library, symptom: Symptom, says_so: bool) -> Finding:
    name, cure, there = stub["name"], case.cure_for(frozenset({symptom})), case.in_shell(subject)
    variable, entry = origins.entry_behind(stub)
    origin, _ = origins.of_copy(case, stub, "puts the stand-in first")
    evidence = [f"{stub['real_path']} is a stub: it exists only for compiling, and reaches no GPU."]
    if says_so and subject.compute:
        evidence.append(phrases.driver_answer(case.vendor, subject.compute))
    fix = by_admin(f"Have an admin remove {stub['path']}, then run:", [Command.LDCONFIG])
    if stub["rule"] == "cache" and names.is_stub(stub["path"] or ""):
        evidence.append(f"/etc/ld.so.conf covers {entry}, so every program gets the stand-in.")
        text = "Have an admin delete the line that the first command finds, then run the second:"
        fix = by_admin(text, [Command.FIND_STUBS, Command.LDCONFIG])
    if cure and stub["rule"] in ("cache", "default"):
        fix = advice.fix(case, cure.changes)._replace(lasting=fix)
    elif cure or stub["rule"] == variable:
        fix = advice.for_cure(case, cure, [Change("remove", variable, entry)])
    evidence += [] if origin else origins.inherited_from(case, variable, entry)
    cells = [phrases.library_state(it.library(name)) for it in (subject, there) if it]
    title = f"the kernel loads a stand-in for {name}, not NVIDIA's driver"
    evidence += advice.unproven(case)
    explains, rows = frozenset({symptom, MONITOR_FAILS}), [Row.comparing(name, cells)]
    return Finding(title, evidence, explains, rows=rows, origin=origin, cure=cure, fix=fix)


_WINDOWS_LIBRARIES = "/usr/lib/wsl/"


@rule(Code.DRIVER_VERSION_MISMATCH)
def driver_version_mismatch(case: Case) -> Iterator[Finding]:
    for subject in case.subjects:
        driver = subject.library(nvidia.DRIVER)
        if NO_GPU_LISTED in subject.symptoms and driver and _is_mismatched(case, subject, driver):
            yield _finding(case, subject, driver)
            return
    nvml = next(iter(case.kernel["monitor_libraries"] or ()), None)
    if nvml and machine.nvml_status(case) is Status.MISMATCH:
        needy = next((s for s in case.subjects if MONITOR_FAILS in s.symptoms), case.lead)
        yield _finding(case, needy, nvml)


def _version(library: Library) -> str | None:
    """From its file's name, such as libcuda.so.580.95.05."""
    version = names.version(library["real_path"] or "")
    return version if re.fullmatch(r"\d{3,}(\.\d+)+", version) else None


def _is_stray_in_wsl(case: Case, library: Library) -> bool:
    host = case.kernel["host"]
    in_wsl = host and host["kind"] == "wsl2" and host["windows_driver"]
    return bool(in_wsl) and not (library["real_path"] or "").startswith(_WINDOWS_LIBRARIES)


def _replacement(cure: Cure | None, subject: Subject, library: Library) -> Library | None:
    """The other copy that the cure brought in."""
    after = assess.subject_named(cure.after, subject.name) if cure else None
    other = after.library(library["name"]) if after else None
    return other if other and other["real_path"] != library["real_path"] else None


def _is_mismatched(case: Case, subject: Subject, driver: Library) -> bool:
    cure = case.cure_for(frozenset({NO_GPU_LISTED}))
    if driver["stub"] or (cure and not cure.changes):  # then only the running kernel has it
        return False
    if _status(case, subject) in machine.MISMATCHES:
        return True
    if cure:
        return _replacement(cure, subject, driver) is not None
    # Older libraries have no code of their own for it.
    differs = _version(driver) != case.module_version and not case.gpu_within_reach
    by_nvml = machine.nvml_status(case) is Status.MISMATCH
    return differs and (by_nvml or (_is_stray_in_wsl(case, driver) and bool(_version(driver))))


def _finding(case: Case, subject: Subject, library: Library) -> Finding:
    name, is_driver = library["name"], library["name"] == nvidia.DRIVER
    cure = case.cure_for(frozenset({NO_GPU_LISTED if is_driver else MONITOR_FAILS}))
    version, module = _version(library), case.module_version
    ours = f"{name} {version}" if version else name
    title = f"the library {ours} does not match the loaded driver" + (
        f", {module}" if module else ""
    )
    evidence = [f"The kernel loads {library['real_path']}.", *machine.answers(case)]
    if _is_stray_in_wsl(case, library):
        title = f"a Linux driver's {name} hides the one that Windows provides"
    elif nvidia.is_compat(library["real_path"] or ""):
        evidence.append(
            "A copy from the cuda-compat package works only on data-centre cards."
            if _status(case, subject) is Status.COMPAT_REFUSED
            else "A copy from the cuda-compat package works only with a driver that is older than "
            "the copy."
        )
    if not is_driver and subject.gpus:
        evidence.append(
            "CUDA still works in this kernel, but nvidia-smi and other monitoring tools do not."
        )

    origin, inherited = origins.of_copy(case, library, "puts that copy first")
    evidence += inherited
    fix = at_the_source = _at_the_source(case, library)
    if cure:
        fix = advice.fix(case, cure.changes)
        if not any(change.action == "remove" for change in cure.changes):
            fix = fix._replace(lasting=at_the_source)
        if better := _replacement(cure, subject, library):
            evidence.append(f"{better['real_path']} works.")
    there = case.in_shell(subject)
    cells = [phrases.library_state(it) for it in (library, there and there.library(name)) if it]
    of_cuda = machine.deep_symptoms(case) | {NO_GPU_LISTED} if is_driver else frozenset()
    rows = [Row(name, cells, True)] if len(set(cells)) > 1 else []
    explains = of_cuda | {MONITOR_FAILS}
    return Finding(title, evidence, explains, rows=rows, origin=origin, cure=cure, fix=fix)


def _at_the_source(case: Case, library: Library) -> Remedy:
    path, version, module = library["real_path"] or "", _version(library), case.module_version
    owner = [Command.FIND_PACKAGE(path=path)]
    if _is_stray_in_wsl(case, library):
        return Remedy(
            "Remove the Linux driver's packages from WSL. This command names one of them:", owner
        )
    if nvidia.is_condas_compat(path):  # its package puts it on no path, so someone else has
        return Remedy(
            f"Take {os.path.dirname(path)} out of the line that puts it on the library path, or "
            "remove the cuda-compat package from that conda environment. If the framework needs a "
            "CUDA that new, upgrade the machine's driver."
        )
    if nvidia.is_compat(path):
        return Remedy(
            "Remove the cuda-compat package, or take its folder out of /etc/ld.so.conf.d and run "
            "`ldconfig`. If the framework needs a CUDA that new, upgrade the machine's driver."
        )
    if case.target.container in launchers.SANDBOXES:
        return launchers.driver_for_sandbox(case.target, module)
    if case.target.container:
        return by_admin(
            "Create a new container, so that it gets the host's libraries, and keep driver "
            "packages out of its image. If nvidia-smi fails on the host too, reboot the host. If "
            "the GPUs are passed in through CDI, first run this on the host:",
            [Command.GENERATE_CDI],
        )
    if version and module and names.numbers(version) < names.numbers(module):
        return by_admin(
            "If the driver was just downgraded, reboot. Otherwise have an admin remove the older "
            f"library, and install the libraries of driver {module}. This command names the older "
            "library's package:",
            owner,
        )
    return by_admin(
        "Have an admin reboot the machine, since the driver was upgraded while its old module "
        "stayed loaded. If that does not help, the old module is still in the boot image "
        "(initramfs), or the new one was not built.",
        [Command.REBOOT],
    )
