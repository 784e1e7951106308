"""An undo record holds each change in words, by which a later release knows that it is in place."""

import pytest

from jupyter_gpu_doctor.model.changes import Change

RELEASED_WORDS = {
    Change("append", "LD_LIBRARY_PATH", "/a"): "/a added to LD_LIBRARY_PATH",
    Change("prepend", "LD_LIBRARY_PATH", "/a"): "/a put first on LD_LIBRARY_PATH",
    Change("link", "LD_LIBRARY_PATH", "/a"): "links to the GPU libraries of /a on LD_LIBRARY_PATH",
    Change("remove", "LD_PRELOAD", "/a.so"): "/a.so taken off LD_PRELOAD",
    Change("remove", "LD_LIBRARY_PATH", ""): "the empty entry taken off LD_LIBRARY_PATH",
    Change("set", "CUDA_VISIBLE_DEVICES", "0"): "CUDA_VISIBLE_DEVICES set to '0'",
    Change("set", "MY_TOKEN", "secret"): "MY_TOKEN set as in your shell",
    Change("unset", "CUDA_VISIBLE_DEVICES"): "CUDA_VISIBLE_DEVICES unset",
    Change("activate", "CONDA_PREFIX", "/a"): "the activation of /a run",
}


@pytest.mark.parametrize(("change", "words"), RELEASED_WORDS.items())
def test_a_change_keeps_its_released_words(change, words):
    assert str(change) == words
