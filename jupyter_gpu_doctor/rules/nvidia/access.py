"""The driver has GPUs, and this process cannot see or open their device nodes."""

from collections.abc import Iterator, Sequence

from ...model.assess import barring
from ...model.case import Case
from ...model.codes import Code
from ...model.facts import Access, Host, Node
from ...model.remedy import Command, Remedy, by_admin
from ...model.report import Finding
from ...model.text import count, listed
from ...probe import vendors
from ...probe.vendors.vendor import Status
from ...remedies import launchers
from .. import rule
from ..device_nodes import (
    CLOSED_TO_THE_KERNEL,
    closed_by_the_mode,
    despite_the_mode,
    open_error,
    paths,
    refused,
)
from . import machine

_CREATE_NODES = by_admin(
    "Have an admin create the device files. To have that done at every boot, enable "
    "nvidia-persistenced.",
    [Command.CREATE_NODES],
)


@rule(Code.DEVICES_HIDDEN)
def devices_hidden(case: Case) -> Iterator[Finding]:
    host = machine.without_gpu(case)
    if not host or machine.has_all_nodes(host) or machine.nvml_gpus(case):
        return
    cards = len(host["adapters"]) or sum(c["driver"] == "nvidia" for c in host["cards"] or ())
    if not cards:
        return
    missing = "nvidiactl" if machine.has_gpu_node(host) else "device file for any of them"
    evidence = [f"The driver has {count(cards, 'GPU')}, and the kernel's /dev has no {missing}."]
    there = case.shell["host"] if case.shell and case.witness and not case.witness.live else None
    seen_outside = there and there["adapters"] == host["adapters"] and machine.has_all_nodes(there)
    access = host["access"]
    if machine.is_bound_by_apptainer(case):
        title = "the host had no device files for the GPUs when this container started"
        evidence.append(
            "--nv was given, but inside a container the driver cannot create the device files."
        )
        fix = Remedy(
            "Run this on the host, then start the container again. The commands need no root:",
            [Command.CREATE_NODES_AS_USER],
        )
    elif access and access["dev_filesystem"] == "devtmpfs" and not seen_outside:
        title, fix = "the GPUs' device files were never created", _CREATE_NODES
        evidence += why_not_on_demand(access)
    else:
        title = "the GPUs' device files are hidden from the kernel"
        fix = launchers.show_devices(case.target)
        if seen_outside:
            evidence.append(
                "The snapshot has the device files, so the kernel has a /dev of its own."
            )
        else:
            evidence.append(
                "The kernel has a private /dev, and so does any terminal that is opened in Jupyter."
            )
            fix = fix._replace(
                lasting=_CREATE_NODES.after("If /dev/nvidia0 is missing over SSH too,")
            )
    yield Finding(title, evidence, machine.consequences(case), fix=fix)


def why_not_on_demand(access: Access | None) -> list[str]:
    """On first use, the driver's libraries run a setuid helper that loads and creates things."""
    if access and not access["has_modprobe_helper"]:
        return [
            "nvidia-modprobe, which would set this up when a GPU is first used, is not installed."
        ]
    if access and access["no_new_privileges"]:
        return [
            "The kernel runs with NoNewPrivileges, so nvidia-modprobe cannot set this up when a "
            "GPU is first used."
        ]
    return []


@rule(Code.DEVICE_PERMISSION)
def device_permission(case: Case) -> Iterator[Finding]:
    host = case.kernel["host"]
    if not host or not (access := host["access"]):
        return
    explains = machine.consequences(case)
    if CLOSED_TO_THE_KERNEL in case.symptoms:
        closed = [node["name"] for node in host["nodes"] if not node["allowed_to_kernel"]]
        nodes = barring(host["nodes"], closed)
    elif machine.lacks_gpu(case):
        shut = refused(host)
        nodes = [n for n in shut if not n["allowed"] and access["errors"][n["name"]] == "EACCES"]
    else:
        return
    if nodes:
        to_open = _to_open_to_a_group(nodes[-1])
        yield closed_by_the_mode(case, access, nodes, explains, machine.answers(case), to_open)


def _to_open_to_a_group(node: Node) -> Remedy:
    name = node["name"]
    if name == "nvidiactl" or vendors.is_card_node(name):  # the driver resets their modes
        return by_admin(
            "Have an admin open the device files to a group of GPU users. This line goes in a "
            "file under /etc/modprobe.d, with the group's number for NUMBER, and takes a reboot:",
            [Command.NODES_FOR_A_GROUP],
        )
    return by_admin(
        "Have an admin add you to the group video, put this in a file under /etc/udev/rules.d, "
        "and reboot:",
        [Command.NODES_FOR_VIDEO],
    )


_UNCONFINED = ("unconfined_t", "spc_t")
_NEW_BOOLEAN, _OLD_BOOLEAN = "container_use_xserver_devices", "container_use_devices"


def _is_selinux(host: Host, nodes: Sequence[Node]) -> bool:
    if not host["access"] or any(open_error(host, n["name"]) != "EACCES" for n in nodes):
        return False
    selinux = host["access"]["selinux"]
    if selinux["enforcing"] is None:  # a container is not shown the switch, only its own label
        return (selinux["domain"] or "").startswith("container_")
    return selinux["enforcing"] and selinux["domain"] not in _UNCONFINED


