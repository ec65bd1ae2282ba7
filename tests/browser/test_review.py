"""Reviewing by keyboard, and choosing conversations over several pages."""

from playwright.sync_api import expect

from conversations.models import Conversation, Flag, Note, ReviewLabel
from tests.browser.steps import follow, press
from tests.conversations.review.chats import failed_lookup, post


def test_a_reviewer_goes_through_a_group_by_keyboard(page, api):
    for number in range(2):
        post(api, failed_lookup(), f"s{number}")
    page.goto("/conversations/review/")

    def key(name):
        with page.expect_navigation():
            page.keyboard.press(name)

    page.keyboard.press("j")
    key("Enter")
    expect(page.locator(":target")).to_have_id("m2")
    expect(page.get_by_text("No answer.").first).to_be_in_viewport()
    for shortcut, text in [("c", "The warehouse is down"), ("l", "outage")]:
        page.keyboard.press(shortcut)
        page.keyboard.type(text)
        page.keyboard.press("Escape")
    key("r")
    key("a")
    key("n")
    expect(page.get_by_text("That was the last one")).to_be_visible()
    assert (Note.objects.get().text, ReviewLabel.objects.get().text) == ("The warehouse is down", "outage")
    assert Flag.objects.open().get().assignee.username == "admin"


def test_ticks_outlast_paging_and_are_used_up_by_an_action(page, api, monkeypatch):
    monkeypatch.setattr("conversations.views.listing.PAGE_SIZE", 2)
    for number in range(5):
        post(api, [f"Chat {number}"], f"s{number}")
    page.goto("/conversations/")
    page.get_by_label("Select all on this page").check()
    follow(page, "Next page")
    page.get_by_label("Select Chat 1").check()
    expect(page.locator("output")).to_have_text("3 selected, 2 not on this page")
    press(page, "Archive")
    expect(page.get_by_text("Archived 3 conversations")).to_be_visible()
    expect(page.locator(".bulk")).to_be_hidden()
    assert sorted(Conversation.objects.filter(is_archived=True).values_list("session_id", flat=True)) == [
        "s1",
        "s3",
        "s4",
    ]


def test_sample_data_goes_only_after_a_yes(page, api):
    post(api, ["Hello"], is_sample=True)
    page.goto("/")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Remove it")
    assert Conversation.objects.count() == 1
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Remove it")
    expect(page.get_by_text("Sample data is loaded")).to_have_count(0)
    assert Conversation.objects.count() == 0
