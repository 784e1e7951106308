"""The sidebar in Chromium, against a JupyterLab and a kernel that run under Wine."""

import shutil
import sys
from pathlib import Path

import pytest
from support import wine
from support.browser import OFFLINE, FrontEnd, chromium, expect, write_notebook
from support.windows_faults import assert_speaks_of_windows

pytestmark = [pytest.mark.full, pytest.mark.system]
MASK = "CUDA_VISIBLE_DEVICES"


def test_read_the_cause_and_fix_it(windows):
    lab = wine.wheels("jupyterlab>=4")
    windows.add_to_path(lab)
    windows.add_driver()
    windows.kernelspec(env={MASK: "-1"})
    write_notebook(windows.home / "train.ipynb", "ml", f"import os; print(os.getenv('{MASK}'))")
    sidebar = Path("share/jupyter/labextensions/jupyter-gpu-doctor")
    shutil.copytree(sys.prefix / sidebar, windows.drive / "Python" / sidebar)
    env = {"JUPYTERLAB_DIR": windows.path(lab / "share/jupyter/lab")}
    with windows.server("jupyterlab", *OFFLINE, env=env) as server, chromium() as browser:
        ui = FrontEnd(browser.new_page(), server, "lab/tree")
        ui.page.set_default_timeout(300_000)
        ui.open("train.ipynb")
        ui.toggle_panel()
        ui.wait_for_state("broken")
        expect(ui.panel).to_contain_text(r"AppData\Roaming\jupyter\kernels\ml\kernel.json")
        assert_speaks_of_windows(ui.panel.inner_text())
        ui.button("Fix").click()
        ui.answer("Fix and start a new kernel")
        ui.wait_for_state("ok")
        expect(ui.run_cell(0)).to_have_text("None")
