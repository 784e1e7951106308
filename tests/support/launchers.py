"""Real launchers on a private machine. They are unpacked into the cache, and never installed.

None of them gets near a control group, since those are shared by the whole host. The machine's
/sys/fs is an empty folder in memory, and each launcher is told to do without.
"""

import fcntl
import json
import os
import re
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

from . import kernels, libraries
from .libraries import CACHE, write
from .machine import HOME, SYSTEM_LIB, UID, device, mount, sh
from .wheels import once

_PROJECT = Path(__file__).resolve().parents[2]
IMAGE = "/srv/image"
IMAGES_PROGRAMS = ("/usr", sys.prefix, sys.base_prefix, str(_PROJECT))  # bound into it
_PATIENCE = 120
_DEBIAN = {
    "slurm": ("slurmctld", "slurmd", "slurm-client", "munge"),
    "podman": ("podman", "crun", "uidmap"),
    "sudo": ("sudo",),
    "prometheus": ("prometheus",),
}

# Stands for `jupyter lab`: it starts a real kernel, and prints what %gpudoctor says there.
_JUPYTER = f"""#!{sys.executable}
import json, os, sys
sys.path[:0] = {[str(_PROJECT / name) for name in ("tests", "examples")]}
from support import kernels
with kernels.started(os.environ["HOME"], os.environ) as kernel:
    print("report:", json.dumps(kernel.check()), "done.", flush=True)
"""
_PODMAN_SETTINGS = """
[containers]
cgroups = "disabled"
cgroupns = "host"
default_sysctls = []
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
[engine.runtimes]
crun = ["/usr/local/bin/guarded-crun"]
"""
_GUARDED_RUNTIME = f"""#!{sys.executable}
import json, os, sys
if "--bundle" in sys.argv:
    with open(sys.argv[sys.argv.index("--bundle") + 1] + "/config.json") as file:
        mounts = json.load(file)["mounts"]
    assert not any("cgroup" in mount.get("type", "") for mount in mounts), "it would mount a cgroup"
    assert "--cgroup-manager" in sys.argv and "disabled" in sys.argv, "it would make a cgroup"
os.execv("/usr/bin/crun", ["crun", *sys.argv[1:]])
"""


def _output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def from_debian(name):
    """Its packages, with what they need and this system lacks. Call it outside the machine."""

    def download(prefix):
        plan = _output("apt-get", "-s", "install", "--no-install-recommends", *_DEBIAN[name])
        packages = {*_DEBIAN[name], *re.findall(r"(?m)^Inst (\S+) \(", plan)}
        prefix.mkdir()
        _output("apt-get", "-qq", "download", *packages, cwd=prefix)
        for package in prefix.glob("*.deb"):
            sh("dpkg", "-x", package, prefix / "files")
            package.unlink()

    return once(CACHE / "built" / f"debian-{name}", download) / "files"


def apptainer():
    """Gives its folder for PATH."""
    create = ["micromamba", "create", "-qy", "-c", "conda-forge", "apptainer", "-p"]
    return once(CACHE / "built/apptainer", lambda prefix: _output(*create, prefix)) / "bin"


def install(machine, *unpacked):
    """Lay those files over the machine's, and give it a `jupyter` and terminals."""
    assert os.getpid() == 1 and not os.listdir("/sys/fs"), "only for a private machine"
    for folder in unpacked:
        copy = f"tar -cC {folder} . | tar -xC / --keep-directory-symlink --no-overwrite-dir"
        sh("bash", "-o", "pipefail", "-c", copy)
    machine.ldconfig()
    mount("/dev/pts", "-t", "devpts", "-o", "newinstance,ptmxmode=666", "devpts")
    Path("/dev/ptmx").symlink_to("pts/ptmx")
    device("/dev/full", 1, 7)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        Path("/dev", name).symlink_to(f"fd/{number}")
    write("/etc/shadow", "analyst:*:19000:0:99999:7:::\n", "a")
    write("/usr/local/bin/jupyter", _JUPYTER).chmod(0o755)


def shell(machine, *lines, as_root=False, **env):
    """Type these into a shell that has read no rc file. Gives what they print."""

    def run():
        command = ["bash", "-e", "-c", "\n".join(lines)]
        options = {"env": machine.login_env | env, "cwd": HOME, "timeout": _PATIENCE, "input": ""}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    sh("chown", "-R", f"{UID}:{UID}", HOME)
    return run() if as_root else machine.as_user(run)


def report(machine, *lines, **options):
    """From the kernel of the `jupyter` that these lines start."""
    printed = shell(machine, *lines, **options)
    found = re.search(r"report: (\{.*\})", printed)
    assert found, printed
    return kernels.sound(json.loads(found[1]))


def has_the_gpu(found):
    kernels.assert_no_alarm(found)
    assert (len(found["kernel"]["gpus"]), kernels.codes(found)) == (1, []), found["findings"]


