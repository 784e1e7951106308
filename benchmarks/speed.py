"""Times the first `%gpudoctor` in a kernel against importing the framework. Needs root.

The wheels are real and the driver is simulated. The first run installs 8 GB of them.
With --beside, another installation of the doctor takes turns with this one, in the same kernelspec.
"""

import argparse
import subprocess
from functools import partial
from pathlib import Path

import harness
from support import libraries
from support.libraries import write
from support.machine import run_on_machine
from support.wheels import Environment, simulated_runtime

FLOOR = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
COUNTS = {
    "torch": "import torch; print(torch.cuda.device_count() if torch.cuda.is_available() else 0)",
    "tensorflow": "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))",
}
WHEELS = {"torch": ("torch==2.14.1", "numpy"), "tensorflow": ("tensorflow==2.22.0", "numpy<2.6")}
OTHERS = {"cuda-doctor": ("0.2.0", "diagnose"), "env-doctor": ("0.3.5", "check")}


def healthy_torch(machine):
    toolkit = "/usr/local/cuda-11.2"
    libraries.toolkit(f"{toolkit}/lib64", ["libcudart.so.11.0", "libcublas.so.11", "libcudnn.so.8"])
    machine.bashrc(f"export LD_LIBRARY_PATH={toolkit}/lib64 CUDA_HOME={toolkit}")
    return "torch", "1", ["✓ PyTorch"]


def broken_tensorflow(machine):
    libraries.toolkit("/usr/local/cuda-12.5/lib64", set(libraries.CUDA_12) - {"libcudnn.so.9"})
    libraries.toolkit("/opt/cudnn/lib", ["libcudnn.so.9"])
    machine.ldconfig("/usr/local/cuda-12.5/lib64")
    machine.bashrc("export LD_LIBRARY_PATH=/opt/cudnn/lib")
    return "tensorflow", "0", ["error[library-not-on-path]", "proven:", ".bashrc:3"]


def broken_torch(machine):
    machine.kernel_env = {"CUDA_VISIBLE_DEVICES": ""}
    return "torch", "0", ["error[devices-masked]", "proven:"]


CASES = [healthy_torch, broken_tensorflow, broken_torch]


def measure(machine, case, frameworks, doctors, others, runs):
    machine.gpus()
    machine.kernel_env = {}
    name, gpus, expected = case(machine)
    framework, env = frameworks[name], machine.env | machine.kernel_env
    machine.python = framework.python
    machine.kernelspec(machine.kernel_env)
    if name == "torch":
        simulated_runtime(framework.site / "nvidia/cu13/lib")

    def check(doctor):
        harness.install_doctor(framework, doctor)
        return machine.as_user(partial(harness.first_check, machine, *expected))

    def process(*command, prints=None):
        run = partial(subprocess.run, command, env=env, cwd="/tmp", capture_output=True, text=True)
        seconds, done = machine.as_user(partial(harness.timed, run))
        assert done.stdout and prints in (None, done.stdout.strip()), done
        return seconds

    measures = {
        **{label: partial(check, doctor) for label, doctor in doctors.items()},
        "import": partial(process, framework.python, "-c", COUNTS[name], prints=gpus),
        "floor": partial(process, framework.python, "-c", FLOOR),
    }
    for tool, environment in others.items():
        write(environment.site / "framework.pth", f"{framework.site}\n")  # for it to look at
        measures[tool] = partial(process, environment.prefix / "bin" / tool, OTHERS[tool][1])
    return harness.medians(runs, **measures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--no-others", action="store_true", help="leave out the other doctors")
    parser.add_argument("--beside", metavar="PYTHON", help="also time the doctor that it has")
    for name in WHEELS:
        parser.add_argument(f"--{name}", type=Path, metavar="VENV", help="with it and ipykernel")
    asked = parser.parse_args()
    doctors = {"%gpudoctor": harness.THIS_DOCTOR}
    if asked.beside:
        doctors["beside"] = harness.doctor_of(asked.beside)
    frameworks = {
        name: Environment(given)
        if (given := getattr(asked, name))
        else harness.environment(name, "ipykernel", *wheels)
        for name, wheels in WHEELS.items()
    }
    others = {
        tool: harness.environment(tool, f"{tool}=={version}")
        for tool, (version, _) in ({} if asked.no_others else OTHERS).items()
    }
    folders = [path for each in (*frameworks.values(), *others.values()) for path in each.folders]
    folders += doctors.get("beside", ())
    work = partial(measure, frameworks=frameworks, doctors=doctors, others=others, runs=asked.runs)
    for case in CASES:
        found = run_on_machine(partial(work, case=case), folders)
        times = ", ".join(f"{name} {seconds:.3f} s" for name, seconds in found.items())
        print(f"{case.__name__}: {found['import'] / found['%gpudoctor']:.1f} times faster; {times}")
        if asked.beside:
            ratio = found["%gpudoctor"] / found["beside"]
            print(f"{case.__name__}: {ratio:.2f} times the time of the doctor beside it")


if __name__ == "__main__":
    main()
