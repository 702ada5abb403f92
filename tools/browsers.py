"""Chromium and Firefox as the system has them, for the report's tests and its benchmark."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.remote.webdriver import WebDriver

# The program, and its driver.
_PROGRAMS = {
    "chromium": (("chromium", "chromium-browser"), "chromedriver"),
    "firefox": (("firefox-esr", "firefox"), "geckodriver"),
}
BROWSERS = tuple(_PROGRAMS)
# Debian has no geckodriver, so .ci/run puts conda-forge's here.
_PATH = os.pathsep.join([os.environ["PATH"], str(Path.home() / ".cache/geckodriver/bin")])


class MissingBrowserError(Exception):
    """The browser or its driver is not installed."""


@contextlib.contextmanager
def browser(name: str) -> Iterator[WebDriver]:
    programs, driver_name = _PROGRAMS[name]
    program = next(filter(None, map(shutil.which, programs)), None)
    if not (program and (path := shutil.which(driver_name, path=_PATH))):
        raise MissingBrowserError(f"{programs[0]} or {driver_name} is not installed")
    options = webdriver.ChromeOptions() if name == "chromium" else webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("--headless")
    driver: WebDriver
    # With the driver's path given, Selenium downloads nothing.
    if isinstance(options, webdriver.ChromeOptions):
        options.add_argument("--no-sandbox")  # Chromium has none for root.
        driver = webdriver.Chrome(options, webdriver.ChromeService(path))
    else:
        driver = webdriver.Firefox(options, webdriver.FirefoxService(path))
    with driver:
        resize(driver, 1280, 800)
        yield driver


def resize(driver: WebDriver, width: int, height: int) -> None:
    """The page's own area, since no window is as narrow as a phone."""
    driver.browsing_context.set_viewport(
        context=driver.current_window_handle, viewport={"width": width, "height": height}
    )
