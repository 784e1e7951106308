"""The sidebar and the widget, in real browsers, against a real JupyterLab and a real Notebook."""

import json

import pytest
from demo import COUNT_GPUS
from support.account import SECRET
from support.browser import WAIT_FOR_GO, blank_page, expect, front_end_server, write_notebook
from support.environments import Environment
from support.firefox import firefox

pytestmark = pytest.mark.system

CAUSE = "cannot find the NVIDIA driver's library libcuda.so.1"
PANEL, STATUS = ".jp-GpuDoctor", ".jp-GpuDoctor-status"


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.full)])
def ui(request, lost):
    write_notebook(lost.home / "train.ipynb", "ml", COUNT_GPUS)
    with front_end_server(lost.env) as server:
        if request.param == "firefox":
            page = firefox(server)
        else:
            page = blank_page(request.getfixturevalue("browser"), server)
        with page as opened:
            opened.open("train.ipynb")
            yield opened


def test_read_the_cause_fix_it_use_the_gpu_and_undo(ui, box):
    before, first = box.spec.read_bytes(), ui.kernel()["id"]
    ui.run_all_cells()
    ui.see(".jp-OutputArea", "OSError")
    ui.press("Diagnose")
    ui.see(STATUS, "✗ No GPU")
    ui.see(f"{PANEL} article", CAUSE)
    ui.see(f"{PANEL} article", "~/.bashrc:3")
    assert "%gpudoctor fix" not in ui.texts(PANEL)[0]

    ui.press("Fix")
    ui.see(".jp-Dialog [data-sign='+']", str(box.driver))
    ui.see(".jp-Dialog", "variables will be lost")
    ui.press("Cancel")
    ui.press("Fix")
    ui.see(".jp-Dialog")
    assert (box.spec.read_bytes(), ui.kernel()["id"]) == (before, first)

    ui.press("Fix and start a new kernel")
    ui.see(STATUS, "✓ GPU works")
    fixed = ui.kernel()["id"]
    assert (fixed != first, ui.texts(".jp-GpuDoctor-offer")) == (True, [])
    ui.run_all_cells()
    ui.see(".jp-OutputArea", "1 GPU")

    ui.press("Undo")
    ui.press("Undo the fix")
    ui.see(PANEL, "Undone")
    assert (box.spec.read_bytes(), ui.kernel()["id"]) == (before, fixed)
    ui.press("Start a new kernel")
    ui.click("//button[contains(@class, 'jp-Dialog-button') and .='Start a new kernel']")
    ui.see(STATUS, "✗ No GPU")
    assert "Undo" not in ui.texts(f"{PANEL} button")


@pytest.mark.full
def test_a_cpu_build_is_replaced_by_a_button_of_its_own_and_comes_back(start, box):
    with Environment(box).with_local_indexes() as mine:
        mine.make("pip", "torch").publish_gpu_build(mine.usual)
        mine.behind_a_firewall().as_kernel().env["LD_LIBRARY_PATH"] = box.driver
        ui = start("import torch; print(torch.cuda.device_count())").diagnose()
        expect(ui.button("Fix")).to_have_count(0)
        ui.button("Install packages…").click()
        expect(ui.dialog.locator("[data-sign='-']", has_text="torch 2.9.0+cpu")).to_be_visible()
        expect(ui.dialog).to_contain_text("The download is up to")
        ui.answer("Install and start a new kernel")
        expect(ui.panel).to_contain_text("Downloading")
        ui.wait_for_state("ok")
        expect(ui.run_cell(0)).to_have_text("1")
        ui.button("Undo").click()
        ui.answer("Undo the fix")
        expect(ui.panel).to_contain_text("Undone")
        assert mine.torch_version() == "2.9.0+cpu"


@pytest.mark.full
def test_work_begun_during_a_fix_is_not_thrown_away(start):
    ui = start("kept = 1").diagnose()
    first, held = ui.kernel()["id"], []
    ui.button("Fix").click()
    expect(ui.dialog).to_be_visible()
    ui.page.route("**/fix?*", lambda route: held.append(route))
    ui.answer("Fix and start a new kernel")
    ui.run_cell(0)
    ui.wait_until(lambda: held)
    held[0].continue_()
    expect(ui.button("Start a new kernel")).to_be_visible()
    assert ui.kernel()["id"] == first


