"""Root's `check`, `fix` and `snapshot` on a target that is another user's, or is confined."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, TypedDict

from .. import DoctorError
from ..fix import Dialogue, Proposal, Result, Status
from ..host import (
    as_owner,
    confinement,
    processes,
    servers,
    site_settings,
    snapshot,
    targets,
    trust,
    userfiles,
)
from ..host.children import Children
from ..host.deadline import Deadline
from ..host.trust import RootsFolders
from ..model import shapes, variables
from ..model.options import DEEP_TIMEOUT, Options
from ..model.report import Report
from ..model.target import KernelSpec
from ..model.text import printable, shell_word
from ..probe.runtime.ownership import user_name
from ..remedies import advice, fixability
from . import received, unchecked
from .vetting import Vetter

_TIME_TO_ANSWER = 5.0
_MAX_SAID = 500


class _Proposal(TypedDict):
    title: str
    diff: list[str]


class _Result(TypedDict):
    status: Status
    summary: str
    notes: list[str]
    proposal: _Proposal | None


class _Trial(TypedDict):
    works: bool
    text: str


def patience(options: Options) -> float:
    """Seconds for one kernel."""
    return options.seconds + options.deep_seconds + _TIME_TO_ANSWER


def portable(options: Options, **changes: Any) -> dict[str, Any]:
    """Part of a request. The worker has another home and working directory, and fewer rights."""

    def absolute(path: str) -> str:
        path = os.path.expanduser(path)
        return os.path.abspath(path) if "/" in path or os.path.exists(path) else path

    against = options.against and os.path.abspath(os.path.expanduser(options.against))
    moved = replace(options, against=against, needs=[*map(absolute, options.needs)], **changes)
    env = variables.without_secrets(options.service_variables).items()
    # Root's settings, so that a user's own file does not change what root is told.
    moved = replace(moved, site=site_settings.in_force(options), env=[*map("=".join, env)])
    saved = None
    if against:
        snapshot.load_in_time(Deadline(options.seconds), against)  # no other file goes to a user
        saved = json.dumps(userfiles.read_object(against, "snapshot"))
    return {"options": asdict(moved), "snapshot": saved}


def vetted(
    answer: Any, held: confinement.Confinement, request: dict[str, Any], roots: RootsFolders
) -> Report:
    """Raises `received.Rubbish`."""
    options = request["options"]
    asked = advice.file_options(options["against"], options["needs"])
    return Vetter(None, roots if held.has_our_files else (), asked).vetted(received.checked(answer))


def refused(pid: int, reason: str) -> Report:
    if confinement.hides_gpu_nodes(pid):
        reason += ", and the kernel's /dev lacks the GPUs that the host has"
    found = unchecked(f"kernel {pid}", reason, pid)
    way = "Run %gpudoctor in the notebook. On a JupyterHub, jupyter gpudoctor hub URL works too."
    return {**found, "limits": [way]}


@dataclass(frozen=True)
class Delegated:
    options: Options  # as the other process gets them
    held: confinement.Confinement
    pid: int | None = None  # of a running kernel, as the host knows it
    spec: KernelSpec | None = None

    @classmethod
    def where_needed(cls, options: Options) -> "Delegated | None":
        if options.pid is not None:
            pid = targets.kernel_process(options.pid).pid
            held = confinement.of_process(pid)
            if held is None or held.is_ours:
                return None
            return cls(replace(options, pid=confinement.inner_pid(pid)), held, pid)

        def for_a_new_process() -> "Delegated | None":
            if options.python is not None:
                python, spec = targets.python_named(options.python), None
            else:
                server = servers.running_server()
                python = processes.python_of(server)
                spec = targets.kernelspec_named(options.kernel or "", server)
            owner = trust.sole_owner(trust.outsiders_behind(python, spec))
            if owner is None:
                return None
            moved = options if spec else replace(options, python=python)
            return cls(moved, confinement.of_account(owner), None, spec)

        return Deadline(options.seconds).read_in_time("the target's files", None, for_a_new_process)

    @property
    def user(self) -> str:
        return user_name(self.held.uid)

    @cached_property
    def _request(self) -> dict[str, Any]:
        if self.pid is not None:
            return portable(self.options)
        # Of root's variables, and of its kernel.json, nothing secret goes to a user.
        spec = self.spec and replace(self.spec, env=variables.without_secrets(self.spec.env))
        env = variables.without_secrets(variables.shown(os.environ))
        return portable(self.options) | {"spec": spec and asdict(spec), "env": env}

    @property
    def _roots(self) -> RootsFolders:
        return RootsFolders(self._request["options"]["site"].get("trusted", ()))

    @property
    def _words(self) -> str:
        """What names the target to its owner."""
        if self.spec:
            return f"--kernel {shell_word(self.spec.name)}"
        python = self.options.python
        return f"--python {shell_word(python)}" if python else f"--pid {self.options.pid}"

    def check(self, progress: Callable[[str], None]) -> Report:
        try:
            answer = self._ask("check", patience(self.options), progress)
            found = vetted(answer, self.held, self._request, self._roots)
            if self.pid is None or (found["findings"] and self.held.uid != 0):
                found["limits"].append(
                    f"The kernel was checked as {printable(self.user)}, "
                    'so "your" and ~ in this report mean that user.'
                )
        except (as_owner.Failed, received.Rubbish) as reason:
            noun = f"the kernel '{self.spec.name}'" if self.spec else self.options.python or ""
            found = refused(self.pid, str(reason)) if self.pid else unchecked(noun, str(reason))
        found["target"].update({"pid": self.pid, "user": printable(self.user)})
        return found

    def snapshot(self) -> str:
        try:
            answer = self._ask("snapshot", patience(self.options), lambda text: None)
        except as_owner.Failed as reason:
            raise DoctorError(f"No snapshot can be taken: {reason}.") from None
        return json.dumps(answer, indent=1)

    def fix(self, dialogue: Dialogue) -> Result:
        try:
            answer = self._ask("propose", 10 * patience(self.options), dialogue.progress)
            said = shapes.checked(answer, _Result, "the answer")
        except (as_owner.Failed, ValueError) as reason:
            return Result("refused", f"Nothing was changed, because {reason}.")
        if said["proposal"] is None:
            unneeded = said["status"] in ("not-needed", "already-fixed")
            return Result(said["status"] if unneeded else "refused", said["summary"], said["notes"])
        proposal = Proposal(**said["proposal"])
        dialogue.show(proposal)
        command = f"jupyter gpudoctor fix {self._words}"
        notes = [
            f"{self.user}, whose home is written as ~, can make the change with:",
            f"    {command}",
        ]
        if not self.held.namespaces:
            nameless = self.user == f"uid {self.held.uid}"
            account = shell_word(f"#{self.held.uid}" if nameless else self.user)
            notes += [
                "If they agree, you can make the change for them:",
                f"    sudo -u {account} -H {command}",
            ]
        summary = f"Nothing was changed, because this kernel is {self.user}'s."
        if self.held.uid == 0:
            summary, notes = "Nothing was changed. Run %gpudoctor fix in the notebook.", []
        return Result("shown" if dialogue.dry_run else "refused", summary, notes, proposal)

    def try_kernelspec(self, progress: Callable[[str], None]) -> tuple[bool, str]:
        """Whether a fresh kernel gets a GPU, and what was seen."""
        try:
            answer = self._ask("try", patience(self.options) + DEEP_TIMEOUT, progress)
            said = shapes.checked(answer, _Trial, "the answer")
        except (as_owner.Failed, DoctorError, ValueError) as reason:
            return False, f"nothing could be tried ({str(reason).rstrip('.')})"
        return said["works"], printable(said["text"][:_MAX_SAID])

    def _ask(self, job: str, seconds: float, progress: Callable[[str], None]) -> Any:
        answers: list[Any] = []

        def hear(event: list[Any]) -> bool:
            match event:
                case ["progress", str(text)]:
                    progress(printable(text[:_MAX_SAID]))
                case ["error", str(text)]:
                    raise DoctorError(text[:_MAX_SAID])
                case ["answer", answer]:
                    answers.append(answer)
            return False

        request = {**self._request, "job": job}
        with Children(seconds + 60) as children:
            pid, theirs = self.pid or os.getpid(), self.spec.argv[:1] if self.spec else []
            pythons = [*filter(fixability.is_python, theirs)]
            as_owner.run(children, pid, self.held, request, seconds, hear, pythons)
        if not answers:
            raise as_owner.Failed(as_owner.NO_ANSWER)
        return answers[0]
