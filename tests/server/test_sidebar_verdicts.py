"""The sidebar's verdict belongs to one kernel process, and to the fullest look at it."""

import os
import signal

import pytest
from demo import COUNT_GPUS
from support.browser import WAIT_FOR_GO, expect

pytestmark = [pytest.mark.system, pytest.mark.full]

MASK = "%env CUDA_VISIBLE_DEVICES=-1"


def pid_of(ui):
    (kernel,) = ui.server.request("GET", "gpudoctor/kernels")["kernels"]
    return kernel["pid"]


def kill_unseen(ui):
    """With the tab closed, the page hears nothing of it."""
    ui.menu("File", "Save Notebook")
    expect(ui.page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    ui.menu("File", "Close Tab")
    ui.wait_until(lambda: not ui.kernel()["connections"])
    old = pid_of(ui)
    os.kill(old, signal.SIGKILL)
    ui.wait_until(lambda: pid_of(ui) != old)


def fixed_live(visit):
    ui = visit("ml", "%gpudoctor fix --live --yes --timeout=120", COUNT_GPUS)
    ui.run_cell(0)
    expect(ui.run_cell(1)).to_have_text("1 GPU")
    return ui.diagnose("ok")


def test_a_kernel_that_was_killed_unseen_is_checked_anew(visit):
    ui = fixed_live(visit)
    kill_unseen(ui)
    expect(ui.row("train.ipynb")).to_contain_text("Not checked")
    ui.go_to("train.ipynb")
    ui.wait_for_state("broken")


def test_with_the_panel_closed_the_status_bar_drops_that_verdict_too(visit):
    ui = fixed_live(visit)
    ui.toggle_panel()
    kill_unseen(ui)
    ui.requests.clear()
    ui.page.locator(".jp-DirListing-item", has_text="train.ipynb").dblclick()
    ui.wait_until_idle()
    expect(ui.status).to_have_text("GPU: not checked")
    assert ui.requests == []


@pytest.mark.parametrize("by", ["the menu", "another client"])
def test_a_restart_during_a_slow_check_gives_the_new_kernels_verdict(visit, account, by):
    held = account.home / "held"
    account.bashrc('mkdir ~/held 2>/dev/null && while [ -z "$(ls ~/held)" ]; do sleep 0.1; done')
    ui = visit("ml")
    ui.toggle_panel()
    ui.wait_until(held.exists)
    if by == "the menu":
        ui.restart_kernel()
    else:
        ui.server.request("POST", f"api/kernels/{ui.kernel()['id']}/restart", {})
    ui.wait_for_state("broken")
    slow = next(sent for sent in ui.requests if "/check" in sent.url)
    assert slow.timing["responseEnd"] == -1, "the new check waited for the old one"
    (held / "go").touch()
    assert slow.response().json()["verdict"] == "unknown"
    with ui.page.expect_response("**/gpudoctor/kernels?*"):
        pass
    expect(ui.status).to_contain_text("✗ No GPU")
    held.rename(account.root / by)


def test_a_look_from_outside_never_replaces_a_fuller_failure(visit, account):
    ui = visit("good", MASK, WAIT_FOR_GO, "%env CUDA_VISIBLE_DEVICES=0")
    ui.run_cell(0)
    ui.diagnose()
    with ui.page.expect_response("**/check?*") as passive:
        ui.button("Check all kernels").click()
    assert passive.value.json()["verdict"] == "ok"
    expect(ui.button("Check all kernels")).to_be_enabled()
    expect(ui.row("train.ipynb")).to_contain_text("✗ No GPU")

    expect(ui.start_cell(1).locator(".jp-OutputArea")).to_have_text("working")
    ui.button("Check").click()
    expect(ui.panel).to_contain_text("this result is from the check before")
    expect(ui.status).to_have_text("✗ No GPU")
    ui.start_cell(2)
    (account.home / "go").touch()
    ui.wait_for_state("ok")
    expect(ui.status).to_have_text("✓ GPU works")


def test_nor_does_a_plain_check_replace_the_failure_of_a_deep_one(visit, account):
    account.hardware(CONTEXT_CRASH=1)
    ui = visit("good").diagnose("ok")
    ui.button("Deep check").click()
    ui.wait_for_state("broken")
    with ui.page.expect_response("**/check?*") as again:
        ui.button("Check").click()
    assert again.value.json()["verdict"] == "broken"


def test_the_status_bar_says_when_a_check_was_partial(visit, account):
    ui = visit("good", MASK + "\n" + WAIT_FOR_GO)
    expect(ui.start_cell(0).locator(".jp-OutputArea")).to_contain_text("working")
    ui.diagnose("ok")
    expect(ui.status).to_have_text("✓ GPU works (partial check)")
    (account.home / "go").touch()
    expect(ui.status).to_have_text("✗ No GPU")


def test_a_kernel_that_was_deleted_is_not_said_to_be_starting(visit):
    ui = visit("good").diagnose("ok")
    ui.change_kernel("ML")  # after which JupyterLab keeps its name, as of a kernel to come
    ui.wait_for_state("broken")
    ui.server.request("DELETE", f"api/kernels/{ui.kernel()['id']}")
    ui.wait_for_state("no-kernel")
    expect(ui.status).to_be_hidden()
    ui.wait_for_state("no-kernel")
    ui.change_kernel("Good")
    ui.wait_for_state("ok")


def test_a_server_that_has_stopped_is_out_of_reach(start):
    ui = start().diagnose()
    os.kill(ui.server.pid, signal.SIGTERM)
    ui.wait_for_state("no-server")
    expect(ui.panel).to_contain_text("The Jupyter server is out of reach")
    expect(ui.panel).not_to_contain_text("No GPU")


def test_a_kernel_that_only_the_page_takes_for_starting_is_checked(visit):
    """The page gets these messages when another client restarts the kernel."""
    ui = visit("ml").diagnose()
    with ui.server.kernel_of({"kernel": ui.kernel()}) as kernel:
        kernel.run(
            "import threading\n"
            "publish = get_ipython().kernel._publish_status\n"
            "threading.Timer(1, publish, ['starting', 'shell', {}]).start()"
        )
        ui.see(".jp-Notebook-ExecutionIndicator[data-status=starting]")
        kernel.client.kernel_info(reply=True, timeout=120)
    ui.wait_for_state("broken")
