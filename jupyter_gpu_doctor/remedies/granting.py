"""How each launcher spells "give Jupyter a GPU", and "let it open the devices"."""

from collections.abc import Sequence

from ..model.finding import Advice, Fix
from ..model.target import Target
from ..model.text import listed, shell_word
from . import launch_settings as settings
from . import sites

# The directive for a job script, then the command for an interactive job.
_REQUESTS = {
    "Slurm": ("#SBATCH --gres=gpu:1", "srun --gres=gpu:1 --pty bash"),
    "PBS": ("#PBS -l select=1:ngpus=1", "qsub -I -l select=1:ngpus=1"),
    "LSF": ('#BSUB -gpu "num=1"', 'bsub -Is -gpu "num=1" bash'),
    "SGE": ("#$ -l gpu=1", "qrsh -l gpu=1"),
}
_TORQUE_REQUEST = ("#PBS -l nodes=1:gpus=1", "qsub -I -l nodes=1:gpus=1")
_HOSTED = {
    "Colab": "In Colab, choose Runtime > Change runtime type, and pick a GPU.",
    "Kaggle": "In Kaggle, choose Settings > Accelerator, and pick a GPU.",
}
_ON_THE_HUB = "Stop your server and start it again with a GPU, if the hub offers that choice."
_RUNTIME_CLASS = "runtimeClassName: nvidia"


def on_hosted(target: Target) -> Fix | None:
    name = sites.hosted(target)
    return Fix(_HOSTED[name]) if name else None


def for_job(target: Target) -> Fix:
    scheduler = target.scheduler or "Slurm"
    is_torque = "TORQUE" in target.exec_env.get("PBS_VERSION", "").upper()
    directive, command = _TORQUE_REQUEST if is_torque else _REQUESTS[scheduler]
    option = directive.partition(" ")[2]
    if spawner := sites.spawner(target):
        # PBSSpawner's own script has a select line already, so only the whole script can change.
        lines = {
            "SlurmSpawner": ["c.SlurmSpawner.req_gres = 'gpu:1'"],
            "GridengineSpawner": [f"c.GridengineSpawner.req_options = {option!r}"],
        }.get(spawner)
        lasting = (
            settings.in_hub(target, lines, f"For {option}, the")
            if lines
            else Advice(f"The hub's admin puts this in c.{spawner}.batch_script:", [directive])
        )
        return Fix(_ON_THE_HUB, lasting=lasting)
    if sites.is_ondemand(target):
        words = ", ".join(f"'{word}'" for word in option.replace('"', "").split())
        return Fix(
            "Delete this session, and launch a new one with a GPU chosen in Open OnDemand's form.",
            lasting=Advice(
                "If the form has no such field, the admin adds this to the app's submit.yml.erb:",
                ["script:", f"  native: [{words}]"],
            ),
        )
    return Fix(
        "Start Jupyter in a new job that asks for a GPU, in a queue that has some. "
        "Put the first line in the job script, or run the second:",
        [directive, command],
    )


def for_container(target: Target, assigned: bool = False) -> Fix:
    """`assigned`: Kubernetes has set a GPU aside, and only the runtime failed to bring it in."""
    kind, spawner = target.container, sites.spawner(target)
    if fix := on_hosted(target):
        return fix
    if spawner == "KubeSpawner":
        lines = ["c.KubeSpawner.extra_resource_limits = {'nvidia.com/gpu': '1'}"] * (not assigned)
        lines.append("c.KubeSpawner.extra_pod_config = {'runtimeClassName': 'nvidia'}")
        opening = (
            "The" if assigned else "The last line is for clusters with that runtime class. The"
        )
        advice = settings.in_hub(target, lines, opening)
        return Fix(*advice) if assigned else Fix(_ON_THE_HUB, lasting=advice)
    if spawner == "DockerSpawner":
        request = "{'device_requests': [{'Count': -1, 'Capabilities': [['gpu']]}]}"
        line = f"c.DockerSpawner.extra_host_config.update({request})"
        opening = "For what `--gpus all` does, and with your old container removed, the"
        return Fix(_ON_THE_HUB, lasting=settings.in_hub(target, [line], opening))
    if kind == "Kubernetes" and assigned:
        return Fix("Add this to the pod's spec, and create the pod anew:", [_RUNTIME_CLASS])
    if kind == "Kubernetes":
        return Fix(
            "Add this to the container in the pod's manifest. Where NVIDIA's runtime is not the "
            f"nodes' default, the pod's spec also needs `{_RUNTIME_CLASS}`.",
            ["resources:", "  limits:", "    nvidia.com/gpu: 1"],
        )
    if kind == "Apptainer":
        return Fix(
            "Start the container again with --nv:", ["apptainer exec --nv IMAGE jupyter lab"]
        )
    if kind == "Podman":
        return Fix(
            "On the host, which needs NVIDIA's Container Toolkit, describe the GPUs once and start "
            "a new container with them (Podman 5 also takes --gpus all):",
            [
                "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
                "podman run --device nvidia.com/gpu=all ...",
            ],
        )
    if kind == "LXC":
        return Fix(
            "On the host, give it the GPU and the driver's libraries. With LXD or Incus:",
            ["lxc config device add NAME gpu gpu", "lxc config set NAME nvidia.runtime=true"],
        )
    return Fix(
        "Start a new container with the GPUs; restarting this one keeps its options. "
        "The host needs NVIDIA's Container Toolkit. In a Compose file, it is `gpus: all`.",
        ["docker run --gpus all ..."],
    )


