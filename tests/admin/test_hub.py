"""`hub`, against a real JupyterHub with its proxy, real users and real kernels."""

import json
import sys
import time

import pytest
from support import libraries
from support.hub import DRIVER, USERS, Hub, proxy, snippet  # noqa: F401
from support.kernels import LAUNCH, errors, said
from support.libraries import write
from support.machine import on_machine, sh
from support.sweeps import sweep_as_root

pytestmark = [pytest.mark.full, pytest.mark.system]
# ruff: noqa: F811

# Each takes the running hub, and gives a sweep of its kernels.
SWEEPS = {"hub": Hub.sweep, "kernels": lambda hub: sweep_as_root()}


def causes(sweep):
    return sorted((r["target"]["user"], r["verdict"], *errors(r)) for r in sweep["reports"])


@on_machine
def test_the_cause_is_named_and_the_snippet_cures_it(machine, proxy):
    hub = Hub(machine, proxy)

    def swept():
        with hub.running():
            for user in USERS:
                hub.start_kernel(hub.start_server(user))
            return {name: sweep(hub) for name, sweep in SWEEPS.items()}

    before = swept()
    for sweep in before.values():
        assert causes(sweep) == [(user, "broken", "library-not-on-path") for user in USERS]
        assert sweep["groups"][0]["proven"]
        assert DRIVER in said(snippet(sweep))
    assert snippet(before["hub"])[0].startswith("c.LocalProcessSpawner.environment")
    assert snippet(before["kernels"]) == snippet(before["hub"])
    hub.configure(*snippet(before["hub"]))
    logins = [hub.logins(user) for user in USERS]
    for sweep in swept().values():
        assert (sweep["verdict"], causes(sweep)) == ("ok", [(user, "ok") for user in USERS])
    assert [hub.logins(user) for user in USERS] == logins


@on_machine
def test_one_pasted_change_cures_users_who_need_different_folders(machine, proxy):
    hub = Hub(machine, proxy)
    machine.driver_libraries()
    libraries.torch("/opt/torch", needs=["libcudart.so.11.0"])
    libraries.tensorflow("/opt/tensorflow")
    folders = {"ann": "/opt/cuda-11.0/lib64", "bob": "/opt/cuda-12.5/lib64"}
    libraries.toolkit(folders["ann"], ["libcudart.so.11.0"])
    libraries.toolkit(folders["bob"])
    for user, package in (("ann", "torch"), ("bob", "tensorflow")):
        write(f"/home/{user}/.bashrc", f"export LD_LIBRARY_PATH={folders[user]}\n")
        spec = {"argv": [sys.executable, *LAUNCH], "env": {"PYTHONPATH": f"/opt/{package}"}}
        write(f"/home/{user}/.local/share/jupyter/kernels/python3/kernel.json", json.dumps(spec))
        write(f"/home/{user}/.profile", f"export PYTHONPATH=/opt/{package}\n", "a")
        sh("chown", "-R", USERS[user], f"/home/{user}")

    with hub.running():
        routes = [hub.start_kernel(hub.start_server(user)) for user in USERS]

        def activity():
            kernels = [hub.request("GET", f"{route}?no_track_activity=1") for route in routes]
            users = [hub.request("GET", f"hub/api/users/{user}") for user in USERS]
            return [model["last_activity"] for model in (*kernels, *users)]

        then = activity()
        machine.hardware(HOLDER_PID=sweep_as_root()["reports"][1]["target"]["pid"], USED_MB=900)
        before = {name: sweep(hub) for name, sweep in SWEEPS.items()}
        assert activity() == then
        text, bobs = hub.doctor().stdout, hub.sweep("--user", "bob", "--kernel", "python3")
    for sweep in before.values():
        assert causes(sweep) == [(user, "broken", "library-not-on-path") for user in USERS]
        targets = [report["target"] for report in sweep["reports"]]
        assert [target["gpu_mebibytes"] for target in targets] == [0, 900]
        assert all(target["idle_seconds"] > 0 for target in targets)
    assert [user for user, *_ in causes(bobs)] == ["bob"]
    assert snippet(before["kernels"]) == snippet(before["hub"])
    hub.configure(*(line.strip() for line in text.splitlines() if "environment.update" in line))
    assert text.count("environment.update") == 1
    with hub.running():
        for user in USERS:
            hub.start_kernel(hub.start_server(user))
        assert causes(hub.sweep()) == [(user, "ok") for user in USERS]


