"""A script that root runs to take on a process's identity and confinement, and start a program.

It imports everything first and reads no file of the user's. Once it has entered their mounts, even
a look-up of a user's name could load their code.
"""

import ctypes
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any

FAILED = 96
_PR_SET_PDEATHSIG, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 1, 24, 38
_PR_CAP_AMBIENT, _CLEAR_ALL = 47, 4
_LIMITS = 16


def _read(folder: int, name: str) -> bytes:
    with open(os.open(name, os.O_RDONLY, dir_fd=folder), "rb") as file:
        return file.read()


def _write(path: str, number: int) -> None:
    with open(os.open(path, os.O_WRONLY), "wb", buffering=0) as file:
        file.write(b"%d" % number)


def _inner(number: int, table: bytes) -> int:
    """An id of the host, as a user namespace knows it."""
    for line in table.splitlines():
        inside, outside, count = map(int, line.split())
        if outside <= number < outside + count:
            return inside + number - outside
    raise OSError(0, "its user has no id in its own namespace")


def _enter(libc: ctypes.CDLL, pid: int, held: dict[str, Any]) -> tuple[int, int]:
    """Join everything that takes root. Gives the uid and the gid to take there."""
    import resource  # Unix only, and before anything is entered

    uid, gid, wanted = held["uid"], held["gid"], dict(held["namespaces"])
    folder = os.open(f"/proc/{pid}", os.O_PATH)  # it stays this process's, if the pid is reused
    doors = [os.open(f"ns/{name}", os.O_RDONLY, dir_fd=folder) for name in wanted]
    root = os.open("root", os.O_PATH, dir_fd=folder)
    if [os.readlink(f"/proc/self/fd/{door}") for door in doors] != list(wanted.values()):
        raise OSError(0, "it changed during the check")
    if "user" in wanted:
        uid, gid = _inner(uid, _read(folder, "uid_map")), _inner(gid, _read(folder, "gid_map"))
    limits = _read(folder, "limits").splitlines()[1 : 1 + _LIMITS]
    with suppress(OSError):
        _write("/proc/self/oom_score_adj", 1000)  # if memory runs out, the check goes first
    for group in held["cgroups"]:
        _write(f"{group}/cgroup.procs", os.getpid())
    os.setgroups(held["groups"])
    for number, line in enumerate(limits):
        soft, hard = (-1 if word == b"unlimited" else int(word) for word in line[26:].split()[:2])
        with suppress(ValueError):  # higher than ours
            resource.setrlimit(number, (soft, hard))
    for door in doors:
        if libc.setns(door, 0):
            raise OSError(0, os.strerror(ctypes.get_errno()))
    if "mnt" in wanted or held["root"] != "/":
        os.fchdir(root)
        os.chroot(".")
    os.chdir("/")
    for descriptor in (folder, root, *doors):
        os.close(descriptor)
    return uid, gid


def _wait_for(child: int) -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: os.kill(child, number))
    os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) & 0xFF)


def become(pid: int, held: dict[str, Any], argv: list[str], env: dict[str, str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def prctl(option: int, value: int) -> None:
        libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))

    uid, gid = _enter(libc, pid, held)
    for capability in range(64):
        if not held["capabilities"] >> capability & 1:
            prctl(_PR_CAPBSET_DROP, capability)
    prctl(_PR_CAP_AMBIENT, _CLEAR_ALL)
    if held["no_new_privileges"]:
        prctl(_PR_SET_NO_NEW_PRIVS, 1)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if "pid" in dict(held["namespaces"]):  # only children get into that one
        if child := os.fork():
            _wait_for(child)
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    try:
        os.execve(argv[0], argv, env)
    except OSError:
        os._exit(127)


if __name__ == "__main__":
    try:
        become(*json.loads(sys.argv[1]))
    except OSError as error:
        os.write(2, f"{error.strerror}".encode())
        os._exit(FAILED)
