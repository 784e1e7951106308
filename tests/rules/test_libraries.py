"""Each way in which a library can fail, and the healthy machines that look like it."""

import os

import pytest
from support import libraries
from support.kernels import assert_no_alarm, codes, errors, said
from support.libraries import CUDA_12, library, toolkit
from support.machine import SYSTEM_LIB, on_machine, sh


@pytest.fixture
def tf(box):
    """TensorFlow and a driver, with a toolkit that no path leads to."""
    libraries.tensorflow(box.use_site())
    box.toolkit = toolkit(box.root / "cuda/lib64")
    box.path_for_both(box.driver)
    return box


def without(folder, *families):
    for family in families:
        for path in folder.glob(f"{family}.so*"):
            path.unlink()


def first(report, code):
    assert errors(report)[:1] == [code], said(report["findings"])
    return report["findings"][0]


def test_healthy_though_the_paths_differ(tf):
    tf.path_for_both(tf.driver, tf.toolkit)
    tf.bashrc("export LD_LIBRARY_PATH=/opt/other:$LD_LIBRARY_PATH CUDA_HOME=/opt/other")
    report = tf.check()
    assert (report["verdict"], report["findings"]) == ("ok", [])
    assert report["kernel"]["frameworks"][0]["usable"] is True


def test_a_folder_that_only_the_shell_has(tf):
    tf.bashrc(f"export LD_LIBRARY_PATH=/opt/oracle/lib:{tf.toolkit}:$LD_LIBRARY_PATH")
    report = tf.check()
    finding = first(report, "library-not-on-path")
    assert codes(report) == ["library-not-on-path"]
    assert finding["proven"]
    assert (finding["origin"]["file"], finding["origin"]["line"]) == ("~/.bashrc", 4)
    assert [row["label"] for row in finding["rows"]] == CUDA_12
    assert "oracle" not in said([finding["proof"], finding["fix"]])


@pytest.mark.full
def test_several_changes_where_one_is_not_enough(tf):
    without(tf.toolkit, "libcudnn")
    cudnn = toolkit(tf.root / "cudnn", ["libcudnn.so.9"])
    tf.bashrc(f"export LD_LIBRARY_PATH={cudnn}:/usr/share:{tf.toolkit}:$LD_LIBRARY_PATH")
    tf.env["CUDA_VISIBLE_DEVICES"] = "7"
    report = tf.check()
    assert errors(report) == ["devices-masked", "library-not-on-path"]
    for part in (str(cudnn), str(tf.toolkit), "CUDA_VISIBLE_DEVICES unset"):
        assert part in report["findings"][1]["proof"]
    assert "/usr/share" not in report["findings"][1]["proof"]


@pytest.mark.full
def test_a_dependency_that_shows_only_once_its_user_is_found(tf):
    library(tf.toolkit, "libcusparse.so.12", needs=["libnvJitLink.so.12"])
    helper = toolkit(tf.root / "jitlink", ["libnvJitLink.so.12"])
    tf.env["CUDA_HOME"], tf.env["CUDNN_PATH"] = tf.toolkit.parent, helper.parent / "x"
    (helper.parent / "x").mkdir()
    helper.rename(helper.parent / "x/lib")
    proof = first(tf.check(), "library-not-on-path")["proof"]
    assert str(tf.toolkit) in proof
    assert "/x/lib" in proof


@pytest.mark.full
def test_both_sides_broken_and_the_copy_is_in_a_wheel_folder(tf):
    tf.path_for_both(tf.driver, tf.toolkit)
    without(tf.toolkit, "libcudnn")
    library(tf.site / "nvidia/other/lib", "libcudnn.so.9")
    report = tf.check()
    assert first(report, "library-not-on-path")["proven"]
    assert "shell too" in report["summary"]


