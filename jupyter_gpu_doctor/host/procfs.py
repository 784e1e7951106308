"""What Linux's /proc tells of a process. Reading it disturbs nothing."""

import os

from ..model.target import Process
from ..probe.runtime import files, workers


def can_be_read() -> bool:
    return os.path.isdir("/proc/self")


def text(pid: int, name: str) -> str:
    return os.fsdecode(files.content(f"/proc/{pid}/{name}", 32 << 20) or b"")


def link(pid: int, name: str) -> str | None:
    return files.link(f"/proc/{pid}/{name}")


def status(pid: int) -> dict[str, str]:
    return files.fields(f"/proc/{pid}/status")


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def owner(pid: int) -> int | None:
    uids = status(pid).get("Uid")
    return int(uids.split()[1]) if uids else None


def started(pid: int) -> int:
    """In ticks since the boot."""
    return int("".join(text(pid, "stat").rpartition(")")[2].split()[19:20]) or 0)


def open_files(pid: int) -> list[str]:
    return [link(pid, f"fd/{name}") or "" for name in files.names_in(f"/proc/{pid}/fd")]


def read(pid: int) -> Process | None:
    """None where there is no such living process."""
    fields = status(pid)
    if fields.get("State", "Z")[0] in "ZX":
        return None
    pairs = (word.partition("=") for word in files.words(f"/proc/{pid}/environ"))
    env = {name: value for name, equals, value in reversed(list(pairs)) if name and equals}
    argv = files.words(f"/proc/{pid}/cmdline")
    uid = int(fields["Uid"].split()[1])
    return Process(pid, fields["Name"], argv, env or None, int(fields["PPid"]), uid)


def environment_is_intact(pid: int) -> bool:
    """A process that renames itself, as with setproctitle, writes over its first environment."""
    data = files.content(f"/proc/{pid}/environ", 32 << 20)
    return data is not None and all(b"=" in word for word in data.split(b"\0")[:-1])


def mapped_libraries(pid: int) -> list[str]:
    """Without those that have been deleted or replaced since."""
    lines = text(pid, "maps").split("\n")
    paths = (line[line.index("/") :] for line in lines if ".so" in line and "/" in line)
    return [path for path in dict.fromkeys(paths) if not path.endswith(" (deleted)")]


def descendants(pid: int) -> list[int]:
    """The nearest first."""
    return list(workers.descendants(pid))
