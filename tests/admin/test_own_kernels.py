"""`%gpudoctor kernels`, as someone who is stuck in a notebook meets it."""

import json
import re
import socket
import subprocess
from functools import partial
from pathlib import Path

import pytest
from support.kernels import said
from support.libraries import write
from support.machine import on_machine
from support.server import running_server, serving
from support.sweeps import User, result_of, rows, sweep_as_root

from jupyter_gpu_doctor.render import sweeps as views

DRIVER = "/opt/driver/lib"
KERNELS = "%gpudoctor kernels --timeout=120"


def open_notebook(server, path, kernel):
    return server.request(
        "POST", "api/sessions", {"path": path, "type": "notebook", "kernel": kernel}
    )


@on_machine
def test_notebooks_are_named_this_one_is_marked_and_the_printed_fix_runs(machine):
    machine.gpus(folder=DRIVER)
    machine.bashrc(f"export LD_LIBRARY_PATH={DRIVER}")
    machine.env["INVOCATION_ID"] = "1"  # so that there is a lasting fix too, for the service

    def as_its_user():
        with serving("jupyter_server", machine.env, []) as server:  # on ports, for two kernels
            other = open_notebook(server, "old.ipynb", {"name": "python3"})
            server.request("PATCH", f"api/sessions/{other['id']}", {"path": "<b>a.ipynb"})
            open_notebook(server, "b.ipynb", {"id": other["kernel"]["id"]})
            here = open_notebook(server, "train.ipynb", {"name": "ml"})
            with server.kernel_of(other), server.kernel_of(here) as kernel:
                [shown] = kernel.outputs(KERNELS)["shown"]
                commands = re.findall(r"(?m)^ +(%gpudoctor fix.*)$", shown["text/plain"])
                dry = [kernel.run(f"{line} --dry-run --timeout=120") for line in commands]
        return shown, commands, dry

    shown, commands, dry = machine.as_user(as_its_user)
    text = shown["text/plain"]
    assert text.index("train.ipynb (this one)") < text.index("<b>a.ipynb, b.ipynb")
    assert "&lt;b&gt;a.ipynb" in shown["text/html"] and "(this one)" in shown["text/html"]
    assert [re.sub(r"\d+", "N", it) for it in commands] == [
        "%gpudoctor fix",
        "%gpudoctor fix --pid N",
    ]
    assert all(DRIVER in proposal for proposal in dry)
    assert text.index("%gpudoctor fix") < text.index("Environment=")


@on_machine
def test_this_kernel_is_seen_from_inside_and_lends_its_verdict_to_no_other(machine):
    machine.gpus()
    user = User("alice", 1501)
    with user.kernel() as here, user.kernel():
        here.run("import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''")
        found = json.loads(here.run(f"{KERNELS} --json"))
    assert rows(found) == [("alice", "broken", "devices-masked"), ("alice", "ok")]
    assert [it["target"]["current"] for it in found["reports"]] == [True, False]
    assert "%gpudoctor fix" in views.as_text(found)


@on_machine
def test_only_the_owner_of_a_kernel_seen_from_outside_is_told_to_look_inside(machine):
    machine.gpus()
    user, step = User("alice", 1501), "run %gpudoctor in one of its cells"
    with user.kernel() as here:
        assert step not in said(json.loads(here.run(f"{KERNELS} --json"))["limits"])
        with user.kernel():
            assert step in said(json.loads(here.run(f"{KERNELS} --json"))["limits"])
            assert step not in said(sweep_as_root()["limits"])


@pytest.mark.parametrize(("mask", "verdict"), [("0", "ok"), ("", "broken")])
@on_machine
def test_the_owner_of_a_kernel_in_another_language_is_sent_to_no_magic(machine, mask, verdict):
    machine.gpus()
    command = ["tail", "-f", write(machine.home / "kernel-1.json", "{}")]
    env = {**machine.env, "CUDA_VISIBLE_DEVICES": mask}

    def as_its_user():
        channels = [socket.socket().detach() for _ in range(5)]
        with subprocess.Popen(command, env=env, pass_fds=channels) as kernel:
            try:
                return result_of(machine.doctor("kernels", "--json", "--timeout=120"))
            finally:
                kernel.kill()

    found = machine.as_user(as_its_user)
    assert [(it["target"]["own"], it["verdict"]) for it in found["reports"]] == [(True, verdict)]
    assert "%gpudoctor" not in said(found["limits"])


@on_machine
def test_nobody_else_learns_a_notebooks_name(machine):
    machine.gpus()
    shared = User("jovyan", 1501)
    shared.env |= {"JUPYTERHUB_USER": "ann", "JPY_SESSION_NAME": "anns.ipynb"}
    with shared.kernel():
        shared.env |= {"JUPYTERHUB_USER": "bob", "JPY_SESSION_NAME": "bobs.ipynb"}
        with shared.kernel() as bobs:
            printed = bobs.run(f"{KERNELS} --json")
            assert "bobs.ipynb" in printed and "anns.ipynb" not in printed
            assert ".ipynb" not in json.dumps(sweep_as_root())


@on_machine
def test_the_server_tells_a_cpu_only_kernelspec_from_its_twin(machine):
    machine.gpus()
    write(machine.spec.parent.with_name("course") / "kernel.json", machine.spec.read_text())
    write("/etc/jupyter/gpudoctor.json", json.dumps({"cpu_only": ["course"]}))
    sweep = partial(machine.doctor, "kernels", "--json", "--timeout=120")

    def as_its_user():
        with running_server(machine) as server:
            session = open_notebook(server, "week1.ipynb", {"name": "course"})
            with server.kernel_of(session):
                # As an old ipykernel leaves it.
                file = Path(server.runtime, f"kernel-{session['kernel']['id']}.json")
                file.write_text(json.dumps(json.loads(file.read_text()) | {"kernel_name": ""}))
                return result_of(sweep())

    assert [group["kind"] for group in machine.as_user(as_its_user)["groups"]] == ["cpu-only"]
