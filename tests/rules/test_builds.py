"""Builds that do not suit the machine, settings that force the CPU, and their look-alikes."""

import shutil
import sys

import pytest
import simulated_gpu
from support import layouts, libraries
from support.fixes import pip_steps
from support.kernels import assert_no_alarm, codes, errors, said
from support.libraries import toolkit, write
from support.machine import on_machine

from jupyter_gpu_doctor.probe.packages import distributions, named, tensorflow
from jupyter_gpu_doctor.probe.packages.package import BuildRequirements
from jupyter_gpu_doctor.probe.vendors.nvidia import builds

OLD = "535.183.01"


@pytest.fixture
def gpu(gpu):
    toolkit(gpu.use_site() / "nvidia/cu12/lib")
    return gpu


def torch_for(site, architectures):
    write(libraries.torch(site) / "lib/libtorch_python.so", f"\0sm_\0asm_1\0{architectures}\0")


def only(report, code, severity):
    [finding] = [finding for finding in report["findings"] if finding["code"] == code]
    assert finding["severity"] == severity, said(report["findings"])
    assert errors(report) == [code] * (severity == "error")
    return finding


def test_jax_platforms_in_the_kernelspec(gpu):
    layouts.jax(gpu.site)
    gpu.kernelspec({"JAX_PLATFORMS": "cpu"})
    finding = only(gpu.check_in_kernel(), "framework-forced-cpu", "error")
    assert (finding["proven"], finding["origin"]["file"][-11:]) == (True, "kernel.json")


@pytest.mark.full
def test_a_switch_set_in_a_cell(gpu):
    layouts.numba(gpu.site)
    report = gpu.check_in_kernel("%env NUMBA_ENABLE_CUDASIM=1")
    assert only(report, "framework-forced-cpu", "error")["origin"]["file"] == "In[1]"


@pytest.mark.full
@pytest.mark.parametrize(
    "setting", ["JAX_PLATFORMS=", "JAX_PLATFORMS=cuda,cpu", "NUMBA_DISABLE_CUDA=0"]
)
def test_settings_that_force_nothing(gpu, setting):
    layouts.jax(gpu.site)
    layouts.numba(gpu.site, separate=True)
    for name in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
        write(gpu.site / "nvidia/cuda_nvcc" / name, "")
    libraries.library(gpu.site / "nvidia/cuda_nvcc/nvvm/lib64", "libnvvm.so")
    gpu.env.update([setting.split("=")])
    assert_no_alarm(gpu.check())


@pytest.mark.full
def test_another_frameworks_switch_is_nothing_to_this_one(gpu):
    libraries.torch(gpu.site)
    gpu.env |= {"JAX_PLATFORMS": "cpu", "NUMBA_DISABLE_CUDA": "1"}
    assert_no_alarm(gpu.check())


@pytest.mark.full
def test_tensorflow_may_leave_the_gpu_to_the_model(gpu):
    root = libraries.tensorflow(gpu.site)
    libraries.torch(gpu.site)
    gpu.path_for_both(gpu.driver, gpu.site / "nvidia/cu12/lib")
    state = "_context = N(_physical_devices=[N(device_type='GPU')], _visible_device_list=[])"
    write(root / "python/eager/context.py", f"from types import SimpleNamespace as N\n{state}")
    with gpu.kernel() as kernel:
        kernel.run("import tensorflow.python.eager.context")
        only(kernel.check(), "framework-forced-cpu", "error")
        kernel.run("import torch")
        only(kernel.check(), "framework-forced-cpu", "note")


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("driver", "capability", "index"),
    [
        (simulated_gpu.VERSION, 75, "cu130"),
        (simulated_gpu.VERSION, 61, "cu126"),
        (OLD, 86, "cu126"),
        ("460.32.03", 75, "cu118"),
    ],
)
def test_a_cpu_torch_gets_the_build_for_this_driver_and_gpu(gpu, driver, capability, index):
    gpu.use_driver(driver)
    gpu.hardware(CC=capability)
    libraries.torch(gpu.site, cuda=None)
    layouts.record(gpu.site, "torch", "2.9.0+cpu", "torch")
    layouts.record(gpu.site, "torchvision", "0.24.0+cpu")
    download, *rest = pip_steps(only(gpu.check(), "cpu-only-build", "error")["fix"])
    assert download.startswith("download torch torchvision --index-url ")
    assert download.endswith(index)
    assert rest == ["uninstall -y torch torchvision", "install torch torchvision"]


