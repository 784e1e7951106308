"""`--image`: builds, libraries and paths, whatever the machine's driver does."""

import pytest
from support import libraries
from support.kernels import assert_no_alarm, errors, said
from support.libraries import toolkit

IMAGE = "--image"


@pytest.fixture
def image(box):
    """TensorFlow and its libraries, and no driver."""
    libraries.tensorflow(box.use_site())
    box.path_for_both(toolkit(box.root / "cuda"))
    return box


def test_a_sound_image_passes_with_no_driver(image):
    report = image.check(IMAGE)
    assert_no_alarm(report)
    assert "is ready for a GPU: TensorFlow" in report["summary"]
    assert "can use" not in said(report) and "not the driver or a GPU" in said(report["limits"])
    assert image.check()["verdict"] == "broken"


def test_the_driver_is_never_called(image):
    image.path_for_both(image.root / "cuda", image.driver)
    image.hardware(INIT_SLEEP=600)
    assert_no_alarm(image.check(IMAGE, "--timeout", "60"))


def test_a_folder_that_only_the_shell_has_is_proven_and_fix_is_not_offered(image):
    del image.env["LD_LIBRARY_PATH"]
    report = image.check(IMAGE)
    [finding] = report["findings"]
    assert (finding["code"], finding["proven"]) == ("library-not-on-path", True)
    assert "libcuda.so" not in said(finding) and "finds the GPU" not in finding["proof"]
    assert not finding["fix"]["automatic"] and str(image.root / "cuda") in said(finding["fix"])


def test_a_build_that_links_the_driver_is_judged_by_its_other_libraries(box):
    libraries.torch(box.use_site(), needs=("libcudart.so.12", "libcuda.so.1", "libcudnn.so.9"))
    folder = toolkit(box.site / "nvidia/cu12/lib", ["libcudart.so.12"])
    report = box.check(IMAGE)
    assert [row["label"] for row in report["findings"][0]["rows"]] == ["libcudnn.so.9"]
    toolkit(folder, ["libcudnn.so.9"])
    assert_no_alarm(box.check(IMAGE))


def test_a_cpu_build_fails(box):
    libraries.torch(box.use_site(), cuda=None)
    report = box.check(IMAGE)
    assert errors(report) == ["cpu-only-build"] and "install" not in report["findings"][0]["fix"]


def test_a_stub_on_the_path_fails(image):
    image.path_for_both(libraries.stub_driver(image.root / "stubs"), image.root / "cuda")
    report = image.check(IMAGE)
    assert (errors(report), report["findings"][0]["proven"]) == (["driver-stub"], True)


@pytest.mark.sampled
@pytest.mark.parametrize(("mask", "hides"), [("", True), ("-1", True), ("3", False)])
def test_a_mask_fails_only_if_it_hides_the_gpus_of_any_machine(image, mask, hides):
    image.env["CUDA_VISIBLE_DEVICES"] = mask
    assert errors(image.check(IMAGE)) == ["devices-masked"] * hides


def test_with_no_framework_the_summary_claims_none(box):
    report = box.check(IMAGE)
    assert_no_alarm(report)
    assert "has no GPU framework" in report["summary"]


def test_the_variables_that_a_hub_gives_are_added_to_the_bare_environment(image):
    service = [IMAGE, "--as-service", "--env", f"PYTHONPATH={image.site}"]
    assert errors(image.check(*service)) == ["library-not-on-path"]
    assert_no_alarm(image.check(*service, "--env", f"LD_LIBRARY_PATH={image.root}/cuda"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--image --deep", "Give only one"),
        ("--env A=1", "needs --as-service"),
        ("--as-service --env A", "NAME=VALUE"),
    ],
)
def test_bad_input(box, words, cause):
    done = box.doctor(*words.split())
    assert (done.returncode, cause in done.stderr) == (2, True)
