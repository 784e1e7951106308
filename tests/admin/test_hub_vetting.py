"""What a user's report can, and cannot, get into the advice for an admin."""

import json

import pytest
from support import goldens
from support.hosts import HUB
from support.targets import SLURM, target
from traitlets import Dict
from traitlets.config import Config, Configurable

from jupyter_gpu_doctor.admin import received
from jupyter_gpu_doctor.admin.vetting import UNVETTED, Vetter
from jupyter_gpu_doctor.model.remedy import Command, Remedy
from jupyter_gpu_doctor.model.report import Finding, assemble
from jupyter_gpu_doctor.remedies import advice, launchers

SYSTEM = {"LD_LIBRARY_PATH": "/usr/local/cuda-12.4/lib64:/usr/lib/nvidia"}
FOR_THE_HUB = (
    "For every user, the hub's admin adds this to the end of jupyterhub_config.py, "
    "with the hub's spawner class in place of Spawner:"
)


def sent(remedy):
    kernel = {"name": "a kernel", "pid": None, "kernelspec": None}
    return assemble("ok", "It works.", [Finding("a title", fix=remedy)], kernel)


def vetted_fix(report, spawner=None):
    return Vetter(spawner).vetted(received.parsed(json.dumps(report)))["findings"][0]["fix"]


def vetted(remedy, spawner=None):
    fix = vetted_fix(sent(remedy), spawner)
    return fix["text"], fix["commands"]


def setting(value, name="LD_LIBRARY_PATH"):
    return Command.SPAWNER_VARIABLES({name: value}, spawner="Spawner")


def configured(kernel, values=SYSTEM):
    return launchers.recognise(kernel).configure(values)


CONTAINERS = tuple(launchers.CONTAINERS)
JOBS = (SLURM, {"PBS_JOBID": "8"}, {"LSB_JOBID": "8"})
HONEST = [
    configured(target(HUB)),
    configured(target(HUB), SYSTEM | {"CUDA_VISIBLE_DEVICES": None, "LD_PRELOAD": None}),
    configured(target(HUB | {"PATH": "/opt/tljh/user/bin"})),
    configured(target(HUB, container="Kubernetes")),
    configured(target(HUB | SLURM), SYSTEM | {"JAX_PLATFORMS": None}),
    configured(target(HUB | {"PBS_JOBID": "8"})),
    configured(target(HUB | {"NB_USER": "jovyan"}, ["sudo -E"], container="Docker")),
    configured(target(HUB, ["sudo -E"], container="Docker")),
    configured(target(HUB | SLURM, container="Apptainer")),
    configured(target(unit="jupyter.service")),
    configured(target(SLURM)),
    configured(target({"VSCODE_PID": "7"})),
    *(configured(target(container=kind)) for kind in CONTAINERS),
    *(launchers.gpu_for_container(target(container=kind)) for kind in CONTAINERS),
    *(launchers.gpu_for_container(target(HUB, container=kind)).lasting for kind in CONTAINERS[:3]),
    *(launchers.gpu_for_job(target(job)) for job in JOBS),
    *(launchers.gpu_for_job(target(HUB | job)).lasting for job in JOBS),
    launchers.show_devices(target(HUB)),
    launchers.allow_devices(target(HUB, unit="jupyter-ann.service"), []),
    launchers.allow_devices(target(unit="jupyter.service"), ["nvidiactl", "nvidia0"]),
]


@pytest.mark.parametrize("remedy", HONEST)
def test_the_doctors_own_advice_passes_without_a_flag(remedy):
    text, commands = vetted(remedy)
    assert (commands, "user's process" in text) == (remedy.lines(), False)
    assert all(word in text for word in ("LD_PRELOAD", "tljh", "Helm") if word in remedy.text)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_containers_group_is_no_strange_command(kind):
    remedy = launchers.join_group(target(container=kind), "ann", "video", 44)
    text, commands = vetted(remedy)
    assert (commands, UNVETTED in text) == (remedy.lines(), False)


def test_no_advice_of_a_golden_report_is_flagged_but_for_an_odd_path_a_group_or_code():
    flagged = {
        path.stem
        for path in goldens.FOLDER.glob("*/*.json")
        if goldens.SUFFIX not in path.name
        for finding in Vetter().vetted(received.parsed(path.read_bytes()))["findings"]
        if UNVETTED in json.dumps(finding["fix"])
        if finding["code"] != "work-on-cpu"  # a sweep looks at no variables
    }
    # Those name a group of the site's own, which might grant anything.
    groups = {"the_render_group__dri_renderd128_5744", "the_render_group__kfd_a44f"}
    # Those hold code for a cell, which is for the notebook's owner and not for an admin.
    cells = {
        "a_library_that_fails_on_cuda_is_not_told_to_install_it",
        "a_healthy_notebook_and_then_code_that_asks_for_cuda-2",
    }
    assert flagged == {"odd_bytes_in_a_folders_name", *groups, *cells}


OWN_FOLDERS = {"LD_LIBRARY_PATH": "${LD_LIBRARY_PATH}:${HOME}/lib:/data/lib"}


