"""Real kernels, and the doctor's command line, as a user would drive them."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from jupyter_client import BlockingKernelClient

LAUNCH = ["-m", "ipykernel_launcher", "-f", "{connection_file}"]
DOCTOR = ("-m", "jupyter_gpu_doctor")
TAP = str(Path(__file__).with_name("tap.py"))
spool = None  # under --record, the open file that takes each report with its case


# Stands for the Jupyter server, so that the kernel's parent has the service's environment.
SERVER = """
import os, subprocess, sys
from jupyter_client.manager import KernelManager
from jupyter_core.paths import jupyter_runtime_dir
manager = KernelManager(kernel_name=sys.argv[1])
manager.transport, manager.ip = "ipc", f"@test-{os.urandom(8).hex()}"  # ports can collide
os.makedirs(jupyter_runtime_dir(), exist_ok=True)
manager.connection_file = f"{jupyter_runtime_dir()}/kernel-{os.urandom(8).hex()}.json"
manager.start_kernel(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(manager.provisioner.pid, manager.connection_file, flush=True)
for line in sys.stdin:
    manager.interrupt_kernel()
manager.shutdown_kernel(now=True)
"""


class Kernel:
    def __init__(self, server):
        self.server = server
        pid, self.connection_file = server.stdout.readline().strip().split(" ", 1)
        self.pid = int(pid)
        self.connect(self.connection_file)

    def connect(self, connection_file):
        self.client = BlockingKernelClient(connection_file=connection_file)
        self.client.load_connection_file()
        self.client.start_channels(hb=False)
        self.client.kernel_info(reply=True, timeout=120)
        while not self.client.iopub_channel.msg_ready():  # until the subscription has arrived
            self.client.kernel_info(reply=True, timeout=120)

    def interrupt(self):
        print(file=self.server.stdin, flush=True)

    def outputs(self, code):
        """What the cell gave: text by stream, and the displayed bundles."""
        got = {"stdout": "", "stderr": "", "error": "", "shown": []}

        def collect(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                got[content["name"]] += content["text"]
            elif kind == "error":
                got["error"] = f"{content['ename']}: {content['evalue']}"
            elif kind in ("display_data", "execute_result"):
                got["shown"].append(content["data"])

        self.client.execute_interactive(code, output_hook=collect, timeout=300, allow_stdin=False)
        return got

    def run(self, code):
        got = self.outputs(code)
        assert not got["error"], got
        return got["stdout"].strip()

    def check(self, flags=""):
        if spool:
            tap = f"exec(open({TAP!r}).read(), dict(__name__='tap', __file__={TAP!r}))"
            self.client.execute_interactive(tap, silent=True, timeout=300)
        got = self.outputs(f"%gpudoctor --json {patient(flags.split())} {flags}")
        assert got["stdout"], got
        return sound(_received(got["stdout"]))


def patient(words):
    """A busy test machine must not turn into a `driver-hang`."""
    return "" if "--timeout" in words else "--timeout=120"


@contextmanager
def started(home, env, name="ml", through=()):
    """`through` is a command that runs the server, such as one that changes the user."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*map(str, through), sys.executable, "-c", SERVER, name], env=env, cwd=home, **pipes
    ) as server:
        kernel = Kernel(server)
        try:
            yield kernel
        finally:
            kernel.client.stop_channels()


def doctor(words, env, cwd, program=DOCTOR, **options):
    command = [sys.executable, *program, *map(str, words)]
    options = options if "input" in options else {"stdin": subprocess.DEVNULL, **options}
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, **options)


def report_from(words, env, cwd):
    done = doctor([*words, "--json", *patient(words).split()], env, cwd, [TAP] if spool else DOCTOR)
    assert done.stdout, done.stderr
    report = sound(_received(done.stdout))
    assert done.returncode == {"ok": 0, "broken": 1, "unknown": 2}[report["verdict"]]
    return report


def _received(text):
    report = json.loads(text)
    if "case" in report:
        print(json.dumps(report), file=spool, flush=True)
        del report["case"]
    return report


def sound(report):
    """What must hold of every report."""
    assert not [
        line for line in report["limits"] if line.startswith(("The rule", "A test process"))
    ]
    assert (report["verdict"] == "broken") == bool(errors(report))
    return report


def codes(report):
    return [finding["code"] for finding in report["findings"]]


def errors(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] == "error"]


def alarms(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] != "note"]


def assert_no_alarm(report):
    """For a healthy machine, however much it looks like a fault."""
    assert (report["verdict"], alarms(report)) == ("ok", []), said(
        [report[key] for key in ("summary", "findings", "limits")]
    )


def said(value):
    """A report or a part of one as text, to look for words in."""
    return json.dumps(value, ensure_ascii=False)
