"""Pages as headless Chromium builds them. It can reach nothing but loopback."""

import base64
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import time
from functools import partial

import pytest

from support.processes import wait_for

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--remote-debugging-pipe", "--window-size=1500,1000", "--disable-dev-shm-usage"),
]
_LOADED = "document.readyState == 'complete' && location.href != 'about:blank'"
_HTML = f"{_LOADED} ? document.documentElement.outerHTML : ''"
# The middle of the element, if it is there and nothing covers it.
_PLACE = """(() => {
  const element = [...document.querySelectorAll(%s)].findLast(x => x.textContent.includes(%s));
  if (!element) return null;
  element.scrollIntoView({block: "nearest"});
  const box = element.getClientRects()[0];
  if (!box) return null;
  const x = box.left + Math.min(box.width / 2, 20), y = box.top + box.height / 2;
  return element.contains(document.elementFromPoint(x, y)) ? {x, y} : null;
})()"""


def rendered(url, folder, until=lambda page: "</body>" in page):
    """The page's HTML, once it has loaded and `until` holds of it.

    Leaves `screenshot.png` and `page.html` in the folder, also if it never does.
    """
    with browser_tab(folder) as tab:
        tab.open(url)
        return tab.page(until)


@contextlib.contextmanager
def browser_tab(folder):
    """Yields the tab of a new browser, and leaves its last `screenshot.png` in the folder."""
    with devtools(folder) as call:
        tab = Tab(call, call("Target.createTarget", url="about:blank"), folder)
        try:
            yield tab
        finally:
            tab.screenshot()


class Tab:
    """Does what a user does, with the mouse and the browser's buttons."""

    def __init__(self, call, target, folder):
        self._browser, self._folder = call, folder
        self._call = partial(call, session=call("Target.attachToTarget", **target, flatten=True))

    def open(self, url):
        self._call("Page.navigate", url=url)

    def reload(self):
        self.value("window.isOld = true")
        self._call("Page.reload")
        self.wait("!window.isOld")

    def back(self):
        history = self._call("Page.getNavigationHistory")
        before = history["entries"][history["currentIndex"] - 1]
        self._call("Page.navigateToHistoryEntry", entryId=before["id"])

    def click(self, selector, text=""):
        """Click the innermost element that matches and has the text, as soon as it can be seen."""
        place = self.wait(_PLACE % (json.dumps(selector), json.dumps(text)))
        for event in ("mousePressed", "mouseReleased"):
            self._call("Input.dispatchMouseEvent", type=event, button="left", clickCount=1, **place)

    @contextlib.contextmanager
    def follow(self, text):
        """Click the link with this text, and yield the tab that it opens."""
        known = {each["targetId"] for each in self._targets("page")}
        self.click("a", text)
        new = wait_for(
            lambda: [each for each in self._targets("page") if each["targetId"] not in known],
            "the link opens a tab",
        )
        target = {"targetId": new[0]["targetId"]}
        try:
            yield Tab(self._browser, target, self._folder)
        finally:
            self._browser("Target.closeTarget", **target)
            self._call("Page.bringToFront")

    def value(self, expression):
        """What some JavaScript gives, or None if it throws or the page is being replaced."""
        try:
            reply = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        except AssertionError as error:
            if "context" not in str(error) and "navigated" not in str(error):
                raise
            return None
        return None if "exceptionDetails" in reply else reply["result"].get("value")

    def wait(self, expression):
        """Its first true value."""
        return wait_for(lambda: self.value(expression), f"the page has {expression}")

    def page(self, until):
        """The page's HTML, once it has loaded and `until` holds of it."""

        def ready():
            page = self.value(_HTML) or ""
            (self._folder / "page.html").write_text(page, encoding="utf-8")
            time.sleep(0.2)
            return until(page) and page

        return wait_for(ready, "the page is drawn")

    def frame(self):
        """The page's sandboxed frame, which Chromium keeps apart like another tab."""
        found = wait_for(lambda: self._targets("iframe"), "the page has a frame")[0]
        return Tab(self._browser, {"targetId": found["targetId"]}, self._folder)

    def screenshot(self, name="screenshot"):
        picture = base64.b64decode(self._call("Page.captureScreenshot")["data"])
        (self._folder / f"{name}.png").write_bytes(picture)

    def _targets(self, kind):
        targets = self._browser("Target.getTargets")["targetInfos"]
        return [x for x in targets if x["type"] == kind and not x["url"].startswith("chrome")]


@contextlib.contextmanager
def devtools(folder):
    """Yields a function that makes a call of the DevTools protocol, which runs on files 3 and 4."""
    root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [CHROMIUM, *_FLAGS, *root, f"--user-data-dir={folder / 'profile'}"]
    piped = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command]
    numbers = itertools.count(1)
    with subprocess.Popen(piped, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
        messages = _messages(browser.stdout)

        def call(method, session=None, **params):
            request = {"id": next(numbers), "method": method, "params": params} | (session or {})
            browser.stdin.write(json.dumps(request).encode() + b"\0")
            browser.stdin.flush()
            reply = next(message for message in messages if message.get("id") == request["id"])
            assert "result" in reply, reply
            return reply["result"]

        yield call  # The browser ends when its input is closed.


def _messages(stream):
    rest = b""
    while chunk := stream.read1(2**20):
        *whole, rest = (rest + chunk).split(b"\0")
        yield from map(json.loads, whole)
