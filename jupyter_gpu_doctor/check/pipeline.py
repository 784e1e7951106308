"""One check, from the first look to the report."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import DoctorError
from ..host import site_settings, targets
from ..host.children import Children, memory_file
from ..host.deadline import Overdue
from ..host.login import LogIn, Login
from ..model.options import Options
from ..model.target import Target
from . import intent, observe
from .observe import Observer

if TYPE_CHECKING:
    from ..model.case import Case
    from .reporting import Diagnosis


def run_check(
    options: Options,
    progress: Callable[[str], None] = lambda text: None,
    opener: targets.Opener = targets.opened,
    shared_login: LogIn | None = None,
    sharing: "observe.Sharing | None" = None,
) -> "Diagnosis":
    """Observe, assess, experiment, trace and conclude."""
    children, against = Children(options.seconds), options.against
    target: Target | None = None
    found: list[tuple[Case, Login | None]] = []

    def is_left_alone(target: Target) -> bool:
        if shared_login is None:
            return False
        from ..model import site

        return site.keeps_to_the_cpu(options.settings, target.spec)

    def investigate() -> None:
        nonlocal target, options
        if options.site is None:
            options = replace(options, site=site_settings.read(children))
        saved = None
        if against is not None:
            from ..host import snapshot

            saved = snapshot.load_in_time(children, against)
        with opener(options, children) as target, memory_file() as load_cache:
            children.answers(target.home)
            if target.obstacle or is_left_alone(target):
                return

            if shared_login:
                target = intent.for_a_sweep(target)

            # 1. Observe the kernel, the login shell and the server.
            observer = Observer(children, target, options, load_cache, None, bool(shared_login))
            observer.sharing = sharing
            runs = observe.start(observer, kernel_only=shared_login is not None)
            from ..host import trace  # all but this step is imported while its probes run
            from . import evidence, interpreters, reporting  # noqa: F401

            case, session = evidence.case_from(observer, runs, saved, shared_login)
            observer, case, session = evidence.for_its_maker(
                observer, case, session, saved, shared_login
            )
            # 2. Assess what works on each side. A healthy kernel needs nothing more.
            if case.needs_explaining:
                tracing = children.meanwhile(trace.all_settings, children, case, session)
                # 3. Experiment, for the smallest change that cures it.
                case = interpreters.with_results(observer, case, session, shared_login is None)
                # 4. Trace the lines that set the variables, which has gone on meanwhile.
                case = evidence.with_origins(children, case, tracing)
            found.append((replace(case, recheck=evidence.recheck(case, children)), session))

    failure = None
    try:
        children.supervise(investigate)
    except (Overdue, OSError) as error:
        failure = error
    from . import evidence, reporting, verdict

    if target and is_left_alone(target):
        return reporting.Diagnosis(reporting.left_alone(target))
    if target and target.obstacle:
        return reporting.Diagnosis(reporting.not_checked(target, target.obstacle, options.settings))
    if failure and not found:  # or else only the tidying up went wrong
        noun = target.noun if target else "the kernel"
        return reporting.Diagnosis(reporting.given_up(noun, options, failure, children))
    case, session = found[0]
    case = replace(case, stuck=sorted(set(children.stuck)))
    if options.deep:
        case = evidence.with_smoke_tests(case, session, progress)
    # 5. Conclude: the rules name the cause.
    return reporting.concluded(replace(case, unchecked=verdict.gaps_of(children, case.target)))


def take_snapshot(options: Options, opener: targets.Opener = targets.opened) -> str:
    from ..host import snapshot
    from ..model import assess

    children = Children(options.seconds)

    def work() -> str:
        with opener(options, children) as target:
            if target.obstacle:
                raise DoctorError(f"No snapshot of {target.noun} can be taken: {target.obstacle}.")
            side = observe.of_kernel(observer := Observer(children, target, options))
            if vendor := assess.vendor_to_try(side):
                side = observe.of_kernel(observer.for_vendor(vendor))
        return snapshot.dumps(side, target.home, target.secrets)

    try:
        return children.supervise(work)
    except (Overdue, OSError) as error:
        from .verdict import reason

        raise DoctorError(f"No snapshot can be taken: {reason(error, children)}.") from None
