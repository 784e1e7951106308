"""Any card with any build, and Intel's GPUs, which are checked by asking."""

import shutil

import pytest
from support import dlls, layouts, libraries, makers, wine
from support.hosts import cause, commands
from support.kernels import assert_no_alarm, codes, errors, said
from support.libraries import write
from support.machine import on_machine
from support.windows_faults import add_card, assert_speaks_of_windows

ARC, UHD = ("0x8086", "0x56a0", "i915"), ("0x8086", "0x3e9b", "i915")
RAPHAEL = ("0x1002", makers.RAPHAEL, "amdgpu")
ASPEED, ES1000 = ("0x1a03", "0x2000", "ast"), ("0x1002", "0x515e", "radeon")
XPU = """import os, types
count = lambda: int(os.getenv("ZE_AFFINITY_MASK", "0") == "0")
name = lambda index: "Arc A770"
xpu = types.SimpleNamespace(device_count=count, is_available=count, get_device_name=name)
cuda = types.SimpleNamespace(is_available=lambda: False)
"""


def xpu_torch(site, source=XPU):
    return makers.torch_version(site, "2.9.0+xpu", source, xpu="20250201")


@pytest.mark.parametrize("build", [makers.rocm_torch, xpu_torch])
def test_another_makers_build_beside_nvidias_driver(gpu, build):
    build(gpu.use_site())
    finding = cause(gpu.check(), "wrong-gpu-vendor")
    assert "the GPU here is NVIDIA's" in finding["title"]
    assert "download.pytorch.org/whl/cu" in commands(finding)


@pytest.mark.sampled
@pytest.mark.parametrize(("cuda", "code"), [("12.8", "wrong-gpu-vendor"), (None, "cpu-only-build")])
@pytest.mark.parametrize("index", ["rocm", "xpu"])
@on_machine
def test_the_build_for_the_card_is_advised(machine, index, cuda, code):
    makers.amd_gpus() if index == "rocm" else makers.pci(3, *ARC)
    libraries.torch(makers.site_of(machine), cuda)
    report = machine.check()
    assert codes(report) == [code]
    assert f"download.pytorch.org/whl/{index}" in commands(cause(report, code))
    assert "NVIDIA" not in said(report["findings"][0]["fix"])


@pytest.mark.sampled
@pytest.mark.parametrize("graphics", [RAPHAEL, UHD, ASPEED, ES1000], ids=str)
@on_machine
def test_mere_graphics_are_no_gpu_and_no_fault(machine, graphics):
    makers.pci(0x20, *graphics)
    libraries.torch(makers.site_of(machine), None)
    assert errors(machine.check()) == ["no-gpu-hardware"]
    libraries.torch(machine.home / "site")
    libraries.toolkit(machine.home / "site/nvidia/cu12/lib")
    for card in ("cards", "nodes", "driver_libraries"):
        getattr(machine, card)()
    write("/sys/module/nvidia/version", "580.95.05\n")
    report = machine.check()
    assert (report["verdict"], codes(report)) == ("ok", [])
    assert (graphics[1] in said(report["comparison"])) == (graphics != ASPEED)


@pytest.mark.parametrize("model", [makers.RADEON, makers.RAPHAEL])
@on_machine
def test_with_both_makers_cards_the_build_decides(machine, model):
    machine.gpus()
    makers.amd_gpus(model)
    makers.rocm_torch(makers.site_of(machine))
    report = machine.check()
    if model == makers.RAPHAEL:
        cause(report, "wrong-gpu-vendor")
    else:
        assert_no_alarm(report)
        assert "Simulated Radeon" in report["summary"]


@on_machine
def test_a_cuda_bystander_beside_a_working_rocm_build(machine):
    makers.amd_gpus()
    makers.rocm_torch(site := makers.site_of(machine))
    libraries.tensorflow(site)
    libraries.library(write(site / "torchvision/__init__.py", "").parent, "_C.so")
    layouts.numba(site)
    assert_no_alarm(machine.check_in_kernel("import numba, torch, torchvision"))


@on_machine
def test_intels_gpu_is_asked_for_on_both_sides(machine):
    makers.pci(3, *ARC)
    xpu_torch(site := makers.site_of(machine))
    report = machine.check()
    assert_no_alarm(report)
    assert "Arc A770" in report["summary"]
    machine.env["ZE_AFFINITY_MASK"] = "3"
    assert "only ZE_AFFINITY_MASK unset" in cause(machine.check(), "devices-masked")["proof"]
    xpu_torch(site, "import ctypes; ctypes.CDLL('libsycl.so.8')")
    finding = cause(machine.check(), "unexplained")
    assert "libsycl.so.8" in said(finding)
    assert "driver" not in finding["fix"]["text"]


@on_machine
def test_a_folder_that_intels_build_needs_is_proven(machine):
    makers.pci(3, *ARC)
    xpu_torch(makers.site_of(machine), f"import ctypes; ctypes.CDLL('libsycl.so.8')\n{XPU}")
    machine.bashrc(
        f"export LD_LIBRARY_PATH={libraries.toolkit('/opt/intel/lib', ['libsycl.so.8'])}"
    )
    finding = cause(machine.check(), "library-not-on-path")
    assert (finding["proven"], finding["origin"]["line"]) == (True, 3)


@on_machine
def test_a_package_that_dies_when_asked_and_one_that_a_sweep_does_not_ask(machine):
    makers.pci(3, *ARC)
    xpu_torch(makers.site_of(machine), "open('asked', 'w'); import os; os.abort()")

    def sweep():
        with machine.kernel():
            return machine.doctor("kernels", "--json").stdout

    assert "asking PyTorch" in machine.as_user(sweep)
    assert not (machine.home / "asked").exists()
    assert "crashed" in said(cause(machine.check(), "unexplained"))


@pytest.mark.full
@pytest.mark.system
def test_on_windows_intels_build_is_asked_and_amds_is_not_judged(windows):
    def check(**env):
        report = windows.check("--python", wine.PYTHON, env=env)
        assert_speaks_of_windows(report)
        return report

    add_card(windows, "8086", "Intel(R) Arc(TM) A770 Graphics", "igfxn", model="56A0")
    makers.torch_version(windows.site, "2.9.0+cpu")
    assert "/whl/xpu" in cause(check(), "cpu-only-build")["fix"]["commands"][0]
    shutil.rmtree(windows.site / "torch-2.9.0+cpu.dist-info")
    root = makers.torch_version(windows.site, "2.9.0+cu128", cuda="12.8")
    dlls.dll(root / "lib/torch_cuda.dll")
    assert "its XPU build" in cause(check(), "no-gpu-hardware")["fix"]["text"]
    shutil.rmtree(windows.site / "torch-2.9.0+cu128.dist-info")
    xpu_torch(windows.site)
    assert "Arc A770" in check()["summary"]
    assert errors(check(ZE_AFFINITY_MASK="3")) == ["devices-masked"]
    xpu_torch(windows.site, XPU.replace('== "0"', "is None"))
    assert "graphics driver" in cause(check(), "unexplained")["fix"]["text"]
    shutil.rmtree(windows.site / "torch-2.9.0+xpu.dist-info")
    makers.torch_version(windows.site, "2.9.0+rocm7.1", hip="7.1.52802")
    report = check()
    assert (report["verdict"], codes(report)) == ("unknown", ["unsupported-platform"])
    assert "--framework" not in said(report["findings"])