@pytest.mark.full
def test_a_conda_lib_folder_is_never_put_on_the_path_whole(tf):
    prefix = tf.root / "conda"
    toolkit(prefix / "lib", [*CUDA_12, "libtinfo.so.6"])
    (prefix / "conda-meta").mkdir()
    tf.bashrc(f"export LD_LIBRARY_PATH={prefix}/lib:$LD_LIBRARY_PATH")
    finding = first(tf.check(), "library-not-on-path")
    assert "links to the GPU libraries" in finding["proof"]
    assert "libtinfo" not in said(finding["fix"])
    assert "libcudnn.so.9" in said(finding["fix"])


@pytest.mark.full
def test_a_tilde_in_the_kernelspec_is_pointed_out(tf):
    toolkit(tf.home / "mine")
    tf.env["LD_LIBRARY_PATH"] += ":~/mine"
    finding = first(tf.check(), "library-not-on-path")
    assert "does not expand ~" in said(finding["evidence"])


@pytest.mark.full
def test_not_proven_while_a_second_fault_remains(tf):
    without(tf.toolkit, "libcudnn")
    tf.bashrc(f"export LD_LIBRARY_PATH={tf.toolkit}:$LD_LIBRARY_PATH")
    report = tf.check()
    assert errors(report) == ["library-not-on-path", "library-missing"]
    assert not any(finding["proven"] for finding in report["findings"])


@pytest.mark.sampled
@pytest.mark.parametrize("damage", ["empty", "text", "cut short", "fifo"])
def test_a_damaged_copy_shadows_the_wheel(tf, damage):
    toolkit(tf.site / "nvidia/cublas/lib")
    bad = libraries.write(tf.root / "old/libcusolver.so.11", "x" * 999 * (damage == "text"))
    if damage == "cut short":  # loading this one would end in SIGBUS
        bad.write_bytes((tf.toolkit / bad.name).read_bytes()[:5000])
    elif damage == "fifo":
        bad.unlink()
        os.mkfifo(bad)
    tf.env["LD_LIBRARY_PATH"] += f":{bad.parent}"
    finding = first(tf.check(), "library-shadowed")
    assert f"only {bad.parent} taken off" in finding["proof"]


def older_and_newer_jitlink(tf):
    wheels = toolkit(tf.site / "nvidia/cublas/lib")
    library(wheels, "libnvJitLink.so.12", source="void new_call(void) {}")
    user = "void new_call(void); void use(void) { new_call(); }"
    needs = {"needs": ["libnvJitLink.so.12"], "runpath": "$ORIGIN", "flags": ["-Wl,-z,now"]}
    library(wheels, "libcusparse.so.12", source=user, **needs)
    return library(tf.root / "old", "libnvJitLink.so.12")


@pytest.mark.full
def test_an_older_dependency_wins_through_the_path(tf):
    old = older_and_newer_jitlink(tf)
    assert_no_alarm(tf.check())
    tf.env["LD_LIBRARY_PATH"] += f":{old.parent}"
    finding = first(tf.check(), "library-shadowed")
    assert finding["proven"]
    assert "libnvJitLink.so.12" in finding["title"]
    assert "undefined symbol: new_call" in said(finding["evidence"])


@pytest.mark.full
def test_an_older_dependency_wins_because_an_earlier_import_loaded_it(tf):
    old = older_and_newer_jitlink(tf)
    finding = first(tf.check_in_kernel(f"import ctypes; ctypes.CDLL('{old}')"), "library-shadowed")
    assert "nothing changed" in finding["proof"]
    assert "Restart" in finding["fix"]["text"]


@pytest.mark.full
def test_torch_takes_its_wheels_before_the_path(box):
    libraries.torch(box.use_site())
    toolkit(box.site / "nvidia/cu12/lib")
    bad = libraries.write(box.root / "old/libcudnn.so.9", "")
    box.path_for_both(bad.parent, box.driver)
    report = box.check()
    assert (report["verdict"], report["findings"]) == ("ok", [])


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("damage", "words"),
    [("empty", "is empty"), ("dangling", "does not exist"), ("linkless", "ln -sf")],
)
def test_the_only_copy_is_broken(tf, damage, words):
    tf.path_for_both(tf.driver, tf.toolkit)
    file = tf.toolkit / "libcudnn.so.9.1"
    if damage == "empty":
        file.write_bytes(b"")
    else:
        (file if damage == "dangling" else file.with_suffix("")).unlink()
    assert words in said(first(tf.check(), "library-broken"))


