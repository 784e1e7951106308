"""What the redactor hides, and what it must leave alone."""

import ast
import json
from pathlib import Path

import pytest
from support.logs import outcome, read

import jupyter_gpu_doctor
from jupyter_gpu_doctor.host import rcfiles
from jupyter_gpu_doctor.model import redaction, variables

pytestmark = pytest.mark.interpreter

# Put together here, so that no scanner takes this file for a leak.
KEYS = [
    prefix + "Zq7" * length
    for prefix, length in [
        *(("ghp_", 12), ("github_pat_", 27), ("glpat-", 7), ("hf_", 11), ("npm_", 12)),
        *(("sk-", 16), ("sk-proj-", 16), ("sk-ant-api03-", 30), ("sk_live_", 8), ("xoxb-12-", 9)),
        *(("AIza", 12), ("ya29.", 30), ("pypi-AgEI", 30), ("nvapi-", 21)),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.", 14),
        ("AKIA" + "Z7" * 8, 1),
    ]
]
FORMS = [
    *("https://ada:Zq7@host/simple", "https://Zq7@host", "s3://ada:Zq7/Zq7@host"),
    *("https://ada@site.org:Zq7@Zq7@host/", "http://host:8888/lab?token=Zq7", "?a=1&sig=Zq7%3D"),
    *("?X-Amz-Signature=Zq7", "/t/ab-12345678-1234-1234-1234-1234567890ab/Channel"),
    *("run --token=Zq7", "run --password Zq7", "run --api-key 'Zq7 Zq7'", "curl -u ada:Zq7"),
    *("--IdentityProvider.token=Zq7", "DB_PASS=Zq7/Zq7:Zq7", 'PGPASSWORD="Zq7 Zq7"', "PW=Zq7"),
    *("{'api_key': 'Zq7'}", '{\\"token\\": \\"Zq7\\"}', "login(token='Zq7')", "password: Zq7"),
    *("Authorization: Bearer Zq7Zq7Zq7", "Authorization: token Zq7Zq7Zq7", 'secret = "Zq7"'),
    "-----BEGIN " + "RSA PRIVATE KEY-----\nZq7\nZq7",
    *("GH_PAT=Zq7", "hf_path" + "Zq7" * 11),
    *KEYS,
]
INNOCENT = [
    "/nix/store/9df65igwjmf2wbw0gbrrgair6piqjgmi-cuda-12.4/lib",
    "/opt/spack/cuda-12.4.0-x3jvbmqlwh6w2kxkfyq3a7rhlqzqnd5e/lib64:/opt/python@3.11/bin",
    "http://host:8080/a:/opt/python@3.11/bin",
    "/data/sk-learn-experiments-2024-01/hf_cache/tokens/keys/lib",
    "TOKENIZERS_PARALLELISM=false PWD=/work bypass=1 monkey=2 --xla_disable_hlo_passes=a",
    "KeyError: 'cuda'; Key was rejected by service",
    "docker run -u 1000:1000 --gpus all; env -u CUDA_VISIBLE_DEVICES",
    "GPU-a0b1c2d3-e4f5-0617-2839-4a5b6c7d8e9f",
    'export HF_TOKEN=$HF_TOKEN "API_KEY": … "A_TOKEN=…"',
]


def redacted(line, env=(), *commands):
    return redaction.redactor("", variables.secrets(dict(env), *commands))(line)


@pytest.mark.parametrize("line", FORMS)
def test_a_secret_is_known_by_its_form(line):
    shown = redacted(f"it said {line}")
    assert shown.startswith("it said ") and redaction.HIDDEN in shown
    assert "Zq7" not in shown and "1234" not in shown
    assert redacted(shown) == shown


@pytest.mark.parametrize("line", INNOCENT)
def test_a_look_alike_stays(line):
    assert redacted(line) == line


