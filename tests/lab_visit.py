"""A lab served on loopback, and a browser's visit to it."""

import re
import threading
from contextlib import contextmanager
from functools import cache

import numpy as np
from playwright.sync_api import expect
from waitress.wasyncore import close_all

from hornbeam.lab.backend import Backend
from hornbeam.lab.server import listen


class Visit:
    """A page as its user sees it. `view` is the last that it was sent."""

    def __init__(self, page, address):
        self.page, self.address, self.faults, self.requests = page, address, [], []
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda line: "status of 400" in line.text or self.faults.append(line))
        page.on("request", lambda request: self.requests.append(request))
        page.goto(address)
        self.settle()

    def settle(self):
        self.page.wait_for_selector("#lab[aria-busy=false]")

    @property
    def last(self):
        self.settle()
        return [request for request in self.requests if request.url.endswith("/view")][-1]

    @property
    def view(self):
        return self.last.response().json()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.settle()

    def choose(self, name, label):
        self.page.locator(f"#{name}").select_option(label=label)
        self.settle()

    def slide(self, name, value):
        self.page.locator(f"#{name}").fill(str(value))
        self.settle()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def tab_to(self, name):
        for _ in range(60):
            if self.page.evaluate("document.activeElement.id") == name:
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {name}.")

    def text(self, name):
        return self.page.locator(f"#{name}").inner_text()

    def chosen(self, *names):
        """The text of each list's choice."""
        return [self.page.locator(f"#{name} option:checked").text_content() for name in names]

    def errors(self, step=None):
        """The table under the curves, as it is printed."""
        if step is not None:
            self.slide("step", step)
        return self.page.locator("#errors td").all_inner_texts()

    def curves(self):
        return [np.array(curve["errors"], float) for curve in self.view["curves"]]

    def figures(self):
        return re.findall(r"\d+(?:\.\d+)?%?", self.text("notice"))

    def upload(self, name, text):
        file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        self._read(lambda: self.page.locator("#upload").set_input_files(file))

    def option(self, name):
        return self.page.locator(f"#reading [name={name}]")

    def type_options(self, options):
        if not self.page.is_visible("#reading"):
            self.page.get_by_text("Options for reading it").click()
        for name, value in options.items():
            field = self.option(name)
            field.set_checked(value) if isinstance(value, bool) else field.fill(value)

    def read_again(self, options):
        self.type_options(options)
        self._read(self.page.get_by_role("button", name="Read again").click)

    def _read(self, act):
        with self.page.expect_response(re.compile("/file")):
            act()
        expect(self.page.locator("#upload-status")).not_to_have_text("Reading…")
        self.settle()


@cache
def _warm_backend():
    backend = Backend()
    backend.warm_up()  # Kernels compile here, and not while a page waits.
    return backend


@contextmanager
def serving(**options):
    """The address of a lab. No file is open, and the presets' runs are already fitted."""
    backend = _warm_backend()
    backend._files._readings.clear()
    server, address = listen(backend, 0, **options)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield address
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: close_all(server._map))
        thread.join()


@contextmanager
def visiting(browser):
    """The visit must raise no error in the page, and ask nothing of another address."""
    with serving() as address, browser.new_context() as context:
        page = context.new_page()
        page.set_viewport_size({"width": 1366, "height": 850})
        visit = Visit(page, address)
        yield visit
    assert visit.faults == []
    assert all(request.url.startswith(address) for request in visit.requests)
