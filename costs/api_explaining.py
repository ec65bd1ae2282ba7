"""Routes that explain the bill: why it changed, how the calls fared, and whether it matches the invoice."""

import datetime
from typing import Literal

from django.db.models import Max, Min
from django.http import HttpRequest
from django.utils import timezone
from ninja import Field, Query, Router, Schema

from costs import change
from costs.invoice import comparison, gaps
from costs.invoice.billed import line_name
from costs.reports import performance
from costs.reports.selection import Selection
from costs.schemas import SelectionQuery, Text
from ctxkit import money, paging
from ctxkit.paging import PageOut

router = Router(tags=["Costs"])


class DaysQuery(Schema):
    app: Text | None = None
    first: datetime.date = Field(datetime.date.min, alias="from", description="Inclusive.")
    last: datetime.date = Field(datetime.date.max, alias="to", description="Inclusive.")
    limit: int = Field(1000, ge=1, le=1000)
    cursor: str | None = Field(None, description="The `next` of the page before.")

    def page(self, count: int) -> tuple[slice, str | None]:
        """The part of a list that is asked for, and the cursor of the rest."""
        start = paging.skipped(self.cursor)
        return slice(start, stop := start + self.limit), str(stop) if count > stop else None


class ChangeQuery(SelectionQuery):
    baseline_from: datetime.date | None = Field(None, description="Default: as many days, just before.")
    baseline_to: datetime.date | None = None


class EffectsOut(Schema):
    calls: str
    models: str
    prompt_size: str
    output_size: str
    caching: str
    other: str = Field(description="Changed rates, searches, and calls that gained or lost a price.")

    @classmethod
    def of(cls, effects: dict[change.Effect, int]) -> "EffectsOut":
        return cls(**{effect.value: money.exact(nanos) for effect, nanos in effects.items()})


class WorkloadOut(Schema):
    app: str
    agent: str
    effects: EffectsOut


class PeriodOut(Schema):
    first: datetime.date
    last: datetime.date
    calls: int
    unpriced_calls: int


class ChangeOut(Schema):
    before_usd: str
    after_usd: str
    effects: EffectsOut = Field(description="They add up to `after_usd` less `before_usd`, exactly.")
    sentence: str
    before: PeriodOut
    after: PeriodOut
    agents: list[WorkloadOut] = Field(
        description="The effects of each app's agents. They add up to `effects`."
    )


class PerformanceQuery(DaysQuery):
    model: Text | None = None
    group_by: Literal["app", "model"] | None = None


class PerformanceOut(Schema):
    date: datetime.date
    key: str | None = Field(description="With `group_by`: the app or the model.")
    calls: int
    errors: int
    timed_calls: int
    latency_p50_ms: int | None = Field(description="Each time is within 10% of the true one.")
    latency_p95_ms: int | None
    first_token_p50_ms: int | None
    first_token_p95_ms: int | None


class ReasonOut(Schema):
    kind: str
    text: str


class ReconciliationOut(Schema):
    date: datetime.date = Field(description="In UTC.")
    model: str = Field(description="Its plain name, or a cost such as `web search`.")
    recorded_usd: str
    billed_usd: str
    unpriced_calls: int = Field(description="Calls with no price. `recorded_usd` lacks them.")
    matches: bool
    reasons: list[ReasonOut] = Field(description="Likely reasons for a gap, guessed from the amounts.")


@router.get("/spend/change", response=ChangeOut)
def get_spend_change(request: HttpRequest, query: Query[ChangeQuery]) -> ChangeOut:
    """Why spend changed from a baseline. Without `from` and `to`, the period is all the days with calls."""
    after = _bounded(query.selection)
    found = change.compare(after, change.period_before(after, query.baseline_from, query.baseline_to))
    before_out, after_out = (
        PeriodOut(first=days.first, last=days.last, calls=sums.calls, unpriced_calls=sums.unpriced_calls)
        for days, sums in ((found.before, found.old), (found.after, found.new))
    )
    return ChangeOut(
        before_usd=money.exact(found.old.cost_nanos),
        after_usd=money.exact(found.new.cost_nanos),
        effects=EffectsOut.of(found.effects),
        sentence=change.sentence(found),
        before=before_out,
        after=after_out,
        agents=[
            WorkloadOut(app=each.app, agent=each.agent, effects=EffectsOut.of(each.effects))
            for each in found.workloads
        ],
    )


@router.get("/performance", response=PageOut[PerformanceOut])
def get_performance(request: HttpRequest, query: Query[PerformanceQuery]) -> dict[str, object]:
    """Latency and errors by day, for the days with calls."""
    selection = Selection(query.first, query.last, app=query.app, model=query.model)
    found = list(performance.grouped(selection, "day", *filter(None, [query.group_by])).items())
    wanted, cursor = query.page(len(found))
    items = [
        PerformanceOut(
            date=key[0],
            key=key[1] if query.group_by else None,
            calls=each.calls,
            errors=each.errors,
            timed_calls=each.latency.count,
            latency_p50_ms=each.latency.median,
            latency_p95_ms=each.latency.p95,
            first_token_p50_ms=each.first_token.median,
            first_token_p95_ms=each.first_token.p95,
        )
        for key, each in found[wanted]
    ]
    return {"items": items, "next": cursor}


@router.get("/reconciliation", response=PageOut[ReconciliationOut])
def get_reconciliation(request: HttpRequest, query: Query[DaysQuery]) -> dict[str, object]:
    """Recorded against billed, for the days that `ctxadmin reconcile` has read.

    The bill knows no apps. So `app` keeps the models that the app called, with everyone's amounts.
    """
    selection = Selection(query.first, query.last, app=query.app)
    rows = comparison.compare(selection.first, selection.last).rows
    if query.app is not None:
        called = (
            selection.between(datetime.date.min, datetime.date.max).totals().values_list("model", flat=True)
        )
        names = set(map(line_name, called.distinct()))
        rows = [row for row in rows if row.model in names]
    wanted, cursor = query.page(len(rows))
    rows = rows[wanted]
    found = gaps.between(rows[0].day, rows[-1].day) if rows else []
    reasons = {(gap.day, gap.row.model): gap.reasons for gap in found}
    items = [
        ReconciliationOut(
            date=row.day,
            model=row.model,
            recorded_usd=money.exact(row.recorded_nanos),
            billed_usd=money.exact(row.billed_nanos),
            unpriced_calls=row.unpriced_calls,
            matches=row.matches,
            reasons=[
                ReasonOut(kind=each.kind, text=each.text) for each in reasons.get((row.day, row.model), [])
            ],
        )
        for row in rows
    ]
    return {"items": items, "next": cursor}


def _bounded(selection: Selection) -> Selection:
    """A baseline needs a length. An open start is the first call, and an open end today or a later call."""
    first, last = selection.first, selection.last
    if first == datetime.date.min or last == datetime.date.max:
        ends, today = selection.totals().aggregate(first=Min("day"), last=Max("day")), timezone.localdate()
        last = max(today, first, ends["last"] or today) if last == datetime.date.max else last
        first = (ends["first"] or last) if first == datetime.date.min else first
    return selection.between(first, last)
