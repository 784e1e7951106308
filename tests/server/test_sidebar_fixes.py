"""What the sidebar's Fix and Undo mean for the other notebooks, and for the next day."""

import nbformat
import pytest
from demo import COUNT_GPUS
from support.browser import expect, write_notebook

pytestmark = [pytest.mark.system, pytest.mark.full]

COPY, COPY_LABEL = "python3-gpu", "Python 3 (ipykernel) (GPU)"


def saved_kernel(account, path):
    return nbformat.read(account.home / path, 4).metadata.kernelspec.name


def open_other(ui, path):
    ui.go_to(path)
    ui.wait_for_state("broken")


def test_a_second_notebook_moves_to_the_fixed_copy_and_undo_names_it(visit, account):
    write_notebook(account.home / "b.ipynb", "python3", COUNT_GPUS)
    ui = visit("python3").diagnose()
    ui.button("Fix").click()
    expect(ui.dialog).to_contain_text("the notebook will be saved")
    ui.answer("Fix and start a new kernel")
    ui.wait_for_state("ok")
    ui.wait_until(lambda: saved_kernel(account, "train.ipynb") == COPY)

    ui.start_session("b.ipynb", name="python3")
    open_other(ui, "b.ipynb")
    expect(ui.button("Undo")).to_have_count(0)
    ui.button(f"Switch to {COPY_LABEL}").click()
    ui.answer("Start a new kernel")
    ui.wait_for_state("ok")
    expect(ui.run_cell(0)).to_have_text("1 GPU")
    assert (ui.kernel("b.ipynb")["name"], saved_kernel(account, "b.ipynb")) == (COPY, COPY)

    ui.button("Undo").click()
    expect(ui.dialog).to_contain_text("including train.ipynb")
    ui.answer("Undo the fix")
    ui.button("Start a new kernel").click()
    ui.answer("Start a new kernel")
    ui.wait_for_state("broken")
    assert (ui.kernel("b.ipynb")["name"], saved_kernel(account, "b.ipynb")) == ("python3",) * 2


def test_a_kernel_from_before_an_edit_gets_a_new_one(visit, account):
    write_notebook(account.home / "b.ipynb", "ml", "1")
    ui = visit("ml").diagnose()
    ui.start_session("b.ipynb", name="ml")
    ui.fix()
    open_other(ui, "b.ipynb")
    ui.button("Start a fixed kernel").click()
    ui.answer("Start a new kernel")
    ui.wait_for_state("ok")


def test_all_that_share_a_kernel_are_named_and_move_together(visit, account):
    paths = ["train.ipynb", "open.ipynb", "closed.ipynb"]
    ui = visit("python3").diagnose()
    old = ui.kernel()["id"]
    for path in paths[1:]:
        write_notebook(account.home / path, "python3", COUNT_GPUS)
        ui.start_session(path, id=old)
    open_other(ui, "open.ipynb")
    ui.go_to("train.ipynb")
    ui.button("Fix").click()
    expect(ui.dialog).to_contain_text("train.ipynb, open.ipynb, and closed.ipynb share this kernel")
    ui.answer("Fix and start a new kernel")
    expect(ui.panel).to_contain_text("Save closed.ipynb, or")

    (new,) = ui.server.request("GET", "api/kernels")
    assert (new["id"] != old, new["name"]) == (True, COPY)
    assert [ui.kernel(path)["id"] for path in paths] == [new["id"]] * 3
    assert [saved_kernel(account, path) for path in paths] == [COPY, COPY, "python3"]
    ui.go_to("open.ipynb")
    expect(ui.run_cell(0)).to_have_text("1 GPU")


def test_the_word_fixed_goes_with_the_kernel_that_it_is_about(visit):
    ui = visit("ml").diagnose()
    ui.fix()
    box = ui.panel.locator(".jp-GpuDoctor-repair")
    expect(box).to_contain_text("Fixed")
    ui.change_kernel("Python 3 (ipykernel)")
    ui.wait_for_state("broken")
    expect(box).to_be_empty()


def test_a_kernel_that_is_being_replaced_is_not_checked_again(visit):
    ui = visit("ml").diagnose()
    old, held = ui.kernel()["id"], []
    ui.page.route(
        "**/api/sessions/*",
        lambda route: held.append(route) if route.request.method == "PATCH" else route.continue_(),
    )
    ui.button("Fix").click()
    ui.answer("Fix and start a new kernel")
    ui.wait_until(lambda: held)
    ui.requests.clear()
    ui.wait_until(lambda: len(ui.requests) > 1)  # listings, which are further apart than a check
    ui.page.unroute("**/api/sessions/*")
    ui.wait_for_state("ok")
    assert not [sent.url for sent in ui.requests if f"{old}/check" in sent.url]
