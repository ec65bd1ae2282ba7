"""Chromium, through Playwright. Without a browser these tests are skipped, except in CI."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = ["chromium", "chromium-browser", "google-chrome"]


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
    """A page signed in as the admin. An error in its console fails the test."""
    context = browser.new_context(base_url=live_server.url, viewport={"width": 1280, "height": 800})
    session = admin_client.cookies[settings.SESSION_COOKIE_NAME]
    context.add_cookies([{"name": session.key, "value": session.value, "url": live_server.url}])
    page = context.new_page()
    page.errors = []
    page.on("console", lambda entry: entry.type == "error" and page.errors.append(entry.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    yield page
    context.close()
    assert page.errors == []
