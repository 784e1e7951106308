import runpy

import pytest
from support.packages import PROJECT

from jupyter_gpu_doctor import DoctorError
from jupyter_gpu_doctor.logs.explain import explain
from jupyter_gpu_doctor.model.codes import Code


def test_every_code_has_a_page_with_a_meaning_and_more():
    for code in Code:
        name, meaning, *rest = explain(code.value, False).split("\n\n")
        assert (name, meaning[-1]) == (code, ".")
        assert rest, code


@pytest.mark.parametrize(
    ("word", "words"),
    [("driver-stb", "driver-stub"), ("shadow", "library-shadowed"), ("zzz", "lists the codes")],
)
def test_an_unknown_code_gets_the_near_ones(word, words):
    with pytest.raises(DoctorError, match=words):
        explain(word, False)


def test_the_page_under_docs_is_current():
    script = runpy.run_path(PROJECT / "scripts" / "write_findings_page.py")
    page = (PROJECT / "docs" / "findings.md").read_text("utf-8")
    assert page == script["as_markdown"](), "Run scripts/write_findings_page.py."
