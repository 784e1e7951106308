"""What a user's report can, and cannot, get into the advice for an admin."""

import ast
from pathlib import Path

import pytest
from support.hosts import HUB
from support.targets import SLURM, target
from traitlets import Dict
from traitlets.config import Config, Configurable

from jupyter_gpu_doctor import rules
from jupyter_gpu_doctor.admin import vetting
from jupyter_gpu_doctor.remedies import advice, granting, launchers

SYSTEM = {"LD_LIBRARY_PATH": "/usr/local/cuda-12.4/lib64:/usr/lib/nvidia"}
FOR_THE_HUB = "For every user, the hub's admin adds this to jupyterhub_config.py:"
OWNERS = ["jupyter gpudoctor fix --pid 7"]


def vetted_fix(fix, spawner=None):
    return vetting.vetted({"findings": [{"fix": fix}]}, spawner)["findings"][0]["fix"]


def vetted(text, commands, spawner=None):
    lasting = {"text": text, "commands": list(commands)}
    fix = {"text": "Run:", "commands": OWNERS, "automatic": True, "lasting": lasting}
    return tuple(vetted_fix(fix, spawner)["lasting"].values())


def setting(value, name="LD_LIBRARY_PATH"):
    return f"c.Spawner.environment.update({{{name!r}: {value!r}}})"


def configured(kernel, values=SYSTEM):
    return launchers.recognise(kernel).configure(values)


HONEST = [
    configured(target(HUB)),
    configured(target(HUB), SYSTEM | {"CUDA_VISIBLE_DEVICES": None, "LD_PRELOAD": None}),
    configured(target(HUB | {"PATH": "/opt/tljh/user/bin"})),
    configured(target(HUB, container="Kubernetes")),
    configured(target(HUB | SLURM), SYSTEM | {"JAX_PLATFORMS": None}),
    configured(target(unit="jupyter.service")),
    configured(target(SLURM)),
    configured(target({"VSCODE_PID": "7"})),
    *(configured(target(container=k)) for k in ("Docker", "Kubernetes", "Apptainer", "LXC")),
    granting.for_job(target(SLURM))[:2],
    *(granting.for_container(target(HUB, container=k)).lasting for k in ("Docker", "Kubernetes")),
    *(granting.for_job(target(HUB | job)).lasting for job in (SLURM, {"PBS_JOBID": "8"})),
    granting.to_show(target(HUB))[:2],
    granting.to_allow(target(HUB, unit="jupyter-ann.service"), [])[:2],
]


@pytest.mark.parametrize(("text", "commands"), HONEST)
def test_the_doctors_own_advice_passes_without_a_flag(text, commands):
    new_text, new_commands = vetted(text, commands)
    assert (new_commands, "user's process" in new_text) == (list(commands), False)
    assert all(word in new_text for word in ("LD_PRELOAD", "tljh", "Helm") if word in text)


def fixed_advice():
    """Every text and command that stands in the rules word for word."""
    for file in Path(rules.__file__).parent.glob("*.py"):
        for call in ast.walk(ast.parse(file.read_text())):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("Fix", "Advice"):
                text, commands, *_ = *call.args, None
                if isinstance(text, ast.Constant):
                    yield text.value, []
                items = getattr(commands, "elts", [])
                if items and all(isinstance(item, ast.Constant) for item in items):
                    yield "Run:", [item.value for item in items]


def test_no_fixed_advice_of_the_rules_is_flagged():
    known = [*fixed_advice()]
    assert len(known) > 50
    assert [given for given in known if vetted(*given) != given] == []


