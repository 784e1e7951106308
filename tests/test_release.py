"""What the last release offered still works. The release itself is run, to say what that was."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support import libraries, release
from support.fixes import in_new_kernel
from support.hub_simulated import ENV, SimulatedHub, rows
from support.kernels import codes, doctor, errors
from support.logs import SAMPLES
from support.server import running_server

pytestmark = pytest.mark.full  # a shallow clone lacks the release

PATIENT = "--timeout=120"
INTERFACE = """
import inspect, json
import jupyter_gpu_doctor as package
from jupyter_gpu_doctor.cli import main
from jupyter_gpu_doctor.server import GpuDoctor, _load_jupyter_server_extension

def described(thing):
    if inspect.isclass(thing):
        return [base.__name__ for base in thing.__mro__]
    parameters = inspect.signature(thing).parameters.values()
    return [f"{p.name}, {p.kind.description}, by default {p.default!r}" for p in parameters]

settings = GpuDoctor.class_traits(config=True)
print(json.dumps({
    "file": package.__file__,
    "names": {name: described(getattr(package, name)) for name in package.__all__},
    "settings": {name: [type(it).__name__, it.default()] for name, it in settings.items()},
    "extensions": package._jupyter_server_extension_points(),
}))
"""


@pytest.fixture(scope="module")
def released_python(tmp_path_factory):
    return release.install(tmp_path_factory.mktemp("release"))


@pytest.fixture
def released(released_python):
    """Within `with released():`, each command and server that is started is the release's."""

    @contextmanager
    def switched():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "executable", released_python)
            yield

    return switched


@pytest.fixture
def then_and_now(released):
    def both(work):
        with released():
            then = work()
        return then, work()

    return both


@pytest.fixture
def tensorflow(lost):
    """Only the shell finds TensorFlow's libraries, so a report has all its parts."""
    libraries.tensorflow(lost.use_site())
    lost.env["LD_LIBRARY_PATH"] = lost.login_env["LD_LIBRARY_PATH"] = str(lost.driver)
    lost.login_env["PYTHONPATH"] = str(lost.site)
    lost.bashrc(f"export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{libraries.toolkit(lost.root / 'cuda')}")
    return lost


def printed(*words):
    done = doctor(words, {"LANG": "C.UTF-8", "COLUMNS": "200"}, "/")
    assert done.returncode == 0, done.stderr
    return done.stdout


