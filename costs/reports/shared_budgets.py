"""How the installation, apps and tag values stand against their budgets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from costs import budgets, limits
from costs.budgets import Budgets, BudgetStatus
from costs.models import Budget, DailyTotal, Period, Spender, TagTotal
from costs.reports.selection import Selection
from costs.reports.users import NEAR_PERCENT
from ctxkit.attention import AttentionItem
from ctxkit.money import display

TOP_SPENDERS = 10


@dataclass(frozen=True)
class Row:
    status: BudgetStatus

    @property
    def is_own(self) -> bool:
        return self.status.budget is not None and self.status.budget.scope != Budget.Scope.TAG_DEFAULT

    @property
    def url(self) -> str:
        days = self.status.period.around(timezone.localdate())
        return Selection.of_spender(*days, self.status.spender).url

    @property
    def edit_url(self) -> str:
        return limits.named(self.status.spender.kind, self.status.spender).get_absolute_url()


def listed() -> list[Row]:
    """The most used first. Of the values under a default, only the top spenders and those near a limit."""
    stored = list(Budget.objects.filter(~Q(app="", tag_key=""), user_id=""))
    in_force = Budgets(stored)
    sums: dict[Spender, tuple[int, ...]] = {
        budget.spender: () for budget in stored if budget.scope != Budget.Scope.TAG_DEFAULT
    }
    if apps := {budget.app for budget in stored if budget.app}:
        rows = _sums(DailyTotal.objects.filter(app__in=apps), "app")
        sums |= {Spender(app=app): tuple(figures) for app, *figures in rows}
    for key in {budget.tag_key for budget in stored if budget.tag_key}:
        values = _values(key, in_force.holding(Spender.tag(key, "")))
        sums |= {Spender.tag(key, value): tuple(figures) for value, *figures in values}
    statuses = [BudgetStatus.of(in_force.holding(each), each, *figures) for each, figures in sums.items()]
    statuses.sort(key=lambda status: (-(status.most_used.share or 0), -status.month.spent, status.spender))
    return [Row(status) for status in statuses]


def has_calls(budget: Budget) -> bool:
    """Whether any call ever had its app or tag. If none did, the name may be misspelt."""
    if budget.app:
        return DailyTotal.objects.filter(app=budget.app).exists()
    totals = TagTotal.objects.filter(key=budget.tag_key)
    return (totals.filter(value=budget.tag_value) if budget.tag_value else totals).exists()


def near_their_limits(request: HttpRequest) -> Iterator[AttentionItem]:
    for row in [Row(budgets.installation_status()), *listed()]:
        status, use = row.status, row.status.most_used
        if status.budget and use.limit is not None and use.spent * 100 >= use.limit * NEAR_PERCENT:
            used = "spent" if use.is_reached else f"used {use.spent * 100 // use.limit}% of"
            when = "today" if status.period is Period.DAY else "this month"
            yield AttentionItem(
                f"{status.spender} has {used} its {status.period.label} budget",
                f"{display(use.spent)} of {display(use.limit)} {when}. {_consequence(status.budget, status)}",
                *(("See budgets", reverse("costs:budgets")) if status.blocks else ("See the spend", row.url)),
                severity="bad" if use.is_reached else "warn",
            )


def _consequence(budget: Budget, status: BudgetStatus) -> str:
    if not budget.block:
        return "This budget only warns."
    stopped = f"sent to {budget.fallback_model}" if budget.fallback_model else "blocked"
    return f"Calls are {stopped}." if status.blocks else f"At the limit, calls will be {stopped}."


def _sums(totals: QuerySet[Any], column: str) -> QuerySet[Any, Any]:
    rows, sums = budgets.this_month(totals)
    grouped: QuerySet[Any, Any] = rows.values_list(column).annotate(**sums)
    return grouped


def _values(key: str, default: Budget | None) -> Iterable[tuple[Any, ...]]:
    totals = budgets.tags_spend(key)
    with_own = Budget.objects.filter(user_id="", app="", tag_key=key).values("tag_value")
    yield from _sums(totals.filter(value__in=with_own), "value")
    if default:
        others = _sums(totals.exclude(value__in=with_own), "value").filter(month__gt=0)
        yield from others.order_by("-month")[:TOP_SPENDERS]
        by_sum = {"today__gte": default.daily_nanos, "month__gte": default.monthly_nanos}
        near = {
            name: max(1, limit * NEAR_PERCENT // 100) for name, limit in by_sum.items() if limit is not None
        }
        if near:
            yield from others.filter(Q(**near, _connector=Q.OR))
