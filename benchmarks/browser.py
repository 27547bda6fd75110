"""Chromium and the explorer's server, for the benchmarks, the tests and the manual's pictures."""

import contextlib
import shutil
import signal
import subprocess
import sys

_QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
MODEL = "Bokeh.documents[0].get_model_by_name"


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in _QUIET)]
        with playwright.chromium.launch(executable_path=find_chromium(), args=flags) as browser:
            yield browser


@contextlib.contextmanager
def explorer(*arguments):
    """Run ``widemargin explore``, and give its address."""
    program = "import sys; from widemargin._cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "explore", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGTERM)


def open_explorer(page, address):
    page.set_viewport_size({"width": 1200, "height": 860})
    page.goto(address)
    page.wait_for_function("window.Bokeh?.documents[0]?.is_idle", timeout=15_000)
