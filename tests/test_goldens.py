"""Stored cases and logs give exactly the reports that are kept beside them.

After an intended change: `pytest --update-goldens tests/test_goldens.py`, and read the diff.
To store the cases of a test file afresh: `pytest --record -m "not wheels" FILE`.
"""

import json
import re

import pytest
from support import cases, goldens
from support.kernels import codes, sound
from support.logs import SAMPLES
from support.packages import PROJECT

from jupyter_gpu_doctor.rules import all_rules

CASES = sorted(goldens.FOLDER.glob(f"*/*{goldens.SUFFIX}"))


def short(path):
    return f"{path.parent.name}/{path.name.removesuffix(goldens.SUFFIX)}"


@pytest.fixture
def compare(request):
    def with_stored(files):
        if request.config.getoption("update_goldens"):
            goldens.write(files)
        for path, text in files.items():
            assert text == path.read_bytes().decode(), path

    return with_stored


@pytest.mark.parametrize("path", CASES, ids=short)
def test_a_case_gives_its_golden_reports(path, compare):
    compare(goldens.of_case(path, sound(goldens.replay(cases.load(path)))))


@pytest.mark.parametrize("path", SAMPLES, ids=short)
def test_a_log_gives_its_golden_report(path, compare):
    compare(goldens.of_log(path))


def test_the_walk_through_shows_a_real_report(compare):
    name = "any_package/its_library_is_on_the_shells_path_alone_and_fix_cures_it"
    report = goldens.as_text(goldens.replay(cases.load(goldens.FOLDER / (name + goldens.SUFFIX))))
    page = PROJECT / "docs/walkthrough.md"
    before, _, after = re.split(r"(?s)(?<=```text\n)(.*?)(?=```)", page.read_text("utf-8"))
    compare({page: before + report + after})
    for label in re.findall(r"(?m)^  (\w+:|-->)", report):
        assert f"`{label}`" in after, "The page does not explain this part of the report."


def test_every_code_of_a_rule_is_in_some_golden():
    reports = set(goldens.FOLDER.glob("*/*.json")) - set(CASES)
    seen = {code for path in reports for code in codes(json.loads(path.read_bytes()))}
    assert {rule.code for rule in all_rules("nvidia")} - seen == set()
