"""Raises an alert when spend crosses a threshold of a budget.

A user's budget is checked under their lock, so the writer sees all their spend. One that users share is not:
two writers can cross it together and neither see it. Each leaves a `PendingCheck`, for after its commit.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta

from django.db.models import Sum
from django.utils import timezone

from costs.alerts.raising import raise_alerts
from costs.budgets import INSTALLATION, Budgets, spent_by, tags_spend, users_spend
from costs.models import Alert, Budget, Charge, PendingCheck, Period, Spender
from ctxkit import locks, upserts

# A call made just before midnight may be reported just after it.
LATE_ARRIVAL = timedelta(hours=1)
SPENDERS_AT_ONCE = 200
CHECKS_AT_ONCE = 10_000

Span = tuple[Period, date]
_PENDING = ["period", "starts_on", "all_users", "app", "tag_key", "tag_value"]


def check_charges(charges: Sequence[Charge]) -> None:
    """Look at the running periods that these charges fall in. History raises nothing."""
    touched = _running_periods(charges)
    if not touched:
        return
    budgets = Budgets.of_spenders(set().union(*touched.values()))
    shared: list[tuple[Span, Spender]] = []
    for span, spenders in touched.items():
        limited = _limited(budgets, span, spenders)
        _check_users(budgets, span, [spender for spender in limited if spender.user_id])
        others = [spender for spender in limited if not spender.user_id]
        _check_shared(budgets, span, others)
        shared += [(span, spender) for spender in others]
    if not locks.is_only_writer():
        _mark_due(shared, all_users=False)


def check_users(user_ids: Collection[str]) -> None:
    """Look at today and this month, after a change to these users' budgets."""
    for span in _current_periods():
        _check_users_in_slices(span, sorted(user_ids))


def mark_all_due() -> None:
    """Call it in the transaction that changes what holds for everyone, and `check_pending` after."""
    mark_due(INSTALLATION)


def mark_due(spender: Spender) -> None:
    """The same for one shared budget. A tag's key alone stands for all its values."""
    _mark_due([(span, spender) for span in _current_periods()], all_users=spender == INSTALLATION)


def check_pending() -> None:
    """A check is deleted only after it has run, so a crash loses none."""
    checks = PendingCheck.objects.values_list("pk", *_PENDING)
    while pending := list(checks[:CHECKS_AT_ONCE]):
        due: defaultdict[Span, set[Spender]] = defaultdict(set)
        for period, first, all_users, *names in {row[1:] for row in pending}:
            span = Period(period), first
            due[span].add(Spender("", *names))
            if all_users:
                _check_users_in_slices(span, _users_past_a_threshold(span))
                due[span].update(budget.spender for budget in Budget.objects.filter(user_id=""))
        for span, spenders in due.items():
            _check_shared_in_slices(span, sorted(set(_with_each_value(span, spenders))))
        PendingCheck.objects.filter(pk__in=[row[0] for row in pending]).delete()
        if len(pending) < CHECKS_AT_ONCE:
            return


def withdraw_raised_since(time: datetime) -> int:
    """After charges were removed, delete the alerts that spend no longer bears out. Each can recur."""
    count = 0
    for alert in list(Alert.objects.filter(created_at__gte=time, budget__isnull=False, threshold__gt=0)):
        with locks.holding_users([alert.user_id]):
            sums = spent_by([alert.spender], *Period(alert.period).around(alert.starts_on))
            if all(spent * 100 < alert.limit_nanos * alert.threshold for _, _, spent in sums):
                count += bool(Alert.objects.filter(pk=alert.pk).delete()[0])
        locks.pause()
    return count


def _running_periods(charges: Sequence[Charge]) -> dict[Span, set[Spender]]:
    now = timezone.now()
    today = timezone.localdate(now)
    calls = defaultdict(set)
    for charge in charges:
        if charge.cost_nanos:
            is_recent = abs(now - charge.created_at) < LATE_ARRIVAL
            calls[charge.day, is_recent].add((charge.user_id, charge.app, tuple(charge.tags.items())))
    touched: defaultdict[Span, set[Spender]] = defaultdict(set)
    for period in Period:
        for (day, is_recent), labels in calls.items():
            first, last = period.around(day)
            if is_recent or first <= today <= last:
                touched[period, first].update(*(Spender.of_call(*each) for each in labels))
    return touched


