"""What an export holds besides the transcript, and reading it back in.

Messages are named by their index: first those in `messages`, then those in `replaced`.
"""

from contextlib import nullcontext
from typing import Any, Literal

from pydantic import Field

from conversations.formats.records import (
    ConversationIn,
    Count,
    MessageIn,
    RawUsage,
    Record,
    Time,
)
from conversations.models import (
    ConversationTag,
)
from conversations.recording import billing, editing, writer
from conversations.transfer import call_data, context_data, review_data, scratch
from costs import ledger
from costs.models import Charge, Purpose
from costs.models.charge import MAIN_AGENT
from ctxkit import bulk
from ctxkit.inputs import Identifier, Label

FORMAT = 1
MOST_ROWS_AT_ONCE = 1000

_REDACTED_HERE = (
    "An operator has deleted messages here, so the calls, summaries, memory and reviews were left out."
)


class ReplacedIn(MessageIn):
    position: Count


class ChargeIn(Record):
    key: Identifier
    alias: Label = ""
    app: Label = ""
    model: Label
    purpose: Purpose = Purpose.CHAT
    agent: Label = MAIN_AGENT
    tags: dict[Label, Label] = Field(default_factory=dict)
    usage: RawUsage
    is_partial: bool = False
    latency_ms: Count | None = None
    first_token_ms: Count | None = None
    error_status: int | None = Field(None, ge=0, le=999)
    created_at: Time


class Extras(context_data.ContextData, call_data.CallData, review_data.ReviewData):
    format: Literal[1]
    tags: list[tuple[Label, Label]] = Field(default_factory=list)  # A key can have several values.
    replaced: list[ReplacedIn] = Field(default_factory=list)
    charges: list[ChargeIn] = Field(default_factory=list)


class _Export(Record):
    """So that a fault's path starts at the record."""

    ctxadmin: Extras


def restore(record: ConversationIn, fields: dict[str, Any]) -> writer.Saved:
    """Save a record. A large one takes several transactions, and importing it again finishes it."""
    keys = (key or "" for each in record.messages for key in (each.charge_key, each.provider_request_id))
    scratch.copy_rows_for(record.user_id, keys)
    if "ctxadmin" not in fields:
        return writer.save_conversation(record)
    extras = _Export.model_validate({"ctxadmin": fields["ctxadmin"]}).ctxadmin
    call_data.check(extras, len(record.messages) + len(extras.replaced))
    scratch.copy_rows_for(record.user_id, (charge.key for charge in extras.charges))
    rows = len(record.messages) + len(extras.charges)
    with ledger.locked(record.user_id) if rows <= MOST_ROWS_AT_ONCE else nullcontext():
        # First, since they know more than their messages do, and some have no message.
        charges = billing.restore(
            [
                Charge(**dict(row), user_id=record.user_id, is_sample=record.is_sample)
                for row in extras.charges
            ]
        )
        saved = writer.save_conversation(record)
        with writer.locked_conversation(saved.conversation.pk) as conversation:
            bulk.update(Charge, {charge.pk: {"conversation_id": conversation.pk} for charge in charges})
            editing.recount_costs([conversation.pk])
            ConversationTag.objects.add((conversation.pk, {key: value}) for key, value in extras.tags)
        if saved.is_usage_only:
            return saved
        replaced = writer.add_superseded(conversation, [(each.position, each) for each in extras.replaced])
        messages = list(filter(None, [*saved.messages, *replaced.messages]))
        if len(messages) < len(saved.placed) + len(replaced.placed):
            record.warnings.append(_REDACTED_HERE)
            return saved
        call_data.restore(conversation, extras, messages)
        with writer.locked_conversation(conversation.pk) as conversation:
            record.warnings += context_data.restore(conversation, extras, messages, is_new=saved.created)
            record.warnings += review_data.restore(conversation, extras, messages)
    return saved
