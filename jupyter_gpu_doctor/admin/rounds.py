"""Checks several kernels of one user, with as few probes and logins as will do."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from .. import DoctorError
from ..check import pipeline, reporting
from ..host import kernelspecs, processes, targets, trust
from ..host.children import Children
from ..host.login import SharedLogin
from ..model import site
from ..model.case import Case
from ..model.options import Options
from ..model.redaction import home_shortener
from ..model.report import Report, redacted
from ..model.target import Target
from ..probe.runtime.ownership import own_uid, user_name
from . import activity, cpu_only, holders, likeness, unchecked

AFTER_A_HANG = "the driver hung for an earlier kernel, so no more were probed"
HUNG_FOR = (
    "The driver hung in a check for {}. "
    "If the driver is only slow to wake, give each check more seconds with --timeout."
)


class _Alike(Exception):
    def __init__(self, case: Case) -> None:
        self.case = case


class _LeftOut(Exception):
    pass


@dataclass
class Round:
    options: Options
    log_in: SharedLogin = field(default_factory=SharedLogin)
    kernelspecs: Sequence[str] = ()  # the only ones whose running kernels are checked
    hung: bool = False
    driver_answered: bool = False
    _cases: dict[Hashable, list[Case]] = field(default_factory=dict)
    _sides: likeness.SharedSides = field(default_factory=likeness.SharedSides)
    _servers: activity.Servers = field(default_factory=activity.Servers)

    def running(self, pid: int, for_its_owner: bool = False) -> Report | None:
        """None for a kernel that has ended, or is not among those that were asked for."""
        seen: list[tuple[Target, list[Case]]] = []

        @contextmanager
        def opened(options: Options, children: Children) -> Iterator[Target]:
            with targets.opened(options, children) as target:
                target = replace(target, spec=target.spec or self._servers.kernelspec(target))
                name = target.spec.name.lower() if target.spec else None
                if self.kernelspecs and name not in self.kernelspecs:
                    raise _LeftOut
                # The kernel that we run in is seen from inside, and so is like no other.
                shares = not (target.inside or target.obstacle)
                alike = self._cases.setdefault(likeness.of_kernel(target), []) if shares else []
                seen.append((target, alike))
                for case in alike:
                    # Like kernels differ in what they hold, so that one may keep the other out.
                    twin = holders.for_a_twin(case, target, user_name(own_uid()))
                    if twin.symptoms == case.symptoms:
                        raise _Alike(twin)
                yield replace(target, obstacle=AFTER_A_HANG) if self.hung else target

        try:
            found, case, _ = self._check(replace(self.options, pid=pid), opened)
        except _Alike as alike:
            found, case = reporting.concluded(alike.case).report, None
        except _LeftOut:
            return None
        except Exception as error:  # one odd kernel must not cost the admin the others
            return unchecked(f"kernel {pid}", _clause(error), pid) if processes.read(pid) else None
        for target, cases in seen:
            cases += [case] if case else []
            found["target"]["idle_seconds"] = self._servers.idle_seconds(target)
            if for_its_owner:
                names = self._servers.notebooks(target)
                found["target"]["notebooks"] = redacted(names, target.home, target.secrets)
        return found if found["verdict"] == "ok" or processes.read(pid) else None

    def installed(self, name: str, file: str) -> Report:
        from .delegated import Delegated  # a user's worker has no use for it

        noun, settings = f"the kernel '{name}'", self.options.settings
        is_cpu_only = site.is_cpu_only(settings, name)
        with suppress(DoctorError):  # the check says what is wrong with it
            is_cpu_only = is_cpu_only or site.keeps_to_the_cpu(settings, kernelspecs.read(file))
        if is_cpu_only:
            return cpu_only(name)
        if self.hung:
            return unchecked(noun, AFTER_A_HANG)
        options = replace(self.options, kernel=name)
        try:
            if trust.is_root() and (delegate := Delegated.where_needed(options)):
                found = delegate.check(lambda text: None)
                self.hung = bool(found["driver_hung"])
                return found
            return self._check(options, targets.opened).report
        except Exception as error:
            return unchecked(noun, _clause(error))

    def _check(self, options: Options, opener: targets.Opener) -> reporting.Diagnosis:
        found = pipeline.run_check(
            options, opener=opener, shared_login=self.log_in, sharing=self._sides
        )
        if found.case:
            self.hung |= bool(found.report["driver_hung"])
            self.driver_answered |= found.case.gpu_within_reach and not self.hung
        return found


def _clause(error: Exception) -> str:
    if not isinstance(error, DoctorError):
        return f"the check failed ({type(error).__name__})"
    text = home_shortener(os.path.expanduser("~"))(str(error))
    return text[:1].lower() + text[1:]
