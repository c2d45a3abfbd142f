"""Running the real app in a real browser, for tests and benchmarks."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import psutil
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_MS = int(os.environ.get("TPMIL_TEST_PATIENCE_MS", 150_000))
VIEWPORT = {"width": 1366, "height": 768}
UMAP_SHOWN = ".explorer[aria-busy=false][data-provisional=false]"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


class App:
    """`tpmil app` on a free port, with a home folder of its own. `log` is what it has printed."""

    def __init__(self, home, *options, program=(sys.executable, "-m", "tpmil")):
        self.program = program
        self.home, self.options = Path(home), [str(option) for option in options]
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        variables = {"TPMIL_HOME": str(self.home), "STREAMLIT_SERVER_HEADLESS": "true"}
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "app.log").write_text("")
        self.process = self._start(["app", "--port", str(self.port), *self.options], variables)
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while self.process.poll() is None and time.monotonic() < deadline:
            if "TPMIL is running" in self.log:
                return self
            time.sleep(0.1)
        self.process.kill()
        raise RuntimeError(f"The app did not start.\n{self.log}")

    def _start(self, words, variables):
        with (self.home / "app.log").open("a") as log:
            options = {"cwd": self.home, "env": os.environ | variables}
            return subprocess.Popen([*self.program, *words], stdout=log, stderr=log, **options)

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)
        print(self.log, file=sys.stderr)

    @property
    def log(self):
        return (self.home / "app.log").read_text()

    @property
    def workers(self):
        """The oldest first. Until it has been idle, that is the one that analyses slides."""
        return self.children(self.process)

    def children(self, process):
        parent = psutil.Process(process.pid)
        while True:
            children = parent.children()
            with suppress(psutil.NoSuchProcess):  # One has ended meanwhile.
                return [child for child in children if "spawn_main" in str(child.cmdline())]

    def kill(self):
        for process in self.process, *self.workers:
            process.kill()

    def restart(self):
        self.__exit__()
        self.__enter__()


@contextmanager
def paused(processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def request(app, path, body=None, **headers):
    """The response to a GET, or with a `body` to a POST, that is sent exactly as it is given."""
    connection = http.client.HTTPConnection("127.0.0.1", app.port)
    connection.request("GET" if body is None else "POST", path, body, headers)
    return connection.getresponse()


def wait_for_umap(page):
    """The first one of an installation compiles, which takes minutes on a busy machine."""
    expect(page.locator(UMAP_SHOWN)).to_be_visible(timeout=3 * PATIENCE_MS)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def chromium(program=CHROMIUM, flags=()):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


def new_page(browser, **options):
    page = browser.new_page(viewport=VIEWPORT, **options)
    page.set_default_timeout(PATIENCE_MS)
    return page


def go_to(page, title):
    page.get_by_test_id("stHeader").get_by_role("link", name=title).click()


def type_path(page, path):
    """Enter a path in the open dialog."""
    field = page.get_by_role("dialog").get_by_label("Path")
    field.fill(str(path))
    field.press("Enter")


def open_folder(page, folder):
    # Streamlit drops a click that arrives as a run is ending, as after another dialog has closed.
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    page.locator(".st-key-choose-slides button").click()
    type_path(page, folder)
    page.get_by_role("button", name="Open this folder").click()
    expect(page.locator(".st-key-choose-slides")).to_contain_text(folder.name)


def browse_for_model(page, path):
    page.locator(".st-key-choose-model button").click()
    pick(page, "Model", "Browse for another…")
    type_path(page, path)


def use_model(page, name):
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    page.locator(".st-key-choose-model button").click()
    pick(page, "Model", name)
    page.get_by_role("button", name="Use this model").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def pick(page, label, option):
    """Choose from one of Streamlit's lists."""
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def use_features(page, folder):
    page.locator(".st-key-choose-features button").click()
    type_path(page, folder)
    page.get_by_role("button", name="Use these features").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def use_sheet(page, path):
    page.locator(".st-key-choose-sheet button").click()
    type_path(page, path)
    page.get_by_role("button", name="Use this sheet").click()
    expect(page.locator(".st-key-choose-sheet")).to_contain_text(path.name)


def read_as(page, name):
    """Give the browser a reader's name, with the button in the toolbar."""
    page.locator(".reader .who").first.click()
    field = page.get_by_role("dialog").get_by_label("Your name")
    field.fill(name)
    field.press("Enter")
    expect(page.locator(".reader .who").first).to_have_text(name)


def show_blocks(page):
    for name in "Threshold and style", "Blocks", "Threshold and style":
        page.get_by_role("button", name=name).click()


def downloaded(page, button):
    # A download reads the view, which a run of the page may still be changing.
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return download.value.path()


def drag(page, *points):
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point, steps=4)
    page.mouse.up()


def href(page):
    """Playwright's own `page.url` can lag behind an address that a script has changed."""
    return page.evaluate("location.href")


def address(page):
    return dict(parse_qsl(urlsplit(href(page)).query))


def link(app, **query):
    return f"{app.url}/?{urlencode(query)}"
