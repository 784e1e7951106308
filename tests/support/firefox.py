"""JupyterLab in the system's own Firefox, which Playwright cannot drive."""

import shutil
import time
from contextlib import contextmanager

from .browser import PATIENCE_MS, AnyBrowser
from .pythons import conda_environment


@contextmanager
def firefox(server):
    from selenium import webdriver  # not in the `test` extra, with which this is collected too

    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    program = shutil.which("firefox-esr")
    assert program, "firefox-esr is not on PATH"
    options.binary_location = program
    geckodriver = conda_environment("geckodriver", "geckodriver") / "bin/geckodriver"
    with webdriver.Firefox(options, webdriver.FirefoxService(str(geckodriver))) as driver:
        driver.set_window_size(1280, 1000)
        yield Firefox(driver, server)


class Firefox(AnyBrowser):
    def __init__(self, driver, server):
        super().__init__(server)
        self.driver, self.goto = driver, driver.get

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def click(self, xpath):
        """Once the element is there, and nothing covers it."""
        from selenium.common import WebDriverException
        from selenium.webdriver.support.wait import WebDriverWait

        wait = WebDriverWait(self.driver, PATIENCE_MS / 1000, 0.1, [WebDriverException])
        wait.until(lambda driver: driver.find_element("xpath", xpath).click() or True, xpath)

    def pause(self):
        time.sleep(0.1)