def to_join(target: Target, user: str, group: str, gid: int) -> Fix:
    """Advice for a user who is not in the group that owns the nodes."""
    kind, spawner = target.container, sites.spawner(target)
    if spawner == "KubeSpawner":
        return Fix(*settings.in_hub(target, [f"c.KubeSpawner.supplemental_gids = [{gid}]"]))
    if spawner == "DockerSpawner":
        line = f"c.DockerSpawner.extra_host_config.update({{'group_add': ['{gid}']}})"
        return Fix(*settings.in_hub(target, [line]))
    if kind == "Kubernetes":
        lines = ["securityContext:", f"  supplementalGroups: [{gid}]"]
        return Fix("Add the group to the pod's spec:", lines)
    if kind == "Podman":
        return Fix(
            "On the host, join the group that owns /dev/nvidiactl, and start a new container that "
            "keeps your groups:",
            ["podman run --group-add keep-groups ..."],
        )
    if kind == "Docker":
        return Fix("Start a new container with the group:", [f"docker run --group-add {gid} ..."])
    return Fix(
        "Have an admin add you to the group. Then log in anew and start the Jupyter server again; "
        "a new kernel alone keeps the old groups.",
        [f"sudo usermod -aG {shell_word(group)} {shell_word(user)}"],
    )


def to_allow(target: Target, nodes: Sequence[str]) -> Fix | None:
    """Advice for a systemd unit whose device policy refuses the nodes."""
    if sites.spawner(target) == "SystemdSpawner":
        lines = [
            "c.SystemdSpawner.isolate_devices = False",
            "c.SystemdSpawner.unit_extra_properties.update({'DevicePolicy': 'auto'})",
        ]
        return Fix(*settings.in_hub(target, lines))
    if sites.is_systemd(target):
        return Fix(*settings.in_unit(target, [f"DeviceAllow=/dev/{name} rw" for name in nodes]))
    return None


def to_show(target: Target) -> Fix:
    """Advice for a process that has been given a /dev of its own."""
    if sites.spawner(target) in ("SystemdSpawner", "Spawner"):
        line = "c.SystemdSpawner.isolate_devices = False"
        return Fix(*settings.in_hub(target, [line], "That setting turns on PrivateDevices. The"))
    if sites.is_systemd(target):
        return Fix(*settings.in_unit(target, ["PrivateDevices=no"]))
    sandboxes = listed(
        process.name for process in target.ancestors if process.name in ("bwrap", "firejail")
    )
    return Fix(
        f"Start Jupyter outside {sandboxes or 'its sandbox'}, or have that pass on /dev/nvidia*. "
        "For a systemd service, the setting is:",
        ["PrivateDevices=no"],
    )


def for_mig(target: Target) -> Advice:
    opening = "If the host has instances, this container was given the card in place of one."
    if target.container == "Kubernetes":
        return Advice(f"{opening} Ask for one, such as:", ["nvidia.com/mig-1g.10gb: 1"])
    flag = "--gpus device=0:0" if target.container == "Docker" else "--device nvidia.com/gpu=0:0"
    return Advice(
        f"{opening} For the first:", [f"{(target.container or '').lower()} run {flag} ..."]
    )