IN_KERNELSPEC = (
    'In {}/ml/kernel.json, put the line below inside "env": {{ }}. Then ' + advice.NEW_KERNEL + "."
)
OWN_FOLDERS = '"LD_LIBRARY_PATH": "${LD_LIBRARY_PATH}:${HOME}/lib:/data/lib"'


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (IN_KERNELSPEC.format("~/.local/share"), OWN_FOLDERS, "This is for the kernel's owner."),
        (IN_KERNELSPEC.format("/usr/share"), OWN_FOLDERS, "only admins can write to /data/lib"),
        (IN_KERNELSPEC.format("~/../../usr"), OWN_FOLDERS, "only admins can write to /data/lib"),
        ("Add:", "export LD_LIBRARY_PATH=/data/lib", "only admins can write to /data/lib"),
        ("Add:", 'Environment="LD_LIBRARY_PATH=~/lib:/usr/lib"', "set only for that user"),
        ("Run:", "~/ml/bin/python -m pip install 'jax[cuda12]'", "owner installs them"),
        ("Run:", ". ~/ml/bin/activate", "root does not"),
        ("Run:", "python -m pip install x; id", "Careful"),
        ("Add:", "export LD_PRELOAD=~/x.so", "Careful"),
        ("Add:", "export BASH_ENV=~/x", "Careful"),
        ("Run:", "env PATH=/usr/bin sh jupyter lab", "Careful"),
    ],
)
def test_a_setting_or_an_install_says_what_to_make_sure_of(text, line, said):
    new_text, commands = vetted(text, [line])
    assert (said in new_text, commands) == (True, [line])
    assert ("Careful" in new_text) == (said == "Careful")


@pytest.mark.parametrize(
    "lines",
    [
        [setting("/usr/lib"), "import os"],
        [setting("/usr/lib") + "; print({})"],
        ["c.Spawner.environment.update({'LD_LIBRARY_PATH': str(1)})"],
        ["c.Spawner.environment.update({1, 2})"],
        ["c.Authenticator.admin_users = {'ann'}"],
        ["c.SlurmSpawner.req_prologue = 'touch /x'"],
        ["c.SlurmSpawner.req_prologue = 'export PATH=$(id)'"],
        ["c.SlurmSpawner.req_prologue = 'export PATH=/bin;id'"],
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
def test_code_and_homes_are_refused(lines):
    text, commands = vetted(FOR_THE_HUB, lines)
    assert (commands, text.startswith("No setting for every user")) == ([], True)


@pytest.mark.parametrize(
    "line",
    [
        *map(setting, ("/tmp/x", "/data/ann/lib", "/opt/ann", "/usr/libx")),
        setting("", "CUDA_VISIBLE_DEVICES"),
        "c.KubeSpawner.supplemental_gids = [0]",
    ],
)
def test_what_only_the_admin_can_judge_is_flagged(line):
    text, commands = vetted(FOR_THE_HUB, [line])
    assert (commands, "first make sure" in text) == ([line], True)


def test_code_cannot_hide_in_the_text_or_in_other_advice():
    assert vetted("First add `import x`.", [setting("/usr/lib")])[0] == FOR_THE_HUB
    for text, lines in (
        ("Add this to the hub:", ["print(1)"]),
        ("Run `sh /tmp/x`.", []),
        ("Add:", ["[Service]", 'Environment="LD_LIBRARY_PATH=/home/ann"']),
        ("Run:", ["sudo ldconfig /tmp/x"]),
        ("Run:", ["jupyter gpudoctor fix --python /tmp/x"]),
    ):
        assert vetted(text, lines)[0].startswith(vetting.UNVETTED)
    fix = {"text": "Run:", "commands": [OWNERS[0] + "; id"], "automatic": True, "lasting": None}
    assert (vetted_fix(fix)["automatic"], "Careful" in vetted_fix(fix)["text"]) == (False, True)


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
    (line,) = vetted(*configured(target(guess)), spawner)[1]
    assert line.startswith(start)


@pytest.mark.parametrize("assigned", ["Spawner", "KubeSpawner"])
def test_the_snippet_adds_to_an_environment_that_is_set_on_either_class(assigned):
    class Spawner(Configurable):
        environment = Dict(config=True)

    class KubeSpawner(Spawner):
        pass

    config, given = Config(), configured(target(HUB))
    config[assigned].environment = {"KEPT": "1"}
    exec(vetted(*given, "kubespawner.spawner.KubeSpawner")[1][0], {"c": config})
    assert KubeSpawner(config=config).environment == {"KEPT": "1", **SYSTEM}
