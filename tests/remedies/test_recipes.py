"""Which packages are advised. The files beside this one give that advice to the real resolvers."""

import pytest
from support import advised, libraries
from support.advised import Computer, Order, framework, replacement
from support.kernels import said

from jupyter_gpu_doctor.probe import packages
from jupyter_gpu_doctor.remedies import installers

GRACE, ORIN = Computer("aarch64", "12.4", "9.0"), Computer("aarch64", "12.6", "8.7", "3.10")


@pytest.mark.parametrize(
    ("name", "computer", "keep", "wanted"),
    [
        ("tensorflow", Computer(python="3.11"), "2.15.0", "tensorflow[and-cuda]==2.15.0.post1"),
        ("tensorflow", Computer(), "2.23.0.dev20261101", "tensorflow[and-cuda]"),
        ("tensorflow", Computer(gpu="5.2"), "2.19.1", "tensorflow[and-cuda]==2.16.2"),
        ("tensorflow", Computer(gpu="7.0"), None, "tensorflow[and-cuda] nvidia-cudnn-cu12<9.11"),
        ("tensorflow", Computer(python="3.10", platform="win32"), None, "tensorflow<2.11 numpy<2"),
        ("jax", Computer(), "0.7.1", "jax[cuda12]==0.7.1"),
        ("jax", Computer(), "0.7.2", "jax[cuda13]==0.7.2"),
        ("onnxruntime", Computer(gpu="10.0"), None, "onnxruntime-gpu[cuda,cudnn]<1.27"),
        ("xgboost", GRACE, None, "xgboost>=3.1.3,<3.4"),
        ("cupy", ORIN, None, "cupy-cuda12x"),
    ],
)
def test_the_requirements(name, computer, keep, wanted):
    assert " ".join(replacement(name, computer, keep).wanted) == wanted


@pytest.mark.parametrize("conda", [False, True])
@pytest.mark.parametrize(
    ("name", "computer", "words"),
    [
        ("tensorflow", GRACE, "no wheel with CUDA for this processor (aarch64)"),
        ("ctranslate2", GRACE, "no wheel with CUDA"),
        ("torch", Computer("ppc64le"), "(ppc64le)"),
        (
            "tensorflow",
            Computer(gpu="5.2", python="3.13"),
            "3.12 or older, and the kernel has 3.13",
        ),
        ("tensorflow", Computer(platform="win32"), "WSL2"),
        ("torch", Computer(driver="11.8", python="3.14"), "Python 3.13 or older"),
        ("onnxruntime", Computer("aarch64", gpu="9.0", python="3.10"), "Python 3.11 or newer"),
        ("torch", ORIN, "JetPack"),
        ("jax", ORIN, "JetPack"),
    ],
)
def test_where_there_is_no_build_it_says_so_and_gives_no_command(name, computer, words, conda):
    remedy = replacement(name, computer, conda=conda)
    assert (words in remedy.text, remedy.commands) == (True, ())


def test_a_driver_for_which_there_is_no_build_is_left_to_the_rule():
    assert replacement("onnxruntime", GRACE) is None


@pytest.mark.parametrize(("driver", "gpu", "tag"), [("13.0", "11.0", 130), ("13.2", "8.7", 132)])
def test_a_jetson_with_cuda_13_runs_pytorchs_own_builds(driver, gpu, tag):
    assert replacement("torch", Computer("aarch64", driver, gpu)).index_url.endswith(f"cu{tag}")


def test_missing_libraries_on_arm():
    extra = "tensorflow[and-cuda]==2.18.0"
    own = framework("tensorflow", build="gpu", toolkit_version="12.5", with_toolkit=extra)
    assert advised.for_libraries(own, Computer(), "libcublas.so.12").wanted == (extra,)
    assert advised.for_libraries(own, GRACE, "libcublas.so.12").wanted == ("cuda-libraries=12.5",)
    assert "nvidia-jetpack" in advised.for_libraries(own, ORIN, "libcublas.so.12").text


@pytest.mark.parametrize("name", packages.COMPANIONS)
def test_an_add_on_for_a_pytorch_that_no_registry_has(name):
    assert not isinstance(advised.add_on(name, Computer(), "2.8.0a0+5228986"), Order)
    assert "JetPack" in advised.add_on(name, ORIN, "2.8.0").text


@pytest.mark.parametrize(("version", "tag"), [("2.9.0", ""), ("2.9.0+cu126", "cu126")])
def test_pytorchs_wheels_are_put_back_from_where_it_came(version, tag):
    own = framework("torch", version, build="gpu", toolkit_version="12.6")
    broken = [advised.library("libcudnn.so.9")]
    order = advised.asked(installers.install_again, Computer(), own, broken)
    assert (order.wanted, (order.index_url or "")[-5:]) == (("torch==2.9.0",), tag)


def test_the_check_knows_the_processor(gpu):
    """The kernel's, which need not be that of whoever asks."""
    libraries.tensorflow(gpu.use_site(), cuda=False)
    assert "tensorflow[and-cuda]" in said(gpu.check()["findings"][0]["fix"])
    on_arm = "import os; own = os.uname(); os.uname = lambda: type(own)((*own[:4], 'aarch64'))"
    libraries.write(gpu.site / "sitecustomize.py", on_arm)
    fix = gpu.check()["findings"][0]["fix"]
    assert ("(aarch64)" in fix["text"], fix["commands"]) == (True, [])
