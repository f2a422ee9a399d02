"""Pages as headless Chromium builds them. It can reach nothing but loopback."""

import os
import shutil
import subprocess

import pytest

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--virtual-time-budget=20000", "--window-size=1500,1000", "--disable-dev-shm-usage"),
]


def rendered(url, folder):
    """The page's HTML after its scripts have run. Leaves `screenshot.png` and `page.html`."""
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    files = [f"--user-data-dir={folder / 'profile'}", f"--screenshot={folder / 'screenshot.png'}"]
    command = [CHROMIUM, *_FLAGS, *root, *files, "--dump-dom", url]
    page = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    (folder / "page.html").write_text(page, encoding="utf-8")
    return page
