import copy

import pytest
from support.account import Sandbox
from support.hub_simulated import TOKEN, SimulatedHub

from jupyter_gpu_doctor.admin.hub import client


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("box"))
    box.path_for_both(box.driver)
    return box.check()


@pytest.fixture
def hub(healthy, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_API_TOKEN", TOKEN)
    monkeypatch.setattr(client, "_PAUSES", (0.01, 0.02, 0.04))
    with SimulatedHub(copy.deepcopy(healthy)).running() as running:
        yield running
