"""report.html in a browser, driven by what a user sees."""

from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

_IS_SHOWN = """
const main = document.querySelector("main");
return main.ariaBusy === "false" && main.dataset.address === location.hash;
"""
_VISIBLE = "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, address=""):
        self.driver.get("about:blank")
        self.driver.get(f"{path.as_uri()}{address}")
        self._settle()

    def go(self, address):
        self.driver.execute_script("location.hash = arguments[0]", address)
        self._settle()

    def back(self):
        before = self.driver.current_url
        self.driver.back()
        self.until(lambda: self.driver.current_url != before)
        self._settle()

    def until(self, holds):
        WebDriverWait(self.driver, 30, 0.01).until(lambda _: holds())

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def click(self, text, within="main"):
        """The first link, button, heading of a column or folded part that has this text."""
        selector = f":is({within}) :is(a, button, summary, th)"
        script = f"{_VISIBLE}.find((e) => (e.title + e.innerText).includes(arguments[1]))"
        element = self.driver.execute_script(script, selector, text)
        assert element, f"{text!r} is not in {self.text(within)}"
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()
        self._settle()

    def texts(self, selector):
        return self.driver.execute_script(f"{_VISIBLE}.map((e) => e.innerText.trim())", selector)

    def text(self, selector="main"):
        return "\n".join(self.texts(selector))

    def names(self):
        return self.texts("tbody td:first-child")

    def search(self, text):
        (box := self.find("input[type=search]")).clear()
        box.send_keys(text)

    def _settle(self):
        self.until(lambda: self.driver.execute_script(_IS_SHOWN))
