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
    Conversation,
    ConversationTag,
    Message,
    Policy,
)
from conversations.transfer import call_data, context_data, portable, review_data
from conversations.transfer.columns import columns_of
from costs.models import Charge

Json = dict[str, Any]
Parts = dict[type[Model], list[Any]]

CONVERSATIONS_AT_ONCE = 100
MESSAGES_AT_ONCE = 2000

_COLUMNS = [name for name in ConversationIn.model_fields if name not in ("messages", "tags", "warnings")]
# Each is read before those that it points at, so a call that arrives meanwhile leaves no loose end.
_PARTS: list[QuerySet[Any]] = [
    *context_data.PARTS,
    *review_data.PARTS,
    *call_data.PARTS,
    ConversationTag.objects.order_by("pk"),
    Message.objects.select_related("charge").order_by("superseded", "position", "serial"),
    Charge.objects.defer("lines").order_by("created_at", "key"),
]


def lines(conversations: QuerySet[Conversation]) -> Iterator[str]:
    default_policy = Policy.objects.filter(is_default=True).first()
    oldest_first = conversations.select_related("policy").order_by("last_updated", "id")
    for batch in _batches(oldest_first.iterator(CONVERSATIONS_AT_ONCE)):
        parts: dict[UUID, Parts] = {conversation.pk: defaultdict(list) for conversation in batch}
        for rows in _PARTS:
            for row in rows.filter(conversation_id__in=parts):
                parts[row.conversation_id][rows.model].append(row)
        for conversation in batch:
            record = _record(conversation, parts.pop(conversation.pk), default_policy)
            yield line_of(record)


def line_of(record: Json) -> str:
    return json.dumps(record, ensure_ascii=False, default=_plain) + "\n"


def _batches(conversations: Iterable[Conversation]) -> Iterator[list[Conversation]]:
    batch, size = [], 0
    for conversation in conversations:
        batch.append(conversation)
        size += conversation.next_serial
        if size >= MESSAGES_AT_ONCE or len(batch) == CONVERSATIONS_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


def _record(conversation: Conversation, parts: Parts, default_policy: Policy | None) -> Json:
    messages: list[Message] = parts[Message]
    indexes = {message.pk: index for index, message in enumerate(messages)}

    def rows(model: type[Model], shape: type[Record]) -> list[Json]:
        return [columns_of(row, shape, indexes) for row in parts[model]]

    extras = {
        "format": portable.FORMAT,
        "tags": sorted((tag.key, tag.value) for tag in parts[ConversationTag]),
        "replaced": [_message(each) | {"position": each.position} for each in messages if each.superseded],
        **context_data.export(conversation, parts, indexes, default_policy),
        "charges": rows(Charge, portable.ChargeIn),
        **call_data.export(conversation, parts, indexes),
        **review_data.export(parts, indexes),
    }
    return {
        **{name: getattr(conversation, name) for name in _COLUMNS},
        "model": "" if conversation.is_model_assumed else conversation.model,
        "messages": [_message(each) for each in messages if not each.superseded],
        "ctxadmin": _given(extras),
    }


def _message(message: Message) -> Json:
    charge = message.charge
    optional = {
        "id": message.pk,
        "model": message.model_used or (charge and charge.model),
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


def _given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value or (value == 0 and value is not False)}


def _plain(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)
