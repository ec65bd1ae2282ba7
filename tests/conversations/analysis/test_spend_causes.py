import re
from datetime import date, timedelta
from random import Random

import pytest
import time_machine

from conversations.analysis import profiling
from costs import change
from costs.reports.selection import Selection
from tests.support.cache_bots import PROMPT, START, Bot, made_up_chats, prose, record
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db

BROKEN = "time in the prompt"


@pytest.fixture(autouse=True)
def friday():
    with time_machine.travel(START + timedelta(days=3), tick=False):
        yield


def day(offset, habit="plain", *, chats=5, minutes=0, **fields):
    """A day of a sample bot's chats. Day 0 is Tuesday."""
    bot = Bot("shop-bot", habit, start=START + timedelta(days=offset, minutes=minutes), **fields)
    calls = bot.calls(made_up_chats(chats, turns=(3, 3)))
    record([call | {"session_id": f"{call['session_id']}-{offset}-{minutes}"} for call in calls])
    profiling.catch_up(seconds=60)


def between(before, after, **filters):
    before, after = (date(2026, 12, 1) + timedelta(days=offset) for offset in (before, after))
    return change.compare(Selection(after, after, **filters), Selection(before, before, **filters))


def test_lost_caching_has_its_cause_and_start_and_leads_to_the_finding():
    day(-1)
    day(0, chats=2)
    day(0, BROKEN, minutes=305)  # Its first call, at 14:05, is a cold start and wastes nothing.
    day(1, BROKEN)
    cause = "lost caching in shop-bot since Tuesday 14:07, when its prompt began to change between calls."
    assert cause in change.sentence(between(-1, 1))
    assert "since" not in change.sentence(between(-1, 1, user_id="user-1"))
    finance = signed_in_as("finance")
    page = finance.get(between(-1, 1).url)
    driver = page.context["parts"][0].drivers[0]
    assert f'id="{driver.cause.url.partition("#")[2]}"' in finance.get(driver.cause.url).text
    assert {finance.get(url).status_code for _, url in driver.links} == {200}


def test_a_break_that_the_baseline_had_too_is_given_no_start():
    day(0, chats=6)
    day(0, BROKEN, chats=2, minutes=300)
    day(1, BROKEN, chats=8)
    assert change.sentence(between(0, 1)).endswith(", as the system prompt changes between calls.")


def test_a_broken_bot_that_is_only_busier_has_more_calls():
    day(0, BROKEN, chats=3)
    day(1, BROKEN, chats=9)
    assert "more calls in shop-bot" in change.sentence(between(0, 1))
    assert "lost caching" not in change.sentence(between(0, 1))


def test_longer_prompts_lead_to_the_version_that_brought_them():
    day(0)
    day(1, prompt="\n".join([PROMPT, *(prose(Random(-n), 3) for n in range(100, 130))]))
    said = change.sentence(between(0, 1))
    assert "longer prompts in shop-bot" in said
    assert re.search(r"since Wednesday 09:0\d, when version 2 of its prompt went live", said)
    charts = signed_in_as("viewer").get("/costs/performance/").context["figures"]
    assert [mark["text"] for mark in dict(charts)["Error rate"]["layout"]["annotations"]] == ["v2"]