def answer(box, *words):
    done = box.doctor(*words, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def fields(value, path=""):
    """The path of each field at any depth, with the type of what it holds."""
    found = {(path, type(value).__name__)}
    if isinstance(value, dict):
        found.update(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    elif isinstance(value, list):
        found.update(*(fields(item, f"{path}[]") for item in value))
    return found


def lost_fields(then, now):
    """A field that was null need only still be there."""
    present = fields(now)
    return fields(then) - present - {(path, "NoneType") for path, _ in present}


def outcome(report):
    findings = [(it["code"], it["severity"], it["proven"]) for it in report["findings"]]
    return report["verdict"], findings


def test_names_signatures_settings_and_entry_points(then_and_now, released_python):
    then, now = then_and_now(
        lambda: json.loads(subprocess.check_output([sys.executable, "-c", INTERFACE], cwd="/"))
    )
    prefix = released_python.removesuffix("bin/python")
    assert then["file"].startswith(prefix) and not now["file"].startswith(prefix)
    assert then["names"] and then["settings"]
    for name, parts in then["names"].items():
        assert [part for part in now["names"][name] if part in parts] == parts
    assert {name: now["settings"].get(name) for name in then["settings"]} == then["settings"]
    assert now["extensions"] == then["extensions"]


def test_commands_and_their_flags(then_and_now):
    def flags():
        """As the help lists them, with `X` for each value."""
        found = set()
        for command in re.findall(r"^    (\w+) ", printed("--help"), re.M):
            usage = printed(command, "--help").partition("\n\n")[2]
            for line in re.findall(r"^  (-\S+(?: \S+)*)", usage, re.M):
                takes_a_value = " " in line.rpartition(", ")[2]
                names = (form.split()[0] for form in line.split(", "))
                found |= {f"{command} {name}{' X' * takes_a_value}" for name in names}
        return found

    then, now = then_and_now(flags)
    assert {"fix -y", "hub --token-file X", "snapshot -o X"} <= then
    assert then - now == set()
    assert printed("--version").startswith("jupyter-gpu-doctor ")


def test_finding_codes(then_and_now):
    then, now = then_and_now(lambda: set(re.findall(r"^\S+", printed("explain"), re.M)))
    assert "library-not-on-path" in then
    assert then - now == set()


@pytest.mark.parametrize(
    "words",
    [
        ["check", "--kernel", "ml", PATIENT],
        ["check", "--kernel", "ml", "--framework", "none", "--deep", PATIENT],
        ["fix", "--kernel", "ml", "--dry-run", PATIENT],
        ["undo", "--yes"],
        ["kernels", "--specs", PATIENT],
        ["explain", "harmless"],
        ["explain", SAMPLES[0]],
    ],
    ids=["check", "deep", "fix", "undo", "kernels", "page", "log"],
)
def test_the_json_of_a_command(then_and_now, tensorflow, words):
    then, now = then_and_now(lambda: answer(tensorflow, *words))
    assert lost_fields(then, now) == set()
    for key in ("schema", "verdict", "status"):
        assert now.get(key) == then.get(key)


def served(box):
    """What each of the release's routes answers, asked as its sidebar and its `hub` ask."""
    with running_server(box) as server:
        session = server.select_kernel("ML")
        route = f"kernels/{session['kernel']['id']}"
        with server.kernel_of(session) as kernel:

            def post(action, **body):
                kernel.wait_until_idle()
                return server.request("POST", f"gpudoctor/{route}/{action}", body)

            proposal = post("fix", dry_run=True)
            return {
                "kernels": server.request("GET", "gpudoctor/kernels"),
                "check": post("check", deep=False),
                "swept": post("check?no_track_activity=1&sweep=abc123", passive=True),
                "proposal": proposal,
                "fix": post("fix", proposal_id=proposal["proposal_id"]),
                "undo": post("undo"),
            }


def swept(report):
    with SimulatedHub(report).running() as hub:
        return json.loads(doctor(["hub", hub.url, "--json"], ENV, "/").stdout)


def test_routes_and_each_hub_command_on_the_others_server(then_and_now, lost):
    then, now = then_and_now(lambda: served(lost))
    assert lost_fields(then, now) == set()
    for answers in (then, now):
        assert (answers["fix"]["status"], answers["undo"]["status"]) == ("fixed", "undone")
        assert errors(answers["swept"]) == ["library-not-on-path"]
        sweeps = then_and_now(lambda answers=answers: swept(answers["swept"]))
        assert lost_fields(*sweeps) == set()
        for sweep in sweeps:
            assert rows(sweep) == [("ann", "broken")]
            assert outcome(sweep["reports"][0]) == outcome(answers["swept"])


def test_a_snapshot_of_the_release_gives_the_same_findings(released, then_and_now, tensorflow):
    working = tensorflow.login_env | {
        "LD_LIBRARY_PATH": f"{tensorflow.driver}:{tensorflow.root}/cuda"
    }
    with released():
        doctor(["snapshot", "-o", "ssh.json", PATIENT], working, tensorflow.home, check=True)
    then, now = then_and_now(lambda: tensorflow.check("--against", "ssh.json"))
    assert outcome(now) == outcome(then) == ("broken", [("library-not-on-path", "error", True)])
    assert lost_fields(then, now) == set()
    assert {key: now["shell"][key] for key in ("gpus", "variables")} == {
        key: then["shell"][key] for key in ("gpus", "variables")
    }


def test_the_release_opens_a_snapshot_of_today(released, tensorflow):
    assert tensorflow.doctor("snapshot", "-o", "ssh.json", PATIENT).returncode == 0
    with released():
        assert tensorflow.check("--against", "ssh.json")["shell"]["gpus"]


def test_a_fix_by_the_release_is_recognised_and_undone(released, lost):
    original = lost.spec.read_bytes()
    with lost.kernel() as older:
        with released():
            assert answer(lost, "fix", "--yes", "--kernel", "ml", PATIENT)["status"] == "fixed"
        assert "gpudoctor-fix" in lost.spec.read_text()
        assert "in place already" in older.check()["findings"][0]["fix"]["text"]
    assert codes(lost.check_in_kernel()) == []
    assert answer(lost, "undo", "--yes")["status"] == "undone"
    assert lost.spec.read_bytes() == original


def test_a_kernelspec_that_the_release_made_is_removed(released, lost):
    folder = lost.spec.parents[1]
    (lost.home / "linked.json").hardlink_to(lost.spec)  # so that it is copied, and not edited
    with released():
        assert answer(lost, "fix", "--yes", "--kernel", "ml", PATIENT)["status"] == "fixed"
    (made,) = {path.name for path in folder.iterdir()} - {"ml"}
    assert in_new_kernel(lost, name=made) == "1"
    assert answer(lost, "undo", "--yes")["status"] == "undone"
    assert [path.name for path in folder.iterdir()] == ["ml"]
