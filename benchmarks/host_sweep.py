"""Times `kernels` on real kernels of three kinds, on a private machine. Needs root.

Usage: python benchmarks/host_sweep.py [--beside PYTHON] [--runs N] [KERNELS/USERS ...]
"""

import argparse
import compileall
import functools
import json
import resource
import statistics
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import harness
from support.machine import run_on_machine
from support.sweeps import ROOT_ENV, User, rows

DRIVER = "/opt/driver/lib"
KINDS = [
    ({"LD_LIBRARY_PATH": DRIVER}, ("ok",)),
    ({"LD_LIBRARY_PATH": DRIVER, "CUDA_VISIBLE_DEVICES": ""}, ("broken", "devices-masked")),
    ({}, ("broken", "library-not-on-path")),
]


def sweep(python, expected):
    """Seconds on the clock, and of the processors."""
    command = [python, "-m", "jupyter_gpu_doctor", "kernels", "--json", "--timeout=120"]
    run = functools.partial(subprocess.run, command, env=ROOT_ENV, cwd="/", capture_output=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, done = harness.timed(run)
    found = Counter(row[1:] for row in rows(json.loads(done.stdout)))
    assert found == expected, found
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(machine, kernel_count, user_count, pythons, runs):
    """For each Python, the medians. They take turns, and warm up on the first kernel."""
    machine.gpus(folder=DRIVER)
    compileall.compile_dir(harness.THIS_DOCTOR.package, quiet=1)  # as pip would
    users = [User(f"user{number}", 2000 + number) for number in range(user_count)]
    for user in users:
        # Not a doctor's own Python, to which that doctor would send its probe more cheaply.
        user.python = Path(sys.executable).with_name(f"python3.{sys.version_info.minor}")
        user.bashrc(f"export LD_LIBRARY_PATH={DRIVER}")
    expected = Counter()
    with ExitStack() as stack:
        for number in range(kernel_count):
            user, (env, row) = users[number // len(KINDS) % user_count], KINDS[number % len(KINDS)]
            user.kernelspec(env)
            stack.enter_context(user.kernel()).client.stop_channels()
            expected[row] += 1
            for python in () if number else pythons:
                sweep(python, expected)
        for user in users:
            user.kernelspec()  # with the folder left in it, a restart would cure the third kind
        rounds = [[sweep(python, expected) for python in pythons] for _ in range(runs)]
    turns = zip(*rounds, strict=True)
    return [[*map(statistics.median, zip(*own, strict=True))] for own in turns]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sizes", nargs="*", default=["30/10"], metavar="KERNELS/USERS")
    parser.add_argument("--beside", metavar="PYTHON", help="another installation of the doctor")
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    pythons = [sys.executable, *filter(None, [given.beside])]
    prefixes = [Path(python).absolute().parents[1] for python in pythons]
    for size in given.sizes:
        kernels, users = map(int, size.split("/"))
        work = functools.partial(
            measure, kernel_count=kernels, user_count=users, pythons=pythons, runs=given.runs
        )
        (wall, cpu), *others = run_on_machine(work, prefixes)
        print(f"{kernels} kernels of {users} users: {wall:.2f} s, {cpu:.2f} s of CPU")
        for other_wall, other_cpu in others:
            ratios = f"ratios {wall / other_wall:.2f} and {cpu / other_cpu:.2f}"
            print(f"  beside: {other_wall:.2f} s, {other_cpu:.2f} s of CPU; {ratios}")


if __name__ == "__main__":
    main()