def in_kernelspec(folder):
    return advice.kernelspec_edit(f"{folder}/ml/kernel.json", OWN_FOLDERS)


def run(*commands):
    return Remedy("Run:", commands)


def pip(python, *packages):
    return run(Command.PIP(python=python, action="install", packages=[*packages]))


@pytest.mark.parametrize(
    ("remedy", "said"),
    [
        (in_kernelspec("~/.local/share"), "This is for the kernel's owner."),
        (in_kernelspec("/usr/share"), "only admins can write to /data/lib"),
        (in_kernelspec("~/../../usr"), "only admins can write to /data/lib"),
        (run(Command.SHELL_VARIABLES({"PATH": "/data/bin"})), "only admins can write to /data/bin"),
        (run(Command.UNIT_VARIABLES({"PATH": "~/bin:/usr/bin"})), "only for the user in whose"),
        (pip("~/ml/bin/python", "jax[cuda12]"), "owner installs them"),
        (run(Command.VENV_ACTIVATE(prefix="~/ml")), "root does not"),
        (pip("python", "x; id"), "Careful"),
        (pip("/tmp/x", "jax"), "Careful"),
        (run(Command.SHELL_VARIABLES({"LD_PRELOAD": "~/x.so"})), "Careful"),
        (run(Command.SHELL_VARIABLES({"BASH_ENV": "~/x"})), "Careful"),
        (run(Command.ENV_VARIABLES({"PATH=/usr/bin sh #": "/usr/bin"})), "Careful"),
        (run(Command.JOIN_GROUP(group="sudo", name="ann")), "Careful"),
        (run(Command.FIX(options=["--python", "/tmp/x"])), "Careful"),
        (Remedy("Run `sh /tmp/x`."), "Careful"),
    ],
)
def test_a_setting_or_an_install_says_what_to_make_sure_of(remedy, said):
    text, commands = vetted(remedy)
    assert (said in text, len(commands)) == (True, len(remedy.lines()))
    assert ("Careful" in text) == (said == "Careful")


@pytest.mark.parametrize(
    "calls",
    [
        [setting("/usr/lib"), Command.REBOOT],
        [Command.BATCH_SPAWNER_VARIABLES({"PATH": "$(id)"}, spawner="SlurmSpawner")],
        [Command.BATCH_SPAWNER_VARIABLES({"PATH": "/bin;id"}, spawner="SlurmSpawner")],
        [setting("/usr/lib/x.so", "LD_PRELOAD")],
        [setting("/usr/lib/x", "BASH_ENV")],
        [setting("--xla_gpu_cuda_data_dir=/usr/lib --other", "XLA_FLAGS")],
        *(
            [setting(f"/usr/lib:{entry}")]
            for entry in (
                *("~/lib", "/home/ann", "//home/ann", "/usr/lib/../../tmp", "", "lib"),
                *("/usr/lib;/tmp", "/usr/lib/$LIB", "/usr/lib/{username}"),
            )
        ),
    ],
)
def test_code_and_homes_are_refused(calls):
    text, commands = vetted(Remedy(FOR_THE_HUB, calls))
    assert (commands, text.startswith("No setting for every user")) == ([], True)


@pytest.mark.parametrize(
    "call",
    [
        *map(setting, ("/tmp/x", "/data/ann/lib", "/opt/ann", "/usr/libx")),
        setting("", "CUDA_VISIBLE_DEVICES"),
        Command.KUBE_SPAWNER_GROUP(gid=0),
    ],
)
def test_what_only_the_admin_can_judge_is_flagged(call):
    text, commands = vetted(Remedy(FOR_THE_HUB, [call]))
    assert (commands, "first make sure" in text) == ([*call.lines()], True)


def test_code_cannot_hide_in_the_text_for_the_hub():
    assert vetted(Remedy("First add `import x`.", [setting("/usr/lib")]))[0] == FOR_THE_HUB


@pytest.mark.parametrize("call", [Command.LDCONFIG(), setting("/usr/lib")])
def test_lines_are_written_anew_from_the_data(call):
    report = sent(run(call))
    report["findings"][0]["fix"]["commands"] = ["touch /x"]
    assert vetted_fix(report)["commands"] == [*call.lines()]


@pytest.mark.parametrize("command", [command for command in Command if command.parameters])
def test_no_command_takes_code_for_an_argument(command):
    report = sent(run(Command.LDCONFIG))
    arguments = {name: ["$(id)"] for name in command.parameters}
    report["findings"][0]["fix"]["remedy"]["calls"][0] |= {
        "command": command.name,
        "arguments": arguments,
    }
    assert vetted_fix(report)["text"] == f"{UNVETTED} Run:"


def test_a_command_that_is_not_in_the_table_is_flagged():
    report = sent(run(Command.LDCONFIG))
    report["findings"][0]["fix"]["remedy"]["calls"][0]["command"] = "OF_A_LATER_RELEASE"
    assert vetted_fix(report)["text"] == f"{UNVETTED} Run:"


