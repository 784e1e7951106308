"""Only a load that has succeeded in the kernel's probe is spared in the others."""

import pytest
from support import libraries
from support.kernels import errors

# Counts its loads in the working directory, the home.
COUNTING = """#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) static void start(void) {
    FILE *file = fopen("loads", "a");
    fputs(".", file);
    fclose(file);
    if (getenv("JAX_PLATFORM_NAME")) abort();
}
"""


def tensorflow_with_counting_cudnn(box):
    libraries.tensorflow(box.use_site())
    toolkit = libraries.toolkit(box.root / "cuda")
    libraries.library(toolkit, "libcudnn.so.9", source=COUNTING)
    box.path_for_both(box.driver, toolkit)


def loads(box):
    return len((box.home / "loads").read_text())


def test_experiments_on_a_mask_do_not_load_the_kernels_files_again(box):
    tensorflow_with_counting_cudnn(box)
    box.env["CUDA_VISIBLE_DEVICES"] = ""
    report = box.check("--no-shell")
    assert (errors(report), report["findings"][0]["proven"]) == (["devices-masked"], True)
    assert loads(box) == 1


def test_the_shells_folder_is_tried_only_once(box):
    tensorflow_with_counting_cudnn(box)
    box.env["LD_LIBRARY_PATH"] = box.driver
    report = box.check()
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)
    assert loads(box) == 2  # by the shell's probe and by the cure


@pytest.mark.full
def test_another_copy_in_the_shell_is_really_loaded(box):
    tensorflow_with_counting_cudnn(box)
    libraries.library(box.root / "other", "libcudnn.so.9", source=COUNTING)
    box.bashrc(f"export LD_LIBRARY_PATH={box.root}/other:$LD_LIBRARY_PATH JAX_PLATFORM_NAME=gpu")
    report = box.check()
    assert (report["verdict"], report["shell"]["frameworks"][0]["usable"]) == ("ok", False)
    assert loads(box) == 2


@pytest.mark.full
def test_the_shells_success_never_stands_in_for_the_kernels_load(box):
    tensorflow_with_counting_cudnn(box)
    box.env["JAX_PLATFORM_NAME"] = "gpu"
    report = box.check()
    assert (errors(report), report["shell"]["frameworks"][0]["usable"]) == (["native-crash"], True)
