"""Signs of the service that a kernel runs under: a hub and its spawner, a portal, a host."""

import os
import re

from ..model.target import Target

HUB_CONFIG = "jupyterhub_config.py"
TLJH_CONFIG = "a .py file in /opt/tljh/config/jupyterhub_config.d"
_BATCH_SPAWNERS = {
    "Slurm": "SlurmSpawner",
    "PBS": "PBSSpawner",
    "LSF": "LsfSpawner",
    "SGE": "GridengineSpawner",
}
_CONTAINER_SPAWNERS = {
    "Kubernetes": "KubeSpawner",
    "Docker": "DockerSpawner",
    "Podman": "DockerSpawner",
}
_ONDEMAND = re.compile(r"/batch_connect/|(^|/)sys/dashboard/(sys|dev|usr)/")
_HOSTED = {"COLAB_RELEASE_TAG": "Colab", "COLAB_GPU": "Colab", "KAGGLE_KERNEL_RUN_TYPE": "Kaggle"}


def spawner(target: Target) -> str | None:
    """The class that started this server: plain "Spawner" where nothing tells, None for no hub."""
    env = target.exec_env
    if not any(name.startswith("JUPYTERHUB_") for name in env):
        return None
    if target.scheduler:
        return _BATCH_SPAWNERS[target.scheduler]
    for process in target.ancestors:
        if "jupyterhub" in map(os.path.basename, process.argv[:3]):
            return "LocalProcessSpawner"
    if (target.unit or "").startswith("jupyter-") or "INVOCATION_ID" in env:
        return "SystemdSpawner"
    return _CONTAINER_SPAWNERS.get(target.container or "", "Spawner")


def hub_config(target: Target) -> str:
    if "/opt/tljh/" in target.exec_env.get("PATH", "") + "".join(target.python[:1]):
        return TLJH_CONFIG
    return HUB_CONFIG


def is_ondemand(target: Target) -> bool:
    """Open OnDemand names its jobs, and the folders that they run in, after its dashboard."""
    names = ("SLURM_JOB_NAME", "PBS_JOBNAME", "LSB_JOBNAME", "CONFIG_FILE", "OLDPWD")
    words = [target.exec_env.get(name, "") for name in names]
    words += [word for process in target.ancestors for word in process.argv]
    return any(map(_ONDEMAND.search, words))


def hosted(target: Target) -> str | None:
    """Kaggle's image is built on Colab's, so its own sign comes first."""
    return next((name for sign, name in reversed(_HOSTED.items()) if sign in target.exec_env), None)


def is_systemd(target: Target) -> bool:
    return bool(target.unit) or "INVOCATION_ID" in target.exec_env