@pytest.mark.parametrize(
    ("name", "cuda", "keep", "platform", "expected"),
    [
        ("tensorflow", 13, "1.15.5", "linux", "tensorflow-gpu==1.15.5"),
        ("tensorflow", 13, "2.18.1", "linux", "tensorflow[and-cuda]==2.18.1"),
        ("tensorflow", 11, "2.18.1", "linux", "tensorflow==2.14.1"),
        ("tensorflow", 12, "2.18.1", "win32", None),
        ("jax", 13, "0.6.2", "linux", "jax[cuda12]==0.6.2"),
        ("jax", 13, None, "linux", "jax[cuda13]"),
        ("jax", 12, None, "win32", None),
        ("cupy", 11, None, "linux", "cupy-cuda11x"),
        ("numba", 12, None, "linux", "numba-cuda[cu12]"),
        ("onnxruntime", 12, None, "linux", "onnxruntime-gpu[cuda,cudnn]<1.27"),
        ("torch", 10, None, "linux", None),
    ],
)
def test_the_build_that_suits(name, cuda, keep, platform, expected):
    recipe = named(name).recipe(BuildRequirements((cuda, 0), (7, 5), (3, 11), platform, keep))
    assert (recipe and recipe.pip) == expected


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_the_files_alone_show_a_cpu_build(tmp_path, monkeypatch, platform):
    root = str(libraries.tensorflow(tmp_path, cuda=False))
    monkeypatch.setattr(sys, "platform", platform)
    assert tensorflow.read(root, []).build == "cpu"
    layouts.record(tmp_path, "tensorflow-metal", "1.2.0")
    distributions._distributions.cache_clear()  # a probe lists each folder once
    assert tensorflow.read(root, []).vendor == "apple"


def test_a_build_for_a_newer_major_version_than_the_drivers(gpu):
    gpu.use_driver(OLD)
    libraries.torch(gpu.site, cuda="13.0")
    finding = only(gpu.check(), "driver-too-old", "error")
    assert "needs driver 580 or later, and this machine has 535.183.01" in finding["title"]
    assert finding["fix"]["commands"][-1].endswith("cu126")


@pytest.mark.full
def test_a_newer_minor_version_is_no_fault(gpu):
    gpu.use_driver(OLD)
    libraries.torch(gpu.site, cuda="12.8")
    assert_no_alarm(gpu.check())


@pytest.mark.full
def test_before_cuda_11_the_minor_version_counts(gpu):
    gpu.use_driver("418.39")
    libraries.torch(gpu.site, cuda="10.2")
    assert "driver 440" in only(gpu.check(), "driver-too-old", "error")["title"]


@pytest.mark.full
def test_a_compat_driver_that_only_the_shell_has(gpu):
    gpu.use_driver(OLD)
    libraries.torch(gpu.site, cuda="13.0")
    compat = libraries.driver(gpu.root / "compat", root=".machine", flags=["-DCOMPAT"])
    for path in compat.glob("libnvidia-ml*"):
        path.unlink()
    gpu.bashrc(f"export LD_LIBRARY_PATH={compat}:$LD_LIBRARY_PATH")
    finding = only(gpu.check(), "driver-too-old", "error")
    assert (finding["proven"], finding["origin"]["line"]) == (True, 5)


@pytest.mark.parametrize(
    ("architectures", "cuda", "capability", "expected"),
    [
        ("sm_75 sm_80", "12.8", "8.9", "native"),
        ("sm_86", "12.8", "8.0", "none"),
        ("sm_80 sm_90", "12.4", "12.0", "none"),
        ("sm_90 compute_90", "12.4", "12.0", "ptx"),
        ("sm_90a compute_90a", "12.4", "10.0", "none"),
        ("sm_100a", "12.9", "10.3", "none"),
        ("sm_100f", "12.9", "10.3", "native"),
        ("compute_100f", "12.9", "12.0", "none"),
        ("sm_80 sm_90", "12.6", "8.7", "none"),
        ("sm_80 sm_86", "13.0", "8.7", "none"),
        ("sm_80 compute_80", "12.6", "8.7", "ptx"),
        ("sm_87", "12.6", "8.7", "native"),
        ("sm_80 sm_90", "13.2", "8.7", "native"),
        ("sm_87", "12.6", "8.9", "none"),
        ("sm_70", "11.4", "7.2", "none"),
        ("sm_101", "12.9", "11.0", "native"),
        ("", "13", "7.0", "none"),
        ("", "12", "7.0", "unknown"),
        ("", None, "3.0", "unknown"),
        ("sm_80", "12.8", None, "unknown"),
    ],
)
def test_which_code_runs_on_which_gpu(architectures, cuda, capability, expected):
    framework = {"architectures": architectures.split(), "toolkit_version": cuda}
    assert builds.code_for(framework, {"capability": capability}) == expected


