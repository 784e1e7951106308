"""`--prometheus`, read by Prometheus' own parser and by promtool."""

import json
import subprocess
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import launchers
from support.hub_simulated import ENV, Reply
from support.kernels import doctor
from support.libraries import write

from jupyter_gpu_doctor.model.report import Finding, assemble

ALERTS = Path(__file__).parents[2] / "examples/prometheus_alerts.yml"
NAME = 'eve"} 1\nforged{a="b'


def samples(text):
    return {
        (it.name.removeprefix("gpudoctor_"), *(v for k, v in it.labels.items() if k != "sweep")): (
            it.value
        )
        for family in text_string_to_metric_families(text)
        for it in family.samples
    }


@pytest.fixture
def printed(hub):
    """One kernel holds memory and has long been idle; another's server makes up a code."""
    hub.report["target"]["pid"] = 7
    hub.report["kernel"]["nvml_gpus"][0]["usage"] |= {
        "kernel_mebibytes": 5000,
        "kernel_holds": True,
    }
    target = {"name": NAME, "pid": 8, "kernelspec": None}
    broken = assemble("broken", "", [Finding("a fault", severity="error")], target)
    broken["findings"][0]["code"] = "made-up"
    hub.users.append(hub.user(NAME))
    hub.overrides["(?s)/eve.*/k1/check"] = lambda request: Reply(broken)
    models = [{"id": "k1", "last_activity": "2020-01-01T00:00:00Z"}]
    hub.overrides["/api/kernels$"] = lambda request: Reply(models)
    done = doctor(["hub", hub.url, "--prometheus"], ENV, "/")
    assert done.returncode == 1, done.stderr
    return done.stdout


def test_counts_memory_and_time_with_no_label_of_a_users_choosing(printed):
    found = samples(printed)
    assert abs(found.pop(("sweep_timestamp_seconds",)) - time.time()) < 120
    assert {key: value for key, value in found.items() if value} == {
        ("kernels", "broken"): 1,
        ("kernels", "ok"): 1,
        ("causes", "other"): 1,
        ("gpu_memory_held_bytes", "idle-kernel"): 5000 << 20,
        ("sweep_complete",): 1,
    }
    assert found["kernels", "unknown"] == 0 and "eve" not in printed.replace("every", "")


def test_a_hub_that_refuses_the_token_still_gives_metrics(hub):
    done = doctor(["hub", hub.url, "--prometheus"], {"JUPYTERHUB_API_TOKEN": "0" * 32}, "/")
    assert (done.returncode, samples(done.stdout)["sweep_complete",]) == (2, 0)
    assert "token" in done.stderr


def test_a_fault_in_the_settings_is_said_beside_the_metrics(hub, tmp_path):
    write(tmp_path / "gpudoctor.json", '{"cpu-only": []}')
    done = doctor(["hub", hub.url, "--prometheus"], ENV | {"JUPYTER_CONFIG_DIR": tmp_path}, "/")
    assert (done.returncode, samples(done.stdout)["kernels", "ok"]) == (0, 1)
    assert '"cpu-only" is not among the keys' in done.stderr


@pytest.mark.full
@pytest.mark.system
def test_promtool_accepts_the_metrics_and_they_set_off_the_examples_alerts(printed, tmp_path):
    promtool = launchers.from_debian("prometheus") / "usr/bin/promtool"
    subprocess.run([promtool, "check", "metrics"], input=printed, text=True, check=True)
    subprocess.run([promtool, "check", "rules", ALERTS], check=True)
    lines = [line.rsplit(" ", 1) for line in printed.splitlines() if not line.startswith("#")]
    series = [{"series": name, "values": f"{float(value):.0f}+0x200"} for name, value in lines]
    firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "3h"}
    firing["exp_samples"] = [
        {"labels": f'{{alertname="{name}"}}', "value": 1}
        for name in ("KernelsWithoutGpu", "GpuMemoryHeldByIdleKernels")
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    file = write(tmp_path / "test.yml", json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    subprocess.run([promtool, "test", "rules", file], check=True)
