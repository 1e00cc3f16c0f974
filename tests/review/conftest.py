import shutil
import threading

import pytest
from review.scene import write_scene
from werkzeug.serving import make_server

from rgbt_mpt.review.server import HOST, create_app

# Chromium must not contact its update and sync services.
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class ReviewServer:
    """The product's application on a loopback port that a restart keeps."""

    def __init__(self):
        self._server, self.port = None, 0

    @property
    def address(self):
        return f"http://{HOST}:{self.port}/"

    def start(self, directory):
        self.stop()
        self._server = make_server(HOST, self.port, create_app(directory), threaded=True)
        self.port = self._server.port
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        self._thread.start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._thread.join()
        self._server = None


@pytest.fixture(scope="module")
def original_scene(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review") / "scene"
    write_scene(directory)
    return directory


@pytest.fixture
def scene(original_scene, tmp_path):
    return shutil.copytree(original_scene, tmp_path / "scene")


@pytest.fixture
def server():
    server = ReviewServer()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on a request that leaves the loopback interface."""
    page, errors, urls = browser.new_page(viewport={"width": 1100, "height": 800}), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.context.close()
    assert not errors
    assert all(url.startswith(f"http://{HOST}:") for url in urls)