def test_a_jetson_is_not_sent_to_another_build_for_cards(gpu):
    gpu.hardware(CC=87)
    torch_for(gpu.site, "sm_80 sm_90")
    fix = only(gpu.check(), "gpu-architecture-unsupported", "error")["fix"]
    assert ("JetPack" in fix["text"], fix["commands"]) == (True, [])


def test_a_gpu_newer_than_the_build(gpu):
    gpu.hardware(CC=120)
    torch_for(gpu.site, "sm_80 sm_90")
    finding = only(gpu.check(), "gpu-architecture-unsupported", "error")
    assert "12.0" in finding["title"]
    assert finding["evidence"] == [
        "The build has code for these generations of GPU: sm_80 and sm_90."
    ]
    torch_for(gpu.site, "sm_80 sm_90 compute_90")
    only(gpu.check(), "gpu-architecture-unsupported", "note")
    torch_for(gpu.site, "sm_80 sm_120")
    assert codes(gpu.check()) == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("gpu-architecture-unsupported", "CUDA error: no kernel image is available for execution"),
        ("driver-too-old", "the provided PTX was compiled with an unsupported toolchain."),
        ("compiler-not-found", "libdevice not found at ./libdevice.10.bc"),
        ("unexplained", "ptxas exited with non-zero error code 139"),
    ],
)
def test_a_failed_workout_is_explained_by_its_error(gpu, code, error):
    write(libraries.torch(gpu.site) / "__init__.py", f"raise RuntimeError({error!r})")
    assert error in said(only(gpu.check("--deep"), code, "error"))


@pytest.mark.sampled
@pytest.mark.parametrize("version", ["1.18.1", "1.22.0"])
def test_the_cpu_package_over_the_gpu_one(gpu, version):
    layouts.onnxruntime(gpu.site, version=version)
    layouts.onnxruntime(gpu.site, "onnxruntime")
    finding = only(gpu.check(), "package-conflict", "error")
    assert finding["title"] == f"onnxruntime 1.22.0 has overwritten onnxruntime-gpu {version}"
    assert pip_steps(finding["fix"])[1] == "uninstall -y onnxruntime onnxruntime-gpu"


@pytest.mark.full
def test_the_gpu_package_over_the_cpu_one_works(gpu):
    gpu.path_for_both(gpu.driver, gpu.site / "nvidia/cu12/lib")
    layouts.onnxruntime(gpu.site, "onnxruntime")
    layouts.onnxruntime(gpu.site)
    only(gpu.check(), "package-conflict", "warning")


@pytest.mark.full
def test_a_package_with_no_files_of_its_own_is_no_rival(gpu):
    libraries.tensorflow(gpu.site, cuda=False)
    layouts.record(gpu.site, "tensorflow-intel", "2.22.0", "tensorflow")
    layouts.record(gpu.site, "tensorflow", "2.22.0")
    assert codes(gpu.check()) == ["cpu-only-build"]


@pytest.mark.full
def test_the_cupy_that_suits_the_driver_was_overwritten(gpu):
    gpu.use_driver(OLD)
    layouts.cupy(gpu.site, 12)
    layouts.cupy(gpu.site, 13)
    finding = only(gpu.check(), "package-conflict", "error")
    assert pip_steps(finding["fix"])[-1] == "install 'cupy-cuda12x[ctk]'"


@pytest.mark.full
@pytest.mark.parametrize("left", ["nothing", "a folder"])
def test_a_package_left_half_removed(gpu, left):
    site = gpu.env["PYTHONPATH"] = gpu.root / "site-packages"
    layouts.onnxruntime(site)
    (site / "onnxruntime/__init__.py").unlink()
    if left == "nothing":
        shutil.rmtree(site / "onnxruntime")
    assert "files are gone" in only(gpu.check("--no-shell"), "package-conflict", "error")["title"]


@pytest.mark.full
def test_a_half_removed_package_that_was_imported_decides(gpu):
    libraries.torch(gpu.site)
    layouts.onnxruntime(gpu.site)
    (gpu.site / "onnxruntime/__init__.py").unlink()
    only(gpu.check_in_kernel("import onnxruntime"), "package-conflict", "error")


@pytest.mark.full
def test_a_folder_of_that_name_is_no_package(gpu):
    write(gpu.site / "onnxruntime/notes.txt", "")
    report = gpu.check_in_kernel()
    assert (report["findings"], report["kernel"]["frameworks"]) == ([], [])
    assert errors(gpu.check_in_kernel("import onnxruntime")) == ["package-missing"]


