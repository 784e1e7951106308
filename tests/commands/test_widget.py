"""The widget's buttons, pressed in a real kernel."""

import pytest
from support.fixes import WIDGET, in_new_kernel

pytestmark = pytest.mark.interpreter


def test_the_magic_shows_a_widget_only_when_asked(box):
    with box.kernel() as kernel:
        plain, widget = (
            kernel.outputs(f"%gpudoctor {flag}")["shown"][0] for flag in ("", "--widget")
        )
    assert plain.keys() == {"text/html", "text/plain"}
    assert "application/vnd.jupyter.widget-view+json" in widget
    assert "cannot use" in widget["text/html"] and "cannot show the buttons" in widget["text/html"]
    assert "needs a notebook" in box.doctor("--widget").stderr


@pytest.mark.slow
def test_a_change_other_than_the_one_shown_is_not_applied(lost):
    with lost.kernel() as kernel:
        kernel.run(WIDGET)
        assert "exec" in kernel.run("w.buttons['Fix'].click(); print(w.message.value)")
        lost.kernelspec(display_name="<b>Renamed</b>")
        original = lost.spec.read_bytes()
        shown = kernel.run("w.buttons['Apply'].click(); print(w.message.value)")
        assert "Nothing was changed" in shown and "&lt;b&gt;Renamed" in shown
        assert lost.spec.read_bytes() == original
        assert "Fixed" in kernel.run("w.buttons['Apply'].click(); print(w.view.value)")
    assert in_new_kernel(lost) == "1"
