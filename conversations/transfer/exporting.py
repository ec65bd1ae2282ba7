"""Conversations as JSON Lines that import again without loss."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Model, QuerySet

from conversations.formats.records import ConversationIn, Record
from conversations.models import (
    Bookmark,
    Conversation,
    Exchange,
    Fact,
    Fragment,
    MemoryItem,
    Message,
    Probe,
    Summary,
)
from conversations.transfer import portable
from costs.models import Charge

Json = dict[str, Any]
Parts = dict[type[Model], list[Any]]

CONVERSATIONS_AT_ONCE = 100
MESSAGES_AT_ONCE = 2000

_COLUMNS = [name for name in ConversationIn.model_fields if name != "messages"]
# Each is read before those that it points at, so a call that arrives meanwhile leaves no loose end.
_PARTS: list[QuerySet[Any]] = [
    Summary.objects.order_by("version"),
    *(model.objects.order_by("pk") for model in (MemoryItem, Fact, Probe, Bookmark, Exchange, Fragment)),
    Message.objects.select_related("charge").order_by("superseded", "position", "serial"),
    Charge.objects.defer("lines").order_by("created_at", "key"),
]


def lines(conversations: QuerySet[Conversation]) -> Iterator[str]:
    oldest_first = conversations.select_related("policy").order_by("last_updated", "id")
    for batch in _batches(oldest_first.iterator(CONVERSATIONS_AT_ONCE)):
        parts: dict[UUID, Parts] = {conversation.pk: defaultdict(list) for conversation in batch}
        for rows in _PARTS:
            for row in rows.filter(conversation_id__in=parts):
                parts[row.conversation_id][rows.model].append(row)
        for conversation in batch:
            record = _record(conversation, parts.pop(conversation.pk))
            yield json.dumps(record, ensure_ascii=False, default=_plain) + "\n"


def _batches(conversations: Iterable[Conversation]) -> Iterator[list[Conversation]]:
    batch, size = [], 0
    for conversation in conversations:
        batch.append(conversation)
        size += conversation.next_serial
        if size >= MESSAGES_AT_ONCE or len(batch) == CONVERSATIONS_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


def _record(conversation: Conversation, parts: Parts) -> Json:
    messages: list[Message] = parts[Message]
    indexes = {message.pk: index for index, message in enumerate(messages)}
    by_serial = {message.serial: index for index, message in enumerate(messages)}
    keys = {charge.pk: charge.key for charge in parts[Charge]}

    def rows(model: type[Model], shape: type[Record]) -> list[Json]:
        return [_row(row, shape, indexes) for row in parts[model]]

    extras = {
        "format": portable.FORMAT,
        "policy": conversation.policy and conversation.policy.name,
        "near_window": conversation.near_window,
        "replaced": [_message(each) | {"position": each.position} for each in messages if each.superseded],
        "after_gap": [indexes[each.pk] for each in messages if each.after_gap],
        "summaries": rows(Summary, portable.SummaryIn),
        "memory": rows(MemoryItem, portable.MemoryIn),
        "memory_up_to": next((indexes.get(mark.memory_up_to_message_id) for mark in parts[Bookmark]), None),
        "facts": rows(Fact, portable.FactIn),
        "probes": rows(Probe, portable.ProbeIn),
        "charges": rows(Charge, portable.ChargeIn),
        "exchanges": [
            _exchange(each, indexes, by_serial) | {"charge_key": keys.get(each.charge_id)}
            for each in parts[Exchange]
        ],
        "fragments": [(each.digest, each.value) for each in parts[Fragment]],
    }
    return {
        **{name: getattr(conversation, name) for name in _COLUMNS},
        "messages": [_message(each) for each in messages if not each.superseded],
        "ctxadmin": _given(extras),
    }


def _message(message: Message) -> Json:
    charge = message.charge
    optional = {
        "id": message.pk,
        "model": message.model_used,
        "usage": charge and charge.usage,
        "charge_key": charge and charge.key,
        "partial": charge and charge.is_partial,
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
