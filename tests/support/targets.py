"""Kernels as their launchers leave them, made up without starting one."""

import os

from jupyter_gpu_doctor.model.target import Process, Target

SLURM = {"SLURM_JOB_ID": "8"}


def target(env=None, parents=(), **fields):
    ancestors = [
        Process(n, os.path.basename(line.split()[0]), line.split(), {}, n + 1, 0)
        for n, line in enumerate(parents, 2)
    ]
    return Target("pid", "it", ["python"], env or {}, "/", ancestors=ancestors, **fields)
