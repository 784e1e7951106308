"""What the probe is asked about a target's kernel, or about a fresh process like it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from .. import variables
from .children import Children
from .tasks import OWN_PYTHON, death_of, run_task

if TYPE_CHECKING:
    from ..facts.libraries import Places, Survey
    from ..facts.side import Side
    from ..target import Target
    from .children import Scratch


def blank_side(env: Mapping[str, str]) -> Side:
    entries = variables.library_path(env)
    return {
        "platform": sys.platform,
        "interpreter": None,
        "variables": variables.shown(env),
        "library_path": [{"text": text, "dead": None} for text in entries],
        "search_order": [],
        "cuda_libraries": None,
        "nvml_libraries": None,
        "cuda": None,
        "nvml": None,
        "frameworks": [],
        "unlinked": [],
        "host": None,
        "deaths": [],
    }


class Prober(NamedTuple):
    """Observes environments through one target's interpreter."""

    children: Children
    target: Target
    framework: str | None
    needs: Sequence[str] = ()
    find_python: bool = False  # add what `python` means on PATH, as the fact `python_on_path`
    receipts: Scratch | None = None

    def kernel(self, share: float = 1.0) -> Side:
        """As the running kernel stands, with what it has loaded."""
        return self._observe(self.target.effective_env, share, preload=True, own_path=True)

    def fresh(self, env: Mapping[str, str], share: float = 1.0) -> Side:
        """A new process of the kernel's interpreter. A cell's sys.path goes with its variables."""
        settings = [name for name in variables.SHOWN if name.startswith("PYTHON")]
        own_path = all(env.get(name) == self.target.exec_env.get(name) for name in settings)
        return self._observe(env, share, preload=False, own_path=own_path)

    def _observe(self, env: Mapping[str, str], share: float, preload: bool, own_path: bool) -> Side:
        target, inside = self.target, self.target.inside
        request = {
            "task": "observe",
            "framework": self.framework,
            "path": inside["path"] if inside and own_path else None,
            "modules": inside["modules"] if inside else None,
            "same_modules": own_path,
            "mapped": target.mapped,
            "preload": target.mapped if preload else [],
            "is_kernel": preload,
            "kernel_pid": target.pid,
            "needs": self.needs,
            "find_python": self.find_python,
            "receipts": self._receipts(),
            # A program that the notebook starts does get what a cell has set.
            "child_library_path": (target.env if preload else env).get(variables.LIBRARY_PATH),
        }
        blank = dict(blank_side(env))
        entries = variables.library_path(env)
        relative = not all(map(os.path.isabs, entries))  # from elsewhere they mean other folders
        if relative and target.cwd and not self.children.answers(target.cwd):
            death = death_of("interpreter", "hang", "the working directory", "")
            return cast("Side", {**blank, "deaths": [death]})
        seconds = self.children.left(share)
        answer = run_task(self.children, self._python(), env, target.cwd, request, seconds, blank)
        return cast("Side", {**answer.facts, "deaths": answer.deaths})

    def _receipts(self) -> tuple[int, int] | None:
        if self.receipts is None or self.receipts.file.closed:
            return None
        descriptor = self.receipts.file.fileno()
        return descriptor, os.fstat(descriptor).st_ino

    def _python(self) -> list[str]:
        """A new Python looks for packages in the home, where the kernel may have none."""
        target = self.target
        if target.inside and target.home in self.children.silent:
            at_home = [folder for folder in target.inside["path"] if folder.startswith(target.home)]
            return [*target.python, *["-s"] * (not at_home)]
        return target.python

    def find_silent_folders(self) -> None:
        """After a hang: adds to `children.silent` those of the kernel's that give no answer."""
        target, env = self.target, self.target.effective_env
        searched = (variables.LIBRARY_PATH, "PYTHONPATH", *variables.TOOLKIT_HOMES)
        folders = [entry for name in searched for entry in env.get(name, "").split(os.pathsep)]
        folders += target.inside["path"] if target.inside else []
        folders += map(os.path.dirname, target.mapped)
        request = {"task": "reach", "folders": list(filter(os.path.isabs, folders))}
        run_task(self.children, OWN_PYTHON, {}, None, request, self.children.left())

    def survey(self, names: Sequence[str], places: Places, named: Places) -> Survey | None:
        """`named` are the places that the target's own environment, shell or ancestors name."""
        from . import trust

        request = {"names": names, "places": places, "named": named, "users": trust.users()}
        env = {"HOME": self.target.home, "PATH": os.defpath}
        seconds = min(self.children.left(), self.children.seconds / 4)
        answer = run_task(
            self.children, OWN_PYTHON, env, None, {"task": "survey", **request}, seconds
        )
        return answer.facts.get("survey")
