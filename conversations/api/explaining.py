"""The routes for cache misses, prompt versions and where the tokens go."""

import datetime
from collections.abc import Sequence
from typing import Any, TypeVar
from uuid import UUID

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from conversations.analysis import evidence, findings, profiling, releases, token_reports
from conversations.analysis.causes import Cause
from conversations.analysis.coverage import Coverage
from costs.reports.selection import Selection
from costs.schemas import Text
from ctxkit import locks, money, paging

T = TypeVar("T")

router = Router(tags=["Costs"])

WAIT_SECONDS = 20  # For calls that are yet to be analysed.


class PeriodQuery(Schema):
    app: Text | None = None
    agent: Text | None = None
    first: datetime.date = Field(datetime.date.min, alias="from", description="Inclusive.")
    last: datetime.date = Field(datetime.date.max, alias="to", description="Inclusive.")

    def caught_up(self) -> tuple[Selection, bool]:
        """With whether all its calls that were recorded until now have been analysed."""
        selection = Selection(self.first, self.last, app=self.app, agent=self.agent)
        return selection, profiling.catch_up(selection, seconds=WAIT_SECONDS)


class ListQuery(PeriodQuery, paging.PageQuery):
    pass


class CoverageOut(Schema):
    complete: bool = Field(
        description="Whether every call recorded before this request counts. If not, ask again."
    )
    pending_calls: int = Field(description="It counts up to 10,000.")
    analysed_calls: int
    calls_without_request: int
    notes: list[str] = Field(description="What the figures lack, in words.")


class ExampleOut(Schema):
    conversation_id: UUID
    exchange_id: int
    earlier_conversation_id: UUID | None
    earlier_exchange_id: int | None


class CacheMissOut(Schema):
    app: str
    agent: str
    cause: Cause
    calls: int
    tokens: int
    wasted_usd: str | None = Field(description="An estimate. Null if none of the calls has a price.")
    unpriced_calls: int
    diagnosed_calls: int = Field(description="Those whose cause the API itself named.")
    first_seen: datetime.datetime = Field(description="Within the period.")
    last_seen: datetime.datetime
    detail: str = Field(description="The cause in words, with its evidence. It may quote a request.")
    cure: str
    example: ExampleOut | None


class CacheMissesOut(CoverageOut):
    items: list[CacheMissOut]
    next: str | None


class PromptOut(Schema):
    id: int
    app: str
    agent: str
    number: int = Field(description="Among the agent's versions, from 1.")
    first_seen: datetime.datetime = Field(description="Ever, and not only within the period.")
    last_seen: datetime.datetime
    calls: int = Field(description="Those that were billed.")
    failed_calls: int
    unpriced_calls: int
    conversations: int
    cost_usd: str | None = Field(description="Null if none of the calls has a price.")
    cached_share: float | None
    provisional: bool = Field(description="Few conversations have shown it, so it may yet be merged.")


class PromptsOut(CoverageOut):
    items: list[PromptOut]
    next: str | None


class PartOut(Schema):
    part: str
    tokens: int
    cost_usd: str


class ToolOut(Schema):
    app: str
    agent: str
    name: str
    calls: int = Field(description="Those that sent its definition.")
    uses: int
    tokens: int
    cost_usd: str
    never_used: bool


class TokensOut(CoverageOut):
    parts: list[PartOut]
    tools: list[ToolOut]


@router.get("/cache-misses", response=CacheMissesOut)
def list_cache_misses(request: HttpRequest, query: Query[ListQuery]) -> dict[str, Any]:
    """Each agent's causes of cache misses, dearest first. Calls that have just been recorded count."""
    selection, is_complete = query.caught_up()
    with locks.snapshot():
        page, following = _page(findings.cache_findings(selection), query)
        shown = [(finding, evidence.of_finding(finding)) for finding in page]
        request.audit_subjects = {pk for _, each in shown if each for pk in each.quoted}  # type: ignore[attr-defined]
        items = [_cache_miss(finding, example) for finding, example in shown]
        return {"items": items, "next": following, **_coverage(selection, is_complete, of_cache=True)}


@router.get("/prompts", response=PromptsOut)
def list_prompts(request: HttpRequest, query: Query[ListQuery]) -> dict[str, Any]:
    """The prompt versions that had calls in the period, newest first, with their figures for it."""
    selection, is_complete = query.caught_up()
    with locks.snapshot():
        page, following = _page(releases.in_period(selection), query)
        return {"items": list(map(_prompt, page)), "next": following, **_coverage(selection, is_complete)}


@router.get("/spend/tokens", response=TokensOut)
def get_tokens(request: HttpRequest, query: Query[PeriodQuery]) -> dict[str, Any]:
    """The analysed calls' tokens and cost, by the part of the call and by tool. The shares are estimates."""
    selection, is_complete = query.caught_up()
    with locks.snapshot():
        parts = [
            each._asdict() | {"cost_usd": money.exact(each.nanos)} for each in token_reports.parts(selection)
        ]
        tools = [
            vars(each) | {"cost_usd": money.exact(each.nanos), "never_used": each.is_never_used}
            for each in token_reports.tools(selection)
        ]
        return {"parts": parts, "tools": tools, **_coverage(selection, is_complete)}


def _page(rows: Sequence[T], query: ListQuery) -> tuple[Sequence[T], str | None]:
    start = paging.skipped(query.cursor)
    stop = start + query.limit
    return rows[start:stop], str(stop) if stop < len(rows) else None


def _coverage(selection: Selection, is_complete: bool, *, of_cache: bool = False) -> dict[str, Any]:
    coverage = Coverage.of(selection)
    return {
        "complete": is_complete,
        "pending_calls": coverage.pending_calls,
        "analysed_calls": coverage.analysed_calls,
        "calls_without_request": coverage.calls_without_request,
        "notes": coverage.notes(of_cache=of_cache),
    }


def _cache_miss(finding: findings.Finding, example: evidence.Evidence | None) -> dict[str, Any]:
    copied = ("app", "agent", "cause", "calls", "tokens", "unpriced_calls", "diagnosed_calls")
    return {
        **{name: getattr(finding, name) for name in (*copied, "first_seen", "last_seen")},
        "wasted_usd": money.exact(finding.wasted_nanos) if finding.is_priced else None,
        "detail": f"{finding.wording.title}. {example or ''}".strip(),
        "cure": finding.wording.cure,
        "example": example
        and {
            "conversation_id": example.call.conversation_id,
            "exchange_id": example.call.pk,
            "earlier_conversation_id": example.earlier and example.earlier.conversation_id,
            "earlier_exchange_id": example.earlier and example.earlier.pk,
        },
    }


def _prompt(release: releases.Release) -> dict[str, Any]:
    version = release.version
    return {
        **{name: getattr(version, name) for name in ("id", "app", "agent", "first_seen", "last_seen")},
        **{
            name: getattr(release, name)
            for name in ("number", "failed_calls", "unpriced_calls", "conversations", "cached_share")
        },
        "calls": release.billed_calls,
        "cost_usd": money.exact_or_none(release.known_nanos),
        "provisional": not version.is_settled,
    }
