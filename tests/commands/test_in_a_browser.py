"""The magic and the widget in a real JupyterLab, following their own steps."""

import nbformat
import pytest
from support.browser import chromium, expect, front_end, write_notebook
from support.fixes import COUNT

pytestmark = [pytest.mark.system, pytest.mark.full]
LIVE = "Repair this running kernel…"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def button(output, label):
    return output.get_by_role("button", name=label, exact=True)


def change_kernel(ui, label):
    ui.menu("Kernel", "Change Kernel…")
    ui.dialog.locator("select").select_option(label=label)
    ui.answer("Select")
    expect(ui.notebook.locator(".jp-Toolbar-kernelName")).to_have_text(label)
    ui.wait_until_idle()


def test_the_widget_from_the_fault_to_a_new_kernel(lost, browser):
    write_notebook(lost.home / "a.ipynb", "ml", "%gpudoctor --widget --timeout=120", COUNT)
    with front_end(browser, lost.env) as ui:
        ui.open("a.ipynb")
        output = ui.run_cell(0)
        button(output, "Fix").click()
        expect(output).to_contain_text("variables will be lost")
        button(output, "Copy").click()
        expect(output.locator("textarea")).to_be_visible()
        assert "library-not-on-path" in ui.clipboard()
        expect(output).to_contain_text('exec "$@"')

        ui.page.evaluate("navigator.clipboard.writeText('mine')")
        ui.page.keyboard.press("Control+S")
        ui.wait_until(lambda: nbformat.read(lost.home / "a.ipynb", 4).cells[0].outputs)
        ui.page.reload()
        button(output, "Apply").click()
        expect(output).to_contain_text("Fixed: in a fresh kernel")
        assert ui.clipboard() == "mine"

        expect(button(output, "Fix")).to_be_disabled()
        expect(button(output, "Re-check")).to_be_hidden()
        expect(output.get_by_text("✗")).to_be_hidden()
        button(output, "Copy").click()
        expect(output.locator("textarea")).to_be_visible()
        assert "library-not-on-path" in ui.clipboard()
        expect(output).to_contain_text("1. Choose Kernel > Shut Down Kernel")

        ui.menu("Kernel", "Shut Down Kernel")
        expect(ui.notebook.locator(".jp-Toolbar-kernelName")).to_have_text("No Kernel")
        change_kernel(ui, "ML")
        expect(output).to_contain_text("run this cell again")
        expect(ui.run_cell(0)).to_contain_text("✓")
        expect(ui.run_cell(1)).to_have_text("1")


def test_the_widget_repairs_the_running_kernel_and_then_makes_that_last(lost, browser):
    write_notebook(lost.home / "a.ipynb", "ml", "%gpudoctor --widget --timeout=120", COUNT)
    original = lost.spec.read_bytes()
    with front_end(browser, lost.env, theme="JupyterLab Dark") as ui:
        ui.open("a.ipynb")
        output = ui.run_cell(0)
        for label in ("Fix", "Cancel", "Fix", LIVE):
            button(output, label).click()
        expect(output).to_contain_text("keeps your variables")
        button(output, "Apply").click()
        expect(output).to_contain_text("Fixed in this kernel")
        expect(output).to_contain_text("✓")
        expect(ui.run_cell(1)).to_have_text("1")
        assert lost.spec.read_bytes() == original
        for label in ("Fix", "Apply"):
            button(output, label).click()
        expect(output).to_contain_text("You can go on working in this kernel")
    assert lost.spec.read_bytes() != original


def test_the_stock_kernel_is_replaced_with_no_reload(lost, browser):
    write_notebook(lost.home / "a.ipynb", "python3", "%gpudoctor fix --timeout=120 # help!", COUNT)
    label = "Python 3 (ipykernel) (GPU)"
    with front_end(browser, lost.env) as ui:
        ui.open("a.ipynb")
        output = ui.start_cell(0).locator(".jp-OutputArea").first
        answer = output.locator(".jp-Stdin-input")
        answer.fill("y")
        expect(output).to_contain_text("variables will be lost")
        with ui.page.expect_response(
            lambda reply: "api/kernelspecs" in reply.url and label in reply.text()
        ):
            answer.press("Enter")
        expect(output).to_contain_text(f'select "{label}"')
        expect(output.locator("[data-mime-type$=stderr]")).to_have_count(0)
        text = output.inner_text()
        assert text.index("[y/N]") < text.index("Starting a fresh") < text.index("Fixed:")
        change_kernel(ui, label)
        expect(ui.run_cell(1)).to_have_text("1")
