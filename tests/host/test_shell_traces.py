"""A login leaves no dead socket, and does not touch the user's history."""

import signal
import subprocess
import sys

import pytest
from support.footprints import processes_of, settled
from support.kernels import codes
from support.libraries import write
from support.shells import SHELLS, SYNTAX, origin, use

AGENT = "ssh-agent -a ~/agent > /dev/null && echo >> ~/started"
# Longer than any of these shells would keep it.
OLD_LINES = "".join(f"echo {number}\n" for number in range(3000))
BASH = "HISTFILE=~/.history; shopt -s histappend; PROMPT_COMMAND='history -a'"
ZSH = "HISTFILE=~/.history; HISTSIZE=100; SAVEHIST=100"
# Runs a command where ptrace is refused, since a process can have only one tracer.
TRACED = """
import ctypes, os, sys
ptrace = lambda action, pid, data: ctypes.CDLL(None).ptrace(action, pid, None, ctypes.c_long(data))
if not (first := os.fork()):
    ptrace(0, 0, 0)
    os.execv(sys.argv[1], sys.argv[1:])
os.wait()
ptrace(0x4200, first, 0x1E)  # follow every fork, thread and exec
ptrace(7, first, 0)
while True:
    pid, status = os.waitpid(-1, 0x40000000)
    if os.WIFSTOPPED(status):
        ptrace(7, pid, 0 if os.WSTOPSIG(status) in (5, 19) else os.WSTOPSIG(status))
    elif pid == first:
        break
"""


def system(*values):
    return pytest.param(*values, marks=pytest.mark.system)


def command(box):
    return [sys.executable, "-m", "jupyter_gpu_doctor", "--python", box.python, "--timeout=120"]


def histories(box):
    files = [path for path in box.home.rglob("*history*") if ".ipython" not in path.parts]
    return {path.name: (path.stat().st_mtime_ns, path.stat().st_size) for path in files}


def with_histories(box):
    for name in (".bash_history", ".history"):
        write(box.home / name, OLD_LINES)
    write(box.home / ".local/share/fish/fish_history", "- cmd: echo\n  when: 1\n")
    return histories(box)


@pytest.mark.system
@pytest.mark.parametrize("shell", SYNTAX)
def test_an_agent_removes_its_socket(box, shell):
    use(box, shell, AGENT, SYNTAX[shell][2].format(box.driver))
    assert origin(box.check())
    assert (box.home / "started").exists()
    assert not (box.home / "agent").exists()


@pytest.mark.system
def test_an_agent_removes_its_socket_at_a_timeout(gpu):
    gpu.bashrc(AGENT, "sleep 600", "touch ~/went-on")
    assert codes(gpu.check("--timeout", "8")) == ["shell-unavailable"]
    left = [name for name in ("started", "agent", "went-on") if (gpu.home / name).exists()]
    assert left == ["started"]


@pytest.mark.system
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_agent_removes_its_socket_when_the_doctor_is_ended(box, number):
    box.bashrc(AGENT, "sleep 600")
    listening = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command(box), env=box.login_env, cwd=box.home, **listening) as doctor:
        assert settled((box.home / "started").exists, True)
        doctor.send_signal(number)
    assert settled(lambda: processes_of(box.home), []) == []
    assert not (box.home / "agent").exists()


@pytest.mark.full
def test_a_daemon_tidies_up_even_under_one_that_will_not_end(gpu):
    write(gpu.home / "tidy", "trap 'rm ~/lock; exit' TERM; sleep 600 & : > ~/lock; wait")
    write(gpu.home / "stubborn", "sh ~/tidy & trap '' TERM; exec sleep 600")
    gpu.bashrc("setsid sh ~/stubborn &", "until [ -e ~/lock ]; do sleep 0.01; done")
    assert gpu.check()["shell"]["gpus"]
    assert (processes_of(gpu.home), (gpu.home / "lock").exists()) == ([], False)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("successor", "settings"),
    [
        ("bash -i", "true"),
        ("bash -il", BASH),
        ("env A=1 /bin/bash", BASH + "; trap 'history -a' DEBUG"),
        system("zsh -il", ZSH),
        system("zsh -il", ZSH + "; setopt INC_APPEND_HISTORY"),
        system("zsh", ZSH + "; setopt SHARE_HISTORY"),
        system("fish -i", "true"),
        system("tcsh -i", "set history = 100 savehist = 100"),
        system("tcsh -l", "set history = 100 savehist = (100 merge)"),
    ],
)
def test_a_shell_that_takes_over_leaves_the_history_alone(box, successor, settings):
    """The line is named, so the tracing run is covered too."""
    shell = next(name for name in SYNTAX if name in successor)
    lines = [settings, SYNTAX[shell][2].format(box.driver)]
    hand_over = f'[ "$AGAIN" ] || AGAIN=1 exec {successor}'
    use(box, shell, *lines)
    use(box, "bash", hand_over, *lines * (shell == "bash"))
    before = with_histories(box)
    assert origin(box.check())[0] == f"~/{SYNTAX[shell][0]}"
    assert histories(box) == before


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("shell", "settings"),
    [
        ("bash", "HISTSIZE=10; HISTFILESIZE=10"),
        system("zsh", ZSH + "; setopt SHARE_HISTORY"),
        system("tcsh", "set history = 100 savehist = 100"),
    ],
)
def test_a_plain_login_leaves_the_history_alone(box, shell, settings):
    use(box, shell, settings, SYNTAX[shell][2].format(box.driver))
    before = with_histories(box)
    assert origin(box.check())
    assert histories(box) == before


@pytest.mark.full
def test_the_shell_that_takes_over_keeps_its_options(box):
    write(box.home / "other", f"export LD_LIBRARY_PATH={box.driver}\n")
    box.bashrc("exec bash --rcfile ~/other -i")
    assert box.check()["shell"]["gpus"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("line", "through"),
    [("{ AGAIN=1 bash -i; exit; }", []), ("AGAIN=1 exec bash -i", [sys.executable, "-c", TRACED])],
    ids=["a child", "no ptrace"],
)
def test_a_shell_that_takes_over_unseen_is_followed_and_saves_no_line(box, line, through):
    box.bashrc("read answer", f'[ "$AGAIN" ] || {line}', BASH)
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    history = write(box.home / ".history", "echo mine\n")
    run = {"env": box.login_env, "cwd": box.home, "capture_output": True, "text": True}
    assert "~/.bashrc:6" in subprocess.run([*through, *command(box)], **run).stdout
    assert history.read_text() == "echo mine\n"


@pytest.mark.full
@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("hands_over", [False, True])
def test_a_prompt_gets_end_of_input(gpu, shell, hands_over):
    prompt = [SYNTAX[shell][3], 'echo "<$answer>" >> ~/answers']
    use(gpu, shell, *prompt, *["exec bash --norc"] * hands_over)
    assert gpu.check()["shell"]
    assert set((gpu.home / "answers").read_text().split()) == {"<>"}
