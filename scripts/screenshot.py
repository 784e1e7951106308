"""Takes the README's screenshots in a real JupyterLab, on the demo's simulated driver.

Needs the `dev` extra, and Chromium on PATH. Usage: python scripts/screenshot.py [FOLDER]
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser

PROJECT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(PROJECT / "examples"), str(PROJECT / "tests")]

import demo  # noqa: E402
from support.browser import FrontEnd, chromium, front_end, write_notebook  # noqa: E402
from support.libraries import write  # noqa: E402

LIGHT, DARK = "JupyterLab Light", "JupyterLab Dark"
WIDTH = 1040
BRIEF_ERRORS = 'c.InteractiveShell.xmode = "Minimal"'


@contextmanager
def demo_lab(browser: Browser, theme: str, height: int, cell: str) -> Iterator[FrontEnd]:
    with demo.broken_account() as env:
        home = Path(env["HOME"])
        # Through a link in the home, the picture shows no path of the machine that took it.
        (home / "env").symlink_to(sys.prefix)
        spec = home / ".local/share/jupyter/kernels/demo/kernel.json"
        spec.write_text(spec.read_text().replace(sys.prefix, str(home / "env")))
        # Nor does a traceback without its frames.
        write(home / ".ipython/profile_default/ipython_config.py", BRIEF_ERRORS)
        write_notebook(home / "train.ipynb", "demo", cell)
        with front_end(browser, env, theme=theme, size=(WIDTH, height)) as lab:
            lab.open("train.ipynb")
            lab.hide_files()
            yield lab


def photograph_magic(browser: Browser, theme: str, path: Path, with_comparison: bool) -> None:
    with demo_lab(browser, theme, 1700, "%gpudoctor") as lab:
        report = lab.run_cell(0).locator(".gpudoctor")
        if with_comparison:
            report.locator("summary").click()
        box = report.bounding_box()
        height = box["y"] + box["height"] + 20
        lab.page.screenshot(path=path, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})


def photograph_sidebar(browser: Browser, path: Path) -> None:
    with demo_lab(browser, LIGHT, 1060, "import ctypes\n\nctypes.CDLL('libcuda.so.1')") as lab:
        lab.run_cell(0)
        lab.offer.click()
        lab.resize_panel(470)
        lab.wait_for_state("broken")
        lab.page.screenshot(path=path)


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else PROJECT / "docs/images"
    with chromium() as browser:
        photograph_sidebar(browser, folder / "sidebar.png")
        photograph_magic(browser, LIGHT, folder / "verdict.png", with_comparison=False)
        photograph_magic(browser, DARK, folder / "comparison.png", with_comparison=True)


if __name__ == "__main__":
    main()
