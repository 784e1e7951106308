"""The reader of PE files, and the search for DLLs as Microsoft documents it. Neither needs Wine."""

import os

import pefile
import pytest
from support.device_code import fatbin
from support.dlls import X86, dll, image

from jupyter_gpu_doctor.model import library_causes
from jupyter_gpu_doctor.probe.loaders import names
from jupyter_gpu_doctor.probe.loaders.searching import Asking, Searching
from jupyter_gpu_doctor.probe.loaders.windows import contents, pe, search
from jupyter_gpu_doctor.probe.loaders.windows.loader import WindowsLoader
from jupyter_gpu_doctor.probe.runtime import files, workers
from jupyter_gpu_doctor.probe.vendors import nvidia

BLAS, LT = "cublas64_12.dll", "cublaslt64_12.dll"


@pytest.mark.parametrize(
    ("name", "family", "version"),
    [
        ("cublas64_12.dll", "libcublas", "12"),
        (r"C:\CUDA\bin\cublasLt64_11.DLL", "libcublasLt", "11"),
        ("cudart64_110.dll", "libcudart", "11.0"),
        ("cudart64_92.dll", "libcudart", "9.2"),
        ("nvrtc64_120_0.dll", "libnvrtc", "12.0"),
        ("nvJitLink_130_0.dll", "libnvJitLink", "13.0"),
        ("cudnn64_9.dll", "libcudnn", "9"),
        ("cusparseLt.dll", "libcusparseLt", ""),
    ],
)
def test_what_the_name_of_a_dll_says(name, family, version):
    assert (nvidia.VENDOR.family(name).name, names.version(name)) == (family, version)
    assert nvidia.VENDOR.owns(name)


@pytest.mark.parametrize(
    "name", ["torch_cuda.dll", "zlibwapi.dll", "cudata.dll", "cudart64_12.lib"]
)
def test_other_files_are_not_nvidias(name):
    assert not nvidia.VENDOR.owns(name)


@pytest.mark.parametrize("machine", [X86, 0x8664])
def test_the_reader_agrees_with_pefile(tmp_path, machine):
    needs = {"KERNEL32.dll": ["Sleep", "Beep"], "cublas64_12.dll": ["cublasCreate_v2", 7]}
    path = dll(tmp_path / "a.dll", needs, ["one", "two"], ["nvcuda.dll"], machine=machine)
    oracle = pefile.PE(path)
    taken = {
        it.dll.decode().lower(): [
            f.name.decode() if f.name else f"#{f.ordinal}" for f in it.imports
        ]
        for it in oracle.DIRECTORY_ENTRY_IMPORT
    }
    delayed = tuple(it.dll.decode() for it in oracle.DIRECTORY_ENTRY_DELAY_IMPORT)
    exports = oracle.DIRECTORY_ENTRY_EXPORT.symbols
    assert pe.read(path) == (machine, True, tuple(taken), delayed)
    assert taken[BLAS] == ["cublasCreate_v2", "#7"]
    with pe.opened(path) as found:
        assert found.taken() == taken
        assert found.offered() == {
            w for it in exports for w in (it.name.decode(), f"#{it.ordinal}")
        }


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not a library"),
        (b"\x7fELF" + bytes(100), "not a library"),
        (b"MZ", "cut short"),
        (image([BLAS])[:-1], "cut short"),
        (image([BLAS]).replace(b"\x0b\x02", b"\x0b\x07", 1), "corrupt"),
    ],
    ids=range(6),
)
def test_a_damaged_file(tmp_path, content, fault):
    (tmp_path / "a.dll").write_bytes(content)
    with pytest.raises(files.DamagedFile, match=fault):
        pe.read(tmp_path / "a.dll")


