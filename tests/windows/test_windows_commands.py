"""A suggested command means the same in a cell, in cmd and in PowerShell."""

import json
import subprocess
import sys

import pytest
from support.libraries import write
from support.pythons import conda_environment

from jupyter_gpu_doctor.model.text import windows_word

ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
WORDS = [
    "torch>=2.9",
    "jax[cuda12]",
    "a,b;c",
    r"C:\Program Files (x86)\R&D\it's",
    r"\\wsl$\Ubuntu\Мои проекты",
    "C:\\two words\\",
    "https://download.pytorch.org/whl/cu130",
    "@list",
]
MEANT = ["torch >=2.9", *WORDS[1:]]


@pytest.mark.parametrize(
    "text", [r"C:\$(calc)\x", r"C:\%PATH%", "C:\\a`nb", "C:\\a\u201d;calc", r"C:\a&calc", "a\nb"]
)
def test_what_a_terminal_would_run_or_expand_is_left_out(text):
    assert windows_word(text).startswith('"(write the path yourself')


@pytest.mark.full
@pytest.mark.system
def test_in_cmd_and_in_a_cell(windows):
    folder = windows.home / "Ada Lovelace/env"
    windows.python(f"import venv; venv.create({windows.path(folder)!a})")
    write(folder / "Lib/site-packages/pip.py", ECHO)
    python = windows.path(folder / "Scripts/python.exe")
    call = f"Command.PIP(python={python!a}, action='install', packages={WORDS!a})"
    line = windows.python(
        f"from jupyter_gpu_doctor.model.remedy import Command; print(*{call}.lines())"
    )
    assert line.startswith(f'cmd /c call "{python}" -m pip')
    typed = "cmd /s /c " + f'"{line}"'
    in_cmd = windows.python(f"import subprocess; subprocess.run({typed!a})")
    with windows.kernel() as kernel:
        in_a_cell = kernel.run(f"!{line}")
    assert json.loads(in_cmd) == json.loads(in_a_cell) == ["install", *MEANT]


@pytest.mark.full
@pytest.mark.system
def test_in_powershell(tmp_path):
    """Its build for Linux, handing arguments on as Windows PowerShell does."""
    shell = conda_environment("tool-powershell", "powershell")
    echo = write(tmp_path / "echo.py", ECHO)
    words = WORDS[:5] + WORDS[6:]  # on Linux, no program halves the backslashes before a quote
    line = " ".join([sys.executable, str(echo), *map(windows_word, words)])
    script = write(tmp_path / "line.ps1", f"$PSNativeCommandArgumentPassing = 'Legacy'\n{line}\n")
    env = {"HOME": str(tmp_path), "DOTNET_ROOT": str(shell / "lib/dotnet")}
    env |= {"PATH": f"{shell}/bin:{shell}/lib/dotnet:/usr/bin", "POWERSHELL_TELEMETRY_OPTOUT": "1"}
    said = subprocess.check_output([shell / "bin/pwsh", "-NoProfile", script], env=env)
    assert json.loads(said) == MEANT[:5] + MEANT[6:]
