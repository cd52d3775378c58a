import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def houses(tmp_path):
    """houses.csv, in which every column is independent of the others."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "ref": [f"h{i:03d}" for i in range(120)],
            "area": rng.integers(40, 300, 120),
            "price": rng.normal(250_000, 60_000, 120).round(-2),
            "garden": rng.normal(50, 9, 120).round(2),
            "town": rng.choice(["Ayr", "Köln", "Rye"], 120),
        }
    )
    frame.loc[3, "garden"] = np.nan
    frame.to_csv(tmp_path / "houses.csv", index=False)
    return frame


@pytest.fixture
def start(tmp_path):
    """Start `nearwise teach` in a temporary folder. The process gets the page's `address`."""
    pytest.importorskip("uvicorn", reason="the page needs the teach extra")
    started = []

    def start(line):
        command = [sys.executable, "-m", "nearwise", "teach", *shlex.split(line), "--no-browser"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        started.append(server := subprocess.Popen(command, cwd=tmp_path, **pipes))
        address = re.search(r"http://\S+", server.stdout.readline())
        assert address, server.stderr.read()
        server.address = address[0]
        return server

    yield start
    for server in started:
        server.kill()
        server.communicate()


@pytest.fixture(scope="module")
def browser():
    # Where a browser is known to be installed, its absence must not pass for success.
    missing = pytest.fail if os.environ.get("NEARWISE_REQUIRE_BROWSER") else pytest.skip
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        missing("the browser tests need chromium on the PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("the browser tests need the playwright package")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_CHROMIUM)


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    return expect


@pytest.fixture
def page(browser):
    """A tab, on which a script's error or a request to another server fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    context.close()
    assert not faults
