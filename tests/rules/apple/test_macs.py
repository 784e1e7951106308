"""Whole checks on a simulated Mac. No package's native code runs here, so its answer is given."""

import shutil

import pytest
from support import layouts, macs, wheels
from support.hosts import cause, commands
from support.kernels import alarms, assert_no_alarm, codes, errors, said
from support.libraries import write
from support.server import running_server

ARM = "macosx_14_0_arm64"
ONE_GPU = """import types
config = types.SimpleNamespace()
config.experimental = types.SimpleNamespace(list_physical_devices=lambda kind: ["GPU:0"])
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return macs.package(tmp_path_factory.mktemp("mac"))


@pytest.fixture
def mac(box, package):
    path = f"{box.site}:{package}"
    box.env["PYTHONPATH"] = box.login_env["PYTHONPATH"] = path
    write(box.home / ".profile", f"export PYTHONPATH={path}\n", "a")
    macs.describe(box.site)
    return box


def of_a_mac(report):
    """Nothing that only Linux or NVIDIA has is named."""
    shown = said([report[key] for key in ("summary", "findings", "limits", "ruled_out")])
    assert not [word for word in ("NVIDIA", "nvidia", "proc/", "LD_", "dmesg") if word in shown]
    return report


def test_a_healthy_notebook_and_then_code_that_asks_for_cuda(mac):
    macs.torch(mac.site)
    with mac.kernel() as kernel:
        kernel.run("import torch")
        report = of_a_mac(kernel.check())
        assert (report["verdict"], codes(report)) == ("ok", [])
        assert report["shell"]["frameworks"][0]["usable"]
        kernel.run("device = 'cuda' if torch.cuda.is_available() else 'cpu'")
        assert '"mps"' in cause(of_a_mac(kernel.check()), "wrong-gpu-vendor")["fix"]["text"]
        kernel.run("device = 'mps' if torch.backends.mps.is_available() else device")
        assert_no_alarm(kernel.check())


def test_a_library_that_fails_on_cuda_is_not_told_to_install_it(mac):
    macs.torch(mac.site)
    write(mac.site / "trainer.py", "import torch\ndef fit(on=None): assert on, torch.NO_CUDA")
    with mac.kernel() as kernel:
        assert kernel.outputs("import trainer; trainer.fit()")["error"]
        report = of_a_mac(kernel.check())
        assert '"mps"' in cause(report, "wrong-gpu-vendor")["fix"]["text"]
        assert "shell" not in report["summary"]
        kernel.run("trainer.fit(on='mps')")
        assert_no_alarm(kernel.check())


@pytest.mark.full
def test_the_server_checks_a_kernel_and_fix_edits_a_kernelspec(mac):
    macs.torch(mac.site, "'NO_MPS' not in os.environ")
    with running_server(mac) as server:
        session = server.select_kernel("ML")
        with server.kernel_of(session) as kernel:
            route = f"kernels/{kernel.id}"
            kernel.run("import torch")
            kernel.wait_until_idle()
            assert_no_alarm(server.request("POST", f"gpudoctor/{route}/check", {}))
            passive = server.request("POST", f"gpudoctor/{route}/check", {"passive": True})
            assert "while it is idle" in passive["summary"]
    mac.kernelspec({"NO_MPS": "1"})
    done = mac.doctor("fix", "--kernel", "ml", "--yes", "--timeout=120")
    assert done.returncode == 0, done.stdout + done.stderr
    assert_no_alarm(mac.check_from_terminal("--kernel", "ml", "--deep"))


def test_a_kernelspec_is_checked_and_a_pid_is_refused(mac):
    macs.torch(mac.site)
    assert_no_alarm(of_a_mac(mac.check_from_terminal("--kernel", "ml")))
    for words in (["--pid", "1"], ["kernels"]):
        done = mac.doctor(*words)
        assert (done.returncode, "Traceback" in done.stderr) == (2, False)


def test_the_shell_is_asked_too(mac):
    macs.torch(mac.site, "'WORKS' in os.environ")
    mac.bashrc("export WORKS=1")
    assert "In your login shell it can" in of_a_mac(mac.check())["summary"]


def test_an_intel_python_is_named_only_where_something_fails(mac):
    macs.describe(mac.site, machine="x86_64")
    macs.torch(mac.site)
    assert_no_alarm(mac.check())
    macs.torch(mac.site, "False")
    assert "Rosetta" in cause(of_a_mac(mac.check()), "wrong-gpu-vendor")["title"]
    macs.describe(mac.site, machine="x86_64", kernel=macs.INTEL)
    assert errors(of_a_mac(mac.check())) == ["unexplained"]


def test_too_old_a_macos(mac):
    needs = "The MPS backend is supported on MacOS 13.0+."
    write(macs.torch(mac.site, "False") / "lib/libtorch_cpu.dylib", f"code\0{needs}\0")
    macs.describe(mac.site, "12.7.6")
    assert "needs macOS 13.0" in cause(of_a_mac(mac.check()), "driver-too-old")["title"]


def test_tensorflow_without_its_plugin_and_with_one_that_does_not_load(mac):
    macs.tensorflow(mac.site, source=ONE_GPU)
    finding = cause(of_a_mac(mac.check()), "package-missing")
    assert commands(finding).endswith("pip install tensorflow-metal")
    layouts.record(mac.site, "tensorflow-metal", "1.2.0")
    assert_no_alarm(mac.check())
    macs.tensorflow(mac.site, source="raise OSError('libmetal_plugin.dylib did not load')")
    finding = cause(of_a_mac(mac.check()), "unexplained")
    assert "libmetal_plugin.dylib" in said(finding["evidence"])
    assert "tensorflow==2.18.*" in commands(finding)


def test_an_intel_mac_is_not_advised_wheels_that_it_cannot_install(mac):
    macs.describe(mac.site, machine="x86_64", kernel=macs.INTEL)
    macs.tensorflow(mac.site, "2.16.2")
    assert not commands(cause(of_a_mac(mac.check()), "package-missing"))


def test_a_slow_import_or_no_framework_is_unknown(mac):
    assert of_a_mac(mac.check())["verdict"] == "unknown"
    macs.torch(mac.site, "__import__('time').sleep(600)")
    report = of_a_mac(mac.check("--timeout", "8", "--no-shell"))
    assert (report["verdict"], alarms(report)) == ("unknown", ["driver-hang"])


def with_files_of(mac, *requirements):
    """Links, so that a test can put its own __init__.py among them."""
    real = wheels.unpacked(*requirements, platform=ARM)
    shutil.copytree(
        real,
        mac.site,
        copy_function=lambda a, b: mac.site.joinpath(b).symlink_to(a),
        dirs_exist_ok=True,
    )


def answer(mac, name, source):
    (mac.site / name / "__init__.py").unlink()
    write(mac.site / name / "__init__.py", source)


@pytest.mark.full
@pytest.mark.wheels
@pytest.mark.parametrize(("release", "oldest"), [("2.8.0", "13.0"), ("2.14.1", "14.0")])
def test_pytorchs_real_wheel_names_the_macos_that_it_needs(mac, release, oldest):
    with_files_of(mac, f"torch=={release}")
    answer(mac, "torch", macs.MPS.format("True"))
    assert_no_alarm(mac.check())
    answer(mac, "torch", macs.MPS.format("False"))
    macs.describe(mac.site, "12.7.6")
    assert f"needs macOS {oldest}" in cause(mac.check(), "driver-too-old")["title"]


@pytest.mark.full
@pytest.mark.wheels
def test_tensorflows_real_wheel_with_and_without_apples_plugin(mac):
    with_files_of(mac, "tensorflow==2.18.1")
    answer(mac, "tensorflow", ONE_GPU)
    assert "TensorFlow 2.18.1" in cause(mac.check(), "package-missing")["title"]
    with_files_of(mac, "tensorflow-metal==1.2.0")
    assert_no_alarm(mac.check())


@pytest.mark.full
@pytest.mark.wheels
def test_jaxs_real_wheels_with_and_without_apples_plugin(mac):
    with_files_of(mac, "jax==0.4.34", "jaxlib==0.4.34")
    assert errors(of_a_mac(mac.check())) == ["cpu-only-build"]
    with_files_of(mac, "jax-metal==0.1.1")
    device = "type('Device', (), {'platform': 'METAL', 'device_kind': 'Metal'})"
    answer(mac, "jax", f"devices = lambda: [{device}]")
    assert_no_alarm(mac.check())