@rule(Code.SELINUX_DENIED)
def selinux_denied(case: Case) -> Iterator[Finding]:
    host = machine.without_gpu(case)
    nodes = despite_the_mode(host) if host else []
    if not host or not host["access"] or not nodes or not _is_selinux(host, nodes):
        return
    selinux = host["access"]["selinux"]
    domain = f"The kernel runs in SELinux's domain {selinux['domain']}."
    evidence = [
        f"Opening {paths(nodes)} gives 'permission denied', although the file permissions allow "
        "access.",
        domain if selinux["domain"] else "SELinux is enforcing.",
    ]
    booleans = selinux["booleans"]
    boolean = _OLD_BOOLEAN if list(booleans) == [_OLD_BOOLEAN] else _NEW_BOOLEAN
    contained = case.target.container or (selinux["domain"] or "").startswith("container_")
    if contained and not booleans.get(boolean):
        older = (
            "" if booleans else f" (on a policy from before May 2024, the switch is {_OLD_BOOLEAN})"
        )
        fix = by_admin(
            f"Have an admin run this on the host, to let containers use the GPU{older}:",
            [Command.SET_SELINUX_BOOLEAN(boolean=boolean)],
        )
    else:
        evidence += [f"{boolean} is on already."] if contained else []
        fix = by_admin(
            "Have an admin restore the SELinux labels of the device files. If that is not enough, "
            "the second command shows what was denied, so that the admin can allow just that:",
            [Command.RESTORE_LABELS, Command.NVIDIA_DENIALS],
        )
    title = "SELinux, the system's security policy, keeps the kernel from the GPU"
    yield Finding(title, evidence + machine.answers(case), machine.consequences(case), fix=fix)


@rule(Code.DEVICE_ACCESS_REVOKED)
def device_access_revoked(case: Case) -> Iterator[Finding]:
    host = case.kernel["host"]
    if not host or not host["access"]:
        return
    nodes = despite_the_mode(host)
    if not nodes:
        yield from _sandboxed(case, host["access"])
    if not nodes or _is_selinux(host, nodes):
        return
    by_cgroup = open_error(host, nodes[0]["name"]) == "EPERM"
    error = "'operation not permitted'" if by_cgroup else "'permission denied'"
    evidence = [
        f"Opening {paths(nodes)} gives {error}, although the file permissions allow access."
    ]
    fix = _to_regain(case, host)
    if by_cgroup:
        evidence.append(
            "That error comes from a cgroup, which limits the devices of a container, job or "
            "service."
        )
    elif profile := host["access"]["apparmor"]:
        evidence.append(f"The kernel is confined by AppArmor's profile {profile}.")
        if not case.target.container:
            fix = Remedy(
                "Start Jupyter outside the AppArmor profile, or have the profile allow "
                "/dev/nvidia* rw."
            )
    else:
        evidence.append("A security policy, or a mount with nodev, can do that.")
    if machine.lacks_gpu(case):
        title, explains = (
            "the system does not let the kernel open the GPUs",
            machine.consequences(case),
        )
    elif case.lead.gpus:
        title = "this kernel still has its GPU, but a new kernel would be refused"
        explains = case.symptoms & machine.consequences(case)
    else:
        return
    yield Finding(title, evidence + machine.answers(case), explains, fix=fix)


def _sandboxed(case: Case, access: Access) -> Iterator[Finding]:
    """The nodes open, and a system call that CUDA makes on its way is refused."""
    calls, profile = access["blocked_calls"], access["apparmor"]
    if not machine.lacks_gpu(case) or machine.cuda_status(case) is not Status.SYSTEM_CALL_FAILED:
        return
    if calls:
        evidence = f"A filter on system calls (seccomp) refuses {listed(calls)}, which CUDA needs."
        text = f"Have the seccomp profile, or the unit's SystemCallFilter, allow {listed(calls)}."
    elif profile and not case.target.container:  # every container has one, and CUDA works there
        evidence = f"The kernel is confined by AppArmor's profile {profile}."
        text = (
            "Start Jupyter outside the AppArmor profile, or have the admin allow what AppArmor's "
            "log shows as denied."
        )
    else:
        return
    title, fix = "a sandbox keeps CUDA from starting", Remedy(text) if calls else by_admin(text)
    yield Finding(title, [evidence, *machine.answers(case)], machine.consequences(case), fix=fix)


def _to_regain(case: Case, host: Host) -> Remedy:
    target = case.target
    if target.scheduler:
        return by_admin(
            f"Tell the admin that {target.scheduler} does not let the job open its own GPUs."
        )
    if target.container == "LXC":
        majors = sorted({node["major"] for node in host["nodes"] if node["major"]})
        return Remedy(
            "On the host, add this to the container's configuration, and restart the container:",
            [Command.LXC_ALLOW_DEVICE(major=major) for major in majors],
        )
    if target.container in launchers.SANDBOXES:
        return launchers.gpu_for_container(target)
    if target.container and target.container not in launchers.AS_THE_USER:
        what = launchers.CONTAINERS[target.container].noun
        return Remedy(
            "Stop your server and start it again."
            if launchers.spawner_of(target)
            else f"Restart the {what}. Restarting the kernel is not enough.",
            lasting=by_admin(
                "If the GPU never worked here, the host's "
                "/etc/nvidia-container-runtime/config.toml may have no-cgroups on, which is for "
                "rootless containers only. If the GPU worked at first, a reload of the host's "
                "systemd took it away. To prevent that, pass the GPUs in through CDI, or run this "
                "on the host at each boot:",
                [Command.CREATE_DEVICE_LINKS],
            ),
        )
    return launchers.allow_devices(target, machine.node_names(host)) or by_admin(
        "Show the admin what these commands print:", [Command.CONFINEMENT]
    )
