"""Looks for the smallest change that makes a fresh process load everything and list a GPU."""

import os
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial

from ..host import activation, cleanup, failed_attempts, login, trust
from ..model import assess, copies, symptoms, variables
from ..model.assess import Subject
from ..model.case import Cure, Experiments
from ..model.changes import Activation, Change, activation_script, applied
from ..model.facts import FailedAttempt, Places, Side, Survey
from ..model.symptoms import PERMANENT
from ..probe import vendors
from . import candidates
from .candidates import Option
from .observe import Prober

_MAX_GUIDED_TRIALS = 16
_AT_ONCE = 4


def run(
    prober: Prober, kernel: Side, shell: Side | None, shell_env: Mapping[str, str] | None
) -> Experiments:
    """A `shell` that comes without its environment is a snapshot, which anyone may have made."""
    everyone = assess.subjects(kernel)
    lab = _Lab(prober, kernel, shell, shell_env)
    curable = [subject for subject in everyone if lab.open_symptoms(subject)]
    deciding = assess.deciding(everyone, shell)
    lab.wanted = [subject for subject in curable if subject in deciding] or curable[:1]
    if not lab.wanted:
        return Experiments()
    lab.look_for(curable)
    hung = any(failure["kind"] == "hang" for subject in lab.wanted for failure in subject.failures)
    changes = None if hung else lab.search()
    if changes == ():
        # The first look may itself have cured the machine: the driver creates missing nodes.
        repeat = prober.kernel()
        if lab.works(repeat):
            return Experiments(repeat=repeat)
    return Experiments(
        cure=None if changes is None else Cure(changes, lab.trials[changes], lab.cured_symptoms()),
        survey=lab.survey,
        activation=lab.activation,
        trials=list(lab.trials.values()),
        out_of_time=changes is None and not hung and not prober.children.left(),
    )


