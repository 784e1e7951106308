"""Browsers, and the servers that they are pointed at."""

import shutil
from contextlib import ExitStack

import pytest
from support import browser as browsers
from support.account import Sandbox


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as started:
        yield started


@pytest.fixture
def start(browser, lost):
    """Opens a notebook whose kernel lacks the driver's folder, on a server of the test's own."""
    with ExitStack() as stack:

        def opened(*cells, flags=(), **options):
            browsers.write_notebook(lost.home / "train.ipynb", "ml", *cells or ["1"])
            ui = stack.enter_context(browsers.front_end(browser, lost.env, *flags, **options))
            ui.open("train.ipynb")
            return ui

        yield opened


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    account = Sandbox(tmp_path_factory.mktemp("shared"))
    account.bashrc(f"export LD_LIBRARY_PATH={account.driver}")
    with browsers.front_end_server(account.env) as server:
        yield account, server


@pytest.fixture
def account(box, shared_server):  # box skips the test beside a real driver
    """The shared server's, with the kernels ML, which lacks the driver's folder, and Good."""
    account, server = shared_server
    bashrc = (account.home / ".bashrc").read_text()
    account.kernelspec({"LD_LIBRARY_PATH": account.driver}, display_name="Good")
    account.spec.parent.rename(account.spec.parents[1] / "good")
    account.kernelspec()
    yield account
    for kernel in server.request("GET", "api/kernels"):
        server.request("DELETE", f"api/kernels/{kernel['id']}")
    (account.home / ".bashrc").write_text(bashrc)
    account.hardware()
    (account.home / "go").unlink(missing_ok=True)
    for folder in (".local/share/jupyter/kernels", ".local/state", ".jupyter/lab/workspaces"):
        shutil.rmtree(account.home / folder, ignore_errors=True)


@pytest.fixture
def visit(browser, shared_server, account):
    """Opens a notebook on the shared server, which saves starting one."""
    with browsers.blank_page(browser, shared_server[1]) as ui:

        def opened(kernel, *cells):
            browsers.write_notebook(account.home / "train.ipynb", kernel, *cells or ["1"])
            ui.open("train.ipynb")
            return ui

        yield opened
