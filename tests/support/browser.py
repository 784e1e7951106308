"""A real JupyterLab or Notebook in Chromium, for the tests and for scripts/screenshot.py."""

import json
import re
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat

from .server import TOKEN, serving

PATIENCE_MS = 120_000  # only a failure waits this long
WAIT_FOR_GO = (
    "import os, time\nprint('working', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.1)"
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
OFFLINE = [
    "--no-browser",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


@contextmanager
def chromium():
    from playwright import sync_api  # not in the `test` extra, with which this is collected too

    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    sync_api.expect.set_options(timeout=PATIENCE_MS)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def expect(locator):
    from playwright import sync_api

    return sync_api.expect(locator)


def write_notebook(path, kernel, *cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel, "language": "python"}
    nbformat.write(notebook, path)


def _write_settings(home, theme):
    for name, values in {
        "apputils-extension/themes": {"theme": theme},
        "apputils-extension/notification": {"fetchNews": "false"},
        "docmanager-extension/plugin": {"autosave": False},
    }.items():
        file = home / f".jupyter/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))


def front_end_server(env, *flags, app="jupyterlab", theme="JupyterLab Light"):
    _write_settings(Path(env["HOME"]), theme)
    return serving(app, env, [*flags, *OFFLINE])


@contextmanager
def blank_page(browser, server, app="jupyterlab", size=(1280, 900)):
    viewport = dict(zip(("width", "height"), size, strict=True))
    clipboard = ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport=viewport, permissions=clipboard) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: print(error.stack))
        yield FrontEnd(page, server, "lab/tree" if app == "jupyterlab" else "notebooks")


@contextmanager
def front_end(browser, env, *flags, app="jupyterlab", theme="JupyterLab Light", size=(1280, 900)):
    """A server with the environment `env`, and a blank page for it."""
    with (
        front_end_server(env, *flags, app=app, theme=theme) as server,
        blank_page(browser, server, app, size) as ui,
    ):
        yield ui


class AnyBrowser:
    """The steps that need only `goto`, `evaluate`, `click` and `pause` of a browser."""

    def __init__(self, server, route="lab/tree"):
        self.server, self._route = server, route

    def open(self, path):
        self.goto(f"{self.server.url}{self._route}/{path}?token={TOKEN}")
        self.wait_until_idle()
        self.wait_until(lambda: not self.texts("#jupyterlab-splash"))

    def wait_until(self, holds):
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while not holds():
            assert time.monotonic() < deadline, "waited in vain"
            self.pause()

    def wait_until_idle(self):
        """The page's own indicator says idle before there is a kernel, so ask the server too."""
        self.wait_until(
            lambda: any(
                session["kernel"]["connections"] and session["kernel"]["execution_state"] == "idle"
                # api/kernels can fail while a kernel is starting.
                for session in self.server.request("GET", "api/sessions")
            )
        )
        self.wait_until(lambda: {*self.texts(".jp-Toolbar-kernelName")} - {"No Kernel"})
        self.see(".jp-Notebook-ExecutionIndicator[data-status=idle]")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map(element => element.textContent)")

    def see(self, selector, text=""):
        self.wait_until(lambda: any(text in it for it in self.texts(selector)))

    def press(self, label):
        self.click(f"//button[normalize-space()='{label}' and not(@aria-disabled='true')]")

    def run_all_cells(self):
        self.click("//*[@role='menubar']//div[text()='Run']")
        self.click("//li[not(@aria-disabled='true')]/div[text()='Run All Cells']")

    def sessions(self):
        return {it["path"]: it for it in self.server.request("GET", "api/sessions")}

    def kernel(self, path="train.ipynb"):
        """The server's word on a notebook's kernel."""
        return self.sessions()[path]["kernel"]

    def start_session(self, path, **kernel):
        """As if the notebook had been opened, and its tab closed."""
        session = {"path": path, "name": path, "type": "notebook", "kernel": kernel}
        return self.server.request("POST", "api/sessions", session)["kernel"]["id"]


