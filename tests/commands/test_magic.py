"""What people type into a cell or a terminal, and what they get back."""

import json

import pytest
from support.kernels import said

from jupyter_gpu_doctor import DoctorError
from jupyter_gpu_doctor.commands import arguments

pytestmark = pytest.mark.interpreter


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--live", "fix --live"),
        ("--yes --install", "fix --install --yes"),
        ("--live fix", "fix --live"),
        ("--json undo", "undo --json"),
        ("--kernel fix", "check --kernel fix"),
        ("--kernel undo fix", "fix --kernel undo"),
    ],
)
def test_the_command_may_come_last_or_be_implied(typed, meant):
    assert arguments.parse(typed.split(), "x") == arguments.parse(meant.split(), "x")


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("fxi", "There is no command 'fxi'. Did you mean: %gpudoctor fix"),
        ("live", "Did you mean: %gpudoctor fix --live"),
        ("widget", "Did you mean: %gpudoctor --widget"),
        ("why", "The commands are check, fix, undo,"),
        ("help why", "There is no command 'why'."),
        (
            "undo --live",
            "undo does not take '--live'. To see what it takes: %gpudoctor undo --help",
        ),
        ("--yes", "check does not take '--yes'"),
        ("--pid x", "To see what you can type: %gpudoctor check --help"),
    ],
)
def test_a_mistake_says_what_to_type(typed, answer):
    with pytest.raises(DoctorError) as raised:
        arguments.parse(typed.split(), "%gpudoctor", in_notebook=True)
    assert answer in str(raised.value)


def test_help_and_comments(gpu):
    with gpu.kernel() as kernel:
        text = kernel.run("%gpudoctor --help")
        assert (
            kernel.run("%gpudoctor help") == kernel.run("%gpudoctor help # what's there?") == text
        )
        assert kernel.run("%gpudoctor help fix") == kernel.run("%gpudoctor fix --help") != text
        assert kernel.check("# it's for a ticket")["verdict"] == "ok"
        for word in ("a#b", "'#b'"):
            assert "#b'" in kernel.outputs(f"%gpudoctor --kernel {word} # c")["stderr"]
    for shown in (text, gpu.doctor("help").stdout):
        assert all(flag in shown for flag in ("fix --live", "--widget", "--markdown"))
        for line in shown.partition("examples:")[2].splitlines():
            if line.startswith("  "):
                arguments.parse(line.strip().split("  ")[0].partition("gpudoctor")[2].split(), "x")


def test_progress_is_in_order_and_not_on_the_red_stream(lost):
    with lost.kernel() as kernel:
        for_a_program = kernel.outputs("%gpudoctor --live --dry-run --json --timeout=120")
        got = kernel.outputs("%gpudoctor fix --yes --timeout=120")
    assert got["stderr"] == for_a_program["stderr"] == ""
    assert json.loads(for_a_program["stdout"])["status"] == "shown"
    assert "Trying the fix in a copy" in said(for_a_program["shown"])
    parts = ("The fix makes", "variables will be lost", "fix --live", "Starting a fresh", "Fixed:")
    places = [got["stdout"].index(part) for part in parts]
    assert places == sorted(places)


@pytest.mark.slow
def test_with_no_target_it_says_that_other_kernels_are_running(gpu):
    gpu.login_env["LD_LIBRARY_PATH"] = str(gpu.driver)
    gpu.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    hint = "run: jupyter gpudoctor kernels"
    with gpu.kernel() as kernel:
        plain, named = gpu.check_from_terminal(), gpu.check_from_terminal("--kernel", "python3")
        fix = gpu.doctor("fix", "--timeout=120").stdout
        swept = json.loads(gpu.doctor("kernels", "--json", "--kernel=ml", "--timeout=120").stdout)
    assert (plain["verdict"], plain["target"]["kernelspec"]["name"]) == ("ok", "python3")
    assert hint in said(plain["limits"]) and hint in fix and hint not in said(named)
    assert {it["target"]["pid"]: it["verdict"] for it in swept["reports"]}[kernel.pid] == "broken"