def test_what_a_dll_holds_for_the_gpu(tmp_path):
    text = b"\0cufft64_11.dll\0\0" + "cuRAND64_10.dll\0".encode("utf-16-le") + b"user32.dll\0"
    options = {"delays": ["cudnn64_9.dll"], "text": text, "code": fatbin("sm_86")}
    found = contents.read(str(dll(tmp_path / "a.pyd", [BLAS, "b.dll"], **options)), nvidia.VENDOR)
    assert found.linked == [BLAS]
    assert found.named == ["cudnn64_9.dll", "cufft64_11.dll", "curand64_10.dll"]
    assert found.code.architectures == ["sm_86"]


@pytest.fixture
def drive(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "step", lambda *_: None)
    dll(tmp_path / "package/module.pyd", [BLAS])
    (tmp_path / "working").mkdir()
    monkeypatch.chdir(tmp_path / "working")
    return tmp_path


def loader_on(drive, searching=None, **rules):
    folders = (str(drive / name) for name in ("windows/system32", "windows"))
    path, added = [str(drive / "first"), str(drive / "second")], [str(drive / "added")]
    own = search.DllSearch(str(drive / "python/python.exe"), 0x8664, *folders, path, added=added)
    loader = WindowsLoader(own._replace(**rules))
    loader.follow(searching or Searching())
    return loader


def load(loader, drive, name=BLAS, linked=True):
    loader.load([name], [str(drive / "package/module.pyd")], linked, "the package")
    return loader.libraries


SYSTEM = ["windows/system32", "windows/System", "windows"]
PLACES = ["package", "python", "added", "set", *SYSTEM, "working", "first", "second"]
ON_PATH = ["first", "second"]


@pytest.mark.parametrize(
    ("asking", "rules", "order"),
    [
        (Asking.PYTHON, {}, ["package", "python", "added", SYSTEM[0]]),
        (Asking.PLAIN, {}, ["python", *SYSTEM, "working", *ON_PATH]),
        (Asking.PLAIN, {"is_safe": False}, ["python", "working", *SYSTEM, *ON_PATH]),
        (Asking.PLAIN, {"set_folder": "../set"}, ["python", "set", *SYSTEM, *ON_PATH]),
        (Asking.PLAIN, {"is_packaged": True}, ["python", "added", SYSTEM[0]]),
        (Asking.ALTERED, {}, ["package", *SYSTEM, "working", *ON_PATH]),
        (Asking.EITHER, {}, ["package", "python", "added", *SYSTEM, "working", *ON_PATH]),
    ],
)
def test_the_order_of_the_search(drive, asking, rules, order):
    """Each copy that wins is taken away, until none is found."""
    for place in PLACES:
        dll(drive / place / BLAS)
    winners = []
    while path := (found := load(loader_on(drive, Searching(asking), **rules), drive)[BLAS])[
        "path"
    ]:
        winners.append(os.path.relpath(os.path.dirname(os.path.abspath(path)), drive))
        os.unlink(path)
    assert winners == order
    assert (found["problem"], found["reads_path"]) == ("not-found", "first" in order)


def test_a_known_dll_is_never_searched_for_and_an_api_set_is_no_file(drive):
    dll(drive / "package" / BLAS, ["KERNEL32", "api-ms-win-core-heap-l2-1-0.dll"])
    dll(drive / "windows/system32/kernel32.dll", ["of-windows.dll"])
    (drive / "package/kernel32.dll").write_text("no DLL")
    assert load(loader_on(drive), drive)["kernel32.dll"]["problem"] == "damaged"
    found = load(loader_on(drive, known=frozenset(["kernel32.dll"])), drive)
    assert {name: it["problem"] for name, it in found.items()} == {BLAS: None}


def test_error_126_is_traced_to_the_dll_that_is_missing(drive):
    dll(drive / "added" / BLAS, [LT])
    dll(drive / "added" / LT, [BLAS, "VCRUNTIME140_1.dll"])
    found = load(loader_on(drive), drive)
    assert found[BLAS]["problem"] == "dependency"
    missing = found["vcruntime140_1.dll"]
    assert (missing["problem"], missing["needed_by"]) == ("not-found", LT)


