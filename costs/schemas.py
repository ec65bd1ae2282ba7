"""Request and response schemas of the costs API."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Self

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from ninja import Field, Schema
from pydantic import AfterValidator, model_validator

from costs import limits
from costs.budgets import INSTALLATION, BudgetCheck, BudgetStatus
from costs.fields import MAX_DOLLARS
from costs.models import Budget, Spender
from costs.models.budget import MAX_CALLS_PER_MINUTE, MAX_LISTED, MAX_THRESHOLD, default_thresholds
from costs.reports import groups
from costs.reports.selection import Selection
from ctxkit import money, tags
from ctxkit.inputs import MAX_ID_LENGTH, Identifier, clean_text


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


class SelectionQuery(Schema):
    user_id: Annotated[Identifier, AfterValidator(clean_text)] | None = None
    app: Text | None = None
    model: Text | None = None
    agent: Text | None = None
    tag: tags.Filters = Field(default_factory=list)
    first: datetime.date = Field(datetime.date.min, alias="from", description="Inclusive.")
    last: datetime.date = Field(datetime.date.max, alias="to", description="Inclusive.")

    @property
    def selection(self) -> Selection:
        filters = self.model_dump(include={"first", "last", "user_id", "app", "model", "agent"})
        return Selection(**filters, tags=tuple(self.tag))


class SpendQuery(SelectionQuery):
    group_by: Annotated[str, AfterValidator(groups.checked)] | None = Field(
        None, description="`user`, `app`, `model`, `agent`, `purpose` or `tag:KEY`."
    )
    limit: int | None = Field(None, ge=1, le=1000, description="Groups on a page. Without it, all of them.")
    cursor: str | None = Field(None, description="The `next` of the page before.")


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
    fallback_model: Annotated[Text, Field(max_length=MAX_ID_LENGTH)] | None = Field(
        None, description="With `block`: the cheaper model that calls go to at the limit. Null: refuse them."
    )
    calls_per_minute: int | None = Field(
        None, ge=1, le=MAX_CALLS_PER_MINUTE, description="For each user, at the gateway."
    )

    @model_validator(mode="after")
    def _names_a_limit(self) -> Self:
        """Require a limit, so that a misspelt key does not silently remove them all."""
        if not self.model_fields_set & {"daily_usd", "monthly_usd"} and self.calls_per_minute is None:
            raise ValueError("give daily_usd, monthly_usd or calls_per_minute")
        return self

    def budget(self, scope: str, spender: Spender = INSTALLATION) -> Budget:
        budget = limits.named(scope, spender)
        budget.daily_nanos = None if self.daily_usd is None else money.to_nanos(self.daily_usd)
        budget.monthly_nanos = None if self.monthly_usd is None else money.to_nanos(self.monthly_usd)
        budget.thresholds, budget.emails, budget.block = self.thresholds, self.emails, self.block
        budget.fallback_model = (self.fallback_model or "").strip()
        budget.calls_per_minute = self.calls_per_minute
        return budget


class CallLabels(Schema):
    app: Text = ""
    tag: list[str] = Field([], description="`key:value`, once for each tag of the call.")


class ExcludedApps(Schema):
    apps: list[Identifier] = Field(max_length=1000)


class BudgetOut(Schema):
    scope: str | None = Field(
        description="`user`, `default`, `installation`, `app`, `tag` or `tag_default`. Null: no budget."
    )
    daily_usd: str | None
    monthly_usd: str | None
    thresholds: list[int]
    emails: list[str]
    block: bool
    fallback_model: str | None
    calls_per_minute: int | None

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
            fallback_model=shown.fallback_model or None,
            calls_per_minute=shown.calls_per_minute,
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


class SharedBudgetOut(BudgetStatusOut):
    app: str | None
    tag_key: str | None
    tag_value: str | None = Field(description="Null for a key's default, which has no spend of its own.")
    allowed: bool = Field(description="False only when this budget blocks, and a limit of it is reached.")

    @classmethod
    def of_shared(cls, status: BudgetStatus) -> "SharedBudgetOut":
        _, app, key, value = (name or None for name in status.spender)
        figures = dict(BudgetStatusOut.of_status(status))
        return SharedBudgetOut(**figures, app=app, tag_key=key, tag_value=value, allowed=not status.blocks)


class BudgetCheckOut(BudgetStatusOut):
    user_id: str
    over_limit: bool = Field(description="A limit of any budget over this call is reached.")
    allowed: bool = Field(description="False only when a blocking limit is reached.")
    reason: str | None = Field(description="Why not. It names no amounts, so it can be shown to the user.")
    use_model: str | None = Field(description="When not allowed: the cheaper model that may still be called.")
    others: list[SharedBudgetOut] = Field(description="The budgets of the tags and the app that were named.")

    @classmethod
    def of_user(cls, user_id: str, check: BudgetCheck) -> "BudgetCheckOut":
        status = BudgetStatusOut.of_status(check.user)
        return BudgetCheckOut(
            **status.model_dump(exclude={"over_limit"}),
            over_limit=check.over_limit,
            user_id=user_id,
            allowed=check.allowed,
            reason=check.reason,
            use_model=check.fallback_model,
            others=[SharedBudgetOut.of_shared(status) for status in check.others],
        )
