"""Plan, show, ask, download, back up, install, try; and put everything back if it does not help."""

import difflib
import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from ... import DoctorError
from ...check.reporting import Diagnosis
from ...host import children, undo_record, userfiles
from ...host.undo_record import InstallEntry
from ...model.case import Case
from ...model.facts import Interpreter
from ...model.remedy import Install
from ...model.report import Finding
from ...model.text import capitalised, count
from ...model.variables import ON_WINDOWS
from .. import Dialogue, Proposal, Result, by_hand, command, how_to_undo, refused, verifying
from . import backup
from .conda import Conda
from .installer import FULL_DISK, NO_NETWORK, Installer, InstallFailed, Release, Transaction
from .pip import Pip
from .pixi import Pixi
from .uv import Uv, UvProject

_INSTALLERS: dict[str, type[Installer]] = {"pixi": Pixi, "uv": Uv, "uv-project": UvProject}
# Outside conda, the environment's folder may also hold the user's work.
_WRITTEN_TO = ["bin", "etc", "include", "lib", "lib64", "share"]
_WRITTEN_TO_ON_WINDOWS = ["bin", "etc", "Include", "Lib", "Library", "Scripts", "share"]
_TOOLS_OWN_PATHS = ("CONDA_EXE", "MAMBA_EXE", "PIXI_EXE", "UV")
# They would send the install to some other place, change what the tool sees as installed, or
# put colours into its answers, as ipykernel asks of every program.
_MISLEADING = (
    "PIP_TARGET",
    "PIP_PREFIX",
    "PIP_ROOT",
    "PYTHONPATH",
    "FORCE_COLOR",
    "CLICOLOR_FORCE",
    "UV_FROZEN",
    "UV_LOCKED",
    "PIXI_FROZEN",
    "PIXI_LOCKED",
    "PIXI_NO_INSTALL",
)
_ONLY_FOR_THE_CPU = "the indexes that could be reached offer only a CPU build"
_AS_IT_WAS = "The environment is as it was."


def install(
    case: Case, finding: Finding, wanted: Install, dialogue: Dialogue
) -> tuple[Result, Diagnosis | None]:
    """Also the fault that is left, where the kernelspec has to be fixed too."""
    interpreter = case.lasting_interpreter
    try:
        if interpreter is None:
            raise InstallFailed("the kernel's Python could not be asked")
        entry = _entry(case, wanted, interpreter)
        _make_sure_of(entry, wanted, case)
        with children.scratch_folder() as scratch:
            kind = _INSTALLERS.get(wanted.manager, Conda if wanted.source == "conda" else Pip)
            tool = kind(
                wanted, interpreter, _variables(case, interpreter), scratch, dialogue.progress
            )
            dialogue.progress(f"Asking {tool.title} what would change ...")
            installed = backup.packages_in(backup.listing(entry))
            transaction, remark = _planned(tool)
            if held := _files_in_use(entry, tool, transaction.going):
                reason, advice = backup.why_in_use(held)
                return refused(reason, [advice]), None
            old_files = {path: backup.contents(path) for path in transaction.project_files}
            proposal = _proposal(entry, tool, transaction, remark)
            if objection := dialogue.objection(proposal):
                return objection, None
            with undo_record.locked(dialogue.progress):
                edited = any(backup.contents(path) != old for path, old in old_files.items())
                if edited or backup.packages_in(backup.listing(entry)) != installed:
                    raise InstallFailed("something else has just changed the environment")
                entry["project_files"] = list(old_files)
                verdict = _carried_out(entry, tool, transaction, case)
    except (InstallFailed, OSError) as error:
        failure = _as_failure(error)
        return refused(failure.reason, [*_quoted(failure.said), *by_hand(finding, case)]), None
    except _TakenBack as outcome:
        summary = f"The change was taken back, {outcome.reason}. {_AS_IT_WAS}"
        return Result("rolled-back", summary, _quoted(outcome.said), proposal), None
    return _kept(case, entry, verdict, proposal), verdict.next_fault


class _TakenBack(Exception):
    def __init__(self, reason: str, said: Sequence[str] = ()) -> None:
        self.reason, self.said = reason, said


def _as_failure(error: Exception) -> InstallFailed:
    if isinstance(error, InstallFailed):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return InstallFailed(FULL_DISK)
    return InstallFailed(str(error).rstrip("."))