class FrontEnd(AnyBrowser):
    def __init__(self, page, server, route):
        super().__init__(server, route)
        self.page, self.goto, self.evaluate = page, page.goto, page.evaluate
        self.panel = page.get_by_role("region", name="GPU Doctor")
        self.dialog = page.locator(".jp-Dialog")
        self.status = page.locator(".jp-GpuDoctor-status")
        self.offer = page.get_by_role("button", name="Diagnose", exact=True)
        self.notebook = page.locator(".jp-NotebookPanel:has(.jp-Cell:visible)")
        self.requests = []  # to the doctor's routes
        page.on("request", lambda sent: "/gpudoctor/" in sent.url and self.requests.append(sent))

    def click(self, xpath):
        self.page.locator(f"xpath={xpath}").click()

    def pause(self):
        self.page.wait_for_timeout(100)  # which also lets Playwright deliver its events

    def menu(self, top, *items):
        self.page.get_by_role("menubar").get_by_text(top, exact=True).click()
        for item in items:
            self.page.locator(".lm-Menu").last.get_by_text(item, exact=True).click()

    def palette(self, label):
        """By keyboard alone."""
        self.page.keyboard.press("Control+Shift+C")
        self.page.locator(".lm-CommandPalette-input:visible").fill(label)
        expect(self.page.locator(".lm-CommandPalette-item.lm-mod-active")).to_contain_text(label)
        self.page.keyboard.press("Enter")

    def toggle_panel(self):
        self.page.locator(".lm-TabBar-tab[data-id=jupyter-gpu-doctor]").click()

    def resize_panel(self, width):
        box = self.panel.bounding_box()
        self.page.mouse.move(box["x"] - 1, 400)
        self.page.mouse.down()
        self.page.mouse.move(box["x"] - 1 + box["width"] - width, 400, steps=3)
        self.page.mouse.up()

    def hide_files(self):
        if self.page.locator("#filebrowser").is_visible():
            self.page.locator(".lm-TabBar-tab[data-id=filebrowser]").click()

    def wait_for_state(self, state):
        expect(self.panel.locator("[data-state]")).to_have_attribute("data-state", state)

    def diagnose(self, state="broken"):
        self.toggle_panel()
        self.wait_for_state(state)
        return self

    def fix(self):
        self.button("Fix").click()
        self.answer("Fix and start a new kernel")
        self.wait_for_state("ok")

    def choose_kernel(self, label):
        self.dialog.locator("select").select_option(label=label)
        self.answer("Select")

    def change_kernel(self, label):
        self.menu("Kernel", "Change Kernel…")
        self.choose_kernel(label)

    def restart_kernel(self):
        self.menu("Kernel", "Restart Kernel…")
        with self.page.expect_response("**/restart?*"):
            self.answer("Confirm Kernel Restart")

    def row(self, title):
        """In the list of running kernels."""
        return self.panel.locator(".jp-GpuDoctor-kernels li").filter(has_text=title)

    def go_to(self, title):
        """By the list of running kernels. A step taken at once would act on the old tab."""
        self.button(title).click()
        expect(self.page.locator(".lm-TabBar-tab.jp-mod-current")).to_have_text(title)
        expect(self.panel.locator(".jp-GpuDoctor-subject")).to_contain_text(title)

    def button(self, label):
        return self.panel.get_by_role("button", name=label, exact=True)

    def answer(self, label):
        self.dialog.get_by_role("button", name=label).click()

    def start_cell(self, index):
        cell = self.notebook.locator(".jp-CodeCell").nth(index)
        cell.locator(".cm-content").click()
        cell.locator(".cm-content").press("Control+Enter")
        return cell

    def run_cell(self, index):
        """Gives its output, which may still be on its way."""
        cell = self.start_cell(index)
        expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))
        return cell.locator(".jp-OutputArea").first

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")
