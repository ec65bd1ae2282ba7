"""The ranking of users, with each one's days against their daily limit."""

from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.urls import reverse

from costs.budgets import Budgets, LimitUse, users_spend
from costs.models import Period
from costs.reports import users
from costs.reports.selection import Selection
from costs.reports.spend import Sums
from ctxkit import money

MAX_DAYS = 31
DAYS_WITH_AMOUNTS = 8
SHADES = 4
DOLLAR = money.to_nanos(1)


class Cell(NamedTuple):
    amount: str
    description: str
    shade: str
    url: str


class Row(NamedTuple):
    sums: Sums
    url: str
    limit_nanos: int | None
    cells: list[Cell | None]


@dataclass(frozen=True)
class HeatMap:
    days: list[date]
    rows: list[Row]
    highest_nanos: int

    @property
    def unit(self) -> str:
        """Of the numbers in narrow cells."""
        return "dollars" if self.highest_nanos >= DOLLAR else "cents"

    @property
    def shades(self) -> list[int]:
        """The highest amount of each shade."""
        return [self.highest_nanos * shade // SHADES for shade in range(1, SHADES + 1)]

    @property
    def shows_amounts(self) -> bool:
        return len(self.days) <= DAYS_WITH_AMOUNTS


def heat_map(selection: Selection, ranked: list[Sums]) -> HeatMap:
    """The selection's last 31 days. A limit is held against all that counts toward it, unfiltered."""
    days = selection.days[-MAX_DAYS:]
    user_ids = [sums.key for sums in ranked]
    shown = users.daily_costs(selection.between(days[0], days[-1]).per_user(), user_ids)
    counted = users.daily_costs(users_spend().filter(day__range=(days[0], days[-1])), user_ids)
    budgets = Budgets.load(user_ids)
    highest = max((cost for costs in shown.values() for cost in costs.values()), default=0)
    queries = {day: selection.between(day, day).query for day in days}
    rows = []
    for sums in ranked:
        budget = budgets.of(sums.key)
        limit = budget.limit(Period.DAY) if budget else None
        page = reverse("costs:user", args=[sums.key])
        costs, spent = shown[sums.key], counted[sums.key]
        cells = [
            _cell(day, costs[day], highest, LimitUse(spent.get(day, 0), limit), f"{page}?{queries[day]}")
            if day in costs
            else None
            for day in days
        ]
        if len(days) > DAYS_WITH_AMOUNTS:
            cells = [
                cell and cell._replace(amount=_short(costs[day], highest))
                for day, cell in zip(days, cells, strict=True)
            ]
        rows.append(Row(sums, replace(selection, user_id=sums.key).url, limit, cells))
    return HeatMap(days, rows, highest)


def _short(nanos: int, highest: int) -> str:
    """About three characters, in the map's unit: 1.2k, 120, 12, 1.2, .12, .004."""
    amount = money.to_dollars(nanos if highest >= DOLLAR else nanos * 100)
    if not amount:
        return "—"
    if amount >= 1000:
        return f"{amount / 1000:,.{int(amount < 9950)}f}k"
    places = (
        0 if amount >= Decimal("9.95") else 1 if amount >= Decimal("0.995") else max(2, -amount.adjusted())
    )
    return f"{amount:.{places}f}".removeprefix("0")


def _cell(day: date, cost: int, highest: int, limit_use: LimitUse, url: str) -> Cell:
    amount = money.display(cost) if cost else "—"
    description = f"{day:%b} {day.day}: {amount if cost else 'no priced calls'}"
    shade = f"shade-{1 + (SHADES * cost - 1) // highest if cost else 0}"
    if limit_use.spent and limit_use.share is not None:
        description += f", {int(100 * limit_use.share)}% of the limit"
        if limit_use.share * 100 >= users.NEAR_PERCENT:
            shade = "over" if limit_use.is_reached else "near"
    return Cell(amount, description, shade, url)