def _quoted(said: Sequence[str]) -> list[str]:
    return ["The installer said:", *(f"    {line}" for line in said)] if said else []


def _entry(case: Case, wanted: Install, interpreter: Interpreter) -> InstallEntry:
    root = interpreter["prefix"]
    usual = _WRITTEN_TO_ON_WINDOWS if ON_WINDOWS else _WRITTEN_TO
    only = None if os.path.isdir(f"{root}/conda-meta") else usual
    if wanted.user_site and ON_WINDOWS:
        root, only = os.path.dirname(wanted.user_site), ["Scripts", "site-packages"]
    elif wanted.user_site:  # ROOT/lib/python3.X/site-packages
        root, only = os.path.normpath(f"{wanted.user_site}/../../.."), ["bin", "lib"]
    return InstallEntry(
        name=case.target.spec.name if case.target.spec else None,
        python=case.target.python[0],
        root=root,
        only=only,
        backup=os.path.join(root, backup.FOLDER, os.urandom(4).hex()),
        project_files=[],
        state="downloading",
    )


def _is_ours(folder: str) -> bool:
    if not ON_WINDOWS:
        return os.stat(folder).st_uid == os.geteuid() and os.access(folder, os.W_OK)
    trial = os.path.join(folder, f"{backup.FOLDER}-{os.urandom(4).hex()}")
    try:
        os.mkdir(trial)  # os.access does not read Windows' access lists
    except PermissionError:
        return False
    os.rmdir(trial)
    return True


def _files_in_use(entry: InstallEntry, tool: Installer, going: Sequence[Release]) -> dict[str, int]:
    if not ON_WINDOWS:
        return {}
    found = filter(None, map(tool.distributions().get, (release.name for release in going)))
    paths = (str(package.locate_file(file)) for package in found for file in package.files or ())
    return backup.in_use(entry["root"], (os.path.relpath(path, entry["root"]) for path in paths))


def _make_sure_of(entry: InstallEntry, wanted: Install, case: Case) -> None:
    root = entry["root"]
    if os.path.realpath(root) in ("/", "/usr"):
        raise InstallFailed("the kernel's Python belongs to the system's package manager")
    packages = wanted.user_site or os.path.join(root, "lib")
    for folder in filter(None, (root, packages, wanted.project, wanted.workspace)):
        if not _is_ours(folder):
            raise InstallFailed(f"{folder} is not yours to change")
    if all(it["state"] == "done" for it in undo_record.installs()):
        return
    with undo_record.locked(lambda text: None):  # one that is under way ends first
        for earlier in undo_record.installs():
            if earlier["state"] == "downloading":
                backup.discard(earlier)
            elif earlier["state"] == "installing" and earlier["root"] == root:
                undo = command(case, "undo")
                raise InstallFailed(f"an earlier install was cut off: run {undo} first")


def _variables(case: Case, interpreter: Interpreter) -> dict[str, str]:
    """With the user's index settings. A service's PATH often lacks the tool that the shell has."""
    env = {**case.target.exec_env, **os.environ}
    witness = case.witness
    shell = witness.side["variables"] if witness and witness.side and witness.live else {}
    folders = [os.path.dirname(env.get(name, "")) for name in _TOOLS_OWN_PATHS]
    for variables in (os.environ, case.target.exec_env, shell):
        folders += variables.get("PATH", "").split(os.pathsep)
    base = interpreter["prefix"].rpartition(f"{os.sep}envs{os.sep}")[0] or interpreter["prefix"]
    folders += [
        os.path.join(base, "Scripts" if ON_WINDOWS else "bin"),
        *(f"{case.target.home}/{it}/bin" for it in (".local", ".pixi")),
    ]
    path = os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))
    return {n: v for n, v in env.items() if n not in _MISLEADING} | {"PATH": path, "NO_COLOR": "1"}


def _planned(tool: Installer) -> tuple[Transaction, str]:
    """Behind a firewall, the user's own index may have what its maker's would."""

    def plan() -> Transaction:
        try:
            found = tool.plan()
        except (ValueError, KeyError):
            raise InstallFailed(
                f"the answer of this version of {tool.title} could not be read"
            ) from None
        if not found.coming:
            raise InstallFailed(f"{tool.title} finds nothing to install")
        if any(release.version.endswith("+cpu") for release in found.coming):
            raise InstallFailed(_ONLY_FOR_THE_CPU)
        return found

    try:
        return plan(), ""
    except InstallFailed as failure:
        url = tool.install.index_url
        if failure.reason not in (NO_NETWORK, _ONLY_FOR_THE_CPU) or not url:
            raise
        tool.install = tool.install._replace(index_url=None)
        host = urlsplit(url).hostname
        with suppress(InstallFailed):
            return plan(), f"{host} gave no GPU build, so this one is from your usual index. "
        raise


