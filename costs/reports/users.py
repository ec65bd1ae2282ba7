"""Who is near a limit, and whose daily spend is unusually high."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, timedelta
from statistics import median_low
from typing import Any, NamedTuple

from django.db.models import Count, F, Max, Q, QuerySet, Sum
from django.utils import timezone

from costs.budgets import Budgets, LimitUse, users_spend
from costs.models import Budget, Charge, DailySpend, Period, WeeklySpend
from costs.reports.selection import Selection
from costs.reports.spend import costs_by_user

NEAR_PERCENT = 80
USUAL_DAYS = 28
LEAST_USUAL_DAYS = 3
UNUSUAL_FACTOR = 3
LEAST_UNUSUAL_NANOS = 100_000_000
UNUSUAL_CANDIDATES = 100


@dataclass(frozen=True)
class UserNearLimit:
    """A user at or near a limit, in the period that holds `day`."""

    user_id: str
    period: Period
    day: date
    limit_use: LimitUse
    blocks: bool
    fallback_model: str = ""

    @property
    def is_blocked(self) -> bool:
        """Only in a running period: today's budget says nothing of what was blocked on an earlier day."""
        first, last = self.period.around(self.day)
        return self.blocks and self.limit_use.is_reached and first <= timezone.localdate() <= last

    @property
    def url(self) -> str:
        return Selection(*self.period.around(self.day), self.user_id).url


class Spike(NamedTuple):
    user_id: str
    nanos: int
    usual_nanos: int
    day: Selection

    @property
    def url(self) -> str:
        return replace(self.day, user_id=self.user_id).url

    @property
    def factor(self) -> float:
        return self.nanos / self.usual_nanos


def near_or_over(day: date | None = None, period: Period = Period.DAY) -> list[UserNearLimit]:
    """Users at 80% or more of today's limit, or of another day's or month's, the furthest over first."""
    day = day or timezone.localdate()
    budgets = Budgets.load()
    limits = [budget.limit(period) for budget in [budgets.default, *budgets.own.values()] if budget]
    lowest = min((limit for limit in limits if limit is not None), default=None)
    if lowest is None:
        return []
    rows = users_spend().filter(day=day)
    if period is Period.MONTH:
        candidates = _may_be_near_for_month(day, budgets.default, lowest)
        rows = users_spend().filter(day__range=period.around(day), user_id__in=candidates)
    near_limit = [
        UserNearLimit(user_id, period, day, LimitUse(spent, limit), budget.block, budget.fallback_model)
        for user_id, spent in costs_by_user(rows).filter(cost__gte=_near(lowest))
        if (budget := budgets.of(user_id))
        and (limit := budget.limit(period)) is not None
        and spent * 100 >= limit * NEAR_PERCENT
    ]
    return sorted(near_limit, key=lambda near: (-(near.limit_use.share or 0), near.user_id))


def _near(limit: int) -> int:
    return max(1, limit * NEAR_PERCENT // 100)


def _may_be_near_for_month(day: date, default: Budget | None, lowest: int) -> QuerySet[Any]:
    """Nobody spent more in a month than in the weeks that it touches, and those are far fewer rows."""
    first, last = Period.MONTH.around(day)
    weeks = WeeklySpend.objects.filter(day__range=(WeeklySpend.start(first), last))
    with_own = weeks.filter(user_id__in=Budget.objects.values("user_id"))
    found = _reaching(with_own, _near(lowest))
    if default and default.monthly_nanos is not None:
        near, count = _near(default.monthly_nanos), (last - WeeklySpend.start(first)).days // 7 + 1
        # Most weeks stay under this share of it. Whoever reaches it makes up the rest in those that do not.
        share = near * 9 // (10 * count)
        excess = (
            weeks.filter(cost_nanos__gt=share).values("user_id").annotate(sum=Sum(F("cost_nanos") - share))
        )
        likely = excess.filter(sum__gte=near - count * share).values("user_id")
        found = found.union(_reaching(weeks.filter(user_id__in=likely), near))
    return found


def _reaching(rows: QuerySet[WeeklySpend], nanos: int) -> QuerySet[Any]:
    return costs_by_user(rows).filter(cost__gte=nanos).values("user_id")


def far_above_usual(selection: Selection, day: date) -> list[Spike]:
    """Among the day's top spenders, those at three times the median of their active days before it."""
    that_day = selection.between(day, day)
    costs = costs_by_user(that_day.per_user())
    top = dict(costs.filter(cost__gte=LEAST_UNUSUAL_NANOS).order_by("-cost")[:UNUSUAL_CANDIDATES])
    before = selection.between(day - timedelta(days=USUAL_DAYS), day - timedelta(days=1))
    history = daily_costs(before.per_user().filter(cost_nanos__gt=0), top)
    return [
        Spike(user_id, cost, usual, that_day)
        for user_id, cost in top.items()
        if len(history[user_id]) >= LEAST_USUAL_DAYS
        and cost >= UNUSUAL_FACTOR * (usual := median_low(history[user_id].values()))
    ]


def daily_costs(rows: QuerySet[DailySpend], user_ids: Collection[str]) -> defaultdict[str, dict[date, int]]:
    costs: defaultdict[str, dict[date, int]] = defaultdict(dict)
    days = rows.filter(user_id__in=user_ids).values_list("user_id", "day").annotate(Sum("cost_nanos"))
    for user_id, day, cost in days:
        costs[user_id][day] = cost
    return costs


def most_expensive_conversations(charges: QuerySet[Charge], count: int) -> list[dict[str, Any]]:
    """A user's calls outside any conversation make one row. This reads charges, so narrow them first."""
    rows = charges.values("user_id", "conversation_id").annotate(
        nanos=Sum("cost_nanos"),
        calls=Count("pk"),
        unpriced_calls=Count("pk", filter=Q(cost_nanos=None)),
        last_call_at=Max("created_at"),
        known=Sum("cost_nanos", default=0),
    )
    return [dict(row) for row in rows.order_by("-known", "-last_call_at")[:count]]
