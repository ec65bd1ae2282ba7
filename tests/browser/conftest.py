"""Chromium, through Playwright. Without a browser these tests are skipped, except in CI."""

import os
import shutil
from contextlib import closing, contextmanager, nullcontext

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.postgres import scratch_database
from tests.support.server import Installation

BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
PATIENCE_MS = 60_000  # It guards against a hang, and measures nothing.

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not path:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Browser tests need Chromium on PATH, or its path in CHROMIUM.")
    # Playwright's blocking API runs an event loop in this thread, which Django takes for async code.
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser, live_server, admin_client, settings):
    """A page on Django's test server, signed in as the admin."""
    session = admin_client.cookies[settings.SESSION_COOKIE_NAME]
    with _watched_page(browser, live_server.url) as page:
        page.context.add_cookies([{"name": session.key, "value": session.value, "url": live_server.url}])
        yield page


@pytest.fixture(scope="module")
def site(request, browser, tmp_path_factory):
    """`ctxadmin serve`. Parametrize it with "demo" for sample data, or with "PostgreSQL"."""
    kind = getattr(request, "param", "empty")
    with scratch_database() if kind == "PostgreSQL" else nullcontext("") as url:
        with closing(Installation(tmp_path_factory.mktemp("site"), DATABASE_URL=url)) as site:
            site.serve(*(["--demo"] if kind == "demo" else []))
            yield site
        assert "Traceback" not in site.server.output, site.server.output


@pytest.fixture
def visitor(browser, site):
    """A page on `site`, not signed in."""
    with _watched_page(browser, site.url) as page:
        yield page


@pytest.fixture
def operator(visitor, site):
    """A page on `site`, signed in, and showing the overview."""
    cookies = site.operator.cookies.items()
    visitor.context.add_cookies([{"name": name, "value": value, "url": site.url} for name, value in cookies])
    visitor.goto("/")
    return visitor


def _is_fault(entry):
    """htmx logs these two when a newer request takes the place of one that is under way."""
    return entry.type == "error" and not entry.text.startswith(("htmx:afterRequest", "htmx:sendAbort"))


@contextmanager
def _watched_page(browser, url):
    """An error in its console, such as a breach of the Content-Security-Policy, fails the test."""
    with closing(browser.new_context(base_url=url, viewport={"width": 1280, "height": 800})) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.errors = []
        page.on("console", lambda entry: _is_fault(entry) and page.errors.append((page.url, entry.text)))
        page.on("pageerror", lambda error: page.errors.append((page.url, str(error))))
        yield page
    assert page.errors == []
