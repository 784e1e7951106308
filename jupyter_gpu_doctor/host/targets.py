"""From what the user named to a `Target`."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .. import DoctorError
from ..model import variables
from ..model.options import Options
from ..model.target import KernelSpec, Process, Target, connection_file, is_wsl
from ..model.text import listed
from ..probe.loaders.system import SYSTEM
from ..probe.runtime import ownership
from ..probe.tasks import inside as inside_probe
from . import confinement, kernelspecs, processes, shells, trust
from .children import OWN_PYTHON, Children

if TYPE_CHECKING:
    from ..model.facts import Inside

_START_SHARE = 0.6
Opener = Callable[[Options, Children], AbstractContextManager[Target]]


@contextmanager
def opened(
    options: Options, children: Children, spec: KernelSpec | None = None
) -> Iterator[Target]:
    """`spec` is what --kernel means, where root has looked that up for another user."""
    if options.kernel is not None:
        with _kernelspec(spec or options.kernel, options, children) as target:
            yield target
    elif options.python is not None:
        yield _interpreter(options.python, options)
    elif options.pid is None or options.pid == os.getpid():
        yield _this_process()
    else:
        yield running(options.pid)


@contextmanager
def relayed(pid: int, inside: Inside, options: Options, children: Children) -> Iterator[Target]:
    """The kernel has started this very check, so its own view is the right one."""
    process = processes.read(pid)
    noun = "this kernel"
    target = _from_process(process, noun) if process else Target("pid", noun, [], {}, None)
    yield replace(seen_from_inside(target, inside), kind="served", remote=True)


def with_stand_in(target: Target, reason: str) -> Target:
    return replace(target, python=OWN_PYTHON, stand_in=reason, inside=None, ask=None)


def _cwd() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def _from_process(process: Process, noun: str) -> Target:
    ancestors = processes.ancestors(process)
    python = processes.python_command(process)
    target = Target(
        kind="pid",
        noun=noun,
        python=python or [],
        exec_env=process.env or {},
        cwd=processes.link(process.pid, "cwd"),
        pid=process.pid,
        mapped=processes.mapped_libraries(process.pid),
        spec=kernelspecs.behind(process, ancestors),
        ancestors=ancestors,
        unit=processes.service_unit(process.pid),
        container=processes.container(process.env or {}),
    )
    if variables.ON_WINDOWS:
        target = replace(_with_first_variables(target), added_folders=_added_at_start(process))
    elif "WSL_DISTRO_NAME" in target.exec_env:
        in_windows = re.match(r"/mnt/[a-z]/", connection_file(process.argv) or "")
        target = replace(target, has_its_file_in_windows=bool(in_windows))
    if reason := out_of_reach(process.pid):
        return replace(target, obstacle=reason)
    if not processes.environment_is_intact(process.pid):
        return replace(target, obstacle="it has written over its environment in /proc")
    return target if python else with_stand_in(target, "it does not run Python")


def _with_first_variables(target: Target) -> Target:
    """Windows shows only the present ones. Jupyter gave it its own, and those of kernel.json."""
    now, given = target.exec_env, target.ancestors[0].env if target.under_a_server else None
    if not given:
        return target
    if target.spec and target.ancestors[0] is target.server:
        given = given | kernelspecs.variables_of(target.spec, given)
    return replace(target, exec_env=variables.with_shown(now, given), present_env=now)


def _added_at_start(process: Process) -> list[str]:
    """A fixed kernel adds folders for DLLs in its command line, and nothing else shows them."""
    import ast

    calls = re.findall(r"(?m)os\.add_dll_directory\((.+)\)$", "\n".join(process.argv))
    with suppress(ValueError, SyntaxError):  # someone else's code
        return [str(ast.literal_eval(argument)) for argument in calls]
    return []


def _beyond_wsl(process: Process) -> str | None:
    """This side has only a go-between, which knows nothing of the kernel's packages."""
    if variables.ON_WINDOWS:
        return "it runs inside WSL, and Jupyter runs in Windows" if is_wsl(process.name) else None
    # WSL's /init starts a Windows program, whose own name then comes first or second.
    of_windows = any(word.lower().endswith(".exe") for word in process.argv[:2])
    if of_windows and "WSL_DISTRO_NAME" in (process.env or {}):
        return "it runs Windows' Python, and Jupyter runs inside WSL"
    return None


