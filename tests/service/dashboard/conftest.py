import contextlib
import functools

import httpx
import pytest
from playwright.sync_api import expect

from testkit.harness.browsers import CHROMIUM, LAPTOP, chromium
from testkit.harness.missing import missing_program
from testkit.inputs.dashboard_examples import bundled

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


class Dashboard:
    """A page, and the server behind it."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        self.api = httpx.Client(base_url=url, timeout=120)
        self.errors, self.refusals = [], []
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", self._logged)
        page.on("request", self._requested)

    def _logged(self, message):
        # The browser itself logs each refused request, and a test names those that it expects.
        expected = any(f"with a status of {code}" in message.text for code in self.refusals)
        if message.type in ("error", "warning") and not expected:
            self.errors.append(message.text)

    def _requested(self, request):
        if not request.url.startswith((self.url, "blob:")):
            self.errors.append(f"the page asked another host for {request.url}")

    def solve(self, request, sources=None, verb="solve"):
        result = self.api.post(f"/v1/{verb}", json=request).json()
        assert "id" in result, result
        if sources:
            self.api.put(f"/v1/solves/{result['id']}/sources", json=sources).raise_for_status()
        return result

    def example(self, name):
        """Its result, with the view that the page will be given."""
        example = bundled(name)
        request = example["request"]
        viewed = self.solve(request | {"options": request["options"] | {"view": True}})
        return self.solve(**example) | {"view": viewed["view"]}

    def go(self, address):
        # Coming from a page with no solve, nothing that an earlier test opened is kept.
        self.page.goto(f"{self.url}/#/elsewhere")
        self.page.get_by_text("There is no such page").wait_for()
        self.page.goto(f"{self.url}/#/{address}")

    def open(self, result, rest=""):
        self.go(f"solves/{result['id']}{rest}")

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def selected(self, pane):
        return self.region(pane).get_by_role("option", selected=True)

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).first.click()


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, no other test can start an event loop."""
    if CHROMIUM is None:
        missing_program("Chromium is missing: run .ci/setup/chromium.sh")
    with chromium() as browser:
        yield browser


@contextlib.contextmanager
def _visiting(browser, url):
    with browser.new_context(viewport=LAPTOP) as context:
        context.set_default_timeout(PATIENCE_MS)
        dashboard = Dashboard(context.new_page(), url)
        with dashboard.api:
            yield dashboard
        assert dashboard.errors == []


@pytest.fixture(scope="module")
def visiting(browser):
    return functools.partial(_visiting, browser)


@pytest.fixture(scope="module")
def _dashboard(visiting, server_url):
    with visiting(server_url) as dashboard:
        yield dashboard


@pytest.fixture
def dash(_dashboard):
    """Fails the test if the page logs an error, throws, or asks another host for anything."""
    yield _dashboard
    errors, _dashboard.errors[:], _dashboard.refusals[:] = list(_dashboard.errors), [], []
    assert errors == []