@on_machine
def test_named_servers_under_a_prefix_are_checked_and_left_as_they_were(machine, proxy):
    hub = Hub(machine, proxy)
    hub.url += "jupyter/"
    hub.configure(
        f"c.JupyterHub.bind_url = {hub.url!r}",
        "c.JupyterHub.api_page_max_limit = 1",
        "c.Authenticator.admin_users = {'bob'}",
    )
    scopes = ["list:users", "read:servers", "access:servers"]
    role = {"name": "sweeper", "users": ["ann"], "scopes": scopes}
    hub.configure(f"c.JupyterHub.load_roles.append({role})")
    partial = {
        scope: hub.service(f"without-{index}", " ".join(set(scopes) - {scope}))
        for index, scope in enumerate(scopes)
    }
    only_bob = hub.service("only-bob", " ".join(f"{scope}!user=bob" for scope in scopes))
    with hub.running():
        named, empty = hub.start_server("ann", "gpu"), hub.start_server("bob")
        routes = [hub.start_kernel(named), hub.start_kernel(named, "import time; time.sleep(900)")]

        def state():
            routes_ = [*routes, f"{named}api/status", f"{empty}api/status"]
            models = [hub.request("GET", f"{route}?no_track_activity=1") for route in routes_]
            return models, list(hub.request("GET", "hub/api/users/ann")["servers"])

        before = state()
        sweep = hub.sweep(url=f"{hub.url}hub/home")
        assert (state(), hub.logins("ann")) == (before, 1)
        assert causes(sweep) == [("ann", "broken", "library-not-on-path")] * 2
        assert {r["target"]["server"] for r in sweep["reports"]} == {"gpu"}
        assert sweep["limits"] == ["No kernel was running on 1 server."]

        for scope, token in partial.items():
            done = hub.doctor(token=token)
            assert (done.returncode, f"lacks the scope {scope}." in done.stderr) == (2, True)
        assert "does not accept the token" in hub.doctor(token="0" * 32).stderr
        assert "any prefix" in hub.doctor(url="127.0.0.1:8000").stderr
        filtered = hub.sweep(token=only_bob)
        assert (filtered["verdict"], "!user=bob" in said(filtered["limits"])) == ("unknown", True)
        inner = hub.sweep(url="http://127.0.0.1:8081/jupyter/hub/api")
        assert (inner["verdict"], "internal address" in said(inner["limits"])) == ("unknown", True)

        # A user's token stays with the hub, and the narrow ones made from it are revoked.
        for user in USERS:
            route = f"hub/api/users/{user}/tokens"
            own = hub.request("POST", route, {})["token"]
            tokens = len(hub.request("GET", route)["api_tokens"])
            as_user = hub.sweep(token=own)
            assert (causes(as_user), as_user["limits"]) == (causes(sweep), sweep["limits"])
            assert len(hub.request("GET", route)["api_tokens"]) == tokens


@on_machine
def test_without_the_extension_only_idle_kernels_are_asked_and_only_on_request(machine, proxy):
    hub = Hub(machine, proxy)
    write("/etc/hosts", "127.0.0.1 hub.test ann.hub.test\n", "a")
    hub.url = "http://hub.test:8000/"
    hub.configure(f"c.JupyterHub.subdomain_host = {hub.url[:-1]!r}")
    hub.without_extension("ann")
    # Nothing but the login shell leads to this folder.
    machine.driver_libraries("/srv/a/b/c/d")
    write("/home/ann/.bashrc", "export LD_LIBRARY_PATH=/srv/a/b/c/d\n", "a")
    with hub.running():
        server = hub.start_server("ann")
        failing = "raise MemoryError('CUDA out of memory.')"
        idle = [hub.start_kernel(server), hub.start_kernel(server, failing, "idle")]
        busy = hub.start_kernel(server, "import time; time.sleep(900)")
        before = [hub.request("GET", route) for route in (*idle, busy)]
        sweep = hub.sweep()
        assert [hub.request("GET", route) for route in (*idle, busy)] == before
        assert causes(sweep) == [("ann", "unknown")] * 3
        assert "extension is not installed" in sweep["groups"][0]["title"]
        assert "--probe-idle" in said(sweep["limits"])

        sweep = hub.sweep("--probe-idle")
        assert hub.request("GET", busy) == before[2]
    assert causes(sweep) == [*[("ann", "broken", "library-not-on-path")] * 2, ("ann", "unknown")]
    assert ("/srv/a/b/c/d" in said(snippet(sweep)), hub.logins("ann")) == (True, 1)
    assert "not idle" in sweep["groups"][1]["title"]
    assert "out of memory" not in said(sweep)  # a user's errors are not the admin's to see


@on_machine
def test_sweeps_keep_no_server_from_the_culler(machine, proxy):
    hub, idle_limit = Hub(machine, proxy), 10
    hub.configure("c.JupyterHub.last_activity_interval = 1")
    hub.without_extension("bob")
    token = hub.service("culler", "list:users read:users:activity read:servers delete:servers")
    culler = [sys.executable, "-m", "jupyterhub_idle_culler", f"--url={hub.url}hub/api"]
    culler += [f"--timeout={idle_limit}", "--cull-every=1"]

    def activity():
        users = [hub.request("GET", f"hub/api/users/{user}") for user in USERS]
        return [it["last_activity"] for user in users for it in user["servers"].values()]

    with hub.running():
        for user in USERS:
            hub.start_server(user, "empty")
            hub.start_kernel(hub.start_server(user))
        time.sleep(3)  # until the hub has heard from the proxy
        before = activity()
        sweep = hub.sweep("--active-within", "1h")
        assert causes(sweep) == [("ann", "broken", "library-not-on-path"), ("bob", "unknown")]
        assert "No kernel was running on 2 servers." in sweep["limits"]
        assert "extension is not installed" in sweep["groups"][1]["title"]
        time.sleep(3)
        assert activity() == before

        sweep = hub.sweep("--active-within", "2")
        assert (sweep["verdict"], sweep["reports"], len(sweep["idle"])) == ("ok", [], 4)

        # The window is wider than the culler's limit, so each sweep visits every server.
        with hub.program(culler, JUPYTERHUB_API_TOKEN=token):
            hub.wait(lambda: not hub.sweep("--active-within", "1h")["idle"] and not activity())
