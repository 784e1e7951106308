"""The search for DLLs, against a real loader and in whole checks. The loader here is Wine's."""

import json

import pytest
from support.dlls import X86, dll, image, in_windows_words
from support.kernels import assert_no_alarm, errors
from support.libraries import write

pytestmark = [pytest.mark.full, pytest.mark.system]

BLAS = "cublas64_12.dll"
TOOLKIT = "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.6/bin"
# Each copy that wins is taken away, until none is found. It prints ours beside the real loader's.
_BOTH = r"""
import _ctypes, ctypes, json, os
from jupyter_gpu_doctor.probe.loaders.searching import Asking, Searching
from jupyter_gpu_doctor.probe.loaders.system import SYSTEM
from jupyter_gpu_doctor.probe.loaders.windows import native
from jupyter_gpu_doctor.probe.runtime import workers

workers.step = lambda *_: None
os.environ["PATH"] = PATH
os.add_dll_directory(r"C:\added")
os.chdir(r"C:\working")
root, name, pairs = r"C:\package\root.dll", "cublas64_12.dll", []
while not pairs or all(pairs[-1]):
    loader = SYSTEM.loader().rehearsal()
    loader.follow(Searching(Asking[ASKING]))
    loader.load([name], [root], True, "")
    try:
        handle = ctypes.CDLL(root, winmode=WINMODE)._handle
        real = native.file_of(native.handle_of(name)).replace("UNC", "\\")  # as Wine spells it
        _ctypes.FreeLibrary(handle)
        os.remove(real)
    except OSError:
        real = None
    pairs.append([path and path.lower() for path in (loader.libraries[name]["path"], real)])
print(json.dumps(pairs))
"""


@pytest.fixture
def machine(windows):
    windows.add_driver()
    return windows


def package(machine, name="fastthing", needs=(BLAS,), start="", **options):
    """Its import does what that of a compiled module does."""
    root = machine.site / name
    dll(root / "_core.pyd", needs, **options)
    core = "os.path.join(os.path.dirname(__file__), '_core.pyd')"
    write(root / "__init__.py", f"import ctypes, os\n{start}\nctypes.CDLL({core})\n")


def with_path(*folders):
    return {"WINEPATH": ";".join(folders)}


@pytest.mark.parametrize(
    ("asking", "winmode", "count"), [("PYTHON", None, 4), ("PLAIN", 0, 8), ("ALTERED", 8, 8)]
)
def test_the_real_loader_takes_the_same_files_in_the_same_order(windows, asking, winmode, count):
    share = windows.prefix / "dosdevices/unc/server/share"
    on_path = [
        windows.drive / "with space/Библиотеки 库",
        windows.drive / "slashes/bin",
        share / "bin",
    ]
    folders = ["package", "Python", "added", "working", "windows", "windows/system"]
    for folder in (*map(windows.drive.joinpath, folders), *on_path, windows.system):
        dll(folder / "CuBLAS64_12.DLL")
    dll(windows.drive / "package/root.dll", ["cuBLAS64_12.dll"])
    dll(windows.drive / "old" / BLAS, machine=X86)
    path = r"C:\old;;c:\WITH SPACE\Библиотеки 库\;C:/slashes/bin;%HOME%\bin;\\server\share\bin"
    settings = f"PATH, ASKING, WINMODE = {(path, asking, winmode)!a}\n"
    pairs = json.loads(windows.python(settings + _BOTH))
    assert [ours for ours, _ in pairs] == [real for _, real in pairs]
    assert len(pairs) == count + 1


def test_path_is_never_called_the_cure_for_an_import(machine):
    toolkit = machine.path(dll(machine.drive / TOOLKIT / BLAS).parent)
    package(machine)
    with machine.kernel(env=with_path(toolkit)) as kernel:
        assert "FileNotFoundError" in kernel.outputs("import fastthing")["error"]
        report = kernel.check("--framework fastthing")
        finding = report["findings"][0]
        assert errors(report) == ["library-not-on-path"]
        assert "PATH is not searched for it" in in_windows_words(report)
        assert f"{toolkit} added to os.add_dll_directory" in finding["proof"]
        kernel.run("\n".join(finding["fix"]["lasting"]["commands"]))
        assert_no_alarm(kernel.check("--framework fastthing"))
        kernel.run("import fastthing")


def test_a_fixed_kernel_adds_the_folder_that_an_import_needs(machine):
    dll(machine.drive / TOOLKIT / BLAS)
    package(machine)
    machine.kernelspec("ml")
    done = machine.doctor("fix", "--kernel=ml", "--framework=fastthing", "--yes", "--timeout=240")
    assert done.returncode == 0, done.stdout + done.stderr
    with machine.kernel("ml") as kernel:
        assert_no_alarm(machine.check(f"--pid={kernel.pid}", "--framework=fastthing"))
        assert_no_alarm(kernel.check("--framework fastthing"))
        kernel.run("import fastthing")