def _megabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 0.1):.1f} MB"


def _download(coming: Sequence[Release]) -> str:
    unknown, total = sum(it.size is None for it in coming), sum(it.size or 0 for it in coming)
    if not total:
        return (
            "the index does not give the download's size"
            if unknown
            else "all of it is downloaded already"
        )
    more = f", and {count(unknown, 'package')} of unknown size" if unknown else ""
    return f"the download is up to {_megabytes(total)}{more}"


def _proposal(
    entry: InstallEntry, tool: Installer, transaction: Transaction, remark: str
) -> Proposal:
    lines = [f"- {it.name} {it.version}" for it in transaction.going]
    for it in transaction.coming:
        lines.append(f"+ {it.name} {it.version}" + (f" ({_megabytes(it.size)})" if it.size else ""))
    for path, after in transaction.project_files.items():
        before = backup.contents(path) or b""
        if path.endswith(".lock"):
            lines.append(f"  {path} is brought up to date.")
        elif before != after:
            old, new = (data.decode(errors="replace").splitlines() for data in (before, after))
            changed = [
                line for line in difflib.ndiff(old, new) if line[0] in "+-" and line[1:].strip()
            ]
            lines += [f"  In {path}:", *changed]
    size = capitalised(_download(transaction.coming))
    return Proposal(f"{remark}{size}. {tool.title} would change {entry['root']} like this:", lines)


def _carried_out(
    entry: InstallEntry, tool: Installer, transaction: Transaction, case: Case
) -> verifying.Verification:
    progress, undo = tool.progress, command(case, "undo")
    try:
        backup.begin(entry)
        progress("Downloading. Nothing is changed until that is done ...")
        tool.download(transaction, backup.downloads(entry))
        progress("Keeping a backup ...")
        entry = backup.save(entry, transaction.project_files)
        progress(f"Installing. If this is cut off, {undo} restores the environment ...")
        for path, content in transaction.project_files.items():
            userfiles.replace_file(path, content, "project file")
        tool.apply(transaction, backup.downloads(entry))
        progress("Starting a fresh kernel to try it ...")
        verdict = verifying.of_install(case)
        if not (verdict.works or verdict.next_fault):
            raise _TakenBack(f"since a fresh kernel was no better: {verdict.text}")
        backup.keep(entry)
    except BaseException as error:
        _put_back(entry, undo)
        if not isinstance(error, InstallFailed | OSError | DoctorError):
            if isinstance(error, KeyboardInterrupt):
                progress(_AS_IT_WAS)
            raise
        failure = _as_failure(error)
        if entry["state"] == "downloading":
            raise failure from None
        raise _TakenBack(f"because {failure.reason}", failure.said) from None
    with suppress(OSError):
        backup.shrink(entry)
    return verdict


def _put_back(entry: InstallEntry, undo: str) -> None:
    """As the record has it, since a step may have been stopped just after writing there."""
    try:
        for recorded in undo_record.installs():
            if recorded["backup"] == entry["backup"]:
                backup.restore(recorded)
    except (OSError, DoctorError) as error:
        if entry["state"] != "downloading":
            raise DoctorError(
                f"The install failed, and could not be taken back: {_as_failure(error).reason}. "
                f"Once that is mended, {undo} restores the environment."
            ) from None


def _kept(
    case: Case, entry: InstallEntry, verdict: verifying.Verification, proposal: Proposal
) -> Result:
    restart = "Restart the kernel (its variables will be lost)"
    undo = [*how_to_undo(case), f"The old files are kept in {entry['backup']}."]
    if verdict.works:
        summary, notes = f"Fixed: in a fresh kernel, {verdict.text}.", [f"{restart}.", *undo]
        return Result("fixed", summary, notes, proposal, entry["name"])
    summary = f"The packages are installed, and one fault is left: {verdict.text}."
    notes = [f"{restart}, then check again to see the fix for that.", *undo]
    return Result("installed", summary, notes, proposal, entry["name"])
