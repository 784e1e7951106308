"""`pytest --record`: stores the case behind each report that a passing test got."""

import hashlib
import json
import os
import re
import socket
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

from . import cases, goldens, kernels
from .libraries import CACHE

_PROJECT = Path(__file__).resolve().parents[2]
_MAX_BYTES = 60_000
_MAX_NAME = 80


class Recorder:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        # An open file is inherited by forks, and so reaches into a private machine.
        with tempfile.TemporaryFile("a+") as spool, pytest.MonkeyPatch.context() as patch:
            patch.setattr(kernels, "spool", spool)
            result = yield
            spool.seek(0)
            reports = [json.loads(line) for line in spool]
        store(item.path.stem, item.name, reports, _neutral_names(item.funcargs.get("tmp_path")))
        return result


def store(module, test, reports, names):
    folder, name = goldens.FOLDER / module.removeprefix("test_"), _file_name(test)
    for old in folder.glob(f"{name}*"):
        if re.fullmatch(rf"{name}(-\d+)?\..*", old.name):
            old.unlink()
    for number, live in enumerate(reports, 1):
        text = _renamed(cases.dumps(cases.packed(_trimmed(live["case"]))), names)
        report = goldens.replay(cases.from_json(cases.expanded(json.loads(text))))
        if (report["verdict"], kernels.codes(report)) != (live["verdict"], kernels.codes(live)):
            warnings.warn(f"Check {number} is not recorded: its replay differs.", stacklevel=1)
            continue
        known = {path.read_text("utf-8") for path in folder.glob("*.txt")}
        if len(text) <= _MAX_BYTES and goldens.as_text(report) not in known:
            path = folder / ((name if number == 1 else f"{name}-{number}") + goldens.SUFFIX)
            folder.mkdir(parents=True, exist_ok=True)
            goldens.write({path: text} | goldens.of_case(path, report))


def _file_name(test):
    """It has no hyphen, which sets off the number of a later check."""
    function, _, parameters = test.removeprefix("test_").partition("[")
    if not parameters:
        return function
    words = re.sub(r"[^a-z0-9]+", "_", parameters.lower()).strip("_")
    digest = hashlib.sha256(test.encode()).hexdigest()[:4]  # what is cut may be all that differs
    return f"{function[: _MAX_NAME - 30].rstrip('_')}__{words[:24].rstrip('_')}_{digest}"


def _trimmed(case):
    """Without pytest and what started it, and without the modules of Python and Jupyter."""
    target = case["target"]
    ours = Path("/proc/self/cmdline").read_text().rstrip("\0").split("\0")
    for index, process in enumerate(target.get("ancestors", [])):
        if process["argv"] == ours:
            del target["ancestors"][index:]
            break
        if process["argv"][1:2] == [kernels.TAP]:
            process["argv"][1:2] = kernels.DOCTOR
    if mapped := target.get("mapped"):
        target["mapped"] = [p for p in mapped if not p.startswith((sys.prefix, sys.base_prefix))]
    if inside := target.get("inside"):
        known = {framework["name"] for framework in case["kernel"]["frameworks"]}
        inside["modules"] = {k: v for k, v in inside["modules"].items() if k in known}
    return case


def _neutral_names(tmp_path):
    release = os.uname().release
    names = {
        sys.base_prefix: "/opt/python",
        sys.prefix: "/opt/venv",
        str(_PROJECT): "/opt/project",
        str(CACHE): "/opt/cache",
        str(Path.home() / ".pyenv/versions"): "/opt/pythons",
        str(Path.home()): "/home/tester",
        release: release.partition("-")[0] + "-generic",
        socket.gethostname(): "testhost",
        "pytest": "python3",  # as the holder of a GPU
    }
    own = {str(tmp_path): "/tmp/test", str(tmp_path.parent): "/tmp/fixtures"} if tmp_path else {}
    return names | own


def _renamed(text, names):
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?:(?=/)|(?<![\w./-]))(?:{either})(?!\w)", lambda match: names[match[0]], text)
