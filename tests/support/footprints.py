"""What a kernel holds, seen from outside it."""

import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

_STATE = """print((lambda os, signal, sys: (
    sorted(os.environ.items()),
    sorted(name for name in globals() if not name.startswith("_")),
    os.getcwd(), sys.path, sys.meta_path, [signal.getsignal(n) for n in (14, 15, 17)],
))(*map(__import__, ("os", "signal", "sys"))))"""


def footprint(kernel):
    process = Path(f"/proc/{kernel.pid}")
    state, files, children = kernel.run(_STATE), [], []
    for link in (process / "fd").iterdir():
        with suppress(OSError):
            files.append(os.readlink(link))
    # The clients' channels connect in their own time.
    rows = map(str.split, (process / "net/unix").read_text(errors="replace").splitlines())
    channels = {f"socket:[{row[6]}]" for row in rows if row[-1].startswith("@test-")}
    files = [name for name in files if name not in channels]
    threads = list((process / "task").iterdir())
    for thread in threads:
        with suppress(OSError):
            children += (thread / "children").read_text().split()  # zombies too
    return {
        "state": state,
        "files": sorted(name for name in files if ".ipython" not in name),  # history comes and goes
        "threads": len(threads),
        "children": children,
        "driver": "libcuda" in (process / "maps").read_text(),
    }


def settled(look, expected):
    """What `look` gives, once that is `expected` or patience has run out."""
    for _ in range(200):
        if (found := look()) == expected:
            break
        time.sleep(0.05)
    return found


def processes_of(home):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(f"HOME={home}") in (process / "environ").read_bytes().split(b"\0"):
                found.append(int(process.name))
    return sorted(found)


def resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")
