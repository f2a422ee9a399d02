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


def rendered(url, folder, until=lambda page: "</body>" in page):
    """The page's HTML, once it has loaded and `until` holds of it.

    Leaves `screenshot.png` and `page.html` in the folder, also if it never does.
    """
    with _browser(folder) as call:
        target = call("Target.createTarget", url="about:blank")
        tab = partial(call, session=call("Target.attachToTarget", **target, flatten=True))
        tab("Page.navigate", url=url)

        def ready():
            page = tab("Runtime.evaluate", expression=_HTML)["result"].get("value", "")
            (folder / "page.html").write_text(page, encoding="utf-8")
            time.sleep(0.3)
            return until(page) and page

        try:
            return wait_for(ready, "the page is drawn")
        finally:
            picture = base64.b64decode(tab("Page.captureScreenshot")["data"])
            (folder / "screenshot.png").write_bytes(picture)


@contextlib.contextmanager
def _browser(folder):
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
