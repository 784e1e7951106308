"""Ways to break a private machine's devices, and to read the answer."""

import ctypes
import os
import shutil
import struct
import subprocess
import time
from pathlib import Path

from . import libraries
from .kernels import errors, said
from .libraries import write
from .machine import SYSTEM_LIB, sh

HUB = {"JUPYTERHUB_USER": "analyst"}
_FAILING_OPEN = """
#define _GNU_SOURCE
#include <errno.h>
#include <fnmatch.h>
#include <sys/syscall.h>
#include <unistd.h>
int open(const char *path, int flags, int mode) {
    if (!fnmatch("/dev/%s", path, 0) && !access("/run/refusing", F_OK)) return errno = %s, -1;
    return syscall(SYS_openat, -100, path, flags, mode);
}
int open64(const char *path, int flags, int mode) { return open(path, flags, mode); }
"""
_DEVICES_CGROUP = "/sys/fs/cgroup/devices"
# The lowest priority marks a member, since children inherit it and anyone can read it.
_CGROUP_OPEN = """
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
static int is_member(int pid) { return getpriority(PRIO_PROCESS, pid) == 19; }
static int is(const char *path, const char *pattern) {
    return !fnmatch(pattern, path, FNM_PATHNAME);
}
int open(const char *path, int flags, ...) {
    __builtin_va_list more;
    __builtin_va_start(more, flags);
    int mode = __builtin_va_arg(more, int);
    __builtin_va_end(more);
    if (is(path, "/dev/nvidia*") && is_member(0)) return errno = EPERM, -1;
    if (is(path, "/proc/self/mountinfo")) path = "/run/cgroup/mountinfo";
    if (is(path, "/proc/*/cgroup"))
        path = is_member(atoi(path + 6)) ? "/run/cgroup/inside" : "/run/cgroup/outside";
    int file = syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (file >= 0 && flags & O_WRONLY && is(path, "/sys/fs/cgroup/devices/job/cgroup.procs"))
        setpriority(PRIO_PROCESS, 0, 19);
    return file;
}
int open64(const char *path, int flags, ...) __attribute__((alias("open")));
"""


def cause(report, code):
    """The one error, which must have this code."""
    assert errors(report) == [code], said(report["findings"])
    assert report["findings"][0]["fix"]["text"]
    return report["findings"][0]


def commands(finding):
    fix = finding["fix"]
    return "\n".join([*fix["commands"], *(fix["lasting"]["commands"] if fix["lasting"] else ())])


def refuse(pattern):
    """Opening these nodes gives EACCES although their modes allow it, as under SELinux."""
    for node in Path("/dev").glob(pattern):
        sh("mount", "--bind", "-o", "nodev", node, node)


def fail_to_open(pattern, errno):
    """A preloaded `open` stands in for a cgroup (EPERM) or a dead card (EIO).

    It acts while /run/refusing exists.
    """
    source = _FAILING_OPEN % (pattern, errno)
    shim = libraries.library("/opt/shim", "libshim.so", source=source)
    write("/etc/ld.so.preload", f"{shim}\n")
    write("/run/refusing", "")


def cgroup_without_gpus():
    """Written files and a preloaded `open` stand in for a group of cgroup v1 that refuses GPUs.

    Gives a command that joins it and runs its arguments. Real groups are shared by the whole host.
    """
    mounts = Path("/proc/self/mountinfo").read_text()
    mounts += f"900 1 0:90 / {_DEVICES_CGROUP} rw - cgroup cgroup rw,devices\n"
    write("/run/cgroup/mountinfo", mounts)
    write("/run/cgroup/outside", "5:devices:/\n")
    write("/run/cgroup/inside", "5:devices:/job\n")
    write(f"{_DEVICES_CGROUP}/devices.list", "a *:* rwm\n")
    write(f"{_DEVICES_CGROUP}/job/devices.list", "c 1:3 rwm\n")
    members = write(f"{_DEVICES_CGROUP}/job/cgroup.procs", "")
    shim = libraries.library("/opt/shim", "libshim.so", source=_CGROUP_OPEN)
    write("/etc/ld.so.preload", f"{shim}\n")
    return ["sh", "-c", f'echo $$ > {members} && exec "$@"', "sh"]


def forbid_memfd_create():
    """A real seccomp filter, on this process and all that it starts."""
    call = {"x86_64": 319, "aarch64": 279}[os.uname().machine]
    load_call, skip_unless, answer, eperm, allow = 0x20, 0x15, 0x06, 0x50001, 0x7FFF0000
    steps = [(load_call, 0, 0, 0), (skip_unless, 0, 1, call), (answer, 0, 0, eperm)]
    steps.append((answer, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    set_seccomp, filter_mode = 22, 2
    assert ctypes.CDLL(None).prctl(set_seccomp, filter_mode, program) == 0


def pretend(path, text):
    """Cover a file of /proc."""
    sh("mount", "--bind", write(f"/run/pretend/{Path(path).name}", text), path)


def remove(pattern, folder="/dev"):
    for path in Path(folder).glob(pattern):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def remove_libcuda(machine):
    remove("libcuda.so*", SYSTEM_LIB)
    machine.ldconfig()


def restrict(group="video", mode=0o660, pattern="nvidia*"):
    for node in Path("/dev").glob(pattern):
        shutil.chown(node, group=group)
        node.chmod(mode)


def bind_card(driver, address="0000:01:00.0"):
    link = Path("/sys/bus/pci/devices", address, "driver")
    link.unlink(missing_ok=True)
    link.symlink_to(f"../../drivers/{driver}")


def docker():
    write("/.dockerenv", "")


def wsl(machine):
    """The simulated driver needs its usual module and nodes here too."""
    machine.module()
    machine.nodes()
    machine.driver_libraries("/usr/lib/wsl/lib")
    os.link("/dev/nvidiactl", "/dev/dxg")
    write("/etc/ld.so.conf.d/zz-wsl.conf", "/usr/lib/wsl/lib\n")
    machine.ldconfig()


def xid(bus, number, pid=4121):
    return f"Xid (PCI:0000:{bus:02x}:00): {number}, pid={pid}, name=train.py, 0000(0000) 00000000"


def failed_adapter(bus):
    return f"GPU 0000:{bus:02x}:00.0: RmInitAdapter failed! (0x23:0xffff:1401)"


def before_boot(days=30):
    return time.clock_gettime(time.CLOCK_BOOTTIME) + days * 24 * 3600


def log(*messages, file="/var/log/syslog", ago=0):
    """Append NVRM lines as rsyslog writes them, and return their time."""
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(time.time() - ago))
    write(file, "".join(f"{stamp} node kernel: NVRM: {text}\n" for text in messages), "a")
    return stamp


def sleeper():
    """It ends with the machine."""
    return subprocess.Popen(["sleep", "600"], close_fds=True).pid