def test_a_cell_that_changes_path_is_in_time_for_loadlibrary(machine):
    toolkit = machine.path(dll(machine.home / "Мои программы/cuda" / BLAS).parent)
    package(machine, needs=(), text=BLAS.encode() + b"\0")
    with machine.kernel() as kernel:
        assert errors(kernel.check("--framework fastthing")) == ["library-missing"]
        kernel.run(f"import os; os.environ['Path'] += {';' + toolkit!r}")
        assert_no_alarm(kernel.check("--framework fastthing"))


def test_a_package_that_adds_the_toolkit_of_cuda_path_is_cured_by_that_variable(machine):
    home = machine.path(dll(machine.drive / TOOLKIT / BLAS).parents[1])
    package(machine, start="os.add_dll_directory(os.environ['CUDA_PATH'] + '/bin')")
    report = machine.check("--framework=fastthing", env={"CUDA_PATH": r"C:\windows"})
    assert f"CUDA_PATH set to '{home}'" in report["findings"][0]["proof"]
    assert_no_alarm(machine.check("--framework=fastthing", env={"CUDA_PATH": home}))


def test_error_126_is_traced_to_the_visual_cpp_runtime(machine):
    package(machine)
    dll(machine.drive / "Python/Library/bin" / BLAS, ["VCOMP140.DLL"])
    dll(machine.drive / "a game/vcomp140.dll")
    for folder in (machine.system, machine.drive / "Python", machine.drive / "Python/Library/bin"):
        (folder / "vcomp140.dll").unlink(missing_ok=True)
    report = machine.check("--framework=fastthing", env=with_path(r"C:\a game"))
    text = in_windows_words(report)
    assert errors(report) == ["library-missing"]
    assert f"{BLAS} needs vcomp140.dll" in text and "vc_redist.x64.exe" in text


def test_cudnn_needs_zlibwapi_unless_it_has_zlib_built_in(machine):
    folder = machine.drive / "cudnn/bin"
    program = machine.path(dll(machine.drive / "apps/serve.exe", ["cudnn64_8.dll"]))
    for name in ("cudnn64_8.dll", "cudnn_ops_infer64_8.dll"):
        dll(folder / name)
    dll(folder / "cudnn_cnn_infer64_8.dll", text=b"zlibwapi.dll\0")
    dll(folder / "zlibwapi.dll", machine=X86)
    report = machine.check("--needs", program, env=with_path(machine.path(folder)))
    text = in_windows_words(report)
    assert errors(report) == ["library-missing"]
    assert "cudnn_cnn_infer64_8.dll needs zlibwapi.dll" in text and "for 32-bit Windows" in text
    assert r"Put the 64-bit zlibwapi.dll into C:\cudnn\bin" in text
    dll(folder / "cudnn_cnn_infer64_8.dll", text=b"zlibwapi.dll\0 inflate 1.2.13 ")
    assert_no_alarm(machine.check("--needs", program, env=with_path(machine.path(folder))))


def test_a_damaged_dll_alone_and_ahead_of_a_sound_one(machine):
    program = machine.path(dll(machine.drive / "apps/serve.exe", [BLAS]))
    write(machine.drive / "downloads" / BLAS, "").write_bytes(image()[:5000])
    report = machine.check("--needs", program, env=with_path(r"C:\downloads"))
    assert errors(report) == ["library-broken"]
    assert rf"C:\downloads\{BLAS} is cut short" in in_windows_words(report)
    toolkit = machine.path(dll(machine.drive / TOOLKIT / BLAS).parent)
    report = machine.check("--needs", program, env=with_path("c:/Downloads/", toolkit))
    assert errors(report) == ["library-shadowed"]
    assert "c:/Downloads/ taken off PATH" in report["findings"][0]["proof"]
    in_windows_words(report)


def test_a_toolkit_of_another_version_and_an_entry_in_quotes(machine):
    program = machine.path(dll(machine.drive / "apps/serve.exe", [BLAS]))
    dll(machine.drive / TOOLKIT.replace("12.6", "13.0") / "x64/cublas64_13.dll")
    report = machine.check("--needs", program)
    assert errors(report) == ["library-wrong-version"]
    assert f"{BLAS} is needed, but there is only cublas64_13.dll" in in_windows_words(report)
    toolkit = machine.path(dll(machine.drive / TOOLKIT / BLAS).parent)
    report = machine.check("--needs", program, env=with_path(f'"{toolkit}"'))
    assert errors(report) == ["library-not-on-path"]
    assert "does not remove quotes" in in_windows_words(report)
