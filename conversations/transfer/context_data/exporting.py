from typing import Any
from uuid import UUID

from django.db.models import Model, QuerySet

from conversations.formats.records import Record
from conversations.models import (
    Bookmark,
    Conversation,
    Fact,
    FactCorrection,
    MemoryItem,
    Message,
    Policy,
    Probe,
    Summary,
)
from conversations.models.policy import FORMER_DEFAULTS, NEW_DEFAULTS
from conversations.transfer.columns import columns_of
from conversations.transfer.context_data import schemas

# What the caller reads for each batch of conversations, before it reads their messages.
PARTS: list[QuerySet[Any]] = [
    Summary.objects.order_by("version"),
    *(model.objects.order_by("pk") for model in (MemoryItem, Fact, FactCorrection, Bookmark)),
    Probe.objects.prefetch_related("answers__charge").order_by("pk"),
]


def export(
    conversation: Conversation,
    parts: dict[type[Model], list[Any]],
    indexes: dict[UUID, int],
    default_policy: Policy | None,
) -> dict[str, Any]:
    """`parts` holds the conversation's rows of each of `PARTS`, and its messages."""

    def rows(model: type[Model], shape: type[Record]) -> list[dict[str, Any]]:
        return [columns_of(row, shape, indexes) for row in parts[model]]

    return {
        "policy": conversation.policy and conversation.policy.name,
        "policy_settings": _policy_settings(conversation.policy, default_policy),
        "pinned": [indexes[message.pk] for message in parts[Message] if message.pinned],
        "summaries": rows(Summary, schemas.SummaryIn),
        "memory": rows(MemoryItem, schemas.MemoryIn),
        "memory_up_to": next((indexes.get(mark.memory_up_to_message_id) for mark in parts[Bookmark]), None),
        "facts": rows(Fact, schemas.FactIn),
        "fact_corrections": rows(FactCorrection, schemas.FactCorrectionIn),
        "probes": [_probe(probe) for probe in parts[Probe]],
    }


def _policy_settings(assigned: Policy | None, default: Policy | None) -> dict[str, Any] | None:
    """A default that nobody has changed is left out, so the conversation follows the importer's own."""
    if assigned:
        return columns_of(assigned, schemas.PolicyIn, {})
    settings = default and columns_of(default, schemas.PolicyIn, {})
    if not settings:
        return None
    untouched = Policy(**NEW_DEFAULTS), Policy(**FORMER_DEFAULTS)
    return None if any(map(schemas.PolicyIn.model_construct(**settings).matches, untouched)) else settings


def _probe(probe: Probe) -> dict[str, Any]:
    answers = [
        columns_of(answer, schemas.ProbeAnswerIn, {}) | {"charge_key": answer.charge and answer.charge.key}
        for answer in sorted(probe.answers.all(), key=lambda answer: answer.pk)
    ]
    return columns_of(probe, schemas.ProbeIn, {}) | {"answers": answers}
