"""Every view of one real report, whose paths try to be markup."""

import json
from html.parser import HTMLParser

import mistune
import pytest
from support.account import SECRET
from support.libraries import write

from jupyter_gpu_doctor.model import redaction
from jupyter_gpu_doctor.render import html, markdown, terminal

pytestmark = pytest.mark.interpreter

HOSTILE = "<img src=x onerror=alert(1)>*b*|`$x$`[l](u)\x1b[31m"
AS_SHOWN = HOSTILE.replace("\x1b", "\\x1b")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(box):
    write(box.home / "folder", str(box.driver.rename(box.home / HOSTILE)))
    box.bashrc(f'export LD_LIBRARY_PATH="$(cat ~/folder):/mnt/{SECRET}" CUDA_HOME=s3://me:pw@host')
    return box.check()


def test_the_contracts_fields(report):
    assert report["schema"] == 1
    assert report.keys() >= {"verdict", "summary", "partial", "kernel", "shell", "findings"}
    assert report["kernel"].keys() >= {"gpus", "frameworks"}
    finding = report["findings"][0]
    assert finding.keys() >= {"code", "severity", "title", "evidence", "origin", "proven", "fix"}
    assert finding["fix"].keys() >= {"text", "commands", "automatic"}


def test_no_secret_and_no_home_folder(report, box):
    assert not [part for part in (SECRET, "me:pw", str(box.home)) if part in json.dumps(report)]


def test_the_terminal_gets_no_escape_codes_and_the_verdict_first(report):
    shown = terminal.render(report, verbose=True, width=300)
    assert shown.startswith("✗ ")
    assert "\x1b" not in shown
    assert f"≠ ~/{AS_SHOWN}" in shown
    assert "Loader search order" not in terminal.render(report)


def test_html_has_no_script_and_marks_differences_in_text(report):
    page = Page(html.render(report))
    assert not page.tags & {"img", "script", "style", "a"}
    assert AS_SHOWN in page.text
    assert "≠" in page.text
    assert "details" in page.tags


def test_markdown_keeps_text_as_text(report):
    page = Page(mistune.create_markdown(escape=False, plugins=["table"])(markdown.render(report)))
    assert not page.tags & {"img", "em", "a"}
    assert "table" in page.tags
    assert AS_SHOWN in page.text


def test_a_healthy_machine_gets_one_line(box):
    box.path_for_both(box.driver)
    assert terminal.render(box.check()).count("\n") == 0


def test_an_ascii_terminal_is_no_crash(box):
    box.login_env |= {"PYTHONIOENCODING": "ascii", "LD_LIBRARY_PATH": str(box.driver)}
    done = box.doctor("--python", box.python, "-v", "--timeout=120")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("given", "shown"),
    [("/home/al/x:/home/al", "~/x:~"), ("/home/alice /mnt/home/al /home/al.old", None)],
)
def test_only_the_home_itself_becomes_a_tilde(given, shown):
    assert redaction.redactor("/home/al", [])(given) == (shown or given)
