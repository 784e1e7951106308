"""Groups whose cures set one variable in one place get one change, or one for each kernelspec."""

import copy

import pytest

from jupyter_gpu_doctor.admin import Sweep, summary
from jupyter_gpu_doctor.admin.vetting import Vetter
from jupyter_gpu_doctor.model.codes import Code
from jupyter_gpu_doctor.model.remedy import Command, Remedy
from jupyter_gpu_doctor.model.report import Finding, Row, assemble
from jupyter_gpu_doctor.remedies import launchers
from jupyter_gpu_doctor.render import sweeps as views

PATH = "LD_LIBRARY_PATH"
HUB = launchers.hub("LocalProcessSpawner", launchers.HUB_CONFIG, submits_jobs=False)


@pytest.fixture
def swept(healthy):
    def report(pid, value, had="", library="libcuda.so.1", build="PyTorch 2", launcher=HUB):
        lasting = launcher.configure(value if isinstance(value, dict) else {PATH: value})
        command = Command.FIX(options=["--pid", str(pid)])
        fix = Remedy("It asks first.", [command], lasting, automatic=True)
        rows, code = [Row(library, ["not found"], True)], Code.LIBRARY_NOT_ON_PATH
        finding = Finding("not found", severity="error", rows=rows, fix=fix, code=code)
        target = {"name": "", "pid": pid, "kernelspec": None, "launcher": launcher.name}
        kernel = copy.deepcopy(healthy["kernel"])
        kernel |= {"variables": {PATH: had}, "frameworks": [{"title": build}]}
        return assemble("broken", "", [finding], target) | {"kernel": kernel}

    def of_users(*users):
        sweep = Sweep("here")
        for pid, needs in enumerate(users, 1):
            sweep.add(Vetter().vetted(report(pid, **needs)), user=f"user{pid}")
        return summary.summarised(sweep)

    return of_users


def changes(sweep):
    lines = (line.strip() for line in views.as_text(sweep).splitlines())
    return [line for line in lines if line.startswith(("c.", "export", "jupyter gpudoctor"))]


@pytest.mark.parametrize(
    ("had", "one", "other", "both"),
    [
        ("", "/opt/a", "/opt/b", "/opt/a:/opt/b"),
        ("/usr/lib", "/usr/lib:/opt/a", "/opt/b:/usr/lib", "/opt/b:/usr/lib:/opt/a"),
        ("/opt/stubs:/usr/lib", "/usr/lib", "/opt/stubs:/usr/lib:/opt/b", "/usr/lib:/opt/b"),
    ],
)
def test_one_line_keeps_what_each_needs(swept, had, one, other, both):
    found = swept({"had": had, "value": one}, {"had": had, "value": other})
    assert changes(found) == [f"c.LocalProcessSpawner.environment.update({ {PATH: both} })"]
    assert found["groups"][0]["fix"] == found["groups"][1]["fix"]


def test_the_cautions_of_all_are_kept(swept):
    text = swept({"value": "/opt/a"}, {"value": "/opt/b"})["groups"][0]["fix"]["text"]
    assert "write to /opt/a" in text and "write to /opt/b" in text
    assert text.count("A user's process") == text.count("jupyterhub_config.py") == 1


def test_refused_advice_joins_no_other(swept):
    found = swept({"value": "/opt/a"}, {"value": "/home/eve/lib"})
    assert "eve" not in "".join(changes(found)) and len(changes(found)) == 1


CUDNN = {"library": "libcudnn.so.8"}


@pytest.mark.parametrize(
    "users",
    [
        (CUDNN | {"value": "/opt/11"}, CUDNN | {"value": "/opt/12", "build": "PyTorch 3"}),
        ({"value": {"CUDA_HOME": "/opt/a"}}, {"value": {"CUDA_HOME": "/opt/b"}}),
        ({"value": "/opt/a:/opt/b"}, {"value": "/opt/b:/opt/a"}),
        ({"had": "/opt/a:/usr/lib", "value": "/usr/lib"}, {"value": "/opt/a"}),
    ],
)
def test_needs_that_clash_get_a_change_for_each_kernelspec(swept, users):
    assert changes(swept(*users)) == [f"jupyter gpudoctor fix --pid {pid}" for pid in (1, 2)]


def test_two_users_terminals_are_not_one_place(swept):
    own = {"launcher": launchers._TERMINAL}
    found = swept(own | {"value": "/opt/a"}, own | {"value": "/opt/b"})
    assert changes(found) == [f"export {PATH}=/opt/a", f"export {PATH}=/opt/b"]
