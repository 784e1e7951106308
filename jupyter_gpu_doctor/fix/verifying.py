"""Starts a fresh kernel from a kernelspec, and asks the real framework there for its GPUs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .. import DoctorError
from ..check import pipeline
from ..host import kernelspecs
from ..model.assess import Subject
from ..model.case import Case
from ..model.options import Options
from ..model.text import count
from ..probe.packages import PACKAGES
from .planning import server_python

_SECONDS = 240.0  # a framework's first import from a network disk is slow


class Verification(NamedTuple):
    works: bool
    text: str


def counting_code(subject: Subject) -> str | None:
    """Python that leaves the framework's own number of GPUs in `gpus`."""
    known = PACKAGES
    return next((item.counting for item in known if item.name == subject.name), None)


def fresh_kernel(
    file: str, case: Case, subjects: Sequence[Subject], options: Options
) -> Verification:
    from ..host import kernel_launch  # it needs jupyter_client, which only showing a fix does not

    target, seconds = case.target, options.timeout or _SECONDS
    said = []
    try:
        spec, env = kernelspecs.read(file), target.inherited_env
        with kernel_launch.started(spec, env, server_python(target), seconds, target.cwd) as kernel:
            askable = [s for s in subjects if kernel.speaks_python and counting_code(s)]
            if len(askable) < len(subjects) and kernel.pid:
                outside = replace(
                    options, pid=kernel.pid, kernel=None, python=None, as_service=False
                )
                check = pipeline.run_check(replace(outside, shell=False, setup=None, against=None))
                if check.report["verdict"] != "ok":
                    return Verification(
                        False,
                        (check.findings[0].title if check.findings else check.report["summary"]),
                    )
                said.append(f"the driver lists {count(len(check.report['kernel']['gpus']), 'GPU')}")
            for subject in askable:
                code = counting_code(subject) or ""
                gpus = kernel.talk.evaluate(code, "gpus", seconds, case.all_secrets)
                # With no version: the fix may have uncovered another installation.
                title = subject.framework["title"] if subject.framework else subject.title
                if not gpus:
                    return Verification(False, f"{title} finds no GPU")
                said.append(f"{title} finds {count(gpus, 'GPU')}")
    except DoctorError as error:
        return Verification(False, str(error).rstrip("."))
    return Verification(bool(said), ", and ".join(said) or "it could not be asked")
