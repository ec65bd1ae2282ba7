import html
import re
from datetime import date
from decimal import Decimal
from random import Random

import pytest

from costs import change, ledger
from costs.change import Effect, waterfall
from costs.models import Price
from costs.reports.selection import Selection
from ctxkit.money import to_nanos
from tests.costs.books import charge

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

SONNET, HAIKU, OPUS = "claude-sonnet-4-6", "claude-haiku-4-5", "claude-opus-4-6"
YESTERDAY = Selection(date(2026, 12, 21), date(2026, 12, 21))
DAY = "from=2026-12-21&to=2026-12-21"


def calls(days_ago, count=10, *, input=1000, read=100_000, write=0, output=1000, extra=None, **fields):
    """As they are, each costs $0.048."""
    usage = {
        "input_tokens": input,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
        **(extra or {}),
    }
    labels = {"model": SONNET, "app": "shop-bot"} | fields
    ledger.record([charge(days_ago=days_ago, usage=usage, **labels) for _ in range(count)])


def effects():
    return {effect.value: nanos for effect, nanos in change.compare(YESTERDAY).effects.items() if nanos}


def said():
    return change.sentence(change.compare(YESTERDAY))


HOUR = {"cache_creation": {"ephemeral_1h_input_tokens": 10_000}}
ONE_CAUSE = {
    "twice the calls": ({}, {"count": 20}, "calls", "0.48"),
    "a dearer model": ({}, {"model": OPUS}, "models", "0.32"),
    "a cheaper model": ({}, {"model": HAIKU}, "models", "-0.32"),
    "a longer cached prompt": ({}, {"read": 150_000}, "prompt_size", "0.15"),
    "a longer tail behind the same prefix": ({}, {"input": 51_000}, "prompt_size", "1.50"),
    "longer replies": ({}, {"output": 3000}, "output_size", "0.30"),
    "writes in place of reads": ({}, {"read": 0, "write": 100_000}, "caching", "3.45"),
    "no markers": ({}, {"read": 0, "input": 101_000}, "caching", "2.70"),
    "caching turned on": ({"read": 0, "input": 101_000}, {}, "caching", "-2.70"),
    "one-hour entries": ({"write": 10_000}, {"write": 10_000, "extra": HOUR}, "caching", "0.225"),
    "searches": ({}, {"extra": {"server_tool_use": {"web_search_requests": 2}}}, "other", "0.20"),
    "batches": ({}, {"extra": {"service_tier": "batch"}}, "other", "-0.24"),
    "a model with no price": ({}, {"model": "house"}, "other", "-0.48"),
    "a model that gained a price": ({"model": "house"}, {}, "other", "0.48"),
}


@pytest.mark.parametrize(("before", "after", "effect", "dollars"), ONE_CAUSE.values(), ids=ONE_CAUSE)
def test_one_cause_makes_one_effect(before, after, effect, dollars):
    calls(2, **before)
    calls(1, **after)
    assert effects() == {effect: to_nanos(dollars)}


def test_a_new_price_is_not_a_new_model():
    calls(2)
    Price.objects.create(model=SONNET, starts_on="2026-12-21", input_nanos=6 * 10**9, output_nanos=30 * 10**9)
    calls(1)
    assert effects() == {"other": to_nanos("0.48")}
    assert "higher rates for the same models" in said()


def test_a_dated_name_is_not_a_new_model():
    calls(2, model=HAIKU)
    calls(1, model=f"{HAIKU}-20251001")
    assert said() == "Unchanged at $0.16."


def test_more_calls_count_at_the_old_cost_and_lost_caching_at_the_new_volume():
    calls(2)
    calls(1, 20, read=0, write=100_000)
    assert effects() == {"calls": to_nanos("0.48"), "caching": to_nanos("6.90")}
    assert said() == "Up $7.38, of which $6.90 is lost caching in shop-bot (99% to 0% read from the cache)."


def test_a_new_model_with_longer_replies_is_both():
    calls(2)
    calls(1, model=OPUS, output=2000)
    assert effects() == {"models": to_nanos("0.32"), "output_size": to_nanos("0.25")}
    assert said() == (
        f"Up $0.57, of which $0.32 is dearer models in shop-bot, as calls moved from {SONNET} to {OPUS}, "
        "and $0.25 is longer replies in shop-bot."
    )


def test_a_busier_app_with_long_prompts_is_more_calls_and_not_longer_prompts():
    for days_ago, count in ((2, 5), (1, 25)):
        calls(days_ago, count, app="research", input=50_000, model=OPUS)
        calls(days_ago, app="faq", read=0, model=HAIKU)
    assert effects().keys() == {"calls"}
    assert said() == "Up $6.50, all of it more calls in research (5 to 25 calls)."


def test_a_side_agent_is_named():
    calls(2)
    calls(1)
    calls(1, agent="guardrail", model=HAIKU)
    assert said() == "Up $0.16, all of it more calls in shop-bot's agent guardrail (0 to 10 calls)."


def test_effects_that_pull_apart_are_both_named():
    calls(2, 40)
    calls(1, 10, read=0, input=101_000)
    assert said() == (
        "Up $1.26: lost caching in shop-bot added $2.70 (99% to 0% read from the cache), "
        "and fewer calls in shop-bot saved $1.44."
    )


def test_an_effect_of_many_apps_names_none():
    for app in "abc":
        calls(2, app=app)
        calls(1, 5, app=app)
    assert said() == "Down $0.72, all of it fewer calls in 3 apps."


