"""Conversations as JSON Lines that import again without loss."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Model, QuerySet

from conversations.ingest import portable
from conversations.ingest.records import ConversationIn, Record
from conversations.models import Conversation, Exchange, Message

Json = dict[str, Any]

_COLUMNS = [name for name in ConversationIn.model_fields if name != "messages"]


def lines(conversations: QuerySet[Conversation]) -> Iterator[str]:
    for conversation in conversations.select_related("policy").order_by("last_updated", "id").iterator(200):
        yield json.dumps(_record(conversation), ensure_ascii=False, default=_plain) + "\n"


def _record(conversation: Conversation) -> Json:
    messages = list(
        conversation.messages.select_related("charge").order_by("superseded", "position", "serial")
    )
    indexes = {message.pk: index for index, message in enumerate(messages)}
    by_serial = {message.serial: index for index, message in enumerate(messages)}

    def rows(related: QuerySet[Any], shape: type[Record]) -> list[Json]:
        return [_row(row, shape, indexes) for row in related]

    extras = {
        "format": portable.FORMAT,
        "policy": conversation.policy and conversation.policy.name,
        "near_window": conversation.near_window,
        "replaced": [_message(each) | {"position": each.position} for each in messages if each.superseded],
        "summaries": rows(conversation.summaries.order_by("version"), portable.SummaryIn),
        "memory": rows(conversation.memory.order_by("pk"), portable.MemoryIn),
        "facts": rows(conversation.facts.order_by("pk"), portable.FactIn),
        "probes": rows(conversation.probes.all(), portable.ProbeIn),
        "exchanges": [_exchange(each, indexes, by_serial) for each in conversation.exchanges.order_by("pk")],
        "fragments": list(conversation.fragments.order_by("pk").values_list("digest", "value")),
    }
    return {
        **{name: getattr(conversation, name) for name in _COLUMNS},
        "messages": [_message(each) for each in messages if not each.superseded],
        "ctxadmin": _given(extras),
    }


def _message(message: Message) -> Json:
    charge = message.charge
    optional = {
        "id": None if message.superseded else message.pk,
        "model": message.model_used,
        "usage": charge and charge.usage,
        "charge_key": charge and charge.key,
        "input_tokens": message.input_tokens,
        "output_tokens": message.output_tokens,
        "metadata": message.metadata,
        "pinned": message.pinned,
    }
    return {
        "role": message.role,
        "content": message.body,
        "created_at": message.created_at,
        **_given(optional),
    }


def _row(row: Model, shape: type[Record], indexes: dict[UUID, int]) -> Json:
    """The row's columns that `shape` reads back, with each message as its index."""
    fields = [field for field in row._meta.fields if field.name in shape.model_fields]
    values = {field: getattr(row, field.attname) for field in fields}
    return {field.name: indexes.get(value) if field.is_relation else value for field, value in values.items()}


def _exchange(exchange: Exchange, indexes: dict[UUID, int], by_serial: dict[int, int]) -> Json:
    exchange.hold([by_serial[serial] for serial in exchange.serials if serial in by_serial])
    altered = [
        [by_serial[serial], digest]
        for serial, digest in exchange.extra.get("altered", [])
        if serial in by_serial
    ]
    return _row(exchange, portable.ExchangeIn, indexes) | _given(exchange.extra | {"altered": altered})


def _given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value or (value == 0 and value is not False)}


def _plain(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)