def out_of_reach(pid: int) -> str | None:
    """Why a child of ours would not see the machine as this process does."""
    if pid == os.getpid():
        return None
    if (process := processes.read(pid)) and (reason := _beyond_wsl(process)):
        return reason
    if not processes.shares_our_files(pid):
        return "it has other mounts than this process, as in a container"
    return "its control group limits its devices" if confinement.limits_devices(pid) else None


def seen_from_inside(target: Target, inside: Inside) -> Target:
    exec_env = target.exec_env
    if "first_environ" in inside:
        exec_env = inside["first_environ"]
    elif target.obstacle or target.pid is None:
        # /proc cannot tell, but the loader still knows which of today's entries it was given.
        exec_env = dict(inside["environ"])
        now = variables.entries(variables.LIBRARY_PATH, exec_env.pop(variables.LIBRARY_PATH, None))
        live = {os.path.normpath(folder) for folder in inside["live_search"]}
        known = [entry for entry in now if not live or os.path.normpath(entry) in live]
        if known:
            exec_env[variables.LIBRARY_PATH] = ":".join(known)
    python = [inside["executable"], *(target.python[1:] if not target.stand_in else ())]
    target = replace(target, obstacle=None, stand_in=None)
    return replace(target, python=python, exec_env=exec_env, inside=inside)


def _this_process() -> Target:
    def ask(function: str, *arguments: object, seconds: float) -> Any:
        return getattr(inside_probe, function)(*arguments)

    in_notebook = hasattr(inside_probe.ipython(), "kernel")
    noun = "this notebook" if in_notebook else "this process"
    process = processes.read(os.getpid())
    target = _from_process(process, noun) if process else Target("self", noun, [], {}, _cwd())
    if not process and sys.platform == SYSTEM.platform:  # without /proc, the loader still knows
        target = replace(target, mapped=SYSTEM.loaded_files())
    target = seen_from_inside(target, inside_probe.describe())
    return replace(target, kind="self", ask=ask, in_notebook=in_notebook)


def running(pid: int) -> Target:
    kernel = kernel_process(pid)
    _require_ours(kernel)
    noun = "kernel" if connection_file(kernel.argv) else "process"
    return _from_process(kernel, f"{noun} {kernel.pid}")


def kernel_process(pid: int) -> Process:
    """The process, or the one kernel that it wraps."""
    if not processes.can_be_read():
        raise DoctorError("--pid needs Linux's /proc; run %gpudoctor in the notebook instead.")
    process = processes.read(pid)
    if process is None:
        raise DoctorError(f"No running process has the pid {pid}.")
    if not trust.is_root():
        _require_ours(process)
    kernels = processes.kernels_behind(process)
    if len(kernels) > 1:
        pids = listed((str(kernel.pid) for kernel in kernels), 10, "or")
        raise DoctorError(
            f"Process {pid} has started several kernels; give the pid of one: {pids}."
        )
    return kernels[0]


def _require_ours(process: Process) -> None:
    """Probing runs the owner's interpreter and rc files, which no one else may do."""
    if process.uid != ownership.own_uid():
        owner = ownership.user_name(process.uid)
        raise DoctorError(f"Process {process.pid} belongs to {owner}; run the check as that user.")
    if processes.link(process.pid, "exe") is None:
        raise DoctorError(f"The system does not let this user look into process {process.pid}.")
    # Root's is also any user's `su`, with an environment of their own.
    if process.uid == 0 and (held := confinement.of_process(process.pid)) and held.barrier:
        raise DoctorError(f"Root runs nothing for process {process.pid}: {held.barrier}.")


def _own_line() -> list[Process]:
    process = processes.read(os.getpid())
    return [process, *processes.ancestors(process)] if process else []


