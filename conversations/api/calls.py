"""Routes that record model calls and read them back."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Body, Field, Query, Router, Schema

from conversations.analysis import side_threads
from conversations.arrivals import counting
from conversations.formats.records import CallIn
from conversations.models import Conversation, Exchange
from conversations.recording import calls
from ctxkit import money
from ctxkit.paging import PageOut, PageQuery, page_of

router = Router(tags=["Calls"])


class CallOut(Schema):
    cost_usd: str | None = Field(description="Null when the model has no price. A failed call costs 0.")
    duplicate: bool
    conversation_id: UUID | None
    warnings: list[str] = Field([], description="What was lost in reading the call. Absent if nothing was.")


class ExchangeOut(Schema):
    id: int
    created_at: datetime
    model: str
    agent: str = Field(description="`main`, or the name of a side call or sub-agent.")
    position: int | None = Field(description="Of the request's newest message. Null for a side call.")
    reply_id: UUID | None
    dropped: list[int] = Field(description="The positions of its own thread's messages that it lacked.")
    stop_reason: str | None
    latency_ms: int | None
    first_token_ms: int | None
    details: dict[str, Any] = Field(description="What the provider said about the prompt that the model saw.")
    error: Any
    cost_usd: str | None
    forgot: str | None = Field(description="A dropped fact that the bot or the user missed in this call.")


@router.post("/calls", response=CallOut, exclude_defaults=True)
def record_call(request: HttpRequest, call: Body[CallIn]) -> CallOut:
    """Record one call. Sending it again changes nothing."""
    recorded = calls.record_call(call)
    charge = recorded.charge
    counting.count_call(recorded)
    request.auth.record_call(charge and charge.pk)  # type: ignore[attr-defined]
    return CallOut(
        cost_usd=money.exact_or_none(charge.cost_nanos if charge else 0),
        duplicate=recorded.duplicate,
        conversation_id=recorded.conversation_id,
        warnings=call.warnings,
    )


@router.get("/conversations/{id}/exchanges", response=PageOut[ExchangeOut])
def list_exchanges(request: HttpRequest, id: UUID, query: Query[PageQuery]) -> dict[str, object]:
    """Calls in the order in which they were made."""
    conversation = get_object_or_404(Conversation, pk=id)
    serials = list(conversation.messages.current().values_list("serial", flat=True))
    page = page_of(
        conversation.exchanges.with_dropped().in_order().select_related("charge", "agent"),
        query.cursor,
        query.limit,
    )
    aside = {} if all(each.is_main for each in page.items) else side_threads.dropped(conversation)
    items = [_described(each, aside.get(each.pk) or each.dropped(serials)) for each in page.items]
    return {"items": items, "next": page.next}


@router.get("/conversations/{id}/exchanges/{int:exchange_id}/request", response=dict[str, Any])
def get_request(request: HttpRequest, id: UUID, exchange_id: int) -> dict[str, Any]:
    """What the call really sent."""
    return get_object_or_404(Exchange, conversation=id, pk=exchange_id).request()


def _described(exchange: Exchange, dropped: list[int]) -> ExchangeOut:
    return ExchangeOut(
        id=exchange.pk,
        created_at=exchange.created_at,
        model=exchange.model,
        agent=exchange.agent_name,
        position=exchange.position if exchange.is_main else None,
        reply_id=exchange.reply_id,
        dropped=dropped,
        stop_reason=exchange.stop_reason or None,
        latency_ms=exchange.latency_ms,
        first_token_ms=exchange.first_token_ms,
        details=exchange.details or {},
        error=exchange.error,
        cost_usd=money.exact_or_none(exchange.charge.cost_nanos if exchange.charge else None),
        forgot=exchange.forgot or None,
    )
