"""Request and response schemas of the costs API."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Self

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from ninja import Field, Schema
from pydantic import AfterValidator, model_validator

from costs.budgets import BudgetCheck, BudgetStatus
from costs.fields import MAX_DOLLARS
from costs.models import Budget
from costs.models.budget import MAX_LISTED, MAX_THRESHOLD, default_thresholds
from costs.reports import groups
from costs.reports.selection import Selection
from ctxkit import money, tags
from ctxkit.inputs import Identifier, clean_text


def _address(text: str) -> str:
    try:
        validate_email(text)
    except ValidationError:
        raise ValueError("this is not an e-mail address") from None
    return text


Dollars = Annotated[Decimal, Field(ge=0, le=MAX_DOLLARS)]
Percent = Annotated[int, Field(ge=1, le=MAX_THRESHOLD)]
Text = Annotated[str, AfterValidator(clean_text)]
Address = Annotated[str, AfterValidator(_address)]


class SpendQuery(Schema):
    user_id: Annotated[Identifier, AfterValidator(clean_text)] | None = None
    app: Text | None = None
    model: Text | None = None
    agent: Text | None = None
    tag: tags.Filters = Field(default_factory=list)
    first: datetime.date = Field(datetime.date.min, alias="from", description="Inclusive.")
    last: datetime.date = Field(datetime.date.max, alias="to", description="Inclusive.")
    group_by: Annotated[str, AfterValidator(groups.checked)] | None = Field(
        None, description="`user`, `app`, `model`, `agent`, `purpose` or `tag:KEY`."
    )
    limit: int | None = Field(None, ge=1, le=1000, description="Groups on a page. Without it, all of them.")
    cursor: str | None = Field(None, description="The `next` of the page before.")

    @property
    def selection(self) -> Selection:
        filters = self.model_dump(include={"first", "last", "user_id", "app", "model", "agent"})
        return Selection(**filters, tags=tuple(self.tag))


@dataclass(frozen=True)
class GroupOut:
    """Calls that lack the tag have the key ""."""

    key: str
    cost_usd: str
    calls: int
    unpriced_calls: int


class DayOut(Schema):
    date: datetime.date
    cost_usd: str
    calls: int
    unpriced_calls: int
    input_tokens: int = Field(description="As in the Messages API: without cache reads and writes.")
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class SpendOut(Schema):
    total_usd: str
    calls: int
    unpriced_calls: int = Field(description="Calls whose model has no price. The total lacks them.")
    time_zone: str
    days: list[DayOut]
    groups: list[GroupOut] | None = Field(None, description="With `group_by`. The most expensive first.")
    next: str | None = Field(None, description="With `limit`: the cursor for the next groups.")


class BudgetIn(Schema):
    daily_usd: Dollars | None = Field(None, description="Null: no daily limit.")
    monthly_usd: Dollars | None = None
    thresholds: list[Percent] = Field(default_thresholds(), max_length=MAX_LISTED)
    emails: list[Address] = Field([], max_length=MAX_LISTED, description="Empty: CTXADMIN_ALERT_EMAILS.")
    block: bool = False

    @model_validator(mode="after")
    def _names_a_limit(self) -> Self:
        """Require a limit, so that a misspelt key does not silently remove them all."""
        if not self.model_fields_set & {"daily_usd", "monthly_usd"}:
            raise ValueError("give daily_usd or monthly_usd; null means no limit")
        return self

    def budget(self, scope: str, user_id: str = "") -> Budget:
        return Budget(
            scope=scope,
            user_id=user_id,
            daily_nanos=None if self.daily_usd is None else money.to_nanos(self.daily_usd),
            monthly_nanos=None if self.monthly_usd is None else money.to_nanos(self.monthly_usd),
            thresholds=self.thresholds,
            emails=self.emails,
            block=self.block,
        )


class ExcludedApps(Schema):
    apps: list[Identifier] = Field(max_length=1000)


class BudgetOut(Schema):
    scope: str | None = Field(description="`user`, `default` or `installation`. Null: there is no budget.")
    daily_usd: str | None
    monthly_usd: str | None
    thresholds: list[int]
    emails: list[str]
    block: bool

    @classmethod
    def of(cls, budget: Budget | None) -> "BudgetOut":
        shown = budget or Budget(thresholds=[])
        return BudgetOut(
            scope=budget.scope if budget else None,
            daily_usd=money.exact_or_none(shown.daily_nanos),
            monthly_usd=money.exact_or_none(shown.monthly_nanos),
            thresholds=shown.thresholds,
            emails=shown.emails,
            block=shown.block,
        )


class BudgetStatusOut(BudgetOut):
    spent_today_usd: str
    spent_month_usd: str
    unpriced_calls: int = Field(description="This month's calls with no price, which no limit can count.")
    over_limit: bool

    @classmethod
    def of_status(cls, status: BudgetStatus) -> "BudgetStatusOut":
        return BudgetStatusOut(
            **dict(BudgetOut.of(status.budget)),
            spent_today_usd=money.exact(status.today.spent),
            spent_month_usd=money.exact(status.month.spent),
            unpriced_calls=status.unpriced_calls,
            over_limit=status.over_limit,
        )


class BudgetCheckOut(BudgetStatusOut):
    user_id: str
    over_limit: bool = Field(description="A limit of this user's, or of the installation's, is reached.")
    allowed: bool = Field(description="False only when a blocking limit is reached.")
    reason: str | None = Field(description="Why not. It names no amounts, so it can be shown to the user.")

    @classmethod
    def of_user(cls, user_id: str, check: BudgetCheck) -> "BudgetCheckOut":
        status = BudgetStatusOut.of_status(check.user)
        return BudgetCheckOut(
            **status.model_dump(exclude={"over_limit"}),
            over_limit=check.over_limit,
            user_id=user_id,
            allowed=check.allowed,
            reason=check.reason,
        )