def test_our_own_sentences_and_commands_stay():
    package = Path(jupyter_gpu_doctor.__file__).parent
    worded = [*package.glob("rules/*.py"), *package.glob("logs/catalogue/*.py")]
    nodes = (node for path in worded for node in ast.walk(ast.parse(path.read_text())))
    lines = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    weak = {"JUPYTER_TOKEN": "jupyter", "PASSWORD": "kernel", "A_KEY": "1000", "B_KEY": "true"}
    redact = redaction.redactor("", variables.secrets(weak))
    assert len(lines) > 1000
    assert [line for line in lines if redact(line) != line] == []


@pytest.mark.parametrize(
    ("env", "command", "line"),
    [
        ({"DB_PASSWORD": "hunter2"}, [], "/mnt/hunter2/lib"),
        ({"MYSQL_PWD": "hunter#two"}, [], "denied: hunter%23two"),
        ({"PW": "hunter\\two"}, [], "ValueError: 'hunter\\\\two'"),
        ({"A_SECRET": "/hunter2+" + "Zq7" * 10}, [], "bad: /hunter2+" + "Zq7" * 10),
        ({"SSH_KEY": "a\n" + "hunter" * 9 + "\nb"}, [], "line 2: " + "hunter" * 9),
        ({"PIP_INDEX_URL": "https://ada:hunter%402@host/simple"}, [], "hunter@2 was refused"),
        ({"PATH": "/bin:https://ada:hunter@host/bin"}, [], "/work/hunter@host/bin"),
        ({"A_TOKEN": "abcd-hunter-1", "B_TOKEN": "hunter-1-hunter"}, [], "abcd-hunter-1-hunter"),
        ({}, ["run", "--password", "hunter 22"], "no folder hunter 22"),
        ({}, ["sh", "-c", "A_TOKEN='hunter22' exec run"], "/mnt/hunter22"),
    ],
)
def test_a_known_secret_is_hidden_however_it_is_spelled(env, command, line):
    assert "hunter" not in redacted(line, env, command)


def test_a_setting_with_a_secrets_name_stays():
    env = {"CACHE_KEY": "cuda-12.4", "TOKENIZER": "gpt2-xl", "A_KEY": "/opt/keys/a", "PWD": "/opt"}
    line = "/opt/keys/a:/usr/local/cuda-12.4/lib:/data/gpt2-xl"
    command = ["hub", "--ssl-key", "/opt/keys/a", "--no-auth", "gpt2-xl", "--token=''"]
    assert redacted(line, env, command) == line
    assert variables.secrets({}, command) == set()


def test_last_words_hide_plain_words_and_what_the_cut_would_split():
    secrets = variables.secrets({"PGPASSWORD": "swordfish", "A_TOKEN": "Zq7" * 9})
    assert redaction.last_words("first\nbad: swordfish\n", secrets) == "bad: [hidden]"
    assert redaction.last_words("." * 290 + "Zq7" * 9, secrets) == "." * 290 + "[hidden]"


@pytest.mark.parametrize("line", FORMS)
def test_no_secret_in_a_pasted_log_is_quoted(line):
    failure = "libcudnn.so.8: cannot open shared object file: No such file or directory"
    in_a_path = line if " " not in line and not line.startswith("?") else "x"
    report = read(
        f"Traceback (most recent call last):\n  File 'a.py', line 1\n    {line}\n"
        f"{line} ImportError: {failure}; LD_LIBRARY_PATH: /opt/lib:/x/{in_a_path} {line}\n"
    )
    assert outcome(report) == "library-missing"
    assert "LD_LIBRARY_PATH=/opt/lib" in json.dumps(report) and "Zq7" not in json.dumps(report)


@pytest.mark.parametrize(
    ("line", "quote"),
    [
        ('eval "$(vault env --project ml hunter2)"', None),
        ('sh -c "PATH=/x login ada hunter2"', None),
        ("conda activate ml -p hunter2", "conda activate ml"),
        ("true && ml cuda/12 gcc # hunter2", "ml cuda/12 gcc"),
        ('Environment="PATH=/x" "DB=hunter2"', '"PATH=/x"'),
    ],
)
def test_other_words_of_an_rc_line_are_not_quoted(line, quote):
    assert rcfiles.quotable(line, "PATH") == quote
