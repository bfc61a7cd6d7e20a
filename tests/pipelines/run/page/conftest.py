import shutil

import pytest
from playwright.sync_api import sync_playwright

from elements.marker_model import write_marker
from pipelines.run.page.browsing import SCREENS, TOKEN, Tab
from pipelines.run.recording.footage import HEIGHT, WIDTH


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, which must not outlast these tests."""
    program = shutil.which("chromium-headless-shell")
    assert program, "scripts/test installs chromium-headless-shell"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def start(site):
    """start(*parts) gives a worker whose model finds the films' visitor."""
    write_marker(site.folder / "marker.onnx", WIDTH, HEIGHT)

    def start_worker(*parts, token=TOKEN):
        worker = site.start(*parts, env={"SLUICE_TOKEN": token})
        worker.token = token
        return worker

    return start_worker


@pytest.fixture
def visit(browser, start):  # `start` is named so that the tabs close before the workers end
    """visit(worker) gives a tab, far from any site's time zone. The test fails if the tab has faults."""
    tabs = []

    def open_tab(worker, view="", screen="desktop", home=None):
        """A `home` is opened with the login in the address bar."""
        login = None if home else {"username": "user", "password": TOKEN}
        context = browser.new_context(
            http_credentials=login, timezone_id="Pacific/Chatham", locale="en-GB", **SCREENS[screen]
        )
        tabs.append(Tab(context, home or f"http://127.0.0.1:{worker.port}/", screen == "phone"))
        tabs[-1].page.goto((home.replace("//", f"//user:{TOKEN}@") if home else tabs[-1].home) + view)
        return tabs[-1]

    yield open_tab
    faults = [fault for tab in tabs for fault in tab.faults]
    for tab in tabs:
        tab.page.context.close()
    assert faults == []
