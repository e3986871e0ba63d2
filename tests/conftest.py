import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
import venv
from pathlib import Path

import hypothesis
import matplotlib
import nbformat
import pytest

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")
matplotlib.use("Agg")
OFFLINE = {"PIP_NO_INDEX": "1", "PYTHONPATH": "", "PIP_NO_BUILD_ISOLATION": "0"}  # "0" means no isolation


@pytest.fixture
def bare(tmp_path):
    """Runs a Python that has every package of ours but Weightbook, in an empty folder."""
    venv.create(tmp_path / "env", symlinks=True)
    [site] = (tmp_path / "env").glob("lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "weightbook" not in package.name and package.name != "__pycache__":
            (site / package.name).symlink_to(package)
    (tmp_path / "work").mkdir()

    def run(*arguments):
        command = [tmp_path / "env/bin/python", *arguments]
        return subprocess.run(
            command, cwd=tmp_path / "work", env=os.environ | OFFLINE, capture_output=True, text=True
        )

    assert "No module named 'weightbook'" in run("-c", "import weightbook").stderr
    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("needs Chromium or Chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def read_offline(browser):
    """`read_offline(file)` opens a page, checks that it is whole and clean offline, and returns it."""
    context, faults = browser.new_context(offline=True, viewport={"width": 390, "height": 900}), []

    def read(file):
        page = context.new_page()
        page.on("requestfailed", lambda request: faults.append(request.url))
        page.on("pageerror", faults.append)
        page.goto(file.as_uri())
        assert faults == []
        assert page.locator(".stderr, merror").count() == 0
        for width in 390, 1300:  # whatever is wider than the screen scrolls by itself
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            edges = page.locator(".verdict").evaluate_all(
                "all => all.map(e => e.getBoundingClientRect().right)"
            )
            assert max(edges, default=0) <= width
        assert page.locator("img").evaluate_all("all => all.every(image => image.naturalWidth && image.alt)")
        for link in page.locator("a").evaluate_all(
            "all => all.map(a => a.protocol == 'file:' && a.pathname)"
        ):
            assert not link or Path(urllib.request.url2pathname(link)).exists()
        return page

    yield read
    context.close()


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    """JupyterLab on loopback, with settings of its own. Yields its address and its folder."""
    root = tmp_path_factory.mktemp("lab")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = root / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')
    own = {"JUPYTERLAB_SETTINGS_DIR": root / "settings", "JUPYTERLAB_WORKSPACES_DIR": root / "workspaces"}
    options = [
        f"--port={port}",
        "--ip=127.0.0.1",
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
        "--IdentityProvider.token=test",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=root,
        env=os.environ | own,
        stderr=subprocess.DEVNULL,
    )
    address = f"http://127.0.0.1:{port}"
    for _ in range(600):
        try:
            urllib.request.urlopen(f"{address}/api").close()
            break
        except OSError:
            time.sleep(0.1)
    yield address, root
    server.terminate()
    server.wait(30)


@pytest.fixture
def lab(browser, lab_server, request):
    """`lab(*cells)` runs these code cells as a notebook in JupyterLab, and returns the Playwright page."""
    address, root = lab_server
    page = browser.new_page(viewport={"width": 1300, "height": 1100})
    page.set_default_timeout(180_000)

    def run(*cells):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, root / f"{request.node.name}.ipynb")
        page.goto(f"{address}/lab/tree/{request.node.name}.ipynb?token=test&reset")
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(f"{kernel}?.status === 'idle' && {kernel}.connectionStatus === 'connected'")
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        errors = page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert errors.all_inner_texts() == []
        return page

    yield run
    page.close()


def pytest_sessionstart():
    """A shell starts a background job with interrupts ignored, so a test that sends one would not end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