@on_machine
def test_an_unreadable_library(machine):
    machine.gpus()
    libraries.tensorflow("/opt/site")
    machine.env["PYTHONPATH"] = "/opt/site"
    machine.ldconfig(toolkit("/opt/cuda/lib64"))
    os.chmod("/opt/cuda/lib64/libcudnn.so.9", 0o600)
    assert "chmod a+r" in said(first(machine.check(), "library-broken")["fix"])


def test_only_another_version_exists(tf):
    tf.path_for_both(tf.driver, tf.toolkit)
    without(tf.toolkit, "libcudnn")
    toolkit(tf.toolkit, ["libcudnn.so.8"])
    finding = first(tf.check(), "library-wrong-version")
    assert "only libcudnn.so.8" in said(finding["evidence"])
    assert not finding["proven"]

    (tf.toolkit / "libcudnn.so.9").symlink_to("libcudnn.so.8")
    report = tf.check()
    assert (report["verdict"], codes(report)) == ("ok", ["library-wrong-version"])


@pytest.mark.full
def test_another_toolkit_that_shares_some_names_is_not_a_path_problem(tf):
    older = ["libcudart.so.11.0", "libcublas.so.11", "libcublasLt.so.11", "libcusolver.so.11"]
    older += ["libcufft.so.10", "libcusparse.so.11", "libcudnn.so.8"]
    tf.bashrc(f"export LD_LIBRARY_PATH={toolkit(tf.root / 'cuda-11', older)}:$LD_LIBRARY_PATH")
    assert errors(tf.check()) == ["library-wrong-version"]


def test_no_copy_anywhere(tf):
    tf.path_for_both(tf.driver, tf.toolkit)
    without(tf.toolkit, "libcudnn")
    finding = first(tf.check(), "library-missing")
    assert "libcudnn.so.9" in finding["title"]
    assert "pip install" in finding["fix"]["commands"][-1]


@pytest.mark.full
def test_one_working_framework_is_enough_until_the_other_is_imported(tf):
    libraries.torch(tf.site)
    toolkit(tf.site / "nvidia/cu12/lib")
    with tf.kernel() as kernel:
        report = kernel.check()
        assert (report["verdict"], codes(report)) == ("ok", ["library-not-on-path"])
        assert kernel.check("--framework tensorflow")["verdict"] == "broken"
        kernel.run("import tensorflow")
        report = kernel.check()
    assert report["verdict"] == "broken"
    assert report["summary"].startswith("TensorFlow")


@pytest.mark.full
def test_a_layout_that_cannot_be_read_is_unknown(tf):
    (tf.site / "tensorflow/libtensorflow_framework.so.2").unlink()
    assert tf.check()["verdict"] == "unknown"


@pytest.mark.full
def test_odd_bytes_in_a_folders_name(tf):
    odd = tf.toolkit.rename(tf.root / os.fsdecode(b'it\'s "a" <b>\xff $x'))
    libraries.write(tf.home / "folder", str(odd))
    tf.bashrc('export LD_LIBRARY_PATH="$(cat ~/folder):$LD_LIBRARY_PATH"')
    finding = first(tf.check_in_kernel(), "library-not-on-path")
    assert 'it\'s "a" <b>\\xff $x' in finding["proof"]
    assert finding["origin"] == {**finding["origin"], "line": 4, "quote": None}


