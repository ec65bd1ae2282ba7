"""A newcomer's first half hour, on an empty installation with its real web server and workers."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import follow, press, rewrite_summary, search, verdict
from tests.support.chats import order_talk
from tests.support.server import PASSWORD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services


def conversation(user_id, said):
    messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(said)]
    return json.dumps({"user_id": user_id, "messages": messages})


@pytest.mark.parametrize("site", ["SQLite", "PostgreSQL"], indirect=True)
def test_from_a_file_to_an_edited_context_an_alert_and_an_erasure(visitor, site, tmp_path):
    page, file = visitor, tmp_path / "chats.jsonl"
    file.write_text(f"{conversation('buyer', order_talk())}\n{conversation('顾客', ['我想退款', '好的'])}\n")

    page.goto("/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    follow(page, "Import a file")
    page.locator("[type=file]").set_input_files(file)
    press(page, "Import")
    expect(page.locator(".stats")).to_contain_text(re.compile(r"New conversations\s*2"))
    follow(page, "See the conversations")
    search(page, "退款")
    expect(page.locator("[data-row]")).to_have_count(1)
    search(page, "821")
    expect(page.locator("mark").first).to_have_text("821")
    follow(page, "Does the lamp")

    follow(page, "Context map")
    page.get_by_label("Token budget").fill("500")
    page.get_by_role("searchbox", name="Find").fill("48213")
    expect(verdict(page, "token_window")).to_have_text("lost")
    expect(verdict(page, "hybrid")).to_have_text("key facts")
    page.get_by_role("slider").fill("5")
    expect(verdict(page, "token_window")).to_have_text("messages")

    page.locator(".tabs").get_by_role("link", name="Summary").click()
    press(page, "Summarise")
    expect(page.locator("#summary .prose")).to_contain_text("48213")
    rewrite_summary(page, "The buyer wants the lamp in teal.")
    expect(page.locator("#summary")).to_contain_text("Version 2")
    conversation_path = re.search(r"/conversations/[^/]+", page.url)[0]
    assert "lamp in teal" in site.api.post(f"/api/v1{conversation_path}/context", json={}).text

    follow(page, "Costs")
    follow(page, "Budgets")
    page.get_by_label("User id").fill("buyer")
    press(page, "Set their budget")
    page.locator("[name=daily_nanos]").fill("1")
    page.get_by_label("Recipients").fill("operator@example.com")
    press(page, "Save")
    usage = {"input_tokens": 0, "output_tokens": 100_000}
    response = {"id": "msg_1", "model": "claude-sonnet-4-6", "content": [], "usage": usage}
    site.api.post("/api/v1/calls", json={"user_id": "buyer", "response": response}).raise_for_status()
    mail = site.data_dir / "mail"
    wait_until(lambda: any("$1.50" in each.read_text() for each in mail.glob("*")), what="the mail")
    follow(page, "Alerts")
    expect(page.locator("main")).to_contain_text("buyer")

    page.goto("/privacy/?user=buyer")
    page.locator("#erase").get_by_role("checkbox").check()
    press(page, "Erase user")
    expect(page.locator("#erase")).to_contain_text("admin erased them")
    follow(page, "Costs")
    follow(page, "Alerts")
    expect(page.locator("main")).not_to_contain_text("buyer")
    follow(page, "Conversations")
    expect(page.locator("[data-row]")).to_contain_text(["顾客"])
    expect(page.locator("[data-row]")).to_have_count(1)
    assert site.api.get("/api/v1/spend").json()["total_usd"] == "1.5"
