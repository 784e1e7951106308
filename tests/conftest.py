"""`pytest -m gpu` has none of the tests' dependencies, so `support` is imported only for use."""

import ctypes
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

FOR_A_REAL_GPU = Path(__file__).parent / "hardware/test_real_gpu.py"


def pytest_addoption(parser):
    parser.addoption(
        "--record", action="store_true", help="store each check's case under tests/cases"
    )
    parser.addoption(
        "--update-goldens", action="store_true", help="rewrite the goldens of test_goldens.py"
    )


def pytest_configure(config):
    if config.getoption("record"):
        from support.recording import Recorder

        config.pluginmanager.register(Recorder())


def pytest_ignore_collect(collection_path, config):
    if config.getoption("markexpr") == "gpu":
        return not FOR_A_REAL_GPU.is_relative_to(collection_path)
    return None


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    """A sampled test leaves all but its first case to .ci/full. Those for other shells stay."""
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        if "sampled" in marks and "system" not in marks and any(item.callspec.indices.values()):
            item.add_marker(pytest.mark.full)


@pytest.fixture
def box(tmp_path):
    from support.account import Sandbox

    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Sandbox(tmp_path)
    pytest.skip("this machine's own NVIDIA driver would answer in place of the simulated one")


@pytest.fixture
def gpu(box):
    """A healthy one: both sides reach the driver."""
    box.path_for_both(box.driver)
    return box


@pytest.fixture
def lost(box):
    """The shell has the driver's folder, and a service does not."""
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    return box


@pytest.fixture
def windows(tmp_path):
    """A machine under Wine, with no driver yet."""
    from support.wine import Windows

    machine = Windows(tmp_path)
    yield machine
    machine.shut_down()
