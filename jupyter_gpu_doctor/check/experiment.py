"""Looks for the smallest change that makes a fresh process load everything and list a GPU."""

import os
import re
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from itertools import product

from ..host import login, trace, trust
from ..host.children import scratch_folder
from ..host.login import Login
from ..model import assess, library_causes, preloads, variables
from ..model.assess import MONITOR_FAILS, PERMANENT, Kind, Subject, Symptom
from ..model.case import Cure, Experiments
from ..model.changes import Activation, Change, activation_script, applied
from ..model.facts import FailedAttempt, Library, Places, Side, Survey
from ..model.library_causes import addition, folder_of, usable_copies
from ..model.target import Target
from ..model.variables import LIBRARY_PATH, PRELOAD
from ..probe import vendors
from ..probe.loaders import names
from ..probe.vendors.vendor import Status, Vendor
from .observe import Observer

_MAX_GUIDED_TRIALS = 16
_AT_ONCE = 4
_SESSION_VARIABLES = {"_", "HOME", "OLDPWD", "PWD", "SHELL", "SHLVL", "TERM", "USER", "LOGNAME"}

Option = tuple[Change, ...]


class Lab:
    def __init__(self, observer: Observer, kernel: Side, shell: Side | None, login: Login | None):
        """A `shell` that comes without a login is a snapshot, which anyone may have made."""
        self.observer, self.target, self.children = observer, observer.target, observer.children
        self.kernel, self.shell, self.shell_env = kernel, shell, login.env if login else None
        self.env = self.target.effective_env
        self.wanted: list[Subject] = []
        self._survey: Future[Survey | None] | None = None
        self.trials: dict[Option, Side] = {}
        self._started: dict[Option, Future[Side]] = {}  # these count only once they are asked for
        self.activation: Activation | None = None
        self._hooked_env: dict[str, str] | None = None
        self._surveyed: set[str] = set()

    def run(self) -> Experiments:
        everyone = assess.subjects(self.kernel)
        curable = [subject for subject in everyone if self.open_symptoms(subject)]
        deciding = assess.deciding(everyone, self.shell)
        self.wanted = [subject for subject in curable if subject in deciding] or curable[:1]
        stuck = [subject for subject in deciding if preloads.any_hang(subject.failures)]
        if stuck and preloads.removals(self.env):
            self.wanted = stuck
            return self._without_preloads()
        if not self.wanted:
            return Experiments()
        if any(subject.failed or subject.failures for subject in curable):
            self.look_for(curable)
        hung = any(it["kind"] == "hang" for subject in self.wanted for it in subject.failures)
        changes = None if hung else self.search()
        if changes == ():
            # The first look may itself have cured the machine: the driver creates missing nodes.
            repeat = self.observer.kernel()
            if self.works(repeat):
                return Experiments(repeat=repeat)
        if not changes or any(
            change.variable not in self.target.vendor.masks for change in changes
        ):
            self.look_for(curable)  # where a mask is the whole cause, no library is a suspect
        cured = frozenset[Symptom]().union(*map(self.open_symptoms, self.wanted))
        return Experiments(
            cure=None if changes is None else Cure(changes, self.trials[changes], cured),
            survey=self.survey,
            activation=self.activation,
            trials=list(self.trials.values()),
            out_of_time=changes is None and not hung and not self.children.left(),
        )

    def _without_preloads(self) -> Experiments:
        """A hang leaves time for one round. A cold driver that has woken since passes them all."""
        options = [*preloads.removals(self.env)[-(_AT_ONCE - 1) :], ()]
        *sides, unchanged = self.try_all(options)
        working = [pair for pair in zip(options, sides, strict=False) if self.works(pair[1])]
        cure = None
        if working and preloads.any_hang(unchanged["failures"]):
            cure = Cure(*working[0], frozenset())
        return Experiments(cure, trials=sides)

    @property
    def survey(self) -> Survey | None:
        """Waits for it."""
        return self._survey.result() if self._survey else None

    def open_symptoms(self, subject: Subject) -> frozenset[Symptom]:
        there = assess.subject_named(self.shell, subject.name)
        if there and there.usable:
            return subject.symptoms
        return frozenset(s for s in subject.symptoms if s.kind not in PERMANENT)

    def subjects(self, side: Side) -> list[Subject]:
        found = (assess.subject_named(side, subject.name) for subject in self.wanted)
        return [subject for subject in found if subject]

    def works(self, side: Side) -> bool:
        found = self.subjects(side)
        return len(found) == len(self.wanted) and all(
            (subject.gpus or "image" in side)
            and not (subject.failures or self.open_symptoms(subject))
            for subject in found
        )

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
        # Failing is not the opposite of working: a run that was cut short does neither.
        if changes and not any(map(self.open_symptoms, self.subjects(self.try_all([()])[0]))):
            return () if self.works(self.trials[()]) else None
        return changes

    def _activated(self, start: Side) -> Option | None:
        """Tried first: an environment's own hooks know best where its libraries are."""
        interpreter = self.kernel["interpreter"]
        if interpreter and variables.ON_WINDOWS:
            prefix = interpreter["prefix"]
            self.activation = trace.find_activation_on_windows(self.children, prefix, self.env)
        elif interpreter:
            find = partial(trace.find_activation, interpreter["prefix"], self.env)
            self.activation = self.children.read_in_time("the activation hooks", None, find)
        if self.activation is None:
            return None
        changes = self.activation.changes
        if changes[0].action == "activate":
            script = activation_script(changes[0])
            self._hooked_env = login.environment_after(self.children, self.env, script)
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
            self._start_on_the_shells_folders(subjects)
            return None
        guesses = next_steps(subjects, self.env, self.target, None)[:1]
        return guesses[0] if any(map(self.works, self.try_all(guesses))) else None

    def _start_on_the_shells_folders(self, subjects: Sequence[Subject]) -> None:
        """The survey mostly leads to where the login shell has the missing libraries."""
        missing = {item["name"] for s in subjects for item in s.failed if not item["path"]}
        there = self.subjects(self.shell) if self.shell and self.shell_env else []
        found = (item for s in there for item in s.libraries if item["name"] in missing)
        folders = dict.fromkeys(folder_of(item) for item in found if item["rule"] == LIBRARY_PATH)
        if guess := tuple(addition(folder, None) for folder in folders):
            self._started[guess] = self.children.meanwhile(self._try, guess)

    def _guided(self, first: Option, start: Side) -> Option | None:
        """Breadth first, since curing one fault can bring the next to light."""
        queue: deque[tuple[Option, Side]] = deque([(first, start)])
        seen = {self._state(start)}
        while queue and len(self.trials) < _MAX_GUIDED_TRIALS and self.children.left():
            made, side = queue.popleft()
            subjects = self.subjects(side)
            self.look_for(subjects)
            env = self._environment(made)
            steps = next_steps(subjects, env, self.target, self.survey)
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
        changes = towards(self.env, goal, self.target, self.survey)
        return changes if self.works(self.try_all([changes])[0]) else None

    def _from_the_snapshot(self, saved: Side) -> Mapping[str, str]:
        """It holds only the allow-listed variables."""
        ours = variables.shown(self.env).items()
        named = {entry for name, value in ours for entry in variables.entries(name, value)}
        vet = partial(trust.without_outsiders, saved["variables"], named, self.target.cwd)
        allowed = self.children.read_in_time("the snapshot's folders", None, vet)
        return self.env if allowed is None else variables.with_shown(self.env, allowed)

    def _smallest(self, changes: Option) -> Option:
        """Delta debugging: drop halves, then quarters, until no single change can go."""
        size = max(1, len(changes) // 2)
        while changes and self.children.left():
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
            started, start = self._started, self.children.meanwhile
            running = [started.pop(it) if it in started else start(self._try, it) for it in batch]
            self.trials |= zip(batch, (future.result() for future in running), strict=True)
        return [self.trials[option] for option in options]

    def _try(self, changes: Option) -> Side:
        with ExitStack() as stack:
            plain = [self._as_links(c, stack) if c.action == "link" else c for c in changes]
            return self.observer.fresh(self._environment(plain))

    def _as_links(self, change: Change, stack: ExitStack) -> Change:
        try:
            folder = stack.enter_context(scratch_folder()).path
            for name in self.survey["general_folders"][change.value] if self.survey else ():
                os.symlink(os.path.join(change.value, name), os.path.join(folder, name))
        except OSError:  # nowhere to write, so this trial fails and proves nothing
            folder = os.devnull
        return Change("prepend", change.variable, folder)

    def look_for(self, subjects: Sequence[Subject]) -> None:
        involved = [it for s in subjects for it in (*s.failed, *suspects(s, self.target.vendor))]
        wanted = {os.path.basename(library["name"]) for library in involved}
        if wanted <= self._surveyed:
            return
        self._surveyed |= wanted
        earlier, meanwhile = self.survey, self.children.meanwhile
        self._survey = meanwhile(self._look, sorted(self._surveyed), wanted, earlier)

    def _look(self, sought: list[str], wanted: set[str], earlier: Survey | None) -> Survey | None:
        find = partial(trace.find_attempts, self.target, self.shell_env)
        mentioned = (
            self.children.read_in_time("the shell's start-up files", None, find, self.target.home)
            or []
        )
        own = [mention for mention in mentioned if mention["source"] != "ld.so.conf.d"]
        mentioned += self._in_modules(sought)
        places = self._places(wanted, self.shell, mentioned)
        named = self._places(wanted, self.shell if self.shell_env else None, own)
        found = self.observer.survey(sought, places, named)
        if not found:
            return earlier
        copies = library_causes.for_toolkits_first(found["copies"], self._toolkits())
        return {**found, "copies": copies, "failed_attempts": mentioned}

    def _toolkits(self) -> set[str]:
        """The major versions that the frameworks were built for."""
        built = (it.framework["toolkit_version"] or "" for it in self.wanted if it.framework)
        return {version.partition(".")[0] for version in built if version}

    def _in_modules(self, sought: list[str]) -> list[FailedAttempt]:
        target, children = self.target, self.children
        envs = [target.env, self.shell_env or {}, *(it.env or {} for it in target.ancestors)]
        if not any(env.get("MODULEPATH") for env in envs):
            return []
        from ..host import modulefiles

        seconds = min(children.patience, children.left()) / 2
        find = partial(modulefiles.providing, sought, envs, target.vendor.api, seconds)
        found: list[FailedAttempt] = children.read_in_time("the environment modules", [], find)
        # cuDNN has one soname for every CUDA, and only the module's name tells them apart.
        ours = self._toolkits()
        toolkit = re.compile(rf"(?i){target.vendor.api}[-_/]?(\d+)")
        return sorted(found, key=lambda it: bool({*toolkit.findall(it["entry"])} - ours))

    def _places(
        self, wanted: set[str], shell: Side | None, mentioned: list[FailedAttempt]
    ) -> Places:
        target, sides = self.target, [side for side in (shell, self.kernel) if side]
        envs = [side["variables"] for side in sides] + [target.env]
        envs += [target.spec.env] if target.spec else []
        envs += [process.env for process in target.ancestors if process.env]
        there = assess.subjects(shell) if shell else []
        folders = late_entries(target)
        loaded = [i for s in there for i in s.libraries if i["name"] in wanted and i["path"]]
        folders += [os.path.join(target.home, library_causes.folder_of(i)) for i in loaded]
        for env in envs:
            folders += variables.library_path(env)
        folders += [stop["path"] for f in self.kernel["frameworks"] for stop in f["search_order"]]
        folders += [mention["folder"] for mention in mentioned]
        interpreters = [side["interpreter"] for side in reversed(sides) if side["interpreter"]]
        sites = [folder for interpreter in interpreters for folder in interpreter["path"]]
        prefixes = [interpreter["prefix"] for interpreter in interpreters]
        prefixes += [env[name] for env in envs for name in variables.TOOLKIT_HOMES if name in env]
        api = target.vendor.api.lower()
        for env in envs:  # the toolkit's bin is often on PATH when its lib is on no path
            bins = variables.entries("PATH", env.get("PATH"))
            prefixes += [os.path.dirname(entry) for entry in bins if api in entry.lower()]
        return {"folders": folders, "sites": sites, "prefixes": prefixes}


def late_entries(target: Target) -> list[str]:
    """Folders that were put on LD_LIBRARY_PATH after the loader had read it."""
    then, now = map(variables.library_folders, (target.exec_env, target.env))
    return [entry for entry in now if entry not in then]


def suspects(subject: Subject, vendor: Vendor) -> list[Library]:
    """Files that the loader did find, and that may be the wrong ones."""
    wanted = []
    for library in subject.failed:
        wanted += [*reversed(library["uses"]), library["name"]]
    for failure in subject.failures:
        at_fault = failure["step"]["subject"]
        wanted += [item["name"] for item in subject.libraries if item["name"] in at_fault]
    by_driver = any(it.kind in (Kind.NO_GPU, Kind.OLD_DRIVER) for it in subject.symptoms)
    if by_driver or any(failure["worker"] == "compute" for failure in subject.failures):
        wanted += vendor.driver_names
    if MONITOR_FAILS in subject.symptoms and vendor.monitor and vendor.monitor.library:
        wanted.append(vendor.monitor.library)
    found = filter(None, map(subject.library, dict.fromkeys(wanted)))
    return [library for library in found if library["path"]]


def next_steps(
    subjects: Sequence[Subject], env: Mapping[str, str], target: Target, survey: Survey | None
) -> list[Option]:
    """Alternatives, the likeliest first. Each goes for every open problem at once."""
    missing = [item for s in subjects for item in s.failed if not item["path"]]
    on_path = [item["name"] for item in missing if library_causes.reads_path(item)]
    problems = [_for_missing(list(dict.fromkeys(on_path)), survey, late_entries(target))]
    problems.append(
        _off_the_path([item for item in missing if item["name"] not in on_path], survey)
    )
    for subject in subjects:
        options = _for_mask(subject, env, target)
        if subject.framework and (remedies := assess.changes_to_try(subject.framework, env)):
            problems.append([tuple(remedies)])
        for library in suspects(subject, target.vendor):
            options += _for_suspect(library, survey)
        if any(failure["kind"] == "crash" for failure in subject.failures):
            options += preloads.removals(env)
        problems.append(list(dict.fromkeys(options)))
    problems = [options for options in problems if options]
    likeliest = [options[0] for options in problems]
    picks = [likeliest] if problems else []
    for index, options in enumerate(problems):
        picks += [[*likeliest[:index], other, *likeliest[index + 1 :]] for other in options[1:]]
    return [tuple(dict.fromkeys(change for option in pick for change in option)) for pick in picks]


def _can_go_on_the_path(folder: str) -> bool:
    return os.path.isabs(folder) and variables.entries(LIBRARY_PATH, folder) == [folder]


def _for_missing(missing: list[str], survey: Survey | None, late: list[str]) -> list[Option]:
    """Few folders that between them hold a copy of each; then again without the first choice."""
    holds: dict[str, set[str]] = {}
    configured = set()
    usable = {name: usable_copies(survey, name) for name in missing}
    for copy, name in product(survey["copies"] if survey else (), missing):
        if copy in usable[name] and _can_go_on_the_path(folder := folder_of(copy)):
            holds.setdefault(folder, set()).add(name)
            configured |= {folder} if copy["configured"] else set()
    options: list[Option] = []
    while holds and len(options) < 3:
        open_names, chosen = set().union(*holds.values()), []
        while open_names:
            merits = {f: (len(holds[f] & open_names), f in late, f in configured) for f in holds}
            best = max(merits, key=merits.__getitem__)
            chosen.append(best)
            open_names -= holds[best]
        options.append(tuple(addition(folder, survey) for folder in chosen))
        del holds[chosen[0]]
    return options


def _off_the_path(missing: list[Library], survey: Survey | None) -> list[Option]:
    choices = _for_missing([library["name"] for library in missing], survey, [])
    folders = ([change.value for change in choice] for choice in choices)
    return [tuple(way) for it in folders for way in library_causes.ways_off_the_path(missing, it)]


def _for_suspect(library: Library, survey: Survey | None) -> list[Option]:
    options: list[Option] = []
    if library["rule"] in (LIBRARY_PATH, PRELOAD) and library["entry"] is not None:
        options.append((Change("remove", library["rule"], library["entry"]),))
    if library["rule"] not in ("RPATH", "full path", PRELOAD):  # these come before the path
        copies = usable_copies(survey, library["name"])
        others = [copy for copy in copies if copy["real_path"] != library["real_path"]]
        folders = filter(_can_go_on_the_path, map(folder_of, others))
        options += [(addition(folder, survey, first=True),) for folder in folders][:2]
    return options


def _for_mask(subject: Subject, env: Mapping[str, str], target: Target) -> list[Option]:
    """Each mask or override alone, then all at once. A mask goes back to the job's grant."""
    listing, vendor, grants = subject.compute, target.vendor, target.grants
    if assess.NO_GPU_LISTED not in subject.symptoms:
        return []
    is_masked = vendor.status(listing["code"] if listing else None) in (None, Status.NO_DEVICE)
    candidates = [*(reversed(vendor.masks) if is_masked else ()), *vendor.overrides]
    lifts = [
        Change.to(it, grants.get(it))
        for it in candidates
        if env.get(it) not in (None, grants.get(it))
    ]
    return [(change,) for change in lifts] + ([tuple(lifts)] if lifts[1:] else [])


def towards(
    env: Mapping[str, str], goal: Mapping[str, str], target: Target, survey: Survey | None
) -> Option:
    """Every single difference between two environments, as a change of its own."""
    fixed = {*_SESSION_VARIABLES, LIBRARY_PATH}
    if target.scheduler:
        fixed.update(target.vendor.masks)
    differing = (name for name in sorted({*env, *goal} - fixed) if env.get(name) != goal.get(name))
    changes = [Change.to(name, goal.get(name)) for name in differing]
    ours, theirs = map(variables.library_path, (env, goal))
    if ours != theirs:
        changes += [Change("remove", LIBRARY_PATH, entry) for entry in ours if entry not in theirs]
        folders = map(os.path.normpath, filter(_can_go_on_the_path, reversed(theirs)))
        safe = (folder for folder in folders if not names.is_stub(folder + "/"))
        changes += [addition(folder, survey, first=True) for folder in safe]
    return tuple(dict.fromkeys(changes))
