"""Whose running server gives root's kernel its environment."""

import json
import os
import subprocess

from support.kernels import said
from support.libraries import write
from support.machine import on_machine, sh
from support.sweeps import as_root

WAITS_AS_ROOT = """#include <unistd.h>
int main(void) { setuid(0); setgid(0); write(1, "\\n", 1); pause(); }
"""


@on_machine
def test_a_set_user_id_program_with_a_dead_servers_pid_is_not_roots_server(machine):
    machine.gpus()
    sh("gcc", "-o", "/usr/bin/su-like", write("/tmp/su.c", WAITS_AS_ROOT))
    os.chmod("/usr/bin/su-like", 0o4755)

    def report_beside(user):
        settings = {"user": user, "env": {"CUDA_HOME": "/its/own"}, "stdout": subprocess.PIPE}
        with subprocess.Popen(["/usr/bin/su-like", "jupyter"], **settings) as process:
            process.stdout.readline()
            runtime_file = "/root/.local/share/jupyter/runtime/jpserver-1.json"
            write(runtime_file, json.dumps({"pid": process.pid}))
            try:
                return json.loads(as_root("--no-shell", "--json", "--timeout=120").stdout)
            finally:
                process.kill()

    assert "/its/own" in said(report_beside(user=0))
    assert "/its/own" not in said(report_beside(user=1501))
