"""Decides which files a fix writes. It only reads."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from functools import partial
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

from .. import DoctorError
from ..host import kernelspecs, processes, userfiles
from ..model.case import Alternative, Case
from ..model.changes import Change, described, with_link_folders
from ..model.target import KernelSpec, Target
from ..model.text import kernelspec_name
from ..model.variables import ON_WINDOWS
from ..probe.packages.distributions import runner_of
from ..probe.runtime import files
from . import Proposal, editing

_SYSTEM_WIDE = ("/usr/", "/etc/")


class Plan(NamedTuple):
    name: str
    label: str  # its display name
    file: str
    source: str  # the kernel.json that it is made from, which for an edit is `file` itself
    before: bytes | None  # None for a new kernelspec
    after: bytes
    changes: Sequence[Change]
    proposal: Proposal
    links: dict[str, list[str]]  # folder: the files to link there


def server_python(target: Target) -> str:
    return processes.python_of(target.server, target.python[0])


def _why_not_ours(spec: KernelSpec) -> str | None:
    real = os.path.realpath(spec.file)
    status = os.stat(real)
    if runner_of(real):
        return "lies in a temporary environment"
    if ON_WINDOWS:  # Program Files and ProgramData, and any share
        if not Path(real).is_relative_to(os.path.realpath(os.path.expanduser("~"))):
            return "lies outside your own folders, and may be shared"
    elif real.startswith(_SYSTEM_WIDE) or status.st_uid != os.geteuid():
        return "is shared with other users"
    if not os.access(os.path.dirname(real), os.W_OK):
        return "lies in a folder that you cannot write to"
    prefix, found, inner = Path(spec.file).as_posix().rpartition("/share/jupyter/kernels/")
    site = "Lib/site-packages" if ON_WINDOWS else "lib/python*/site-packages"
    patterns = (f"{site}/*.dist-info/RECORD", "conda-meta/*kernel*.json")
    for pattern in patterns if found else ():
        for listing in glob(f"{escape(prefix)}/{pattern}"):
            if f"share/jupyter/kernels/{inner}" in (files.text(listing, 16 << 20) or ""):
                return "belongs to a package, whose next update would overwrite the fix"
    if status.st_nlink > 1:  # it could not be replaced in one step without breaking the link
        return "is hard-linked to another file"
    return None


def _link_folder(case: Case, spec: KernelSpec, source: str) -> str:
    kernel = spec.name if runner_of(spec.file) else spec.file
    digest = hashlib.sha256(os.fsencode(kernel + source)).hexdigest()
    data = kernelspecs.user_folder(case.target.inherited_env)
    return os.path.join(data, "gpudoctor", f"links-{digest[:10]}")


def _for_any_launch(argv: Sequence[str], server: str) -> list[str]:
    """A server's temporary environment has another path at the next launch, which Jupyter knows.

    The lasting environment's own Python would lack what `--with` adds, ipykernel included.
    """
    if not runner_of(server):
        return list(argv)
    inside, anywhere = kernelspecs.prefix_of(server) + "/", kernelspecs.SERVER_PREFIX + "/"
    python = re.escape(inside) + r"bin/python[\d.]*"  # python3 is the name that every prefix has
    return [
        anywhere + "bin/python3" if re.fullmatch(python, word) else word.replace(inside, anywhere)
        for word in argv
    ]


def _shared_link_folder(spec: KernelSpec, source: str) -> str:
    digest = hashlib.sha256(os.fsencode(source)).hexdigest()
    return os.path.join(os.path.dirname(spec.file), f"gpudoctor-links-{digest[:10]}")


def for_changes(
    case: Case, spec: KernelSpec, changes: Sequence[Change], for_everyone: bool = False
) -> Plan:
    kernelspecs.read(spec.file)  # it may have been damaged since the kernel started
    before = userfiles.read_bytes(spec.file, "kernelspec")
    content = userfiles.parse_object(before, spec.file, "kernelspec")
    place = (
        partial(_shared_link_folder, spec) if for_everyone else partial(_link_folder, case, spec)
    )
    plain, links = with_link_folders(changes, case.survey, place)
    if any(change.action == "activate" for change in plain) and not shutil.which("bash"):
        raise DoctorError(
            "Nothing was changed, because the fix needs bash to activate the environment, "
            "and bash is not installed."
        )
    python = server_python(case.target) if case.target.stand_in else case.target.python[0]
    new = editing.edited(content, plain, case, python)
    made = [f"+ links to {len(found)} GPU libraries in {folder}" for folder, found in links.items()]
    label = str(content.get("display_name", spec.name))
    reason = None if for_everyone else _why_not_ours(spec)
    if reason is None or new == content:
        if new["argv"] != content["argv"]:
            new["argv"] = _for_any_launch(new["argv"], python)
        after = before if new == content else editing.serialised(new, before)
        title = (
            f'The fix makes the kernel "{label}" start with {described(changes)}. '
            f"This is the change to the kernel's settings, in {spec.file}:"
        )
        proposal = Proposal(title, editing.diff(content, new) + made)
        return Plan(spec.name, label, spec.file, spec.file, before, after, changes, proposal, links)

    folder = os.path.dirname(spec.file)
    argv = kernelspecs.with_program(new["argv"], python)
    new["argv"] = _for_any_launch([word.replace("{resource_dir}", folder) for word in argv], python)
    new["display_name"] = label = f"{label} (GPU)"
    after = editing.serialised(new, before)
    name, file = _free_place(case.target, spec.name, after)
    title = (
        f'The fix adds the kernel "{label}", a copy of yours that starts with '
        f"{described(changes)}. Your kernel is left as it is, because its settings file {reason}. "
        f"The copy is saved as {file}, with this change:"
    )
    proposal = Proposal(title, editing.diff(content, new) + made)
    return Plan(name, label, file, spec.file, files.content(file), after, changes, proposal, links)


def for_interpreter(case: Case, spec: KernelSpec, other: Alternative) -> Plan:
    python, environment, changes = other.python, other.environment, other.changes or ()
    plain, links = with_link_folders(changes, case.survey, partial(_link_folder, case, spec))
    argv = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    label = f"Python ({environment}, GPU)"
    new: editing.Content = {"argv": argv, "display_name": label, "language": "python"}
    if ON_WINDOWS:
        new = editing.edited_on_windows(new, plain, case)
    elif lines := [editing.script_line(c, case.target.exec_env.get(c.variable)) for c in plain]:
        new["argv"] = editing.wrapper(lines) + argv
    name, file = _free_place(case.target, environment)
    title = (
        f'The fix adds the kernel "{label}", which runs the Python of {other.terminal}. '
        f"The new kernel's settings are saved as {file}:"
    )
    proposal, after = Proposal(title, editing.diff({}, new)), editing.serialised(new, b"")
    return Plan(name, label, file, spec.file, None, after, changes, proposal, links)


def _free_place(target: Target, base: str, copy: bytes | None = None) -> tuple[str, str]:
    """Or the place of that very `copy`: the undo record knows it by a source that may be gone."""
    env = target.inherited_env
    taken = kernelspecs.installed(env, server_python(target))
    stem = name = kernelspec_name(f"{base}-gpu")
    kernels, number = os.path.join(kernelspecs.user_folder(env), "kernels"), 1
    while name in taken or files.names_in(os.path.join(kernels, name)):
        if copy and files.content(os.path.join(kernels, name, "kernel.json")) == copy:
            break
        number += 1
        name = f"{stem}-{number}"
    return name, os.path.join(kernels, name, "kernel.json")
