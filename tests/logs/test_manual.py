import pytest
from support.packages import PROJECT

from jupyter_gpu_doctor import DoctorError
from jupyter_gpu_doctor.logs import manual
from jupyter_gpu_doctor.rules import all_rules


def test_every_rule_has_a_page_with_a_meaning_and_more():
    for code in [*(rule.code for rule in all_rules("nvidia")), "harmless"]:
        name, meaning, *rest = manual.page(code).split("\n\n")
        assert (name, meaning[-1]) == (code, ".")
        assert rest, code


def test_codes_are_in_the_order_of_their_rank():
    codes = manual.codes()
    assert (codes[0], codes[-2:]) == ("native-crash", ["harmless", "unexplained"])


@pytest.mark.parametrize(
    ("word", "words"),
    [("driver-stb", "driver-stub"), ("shadow", "library-shadowed"), ("zzz", "lists the codes")],
)
def test_an_unknown_code_gets_the_near_ones(word, words):
    with pytest.raises(DoctorError, match=words):
        manual.page(word)


def test_the_page_under_docs_is_current():
    page = PROJECT / "docs" / "findings.md"
    assert page.read_text("utf-8") == manual.as_markdown(), "Run scripts/write_findings_page.py."
