"""Finds kernel.json files as a given Jupyter server would, and the one behind a running kernel."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from string import Template
from typing import Any, NamedTuple

from .. import DoctorError
from ..model.target import KernelSpec, Process, connection_file
from ..model.text import listed
from ..probe.runtime import files
from . import deadline, processes, userfiles

DEFAULT = "python3"
SERVER_PREFIX = "{prefix}"  # in argv, Jupyter puts its own sys.prefix for this
_NO = ("no", "n", "false", "off", "0")


class Unreadable(NamedTuple):
    """A kernelspec that Jupyter passes over in silence, or a folder that may hold some."""

    name: str | None
    path: str
    reason: str


def read(file: str) -> KernelSpec:
    data = userfiles.read_bytes(file, "kernelspec")
    content = userfiles.parse_object(data, file, "kernelspec")
    argv, env = content.get("argv"), content.get("env", {})
    if (encoding := json.detect_encoding(data)) != "utf-8":
        saved_as = "with a byte-order mark" if encoding == "utf-8-sig" else f"as {encoding.upper()}"
        reason = f"it is saved {saved_as}, and Jupyter reads only plain UTF-8"
    elif not (isinstance(argv, list) and argv and all(isinstance(word, str) for word in argv)):
        reason = '"argv" must be a list of strings'
    elif not (isinstance(env, dict) and all(isinstance(value, str) for value in env.values())):
        reason = '"env" must map names to strings'
    else:
        reason = _fault_of_other_keys(content)
        if not reason:
            name = os.path.basename(os.path.dirname(file)).lower()
            others = {key: value for key, value in content.items() if key not in ("argv", "env")}
            if sys.platform == "win32":  # "Path" is PATH
                env = {variable.upper(): value for variable, value in env.items()}
            return KernelSpec(name, file, argv, env, others)
    raise DoctorError(f"The kernelspec {file} is damaged: {reason}.")


def _fault_of_other_keys(content: dict[str, Any]) -> str:
    """What Jupyter refuses too, with a traceback."""
    for key in ("name", "mimetype", "display_name", "language"):
        if not isinstance(content.get(key, ""), str):
            return f'"{key}" must be a string'
    if str(content.get("interrupt_mode", "signal")).lower() not in ("signal", "message"):
        return '"interrupt_mode" must be "signal" or "message"'
    metadata = content.get("metadata", {})
    if not isinstance(metadata, dict):
        return '"metadata" must be an object'
    if not isinstance(metadata.get("kernel_provisioner", {}), dict):
        return '"kernel_provisioner" must be an object'
    return ""


def user_folder(env: Mapping[str, str]) -> str:
    if sys.platform != "linux":
        from jupyter_core.paths import jupyter_data_dir

        return jupyter_data_dir()
    home = env.get("HOME") or os.path.expanduser("~")
    shared = env.get("XDG_DATA_HOME") or f"{home}/.local/share"
    return env.get("JUPYTER_DATA_DIR") or os.path.join(shared, "jupyter")


def prefix_of(python: str) -> str:
    return sys.prefix if python == sys.executable else files.prefix_of(python)


def _folders(env: Mapping[str, str], python: str) -> list[str]:
    """Those that a server with this environment and interpreter searches, in order.

    jupyter_core can only answer for the process that it runs in.
    """
    try:
        from jupyter_core.paths import SYSTEM_JUPYTER_PATH as system
    except ImportError:  # root has sent this package alone to another user's Python
        system = ["/usr/local/share/jupyter", "/usr/share/jupyter"]

    prefix = prefix_of(python)
    in_conda = env.get("CONDA_PREFIX") == prefix and env.get("CONDA_DEFAULT_ENV", "base") != "base"
    prefer_prefix = os.path.isfile(os.path.join(prefix, "pyvenv.cfg")) or in_conda
    if "JUPYTER_PREFER_ENV_PATH" in env:
        prefer_prefix = env["JUPYTER_PREFER_ENV_PATH"].lower() not in _NO
    elif prefer_prefix and sys.platform != "win32":
        with suppress(OSError):
            prefer_prefix = os.stat(prefix).st_uid == os.getuid()
    own = [os.path.join(prefix, "share", "jupyter")]
    own = [folder for folder in own if folder not in system]
    folders = [*filter(None, env.get("JUPYTER_PATH", "").split(os.pathsep))]
    folders += [*own, user_folder(env)] if prefer_prefix else [user_folder(env), *own]
    return [os.path.join(folder, "kernels") for folder in [*folders, *system]]


def installed(env: Mapping[str, str], python: str) -> dict[str, str]:
    """Names and files."""
    found: dict[str, str] = {}
    for folder in _folders(env, python):
        for name in files.names_in(folder):
            file = os.path.join(folder, name, "kernel.json")
            if os.path.isfile(file):
                found.setdefault(name.lower(), file)
    return found


def unreadable(env: Mapping[str, str], python: str) -> list[Unreadable]:
    found = []
    for folder in _folders(env, python):
        if os.path.lexists(folder) and (reason := _why_closed(folder, os.R_OK | os.X_OK)):
            found.append(Unreadable(None, folder, reason))
            continue
        for name in files.names_in(folder):
            own = os.path.join(folder, name)
            file = os.path.join(own, "kernel.json")
            if not os.path.isfile(own) and (reason := _why_closed(own, os.X_OK)):
                found.append(Unreadable(name.lower(), own, reason))
            elif os.path.lexists(file) and not os.path.isfile(file):
                reason = _why_closed(file, os.F_OK) or f"{file} is not a file"
                found.append(Unreadable(name.lower(), file, reason))
    return found


def _why_closed(path: str, access: int) -> str | None:
    try:
        os.stat(path)
    except FileNotFoundError:
        return f"{path} is a link to something that does not exist"
    except OSError as error:
        return f"{path} cannot be opened ({error.strerror})"
    return None if os.access(path, access) else f"{path} is closed to this user"


def named(name: str, choices: Mapping[str, str], closed: Sequence[Unreadable] = ()) -> KernelSpec:
    if name.lower() in choices:
        return read(choices[name.lower()])
    for spec in closed:
        if spec.name == name.lower():
            raise DoctorError(f"The kernel '{name}' cannot be read: {spec.reason}.")
    others = f"the installed ones are {listed(sorted(choices), 20)}" if choices else "none is"
    raise DoctorError(f"No kernel named '{name}' is installed; {others}.")


def behind(kernel: Process, ancestors: Sequence[Process]) -> KernelSpec | None:
    """None where it cannot be told, as when an editor started the kernel without one."""
    file, check = connection_file(kernel.argv), deadline.current()
    if file is None:
        return None
    search = partial(_behind, kernel, ancestors, file)
    home = (kernel.env or {}).get("HOME")
    return check.read_in_time("the kernel's kernel.json", None, search, home) if check else search()


def _behind(kernel: Process, ancestors: Sequence[Process], file: str) -> KernelSpec | None:
    chain = [kernel, *(p for p in ancestors if connection_file(p.argv) == file)]
    server = next((p for p in ancestors if p not in chain), None)
    env = chain[-1].env or {}  # the server's as it is now, which /proc does not show
    python = processes.python_of(server)
    choices = installed(env, python)
    name, path = None, os.path.join(processes.link(kernel.pid, "cwd") or "/", file)
    if not os.path.lexists(path):  # its kernel.json may be gone too, and another would then match
        return None
    with suppress(DoctorError):
        name = userfiles.read_object(path, "connection file").get("kernel_name")
    if name and isinstance(name, str):
        try:
            return named(name, choices)
        except DoctorError:  # removed or damaged since the kernel started
            known = choices.get(name.lower())
            return KernelSpec(name, known, [], {}) if known else None

    # Old ipykernels blank the name, so see which spec would have made this very process.
    matching = []
    for path in choices.values():
        with suppress(DoctorError):
            spec = read(path)
            if _could_have_started(spec, chain, python):
                matching.append(spec)
    most = max((len(spec.env) + len(spec.argv) for spec in matching), default=0)
    best = [spec for spec in matching if len(spec.env) + len(spec.argv) == most]
    return best[0] if len(best) == 1 else None


def _could_have_started(spec: KernelSpec, chain: Sequence[Process], server_python: str) -> bool:
    env = chain[0].env or {}
    if any("$" not in value and env.get(name) != value for name, value in spec.env.items()):
        return False
    argv = as_started(spec.argv, server_python)

    def ends_alike(process: Process) -> bool:
        """A wrapper that calls exec leaves only the end of its command line."""
        pairs = zip(reversed(argv), reversed(process.argv), strict=False)
        return all(wanted == actual or "{" in wanted for wanted, actual in pairs)

    return any(map(ends_alike, chain))


def variables_of(spec: KernelSpec, server_env: Mapping[str, str]) -> dict[str, str]:
    """Its "env", as Jupyter fills that in."""
    return {name: Template(text).safe_substitute(server_env) for name, text in spec.env.items()}


def as_started(argv: Sequence[str], server_python: str) -> list[str]:
    """As that server would start it, which may be another Python than ours."""
    prefix = prefix_of(server_python)
    return [word.replace(SERVER_PREFIX, prefix) for word in with_program(argv, server_python)]


def with_program(argv: Sequence[str], server_python: str) -> list[str]:
    """Jupyter replaces a bare "python" by the server's own interpreter, and expands a ~."""
    is_bare = argv[0] in ("python", "python3", f"python3.{sys.version_info.minor}")
    return [server_python if is_bare else os.path.expanduser(argv[0]), *argv[1:]]
