"""Checks of real Windows kernels and Pythons, under Wine."""

import json
import subprocess

import pytest
from support import wine
from support.kernels import alarms, assert_no_alarm, codes, errors, said
from support.libraries import write
from support.windows_faults import (
    NEEDS,
    TOOLKIT,
    add_card,
    assert_speaks_of_windows,
    program_and_toolkit,
)
from support.wine import MACHINE_VARIABLES, PYTHON, USER_VARIABLES

pytestmark = [pytest.mark.full, pytest.mark.system]
MASK = "CUDA_VISIBLE_DEVICES"
PROBES = """import psutil
def probes():
    lines = (it.info["cmdline"] or [] for it in psutil.process_iter(["cmdline"]))
    return [words for words in lines if "-B" in words]
"""


def of_python(windows, *flags, env=None):
    report = windows.check("--python", PYTHON, *flags, env=env)
    assert_speaks_of_windows(report)
    return report


def test_a_healthy_kernel_gets_both_lists_and_no_alarm_until_a_cell_masks_the_gpu(windows):
    windows.add_driver(gpus=2)
    add_card(windows, "8086", "Intel(R) UHD Graphics", "igfx")
    with windows.kernel() as kernel:
        report = kernel.check("--deep")
        assert_no_alarm(report)
        assert_speaks_of_windows(report)
        assert (codes(report), report["columns"][-1]) == ([], "new terminal")
        assert len(report["kernel"]["gpus"]) == len(report["kernel"]["nvml_gpus"]) == 2
        assert "A context was created" in report["summary"]
        assert (
            kernel.run("import ctypes; print(ctypes.windll.kernel32.GetModuleHandleW('nvcuda'))")
            == "0"
        )

        kernel.run(f"import os\nos.environ['{MASK}'] = '-1'")
        inside, outside = kernel.check(), windows.check("--pid", kernel.pid)
        for report in (inside, outside):
            assert (errors(report), report["findings"][0]["proven"]) == (["devices-masked"], True)
            assert report["findings"][0]["fix"]["text"].startswith(
                "Remove the line that sets CUDA_"
            )
        assert inside["findings"][0]["origin"]["line"] == 2

        kernel.run(f"ctypes.CDLL('nvcuda.dll').cuInit(0)\ndel os.environ['{MASK}']")
        report = kernel.check()
        assert (report["verdict"], alarms(report)) == ("unknown", ["restart-needed"])


def test_no_card_no_driver_and_integrated_graphics_are_told_apart(windows):
    def first():
        return of_python(windows, "--no-shell")["findings"][0]

    add_card(windows, "10DE", "High Definition Audio Controller", "HDAudBus", kind="0403")
    assert first()["title"] == "this computer has no NVIDIA GPU"
    add_card(windows, "8086", "Intel(R) Iris(R) Xe Graphics", "igfx")
    finding = first()
    assert (finding["code"], finding["title"]) == (
        "no-gpu-hardware",
        "this computer has only Intel graphics",
    )
    add_card(windows, "10DE", "3D Video Controller", kind="0302")
    finding = first()
    assert finding["code"] == "driver-not-loaded"
    assert "nvcuda.dll" in said(finding) and "nvidia.com/drivers" in finding["fix"]["text"]


def test_a_crash_and_a_hang_cost_one_worker_and_leave_no_process(windows):
    windows.add_driver()
    windows.hardware(INIT_CRASH=1)
    report = of_python(windows, "--no-shell")
    assert (
        report["findings"][0]["title"] == "a test process crashed (an access violation) in cuInit"
    )
    assert len(report["kernel"]["nvml_gpus"]) == 1

    windows.hardware(INIT_SLEEP=900)
    done = windows.doctor("--python", PYTHON, "--no-shell", "--json", "--timeout=25")
    report = json.loads(done.stdout)
    assert (report["verdict"], codes(report)) == ("unknown", ["driver-hang"])
    assert "cuInit" in report["findings"][0]["title"]
    assert_speaks_of_windows(report)
    assert windows.python(PROBES + "print(probes())") == "[]"


def test_a_killed_doctor_leaves_no_process(windows):
    windows.add_driver()
    windows.hardware(INIT_SLEEP=900)
    script = """
import subprocess, sys, time
words = ["-m", "jupyter_gpu_doctor", "--python", sys.executable, "--no-shell", "--timeout=500"]
doctor = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
# Wine leaves a process half made if its parent dies meanwhile, so wait until none is starting.
before, now = None, set()
while now != before or "compute" not in now:
    assert doctor.poll() is None
    time.sleep(3)
    before, now = now, {words[-1] for words in probes()}
doctor.kill()
for _ in range(100):
    time.sleep(0.2 if probes() else 0)
print(probes())
"""
    assert windows.python(PROBES + script) == "[]"


