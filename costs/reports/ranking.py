"""Who spends most."""

from collections import Counter
from datetime import date
from heapq import nsmallest

from django.db.models import Q, QuerySet, Sum

from costs.models import DailySpend, DailyTotal, WeeklySpend
from costs.reports.selection import Selection
from costs.reports.spend import Sums, costs_by_user, grouped

CONTENDERS = 1000


def of(selection: Selection, count: int, skip: int = 0) -> list[Sums]:
    """The selection's dearest users."""
    rows = selection.per_user()
    if selection != Selection(selection.first, selection.last):
        return among(rows, count, skip)
    weeks = _Weeks(selection)
    leaders = weeks.leaders_among_contenders(skip + count) or weeks.leaders(skip + count)
    return _sums_of(rows, leaders[skip:])


def among(rows: QuerySet[DailySpend], count: int, skip: int = 0) -> list[Sums]:
    """The dearest users among any daily rows."""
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

    def leaders(self, count: int) -> list[str]:
        costs = Counter(dict(costs_by_user(WeeklySpend.objects.filter(day__in=self.whole))))
        costs.update(dict(costs_by_user(self.left_over)))
        return _dearest(costs, count)

    def leaders_among_contenders(self, count: int) -> list[str] | None:
        """The same without most daily rows: nobody spent more in the selection than in the weeks it touches.

        None if someone who is not among the dearest of those weeks could still be a leader.
        """
        if not self.whole or count >= CONTENDERS:
            return None
        weeks = costs_by_user(WeeklySpend.objects.filter(day__in=self.touched))
        weeks = weeks.annotate(whole=Sum("cost_nanos", filter=Q(day__in=self.whole), default=0))
        contenders = list(weeks.order_by("-cost")[:CONTENDERS])
        costs = Counter({user_id: whole for user_id, _, whole in contenders})
        costs.update(dict(costs_by_user(self.left_over.filter(user_id__in=costs))))
        leaders = _dearest(costs, count)
        ceiling_of_the_rest = contenders[-1][1] if len(contenders) == CONTENDERS else -1
        return leaders if leaders and costs[leaders[-1]] > ceiling_of_the_rest else None


def _dearest(costs: Counter[str], count: int) -> list[str]:
    return nsmallest(count, costs, key=lambda user_id: (-costs[user_id], user_id))


def _sums_of(rows: QuerySet[DailySpend], user_ids: list[str]) -> list[Sums]:
    found = {sums.key: sums for sums in grouped(rows.filter(user_id__in=user_ids), "user_id")}
    return [found[user_id] for user_id in user_ids if user_id in found]
