"""The server extension, on a real Jupyter server."""

import itertools
import json
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support import device_code
from support.account import SECRET
from support.fixes import COUNT
from support.footprints import wait_until
from support.kernels import codes, errors, said
from support.libraries import write
from support.server import TOKEN, running_server

STATE = """print((lambda shell: (
    sorted(name for name in globals() if not name.startswith("_")),
    shell.execution_count - len(shell.history_manager.input_hist_raw),
    [name for name in __import__("sys").modules if "doctor" in name],
))(get_ipython()))"""


@contextmanager
def idle_kernel(server, name="ML"):
    session = server.select_kernel(name)
    with server.kernel_of(session) as kernel:
        kernel.session = session
        kernel.wait_until_idle()

        def post(action, **body):
            if not kernel.busy:
                wait_until(lambda: kernel.state() == "idle")
            return server.request("POST", f"gpudoctor/kernels/{kernel.id}/{action}", body)

        kernel.post, kernel.busy = post, False
        yield kernel


def refusal(server, route, body=b"{}", token=TOKEN, method="POST"):
    headers = {"Authorization": f"token {token}"} if token else {}
    request = urllib.request.Request(f"{server.url}gpudoctor/{route}", body, headers, method=method)
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    return caught.value.code, json.load(caught.value)["message"]


def test_an_idle_kernel_is_asked_and_left_as_it_was(lost):
    with running_server(lost) as server, idle_kernel(server) as kernel:
        kernel.run(f"%env LD_LIBRARY_PATH={lost.driver}\nexec = len = None; del len")
        before = kernel.run(STATE)
        count = int(kernel.run("print(get_ipython().execution_count)"))
        report = kernel.post("check")
        assert int(kernel.run("print(get_ipython().execution_count)")) == count + 1
        assert kernel.run(STATE) == before
        listing = server.request("GET", "gpudoctor/kernels")
    assert (errors(report), report["partial"]) == (["path-set-too-late"], False)
    assert "path-set-too-late" in report["markdown"]
    assert not [secret for secret in (SECRET, TOKEN) if secret in said(report)]
    (entry,) = listing["kernels"]
    assert (entry["display_name"], entry["notebooks"], listing["can_fix"]) == (
        "ML",
        ["train.ipynb"],
        True,
    )


@pytest.mark.full
def test_the_server_shows_where_a_setting_got_lost(box):
    box.path_for_both(box.driver)
    box.kernelspec({"LD_LIBRARY_PATH": "/opt/own"})
    with running_server(box) as server, idle_kernel(server) as kernel:
        reports = [kernel.post("check"), kernel.check()]
    for report in reports:
        rows = {row["label"]: row["cells"] for part in report["comparison"] for row in part["rows"]}
        assert report["columns"] == ["kernel", "server", "login shell"]
        assert [cell.startswith("lists 1") for cell in rows["CUDA"]] == [False, True, True]
        assert report["findings"][0]["columns"] == ["kernel", "login shell"]


@pytest.mark.full
def test_a_busy_kernel_stays_busy_and_the_culler_leaves_it_alone(lost):
    culling = [
        "--MappingKernelManager.cull_idle_timeout=10",
        "--MappingKernelManager.cull_interval=1",
    ]
    with running_server(lost, *culling) as server, idle_kernel(server) as kernel:
        kernel.client.execute("import time; time.sleep(600)")
        kernel.busy = True
        wait_until(lambda: kernel.state() == "busy")
        report = kernel.post("check")
        # Once a kernel that was idle from now on has been culled, the culler has had its chance.
        control = server.request("POST", "api/kernels", {"name": "ml"})["id"]
        wait_until(lambda: control not in said(server.request("GET", "api/kernels")))
        assert kernel.state() == "busy"
    assert (errors(report), report["partial"]) == (["library-not-on-path"], True)
    assert "since it is busy" in said(report["limits"])


@pytest.mark.full
def test_passive_mode_sends_nothing_and_spares_the_idle_timer(lost):
    with running_server(lost) as server, idle_kernel(server) as kernel:

        def last_activity():
            return server.request("GET", f"api/kernels/{kernel.id}")["last_activity"]

        before = last_activity()
        assert kernel.post("check", passive=True)["partial"] is True
        assert last_activity() == before
        kernel.post("check")
        assert last_activity() != before


