import pytest

from benchmarks.browser import chromium, find_chromium


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright")
    if not find_chromium():
        pytest.skip("Chromium is not installed")
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A page that must raise no error, and must ask for nothing beyond this computer."""
    tab, faults = browser.new_page(), []
    tab.on("pageerror", faults.append)
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    local = ("file:", "data:", "http://127.0.0.1:")
    tab.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield tab
    tab.close()
    assert faults == []