class _Lab:
    def __init__(
        self, prober: Prober, kernel: Side, shell: Side | None, shell_env: Mapping[str, str] | None
    ) -> None:
        self.prober, self.target = prober, prober.target
        self.kernel, self.shell, self.shell_env = kernel, shell, shell_env
        self.shell_is_own = shell_env is not None
        self.env = self.target.effective_env
        self.wanted: list[Subject] = []
        self._survey: Future[Survey | None] | None = None
        self.trials: dict[Option, Side] = {}
        self.activation: Activation | None = None
        self._hooked_env: dict[str, str] | None = None
        self._surveyed: set[str] = set()

    @property
    def survey(self) -> Survey | None:
        """Waits for it."""
        return self._survey.result() if self._survey else None

    def open_symptoms(self, subject: Subject) -> frozenset[symptoms.Symptom]:
        there = assess.subject_named(self.shell, subject.name)
        if there and there.usable:
            return subject.symptoms
        return frozenset(s for s in subject.symptoms if s.kind not in PERMANENT)

    def cured_symptoms(self) -> frozenset[symptoms.Symptom]:
        return frozenset().union(*map(self.open_symptoms, self.wanted))

    def subjects(self, side: Side) -> list[Subject]:
        found = (assess.subject_named(side, subject.name) for subject in self.wanted)
        return [subject for subject in found if subject]

    def works(self, side: Side) -> bool:
        found = self.subjects(side)
        return len(found) == len(self.wanted) and all(
            subject.gpus and not subject.failures and not self.open_symptoms(subject)
            for subject in found
        )

    def fails(self, side: Side) -> bool:
        """Not the opposite of `works`: a run that was cut short does neither."""
        return any(map(self.open_symptoms, self.subjects(side)))

    def search(self) -> Option | None:
        start = self.kernel
        if any(map(vendors.is_gpu_library, self.target.mapped)):
            start = self.try_all([()])[0]  # without what the kernel has loaded
            if self.works(start):
                return ()
        changes = self._activated(start) or self._obvious(start) or self._guided((), start)
        changes = changes or self._from_the_shell()
        if changes is None:
            return None
        self.trials.pop((), None)  # the unchanged run counts only if it comes after the cure
        changes = self._smallest(changes)
        if changes and not self.fails(self.try_all([()])[0]):
            return () if self.works(self.trials[()]) else None
        return changes

    def _activated(self, start: Side) -> Option | None:
        """Tried first: an environment's own hooks know best where its libraries are."""
        interpreter = self.kernel["interpreter"]
        if interpreter:
            find = partial(activation.find_activation, interpreter["prefix"], self.env)
            self.activation = self.prober.children.read_in_time("the activation hooks", None, find)
        if self.activation is None:
            return None
        changes = self.activation.changes
        if changes[0].action == "activate":
            script = activation_script(changes[0])
            self._hooked_env = login.environment_after(self.prober.children, self.env, script)
        result = self.try_all([changes])[0]
        if self.works(result):
            return changes
        return self._guided(changes, result) if self._state(result) != self._state(start) else None

    def _environment(self, changes: Sequence[Change]) -> dict[str, str]:
        hooked = any(change.action == "activate" for change in changes) and self._hooked_env
        plain = [change for change in changes if change.action not in ("activate", "link")]
        return applied(hooked or self.env, plain)

    def _obvious(self, start: Side) -> Option | None:
        """Where every library loads, as under a mask, the first guess need not await the survey."""
        subjects = self.subjects(start)
        if any(subject.failed or subject.failures for subject in subjects):
            return None
        guesses = candidates.next_steps(subjects, self.env, self.target, None)[:1]
        return guesses[0] if any(map(self.works, self.try_all(guesses))) else None

    def _guided(self, first: Option, start: Side) -> Option | None:
        """Breadth first, since curing one fault can bring the next to light."""
        queue: deque[tuple[Option, Side]] = deque([(first, start)])
        seen = {self._state(start)}
        while queue and len(self.trials) < _MAX_GUIDED_TRIALS and self.prober.children.left():
            made, side = queue.popleft()
            subjects = self.subjects(side)
            self.look_for(subjects)
            env = self._environment(made)
            steps = candidates.next_steps(subjects, env, self.target, self.survey)
            options = [tuple(dict.fromkeys(made + step)) for step in steps]
            for batch in (options[:1], options[1 : 1 + _AT_ONCE]):  # the first is mostly right
                for option, result in zip(batch, self.try_all(batch), strict=True):
                    if self.works(result):
                        return option
                    if self._state(result) not in seen:
                        seen.add(self._state(result))
                        queue.append((option, result))
        return None

    def _state(self, side: Side) -> frozenset[object]:
        return frozenset(
            (s.symptoms, s.compute and s.compute["code"], *(item["path"] for item in s.libraries))
            for s in self.subjects(side)
        )

    def _from_the_shell(self) -> Option | None:
        """With no better idea, start from everything in which the working shell differs."""
        if self.shell is None or not self.works(self.shell):
            return None
        goal = self.shell_env or self._from_the_snapshot(self.shell)
        changes = candidates.towards(self.env, goal, self.target, self.survey)
        return changes if self.works(self.try_all([changes])[0]) else None

    def _from_the_snapshot(self, saved: Side) -> Mapping[str, str]:
        """It holds only the allow-listed variables."""
        ours = variables.shown(self.env).items()
        named = {entry for name, value in ours for entry in variables.entries(name, value)}
        vet = partial(trust.without_outsiders, saved["variables"], named, self.target.cwd)
        allowed = self.prober.children.read_in_time("the snapshot's folders", None, vet)
        return self.env if allowed is None else variables.with_shown(self.env, allowed)

    def _smallest(self, changes: Option) -> Option:
        """Delta debugging: drop halves, then quarters, until no single change can go."""
        size = max(1, len(changes) // 2)
        while changes and self.prober.children.left():
            rests = [changes[:at] + changes[at + size :] for at in range(0, len(changes), size)]
            results = zip(rests, self.try_all(rests), strict=True)
            shorter = next((rest for rest, side in results if self.works(side)), None)
            if shorter is not None:
                changes, size = shorter, min(size, max(1, len(shorter) // 2))
            elif size == 1:
                break
            else:
                size //= 2
        return changes

    def try_all(self, options: Sequence[Option]) -> list[Side]:
        new = [option for option in dict.fromkeys(options) if option not in self.trials]
        for at in range(0, len(new), _AT_ONCE):
            batch = new[at : at + _AT_ONCE]
            running = [self.prober.children.meanwhile(self._try, option) for option in batch]
            self.trials |= zip(batch, (future.result() for future in running), strict=True)
        return [self.trials[option] for option in options]

    def _try(self, changes: Option) -> Side:
        with ExitStack() as stack:
            plain = [self._as_links(c, stack) if c.action == "link" else c for c in changes]
            return self.prober.fresh(self._environment(plain))

    def _as_links(self, change: Change, stack: ExitStack) -> Change:
        try:
            folder = stack.enter_context(cleanup.temporary_folder()).path
            for name in self.survey["general_folders"][change.value] if self.survey else ():
                os.symlink(os.path.join(change.value, name), os.path.join(folder, name))
        except OSError:  # nowhere to write, so this trial fails and proves nothing
            folder = os.devnull
        return Change("prepend", change.variable, folder)

    def look_for(self, subjects: Sequence[Subject]) -> None:
        involved = [
            item
            for s in subjects
            for item in (*s.failed, *candidates.suspects(s, self.target.vendor))
        ]
        wanted = {os.path.basename(library["name"]) for library in involved}
        if wanted <= self._surveyed:
            return
        self._surveyed |= wanted
        earlier, meanwhile = self.survey, self.prober.children.meanwhile
        self._survey = meanwhile(self._look, sorted(self._surveyed), wanted, earlier)

    def _look(self, sought: list[str], wanted: set[str], earlier: Survey | None) -> Survey | None:
        find = partial(failed_attempts.find_attempts, self.target, self.shell_env)
        mentioned: list[FailedAttempt] = self.prober.children.read_in_time(
            "the rc files", [], find, self.target.home
        )
        places = self._places(wanted, self.shell, mentioned)
        own = [mention for mention in mentioned if mention["source"] != "ld.so.conf.d"]
        named = self._places(wanted, self.shell if self.shell_is_own else None, own)
        found = self.prober.survey(sought, places, named)
        return {**found, "failed_attempts": mentioned} if found else earlier

    def _places(
        self, wanted: set[str], shell: Side | None, mentioned: list[FailedAttempt]
    ) -> Places:
        target, sides = self.target, [side for side in (shell, self.kernel) if side]
        envs = [side["variables"] for side in sides] + [target.env]
        envs += [target.spec.env] if target.spec else []
        envs += [process.env for process in target.ancestors if process.env]
        there = assess.subjects(shell) if shell else []
        folders = candidates.late_entries(target)
        loaded = [i for s in there for i in s.libraries if i["name"] in wanted and i["path"]]
        folders += [os.path.join(target.home, copies.folder_of(i)) for i in loaded]
        for env in envs:
            folders += variables.library_path(env)
        folders += [stop["path"] for f in self.kernel["frameworks"] for stop in f["search_order"]]
        folders += [mention["folder"] for mention in mentioned]
        interpreters = [side["interpreter"] for side in reversed(sides) if side["interpreter"]]
        sites = [folder for interpreter in interpreters for folder in interpreter["path"]]
        prefixes = [interpreter["prefix"] for interpreter in interpreters]
        prefixes += [env[name] for env in envs for name in variables.TOOLKIT_HOMES if name in env]
        for env in envs:  # the toolkit's bin is often on PATH when its lib is on no path
            bins = variables.entries("PATH", env.get("PATH"))
            prefixes += [
                os.path.dirname(entry)
                for entry in bins
                if target.vendor.api.lower() in entry.lower()
            ]
        return {"folders": folders, "sites": sites, "prefixes": prefixes}