SINCE_THE_FIRST_RELEASE = (
    *(Command.BATCH_SPAWNER_VARIABLES, Command.SLURM_SPAWNER_VARIABLES),
    Command.DOCKER_STACKS_SPAWNER_VARIABLES,
)


def as_the_first_release_sends(text, lines):
    report = sent(Remedy(text))
    report["findings"][0]["fix"] = {"text": text, "commands": lines, "automatic": False}
    return vetted_fix(report)


@pytest.mark.parametrize(
    "remedy",
    [
        *(it for it in HONEST if it.file and it.calls[0].command not in SINCE_THE_FIRST_RELEASE),
        launchers.join_group(target(container="Docker"), "ann", "video", 44),
        run(Command.RELOAD_UVM, Command.CREATE_OR_DISABLE_MIG(gpu=0)),
        run(Command.FIX(options=["--pid", "7"])),
        pip("/opt/ml/bin/python", "jax[cuda12]"),
    ],
)
def test_lines_that_come_without_data_are_vetted_alike(remedy):
    fix = as_the_first_release_sends(remedy.text, remedy.lines())
    assert (fix["text"], fix["commands"]) == vetted(remedy)


@pytest.mark.parametrize(
    ("line", "today"),
    [
        (
            "c.SlurmSpawner.req_prologue = 'export PATH=/usr/bin'",
            Command.SLURM_SPAWNER_VARIABLES({"PATH": "/usr/bin"}, spawner="SlurmSpawner"),
        ),
        (
            "c.KubeSpawner.extra_resource_limits = {'nvidia.com/gpu': '1'}",
            Command.KUBE_SPAWNER_GPU(),
        ),
        ("c.KubeSpawner.supplemental_gids = [44]", Command.KUBE_SPAWNER_GROUP(gid=44)),
    ],
)
def test_the_first_releases_lines_are_written_as_they_are_today(line, today):
    assert as_the_first_release_sends("Add:", [line])["commands"] == [*today.lines()]


def test_a_command_for_every_users_image_is_vetted_like_a_variable():
    in_an_old_image = target(HUB | {"NB_USER": "jovyan"}, ["sudo -E"], container="Docker")
    for values in ({"LD_PRELOAD": "/usr/lib/x.so"}, {"LD_LIBRARY_PATH": "/home/ann/lib"}):
        assert vetted(configured(in_an_old_image, values))[1] == []


@pytest.mark.parametrize(
    "lines",
    [
        ["c.Spawner.environment.update({'PATH': '/usr/bin'})", "import os"],
        ["c.Spawner.environment.update({'PATH': '/usr/bin'}); print({})"],
        ["c.Spawner.environment.update({'LD_LIBRARY_PATH': str(1)})"],
        ["c.Spawner.environment.update({1, 2})"],
        ["c.Spawner.environment.update({1: '2'})"],
        ["c.Spawner.environment.update({'LD_PRELOAD': '/usr/lib/x.so'})"],
        ["c.Authenticator.admin_users = {'ann'}"],
        ["c.SlurmSpawner.req_prologue = 'touch /x'"],
        ["c.SlurmSpawner.req_prologue = 'export PATH=$(id)'"],
    ],
)
def test_code_for_the_hub_is_refused_where_it_comes_without_data(lines):
    fix = as_the_first_release_sends("Add:", lines)
    assert (fix["commands"], fix["text"].startswith("No setting for every user")) == ([], True)


def test_only_the_doctors_own_fix_command_stays_automatic():
    def automatic(call):
        return vetted_fix(sent(Remedy("Run:", [call], automatic=True)))["automatic"]

    assert automatic(Command.FIX(options=["--pid", "7"]))
    assert not automatic(Command.FIX(options=["--pid", "7; id"]))
    assert not automatic(Command.REBOOT)


@pytest.mark.parametrize(
    ("guess", "spawner", "start"),
    [
        (HUB, "batchspawner.batchspawner.TorqueSpawner", "c.TorqueSpawner.req_prologue"),
        (HUB | SLURM, "jupyterhub.spawner.LocalProcessSpawner", "c.LocalProcessSpawner.env"),
        (HUB | SLURM, "wrapspawner.wrapspawner.ProfilesSpawner", "c.SlurmSpawner.req_prologue"),
        (HUB, "builtins.OurOwn", "c.Spawner.environment"),
    ],
)
def test_the_spawner_that_the_hub_names_overrules_the_guess(guess, spawner, start):
    assert vetted(configured(target(guess)), spawner)[1][-1].startswith(start)


@pytest.mark.parametrize("assigned", ["Spawner", "KubeSpawner"])
def test_the_snippet_adds_to_an_environment_that_is_set_on_either_class(assigned):
    class Spawner(Configurable):
        environment = Dict(config=True)

    class KubeSpawner(Spawner):
        pass

    config, given = Config(), configured(target(HUB))
    config[assigned].environment = {"KEPT": "1"}
    exec(vetted(given, "kubespawner.spawner.KubeSpawner")[1][0], {"c": config})
    assert KubeSpawner(config=config).environment == {"KEPT": "1", **SYSTEM}
