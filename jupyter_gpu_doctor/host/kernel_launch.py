"""Starts a kernelspec for the length of a check."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from glob import escape, glob
from typing import Any

from jupyter_client.kernelspec import KernelSpec as JupyterSpec
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from jupyter_client.provisioning.factory import KernelProvisionerFactory
from jupyter_core.paths import jupyter_runtime_dir
from jupyter_core.utils import ensure_event_loop

from .. import DoctorError
from ..model import variables
from ..model.redaction import last_words
from ..model.target import KernelSpec, Process
from . import confinement, deadline, kernel_client, kernelspecs, processes, trust, userfiles
from .children import scratch, scratch_folder
from .kernel_client import KernelClient


@dataclass(frozen=True)
class Started:
    pid: int | None
    talk: KernelClient
    speaks_python: bool


def running_server() -> Process | None:
    """This user's Jupyter server; the newest, if there are several."""
    if sys.platform != "linux":
        return None
    servers = []
    for path in glob(os.path.join(escape(jupyter_runtime_dir()), "*server-*.json")):
        with suppress(DoctorError, OSError):
            pid = userfiles.read_object(path, "server file").get("pid")
            process = processes.read(pid) if isinstance(pid, int) else None
            # Such files outlive a crash, and pids get reused.
            alive = process and process.env and "jupyter" in " ".join(process.argv)
            if process and alive and _is_ours(process):
                servers.append((os.path.getmtime(path), process))
    return max(servers, key=lambda item: item[0])[1] if servers else None


def _is_ours(process: Process) -> bool:
    """Any user can start a set-user-ID program of root's, with an environment of their own."""
    if process.uid != os.geteuid():
        return False
    if process.uid != 0:
        return True
    held = confinement.of_process(process.pid)
    return held is not None and held.barrier is None


@contextmanager
def started(
    spec: KernelSpec,
    env: Mapping[str, str],
    server_python: str,
    seconds: float,
    cwd: str | None = None,
) -> Iterator[Started]:
    quiet = logging.Logger("gpudoctor", logging.CRITICAL + 1)
    with scratch() as log, ExitStack() as ending:
        if deadline.current():  # jupyter_client makes a loop for this thread, which is about to end
            ending.callback(lambda: ensure_event_loop().close())
        try:
            folder = ending.enter_context(scratch_folder())
            specs = _OneSpec(_for_jupyter(spec, server_python, quiet), log=quiet)
            manager = KernelManager(kernel_name=spec.name, kernel_spec_manager=specs, log=quiet)
            if sys.platform == "linux" and _is_plain_ipykernel(spec):
                # Another process can take a TCP port between its choosing and its use.
                manager.transport, manager.ip = "ipc", f"@gpudoctor-{os.urandom(8).hex()}"
            ending.callback(lambda: manager.has_kernel and manager.shutdown_kernel(now=True))
            if deadline.is_cancelled():
                raise DoctorError("the check was stopped")
            manager.connection_file = os.path.join(folder.path, "kernel-gpudoctor.json")
            # Only a wrapper, such as `uv run`, has a use for our working directory.
            start_in = trust.working_directory(cwd, ours=not _is_python(spec))
            with _in_a_folder_that_exists():
                manager.start_kernel(env=dict(env), cwd=start_in, stdout=log.file, stderr=log.file)
            folder.used_by(getattr(manager.provisioner, "pgid", None))
            connection = kernel_client.connected(manager.get_connection_info(), manager.is_alive)
            talk = ending.enter_context(connection)
            language = talk.language(seconds)
        except Exception as error:  # provisioners raise what they like
            secrets = variables.secrets(env) | variables.secrets(spec.env, spec.argv)
            said = last_words(log.read().decode(errors="replace"), secrets)
            reason = f"{error}; it last said: {said}" if said else str(error) or repr(error)
            raise DoctorError(f"The kernel '{spec.name}' did not start: {reason}.") from None
        yield Started(getattr(manager.provisioner, "pid", None), talk, language == "python")


class _OneSpec(KernelSpecManager):
    """The kernelspec as it was read and judged, whatever its file holds by now."""

    def __init__(self, spec: JupyterSpec, **settings: Any) -> None:
        super().__init__(**settings)
        self._spec = spec

    def get_kernel_spec(self, kernel_name: str) -> JupyterSpec:
        return self._spec


def _for_jupyter(spec: KernelSpec, server_python: str, log: logging.Logger) -> JupyterSpec:
    first = server_python if kernelspecs.is_bare_python(spec.argv[0]) else spec.argv[0]
    keys = {"argv": [first, *spec.argv[1:]], "env": spec.env}
    made = JupyterSpec(**spec.other_keys | keys | {"resource_dir": os.path.dirname(spec.file)})
    if not KernelProvisionerFactory.instance(log=log).is_provisioner_available(made):
        name = made.metadata["kernel_provisioner"]["provisioner_name"]
        raise DoctorError(f"its provisioner '{name}' is not installed for {sys.executable}")
    return made


@contextmanager
def _in_a_folder_that_exists() -> Iterator[None]:
    """jupyter_client asks for our working directory, even where it is given another."""
    with ExitStack() as way_back:
        try:
            os.getcwd()
        except OSError:
            gone = os.open(os.curdir, os.O_RDONLY)
            way_back.callback(os.close, gone)
            way_back.callback(os.fchdir, gone)
            os.chdir(os.sep)
        yield


def _is_python(spec: KernelSpec) -> bool:
    first = spec.argv[0]
    is_relative = os.path.dirname(first) and not os.path.isabs(first)
    return os.path.basename(first).startswith("python") and not is_relative


def _is_plain_ipykernel(spec: KernelSpec) -> bool:
    provisioned = "kernel_provisioner" in spec.other_keys.get("metadata", {})
    return _is_python(spec) and "ipykernel_launcher" in spec.argv and not provisioned
