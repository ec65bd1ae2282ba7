"""Who spends most."""

from collections import Counter
from heapq import nsmallest
from typing import Any

from django.db.models import QuerySet, Sum

from costs.models import DailySpend, DailyTotal, WeeklySpend
from costs.reports.selection import Selection
from costs.reports.spend import Sums, grouped


def of(selection: Selection, count: int, skip: int = 0) -> list[Sums]:
    """The selection's dearest users."""
    if selection != Selection(selection.first, selection.last):
        return among(selection.per_user(), count, skip)
    costs: Counter[str] = Counter()
    for rows in _fewest_rows(selection):
        costs.update(dict(costs_by_user(rows)))
    ranked = nsmallest(skip + count, costs, key=lambda user_id: (-costs[user_id], user_id))
    return _sums_of(selection.per_user(), ranked[skip:])


def among(rows: QuerySet[DailySpend], count: int, skip: int = 0) -> list[Sums]:
    """The dearest users among any daily rows."""
    ranked = costs_by_user(rows).order_by("-cost", "user_id")[skip : skip + count]
    return _sums_of(rows, [user_id for user_id, _ in ranked])


def _fewest_rows(selection: Selection) -> tuple[QuerySet[WeeklySpend], QuerySet[DailySpend]]:
    """The weeks whose spend is all inside the selection, and the days that are left over."""
    edges = WeeklySpend.span(selection.first)[0], WeeklySpend.span(selection.last)[1]
    days = set(DailyTotal.objects.filter(day__range=edges).values_list("day", flat=True).distinct())
    inside = days.intersection(selection.days)
    cut = {WeeklySpend.span(day)[0] for day in days - inside}
    return (
        WeeklySpend.objects.filter(day__in={WeeklySpend.span(day)[0] for day in inside} - cut),
        DailySpend.objects.filter(day__in=[day for day in inside if WeeklySpend.span(day)[0] in cut]),
    )


def costs_by_user(rows: QuerySet[Any]) -> QuerySet[Any, tuple[str, int]]:
    """Cost alone, which reads just an index."""
    costs: QuerySet[Any, tuple[str, int]] = rows.values_list("user_id").annotate(cost=Sum("cost_nanos"))
    return costs


def _sums_of(rows: QuerySet[DailySpend], user_ids: list[str]) -> list[Sums]:
    found = {sums.key: sums for sums in grouped(rows.filter(user_id__in=user_ids), "user_id")}
    return [found[user_id] for user_id in user_ids if user_id in found]
