"""What every tool has to do for an install, and how one is run."""

import re
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.request import Request, urlopen

from ...host import children
from ...host.children import FinishedChild, ScratchFolder
from ...model.facts import Interpreter
from ...model.remedy import Install
from ...model.text import listed
from ...probe.packages.distributions import normalised

_LINES_QUOTED = 8
_SIGN_OF_LIFE = 15  # seconds
_DOWNLOADING = re.compile(r"(?m)^ *Downloading (?:\S*/)?([\w.+%-]+(?: \([\w. ]+\))?)$")
FULL_DISK = "the disk is full"
NO_NETWORK = "the package index could not be reached"
# The first that fits. pip reports an index that it cannot reach as one that lacks the package.
_CAUSES = {
    FULL_DISK: r"No space left|quota exceeded|NoSpaceLeft|WinError 112\b",
    NO_NETWORK: "ConnectionError|ConnectTimeout|ProxyError|SSLError|error sending request"
    "|Failed to (fetch|download|establish)|CondaHTTPError|Download error|connection broken",
    "no versions could be found that go together": "ResolutionImpossible|No matching distribution"
    "|No solution found|Could not solve|Unsatisfiable|PackagesNotFound|failed to solve",
}


class InstallFailed(Exception):
    def __init__(self, reason: str, said: Sequence[str] = ()) -> None:
        """`reason` completes "..., because". `said` are the tool's own last lines."""
        super().__init__(reason)
        self.reason, self.said = reason, said


class Release(NamedTuple):
    name: str
    version: str
    size: int | None = None  # of its download

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"


class Transaction(NamedTuple):
    going: Sequence[Release]
    coming: Sequence[Release]
    project_files: Mapping[str, bytes] = {}  # each path, and what it will hold


class Installer(ABC):
    """`plan` and `download` leave the environment and the project as they are."""

    programs: Sequence[str] = ()  # any of which will do

    def __init__(
        self,
        install: Install,
        interpreter: Interpreter,
        env: Mapping[str, str],
        scratch: ScratchFolder,
        progress: Callable[[str], None],
    ) -> None:
        self.install, self.interpreter, self.env = install, interpreter, env
        self.scratch, self.progress = scratch, progress
        self.python, self.prefix = interpreter["executable"], interpreter["prefix"]
        self.program = self._find() if self.programs else self.python
        self.title = Path(self.program).stem if self.programs else "pip"

    def _find(self) -> str:
        own_first = sorted(self.programs, key=lambda name: name != self.install.manager)
        for name in own_first:
            if path := shutil.which(name, path=self.env["PATH"]):
                return path
        names = listed(self.programs, joint="or")
        raise InstallFailed(f"{names}, which looks after this environment, was not found")

    @abstractmethod
    def plan(self) -> Transaction: ...

    @abstractmethod
    def download(self, transaction: Transaction, folder: str) -> None:
        """Into the tool's cache, or `folder`, which is on the environment's disk."""

    @abstractmethod
    def apply(self, transaction: Transaction, folder: str) -> None:
        """The project's files have been written."""

    def run(self, *words: str, program: str | None = None, **variables: str) -> FinishedChild:
        started, told, beats = time.monotonic(), set[str](), 0

        def listen(output: bytes) -> None:
            nonlocal beats
            for item in _DOWNLOADING.findall(output.decode(errors="replace")):
                if item not in told and ".metadata" not in item:
                    told.add(item)
                    self.progress(f"Downloading {item} ...")
            if time.monotonic() - started > (beats + 1) * _SIGN_OF_LIFE:
                beats += 1
                self.progress(f"{self.title} is still at work ({beats * _SIGN_OF_LIFE} s) ...")

        if self.install.cuda:
            variables["CONDA_OVERRIDE_CUDA"] = str(self.install.cuda)
        argv, env = [program or self.program, *words], {**self.env, **variables}
        done = children.run_to_its_end(argv, env, self.scratch, listen)
        if done.status:
            said = (done.output + done.errors).decode(errors="replace")
            causes = (cause for cause, signs in _CAUSES.items() if re.search(signs, said))
            complaint = done.errors.decode(errors="replace").strip() or said
            lines = [line[:300] for line in complaint.splitlines() if line.strip()]
            raise InstallFailed(next(causes, f"{self.title} failed"), lines[-_LINES_QUOTED:])
        return done

    def distributions(self) -> dict[str, metadata.Distribution]:
        """Those that the kernel's Python finds."""
        found = reversed([*metadata.distributions(path=self.interpreter["path"])])
        return {normalised(it.metadata["Name"]): it for it in found if "Name" in it.metadata}

    def replaced_by(self, coming: Sequence[Release]) -> list[Release]:
        names, installed = (
            {*self.install.removed, *(it.name for it in coming)},
            self.distributions(),
        )
        return [Release(name, installed[name].version) for name in sorted(names & installed.keys())]


def with_sizes(releases: Sequence[Release], urls: Mapping[str, str]) -> list[Release]:
    """Asks the server for each size that the tool did not give."""

    def sized(release: Release) -> Release:
        if release.size is not None or release.name not in urls:
            return release
        try:
            with urlopen(Request(urls[release.name], method="HEAD"), timeout=15) as reply:
                return release._replace(size=int(reply.headers.get("Content-Length", "")))
        except (OSError, ValueError, HTTPException):  # a private index tells only its own tool
            return release

    with ThreadPoolExecutor(8) as threads:
        return sorted(threads.map(sized, releases))