def test_a_dependency_is_not_sought_beside_the_dll_that_needs_it(drive):
    dll(drive / "elsewhere" / BLAS, [LT])
    dll(drive / "elsewhere" / LT)
    path = str(drive / "elsewhere" / BLAS)
    assert load(loader_on(drive), drive, path, linked=False)[LT]["problem"] == "not-found"
    by_ctypes = loader_on(drive, Searching(Asking.PYTHON))
    assert load(by_ctypes, drive, path, linked=False)[LT]["rule"] == "DLL's folder"


def test_a_dll_that_is_loaded_wins_wherever_it_came_from(drive):
    dll(drive / "added" / BLAS)
    loader = loader_on(drive)
    loader.restore([str(dll(drive / "torch/lib" / BLAS))])
    found = load(loader, drive)[BLAS]
    assert (found["rule"], found["path"]) == ("already loaded", str(drive / "torch/lib" / BLAS))


def test_finding_it_on_path_later_does_not_excuse_the_import(drive):
    dll(drive / "first" / BLAS)
    loader = loader_on(drive)
    load(loader, drive)
    assert load(loader, drive, linked=False)[BLAS]["problem"] == "not-found"


def test_a_32_bit_dll_is_passed_over_and_a_damaged_one_is_not(drive):
    dll(drive / "first" / BLAS, machine=X86)
    dll(drive / "second" / BLAS)
    found = load(loader_on(drive), drive, linked=False)[BLAS]
    assert (found["problem"], found["entry"]) == (None, str(drive / "second"))
    assert [it["reason"] for it in found["skipped"]] == ["for 32-bit Windows"]
    (drive / "first" / BLAS).write_bytes(image()[:5000])
    found = load(loader_on(drive), drive, linked=False)[BLAS]
    assert (found["problem"], found["error"]) == ("damaged", "cut short")


def test_error_127_is_traced_to_the_function_and_the_dll_that_lacks_it(drive):
    dll(drive / "second" / BLAS, {LT: ["start", "cublasLtNew"]})
    dll(drive / "first" / LT)
    found = load(loader_on(drive), drive, linked=False)
    assert (found[BLAS]["problem"], found[LT]["refusal"]) == ("dependency", "symbols")
    assert f"lacks cublasLtNew, which {BLAS} needs" in found[LT]["error"]


def test_a_program_searches_from_its_own_folder_and_with_the_path_that_it_would_get(drive):
    delays = ["cudnn64_7.dll", "nvinfer_10.dll", "plugin.dll"]
    program = str(dll(drive / "app/serve.exe", [BLAS], delays=delays))
    for place in ("python", "added", "first", "toolkit"):
        dll(drive / place / BLAS)

    def problems(path):
        found = loader_on(drive).judge_program(program, path)["libraries"]
        return {it["name"]: it["problem"] for it in found}

    assert problems(None) == {BLAS: "not-found", "cudnn64_7.dll": "not-found"}
    dll(drive / "app/cudnn64_7.dll")
    assert problems(f";{drive}/toolkit;") == {BLAS: None, "cudnn64_7.dll": None}
    dll(program, machine=X86)
    assert loader_on(drive).judge_program(program, "")["error"] == "it is built for 32-bit Windows"


@pytest.mark.parametrize(
    ("text", "dead"),
    [
        ('"{}"', "quotes"),
        (" {}", "space"),
        ("%CUDA_PATH%\\bin", "never expanded"),
        ("{}/gone", "does not exist"),
    ],
)
def test_entries_of_path_that_lead_nowhere(tmp_path, text, dead):
    assert dead in search.judge_entry(text.format(tmp_path))["dead"]
    assert search.judge_entry(str(tmp_path))["dead"] is None


def test_the_cudnn_for_the_frameworks_cuda_comes_first():
    paths = [rf"C:\NVIDIA\CUDNN\v9.8\bin\{cuda}\cudnn64_9.dll" for cuda in ("13.0", "12.8", "11.8")]
    copies = library_causes.for_toolkits_first([{"path": path} for path in paths], {"12"})
    assert copies[0]["path"] == paths[1]
