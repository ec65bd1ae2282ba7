"""Which budget applies to whom, what counts toward it, and whether a user may make a call."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Self

from django.db import connection
from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from costs.models import Budget, DailySpend, DailyTotal, ExcludedApp, Period, Purpose


@dataclass(frozen=True)
class Budgets:
    installation: Budget | None
    default: Budget | None
    own: dict[str, Budget]

    @classmethod
    def load(cls, user_ids: Collection[str] | None = None) -> Self:
        """The budgets that apply to these users, or for everyone."""
        rows = list(Budget.objects.all()) if user_ids is None else _budgets_of(["", *user_ids])
        shared = {budget.scope: budget for budget in rows if not budget.user_id}
        own = {budget.user_id: budget for budget in rows if budget.user_id}
        return cls(shared.get(Budget.Scope.INSTALLATION), shared.get(Budget.Scope.DEFAULT), own)

    def of(self, user_id: str) -> Budget | None:
        return self.own.get(user_id, self.default)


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

    @classmethod
    def read(cls, budget: Budget | None, counted: QuerySet[DailySpend] | QuerySet[DailyTotal]) -> Self:
        today = timezone.localdate()
        sums = counted.filter(day__range=Period.MONTH.around(today)).aggregate(
            today=Sum("cost_nanos", filter=Q(day=today), default=0),
            month=Sum("cost_nanos", default=0),
            unpriced=Sum("unpriced_calls", default=0),
        )
        return cls(
            budget,
            today=LimitUse(sums["today"], budget.daily_nanos if budget else None),
            month=LimitUse(sums["month"], budget.monthly_nanos if budget else None),
            unpriced_calls=sums["unpriced"],
        )

    @property
    def over_limit(self) -> bool:
        return self.today.is_reached or self.month.is_reached

    @property
    def blocks(self) -> bool:
        return self.budget is not None and self.budget.block and self.over_limit


@dataclass(frozen=True)
class BudgetCheck:
    user: BudgetStatus
    installation: BudgetStatus
    is_excluded: bool

    @property
    def over_limit(self) -> bool:
        return self.user.over_limit or self.installation.over_limit

    @property
    def allowed(self) -> bool:
        return self.is_excluded or not (self.user.blocks or self.installation.blocks)

    @property
    def reason(self) -> str | None:
        """Why calls are blocked. It names no amounts, since an application may show it to its user."""
        if self.allowed:
            return None
        whose, status = ("user", self.user) if self.user.blocks else ("installation", self.installation)
        period = Period.MONTH if status.month.is_reached else Period.DAY
        return f"The {whose}'s {period.label} budget is spent."


def check_user(user_id: str, app: str = "") -> BudgetCheck:
    budgets = Budgets.load([user_id])
    return BudgetCheck(
        user=BudgetStatus.read(budgets.of(user_id), users_spend().filter(user_id=user_id)),
        installation=BudgetStatus.read(budgets.installation, installation_spend()),
        is_excluded=bool(app) and ExcludedApp.objects.filter(name=app).exists(),
    )


def installation_status() -> BudgetStatus:
    return BudgetStatus.read(Budgets.load([]).installation, installation_spend())


def toward_users() -> Q:
    """What counts toward users' budgets: their own calls, not those that ctxadmin makes for them."""
    return Q(purpose=Purpose.CHAT) & ~Q(app__in=ExcludedApp.objects.values("name"))


def toward_installation() -> Q:
    return Q(is_sample=False) & ~Q(app__in=ExcludedApp.objects.values("name"))


def users_spend() -> QuerySet[DailySpend]:
    return DailySpend.objects.filter(toward_users())


def installation_spend() -> QuerySet[DailyTotal]:
    return DailyTotal.objects.filter(toward_installation())


def own_spend_today() -> int:
    """What ctxadmin's own calls have cost, for their daily cap."""
    rows = DailyTotal.objects.filter(day=timezone.localdate(), is_sample=False).exclude(purpose=Purpose.CHAT)
    total: int = rows.aggregate(total=Sum("cost_nanos", default=0))["total"]
    return total


# Every recorded call runs the queries below, and the ORM takes longer to build one than to run it.
_COLUMNS = [field.attname for field in Budget._meta.concrete_fields]
_NOT_EXCLUDED = "app NOT IN (SELECT name FROM costs_excludedapp)"


def spent_by_users(first: date, last: date, user_ids: Collection[str]) -> list[tuple[str, bool, int]]:
    """The sums of `users_spend` for these users: their id, whether it is sample data, and the cost."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT user_id, is_sample, SUM(cost_nanos) FROM costs_dailyspend "
            f"WHERE user_id IN ({_placeholders(user_ids)}) AND day BETWEEN %s AND %s "
            f"AND purpose = 'chat' AND {_NOT_EXCLUDED} GROUP BY user_id, is_sample",
            [*user_ids, str(first), str(last)],
        )
        return [(user_id, bool(is_sample), int(spent)) for user_id, is_sample, spent in cursor.fetchall()]


def spent_by_installation(first: date, last: date) -> int:
    """The sum of `installation_spend`."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT SUM(cost_nanos) FROM costs_dailytotal "
            f"WHERE day BETWEEN %s AND %s AND NOT is_sample AND {_NOT_EXCLUDED}",
            [str(first), str(last)],
        )
        return int(cursor.fetchone()[0] or 0)


def _budgets_of(user_ids: list[str]) -> list[Budget]:
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {', '.join(_COLUMNS)} FROM costs_budget WHERE user_id IN ({_placeholders(user_ids)})",
            user_ids,
        )
        budgets = [Budget.from_db(connection.alias, _COLUMNS, row) for row in cursor.fetchall()]
    for budget in budgets:
        budget.thresholds, budget.emails = json.loads(budget.thresholds), json.loads(budget.emails)
    return budgets


def _placeholders(values: Collection[str]) -> str:
    return ", ".join(["%s"] * len(values))