def python_named(name: str) -> str:
    path = shutil.which(os.path.expanduser(name))
    if path is None:
        raise DoctorError(f"There is no Python to run at '{name}'.")
    return os.path.abspath(path)  # not realpath, which would leave a virtual environment


def _require_trusted(noun: str, python: str, spec: KernelSpec | None = None) -> None:
    if outsiders := trust.outsiders_behind(python, spec):
        raise DoctorError(f"Nothing was run for {noun}: {trust.refusal(outsiders)}.")


def _of_a_service(env: Mapping[str, str], options: Options) -> tuple[dict[str, str], str]:
    """Its environment, and the words for that."""
    added = options.service_variables
    whose = "a service's bare environment" + (f" and the given {listed(added)}" if added else "")
    return shells.bare_environment(env) | added, whose


def _interpreter(name: str, options: Options) -> Target:
    path, as_service = python_named(name), options.as_service
    _require_trusted(path, path)
    env, whose = dict(os.environ), "this command's environment"
    if as_service:
        env, whose = _of_a_service(env, options)
    return Target(
        kind="python",
        noun=path,
        python=[path],
        exec_env=env,
        cwd=trust.working_directory(ours=True),
        ancestors=[] if as_service else _own_line(),
        container=processes.container(env),
        started_with=whose,
        as_service=as_service,
    )


def _searchers(server: Process | None) -> list[tuple[Mapping[str, str], str]]:
    """This command, and the user's running server."""
    theirs = [(server.env, processes.python_of(server))] if server and server.env else []
    return [(os.environ, sys.executable), *theirs]


def installed_kernelspecs(server: Process | None) -> dict[str, str]:
    found = (kernelspecs.installed(*searcher) for searcher in _searchers(server))
    return {name: file for choices in found for name, file in choices.items()}


def unreadable_kernelspecs(server: Process | None) -> list[kernelspecs.Unreadable]:
    found = (kernelspecs.unreadable(*searcher) for searcher in _searchers(server))
    return list(dict.fromkeys(spec for specs in found for spec in specs))


def kernelspec_named(name: str, server: Process | None) -> KernelSpec:
    return kernelspecs.named(name, installed_kernelspecs(server), unreadable_kernelspecs(server))


@contextmanager
def _kernelspec(spec: KernelSpec | str, options: Options, children: Children) -> Iterator[Target]:
    from . import kernels, servers  # jupyter_client and http are slow to import

    server = servers.running_server()
    env, whose, line = dict(os.environ), "this command's environment", _own_line()
    if server and server.env:
        env, line = server.env, [server, *processes.ancestors(server)]
        whose = f"the environment of your Jupyter server (pid {server.pid})"
    if options.as_service:
        (env, whose), line = _of_a_service(env, options), []
    spec = kernelspec_named(spec, server) if isinstance(spec, str) else spec
    noun, python = f"the kernel '{spec.name}'", processes.python_of(server)
    _require_trusted(noun, python, spec)

    with kernels.started(spec, env, python, children.left(_START_SHARE)) as kernel:
        process = processes.read(kernel.pid) if kernel.pid else None
        if process:
            target = _from_process(processes.kernels_behind(process)[0], noun)
        else:
            target = Target("kernelspec", noun, [], {}, _cwd(), obstacle="it has no local process")
        elsewhere = kernel.pid is None or (process and out_of_reach(target.pid or 0))
        if kernel.speaks_python and not elsewhere:
            inside = kernel.talk.ask("describe", seconds=children.left(_START_SHARE) + 1)
            if inside:
                target = replace(seen_from_inside(target, inside), ask=kernel.talk.ask)
        elif target.python and not target.obstacle and not kernel.speaks_python:
            target = with_stand_in(target, "it runs another language than Python")
        wrappers = [p for p in target.ancestors if connection_file(p.argv) and p.pid != os.getpid()]
        yield replace(
            target,
            kind="kernelspec",
            spec=spec,
            ancestors=wrappers + line,
            unit=processes.service_unit(line[0].pid) if line else None,
            started_with=whose,
            as_service=options.as_service,
        )
