"""A mask is traced to its line: in a module, a package, a .env file or a prompt hook."""

import os
import shutil
import subprocess

import pytest
from support.hosts import cause
from support.kernels import codes, said
from support.libraries import write
from support.shells import use

MASK = "CUDA_VISIBLE_DEVICES"
PINS = f"import os\n\nos.environ['{MASK}'] = '2'\n"
TOKEN = "hunter2-0b1c9d77e"


def masked(report):
    finding = cause(report, "devices-masked")
    assert TOKEN not in said(report)
    return finding


def place(report):
    origin = report["findings"][0]["origin"]
    return origin and (origin["file"], origin["line"])


def test_an_imported_module(gpu):
    write(gpu.home / "train.py", PINS)
    write(gpu.home / "other.py", PINS.replace("'2'", "'0'"))
    report = gpu.check_in_kernel(f"%env {MASK}=0", "import other, train")
    assert masked(report)["origin"]["quote"] == f"os.environ['{MASK}'] = '2'"
    assert place(report) == ("~/train.py", 3)


@pytest.mark.full
def test_a_cell_after_the_module(gpu):
    write(gpu.home / "train.py", PINS)
    report = gpu.check_in_kernel("import os, train", f"\nos.environ.update({MASK}='')")
    assert place(report) == ("In[2]", 2)


@pytest.mark.full
def test_a_cell_whose_value_was_replaced_is_not_blamed(gpu):
    hidden = f"import os; exec('os.environ[name] = str(3)', dict(os=os, name='{MASK}'))"
    assert masked(gpu.check_in_kernel(f"%env {MASK}=0", hidden))["origin"] is None


@pytest.mark.full
@pytest.mark.parametrize("cell", ["from lab import train", "%run lab/train.py"])
def test_a_script_that_then_fails(gpu, cell):
    write(gpu.home / "lab/__init__.py", "")
    write(gpu.home / "lab/train.py", "import settings\nraise RuntimeError\n")
    write(gpu.home / "settings.py", PINS + "raise RuntimeError\n")
    with gpu.kernel() as kernel:
        kernel.outputs(cell)
        assert place(kernel.check()) == ("~/settings.py", 3)


@pytest.mark.full
def test_an_installed_package_among_others_that_only_could(gpu):
    site = gpu.root / "site-packages"
    write(site / "pinning/__init__.py", "from . import setup")
    write(site / "pinning/setup.py", PINS)
    write(site / "idle.py", f"import os\ndef pin(n):\n    os.environ['{MASK}'] = n\n")
    write(site / "tool.py", PINS.replace("\n\n", "\nif __name__ == '__main__':\n    "))
    gpu.env["PYTHONPATH"] = site
    report = gpu.check_in_kernel("import pinning, idle, tool")
    assert place(report) == (f"{site}/pinning/setup.py", 3)
    assert "installed package" in masked(report)["fix"]["text"]
    assert place(gpu.check_in_kernel("import idle, tool; idle.pin('2')")) is None


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("file", "cell"),
    [
        (".env", "import dotenv; dotenv.load_dotenv()"),
        ("conf/gpu.txt", "from dotenv import load_dotenv; load_dotenv('conf/gpu.txt')"),
        ("local.env", "%load_ext dotenv\n%dotenv -o local.env"),
        ("lab/.env", "import lab.settings"),
    ],
)
def test_a_file_that_python_dotenv_loads(gpu, file, cell):
    write(
        gpu.home / "lab/settings.py", "import dotenv\ndotenv.load_dotenv(__file__[:-11] + '.env')"
    )
    write(gpu.home / file, f"API_KEY={TOKEN}\n# {MASK}=0\nexport {MASK} = '1'  # the second\n")
    report = gpu.check_in_kernel(cell)
    assert masked(report)["proven"]
    assert place(report) == (f"~/{file}", 3)


@pytest.mark.full
def test_a_dotenv_file_that_nothing_loads_is_not_blamed(gpu):
    write(gpu.home / ".env", f"{MASK}=1\n")
    assert codes(gpu.check_in_kernel()) == []
    gpu.env[MASK] = "1"
    assert place(gpu.check_in_kernel()) is None
    gpu.env["VSCODE_PID"] = "1"
    assert place(gpu.check_in_kernel()) == ("~/.env", 1)


@pytest.mark.full
def test_a_file_that_a_wrapper_loads(gpu):
    write(gpu.home / ".env", f"{MASK}=1\n")
    gpu.kernelspec(wrapper=[gpu.python, "-m", "dotenv", "run", "--"])
    assert place(gpu.check_in_kernel()) == ("~/.env", 1)


def allowed(box, folder, text):
    write(folder / ".envrc", text)
    subprocess.run(["direnv", "allow", folder], env=box.login_env, check=True)


@pytest.mark.system
@pytest.mark.sampled
@pytest.mark.parametrize(
    ("envrc", "expected"),
    [
        (f"export API_KEY={TOKEN}\nexport {MASK}=1\n", ("~/project/.envrc", 2)),
        (f"export {MASK}=$(echo 1)\n", ("~/project/.envrc", 1)),
        ("dotenv\n", ("~/project/.env", 2)),
        ("name=CUDA_VISIBLE\nexport ${name}_DEVICES=1\n", ("~/project/.envrc", None)),
    ],
)
def test_jupyter_was_started_under_direnv(gpu, envrc, expected):
    write(gpu.home / "project/.env", f"API_KEY={TOKEN}\n{MASK}=1\n")
    allowed(gpu, gpu.home / "project", envrc)
    with gpu.kernel(through=["direnv", "exec", gpu.home / "project"]) as kernel:
        report = kernel.check()
    assert place(report) == expected
    assert "Remove the setting of" in said(masked(report)["fix"])


HOOKS = {
    "bash": 'eval "$(direnv hook bash)"',
    "zsh": 'eval "$(direnv hook zsh)"',
    "fish": "direnv hook fish | source",
}


@pytest.mark.system
@pytest.mark.parametrize("shell", HOOKS)
def test_the_terminal_gets_a_folder_from_direnv(box, shell):
    use(box, shell, HOOKS[shell])
    allowed(box, box.home / "project", f"\npath_add LD_LIBRARY_PATH {box.driver}\n")
    os.symlink(box.home / ".machine", box.home / "project/.machine")
    report = box.check_in_kernel("%cd project")
    assert cause(report, "library-not-on-path")["proven"]
    assert (place(report), len(report["shell"]["gpus"])) == (("~/project/.envrc", 2), 1)


@pytest.mark.system
def test_an_envrc_that_is_not_allowed_does_not_run(gpu):
    assert shutil.which("direnv")
    gpu.bashrc(HOOKS["bash"])
    write(gpu.home / ".envrc", f"touch ran\nexport {MASK}=1\n")
    assert (codes(gpu.check()), (gpu.home / "ran").exists()) == ([], False)


def test_a_prompt_hook_of_ones_own_runs_and_no_other(gpu):
    gpu.bashrc("pick() {", f"  export {MASK}=1", "}", "draw() { touch ~/drawn; }")
    gpu.bashrc("PROMPT_COMMAND='draw; pick; touch ~/drawn'", "set -eu")
    gpu.env[MASK] = "1"
    assert place(gpu.check()) == ("~/.bashrc", 5)
    assert not (gpu.home / "drawn").exists()