def test_the_sentence_warns_of_what_skews_it():
    calls(3)
    calls(0, 2, model="house")
    calls(0)
    today = Selection.last_days(1)
    found = change.compare(today, change.period_before(today, date(2026, 12, 19), date(2026, 12, 21)))
    assert change.sentence(found).endswith(
        "The figures lack 2 calls with no price. The period has 1 day and the baseline 3. Today is not over."
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_parts_always_add_up_also_as_shown(seed):
    random = Random(seed)
    for _ in range(random.randint(1, 14)):
        tokens = {
            kind: random.choice([0, random.randint(1, 10 ** random.randint(1, 5))])
            for kind in ("input", "read", "write", "output")
        }
        labels = {"app": random.choice(["", "a"]), "model": random.choice([SONNET, HAIKU, "house"])}
        calls(random.choice([1, 2]), random.randint(1, 3), **tokens, **labels)
    found = change.compare(YESTERDAY)
    assert sum(found.effects.values()) == found.new.cost_nanos - found.old.cost_nanos
    *parts, end = (
        Decimal(re.sub("[$,]", "", step.text.replace("−", "-"))) for step in waterfall.steps(found)
    )
    assert sum(parts) == end
    assert change.sentence(found).endswith(".")
    assert all(change.wording.evidence(effect, each) for effect in Effect for each in found.behind(effect))


def test_the_route_compares_with_as_many_days_just_before(api):
    calls(5)
    calls(4)
    calls(2, output=2000)
    calls(1, app="other")
    found = api.get("/api/v1/spend/change?from=2026-12-20&to=2026-12-21&app=shop-bot").json()
    assert (found["before_usd"], found["after_usd"]) == ("0.48", "0.63")
    zero = dict.fromkeys(["calls", "models", "prompt_size", "caching", "other"], "0")
    assert found["effects"] == found["agents"][0]["effects"] == {**zero, "output_size": "0.15"}
    assert (found["before"]["first"], found["before"]["last"]) == ("2026-12-18", "2026-12-19")


@pytest.mark.parametrize(
    ("query", "before", "after"),
    [
        ("", "0", "1.44"),
        (f"{DAY}&baseline_from=2026-12-17", "0.96", "0.48"),
        (f"{DAY}&baseline_to=2026-12-17", "0.96", "0.48"),
        (f"{DAY}&baseline_from=2026-01-01&baseline_to=2026-12-31", "1.44", "0.48"),
        ("from=2026-12-20", "0.96", "0.48"),
        ("to=2026-01-01", "0", "0"),
    ],
)
def test_the_route_fills_in_missing_dates(api, query, before, after):
    calls(5, 20)
    calls(1)
    found = api.get(f"/api/v1/spend/change?{query}").json()
    assert (found["before_usd"], found["after_usd"]) == (before, after)


@pytest.mark.parametrize(
    "query", ["from=0001-01-02&to=2026-01-01", f"{DAY}&baseline_from=2026-12-02&baseline_to=2026-12-01"]
)
def test_an_impossible_baseline_is_refused(api, query):
    assert api.get(f"/api/v1/spend/change?{query}").status_code == 400


def test_the_page_leads_from_an_effect_to_the_user_behind_it(admin_client):
    calls(8, app="<b>shop")
    calls(1, app="<b>shop")
    calls(1, 30, app="<b>shop", user_id="eve")
    page = admin_client.get("/costs/change/")
    assert "Up $1.44, all of it more calls in &lt;b&gt;shop (10 to 40 calls)." in page.text
    assert "Up $1.44" in admin_client.get("/costs/?from=2026-12-15&to=2026-12-21").text
    links = [html.unescape(each) for each in re.findall(r'href="(/costs/[^"]*\?[^"]*)"', page.text)]
    assert {admin_client.get(link).status_code for link in links} == {200}
    users = admin_client.get(next(link for link in links if "/users/" in link)).context["rows"]
    assert [(row.user_id, row.difference) for row in users] == [("eve", to_nanos("1.44"))]
    assert "Up $1.44, as the baseline has no calls." in admin_client.get(users[0].url).text


def test_the_page_only_adds_up_agents_whose_share_is_tiny(admin_client):
    calls(2), calls(1, count=20)
    calls(2, app="tiny", read=0, input=10, output=1), calls(1, 11, app="tiny", read=0, input=10, output=2)
    [part] = admin_client.get(f"/costs/change/?{DAY}").context["parts"]
    assert [driver.workload.app for driver in part.drivers] == ["shop-bot"]
    assert (part.others, part.others_nanos) == (1, 45_000)


def test_the_page_reads_no_charge(admin_client, django_assert_max_num_queries):
    calls(2)
    calls(1, output=5)
    with django_assert_max_num_queries(25) as queries:
        admin_client.get(f"/costs/change/?{DAY}")
    assert not [each for each in queries if "costs_charge" in each["sql"]]


@pytest.mark.parametrize("route", ["spend/change", "performance", "reconciliation"])
@pytest.mark.parametrize(
    "query",
    [
        "from=9999-12-31",
        "to=0001-01-01",
        "from=0001-01-01&to=9999-12-31&baseline_from=9999-12-31",
        "app=%00&cursor=x",
    ],
)
def test_the_ends_of_the_calendar_are_no_fault(api, route, query):
    calls(1)
    assert api.get(f"/api/v1/{route}?{query}").status_code in (200, 400)
