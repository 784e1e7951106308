"""What a test can see of plain wording, in every golden report."""

import json
import re
import subprocess

import pytest
from support import goldens
from support.logs import SAMPLES

from jupyter_gpu_doctor.model.codes import Code
from jupyter_gpu_doctor.model.remedy import Command
from jupyter_gpu_doctor.render import html, markdown, terminal

FILES = [
    *(path.with_suffix(".json") for path in sorted(goldens.FOLDER.glob("*/*.txt"))),
    *(path.with_suffix(".json") for path in SAMPLES),
]
# Each with a sentence that has the fault, and one that has not.
FAULTS = {
    "a status number with no words": (
        r"\b(returns|returned|gives|error|status) -?\d+\b(?! \(|[):]|\.\d)",
        "Creating a context gives error 2.",
        "CUDA finds no GPU: cuInit returns 100 (CUDA_ERROR_NO_DEVICE).",
    ),
    "a driver's call in place of what it means": (
        r"^(cu|hip|nvml)[A-Z]\w+ returns",
        "cuInit returns 100 (CUDA_ERROR_NO_DEVICE).",
        "CUDA finds no GPU: cuInit returns 100 (CUDA_ERROR_NO_DEVICE).",
    ),
    "an opening pronoun": (
        r"^(It|Its|They|That is so)\b(?! is not known whether)",
        "It was set after the kernel started.",
        "The variable was set after the kernel started.",
    ),
    "a word of the trade": (
        r"\b(sonames?|rc files?|device nodes?|[Tt]he loader (says|finds|skips)|[Tt]he probe)\b",
        "cron reads no rc file.",
        "cron reads no shell start-up file, such as .bashrc.",
    ),
    "a package with no name": (
        r"^the (program|package) (was built|found|says|fell)",
        "the program was built without GPU support",
        "XGBoost was built without GPU support",
    ),
}


@pytest.fixture(scope="module")
def reports():
    return {path.stem: json.loads(path.read_bytes()) | {"doctor_version": ""} for path in FILES}


@pytest.fixture(scope="module")
def findings(reports):
    return [finding for report in reports.values() for finding in report["findings"]]


def advice(finding):
    fix = finding["fix"]
    return [it for it in (fix, fix["lasting"], fix.get("install")) if it] if fix else []


def own_words(text):
    """Without what it quotes from another program."""
    return re.sub(r'"[^"]*"|(fails with|failed with|error was|printed|says): .*', "", text)


@pytest.mark.parametrize("fault", FAULTS)
def test_no_message_has(fault, reports, findings):
    pattern, bad, good = FAULTS[fault]
    assert re.search(pattern, bad) and not re.search(pattern, good)
    texts = {text for it in reports.values() for text in (it["summary"], *it["limits"])}
    for finding in findings:
        texts |= {finding["title"], *finding["evidence"], *(it["text"] for it in advice(finding))}
    assert [text for text in sorted(texts) if re.search(pattern, own_words(text))] == []


def test_a_fix_does_not_lean_on_the_evidence_that_follows_it(findings):
    leaning = r"^(Remove|Install|Replace|Repair|Load|Register|Leave) (it|them|that)\b|go with it\b"
    texts = {finding["fix"]["text"] for finding in findings if finding["fix"]}
    assert [text for text in sorted(texts) if re.search(leaning, text)] == []


def test_every_error_says_what_to_do(findings):
    assert [it["title"] for it in findings if it["severity"] == "error" and not it["fix"]] == []


def test_no_path_is_repeated_before_the_fix(reports):
    for name, report in reports.items():
        before, found, _ = terminal.render(report).partition("\n  fix:")
        paths = re.findall(r"[~\w.-]*(?:/[\w.+-]*[\w+-]){2,}", before) if found else []
        assert all(paths.count(path) <= 2 for path in paths), name


def test_no_command_gives_a_variable_a_tilde_for_the_home(findings):
    advised = (it for finding in findings for it in advice(finding))
    lines = {line for it in advised for line in it["commands"] if "~" not in it["text"]}
    # One that the kernel's variable has, letter for letter, is kept in quotes.
    assert [line for line in lines if re.search(r"\w=([^\s']*:)?~/", line)] == []


@pytest.mark.parametrize("value", ["{0}/a", "/b:{0}/my cuda:{0}", "{0}/it's $x`!`:/b{0}/c:{0}2"])
def test_a_shell_reads_the_home_back(value):
    home = "/home/a l"
    value = value.format(home)
    (line,) = Command.DOCKER_VARIABLES({"X": value}).lines(home)
    script = f'docker() {{ printf %s "$3"; }}; {line}'
    done = subprocess.run(["/bin/sh", "-c", script], env={"HOME": home}, capture_output=True)
    assert "$HOME" in line and done.stdout.decode() == f"X={value}"


@pytest.mark.parametrize("view", [terminal, markdown, html])
def test_a_view_gives_the_fault_then_the_fix_then_the_evidence(view, reports):
    shown = view.render(reports["a_conda_lib_folder_is_never_put_on_the_path_whole"])
    parts = ("cannot find 7", "mkdir", "libraries are in", "not found", "bashrc:4", "With only")
    places = [shown.index(part) for part in parts]
    assert places == sorted(places)


def test_the_pages_use_no_word_of_the_trade():
    pattern = FAULTS["a word of the trade"][0]
    assert [code for code in Code if re.search(pattern, " ".join(code.page.split()))] == []
