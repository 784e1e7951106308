"""All the evidence of one check: what the rules read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ..probe.packages.distributions import runner_of
from ..probe.runtime.files import prefix_of
from ..probe.runtime.steps import Action
from ..probe.vendors.vendor import Status, Vendor
from . import assess, preloads, staleness, variables
from .assess import Kind, Subject, Symptom
from .changes import Activation, Change
from .codes import Code
from .facts import Interpreter, Side, Survey
from .notebook import LastError, Recheck
from .options import Options
from .remedy import Remedy
from .target import Setting, Target, Witness


class Cure(NamedTuple):
    """Changes that were seen to work, after which the unchanged run was seen to fail again.

    With no changes, starting afresh is enough.
    """

    changes: tuple[Change, ...]
    after: Side
    symptoms: frozenset[Symptom]


class Experiments(NamedTuple):
    cure: Cure | None = None
    survey: Survey | None = None
    trials: Sequence[Side] = ()
    out_of_time: bool = False
    activation: Activation | None = None
    repeat: Side | None = None  # a second look at the kernel, where only the first one failed


class Alternative(NamedTuple):
    """The shell's Python or another kernel's, where that one works and this kernel's does not."""

    python: str
    side: Side
    changes: tuple[Change, ...] | None  # what else a kernel of it needs; None where not proven
    has_ipykernel: bool
    kernel: str | None = None  # the name shown for a registered kernel that works as it is
    terminal: str = Witness(variables.TERMINAL).where  # whose Python it is, otherwise

    @property
    def environment(self) -> str:
        """The name of its folder."""
        prefix = prefix_of(self.python)
        return os.path.basename(prefix).strip(".") or "python"


def lasting_interpreter(side: Side) -> Interpreter | None:
    own = side["interpreter"]
    if not own or "temporary" not in own:
        return own
    behind = own["temporary"]["lasting"]
    if behind is None:
        return None
    path = [folder for folder in own["path"] if not runner_of(folder)]
    python, prefix = behind["executable"], behind["prefix"]
    return Interpreter(executable=python, version=own["version"], prefix=prefix, path=path)


class Meaning(NamedTuple):
    """What the catalogue of messages makes of a text."""

    code: Code
    title: str
    remedy: Remedy
    quote: str
    status: Status | None  # the driver's, where the text names one
    is_certain: bool  # or else it needs a fact that bears it out
    is_programs_own: bool = False  # the GPU was reached: out of memory, a wrong index or device
    package: str | None = None  # by the name that is imported, where the message's line shows it

    @property
    def lacks_room(self) -> bool:
        return self.code is Code.GPU_BUSY and self.status is not Status.SHARING_REFUSED

    @property
    def is_about_loading(self) -> bool:
        return self.code in (Code.LIBRARY_MISSING, Code.LIBRARY_WRONG_VERSION)