def _without_cgroups():
    """Slurm 22.05 insists on a plugin for them. It gets one that does nothing, and no other."""
    plugins = Path(SYSTEM_LIB, "slurm-wlm")
    names = re.findall(r" T (cgroup_p_\w+)", _output("nm", "-D", plugins / "cgroup_v1.so"))
    major, minor, micro = map(int, re.findall(r"\d+", _output("/usr/sbin/slurmd", "-V")))
    for plugin in plugins.glob("*cgroup*"):
        plugin.unlink()
    source = 'const char plugin_name[] = "none", plugin_type[] = "cgroup/none";\n'
    source += f"const unsigned plugin_version = {major << 16 | minor << 8 | micro};\n"
    source += "".join(f"long {name}() {{ return 0; }}\n" for name in names)
    libraries.library(plugins, "cgroup_none.so", source=source)
    write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/none\n")


def start_slurm():
    """One node with one GPU. Its daemons end with the machine."""
    for program in Path("/usr").glob("*bin/s*-wlm"):  # as the packages' scripts would
        program.with_name(program.name.removesuffix("-wlm")).symlink_to(program)
    _without_cgroups()
    with socket.socket() as control:  # SIOCSIFADDR: with 127.0.0.1 alone, Slurm resolves no name
        address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2"))
        fcntl.ioctl(control, 0x8916, address)
    node = socket.gethostname().partition(".")[0]
    settings = f"""
        ClusterName=test
        SlurmctldHost={node}(127.0.0.1)
        SlurmUser=root
        StateSaveLocation=/run/slurm/state
        SlurmdSpoolDir=/run/slurm/spool
        SlurmctldLogFile=/var/log/slurm.log
        SlurmdLogFile=/var/log/slurm.log
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        JobAcctGatherType=jobacct_gather/none
        MpiDefault=none
        KillWait=1
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SchedulerParameters=batch_sched_delay=0,sched_interval=1
        SlurmdParameters=config_overrides
        GresTypes=gpu
        NodeName={node} NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:1
        PartitionName=all Nodes={node} Default=YES
    """
    write("/etc/slurm/slurm.conf", re.sub(r"(?m)^ +", "", settings))
    write("/etc/slurm/gres.conf", "Name=gpu File=/dev/nvidia0\n")
    for folder in ("/run/slurm/state", "/run/slurm/spool", "/run/munge", "/var/log/munge"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    sh("/usr/sbin/mungekey")
    for daemon in (["munged", "--force"], ["slurmctld"], ["slurmd"]):
        subprocess.run(daemon, check=True, env={"PATH": "/usr/sbin:/usr/bin"})
    deadline = time.monotonic() + _PATIENCE / 4
    while _output("sinfo", "-ho", "%t").strip() != "idle":
        assert time.monotonic() < deadline, Path("/var/log/slurm.log").read_text()
        time.sleep(0.2)


def batch(machine, *lines):
    """The report from a job with this script."""
    write(HOME / "job.sh", "".join(f"{line}\n" for line in ("#!/bin/bash", *lines)))
    wait = 'until grep -qs "} done\\.$" out || [ -z "$(squeue -h)" ]; do sleep 0.2; done'
    return report(machine, "rm -f out", "sbatch -o out job.sh", wait, "cat out")


def build_image():
    """A root folder with the machine's /etc as it is now, so build it before the driver."""
    for name in ("bin", "lib", "lib64", "sbin"):
        if Path("/", name).is_symlink():
            Path(IMAGE).mkdir(parents=True, exist_ok=True)
            Path(IMAGE, name).symlink_to(os.readlink(f"/{name}"))
    for name in ("dev", "proc", "sys", "tmp", "run", "var/tmp", HOME.relative_to("/")):
        Path(IMAGE, name).mkdir(parents=True)
    sh("cp", "-a", "/etc", IMAGE)
    for folder in IMAGES_PROGRAMS:
        Path(f"{IMAGE}{folder}").mkdir(parents=True, exist_ok=True)
    # Linux lets a user mount a new /proc only beside a whole one, which the machine's is not.
    mount("/run/whole-proc", "-t", "proc", "proc")


def prepare_podman():
    """Gives what stands for the dots in `podman run ...`, up to the command."""
    write("/usr/local/bin/guarded-crun", _GUARDED_RUNTIME).chmod(0o755)
    write("/etc/containers/containers.conf", _PODMAN_SETTINGS)
    write("/etc/containers/storage.conf", '[storage]\ndriver = "vfs"\n')
    for file in ("/etc/subuid", "/etc/subgid"):  # without them it cannot drop the user's groups
        write(file, "analyst:100000:65536\n")
    sh("chown", "-R", f"{UID}:{UID}", IMAGE)
    Path("/sys/fs/cgroup").mkdir()  # empty, and it stays so
    # The simulated driver reads the machine's /sys, and a fresh one would be the real host's.
    shared = " ".join(f"-v {it}:{it}" for it in ("/sys", HOME, *IMAGES_PROGRAMS))
    apart = "--cgroups=disabled --tmpfs /sys/fs/cgroup --network=none"
    return f"--rm {apart} {shared} -e HOME={HOME} --rootfs {IMAGE}"
