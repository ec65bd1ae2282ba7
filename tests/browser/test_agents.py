"""Side calls, and the pages that no link in the demo leads to."""

import io

import pytest
from django.core.management import call_command
from playwright.sync_api import expect

from tests.browser.test_every_page import faults
from tests.conversations.bots import test_old_format
from tests.support.side_calls import record_chat

pytestmark = pytest.mark.services


def test_a_side_call_loads_when_it_is_opened(page):
    chat = record_chat("suggestions", labelled=True)
    page.goto(chat.get_absolute_url())
    page.locator(".side-calls > summary").first.click()
    page.locator(".side-call > summary").first.click()
    expect(page.locator(".side-call").first).to_contain_text("Can I add a bag?")
    assert page.get_by_text("Can I add a bag?").count() == 1
    assert faults(page) == []
    page.get_by_role("link", name="Open this call").first.click()
    expect(page.get_by_role("heading", name="A side call")).to_be_visible()
    assert faults(page) == []
    page.goto(f"{chat.get_absolute_url()}calls/")
    assert faults(page) == []


def test_a_preview_appears_when_its_job_ends_and_can_be_confirmed(page, run_jobs):
    call_command("import_conversations", test_old_format.EXPORT, stdout=io.StringIO())
    page.goto("/apps/shop/")
    page.get_by_role("link", name="File them again").click()
    for button, outcome in [("Preview 3", "Examples of what would leave"), ("File 3", "Check the agents")]:
        page.get_by_role("button", name=button).click()
        expect(page.get_by_text("Waiting for a worker")).to_be_visible()
        run_jobs()
        expect(page.get_by_text(outcome)).to_be_visible()
        assert faults(page) == []
