import os

import pytest
from playwright.sync_api import expect

from opbench.results.store.store import Store
from support.browser import PROGRAMS, chromium
from support.site_runs import site_runs

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program(*PROGRAMS)) as launched:
        yield launched


@pytest.fixture(scope="session")
def build(opbench, tmp_path_factory):
    """Store runs, build their site with the real command, and return its folder."""

    def site(runs, *options):
        folder = tmp_path_factory.mktemp("dashboard")
        with Store(folder / "store.sqlite") as store:
            for run in runs:
                store.save(run)
        done = opbench(
            "dashboard", "-o", folder / "site", *options, env=os.environ | {"OPBENCH_STORE": str(store.path)}
        )
        assert done.returncode == 0, done.stderr
        return folder / "site"

    return site


@pytest.fixture(scope="session")
def site(build):
    return build(site_runs())


@pytest.fixture
def page(browser):
    """A tab that fails the test if it logs an error or asks the network for anything."""
    context = browser.new_context()
    tab = context.new_page()
    faults = []
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error))
    local = ("file:", "data:", "blob:", "http://127.0.0.1:")
    tab.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield tab
    context.close()
    assert faults == []
