"""Reads are bounded, and cost the user's kernel no more memory than the file needs."""

import random
import tracemalloc

import pytest

from jupyter_gpu_doctor.host import children, userfiles
from jupyter_gpu_doctor.probe.runtime import files


@pytest.mark.parametrize("limit", [0, 1, 65535, 65536, 65537, 200_000, 1 << 20])
def test_a_file_is_read_up_to_the_limit(tmp_path, limit):
    data = random.Random(0).randbytes(200_000)
    (tmp_path / "file").write_bytes(data)
    assert files.content(str(tmp_path / "file"), limit) == data[:limit]


def test_a_small_file_takes_little_memory_under_a_large_limit():
    with children.scratch(b"small") as scratch:
        tracemalloc.start()
        try:
            files.content(__file__, 32 << 20)
            userfiles.read_bytes(__file__, "file")
            assert scratch.read() == b"small"
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 1 << 20
