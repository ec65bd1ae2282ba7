"""Which budgets apply to a call, what counts toward each, and whether the call may be made."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from django.db import connection
from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from costs.models import Budget, DailySpend, DailyTotal, ExcludedApp, Period, Purpose, Spender, TagTotal

INSTALLATION = Spender()


class Budgets:
    """Some stored budgets, and which of them holds for whom."""

    def __init__(self, rows: Iterable[Budget]) -> None:
        self.default: Budget | None = None
        self._named: dict[Spender, Budget] = {}
        for budget in rows:
            if budget.scope == Budget.Scope.DEFAULT:
                self.default = budget
            else:
                self._named[budget.spender] = budget

    @classmethod
    def load(cls, user_ids: Collection[str] | None = None) -> Self:
        """The installation's budget, and those of these users or of all users."""
        if user_ids is None:
            return cls(Budget.objects.filter(app="", tag_key=""))
        return cls.of_spenders([Spender(user_id) for user_id in user_ids])

    @classmethod
    def of_spenders(cls, spenders: Iterable[Spender]) -> Self:
        """The installation's budget, and those that hold for these spenders."""
        return cls(_budgets_of(spenders))

    @property
    def installation(self) -> Budget | None:
        return self._named.get(INSTALLATION)

    @property
    def own(self) -> dict[str, Budget]:
        return {spender.user_id: budget for spender, budget in self._named.items() if spender.user_id}

    def of(self, user_id: str) -> Budget | None:
        return self.holding(Spender(user_id)) if user_id else self.default

    def holding(self, spender: Spender) -> Budget | None:
        """Its own budget, or else its default."""
        if own := self._named.get(spender):
            return own
        if spender.tag_key:
            return self._named.get(Spender.tag(spender.tag_key, ""))
        return self.default if spender.user_id else None


@dataclass(frozen=True)
class LimitUse:
    """Spend against one limit."""

    spent: int
    limit: int | None

    @property
    def is_reached(self) -> bool:
        return self.limit is not None and self.spent >= self.limit

    @property
    def share(self) -> float | None:
        if self.limit is None:
            return None
        return self.spent / self.limit if self.limit else 1.0


@dataclass(frozen=True)
class BudgetStatus:
    """A budget, and what has been spent against it today and this month."""

    budget: Budget | None
    today: LimitUse
    month: LimitUse
    unpriced_calls: int
    spender: Spender = INSTALLATION

    @classmethod
    def read(cls, budget: Budget | None, spender: Spender) -> Self:
        rows, sums = this_month(counted(spender))
        return cls.of(budget, spender, **rows.aggregate(**sums))

    @classmethod
    def of(
        cls, budget: Budget | None, spender: Spender, today: int = 0, month: int = 0, unpriced: int = 0
    ) -> Self:
        daily, monthly = (budget.daily_nanos, budget.monthly_nanos) if budget else (None, None)
        return cls(budget, LimitUse(today, daily), LimitUse(month, monthly), unpriced, spender)

    @property
    def over_limit(self) -> bool:
        return self.today.is_reached or self.month.is_reached

    @property
    def blocks(self) -> bool:
        return self.budget is not None and self.budget.block and self.over_limit

    @property
    def period(self) -> Period:
        """That of the limit which is most used. Of two that are reached, the one that holds for longer."""
        if self.month.limit is None:
            return Period.DAY
        is_further = self.month.is_reached or (self.month.share or 0) >= (self.today.share or 0)
        return Period.MONTH if is_further else Period.DAY

    @property
    def most_used(self) -> LimitUse:
        return self.month if self.period is Period.MONTH else self.today

    @property
    def name(self) -> str:
        """Such as "The tenant's daily budget". It has no amount, and no id that a user should not see."""
        return f"The {self.spender.tag_key or self.spender.kind}'s {self.period.label} budget"


@dataclass(frozen=True)
class BudgetCheck:
    """All the budgets over one call. `others` are those of its tags and its app."""

    user: BudgetStatus
    installation: BudgetStatus
    is_excluded: bool
    others: list[BudgetStatus]

    @property
    def over_limit(self) -> bool:
        return any(status.over_limit for status in [self.user, *self.others, self.installation])

    @property
    def in_force(self) -> list[BudgetStatus]:
        statuses = [self.user, *self.others, self.installation]
        return [each for each in statuses if each.budget and (each.spender.app or not self.is_excluded)]

    @property
    def allowed(self) -> bool:
        return blocker(self.in_force) is None

    @property
    def reason(self) -> str | None:
        """Why calls are blocked. It names no amounts, since an application may show it to its user."""
        status = blocker(self.in_force)
        return f"{status.name} is spent." if status else None

    @property
    def fallback_model(self) -> str | None:
        """The model that may be called all the same."""
        status = blocker(self.in_force)
        return status.budget.fallback_model or None if status and status.budget else None


def blocker(statuses: Iterable[BudgetStatus]) -> BudgetStatus | None:
    """The spent budget that decides: the first that refuses calls, or else the first that falls back."""
    spent = [status for status in statuses if status.blocks]
    return min(spent, key=lambda status: bool(status.budget and status.budget.fallback_model), default=None)


def check_user(user_id: str, app: str = "", tags: Iterable[tuple[str, str]] = ()) -> BudgetCheck:
    others = Spender.of_call("", app, set(tags))[:-1]
    budgets = Budgets.of_spenders([Spender(user_id), *others])
    return BudgetCheck(
        user=BudgetStatus.read(budgets.of(user_id), Spender(user_id)),
        installation=BudgetStatus.read(budgets.installation, INSTALLATION),
        is_excluded=bool(app) and ExcludedApp.objects.filter(name=app).exists(),
        others=[BudgetStatus.read(budget, each) for each in others if (budget := budgets.holding(each))],
    )


