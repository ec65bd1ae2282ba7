"""Seven questions on the demo, each answered in a few clicks from the overview."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import follow, press, rewrite_summary, search, verdict

pytestmark = [pytest.mark.services, pytest.mark.parametrize("site", ["demo"], indirect=True)]


def test_who_went_over_budget_yesterday_and_in_which_conversation(operator):
    over = operator.get_by_role("row").filter(has_text="Yesterday").filter(has_text="sample-heavy-user")
    over.get_by_role("link").click()
    rows = operator.get_by_label("Most expensive conversations").locator("[data-row]")
    expect(rows).to_have_count(4)
    rows.first.get_by_role("link").first.click()
    expect(operator.get_by_label("Breadcrumb")).to_contain_text("sample-heavy-user")
    expect(operator.get_by_text("Turn 1", exact=True)).to_be_visible()


def test_calls_with_no_price_get_one_and_last_week_is_corrected(operator):
    follow(operator, "Fix the price")
    follow(operator, "Add its price")
    operator.locator("[name=input_nanos]").fill("3")
    operator.locator("[name=output_nanos]").fill("15")
    press(operator, "Save")
    expect(operator.locator(".stats")).to_contain_text("Old total")
    press(operator, re.compile(r"Reprice \d+ calls"))
    expect(operator.get_by_text(re.compile(r"Repriced \d+ calls"))).to_be_visible()
    follow(operator, "Overview")
    expect(operator.get_by_text("no price")).to_have_count(0)


def test_which_chat_mentions_this_part_of_an_order_number(operator):
    search(operator, "4821")
    found = operator.locator("[data-row]").filter(has_text="My order number is 48213")
    found.get_by_role("link").first.click()
    expect(operator.locator("h1")).to_have_text("What was my order number?")
    expect(operator.locator("mark").first).to_be_in_viewport()


def test_what_the_bot_saw_and_what_was_dropped(operator):
    follow(operator, "See why it forgot")
    expect(verdict(operator, "sent")).to_have_text("lost")
    expect(verdict(operator, "hybrid").locator(".good")).to_be_visible()
    expect(operator.get_by_label("The request under really sent")).not_to_contain_text("48213")
    follow(operator, "Compare full with really sent")
    expect(operator.get_by_label("The request under full")).to_contain_text("Only this one has turns 1–31")
    operator.locator(".said .match").click()
    expect(operator.locator("#m4")).to_contain_text("My order number is 48213")


def test_a_summary_is_fixed_goes_out_next_turn_and_is_undone(operator):
    fix = "The launch has moved to the spring."
    operator.goto("/conversations/?app=meeting-notes")
    follow(operator, "Planning: the new stock service")
    tab = operator.locator(".tabs").get_by_role("link", name="Summary")
    tab.click()
    rewrite_summary(operator, fix)
    follow(operator, "See the next request")
    expect(operator.locator(".request")).to_contain_text(fix)
    tab.click()
    press(operator, "Restore version 1")
    expect(operator.locator("#summary")).to_contain_text("Version 3")
    follow(operator, "See the next request")
    expect(operator.locator(".request")).not_to_contain_text(fix)


def test_which_strategy_to_use_and_what_it_saves(operator):
    follow(operator, "Strategy lab")
    advice = operator.get_by_label("Advice")
    expect(advice).to_contain_text(re.compile(r"\d+% less"))
    expect(operator.locator(".chart .point").first).to_be_visible()
    advice.get_by_role("button", name="Make default").click()
    expect(advice).to_contain_text("Default policy")

    follow(operator, "Policies")  # Put back what the other tests count on.
    original = operator.locator("[data-row]").filter(has_text="12,000")
    original.get_by_role("button", name="Make default").click()
    expect(original.get_by_role("button", name="Make default")).to_have_count(0)


def test_a_customer_is_erased_and_their_readers_are_shown(operator):
    follow(operator, "我的订单号是多少")
    operator.locator("main").get_by_role("link", name="Privacy").click()
    expect(operator.locator("#readers")).to_contain_text("admin")
    operator.locator("#erase").get_by_role("checkbox").check()
    press(operator, "Erase user")
    expect(operator.locator("#erase")).to_contain_text("admin erased them")
    expect(operator.locator("#readers")).to_contain_text("admin")
    follow(operator, "Overview")
    search(operator, "73920")
    expect(operator.locator("[data-row]")).to_have_count(0)
