"""Checks several kernels of one user, with as few probes and logins as will do."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from .. import DoctorError
from ..check import pipeline, reporting
from ..host import confinement, kernelspecs, processes, targets, trust
from ..host.children import Children
from ..host.login import SharedLogin
from ..model import site, variables
from ..model.case import Case
from ..model.options import Options
from ..model.redaction import home_shortener
from ..model.report import Report, redacted
from ..model.target import Target
from ..probe import vendors
from ..probe.packages import ON_DEMAND, PACKAGES
from ..probe.runtime.ownership import own_uid, user_name
from . import activity, cpu_only, holders, unchecked

AFTER_A_HANG = "the driver hung for an earlier kernel, so no more were probed"
HUNG_FOR = (
    "The driver hung in a check for {}. "
    "If the driver is only slow to wake, give each check more seconds with --timeout."
)
# They differ from kernel to kernel of one server, and no loader or framework reads them.
_INCIDENTAL = ("JPY_", "KERNEL_ID", "PWD", "OLDPWD", "SHLVL")
_LISTS_OF_FILES = (variables.LIBRARY_PATH, variables.PRELOAD, "PYTHONPATH")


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
                alike = self._cases.setdefault(_likeness(target), []) if shares else []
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
        found = pipeline.run_check(options, opener=opener, shared_login=self.log_in)
        if found.case:
            self.hung |= bool(found.report["driver_hung"])
            self.driver_answered |= found.case.gpu_within_reach and not self.hung
        return found


def _clause(error: Exception) -> str:
    if not isinstance(error, DoctorError):
        return f"the check failed ({type(error).__name__})"
    text = home_shortener(os.path.expanduser("~"))(str(error))
    return text[:1].lower() + text[1:]


def _likeness(target: Target) -> Hashable:
    """All that the probe and the experiments are given."""
    env = {name: v for name, v in target.exec_env.items() if not name.startswith(_INCIDENTAL)}
    entries = [it for name in _LISTS_OF_FILES for it in variables.entries(name, env.get(name))]
    marks = [f"/{folder}/" for framework in PACKAGES for folder in framework.native_folders]
    marks += [f"-packages/{name}/" for name in ON_DEMAND]
    pid = target.pid or 0
    return (
        *target.python,
        target.spec and target.spec.file,
        target.unit,
        frozenset(env.items()),
        None if all(map(os.path.isabs, entries)) else target.cwd,
        frozenset(filter(vendors.is_gpu_library, target.mapped)),
        frozenset((m, p.rpartition(m)[0]) for p in target.mapped for m in marks if m in p),
        frozenset(path for path in processes.open_files(pid) if path.startswith("/dev/nvidia")),
        confinement.of_process(pid),
    )
