"""Who spends most, and whose spend changed most.

A ranking is always exact. It adds up every user's days only where their weekly totals do not settle it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date
from typing import Any

from django.db import connection
from django.db.models import F, QuerySet

from costs.models import DailySpend, DailyTotal, WeeklySpend
from costs.reports.selection import Selection
from costs.reports.spend import Sums, costs_by_user, grouped

CANDIDATES = 600  # Rows of users' weeks.

# How often each day's spend counts toward a user's score: 1, -1 or 0.
Weights = Mapping[date, int]


def of(selection: Selection, count: int, skip: int = 0) -> list[Sums]:
    """The selection's top spenders."""
    rows = selection.per_user()
    top = top_by_weekly_totals(selection, None, skip + count)
    return _sums_of(rows, top[skip:]) if top else among(rows, count, skip)


def among(rows: QuerySet[DailySpend], count: int, skip: int = 0) -> list[Sums]:
    """The top spenders among any daily rows."""
    ranked = costs_by_user(rows).order_by("-cost", "user_id")[skip : skip + count]
    return _sums_of(rows, [user_id for user_id, _ in ranked])


def top_by_weekly_totals(selection: Selection, less: Selection | None, count: int) -> list[str] | None:
    """The `count` users who spent most in `selection`, less what they spent in another period.

    None if their weekly totals do not settle it.
    """
    if selection == Selection(selection.first, selection.last):
        return _from_weeks(_weights(selection, less), count)
    if less or selection.user_id is not None:  # A change is too small a part of spend for that to bound it.
        return None
    return _among_candidates(selection, _weights(selection, None), count)


def _weights(selection: Selection, less: Selection | None) -> Weights:
    """For every day with calls in the weeks that the periods touch."""
    weights: dict[date, int] = defaultdict(int)
    for period, weight in [(selection, 1), *([(less, -1)] if less else [])]:
        edges = WeeklySpend.start(period.first), WeeklySpend.span(period.last)[1]
        for day in DailyTotal.objects.filter(day__range=edges).values_list("day", flat=True).distinct():
            weights[day] += weight if period.first <= day <= period.last else 0
    return weights


def _among_candidates(selection: Selection, weights: Weights, count: int) -> list[str] | None:
    """Under any filter, nobody scores more than they spent in all. That settles it if a few users lead."""
    weeks = {WeeklySpend.start(day) for day, weight in weights.items() if weight > 0}
    largest = WeeklySpend.objects.filter(day__in=weeks).order_by("-cost_nanos")[:CANDIDATES]
    rows = list(largest.values_list("user_id", "cost_nanos"))
    if len(rows) < CANDIDATES:
        return None
    most_of_the_rest, seen = len(weeks) * rows[-1][1], Counter[str]()
    for user_id, cost in rows:
        seen[user_id] += cost
    if sum(cost > most_of_the_rest for cost in seen.values()) < count:
        return None
    theirs = selection.between(min(weights), max(weights)).per_user().filter(user_id__in=list(seen))
    return _highest(_weighted(theirs, weights), count, above=most_of_the_rest)


def _from_weeks(weights: Weights, count: int) -> list[str] | None:
    """A week counts as most of its days do, and only its other days are read, to correct it."""
    by_week = defaultdict(list)
    for day, weight in weights.items():
        by_week[WeeklySpend.start(day)].append(weight)
    weeks = {week: max(own, key=own.count) for week, own in by_week.items()}
    days = {day: weight - weeks[WeeklySpend.start(day)] for day, weight in weights.items()}
    parts = _weighted(WeeklySpend.objects.all(), weeks) + _weighted(DailySpend.objects.all(), days)
    return _highest(parts, count, above=0)


def _weighted(rows: QuerySet[Any], weights: Weights) -> list[QuerySet[Any, Any]]:
    return [
        rows.filter(day__in=[day for day in weights if weights[day] == weight])
        .annotate(score=F("cost_nanos") * weight)
        .values_list("user_id", "score")
        for weight in set(weights.values()) - {0}
    ]


def _highest(parts: list[QuerySet[Any, Any]], count: int, above: int) -> list[str] | None:
    """The users with the highest sums of `score`, if `count` of them are above that."""
    if not parts:
        return None
    rows, parameters = parts[0].union(*parts[1:], all=True).query.sql_with_params()
    with connection.cursor() as cursor:  # The ORM cannot group a union.
        cursor.execute(
            f"SELECT user_id FROM ({rows}) AS parts GROUP BY user_id HAVING SUM(score) > %s "
            "ORDER BY SUM(score) DESC, user_id LIMIT %s",
            [*parameters, above, count],
        )
        top = [user_id for (user_id,) in cursor.fetchall()]
    return top if len(top) == count else None


def _sums_of(rows: QuerySet[DailySpend], user_ids: list[str]) -> list[Sums]:
    found = {sums.key: sums for sums in grouped(rows.filter(user_id__in=user_ids), "user_id")}
    return [found[user_id] for user_id in user_ids if user_id in found]
