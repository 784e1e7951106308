"""A real Jupyter server on loopback, driven through the routes that JupyterLab uses."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from .footprints import wait_until
from .kernels import Kernel

TOKEN = "t0ken-for-this-test-server"


class ServedKernel(Kernel):
    def __init__(self, server, kernel_id):
        self._jupyter, self.id = server, kernel_id
        self.connect(str(server.runtime / f"kernel-{kernel_id}.json"))

    def state(self):
        """The server's word for it."""
        return self._jupyter.request("GET", f"api/kernels/{self.id}")["execution_state"]

    def wait_until_idle(self):
        """A server that began to listen late learns the state only from another cell."""
        wait_until(lambda: self.run("pass") == "" and self.state() == "idle")


class Server:
    def __init__(self, pid, url, runtime):
        self.pid, self.url, self.runtime = pid, url, runtime

    def request(self, method, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"token {TOKEN}"}
        request = urllib.request.Request(self.url + route, data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.loads(reply.read() or "null")

    def answers(self):
        try:
            return bool(self.request("GET", "api/status"))
        except OSError:
            return False

    def select_kernel(self, display_name):
        """Kernel > Change Kernel, in a notebook that has none. Gives the session."""
        specs = self.request("GET", "api/kernelspecs")["kernelspecs"]
        (name,) = (name for name in specs if specs[name]["spec"]["display_name"] == display_name)
        notebook = {"path": "train.ipynb", "type": "notebook", "kernel": {"name": name}}
        return self.request("POST", "api/sessions", notebook)

    @contextmanager
    def kernel_of(self, session):
        kernel = ServedKernel(self, session["kernel"]["id"])
        try:
            yield kernel
        finally:
            kernel.client.stop_channels()


def _once_it_answers(process, runtime, info_file):
    def wait_for(thing):
        while not (found := thing()):
            assert process.poll() is None, "the server did not start"
            time.sleep(0.1)
        return found

    info = json.loads(wait_for(lambda: "".join(map(Path.read_text, runtime.glob(info_file)))))
    server = Server(info["pid"], info["url"], runtime)
    wait_for(server.answers)
    return server


@contextmanager
def serving(app, env, flags, stderr=None):
    command = [sys.executable, "-m", app, "--ip=127.0.0.1", "--port=0", *flags]
    command += ["--allow-root", "--ServerApp.base_url=/base/"]
    if not any("GpuDoctor.timeout" in flag for flag in flags):
        command.append("--GpuDoctor.timeout=120")  # a busy machine must not look like a hung driver
    env = {name: str(value) for name, value in env.items()} | {"JUPYTER_TOKEN": TOKEN}
    runtime = Path(env["HOME"], ".local/share/jupyter/runtime")
    with subprocess.Popen(command, env=env, cwd=env["HOME"], stderr=stderr) as process:
        try:
            yield _once_it_answers(process, runtime, f"jpserver-{process.pid}.json")
        finally:
            process.terminate()


def _sockets():
    return ["--KernelManager.transport=ipc", f"--KernelManager.ip=@test-{os.urandom(8).hex()}"]


def running_server(account, *flags):
    return serving("jupyter_server", account.env, [*flags, *_sockets()], subprocess.DEVNULL)


@contextmanager
def launched_by(command, account, env, cwd):
    """A server that is the child of another program, such as uv."""
    runtime = account.home / ".local/share/jupyter/runtime"
    shutil.rmtree(runtime, ignore_errors=True)
    command = [*command, "--ip=127.0.0.1", "--port=0", "--allow-root", *_sockets()]
    command.append(f"--ServerApp.root_dir={account.home}")
    env = env | {"JUPYTER_TOKEN": TOKEN}
    with subprocess.Popen(command, env=env, cwd=cwd, start_new_session=True) as process:
        try:
            yield _once_it_answers(process, runtime, "jpserver*.json")
        finally:
            os.killpg(process.pid, signal.SIGTERM)
