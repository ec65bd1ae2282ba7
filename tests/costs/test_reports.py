from collections import Counter
from datetime import timedelta
from itertools import combinations_with_replacement
from random import Random

import pytest
from django.utils import timezone

from costs import ledger, limits
from costs.change import compare
from costs.change import users as changed_users
from costs.models import Period
from costs.reports import charts, ranking, users
from costs.reports.heatmap import heat_map
from costs.reports.selection import Selection
from costs.reports.spend import projection
from tests.costs.books import charge, set_budget, spend

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]


@pytest.mark.parametrize(
    ("days", "so_far", "projected"),
    [
        ({}, 0, 0),
        ({0: 2}, 2, 20),  # Today is the 22nd of 31 days.
        ({0: 1, 1: 4, 2: 2}, 7, 36),
        ({0: 9, 1: 3}, 12, 39),
        ({1: 7, 10: 100, 30: 1000}, 107, 117),
    ],
)
def test_the_month_is_projected_at_the_pace_of_the_last_whole_days(days, so_far, projected):
    for days_ago, dollars in days.items():
        spend(dollars, days_ago=days_ago)
    assert projection(Selection.last_days(1)) == (so_far * 10**9, projected * 10**9)


def test_a_day_is_far_above_usual_only_against_enough_history_and_at_a_real_amount():
    todays_first = {
        "spike": ["3", "1", "1", "50"],
        "steady": ["9", "8", "9", "8"],
        "new": ["9", "1", "1"],
        "pennies": ["0.09", "0.001", "0.001", "0.001"],
    }
    for user_id, costs in todays_first.items():
        for days_ago, dollars in enumerate(costs):
            spend(dollars, user_id, days_ago)
    spikes = users.far_above_usual(Selection.last_days(1), timezone.localdate())
    assert [(spike.user_id, spike.factor) for spike in spikes] == [("spike", 3)]


def test_users_are_ranked_by_the_selected_days_alone():
    spend("9", "old", days_ago=7), spend("2", "b"), spend("2", "a"), spend("1", "c"), spend("2", "c", 6)
    week = Selection.last_days(7)
    assert [sums.key for sums in ranking.of(week, 9)] == ["c", "a", "b"]
    assert [sums.key for sums in ranking.of(week, 1, skip=1)] == ["a"]


@pytest.fixture
def periods(monkeypatch):
    """Every period of twenty days with calls, in which a few users lead."""
    monkeypatch.setattr(ranking, "CANDIDATES", 6)
    chance, today, charges = Random(0), timezone.localdate(), []
    for days_ago in chance.choices(range(-2, 17), k=80):
        user = chance.randrange(7)
        dollars, app = chance.randrange(9) * 2**user, chance.choice(["", "shop"])
        charges.append(charge(dollars, f"user-{user}", days_ago, app=app))
    ledger.record(charges)
    return list(combinations_with_replacement([today + timedelta(days=n) for n in range(-17, 3)], 2))


def costs_of(selection):
    costs = Counter()
    for user_id, cost in selection.charges().values_list("user_id", "cost_nanos"):
        costs[user_id] += cost
    return costs


def highest(costs, count):
    return sorted(costs.items(), key=lambda pair: (-pair[1], pair[0]))[:count]


@pytest.mark.parametrize(("app", "count"), [(None, 4), ("shop", 1), ("shop", 2)])
def test_the_ranking_follows_the_charges_wherever_the_dates_cut_a_week(periods, app, count):
    selections = [Selection(*period, app=app) for period in periods]
    for selection in selections:
        ranked = ranking.of(selection, count)
        assert [(sums.key, sums.cost_nanos) for sums in ranked] == highest(costs_of(selection), count)
    assert {ranking.top_by_weekly_totals(each, None, count) is None for each in selections[::3]} == {
        True,
        False,
    }


@pytest.mark.parametrize(("app", "count"), [(None, 3), ("shop", 1)])
def test_whose_spend_changed_follows_the_charges_for_any_two_periods(periods, app, count):
    chance, has_shortcut = Random(0), set()
    for _ in range(80):
        after, before = (Selection(*period, app=app) for period in chance.choices(periods, k=2))
        change, differences = compare(after, before), costs_of(after)
        differences.subtract(costs_of(before))
        sign = -1 if change.difference < 0 else 1
        right = highest({user_id: sign * each for user_id, each in differences.items()}, count)
        ranked = [(row.user_id, sign * row.difference) for row in changed_users.ranked(change, count)]
        assert ranked == [pair for pair in right if pair[1] > 0]
        has_shortcut.add(bool(ranking.top_by_weekly_totals(after, before, count)))
    assert has_shortcut == {app is None, False}


def test_a_user_is_near_a_monthly_limit_however_their_spend_is_spread_over_its_weeks():
    set_budget(monthly="10")
    spreads = {
        "even": ["1.6"] * 5,
        "one week": [0, "8"],
        "uneven": ["1.44"] * 4 + ["2.24"],
        "below": ["1.59"] * 5,
    }
    for user_id, weeks in spreads.items():
        ledger.record([charge(dollars, user_id, days_ago=21 - 7 * n) for n, dollars in enumerate(weeks)])
    assert [each.user_id for each in users.near_or_over(period=Period.MONTH)] == [
        "even",
        "one week",
        "uneven",
    ]


@pytest.mark.parametrize(("default", "by_default"), [("10", ["early"]), (None, [])])
def test_a_monthly_limit_is_held_against_the_months_own_days(default, by_default):
    set_budget("99", default), set_budget(monthly="1", user_id="small"), set_budget(user_id="free")
    spend("8", "early", days_ago=21)  # Tuesday 1 December, in a week that starts in November.
    spend("8", "november", days_ago=22), spend("7", "november"), spend("8", "own calls", purpose="summary")
    spend("2", "small"), spend("99", "free")
    assert [each.user_id for each in users.near_or_over(period=Period.MONTH)] == ["small", *by_default]


def test_each_user_is_near_or_over_their_own_limit():
    set_budget("10"), set_budget("1", user_id="small"), set_budget(user_id="free")
    spend("8", "near"), spend("7.99", "below"), spend("2", "small"), spend("99", "free")
    assert [(each.user_id, each.limit_use.share) for each in users.near_or_over()] == [
        ("small", 2),
        ("near", 0.8),
    ]


def test_the_heat_map_holds_against_a_limit_only_what_counts_toward_it():
    set_budget("10"), limits.exclude_apps(["staging"])
    spend("10", days_ago=4), spend("8", days_ago=3), spend("20", days_ago=2, app="staging")
    spend("5", purpose="summary")
    selection = Selection.last_days(5)
    [row] = heat_map(selection, ranking.of(selection, 1)).rows
    assert [cell and cell.shade for cell in row.cells] == ["over", "near", "shade-4", None, "shade-1"]


@pytest.mark.parametrize("split", charts.SPLITS)
def test_every_split_of_the_chart_adds_up_to_each_days_total(split):
    for number in range(10):
        spend(app=f"app-{number}", purpose="memory" if number else "chat")
    usage = {"input_tokens": 0, "output_tokens": 10**5, "server_tool_use": {"web_search_requests": 50}}
    spend(usage=usage, created_at=timezone.now() - timedelta(days=2))
    bars = charts.daily(Selection.last_days(3), split)["data"]
    assert [sum(bar["y"][day] or 0 for bar in bars) for day in range(3)] == [1, 0, 10]
