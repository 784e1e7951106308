"""A real JupyterHub with its proxy, from the example's configuration, on a private machine."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from . import kernels
from .libraries import CACHE, write
from .machine import sh
from .wheels import once

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/jupyterhub_config.py"
FOLDER = Path("/etc/jupyterhub")
DRIVER = "/usr/local/nvidia/lib64"
USERS = {"ann": 1601, "bob": 1602}
TOKEN = "5e" * 16 + "the-sweeps"
_SETUP_TOKEN = "7a" * 16 + "the-tests"
_PROXY = "configurable-http-proxy@5.3.0"
_PATIENCE = 240


@pytest.fixture
def proxy():
    """The folders for PATH. They are in the part of the cache that a private machine sees."""

    def install(prefix):
        sh("npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", prefix, _PROXY)

    programs = once(CACHE / "built" / _PROXY, install) / "node_modules/.bin"
    return [programs, Path(shutil.which("node")).resolve().parent]


def snippet(sweep):
    """The one change that a sweep suggests."""
    broken = (group for group in sweep["groups"] if group["kind"] == "broken")
    (commands,) = {tuple(group["fix"]["commands"]) for group in broken}
    return list(commands)


class Hub:
    """Each user's login shell has the driver's folder, and the spawner does not pass it on."""

    def __init__(self, machine, proxy, prefix=sys.prefix):
        self.url, self.prefix = "http://127.0.0.1:8000/", prefix
        self.env = {"PATH": ":".join(map(str, [*proxy, "/usr/bin", "/bin"])), "LANG": "C.UTF-8"}
        machine.gpus(folder=DRIVER)
        write("/etc/group", f"jupyter:x:1600:{','.join(USERS)}\n", "a")
        for name, uid in USERS.items():
            write("/etc/passwd", f"{name}:x:{uid}:{uid}::/home/{name}:/bin/bash\n", "a")
            write("/etc/group", f"{name}:x:{uid}:\n", "a")
            write(f"/home/{name}/.profile", '. "$HOME/.bashrc"\n')
            write(f"/home/{name}/.bashrc", f"echo >> ~/logins\nexport LD_LIBRARY_PATH={DRIVER}\n")
            sh("chown", "-R", f"{uid}:{uid}", f"/home/{name}")
        write("/etc/jupyter/jupyter_server_config.py", "c.GpuDoctor.timeout = 120\n")
        write(FOLDER / "gpudoctor.token", TOKEN + "\n")
        self.configure(EXAMPLE.read_text(), f"c.Spawner.http_timeout = {_PATIENCE}")
        self.configure(f"c.Authenticator.allowed_users = {set(USERS)}")
        scopes = "admin:servers access:servers tokens read:users:activity"
        self.service("setup", scopes, _SETUP_TOKEN)

    def configure(self, *lines):
        write(FOLDER / "jupyterhub_config.py", "".join(f"{line}\n" for line in lines), "a")

    def service(self, name, scopes, token=None):
        """Gives its token."""
        token = token or f"{name}-{'0f' * 16}"
        role = {"name": name, "services": [name], "scopes": scopes.split()}
        self.configure(
            f"c.JupyterHub.services.append({ {'name': name, 'api_token': token} })",
            f"c.JupyterHub.load_roles.append({role})",
        )
        return token

    def without_extension(self, user):
        setting = {"ServerApp": {"jpserver_extensions": {"jupyter_gpu_doctor": False}}}
        write(f"/home/{user}/.jupyter/jupyter_server_config.json", json.dumps(setting))
        sh("chown", "-R", USERS[user], f"/home/{user}")

    def logins(self, user):
        file = Path(f"/home/{user}/logins")
        return len(file.read_text()) if file.exists() else 0

    @contextmanager
    def running(self):
        log = FOLDER / "log"
        with open(log, "w") as output:
            command = [f"{self.prefix}/bin/jupyterhub"]
            process = subprocess.Popen(
                command, env=self.env, cwd=FOLDER, stderr=output, stdout=output
            )
        try:
            self.wait(lambda: process.poll() is not None or self._answers("hub/api/"))
            assert process.poll() is None, "the hub did not start"
            yield self
        except BaseException as error:
            raise AssertionError(f"The hub's log ends:\n{log.read_text()[-3000:]}") from error
        finally:
            process.terminate()
            process.wait()

    @contextmanager
    def program(self, command, **env):
        with subprocess.Popen(command, env=self.env | env, cwd=FOLDER) as process:
            try:
                yield
            finally:
                process.terminate()

    def request(self, method, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        url = route if "://" in route else self.url + route
        headers = {"Authorization": f"token {_SETUP_TOKEN}"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, data, headers, method=method)) as reply:
            return json.loads(reply.read() or "null")

    def _answers(self, route):
        try:
            return self.request("GET", route) is not None
        except (OSError, ValueError):
            return False

    def wait(self, condition):
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.2)

    def start_server(self, user, name=""):
        """Gives its route."""
        self.request("POST", f"hub/api/users/{user}/" + (f"servers/{name}" if name else "server"))

        def model():
            return self.request("GET", f"hub/api/users/{user}")["servers"][name]

        self.wait(lambda: model()["ready"])
        return urllib.parse.urljoin(self.url, model()["url"])

    def start_kernel(self, server, code="pass", state=None):
        """Gives its route, once it has begun to run the code."""
        kernel = self.request("POST", f"{server}api/kernels", {})["id"]
        route = f"{server}api/kernels/{kernel}"
        # Its own process, since a kernel's client starts threads, and tests here fork.
        script = [sys.executable, "-c", _EXECUTE, route, _SETUP_TOKEN, code]
        subprocess.run(script, check=True, env=self.env, timeout=_PATIENCE)
        state = state or ("idle" if code == "pass" else "busy")
        self.wait(lambda: self.request("GET", route)["execution_state"] == state)
        return route

    def doctor(self, *words, token=TOKEN, url=None):
        words = ["hub", url or self.url, "--timeout", _PATIENCE, *words]
        done = kernels.doctor(words, {**self.env, "JUPYTERHUB_API_TOKEN": token}, os.sep)
        assert token not in done.stdout + done.stderr
        return done

    def sweep(self, *words, **options):
        done = self.doctor("--json", *words, **options)
        assert done.stdout and not done.stderr, done.stderr
        found = json.loads(done.stdout)
        assert done.returncode == {"ok": 0, "broken": 1, "unknown": 2}[found["verdict"]]
        return found

    def sweep_a_new_server(self, user):
        """The hub runs only meanwhile, so it has read its configuration anew."""
        with self.running():
            self.start_kernel(self.start_server(user))
            return self.sweep()


_EXECUTE = """
import json, sys, websocket
from jupyter_client.session import Session
route, token, code = sys.argv[1:]
header = [f"Authorization: token {token}"]
socket = websocket.create_connection(f"ws{route[4:]}/channels", header=header)
message = Session().msg("execute_request", {"code": code, "silent": False})
socket.send(json.dumps(message | {"channel": "shell"}, default=str))
while json.loads(socket.recv())["header"]["msg_type"] != "execute_input":
    pass
socket.close()
"""
