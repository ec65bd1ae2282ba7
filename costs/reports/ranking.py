"""Who spends most."""

from collections import Counter
from datetime import date
from heapq import nsmallest

from django.db.models import Q, QuerySet, Sum

from costs.models import DailySpend, DailyTotal, WeeklySpend
from costs.reports.selection import Selection
from costs.reports.spend import Sums, costs_by_user, grouped

CANDIDATES = 1000


def of(selection: Selection, count: int, skip: int = 0) -> list[Sums]:
    """The selection's top spenders."""
    rows = selection.per_user()
    if selection != Selection(selection.first, selection.last):
        return among(rows, count, skip)
    weeks = _Weeks(selection)
    top = weeks.top_among_candidates(skip + count) or weeks.top(skip + count)
    return _sums_of(rows, top[skip:])


def among(rows: QuerySet[DailySpend], count: int, skip: int = 0) -> list[Sums]:
    """The top spenders among any daily rows."""
    ranked = costs_by_user(rows).order_by("-cost", "user_id")[skip : skip + count]
    return _sums_of(rows, [user_id for user_id, _ in ranked])


class _Weeks:
    """A selection as the weeks whose spend is all inside it, and its days in the weeks that it cuts."""

    def __init__(self, selection: Selection) -> None:
        edges = WeeklySpend.start(selection.first), WeeklySpend.span(selection.last)[1]
        days = set(DailyTotal.objects.filter(day__range=edges).values_list("day", flat=True).distinct())
        inside = days.intersection(selection.days)
        self.touched: set[date] = set(map(WeeklySpend.start, inside))
        self.whole = self.touched - set(map(WeeklySpend.start, days - inside))
        left_over = [day for day in inside if WeeklySpend.start(day) not in self.whole]
        self.left_over = DailySpend.objects.filter(day__in=left_over)

    def top(self, count: int) -> list[str]:
        costs = Counter(dict(costs_by_user(WeeklySpend.objects.filter(day__in=self.whole))))
        costs.update(dict(costs_by_user(self.left_over)))
        return _top_spenders(costs, count)

    def top_among_candidates(self, count: int) -> list[str] | None:
        """The same without most daily rows: nobody spent more in the selection than in the weeks it touches.

        None if someone who is not among the top spenders of those weeks could still rank.
        """
        if not self.whole or count >= CANDIDATES:
            return None
        weeks = costs_by_user(WeeklySpend.objects.filter(day__in=self.touched))
        weeks = weeks.annotate(whole=Sum("cost_nanos", filter=Q(day__in=self.whole), default=0))
        candidates = list(weeks.order_by("-cost")[:CANDIDATES])
        costs = Counter({user_id: whole for user_id, _, whole in candidates})
        costs.update(dict(costs_by_user(self.left_over.filter(user_id__in=costs))))
        top = _top_spenders(costs, count)
        highest_of_the_rest = candidates[-1][1] if len(candidates) == CANDIDATES else -1
        return top if top and costs[top[-1]] > highest_of_the_rest else None


def _top_spenders(costs: Counter[str], count: int) -> list[str]:
    return nsmallest(count, costs, key=lambda user_id: (-costs[user_id], user_id))


def _sums_of(rows: QuerySet[DailySpend], user_ids: list[str]) -> list[Sums]:
    found = {sums.key: sums for sums in grouped(rows.filter(user_id__in=user_ids), "user_id")}
    return [found[user_id] for user_id in user_ids if user_id in found]
