"""The manual's links lead somewhere, and it names the whole public surface."""

import re
from typing import get_type_hints

import pytest
from support.packages import PROJECT

from jupyter_gpu_doctor.commands import arguments
from jupyter_gpu_doctor.model import report

PAGES = {
    page: page.read_text("utf-8") for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
}
MANUAL = "\n".join(PAGES.values())


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", PAGES[page])


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in links(page):
            assert target.exists(), page.name
            assert not anchor or anchor in anchors(target), page.name


def test_the_readme_leads_to_every_page():
    readme = PROJECT / "README.md"
    assert PAGES.keys() - {target for target, _ in links(readme)} == {readme}


def test_the_source_cites_only_pages_that_exist():
    patterns = ["*.py", "jupyter_gpu_doctor/**/*.py", "labextension/src/**/*.ts*"]
    source = "".join(path.read_text("utf-8") for it in patterns for path in PROJECT.glob(it))
    cited = {PROJECT / name for name in re.findall(r"docs/[\w-]+\.md", source)}
    assert cited and cited <= PAGES.keys()


@pytest.mark.parametrize("command", ["check", "fix", "undo", "kernels", "hub"])
def test_every_option_is_documented(command, capsys):
    with pytest.raises(arguments.Finished):
        arguments.parse([command, "--help"], "gpudoctor")
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert options - set(re.findall(r"--[a-z-]+", MANUAL)) == set()


def test_every_field_of_the_json_is_documented():
    shapes = [report.Report, *(it for name, it in vars(report).items() if name.endswith("Json"))]
    fields = {name for shape in shapes if isinstance(shape, type) for name in get_type_hints(shape)}
    assert fields - set(re.findall(r"`(\w+)`", PAGES[PROJECT / "docs/commands.md"])) == set()
