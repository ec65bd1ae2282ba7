"""The Connect page, the import page and the Try tab, with each example run as it is shown."""

import os
import subprocess
import sys

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from conversations.models import Conversation
from tests.support.chats import order_chat
from tests.support.server import ROOT

expect.set_options(timeout=20_000)


@pytest.mark.parametrize(
    ("snippet", "program", "nanos"),
    [
        ("curl", "sh", 186_000),
        ("record", sys.executable, 6_000_000),
        ("traces", sys.executable, 6_000_000),
        ("context", sys.executable, 6_000_000),
    ],
    ids=["curl", "record", "traces", "context"],
)
def test_each_snippet_turns_the_page_green(page, live_server, settings, claude, snippet, program, nanos):
    settings.BASE_URL = live_server.url
    page.goto(reverse("connect:index"))
    page.get_by_label("Name").fill("my-bot")
    page.get_by_role("button", name="Make a key").click()
    expect(page.get_by_role("status").filter(has_text="No call has arrived with this key")).to_be_visible()

    subprocess.run(
        ["sh", "-c", page.text_content("#environment") + '\nexec "$0"', program],
        input=page.text_content(f"#{snippet}").encode(),
        env=os.environ
        | {"ANTHROPIC_API_KEY": "test", "ANTHROPIC_BASE_URL": claude.url, "PYTHONPATH": str(ROOT / "client")},
        check=True,
    )

    page.get_by_role("link", name="Open its conversation").click()
    stored = Conversation.objects.get()
    expect(page).to_have_url(live_server.url + stored.get_absolute_url())
    assert (stored.user_id, stored.message_count, stored.cost_nanos) == ("customer-17", 2, nanos)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_the_import_pages_examples_import_and_the_report_appears_by_itself(page, run_jobs, suffix):
    page.goto(reverse("transfer:index"))
    example = page.text_content(f"#{suffix}-example").encode()
    page.get_by_label("File").set_input_files(
        {"name": f"a.{suffix}", "mimeType": "text/plain", "buffer": example}
    )
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("button", name="Stop")).to_be_visible()

    run_jobs()

    page.get_by_role("link", name="See the conversations").click()
    expect(page.get_by_role("link", name="Where is order 48213?")).to_be_visible()
    assert Conversation.objects.get().cost_nanos == 14 * 3000 + 6 * 15_000


def test_trials_stack_up_to_be_compared_and_a_failure_keeps_them(page, claude):
    conversation = order_chat()
    claude.reply("I have no record of it.")
    claude.reply("It is 48213.")
    claude.fail(400, "invalid_request_error", "The prompt is too long.")
    page.goto(reverse("assistant:try", args=[conversation.pk]))
    page.get_by_label("Message").fill("What was my order number?")

    for count, strategy in enumerate(["last_turns", "hybrid"], start=1):
        page.get_by_label("Strategy").select_option(strategy)
        page.click("#try")
        expect(page.locator(".trial")).to_have_count(count)
    page.click("#try")

    expect(page.locator("#trial-form")).to_contain_text("The prompt is too long.")
    expect(page.locator(".trial")).to_contain_text(["It is 48213.", "I have no record of it."])
    assert ["48213" in str(request) for request in claude.requests[:2]] == [False, True]
    assert conversation.messages.count() == 80