def test_the_sidebar_sees_the_models_and_a_passive_check_does_not(gpu):
    device_code.xgboost(gpu.use_site(), device_code.fatbin("sm_75"))
    with running_server(gpu) as server, idle_kernel(server) as kernel:
        kernel.run("import xgboost; private_name = xgboost.XGBModel()")
        assert "private_name" in said(kernel.post("check")["findings"])
        assert "private_name" not in said(kernel.post("check", passive=True))


@pytest.mark.full
def test_a_sweep_logs_in_only_for_a_broken_kernel_and_only_once(lost):
    lost.bashrc("echo >> ~/logins")
    logins = write(lost.home / "logins", "")
    with running_server(lost) as server:

        def swept(kernel, sweep):
            report = kernel.post(f"check?sweep={sweep}", passive=True)
            return errors(report), bool(report["shell"]), len(logins.read_text())

        with idle_kernel(server) as kernel:
            for sweep, so_far in (("a", 1), ("a", 1), ("b", 2)):
                assert swept(kernel, sweep) == (["library-not-on-path"], True, so_far)
            assert refusal(server, f"kernels/{kernel.id}/check?sweep=a")[0] == 400
        server.request("DELETE", f"api/sessions/{kernel.session['id']}")
        lost.kernelspec({"LD_LIBRARY_PATH": lost.driver})
        with idle_kernel(server) as kernel:
            assert swept(kernel, "c") == ([], False, 2)
            assert kernel.post("check", passive=True)["shell"]


@pytest.mark.full
def test_fix_applies_only_what_was_shown_and_undo_takes_it_back(lost):
    original = lost.spec.read_bytes()
    with running_server(lost) as server:
        with idle_kernel(server) as kernel:
            shown = kernel.post("fix", dry_run=True)
            assert (shown["status"], lost.spec.read_bytes()) == ("shown", original)
            assert kernel.post("fix", proposal_id="another")["status"] == "declined"
            done = kernel.post("fix", proposal_id=shown["proposal_id"])
            assert (done["status"], done["kernelspec"]) == ("fixed", "ml")
        server.request("DELETE", f"api/sessions/{kernel.session['id']}")
        with idle_kernel(server) as kernel:
            report = kernel.post("check")
            assert (report["verdict"], report["can_undo"], kernel.run(COUNT)) == ("ok", True, "1")
            assert kernel.post("undo")["kernelspec"] == "ml"
            sections = {part["title"]: part["rows"] for part in kernel.post("check")["comparison"]}
            assert sections["LD_LIBRARY_PATH"][0]["cells"] == ["#1", "-", "#1"]
    assert lost.spec.read_bytes() == original


def test_bad_requests(lost):
    with (
        running_server(lost, "--GpuDoctor.allow_fix=False") as server,
        idle_kernel(server) as kernel,
    ):
        check = f"kernels/{kernel.id}/check"
        assert refusal(server, "kernels/nope/check") == (
            404,
            "This kernel is not running on this server.",
        )
        for body in (b"{", b"[]", b"\xff", b'{"deep": 1}', b'{"setup": "id"}', b"[" * 9999):
            assert refusal(server, check, body)[0] == 400
        for (route, method), below in itertools.product(
            ((check, "POST"), ("kernels", "GET")), ("", "sweeps/a/")
        ):
            status, message = refusal(server, below + route, None, None, method)
            assert (status, "token" in message) == (403, True)
        for action in ("fix", "undo"):
            status, message = refusal(server, f"kernels/{kernel.id}/{action}")
            assert (status, "switched fixes off" in message) == (403, True)
        assert server.request("GET", "gpudoctor/kernels")["can_fix"] is False


@pytest.mark.full
def test_a_logged_in_browser_needs_the_xsrf_token(lost):
    with running_server(lost) as server, idle_kernel(server) as kernel:
        browser = urllib.request.build_opener(
            urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({})
        )
        browser.open(f"{server.url}api/status?token={TOKEN}").close()
        assert browser.open(f"{server.url}gpudoctor/kernels").status == 200
        with pytest.raises(urllib.error.HTTPError) as caught:
            browser.open(f"{server.url}gpudoctor/kernels/{kernel.id}/check", b"{}")
        assert (caught.value.code, "xsrf" in caught.value.read().decode().lower()) == (403, True)