def twin(site, cuda, source):
    libraries.library(site / "nvidia/cu12/lib", "libcudnn.so.9", source=source)
    layouts.record(site, f"nvidia-cudnn-cu{cuda}", "9.1.0", "nvidia")


@pytest.mark.full
def test_twins_for_two_cuda_versions(gpu):
    libraries.torch(gpu.site)
    padding = "char padding[20000] = {1};"
    twin(gpu.site, 13, padding)
    twin(gpu.site, 12, "")
    assert codes(gpu.check()) == []
    twin(gpu.site, 13, padding)
    finding = only(gpu.check(), "package-conflict", "warning")
    assert finding["title"].startswith("nvidia-cudnn-cu13 9.1.0 has overwritten nvidia-cudnn-cu12")
    twin(gpu.site, 13, padding + "void absent(void); void use(void) { absent(); }")
    assert "undefined symbol" in said(only(gpu.check(), "package-conflict", "error"))


@pytest.mark.full
def test_a_wheel_whose_files_went_with_its_twin(gpu):
    libraries.torch(gpu.site)
    twin(gpu.site, 12, "")
    for path in (gpu.site / "nvidia/cu12/lib").glob("libcudnn*"):
        path.unlink()
    fix = only(gpu.check(), "library-missing", "error")["fix"]
    assert "nvidia-cudnn-cu12 is listed as installed" in fix["text"]
    assert pip_steps(fix)[1] == "uninstall -y nvidia-cudnn-cu12"


@pytest.mark.full
def test_a_jax_plugin_of_another_version(gpu):
    layouts.jax(gpu.site, plugin_version="0.5.0")
    finding = only(gpu.check(), "package-conflict", "warning")
    assert pip_steps(finding["fix"])[1] == "uninstall -y jax jax-cuda12-pjrt"


@on_machine
def test_compilers_that_are_missing_then_in_the_shell_then_found(machine):
    machine.gpus()
    machine.env["PYTHONPATH"] = "/opt/site"
    machine.bashrc("export PYTHONPATH=/opt/site")
    layouts.jax("/opt/site")
    toolkit("/opt/site/nvidia/cu12/lib")
    finding = only(machine.check(), "compiler-not-found", "warning")
    assert finding["title"] == "JAX 0.6.2 cannot find ptxas and libdevice"
    assert pip_steps(finding["fix"])[-1] == "install 'jax[cuda12]==0.6.2'"
    for name in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
        write(f"/opt/cuda-12/{name}", "")
    machine.bashrc("export XLA_FLAGS=--xla_gpu_cuda_data_dir=/opt/cuda-12")
    finding = only(machine.check(), "compiler-not-found", "warning")
    assert "XLA_FLAGS=--xla_gpu_cuda_data_dir=/opt/cuda-12" in said(finding["fix"])
    shutil.copytree("/opt/cuda-12", "/opt/site/nvidia/cuda_nvcc")
    assert codes(machine.check()) == []


def test_cupy_compiles_with_nvrtc(gpu):
    layouts.cupy(gpu.site)
    folder = toolkit(gpu.root / "cuda/lib64", ["libnvrtc.so.12"])
    gpu.bashrc(f"export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{folder}")
    assert str(folder) in said(only(gpu.check(), "compiler-not-found", "warning")["fix"])
    gpu.path_for_both(gpu.driver, folder)
    assert codes(gpu.check()) == []


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("version.json", '{"cuda": {"name": "CUDA SDK", "version": "11.8.0"}}'),
        ("version.txt", "CUDA Version 11.8.89"),
        ("include/cuda.h", "#define CUDA_VERSION 11080"),
    ],
)
def test_a_toolkit_of_another_major_version(gpu, file, text):
    libraries.torch(gpu.site)
    write(gpu.root / "kit" / file, text)
    gpu.env["PATH"] = f"{write(gpu.root / 'kit/bin/nvcc', '').parent}:/usr/bin:/bin"
    assert "nvcc belongs to CUDA 11.8" in only(gpu.check(), "toolkit-mismatch", "note")["title"]
    write(gpu.root / "kit" / file, text.replace("11", "12").replace("8", "1"))
    assert codes(gpu.check()) == []
    gpu.env["CUDA_HOME"] = write(gpu.root / "cuda-10.2/README", "").parent
    assert (
        "CUDA_HOME belongs to CUDA 10.2" in only(gpu.check(), "toolkit-mismatch", "note")["title"]
    )