@pytest.mark.full
@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["unset LD_LIBRARY_PATH", "LD_LIBRARY_PATH={lib}"], "no export"),
        (["export LD_LIBRARY_PATH={lib}", "export LD_LIBRARY_PATH=/opt/oracle"], "overridden"),
        (["export LD_LIBRARY_PATH={lib}", "exit"], "for your shell only"),
        (["export LD_LIBRARY_PATH={top}"], "not that folder itself"),
        (["export LD_LIBRARY_PATH={lib}/libcudnn.so.9"], "not that folder itself"),
    ],
)
def test_an_rc_line_that_fails_still_shows_where_the_libraries_are(tf, lines, words):
    for line in lines:
        tf.bashrc(line.format(lib=tf.toolkit, top=tf.toolkit.parent))
    finding = first(tf.check(), "library-not-on-path")
    assert (finding["proven"], finding["origin"]["file"]) == (True, "~/.bashrc")
    assert words in finding["origin"]["text"]


@pytest.mark.full
@pytest.mark.parametrize(("entry", "words"), [("~/mine", "with a ~"), ("${MINE}", "a variable")])
def test_a_kernelspec_entry_that_is_never_expanded_is_the_origin(tf, entry, words):
    tf.bashrc(f"export MINE={toolkit(tf.home / 'mine')}")
    tf.kernelspec({"LD_LIBRARY_PATH": entry + ":${LD_LIBRARY_PATH}"})
    finding = first(tf.check_in_kernel(), "library-not-on-path")
    assert finding["proven"]
    assert finding["origin"]["file"].endswith("kernel.json")
    assert words in finding["origin"]["text"]


@pytest.mark.full
def test_a_folder_that_the_shell_names_relative_to_the_home(tf):
    folder = toolkit(tf.home / "vendor/lib")
    tf.bashrc("export LD_LIBRARY_PATH=vendor/lib:$LD_LIBRARY_PATH")
    assert f"~/vendor/{folder.name} added" in first(tf.check(), "library-not-on-path")["proof"]


@pytest.mark.full
@pytest.mark.parametrize(
    "folder",
    [
        "Downloads/cudnn-9/lib",
        "miniconda3/envs/gpu/lib",
        ".local/lib/python3.6/site-packages/nvidia/cudnn/lib",
    ],
)
def test_a_copy_further_afield_counts_only_in_the_right_version(tf, folder):
    tf.path_for_both(tf.driver, tf.toolkit)
    without(tf.toolkit, "libcudnn")
    toolkit(tf.home / folder, ["libcudnn.so.8"])
    first(tf.check(), "library-missing")
    toolkit(tf.home / folder, ["libcudnn.so.9"])
    assert first(tf.check(), "library-not-on-path")["proven"]


@on_machine
def test_a_loader_setting_that_ldconfig_ignores(machine):
    machine.gpus(folder="/srv/driver")
    libraries.write("/etc/ld.so.conf.d/nvidia", "/srv/driver\n")
    finding = first(machine.check(), "library-not-on-path")
    assert "end in .conf" in finding["origin"]["text"]


@on_machine
def test_a_cached_library_in_a_closed_folder(machine):
    machine.gpus(folder="/srv/driver/lib")
    machine.ldconfig("/srv/driver/lib")
    os.chmod("/srv/driver", 0o700)
    fix = first(machine.check(), "library-broken")["fix"]
    assert fix["commands"] == ["sudo chmod a+rx /srv/driver"]


@on_machine
def test_a_file_that_the_loader_meets_twice_is_named_once(machine):
    machine.gpus()
    os.chmod(f"{SYSTEM_LIB}/libcuda.so.1", 0o600)
    finding = first(machine.check(), "library-broken")
    assert len(finding["evidence"]) == len(finding["fix"]["commands"]) == 1


@on_machine
def test_a_missing_libcuda_is_asked_for_in_the_version_of_the_module(machine):
    machine.cards()
    machine.module("535.183.01")
    machine.nodes()
    assert "535.183.01" in first(machine.check(), "library-missing")["fix"]["text"]