def status_of(spender: Spender) -> BudgetStatus:
    return BudgetStatus.read(Budgets.of_spenders([spender]).holding(spender), spender)


def installation_status() -> BudgetStatus:
    return status_of(INSTALLATION)


def toward_users() -> Q:
    """What counts toward users' budgets: their own calls, not those that ctxadmin makes for them."""
    return Q(purpose=Purpose.CHAT) & toward_tags()


def toward_installation() -> Q:
    return Q(is_sample=False) & toward_tags()


def toward_tags() -> Q:
    return ~Q(app__in=ExcludedApp.objects.values("name"))


def users_spend() -> QuerySet[DailySpend]:
    return DailySpend.objects.filter(toward_users())


def installation_spend() -> QuerySet[DailyTotal]:
    return DailyTotal.objects.filter(toward_installation())


def tags_spend(key: str) -> QuerySet[TagTotal]:
    return TagTotal.objects.filter(toward_tags(), key=key).exclude(value="")


def counted(spender: Spender) -> QuerySet[Any]:
    """The totals that count toward a spender's budget."""
    match spender.kind:
        case "user":
            return users_spend().filter(user_id=spender.user_id)
        case "app":
            return DailyTotal.objects.filter(app=spender.app)
        case "tag":
            return tags_spend(spender.tag_key).filter(value=spender.tag_value)
    return installation_spend()


def this_month(totals: QuerySet[Any]) -> tuple[QuerySet[Any], dict[str, Sum]]:
    """This month's rows, and the sums of them that `BudgetStatus.of` takes."""
    today = timezone.localdate()
    return totals.filter(day__range=Period.MONTH.around(today)), {
        "today": Sum("cost_nanos", filter=Q(day=today), default=0),
        "month": Sum("cost_nanos", default=0),
        "unpriced": Sum("unpriced_calls", default=0),
    }


def own_spend_today() -> int:
    """What ctxadmin's own calls have cost, for their daily cap."""
    rows = DailyTotal.objects.filter(day=timezone.localdate(), is_sample=False).exclude(purpose=Purpose.CHAT)
    total: int = rows.aggregate(total=Sum("cost_nanos", default=0))["total"]
    return total


# Every recorded call runs the queries below, and the ORM takes longer to build one than to run it.
_COLUMNS = [field.attname for field in Budget._meta.concrete_fields]
_NOT_EXCLUDED = "app NOT IN (SELECT name FROM costs_excludedapp)"
# For each kind of spender: the rows of `counted`, and the column that tells one spender from the next.
_COUNTED = {
    "user": (f"costs_dailyspend WHERE purpose = 'chat' AND {_NOT_EXCLUDED}", "user_id"),
    "app": ("costs_dailytotal WHERE app <> ''", "app"),
    "tag": (f"costs_tagtotal WHERE key = %s AND {_NOT_EXCLUDED}", "value"),
    "installation": (f"costs_dailytotal WHERE NOT is_sample AND {_NOT_EXCLUDED}", "CAST('' AS text)"),
}


def counted_sql(spenders: Collection[Spender], first: date, last: date) -> tuple[str, list[str]]:
    """`counted` as a FROM clause and its parameters, for spenders of one kind and one tag key."""
    some = next(iter(spenders))
    rows, column = _COUNTED[some.kind]
    return (
        f"FROM {rows} AND {column} IN ({placeholders(spenders)}) AND day BETWEEN %s AND %s",
        [*filter(None, [some.tag_key]), *map(_cell_of, spenders), str(first), str(last)],
    )


def spent_by(spenders: Iterable[Spender], first: date, last: date) -> Iterator[tuple[Spender, bool, int]]:
    """The sums of `counted` for those that have any: the spender, whether it is sample data, and the cost."""
    alike: defaultdict[tuple[str, str], dict[str, Spender]] = defaultdict(dict)
    for spender in spenders:
        alike[spender.kind, spender.tag_key][_cell_of(spender)] = spender
    for (kind, _), by_cell in alike.items():
        rows, parameters = counted_sql(by_cell.values(), first, last)
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT {_COUNTED[kind][1]}, is_sample, SUM(cost_nanos) {rows} GROUP BY 1, 2", parameters
            )
            sums = cursor.fetchall()
        yield from ((by_cell[cell], bool(is_sample), int(spent)) for cell, is_sample, spent in sums)


def placeholders(values: Collection[object]) -> str:
    return ", ".join(["%s"] * len(values))


def _cell_of(spender: Spender) -> str:
    return spender.user_id or spender.app or spender.tag_value


def _budgets_of(spenders: Iterable[Spender]) -> list[Budget]:
    users, apps, keys, values = (set(names) for names in zip(INSTALLATION, *spenders, strict=True))
    users.remove("")  # Every budget of an app or a tag has that user id, and there may be thousands.
    condition = (
        f"user_id = '' AND app IN ({placeholders(apps)}) AND tag_key IN ({placeholders(keys)}) "
        f"AND tag_value IN ({placeholders(values)})"
    )
    if users:
        condition = f"{condition} OR user_id IN ({placeholders(users)})"
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {', '.join(_COLUMNS)} FROM costs_budget WHERE {condition}",
            [*apps, *keys, *values, *users],
        )
        budgets = [Budget.from_db(connection.alias, _COLUMNS, row) for row in cursor.fetchall()]
    for budget in budgets:
        budget.thresholds, budget.emails = json.loads(budget.thresholds), json.loads(budget.emails)
    return budgets