@pytest.mark.full
def test_notebook_7(start):
    ui = start(COUNT_GPUS, app="notebook")
    ui.run_cell(0)
    expect(ui.offer).to_be_visible()
    assert ui.requests == []
    ui.offer.click()
    expect(ui.panel).to_contain_text(CAUSE)
    ui.fix()
    expect(ui.run_cell(0)).to_have_text("1 GPU")


@pytest.mark.full
def test_the_widget(start, box):
    ui = start("%gpudoctor --widget --timeout=120")
    widget = ui.run_cell(0)

    def press(label):
        widget.get_by_role("button", name=label, exact=True).click()

    expect(widget).to_contain_text(CAUSE)
    press("Copy")
    expect(widget).to_contain_text("on the clipboard")
    ui.wait_until(lambda: CAUSE in ui.clipboard())
    assert CAUSE in widget.locator("textarea").input_value()
    box.bashrc("export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/added/since")
    press("Re-check")
    expect(widget).to_contain_text("/added/since")
    press("Fix")
    expect(widget).to_contain_text("gpudoctor-fix")
    assert "/bin/sh" not in box.spec.read_text()
    press("Apply")
    expect(widget).to_contain_text("Fixed")
    assert json.loads(box.spec.read_text())["argv"][:2] == ["/bin/sh", "-c"]


@pytest.mark.full
def test_html_in_a_path_is_text_and_fits_the_narrowest_panel(start, box):
    markup = "<img src=x onerror=alert(1)><b>" + "long" * 20
    folder = box.root / markup
    folder.symlink_to(box.driver)
    box.bashrc(f"export LD_LIBRARY_PATH='{folder}'")
    box.kernelspec(display_name="<i>ML</i>")
    ui = start().diagnose()
    ui.resize_panel(250)
    expect(ui.panel.get_by_role("article").first).to_contain_text(markup)
    expect(ui.panel.locator(".jp-GpuDoctor-comparison")).to_contain_text(markup)
    expect(ui.panel.locator(".jp-GpuDoctor-kernels")).to_contain_text("<i>ML</i>")
    assert ui.panel.evaluate("e => [e.offsetWidth, e.scrollWidth - e.clientWidth]") == [250, 0]
    ui.button("Fix").click()
    expect(ui.dialog).to_contain_text(markup)
    assert ui.panel.or_(ui.dialog).locator("img, i").count() == 0


@pytest.mark.full
def test_the_comparison_the_copy_and_the_deep_check_by_keyboard(start):
    ui = start()
    ui.palette("GPU Doctor: Show the panel")
    ui.wait_for_state("broken")
    comparison, keys = ui.panel.locator(".jp-GpuDoctor-comparison"), ui.page.keyboard
    expect(comparison.locator("dl").first.locator("dt")).to_have_text(
        ["kernel", "server", "login shell"]
    )
    expect(comparison.locator("[data-differs=false]")).to_have_count(0)
    ui.panel.get_by_role("switch", name="Differences only").press("Space")
    expect(comparison).to_contain_text("Python that was tested")

    ui.palette("GPU Doctor: Show the panel")
    expect(ui.panel).to_be_focused()
    keys.press("Tab")
    keys.press("Tab")
    keys.press("Enter")
    expect(comparison).to_contain_text("Real use and limits")
    keys.press("Tab")
    keys.press("Enter")
    assert CAUSE in ui.clipboard()
    assert SECRET not in ui.clipboard()

    ui.button("Fix").press("Enter")
    ui.dialog.get_by_role("button", name="Fix and start").press("Enter")
    ui.wait_for_state("ok")
    expect(ui.panel).to_be_focused()


@pytest.mark.full
def test_a_closed_panel_asks_nothing(start):
    def live_a_while():
        """Through everything that an open panel would answer with a check."""
        ui.restart_kernel()
        ui.wait_until_idle()
        ui.run_cell(0)
        ui.page.clock.fast_forward("10:00")
        with ui.page.expect_response("**/api/sessions?*"):  # JupyterLab's own polling
            pass
        expect(ui.status).to_have_text("GPU: not checked")

    ui = start()
    ui.page.clock.install()
    live_a_while()
    assert ui.requests == []

    ui.status.click()
    ui.wait_for_state("broken")
    ui.toggle_panel()
    expect(ui.panel).to_be_hidden()
    expect(ui.status).to_have_text("✗ No GPU")
    ui.requests.clear()
    live_a_while()
    assert ui.requests == []


