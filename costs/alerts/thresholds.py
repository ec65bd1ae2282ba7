"""Raises an alert when spend crosses a threshold of a budget."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta

from django.db.models import Sum
from django.utils import timezone

from costs.budgets import Budgets, installation_spend, users_spend
from costs.models import Alert, Budget, Charge, Period
from ctxkit import jobs, locks

# A call made just before midnight may be reported just after it.
LATE_ARRIVAL = timedelta(hours=1)


def check_charges(charges: Sequence[Charge]) -> None:
    """Look at the running periods that these charges fall in. History raises nothing."""
    now = timezone.now()
    today = timezone.localdate(now)
    touched = defaultdict(set)
    for charge in charges:
        for period in Period:
            first, last = period.around(charge.day)
            if charge.cost_nanos and (first <= today <= last or abs(now - charge.created_at) < LATE_ARRIVAL):
                touched[period, first].add(charge.user_id)
    if touched:
        budgets = Budgets.load(set().union(*touched.values()))
        for (period, first), user_ids in touched.items():
            _check(budgets, period, first, user_ids)


def check_budgets(user_ids: Collection[str] | None = None) -> None:
    """Look at today and this month after a change to the budgets of these users, or of everyone."""
    with locks.holding_installation():
        budgets = Budgets.load(user_ids)
        for period in Period:
            first, _ = period.around(timezone.localdate())
            _check(budgets, period, first, user_ids)


def schedule_delivery() -> None:
    jobs.send_after_commit("costs.tasks.deliver_alerts")


def _check(budgets: Budgets, period: Period, first: date, user_ids: Collection[str] | None) -> None:
    crossed = list(_crossings(budgets, period, first, user_ids))
    if not crossed:
        return
    raised = Alert.objects.filter(
        budget__in={alert.budget for alert in crossed}, period=period, starts_on=first
    )
    if user_ids is not None:
        raised = raised.filter(user_id__in=["", *user_ids])
    earlier = defaultdict(list)
    for alert in raised:
        earlier[alert.budget_id, alert.user_id, alert.is_sample].append(alert)
    new = [
        alert
        for alert in crossed
        if not any(_covers(old, alert) for old in earlier[alert.budget_id, alert.user_id, alert.is_sample])
    ]
    if new:
        Alert.objects.bulk_create(new)
        schedule_delivery()


def _covers(old: Alert, new: Alert) -> bool:
    """Each limit alerts once for each threshold, and not for a threshold that was jumped over."""
    return old.limit_nanos == new.limit_nanos and old.threshold >= new.threshold


def _crossings(
    budgets: Budgets, period: Period, first: date, user_ids: Collection[str] | None
) -> Iterator[Alert]:
    days = period.around(first)
    if _limits(budgets.installation, period):
        total = installation_spend().filter(day__range=days).aggregate(spent=Sum("cost_nanos", default=0))
        yield from _crossing(budgets.installation, period, first, total["spent"])
    if not any(_limits(budget, period) for budget in [budgets.default, *budgets.own.values()]):
        return
    rows = users_spend().filter(day__range=days)
    if user_ids is not None:
        rows = rows.filter(user_id__in=user_ids)
    for user_id, is_sample, spent in rows.values_list("user_id", "is_sample").annotate(Sum("cost_nanos")):
        yield from _crossing(budgets.of(user_id), period, first, spent, user_id, is_sample)


def _limits(budget: Budget | None, period: Period) -> bool:
    return budget is not None and budget.limit(period) is not None


def _crossing(
    budget: Budget | None, period: Period, first: date, spent: int, user_id: str = "", is_sample: bool = False
) -> Iterator[Alert]:
    if budget and (threshold := budget.highest_crossed(period, spent)):
        yield Alert(
            kind=Alert.Kind.USER if user_id else Alert.Kind.INSTALLATION,
            budget=budget,
            user_id=user_id,
            period=period,
            starts_on=first,
            threshold=threshold,
            spent_nanos=spent,
            limit_nanos=budget.limit(period) or 0,
            blocks=budget.block,
            recipients=budget.emails,
            is_sample=is_sample or budget.is_sample,
        )
