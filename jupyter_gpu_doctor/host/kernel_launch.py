"""Starts a kernelspec for the length of a check."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from jupyter_client.kernelspec import KernelSpec as JupyterSpec
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from jupyter_client.provisioning.factory import KernelProvisionerFactory
from jupyter_core.utils import ensure_event_loop

from .. import DoctorError
from ..model import variables
from ..model.redaction import last_words
from ..model.target import KernelSpec
from . import deadline, kernel_client, kernelspecs, trust
from .children import scratch, scratch_folder
from .kernel_client import KernelClient


@dataclass(frozen=True)
class Started:
    pid: int | None
    talk: KernelClient
    speaks_python: bool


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
    keys = {"argv": kernelspecs.as_started(spec.argv, server_python), "env": spec.env}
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
