"""`hub --active-within`, against a simulated hub, and the line for cron."""

import json
import re
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime
from pathlib import Path

import pytest
from support import kernels
from support.hub_simulated import ENV, TOKEN, Reply, rows
from support.kernels import said
from support.libraries import write
from support.packages import PROJECT


def ago(now=None, **time):
    return ((now or datetime.now(timezone.utc)) - timedelta(**time)).isoformat()[:-6] + "Z"


def run(hub, *words, within="1h"):
    return kernels.doctor(["hub", hub.url, f"--active-within={within}", *words], ENV, "/")


def swept(hub, **options):
    return json.loads(run(hub, "--json", **options).stdout)


@pytest.mark.sampled
@pytest.mark.parametrize("within", ["3600", "60m", "1h", "0.05d"])
def test_idle_servers_get_no_request_and_are_listed_apart(hub, within):
    hub.has_sweep_routes = True
    hub.users = [
        hub.user("ann", last_activity=ago(minutes=50), started=ago(days=9)),
        hub.user("bob", "gpu", last_activity=ago(hours=2)),
        hub.user("cy", last_activity=None, started=ago(days=1)),
        hub.user("di", last_activity="some day"),
        {"name": "ed", "server": "/user/ed/", "servers": {}, "last_activity": ago(hours=3)},
    ]
    sweep = swept(hub, within=within)
    assert (sweep["verdict"], rows(sweep)) == ("ok", [("ann", "ok"), ("di", "ok")])
    idle = [(it["user"], it["server"], round(it["idle_seconds"] / 3600)) for it in sweep["idle"]]
    assert idle == [("bob", "gpu", 2), ("cy", "", 24), ("ed", "", 3)]
    assert sweep["summary"].endswith("can use a GPU. 3 idle servers were not checked.")
    assert hub.sent_to("/user/(bob|cy|ed)") == []


def test_the_hubs_clock_counts(hub):
    hub.has_sweep_routes, then = True, datetime(2020, 1, 1, tzinfo=timezone.utc)
    users = [hub.user("ann", last_activity=ago(then, minutes=5))]
    hub.overrides["api/users"] = lambda request: (
        f"HTTP/1.0 200 OK\r\nDate: {format_datetime(then)}\r\n\r\n{json.dumps(users)}".encode()
    )
    assert rows(swept(hub)) == [("ann", "ok")]


@pytest.mark.parametrize("form", [[], ["--markdown"], ["--html"]])
def test_idle_servers_are_neither_a_failure_nor_a_success(hub, form):
    hub.users = [hub.user("bob", "<b>\x1b", last_activity=ago(hours=2, minutes=1))]
    done = run(hub, *form)
    assert (done.returncode, "✓" in done.stdout, "\x1b" in done.stdout) == (0, False, False)
    shown = done.stdout.replace("<wbr>", "")
    assert re.search(r"(?s)left alone, and not checked.*bob/.*2:0\d:\d\d", shown)
    assert ("bob/<b>" in shown) == (not form)


def test_an_older_extension_is_not_asked_for_a_check_that_the_proxy_would_count(hub):
    hub.overrides["(api|gpudoctor)/kernels$"] = lambda request: (
        Reply(status=304, headers=[("Etag", '"some"')]) if request.if_none_match else None
    )
    sweep = swept(hub)
    assert (rows(sweep), hub.sent_to("check$")) == ([("ann", "unknown")], [])
    assert "too old for --active-within on 1 server" in said(sweep["limits"])


def test_a_visit_that_was_counted_is_owned_up_to(hub):
    sweep = swept(hub)
    assert rows(sweep) == [("ann", "ok")]
    assert "may have kept 1 server from being culled" in said(sweep["limits"])


@pytest.mark.sampled
@pytest.mark.parametrize("value", ["", "0", "-5", "nan", "inf", "soon", "1w", "1h30m", "1,5h"])
def test_a_bad_time_is_named(hub, value):
    done = run(hub, within=value)
    assert (done.returncode, hub.requests) == (2, [])
    assert "takes a time above 0" in done.stderr and f"not '{value}'" in done.stderr


def test_asking_idle_kernels_would_undo_it(hub):
    done = run(hub, "--probe-idle")
    assert (done.returncode, "resets idle timers" in done.stderr, hub.requests) == (2, True, [])


@pytest.mark.skipif(not shutil.which("dash"), reason="cron's shell on Debian")
def test_the_line_for_cron_mails_the_whole_table_and_only_on_failure(hub, tmp_path):
    docs = (PROJECT / "docs/hub.md").read_text()
    line = re.search(r"(?m)^0 7 \* \* \* (.*)", docs)[1]
    # crontab(5): the command ends at a bare %, and \% stands for the sign.
    command = re.split(r"(?<!\\)%", line)[0].replace("\\%", "%")
    for documented, ours in {
        "/opt/hub/bin": str(Path(sys.executable).parent),
        "https://hub.example.org": hub.url,
        "/etc/jupyterhub/gpudoctor.token": str(write(tmp_path / "token", TOKEN)),
    }.items():
        assert documented in command
        command = command.replace(documented, ours)

    def mail():
        return subprocess.check_output(["dash", "-c", command], env={"LANG": "C.UTF-8"}, text=True)

    hub.has_sweep_routes = True
    assert mail() == ""
    hub.users = [hub.user(r"CAMPUS\carl", url=None), hub.user("zoe", last_activity=ago(days=9))]
    assert re.search(r"(?s)CAMPUS\\carl.*left alone.*zoe", mail())
