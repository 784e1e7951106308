"""The Diagnose button under a cell that has failed with a GPU error."""

import pytest
from demo import COUNT_GPUS
from support.browser import expect

pytestmark = [pytest.mark.system, pytest.mark.full]

NO_DRIVER = 'raise RuntimeError("Found no NVIDIA driver on your system.")'
GPU_ERRORS = [
    NO_DRIVER,
    'raise AssertionError("Torch not compiled with CUDA enabled")',
    'raise ImportError("/opt/lib/libcudnn.so.8: cannot open shared object file")',
    """raise AttributeError("module 'faiss' has no attribute 'index_cpu_to_gpu'")""",
    "gpus = []\ngpus[0]",
    "has_cuda = False\nassert has_cuda",
    'raise ValueError("no model") from RuntimeError("CUDA error: invalid device ordinal")',
    """!{sys.executable} -c 'raise RuntimeError("No CUDA GPUs are available")'""",
]
OTHERS = [
    "use_cuda = True\n1 / 0",
    '{}["gpu"]',
    "[1].cuda()",
    'open("/home/gpu/cuda/gpu_prices.csv")',
    'raise ValueError("too many timestamps")',
    'print("CUDA error: none")',
]


def test_only_the_last_gpu_error_gets_the_button_and_nothing_is_sent(visit):
    ui = visit("ml", "import sys")
    ui.run_cell(0)
    editor = ui.notebook.locator(".cm-content")
    for gpu_error, other in zip(GPU_ERRORS, [*OTHERS, "1", "2"], strict=True):
        for code, offers in ((gpu_error, 1), (other, 0)):
            before = ui.notebook.locator(".jp-InputPrompt").inner_text()
            editor.fill(code)
            editor.press("Control+Enter")
            expect(ui.notebook.locator(".jp-InputPrompt")).to_have_text(
                f"[{int(before[1:-2]) + 1}]:"
            )
            ui.wait_until_idle()
            assert ui.offer.count() == offers, code
    assert ui.requests == []


def test_there_is_one_button_and_a_setting_takes_it_away(visit):
    ui = visit("ml", COUNT_GPUS, NO_DRIVER)
    ui.run_cell(0)
    expect(ui.offer).to_be_visible()
    ui.run_cell(1)
    expect(ui.notebook.locator(".jp-CodeCell").nth(1)).to_contain_text("Diagnose")
    expect(ui.offer).to_have_count(1)

    def switch():
        ui.menu("Settings", "Settings Editor")
        ui.page.locator(".jp-PluginList-entry", has_text="GPU Doctor").click()
        with ui.page.expect_response(lambda it: it.request.method == "PUT" and "doctor" in it.url):
            ui.page.get_by_label("Offer a Diagnose button").click()
        ui.page.get_by_role("tab", name="train.ipynb").click()

    switch()
    expect(ui.offer).to_have_count(0)
    expect(ui.run_cell(0)).to_contain_text("OSError")
    ui.wait_until_idle()
    assert ui.offer.count() == 0
    switch()
    ui.run_cell(1)
    expect(ui.offer).to_be_visible()


def test_a_gpu_error_takes_the_tick_away_and_a_console_gets_the_button_too(visit):
    ui = visit("good").diagnose("ok")
    ui.menu("File", "New", "Console")
    ui.choose_kernel("Good")
    expect(ui.row("Console 1")).to_contain_text("GPU works")
    prompt = ui.page.locator(".jp-CodeConsole-promptCell .cm-content")
    prompt.fill(f"%env CUDA_VISIBLE_DEVICES=-1\n{NO_DRIVER}")
    prompt.press("Shift+Enter")
    expect(ui.status).to_have_text("? GPU unknown (a cell has failed)")
    ui.offer.click()
    ui.wait_for_state("broken")