def test_a_toolkit_installed_after_jupyter_started_is_traced_to_the_registry(windows):
    windows.add_driver()
    program_and_toolkit(windows)
    with windows.kernel() as kernel:
        windows.set_value(USER_VARIABLES, "CUDA_PATH", TOOLKIT.removesuffix(r"\bin"), "REG_SZ")
        windows.set_value(USER_VARIABLES, "pAtH", r"%CUDA_PATH%\BIN\;C:\nowhere")
        report = kernel.check(NEEDS)
    finding = report["findings"][0]
    assert (finding["code"], finding["proven"]) == ("library-not-on-path", True)
    assert finding["origin"]["file"] == USER_VARIABLES + r"\pAtH"
    assert "A new terminal has this already" in said(finding["fix"])
    (rows,) = (part["rows"] for part in report["comparison"] if part["title"] == "PATH")
    assert "does not exist" in said(next(row for row in rows if row["label"] == r"C:\nowhere"))
    assert_speaks_of_windows(report)


def test_a_mask_is_traced_to_the_registry_or_to_kernel_json(windows):
    windows.add_driver()
    spec = windows.kernelspec(env={MASK: "-1"})
    assert windows.check("--kernel", "ml")["findings"][0]["origin"]["file"] == windows.path(spec)
    windows.set_value(MACHINE_VARIABLES, MASK, "4")
    finding = of_python(windows)["findings"][0]
    assert finding["origin"]["file"].lower() == rf"{MACHINE_VARIABLES}\{MASK}".lower()
    assert f"delete {MASK}" in finding["fix"]["text"]


def test_a_conda_environment_that_was_never_activated(windows):
    windows.add_driver()
    program_and_toolkit(windows, r"C:\hooked\bin")
    hook = windows.drive / "Python/etc/conda/activate.d/cuda.bat"
    write(hook, "@set PATH=C:\\hooked\\bin;%PATH%\r\n")
    report = of_python(windows, *NEEDS.split())
    assert (errors(report), report["findings"][0]["proven"]) == (
        ["environment-not-activated"],
        True,
    )
    assert r"would have put C:\hooked\bin on PATH" in " ".join(report["findings"][0]["evidence"])
    assert report["summary"].endswith("In a new terminal it can (Simulated GPU).")


def test_setup_runs_in_cmd(windows):
    windows.add_driver(gpus=2)
    script = write(windows.home / "my tools/один.bat", f"@set {MASK}=1\r\n")
    report = of_python(windows, "--setup", f'"{windows.path(script)}"')
    assert (report["shell"]["variables"][MASK], len(report["shell"]["gpus"])) == ("1", 1)
    assert "shell-unavailable" in codes(of_python(windows, "--setup", "exit"))


def test_a_virtual_environment_with_an_odd_path_and_a_console_in_a_legacy_code_page(windows):
    windows.add_driver()
    python = r"C:\users\ada\Мои проекты 机器\env\Scripts\python.exe"
    folder = python.rpartition(r"\Scripts")[0]
    windows.python(f"import venv; venv.create({folder!a}, system_site_packages=True)")
    windows.kernelspec(python=python.replace("\\", "/"))
    with windows.kernel("ml") as kernel:
        for report in (kernel.check(), windows.check("--pid", kernel.pid)):
            assert_no_alarm(report)
            assert report["kernel"]["python"]["executable"].replace("/", "\\") == python
            assert report["target"]["kernelspec"]["name"] == "ml"
        sweep = windows.doctor("kernels", "--json", "--timeout=240")
    assert [it["verdict"] for it in json.loads(sweep.stdout)["reports"]] == ["ok"]
    legacy = {"PYTHONIOENCODING": "cp437"}
    done = windows.doctor("--python", python, "--no-shell", "--timeout=240", env=legacy)
    assert (done.returncode, done.stderr) == (0, "")
    assert "sees 1 GPU" in done.stdout


def test_a_kernel_inside_wsl_is_not_judged_from_windows(windows):
    windows.add_driver()
    source = r"""#include <stdio.h>
    #include <windows.h>
    int main(void) { printf("%lu\n", GetCurrentProcessId()); fflush(stdout); return getchar(); }"""
    wsl = wine.compile_c(windows.drive / "apps/wsl.exe", source)
    argv = [windows.path(wsl), "python3", "-m", "ipykernel_launcher", "-f", "kernel-1.json"]
    with windows.start(argv, None, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        report = windows.check("--pid", int(process.stdout.readline()))
    assert report["verdict"] == "unknown"
    assert "it runs inside WSL, and Jupyter runs in Windows" in report["summary"]


def test_windows_python_started_from_wsl_is_noticed(windows):
    source = "#include <stdlib.h>\nint main(int n, char **words) { return system(words[1]); }"
    wsl = wine.compile_c(windows.drive / "apps/wsl.exe", source)
    line = f"{PYTHON} -m jupyter_gpu_doctor --python {PYTHON} --no-shell --json --timeout=240"
    report = json.loads(windows.run(windows.path(wsl), line).stdout)
    assert "different sides of WSL" in report["findings"][-1]["title"]


def test_the_servers_routes(windows):
    windows.add_driver()
    spec = windows.kernelspec(env={MASK: "-1"})
    before = spec.read_bytes()
    with windows.server() as server:
        route = f"gpudoctor/kernels/{server.select_kernel('ml')['kernel']['id']}"
        report = server.request("POST", f"{route}/check", {})
        assert errors(report) == ["devices-masked"]
        assert server.request("POST", f"{route}/fix", {})["status"] == "fixed"
        assert server.request("POST", f"{route}/undo", {})["status"] == "undone"
    assert spec.read_bytes() == before