def _current_periods() -> list[Span]:
    return [(period, period.around(timezone.localdate())[0]) for period in Period]


def _mark_due(checks: list[tuple[Span, Spender]], *, all_users: bool) -> None:
    rows = [(period.value, str(first), all_users, *spender[1:]) for (period, first), spender in checks]
    upserts.run([upserts.Upsert(PendingCheck, _PENDING, rows)])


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


def _with_each_value(span: Span, spenders: Iterable[Spender]) -> Iterator[Spender]:
    """In place of a tag's key alone come its values that are past a threshold. This takes no lock either."""
    period, first = span
    for spender in spenders:
        if spender.tag_value or not spender.tag_key:
            yield spender
            continue
        budgets = Budgets(Budget.objects.filter(tag_key=spender.tag_key))
        rows = tags_spend(spender.tag_key).filter(day__range=period.around(first))
        for value, spent in rows.values_list("value").annotate(Sum("cost_nanos")):
            each = Spender.tag(spender.tag_key, value)
            if (budget := budgets.holding(each)) and budget.highest_crossed(period, spent):
                yield each


def _check_users_in_slices(span: Span, user_ids: list[str]) -> None:
    for start in range(0, len(user_ids), SPENDERS_AT_ONCE):
        some = user_ids[start : start + SPENDERS_AT_ONCE]
        with locks.holding_users(some):
            _check_users(Budgets.load(some), span, map(Spender, some))
        locks.pause()


def _check_shared_in_slices(span: Span, spenders: list[Spender]) -> None:
    for start in range(0, len(spenders), SPENDERS_AT_ONCE):
        some = spenders[start : start + SPENDERS_AT_ONCE]
        # Their alerts have an empty user id. That lock keeps their budgets from changing.
        with locks.holding_users([""]), locks.holding(locks.SHARED_ALERTS):
            _check_shared(Budgets.of_spenders(some), span, some)
        locks.pause()


def _check_users(budgets: Budgets, span: Span, users: Iterable[Spender]) -> None:
    raise_alerts(_not_yet_raised(list(_crossings(budgets, span, users)), span))


def _check_shared(budgets: Budgets, span: Span, spenders: Iterable[Spender]) -> None:
    crossed = list(_crossings(budgets, span, spenders))
    # Whoever has the lock is raising some now. If those are not these, the pending check follows.
    if _not_yet_raised(crossed, span) and locks.acquire_if_free(locks.SHARED_ALERTS):
        raise_alerts(_not_yet_raised(crossed, span))


def _not_yet_raised(crossed: list[Alert], span: Span) -> list[Alert]:
    if not crossed:
        return []
    raised = Alert.objects.filter(
        budget__in={alert.budget_id for alert in crossed},
        user_id__in={alert.user_id for alert in crossed},
        tag_value__in={alert.tag_value for alert in crossed},
        period=span[0],
        starts_on=span[1],
    )
    earlier = defaultdict(list)
    for alert in raised:
        earlier[alert.budget_id, alert.spender, alert.is_sample].append(alert)
    return [
        alert
        for alert in crossed
        if not any(_covers(old, alert) for old in earlier[alert.budget_id, alert.spender, alert.is_sample])
    ]


def _covers(old: Alert, new: Alert) -> bool:
    """Each limit alerts once for each threshold, and not for a threshold that was jumped over."""
    return old.limit_nanos == new.limit_nanos and old.threshold >= new.threshold


def _limits(budget: Budget | None, period: Period) -> bool:
    return budget is not None and budget.limit(period) is not None


def _limited(budgets: Budgets, span: Span, spenders: Iterable[Spender]) -> list[Spender]:
    return [spender for spender in spenders if _limits(budgets.holding(spender), span[0])]


def _crossings(budgets: Budgets, span: Span, spenders: Iterable[Spender]) -> Iterator[Alert]:
    period, first = span
    for spender, is_sample, spent in spent_by(_limited(budgets, span, spenders), *period.around(first)):
        if (budget := budgets.holding(spender)) and (threshold := budget.highest_crossed(period, spent)):
            yield Alert(
                kind=spender.kind,
                budget=budget,
                **spender._asdict(),
                period=period,
                starts_on=first,
                threshold=threshold,
                spent_nanos=spent,
                limit_nanos=budget.limit(period) or 0,
                blocks=budget.block,
                fallback_model=budget.fallback_model,
                recipients=budget.emails,
                is_sample=is_sample or budget.is_sample,
            )