@pytest.mark.full
def test_a_busy_kernel_is_left_alone_then_checked_fully(start, box):
    ui = start(WAIT_FOR_GO)
    expect(ui.start_cell(0).locator(".jp-OutputArea")).to_have_text("working")
    ui.diagnose()
    expect(ui.panel).to_contain_text("The kernel is busy")
    assert ui.kernel()["execution_state"] == "busy"
    ui.page.reload()
    expect(ui.status).to_be_visible()
    ui.status.click()
    expect(ui.panel).to_contain_text("No GPU (partial check)")
    (box.home / "go").touch()
    expect(ui.panel.get_by_role("heading", name="✗ No GPU", exact=True)).to_be_visible()


@pytest.mark.full
def test_it_follows_the_notebook_or_console_in_front_and_lists_them_all(visit, account):
    write_notebook(account.home / "other.ipynb", "good", "1")
    ui = visit("ml").diagnose()
    other_id, other = ui.start_session("other.ipynb", name="good"), ui.row("other.ipynb")
    ui.button("Check all kernels").click()
    expect(other).to_contain_text("GPU works")
    asked = [sent.post_data_json for sent in ui.requests if other_id in sent.url]
    assert asked == [{"passive": True}]

    ui.go_to("other.ipynb")
    ui.wait_for_state("ok")
    ui.go_to("train.ipynb")
    ui.wait_for_state("broken")
    ui.menu("File", "New", "Console")
    ui.choose_kernel("Good")
    expect(ui.panel.locator(".jp-GpuDoctor-subject")).to_contain_text("Console 1")
    ui.wait_for_state("ok")
    ui.go_to("train.ipynb")
    ui.wait_for_state("broken")
    ui.go_to("Console 1")
    ui.wait_for_state("ok")


@pytest.mark.full
def test_the_states_of_a_kernel(start, box):
    gate = 'while [ -e wait ]; do sleep 0.1; done; [ -e fail ] || exec "$@"'
    box.kernelspec(wrapper=["/bin/sh", "-c", gate, "gate"])
    ui = start("import os; os._exit(1)", flags=["--KernelRestarter.restart_limit=1"]).diagnose()
    ui.menu("Kernel", "Shut Down Kernel")
    ui.wait_for_state("no-kernel")
    expect(ui.button("Check")).to_be_disabled()

    (box.home / "wait").touch()
    ui.change_kernel("ML")
    ui.wait_for_state("starting")
    (box.home / "wait").unlink()
    ui.wait_for_state("broken")

    (box.home / "fail").touch()
    ui.start_cell(0)
    ui.answer("Ok")  # JupyterLab says that the kernel died
    ui.wait_for_state("dead")
    ui.menu("File", "Close All Tabs")
    ui.answer("Discard")
    ui.wait_for_state("no-notebook")


@pytest.mark.full
def test_a_refused_check_and_an_unknown_verdict(start):
    def not_known(route):
        changes = {"verdict": "unknown", "summary": "It is not known.", "findings": []}
        route.fulfill(json=route.fetch().json() | changes)

    ui = start()
    refusal = {"status": 429, "json": {"message": "Try again later."}}
    ui.page.route("**/check?*", lambda route: route.fulfill(**refusal), times=1)
    ui.toggle_panel()
    ui.wait_for_state("failed")
    expect(ui.panel).to_contain_text("Try again later.")
    ui.page.route("**/check?*", not_known)
    ui.button("Check").click()
    ui.wait_for_state("unknown")
    expect(ui.status).to_have_text("? GPU unknown")


@pytest.mark.full
def test_with_fixes_switched_off_the_advice_shows_and_no_button(start):
    ui = start(flags=["--GpuDoctor.allow_fix=False"]).diagnose()
    expect(ui.panel.get_by_text("Fix:", exact=True)).to_be_visible()
    expect(ui.button("Fix")).to_have_count(0)


@pytest.mark.full
def test_the_server_extension_is_missing(start, box):
    config = {"ServerApp": {"jpserver_extensions": {"jupyter_gpu_doctor": False}}}
    (box.home / ".jupyter").mkdir()
    (box.home / ".jupyter/jupyter_server_config.json").write_text(json.dumps(config))
    ui = start()
    ui.toggle_panel()
    ui.wait_for_state("no-extension")
    expect(ui.panel).to_contain_text("jupyter server extension enable jupyter_gpu_doctor")
    assert {sent.method for sent in ui.requests} == {"GET"}
