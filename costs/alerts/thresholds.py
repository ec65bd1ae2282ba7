"""Raises an alert when spend crosses a threshold of a budget.

A user's budget is checked under their lock, so the writer sees all their spend. The installation's is not:
two writers can cross it together and neither see it. Each leaves a `PendingCheck`, for after its commit.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta

from django.db.models import Sum
from django.utils import timezone

from costs.budgets import Budgets, spent_by_installation, spent_by_users, users_spend
from costs.models import Alert, Budget, Charge, PendingCheck, Period
from ctxkit import jobs, locks, upserts

# A call made just before midnight may be reported just after it.
LATE_ARRIVAL = timedelta(hours=1)
USERS_AT_ONCE = 200
CHECKS_AT_ONCE = 10_000

Span = tuple[Period, date]


def check_charges(charges: Sequence[Charge]) -> None:
    """Look at the running periods that these charges fall in. History raises nothing."""
    touched = _running_periods(charges)
    if not touched:
        return
    budgets = Budgets.load(set().union(*touched.values()))
    for span, user_ids in touched.items():
        _check_users(budgets, span, user_ids)
    shared = [span for span in touched if _limits(budgets.installation, span[0])]
    for span in shared:
        _check_installation(budgets, span)
    if not locks.is_only_writer():
        _mark_due(shared, all_users=False)


def check_users(user_ids: Collection[str]) -> None:
    """Look at today and this month, after a change to these users' budgets."""
    for span in _current_periods():
        _check_in_slices(span, sorted(user_ids))


def mark_all_due() -> None:
    """Call it in the transaction that changes what holds for everyone, and `check_pending` after."""
    _mark_due(_current_periods(), all_users=True)


def check_pending() -> None:
    """A check is deleted only after it has run, so a crash loses none."""
    checks = PendingCheck.objects.values_list("pk", "period", "starts_on", "all_users")
    while pending := list(checks[:CHECKS_AT_ONCE]):
        for period, first, all_users in {row[1:] for row in pending}:
            span = Period(period), first
            # The installation's alerts have an empty user id. That lock keeps its budget from changing.
            with locks.holding_users([""]), locks.holding(locks.SHARED_ALERTS):
                _check_installation(Budgets.load([]), span)
            if all_users:
                _check_in_slices(span, _users_past_a_threshold(span))
        PendingCheck.objects.filter(pk__in=[row[0] for row in pending]).delete()
        if len(pending) < CHECKS_AT_ONCE:
            return


def schedule_delivery() -> None:
    jobs.send_after_commit("costs.tasks.deliver_alerts")


def _running_periods(charges: Sequence[Charge]) -> dict[Span, set[str]]:
    now = timezone.now()
    today = timezone.localdate(now)
    calls = {
        (charge.user_id, charge.day, abs(now - charge.created_at) < LATE_ARRIVAL)
        for charge in charges
        if charge.cost_nanos
    }
    touched = defaultdict(set)
    for period in Period:
        for user_id, day, is_recent in calls:
            first, last = period.around(day)
            if is_recent or first <= today <= last:
                touched[period, first].add(user_id)
    return touched


def _current_periods() -> list[Span]:
    return [(period, period.around(timezone.localdate())[0]) for period in Period]


def _mark_due(spans: list[Span], *, all_users: bool) -> None:
    rows = [(period.value, str(first), all_users, "", "", "") for period, first in spans]
    upserts.run(
        [
            upserts.Upsert(
                PendingCheck, ["period", "starts_on", "all_users", "app", "tag_key", "tag_value"], rows
            )
        ]
    )


def _users_past_a_threshold(span: Span) -> list[str]:
    """It reads everyone's spend, so it takes no lock."""
    period, first = span
    budgets = Budgets.load()
    if not any(_limits(budget, period) for budget in [budgets.default, *budgets.own.values()]):
        return []
    rows = users_spend().filter(day__range=period.around(first))
    return [
        user_id
        for user_id, spent in rows.values_list("user_id").annotate(Sum("cost_nanos"))
        if (budget := budgets.of(user_id)) and budget.highest_crossed(period, spent)
    ]


def _check_in_slices(span: Span, user_ids: list[str]) -> None:
    for start in range(0, len(user_ids), USERS_AT_ONCE):
        some = user_ids[start : start + USERS_AT_ONCE]
        with locks.holding_users(some):
            _check_users(Budgets.load(some), span, some)
        locks.pause()


def _check_users(budgets: Budgets, span: Span, user_ids: Collection[str]) -> None:
    period, first = span
    if limited := [user_id for user_id in user_ids if _limits(budgets.of(user_id), period)]:
        crossed = [
            alert
            for user_id, is_sample, spent in spent_by_users(*period.around(first), limited)
            for alert in _crossing(budgets.of(user_id), span, spent, user_id, is_sample)
        ]
        _raise(_not_yet_raised(crossed, span))


def _check_installation(budgets: Budgets, span: Span) -> None:
    period, first = span
    if _limits(budgets.installation, period):
        crossed = list(_crossing(budgets.installation, span, spent_by_installation(*period.around(first))))
        # Whoever has the lock is raising one now. If that is not this one, the pending check follows.
        if _not_yet_raised(crossed, span) and locks.acquire_if_free(locks.SHARED_ALERTS):
            _raise(_not_yet_raised(crossed, span))


def _not_yet_raised(crossed: list[Alert], span: Span) -> list[Alert]:
    if not crossed:
        return []
    raised = Alert.objects.filter(
        budget__in={alert.budget_id for alert in crossed},
        user_id__in={alert.user_id for alert in crossed},
        period=span[0],
        starts_on=span[1],
    )
    earlier = defaultdict(list)
    for alert in raised:
        earlier[alert.budget_id, alert.user_id, alert.is_sample].append(alert)
    return [
        alert
        for alert in crossed
        if not any(_covers(old, alert) for old in earlier[alert.budget_id, alert.user_id, alert.is_sample])
    ]


def _raise(alerts: list[Alert]) -> None:
    if alerts:
        Alert.objects.bulk_create(alerts)
        schedule_delivery()


def _covers(old: Alert, new: Alert) -> bool:
    """Each limit alerts once for each threshold, and not for a threshold that was jumped over."""
    return old.limit_nanos == new.limit_nanos and old.threshold >= new.threshold


def _limits(budget: Budget | None, period: Period) -> bool:
    return budget is not None and budget.limit(period) is not None


def _crossing(
    budget: Budget | None, span: Span, spent: int, user_id: str = "", is_sample: bool = False
) -> Iterator[Alert]:
    period, first = span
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