@pytest.mark.full
@pytest.mark.parametrize(
    ("denied", "route"),
    [
        ("execute kernels", "kernels/{}/check"),
        ("execute kernels", "sweeps/a/kernels/{}/check"),
        ("write kernelspecs", "kernels/{}/fix"),
    ],
)
def test_the_authorizer_is_asked(lost, denied, route):
    config = f"""from jupyter_server.auth import Authorizer
class Strict(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return f"{{action}} {{resource}}" != "{denied}"
c.ServerApp.authorizer_class = Strict"""
    write(lost.home / ".jupyter/jupyter_server_config.py", config)
    with running_server(lost) as server:
        kernel_id = server.select_kernel("ML")["kernel"]["id"]
        status, message = refusal(server, route.format(kernel_id))
    assert (status, "not authorized" in message) == (403, True)


@pytest.mark.full
def test_a_kernel_that_dies_during_the_check_is_unknown(lost):
    with running_server(lost) as server, idle_kernel(server) as kernel:
        lost.bashrc(f"kill -KILL {kernel.run('import os; print(os.getpid())')}; sleep 1")
        report = kernel.post("check")
    assert (report["verdict"], "died" in report["summary"]) == ("unknown", True)


@pytest.mark.full
def test_fifty_checks_on_a_hung_driver_are_one_and_block_nothing(box):
    box.path_for_both(box.driver)
    box.hardware(INIT_SLEEP=600)
    box.bashrc("echo >> ~/logins")
    with (
        running_server(box, "--GpuDoctor.timeout=13") as server,
        idle_kernel(server) as kernel,
        ThreadPoolExecutor(50) as pool,
    ):
        route = f"gpudoctor/kernels/{kernel.id}/check"
        checks = [pool.submit(server.request, "POST", route, {}) for _ in range(50)]
        wait_until((box.home / "logins").exists)
        assert server.request("GET", "api/status")["kernels"] == 1
        assert not any(check.done() for check in checks)
        assert {tuple(codes(check.result())) for check in checks} == {("driver-hang",)}
    assert len((box.home / "logins").read_text()) <= 2  # one to look, and one to trace a preload


@pytest.mark.full
@pytest.mark.system
def test_a_kernel_with_nothing_of_ours_in_its_environment(lost):
    prefix = lost.root / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    install = [sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install", "-q"]
    subprocess.run([*install, "ipykernel<7"], check=True)
    lost.python = prefix / "bin/python"
    lost.kernelspec()
    with running_server(lost) as server, idle_kernel(server) as kernel:
        report = kernel.post("check")
        assert (errors(report), report["partial"]) == (["library-not-on-path"], False)
        assert kernel.post("fix")["status"] == "fixed"


@pytest.mark.full
@pytest.mark.system
def test_a_gateways_kernel_is_checked_from_inside(lost):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "kernel_gateway", "--ip=127.0.0.1", f"--port={port}"]
    command.append("--JupyterWebsocketPersonality.list_kernels=True")
    env = {**lost.env, "LD_LIBRARY_PATH": str(lost.driver)}  # which the gateway does not pass on
    with subprocess.Popen(command, env=env, cwd=lost.home, stderr=subprocess.DEVNULL) as gateway:
        try:
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            with running_server(lost, f"--gateway-url=http://127.0.0.1:{port}") as server:
                session = server.select_kernel("ML")
                route = f"gpudoctor/kernels/{session['kernel']['id']}"
                with server.kernel_of(session) as kernel:

                    def settled():
                        kernel.run("pass")
                        return "idle" in said(server.request("GET", "gpudoctor/kernels"))

                    wait_until(settled)
                    report = server.request("POST", f"{route}/check", {})
                    passive = server.request("POST", f"{route}/check", {"passive": True})
                    fix = server.request("POST", f"{route}/fix", {})
                    kernel.client.execute("import time; time.sleep(600)")
                    wait_until(lambda: "busy" in said(server.request("GET", "gpudoctor/kernels")))
                    busy = server.request("POST", f"{route}/check", {})
        finally:
            gateway.send_signal(signal.SIGTERM)
    assert (errors(report), report["findings"][0]["proven"]) == (["library-not-on-path"], True)
    assert (passive["verdict"], busy["verdict"], fix["status"]) == ("unknown", "unknown", "refused")
    assert "did not pass it on" in said(report["findings"])
    assert "busy" in busy["summary"]
