"""The host apart from any kernel: who holds its GPUs, and with --host whether its driver works."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..check import pipeline
from ..check.observe import Observer
from ..host import processes, trust
from ..host.children import OWN_PYTHON, Children
from ..host.deadline import Overdue
from ..host.login import SharedLogin
from ..model import assess, variables
from ..model.codes import Code
from ..model.facts import Gpu, Side
from ..model.options import NO_FRAMEWORK, Options, SiteSettings
from ..model.report import FindingJson, Report, redacted
from ..model.target import SCHEDULERS, Target
from . import Sweep

NOUN = "this host"
_OFF_THE_PATH = (Code.LIBRARY_NOT_ON_PATH, Code.LIBRARY_MISSING)


@contextmanager
def _opened(options: Options, children: Children) -> Iterator[Target]:
    """In this command's environment. A mask there is the admin's own, unless it is a job's."""
    env = dict(os.environ)
    if env.keys().isdisjoint(SCHEDULERS):
        env = {name: value for name, value in env.items() if name not in variables.MASKS}
    cwd = trust.working_directory(ours=True)
    yield Target("python", NOUN, OWN_PYTHON, env, cwd, container=processes.container(env))


def look(sweep: Sweep, options: Options, judge: bool) -> None:
    """After the kernels' checks: root's use of the driver may create nodes that they lacked."""
    trees = SiteSettings(trusted=sweep.settings.get("trusted", []))  # the sweep adds the words
    bare = Options(framework=NO_FRAMEWORK, shell=False, timeout=options.timeout, site=trees)
    if judge:
        found, case, _ = pipeline.run_check(bare, opener=_opened, shared_login=SharedLogin())
        if case:  # where the driver is off the path, only the experiment has seen the GPUs
            cure = case.experiments.cure
            sweep.gpus = _listed(case.kernel) or (_listed(cure.after) if cure else [])
        sweep.host_check = _as_the_hosts(found, sweep, bool(case and case.vendor.driver_versions))
    else:
        sweep.gpus = _gpus(bare, sweep)
    kernels = {found["target"]["pid"] for found in sweep.reports}
    for pid in {it["pid"] for gpu in sweep.gpus if "usage" in gpu for it in gpu["usage"]["others"]}:
        if kernel := next((it for it in processes.lineage(pid) if it in kernels), None):
            sweep.kernel_behind[pid] = kernel


def _listed(side: Side) -> list[Gpu]:
    return redacted(assess.gpus_of(side["monitor"]), "", variables.secrets(os.environ))


def _gpus(options: Options, sweep: Sweep) -> list[Gpu]:
    children = Children(options.seconds)

    def work() -> list[Gpu]:
        with _opened(options, children) as target:
            observer = Observer(children, target, options)
            observer.wanted["holders"] = True
            side = observer.kernel()
        if any(failure["kind"] == "hang" for failure in side["failures"]):
            sweep.limits.append("The driver did not say in time who holds the GPUs.")
        return _listed(side)

    with suppress(Overdue, OSError):
        return children.supervise(work)
    return []


def _as_the_hosts(found: Report, sweep: Sweep, builds_bring_it: bool) -> Report:
    """A GPU in use is no fault of the host's, nor is a driver that each kernel has to be led to.

    Nor is the lack of a driver's library that each build of a framework brings along, as AMD's is.
    """
    is_barred = any(gpu["usage"]["mode"] == "prohibited" for gpu in sweep.gpus if "usage" in gpu)
    some_got_one = any(it["kernel"] and it["kernel"]["gpus"] for it in sweep.reports)
    need_not_load = some_got_one or (builds_bring_it and bool(sweep.gpus))

    def is_no_fault(finding: FindingJson) -> bool:
        if finding["code"] == Code.GPU_BUSY:
            return not is_barred
        return finding["code"] in _OFF_THE_PATH and (finding["proven"] or need_not_load)

    found["findings"] = [finding for finding in found["findings"] if not is_no_fault(finding)]
    if found["verdict"] == "broken" and all(it["severity"] != "error" for it in found["findings"]):
        found["verdict"], found["ruled_out"] = "ok", []
    if found["verdict"] == "ok":
        only_listed = builds_bring_it and not (found["kernel"] and found["kernel"]["gpus"])
        found["summary"] = f"This host's driver {'lists its GPUs' if only_listed else 'works'}."
    return found