@on_machine
def test_a_stub_that_the_system_gives_to_every_program(machine):
    machine.gpus()
    stubs = libraries.stub_driver("/opt/cuda/stubs")
    libraries.write("/etc/ld.so.conf.d/00-cuda.conf", f"{stubs}\n")
    machine.ldconfig()
    finding = first(machine.check(), "driver-stub")
    assert "CUDA_ERROR_STUB_LIBRARY" in said(finding["evidence"])
    assert "sudo ldconfig" in finding["fix"]["lasting"]["commands"]

    libraries.write("/etc/ld.so.preload", f"{stubs}/libcuda.so.1\n")
    assert "out of /etc/ld.so.preload" in first(machine.check(), "driver-stub")["fix"]["text"]


@on_machine
def test_a_link_to_another_version_never_enters_the_cache(machine):
    machine.gpus()
    libraries.tensorflow("/opt/site")
    machine.env["PYTHONPATH"] = "/opt/site"
    folder = toolkit("/opt/cuda/lib64", [*set(CUDA_12) - {"libcudnn.so.9"}, "libcudnn.so.8"])
    os.symlink("libcudnn.so.8", f"{folder}/libcudnn.so.9")
    machine.ldconfig(folder)
    assert "is really libcudnn.so.8" in said(first(machine.check(), "library-not-on-path"))


@pytest.mark.full
def test_a_folder_that_only_an_alias_adds(tf):
    tf.bashrc(f"alias python='LD_LIBRARY_PATH={tf.toolkit}:$LD_LIBRARY_PATH python'")
    finding = first(tf.check(), "library-not-on-path")
    assert (finding["proven"], finding["origin"]["line"]) == (True, 4)
    assert "alias" in finding["origin"]["text"]


@on_machine
def test_a_toolkit_on_a_noexec_mount_is_not_to_be_installed_again(machine):
    machine.gpus()
    libraries.tensorflow("/opt/site")
    os.mkdir("/scratch")
    sh("mount", "-t", "tmpfs", "-o", "noexec,mode=755", "none", "/scratch")
    machine.env |= {"PYTHONPATH": "/opt/site", "LD_LIBRARY_PATH": toolkit("/scratch/cuda")}
    assert "without noexec" in first(machine.check(), "library-broken")["fix"]["text"]


@pytest.mark.full
def test_a_limit_on_the_address_space_is_not_the_librarys_fault(tf):
    large = ["-mcmodel=large"] if os.uname().machine == "x86_64" else []
    library(tf.toolkit, "libcudnn.so.9", source="char room[8ul << 30];", flags=large)
    tf.path_for_both(tf.driver, tf.toolkit)
    tf.kernelspec(wrapper=["/bin/sh", "-c", 'ulimit -v 6291456; exec "$@"', "sh"])
    finding = first(tf.check_in_kernel(), "library-broken")
    assert "6144 MiB" in finding["evidence"][0]
    assert "ulimit -v" in finding["fix"]["text"]


@pytest.mark.full
def test_a_damaged_file_of_the_framework_is_named(gpu):
    file = libraries.torch(gpu.use_site()) / "lib/libtorch_cuda.so"
    os.truncate(file, 1000)
    report = gpu.check()
    assert (report["verdict"], f"{file} is cut short" in report["summary"]) == ("unknown", True)


@pytest.mark.full
def test_where_only_cudnn_is_missing_its_wheel_is_enough(tf):
    libraries.tensorflow(tf.site, version="2.13.0")
    os.rename(tf.site / "tensorflow-2.22.0.dist-info", tf.root / "gone")
    library(tf.toolkit, "libcurand.so.10")
    without(tf.toolkit, "libcudnn")
    tf.path_for_both(tf.driver, tf.toolkit)
    (command,) = first(tf.check(), "library-missing")["fix"]["commands"]
    assert command.endswith("pip install 'nvidia-cudnn-cu12==9.*'")