@dataclass(frozen=True)
class Case:
    target: Target
    kernel: Side
    witness: Witness | None
    experiments: Experiments = field(default_factory=Experiments)
    settings: list[Setting] = field(default_factory=list)
    server: Side | None = None  # a third witness, which shows where a setting got lost
    alternative: Alternative | None = None
    recheck: Recheck | None = None
    stuck: list[int] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    fixed_by: list[str] = field(default_factory=list)  # changes that `fix` has written already
    unchecked: Sequence[str] = ()  # sentences on what a sick machine kept from the check
    doubt: str | None = None  # why a probe that works does not show that the kernel does
    meanings: Mapping[str, Meaning] = field(default_factory=dict)  # of failed smoke tests, by name
    last_error: LastError | None = None
    shell_secrets: set[str] = field(default_factory=set, repr=False)

    @property
    def shell(self) -> Side | None:
        return self.witness.side if self.witness else None

    @property
    def vendor(self) -> Vendor:
        return self.target.vendor

    @property
    def lasting_interpreter(self) -> Interpreter | None:
        """Where to install: the kernel's own, or the one behind its temporary environment.

        None where a temporary one has nothing behind it, or the kernel's Python did not start.
        """
        return lasting_interpreter(self.kernel)

    @property
    def module_version(self) -> str | None:
        """Of the driver's part in the Linux kernel."""
        return self.kernel["host"]["module_version"] if self.kernel["host"] else None

    @property
    def all_secrets(self) -> set[str]:
        return self.target.secrets | self.shell_secrets

    @property
    def survey(self) -> Survey | None:
        return self.experiments.survey

    @cached_property
    def deciding(self) -> list[Subject]:
        return assess.deciding(self._in_order, self.shell)

    @cached_property
    def subjects(self) -> list[Subject]:
        """The deciding ones first."""
        return self.deciding + [s for s in self._in_order if s not in self.deciding]

    @property
    def lead(self) -> Subject:
        """The one that the summary speaks of."""
        return min(self.deciding, key=lambda s: (s.usable is not False, s.usable is True))

    @cached_property
    def _in_order(self) -> list[Subject]:
        return [self._with_kernel_state(subject) for subject in assess.subjects(self.kernel)]

    def _with_kernel_state(self, subject: Subject) -> Subject:
        inside, recheck = self.target.inside, self.recheck
        held = staleness.symptoms(subject, inside, recheck)
        using = (inside and inside["compute"]) or assess.is_held_by_the_kernel(self.kernel)
        # A kernel that is using the GPU may leave a second process no room. That is no fault.
        if using and (meaning := self.meaning_for(subject)) and meaning.lacks_room:
            ours = {symptom for symptom in subject.symptoms if symptom.kind == Kind.SMOKE_TEST}
            subject = replace(subject, symptoms=subject.symptoms - ours)
        if not subject.usable:
            return subject
        if self._asks_for_another_device(subject):
            held.add(Symptom(Kind.WRONG_DEVICE, subject.name))
        from_a_copy = None if subject.is_program else staleness.doubt(recheck)
        unknown = self.doubt or from_a_copy or self._doubt_from_the_last_error(subject)
        return replace(subject, symptoms=frozenset(held), unknown=unknown)

    def _asks_for_another_device(self, subject: Subject) -> bool:
        """A cell failed on "cuda", or they name only that, and no model has got to the GPU."""
        work = self.target.inside["work"] if self.target.inside else None
        if not work or subject.name != "torch" or any(not it["on_cpu"] for it in work["models"]):
            return False
        named, said = work.get("devices", {}), self.last_error and self.last_error.meaning
        has_failed = said and said.code is Code.WRONG_GPU_VENDOR and self.vendor.device != "cuda"
        return bool(has_failed) or ("cuda" in named and self.vendor.device not in named)

    def _doubt_from_the_last_error(self, subject: Subject) -> str | None:
        """For a subject in which no fault was found."""
        error, test = self.last_error, subject.smoke_test
        has_worked = test and test["name"] == subject.name and test["outcome"] == "ok"
        if not (error and error.meaning) or has_worked or self.accounts_for_the_last_error:
            return None
        return f"{error.place} met an error for which no cause was found"

    @cached_property
    def accounts_for_the_last_error(self) -> bool:
        """A fault was found, or it casts no doubt on the GPU, or its library loads by now."""
        error, subjects = self.last_error, assess.subjects(self.kernel)
        if not (error and error.meaning):
            return True
        if any(subject.symptoms for subject in assess.deciding(subjects, self.shell)):
            return True
        tested = any(subject.library(name) for subject in subjects for name in error.libraries)
        return tested or error.meaning.is_programs_own or error.meaning.code is Code.WORK_ON_CPU

    @cached_property
    def symptoms(self) -> frozenset[Symptom]:
        return frozenset().union(*(subject.symptoms for subject in self.subjects))

    @cached_property
    def decisive_symptoms(self) -> frozenset[Symptom]:
        found = frozenset().union(*(subject.symptoms for subject in self.deciding))
        no_driver = Symptom(Kind.LIBRARY, self.vendor.driver) in found
        return found | {assess.NO_GPU_LISTED} if no_driver else found

    @property
    def driver_hung(self) -> bool:
        """In any probe, so that each further one would be stuck in the same module.

        A dead mount or a slow Python is one kernel's trouble, though it is a `driver-hang` too.
        """
        # A kernel that cannot find the driver leaves the hang to its shell, or to an experiment.
        # But once the driver has answered, a run that was cut short only began too late.
        return any(
            failure["kind"] == "hang" and failure["step"]["action"] == Action.CALL_DRIVER
            for side in ([self.kernel] if self.gpu_within_reach else self._sides_here)
            for failure in side["failures"]
        )

    @property
    def needs_explaining(self) -> bool:
        """Something fails, or the masks differ. A CPU build that is a bystander does not count."""
        sides = filter(None, (self.kernel, self.shell))
        names = (*self.vendor.masks, *self.vendor.overrides)
        masks = {tuple(map(side["variables"].get, names)) for side in sides}
        mild = (Kind.CPU_BUILD, Kind.WRONG_VENDOR, Kind.MISSING)
        faulty = self.decisive_symptoms or any(s.kind not in mild for s in self.symptoms)
        return bool(faulty) or len(masks) > 1 or preloads.any_hang(self.lead.failures)

    @property
    def needs_a_witness(self) -> bool:
        """It is broken, and not for want of a grant, which no shell could change."""
        granted = self.target.job_has_gpus is not False
        return bool(self.decisive_symptoms) and granted and not self.driver_hung

    @cached_property
    def gpu_within_reach(self) -> bool:
        """Some process here got a GPU, which clears the hardware, the module and the nodes."""
        return any(subject.gpus for side in self._sides_here for subject in assess.subjects(side))

    @property
    def _sides_here(self) -> list[Side]:
        shell = [self.shell] if self.shell and self.witness and self.witness.live else []
        return [self.kernel, *self.experiments.trials, *shell]

    def meaning_for(self, subject: Subject) -> Meaning | None:
        """Of the error in which its smoke test ended."""
        return self.meanings.get(subject.smoke_test["name"]) if subject.smoke_test else None

    def in_shell(self, subject: Subject) -> Subject | None:
        return assess.subject_named(self.shell, subject.name)

    def cure_for(self, symptoms: frozenset[Symptom]) -> Cure | None:
        cure = self.experiments.cure
        return cure if cure and symptoms & cure.symptoms else None

    def where_it_loads(self, subject: Subject, name: str) -> Subject | None:
        """The subject in a run that did load this library: the cure's, or else any other."""
        cure = self.experiments.cure
        for side in [*([cure.after] if cure else []), *self.experiments.trials, self.shell]:
            there = assess.subject_named(side, subject.name)
            library = there.library(name) if there else None
            if library and not library["problem"]:
                return there
        return None
